"""Values reach their columns whole, or the load fails and names the file and the field."""

from datetime import UTC, datetime, time
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

from harness.checks.duck import assert_rows, read_back
from harness.checks.refusals import assert_fails, assert_refused, refusal
from harness.checks.scan_reports import scans_in
from harness.tables.log import version
from harness.tables.plain_files import FORMATS, save, save_rows, save_table

MERGING = "COPY_OPTIONS ('mergeSchema' = 'true')"
EXACT = "12345678901234567.89"


def copy(db, form, source="'{}'", options=()):
    pairs = [*options, *["'header' = 'true'", "'inferSchema' = 'true'"] * (form == "csv")]
    given = f"FORMAT_OPTIONS ({', '.join(pairs)})" if pairs else ""
    return f"COPY INTO t FROM {source.format(db.folder / 'in')} FILEFORMAT = {form} {given}"


@pytest.mark.parametrize(
    "source", ["'{}'", "(SELECT * FROM '{}')", "(SELECT v::DECIMAL(22, 2) v, w FROM '{}')"]
)
@pytest.mark.parametrize(
    ("form", "content"), [("json", f'{{"v": {EXACT}, "w": 1.50}}'), ("csv", f"v,w\n{EXACT},1.50")]
)
def test_a_value_is_parsed_as_its_column(db, source, form, content):
    save(db.folder / f"in/f.{form}", content)
    db.query(f"CREATE TABLE t (v DECIMAL(22, 2), w STRING); {copy(db, form, source)}")
    assert_rows(db, [(Decimal(EXACT), "1.50")])


@pytest.mark.parametrize("form", FORMATS)
def test_a_fraction_is_not_cut_off(cluster, table, form):
    save_rows(cluster.folder / f"in/1.{form}", [{"qty": 2}])
    cluster.query(f"CREATE TABLE t; {copy(cluster, form)} {MERGING}")
    save_rows(cluster.folder / f"in/2.{form}", [{"qty": 3.0}, {"qty": -0.0}])
    cluster.query(f"{copy(cluster, form)} {MERGING}")
    save_rows(cluster.folder / f"in/3.{form}", [{"qty": 2.75}])
    assert_fails(cluster, table, f"{copy(cluster, form)} {MERGING}", f"3.{form}", "qty", "2.75")
    assert_rows(cluster, [(2,), (3,), (0,)])


@pytest.mark.parametrize(
    ("form", "kind", "value", "wider"),
    [
        ("json", "BIGINT", 2.75, "decimal(22,2)"),
        ("csv", "INT", 2.75, "double"),
        ("json", "INT", 2**40, "bigint"),
        ("json", "DECIMAL(4, 1)", 2.75, "decimal(5,2)"),
        ("parquet", "INT", 2.75, "double"),
        ("json", "INT", 7, "int"),
    ],
)
def test_a_column_is_widened_where_its_table_allows(embedded, form, kind, value, wider):
    save_rows(embedded.folder / f"in/f.{form}", [{"qty": value}])
    embedded.query(f"""
        CREATE TABLE t (qty {kind}) TBLPROPERTIES (delta.enableTypeWidening = true);
        INSERT INTO t VALUES (2); {copy(embedded, form)} {MERGING}""")
    assert embedded.rows("DESCRIBE t")[0][1] == wider
    assert_rows(embedded, [(2,), (value,)])


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_nested_fields_are_matched_by_name(cluster, table, form):
    cluster.query("CREATE TABLE t (s STRUCT<a: INT, b: INT>, l ARRAY<STRUCT<x: INT>>)")
    save_rows(cluster.folder / f"in/f.{form}", [{"S": {"B": 1, "c": 2}, "l": [{"y": 3}]}])
    assert_refused(cluster, table, copy(cluster, form), "field", "mergeSchema")
    cluster.query(f"{copy(cluster, form)} {MERGING}")
    assert cluster.rows("SELECT s.a, s.b, s.c, l[0].x, l[0].y FROM t") == [(None, 1, 2, None, 3)]


def test_a_bad_value_names_its_file_line_and_field(cluster, table):
    cluster.query("CREATE TABLE t (s STRUCT<day: DATE>)")
    save(cluster.folder / "in/f.json", '{"s": {"day": "2025-01-01"}}\n\n{"s": {"day": 45658}}')
    assert_fails(cluster, table, copy(cluster, "json"), "f.json", "line 3 ", "s.day", "45658", "DATE")


def test_the_row_numbers_of_pandas_need_no_column(embedded):
    save(embedded.folder / "in/f.csv", pd.DataFrame({"k": [5, None]}).to_csv())
    embedded.query(f"CREATE TABLE t (k INT); {copy(embedded, 'csv')}")
    assert_rows(embedded, [(5,), (None,)])


def test_columns_that_the_table_lacks_are_rescued(embedded):
    save_rows(embedded.folder / "in/f.json", [{"k": 1, "new": 2}])
    sql = copy(embedded, "json", options=["'rescuedDataColumn' = 'r'"])
    embedded.query(f"CREATE TABLE t (k INT, r STRING); {sql}")
    assert embedded.rows("SELECT k, r:new FROM t") == [(1, "2")]


def test_validate_checks_and_shows_but_loads_nothing(cluster, table):
    save_rows(cluster.folder / "in/f.csv", [{"k": at} for at in range(100)])
    cluster.query("CREATE TABLE t (k INT); ALTER TABLE t ADD CONSTRAINT small CHECK (k < 100)")
    before = version(table)
    assert cluster.rows(f"{copy(cluster, 'csv')} VALIDATE 3 ROWS") == [(0,), (1,), (2,)]
    assert len(cluster.rows(f"{copy(cluster, 'csv')} VALIDATE ALL")) == 50
    late = save_rows(cluster.folder / "in/g.csv", [{"k": 100}])
    assert_refused(cluster, table, f"{copy(cluster, 'csv')} VALIDATE", "small")
    assert version(table) == before
    late.unlink()
    assert cluster.rows(copy(cluster, "csv"))[0][0] == 100


def test_int96_is_an_instant_in_any_session(db):
    noon = datetime(2025, 7, 1, 12, tzinfo=UTC)
    save_table(
        db.folder / "in/f.parquet",
        pa.table({"at": [noon]}),
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    db.query(f"SET TIME ZONE 'America/New_York'; CREATE TABLE t (at TIMESTAMP); {copy(db, 'parquet')}")
    assert db.value("SELECT at FROM t") == db.value(f"SELECT at FROM read_parquet('{db.folder}/in')") == noon


MOMENT = datetime(2025, 1, 2, 3, 4, 5, 6000)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([1], pa.int8()), pa.array([2**40])),
        (pa.array([-1]), pa.array([2**64 - 1], pa.uint64())),
        (pa.array([1]), pa.array([0.5], pa.float32())),
        (pa.array([Decimal("123.4")]), pa.array([Decimal("0.001")])),
        (pa.array([MOMENT], pa.timestamp("ms")), pa.array([MOMENT], pa.timestamp("ns"))),
        (pa.array([None]), pa.array(["x"])),
        (pa.array([None]), pa.array([None])),
        (pa.array([[]]), pa.array([[1]])),
    ],
    ids=["width", "unsigned", "float", "scale", "unit", "null", "nulls", "list"],
)
def test_parquet_files_may_differ(db, first, second):
    save_table(db.folder / "in/1.parquet", pa.table({"k": [1], "v": first}))
    save_table(db.folder / "in/2.parquet", pa.table({"V": second, "K": [2]}))
    db.query(f"CREATE TABLE t AS SELECT * FROM read_parquet('{db.folder}/in')")
    assert db.rows("SELECT v FROM t ORDER BY k") == [(first[0].as_py(),), (second[0].as_py(),)]


def test_parquet_files_that_disagree_need_a_hint(embedded):
    for name, values in {"1": [10, 9], "2": ["10", "9"]}.items():
        save_table(embedded.folder / f"in/{name}.parquet", pa.table({"v": values, "t": [time(1), None]}))
    with refusal("column v", "bigint", "string", "schemaHints"):
        embedded.query(f"SELECT * FROM read_parquet('{embedded.folder}/in')")
    for kind, bound in [("INT", "v < 10"), ("STRING", "v < '2'")]:
        files = f"read_parquet('{embedded.folder}/in', schemaHints => 'v {kind}')"
        assert embedded.value(f"SELECT count(*) FROM {files} WHERE {bound}") == 2
    assert embedded.value(f"SELECT max(t) FROM {files}") == "01:00:00"


def test_plain_parquet_is_pruned_and_keeps_its_nulls(db):
    for at in range(12):
        save_table(
            db.folder / f"in/{at}.parquet",
            pa.table({"k": [at * 10, at * 10 + 1, None]}),
            write_statistics=at > 0,
        )
    save_table(db.folder / "in/other.parquet", pa.table({"v": [1]}))
    files = f"read_parquet('{db.folder}/in')"
    assert db.value(f"SELECT count(*) FROM {files} WHERE k IS NULL") == 13
    [(_, scan)] = scans_in(db.query(f"EXPLAIN ANALYZE SELECT k FROM {files} WHERE k = 51"))
    assert scan["files_read"] == 3


def test_an_upload_may_have_only_nulls_and_unsigned_integers(db):
    rows = pa.table({"n": [None], "l": [[]], "u": pa.array([2**64 - 1], pa.uint64())})
    with db.connection.cursor() as cursor:
        cursor.adbc_ingest("t", rows, mode="replace")
        cursor.adbc_ingest("t", rows.set_column(0, "n", [["x"]]), mode="append")
    assert read_back(db.folder / "t", "n, len(l), u") == {(None, 0, 2**64 - 1): 1, ("x", 0, 2**64 - 1): 1}
    for _ in range(2):
        pd.DataFrame({"k": [1], "n": [None]}).to_sql(
            f"of_{db.schema}", db.connection, if_exists="replace", index=False
        )
    assert db.rows(f"SELECT * FROM of_{db.schema}") == [(1, None)]


@pytest.mark.parametrize("items", ["o.qty", "(q) AS qty", "q AS other, q AS qty"])
def test_a_fraction_is_not_cut_off_in_a_select_list(cluster, table, items):
    save_rows(cluster.folder / "in/f.json", [{"o": {"qty": 2.75}, "q": 2.75}])
    cluster.query("CREATE TABLE t (other DOUBLE, qty INT)")
    assert_fails(cluster, table, copy(cluster, "json", f"(SELECT {items} FROM '{{}}')"), "f.json", "2.75")


def test_json_has_no_positions(embedded):
    save_rows(embedded.folder / "in/f.json", [{"name": "Ann", "city": "Rome"}])
    embedded.query("CREATE TABLE t (name STRING, city STRING)")
    embedded.query(copy(embedded, "json").replace(" t ", " t (name, city) "))
    assert_rows(embedded, [("Ann", "Rome")])


def test_a_uuid_loads_as_text_and_the_index_of_pandas_needs_no_column(embedded):
    value = "00000000-0000-0000-0000-000000000005"
    (embedded.folder / "in").mkdir()
    duckdb.sql(f"COPY (SELECT '{value}'::UUID AS v) TO '{embedded.folder}/in/1.parquet'")
    pd.DataFrame({"k": [1, 2, 3]}, index=[4, 9, 2]).to_parquet(embedded.folder / "in/2.parquet")
    embedded.query(f"CREATE TABLE t (k INT, v STRING); {copy(embedded, 'parquet')}")
    assert_rows(embedded, [(None, value), (1, None), (2, None), (3, None)])
