"""What a statement wrote and did not commit is removed."""

import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from adbc_driver_flightsql import dbapi

from harness.checks.duck import read_back
from harness.checks.refusals import refusal
from harness.clients.held_statement import held
from harness.clients.sessions import session, session_beside
from harness.servers.launch import deploy
from harness.tables.delta_rs import lay_out
from harness.tables.folders import all_files
from harness.tables.properties import set_properties
from harness.waiting import eventually

AT_ONCE = "SET weir.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS"
# It never ends, and its first file soon has a part.
ENDLESS = "INSERT INTO t SELECT xxhash64(id), xxhash64(-id) FROM range(100000000000)"


@pytest.fixture
def table(db):
    lay_out(db.folder / "s", [{"k": keys, "v": keys} for keys in np.arange(80_000).reshape(4, -1)])
    table = lay_out(db.folder / "t", [{"k": [1, 2], "v": [0, 0]}])
    set_properties(db, "t", {"targetFileSize": "32k", "enableDeletionVectors": True})
    return table


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO t SELECT k, 1 DIV (79999 - k) FROM s",
        """MERGE INTO t USING (SELECT k, v, repeat('x', 300) AS pad FROM s) s ON t.k = s.k AND t.k = 1
        WHEN MATCHED THEN UPDATE SET v = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1 DIV (79999 - s.k))""",
    ],
)
def test_a_failed_statement_leaves_nothing(db, table, sql):
    before = all_files(table)
    with refusal("zero"):
        db.query(sql)
    eventually(lambda: all_files(table) == before, "its files to go", 10)


def test_a_killed_statement_leaves_nothing(db, table):
    before, sql = all_files(table), "INSERT INTO t SELECT a.k, b.k FROM s a CROSS JOIN s b"
    with ThreadPoolExecutor(1) as thread, session_beside(db, db.deployment) as other:
        statement = thread.submit(db.query, sql)
        eventually(lambda: len(all_files(table) - before) > 3, "some files")
        running = other.value(
            f"SELECT query_id FROM system.queries WHERE sql = '{sql}' AND state = 'running'"
        )
        other.query(f"KILL QUERY '{running}'")
        with refusal("cancelled"):
            statement.result()
    eventually(lambda: all_files(table) == before, "its files to go", 10)


def test_a_statement_that_lost_a_conflict_leaves_nothing(cluster, other):
    table = lay_out(cluster.folder / "t", [{"k": [1, 2], "v": [0, 0]}])
    source = lay_out(cluster.folder / "s", [{"k": [1]}])
    cluster.query("SET weir.conflict.maxRetries = 0")
    with held(
        cluster, "UPDATE t SET v = 1 WHERE k IN (SELECT k FROM s)", next(source.glob("*.parquet"))
    ) as update:
        other.query("UPDATE t SET v = 2")
        before = all_files(table)
    with refusal("conflict"):
        update.result()
    assert all_files(table) == before


@pytest.mark.parametrize(
    "source", ["(SELECT k, repeat('x', 300) AS pad, {} FROM s)", "(SELECT k, {} FROM read_files('{csv}'))"]
)
def test_a_large_source_may_have_columns_that_no_file_can_store(db, table, source):
    csv = db.folder / "s.csv"
    csv.write_text("k,v\n" + "".join(f"{k},1\n" for k in range(80_000)))
    odd = """NULL AS nothing, array() AS empty, make_dt_interval(k) AS days, INTERVAL 2 MONTH AS months,
        named_struct('a', NULL, 'b', map('c', make_interval(0, 0, 0, 1))) AS nested"""
    value = """coalesce(s.nothing, s.nested.a, size(s.empty))
        + datediff(DATE '2000-01-01' + s.months + s.nested.b['c'], DATE '2000-01-01')
        + extract(DAY FROM s.days)"""
    db.query(
        f"MERGE INTO t USING {source.format(odd, csv=csv)} s ON t.k = s.k"
        f" WHEN MATCHED THEN UPDATE SET v = {value}"
    )
    assert read_back(table) == Counter([(1, 62), (2, 63)])


def uploads(minio, bucket):
    command = ["curl", "-s", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{minio.key}:{minio.secret}"]
    url = f"http://{minio.address}/{bucket.removeprefix('s3://')}?uploads="
    reply = subprocess.run([*command, url], capture_output=True, text=True, check=True).stdout
    assert "ListMultipartUploadsResult" in reply, reply
    return reply.count("<UploadId>")


@pytest.mark.parametrize("is_local", [True, False], ids=["disk", "minio"])
def test_unfinished_uploads_go_with_their_statement_or_with_vacuum(binary, minio, tmp_path, is_local):
    warehouse = tmp_path if is_local else minio.new_bucket()

    def unfinished():
        return len(list(tmp_path.glob("t/*#*"))) if is_local else uploads(minio, warehouse)

    with (
        deploy(binary, warehouse, memory="64m", environment=minio.environment()) as weir,
        ThreadPoolExecutor(1) as thread,
    ):
        with suppress(dbapi.Error), session(weir) as db, session(weir) as other:
            db.query("CREATE TABLE t (k BIGINT, v BIGINT)")
            thread.submit(db.query, ENDLESS)
            eventually(unfinished, "an upload")
            running = other.value("SELECT query_id FROM system.queries WHERE sql LIKE 'INSERT%'")
            other.query(f"KILL QUERY '{running}'")
            eventually(lambda: not unfinished(), "the upload to go", 10)
            thread.submit(db.query, ENDLESS)
            eventually(unfinished, "another upload")
            weir.kill("server")
        weir.start("server")
        weir.wait_until_ready(0)
        with session(weir) as db:
            db.query("VACUUM t")
            assert unfinished()
            db.query(AT_ONCE)
            assert not unfinished()
