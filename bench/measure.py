"""Timing, reports, and the options that the benchmarks share."""

import argparse
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def timed(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> tuple[T, float]:
    """The result of `work`, and the seconds that it took."""
    start = time.perf_counter()
    result = work(*args, **kwargs)
    return result, time.perf_counter() - start


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""

    def show(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    print("|", " | ".join(map(show, cells)), "|", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]] = ()) -> None:
    print()
    print_row(*header)
    print("|---" * len(header) + "|")
    for row in rows:
        print_row(*row)


@dataclass
class Bars:
    """Figures beside the bars that they should meet."""

    rows: list[tuple[str, object, str, bool]] = field(default_factory=list)

    def at_least(self, label: str, figure: float, bar: float) -> None:
        self.rows.append((label, figure, f"at least {bar:,g}", figure >= bar))

    def at_most(self, label: str, figure: float, bar: float) -> None:
        self.rows.append((label, figure, f"at most {bar:,g}", figure <= bar))

    def report(self) -> int:
        """Print them, and return an exit status."""
        rows = [(*cells, "ok" if met else "MISSED") for *cells, met in self.rows]
        print_table(["measure", "figure", "bar", ""], rows)
        return int(not all(met for *_, met in self.rows))


def select(choices: Mapping[str, T], only: str | None) -> dict[str, T]:
    """The choices that an `--only` option names, or all of them."""
    names = only.split(",") if only else list(choices)
    if unknown := [name for name in names if name not in choices]:
        sys.exit(f"unknown: {', '.join(unknown)}; choose from {', '.join(choices)}")
    return {name: choices[name] for name in names}


def setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    return name.strip(), value.strip()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("expected 1 or more")
    return int(text)


def counts(text: str) -> list[int]:
    return [positive(part) for part in text.split(",")]


def add_query_options(parser: argparse.ArgumentParser, runs: int) -> None:
    parser.add_argument("--workers", type=int, default=0, help="size of the cluster (default: one process)")
    parser.add_argument("--memory", help="each Weir process's --memory")
    parser.add_argument("--runs", type=positive, default=runs, help="timed runs (default: %(default)s)")
    parser.add_argument("--only", metavar="QUERY,..")
    parser.add_argument("--set", type=setting, action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--timeout", type=float, default=120, help="seconds a query (default: %(default)s)")
