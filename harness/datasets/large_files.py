"""A table of two large files, and a query that reads all of it."""

from pathlib import Path

from deltalake import convert_to_deltalake

from harness.checks import duck

# The name of both the table and the query.
LARGE_SCAN = "two_large_files"
MEASURES = ["ss_quantity", "ss_net_paid", "ss_net_profit", "ss_ext_sales_price"]
SUMS = ", ".join(f"sum({column}) AS {column}" for column in MEASURES)
LARGE_SCAN_SQL = f"SELECT ss_item_sk % 100 AS bucket, {SUMS} FROM {LARGE_SCAN} GROUP BY ss_item_sk % 100"


def write_large_files(store_sales: Path, table: Path) -> None:
    """Copy five columns of every row of `store_sales`."""
    table.mkdir()
    with duck.connect([store_sales]) as connection:
        for half in range(2):
            rows = f"SELECT ss_item_sk, {', '.join(MEASURES)} FROM store_sales WHERE ss_item_sk % 2 = {half}"
            file = duck.literal(table / f"{half}.parquet")
            connection.execute(f"COPY ({rows}) TO {file} (COMPRESSION zstd)")
    convert_to_deltalake(table)
