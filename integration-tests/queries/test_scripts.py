"""What scripts from Databricks and Fabric are made of, besides their functions."""

from datetime import UTC, datetime

import pytest

from harness.checks.duck import read_back
from harness.checks.opened_files import watch_opens
from harness.checks.refusals import assert_fails, refusal
from harness.tables.delta_rs import lay_out
from harness.tables.log import version

ORDERS = {"id": [1, 2, 3], "buyer": ["a", "a", "b"], "tags": [["x", "y"], [], None]}


@pytest.fixture
def orders(cluster):
    return lay_out(cluster.folder / "orders", [ORDERS])


def test_temporary_views_stack_follow_their_tables_and_feed_a_write(cluster, orders):
    cluster.query("""
        CREATE TEMPORARY VIEW recent (Number, who) AS SELECT id, buyer FROM orders WHERE id > 1;
        CREATE TEMP VIEW counted AS SELECT who, count(*) AS n FROM recent GROUP BY who;
        INSERT INTO orders VALUES (4, 'b', NULL);
        CREATE TABLE counts AS SELECT * FROM counted;
        CREATE OR REPLACE TEMP VIEW recent AS SELECT 9 AS Number, 'c' AS who;
        INSERT INTO counts SELECT * FROM counted;
    """)
    assert read_back(cluster.folder / "counts") == {("a", 1): 1, ("b", 2): 1, ("c", 1): 1}
    with refusal("recent", "already exists"):
        cluster.query("CREATE TEMP VIEW recent AS SELECT 1")


def test_a_temporary_view_over_files_has_the_defaults_of_spark(cluster):
    (cluster.folder / "in.csv").write_text("k\n1\n")
    view = f"CREATE OR REPLACE TEMP VIEW v USING csv OPTIONS (path '{cluster.folder}/in.csv'"
    assert cluster.query(f"{view}); SELECT * FROM v").to_pydict() == {"_c0": ["k", "1"]}
    answer = cluster.query(f"{view}, header 'true', inferSchema true); SELECT * FROM v")
    assert answer.to_pydict() == {"k": [1]}


def test_with_may_stand_before_a_write(cluster, orders):
    cluster.query("""
        WITH next AS (SELECT max(id) + 1 AS id FROM orders) INSERT INTO orders (id) SELECT id FROM next;
        WITH first AS (SELECT 1 AS id) DELETE FROM orders WHERE id IN (SELECT id FROM first);
        WITH s AS (SELECT 2 AS id) MERGE INTO orders t USING s ON t.id = s.id WHEN MATCHED THEN DELETE;
    """)
    assert read_back(orders, "id") == {(3,): 1, (4,): 1}


def test_create_or_replace_keeps_the_history(cluster, orders):
    cluster.query("CREATE OR REPLACE TABLE orders USING DELTA AS SELECT max(id) AS last FROM orders")
    assert read_back(orders) == {(3,): 1}
    assert cluster.value("SELECT count(buyer) FROM orders VERSION AS OF 0") == 3


def test_comments_on_tables_and_columns_are_stored(cluster):
    def comments():
        [detail] = cluster.query("DESCRIBE DETAIL t").to_pylist()
        return [detail["description"], *cluster.query("DESCRIBE t")["comment"].to_pylist()]

    cluster.query(r"CREATE TABLE t (k INT COMMENT 'the key; it\'s unique', v STRING) COMMENT 'All -- of it'")
    assert comments() == ["All -- of it", "the key; it's unique", None]
    cluster.query("""
        COMMENT ON TABLE t IS 'Other';
        COMMENT ON COLUMN t.k IS NULL;
        ALTER TABLE t ALTER COLUMN v COMMENT 'A value';
    """)
    assert comments() == ["Other", None, "A value"]


def test_hints_and_sparks_own_tuning_change_no_answer(cluster, orders):
    cluster.query("""
        SET spark.sql.shuffle.partitions = auto;
        SET spark.sql.adaptive.coalescePartitions.enabled=true;
        SET spark.sql.autoBroadcastJoinThreshold = -1;
        SET spark.sql.parquet.vorder.enabled = true;
        REFRESH TABLE orders;
        CACHE TABLE orders;
        ANALYZE TABLE orders COMPUTE STATISTICS FOR ALL COLUMNS;
        UNCACHE TABLE IF EXISTS orders;
    """)
    assert cluster.rows("SET spark.sql.shuffle.partitions") == [("spark.sql.shuffle.partitions", "auto")]
    for hint in ["BROADCAST(b)", "MERGE(a), REPARTITION(3, id)", "SKEW('a', 'buyer')"]:
        join = f"SELECT /*+ {hint} */ a.id FROM orders a JOIN orders b USING (buyer) DISTRIBUTE BY a.id"
        assert sorted(cluster.query(join)["id"].to_pylist()) == [1, 1, 2, 2, 3]
    assert version(orders) == 0


def each_assignment(value):
    yield f"INSERT INTO t VALUES (1, {value})"
    yield f"INSERT INTO t SELECT 2, {value}"
    yield f"UPDATE t SET Stored = {value} WHERE k = 0"
    yield f"MERGE INTO t USING (SELECT 3 k, {value} stored) s ON t.k = s.k WHEN NOT MATCHED THEN INSERT *"


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        ("TINYINT", "128", "128"),
        ("DECIMAL(5,2)", "999.995", "999.995"),
        ("BIGINT", "CAST('NaN' AS DOUBLE)", "NaN"),
        ("DATE", "'2023-02-29'", "2023-02-29"),
        ("DATE", "20240229", "cannot store"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_with_its_column(cluster, kind, value, cause):
    cluster.query(f"CREATE TABLE t (k INT, Stored {kind}); INSERT INTO t VALUES (0, NULL)")
    for sql in each_assignment(value):
        assert_fails(cluster, cluster.folder / "t", sql, "Stored", cause)


@pytest.mark.parametrize("mistake", ["SELECT nothing FROM t", "SELECT 1 DIV (k - 1) FROM t"])
def test_a_script_stops_at_an_error_and_gives_its_line(cluster, mistake):
    script = f"CREATE TABLE t AS\nSELECT 1 AS k, 'two\nlines' AS v;\n-- next\n{mistake};\nDELETE FROM t"
    with refusal("line 5"):
        cluster.query(script)
    assert read_back(cluster.folder / "t").total() == 1


@pytest.fixture(scope="module")
def days(warehouse):
    """A table with a file for each of six moments."""
    moments = ["2023-12-31 14:59:59", "2023-12-31 15:00", "2023-12-31 23:59:59.999999", "2024-01-01 00:00"]
    moments += ["2024-12-31 23:59:59.999999", "2025-01-01 00:00"]
    times = [datetime.fromisoformat(it).replace(tzinfo=UTC) for it in moments]
    files = [{"k": [k], "d": [at.date()], "ts": [at]} for k, at in enumerate(times)]
    return lay_out(warehouse / "scripts.db/days", files)


@pytest.mark.parametrize(
    ("zone", "condition", "keys"),
    [
        ("UTC", "year(d) = 2024", [3, 4]),
        ("UTC", "2024 < year(d)", [5]),
        ("UTC", "year(d) IN (2022, 2025)", [5]),
        ("UTC", "year(ts) BETWEEN 2024 AND 2024", [3, 4]),
        ("UTC", "CAST(ts AS DATE) = '2024-01-01'", [3]),
        ("UTC", "CAST(ts AS DATE) > DATE '2024-01-01'", [4, 5]),
        ("UTC", "to_date(ts) = '2024-12-31'", [4]),
        ("Asia/Tokyo", "CAST(ts AS DATE) = '2024-01-01'", [1, 2, 3]),
        ("Asia/Tokyo", "year(ts) = 2025", [4, 5]),
    ],
)
def test_files_are_skipped_through_a_year_and_a_date(cluster, days, zone, condition, keys):
    cluster.query(f"SET TIME ZONE '{zone}'")
    sql = f"SELECT k FROM scripts.days WHERE {condition} ORDER BY k"
    with watch_opens([days]) as opened:
        assert cluster.query(sql)["k"].to_pylist() == keys
    # The log cuts times to milliseconds, so a file that ends just before a bound may be read too.
    assert len(keys) <= len(set(opened)) <= len(keys) + ("ts" in condition)
