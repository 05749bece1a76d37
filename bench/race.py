#!/usr/bin/env python3
"""Race Weir against its peers on the same tables and cores, and compare every answer with DuckDB's.

    prune    the queries of prune-suite.sql
    tpcds    the 99 queries of TPC-DS
    tpch     the 22 queries of TPC-H
    minio    the selective queries of prune-suite.sql and a scan of two large files, on MinIO with
             a delay added to each request

Each engine answers a query once to warm up. Then they take turns, in a shuffled order.
Fails if Weir gives an error or a wrong answer, or misses a bar. A peer's failure is only reported.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from harness.benchmarks.courses import COURSES
from harness.benchmarks.engines import ENGINES, LOCAL_ONLY, Track
from harness.benchmarks.measure import cores
from harness.benchmarks.options import (
    add_binary_option,
    add_duckdb_option,
    add_save_option,
    lake_folder,
    positive,
    select,
    setting,
)
from harness.benchmarks.race import Race
from harness.benchmarks.results import portable, save
from harness.benchmarks.sections import engine_table
from harness.benchmarks.standings import Standings
from harness.checks import duck
from harness.datasets.large_files import LARGE_SCAN, write_large_files
from harness.storage.slow_store import BUCKET, slow_store
from harness.tables.folders import link_table, tables_in

# The peers have no indexes. key-suite.sql measures them.
NO_INDEXES = {"weir.index.enabled": "false"}


def tables_of(queries: Iterable[str], lake: Path) -> list[Path]:
    """The tables that the queries name, so that no other is uploaded or registered."""
    words = set(re.findall(r"\w+", " ".join(queries).lower()))
    return [table for table in tables_in(lake) if table.name in words]


def move_to_minio(race: Race, queries: Mapping[str, str], args: argparse.Namespace, stack: ExitStack) -> None:
    tables = race.track.tables
    if LARGE_SCAN in queries:
        # The lake is never written to, so the new table goes into a copy of it.
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weir-race-")))
        for table in tables:
            link_table(table, copy / table.name)
        write_large_files(args.lake / "store_sales", copy / LARGE_SCAN)
        tables = tables_in(copy)
    store = stack.enter_context(slow_store(tables, args.store))
    race.track = replace(race.track, tables=tables, root=f"s3://{BUCKET}", storage=store.options)
    race.delay, race.delay_seconds = store.delay_seconds, args.delay_ms / 1000


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("course", choices=COURSES)
    add("lake", type=lake_folder, help="the folder that make_lake.py wrote")
    add("--only", metavar="QUERY,..")
    add("--engines", metavar="ENGINE,..", help=", ".join(ENGINES))
    add("--runs", type=positive, default=5, help="timed runs (default: %(default)s)")
    add(
        "--patience",
        type=float,
        default=10,
        help="seconds of one query after which an engine runs it no more",
    )
    add(
        "--once",
        metavar="ENGINE,..",
        default="spark",
        help="time these on their first and only answer; '' for none (default: %(default)s)",
    )
    add("--memory", help="each Weir process's --memory")
    add("--set", type=setting, action="append", default=[], metavar="NAME=VALUE", help="a setting of Weir")
    add(
        "--timeout", type=float, default=300, help="seconds a query, in Weir and Spark (default: %(default)s)"
    )
    add(
        "--earlier-weir",
        type=Path,
        metavar="BINARY",
        help="another Weir to race, with no cache of remote data",
    )
    add("--earlier-commit", metavar="COMMIT", help="what that one was built from, for its label")
    add("--delay-ms", type=float, default=20, help="on MinIO (default: %(default)s)")
    add("--store", type=Path, metavar="FOLDER", help="keep MinIO's copy of this lake here")
    add_duckdb_option(parser)
    add_binary_option(parser)
    add_save_option(parser)
    return parser


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    course = COURSES[args.course]
    queries, keys = select(course.queries(), args.only), list(select(ENGINES, args.engines or course.engines))
    once = list(select(ENGINES, args.once)) if args.once else []
    if args.earlier_weir and "earlier" not in keys:
        keys.append("earlier")
    if "earlier" in keys and not args.earlier_weir:
        parser.error("the engine earlier needs --earlier-weir")
    if args.course == "minio" and set(keys) & set(LOCAL_ONLY):
        parser.error(f"{', '.join(LOCAL_ONLY)} race only on local files")
    tables = tables_of(queries.values(), args.lake)
    if not tables and list(queries) != [LARGE_SCAN]:
        parser.error(f"{args.lake} has none of the tables of {args.course}")

    track = Track(
        tables,
        str(args.lake),
        args.weir,
        args.duckdb_python,
        memory=args.memory,
        settings=NO_INDEXES | dict(args.set),
        timeout_seconds=args.timeout,
        earlier_binary=args.earlier_weir,
        earlier_commit=args.earlier_commit,
    )
    standings = Standings(course.title, course.summary_name, cores())
    race = Race(track, standings, args.runs, args.patience)
    with ExitStack() as stack:
        if args.course == "minio":
            move_to_minio(race, queries, args, stack)
        race.run(queries, duck.connect(race.track.tables), keys, once)

    print(f"\n{engine_table(standings)}")
    bars = course.bars(standings)
    if args.save:
        command = portable(sys.argv, "FOLDER" if args.course.startswith("tpc") else "LAKE")
        save(args.save / f"{args.course}.json", "race", command, asdict(standings), bars)
    return bars.report()


if __name__ == "__main__":
    sys.exit(main())
