"""Notebooks and other scripts, in `weir sql` and from a driver: what runs, and what the user is told."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.checks.duck import read_back
from harness.checks.refusals import refusal
from harness.clients.sessions import session
from harness.tables.log import commit_files
from harness.waiting import eventually

CREATE = "CREATE TABLE t (k INT)"
INSERTS = f"{CREATE};\n" + "".join(f"INSERT INTO t VALUES ({k});\n" for k in range(3000))


def notebook(*cells):
    return "-- Databricks notebook source\n" + "\n\n-- COMMAND ----------\n\n".join(cells) + "\n"


def magic(text):
    return "\n".join(f"-- MAGIC {line}".strip() for line in text.split("\n"))


@pytest.fixture(params=["warehouse", "server"])
def command(request, binary, embedded, tmp_path):
    """From a script to the command that runs it on the folder of `embedded`, with its lines as they are."""

    def command(script):
        file = tmp_path / "job.sql"
        if request.param == "warehouse":
            file.write_text(script)
            return [binary, "sql", "--warehouse", embedded.folder, "-f", file]
        file.write_text(script.replace(CREATE, f"USE {embedded.schema}; {CREATE}", 1))
        return [binary, "sql", "--connect", embedded.deployment.address, "-f", file]

    return command


def run(command, *flags):
    return subprocess.run([*command, *flags], capture_output=True, text=True)


def test_a_notebook_runs_with_those_that_it_calls(command, embedded, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/add one.sql").write_text(
        notebook("CREATE WIDGET TEXT k DEFAULT '0'", "INSERT INTO t VALUES (:k)", magic("%run ../last"))
    )
    (tmp_path / "last.py").write_text(
        "# Databricks notebook source\n# MAGIC %sql DELETE FROM t WHERE k = 1\n"
    )
    script = notebook(
        magic("%md\n# It's a job; really\n\nDROP TABLE t"),
        f"-- DBTITLE 1,Today's table\n{CREATE}",
        "CREATE WIDGET TEXT given DEFAULT '8'; CREATE WIDGET DROPDOWN own DEFAULT '5' CHOICES SELECT 5",
        magic("%sql\nINSERT INTO t\nVALUES (1), (${given}), (${own}) -- it's last"),
        magic('%run "./lib/add one" $k="3"'),
    )
    done = run(command(script), "--var", "given=2")
    assert (done.returncode, done.stderr) == (0, "")
    assert read_back(embedded.folder / "t") == {(2,): 1, (3,): 1, (5,): 1}


def test_arguments_and_defaults_hold_only_within_their_notebook(command, embedded, tmp_path):
    insert = "INSERT INTO t VALUES (getArgument('n'))"
    (tmp_path / "child.sql").write_text(notebook("CREATE WIDGET TEXT n DEFAULT '2'", insert))
    calls = [magic('%run ./child $n="7"'), magic("%run ./child")]
    assert run(command(notebook(CREATE, "CREATE WIDGET TEXT n DEFAULT '1'", *calls, insert))).stderr == ""
    assert read_back(embedded.folder / "t") == {(7,): 1, (2,): 1, (1,): 1}


def test_a_closed_pipe_that_costs_a_write_is_an_error(command):
    script = f"{CREATE};\nSELECT * FROM range(10000000);\nINSERT INTO t VALUES (1)"
    with subprocess.Popen(
        command(script), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as shell:
        shell.stdout.close()
        assert "line 1 has committed" in shell.stderr.read()
    assert shell.returncode == 1


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (magic("%python\nspark.sql('DELETE FROM t')"), "line 6 is %python"),
        (magic("%run ./missing"), "no such file"),
        (magic("%run ./job"), "itself"),
        ("SELECT 1,\n2 +", "line 6"),
        ("INSRT INTO t VALUES (1)", "No statement of the script has run"),
        ("SELECT '${nobody}'", "nobody"),
        ("CREATE WIDGET TEXT n DEFAULT '1'; SELECT '$n'", "could mean the widget"),
        ("SELECT :nobody", "nobody"),
        ("SET spark.sql.shufle.partitions = 1", "no setting"),
        ("SELECT 'open", "Line: 6"),
    ],
)
def test_a_mistake_in_the_text_runs_nothing(command, embedded, cell, words):
    done = run(command(notebook(CREATE, cell)))
    assert done.returncode == 1 and words in done.stderr
    assert embedded.rows("SHOW TABLES") == []


LATE_FAILURE = (
    f"{CREATE};\nSELECT 1;\nINSERT INTO t VALUES (1);\nINSERT INTO t SELECT nothing;\nDELETE FROM t"
)


def test_a_later_failure_tells_what_has_committed(command, embedded):
    done = run(command(LATE_FAILURE))
    assert "at line 4" in done.stderr and "line 1 and line 3 have committed" in done.stderr
    assert read_back(embedded.folder / "t") == {(1,): 1}


def test_a_driver_gets_the_same(embedded):
    with refusal("line 6", "No statement of the script has run"):
        embedded.query(notebook(CREATE, "SELEKT 1"))
    with refusal("%run"):
        embedded.query(notebook(CREATE, magic("%run ./other")))
    with refusal("at line 4", "line 1 and line 3 have committed"):
        embedded.query(LATE_FAILURE)
    with refusal("zero", "line 1 has committed"):
        embedded.query("INSERT INTO t VALUES (0);\nSELECT 1 DIV k FROM t")


def test_names_that_a_script_computes_pass_its_check(embedded):
    script = f"""
        DECLARE place = 'weir.{embedded.schema}';
        SET weir.var.column = 'k';
        CREATE TABLE IDENTIFIER(place || '.t') AS SELECT 1 AS ${{column}};
        SET spark.sql.variable.substitute = false;
        SELECT '${{k}}', k FROM t"""
    assert embedded.rows(script) == [("${k}", 1)]


def test_ctrl_c_stops_a_script_and_tells_just_what_has_committed(command, embedded):
    table = embedded.folder / "t"
    with subprocess.Popen(
        command(INSERTS), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as shell:
        eventually(lambda: len(commit_files(table)) > 15, "some inserts")
        shell.send_signal(signal.SIGINT)
        message = shell.stderr.read()
    rows = read_back(table).total()
    assert shell.returncode == 1 and rows < 3000
    assert f"The first {rows + 1} writes, from line 1 to line {rows + 1}, have" in message


def test_killing_a_statement_that_has_just_ended_stops_its_script(embedded):
    table = embedded.folder / "t"
    with ThreadPoolExecutor() as pool, session(embedded.deployment) as watcher:
        script = pool.submit(embedded.query, INSERTS.replace("INTO t", "INTO /* killed */ t"))
        eventually(lambda: len(commit_files(table)) > 3, "some inserts")
        ended = (
            "SELECT max(query_id) FROM system.queries WHERE sql LIKE 'INSERT%killed%' AND state = 'finished'"
        )
        watcher.query(f"KILL QUERY '{watcher.value(ended)}'")
        assert "cancelled" in str(script.exception())
    assert read_back(table).total() < 3000
