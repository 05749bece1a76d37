"""Spark reads, and goes on writing to, what `CLONE`, `LIKE`, `RENAME TO` and defaults have made."""

from collections import Counter
from datetime import date
from decimal import Decimal

import pytest

from harness.checks.refusals import assert_fails, refusal
from harness.spark.both_engines import assert_both_read
from harness.spark.delta import at
from harness.tables.log import latest, logged_columns

EVERYTHING = """TBLPROPERTIES (
  'delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name',
  'delta.enableRowTracking' = 'true', 'delta.enableInCommitTimestamps' = 'true',
  'delta.enableChangeDataFeed' = 'true')"""
PARTS = ["a b", "x[1]%2F/^|#?", None]


@pytest.mark.parametrize("properties", ["", EVERYTHING], ids=["plain", "everything"])
@pytest.mark.parametrize("depth", ["SHALLOW", "DEEP"])
def test_a_clone_of_sparks_table_is_a_table_of_its_own(embedded, spark, depth, properties):
    source, clone = at(embedded.folder / "source"), at(embedded.folder / "t")
    parts = ", ".join(f"'{it}'" if it else "NULL" for it in PARTS)
    spark.rows(f"CREATE TABLE {source} (k INT, p STRING) USING delta PARTITIONED BY (p) {properties}")
    spark.rows(f"INSERT INTO {source} SELECT id, array({parts})[id % 3] FROM range(12)")
    embedded.query("DELETE FROM source WHERE k = 4; UPDATE source SET k = 50 WHERE k = 5")
    rows = [(50 if k == 5 else k, PARTS[k % 3]) for k in range(12) if k != 4]
    embedded.query(f"CREATE TABLE t {depth} CLONE source")
    assert_both_read(embedded, spark, "k, p", rows)

    spark.rows(f"DELETE FROM {clone} WHERE k = 1")
    embedded.query("DELETE FROM t WHERE k = 7; INSERT INTO t VALUES (99, 'new')")
    assert_both_read(embedded, spark, "k, p", [*(it for it in rows if it[0] not in (1, 7)), (99, "new")])
    assert Counter(spark.rows(f"SELECT * FROM {source}")) == Counter(rows)
    if properties:
        assert spark.rows(f"SELECT count(DISTINCT _metadata.row_id) - count(*) FROM {clone}") == [(0,)]

    embedded.query(f"CREATE OR REPLACE TABLE t {depth} CLONE source VERSION AS OF 1")
    assert_both_read(embedded, spark, "k, p", [(k, PARTS[k % 3]) for k in range(12)])


VECTORS = "TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')"
VACUUM_NOW = "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS"


def test_spark_deletes_by_vector_in_a_shallow_clone(embedded, spark):
    embedded.query(f"""
        CREATE TABLE t {VECTORS} AS SELECT id AS k FROM range(10);
        DELETE FROM t WHERE k = 0;
        CREATE TABLE trial SHALLOW CLONE t""")
    spark.rows(f"DELETE FROM {at(embedded.folder / 'trial')} WHERE k = 5")
    assert embedded.value("SELECT sum(k) FROM trial") == 40

    embedded.query(f"""
        CREATE OR REPLACE TABLE trial SHALLOW CLONE t;
        DELETE FROM t WHERE k = 9;
        CREATE OR REPLACE TABLE t SHALLOW CLONE trial;
        DROP TABLE trial; {VACUUM_NOW}""")
    assert_both_read(embedded, spark, "k", [(k,) for k in range(1, 10)])


def test_a_clone_of_sparks_clone_keeps_its_files(embedded, spark):
    embedded.query("CREATE TABLE t AS SELECT id AS k FROM range(10)")
    spark.rows(f"CREATE TABLE {at(embedded.folder / 'theirs')} SHALLOW CLONE {at(embedded.folder / 't')}")
    embedded.query(f"CREATE TABLE ours SHALLOW CLONE theirs; DELETE FROM t; {VACUUM_NOW}")
    assert embedded.value("SELECT sum(k) FROM ours") == 45


def test_a_renamed_table_keeps_its_history(embedded, spark):
    embedded.query(f"""
        CREATE TABLE old {EVERYTHING} AS SELECT id AS k FROM range(3);
        DELETE FROM old WHERE k = 0;
        ALTER TABLE old RENAME TO t""")
    assert_both_read(embedded, spark, "k", [(1,), (2,)])
    assert spark.value(f"SELECT count(*) FROM {at(embedded.folder / 't')} VERSION AS OF 0") == 3


DEFINITION = r"""(
  id BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY 5),
  k INT NOT NULL COMMENT 'it\'s the key',
  `odd name` STRUCT<`a b`: ARRAY<DECIMAL(5, 1)> COMMENT 'inner', m: MAP<STRING, DATE>>,
  code VARCHAR(3) DEFAULT 'abc',
  twice INT GENERATED ALWAYS AS (k * 2),
  CONSTRAINT positive CHECK (k > 0)
) CLUSTER BY (k) COMMENT 'All' TBLPROPERTIES ('team' = 'till')"""


@pytest.mark.parametrize("way", ["LIKE", "SHOW CREATE TABLE"])
def test_a_table_made_from_a_definition_has_its_rules_and_no_rows(embedded, spark, way):
    embedded.query(f"CREATE TABLE source {DEFINITION}; INSERT INTO source (k) VALUES (1), (2)")
    shown = embedded.value("SHOW CREATE TABLE source").replace(".source", ".t", 1)
    embedded.query("CREATE TABLE t LIKE source" if way == "LIKE" else shown)
    assert embedded.value("SHOW CREATE TABLE t") == shown
    embedded.query("INSERT INTO t (k) VALUES (3)")
    spark.rows(f"INSERT INTO {at(embedded.folder / 't')} (k) VALUES (4)")
    assert_both_read(embedded, spark, "id, k, code, twice", [(10, 3, "abc", 6), (15, 4, "abc", 8)])
    assert_fails(embedded, embedded.folder / "t", "INSERT INTO t (k) VALUES (0)", "positive")
    assert latest(embedded.folder / "t", "metaData")["description"] == "All"


DEFAULTS = {
    "i INT DEFAULT 7 NOT NULL": 7,
    "big BIGINT DEFAULT -1": -1,
    "small TINYINT DEFAULT 1 + 2 -- three\n": 3,
    "price DECIMAL(5, 2) DEFAULT 1.5": Decimal("1.50"),
    "ratio FLOAT DEFAULT 0.5": 0.5,
    r"s STRING DEFAULT 'it\'s' COMMENT 'text'": "it's",
    'quoted STRING DEFAULT "k"': "k",
    "padded CHAR(3) DEFAULT 'a'": "a  ",
    "day DATE DEFAULT '2024-02-29'": date(2024, 2, 29),
    "nothing DOUBLE DEFAULT NULL": None,
    "flag BOOLEAN DEFAULT true": True,
}


def test_both_engines_fill_in_the_same_defaults(db, spark):
    names = [it.split()[0] for it in DEFAULTS]
    db.query(f"CREATE TABLE t (k INT, {', '.join(DEFAULTS)})")
    spark.rows(f"INSERT INTO {at(db.folder / 't')} (k) VALUES (0)")
    (db.folder / "in.csv").write_text("k\n6\n")
    all_default = ", ".join(f"{it} = DEFAULT" for it in names)
    db.query(f"""
        INSERT INTO t (k) VALUES (1);
        INSERT INTO t VALUES (2{", DEFAULT" * len(names)}), (3, 0{", NULL" * (len(names) - 1)});
        UPDATE t SET {all_default} WHERE k = 3;
        INSERT INTO t BY NAME SELECT 4 AS k;
        MERGE INTO t USING (SELECT 5 AS k) n ON t.k = n.k
            WHEN NOT MATCHED THEN INSERT (k, i) VALUES (n.k, DEFAULT);
        COPY INTO t FROM '{db.folder}/in.csv' FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')""")
    assert_both_read(db, spark, f"k, {', '.join(names)}", [(k, *DEFAULTS.values()) for k in range(7)])


def test_the_fields_of_a_default_go_by_position(embedded, spark):
    table = at(embedded.folder / "t")
    spark.rows(f"""CREATE TABLE {table} (k INT, s STRUCT<x: INT, y: INT> DEFAULT named_struct('y', 1, 'x', 2))
        USING delta TBLPROPERTIES ('delta.feature.allowColumnDefaults' = 'supported')""")
    spark.rows(f"INSERT INTO {table} (k) VALUES (0)")
    embedded.query("INSERT INTO t (k) VALUES (1); INSERT INTO t VALUES (2, DEFAULT)")
    assert_both_read(embedded, spark, "k, s.x, s.y", [(k, 1, 2) for k in range(3)])
    for change in ["ADD COLUMN s.z INT", "ALTER COLUMN s.y FIRST"]:
        assert_fails(embedded, embedded.folder / "t", f"ALTER TABLE t {change}", "DROP DEFAULT")


def test_a_cast_in_values_is_the_users_own(embedded, spark):
    embedded.query("CREATE TABLE t (k INT, at TIMESTAMP, n INT, days INT, s STRUCT<x: INT, y: INT>)")
    row = """timestamp(5), CAST(TIMESTAMP '1970-01-01 00:01:00Z' AS INT), unix_date(DATE '1970-01-03'),
        (CAST(named_struct('y', 1, 'x', 2) AS STRUCT<x: INT, y: INT>))"""
    spark.rows(f"INSERT INTO {at(embedded.folder / 't')} VALUES (0, {row})")
    embedded.query(f"INSERT INTO t VALUES (1, {row})")
    rows = [(k, 5, 60, 2, 1, 2) for k in range(2)]
    assert_both_read(embedded, spark, "k, unix_seconds(at), n, days, s.x, s.y", rows)


def test_a_default_changes_only_later_rows(embedded, spark):
    table = at(embedded.folder / "t")
    spark.rows(f"""CREATE TABLE {table}
        (k INT, v STRING DEFAULT "first", at TIMESTAMP DEFAULT current_timestamp())
        USING delta TBLPROPERTIES ('delta.feature.allowColumnDefaults' = 'supported')""")
    embedded.query("""
        INSERT INTO t (k) VALUES (1);
        INSERT INTO t (k, v) VALUES (2, NULL);
        ALTER TABLE t ALTER COLUMN v SET DEFAULT upper('second');
        UPDATE t SET k = k WHERE k = 2""")
    spark.rows(f"INSERT INTO {table} (k) VALUES (3)")
    embedded.query("ALTER TABLE t ALTER COLUMN v DROP DEFAULT; INSERT INTO t (k) VALUES (4)")
    rows = [(1, "first"), (2, None), (3, "SECOND"), (4, None)]
    assert_both_read(embedded, spark, "k, v", rows, where="at > TIMESTAMP '2024-01-01 00:00:00'")
    with refusal("SET DEFAULT"):
        embedded.query("ALTER TABLE t ADD COLUMN w INT DEFAULT 1")


@pytest.mark.parametrize("mode", ["none", "name"])
def test_structs_within_arrays_and_maps_take_new_fields(db, spark, mode):
    db.query(f"""
        CREATE TABLE t (k INT, items ARRAY<STRUCT<a: INT>>, m MAP<STRING, ARRAY<STRUCT<a: INT>>>)
        TBLPROPERTIES ('delta.columnMapping.mode' = '{mode}', 'delta.enableTypeWidening' = 'true');
        INSERT INTO t VALUES (1, array(struct(1)), map('x', array(struct(2))));
        ALTER TABLE t ADD COLUMNS (items.element.b STRING FIRST, m.value.element.b INT);
        ALTER TABLE t ALTER COLUMN items.element.a TYPE BIGINT;
        INSERT INTO t SELECT 2, array(named_struct('b', 'new', 'a', 1L << 40)),
            map('x', array(named_struct('a', 4, 'b', 5)))
    """)
    columns = "items[0].a, items[0].b, m['x'][0].a, m['x'][0].b"
    assert_both_read(db, spark, columns, [(1, None, 2, None), (1 << 40, "new", 4, 5)])
    fields = logged_columns(db.folder / "t")["items"]["type"]["elementType"]["fields"]
    assert [it["name"] for it in fields] == ["b", "a"]


def test_descriptions_are_sparks(embedded, spark):
    embedded.query("""
        CREATE TABLE t (k INT PRIMARY KEY, s ARRAY<STRUCT<a: MAP<INT, DATE>>>, p STRING, day DATE)
        PARTITIONED BY (p, day);
        INSERT INTO t VALUES
            (1, NULL, 'a/b', '2024-01-01'), (2, NULL, NULL, '2024-01-02'), (3, NULL, 'a/b', '2024-01-01')
    """)
    table = at(embedded.folder / "t")
    for sql in [
        f"SHOW COLUMNS IN {table}",
        f"SHOW PARTITIONS {table}",
        f"SHOW PARTITIONS {table} PARTITION (day = '2024-01-02')",
        f"DESCRIBE QUERY SELECT k, k / 2 AS half, s, 1.50, NULL AS n FROM {table}",
    ]:
        assert Counter(embedded.rows(sql)) == Counter(spark.rows(sql)), sql
        assert embedded.query(sql).column_names == spark.session.sql(sql).columns
    [(_, _, _, facts)] = embedded.rows("SHOW TABLE EXTENDED LIKE 't*'")
    tree = spark.session.sql(f"SELECT * FROM {table}").schema.treeString()
    assert facts.split("Schema: ")[1] == tree + "\n"
