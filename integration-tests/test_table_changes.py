"""Repeated loads, changes of a table's definition, undo and upkeep. Another engine reads each result."""

import json
import os
import time
from collections import Counter
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import CommitProperties, DeltaTable, Transaction

from held_statement import held, session_beside
from opened_files import watch_opens
from written_tables import (
    actions,
    assert_fails,
    assert_refused,
    commit_files,
    lay_out,
    live_adds,
    read_back,
    records,
    refusal,
    set_properties,
    tblproperties,
    version,
)

DB = "spark.databricks.delta"
MAPPED = tblproperties({"columnMapping.mode": "name"})
UPSERT = "ON t.k = s.k WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
HEADED = "FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')"
DAY = 86_400


@pytest.fixture
def table(cluster):
    return cluster.folder / "t"


@pytest.fixture
def other(cluster, shared_server):
    with session_beside(cluster, shared_server) as session:
        yield session


@pytest.fixture
def landing(cluster):
    """A folder with two CSV files of the columns k and v, beside the empty table t(k, v)."""
    folder = cluster.folder / "_landing"
    folder.mkdir()
    (folder / "a.csv").write_text("k,v\n1,x\n2,y\n")
    (folder / "b.csv").write_text("v,k\nz,3\n")
    cluster.query("CREATE TABLE t (k INT, v STRING)")
    return folder


LANDED = [(1, "x"), (2, "y"), (3, "z")]


def assert_rows(db, rows, columns="*"):
    """Both Weir and DuckDB must read `rows` from the table t."""
    assert Counter(db.rows(f"SELECT {columns} FROM t")) == Counter(rows)
    assert read_back(db.folder / "t", columns) == Counter(rows)


def fields(table):
    return {field["name"]: field for field in json.loads(DeltaTable(table).schema().to_json())["fields"]}


def backdate(table, seconds):
    """Makes the log seem to have been written with each version at its time in `seconds`."""
    for file in (table / "_delta_log").glob("[0-9]*"):
        if (moment := seconds.get(int(file.name[:20]))) is None:
            continue
        if file.suffix == ".json":
            lines = [json.loads(line) for line in file.read_text().splitlines()]
            for line in lines:
                line.get("commitInfo", {})["timestamp"] = int(moment * 1000)
            file.write_text("".join(json.dumps(line) + "\n" for line in lines))
        os.utime(file, (moment, moment))


def january(day):
    return datetime(2024, 1, day, tzinfo=UTC)


def test_copy_into_loads_each_file_once(cluster, table, landing):
    copy = f"COPY INTO t FROM '{landing}' {HEADED}"
    assert cluster.query(copy)["num_inserted_rows"].to_pylist() == [3]
    assert cluster.query(copy)["num_inserted_rows"].to_pylist() == [0]
    assert version(table) == 1
    (landing / "c.csv").write_text("k,v\n4,\n")
    cluster.query(copy)
    assert_rows(cluster, [*LANDED, (4, None)])
    cluster.query(f"{copy} COPY_OPTIONS ('force' = 'true')")
    assert_rows(cluster, [*LANDED, (4, None)] * 2)


def test_loaded_files_are_remembered_through_deletes_checkpoints_and_vacuum(cluster, other, landing):
    set_properties(cluster, "t", {"checkpointInterval": 2})
    cluster.query(f"""
        COPY INTO t FROM '{landing}/a.csv' {HEADED}; DELETE FROM t WHERE k = 1; OPTIMIZE t ZORDER BY (k);
        SET {DB}.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS""")
    other.query(f"COPY INTO t FROM '{landing}/' {HEADED}")
    assert_rows(cluster, LANDED[1:])


def test_a_new_table_of_an_old_name_has_loaded_nothing(cluster, landing):
    for again in ["DROP TABLE t; CREATE TABLE", "CREATE OR REPLACE TABLE"]:
        copy = f"COPY INTO t FROM '{landing}' {HEADED}"
        cluster.query(f"{copy}; {again} t (k INT, v STRING); {copy}")
        assert_rows(cluster, LANDED)


def test_two_copies_at_once_load_each_file_once(cluster, other, landing):
    with held(cluster, f"COPY INTO t FROM '{landing}' {HEADED}", landing / "a.csv") as copy:
        other.query(
            f"COPY INTO t FROM '{landing}' FILEFORMAT = CSV FILES = ('b.csv') "
            "FORMAT_OPTIONS ('header' = 'true')"
        )
    copy.result()
    assert_rows(cluster, LANDED)


def test_a_copy_that_fails_counts_no_file_as_loaded(cluster, table, landing):
    (landing / "c.csv").write_text("k,v\nfour,w\n")
    assert_fails(cluster, table, f"COPY INTO t FROM '{landing}' {HEADED}", "four")
    (landing / "c.csv").write_text("k,v\n4,w\n")
    cluster.query(f"COPY INTO t FROM '{landing}' {HEADED}")
    assert_rows(cluster, [*LANDED, (4, "w")])


def test_copy_into_takes_other_formats_a_pattern_and_a_query(cluster, landing):
    (landing / "c.json").write_text('{"k": 4, "v": "j"}\n')
    pq.write_table(pa.table({"n": [50], "v": ["p"]}), landing / "d.parquet")
    cluster.query(f"COPY INTO t FROM '{landing}' FILEFORMAT = JSON PATTERN = '*.json'")
    query = f"SELECT n div 10 AS k, upper(v) AS v FROM '{landing}'"
    cluster.query(f"COPY INTO t FROM ({query}) FILEFORMAT = PARQUET PATTERN = '*.parquet'")
    assert_rows(cluster, [(4, "j"), (5, "P")])


def test_copy_into_adds_a_column_only_with_merge_schema(cluster, table, landing):
    (landing / "c.csv").write_text("k,v,note\n4,w,new\n")
    assert_refused(cluster, table, f"COPY INTO t FROM '{landing}' {HEADED}", "note")
    cluster.query(f"COPY INTO t FROM '{landing}' {HEADED} COPY_OPTIONS ('mergeSchema' = 'true')")
    assert_rows(cluster, [(k, v, None) for k, v in LANDED] + [(4, "w", "new")])


def as_version(number, app="job"):
    return f"SET {DB}.write.txnAppId = {app}; SET {DB}.write.txnVersion = {number};"


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("INSERT INTO t VALUES (9)", [(1,), (2,), (9,)]),
        ("INSERT OVERWRITE t SELECT k + 1 FROM t", [(2,), (3,)]),
        ("UPDATE t SET k = k + 1", [(2,), (3,)]),
        ("DELETE FROM t WHERE k = (SELECT min(k) FROM t)", [(2,)]),
        ("MERGE INTO t USING t s ON t.k = s.k WHEN MATCHED THEN UPDATE SET k = s.k * 2", [(2,), (4,)]),
    ],
)
def test_a_write_with_a_version_that_was_committed_does_nothing(cluster, table, sql, rows):
    lay_out(table, [{"k": [1, 2]}])
    for number in [5, 5, 4]:
        cluster.query(f"{as_version(number)} {sql}")
    assert version(table) == 1
    assert DeltaTable(table).transaction_version("job") == 5
    assert_rows(cluster, rows)


def test_each_application_has_a_version_of_its_own_whoever_wrote_it(cluster, table):
    theirs = CommitProperties(app_transactions=[Transaction("job", 7)])
    lay_out(table, [{"k": [0]}], commit_properties=theirs)
    DeltaTable(table).create_checkpoint()
    for key, (number, app) in enumerate([(7, "job"), (8, "job"), (1, "another")], start=1):
        cluster.query(f"{as_version(number, app)} INSERT INTO t VALUES ({key})")
    assert_rows(cluster, [(0,), (2,), (3,)])


def test_one_version_written_twice_at_once_is_committed_once(cluster, other, table):
    lay_out(table, [{"k": [0]}])
    source = lay_out(cluster.folder / "s", [{"k": [1]}])
    with held(
        cluster, f"{as_version(1)} INSERT INTO t SELECT * FROM s", next(source.glob("*.parquet"))
    ) as insert:
        other.query(f"{as_version(1)} INSERT INTO t VALUES (1)")
    insert.result()
    assert_rows(cluster, [(0,), (1,)])


def test_an_application_without_a_version_is_refused(cluster, table):
    lay_out(table, [{"k": [0]}])
    assert_refused(cluster, table, f"SET {DB}.write.txnAppId = job; INSERT INTO t VALUES (1)", "txnVersion")


@pytest.mark.parametrize("properties", ["", MAPPED, tblproperties({"enableDeletionVectors": True})])
@pytest.mark.parametrize(
    "merge", ["MERGE WITH SCHEMA EVOLUTION", f"SET {DB}.schema.autoMerge.enabled = true; MERGE"]
)
def test_a_merge_adds_the_columns_of_its_source_in_the_same_commit(cluster, table, properties, merge):
    cluster.query(f"CREATE TABLE t {properties} AS SELECT * FROM (VALUES (1, 'a'), (2, 'b')) AS given(k, v)")
    cluster.query(f"{merge} INTO t USING (VALUES (2, 20), (3, 30)) AS s(k, Extra) {UPSERT}")
    assert (version(table), list(fields(table))) == (1, ["k", "v", "Extra"])
    assert_rows(cluster, [(1, "a", None), (2, "b", 20), (3, None, 30)])


def test_only_assigned_columns_are_added_and_only_when_asked(cluster, table):
    lay_out(table, [{"k": [1, 2]}])
    rest = "INTO t USING (SELECT 1 AS k, 5 AS used, 6 AS unused) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET"
    assert_refused(cluster, table, f"MERGE {rest} used = s.used", "used")
    cluster.query(f"MERGE {rest} *")
    assert list(fields(table)) == ["k"]
    cluster.query(f"MERGE WITH SCHEMA EVOLUTION {rest} t.used = s.used")
    assert_rows(cluster, [(1, 5), (2, None)])


def test_a_merge_adds_a_field_to_a_struct(cluster):
    cluster.query("CREATE TABLE t AS SELECT k, named_struct('a', k) AS s FROM (VALUES (1), (2)) AS given(k)")
    source = "(SELECT 2 AS k, named_struct('a', 5, 'b', 'new') AS s) s"
    cluster.query(f"MERGE WITH SCHEMA EVOLUTION INTO t USING {source} {UPSERT}")
    assert_rows(cluster, [(1, 1, None), (2, 5, "new")], "k, s.a, s.b")


def test_an_insert_adds_columns_with_auto_merge(cluster, table):
    lay_out(table, [{"k": [1]}])
    insert = "INSERT INTO t BY NAME SELECT 'x' AS note, 2 AS k"
    assert_refused(cluster, table, insert, "note")
    cluster.query(
        f"SET {DB}.schema.autoMerge.enabled = true; {insert}; INSERT INTO t SELECT 3, 'y', 4 AS more"
    )
    assert_rows(cluster, [(1, None, None), (2, "x", None), (3, "y", 4)])


def test_a_merge_that_fails_adds_no_column(cluster, table):
    lay_out(table, [{"k": [1], "v": [1]}])
    source = "(SELECT 1 AS k, 'many' AS v, 2 AS extra) s"
    assert_fails(cluster, table, f"MERGE WITH SCHEMA EVOLUTION INTO t USING {source} {UPSERT}", "many")


def test_columns_are_renamed_and_dropped_without_a_rewrite(cluster, table):
    def assert_mapped_rows(rows):
        # DuckDB reads a mapped partition column as null.
        assert [tuple(row.values()) for row in records(table, by="k")] == rows
        assert cluster.rows("SELECT * FROM t ORDER BY k") == rows

    lay_out(table, [{"k": [1, 2], "v": [10, 20], "w": [5, 6], "p": ["a", "b"]}], partition_by=["p"])
    files = set(live_adds(table))
    for change in ["RENAME COLUMN v TO u", "DROP COLUMN v"]:
        assert_refused(cluster, table, f"ALTER TABLE t {change}", "delta.columnMapping.mode")
    cluster.query(f"""
        ALTER TABLE t SET {MAPPED}; ALTER TABLE t RENAME COLUMN v TO `Unit Price`;
        ALTER TABLE t RENAME COLUMN p TO part; ALTER TABLE t DROP COLUMN w""")
    assert set(live_adds(table)) == files
    assert list(fields(table)) == ["k", "Unit Price", "part"]
    assert_mapped_rows([(1, 10, "a"), (2, 20, "b")])
    assert cluster.rows("SELECT k FROM t WHERE `unit price` = 20 AND part = 'b'") == [(2,)]
    assert cluster.rows("SELECT w FROM t VERSION AS OF 0 WHERE v = 10") == [(5,)]

    # A new column of an old name must not show the old values.
    cluster.query("ALTER TABLE t ADD COLUMNS (w BIGINT, v BIGINT); INSERT INTO t VALUES (3, 30, 'a', 7, 8)")
    rows = [(1, 10, "a", None, None), (2, 20, "b", None, None), (3, 30, "a", 7, 8)]
    assert_mapped_rows(rows)
    cluster.query("OPTIMIZE t")
    assert_mapped_rows(rows)


def test_fields_of_a_struct_are_added_renamed_and_dropped(cluster):
    cluster.query(f"""
        CREATE TABLE t {MAPPED} AS SELECT 1 AS k, named_struct('a', 2, 'b', 3) AS s;
        ALTER TABLE t RENAME COLUMN s.a TO c; ALTER TABLE t DROP COLUMN s.b;
        ALTER TABLE t ADD COLUMN s.b STRING; INSERT INTO t VALUES (4, named_struct('c', 5, 'b', 'x'))""")
    assert_rows(cluster, [(1, 2, None), (4, 5, "x")], "k, s.c, s.b")


def test_a_renamed_column_keeps_its_clustering(cluster):
    cluster.query(f"""
        CREATE TABLE t CLUSTER BY (k) {MAPPED} AS SELECT 1 AS k, 2 AS v;
        ALTER TABLE t RENAME COLUMN k TO id; INSERT INTO t VALUES (3, 4); OPTIMIZE t""")
    assert cluster.query("DESCRIBE DETAIL t")["clusteringColumns"].to_pylist() == [["id"]]
    assert_rows(cluster, [(1, 2), (3, 4)], "id, v")


def test_a_column_that_something_needs_stays(cluster):
    cluster.query(f"""
        CREATE TABLE t (checked INT, input INT, twice INT GENERATED ALWAYS AS (input * 2), part INT)
        PARTITIONED BY (part) {MAPPED};
        ALTER TABLE t ADD CONSTRAINT positive CHECK (checked > 0);
        CREATE TABLE c (sorted INT, v INT) CLUSTER BY (sorted) {MAPPED}""")
    for sql, *words in [
        ("t DROP COLUMN checked", "checked", "positive"),
        ("t RENAME COLUMN checked TO x", "checked", "positive"),
        ("t DROP COLUMN input", "input", "twice"),
        ("t RENAME COLUMN input TO x", "input", "twice"),
        ("t DROP COLUMN part", "part", "partition"),
        ("c DROP COLUMN sorted", "sorted"),
        ("c RENAME COLUMN v TO SORTED", "SORTED"),
        ("c DROP COLUMN missing", "missing"),
    ]:
        assert_refused(cluster, cluster.folder, f"ALTER TABLE {sql}", *words)
    cluster.query("ALTER TABLE t DROP COLUMNS IF EXISTS (twice, missing)")
    assert list(fields(cluster.folder / "t")) == ["checked", "input", "part"]


def test_columns_are_moved_and_commented(cluster, table):
    lay_out(table, [{"k": [1], "v": [2], "w": [3]}])
    cluster.query("""
        ALTER TABLE t ALTER COLUMN w FIRST; ALTER TABLE t ALTER COLUMN k AFTER v;
        ALTER TABLE t ADD COLUMN n INT AFTER w; ALTER TABLE t ALTER COLUMN v COMMENT 'a value';
        COMMENT ON TABLE t IS 'a table'; INSERT INTO t VALUES (4, 5, 6, 7)""")
    assert fields(table)["v"]["metadata"] == {"comment": "a value"}
    assert DeltaTable(table).metadata().description == "a table"
    assert_rows(cluster, [(3, None, 2, 1), (4, 5, 6, 7)])


def test_not_null_is_set_only_if_the_rows_meet_it(cluster, table):
    lay_out(table, [{"k": [1, 2], "v": [5, None]}])
    assert_refused(cluster, table, "ALTER TABLE t ALTER COLUMN v SET NOT NULL", "NOT NULL", "v = NULL")
    cluster.query("ALTER TABLE t ALTER COLUMN k SET NOT NULL")
    assert_fails(cluster, table, "INSERT INTO t VALUES (NULL, 1)", "NOT NULL constraint on k")
    cluster.query("ALTER TABLE t ALTER COLUMN k DROP NOT NULL; INSERT INTO t VALUES (NULL, 1)")
    assert_rows(cluster, [(1, 5), (2, None), (None, 1)])


def test_a_type_is_widened_and_never_narrowed(cluster, table):
    cluster.query("CREATE TABLE t (k INT, v BIGINT); INSERT INTO t VALUES (1, 5000000000)")
    set_properties(cluster, "t", {"enableTypeWidening": True})
    assert_refused(cluster, table, "ALTER TABLE t ALTER COLUMN v TYPE INT", "v", "int")
    cluster.query("ALTER TABLE t ALTER COLUMN k TYPE BIGINT; INSERT INTO t VALUES (6000000000, 2)")
    assert cluster.rows("SELECT v FROM t WHERE k = 1") == [(5 * 10**9,)]
    assert_rows(cluster, [(1, 5 * 10**9), (6 * 10**9, 2)])


@pytest.mark.parametrize(
    ("old", "value", "new", "condition"),
    [
        ("FLOAT", "0.1", "DOUBLE", "v > 0.1000000005"),
        ("DATE", "'2024-01-02'", "TIMESTAMP_NTZ", "v = TIMESTAMP_NTZ '2024-01-02 00:00:00'"),
        ("DECIMAL(4, 1)", "1.5", "DECIMAL(9, 3)", "v = 1.500"),
    ],
)
def test_old_files_are_found_by_their_widened_values(cluster, old, value, new, condition):
    cluster.query(f"""
        CREATE TABLE t (k INT, v {old}) {tblproperties({"enableTypeWidening": True})};
        INSERT INTO t VALUES (1, {value}); ALTER TABLE t ALTER COLUMN v TYPE {new}""")
    assert cluster.rows(f"SELECT k FROM t WHERE {condition}") == [(1,)]


def test_constraints_are_added_and_dropped_by_name(cluster, table):
    lay_out(table, [{"k": [1]}])
    cluster.query("ALTER TABLE t ADD CONSTRAINT Small CHECK (k < 5)")
    assert_refused(cluster, table, "ALTER TABLE t ADD CONSTRAINT small CHECK (k < 9)", "small")
    assert_refused(cluster, table, "ALTER TABLE t DROP CONSTRAINT missing", "missing")
    assert_fails(cluster, table, "INSERT INTO t VALUES (7)", "k < 5", "k = 7")
    cluster.query("ALTER TABLE t DROP CONSTRAINT IF EXISTS missing; ALTER TABLE t DROP CONSTRAINT SMALL")
    cluster.query("INSERT INTO t VALUES (7)")
    assert_rows(cluster, [(1,), (7,)])


def test_a_generated_column_needs_a_repeatable_expression_of_plain_columns(cluster):
    for expression, word in [
        ("missing + 1", "missing"),
        ("random()", "deterministic"),
        ("g + 1", "column g"),
    ]:
        sql = f"CREATE TABLE t (k INT, g DOUBLE GENERATED ALWAYS AS ({expression}))"
        assert_refused(cluster, cluster.folder, sql, word)


@pytest.mark.parametrize(("start", "step"), [(1, 1), (-10, -3)])
def test_identity_values_are_unique_and_on_their_steps(cluster, table, start, step):
    lay_out(cluster.folder / "s", [{"k": range(low, low + 50)} for low in range(0, 200, 50)])
    cluster.query(f"""
        CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY
            (START WITH {start} INCREMENT BY {step}), k BIGINT);
        INSERT INTO t (k) SELECT k FROM s; INSERT INTO t VALUES (DEFAULT, 200)""")
    before = read_back(table)
    cluster.query(f"MERGE INTO t USING (SELECT k + 100 AS k FROM s) s {UPSERT}; OPTIMIZE t")
    after = read_back(table)
    assert before <= after
    assert sorted(k for _, k in after.elements()) == list(range(300))
    counts = {(number - start) / step for number, _ in after}
    assert len(counts) == 300
    assert all(count >= 0 and count.is_integer() for count in counts)
    assert (fields(table)["id"]["metadata"]["delta.identity.highWaterMark"] - start) / step >= max(counts)
    assert_rows(cluster, after)


def test_only_an_identity_by_default_takes_a_value(cluster, table):
    cluster.query(
        "CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY, k INT); INSERT INTO t (k) VALUES (0)"
    )
    for sql in [
        "INSERT INTO t (id, k) VALUES (7, 1)",
        "UPDATE t SET id = 7",
        "MERGE INTO t USING (SELECT 7 AS id, 1 AS k) s ON t.k = s.k WHEN NOT MATCHED THEN INSERT *",
        "CREATE OR REPLACE TABLE t (id STRING GENERATED ALWAYS AS IDENTITY, k INT)",
        "CREATE OR REPLACE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY (INCREMENT BY 0), k INT)",
    ]:
        assert_refused(cluster, table, sql, "id")
    cluster.query("""
        CREATE OR REPLACE TABLE t (id BIGINT GENERATED BY DEFAULT AS IDENTITY, k INT);
        INSERT INTO t VALUES (-7, 1); INSERT INTO t (k) VALUES (2)""")
    assert_rows(cluster, [(-7, 1), (0, 2)], "least(id, 0), k")


def test_two_inserts_at_once_share_no_identity(cluster, other, table):
    cluster.query("CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY, k BIGINT)")
    source = lay_out(cluster.folder / "s", [{"k": [1, 2]}])
    with held(cluster, "INSERT INTO t (k) SELECT k FROM s", next(source.glob("*.parquet"))) as insert:
        other.query("INSERT INTO t (k) VALUES (3), (4)")
    insert.result()
    assert_rows(cluster, [(4, 4)], "count(*), count(DISTINCT id)")


FEED = "SELECT _commit_version, _change_type, k, v FROM table_changes"


@pytest.mark.parametrize("writer", ["weir", "weir with vectors", "delta-rs"])
def test_table_changes_gives_the_feed_that_delta_rs_reads(db, writer):
    table, properties = db.folder / "t", {"delta.enableChangeDataFeed": "true"}
    lay_out(
        table, [{"k": [1, 2, 3, 4], "v": ["a", "a", "a", None]}], partition_by=["v"], configuration=properties
    )
    if writer == "delta-rs":
        DeltaTable(table).update({"v": "'b'"}, predicate="k = 1")
        DeltaTable(table).delete("k = 2")
    else:
        set_properties(db, "t", {"enableDeletionVectors": "vectors" in writer})
        db.query("UPDATE t SET v = 'b' WHERE k = 1; DELETE FROM t WHERE k = 2")
    db.query("INSERT INTO t VALUES (5, 'b'); OPTIMIZE t; DELETE FROM t WHERE v = 'a'")
    feed = pa.table(DeltaTable(table).load_cdf(starting_version=0))
    expected = [(it["_commit_version"], it["_change_type"], it["k"], it["v"]) for it in feed.to_pylist()]
    assert len(expected) == 9
    assert Counter(db.rows(f"{FEED}('t', 0)")) == Counter(expected)
    assert Counter(db.rows(f"{FEED}('{db.schema}.t', 2, 3)")) == Counter(
        it for it in expected if 2 <= it[0] <= 3
    )


def test_table_changes_takes_times(cluster, table):
    lay_out(
        table,
        [{"k": [at], "v": [0]} for at in range(4)],
        configuration={"delta.enableChangeDataFeed": "true"},
    )
    backdate(table, {at: january(2 * at + 1).timestamp() for at in range(4)})
    changes = "table_changes('t', '2024-01-02', '2024-01-06 12:00:00')"
    assert cluster.rows(f"SELECT k, _commit_timestamp FROM {changes} ORDER BY k") == [
        (1, january(3)),
        (2, january(5)),
    ]


def test_table_changes_refuses_versions_without_a_feed(cluster, table):
    lay_out(table, [{"k": [1, 2], "v": [0, 0]}])
    cluster.query("UPDATE t SET v = 1 WHERE k = 1")
    set_properties(cluster, "t", {"enableChangeDataFeed": True})
    cluster.query("DELETE FROM t WHERE k = 2")
    for arguments, word in [("1", "delta.enableChangeDataFeed"), ("9", "9"), ("3, 2", "2")]:
        assert_refused(cluster, table, f"{FEED}('t', {arguments})", word)
    assert cluster.rows(f"{FEED}('t', 2)") == [(3, "delete", 2, 0)]


def test_table_changes_refuses_to_span_a_replaced_definition(cluster, table):
    properties = tblproperties({"enableChangeDataFeed": True})
    cluster.query(f"""
        CREATE TABLE t PARTITIONED BY (v) {properties} AS SELECT 1 AS k, 2 AS v;
        CREATE OR REPLACE TABLE t {properties} AS SELECT 3 AS k, 4 AS v; INSERT INTO t VALUES (5, 6)""")
    assert_refused(cluster, table, f"{FEED}('t', 0)", "version")
    assert cluster.rows(f"{FEED}('t', 2)") == [(2, "insert", 5, 6)]


@pytest.mark.parametrize("vectors", [False, True])
def test_restore_brings_back_the_rows_and_the_definition_and_can_be_undone(cluster, table, vectors):
    properties = tblproperties({"enableDeletionVectors": vectors})
    cluster.query(f"""
        CREATE TABLE t {properties} AS SELECT * FROM (VALUES (1), (2), (3)) AS given(k);
        DELETE FROM t WHERE k = 1; DELETE FROM t WHERE k = 2;
        ALTER TABLE t ADD COLUMN v INT; INSERT INTO t VALUES (4, 4)""")
    [reply] = cluster.query("RESTORE TABLE t TO VERSION AS OF 1").to_pylist()
    assert (reply["num_of_files_after_restore"], reply["num_restored_files"]) == (1, 1)
    assert_rows(cluster, [(2,), (3,)])
    cluster.query("RESTORE t VERSION AS OF 4")
    assert_rows(cluster, [(3, None), (4, 4)])
    cluster.query("RESTORE t TO VERSION AS OF 0")
    assert_rows(cluster, [(1,), (2,), (3,)])
    assert version(table) == 7


def test_restore_goes_back_to_before_column_mapping(cluster, table):
    lay_out(table, [{"k": [1], "v": [2]}])
    cluster.query(f"""
        ALTER TABLE t SET {MAPPED}; ALTER TABLE t RENAME COLUMN v TO w; ALTER TABLE t ADD COLUMN v INT;
        INSERT INTO t VALUES (3, 4, 5); RESTORE t TO VERSION AS OF 0""")
    assert_rows(cluster, [(1, 2)], "k, v")
    cluster.query("RESTORE t TO VERSION AS OF 4")
    assert_rows(cluster, [(1, 2, None), (3, 4, 5)], "k, w, v")


def test_restore_takes_a_time(cluster, table):
    lay_out(table, [{"k": [at]} for at in range(3)])
    backdate(table, {at: january(2 * at + 1).timestamp() for at in range(3)})
    assert_refused(cluster, table, "RESTORE TABLE t TO TIMESTAMP AS OF '2023-12-31'", "2024-01-01")
    cluster.query("RESTORE TABLE t TO TIMESTAMP AS OF '2024-01-04 10:00:00'")
    assert_rows(cluster, [(0,), (1,)])


def test_restore_refuses_a_version_whose_files_are_gone(cluster, table):
    lay_out(table, [{"k": [1, 2]}])
    [file] = live_adds(table)
    cluster.query(f"""
        DELETE FROM t WHERE k = 1;
        SET {DB}.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS""")
    assert_refused(cluster, table, "RESTORE TABLE t TO VERSION AS OF 0", file)
    assert_refused(cluster, table, "RESTORE TABLE t TO VERSION AS OF 99", "99")


def test_restore_gives_no_identity_out_again(cluster, table):
    cluster.query("""
        CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY, k INT);
        INSERT INTO t (k) VALUES (1); INSERT INTO t (k) VALUES (2)""")
    given = read_back(table, "id")
    cluster.query("RESTORE t TO VERSION AS OF 1; INSERT INTO t (k) VALUES (3)")
    assert cluster.rows("SELECT id FROM t WHERE k = 3")[0] not in given


def test_the_feed_of_a_restore_undoes_that_of_a_delete(cluster):
    properties = tblproperties({"enableDeletionVectors": True, "enableChangeDataFeed": True})
    cluster.query(f"""
        CREATE TABLE t {properties} AS SELECT k, 0 AS v FROM (VALUES (1), (2), (3)) AS given(k);
        DELETE FROM t WHERE k = 1; RESTORE t TO VERSION AS OF 0""")
    net = Counter()
    for _, kind, k, _ in cluster.rows(f"{FEED}('t', 2)"):
        net[k] += {"insert": 1, "delete": -1}[kind]
    assert net == Counter([1])


def test_reorg_purges_the_files_with_deleted_rows_and_no_other(cluster, table):
    rows = [(k, k % 3) for k in range(300)]
    lay_out(table, [dict(zip("kp", zip(*rows, strict=True), strict=True))], partition_by=["p"])
    set_properties(cluster, "t", {"enableDeletionVectors": True})
    cluster.query("DELETE FROM t WHERE k < 2")
    for where, partition in [("WHERE p = 1", "1"), ("", "0")]:
        cluster.query(f"REORG TABLE t {where} APPLY (PURGE)")
        [add] = actions(table, "add")
        assert (add["partitionValues"], add["dataChange"]) == ({"p": partition}, False)
        assert pq.read_metadata(table / add["path"]).num_rows == 99
    before = version(table)
    cluster.query("REORG TABLE t APPLY (PURGE)")
    assert version(table) == before
    assert_rows(cluster, rows[2:])


def test_reorg_purges_a_dropped_column(cluster, table):
    cluster.query(f"CREATE TABLE t {MAPPED} AS SELECT 1 AS k, 'private' AS v; ALTER TABLE t DROP COLUMN v")
    cluster.query("REORG TABLE t APPLY (PURGE)")
    assert [pq.read_metadata(table / path).num_columns for path in live_adds(table)] == [1]
    assert_rows(cluster, [(1,)])


def test_a_folder_of_parquet_is_converted_in_place(cluster, table):
    table.mkdir()
    for low in range(0, 30, 10):
        pq.write_table(pa.table({"k": range(low, low + 10)}), table / f"part {low}.parquet")
    (table / "_SUCCESS").touch()
    for _ in range(2):
        cluster.query(f"CONVERT TO DELTA parquet.`{table}`")
    assert (version(table), len(list(table.glob("*.parquet")))) == (0, 3)
    assert_rows(cluster, [(k,) for k in range(30)])
    with watch_opens([table]) as opened:
        cluster.query("DELETE FROM t WHERE k = 15")
    assert [file.name for file in opened] == ["part 10.parquet"]


def test_a_partitioned_folder_is_converted_by_its_declared_columns(cluster, table):
    rows = [(1, date(2024, 1, 1), "a/b c"), (2, date(2024, 1, 2), None)]
    columns = dict(zip(["k", "day", "p"], zip(*rows, strict=True), strict=True))
    pq.write_to_dataset(pa.table(columns), table, partition_cols=["day", "p"])
    convert = f"CONVERT TO DELTA parquet.`{table}`"
    assert_refused(cluster, table, convert, "day")
    assert_refused(cluster, table, f"{convert} PARTITIONED BY (day INT, p STRING)", "day", "2024-01-0")
    cluster.query(f"{convert} PARTITIONED BY (day DATE, p STRING)")
    assert_rows(cluster, rows)


def test_converted_files_may_differ_in_columns_but_not_in_types(cluster, table):
    table.mkdir()
    pq.write_table(pa.table({"k": [1]}), table / "a.parquet")
    pq.write_table(pa.table({"k": [2], "amount": [5]}), table / "b.parquet")
    pq.write_table(pa.table({"k": [3], "amount": ["five"]}), table / "c.parquet")
    assert_refused(cluster, table, f"CONVERT TO DELTA parquet.`{table}`", "amount")
    (table / "c.parquet").unlink()
    cluster.query(f"CONVERT TO DELTA parquet.`{table}`")
    assert_rows(cluster, [(1, None), (2, 5)])


@pytest.mark.parametrize(
    ("properties", "oldest"),
    [({}, 3), ({"logRetentionDuration": "interval 60 days"}, 0), ({"enableExpiredLogCleanup": False}, 0)],
)
def test_a_checkpoint_cleans_the_log_up_to_the_last_expired_checkpoint(cluster, table, properties, oldest):
    cluster.query(f"CREATE TABLE t (k INT) {tblproperties(properties | {'checkpointInterval': 3})}")
    cluster.query("; ".join(f"INSERT INTO t VALUES ({k})" for k in range(1, 6)))
    backdate(table, {at: time.time() - 40 * DAY + at for at in range(5)})
    cluster.query("INSERT INTO t VALUES (6)")
    assert int(commit_files(table)[0].stem) == oldest
    assert cluster.value("SELECT count(*) FROM t VERSION AS OF 5") == 5
    assert cluster.query("DESCRIBE HISTORY t")["version"].to_pylist() == list(range(6, oldest - 1, -1))
    if oldest:
        with refusal("version 1"):
            cluster.query("SELECT * FROM t VERSION AS OF 1")
    assert_rows(cluster, [(k,) for k in range(1, 7)])


def test_history_has_the_columns_and_metrics_of_spark(cluster):
    cluster.query(f"""
        CREATE TABLE t AS SELECT k, 0 AS v FROM (VALUES (1), (2), (3), (4)) AS given(k);
        UPDATE t SET v = 1 WHERE k = 1; DELETE FROM t WHERE k = 2;
        MERGE INTO t USING (VALUES (3, 1), (5, 1)) AS s(k, v) {UPSERT};
        OPTIMIZE t; RESTORE t TO VERSION AS OF 0""")
    history = cluster.query("DESCRIBE HISTORY t").sort_by("version")
    assert " ".join(history.column_names) == (
        "version timestamp userId userName operation operationParameters job notebook clusterId "
        "readVersion isolationLevel isBlindAppend operationMetrics userMetadata engineInfo"
    )
    assert history["readVersion"].to_pylist() == [None, 0, 1, 2, 3, 4]
    expected = {
        "CREATE TABLE AS SELECT": {"numFiles": 1, "numOutputRows": 4},
        "UPDATE": {"numUpdatedRows": 1, "numCopiedRows": 3, "numAddedFiles": 1, "numRemovedFiles": 1},
        "DELETE": {"numDeletedRows": 1, "numCopiedRows": 3, "numAddedFiles": 1, "numRemovedFiles": 1},
        "MERGE": {
            "numSourceRows": 2,
            "numOutputRows": 4,
            "numTargetRowsUpdated": 1,
            "numTargetRowsInserted": 1,
            "numTargetRowsDeleted": 0,
            "numTargetRowsCopied": 2,
            "numTargetFilesAdded": 2,
            "numTargetFilesRemoved": 1,
        },
        "OPTIMIZE": {"numAddedFiles": 1, "numRemovedFiles": 2},
        "RESTORE": {"numRestoredFiles": 1, "numRemovedFiles": 1, "numOfFilesAfterRestore": 1},
    }
    assert history["operation"].to_pylist() == list(expected)
    metrics = [{name: int(value) for name, value in each} for each in history["operationMetrics"].to_pylist()]
    assert [
        {name: found.get(name) for name in wanted}
        for found, wanted in zip(metrics, expected.values(), strict=True)
    ] == list(expected.values())
