"""Statements on several times the memory finish, with DuckDB's answer."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import WriterProperties, write_deltalake

from harness.checks import duck
from harness.checks.answers import difference
from harness.checks.refusals import refusal
from harness.checks.scan_reports import recorded_scans
from harness.clients.partitions import SETTING
from harness.clients.sessions import session
from harness.network.web import fetch
from harness.servers.launch import deploy
from harness.servers.memory import peak_memory, resident
from harness.servers.probes import flag, metrics, start_probed
from harness.tables.by_hand import File, file_of, write_table
from harness.waiting import eventually

MIB = 1 << 20
ROWS, FILES = 160_000, 8
WHOLE = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
WINDOWS = [
    "sum(v) OVER ()",
    "count(v) FILTER (WHERE k % 3 = 0) OVER (PARTITION BY half)",
    "sum(v) OVER (PARTITION BY half ORDER BY k % 3)",
    "sum(v) OVER (PARTITION BY k % 2 ORDER BY k ROWS BETWEEN 2 PRECEDING AND UNBOUNDED FOLLOWING)",
    "ntile(7) OVER (PARTITION BY half ORDER BY k) + lag(v, 3) OVER (PARTITION BY half ORDER BY k)",
    "percent_rank() OVER (ORDER BY v) + cume_dist() OVER (ORDER BY v)",
    f"last_value(v IGNORE NULLS) OVER (ORDER BY k {WHOLE}) + nth_value(k, 5) OVER (ORDER BY k {WHOLE})",
    "nth_value(v, 2) OVER (PARTITION BY half ORDER BY k ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)",
]
AGGREGATES = [
    "SELECT count(DISTINCT text), count(DISTINCT concat(text, half)), count(v), sum(v) FROM wide",
    "SELECT half, count(DISTINCT text), sum(DISTINCT v), min(text) FROM wide GROUP BY half",
    "SELECT k % 90, length(array_join(array_agg(text), '')) FROM wide GROUP BY 1",
]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """The table `wide`, of 42 MB in memory."""
    warehouse = tmp_path_factory.mktemp("pressure")
    for keys in np.random.default_rng(0).permutation(ROWS).reshape(FILES, -1):
        text = pc.binary_repeat(pc.utf8_lpad(pc.cast(pa.array(keys), pa.string()), 16, "0"), 14)
        rows = {"k": keys, "half": keys % 2, "v": pa.array(keys % 101, mask=keys % 5 == 4), "text": text}
        write_deltalake(warehouse / "wide", pa.table(rows), mode="append")
    return warehouse


@pytest.fixture(scope="module")
def cramped(binary, lake, tmp_path_factory):
    spill = tmp_path_factory.mktemp("spill")
    with deploy(binary, lake, 2, "40m", environment={"TMPDIR": str(spill)}, probes=True) as weir:
        yield weir
        for name in weir.peaks():
            eventually(lambda name=name: not metrics(weir, name)["weir_memory_used_bytes"], "free memory")
        eventually(lambda: not any(spill.iterdir()), "the spill files to go")
        assert not weir.deaths()


def assert_answers(weir, lake, sql, partitions):
    expected = duck.connect([lake / "wide"]).execute(sql.replace("array_join", "array_to_string"))
    with session(weir, {SETTING: partitions}, timeout=240) as db:
        assert difference(db.query(sql), expected.to_arrow_table()) is None


@pytest.mark.parametrize("window", WINDOWS)
def test_a_window_over_more_than_the_memory(cramped, lake, window):
    rows = f"SELECT k, text, {window} AS w FROM wide"
    sql = f"SELECT count(w), sum(CAST(w AS DOUBLE) * (k % 11)), max(text) FROM ({rows})"
    assert_answers(cramped, lake, sql, 2)


@pytest.mark.parametrize("partitions", [2, 16])
@pytest.mark.parametrize("sql", AGGREGATES)
def test_an_aggregate_that_keeps_more_than_the_memory(cramped, lake, sql, partitions):
    assert_answers(cramped, lake, sql, partitions)


def test_one_value_that_cannot_fit_names_the_flag(cramped):
    with session(cramped) as db, refusal("--memory"):
        db.query("SELECT size(collect_list(text)) FROM wide GROUP BY k < 0")


@pytest.mark.parametrize("workers", [0, 2])
def test_paused_sorts_keep_within_the_pool_and_hold_up_nobody(binary, lake, workers):
    flags, name = ["--max-statements", "2"], "worker1" if workers else "server"
    with deploy(binary, lake, workers, "48m", flags=flags, probes=True) as weir, ExitStack() as clients:
        readers = []
        for _ in range(5):
            cursor = clients.enter_context(clients.enter_context(session(weir)).connection.cursor())
            cursor.execute("SELECT k, text FROM wide ORDER BY text")
            reader = cursor.fetch_record_batch()
            readers.append((reader.read_next_batch(), reader))
            used = metrics(weir, name)
            assert used["weir_memory_used_bytes"] < 1.2 * used["weir_memory_limit_bytes"]
        join = "SELECT count(*) FROM wide a JOIN wide b ON a.k = b.v"
        assert clients.enter_context(session(weir)).value(join) == ROWS * 4 // 5
        for first, reader in readers:
            assert np.array_equal(pa.Table.from_batches([first, *reader])["k"], np.arange(ROWS))


def growth_of(weir, sql):
    """The rows of `sql`, and how far the server's memory rose while it ran."""
    pid = weir.processes["server"].pid
    with session(weir, timeout=240) as db:
        db.query("CREATE TABLE IF NOT EXISTS warm AS SELECT 1 AS k; UPDATE warm SET k = 2")
        before = resident(pid)
        return db.rows(sql), peak_memory(pid) - before


@pytest.mark.parametrize(("rows", "columns", "size"), [(300, 1, MIB), (1000, 600, 400)])
def test_an_update_of_one_wide_row_does_not_hold_its_file(binary, tmp_path, rows, columns, size):
    random = np.random.default_rng(0)
    values = {f"c{at}": [random.bytes(size) for _ in range(rows)] for at in range(columns)}
    small_pages = WriterProperties(
        write_batch_size=1, data_page_size_limit=1 << 14, dictionary_page_size_limit=1
    )
    write_deltalake(
        tmp_path / "t",
        pa.table({"k": range(rows), **values}),
        writer_properties=small_pages,
        target_file_size=1 << 40,
    )
    with deploy(binary, tmp_path, memory="64m") as weir:
        updated, growth = growth_of(weir, "UPDATE t SET k = -1 WHERE k = 7")
    assert updated == [(1,)]
    assert growth < rows * columns * size * 0.7
    found = duck.read_back(tmp_path / "t", "k, c0")
    assert found == {(-1 if k == 7 else k, value): 1 for k, value in enumerate(values["c0"])}


def test_a_scan_of_object_storage_reads_ahead_within_the_memory(binary, minio):
    warehouse, random, total = minio.new_bucket(), np.random.default_rng(0), 0
    for _ in range(12):
        noise = random.integers(1 << 62, size=3 * MIB)
        write_deltalake(
            f"{warehouse}/t", pa.table({"n": noise}), mode="append", storage_options=minio.environment()
        )
        total ^= int(np.bitwise_xor.reduce(noise))
    with deploy(binary, warehouse, memory="64m", environment=minio.environment()) as weir:
        rows, growth = growth_of(weir, "SELECT bit_xor(n) FROM t")
    assert rows == [(total,)]
    assert growth < 107 * MIB


def test_joins_are_planned_for_the_memory_of_the_workers(binary, lake):
    with deploy(binary, lake, 2, flags=["--memory", "16m"]) as weir, session(weir) as db:
        plan = db.rows("EXPLAIN SELECT max(a.text), max(b.text) FROM wide a JOIN wide b USING (k)")[0][1]
    assert "HashJoinExec" in plan


@pytest.mark.parametrize("kind", ["JOIN", "LEFT SEMI JOIN"])
def test_a_merge_join_keeps_its_filter(db, kind):
    def keys(values):
        return pa.table({"k": pa.array(values, pa.int64())})

    # The planner goes by the counts and the bounds in the log.
    huge = {"numRecords": 10**12, "nullCount": {"k": 0}}
    write_table(
        db.folder / "few", [File(keys([5, 6]), huge | {"minValues": {"k": 5}, "maxValues": {"k": 6}})]
    )
    files = [
        File(keys([low, low + 5]), huge | {"minValues": {"k": low}, "maxValues": {"k": low + 5}})
        for low in range(0, 400, 10)
    ]
    write_table(db.folder / "many", files)
    sql = f"SELECT many.k FROM many {kind} few ON many.k = few.k"
    assert "SortMergeJoinExec" in db.rows(f"EXPLAIN {sql}")[0][1]
    assert db.rows(sql) == [(5,)]
    assert [scan["files_read"] for scan in recorded_scans(db, sql)] == [1, 1]


def test_one_overflow_leaves_the_other_joins_alone(cramped, lake):
    write_table(lake / "digits", [file_of(pa.table({"d": range(10)}))])
    # Its rows are far wider than the planner takes a string to be.
    sql = """SELECT count(*) FROM wide a JOIN wide b ON a.k = b.k AND a.text >= b.text
        JOIN digits ON a.k + b.half <> d AND a.k % 10 = d"""
    with session(cramped, timeout=240) as db:
        assert db.value(sql) == ROWS - 5
        statement = db.value(
            "SELECT max_by(query_id, started_at) FROM system.queries WHERE state = 'finished'"
        )
    page = fetch(flag(cramped, "coordinator", "--http"), f"/statements/{statement}").text
    last = page.rpartition("DistributedExec")[2]
    assert (last.count("SortMergeJoinExec"), last.count("HashJoinExec")) == (1, 1)


def test_a_statement_that_has_cost_two_workers_is_sent_to_no_third(binary, lake):
    sql = "SELECT count(*) FROM wide a JOIN wide b ON a.half = b.half AND a.k + b.k = -1"
    with (
        deploy(binary, lake, 3, "24m", probes=True) as weir,
        session(weir) as db,
        ThreadPoolExecutor(1) as thread,
    ):
        statement = thread.submit(db.query, sql)
        alive = ["worker1", "worker2", "worker3"]

        def busy():
            """The join takes two of the three workers."""
            return next((name for name in alive if metrics(weir, name)["weir_attempts_open"]), None)

        for _ in range(2):
            eventually(busy, "the attempt")
            time.sleep(1.5)
            weir.kill(name := eventually(busy, "the attempt"))
            alive.remove(name)
        with refusal("2 workers were lost", "--memory"):
            statement.result()


def test_a_restarted_process_removes_its_spill_files(binary, lake, tmp_path):
    with deploy(binary, lake, memory="24m", environment={"TMPDIR": str(tmp_path)}, probes=True) as weir:
        with suppress(dbapi.Error), session(weir) as db, db.connection.cursor() as cursor:
            cursor.execute("SELECT text FROM wide ORDER BY text")
            eventually(lambda: any(tmp_path.iterdir()), "a spill file")
            with deploy(binary, lake, environment={"TMPDIR": str(tmp_path)}):
                assert any(tmp_path.iterdir()), "another process took them"
            weir.kill("server")
        assert any(tmp_path.iterdir())
        start_probed(weir, "server")
        assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("limit", "fits"), [("1m", False), ("1g", True)])
def test_spill_files_stay_within_their_limit(binary, lake, limit, fits):
    sql = "SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY text) AS n FROM wide)"
    with deploy(binary, lake, memory="40m", flags=["--spill-limit", limit]) as weir, session(weir) as db:
        if fits:
            assert db.value(sql) == ROWS
        else:
            with refusal("--spill-limit"):
                db.query(sql)
