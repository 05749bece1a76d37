"""Tables as other engines leave them: read, pruned, travelled in and written to."""

import json
import os
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from harness.checks.duck import read_back
from harness.checks.refusals import assert_refused, refusal
from harness.checks.scan_reports import rows_and_opens
from harness.datasets.key_ranges import COLUMNS, RANGES, ROWS, rows_of, with_ids
from harness.tables.by_hand import add, commit, metadata, protocol, remove
from harness.tables.checkpoints import checkpoint_in_parts, checkpoint_with_sidecars, take_checkpoint
from harness.tables.deletion_vectors import inline_deletion_vector
from harness.tables.delta_rs import lay_out
from harness.tables.log import clean_up, commit_files
from harness.tables.schemas import column, mapped
from harness.tables.statistics import statistics, to_json


# Each of the forms below holds `ROWS`.
def plain_adds(table):
    return [add(table, f"{keys[0]}.parquet", rows_of(keys)) for keys in RANGES]


def plain(table, **properties):
    adds = plain_adds(table)
    commit(table, protocol(), metadata(*COLUMNS, properties=properties), *adds[:6])
    commit(table, *adds[6:])


def mapped_by_name(table):
    """The columns have swapped names since the files were written, and a third has been dropped."""
    files = [rows_of(keys, ["col-1", "col-2"]).append_column("k", [[-1] * 10]) for keys in RANGES]
    properties = {"columnMapping.mode": "name", "columnMapping.maxColumnId": "3"}
    before = metadata(mapped("v", "long", 1), mapped("k", "string", 2), properties=properties)
    adds = [add(table, f"{at}.parquet", rows) for at, rows in enumerate(files)]
    commit(table, protocol("columnMapping"), before, *adds)
    commit(table, metadata(mapped("k", "long", 1), mapped("v", "string", 2), properties=properties))


def mapped_by_id(table):
    """In the files each column has the other's physical name, so only the ids tell them apart."""
    adds = []
    for keys in RANGES:
        stats = to_json(statistics(rows_of(keys, ["col-1", "col-2"])))
        rows = with_ids(rows_of(keys, ["col-2", "col-1"]), 1, 2).select([1, 0])
        adds.append(add(table, f"{keys[0]}.parquet", rows, stats=stats))
    properties = {"columnMapping.mode": "id", "columnMapping.maxColumnId": "2"}
    columns = metadata(mapped("k", "long", 1), mapped("v", "string", 2), properties=properties)
    commit(table, protocol("columnMapping"), columns, *adds)


def deletion_vectors(table):
    """Each file has a first row too many. A vector replaces the one that the file had before."""
    files = [rows_of([keys[-1], *keys]) for keys in RANGES]
    first, second = inline_deletion_vector([3]), inline_deletion_vector([0])
    adds = [add(table, f"{at}.parquet", rows, deletionVector=first) for at, rows in enumerate(files)]
    commit(table, protocol("deletionVectors"), metadata(*COLUMNS), *adds)
    again = [{"add": it["add"] | {"deletionVector": second}} for it in adds]
    commit(table, *again, *(remove(it["add"]["path"], deletionVector=first) for it in adds))


def widened(table):
    kinds = [pa.int8(), pa.int16(), pa.int32(), pa.int64()] * 3
    adds = [add(table, f"{at}.parquet", rows_of(keys, kind=kinds[at])) for at, keys in enumerate(RANGES)]
    key = column("k", "long", **{"delta.typeChanges": [{"fromType": "byte", "toType": "long"}]})
    commit(table, protocol("typeWidening"), metadata(key, COLUMNS[1]), *adds)


def escaped_paths(table):
    adds = [add(table, f"a b/p@#h%20?é+[{keys[0]}].parquet", rows_of(keys)) for keys in RANGES]
    commit(table, protocol(), metadata(*COLUMNS), *adds)


def absolute_paths(table):
    """A shallow clone, whose files lie in another table's folder."""
    source, starts = table.with_name("source"), ["file://", "file:", ""] * 4
    adds = [it["add"] for it in plain_adds(source)]
    adds = [{"add": it | {"path": f"{starts[at]}{source}/{it['path']}"}} for at, it in enumerate(adds)]
    commit(table, protocol(), metadata(*COLUMNS), *adds)


def removed_and_added_again(table):
    plain(table)
    commit(table, remove("0.parquet"), remove("50.parquet"))
    commit(table, *plain_adds(table)[:6], add(table, "x.parquet", rows_of([5])))
    commit(table, remove("x.parquet"), {"anActionOfTheFuture": {}})


def cleaned_up(table):
    plain(table)
    DeltaTable(table).create_checkpoint()
    clean_up(table)


def checkpoint_alone(table):
    cleaned_up(table)
    commit_files(table)[0].unlink()


def multi_part_checkpoint(table):
    plain(table)
    checkpoint_in_parts(table, 3)
    clean_up(table)


def checkpoint_without_a_part(table):
    plain(table)
    checkpoint_in_parts(table, 3)
    min(table.glob("_delta_log/*.parquet")).unlink()
    (table / "_delta_log/_last_checkpoint").unlink()


def v2_checkpoint(form, table):
    plain(table)
    checkpoint_with_sidecars(table, form)
    clean_up(table)


def statistics_as_struct(table):
    """A checkpoint as Databricks writes it, whose statistics are columns and not JSON."""
    plain(table, **{"checkpoint.writeStatsAsJson": "false", "checkpoint.writeStatsAsStruct": "true"})
    number, rows = take_checkpoint(table)
    assert "stats" not in rows["add"].type.names and "stats_parsed" in rows["add"].type.names
    pq.write_table(rows, table / f"_delta_log/{number:020}.checkpoint.parquet")
    clean_up(table)


def compacted_log(table):
    plain(table)
    DeltaTable(table).compact_logs(0, 1)


FORMS = {
    form.__name__: form
    for form in [
        mapped_by_name,
        mapped_by_id,
        deletion_vectors,
        widened,
        escaped_paths,
        absolute_paths,
        removed_and_added_again,
        cleaned_up,
        checkpoint_alone,
        multi_part_checkpoint,
        checkpoint_without_a_part,
        statistics_as_struct,
        compacted_log,
    ]
} | {f"v2_checkpoint_as_{form}": partial(v2_checkpoint, form) for form in ["json", "parquet"]}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_is_read_pruned_and_changed(cluster, table, form):
    FORMS[form](table)
    lay_out(cluster.folder / "wanted", [{"k": [5, 97]}])
    assert sorted(cluster.rows("SELECT * FROM t")) == ROWS
    assert cluster.value("SELECT count(*) FROM t") == len(ROWS)
    assert rows_and_opens(cluster, "SELECT * FROM t WHERE k = 42") == ([ROWS[42]], 1)
    assert rows_and_opens(cluster, "SELECT k, v FROM t JOIN wanted USING (k)") == ([ROWS[5], ROWS[97]], 2)

    cluster.query("UPDATE t SET v = 'new' WHERE k = 0")
    cluster.query("OPTIMIZE t")
    changed = [(0, "new"), *ROWS[1:]]
    assert sorted(cluster.rows("SELECT * FROM t")) == changed
    assert read_back(table) == Counter(changed)


def test_a_file_may_be_removed_under_another_spelling(cluster, table):
    plain(table)
    extra = [add(table, f"x{n}.parquet", rows_of([5]), path=f"{table}/x{n}.parquet") for n in range(2)]
    commit(table, *extra)
    commit(table, remove(f"file:{table}/x0.parquet"), remove(f"file://{table}/x1.parquet"))
    assert sorted(cluster.rows("SELECT * FROM t")) == ROWS


def test_time_travel_by_version_and_by_the_time_of_a_commit(db):
    table = lay_out(db.folder / "t", [{"k": [key]} for key in range(3)])
    for day, file in enumerate(commit_files(table), 1):
        os.utime(file, (datetime(2020, 1, day, tzinfo=UTC).timestamp(),) * 2)
    for clause, rows in {
        "VERSION AS OF 0": 1,
        "TIMESTAMP AS OF '2020-01-02'": 2,
        "TIMESTAMP AS OF '2020-01-02 23:59:59.999'": 2,
        "TIMESTAMP AS OF '2020-01-03 01:00:00+01:00'": 3,
    }.items():
        assert db.value(f"SELECT count(*) FROM t {clause}") == rows, clause
    assert db.rows(f"SELECT k FROM t EXCEPT SELECT k FROM delta.`{table}` VERSION AS OF 1") == [(2,)]
    with refusal("no version 3", "newest is 2"):
        db.query("SELECT * FROM t VERSION AS OF 3")
    with refusal("before the earliest version", "2020-01-01"):
        db.query("SELECT * FROM t TIMESTAMP AS OF '2019-12-31'")


def test_a_version_that_has_left_the_log_is_refused(cluster, table):
    cleaned_up(table)
    with refusal("version 0"):
        cluster.query("SELECT * FROM t VERSION AS OF 0")
    assert cluster.query("DESCRIBE HISTORY t")["version"].to_pylist() == [1]


def without(kind, table):
    plain(table)
    first = commit_files(table)[0]
    first.write_text(
        "".join(line for line in first.read_text().splitlines(True) if kind not in json.loads(line))
    )


def checkpoint_without(kind, table):
    cleaned_up(table)
    [file] = table.glob("_delta_log/*.parquet")
    rows = pq.read_table(file)
    pq.write_table(rows.filter(rows[kind].is_null()), file)


def with_a_gap(table):
    plain(table)
    commit_files(table)[1].rename(table / f"_delta_log/{2:020}.json")


def without_a_file(table):
    plain(table)
    (table / "50.parquet").unlink()


BROKEN = {
    "no protocol": (partial(without, "protocol"), "protocol"),
    "no metadata": (partial(without, "metaData"), "metadata"),
    "a checkpoint without protocol": (partial(checkpoint_without, "protocol"), "protocol"),
    "a checkpoint without metadata": (partial(checkpoint_without, "metaData"), "metadata"),
    "a gap": (with_a_gap, "contiguous"),
    "a lost file": (without_a_file, "50.parquet"),
    "no log": (plain_adds, "_delta_log"),
    "an unknown feature": (lambda table: commit(table, protocol("teleport"), metadata(*COLUMNS)), "teleport"),
}


@pytest.mark.parametrize("damage", BROKEN)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(cluster, table, damage):
    build, cause = BROKEN[damage]
    build(table)
    with refusal(cause):
        cluster.query("SELECT * FROM t")


@pytest.mark.parametrize("feature", ["icebergCompatV2", "teleport"])
def test_a_feature_that_binds_only_writers_is_read_and_not_written(cluster, table, feature):
    needs = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature]}}
    commit(table, needs, metadata(*COLUMNS), add(table, "0.parquet", rows_of([0])))
    assert cluster.rows("SELECT * FROM t") == ROWS[:1]
    for sql in ["INSERT INTO t VALUES (1, 'a')", "DELETE FROM t", "OPTIMIZE t FULL", "VACUUM t"]:
        assert_refused(cluster, table, sql, feature)


@pytest.mark.parametrize("feature", ["variantType", "variantType-preview"])
def test_a_table_with_the_variant_feature_takes_a_column_of_that_type(cluster, table, feature):
    commit(table, protocol(feature), metadata(*COLUMNS))
    assert cluster.rows("INSERT INTO t VALUES (0, 'v0'); SELECT * FROM t") == ROWS[:1]
    commit(table, metadata(*COLUMNS, column("payload", "variant")))
    cluster.query("INSERT INTO t VALUES (1, 'v1', parse_json('[1, null]'))")
    assert cluster.rows("SELECT payload FROM t ORDER BY k") == [(None,), ("[1,null]",)]


def test_a_log_that_was_cleaned_up_since_the_last_read_is_read_anew(cluster, table):
    lay_out(table, [{"k": [0]}])
    assert cluster.value("SELECT count(*) FROM t") == 1
    lay_out(table, [{"k": [1]}, {"k": [2]}])
    DeltaTable(table).create_checkpoint()
    clean_up(table)
    assert cluster.value("SELECT count(*) FROM t") == 3
