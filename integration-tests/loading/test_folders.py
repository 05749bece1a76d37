"""Which files a path names, the columns that their folders give, and where each row came from."""

from datetime import date

import pytest

from harness.checks.duck import assert_rows
from harness.checks.refusals import refusal
from harness.checks.scan_reports import scans_in
from harness.tables.delta_rs import lay_out, live_files
from harness.tables.plain_files import FORMATS, save, save_rows

DAYS = [date(2025, 1, 1), date(2025, 1, 2)]


def dated(db, form):
    for key, day in enumerate(DAYS):
        save_rows(db.folder / f"in/day={day}/city=New%20York/f.{form}", [{"k": key}])
    save_rows(db.folder / f"in/day=__HIVE_DEFAULT_PARTITION__/f.{form}", [{"k": 2}])
    return db.folder / "in"


@pytest.mark.parametrize("form", FORMATS)
def test_folders_are_columns_that_skip_files(db, form):
    files = f"read_files('{dated(db, form)}')"
    rows = [(0, DAYS[0], "New York"), (1, DAYS[1], "New York"), (2, None, None)]
    assert db.rows(f"SELECT * FROM {files} ORDER BY k") == rows
    [(_, scan)] = scans_in(db.query(f"EXPLAIN ANALYZE SELECT k FROM {files} WHERE day = '{DAYS[1]}'"))
    assert scan["files_read"] == 1


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("source", ["'{}'", "'{}/day=2025-01-02'", "'{}/day=*'", "(SELECT * FROM '{}')"])
def test_copy_into_takes_the_folders_that_its_table_has(embedded, form, source):
    header = "FORMAT_OPTIONS ('header' = 'true')" * (form == "csv")
    embedded.query("CREATE TABLE t (day DATE, k INT)")
    embedded.query(f"COPY INTO t FROM {source.format(dated(embedded, form))} FILEFORMAT = {form} {header}")
    assert_rows(embedded, [(DAYS[1], 1)] if "02" in source else [(DAYS[0], 0), (DAYS[1], 1), (None, 2)])


@pytest.mark.parametrize(("content", "day"), [("1,x\n", DAYS[0]), ("1,2025-01-02,x\n", DAYS[1])])
def test_a_file_without_a_header_leaves_to_its_folder_what_it_lacks(embedded, content, day):
    save(embedded.folder / f"in/day={DAYS[0]}/f.csv", content)
    embedded.query("CREATE TABLE t (k INT, day DATE, v STRING)")
    embedded.query(f"COPY INTO t FROM '{embedded.folder}/in' FILEFORMAT = CSV")
    assert_rows(embedded, [(1, day, "x")])


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("options", ["", ", schema => 'k INT, v STRING'"])
def test_a_column_that_a_file_has_is_its_own(embedded, form, options):
    for at, (folder, own) in enumerate([("v=a", {"v": "file"}), ("v=b", {}), (".", {"v": "top"})]):
        save_rows(embedded.folder / f"in/{folder}/f.{form}", [{"k": at} | own])
    sql = f"SELECT k, v FROM read_{form}('{embedded.folder}/in'{options}) WHERE _metadata.file_size > 0"
    assert sorted(embedded.rows(sql)) == [(0, "file"), (1, "b"), (2, "top")]


@pytest.mark.parametrize(("content", "value"), [("1,own\n", "own"), ("1\n", "folder")])
def test_a_schema_may_name_a_folder_beside_a_file_without_a_header(embedded, content, value):
    save(embedded.folder / "in/v=folder/f.csv", content)
    options = "header => false, schema => 'k STRING, v STRING'"
    assert embedded.rows(f"FROM read_csv('{embedded.folder}/in', {options})") == [("1", value)]


def test_a_name_that_looks_like_a_pattern_is_that_file(embedded):
    for key, name in enumerate(["r[1].json", "r1.json"]):
        save_rows(embedded.folder / "in" / name, [{"k": key}])
    embedded.query("CREATE TABLE t (k INT)")
    embedded.query(f"COPY INTO t FROM '{embedded.folder}/in' FILEFORMAT = JSON FILES = ('r[1].json')")
    assert_rows(embedded, [(0,)])


@pytest.mark.parametrize(
    ("path", "options", "keys"),
    [
        ("", "", [0, 1, 2, 3]),
        ("", ", pathGlobFilter => 'a*'", [0, 2, 3]),
        ("", ", recursiveFileLookup => false", [0, 1, 3]),
        ("", ", modifiedBefore => '2999-01-01'", [0, 1, 2, 3]),
        ("*", "", [0, 1, 3]),
        ("ol*", "", [2]),
        ("{a,old/a}.csv", "", [0, 2]),
        ("[^a].csv", "", [1]),
    ],
)
def test_patterns_and_filters(embedded, path, options, keys):
    for key, name in enumerate(["a", "b", "old/a", "n=1/a"]):
        save_rows(embedded.folder / f"in/{name}.csv", [{"k": key}])
    sql = f"SELECT k FROM read_csv('{embedded.folder}/in/{path}'{options}) ORDER BY k"
    assert embedded.query(sql)["k"].to_pylist() == keys


def test_a_table_within_a_folder_is_not_read_as_plain_files(embedded):
    lay_out(embedded.folder / "in/t", [{"k": [1]}])
    with refusal("Delta table", "in/t"):
        embedded.query(f"SELECT * FROM read_parquet('{embedded.folder}/in')")


@pytest.mark.parametrize(
    "source",
    [
        "'file://{}?sv=1&sig=hunter2'",
        "'file://{}/f.csv?sig=hunter2'",
        "'file://{}' WITH (CREDENTIAL (AZURE_SAS_TOKEN = 'hunter2'))",
    ],
)
def test_a_secret_in_a_source_is_refused_and_not_shown(embedded, source):
    embedded.query("CREATE TABLE t (k INT)")
    with pytest.raises(Exception, match="in the environment") as error:
        embedded.query(f"COPY INTO t FROM {source.format(embedded.folder)} FILEFORMAT = CSV")
    shown = [error.value, embedded.rows("SELECT * FROM system.queries"), embedded.deployment.log("server")]
    assert "COPY INTO" in str(shown)
    assert "hunter2" not in str(shown)


@pytest.mark.parametrize("form", FORMATS)
def test_a_row_knows_its_file(db, form):
    file = save_rows(db.folder / f"in/a b.{form}", [{"k": 1}])
    files = f"read_{form}('{file.parent}')"
    (row,) = db.query(f"SELECT *, _metadata.*, input_file_name() AS named FROM {files}").to_pylist()
    assert row.pop("file_modification_time").timestamp() == pytest.approx(file.stat().st_mtime, abs=0.002)
    size = file.stat().st_size
    assert row == {
        "k": 1,
        "file_path": file.as_uri(),
        "file_name": file.name,
        "file_size": size,
        "file_block_start": 0,
        "file_block_length": size,
        "named": file.as_uri(),
    } | ({"row_index": 0} if form == "parquet" else {})


def test_a_row_of_a_table_knows_its_file_and_its_place(db):
    table = lay_out(db.folder / "t", [{"k": [0, 1, 2]}, {"k": [3]}])
    db.query("ALTER TABLE t SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
    names = {file.name for file in live_files(table)}
    db.query("DELETE FROM t WHERE k = 1; CREATE TABLE own AS SELECT 2 AS k, 'mine' AS _metadata")
    assert db.rows("SELECT k, _metadata.row_index FROM t ORDER BY k") == [(0, 0), (2, 2), (3, 0)]
    assert {name for (name,) in db.rows("SELECT DISTINCT _metadata.file_name FROM t")} == names
    assert db.rows("SELECT count(*) FROM t GROUP BY input_file_name() ORDER BY 1") == [(1,), (2,)]
    assert db.rows("SELECT * FROM t WHERE _metadata.row_index = 2") == [(2,)]
    assert db.rows("SELECT t.*, _metadata, t._metadata.row_index FROM t JOIN own USING (k)") == [
        (2, "mine", 2)
    ]
    assert db.rows("SELECT * FROM t a JOIN t b ON a._metadata.row_index = b.k AND b.k > 0") == [(2, 2)]
    with refusal("several tables"):
        db.query("SELECT input_file_name() FROM t, own")
