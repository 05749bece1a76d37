"""Each way in which Weir departs from DataFusion's plan for speed gives DuckDB's rows, and is taken."""

import shutil

import duckdb
import pytest

from harness.checks import duck
from harness.checks.answers import difference
from harness.tables.delta_rs import lay_out

# Enough rows for several batches, and for a first phase of grouping to give up on `id` and `sparse`.
FACTS = """
SELECT n AS id, n // 3 - 20000 AS run, (hash(n, 9) >> 8)::BIGINT AS sparse,
       nullif((hash(n) % 60)::INT - 5, 7) AS day, nullif((hash(n, 1) % 300)::BIGINT, 3) AS item,
       DATE '1969-12-01' + (n % 70)::INT AS sold, nullif((hash(n, 2) % 9)::INT, 4) AS amount,
       nullif((hash(n, 3) % 2000)::INT - 300, 0)::DECIMAL(9, 0) * 0.01 AS price,
       (n % 5 * 4611686018427387904::HUGEINT)::DECIMAL(24, 0) AS huge,
       ['a red fox', 'redder boxes', 'fox red', 'r_d', NULL][1 + n % 5] AS note
FROM range({start}, {start} + 75000) AS t(n)"""
DAYS = (
    "SELECT nullif(n::INT % 45, 9) AS day, 'week ' || n // 7 AS week, n % 4 AS kind FROM range(-3, 50) t(n)"
)
ITEMS = "SELECT n AS item, nullif('brand ' || n % 11, 'brand 2') AS brand, n % 3 AS size FROM range(280) t(n)"
WEEKLY = (
    "WITH w AS (SELECT week, item, sum(price) AS paid FROM facts JOIN days USING (day) GROUP BY week, item)"
)

# What the plan must show, and the query.
CASES = {
    "join on unique keys": (
        "NumberedExec",
        "SELECT id, brand, note FROM facts JOIN items USING (item) WHERE size = 1 AND id % 9 = 0",
    ),
    "join on repeated keys": (
        "NumberedExec",
        "SELECT id, week FROM facts JOIN days ON facts.day = days.day AND amount > kind + 6",
    ),
    "join on far keys": (
        "NumberedExec",
        "SELECT a.id, b.note FROM facts a JOIN facts b USING (sparse) WHERE a.amount = 1 AND a.day = 2",
    ),
    "semi join": (
        "Semi",
        "SELECT count(*), sum(price) FROM facts WHERE day IN (SELECT day FROM days WHERE kind = 1)",
    ),
    "semi join below joins": (
        "Semi",
        "SELECT count(*), sum(price) FROM facts JOIN items USING (item) JOIN days ON facts.day = days.day"
        " WHERE items.item IN (SELECT item FROM facts WHERE id < 9) AND days.day NOT IN"
        " (SELECT size FROM items)",
    ),
    "groups in runs": (
        "GroupExec",
        "SELECT run, count(amount), sum(price), max(id) FROM facts GROUP BY run HAVING count(amount) < 2",
    ),
    "groups of one row": (
        "GroupExec",
        "SELECT id, sum(amount) FILTER (WHERE day > 3) AS s FROM facts GROUP BY id HAVING s = 8",
    ),
    "groups far apart": (
        "GroupExec",
        "SELECT sparse, min(price) FROM facts GROUP BY sparse HAVING min(price) > 16.9",
    ),
    "groups of dates": ("GroupExec", "SELECT sold, avg(amount), count(*) FROM facts GROUP BY sold"),
    "rollup": (
        "GroupExec",
        "SELECT note, day, amount, grouping(day), sum(price), count(*) FROM facts"
        " GROUP BY ROLLUP (note, day, amount)",
    ),
    "sets that do not nest": (
        "GroupExec",
        "SELECT note, day, max(id) FROM facts GROUP BY GROUPING SETS ((note), (day), (day), ())",
    ),
    "groups below a join": (
        "part#",
        "SELECT brand, sum(price), count(*), count(amount), avg(amount), min(note)"
        " FROM facts JOIN items USING (item) GROUP BY brand",
    ),
    "groups below repeated keys": (
        "part#",
        "SELECT week, kind, sum(amount), count(*) FROM facts JOIN days USING (day)"
        " GROUP BY CUBE (week, kind)",
    ),
    "groups below an outer join": (
        "part#",
        "SELECT brand, items.item, count(id), sum(price)"
        " FROM items LEFT JOIN facts ON facts.item = items.item GROUP BY 1, 2",
    ),
    "a CTE read twice": (
        "shared_plan",
        f"{WEEKLY} SELECT week, item FROM w WHERE paid > (SELECT max(paid) * 0.8 FROM w)",
    ),
    "totals under several predicates": (
        "shared_plan",
        "SELECT (SELECT count(*) FROM facts WHERE amount < 3), (SELECT sum(price) FROM facts"
        " WHERE amount > 5 AND day = 1),"
        " (SELECT max(note) FROM facts WHERE day > 99), (SELECT count(*) FROM facts WHERE note LIKE 'r%')",
    ),
    "totals of joins": (
        "shared_plan",
        "SELECT * FROM (SELECT count(*) AS a FROM facts f JOIN days d ON f.day = d.day"
        " WHERE kind = 1 AND amount = 2),"
        " (SELECT count(*) AS b, sum(price) AS c FROM facts f JOIN days d ON f.day = d.day"
        " WHERE kind = 2 AND amount < 2)",
    ),
    "best ranks": (
        "BestRowsExec",
        "SELECT * FROM"
        " (SELECT id, rank() OVER (PARTITION BY note ORDER BY price DESC NULLS LAST, day) AS r"
        " FROM facts) WHERE r <= 40",
    ),
    "windows by column": (
        "SpillingWindowExec",
        "SELECT * FROM (SELECT id, sum(price) OVER w AS s, min(amount) OVER w AS least,"
        " row_number() OVER w AS n,"
        " dense_rank() OVER (PARTITION BY item ORDER BY amount) AS r,"
        " max(price) OVER (PARTITION BY item) AS most FROM facts"
        " WINDOW w AS (PARTITION BY item ORDER BY id ROWS UNBOUNDED PRECEDING)) WHERE id % 50 = 1",
    ),
    "decimals": (
        "narrow_",
        "SELECT price * (1 - price) + amount, huge - price, huge * price FROM facts WHERE id < 500",
    ),
    "patterns": (
        "contains_in_order",
        "SELECT note, count(*) FROM facts WHERE note NOT LIKE '%red%ox%' GROUP BY note",
    ),
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speed")
    texts = {"facts": [FACTS.format(start=start) for start in (75_000, 0)], "days": [DAYS], "items": [ITEMS]}
    return [
        lay_out(folder / name, [duckdb.sql(it).to_arrow_table() for it in each])
        for name, each in texts.items()
    ]


@pytest.mark.parametrize("case", CASES)
def test_it_gives_the_rows_of_duckdb(db, tables, case):
    for table in tables:
        shutil.copytree(table, db.folder / table.name)
    shown, sql = CASES[case]
    db.query("SET weir.optimizer.largeRows = 0")
    assert shown in str(db.rows(f"EXPLAIN {sql}"))
    expected = duck.connect(tables).execute(sql).to_arrow_table()
    assert expected.num_rows > 0
    assert difference(db.query(sql), expected) is None


def test_no_value_is_computed_for_a_row_that_the_query_drops(embedded):
    lay_out(embedded.folder / "t", [{"k": [1, 2, 2], "v": [0, 5, 10]}])
    lay_out(embedded.folder / "d", [{"k": [2], "name": ["two"]}])
    embedded.query("SET weir.optimizer.largeRows = 0; SET weir.dynamicFilePruning = false")
    assert embedded.rows("SELECT name, sum(10 DIV v) FROM t JOIN d USING (k) GROUP BY name") == [("two", 3)]
    totals = "SELECT (SELECT sum(10 DIV v) FROM t WHERE v > 0), (SELECT sum(v) FROM t WHERE k = 1)"
    assert embedded.rows(totals) == [(3, 0)]


def test_two_versions_of_a_table_are_not_taken_for_one(embedded):
    lay_out(embedded.folder / "t", [{"k": [1]}])
    embedded.query("INSERT INTO t VALUES (1); SET weir.optimizer.largeRows = 0")
    total = "SELECT k, count(*) FROM t {} GROUP BY k"
    assert sorted(embedded.rows(f"{total.format('')} UNION ALL {total.format('VERSION AS OF 0')}")) == [
        (1, 1),
        (1, 2),
    ]
