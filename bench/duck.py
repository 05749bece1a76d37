"""DuckDB as the reference: views over Delta tables' live Parquet files, with no log to read."""

from collections.abc import Iterable
from pathlib import Path

import duckdb

from delta_log import live_files

SETTINGS = """
SET autoinstall_known_extensions = false;
SET parquet_metadata_cache = true;
SET default_null_order = 'nulls_first_on_asc_last_on_desc';
SET enable_progress_bar = false;
"""


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def views(tables: Iterable[Path]) -> str:
    """SQL that makes one view per table, named as its folder. Deletion vectors are not applied."""
    files = {table.name: ", ".join(map(literal, sorted(live_files(table)))) for table in tables}
    return "".join(f'CREATE VIEW "{name}" AS FROM read_parquet([{paths}]);' for name, paths in files.items())


def connect(tables: Iterable[Path]) -> duckdb.DuckDBPyConnection:
    return duckdb.connect().execute(SETTINGS + views(tables))
