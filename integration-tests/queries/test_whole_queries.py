"""Random queries of every clause give DuckDB's rows, and in its order where they ask for one. Each runs with
the whole optimizer, and with as little of it as will do.

`--cases` is the number of queries. `--seed N --cases 25` repeats the failures of seed N.
"""

from collections import Counter
from random import Random

import duckdb
import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi

from harness.checks.answers import rows_of
from harness.clients.sessions import session_beside
from harness.drawn.whole_queries import TABLES, WholeQueries, draw_rows, for_duckdb, for_weir
from harness.servers.flight import unprepared
from harness.tables.by_hand import file_of, write_table

DEFAULT_CASES = 300
QUERIES_PER_SEED = 25


def pytest_generate_tests(metafunc):
    first, cases = metafunc.config.getoption("--seed"), metafunc.config.getoption("--cases") or DEFAULT_CASES
    metafunc.parametrize("seed", range(first, first + -(-cases // QUERIES_PER_SEED)))


def fault_of(connection, sql, expected, compared):
    try:
        found = rows_of(unprepared(connection, sql))
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        return str(error)[:300]
    return compared(found) != compared(expected) and f"found {found[:12]}\n  expected {expected[:12]}"


def test_drawn_queries_give_the_rows_of_duckdb(request, shared_server, partitions, seed):
    db, random = request.getfixturevalue("cluster" if seed % 8 == 3 else "embedded"), Random(seed)
    reference = duckdb.connect(config={"threads": 1, "default_null_order": "nulls_first_on_asc_last_on_desc"})
    reference.execute("PRAGMA disable_optimizer")
    for name in TABLES:
        rows = draw_rows(random)
        write_table(db.folder / name, [file_of(rows.slice(0, 5)), file_of(rows.slice(5))])
        reference.from_arrow(rows).to_table(name)
    queries, failures = WholeQueries(random), []
    with session_beside(db, shared_server) as plain:
        plain.query("SET weir.optimizer.enabled = false; SET weir.dynamicFilePruning = false")
        db.query(f"SET weir.optimizer.largeRows = {0 if seed % 2 else 50_000}")
        partitions.apply(0, plain.connection)
        print(f"{partitions.apply(seed, db.connection)} partitions")
        for _ in range(QUERIES_PER_SEED):
            depth, is_ordered = random.randint(1, 3), random.random() < 0.5
            sql, compared = (queries.ordered(depth), list) if is_ordered else (queries.query(depth), Counter)
            expected = rows_of(reference.execute(for_duckdb(sql)).to_arrow_table())
            for plan, session in [("optimized", db), ("barely optimized", plain)]:
                if fault := fault_of(session.connection, for_weir(sql), expected, compared):
                    failures.append(f"{for_weir(sql)}\n  {plan}: {fault}")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
