"""The statements on indexes, and how an index keeps itself through writes, upkeep and damage."""

import json
from collections import Counter
from itertools import pairwise
from random import Random

import pytest
from deltalake import DeltaTable

from harness.checks.duck import read_back
from harness.checks.refusals import assert_refused, refusal
from harness.checks.scan_reports import scan_of
from harness.clients.sessions import session
from harness.servers.launch import deploy
from harness.tables.delta_rs import lay_out, read_by_delta_rs
from harness.tables.folders import all_files
from harness.tables.indexes import (
    damage,
    entries,
    index_bytes,
    index_folder,
    index_objects,
    listed_objects,
    manifests,
    segments,
)
from harness.tables.log import latest, live_adds, version
from harness.tables.properties import set_properties

FILES = 12
NO_CHECK = "SET weir.retentionDurationCheck.enabled = false"


def rows_of_file(file):
    """Every file spans nearly all keys."""
    keys = list(range(file, 3000, 20))
    return {"k": keys, "v": [f"v{key}" for key in keys]}


def scattered(db):
    table = lay_out(db.folder / "t", map(rows_of_file, range(FILES)))
    db.query("CREATE INDEX by_k ON t (k)")
    return table


def coverage(db):
    return [row[:4] for row in db.rows("SHOW INDEXES FROM t")]


def files_read(db, key, expected, table="t", column="k"):
    sql = f"SELECT v FROM {table} WHERE {column} = {key}"
    assert db.rows(sql) == [(it,) for it in expected]
    return scan_of(db, sql, "t")["files_read"]


def test_an_index_is_made_shown_and_dropped_outside_the_log(db):
    table = scattered(db)
    assert db.rows("SHOW INDEXES IN t") == [
        ("by_k", "k", FILES, 0, sum(it.stat().st_size for it in index_objects(table)))
    ]
    assert sorted(key for key, _ in entries(table)) == sorted(key for key, _ in read_back(table))
    assert version(table) == FILES - 1
    db.query(
        "CREATE INDEX IF NOT EXISTS BY_K ON t (v); CREATE BLOOMFILTER INDEX ON TABLE t FOR COLUMNS (k, v)"
    )
    assert coverage(db) == [("by_k", "k", FILES, 0), ("v_index", "v", FILES, 0)]
    db.query("DROP INDEX By_K ON TABLE t; DROP INDEX IF EXISTS by_k ON t")
    assert (coverage(db), files_read(db, 1503, ["v1503"])) == ([("v_index", "v", FILES, 0)], FILES)
    db.query("DROP BLOOMFILTER INDEX ON t")
    assert (coverage(db), index_objects(table)) == ([], [])


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("CREATE INDEX TAKEN ON t (s.a)", ["taken", "already exists"]),
        ("CREATE INDEX second ON t (k)", ["k", "already has the index taken"]),
        ("CREATE INDEX i ON t (nope)", ["no column nope"]),
        ("CREATE INDEX i ON t (s.nope)", ["no column s.nope"]),
        ("CREATE INDEX i ON t (ratio)", ["ratio", "double"]),
        ("CREATE INDEX i ON t (s)", ["on s,", "struct"]),
        ("CREATE INDEX i ON t (p)", ["on p,", "partition column"]),
        ("CREATE INDEX i ON t (k, s.a)", ["only one column"]),
        ("CREATE INDEX i ON seen (k)", ["seen is a view"]),
        ("CREATE BLOOMFILTER INDEX ON t FOR COLUMNS (s.a, ratio)", ["ratio"]),
        ("CREATE BLOOMFILTER INDEX ON t FOR COLUMNS (s.a OPTIONS (size = 1))", ["no option size"]),
        ("DROP INDEX nope ON t", ["no index nope"]),
    ],
)
def test_a_mistake_is_refused_by_name(embedded, sql, words):
    embedded.query("CREATE TABLE t (k INT, ratio DOUBLE, s STRUCT<a: INT>, p INT) PARTITIONED BY (p)")
    embedded.query("CREATE INDEX taken ON t (k); CREATE VIEW seen AS SELECT * FROM t")
    assert_refused(embedded, embedded.folder / "t", sql, *words)


@pytest.mark.parametrize("vectors", [False, True])
def test_every_write_covers_its_own_files(db, vectors):
    table = scattered(db)
    set_properties(db, "t", {"enableDeletionVectors": vectors})
    for sql in [
        "INSERT INTO t SELECT id * 20 + 15, concat('v', id * 20 + 15) FROM range(150)",
        "UPDATE t SET k = 1516 WHERE k = 1501",
        "DELETE FROM t WHERE k = 1502",
        "MERGE INTO t USING (VALUES (1503, 'm'), (1517, 'n')) s(k, v) ON t.k = s.k"
        " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
        "OPTIMIZE t ZORDER BY (v)",
    ]:
        db.query(sql)
        assert coverage(db) == [("by_k", "k", len(live_adds(table)), 0)], sql
    found = db.rows("SELECT k, v FROM t WHERE k IN (1501, 1502, 1503, 1515, 1516, 1517) ORDER BY k")
    assert found == [(1503, "m"), (1515, "v1515"), (1516, "v1501"), (1517, "n")]
    db.query(f"RESTORE TABLE t TO VERSION AS OF {FILES}")
    assert files_read(db, 1502, ["v1502"]) == 1
    db.query("CREATE OR REPLACE TABLE t AS SELECT 5 AS k, 'anew' AS v")
    assert coverage(db) == [("by_k", "k", 1, 0)]


def test_rows_that_a_vector_hides_are_found_in_older_versions(embedded):
    lay_out(embedded.folder / "t", map(rows_of_file, range(FILES)))
    set_properties(embedded, "t", {"enableDeletionVectors": True})
    embedded.query("DELETE FROM t WHERE k = 1503; CREATE INDEX by_k ON t (k)")
    assert (
        files_read(embedded, 1503, [])
        == files_read(embedded, 1503, ["v1503"], f"t VERSION AS OF {FILES}")
        == 1
    )


def test_other_engines_go_on_as_before_and_optimize_covers_their_files(db):
    table = scattered(db)
    set_properties(db, "t", {"targetFileSize": "1k"})
    lay_out(table, map(rows_of_file, [13, 14]))
    DeltaTable(table).delete("k = 1500")
    before = all_files(index_folder(table))
    DeltaTable(table).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
    assert all_files(index_folder(table)) == before
    assert (coverage(db), files_read(db, 1513, ["v1513"])) == ([("by_k", "k", FILES - 1, 3)], 3)
    db.query("OPTIMIZE t")
    assert (coverage(db), files_read(db, 1513, ["v1513"])) == ([("by_k", "k", FILES + 2, 0)], 1)
    assert len(segments(table)) == 1
    assert read_by_delta_rs(table).num_rows == 14 * 150 - 1


def test_many_small_writes_leave_few_segments(embedded):
    table = scattered(embedded)
    for key in range(40):
        embedded.query(f"INSERT INTO t VALUES ({20 * key + 19}, 'new'), (-1, 'low'), (5000, 'high')")
    assert len(segments(table)) < 16
    assert len(manifests(table)) <= 2
    assert {files_read(embedded, 20 * key + 19, ["new"]) for key in range(0, 40, 3)} == {1}


@pytest.mark.parametrize("way", ["rewrite", "purge", "other engine", "whole file"])
def test_no_erased_key_outlives_a_vacuum(db, way):
    table, secret = scattered(db), 987_654_321
    db.query(f"INSERT INTO t VALUES ({secret}, 'secret')" + ", (19, 'plain')" * (way != "whole file"))
    assert secret in dict(entries(table))
    if way == "other engine":
        DeltaTable(table).delete(f"k = {secret}")
    else:
        set_properties(db, "t", {"enableDeletionVectors": way == "purge"})
        db.query(f"DELETE FROM t WHERE k = {secret}" + "; REORG TABLE t APPLY (PURGE)" * (way == "purge"))
    db.query(f"{NO_CHECK}; VACUUM t RETAIN 0 HOURS")
    assert secret not in dict(entries(table))
    assert index_objects(table) == listed_objects(table)
    assert str(secret) not in "".join(file.read_text() for file in manifests(table))
    assert files_read(db, 1503, ["v1503"]) <= 2


def test_a_large_index_is_built_in_runs_and_merged(binary, tmp_path):
    with deploy(binary, tmp_path, workers=2, memory="32m") as weir, session(weir) as db:
        db.query(
            "CREATE TABLE t TBLPROPERTIES ('delta.targetFileSize' = '256k')"
            " AS SELECT id * 7919 % 400009 AS k FROM range(400000)"
        )
        db.query("CREATE INDEX by_k ON t (k)")
        [segment] = segments(tmp_path / "t")
        bounds = sorted((part["least"], part["greatest"]) for part in segment["parts"])
        assert len(bounds) > 2 and all(a[1] < b[0] for a, b in pairwise(bounds))
        assert index_objects(tmp_path / "t") == listed_objects(tmp_path / "t")
        assert sorted(key for key, _ in entries(tmp_path / "t")) == sorted(
            n * 7919 % 400009 for n in range(400000)
        )
        for edge in {key for pair in bounds for key in pair}:
            assert db.rows(f"SELECT k FROM t WHERE k = {edge}") == [(edge,)]
        assert index_bytes(tmp_path / "t") < 4 * 400000


def test_damage_costs_only_speed_and_optimize_mends_it(embedded):
    for seed in range(25):
        embedded.query("DROP TABLE IF EXISTS t")
        table = lay_out(embedded.folder / "t", map(rows_of_file, range(3)))
        set_properties(embedded, "t", {"targetFileSize": "1k"})
        embedded.query("CREATE INDEX by_k ON t (k)")
        print(damage(Random(seed), index_objects(table)))
        keys = list(range(0, 3000, 7))
        found = embedded.rows(f"SELECT k FROM t WHERE k IN {tuple(keys[:200])}")
        assert sorted(found) == [(key,) for key in keys[:200] if key % 20 < 3]
        embedded.query("OPTIMIZE t")
        assert (coverage(embedded), files_read(embedded, 1501, ["v1501"])) == ([("by_k", "k", 3, 0)], 1)


def test_a_changed_manifest_is_not_believed(embedded):
    table = scattered(embedded)
    embedded.query(f"{NO_CHECK}; VACUUM t RETAIN 0 HOURS")
    # The one before the newest stands in for it. Without both, only the log's bounds skip files.
    for manifest, files in zip(reversed(manifests(table)), [1, 4], strict=True):
        manifest.write_text(manifest.read_text().replace('"least":0', '"least":9'))
        assert files_read(embedded, 3, ["v3"]) == files


def test_a_newer_format_is_left_alone(embedded):
    table = scattered(embedded)
    manifests(table)[-1].write_text(json.dumps({"version": 2}))
    before = all_files(index_folder(table))
    embedded.query(f"INSERT INTO t VALUES (19, 'new'); OPTIMIZE t; {NO_CHECK}; VACUUM t RETAIN 0 HOURS")
    files_read(embedded, 19, ["new"])
    with refusal("format version 2"):
        embedded.query("CREATE INDEX by_v ON t (v)")
    assert all_files(index_folder(table)) == before


def test_a_write_stands_though_its_index_cannot_be_written(db, tmp_path):
    table = scattered(db)
    index_folder(table).rename(tmp_path / "outside")
    index_folder(table).symlink_to(tmp_path / "outside")
    before = all_files(tmp_path)
    db.query("INSERT INTO t VALUES (19, 'new'), (2999, 'new'); UPDATE t SET v = 'set' WHERE k = 1503")
    assert (files_read(db, 1519, []), files_read(db, 1503, ["set"])) == (2, 2)
    assert all_files(tmp_path) == before


def test_an_index_follows_its_column_and_no_other(embedded):
    table = scattered(embedded)
    set_properties(
        embedded, "t", {"columnMapping.mode": "name", "enableTypeWidening": True, "targetFileSize": "1k"}
    )
    embedded.query("ALTER TABLE t RENAME COLUMN k TO id; ALTER TABLE t ADD COLUMNS (k BIGINT)")
    embedded.query("INSERT INTO t VALUES (19, 'new', 1503)")
    assert files_read(embedded, 1503, ["v1503"], column="id") == 1
    files_read(embedded, 1503, ["new"])
    embedded.query("ALTER TABLE t ALTER COLUMN id TYPE DECIMAL(22, 2)")
    assert files_read(embedded, 1503, ["v1503"], column="id") == FILES
    embedded.query("OPTIMIZE t")
    assert files_read(embedded, 1503, ["v1503"], column="id") == 1
    embedded.query("ALTER TABLE t DROP COLUMN id; ALTER TABLE t ADD COLUMNS (id BIGINT)")
    embedded.query(f"INSERT INTO t VALUES ('last', 0, 7777); {NO_CHECK}; VACUUM t RETAIN 0 HOURS")
    files_read(embedded, 7777, ["last"], column="id")
    assert (coverage(embedded)[0][:3], index_objects(table)) == (("by_k", None, 0), [])
    embedded.query("CREATE INDEX IF NOT EXISTS by_k ON t (id)")
    assert files_read(embedded, 7777, ["last"], column="id") == 1


def test_a_merge_that_widens_its_key_finds_its_rows(embedded):
    embedded.query(
        "CREATE TABLE t (k DECIMAL(9, 1), v INT) TBLPROPERTIES ('delta.enableTypeWidening' = 'true')"
    )
    embedded.query("CREATE INDEX by_k ON t (k); INSERT INTO t VALUES (1.5, 0), (2.5, 0), (99.5, 0)")
    embedded.query(
        "MERGE WITH SCHEMA EVOLUTION INTO t USING (SELECT CAST(2.5 AS DECIMAL(12, 3)) AS k, 1 AS v) s"
        " ON t.k = s.k WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    assert Counter(embedded.rows("SELECT CAST(k AS DOUBLE), v FROM t")) == Counter(
        [(1.5, 0), (2.5, 1), (99.5, 0)]
    )


def test_the_index_of_an_earlier_table_says_nothing(embedded):
    table = scattered(embedded)
    first = table / "_delta_log" / f"{0:020}.json"
    first.write_text(first.read_text().replace(latest(table, "metaData")["id"], "another"))
    embedded.folder.joinpath("t").rename(embedded.folder / "u")
    assert embedded.rows("SHOW INDEXES FROM u") == []


def test_advice_proposes_an_index_and_names_a_stale_or_unused_one(embedded):
    def advice():
        rows = embedded.query("SHOW ADVICE FOR t").to_pylist()
        return [(row["problem"], row["sql"]) for row in rows]

    table = lay_out(embedded.folder / "t", map(rows_of_file, range(FILES)))
    files_read(embedded, 1503, ["v1503"])
    [(problem, sql)] = advice()
    assert problem == "a key has no index"
    embedded.query(sql)
    assert advice() == []
    for _ in range(5):
        embedded.query("SELECT max(v) FROM t")
    assert [problem for problem, _ in advice()] == ["an index is unused"]
    assert (files_read(embedded, 1503, ["v1503"]), advice()) == (1, [])
    lay_out(table, map(rows_of_file, [13, 14]))
    [(problem, sql)] = advice()
    assert problem == "an index is stale"
    embedded.query(sql)
    assert advice() == []
