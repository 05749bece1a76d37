"""A scan evaluates a comparison first once it has proved selective, and still gives the rows of DuckDB."""

from collections import Counter

import duckdb

from harness.tables.delta_rs import lay_out
from harness.tables.properties import set_properties

ROWS = """
    SELECT n, n // 5000 % 2 AS p, nullif(hash(n) % 200, 0)::INT AS rare,
           nullif(hash(n, 1) % 5, 4)::INT AS few, nullif('s' || hash(n, 2) % 3, 's0') AS text
    FROM range(60000) AS t(n)
"""
CONDITIONS = [
    "rare = 7 AND few = 1",
    "text = 's1' AND few < 3 AND rare IN (7, 8) AND n > 100",
    "few <> 0 AND 12 % few = 0 AND rare = 7",
    "rare > 197 AND (few = 1 OR text IS NULL)",
    "rare IS NOT DISTINCT FROM NULL AND few IS DISTINCT FROM 2",
    "rare = 7 AND few = 1 AND p = 1",
    "rare = 7 AND few = 1 AND (p = 1 OR random() > 2 OR p = 0)",
    "rare = 7 AND few IN (SELECT id FROM range(1, 3) AS r(id))",
    "rare = 500 - 493 AND text LIKE 's2%' AND few = 9",
]


def test_selective_comparisons_go_first_and_change_no_answer(db):
    reference = duckdb.connect()
    rows = reference.execute(f"CREATE TABLE t AS {ROWS}; FROM t").to_arrow_table()
    lay_out(db.folder / "t", [rows.slice(start, 5000) for start in range(0, 60000, 5000)], partition_by="p")
    set_properties(db, "t", {"enableDeletionVectors": True})
    for change in "SELECT 1", "DELETE FROM t WHERE rare = 7 AND few = 1 AND n % 3 = 0":
        db.query(change)
        reference.execute(change)
        for condition in CONDITIONS:
            for shape in (
                "count(*) FROM t WHERE {}",
                "* FROM t WHERE {}",
                "n FROM t WHERE {} ORDER BY n LIMIT 9",
            ):
                sql = f"SELECT {shape.format(condition)}"
                assert Counter(db.rows(sql)) == Counter(reference.execute(sql).fetchall()), sql
