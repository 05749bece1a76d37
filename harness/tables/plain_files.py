"""Plain files for Weir to load."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from harness.clients.sessions import Db

Rows = Sequence[Mapping[str, object]]
FORMATS = ["parquet", "csv", "json"]


def as_csv(rows: Rows, **dialect: Any) -> str:
    text = io.StringIO()
    dialect.setdefault("lineterminator", "\n")
    writer = csv.DictWriter(text, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def save(file: Path, content: str | bytes) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def save_table(file: Path, table: pa.Table, **options: Any) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, file, **options)
    return file


def save_rows(file: Path, rows: Rows) -> Path:
    """In the format that the name's ending stands for."""
    if file.suffix == ".parquet":
        return save_table(file, pa.Table.from_pylist(rows))
    return save(file, as_csv(rows) if file.suffix == ".csv" else "\n".join(map(json.dumps, rows)))


def load(db: Db, content: str | bytes, options: str = "", form: str = "csv") -> pa.Table:
    """The rows that Weir reads from a file `in.{form}` with this content."""
    file = save(db.folder / f"in.{form}", content)
    return db.query(f"SELECT * FROM read_{form}('{file}'{options and ', '}{options})")
