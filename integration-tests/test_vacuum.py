"""VACUUM deletes what no retained version needs, and nothing else."""

import json
import os
import time

import pytest

from written_tables import all_files, assert_refused, commit_files, lay_out, read_back, set_properties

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
    (table / name).parent.mkdir(exist_ok=True)
    (table / name).write_text("x")
    return backdate(table / name, hours)


def delete(db, table, key, hours):
    """Removes the file of `key`, as if that was `hours` ago."""
    db.query(f"DELETE FROM t WHERE k = {key}")
    commit = commit_files(table)[-1]
    lines = [json.loads(line) for line in commit.read_text().splitlines()]
    for line in lines:
        line.get("remove", {})["deletionTimestamp"] = int((time.time() - hours * HOUR) * 1000)
    commit.write_text("".join(json.dumps(line) + "\n" for line in lines))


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
    cluster.query("VACUUM t RETAIN 0 HOURS")
    assert len(list(table.glob("p=*/*"))) == 3
    assert read_back(table) == {(-1, "a b"): 1, (-2, "é%"): 1, (-3, None): 1}
