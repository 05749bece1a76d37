"""Row changes by a random id: the files that they open and add, and which of them conflict."""

from collections import Counter

import pytest

from harness.checks.duck import read_back
from harness.checks.opened_files import watch_files
from harness.clients.held_statement import held
from harness.tables.delta_rs import lay_out
from harness.tables.indexes import segments
from harness.tables.log import actions, live_adds, version
from harness.tables.properties import set_properties

FILES = 12
UPSERT = "ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = t.v + s.v WHEN NOT MATCHED THEN INSERT *"
# File number n has the keys that leave n when they are divided by 20.
START = {key: 0 for key in range(4000) if key % 20 < FILES}


def scattered(db, vectors):
    keys = [range(file, 4000, 20) for file in range(FILES)]
    table = lay_out(db.folder / "t", [{"k": list(it), "v": [0] * len(it)} for it in keys])
    set_properties(db, "t", {"enableDeletionVectors": vectors})
    db.query("CREATE INDEX by_k ON t (k)")
    return table


def upsert(keys):
    return f"MERGE INTO t USING (VALUES {', '.join(f'({key}, 1)' for key in keys)}) s(k, v) {UPSERT}"


def new_files(table):
    return [add for add in actions(table, "add", version(table)) if not add.get("deletionVector")]


@pytest.mark.parametrize("vectors", [False, True])
def test_a_change_opens_only_the_files_of_its_rows(db, vectors):
    table = scattered(db, vectors)
    for sql, holders in [
        (upsert([2000, 2001, 2019]), 2),
        ("UPDATE t SET v = 2 WHERE k IN (2002, 2003, 2018)", 2),
        ("DELETE FROM t WHERE k = 2004", 1),
        (
            "MERGE WITH SCHEMA EVOLUTION INTO t USING (SELECT 2007 AS k, 0 AS v, 0 AS extra) s ON t.k = s.k"
            " WHEN MATCHED THEN UPDATE SET *",
            1,
        ),
        ("DELETE FROM t WHERE k IN (SELECT id + 2005 FROM range(2))", 2),
    ]:
        with watch_files({table / path for path in live_adds(table)}) as opened:
            db.query(sql)
        assert len(opened) == holders, sql
    expected = START | {2000: 1, 2001: 1, 2019: 1, 2002: 2, 2003: 2}
    assert read_back(table, "k, v") == Counter(
        (k, v) for k, v in expected.items() if k not in (2004, 2005, 2006)
    )


@pytest.mark.parametrize("vectors", [False, True])
@pytest.mark.parametrize(
    ("mine", "theirs", "reruns"),
    [([2000, 2015], [2001, 1016, 3016], 0), ([2000, 2015], [2001, 2015], 1), ([2000], [2000], 1)],
)
def test_merges_conflict_only_over_the_same_id(cluster, other, vectors, mine, theirs, reruns):
    table = scattered(cluster, vectors)
    source = lay_out(cluster.folder / "s", [{"k": mine, "v": [1] * len(mine)}])
    with held(cluster, f"MERGE INTO t USING s {UPSERT}", next(source.glob("*.parquet"))) as statement:
        other.query(upsert(theirs))
    statement.result()
    [info] = actions(table, "commitInfo", version(table))
    assert int(info["operationMetrics"]["numReruns"]) == reruns
    # One from CREATE INDEX, and one from each MERGE that committed.
    assert len(segments(table)) == 3
    assert read_back(table) == Counter((START | Counter(mine + theirs)).items())


def test_a_file_that_no_segment_covers_still_conflicts(cluster):
    table = scattered(cluster, vectors=False)
    set_properties(cluster, "t", {"isolationLevel": "Serializable"})
    source = lay_out(cluster.folder / "s", [{"k": [2015], "v": [1]}])
    with held(cluster, f"MERGE INTO t USING s {UPSERT}", next(source.glob("*.parquet"))) as statement:
        lay_out(table, [{"k": [2015], "v": [5]}])
    statement.result()
    assert read_back(table) == Counter((START | {2015: 6}).items())


@pytest.mark.parametrize("inserts", [[], [19, 39]])
def test_a_scattered_merge_adds_one_file(db, inserts):
    table, keys = scattered(db, vectors=True), [key for key in START if key < 100] + inserts
    db.query(upsert(keys))
    assert len(new_files(table)) == 1
    assert read_back(table) == Counter((START | dict.fromkeys(keys, 1)).items())


@pytest.mark.parametrize(("clause", "rows"), [("CLUSTER BY (k)", 100), ("CLUSTER BY NONE", 2000)])
def test_a_clustered_table_or_a_large_change_keeps_a_file_for_each_old_one(embedded, clause, rows):
    table = scattered(embedded, vectors=True)
    embedded.query(f"ALTER TABLE t {clause}; UPDATE t SET v = 1 WHERE k < {rows}")
    assert len(new_files(table)) == FILES
