"""TPC-DS and TPC-H: their queries, and their tables as delta-rs writes them."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, convert_to_deltalake, write_deltalake
from duckdb_extensions import import_extension

# table -> (sort key, number of files)
Layout = dict[str, tuple[str, int]]

PRUNE: Layout = {
    "store_sales": ("ss_sold_date_sk", 400),
    "store_returns": ("sr_returned_date_sk", 100),
    "catalog_sales": ("cs_item_sk", 400),
    "web_sales": ("ws_bill_customer_sk", 200),
    "customer": ("c_customer_id", 50),
}
PRUNE_DIMENSIONS = ["date_dim", "item", "store", "customer_address"]
TPCDS: Layout = {
    "store_sales": ("ss_sold_date_sk", 40),
    "store_returns": ("sr_returned_date_sk", 12),
    "catalog_sales": ("cs_sold_date_sk", 30),
    "catalog_returns": ("cr_returned_date_sk", 12),
    "web_sales": ("ws_sold_date_sk", 20),
    "web_returns": ("wr_returned_date_sk", 12),
    "inventory": ("inv_date_sk", 20),
}
LAYOUTS = {"prune": PRUNE, "tpcds": TPCDS}
# table -> number of files
TPCH = {"lineitem": 40, "orders": 10, "partsupp": 10} | dict.fromkeys(
    ["customer", "part", "supplier", "nation", "region"], 1
)
GENERATOR = Path(sys.executable).with_name("tpcgen-cli")


def write_sorted(source: Path, target: Path, key: str | None, files: int) -> None:
    order = f"ORDER BY {key}" if key else ""
    rows: pa.Table = duckdb.sql(f"SELECT * FROM '{source}' {order}").to_arrow_table()
    step = -(-rows.num_rows // files)
    # Statistics for every column: the default stops at the first 32.
    properties = {"delta.dataSkippingNumIndexedCols": "-1"}
    # An interrupted run must not leave half a table under the table's name.
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    DeltaTable.create(partial, rows.schema, configuration=properties)
    for start in range(0, rows.num_rows, step):
        write_deltalake(partial, rows.slice(start, step), mode="append")
    DeltaTable(partial).create_checkpoint()
    partial.rename(target)
    print(f"{target.name}: {rows.num_rows:,} rows", flush=True)


def write_tpch(lake: Path, scale: float = 10) -> None:
    """The generator's own files, in its own order, with a Delta log added."""
    lake.mkdir(parents=True, exist_ok=True)
    for name, files in TPCH.items():
        if not (lake / name).exists():
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=lake) as raw:
                options = ["-s", str(scale), "-T", name, "-p", str(files), "-o", raw]
                subprocess.run([GENERATOR, "tpch", "parquet", *options], check=True)
                convert_to_deltalake(Path(raw) / name)
                (Path(raw) / name).rename(lake / name)


def write_tpcds(kind: str, lake: Path) -> None:
    layout = LAYOUTS[kind]
    only = ["-s", "10", "-T", ",".join([*PRUNE, *PRUNE_DIMENSIONS])] if kind == "prune" else []
    with tempfile.TemporaryDirectory() as raw:
        subprocess.run([GENERATOR, "tpcds", "parquet", "-o", raw, *only], check=True)
        for source in sorted(Path(raw).glob("*.parquet")):
            if source.stem != "dbgen_version" and not (lake / source.stem).exists():
                write_sorted(source, lake / source.stem, *layout.get(source.stem, (None, 1)))


def query_texts(benchmark: str) -> dict[str, str]:
    with duckdb.connect() as connection:
        import_extension(benchmark, con=connection)
        connection.load_extension(benchmark)
        rows = connection.execute(f"SELECT query_nr, query FROM {benchmark}_queries()").fetchall()
    return {str(number): text for number, text in rows}
