"""With an index, a query gives DuckDB's answer and opens only the files that hold its keys."""

import datetime
import shutil
from collections import Counter
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.checks import duck
from harness.checks.opened_files import watch_opens
from harness.checks.scan_reports import lines_of, recorded_scans, scan_of
from harness.datasets.events import events, write_events
from harness.tables.delta_rs import lay_out, live_files

FILES, ROWS = 24, 3000
WANTED = events(0, FILES * ROWS, 30_000).take([5, 2 * ROWS + 1500, 9 * ROWS - 1, 9 * ROWS])
ID, OTHER = WANTED["event_id"].to_pylist()[1:3]
ACCOUNT = WANTED["account_id"][1].as_py()
BY_ID = "event_id IN (SELECT event_id FROM w)"
# A query, and the condition for the rows of e that it needs.
SHAPES = {
    "equal": (f"SELECT * FROM e WHERE event_id = '{ID}'", f"event_id = '{ID}'"),
    "absent": ("SELECT * FROM e WHERE event_id = '5'", "false"),
    "list": (
        f"SELECT * FROM e WHERE account_id IN ({ACCOUNT}, 7, 8, 9, -1)",
        f"account_id IN ({ACCOUNT}, 7, 8, 9)",
    ),
    "either": (
        f"SELECT * FROM e WHERE event_id = '{OTHER}' OR account_id = 7",
        f"event_id = '{OTHER}' OR account_id = 7",
    ),
    "both": (
        f"SELECT * FROM e WHERE event_id IN ('{ID}', '{OTHER}') AND account_id = {ACCOUNT}",
        f"event_id = '{ID}'",
    ),
    "or a range": (
        f"SELECT * FROM e WHERE event_id = '{ID}' OR arrival < 10",
        f"event_id = '{ID}' OR arrival < 10",
    ),
    "join": ("SELECT e.* FROM e JOIN w ON e.event_id = w.event_id", BY_ID),
    "outer join": ("SELECT w.arrival, e.kind FROM w LEFT JOIN e ON e.event_id = w.event_id", BY_ID),
    "null-safe": ("SELECT e.* FROM e JOIN w ON e.event_id IS NOT DISTINCT FROM w.event_id", BY_ID),
    "not exists": ("SELECT * FROM w WHERE NOT EXISTS (SELECT 1 FROM e WHERE e.event_id = w.event_id)", BY_ID),
    "grouped": (f"SELECT * FROM (SELECT event_id, count(*) FROM e GROUP BY event_id) WHERE {BY_ID}", BY_ID),
    "cast": (
        "SELECT e.* FROM e JOIN w ON e.account_id = CAST(w.account_id AS DECIMAL(22, 2))",
        "account_id IN (SELECT account_id FROM w)",
    ),
    "thousands": (
        "SELECT count(*), sum(e.amount) FROM e JOIN many ON e.event_id = many.event_id",
        "event_id IN (SELECT event_id FROM many)",
    ),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    write_events(folder / "e", FILES, ROWS, accounts=30_000)
    lay_out(folder / "w", [WANTED])
    lay_out(folder / "many", [events(4 * ROWS, 6 * ROWS)])
    return folder


def indexed(db, lake):
    shutil.copytree(lake, db.folder, dirs_exist_ok=True)
    db.query("CREATE INDEX by_id ON e (event_id); CREATE INDEX by_account ON TABLE e (account_id)")
    return duck.connect(db.folder.iterdir())


def test_a_query_opens_only_the_files_that_hold_its_keys(db, lake):
    reference, files = indexed(db, lake), [str(file) for file in live_files(db.folder / "e")]
    for name, (sql, needed) in SHAPES.items():
        with watch_opens([db.folder / "e"]) as opened:
            rows = db.rows(sql)
        assert Counter(rows) == Counter(reference.execute(sql).fetchall()), name
        holders = reference.execute(f"SELECT filename FROM read_parquet({files}) WHERE {needed}").fetchall()
        assert {str(file) for file in opened} == {file for (file,) in holders}, name


def test_a_scan_reads_only_the_blocks_that_hold_its_keys(db, lake):
    indexed(db, lake)
    sql = SHAPES["equal"][0]
    figures = scan_of(db, sql, "e")
    assert (figures["files_read"], figures["rows_decoded"], figures["rows_kept"]) == (1, 1024, 1)
    assert figures["files_skipped_static"] == figures["files_skipped_index"] == FILES - 1
    db.query(sql)
    [scan] = recorded_scans(db, sql)
    assert (
        scan["indexes"] == f"index by_id on event_id: the keys lie in 1 of {FILES} files and 1 of 72 blocks"
    )


def test_a_scan_says_why_an_index_was_not_used(embedded, lake):
    def note(sql):
        return lines_of(embedded.query(f"EXPLAIN ANALYZE {sql}"), "scan")[-1]

    indexed(embedded, lake)
    everywhere = "SELECT count(kind) FROM e WHERE account_id IN (SELECT account_id % 30000 FROM many)"
    assert "by_account on account_id: not used, since the keys would hit most blocks" in note(everywhere)
    assert "no list of values" in note("SELECT count(kind) FROM e WHERE account_id > 5")
    lay_out(embedded.folder / "e", [events(100_000, 101_000)])
    assert "files not covered: 1" in note(SHAPES["equal"][0])
    embedded.query("SET weir.index.enabled = false")
    assert "weir.index.enabled is false" in note(SHAPES["equal"][0])
    assert scan_of(embedded, SHAPES["equal"][0], "e")["files_read"] == FILES + 1


KEYS = {
    "TINYINT": "CAST(n - 100 AS TINYINT)",
    "BIGINT": "(n - 100) * 92233720368547758",
    "DECIMAL(9, 2)": "n / 4",
    "DECIMAL(30, 0)": "n * 1000000007",
    "DECIMAL(38, 18)": "n * 1000",
    "DECIMAL(38, 0)": "10000000000000000000000000 + n",
    "DATE": "date_add(DATE '1500-01-01', CAST(n * 1000 AS INT))",
    "TIMESTAMP": "timestamp_micros(n * 1000001)",
    "TIMESTAMP_NTZ": "CAST(timestamp_micros(n * 1000001) AS TIMESTAMP_NTZ)",
    "STRING": "concat(repeat('é', 200), n)",
    "CHAR(5)": "CAST(n AS STRING)",
    "BINARY": "unhex(hex(n))",
}


@pytest.mark.parametrize("kind", KEYS)
def test_each_type_of_key_is_found_as_a_column_and_as_a_field(embedded, kind):
    """Three files are written before the index and three after. File f has the numbers n with n % 6 = f."""
    embedded.query(f"CREATE TABLE t (n BIGINT, k {kind}, s STRUCT<Key: {kind}>)")
    for file in range(6):
        if file == 3:
            embedded.query("CREATE BLOOMFILTER INDEX ON t FOR COLUMNS (k OPTIONS (fpp = 0.1), s.key)")
        embedded.query(
            f"INSERT INTO t SELECT n, k, named_struct('Key', k) FROM"
            f" (SELECT n, if(n < 6, NULL, {KEYS[kind]}) AS k FROM range({file}, 200, 6) AS r(n))"
        )
    for column in "k", "s.key":
        sql = f"SELECT n FROM t WHERE {column} IN (SELECT {column} FROM t WHERE n IN (97, 100))"
        assert sorted(embedded.rows(sql)) == [(97,), (100,)]
        assert sorted(it["files_read"] for it in recorded_scans(embedded, sql)) == [2, 6]
        nulls = f"SELECT a.n FROM t a JOIN t b ON a.{column} <=> b.{column} WHERE b.n IN (0, 97)"
        assert sorted(embedded.rows(nulls)) == [(n,) for n in [*range(6), 97]]


def test_keys_past_64_bits_and_between_two_values_are_told_apart(embedded):
    values = [
        Decimal(10**25),
        Decimal(10**25 + 1),
        Decimal(2**63 - 1),
        Decimal(10**17),
        Decimal(3),
        Decimal(-(10**25)),
    ]
    lay_out(embedded.folder / "t", [{"k": pa.array([it, 0], pa.decimal128(30, 0))} for it in values])
    embedded.query("CREATE INDEX by_k ON t (k)")
    for wanted in [*values, Decimal("3.5")]:
        for kind in "DECIMAL(31, 1)", "DECIMAL(38, 4)":
            keys = f"SELECT CAST(max(id) + {wanted} AS {kind}) AS w FROM range(1)"
            sql = f"SELECT k FROM t JOIN ({keys}) ON k = w"
            assert embedded.rows(sql) == [(it,) for it in values if it == wanted]


@pytest.mark.parametrize("column", ["number", "small", "text", "price", "wide", "day", "moment"])
def test_bloom_filters_of_another_writer_skip_row_groups(embedded, column):
    numbers = [n * 7919 % 20_000 for n in range(20_000)]
    rows = pa.table(
        {
            "number": numbers,
            "small": pa.array(numbers, pa.int16()),
            "text": [str(n) for n in numbers],
            "price": pa.array([Decimal(n - 10_000) / 100 for n in numbers], pa.decimal128(7, 2)),
            "wide": pa.array([Decimal(n - 15_000) for n in numbers], pa.decimal128(25, 0)),
            "day": [datetime.date(2000, 1, 1) + datetime.timedelta(n) for n in numbers],
            "moment": pa.array(numbers, pa.timestamp("us", "UTC")),
        }
    )
    file = embedded.folder / "t" / "0.parquet"
    file.parent.mkdir()
    pq.write_table(
        rows, file, row_group_size=1000, bloom_filter_options={column: {"ndv": 1000, "fpp": 0.001}}
    )
    embedded.query(f"CONVERT TO DELTA parquet.`{file.parent}`")
    wanted = duckdb.sql(f"SELECT CAST({column} AS VARCHAR) FROM '{file}' WHERE number = 12345").fetchall()[0][
        0
    ]
    typed = {"text": "'{}'", "day": "DATE '{}'", "moment": "TIMESTAMP '{}'"}.get(column, "{}")
    sql = f"SELECT number FROM t WHERE {column} = {typed.format(wanted)}"
    assert embedded.rows(sql) == [(12345,)]
    assert scan_of(embedded, sql, "t")["row_groups_skipped"] >= 18
