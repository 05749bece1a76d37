"""What a Delta table's log says of its live files, as delta-rs reads it."""

from argparse import ArgumentTypeError
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable


@dataclass(frozen=True)
class FileRange:
    """One file's size, and its statistics for one column."""

    size: int
    low: Any
    high: Any
    all_null: bool

    def may_hold(self, key: Any) -> bool:
        if self.all_null:
            return False
        return (self.low is None or self.low <= key) and (self.high is None or key <= self.high)


def tables_in(warehouse: Path) -> list[Path]:
    return sorted(log.parent for log in warehouse.glob("[!.]*/_delta_log"))


def lake_folder(text: str) -> Path:
    """The type of a command's argument that names a folder of tables."""
    if not tables_in(Path(text)):
        raise ArgumentTypeError(f"{text} has no tables: make_lake.py writes them")
    return Path(text).resolve()


def add_actions(table: Path) -> list[dict[str, Any]]:
    return list(pa.table(DeltaTable(table).get_add_actions(flatten=True)).to_pylist())


def live_files(table: Path) -> dict[Path, int]:
    """Each live file's absolute path and size."""
    root = table.resolve()
    return {root / unquote(add["path"]): add["size_bytes"] for add in add_actions(table)}


def file_ranges(table: Path, column: str) -> list[FileRange]:
    return [
        FileRange(
            size=add["size_bytes"],
            low=add.get(f"min.{column}"),
            high=add.get(f"max.{column}"),
            all_null=add["num_records"] is not None and add.get(f"null_count.{column}") == add["num_records"],
        )
        for add in add_actions(table)
    ]
