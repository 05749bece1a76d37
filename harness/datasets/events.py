"""Events with random ids, in files by arrival: a table whose order says nothing of its keys."""

from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake


def events(start: int, end: int, accounts: int = 5_000_000) -> pa.Table:
    return duckdb.sql(f"""
        SELECT md5(n::VARCHAR)::UUID::VARCHAR AS event_id, n AS arrival,
               (hash(n) % {accounts})::BIGINT AS account_id, DATE '2024-01-01' + (n // 50000)::INT AS day,
               ['view', 'click', 'buy'][1 + (hash(n, 1) % 3)::INT] AS kind,
               ((hash(n, 2) % 100000) / 100)::DECIMAL(9, 2) AS amount
        FROM range({start}, {end}) AS t(n)""").to_arrow_table()


def write_events(table: Path | str, files: int, rows: int, accounts: int = 5_000_000, **options: Any) -> None:
    """With delta-rs and its `options`. Each file has `rows` rows."""
    for start in range(0, files * rows, rows):
        write_deltalake(table, events(start, start + rows, accounts), mode="append", **options)
    DeltaTable(table, storage_options=options.get("storage_options")).create_checkpoint()
