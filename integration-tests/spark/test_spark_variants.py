"""Weir and Spark read each other's variants, and a type that Weir lacks fails only what uses it."""

import json
from collections import Counter
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql import dbapi

from harness.checks.refusals import assert_fails, refusal
from harness.spark.delta import at
from harness.tables.by_hand import add, commit, metadata, protocol
from harness.tables.log import latest, live_adds, logged_columns
from harness.tables.properties import MAPPING, tblproperties
from harness.tables.schemas import column, struct

DOCUMENTS = [
    '{"a": 1, "b": "x", "c": [1, 2], "d": 1.50, "o": {"p": true, "q": 1}}',
    '{"a": "no", "z": [{"y": 1}], "o": 3}',
    '{"a": null, "c": [null, "x", 3000000000, {"k": 1}], "d": 123456789012345678901.5}',
    '{"": 1, "é😀": 2, "a": 300, "o": {"r": 1}}',
    json.dumps({f"key{n}": n for n in range(300)}),
    '[1, 2.5, null, {"a": 1, "e": 2}, [3]]',
    json.dumps("long " * 20),
    *["{}", "[]", "null", "7", "1.25", "1e3", "true"],
]
BEYOND_JSON = """named_struct(
    'day', DATE'1000-01-01', 'at', TIMESTAMP'2024-01-31 13:05:09.123456',
    'wall', TIMESTAMP_NTZ'1969-12-31 23:59:59.5', 'bytes', X'00FF', 'single', 2.5F)"""
VALUES = [*(f"parse_json('{it}')" for it in DOCUMENTS), f"to_variant_object({BEYOND_JSON})", "NULL"]
ROWS = f"VALUES {', '.join(f'({k}, {it})' for k, it in enumerate(VALUES))} AS given(k, v)"
NESTED = "v, named_struct('x', v, 'n', k) AS s, array(v, NULL) AS a, map('m', v) AS m"
WHOLE = "to_json(struct(*)), schema_of_variant(v), try_variant_get(v, '$.key299', 'int')"
# Spark shreds no variant within an array or a map.
SHREDDABLE = "v, named_struct('x', v) AS s"
SHREDDINGS = {
    "objects": """a INT, b STRING, c ARRAY<BIGINT>, d DECIMAL(9, 2), o STRUCT<p: BOOLEAN>, z VARIANT,
        day DATE, at TIMESTAMP, wall TIMESTAMP_NTZ, bytes BINARY, single FLOAT""",
    "arrays": "ARRAY<STRUCT<a: TINYINT>>",
    "scalars": "DECIMAL(38, 2)",
}


def shown(engine, source, columns=WHOLE):
    return Counter(engine.rows(f"SELECT {columns} FROM {source}"))


def stored_leaves(table):
    return {leaf.path for path in live_adds(table) for leaf in pq.ParquetFile(table / path).schema}


@pytest.mark.parametrize(
    ("db", "properties"),
    [("embedded", {"columnMapping.mode": "none"}), ("cluster", MAPPING)],
    ids=["embedded", "cluster, mapped"],
    indirect=["db"],
)
def test_spark_reads_the_variants_that_weir_writes(db, spark, properties):
    table, rows = db.folder / "t", f"SELECT k, {NESTED} FROM {ROWS}"
    db.query(f"CREATE TABLE t {tblproperties(properties)} AS {rows}")
    assert "variantType" in latest(table, "protocol")["readerFeatures"]
    expected = shown(spark, f"({rows})")
    assert shown(spark, at(table)) == expected
    assert shown(db, "t") == expected


def test_weir_reads_the_variants_that_spark_writes(cluster, other, spark, table):
    with spark.setting({"spark.sql.variant.writeShredding.enabled": "false"}):
        spark.rows(f"CREATE TABLE {at(table)} USING DELTA AS SELECT k, {NESTED} FROM {ROWS}")
    assert not any("typed_value" in it for it in stored_leaves(table))
    assert shown(cluster, "t") == shown(other, "t") == shown(spark, at(table))


@pytest.mark.parametrize("shape", SHREDDINGS)
def test_shredded_variants_are_read_and_rewritten(cluster, other, spark, table, shape):
    with spark.setting({"spark.sql.variant.forceShreddingSchemaForTest": SHREDDINGS[shape]}):
        spark.rows(f"""
            CREATE TABLE {at(table)} USING DELTA {tblproperties({"enableVariantShredding": "true"})}
            AS SELECT k, {SHREDDABLE} FROM {ROWS}""")
    for group in ["v", "s.x"]:
        assert any(it.startswith(f"{group}.typed_value") for it in stored_leaves(table))
    expected = shown(spark, at(table))
    assert shown(cluster, "t") == shown(other, "t") == expected
    cluster.query("UPDATE t SET k = k")
    assert not any("typed_value" in it for it in stored_leaves(table))
    assert shown(spark, at(table)) == expected


def test_files_that_spark_shreds_each_in_its_own_way_make_one_table(cluster, spark, table):
    for k, text in enumerate(['{"a": 1}', '["x"]']):
        frame = spark.session.sql(f"SELECT {k} AS k, parse_json('{text}') AS v")
        frame.write.mode("append").parquet(str(table))
    expected = Counter([(0, '{"a":1}'), (1, '["x"]')])
    assert shown(cluster, f"parquet.`{table}`", "*") == expected
    cluster.query(f"CONVERT TO DELTA parquet.`{table}`")
    assert {"v.typed_value.a.typed_value", "v.typed_value.list.element.typed_value"} <= stored_leaves(table)
    assert shown(cluster, "t", "*") == shown(spark, at(table), "k, to_json(v)") == expected


def test_changes_to_variants_are_those_that_spark_makes(cluster, spark):
    own, sparks = at(cluster.folder / "t"), at(cluster.folder / "u")
    properties = tblproperties({"enableDeletionVectors": "true", "enableChangeDataFeed": "true"})
    for engine, name in [(cluster, own), (spark, sparks)]:
        engine.rows(f"CREATE TABLE {name} USING DELTA {properties} AS SELECT k, {SHREDDABLE} FROM {ROWS}")
        engine.rows(f"""
            MERGE WITH SCHEMA EVOLUTION INTO {name} t
            USING (SELECT k + 3 AS k, {SHREDDABLE}, v:a AS added FROM {ROWS}) u ON t.k = u.k
            WHEN MATCHED AND is_variant_null(t.v) THEN DELETE
            WHEN MATCHED AND t.k % 2 = 0 THEN UPDATE SET *
            WHEN NOT MATCHED THEN INSERT *
            WHEN NOT MATCHED BY SOURCE THEN UPDATE SET s.x = t.v:c""")
    cluster.query("OPTIMIZE t")
    changes = "k, to_json(v), to_json(s), to_json(added), _change_type"
    for source, columns in [("{}", WHOLE), ("table_changes('{}', 1, 1)", changes)]:
        expected = shown(spark, source.format(sparks), columns)
        assert shown(spark, source.format(own), columns) == expected
        assert shown(cluster, source.format(sparks), columns) == expected


@pytest.mark.parametrize("form", ["parquet", "json"])
def test_each_engine_reads_the_files_that_the_other_exports(cluster, spark, form):
    rows, columns = f"SELECT k, {NESTED} FROM {ROWS}", "to_json(struct(*))"
    for engine, name in [(cluster, "own"), (spark, "sparks")]:
        engine.rows(f"INSERT OVERWRITE DIRECTORY '{cluster.folder / name}' USING {form} {rows}")
    reader = spark.session.read.schema(spark.session.sql(rows).schema).format(form)
    own, sparks = (reader.load(str(cluster.folder / it)).selectExpr(columns) for it in ["own", "sparks"])
    expected = Counter(map(tuple, sparks.collect()))
    assert Counter(map(tuple, own.collect())) == expected
    cluster.query(f"CREATE TABLE t AS {rows} WHERE false")
    cluster.query(f"COPY INTO t FROM '{cluster.folder / 'sparks'}' FILEFORMAT = {form}")
    assert shown(cluster, "t", columns) == expected


# By Parquet's specification of the encoding: the keys a and b, and {"a": 1, "b": ["x"]}.
KEYS = bytes.fromhex("01 02 00 01 02 61 62")
OBJECT = bytes.fromhex("02 02 00 01 00 02 08 0c 01 03 01 00 02 05 78")
DAMAGED = {
    "no value": (KEYS, b""),
    "a value that is cut short": (KEYS, OBJECT[:-1]),
    "keys that are cut short": (KEYS[:-1], OBJECT),
    "another version": (b"\x02" + KEYS[1:], OBJECT),
    "a key that is no UTF-8": (KEYS[:-1] + b"\xff", OBJECT),
    "an unknown type": (KEYS, b"\xfc"),
    "more elements than bytes": (KEYS, bytes.fromhex("13 ff ff ff ff 00")),
    "a decimal of 255 places": (KEYS, bytes.fromhex("20 ff 01 00 00 00")),
}


def write_encoded(table, pairs):
    """The table t(k, v), with a file for each pair of metadata and value. k is its number."""
    files = [
        add(table, f"{k}.parquet", {"k": [k], "v": pa.array([{"metadata": keys, "value": value}])})
        for k, (keys, value) in enumerate(pairs)
    ]
    commit(table, protocol("variantType"), metadata(column("k", "long"), column("v", "variant")), *files)


def test_a_damaged_variant_fails_only_the_statements_that_read_it(db):
    write_encoded(db.folder / "t", [(KEYS, OBJECT), *DAMAGED.values()])
    assert db.value("SELECT v FROM t WHERE k = 0") == '{"a":1,"b":["x"]}'
    assert db.value("SELECT sum(k) FROM t") == sum(range(len(DAMAGED) + 1))
    for k in range(1, len(DAMAGED) + 1):
        for value in ["v", "schema_of_variant(v)"]:
            with refusal("damaged"):
                db.query(f"SELECT {value} FROM t WHERE k = {k}")


def test_a_variant_with_any_byte_changed_has_a_value_or_is_called_damaged(embedded):
    random, whole = Random(0), KEYS + OBJECT
    spoiled = [whole[:place] + random.randbytes(1) + whole[place + 1 :] for place in range(len(whole))]
    write_encoded(embedded.folder / "t", [(it[: len(KEYS)], it[len(KEYS) :]) for it in spoiled])
    for k in range(len(spoiled)):
        for value in ["v", "v:b[0]", "try_cast(v AS MAP<STRING, DATE>)"]:
            try:
                embedded.query(f"SELECT {value} FROM t WHERE k = {k}")
            except dbapi.Error as error:
                assert "damaged" in str(error)


# The name in an error, the type in the log, and two values.
LACKING = {
    "an interval": ("interval day", "interval day", [5, 6]),
    "a user's type": ("udt", {"type": "udt", "class": "org.example.Id", "sqlType": "long"}, [5, 6]),
    "in a struct": ("teleport", struct(column("u", "teleport")), [{"u": 5}, {"u": 6}]),
    "in an array": (
        "teleport",
        {"type": "array", "elementType": "teleport", "containsNull": True},
        [[5], [6]],
    ),
}


@pytest.mark.parametrize("case", LACKING)
def test_a_type_that_weir_lacks_fails_only_the_statements_that_use_its_column(db, case):
    table, (name, kind, values) = db.folder / "t", LACKING[case]
    files = [add(table, f"{k}.parquet", {"k": [k, k + 1], "x": values}) for k in [0, 2]]
    commit(table, protocol("deletionVectors"), metadata(column("k", "long"), column("x", kind)), *files)
    assert db.rows("SELECT * EXCEPT (x) FROM t ORDER BY k") == [(0,), (1,), (2,), (3,)]
    assert name in db.rows("DESCRIBE t")[1][1]
    for sql in [
        "SELECT * FROM t",
        "SELECT k FROM t WHERE x IS NULL",
        "INSERT INTO t (k) VALUES (4)",
        "UPDATE t SET k = 9 WHERE k = 1",
        "DELETE FROM t WHERE k = 1",
        "MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET k = 9",
        "OPTIMIZE t",
        "CREATE TABLE u AS SELECT * FROM t",
    ]:
        assert_fails(db, table, sql, "not supported", name)
    db.query(f"ALTER TABLE t SET {tblproperties({'enableDeletionVectors': 'true'})}")
    db.query("ALTER TABLE t ADD COLUMN added INT")
    db.query("DELETE FROM t WHERE k = 1")
    assert db.rows("SELECT k, added FROM t ORDER BY k") == [(0, None), (2, None), (3, None)]
    assert logged_columns(table)["x"]["type"] == json.loads(json.dumps(kind))
    assert set(live_adds(table)) == {"0.parquet", "2.parquet"}
