"""Windows and distinct aggregates over files, so that they run on the workers, against DuckDB."""

from random import Random

import pytest

from harness.checks import duck
from harness.checks.answers import difference
from harness.checks.refusals import refusal
from harness.tables.delta_rs import lay_out

BY = "PARTITION BY g ORDER BY o"
WINDOWS = [
    f"last_value(v IGNORE NULLS) OVER ({BY})",
    f"first_value(v IGNORE NULLS) OVER ({BY} ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
    f"lag(v IGNORE NULLS) OVER ({BY}), lead(v, 2 IGNORE NULLS) OVER ({BY})",
    f"nth_value(v, 2 IGNORE NULLS) OVER ({BY})",
    f"lag(v) OVER ({BY}), lag(v, 2) OVER ({BY} DESC NULLS LAST), lead(v) OVER ({BY} DESC NULLS LAST)",
    f"row_number() OVER ({BY}), nth_value(v, 2) OVER ({BY} DESC NULLS LAST)",
    f"listagg(CAST(v AS STRING), '-') OVER ({BY}), row_number() OVER ({BY} DESC NULLS LAST)",
    f"listagg(CAST(o AS STRING), '-') FILTER (WHERE v > 2) OVER ({BY})",
    "count(*) FILTER (WHERE v > 2) OVER (PARTITION BY g)",
    f"sum(v) FILTER (WHERE o % 2 = 0) OVER ({BY}), max(v) FILTER (WHERE v < 4) OVER ({BY} ROWS 2 PRECEDING)",
]
AGGREGATES = [
    "corr(DISTINCT v, g), covar_pop(DISTINCT v, g), count(*), count(DISTINCT o)",
    "regr_sxy(DISTINCT v, o % 3) FILTER (WHERE o > 9), sum(v), max(o)",
    "stddev_pop(DISTINCT v), count(DISTINCT o % 7), sum(DISTINCT v) FILTER (WHERE o < 30)",
    "regr_syy(DISTINCT v, 1), bit_xor(DISTINCT v), regr_count(DISTINCT v, g), count(*)",
    "array_length(array_agg(DISTINCT coalesce(v, 9))), count(DISTINCT o)",
]


@pytest.fixture
def reference(db):
    random = Random(0)
    files = [
        {
            "g": [random.randrange(3) for _ in range(20)],
            "o": range(file, 60, 3),
            "v": [random.choice([None, None, 1, 2, 3, 5]) for _ in range(20)],
        }
        for file in range(3)
    ]
    return duck.connect([lay_out(db.folder / "t", files)])


def assert_same(db, reference, sql):
    found = db.query(sql.replace("array_length", "size"))
    assert difference(found, reference.execute(sql).to_arrow_table()) is None, sql


def test_windows(db, reference):
    for calls in WINDOWS:
        assert_same(db, reference, f"SELECT o, {calls} FROM t")


@pytest.mark.parametrize("rest", ["", "WHERE o % 61 = 60", "GROUP BY o % 2"])
def test_distinct_aggregates(db, reference, rest):
    for calls in AGGREGATES[: -1 if "WHERE" in rest else None]:
        assert_same(db, reference, f"SELECT {calls} FROM t {rest}")


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("covar_pop(DISTINCT v, g) OVER () FROM t", "DISTINCT over several arguments"),
        ("regr_syy(DISTINCT v, 1) OVER () FROM t", "DISTINCT over several arguments"),
        ("corr(DISTINCT v, g) FROM t GROUP BY ROLLUP (g)", "DISTINCT over several arguments"),
        ("regr_syy(DISTINCT v, 1) FROM t GROUP BY ROLLUP (g)", "DISTINCT over several arguments"),
        ("regr_sxx(DISTINCT 1, v), collect_list(g) FROM t", "DISTINCT over several arguments"),
        ("bit_xor(DISTINCT v) FROM t GROUP BY CUBE (g)", "bit_xor with DISTINCT"),
    ],
)
def test_distinct_is_refused_where_duplicates_would_count(db, reference, rest, cause):
    with refusal("not supported", cause):
        db.query(f"SELECT {rest}")
