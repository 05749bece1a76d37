#!/usr/bin/env python3
"""Measure key indexes: key-suite.sql beside DuckDB, and what an index costs and saves elsewhere.

It works on hard-linked copies of the lake's tables, beside the lake.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from harness.benchmarks.engines import Track, duckdb_files, weir_engine
from harness.benchmarks.measure import Bars, print_row, print_table, timed
from harness.benchmarks.options import add_binary_option, lake_folder, positive, select
from harness.benchmarks.runner import QueryRunner
from harness.checks import duck
from harness.checks.opened_files import watch_files, watch_opens
from harness.clients.sessions import Session, session
from harness.datasets.events import events
from harness.datasets.prune_suite import KEY_SUITE, read_suite
from harness.servers.launch import deploy
from harness.tables.by_hand import file_of, write_table
from harness.tables.delta_rs import lay_out, live_files
from harness.tables.folders import link_table, tables_in
from harness.tables.indexes import index_bytes
from harness.tables.log import actions, version
from harness.tables.properties import set_properties

MIB = 1 << 20
ROWS = 20_000_000
BY_ID = "CREATE INDEX by_id ON {} (event_id)"


@dataclass
class Trial:
    args: argparse.Namespace
    folder: Path
    bars: Bars

    @contextmanager
    def weir(self, memory: str = "4g") -> Iterator[Session]:
        with (
            deploy(self.args.weir, self.folder, self.args.workers, memory) as weir,
            session(weir, timeout=600) as db,
        ):
            yield db

    def copy(self, name: str, source: str = "events") -> Path:
        link_table(self.args.lake / source, self.folder / name)
        return self.folder / name

    def medians(self, *works: Callable[[int], object], runs: int | None = None) -> list[float]:
        """Milliseconds of each of `works`, which take turns and are given the number of the turn."""
        turns = [[timed(work, turn)[1] for work in works] for turn in range(1 + (runs or self.args.runs))]
        return [1000 * median(times) for times in zip(*turns[1:], strict=True)]

    def on_each(self, db: Session, sql: str, tables: list[str], runs: int | None = None) -> list[float]:
        """Likewise for `sql`, with each of `tables` in its braces."""

        def work(table: str) -> Callable[[int], object]:
            return lambda _: db.query(sql.format(table))

        return self.medians(*map(work, tables), runs=runs)

    def twins(self) -> Path:
        """Copy the events as `plain` and as `indexed`, whose folder is returned."""
        self.copy("plain")
        return self.copy("indexed")


def suite(trial: Trial) -> None:
    cases, tables = read_suite(KEY_SUITE), [trial.copy(it.name, it.name) for it in tables_in(trial.args.lake)]
    with trial.weir() as db:
        for floor in (floor for case in cases.values() for floor in case.floors):
            db.query(f"CREATE INDEX by_{floor.column} ON {floor.table} ({floor.column})")
    reference, speedups = duck.connect(tables), []
    with duckdb_files(Track(tables, str(trial.folder), trial.args.weir, trial.args.duckdb_python)) as peer:
        print_table(["query", "files", "holders", "opened", "Weir, ms", f"{peer.label}, ms", "ratio"])
        for name, case in cases.items():
            runner, [floor] = QueryRunner(case.sql, reference), case.floors
            with trial.weir() as db:
                with watch_opens([trial.folder / floor.table]) as opened:
                    runner.enter("weir", weir_engine(db.connection))
                runner.enter("peer", peer)
                own, theirs = runner.take_turns(["weir", "peer"], trial.args.runs).values()
            holders, files = floor.holders(trial.folder, reference), live_files(trial.folder / floor.table)
            speedups.append(theirs / own)
            print_row(name, len(files), holders, len(opened), own, theirs, theirs / own)
            trial.bars.exactly(f"{name}: wrong answers", int(not runner.verdict("weir").right), 0)
            trial.bars.at_most(f"{name}: files opened beyond the holders", len(opened) - holders, 2)
    trial.bars.at_least("DuckDB's time / Weir's, geometric mean", geometric_mean(speedups), 15)


def build(trial: Trial) -> None:
    table = trial.copy("events")
    with trial.weir("512m") as db:
        _, seconds = timed(db.query, BY_ID.format("events"))
        peak = max(db.deployment.peaks().values()) / MIB
    print_table(["build at --memory 512m, s", "peak, MiB"], [[seconds, peak]])
    trial.bars.at_most("bytes of the index for each row", index_bytes(table) / ROWS, 8)


def merge(trial: Trial) -> None:
    def upsert(table: str, rows: int, turn: int) -> None:
        db.query(
            f"MERGE INTO {table} t USING source{rows}_{turn} s ON t.event_id = s.event_id"
            " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )

    table = trial.twins()
    with trial.weir() as db:
        for rows, turn in [(2000, 0), *((10, turn) for turn in range(trial.args.runs + 2))]:
            arrivals = ", ".join(str(it + 1000 * turn + rows) for it in range(0, ROWS, ROWS // rows))
            db.query(f"CREATE TABLE source{rows}_{turn} AS SELECT * FROM plain WHERE arrival IN ({arrivals})")
        for name in "indexed", "plain":
            set_properties(db, name, {"enableDeletionVectors": True})
        files = set(table.glob("*.parquet"))
        db.query(BY_ID.format("indexed"))
        with watch_files(files) as opened:
            upsert("indexed", 10, trial.args.runs + 1)
        own, plain = trial.medians(
            lambda turn: upsert("indexed", 10, turn), lambda turn: upsert("plain", 10, turn)
        )
        upsert("indexed", 2000, 0)
    print_table(["MERGE of ten rows, ms", "without the index"], [[own, plain]])
    trial.bars.exactly("files that a MERGE of ten rows opens", len(opened), 10)
    trial.bars.at_least("its time without the index / with it", plain / own, 10)
    added = [add for add in actions(table, "add", version(table)) if not add.get("deletionVector")]
    trial.bars.exactly("files that a scattered MERGE of 2,000 rows adds", len(added), 1)


def everywhere(trial: Trial) -> None:
    trial.twins()
    with trial.weir() as db:
        db.query(f"{BY_ID.format('indexed')}; CREATE INDEX by_account ON indexed (account_id)")
        db.query("CREATE TABLE wanted AS SELECT * FROM plain WHERE arrival % 400 = 0")
        for key in "event_id", "account_id":
            sql = f"SELECT count(*), sum(amount) FROM {{}} WHERE {key} IN (SELECT {key} FROM wanted)"
            own, plain = trial.on_each(db, sql, ["indexed", "plain"])
            trial.bars.at_most(
                f"a join on {key} in every block: time with the index / without", own / plain, 1.05
            )


def insert(trial: Trial) -> None:
    trial.twins()
    with trial.weir() as db:
        db.query(BY_ID.format("indexed"))
        print_table(["rows inserted", "with the index, ms", "without"])
        for rows in 1000, 100_000, 2_000_000:
            lay_out(trial.folder / f"new{rows}", [events(ROWS, ROWS + rows)])
            sql = f"INSERT INTO {{}} SELECT * FROM new{rows}"
            own, plain = trial.on_each(db, sql, ["indexed", "plain"])
            print_row(rows, own, plain)
            if rows >= 100_000:
                trial.bars.at_most(
                    f"an insert of {rows:,} rows: time with the index / without", own / plain, 1.25
                )


def growth(trial: Trial) -> None:
    with trial.weir() as db:
        for files in 200, 2000:
            parts = [file_of(events(2000 * file, 2000 * file + 2000)) for file in range(files)]
            write_table(trial.folder / f"files{files}", parts)
            db.query(BY_ID.format(f"files{files}"))
        sql = f"SELECT * FROM {{}} WHERE event_id = '{events(7, 8)['event_id'][0]}'"
        few, many = trial.on_each(db, sql, ["files200", "files2000"], runs=51)
    print_table(["a look-up in 200 files, ms", "in 2,000"], [[few, many]])
    trial.bars.at_most("a look-up in 2,000 files / in 200", many / few, 2)


PARTS = {it.__name__: it for it in [suite, build, merge, everywhere, insert, growth]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lake", type=lake_folder, help="the folder of `make_lake.py prune` and `events`")
    parser.add_argument("--only", metavar="PART,..", help=", ".join(PARTS))
    parser.add_argument("--workers", type=int, default=0, help="size of the cluster (default: one process)")
    parser.add_argument("--runs", type=positive, default=9, help="timed runs (default: %(default)s)")
    parser.add_argument("--duckdb-python", type=Path, default=Path(sys.executable), metavar="PYTHON")
    add_binary_option(parser)
    args, bars = parser.parse_args(), Bars()
    for part in select(PARTS, args.only).values():
        with tempfile.TemporaryDirectory(dir=args.lake.parent, prefix=".indexes-") as folder:
            part(Trial(args, Path(folder), bars))
    return bars.report()


if __name__ == "__main__":
    sys.exit(main())
