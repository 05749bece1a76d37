"""What clones and their sources do to each other's files, and time travel by `@`."""

from datetime import UTC, datetime

import pytest
from deltalake import DeltaTable

from harness.checks.refusals import assert_refused, refusal
from harness.tables.delta_rs import lay_out, records
from harness.tables.folders import all_files
from harness.tables.log import version

VACUUM_NOW = "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM {} RETAIN 0 HOURS"
ROWS = [1, 2, 3]


def keys(table):
    return [row["k"] for row in records(table, "k")]


@pytest.fixture
def source(cluster):
    return lay_out(cluster.folder / "source", [{"k": [1, 2]}, {"k": [3]}])


def test_upkeep_and_drop_of_a_shallow_clone_leave_its_source_alone(cluster, source):
    before = all_files(source)
    cluster.query("CREATE TABLE t SHALLOW CLONE source")
    assert not list((cluster.folder / "t").glob("*.parquet"))
    assert keys(cluster.folder / "t") == ROWS
    cluster.query(f"DELETE FROM t WHERE k = 1; OPTIMIZE t FULL; {VACUUM_NOW.format('t')}")
    assert keys(cluster.folder / "t") == [2, 3]
    cluster.query("DROP TABLE t")
    assert all_files(source) == before


def test_a_source_keeps_the_files_that_shallow_clones_read(cluster, source):
    cluster.query("""
        CREATE TABLE first SHALLOW CLONE source;
        CREATE TABLE second SHALLOW CLONE first;
        DROP TABLE first;
        ALTER TABLE second RENAME TO t""")
    assert_refused(cluster, source, "DROP TABLE source", "FORCE", "shallow clone")
    assert_refused(cluster, source, "ALTER TABLE source RENAME TO other", "shallow clone")
    cluster.query(f"TRUNCATE TABLE source; {VACUUM_NOW.format('source')}")
    assert keys(cluster.folder / "t") == ROWS

    cluster.query(f"INSERT OVERWRITE t SELECT * FROM t; {VACUUM_NOW.format('source')}")
    assert not list(source.glob("*.parquet"))
    cluster.query("DROP TABLE source")
    assert keys(cluster.folder / "t") == ROWS


def test_a_clone_onto_its_own_source_survives_another_engines_vacuum(cluster, source):
    cluster.query("""
        CREATE TABLE t SHALLOW CLONE source;
        DELETE FROM source WHERE k = 1;
        CREATE OR REPLACE TABLE source SHALLOW CLONE t""")
    DeltaTable(source).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    assert keys(source) == ROWS
    cluster.query("DROP TABLE t; ALTER TABLE source RENAME TO t")
    assert keys(cluster.folder / "t") == ROWS


def test_force_and_cascade_drop_a_source(cluster, source):
    cluster.query(f"""
        CREATE SCHEMA {cluster.schema}_more;
        CREATE TABLE {cluster.schema}_more.a SHALLOW CLONE source;
        INSERT INTO {cluster.schema}_more.a VALUES (4);
        CREATE TABLE {cluster.schema}_more.b SHALLOW CLONE {cluster.schema}_more.a;
        CREATE TABLE t SHALLOW CLONE {cluster.schema}_more.b""")
    with refusal("shallow clone"):
        cluster.query(f"DROP SCHEMA {cluster.schema}_more CASCADE")
    assert keys(cluster.folder / "t") == [1, 2, 3, 4]
    cluster.query(f"DROP TABLE t; DROP SCHEMA {cluster.schema}_more CASCADE")
    cluster.query("CREATE TABLE t SHALLOW CLONE source; DROP TABLE source FORCE")
    assert not source.exists()


def test_a_deep_clone_outlives_its_source_and_copies_only_what_is_new(cluster, source):
    def copied():
        return cluster.query("CREATE OR REPLACE TABLE t DEEP CLONE source")["num_copied_files"].to_pylist()

    assert copied() == [2]
    lay_out(source, [{"k": [4]}])
    cluster.query("INSERT INTO t VALUES (9)")
    assert copied() == [1]
    cluster.query(f"DROP TABLE source; {VACUUM_NOW.format('t')}")
    assert keys(cluster.folder / "t") == [*ROWS, 4]


def test_a_deep_clone_knows_what_its_source_has_loaded(cluster, source):
    (cluster.folder / "in.json").write_text('{"k": 4}')
    load = f"FROM '{cluster.folder}/in.json' FILEFORMAT = JSON"
    cluster.query(f"COPY INTO source {load}; CREATE TABLE t CLONE source; COPY INTO t {load}")
    assert keys(cluster.folder / "t") == [*ROWS, 4]


@pytest.mark.parametrize("depth", ["SHALLOW", "DEEP"])
def test_a_clone_that_cannot_be_whole_is_not_made(cluster, source, depth):
    cluster.query(f"DELETE FROM source WHERE k = 3; {VACUUM_NOW.format('source')}")
    with refusal("missing"):
        cluster.query(f"CREATE TABLE t {depth} CLONE source@v1")
    assert not all_files(cluster.folder / "t")
    assert_refused(cluster, source, f"CREATE OR REPLACE TABLE source {depth} CLONE source", "itself")


def test_an_at_sign_names_a_version_or_a_time(cluster, source):
    now = datetime.fromtimestamp(max(it.stat().st_mtime for it in source.glob("_delta_log/*")), UTC)
    cluster.query("DELETE FROM source")
    for name, at in [("source@v0", 0), (f"delta.`{source}@v0`", 0), (f"source@{now:%Y%m%d%H%M%S%f}"[:-3], 1)]:
        assert cluster.query(f"SELECT s.k FROM {name} s ORDER BY k").to_pylist() == records(source, "k", at)
    for write in ["INSERT INTO source@v0 VALUES (1)", "DELETE FROM source@v0", "DROP TABLE source@v0"]:
        assert_refused(cluster, source, write)


def test_vorder_compacts_and_says_what_it_left_out(cluster, source):
    [result] = cluster.query("OPTIMIZE source VORDER").to_pylist()
    assert result["metrics"]["numFilesRemoved"] == 2
    assert "does not V-Order" in result["note"]
    assert (version(source), keys(source)) == (2, ROWS)
