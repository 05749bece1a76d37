"""A temporary warehouse for one write benchmark, and the checks of what was written to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from harness.benchmarks.measure import Bars, show
from harness.servers.deployment import Deployment
from harness.servers.flight import query
from harness.servers.launch import deploy
from harness.tables.folders import link_table

WORKERS = 2


def checksum(rows: duckdb.DuckDBPyRelation) -> tuple[int, int]:
    """The number of rows and the sum of their hashes, whatever the order of rows and columns."""
    columns = ", ".join(f'"{name}"' for name in sorted(rows.columns))
    [(count, total)] = rows.aggregate(f"count(*), sum(hash({columns}))").fetchall()
    return count, total


def checksum_by_delta_rs(table: Path, connection: duckdb.DuckDBPyConnection) -> tuple[int, int]:
    stream = QueryBuilder().register("t", DeltaTable(table)).execute("SELECT * FROM t")
    return checksum(connection.from_arrow(pa.RecordBatchReader.from_stream(stream)))


def execute(weir: Deployment, *statements: str) -> None:
    with weir.connect() as connection:
        for statement in statements:
            query(connection, statement)


@dataclass(kw_only=True)
class Trial(Bars):
    """It prints each figure as it comes."""

    binary: Path
    lake: Path
    warehouse: Path
    reference: duckdb.DuckDBPyConnection  # over the lake's tables, which never change
    duckdb_python: Path
    peers: list[str]
    runs: int
    # What a case that sets engines side by side has measured: label -> measure -> figure
    engines: dict[str, dict[str, object]] = field(default_factory=dict)
    checksums: dict[str, tuple[int, int]] = field(default_factory=dict)

    def link(self, name: str) -> Path:
        link_table(self.lake / name, self.warehouse / name)
        return self.warehouse / name

    @contextmanager
    def cluster(
        self, memory: str | None = None, peak_bar: float | None = None, workers: int = WORKERS
    ) -> Iterator[Deployment]:
        """New processes on the warehouse. Their peak memory is reported at the end, against `peak_bar`."""
        with deploy(self.binary, self.warehouse, workers, memory) as weir:
            try:
                yield weir
            finally:
                for death in weir.deaths():
                    print(death)
            peaks = weir.peaks()
        self.note("peak memory, MB", ", ".join(f"{name} {peak / 1e6:.0f}" for name, peak in peaks.items()))
        if peak_bar:
            self.at_most("largest process, MB", max(peaks.values()) / 1e6, peak_bar / 1e6)

    def note(self, label: str, figure: str) -> None:
        print(f"  {label:52} {figure}", flush=True)

    def enter(self, engine: str, measures: dict[str, object]) -> None:
        self.engines.setdefault(engine, {}).update(measures)
        self.note(engine, "; ".join(f"{name}: {show(figure)}" for name, figure in measures.items()))

    def check(self, label: str, figure: float, bar: str, met: bool) -> None:
        shown = f"{figure:,.2f}" if isinstance(figure, float) else f"{figure:,}"
        self.note(label, f"{shown:12} {bar:28} {'ok' if met else 'MISSED'}")
        super().check(label, figure, bar, met)

    def expected(self, sql: str) -> tuple[int, int]:
        """The checksum of the rows that `sql` gives on the lake."""
        if sql not in self.checksums:
            self.checksums[sql] = checksum(self.reference.sql(sql))
        return self.checksums[sql]

    def reads_back(self, table: Path, expected_sql: str) -> None:
        """Check that delta-rs reads from `table` the rows that `expected_sql` gives on the lake."""
        expected, actual = self.expected(expected_sql), checksum_by_delta_rs(table, self.reference)
        self.exactly("rows that deltalake reads", actual[0], expected[0])
        self.exactly("checksums that differ", int(actual[1] != expected[1]), 0)
