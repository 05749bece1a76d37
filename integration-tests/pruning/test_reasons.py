"""Weir says what each scan read and why: in `EXPLAIN ANALYZE`, the system tables and `table_files`."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi

from harness.checks.answers import difference
from harness.checks.opened_files import watch_opens
from harness.checks.scan_reports import lines_of, recorded_scans, scan_of, scans_in
from harness.clients.held_statement import leased
from harness.datasets.prune_suite import PRUNE_SUITE, read_suite
from harness.datasets.sales import FILES, SALES, by_period, duckdb_answer, write_tables
from harness.datasets.small_lake import write_lake
from harness.tables.by_hand import File, file_of, write_table

JOIN = "SELECT amount FROM sales JOIN holidays USING (day)"
SUITE = read_suite(PRUNE_SUITE)
# A query that reads all of `sales`, and a part of the reason.
REASONS = {
    "left join": ("SELECT amount, h.day FROM sales s LEFT JOIN holidays h ON s.day = h.day", "must keep"),
    "anti join": ("SELECT amount FROM sales WHERE day NOT IN (SELECT day FROM holidays)", "must keep"),
    "recursion": (
        "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 2) "
        "SELECT amount FROM sales JOIN r ON day = n",
        "recursive query",
    ),
    "smaller side": (
        "SELECT p.amount FROM sales s JOIN parted p ON s.amount = p.amount WHERE s.item = 3",
        "smaller side",
    ),
    "no key": ("SELECT amount FROM sales s JOIN holidays h ON s.day + h.day = 100", "no equality"),
    "expression": ("SELECT amount FROM sales s JOIN holidays h ON s.day % 50 = h.day", "hidden by"),
    "limit": (
        "SELECT amount FROM (SELECT * FROM sales ORDER BY item LIMIT 500) s JOIN holidays USING (day)",
        "hidden by",
    ),
    "most rows match": ("SELECT amount FROM sales JOIN days USING (day)", "Most rows match"),
    "overlap": ("SELECT amount FROM sales JOIN items USING (item) WHERE color = 'red'", "item.* overlap"),
}


def scan_after(db, sql, table):
    db.query(sql)
    return only_scan(db, sql, table)


def only_scan(db, sql, table):
    [scan] = [it for it in recorded_scans(db, sql) if it["table_name"] == table]
    return scan


def keys(values):
    return pa.table({"k": pa.array(values, pa.int64())})


@pytest.mark.parametrize("name", REASONS)
def test_a_join_that_skips_nothing_says_why(db, name):
    sql, words = REASONS[name]
    write_tables(db.folder)
    explained = f"EXPLAIN ANALYZE {sql}"
    [line] = [it for it in lines_of(db.query(explained), "scan") if it.startswith("sales:")]
    scan = only_scan(db, explained, "sales")
    assert scan["files_read"] == FILES
    assert re.search(words, scan["reason"])
    assert line.endswith(scan["reason"])


@pytest.mark.parametrize(
    ("setting", "value"),
    [("dynamicFilePruning", "false"), ("deltaTableFilesThreshold", 13), ("deltaTableSizeThreshold", "1g")],
)
def test_a_setting_that_stops_pruning_is_named(db, setting, value):
    write_tables(db.folder)
    db.query(f"SET weir.{setting} = {value}")
    scan = scan_after(db, JOIN, "sales")
    assert scan["files_read"] == FILES
    assert f"weir.{setting}" in scan["reason"]


def test_a_key_without_statistics_is_named(db):
    write_tables(db.folder)
    write_table(db.folder / "bare", [replace(it, stats={"numRecords": 100}) for it in by_period(SALES)])
    scan = scan_after(db, JOIN.replace("sales", "bare"), "bare")
    assert scan["files_read"] == FILES
    assert "no statistics for day" in scan["reason"]


def test_too_many_keys_for_a_filter_are_named(embedded):
    write_table(embedded.folder / "a", [file_of(keys(range(110_000)))])
    write_table(embedded.folder / "b", [file_of(keys([*range(110_000)] * 2))])
    assert "too many keys" in scan_after(embedded, "SELECT count(*) FROM a JOIN b USING (k)", "b")["reason"]


def test_a_late_filter_is_named_and_costs_no_row(embedded):
    db = embedded
    write_tables(db.folder)
    db.query("SET weir.dynamicFilePruning.waitMillis = 0")
    # The smaller side of the left join starts at once. `holidays` is held back until that is nearly read.
    # A held file blocks a thread, which the other scan may be waiting for, so this can take some tries.
    for attempt in range(10):
        sql = (
            f"SELECT s.amount AS try{attempt} FROM refunds r "
            "LEFT JOIN sales s ON r.item = s.item AND r.amount = s.day JOIN holidays h ON r.day = h.day"
        )
        with (
            ThreadPoolExecutor(1) as thread,
            leased(db.folder / "holidays" / "0.parquet"),
            leased(db.folder / "refunds" / f"{FILES - 1}.parquet") as is_wanted,
        ):
            answer, deadline = thread.submit(db.query, sql), time.monotonic() + 5
            while not (was_late := is_wanted()) and time.monotonic() < deadline:
                time.sleep(0.01)
        assert difference(answer.result(), duckdb_answer(sql)) is None
        if was_late:
            break
    assert "came late" in only_scan(db, sql, "refunds")["reason"]


def test_a_scan_that_skips_enough_or_has_no_join_needs_no_reason(db):
    write_tables(db.folder)
    scan = scan_after(db, JOIN, "sales")
    assert (scan["files_read"], scan["reason"]) == (2, None)
    assert "on day: set of 2 keys, 16 bytes" in scan["filters"]
    scan = scan_after(db, "SELECT amount FROM sales", "sales")
    assert (scan["files_read"], scan["filters"], scan["reason"]) == (FILES, None, None)


def test_each_step_is_counted_over_all_workers(db):
    options = {"row_group_size": 50, "max_rows_per_page": 10, "write_page_index": True}
    files = [file_of(keys(range(start, start + 100)), **options) for start in range(0, 1200, 100)]
    write_table(db.folder / "t", files)
    write_table(db.folder / "wanted", [file_of(keys([5, 305, 405, 505, 606, 607]))])
    scan = scan_of(db, "SELECT t.k FROM t JOIN wanted ON t.k = wanted.k WHERE t.k >= 300", "t")
    expected = {"files_total": 12, "files_skipped_static": 3, "files_skipped_runtime": 5, "files_read": 4}
    expected |= {"row_groups_skipped": 4, "rows_skipped_by_page": 360, "rows_decoded": 40, "rows_kept": 5}
    assert {name: scan[name] for name in expected} == expected
    assert scan["bytes_read"] > 0


def test_the_prune_suite_reports_the_files_that_it_opens(db):
    with duckdb.connect(config={"threads": 1}) as reference:
        write_lake(db.folder, reference)
        for name, case in SUITE.items():
            tables = [floor.table for floor in case.floors]
            with watch_opens(db.folder / table for table in tables) as opened:
                answer = db.query(case.sql)
            assert answer.num_rows, name
            assert difference(answer, reference.execute(case.sql).to_arrow_table()) is None, name
            reported = [it["files_read"] for it in recorded_scans(db, case.sql) if it["table_name"] in tables]
            floor = sum(floor.count(db.folder, reference) for floor in case.floors)
            assert sum(reported) == len(opened) == floor, name


def test_a_statement_is_listed_with_its_outcome_and_the_sums_of_its_scans(db):
    write_tables(db.folder)
    good, bad = (
        JOIN.replace("sales", f"{db.schema}.sales"),
        f"SELECT 1 / (day - 23) FROM {db.schema}.holidays",
    )
    db.query(good)
    with pytest.raises(dbapi.Error):
        db.query(bad)
    listed = {it["sql"]: it for it in db.query("SELECT * FROM system.queries").to_pylist()}
    assert (listed[bad]["state"], "by zero" in listed[bad]["error"]) == ("failed", True)
    figures = [listed[good][name] for name in ["state", "error", "files_read", "files_skipped"]]
    assert figures == ["finished", None, 3, 10]
    assert listed[good]["bytes_read"] == sum(it["bytes_read"] for it in recorded_scans(db, good))
    assert listed[good]["started_at"] < listed[bad]["started_at"]


def test_a_write_lists_its_scans(db):
    write_tables(db.folder)
    assert scan_after(db, f"CREATE TABLE copy AS {JOIN}", "sales")["files_read"] == 2
    sql = "DELETE FROM sales WHERE day IN (SELECT day FROM holidays)"
    scans = scans_in(db.query(f"EXPLAIN ANALYZE {sql}"))
    assert max(figures["files_read"] for table, figures in scans if table == "sales") == 2


def test_table_files_lists_sizes_counts_and_bounds(db):
    thinned = replace(file_of(pa.table({"k": [4, None, 9], "p": ["x"] * 3})), deleted=(0,))
    write_table(db.folder / "t", [thinned, File(pa.table({"k": [1], "p": ["y"]}), None)], ["p"])
    sizes = [(db.folder / "t" / f"{number}.parquet").stat().st_size for number in range(2)]
    columns = "path, size_bytes, num_rows, num_deleted_rows, min, max, null_count"
    assert db.rows(f"SELECT {columns} FROM table_files('t', 'K') ORDER BY path") == [
        ("0.parquet", sizes[0], 2, 1, 4, 9, 1),
        ("1.parquet", sizes[1], None, 0, None, None, None),
    ]
    [first, second] = db.rows(f"SELECT partition_values, stats FROM table_files('{db.schema}.t') ORDER BY 1")
    assert (json.loads(first[0]), json.loads(first[1])["numRecords"], second[1]) == ({"p": "x"}, 3, None)


def test_table_files_has_the_bounds_of_a_field_and_of_a_partition_column(embedded):
    write_tables(embedded.folder)
    for column, bounds in [("origin.day", (110, 119)), ("period", (11, 11))]:
        assert embedded.rows(f"SELECT max(min), max(max) FROM table_files('parted', '{column}')") == [bounds]
