"""VACUUM deletes what no retained version needs, and nothing else."""

import os
import time

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from harness.checks.duck import read_back
from harness.checks.refusals import assert_refused
from harness.tables.by_hand import add, commit, metadata, protocol, remove
from harness.tables.delta_rs import lay_out
from harness.tables.folders import all_files
from harness.tables.log import change_actions, clean_up, commit_files
from harness.tables.properties import set_properties
from harness.tables.schemas import column

UNCHECKED = "SET spark.databricks.delta.retentionDurationCheck.enabled = false;"
HOUR = 3600


@pytest.fixture
def table(cluster):
    """The table t(k, p), whose files are all a month old."""
    table = lay_out(cluster.folder / "t", [{"k": [1, 2, 3], "p": ["a b", "é%", None]}], partition_by=["p"])
    for file in table.rglob("*.parquet"):
        backdate(file, hours=720)
    return table


def backdate(file, hours):
    os.utime(file, (time.time() - hours * HOUR,) * 2)
    return file


def stray(table, name, hours):
    (table / name).parent.mkdir(parents=True, exist_ok=True)
    (table / name).write_text("x")
    return backdate(table / name, hours)


def delete(db, table, key, hours):
    """Removes the file of `key`, as if that was `hours` ago."""
    db.query(f"DELETE FROM t WHERE k = {key}")
    removed_at = {"deletionTimestamp": int((time.time() - hours * HOUR) * 1000)}
    change_actions(commit_files(table)[-1], "remove", lambda remove: remove | removed_at)


def test_a_file_is_kept_for_the_retention_after_its_removal(cluster, table):
    delete(cluster, table, 1, hours=170)
    delete(cluster, table, 2, hours=166)
    assert cluster.query("VACUUM t RETAIN 200 HOURS")["num_deleted_files"].to_pylist() == [0]
    assert cluster.query("VACUUM t")["num_deleted_files"].to_pylist() == [1]
    assert cluster.rows("SELECT k FROM t VERSION AS OF 1 ORDER BY k") == [(2,), (3,)]
    set_properties(cluster, "t", {"deletedFileRetentionDuration": "interval 2 days"})
    assert cluster.query("VACUUM t")["num_deleted_files"].to_pylist() == [1]
    assert read_back(table) == {(3, None): 1}


def test_a_checkpoint_keeps_the_times_of_removals(cluster, table):
    set_properties(cluster, "t", {"checkpointInterval": 3})
    cluster.query("DELETE FROM t WHERE k = 1; INSERT INTO t VALUES (4, 'a b')")
    assert list(table.glob("_delta_log/*3.checkpoint*"))
    assert cluster.rows("VACUUM t DRY RUN") == []
    assert len(cluster.rows(f"{UNCHECKED} VACUUM t RETAIN 0 HOURS DRY RUN")) == 1


def test_a_dry_run_lists_what_a_real_one_deletes(cluster, table):
    garbage = {
        stray(table, name, hours=200) for name in ["left.parquet", "p=z/left.parquet", "_change_data/c"]
    }
    stray(table, "still being written.parquet", hours=1)
    stray(table, "_checkpoints/offsets", hours=200)
    stray(table, ".hidden", hours=200)
    before = all_files(table)
    listed = [path.removeprefix("file://") for (path,) in cluster.rows("VACUUM t DRY RUN")]
    assert sorted(listed) == sorted(map(str, garbage))
    assert all_files(table) == before
    cluster.query("VACUUM t")
    assert all_files(table) == before - garbage


def test_a_short_retention_is_refused_unless_the_check_is_off(cluster, table):
    cluster.query("UPDATE t SET k = -k")
    assert_refused(cluster, table, "VACUUM t RETAIN 167 HOURS", "168 hours", "retentionDurationCheck.enabled")
    assert_refused(cluster, table, f"{UNCHECKED} VACUUM t RETAIN -1 HOURS", "hours")
    cluster.query(f"{UNCHECKED} VACUUM t RETAIN 0 HOURS")
    assert len(list(table.glob("p=*/*"))) == 3
    assert read_back(table) == {(-1, "a b"): 1, (-2, "é%"): 1, (-3, None): 1}


@pytest.mark.parametrize("name", ["_checkpoint_run=1", ".run=1", "_p=1", "p=z/_attempt=0"])
def test_a_hidden_folder_is_kept_though_its_name_looks_like_a_partition(cluster, table, name):
    kept = stray(table, f"{name}/offsets", hours=200)
    cluster.query("VACUUM t")
    assert kept.exists()


def test_the_folders_of_a_partition_column_with_a_hidden_name_are_vacuumed(embedded):
    table = lay_out(embedded.folder / "t", [{"k": [1], "_p": ["a"]}], partition_by=["_p"])
    garbage, kept = (stray(table, f"{name}/left.parquet", hours=200) for name in ["_p=z", "_pq=z"])
    embedded.query("VACUUM t")
    assert (garbage.exists(), kept.exists()) == (False, True)


def with_old_removals(table, retention):
    """Version 1 removed the file of k = 1, 31 days ago, and version 2 that of k = 2, 29 days ago."""
    properties = {"checkpointInterval": "3"} | (
        {"deletedFileRetentionDuration": retention} if retention else {}
    )
    adds = [add(table, f"{k}.parquet", {"k": [k]}) for k in [1, 2, 3]]
    commit(table, protocol(), metadata(column("k", "long"), properties=properties), *adds)
    for k, days in [(1, 31), (2, 29)]:
        backdate(table / f"{k}.parquet", hours=40 * 24)
        commit(table, remove(f"{k}.parquet", deletionTimestamp=int((time.time() - days * 24 * HOUR) * 1000)))
    return table


def tombstones(checkpoint):
    return {it["path"] for it in pq.read_table(checkpoint)["remove"].to_pylist() if it}


# Delta on Spark reads each of these as 30 days, to the second.
THIRTY_DAYS = [
    "interval 30 days",
    "30 days",
    "INTERVAL 30 DAYS",
    "030 Day",
    " interval  30   days ",
    "interval 4 weeks 2 days",
    "15 days 15 days",
    "720 hours",
    "43200 minutes",
    "2592000.5 seconds",
    "2592000. seconds",
    ".5 seconds 30 days",
    "2592000000 milliseconds",
    "2592000000000 microseconds",
    "+30 days",
    "+ 30 days",
    "-1 day 31 days",
    "31 days - 24 hours",
    "0 months 30 days",
    "1 year -12 months 30 days",
]


@pytest.mark.parametrize("retention", THIRTY_DAYS)
def test_a_retention_holds_through_a_checkpoint_in_every_spelling(embedded, retention):
    table = with_old_removals(embedded.folder / "t", retention)
    embedded.query("INSERT INTO t VALUES (4); VACUUM t")
    assert [(table / f"{k}.parquet").exists() for k in [1, 2]] == [False, True]
    assert "2.parquet" in tombstones(table / f"_delta_log/{3:020}.checkpoint.parquet")
    embedded.query("RESTORE t TO VERSION AS OF 1")
    assert embedded.rows("SELECT k FROM t ORDER BY k") == [(2,), (3,)]
    set_properties(
        embedded, "t", {"deletedFileRetentionDuration": retention, "logRetentionDuration": retention}
    )


def test_a_retention_holds_once_only_the_checkpoint_knows_of_a_removal(embedded):
    table = with_old_removals(embedded.folder / "t", "30 days")
    embedded.query("INSERT INTO t VALUES (4)")
    clean_up(table)
    embedded.query("VACUUM t")
    assert [(table / f"{k}.parquet").exists() for k in [1, 2]] == [False, True]


@pytest.mark.parametrize("retention", ["1 month", "30", "30.5 days", "-30 days"])
def test_a_retention_that_spark_refuses_costs_no_file_and_no_tombstone(embedded, retention):
    table = with_old_removals(embedded.folder / "t", retention)
    embedded.query("INSERT INTO t VALUES (4)")
    assert_refused(embedded, table, "VACUUM t", "deletedFileRetentionDuration", retention)
    for checkpoint in table.glob("_delta_log/*.parquet"):
        assert tombstones(checkpoint) == {"1.parquet", "2.parquet"}


@pytest.mark.parametrize(
    "vacuum",
    [
        "VACUUM t RETAIN 720 HOURS",
        "ALTER TABLE t SET TBLPROPERTIES (delta.deletedFileRetentionDuration = 'interval 30 days'); VACUUM t",
    ],
    ids=["retain", "property"],
)
def test_a_removal_that_a_checkpoint_has_forgotten_is_found_in_its_commit(embedded, vacuum):
    table = with_old_removals(embedded.folder / "t", retention=None)
    DeltaTable(table).create_checkpoint()
    assert not tombstones(table / f"_delta_log/{2:020}.checkpoint.parquet")
    embedded.query(vacuum)
    assert [(table / f"{k}.parquet").exists() for k in [1, 2]] == [False, True]
    assert embedded.rows("SELECT k FROM t VERSION AS OF 1 ORDER BY k") == [(2,), (3,)]
