"""DuckDB as the reference: views over Delta tables' live Parquet files, with no log to read."""

from collections.abc import Iterable
from pathlib import Path

import duckdb

from delta_log import live_files


def connect(tables: Iterable[Path]) -> duckdb.DuckDBPyConnection:
    """A connection with one view per table, named as its folder. Deletion vectors are not applied."""
    connection = duckdb.connect()
    connection.execute("SET parquet_metadata_cache = true")
    connection.execute("SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
    connection.execute("SET enable_progress_bar = false")
    for table in tables:
        files = ", ".join("'" + str(file).replace("'", "''") + "'" for file in sorted(live_files(table)))
        connection.execute(f'CREATE VIEW "{table.name}" AS SELECT * FROM read_parquet([{files}])')
    return connection
