"""Random writes, row changes and compactions, against a list of rows that undergoes the same."""

import itertools
from collections import Counter
from random import Random

from deltalake import DeltaTable

from harness.checks.duck import read_back
from harness.checks.refusals import refusal
from harness.clients.partitions import SETTING
from harness.clients.sessions import configure
from harness.drawn.statements import TYPES, Statements
from harness.tables.indexes import damage, index_objects
from harness.tables.properties import tblproperties

STEPS = 14
LAYOUTS = ["", "PARTITIONED BY (p)", "CLUSTER BY (k, s)"]
SHAPES = list(itertools.product(LAYOUTS, [False, True]))


def pytest_generate_tests(metafunc):
    first, cases = metafunc.config.getoption("--seed"), metafunc.config.getoption("--cases")
    metafunc.parametrize("seed", range(first, first + (cases or len(SHAPES))))


def multiset(rows):
    return Counter(tuple(row[name] for name in TYPES) for row in rows)


def upkeep(random, layout):
    """A statement that changes no row."""
    statements = ["OPTIMIZE t", "OPTIMIZE t FULL", "VACUUM t RETAIN 0 HOURS"]
    if layout.startswith("CLUSTER"):
        statements.append("ALTER TABLE t CLUSTER BY (v, k); OPTIMIZE t")
    else:
        statements.append("OPTIMIZE t ZORDER BY (k, v)")
    if layout.startswith("PARTITIONED"):
        statements.append("OPTIMIZE t WHERE p = 'a' OR p IS NULL")
    return random.choice(statements)


def disturb(random, table, is_open_to_delta_rs):
    """Spoil an index, or have delta-rs do what changes no row."""
    draw = random.random()
    if draw < 0.15:
        print("--", damage(random, index_objects(table)))
    elif draw < 0.5 and is_open_to_delta_rs:
        other = DeltaTable(table)
        print("-- delta-rs writes and vacuums")
        if draw < 0.3:
            other.optimize.compact()
        else:
            other.update({"v": "v"}, predicate=f"k % 3 = {random.randrange(3)}")
        other.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)


def test_a_table_has_the_rows_of_its_model(cluster, partitions, seed):
    random, rows, table = Random(seed), [], cluster.folder / "t"
    layout, has_vectors = SHAPES[seed % len(SHAPES)]
    properties = {
        "enableDeletionVectors": has_vectors,
        "enableChangeDataFeed": random.random() < 0.3,
        "autoOptimize.autoCompact": random.random() < 0.3,
        "checkpointInterval": random.choice([3, 10]),
        "dataSkippingNumIndexedCols": 32 if "CLUSTER" in layout else random.choice([3, 32]),
        "targetFileSize": random.choice(["2k", "1m"]),
    }
    settings = {
        "weir.deltaTableFilesThreshold": 0,
        "weir.retentionDurationCheck.enabled": False,
        "weir.autoCompact.minNumFiles": 4,
        "weir.join.broadcastThreshold": random.choice(["0", "64m"]),
        # The second term gives a shape another count each time that it comes round.
        SETTING: partitions.count(seed + seed // len(SHAPES)),
    }
    configure(cluster, settings)

    def run(sql):
        # Shown by pytest if the test fails.
        print(f"{sql};")
        return cluster.rows(sql)

    print(settings)
    columns = ", ".join(f"{name} {kind}" for name, kind in TYPES.items())
    run(f"CREATE TABLE t ({columns}) {layout} {tblproperties(properties)}")
    aside = Random(f"indexes {seed}")
    indexed = aside.sample(["k", "s", "v"], aside.randint(0, 3))
    for column in indexed:
        run(f"CREATE INDEX by_{column} ON t ({column})")
    for _ in range(STEPS):
        step = Statements(random, rows, layout.startswith("PARTITIONED")).draw()
        if step.error:
            with refusal(step.error):
                run(step.sql)
        else:
            reply = run(step.sql)
            assert step.reply is None or reply == [step.reply]
        rows = step.rows
        if random.random() < 0.2:
            run(upkeep(random, layout))
        disturb(aside, table, not has_vectors and "CLUSTER" not in layout)
        assert read_back(table, "k, p, v, s") == multiset(rows)
        for column in indexed:
            found = run(f"SELECT k, p, v, s FROM t WHERE {column} IN (SELECT max({column}) FROM t)")
            most = max((row[column] for row in rows if row[column] is not None), default=None)
            assert Counter(found) == multiset(row for row in rows if most is not None and row[column] == most)
    assert Counter(run("SELECT k, p, v, s FROM t")) == multiset(rows)
