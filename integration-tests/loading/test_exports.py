"""`COPY .. TO` and `INSERT OVERWRITE DIRECTORY`, read back by other engines."""

import json
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow.parquet as pq
import pytest

from harness.checks.refusals import refusal
from harness.tables.delta_rs import lay_out
from harness.tables.folders import all_files
from harness.tables.plain_files import FORMATS, save

TEXTS = ["", None, 'a "b", c', "two\nlines", "C:\\x,\\", " padded ", "é"]
ROWS = [(at, TEXTS[at % len(TEXTS)]) for at in range(70)]


@pytest.fixture
def source(db):
    lay_out(
        db.folder / "t",
        [{"k": [k for k, _ in part], "v": [v for _, v in part]} for part in [ROWS[:30], ROWS[30:]]],
    )
    return db


def read(form, path):
    options = ", allow_quoted_nulls = false, escape = '\"'" * (form == "csv")
    return duckdb.sql(f"SELECT k, v FROM read_{form}('{path}'{options})").fetchall()


@pytest.mark.parametrize("form", FORMATS)
def test_a_path_with_an_ending_is_one_file(source, form):
    file = source.folder / f"out/all.{form}"
    assert source.value(f"COPY t TO '{file}'") == len(ROWS)
    assert Counter(read(form, file)) == Counter(ROWS)
    source.query(f"COPY (SELECT * FROM t ORDER BY k DESC) TO '{file}' (FORMAT {form})")
    assert read(form, file) == ROWS[::-1]
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("form", FORMATS)
def test_a_folder_has_only_the_latest_export(source, form):
    out = source.folder / "out"
    source.query(f"COPY (SELECT *, k % 3 AS part FROM t) TO '{out}' (FORMAT {form}, PARTITION_BY (part))")
    assert Counter(read(form, out / "part=1/part-*")) == Counter(ROWS[1::3])
    assert source.value(f"SELECT count(*) FROM read_{form}('{out}') WHERE part = k % 3") == len(ROWS)
    source.query(f"COPY t TO '{out}' (FORMAT {form}, COMPRESSION gzip)")
    assert Counter(read(form, out / "part-*")) == Counter(ROWS)
    assert {it.name for it in out.iterdir() if not it.name.startswith("part-")} == {"_SUCCESS"}


@pytest.mark.parametrize("form", FORMATS)
def test_spark_reads_a_directory_with_its_own_defaults(embedded, spark, form):
    out, moment = embedded.folder / "out", datetime(2025, 1, 2, 3, 4, 5, 678901, UTC)
    save(out / "stale.txt", "x")
    values = f"1 AS k, 'a \\\"b\\\", C:\\\\x' AS v, 1.50 AS d, TIMESTAMP '{moment}' AS t, NULL AS n"
    embedded.query(f"INSERT OVERWRITE DIRECTORY '{out}' USING {form} SELECT {values}")
    schema = "k INT, v STRING, d DECIMAL(3, 2), t TIMESTAMP, n STRING"
    found = (
        spark.session.read.load(str(out), form, schema)
        .selectExpr("k", "v", "d", "unix_micros(t)", "n")
        .collect()
    )
    expected = (1, 'a "b", C:\\x', Decimal("1.5"), round(moment.timestamp() * 1e6), None)
    assert list(map(tuple, found)) == [expected]
    files = f"read_{form}('{out}', schema => '{schema}'{', header => false' * (form == 'csv')})"
    assert embedded.rows(f"SELECT k, v, d, unix_micros(t), n FROM {files}") == [expected]


def test_no_rows_still_give_the_columns(source):
    for name in ["none.parquet", "none.csv"]:
        source.query(f"COPY (SELECT * FROM t WHERE k < 0) TO '{source.folder}/{name}'")
    assert pq.read_table(source.folder / "none.parquet").to_pydict() == {"k": [], "v": []}
    assert (source.folder / "none.csv").read_text() == "k,v\n"


def test_options_and_nested_values(embedded):
    file, query = embedded.folder / "out.csv", "SELECT array(1, NULL) AS l, NULL AS n, DATE '2025-01-02' AS d"
    embedded.query(f"COPY ({query}) TO '{file}' (HEADER false, DELIMITER ';', NULL 'NA', dateFormat 'd.M.y')")
    assert file.read_text() == '"[1,null]";NA;2.1.2025\n'
    embedded.query(f"COPY ({query}) TO '{file}' (FORMAT JSON)")
    assert json.loads(file.read_text()) == {"l": [1, None], "n": None, "d": "2025-01-02"}
    with refusal("no option colour"):
        embedded.query(f"COPY ({query}) TO '{file}' (colour red)")


@pytest.mark.parametrize("name", ["out", "out/all.csv"])
def test_a_failed_export_leaves_what_was_there(source, name):
    out = source.folder / "out"
    source.query(f"COPY t TO '{source.folder}/{name}'")
    before = {file: file.read_bytes() for file in out.rglob("*")}
    with refusal("late"):
        source.query(
            f"COPY (SELECT if(k = 69, raise_error('late'), v) AS v FROM t) TO '{source.folder}/{name}'"
        )
    shown = [file for file in out.iterdir() if not file.name.startswith("_weir_export")]
    assert {file: file.read_bytes() for file in shown} == before


@pytest.mark.parametrize(
    "path", ["t", "t/sub", "t/x.parquet", "t/_delta_log", ".", "..", "_weir/x", "link/sub", "holder"]
)
@pytest.mark.parametrize(
    "sql", ["COPY t TO '{}' (FORMAT CSV, OVERWRITE)", "INSERT OVERWRITE DIRECTORY '{}' USING CSV SELECT 1"]
)
def test_no_table_is_overwritten(embedded, path, sql):
    table = lay_out(embedded.folder / "t", [{"k": [1]}])
    (embedded.folder / "link").symlink_to(table)
    (embedded.folder / "holder").mkdir()
    (embedded.folder / "holder/link").symlink_to(table)
    before = all_files(table)
    with refusal(str(embedded.folder.parent)):
        embedded.query(sql.format(embedded.folder / path))
    assert all_files(table) == before


def test_copy_deletes_other_files_only_when_told_to(embedded):
    notes = save(embedded.folder / "out/notes.txt", "mine")
    with refusal("OVERWRITE"):
        embedded.query(f"COPY (SELECT 1 AS k) TO '{notes.parent}'")
    assert notes.exists()
    embedded.query(f"COPY (SELECT 1 AS k) TO '{notes.parent}' (OVERWRITE)")
    assert pq.read_table(notes.parent).to_pylist() == [{"k": 1}]


def test_an_export_stays_within_the_allowed_paths(embedded, tmp_path):
    with refusal("--allow-path"):
        embedded.query(f"COPY (SELECT 1 AS k) TO '{tmp_path}/out.csv'")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["x.csv", "x.tsv", "x.csv.bz2", "X.JSON.GZ", "x.json.zstd"])
def test_a_file_is_what_its_name_says(embedded, name):
    embedded.query(f"COPY (VALUES ('a|b'), ('c|d')) TO '{embedded.folder}/{name}'")
    assert embedded.rows(f"FROM read_files('{embedded.folder}/{name}')") == [("a|b",), ("c|d",)]
    with refusal("FORMAT"):
        embedded.query(f"COPY (SELECT 1) TO '{embedded.folder}/x.xlsx'")


def test_an_export_within_a_folder_is_not_the_folders(embedded):
    embedded.query(f"COPY (SELECT 1 AS k) TO '{embedded.folder}/out/daily'")
    with refusal("OVERWRITE"):
        embedded.query(f"COPY (SELECT 2 AS k) TO '{embedded.folder}/out'")


def test_an_offset_keeps_its_seconds(embedded):
    file = embedded.folder / "out.csv"
    embedded.query(f"SET TIME ZONE 'Africa/Monrovia'; COPY (SELECT timestamp_seconds(0) AS t) TO '{file}'")
    assert datetime.fromisoformat(file.read_text().split()[1]).timestamp() == 0
