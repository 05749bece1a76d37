"""Secrets and the values of rows reach the client of their statement, and nobody else."""

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import write_deltalake

from harness.clients.sessions import signed_in
from harness.network.web import fetch
from harness.servers.credentials import basic, password_of, users_file
from harness.servers.deployment import empty_deployment
from harness.servers.probes import flag, start_probed
from harness.tables.delta_rs import live_files
from harness.waiting import eventually

MARK = "planted"
# Each fails, and quotes a row to its client.
QUOTING = [
    "SELECT CAST(text AS INT) FROM notes",
    "SELECT to_date(text) FROM notes",
    "SELECT raise_error(text) FROM notes",
    "SELECT parse_json(text)::int FROM notes",
    "SELECT map(text, 1, text, 2) FROM notes",
    "INSERT INTO numbers SELECT text FROM notes",
    "INSERT INTO checked SELECT text FROM notes",
    "MERGE INTO notes t USING (FROM notes, range(2)) s ON t.text = s.text"
    " WHEN MATCHED THEN UPDATE SET n = s.id",
    "SELECT * FROM read_csv('{lake}/_in/rows.csv', schema => 'n INT', mode => 'FAILFAST')",
    "SELECT * FROM lost",
    "SELECT * FROM broken",
]
# Each is refused, and has a secret in its text.
HOLDING = [
    f"SET fs.azure.account.key.lake.dfs.core.windows.net = {MARK}",
    f"SET spark.hadoop.fs.s3a.secret.key='{MARK}'",
    f"-- Ada's key\nSET fs.s3a.secret.key {MARK}",
    f"SET weir.statement.timeoutSeconds = {MARK}",
    f"SET fs.key = '{MARK}",
    f"SELECT 1; SET fs.key = {MARK}; SELECT 2",
    f"SET fs.key = {MARK}; SELEC 2",
    f"SELECT * FROM delta.`s3://key:{MARK}@bucket/t`",
]


@pytest.fixture
def lake(tmp_path):
    lake = tmp_path / "lake"
    rows = pa.table({"text": [f"{MARK} one", f"{MARK} two"], "n": [1, 2]})
    write_deltalake(lake / "notes", rows, partition_by="n")
    for name in ["lost", "broken"]:
        write_deltalake(lake / name, rows, partition_by="text")
    for file in live_files(lake / "lost"):
        file.unlink()
    for file in live_files(lake / "broken"):
        file.write_bytes(bytes(file.stat().st_size))
    (lake / "_in").mkdir()
    (lake / "_in" / "rows.csv").write_text(f"n\n1\n{MARK}\n")
    return lake


@pytest.fixture
def weir(binary, lake, tmp_path):
    with empty_deployment() as weir:
        weir.environment |= {"WEIR_CLUSTER_SECRET": f"{MARK} secret", "WEIR_LOG": "weir=trace"}
        etcd = ["--etcd", weir.start_etcd()]
        start_probed(weir, "worker", binary, "worker", *etcd)
        own = ["--warehouse", lake, "--users", users_file(tmp_path)]
        start_probed(weir, "coordinator", binary, "coordinator", *etcd, *own, listen=weir.address)
        eventually(lambda: "workers=1" in weir.log("coordinator"), "the worker")
        yield weir


def error_of(db, sql):
    with pytest.raises(dbapi.Error) as caught, db.connection.cursor() as cursor:
        # A prepared statement could fail before it is listed.
        cursor.adbc_statement.set_sql_query(sql)
        pa.RecordBatchReader.from_stream(cursor.adbc_statement.execute_query()[0]).read_all()
    return str(caught.value)


def test_no_log_and_no_other_user_gets_a_secret_or_a_value(weir, lake):
    address = flag(weir, "coordinator", "--http")
    with signed_in(weir, password_of("writer")) as writer, signed_in(weir, password_of("admin")) as admin:
        writer.query("CREATE TABLE numbers (n INT)")
        writer.query("CREATE TABLE checked (text STRING, CONSTRAINT short CHECK (length(text) < 3))")
        for sql in QUOTING:
            with pytest.raises(dbapi.Error, match=MARK):
                writer.query(sql.format(lake=lake))
        for sql in HOLDING:
            assert error_of(writer, sql)
        for name, password in [("writer", MARK), (MARK, "guess")] * 3:
            assert fetch(address, "/", {"authorization": basic(name, password)}).status == 401

        failed = "FROM system.queries WHERE state = 'failed'"
        assert MARK in writer.value(f"SELECT error {failed} AND sql = '{QUOTING[0]}'")
        sets = writer.rows(f"SELECT sql, error {failed} AND sql LIKE '%SET %' AND sql NOT LIKE 'MERGE%'")
        assert sets
        assert MARK not in str(sets)
        ids = [it for (it,) in admin.rows(f"SELECT query_id {failed}")]
        assert len(ids) > len(QUOTING)
        seen = {table: str(admin.rows(f"FROM system.{table}")) for table in ["queries", "scans"]}
    for path in ["/metrics", "/statements", *(f"/statements/{it}" for it in ids)]:
        seen[path] = fetch(address, path, {"authorization": basic(**password_of("admin"))}).text
    weir.stop()
    seen |= {name: weir.log(name) for name in weir.processes}
    assert seen["coordinator"].count('outcome="failed"') == len(ids)
    assert {place: text for place, text in seen.items() if MARK in text or "password of" in text} == {}
