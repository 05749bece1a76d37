#!/usr/bin/env python3
"""Measure large writes, compactions and row changes beside their bars.

Weir runs with two workers unless a case says otherwise.
Each case works on copies of the lake's tables in a temporary folder: hard links, if TMPDIR is on the
lake's file system. Fails if a bar is missed, or if delta-rs does not read back the expected rows.
--save keeps the figures of create_table and merge; record.py keeps those of the other cases.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median

import duckdb
import pyarrow as pa
from adbc_driver_flightsql import dbapi
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import DeltaError

from harness.benchmarks.engines import Track, duckdb_files, spark, weir_engine
from harness.benchmarks.measure import timed
from harness.benchmarks.options import (
    add_binary_option,
    add_duckdb_option,
    add_save_option,
    lake_folder,
    positive,
    select,
)
from harness.benchmarks.results import brief, portable, save
from harness.benchmarks.trial import Trial, checksum, checksum_by_delta_rs, execute
from harness.checks import duck
from harness.checks.answers import difference
from harness.checks.opened_files import watch_opens
from harness.datasets.prune_suite import prune_queries
from harness.servers.deployment import Deployment
from harness.servers.flight import query
from harness.servers.memory import cpu_seconds, peak_memory
from harness.tables.delta_rs import FileRange, add_actions, file_ranges, live_files, read_by_delta_rs
from harness.tables.folders import link_table, tables_in

MIB = 2**20
GIB = 2**30
CSV_ROWS = 4_100_000
SOME_DAYS = "d_moy = 7 AND d_dom = 4"
FILES_OF_THOSE_DAYS = 6
MERGE_KEY = " AND ".join(f"t.{c} = s.{c}" for c in ["ss_sold_date_sk", "ss_item_sk", "ss_ticket_number"])


def run_timed(trial: Trial, weir: Deployment, label: str, sql: str) -> float:
    _, seconds = timed(execute, weir, sql)
    trial.note(f"{label}, s", f"{seconds:.2f}")
    return seconds


def set_target(table: str, size: str) -> str:
    return f"ALTER TABLE {table} SET TBLPROPERTIES ('delta.targetFileSize' = '{size}')"


def check_sizes(trial: Trial, table: Path, target: int, folder: str = "") -> None:
    sizes = sorted(size for path, size in live_files(table).items() if folder in str(path))
    trial.note("file sizes, MiB", " ".join(f"{size / MIB:.0f}" for size in sizes))
    trial.at_most("largest file / target", sizes[-1] / target, 1.15)
    trial.at_most("files below half the target", sum(size < target / 2 for size in sizes), 1)
    near = sum(size for size in sizes if abs(size - target) <= 0.15 * target)
    trial.at_least("% of bytes in files within 15% of the target", 100 * near / sum(sizes), 80)


def check_second_optimize(trial: Trial, weir: Deployment, table: Path) -> None:
    before = DeltaTable(table).version()
    execute(weir, f"OPTIMIZE {table.name}")
    trial.exactly("commits of a second OPTIMIZE", DeltaTable(table).version() - before, 0)


def files_by_value(trial: Trial, table: Path, source: str, column: str) -> list[list[FileRange]]:
    """For each value of the lake's `source.column`, the files of `table` whose logged range holds it."""
    values = trial.reference.sql(f"SELECT DISTINCT {column} FROM {source} WHERE {column} IS NOT NULL")
    files = file_ranges(table, column)
    return [[file for file in files if file.may_hold(value)] for (value,) in values.fetchall()]


def write_partitioned(trial: Trial, column: str, memory: str | None, peak_bar: float | None) -> None:
    trial.link("web_sales")
    out = trial.warehouse / "out"
    with trial.cluster(memory, peak_bar) as weir:
        sql = f"CREATE TABLE out USING DELTA PARTITIONED BY ({column}) AS SELECT * FROM web_sales"
        run_timed(trial, weir, "write", sql)
    partitions = len(trial.reference.sql(f"SELECT DISTINCT {column} FROM web_sales").fetchall())
    files = add_actions(out)
    trial.exactly("partitions", len({add[f"partition.{column}"] for add in files}), partitions)
    trial.exactly("files", len(files), partitions)
    trial.reads_back(out, "FROM web_sales")


def partitioned(trial: Trial) -> None:
    """web_sales partitioned by site: one file each."""
    write_partitioned(trial, "ws_web_site_sk", None, None)


def many_partitions(trial: Trial) -> None:
    """web_sales partitioned by day, with --memory 1g: one file each."""
    write_partitioned(trial, "ws_sold_date_sk", "1g", 1.5 * GIB)


def sized_write(trial: Trial) -> None:
    """An optimized write of web_sales with a 64 MiB target."""
    trial.link("web_sales")
    properties = "'delta.targetFileSize' = '64m', 'delta.autoOptimize.optimizeWrite' = 'true'"
    with trial.cluster() as weir:
        sql = f"CREATE TABLE out USING DELTA TBLPROPERTIES ({properties}) AS SELECT * FROM web_sales"
        run_timed(trial, weir, "write", sql)
    check_sizes(trial, trial.warehouse / "out", 64 * MIB)
    trial.reads_back(trial.warehouse / "out", "FROM web_sales")


def check_shape(trial: Trial, rows: str, target: int, clause: str = "", folder: str = "") -> None:
    """Write `rows` at `target`, then compact them to four times that. `folder` is the partition to check."""
    trial.link("web_sales")
    properties = f"'delta.targetFileSize' = '{target}', 'delta.autoOptimize.optimizeWrite' = 'true'"
    steps = {
        target: [f"CREATE TABLE out {clause} TBLPROPERTIES ({properties}) AS {rows}"],
        4 * target: [set_target("out", str(4 * target)), "OPTIMIZE out"],
    }
    with trial.cluster() as weir:
        for size, statements in steps.items():
            execute(weir, *statements)
            check_sizes(trial, trial.warehouse / "out", size, folder)
    trial.reads_back(trial.warehouse / "out", rows)


def sized_wide(trial: Trial) -> None:
    """Rows of web_sales with a kilobyte of hashes each."""
    hashes = ", ".join(f"md5(concat(ws_order_number, '-', ws_item_sk, '-{n}')) AS h{n}" for n in range(32))
    check_shape(trial, f"SELECT *, {hashes} FROM web_sales WHERE ws_order_number % 25 = 0", 16 * MIB)


def sized_compressible(trial: Trial) -> None:
    """Rows that are mostly one letter."""
    note = "concat(repeat('x', 200), ws_order_number) AS note"
    check_shape(trial, f"SELECT ws_web_site_sk, {note} FROM web_sales", 2 * MIB)


def sized_skewed(trial: Trial) -> None:
    """web_sales with 95% of its rows in one partition."""
    part = "CAST(CASE WHEN ws_item_sk % 100 < 95 THEN 0 ELSE ws_item_sk % 100 END AS INT) AS part"
    check_shape(trial, f"SELECT *, {part} FROM web_sales", 16 * MIB, "PARTITIONED BY (part)", "part=0/")


def compact(trial: Trial, name: str) -> Path:
    table = trial.link(name)
    with trial.cluster() as weir:
        execute(weir, set_target(name, "64m"))
        run_timed(trial, weir, "OPTIMIZE", f"OPTIMIZE {name}")
        check_second_optimize(trial, weir, table)
    check_sizes(trial, table, 64 * MIB)
    trial.reads_back(table, f"FROM {name}")
    return table


def sized_optimize(trial: Trial) -> None:
    """web_sales compacted to 64 MiB."""
    compact(trial, "web_sales")


def optimize_keeps_order(trial: Trial) -> None:
    """store_sales compacted to 64 MiB: a date still lies in few files."""
    holders = files_by_value(trial, compact(trial, "store_sales"), "store_sales", "ss_sold_date_sk")
    trial.at_most("most files that one date lies in", max(map(len, holders)), 2)


def clustering(trial: Trial) -> None:
    """web_sales clustered by two columns at 4 MiB, then twenty rounds of a 1% append and an OPTIMIZE."""
    columns = ["ws_sold_date_sk", "ws_item_sk"]
    rounds = 20
    trial.link("web_sales")
    out = trial.warehouse / "out"
    with trial.cluster() as weir:
        create = (
            f"CREATE TABLE out USING DELTA CLUSTER BY ({', '.join(columns)})"
            " TBLPROPERTIES ('delta.targetFileSize' = '4m') AS SELECT * FROM web_sales"
        )
        run_timed(trial, weir, "write", create)
        run_timed(trial, weir, "OPTIMIZE", "OPTIMIZE out")
        check_second_optimize(trial, weir, out)
        for column in columns:
            most = max(map(len, files_by_value(trial, out, "web_sales", column)))
            trial.at_most(f"% of files for the worst {column}", 100 * most / len(live_files(out)), 25)

        rewritten = []
        for number in range(rounds):
            execute(weir, f"INSERT INTO out SELECT * FROM web_sales WHERE ws_order_number % 100 = {number}")
            before = live_files(out)
            execute(weir, "OPTIMIZE out")
            gone = before.keys() - live_files(out).keys()
            rewritten.append(100 * sum(before[file] for file in gone) / sum(before.values()))
    trial.note("% of bytes rewritten, by round", " ".join(f"{share:.0f}" for share in rewritten))
    trial.at_most("% of bytes rewritten, mean", mean(rewritten), 10)
    total = sum(live_files(out).values())
    for column in columns:
        most = max(sum(f.size for f in files) for files in files_by_value(trial, out, "web_sales", column))
        trial.at_most(f"% of bytes for the worst {column}, at the end", 100 * most / total, 30)
    trial.reads_back(out, f"FROM web_sales UNION ALL FROM web_sales WHERE ws_order_number % 100 < {rounds}")


def clustering_spills(trial: Trial) -> None:
    """store_sales, which is larger than --memory 1g, clustered in place."""
    table = trial.link("store_sales")
    before = live_files(table)
    trial.note("table on disk, MB", f"{sum(before.values()) / 1e6:.0f}")
    with trial.cluster("1g", 1.5 * GIB) as weir:
        execute(weir, "ALTER TABLE store_sales CLUSTER BY (ss_sold_date_sk, ss_item_sk)")
        run_timed(trial, weir, "OPTIMIZE", "OPTIMIZE store_sales")
    trial.exactly("files left unclustered", len(before.keys() & live_files(table).keys()), 0)
    trial.reads_back(table, "FROM store_sales")


def changed_rows(days: str) -> str:
    """A condition for a tenth of the sales on the days of date_dim that meet `days`."""
    return f"ss_sold_date_sk IN (SELECT d_date_sk FROM date_dim WHERE {days}) AND ss_ticket_number % 10 = 0"


def merge_source(days: str) -> str:
    return f"SELECT * REPLACE (ss_quantity + 1 AS ss_quantity) FROM store_sales WHERE {changed_rows(days)}"


def merge_from(source: str, target: str = "store_sales") -> str:
    return (
        f"MERGE INTO {target} t USING {source} ON {MERGE_KEY}"
        " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )


def after_change(days: str) -> str:
    quantity = f"CASE WHEN {changed_rows(days)} THEN ss_quantity + 1 ELSE ss_quantity END"
    return f"SELECT * REPLACE ({quantity} AS ss_quantity) FROM store_sales"


@dataclass(frozen=True)
class Change:
    """What it cost an engine to change rows."""

    engine: str
    seconds: float
    files_opened: int
    peak_bytes: int

    def enter(self, trial: Trial) -> None:
        measures = {"Seconds": self.seconds, "Files opened": self.files_opened}
        trial.enter(self.engine, {**measures, "Largest process, MB": self.peak_bytes / 1e6})


def change_rows(trial: Trial, sql: str, expected_sql: str, peak_bar: float | None = None) -> Change:
    table = trial.link("store_sales")
    trial.link("date_dim")
    with trial.cluster(peak_bar=peak_bar) as weir, watch_opens([table]) as opened:
        seconds = run_timed(trial, weir, sql.split()[0], sql)
        peak = max(weir.peaks().values())
    trial.at_most("files opened", len(opened), FILES_OF_THOSE_DAYS)
    trial.reads_back(table, expected_sql)
    return Change("Weir, two workers", seconds, len(opened), peak)


def time_and_peak(work: Callable[[], None]) -> tuple[float, int]:
    return timed(work)[1], peak_memory(os.getpid())


def run_apart(work: Callable[[], None]) -> tuple[float, int]:
    """The seconds and the peak memory of `work`, in a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(time_and_peak, work).result()


def against_delta_rs(trial: Trial, ours: float, bar: float, work: Callable[[], None]) -> None:
    theirs, peak = run_apart(work)
    trial.note("delta-rs", f"{theirs:.2f} s, {peak / 1e6:.0f} MB")
    trial.at_least("delta-rs's time / Weir's", theirs / ours, bar)


def merge_with_delta_rs(table: Path, source: pa.Table) -> None:
    merger = DeltaTable(table).merge(source, MERGE_KEY, source_alias="s", target_alias="t")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()


def delta_rs_merges(trial: Trial, table: Path, source: Path) -> Change:
    with watch_opens([table]) as opened:
        seconds, peak = run_apart(partial(merge_with_delta_rs, table, read_by_delta_rs(source)))
    return Change(f"delta-rs {version('deltalake')}", seconds, len(opened), peak)


def spark_merges(trial: Trial, table: Path, source: Path) -> Change:
    track = Track([table, source], str(trial.warehouse), trial.binary, trial.duckdb_python)
    with spark(track) as engine, watch_opens([table]) as opened:
        _, seconds = engine.ask(merge_from(source.name, f"delta.`{table}`"))
        peak = engine.peak_memory()
    return Change(engine.label, seconds, len(opened), peak)


# peer -> its MERGE, and how many times as fast Weir should be
MERGERS = {"delta-rs": (delta_rs_merges, 10), "spark": (spark_merges, 1)}


def merge(trial: Trial) -> None:
    """A MERGE into store_sales of rows from five scattered days, by Weir and by each of --peers."""
    rows, source = trial.reference.sql(merge_source(SOME_DAYS)).to_arrow_table(), trial.warehouse / "s"
    write_deltalake(source, rows)
    trial.note("source rows", f"{rows.num_rows:,}")
    ours = change_rows(trial, merge_from("s"), after_change(SOME_DAYS), peak_bar=1e9)
    ours.enter(trial)

    for number, peer in enumerate(trial.peers):
        merges, bar = MERGERS[peer]
        copy = trial.warehouse / f"peer{number}"
        link_table(trial.lake / "store_sales", copy)
        try:
            theirs = merges(trial, copy, source)
            is_right = checksum_by_delta_rs(copy, trial.reference) == trial.expected(after_change(SOME_DAYS))
        except Exception as error:  # Each peer has errors of its own.
            trial.enter(peer, {"Failure": brief(str(error))})
            continue
        if is_right:
            theirs.enter(trial)
            trial.at_least(f"{theirs.engine} / Weir", theirs.seconds / ours.seconds, bar)
        else:
            trial.enter(theirs.engine, {"Failure": "wrong rows"})


def one_row_upsert(trial: Trial) -> None:
    """A MERGE of one row into a table, and into one of ten times the files."""
    peaks = []
    for rows in [2_000_000, 20_000_000]:
        create = f"CREATE TABLE t{rows} TBLPROPERTIES ('delta.targetFileSize' = '1m')"
        with trial.cluster() as weir:
            execute(weir, f"{create} AS SELECT id, id * id % 99991 AS v FROM range({rows})")
        with trial.cluster() as weir:
            source = "(SELECT 7 AS id, 0 AS v) s ON t.id = s.id"
            execute(weir, f"MERGE INTO t{rows} t USING {source} WHEN MATCHED THEN UPDATE SET *")
            peaks.append(max(weir.peaks().values()))
    trial.at_most("growth of the largest process", peaks[1] / peaks[0], 1.2)


def update(trial: Trial) -> None:
    """An UPDATE of store_sales with the merge's days in a subquery."""
    sql = f"UPDATE store_sales SET ss_quantity = ss_quantity + 1 WHERE {changed_rows(SOME_DAYS)}"
    change_rows(trial, sql, after_change(SOME_DAYS))


def delete(trial: Trial) -> None:
    """A DELETE from store_sales with the merge's days in a subquery."""
    rows = changed_rows(SOME_DAYS)
    change_rows(
        trial, f"DELETE FROM store_sales WHERE {rows}", f"FROM store_sales WHERE ({rows}) IS NOT TRUE"
    )


def many_merges(trial: Trial) -> None:
    """Fifty merges on different days, after which store_sales prunes as well as before."""
    table = trial.link("store_sales")
    trial.link("date_dim")
    days = [f"(d_moy = {number % 12 + 1} AND d_dom = {number // 12 * 5 + 3})" for number in range(50)]

    def opened_by_one_month() -> int:
        with trial.cluster() as weir, watch_opens([table]) as opened:
            execute(weir, prune_queries()["one_month"])
        return len(opened)

    before = opened_by_one_month()
    trial.note("files that one_month opens before", str(before))
    with trial.cluster() as weir:
        _, seconds = timed(execute, weir, *(merge_from(f"({merge_source(day)}) s") for day in days))
        trial.note(f"{len(days)} merges, s", f"{seconds:.2f}")
    trial.at_most("files that one_month opens after", opened_by_one_month(), before + 2)
    trial.reads_back(table, after_change(" OR ".join(days)))


def write_with_delta_rs(source: Path, partition_by: str | None, table: Path) -> None:
    rows = QueryBuilder().register("t", DeltaTable(source)).execute("SELECT * FROM t")
    write_deltalake(table, rows, partition_by=partition_by, target_file_size=64 * MIB)


def compact_with_delta_rs(table: Path) -> None:
    DeltaTable(table).optimize.compact(target_size=64 * MIB)


def race(trial: Trial, out: str, statements: list[str], bar: float, peer: Callable[[Path], None]) -> None:
    """One Weir process writes the table `out`, then `peer` writes the table "peer"."""
    trial.link("web_sales")
    with trial.cluster(workers=0) as weir:
        _, ours = timed(execute, weir, *statements)
    trial.note("Weir, s", f"{ours:.2f}")
    against_delta_rs(trial, ours, bar, partial(peer, trial.warehouse / "peer"))
    for writer, table in [("Weir", out), ("delta-rs", "peer")]:
        sizes = live_files(trial.warehouse / table).values()
        trial.note(f"{writer} wrote", f"{len(sizes):,} files, {sum(sizes) / MIB:.0f} MiB")
    trial.reads_back(trial.warehouse / out, "FROM web_sales")


def race_copy(trial: Trial, column: str | None, bar: float) -> None:
    layout = f"PARTITIONED BY ({column})" if column else ""
    sql = (
        f"CREATE TABLE out {layout} TBLPROPERTIES ('delta.targetFileSize' = '64m') AS SELECT * FROM web_sales"
    )
    race(trial, "out", [sql], bar, partial(write_with_delta_rs, trial.lake / "web_sales", column))


def race_write(trial: Trial) -> None:
    """web_sales written with a 64 MiB target, by one Weir process and by delta-rs."""
    race_copy(trial, None, 1)


def race_partitioned(trial: Trial) -> None:
    """web_sales partitioned by day, by one Weir process and by delta-rs."""
    race_copy(trial, "ws_sold_date_sk", 2)


def race_compact(trial: Trial) -> None:
    """web_sales compacted to 64 MiB, by one Weir process and by delta-rs."""
    link_table(trial.lake / "web_sales", trial.warehouse / "peer")
    race(trial, "web_sales", [set_target("web_sales", "64m"), "OPTIMIZE web_sales"], 1, compact_with_delta_rs)


def create_table(trial: Trial) -> None:
    """web_sales into a new table by one Weir process, and into Parquet by DuckDB's COPY: warm, in turns."""
    track = Track([trial.link("web_sales")], str(trial.warehouse), trial.binary, trial.duckdb_python)
    file = trial.warehouse / "peer.parquet"
    turns = []
    with trial.cluster(workers=0) as weir, weir.connect() as connection, duckdb_files(track) as peer:
        for turn in range(1 + trial.runs):
            file.unlink(missing_ok=True)
            _, ours = weir_engine(connection).ask(f"CREATE TABLE out{turn} AS SELECT * FROM web_sales")
            _, theirs = peer.ask(f"COPY (FROM web_sales) TO {duck.literal(file)}")
            turns.append((ours, theirs))
    ours, theirs = map(median, zip(*turns[1:], strict=True))
    out = trial.warehouse / f"out{trial.runs}"
    sizes, their_size = live_files(out).values(), file.stat().st_size
    trial.enter("Weir", {"Seconds": ours, "Files": len(sizes), "MiB": sum(sizes) / MIB})
    trial.enter(peer.label, {"Seconds": theirs, "Files": 1, "MiB": their_size / MIB})
    if checksum(trial.reference.read_parquet(str(file))) != trial.expected("FROM web_sales"):
        trial.enter(peer.label, {"Failure": "wrong rows"})
    trial.at_most("Weir's time / DuckDB's", ours / theirs, 1.1)
    trial.at_most("Weir's bytes / DuckDB's", sum(sizes) / their_size, 1)
    trial.reads_back(out, "FROM web_sales")


def load_csv(trial: Trial) -> None:
    """800 MiB of web_sales as CSV into a table at --memory 512m, and into Parquet by DuckDB."""
    file, peer = trial.warehouse / "sales.csv", trial.warehouse / "peer.parquet"
    trial.reference.execute(f"COPY (FROM web_sales LIMIT {CSV_ROWS}) TO '{file}'")
    trial.note("CSV, MiB", f"{file.stat().st_size / MIB:.0f}")

    def load(weir: Deployment) -> float:
        # Weir would remember the columns of a file that has not changed.
        file.touch()
        return timed(execute, weir, f"CREATE OR REPLACE TABLE out AS SELECT * FROM read_csv('{file}')")[1]

    def copy() -> float:
        return timed(duckdb.connect().execute, f"COPY (FROM read_csv('{file}')) TO '{peer}'")[1]

    with trial.cluster("512m", 700 * MIB, workers=0) as weir:
        ours, theirs = map(median, zip(*[(load(weir), copy()) for _ in range(3)], strict=True))
    trial.note("Weir and DuckDB, s", f"{ours:.2f}, {theirs:.2f}")
    trial.at_most("Weir's time / DuckDB's", ours / theirs, 1.5)
    trial.reads_back(trial.warehouse / "out", f"FROM '{peer}'")
    with trial.cluster("512m", 700 * MIB) as weir:
        trial.note("on two workers, s", f"{load(weir):.2f}")
        spent = {name: cpu_seconds(weir.processes[name].pid) for name in weir.peaks()}
    for name in ["worker1", "worker2"]:
        trial.at_least(f"% of the processor time in {name}", 100 * spent[name] / sum(spent.values()), 35)


def advice(trial: Trial) -> None:
    """SHOW ADVICE after a join of store_sales to a few scattered items, and the gain from following it."""
    join = (
        "SELECT i_brand, sum(ss_net_paid) FROM store_sales JOIN item ON ss_item_sk = i_item_sk"
        " WHERE i_manufact_id = 816 GROUP BY i_brand"
    )
    for table in ["store_sales", "item", "date_dim"]:
        trial.link(table)
    with trial.cluster() as weir, weir.connect() as connection:

        def bytes_read() -> int:
            answer, expected = query(connection, join), trial.reference.sql(join).to_arrow_table()
            trial.exactly("answers that differ", int(difference(answer, expected) is not None), 0)
            latest = (
                f"SELECT query_id FROM system.queries WHERE sql = '{join}' ORDER BY started_at DESC LIMIT 1"
            )
            scans = f"SELECT sum(bytes_read) FROM system.scans WHERE query_id = ({latest})"
            return int(query(connection, f"{scans} AND table_name LIKE '%store_sales'")[0][0].as_py())

        query(connection, prune_queries()["one_month"])
        before = bytes_read()
        rows = query(connection, "SHOW ADVICE FOR store_sales").to_pylist()
        rows = [row for row in rows if "CLUSTER BY (ss_item_sk)" in row["sql"].replace("`", "")]
        trial.exactly("proposals to cluster by ss_item_sk", len(rows), 1)
        for row in rows:
            for part in ["sql", "estimated_gain", "drawback"]:
                trial.note(part, " ".join(str(row[part]).split()))
            trial.at_least(
                "drawbacks that name ss_sold_date_sk", str(row["drawback"]).count("ss_sold_date_sk"), 1
            )
            trial.note("following it, s", f"{timed(execute, weir, *row['sql'].split(';'))[1]:.2f}")
            after = bytes_read()
            trial.note("MB read before and after", f"{before / 1e6:.1f}, {after / 1e6:.1f}")
            trial.at_least("bytes before / after", before / after, 5)
            error = float(row["estimated_gain"].split()[0]) / (before / after)
            trial.check("estimated gain / real", error, "from 0.5 to 2", 0.5 <= error <= 2)


CASES: list[Callable[[Trial], None]] = [
    partitioned,
    many_partitions,
    sized_write,
    sized_wide,
    sized_compressible,
    sized_skewed,
    sized_optimize,
    optimize_keeps_order,
    clustering,
    clustering_spills,
    merge,
    one_row_upsert,
    update,
    delete,
    many_merges,
    race_write,
    race_partitioned,
    race_compact,
    create_table,
    load_csv,
    advice,
]


def main() -> int:
    cases = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lake", type=lake_folder, help="the folder that `make_lake.py prune` wrote")
    parser.add_argument("--only", metavar="CASE,..", help=", ".join(cases))
    parser.add_argument("--peers", metavar="PEER,..", help=f"for merge (default: {','.join(MERGERS)})")
    parser.add_argument("--runs", type=positive, default=3, help="of create_table (default: %(default)s)")
    add_duckdb_option(parser)
    add_binary_option(parser)
    add_save_option(parser)
    args = parser.parse_args()
    peers = list(select(MERGERS, args.peers))

    reference = duck.connect(tables_in(args.lake))
    failed = []
    for name, case in select(cases, args.only).items():
        print(f"{name}: {case.__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="weir-writes-") as warehouse:
            trial = Trial(
                binary=args.weir,
                lake=args.lake,
                warehouse=Path(warehouse),
                reference=reference,
                duckdb_python=args.duckdb_python,
                peers=peers,
                runs=args.runs,
            )
            try:
                case(trial)
            except (dbapi.Error, DeltaError, BrokenExecutor, OSError) as error:
                print(f"  ERROR: {error}")
                trial.exactly("errors", 1, 0)
        if args.save and trial.engines:
            save(args.save / f"{name}.json", "write", portable(sys.argv), trial.engines, trial)
        if not trial.are_met():
            failed.append(name)
    if failed:
        print(f"FAILED: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
