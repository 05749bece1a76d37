"""The command-line options that the benchmarks share."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from harness.checkout import TARGET
from harness.tables.folders import tables_in

T = TypeVar("T")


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


def lake_folder(text: str) -> Path:
    """The type of a command's argument that names a folder of tables."""
    if not tables_in(Path(text)):
        raise argparse.ArgumentTypeError(f"{text} has no tables: make_lake.py writes them")
    return Path(text).resolve()


def add_binary_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weir", type=Path, default=TARGET / "release" / "weir", help="default: %(default)s")


def add_duckdb_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--duckdb-python",
        type=Path,
        default=sys.executable,
        help="a Python with the DuckDB that reads the files",
    )


def add_save_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="save the figures, for write_page.py")


def add_query_options(parser: argparse.ArgumentParser, runs: int) -> None:
    parser.add_argument("--workers", type=int, default=0, help="size of the cluster (default: one process)")
    parser.add_argument("--memory", help="each Weir process's --memory")
    parser.add_argument("--runs", type=positive, default=runs, help="timed runs (default: %(default)s)")
    parser.add_argument("--only", metavar="QUERY,..")
    parser.add_argument("--set", type=setting, action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--timeout", type=float, default=120, help="seconds a query (default: %(default)s)")
