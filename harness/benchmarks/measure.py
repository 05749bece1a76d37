"""Timing, and reports of figures beside their bars."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def timed(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> tuple[T, float]:
    """The result of `work`, and the seconds that it took."""
    start = time.perf_counter()
    result = work(*args, **kwargs)
    return result, time.perf_counter() - start


def cores() -> int:
    return len(os.sched_getaffinity(0))


def show(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def table_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(show, cells))} |"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table in Markdown."""
    return "\n".join([table_row(header), "|---" * len(header) + "|", *map(table_row, rows)])


def print_row(*cells: object) -> None:
    print(table_row(cells), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]] = ()) -> None:
    print(f"\n{table(header, rows)}", flush=True)


@dataclass
class Bars:
    """Figures beside the bars that they should meet."""

    rows: list[tuple[str, object, str, bool]] = field(default_factory=list)

    def check(self, label: str, figure: float, bar: str, met: bool) -> None:
        self.rows.append((label, figure, bar, met))

    def at_least(self, label: str, figure: float, bar: float) -> None:
        self.check(label, figure, f"at least {bar:,g}", figure >= bar)

    def at_most(self, label: str, figure: float, bar: float) -> None:
        self.check(label, figure, f"at most {bar:,g}", figure <= bar)

    def exactly(self, label: str, figure: int, bar: int) -> None:
        self.check(label, figure, f"exactly {bar:,}", figure == bar)

    def are_met(self) -> bool:
        return all(met for *_, met in self.rows)

    def table(self) -> str:
        rows = [(*cells, "ok" if met else "MISSED") for *cells, met in self.rows]
        return table(["measure", "figure", "bar", ""], rows)

    def report(self) -> int:
        """Print them, and return an exit status."""
        print(f"\n{self.table()}", flush=True)
        return int(not self.are_met())
