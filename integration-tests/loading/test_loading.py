"""`read_parquet`, `read_csv` and `read_json`."""

import csv
import json
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.checks.duck import read_back
from harness.checks.refusals import refusal
from harness.tables.delta_rs import lay_out
from harness.tables.plain_files import FORMATS, as_csv, load, save, save_rows

ROWS = [
    {"id": 1, "Full Name": 'Zoë "Z", the 1st; café', "price": 1.5, "day": date(2024, 2, 29), "paid": True},
    {"id": 2, "Full Name": "two\nlines", "price": -20.0, "day": None, "paid": False},
    {"id": 3, "Full Name": None, "price": None, "day": date(1999, 12, 31), "paid": None},
]


@pytest.mark.parametrize("form", FORMATS)
def test_a_file_a_folder_and_a_glob(embedded, form):
    folder = embedded.folder / "landing zone"
    for key, name in enumerate(["a1", "a2", "b1", "deep/a3", "_staging/a4", ".a5"]):
        save_rows(folder / f"{name}.{form}", [{"k": key}])
    save(folder / "_SUCCESS", "")
    for path, keys in {
        f"a2.{form}": [1],
        "": [0, 1, 2, 3],
        "a*": [0, 1],
        "?1.*": [0, 2],
        "**/a*": [0, 1, 3],
    }.items():
        assert (
            embedded.query(f"SELECT k FROM read_{form}('{folder}/{path}') ORDER BY k")["k"].to_pylist()
            == keys
        )
    with refusal("no file", "z*"):
        embedded.query(f"SELECT * FROM read_{form}('{folder}/z*')")


@pytest.mark.parametrize("form", FORMATS)
def test_files_are_the_source_of_any_write(db, form):
    for name, keys in {"old": [1, 2], "new": [2, 3]}.items():
        save_rows(db.folder / f"{name}.{form}", [{"K": key, "v": name} for key in keys])
    old, new = (f"read_{form}('{db.folder}/{name}.{form}')" for name in ["old", "new"])
    db.query(f"CREATE TABLE t PARTITIONED BY (v) AS SELECT * FROM {new}")
    db.query(f"INSERT OVERWRITE t SELECT * FROM {old}")
    db.query(
        f"MERGE INTO t USING {new} s ON t.k = s.k "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    assert read_back(db.folder / "t") == {(1, "old"): 1, (2, "new"): 1, (3, "new"): 1}
    db.query(f"DELETE FROM t WHERE k IN (SELECT k FROM {old})")
    assert db.rows(f"SELECT k, t.v FROM t JOIN {new} s USING (k)") == [(3, "new")]


@pytest.mark.parametrize("form", FORMATS)
def test_the_columns_of_several_files_are_joined_by_name(embedded, form):
    save_rows(embedded.folder / f"in/1.{form}", [{"k": 1, "a": "x"}])
    save_rows(embedded.folder / f"in/2.{form}", [{"b": "y", "k": 2}])
    rows = embedded.rows(f"SELECT k, a, b FROM read_{form}('{embedded.folder}/in') ORDER BY k")
    assert rows == [(1, "x", None), (2, None, "y")]


def test_the_folder_of_a_delta_table_is_not_read_as_plain_files(embedded):
    table = lay_out(embedded.folder / "t", [{"k": [1]}])
    with refusal("is a Delta table"):
        embedded.query(f"SELECT * FROM read_parquet('{table}')")


def test_int96_timestamps_keep_their_year(db):
    moments = [datetime(1, 1, 2), datetime(9999, 12, 31)]
    pq.write_table(pa.table({"at": moments}), db.folder / "in.parquet", use_deprecated_int96_timestamps=True)
    db.query(f"CREATE TABLE t AS SELECT * FROM read_parquet('{db.folder}/in.parquet')")
    assert [at.replace(tzinfo=None) for (at,) in db.rows("SELECT at FROM t ORDER BY at")] == moments


SAVED = {
    "clean": as_csv(ROWS),
    "byte-order mark": as_csv(ROWS, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "utf-16": as_csv(ROWS, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "crlf": as_csv(ROWS, lineterminator="\r\n"),
    "cr": as_csv(ROWS, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "semicolons": as_csv(ROWS, delimiter=";"),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "pipes": as_csv(ROWS, delimiter="|"),
    "empty rows": "\n,,,,\n" + as_csv(ROWS).replace("\n3,", "\n\n,,,,\n3,") + ",,,,\n\n",
    "empty columns": as_csv(ROWS, lineterminator=",,\n"),
    "no last newline": as_csv(ROWS).rstrip(),
    "capitals": as_csv(ROWS).replace("True", "TRUE"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_as_a_spreadsheet_saves_it_loads_like_a_clean_one(embedded, form):
    assert load(embedded, SAVED[form]) == pa.Table.from_pylist(ROWS)


# The content, the line and the option that the message names, and that option with a value.
UNCLEAR = {
    "title": ("Sales in 2024\n" + as_csv(ROWS), 2, "skip_rows => 1"),
    "title with empty cells": ("Sales in 2024,,,,\n,,,,\n" + as_csv(ROWS), 3, "skip_rows => 1"),
    "title over semicolons": (
        "Sales, north\r\n\r\n" + as_csv(ROWS, delimiter=";", lineterminator="\r\n"),
        3,
        "skip_rows => 1",
    ),
    "windows-1252": (as_csv(ROWS).encode("cp1252"), 2, "encoding => 'windows-1252'"),
}


@pytest.mark.parametrize("form", UNCLEAR)
def test_an_unclear_csv_gets_its_file_its_line_and_the_option_that_loads_it(embedded, form):
    content, line, option = UNCLEAR[form]
    with refusal("in.csv", f"line {line} ", option):
        load(embedded, content)
    assert load(embedded, content, option).to_pylist() == ROWS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,b\n1,2\n3\n", ["line 3 ", "1 fields"]),
        ("a,b\r\n1,2\r\n\r\n3,4,5\r\n", ["line 4 ", "3 fields"]),
        ('a,b\n1,"open\n2,x\n', ["line 2 ", "never closed"]),
        ("a,b;c\n1,2;3\n", ["delimiter"]),
        ("a,A\n1,2\n", ["line 1 ", "two columns"]),
    ],
    ids=["short", "long", "quote", "delimiter", "names"],
)
def test_a_malformed_csv_is_refused(embedded, content, words):
    with refusal("in.csv", *words):
        load(embedded, content)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        (["1,5", "2"], ["1,5", "2"]),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"]),
        (["1", "2.5e3"], [1.0, 2500.0]),
        (["1"] * 20_000 + ["n/a"], ["1"] * 20_000 + ["n/a"]),
        (
            ["2024-01-02", "2024-01-02T03:00:00+01:00"],
            [datetime(2024, 1, 2, hour, tzinfo=UTC) for hour in [0, 2]],
        ),
    ],
    ids=["zeros", "long", "long and fraction", "comma", "slashes", "numbers", "late text", "times"],
)
def test_a_column_gets_a_type_that_loses_nothing(embedded, texts, values):
    assert (
        load(embedded, as_csv([{"k": 1, "v": text} for text in texts], delimiter=";"))["v"].to_pylist()
        == values
    )


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("1,2\n", "header => false", [{"_c0": 1, "_c1": 2}]),
        ("a,b\n1,\n", "infer_types => false", [{"a": "1", "b": None}]),
        ("a,b\nNA,1\n2,NA\n", "null_value => 'NA'", [{"a": None, "b": 1}, {"a": 2, "b": None}]),
        ("a,b\tc\n1,2\t3\n", r"delimiter => '\t'", [{"a,b": "1,2", "c": 3}]),
        ("a,b\n~x,!~y~,1\n", "quote => '~', escape => '!'", [{"a": "x,~y", "b": 1}]),
        ("a,b\n", "", []),
    ],
)
def test_csv_options(embedded, content, options, rows):
    assert load(embedded, content, options).to_pylist() == rows


def test_an_unknown_option_is_refused_with_the_known_ones(embedded):
    with refusal("no option separator", "delimiter"):
        load(embedded, "a\n1\n", "separator => ';'")


OBJECTS = [
    {"id": 1, "Size": 1.5, "tags": ["a", None], "owner": {"Name": "é", "age": None}},
    {"id": 2, "Size": 2, "tags": None, "owner": {"Name": None, "age": 3}},
]


@pytest.mark.parametrize(
    "content",
    [
        "\r\n\r\n".join(map(json.dumps, OBJECTS)).encode("utf-8-sig"),
        json.dumps(OBJECTS, indent=2, ensure_ascii=False),
        "".join(json.dumps(it, indent=2) for it in OBJECTS).encode("utf-16"),
    ],
    ids=["lines", "array", "indented"],
)
def test_json_in_lines_or_in_an_array(embedded, content):
    rows = load(embedded, content, form="json")
    assert rows.to_pylist() == OBJECTS


def test_json_values_of_several_types_and_long_numbers_become_text(embedded):
    rows = load(embedded, '{"a": 1, "b": 12345678901234567891}\n{"a": "x", "b": 1}', form="json")
    assert rows.to_pydict() == {"a": ["1", "x"], "b": ["12345678901234567891", "1"]}


@pytest.mark.parametrize(
    ("content", "words"), [('{"a": 1}\n{"a": }\n', "line 2"), ('[{"a": 1}, 2]', "not an object")]
)
def test_malformed_json_is_refused(embedded, content, words):
    with refusal("in.json", words):
        load(embedded, content, form="json")
