"""Random queries over random tables, some with indexes, give DuckDB's answer: pruned or not, embedded or not.

`--cases` is the number of queries. Each seed draws a set of tables and a few queries over them, so
`--seed N --cases 20` repeats the failures of seed N.
"""

import itertools
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random

import duckdb
import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi

from harness.checks.answers import rows_of
from harness.datasets.key_types import for_duckdb
from harness.drawn.queries import Queries
from harness.drawn.tables import draw_tables
from harness.servers.flight import query, unprepared
from harness.tables.indexes import damage, index_objects, manifests
from harness.tables.log import latest

DEFAULT_CASES = 300
QUERIES_PER_SEED = 20
SHOWN_FAILURES = 10
STATEMENT_SECONDS = 60
# Waiting longer than a statement may take turns a cycle of waits into a failure.
PATIENT = {"weir.deltaTableFilesThreshold": "0", "weir.dynamicFilePruning.waitMillis": "600000"}
SHUFFLED = {"weir.join.broadcastThreshold": "0"}
HASTY = {"weir.dynamicFilePruning.waitMillis": "0"}
VARIANTS = [PATIENT, PATIENT | SHUFFLED, PATIENT, PATIENT | SHUFFLED, PATIENT | SHUFFLED | HASTY]


@pytest.fixture
def variants(embedded, cluster):
    """For each variant of the settings, sessions by name."""
    with ExitStack() as stack:

        def session(db, settings, pruning):
            settings = settings | {"weir.dynamicFilePruning": pruning}
            connection = stack.enter_context(db.deployment.connect(settings, STATEMENT_SECONDS))
            query(connection, f"USE {embedded.schema}")
            return connection

        yield [
            {
                f"{place}, pruning {pruning}": session(db, settings, pruning)
                for place, db in [("embedded", embedded), ("cluster", cluster)]
                for pruning in ("true", "false")
            }
            for settings in VARIANTS
        ]


@pytest.fixture
def reference():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
        connection.execute("SET TimeZone = 'UTC'")
        # The plainest plans make the best reference.
        connection.execute("PRAGMA disable_optimizer")
        yield connection


def disagreement(connection, sql, expected):
    try:
        actual = Counter(rows_of(unprepared(connection, sql)))
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        return str(error)[:400]
    if actual == expected:
        return None
    return f"extra {list(actual - expected)[:3]}, missing {list(expected - actual)[:3]}"


def draw_indexes(random, db, tables):
    for table, column in itertools.product(tables, "kj"):
        folder, kind = db.folder / table.name, table.rows[column].type
        is_key = not (pa.types.is_floating(kind) or pa.types.is_boolean(kind))
        if is_key and column not in latest(folder, "metaData")["partitionColumns"] and random.random() < 0.9:
            db.query(f"CREATE INDEX by_{column} ON {table.name} ({column})")
            if random.random() < 0.15:
                damage(random, index_objects(folder) + manifests(folder))


def draw_lookup(random, tables):
    """A join with one or two keys. Those of most drawn queries lie in every file of an unordered table."""
    large, other = random.sample(tables[:2], 2)
    rows = ", ".join(str(random.randrange(other.rows.num_rows)) for _ in range(random.randint(1, 2)))
    on = f"x.k {random.choice(['=', '=', 'IS NOT DISTINCT FROM'])} y.k{random.choice(['', ' AND x.j = y.j'])}"
    keys = f"(SELECT k, j FROM {other.name} WHERE v IN ({rows})) y"
    return f"SELECT x.v, y.j FROM {keys} {random.choice(['JOIN', 'LEFT JOIN'])} {large.name} x ON {on}"


def skipped_by(db, figure):
    """The recent statements in which a scan counted a file under `figure`."""
    pruned = f"SELECT query_id FROM system.scans WHERE {figure} > 0"
    return {sql for (sql,) in db.rows(f"SELECT sql FROM system.queries WHERE query_id IN ({pruned})")}


@pytest.mark.timeout(0)
def test_pruning_never_changes_an_answer(request, embedded, variants, reference, partitions):
    cases = request.config.getoption("--cases") or DEFAULT_CASES
    first = request.config.getoption("--seed")
    seeds = range(first, first + -(-cases // QUERIES_PER_SEED))
    failures, skipped, indexed, answered = [], [], [], []
    with ThreadPoolExecutor() as pool:
        for seed in seeds:
            random, known_failures = Random(seed), len(failures)
            # Each family of keys comes round with indexes and without.
            has_indexes = seed % 2
            tables = draw_tables(random, embedded.folder, seed, ordered=0.2 if has_indexes else 0.85)
            for table in tables:
                reference.from_arrow(table.rows).to_table(table.name)
            if has_indexes:
                draw_indexes(Random(seed), embedded, tables)
            queries = Queries(random, tables)
            drawn = [queries.query() for _ in range(QUERIES_PER_SEED)]
            if has_indexes:
                drawn[::2] = [draw_lookup(random, tables) for _ in drawn[::2]]
            for number, sql in enumerate(drawn):
                sessions = variants[number % len(VARIANTS)]
                count = partitions.apply(seed + number, *sessions.values())
                expected = Counter(rows_of(reference.execute(for_duckdb(sql)).to_arrow_table()))
                runs = {name: pool.submit(disagreement, it, sql, expected) for name, it in sessions.items()}
                problems = [f"  {name}: {run.result()}" for name, run in runs.items() if run.result()]
                answered.append(bool(expected))
                if problems:
                    heading = f"seed {seed}, key types {[str(it.kind) for it in tables]}"
                    settings = VARIANTS[number % len(VARIANTS)]
                    failures.append("\n".join([f"{heading}, {count} partitions, {settings}", sql, *problems]))
            for counts, figure in (skipped, "files_skipped_runtime"), (indexed, "files_skipped_index"):
                counts += map(skipped_by(embedded, figure).__contains__, drawn)
            for table in tables:
                reference.execute(f"DROP TABLE {table.name}")
                if len(failures) == known_failures:
                    shutil.rmtree(embedded.folder / table.name)
            if len(failures) >= SHOWN_FAILURES:
                break

    print(f"{len(answered)} cases: {sum(answered)} have rows, {sum(skipped)} skipped files at run time")
    print(f"{sum(indexed)} skipped files by an index")
    if failures:
        heading = f"Against DuckDB, with the tables in {embedded.folder}:"
        pytest.fail("\n\n".join([heading, *failures]), pytrace=False)
    if len(answered) >= DEFAULT_CASES:
        assert sum(skipped) >= len(skipped) / 4, "too few cases skipped a file to prove anything"
        assert sum(indexed) >= len(indexed) / 15, "too few cases skipped a file by an index"
        assert sum(answered) >= len(answered) / 2, "too few cases have rows to lose"
