"""`weir sql`, in a pipe and on a terminal, on a warehouse and on a server."""

import csv
import io
import json
import subprocess
from contextlib import closing

import pytest

from harness.checks.duck import read_back
from harness.clients.terminal import Terminal
from harness.network.ports import free_addresses
from harness.tables.delta_rs import lay_out
from harness.waiting import eventually

UP, LEFT = "\x1b[A", "\x1b[D"


@pytest.fixture(params=["warehouse", "server"])
def shell(request, binary, embedded):
    """The command for a shell, and the statement with which it gets to the folder of `embedded`."""
    lay_out(embedded.folder / "inventory", [{"k": [1], "v": ['a,"b"\nc']}, {"k": [2], "v": ["é"]}])
    if request.param == "warehouse":
        return [binary, "sql", "--warehouse", embedded.folder], "USE default;"
    return [binary, "sql", "--connect", f"grpc://{embedded.deployment.address}"], f"USE {embedded.schema};"


def run(command, *flags, stdin=""):
    return subprocess.run([*command, *flags], input=stdin, capture_output=True, text=True)


def output(shell, script, *flags):
    command, use = shell
    done = run(command, "-c", use + script, *flags)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_csv_tells_null_from_the_empty_string_and_has_no_counts(shell):
    command, use = shell
    values = "'' AS e, NULL AS n, named_struct('a', 'x', 'm', map(1, NULL)) AS s"
    done = run(command, "--format", "csv", "-c", f"{use} DELETE FROM inventory WHERE k = 1; SELECT {values}")
    assert done.stdout == 'e,n,s\n"",,"{""a"":""x"",""m"":{""1"":null}}"\n'
    assert done.stderr.split()[:2] == ["num_affected_rows", "1"]


def test_json_has_no_null_for_nan(shell):
    text = output(shell, "SELECT double('NaN') AS a, array(float('-inf'), 0.1F) AS b", "--format", "json")
    assert json.loads(text) == {"a": "NaN", "b": ["-Infinity", 0.1]}


def test_a_pipe_gets_only_the_result_in_each_format(shell):
    script = "SET weir.ansi.enabled = true; SELECT k, v, array(k) AS ks, NULL AS n FROM inventory ORDER BY k"
    assert list(csv.reader(io.StringIO(output(shell, script, "--format", "csv")))) == [
        ["k", "v", "ks", "n"],
        ["1", 'a,"b"\nc', "[1]", ""],
        ["2", "é", "[2]", ""],
    ]
    assert list(map(json.loads, output(shell, script, "--format", "json").splitlines())) == [
        {"k": 1, "v": 'a,"b"\nc', "ks": [1], "n": None},
        {"k": 2, "v": "é", "ks": [2], "n": None},
    ]
    lines = output(shell, f"{script} DESC LIMIT 1").splitlines()
    assert [line.replace("|", "").split() for line in lines if not line.startswith("+-")] == [
        ["k", "v", "ks", "n"],
        ["2", "é", "[2]", "NULL"],
    ]


@pytest.mark.parametrize("count", [0, 25_000])
def test_csv_has_one_header_for_any_number_of_rows(shell, count):
    lines = output(shell, f"SELECT id FROM range({count}) ORDER BY id", "--format", "csv").split()
    assert lines == ["id", *map(str, range(count))]


def test_a_script_comes_from_a_file_or_from_standard_input(shell, tmp_path):
    command, use = shell
    script = f"-- it's a comment;\r\n{use}\r\nSELECT ';' AS a;; /* ; */ SELECT 2 AS b;\r\n-- the end"
    (tmp_path / "script.sql").write_text(script, "utf-8-sig")
    assert run(command, "--format", "csv", "-f", tmp_path / "script.sql").stdout == "a\n;\nb\n2\n"
    assert run(command, "--format", "csv", stdin=script).stdout == "a\n;\nb\n2\n"


def test_an_error_stops_a_script_with_its_line_and_a_status(shell, embedded):
    command, use = shell
    done = run(command, stdin=f"{use}\n\nSELECT nothing FROM inventory;\nDELETE FROM inventory")
    assert (done.returncode, done.stdout) == (1, "")
    assert "line 3" in done.stderr and "nothing" in done.stderr
    assert read_back(embedded.folder / "inventory").total() == 2


def test_an_error_after_the_first_rows_sets_the_status(shell):
    done = run(shell[0], "--format", "csv", "-c", "SELECT 1 DIV (id - 200000) FROM range(300000)")
    assert done.returncode == 1
    assert "zero" in done.stderr


def test_a_reader_that_has_seen_enough_ends_the_query_quietly(shell):
    command = [*shell[0], "--format", "csv", "-c", "SELECT id FROM range(1000000000000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"id\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_server_that_is_not_there_is_named(binary):
    [address] = free_addresses(1)
    done = run([binary, "sql", "--connect", f"grpc://{address}", "-c", "SELECT 1"])
    assert done.returncode == 1
    assert f"cannot connect to {address}" in done.stderr


@pytest.fixture
def terminal(shell, tmp_path):
    with closing(Terminal(shell, tmp_path)) as terminal:
        yield terminal


def test_a_statement_of_several_lines_is_edited_and_timed_with_its_files(terminal):
    shown = terminal.enter(f"SELECT v, 'x;\ry'\rFROM inventory\rWHERE k = ;{LEFT}2")
    assert "| é " in shown
    assert "1 row in" in shown and "1 files read" in shown and "1 skipped" in shown


def test_tab_completes_the_name_of_a_table(terminal):
    assert "2 rows in" in terminal.enter("SELECT * FROM INV\t;")


def test_tab_completes_schemas_and_columns(terminal):
    terminal.enter("CREATE TABLE notes AS SELECT 7 AS `the amount`, 8 AS remark;")
    assert "| 8 " in terminal.enter(f"SELECT n.re FROM notes n;{LEFT * 14}\t")
    assert "| 7 " in terminal.enter("SELECT remark - 1 FROM notes WHERE th\t= 7;")
    terminal.enter("CREATE TABLE default.completed AS SELECT 9 AS n;")
    assert "| 9 " in terminal.enter("SELECT * FROM defa\tcomple\t;")
    terminal.enter("DROP TABLE default.completed;")


def test_help_needs_no_semicolon(terminal):
    terminal.process.send("help\r")
    terminal.process.expect("SHOW TABLES(?s:.*)Ctrl-C(?s:.*)weir> ")


@pytest.mark.parametrize("count", [2, 40])
def test_a_wide_result_fits_the_terminal_with_all_its_values(terminal, count):
    values = ", ".join(f"repeat('§', 100) AS c{at}" for at in range(count))
    terminal.process.delaybeforesend = None
    lines = terminal.enter(f"SELECT {values}, chr(27) || '[2J' AS code;").splitlines()
    table = [line for line in lines if line.startswith(("|", "+-"))]
    assert max(map(len, table)) <= 80
    assert "".join(table).count("§") == 100 * count
    assert "\x1b[2J" not in "".join(table)


def test_a_warehouse_that_is_not_there_is_named(binary, tmp_path):
    command = [binary, "sql", "--warehouse", tmp_path / "laek"]
    assert "laek does not exist" in run(command, "-c", "SHOW TABLES").stderr
    assert run(command, "-c", "CREATE TABLE t (k INT)").returncode == 0
    assert run(command, "-c", "SHOW TABLES").stderr == ""


def test_history_outlives_the_shell_and_an_error_does_not_end_it(shell, terminal, tmp_path):
    assert "error: " in terminal.enter("SELECT nothing;")
    terminal.enter("SELECT 6\r* 7 AS answer;")
    terminal.process.send("\x04")
    assert terminal.child.wait(60) == 0
    with closing(Terminal(shell, tmp_path)) as again:
        again.process.send("\x12answer")
        assert "| 42 " in again.enter("")
        assert "| 42 " in again.enter(UP)


def test_ctrl_c_cancels_the_statement_and_keeps_the_session(terminal, embedded):
    terminal.process.send("CREATE TABLE sums AS SELECT sum(id % 3) AS n FROM range(1000000000000);\r")
    terminal.process.expect(r"\d s  ")
    terminal.process.send("\x03")
    terminal.process.expect("cancelled(?s:.*)weir> ")
    assert "1 row in" in terminal.enter("SHOW TABLES;")
    running = "SELECT sql FROM system.queries WHERE state = 'running' AND sql LIKE 'CREATE%'"
    eventually(lambda: not embedded.rows(running), "the server to stop the statement")


def test_a_variable_is_one_value_whatever_it_holds(shell):
    value = "it's \\ ${other} :other; --"
    printed = output(shell, "SELECT :v AS a, '<${v}>' AS b", "--format", "json", "--var", f"v={value}")
    assert json.loads(printed) == {"a": value, "b": f"<{value}>"}


def test_double_quotes_enclose_a_string_unless_that_spells_a_column(shell):
    assert output(shell, 'SELECT k FROM inventory WHERE v = "é"', "--format", "csv").split() == ["k", "2"]
    refused = run(shell[0], "-c", f'{shell[1]} DELETE FROM inventory WHERE v = "v"')
    assert "could be a string or a name" in refused.stderr
