"""CSV, JSON and text as other programs write them, whole and in pieces."""

import bz2
import csv
import gzip
import json
import math
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import pandas as pd
import pyarrow as pa
import pytest

from harness.checks.refusals import refusal
from harness.tables.plain_files import as_csv, load, save

PIECES = "SET spark.sql.files.maxPartitionBytes"
TRICKY = [
    '5" disk',
    "a,b",
    'say "hi"',
    "two\nlines",
    "3,x\n4,y",
    "C:\\data",
    "C:\\data,\\",
    '",',
    "é😀",
    "a\r\nb",
]


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        (r'"5\" disk"', ['5" disk']),
        (r'"5"" disk"', ['5" disk']),
        (r'"C:\data"', ["C:\\data"]),
        (r'"C:\data\"|"\\host\share"', ["C:\\data\\", r"\\host\share"]),
        (r'"5\" disk"|"a ""b"""|"C:\data"', ['5" disk', 'a "b"', "C:\\data"]),
        (r'"x\""|",y"', ['x"', ",y"]),
        ('5" disk|"a" ', ['5" disk', "a"]),
    ],
)
def test_quotes_are_escaped_in_either_way(embedded, fields, values):
    content = "k,v\n" + "".join(f"1,{field}\n" for field in fields.split("|"))
    assert load(embedded, content)["v"].to_pylist() == values


@pytest.mark.parametrize("field", ['"5" disk', '"5" disk"', '"a"b"c"'])
def test_text_after_a_closing_quote_is_refused(embedded, field):
    with refusal("in.csv", "line 3 ", "after a closing quote"):
        load(embedded, f"k,v\n1,x\n2,{field}\n")


@pytest.mark.parametrize("form", ["csv", "json"])
def test_what_spark_writes_is_read_as_it_was(embedded, spark, form):
    values = [*TRICKY, "C:\\a,b"]
    rows = spark.session.createDataFrame(list(enumerate(values)), "k long, v string")
    rows.write.options(header=True, maxRecordsPerFile=1).format(form).save(str(embedded.folder / "out"))
    assert embedded.rows(f"SELECT k, v FROM read_{form}('{embedded.folder}/out') ORDER BY k") == list(
        enumerate(values)
    )


def drawn_file(random):
    rows = [{"k": at, "v": random.choice(TRICKY), "w": random.choice(["x", "y\n" * 20])} for at in range(200)]
    form, ending = random.choice(["csv", "csv", "json"]), random.choice(["\n", "\r\n"])
    if form == "csv":
        text = as_csv(rows, lineterminator=ending, quoting=random.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
    else:
        text = ending.join(
            json.dumps(row, indent=random.choice([None, 0]), ensure_ascii=False) for row in rows
        )
    return form, text.encode(random.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])), rows


@pytest.mark.parametrize("seed", range(6))
def test_a_file_in_pieces_has_each_row_once(db, seed):
    random = Random(seed)
    form, content, rows = drawn_file(random)
    db.query(f"{PIECES} = {random.choice([100, 700, 3000])}")
    assert sorted(load(db, content, form=form).to_pylist(), key=lambda it: it["k"]) == rows
    assert db.value(f"SELECT count(*) FROM read_{form}('{db.folder}/in.{form}')") == len(rows)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_large_file_is_shared_out_and_its_lines_are_counted(db, form):
    rows = [{"k": at, "v": f"two\nlines, {at:090}"} for at in range(60_000)]
    text = as_csv(rows) if form == "csv" else "".join(json.dumps(row) + "\n" for row in rows)
    file = save(db.folder / f"in.{form}", text)
    db.query(f"{PIECES} = 1m; SET weir.task.partitions = 4")
    sums = f"SELECT count(DISTINCT k), sum(length(v)) FROM read_{form}('{file}', schemaHints => 'k INT')"
    assert db.rows(sums) == [(len(rows), sum(len(row["v"]) for row in rows))]

    for last, word in (
        [("x,y\n", "field k"), ("1\n", "1 fields")]
        if form == "csv"
        else [('{"k": "x"}', "field k"), ("{", "not JSON")]
    ):
        save(file, text + last)
        with refusal(file.name, f"line {len(text.splitlines()) + 1} ", word):
            db.query(sums)


COMPRESSIONS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("ending", COMPRESSIONS)
def test_a_compressed_file_is_read_to_its_end_or_not_at_all(db, ending):
    parts = [b"k\n1\n", "".join(f"{at}\n" for at in range(2, 5000)).encode()]
    content = b"".join(map(COMPRESSIONS[ending], parts))
    file = save(db.folder / f"in.csv.{ending}", content)
    assert db.value(f"SELECT sum(k) FROM read_files('{file}')") == sum(range(5000))
    save(file, content[:-20])
    with refusal(file.name, "cannot be unpacked"):
        db.query(f"SELECT sum(k) FROM read_files('{file}')")


def test_the_index_of_pandas_and_the_separator_of_excel(embedded):
    frame = pd.DataFrame({"a": [1.5, None], "b": ["x", "y"]})
    assert load(embedded, frame.to_csv()).to_pydict() == {"_c0": [0, 1], "a": [1.5, None], "b": ["x", "y"]}
    assert load(embedded, frame["a"].to_csv(index=False)).to_pydict() == {"a": [1.5, None]}
    for options in ["", "skip_rows => 1"]:
        assert load(embedded, "sep=;\r\na,b;c\r\n1,5;2\r\n", options).to_pylist() == [{"a,b": "1,5", "c": 2}]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        ([r'"\ud842\udfb7"'], ["\U00020bb7"]),
        (["null", "null"], [None, None]),
        (["[]", "null"], [[], None]),
        (["[]", "[1]"], [[], [1]]),
        (["{}", "null"], ["{}", None]),
        (["1", "-Infinity"], [1.0, -math.inf]),
        (["1.50", '{"b": [2]}', "[true]", '"x"'], ["1.50", '{"b":[2]}', "[true]", "x"]),
        (["12345678901234567.89", "1"], ["12345678901234567.89", "1"]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        (['{"b": 1}', '{"B": 2, "c": 3}'], [{"b": 1, "c": None}, {"b": 2, "c": 3}]),
    ],
)
def test_a_field_of_json_keeps_its_values(embedded, texts, values):
    content = "\n".join(f'{{"a": {text}}}' for text in texts)
    embedded.query(
        f"CREATE TABLE t AS SELECT * FROM read_json('{save(embedded.folder / 'in.json', content)}')"
    )
    assert embedded.query("SELECT a FROM t")["a"].to_pylist() == values


def test_nan_is_a_number(embedded):
    for form, content in [("json", '{"a": NaN}\n{"a": 1}'), ("csv", "a\nNaN\n1\n")]:
        nan, one = load(embedded, content, form=form)["a"].to_pylist()
        assert (math.isnan(nan), one) == (True, 1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"a": 1}\n{"a": 1, "A": 2}', ["line 2 ", "keys a and A"]),
        ('[{"a": 1},\n{"a": 2}', ["line 2 ", "ends within an array"]),
        ('{"a": 1}\n{"a": 2\n{"a": 3}', ["line 2 ", "not JSON"]),
        ('{"a": ' + "[" * 5000, ["line 1 ", "not JSON"]),
        (json.dumps({"m": {str(at): 1 for at in range(5000)}}), ["column m", "MAP"]),
    ],
    ids=["case", "array", "cut", "deep", "keys"],
)
def test_json_that_would_lose_a_value_is_refused(embedded, content, words):
    with refusal(*words):
        load(embedded, content, form="json")


NOON = datetime(2025, 3, 4, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("form", "content", "options", "rows"),
    [
        ("csv", "b,a,c\n1,007,x\n", "schema => 'a INT, b STRING'", [{"a": 7, "b": "1"}]),
        ("csv", "Id,Full Name\n1,x\n", "schema => 'id INT, name VARCHAR(9)'", [{"id": 1, "name": "x"}]),
        (
            "csv",
            "1;2.50\n",
            "schema => 'a INT, b DECIMAL(4, 2)', header => false",
            [{"a": 1, "b": Decimal("2.5")}],
        ),
        ("csv", "a,b\n1,2\n", "schemaHints => 'b STRING, c INT'", [{"a": 1, "b": "2", "c": None}]),
        ("csv", 'a\n"[1, 2]"\n', "schema => 'a ARRAY<INT>'", [{"a": [1, 2]}]),
        (
            "csv",
            "d,t\n04/03/2025,4.3.25 13:00 +01\n",
            "dateFormat => 'dd/MM/yyyy', timestampFormat => 'd.M.yy HH:mm X'",
            [{"d": NOON.date(), "t": NOON}],
        ),
        ("csv", "t\n2025-03-04 07:00:00\n", "timeZone => 'America/New_York'", [{"t": NOON}]),
        (
            "csv",
            "n;d\n1.234,5;4. März 2025\n",
            "locale => 'de-DE', dateFormat => 'd. MMMM yyyy'",
            [{"n": 1234.5, "d": NOON.date()}],
        ),
        ("csv", "n;k\n1.5;1\n", "locale => 'de'", [{"n": "1.5", "k": 1}]),
        (
            "csv",
            '# note\na||b\n x || "y||" \n',
            "comment => '#', sep => '||', ignoreLeadingWhiteSpace => true, ignoreTrailingWhiteSpace => true",
            [{"a": "x", "b": "y||"}],
        ),
        ("csv", 'a,b\n"x" y,1\n', "quote => ''", [{"a": '"x" y', "b": 1}]),
        ("csv", 'a\n"x\ny"\n', "multiLine => true", [{"a": "x\ny"}]),
        (
            "json",
            '{"a": {"b": 1, "c": [2]}}',
            "schemaHints => 'a.b STRING, a.c.element DOUBLE'",
            [{"a": {"b": "1", "c": [2.0]}}],
        ),
        (
            "json",
            '{"m": {"x": 1}, "z": 0}',
            "schema => 'm MAP<STRING, INT>, n INT'",
            [{"m": [("x", 1)], "n": None}],
        ),
        (
            "json",
            '{"t": 1741089600, "d": "2025-03-04", "b": "AAE="}',
            "schema => 't TIMESTAMP, d DATE, b BINARY'",
            [{"t": NOON, "d": date(2025, 3, 4), "b": b"\0\1"}],
        ),
        ("json", '{"a": {"b": 1}}', "inferColumnTypes => false", [{"a": '{"b":1}'}]),
        ("json", '{"a": {"b": 1}}', "primitivesAsString => true", [{"a": {"b": "1"}}]),
        ("text", "a\r\n\nb,c", "", [{"value": "a"}, {"value": ""}, {"value": "b,c"}]),
        ("text", "a\nb\n", "wholeText => true", [{"value": "a\nb\n"}]),
    ],
)
def test_the_options_of_databricks(embedded, form, content, options, rows):
    assert load(embedded, content, options, form).to_pylist() == rows


BAD = {
    "csv": "a,b\n1,x\ntwo,y\n3,z,more\n4,w\n",
    "json": '{"a": 1, "b": "x"}\n{"a": "two", "b": "y"}\n{"a": 3, \n{"a": 4, "b": "w"}\n',
}


@pytest.mark.parametrize("mode", ["PERMISSIVE", "DROPMALFORMED"])
@pytest.mark.parametrize("form", BAD)
def test_a_mode_treats_bad_rows_as_spark_does(embedded, spark, form, mode):
    file, schema = save(embedded.folder / f"in.{form}", BAD[form]), "a INT, b STRING"
    schema += ", _corrupt_record STRING" * (mode == "PERMISSIVE")
    expected = spark.session.read.load(str(file), form, schema, mode=mode, header=True).collect()
    files = f"read_{form}('{file}', schema => '{schema}', mode => '{mode}')"
    assert embedded.rows(f"SELECT * FROM {files}") == list(map(tuple, expected))
    assert embedded.value(f"SELECT count(*) FROM {files}") == len(expected)


@pytest.mark.parametrize(
    ("form", "content", "schema", "rows"),
    [
        (
            "csv",
            "a,b\n1,\ntwo,y\n3,,more\n",
            "a INT",
            [(1, None), (None, {"a": "two", "b": "y"}), (3, {"_c2": "more"})],
        ),
        (
            "json",
            '{"s": {"a": 1}}\n{"s": {"a": 1.5, "b": 2}, "z": [1]}\n{"s": 3}',
            "s STRUCT<a: INT>",
            [({"a": 1}, None), ({"a": None}, {"s": {"a": 1.5, "b": 2}, "z": [1]}), (None, {"s": 3})],
        ),
        ("json", '{"l": [1, "x"]}', "l ARRAY<INT>", [(None, {"l": [1, "x"]})]),
    ],
)
def test_what_fits_no_column_is_rescued(embedded, form, content, schema, rows):
    found = load(embedded, content, f"schema => '{schema}', rescuedDataColumn => 'r'", form)
    path = {"_file_path": (embedded.folder / f"in.{form}").as_uri()}
    rescued = [text and json.loads(text) for text in found["r"].to_pylist()]
    assert list(zip(found[0].to_pylist(), rescued, strict=True)) == [(a, r and r | path) for a, r in rows]


def test_a_view_over_files_has_types_and_options(embedded):
    file = save(embedded.folder / "in.csv", "1,04/03/2025\n")
    options = f"path '{file}', dateFormat 'dd/MM/yyyy'"
    embedded.query(f"CREATE VIEW v (k INT COMMENT 'it''s', day DATE) USING CSV OPTIONS ({options})")
    assert embedded.rows("SELECT *, _metadata.file_name FROM v") == [(1, date(2025, 3, 4), "in.csv")]
    assert Counter(embedded.rows(f"SELECT * FROM text.`{file}`")) == {("1,04/03/2025",): 1}


@pytest.mark.parametrize("mode", ["FAILFAST", "DROPMALFORMED"])
def test_the_delimiter_is_not_taken_from_within_values(embedded, mode):
    rows = [{"id": at, "body": "Dear customer, thank you for your order.\n" * 40} for at in range(60)]
    assert load(embedded, as_csv(rows, delimiter=";"), f"mode => '{mode}'").to_pylist() == rows
    assert load(embedded, "url\na|b\nc\n", f"mode => '{mode}'")["url"].to_pylist() == ["a|b", "c"]
    with refusal("skip_rows"):
        load(embedded, "Title\na;b\n1;2\n", f"mode => '{mode}'")


def test_a_bad_line_of_json_gives_no_row_of_its_parts(embedded):
    lines = ['{"a": 1}', "[INFO] started", '{"a": 2},"b": 5}', '{"a": 3}']
    assert load(embedded, "\n".join(lines), "mode => 'DROPMALFORMED'", "json")["a"].to_pylist() == [1, 3]
    with refusal("line 1 "):
        load(embedded, '{\n"l": [\n{"a": 7}\n],\n"x": oops\n}', "mode => 'DROPMALFORMED'", "json")


@pytest.mark.parametrize(
    ("text", "kind"), [("2024-01-05 junk", "DATE"), ("1234-5", "DATE"), ("1e-20", "INT")]
)
def test_part_of_a_value_is_not_taken_for_the_whole(embedded, text, kind):
    with refusal("line 2 ", text):
        load(embedded, f"v\n{text}\n", f"schema => 'v {kind}'")
