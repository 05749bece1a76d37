"""Writers that meet in one file: by row with deletion vectors, by turns without, and beside `OPTIMIZE`."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import duckdb
import pytest

from harness.checks.duck import read_back
from harness.checks.refusals import refusal
from harness.clients.held_statement import held
from harness.clients.sessions import configure, session_beside
from harness.tables.delta_rs import lay_out, live_files
from harness.tables.log import commit_files, live_adds, read_lines
from harness.tables.properties import set_properties
from harness.waiting import eventually

KEYS = 40
START = dict.fromkeys(range(KEYS), 0)
UPSERT = (
    "ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = t.v + s.v WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)"
)
NO_RETRIES = {"weir.conflict.maxRetries": 0}


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, cases = metafunc.config.getoption("--seed"), metafunc.config.getoption("--cases")
        metafunc.parametrize("seed", range(first, first + (cases or 4)))


def one_file(db, **properties):
    table = lay_out(db.folder / "t", [{"k": list(START), "v": list(START.values())}])
    set_properties(db, "t", properties)
    return table


def upsert(key, amount=1):
    return f"MERGE INTO t USING (SELECT {key} AS k, {amount} AS v) s {UPSERT}"


def at_once(db, servers, scripts, settings=None):
    """Runs each script in a session of its own, on the `servers` in turn. Returns the counts of rows."""
    ready = threading.Barrier(len(scripts))

    def run(script, server):
        with session_beside(db, server) as own:
            configure(own, settings or {})
            ready.wait()
            return [own.rows(sql)[0][0] for sql in script]

    with ThreadPoolExecutor(len(scripts)) as threads:
        return list(threads.map(run, scripts, itertools.cycle(servers)))


def test_eight_clients_change_different_rows_of_one_file(cluster, shared_server):
    table = one_file(cluster, enableDeletionVectors=True, enableChangeDataFeed=True)
    scripts = [
        [f"UPDATE t SET v = v + 1 WHERE k = {at}", upsert(at + 8, 2), f"DELETE FROM t WHERE k = {at + 16}"]
        for at in range(8)
    ]
    assert at_once(cluster, [cluster.deployment, shared_server], scripts, NO_RETRIES) == [[1] * 3] * 8
    assert read_back(table) == Counter((k, [1, 2, 0, 0, 0][k // 8]) for k in START if k // 8 != 2)
    assert cluster.value("SELECT count(*) FROM table_changes('t', 2)") == 40


MERGE = f"MERGE INTO t USING s {UPSERT}"
UPDATE = "UPDATE t SET v = 1 WHERE k IN (SELECT k FROM s)"


@pytest.mark.parametrize(
    ("ours", "key", "theirs", "conflicts"),
    [
        (UPDATE, 5, "UPDATE t SET v = 2 WHERE k = 6", False),
        (UPDATE, 5, "DELETE FROM t WHERE k <> 5", False),
        (MERGE, 50, upsert(51), False),
        (UPDATE, 5, "UPDATE t SET v = 2 WHERE k = 5", True),
        (UPDATE, 5, "UPDATE t SET k = 5 WHERE k = 6", True),
        (MERGE, 50, upsert(50), True),
        (
            "MERGE INTO t USING s ON t.k = s.k WHEN NOT MATCHED THEN INSERT *",
            5,
            "DELETE FROM t WHERE k = 5",
            None,
        ),
        (f"{MERGE} WHEN NOT MATCHED BY SOURCE AND v > 0 THEN DELETE", 5, upsert(6), True),
        (f"{UPDATE} AND (SELECT sum(v) FROM t) = 0", 5, upsert(6), True),
        (
            f"MERGE INTO t USING (SELECT s.k, t.v FROM s JOIN t ON t.k = s.k + 1) s {UPSERT}",
            5,
            upsert(6),
            True,
        ),
    ],
)
def test_changes_conflict_only_if_one_bears_on_the_other(cluster, other, ours, key, theirs, conflicts):
    one_file(cluster, enableDeletionVectors=True)
    # An insert that turns on a row needs a second one, or it has nothing to commit.
    keys = [key, 70] if conflicts is None else [key]
    source = lay_out(cluster.folder / "s", [{"k": keys, "v": [1] * len(keys)}])
    configure(cluster, NO_RETRIES)
    with held(cluster, ours, next(source.glob("*.parquet"))) as change:
        other.query(theirs)
    if conflicts is False:
        assert change.result()[0][0] == 1
        assert read_back(cluster.folder / "t")[key, 1] == 1
    else:
        with refusal("conflict"):
            change.result()


def test_sixteen_writers_of_one_file_take_turns(db):
    table = one_file(db, enableDeletionVectors=False)
    scripts = [[f"UPDATE t SET v = v + 1 WHERE k = {key}"] * 3 for key in range(16)]
    assert at_once(db, [db.deployment], scripts, {"weir.conflict.maxRetries": 18}) == [[1] * 3] * 16
    assert read_back(table) == Counter((START | dict.fromkeys(range(16), 3)).items())


@pytest.mark.parametrize("is_beside", [False, True], ids=["one coordinator", "two"])
def test_optimize_beside_a_stream_of_merges(cluster, shared_server, is_beside):
    files = [{"k": range(low, low + 5), "v": [0] * 5} for low in range(0, 200, 5)]
    table, is_done, random = lay_out(cluster.folder / "t", files), threading.Event(), Random(0)
    expected = Counter(dict.fromkeys(range(200), 0))

    def merge():
        with session_beside(cluster, shared_server if is_beside else cluster.deployment) as own:
            configure(own, NO_RETRIES)
            while not is_done.is_set():
                own.query(upsert(key := random.randrange(200)))
                expected[key] += 1

    with ThreadPoolExecutor(1) as thread:
        merges = thread.submit(merge)
        try:
            eventually(lambda: expected.total() or merges.done(), "a merge")
            configure(cluster, NO_RETRIES)
            assert cluster.rows("OPTIMIZE t")[0][1]["numFilesRemoved"] > 10
        finally:
            is_done.set()
        merges.result()
    assert read_back(table) == Counter(expected.items())
    assert {path.name for path in table.glob("*.parquet")} == ever_added(table)


def ever_added(table):
    return {line["add"]["path"] for file in commit_files(table) for line in read_lines(file) if "add" in line}


def test_optimize_commits_the_partitions_that_it_has_not_lost(cluster, other):
    files = [{"k": [2 * at, 2 * at + 1], "p": [at // 2] * 2} for at in range(4)]
    table = lay_out(cluster.folder / "t", files, partition_by=["p"])
    with held(cluster, "OPTIMIZE t", min(live_files(table))) as optimize:
        other.query("DELETE FROM t WHERE k = 7")
    assert optimize.result()[0][1]["numBatches"] == 2
    assert len(live_adds(table)) == 2
    assert read_back(table, "k") == {(k,): 1 for k in range(7)}


def draw(random):
    """A statement that means the same to DuckDB."""
    key, other, amount = random.randrange(KEYS + 4), random.randrange(KEYS + 4), random.randrange(1, 9)
    return random.choice(
        [
            f"UPDATE t SET v = (2 * v + {amount}) % 1000 WHERE k = {key}",
            f"UPDATE t SET v = v + {amount} WHERE k % 9 = {key % 9} AND v % 2 = 0",
            f"UPDATE t SET k = {other} WHERE k = {key}",
            f"UPDATE t SET v = (SELECT max(v) FROM t) WHERE k = {key}",
            f"DELETE FROM t WHERE k = {key} OR v = {amount}",
            f"INSERT INTO t VALUES ({key}, {amount})",
            upsert(key, amount),
            upsert(KEYS + key % 4, amount),
            f"{upsert(key, amount)} WHEN NOT MATCHED BY SOURCE AND t.v = {amount} THEN DELETE",
            "OPTIMIZE t",
        ]
    )


def test_concurrent_writers_equal_the_order_of_their_commits(cluster, shared_server, seed):
    random = Random(seed)
    table = one_file(cluster, enableDeletionVectors=seed % 4 != 3, isolationLevel="Serializable")
    statements = [draw(random) for _ in range(32)]
    noted = [f"SET weir.commitInfo.userMetadata = {at}; {sql}" for at, sql in enumerate(statements)]
    scripts = [noted[client::4] for client in range(4)]
    counts = at_once(cluster, [shared_server, cluster.deployment], scripts, {"weir.conflict.maxRetries": 100})
    model = duckdb.connect().execute(
        f"CREATE TABLE t AS SELECT range AS k, 0::BIGINT AS v FROM range({KEYS})"
    )
    infos = [
        line["commitInfo"]
        for file in commit_files(table)[2:]
        for line in read_lines(file)
        if "commitInfo" in line
    ]
    for at in [int(info["userMetadata"]) for info in infos if info["operation"] != "OPTIMIZE"]:
        assert model.execute(statements[at]).fetchone() == (counts[at % 4][at // 4],), statements[at]
    assert read_back(table) == Counter(model.execute("SELECT * FROM t").fetchall())
