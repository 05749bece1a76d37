#!/usr/bin/env python3
"""Run selective joins on Weir and DuckDB: files opened beside the floor, answers and warm times.

Each query gets new Weir processes, so that no cached footer hides an open from the count.
Fails on a wrong answer or, unless a setting restricts pruning, on a count above the floor.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import duckdb
from adbc_driver_flightsql import dbapi

import duck
from answers import Verdict, judge
from delta_log import live_files, tables_in
from measure import add_query_options, select, timed
from opened_files import watch_opens
from servers import add_binary_option, deploy, query
from suite import PRUNE_SUITE, Query, read_suite


@dataclass(frozen=True)
class Outcome:
    opened: int
    verdict: Verdict
    weir_seconds: float
    duckdb_seconds: float


def restricts_pruning(name: str, value: str) -> bool:
    name, value = name.lower(), value.lower().strip("'")
    if name.endswith("dynamicfilepruning"):
        return value == "false"
    return name.endswith(("deltatablesizethreshold", "deltatablefilesthreshold")) and value != "0"


def run(case: Query, reference: duckdb.DuckDBPyConnection, args: argparse.Namespace) -> Outcome:
    def ask_duckdb() -> object:
        return reference.execute(case.sql).to_arrow_table()

    with (
        deploy(args.weir, args.lake, args.workers, args.memory) as weir,
        weir.connect(dict(args.set), args.timeout) as connection,
    ):
        with watch_opens(args.lake / floor.table for floor in case.floors) as opened:
            answer = query(connection, case.sql)
        verdict = judge(answer, ask_duckdb(), reference, case.sql)
        times = [(timed(query, connection, case.sql)[1], timed(ask_duckdb)[1]) for _ in range(args.runs)]
    return Outcome(len(opened), verdict, median(t[0] for t in times), median(t[1] for t in times))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lake", type=Path, help="the folder that `make_lake.py prune` wrote")
    parser.add_argument("--sql", type=Path, default=PRUNE_SUITE, metavar="FILE")
    add_query_options(parser, runs=5)
    add_binary_option(parser)
    args = parser.parse_args()
    if not (tables := tables_in(args.lake)):
        parser.error(f"{args.lake} has no tables: run `make_lake.py prune {args.lake}`")

    cases = select(read_suite(args.sql), args.only)
    reference = duck.connect(tables)
    floor_applies = not any(restricts_pruning(name, value) for name, value in args.set)
    speedups: dict[str, float] = {}
    failed = []
    print(f"DuckDB {duckdb.__version__}; Weir with {args.workers or 'no'} workers; median of {args.runs}")
    print(f"{'query':34} files floor opened  Weir ms  DuckDB ms  speed-up  answer")
    for name, case in cases.items():
        files = sum(len(live_files(args.lake / floor.table)) for floor in case.floors)
        floor = sum(floor.count(args.lake, reference) for floor in case.floors)
        print(f"{name:34} {files:5} {floor:5}", end=" ", flush=True)
        try:
            outcome = run(case, reference, args)
        except (dbapi.Error, OSError) as error:
            print(f"ERROR: {error}")
            failed.append(name)
            continue
        speedups[name] = outcome.duckdb_seconds / outcome.weir_seconds
        above = floor_applies and outcome.opened > floor
        print(
            f"{outcome.opened:6} {outcome.weir_seconds * 1000:8.1f} {outcome.duckdb_seconds * 1000:10.1f}"
            f" {speedups[name]:8.2f}x  {outcome.verdict.text}{'; ABOVE THE FLOOR' if above else ''}"
        )
        if above or not outcome.verdict.right:
            failed.append(name)

    standard = list(read_suite(PRUNE_SUITE))
    for label, names in [("first four", standard[:4]), ("first nine", standard[:9]), ("all", list(cases))]:
        if names and all(name in speedups for name in names):
            print(f"DuckDB's time / Weir's, geometric mean, {label}:", end=" ")
            print(f"{geometric_mean(speedups[name] for name in names):.2f}")
    if failed:
        print(f"FAILED: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
