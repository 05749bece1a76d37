"""Tables as other engines leave them: read, pruned, travelled in and written to."""

import json
import math
import os
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from inotify_simple import INotify, flags

from logged_tables import inline_deletion_vector, statistics, to_json
from spelled_logs import (
    add,
    checkpoint_in_parts,
    checkpoint_with_sidecars,
    clean_up,
    column,
    commit,
    mapped,
    metadata,
    protocol,
    remove,
    struct,
    take_checkpoint,
)
from written_tables import (
    actions,
    assert_refused,
    commit_files,
    lay_out,
    live_adds,
    read_back,
    refusal,
    version,
)

# Each of the forms below holds these rows, with the keys of one range in each file.
RANGES = [range(start, start + 10) for start in range(0, 120, 10)]
ROWS = [(key, f"v{key}") for keys in RANGES for key in keys]
COLUMNS = [column("k", "long"), column("v", "string")]


def rows_of(keys, names=("k", "v"), kind=None):
    return pa.table([pa.array(keys, kind), [f"v{key}" for key in keys]], names)


def plain_adds(table):
    return [add(table, f"{keys[0]}.parquet", rows_of(keys)) for keys in RANGES]


def plain(table, **properties):
    adds = plain_adds(table)
    commit(table, protocol(), metadata(*COLUMNS, properties=properties), *adds[:6])
    commit(table, *adds[6:])


def with_ids(rows, *numbers):
    fields = zip(rows.schema, numbers, strict=True)
    return rows.cast(pa.schema(it.with_metadata({"PARQUET:field_id": str(number)}) for it, number in fields))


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


@pytest.fixture
def table(cluster):
    return cluster.folder / "t"


def rows_and_opens(db, sql):
    """The sorted rows of `sql`, and how many data files it opened, apart from those of `wanted`."""
    folders = {file.parent for file in db.folder.rglob("*.parquet")}
    with INotify() as inotify:
        for folder in folders:
            if not {"wanted", "_delta_log"} & set(folder.parts):
                inotify.add_watch(folder, flags.OPEN)
        rows = sorted(db.rows(sql))
        return rows, len({(it.wd, it.name) for it in inotify.read(timeout=0) if it.name.endswith(".parquet")})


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


WIDENINGS = {
    "int to double": ("double", pa.array([2**31 - 1], pa.int32()), 2.0**31 - 1),
    "float to double": ("double", pa.array([0.1], pa.float32()), pa.scalar(0.1, pa.float32()).as_py()),
    "long to decimal": ("decimal(22,2)", pa.array([-(2**63)]), Decimal(-(2**63))),
    "decimal to decimal": ("decimal(30,5)", pa.array([Decimal("-12.34")]), Decimal("-12.34")),
    "date to timestamp_ntz": ("timestamp_ntz", pa.array([date(1969, 7, 20)]), datetime(1969, 7, 20)),
}


@pytest.mark.parametrize("widening", WIDENINGS)
def test_a_widened_value_is_read_and_found(cluster, table, widening):
    kind, stored, value = WIDENINGS[widening]
    inside = {"type": "array", "elementType": struct(column("x", kind)), "containsNull": True}
    nested = pa.ListArray.from_arrays([0, 1], pa.StructArray.from_arrays([stored], ["x"]))
    # Spark logs a float by its shortest digits, which as a double are another number.
    stats = to_json(statistics(pa.table({"x": [0.1] if stored.type == pa.float32() else stored})))
    file = add(table, "0.parquet", {"x": stored, "xs": nested}, stats=stats)
    commit(
        table,
        protocol("typeWidening", "timestampNtz"),
        metadata(column("x", kind), column("xs", inside)),
        file,
    )
    with cluster.connection.cursor() as cursor:
        cursor.execute("SELECT * FROM t WHERE x = ?", [value])
        assert cursor.fetchall() == [(value, [{"x": value}])]


PARTITION_VALUES = {
    "string": {"a/b=c %41 é": "a/b=c %41 é", "null": "null", " ": " "},
    "boolean": {"true": True, "false": False},
    "byte": {"-128": -128},
    "double": {"1.0E10": 1e10, "-Infinity": -math.inf, "4.9E-324": 5e-324},
    "decimal(20,8)": {"1.50000000": Decimal("1.5"), "1E-8": Decimal("1e-8"), "0E-8": Decimal(0)},
    "binary": {"\u0001ab": b"\x01ab"},
    "date": {"0001-01-01": date.min, "9999-12-31": date.max},
    "timestamp": {
        "2021-09-08 11:11:11": datetime(2021, 9, 8, 11, 11, 11, tzinfo=UTC),
        "1969-12-31T23:59:59.999999Z": datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
        "9999-12-31 23:59:59.5": datetime(9999, 12, 31, 23, 59, 59, 500000, UTC),
    },
    "timestamp_ntz": {"2021-11-18 02:30:00.123456": datetime(2021, 11, 18, 2, 30, 0, 123456)},
}


@pytest.mark.parametrize("kind", PARTITION_VALUES)
def test_partition_values_come_from_the_log_and_survive_a_rewrite(cluster, table, kind):
    texts = [*PARTITION_VALUES[kind], "", None]
    expected = list(enumerate([*PARTITION_VALUES[kind].values(), None, None]))
    adds = [
        add(table, f"p=elsewhere/{at}.parquet", {"k": [at]}, partitionValues={"p": text})
        for at, text in enumerate(texts)
    ]
    commit(
        table, protocol("timestampNtz"), metadata(COLUMNS[0], column("p", kind), partition_by=["p"]), *adds
    )
    assert cluster.rows("SELECT * FROM t ORDER BY k") == expected
    assert rows_and_opens(cluster, "SELECT * FROM t WHERE p IS NULL") == (expected[-2:], 2)
    cluster.query("INSERT OVERWRITE t SELECT * FROM t")
    assert cluster.rows("SELECT * FROM t ORDER BY k") == expected


@pytest.mark.parametrize(
    "parquet",
    [{"use_deprecated_int96_timestamps": True}, {"coerce_timestamps": "ms"}, {"coerce_timestamps": "us"}],
    ids=["int96", "millis", "micros"],
)
def test_timestamps_of_any_year_in_any_encoding(cluster, table, parquet):
    moments = [datetime(year, 12, 31, 23, 59, 59, 999000, UTC) for year in [1, 1677, 1969, 2263, 9999]]
    inner = {"type": "array", "elementType": "timestamp", "containsNull": True}
    rows = {"at": moments, "list": [[it] for it in moments], "event": [{"at": it} for it in moments]}
    columns = [
        column("at", "timestamp"),
        column("list", inner),
        column("event", struct(column("at", "timestamp"))),
    ]
    commit(table, protocol(), metadata(*columns), add(table, "0.parquet", rows, parquet))
    assert cluster.query("SELECT * FROM t ORDER BY at").to_pydict() == rows
    assert cluster.rows("SELECT at FROM t WHERE at > '9999-01-01'") == [(moments[-1],)]


@pytest.mark.parametrize("as_integer", [True, False])
@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
def test_decimals_in_any_encoding(cluster, table, as_integer, page_version):
    rows, columns = {}, []
    for digits, scale in [(1, 0), (9, 9), (10, 1), (18, 3), (19, 0), (38, 20)]:
        largest = Decimal((0, (9,) * digits, -scale))
        values = [largest.copy_negate(), None, Decimal(0), largest] * 3
        rows[f"d{digits}"] = pa.array(values, pa.decimal128(digits, scale))
        columns.append(column(f"d{digits}", f"decimal({digits},{scale})"))
    parquet = {"store_decimal_as_integer": as_integer, "data_page_version": page_version}
    commit(table, protocol(), metadata(*columns), add(table, "0.parquet", rows, parquet))
    assert cluster.query("SELECT * FROM t").equals(pa.table(rows))
    for name in rows:
        assert cluster.value(f"SELECT count(*) FROM t WHERE {name} < 0") == 3


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_every_codec_is_read(cluster, table, codec):
    commit(table, protocol(), metadata(*COLUMNS), add(table, "0", rows_of(RANGES[0]), {"compression": codec}))
    assert cluster.rows("SELECT * FROM t ORDER BY k") == ROWS[:10]


def test_nested_values_with_nulls_at_every_depth(db):
    point = pa.struct({"X": pa.int32(), "tags": pa.list_(pa.string())})
    rows = {
        "id": [1, 2, 3],
        "point": pa.array([{"X": 1, "tags": ["a", None]}, {"X": None, "tags": None}, None], point),
        "grid": pa.array([[[{"X": 2, "tags": []}, None], None, []], [], None], pa.list_(pa.list_(point))),
        "named": pa.array(
            [[("a", {"X": 3, "tags": None}), ("b", None)], [], None], pa.map_(pa.string(), point)
        ),
    }
    lay_out(db.folder / "t", [rows])
    db.query("CREATE TABLE copy AS SELECT * FROM t")
    for name in ["t", "copy"]:
        assert db.query(f"SELECT * FROM {name} ORDER BY id").to_pylist() == pa.table(rows).to_pylist()
    assert read_back(db.folder / "copy", "to_json(grid), to_json(named)") == read_back(
        db.folder / "t", "to_json(grid), to_json(named)"
    )
    assert db.rows("SELECT id, named['a'].x FROM t WHERE point.x = 1") == [(1, 3)]


def test_added_columns_and_fields_are_null_in_older_files(cluster, table):
    lay_out(table, [{"k": [1], "s": [{"a": 1}]}])
    lay_out(table, [{"k": [2], "s": [{"a": 2, "b": "x"}], "later": ["y"]}], schema_mode="merge")
    assert cluster.rows("SELECT * FROM t ORDER BY k") == [
        (1, {"a": 1, "b": None}, None),
        (2, {"a": 2, "b": "x"}, "y"),
    ]
    assert cluster.rows("SELECT k FROM t WHERE later IS NULL AND s.b IS NULL") == [(1,)]
    assert cluster.query("SELECT * FROM t VERSION AS OF 0").to_pylist() == [{"k": 1, "s": {"a": 1}}]


@pytest.mark.parametrize("mode", ["none", "name", "id"])
def test_names_may_hold_spaces_and_dots(cluster, table, mode):
    cluster.query(
        "CREATE TABLE t (`Order No.` BIGINT, `Ship To` STRUCT<`Zip Code`: STRING>, `Sales Area` STRING) "
        f"PARTITIONED BY (`Sales Area`) TBLPROPERTIES ('delta.columnMapping.mode' = '{mode}')"
    )
    for number in [1, 2]:
        cluster.query(f"INSERT INTO t VALUES ({number}, named_struct('Zip Code', 'z{number}'), 'far north')")
    cluster.query("UPDATE t SET `order no.` = 3 WHERE `Ship To`.`Zip Code` = 'z2'")
    assert rows_and_opens(cluster, 'SELECT "Sales Area" FROM t WHERE "Order No." = 3') == (
        [("far north",)],
        1,
    )
    columns = '"Order No.", "Ship To"."Zip Code"'
    assert read_back(table, columns) == Counter([(1, "z1"), (3, "z2")])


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


@pytest.mark.parametrize("feature", ["allowColumnDefaults", "icebergCompatV2", "teleport"])
def test_a_feature_that_binds_only_writers_is_read_and_not_written(cluster, table, feature):
    needs = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature]}}
    commit(table, needs, metadata(*COLUMNS), add(table, "0.parquet", rows_of([0])))
    assert cluster.rows("SELECT * FROM t") == ROWS[:1]
    for sql in ["INSERT INTO t VALUES (1, 'a')", "DELETE FROM t", "OPTIMIZE t FULL", "VACUUM t"]:
        assert_refused(cluster, table, sql, feature)


def test_the_variant_feature_is_refused_only_with_a_column_of_that_type(cluster, table):
    commit(table, protocol("variantType"), metadata(*COLUMNS))
    assert cluster.rows("INSERT INTO t VALUES (0, 'v0'); SELECT * FROM t") == ROWS[:1]
    commit(table, metadata(*COLUMNS, column("payload", "variant")))
    with refusal("variant"):
        cluster.query("SELECT * FROM t")


def test_a_log_that_was_cleaned_up_since_the_last_read_is_read_anew(cluster, table):
    lay_out(table, [{"k": [0]}])
    assert cluster.value("SELECT count(*) FROM t") == 1
    lay_out(table, [{"k": [1]}, {"k": [2]}])
    DeltaTable(table).create_checkpoint()
    clean_up(table)
    assert cluster.value("SELECT count(*) FROM t") == 3


BORN = int(datetime(2020, 1, 1, tzinfo=UTC).timestamp() * 1000)
DATABRICKS_FEATURES = [
    *["appendOnly", "invariants", "columnMapping", "deletionVectors", "domainMetadata", "inCommitTimestamp"],
    *["rowTracking", "timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck"],
]


@pytest.fixture
def databricks(table):
    """A table with the features that Databricks turns on, and with what other writers keep in a log."""
    properties = {
        "columnMapping.mode": "name",
        "columnMapping.maxColumnId": "2",
        "checkpointPolicy": "v2",
        "checkpointInterval": "2",
        "rowTracking.materializedRowIdColumnName": "_row-id-col-1",
        "rowTracking.materializedRowCommitVersionColumnName": "_row-commit-version-col-1",
    }
    switches = ["DeletionVectors", "InCommitTimestamps", "RowTracking", "TypeWidening"]
    properties |= {f"enable{name}": "true" for name in switches}
    key = mapped("k", "long", 1, **{"delta.typeChanges": [{"fromType": "integer", "toType": "long"}]})
    adds = [
        add(
            table,
            f"{keys[0]}.parquet",
            with_ids(rows_of(keys, ["col-1", "col-2"], pa.int32()), 1, 2),
            baseRowId=keys[0],
            defaultRowCommitVersion=0,
            tags={"INSERTION_TIME": str(keys[0])},
        )
        for keys in RANGES
    ]
    domains = {"delta.rowTracking": {"rowIdHighWaterMark": len(ROWS) - 1}, "com.example.audit": {"on": True}}
    commit(
        table,
        {"commitInfo": {"inCommitTimestamp": BORN, "operation": "CREATE TABLE"}},
        protocol(*DATABRICKS_FEATURES),
        metadata(key, mapped("v", "string", 2), properties=properties),
        {"txn": {"appId": "stream", "version": 7}},
        *(
            {"domainMetadata": {"domain": name, "configuration": json.dumps(it), "removed": False}}
            for name, it in domains.items()
        ),
        *adds,
    )
    return table


def change_in_every_way(db):
    """Make four commits. Returns the rows after them."""
    db.query(f"INSERT INTO t VALUES ({2**40}, 'wide')")
    db.query("UPDATE t SET v = 'updated' WHERE k = 11")
    db.query("DELETE FROM t WHERE k = 22")
    db.query(
        "MERGE INTO t USING (VALUES (33, 'merged'), (500, 'new')) AS s(k, v) ON t.k = s.k "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    rows = dict(ROWS) | {2**40: "wide", 11: "updated", 33: "merged", 500: "new"}
    del rows[22]
    return Counter(rows.items())


def test_a_databricks_table_takes_every_change(cluster, databricks):
    expected = change_in_every_way(cluster)
    assert read_back(databricks) == expected
    cluster.query("OPTIMIZE t")
    assert read_back(databricks) == Counter(cluster.rows("SELECT * FROM t")) == expected
    assert len(live_adds(databricks)) == 1
    for later in range(1, version(databricks) + 1):
        assert not actions(databricks, "protocol", later) + actions(databricks, "metaData", later)


def test_commits_carry_their_own_time(cluster, databricks):
    change_in_every_way(cluster)
    firsts = [json.loads(file.read_text().splitlines()[0]) for file in commit_files(databricks)]
    times = [first["commitInfo"]["inCommitTimestamp"] for first in firsts]
    assert times == sorted(set(times))
    assert sorted(cluster.rows("SELECT * FROM t TIMESTAMP AS OF '2020-01-02'")) == ROWS


def test_no_row_id_is_given_twice(cluster, databricks):
    change_in_every_way(cluster)
    ids = [
        file["baseRowId"] + row
        for file in live_adds(databricks).values()
        for row in range(json.loads(file["stats"])["numRecords"])
    ]
    [domain] = actions(databricks, "domainMetadata")
    assert len(ids) == len(set(ids))
    assert max(ids) == json.loads(domain["configuration"])["rowIdHighWaterMark"]


def test_a_checkpoint_keeps_what_other_writers_put_in_the_log(cluster, databricks):
    expected = change_in_every_way(cluster)
    [checkpoint] = databricks.glob(f"_delta_log/{4:020}.checkpoint*")
    kept = {kind: [it for it in all if it] for kind, all in pq.read_table(checkpoint).to_pydict().items()}
    assert [it["version"] for it in kept["checkpointMetadata"]] == [4]
    assert [(it["appId"], it["version"]) for it in kept["txn"]] == [("stream", 7)]
    assert {it["domain"] for it in kept["domainMetadata"]} == {"delta.rowTracking", "com.example.audit"}
    files = {it["path"]: it for it in kept["add"]}
    for keys in RANGES:
        file = files[f"{keys[0]}.parquet"]
        assert (file["tags"], file["baseRowId"]) == ([("INSERTION_TIME", str(keys[0]))], keys[0])
    clean_up(databricks)
    assert read_back(databricks) == expected
