#!/usr/bin/env python3
"""Run statements that want far more than `--memory`, and report the peak of the largest process.

Each case has processes of its own. An answer is compared with DuckDB's.
"""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from adbc_driver_flightsql import dbapi
from deltalake import convert_to_deltalake

from harness.benchmarks.options import add_binary_option, counts, lake_folder, select
from harness.checks import duck
from harness.checks.answers import difference
from harness.clients.partitions import SETTING
from harness.clients.sessions import Session, session
from harness.servers.launch import deploy

COLUMNS = "max(ss_item_sk + ss_ticket_number), sum(ss_net_paid + ss_list_price)"
TEXT = "concat(ss_ticket_number, ' of the item ', ss_item_sk)"
QUERIES = {
    "window": f"""SELECT {COLUMNS}, max(w) FROM
        (SELECT *, sum(ss_ext_sales_price) OVER () AS w FROM store_sales)""",
    "partitioned_window": f"""SELECT {COLUMNS}, sum(w) FROM
        (SELECT *, sum(ss_quantity) OVER (PARTITION BY ss_store_sk % 3) AS w FROM store_sales)""",
    "two_distinct": """SELECT count(DISTINCT ss_ticket_number), count(DISTINCT ss_net_paid * ss_item_sk)
        FROM store_sales""",
    "many_lists": f"""SELECT count(*), sum(length(array_join(a, ''))) FROM
        (SELECT array_agg({TEXT}) AS a FROM store_sales GROUP BY ss_item_sk % 1000)""",
    "few_lists": f"""SELECT length(array_join(array_agg({TEXT}), ''))
        FROM store_sales GROUP BY ss_item_sk % 3""",
}
PAUSED_SORTS = 8
Case = Callable[[Session, Path], str]


@cache
def expected(sql: str, lake: Path) -> pa.Table:
    reference = duck.connect([lake / "store_sales"])
    return reference.execute(sql.replace("array_join", "array_to_string")).to_arrow_table()


def answered(sql: str, db: Session, lake: Path) -> str:
    return difference(db.query(sql), expected(sql, lake)) or "right"


def paused_sorts(db: Session, lake: Path) -> str:
    with ExitStack() as clients:
        for _ in range(PAUSED_SORTS):
            other = clients.enter_context(session(db.deployment, timeout=None))
            other.query(f"SET {SETTING} = {db.rows(f'SET {SETTING}')[0][1]}")
            cursor = clients.enter_context(other.connection.cursor())
            cursor.execute("SELECT * FROM store_sales WHERE ss_sold_date_sk < 2450950 ORDER BY ss_net_paid")
            cursor.fetchone()
        sql = "SELECT count(*) FROM store_sales a JOIN store_sales b USING (ss_item_sk, ss_ticket_number)"
        return answered(f"{sql} WHERE a.ss_sold_date_sk = 2451000", db, lake)


def updated(rows: int, columns: int, size: int, db: Session, _: Path) -> str:
    """Changes one row of one file, which has one row group of random values of `size` bytes."""
    random = np.random.default_rng(0)

    def values() -> pa.Array:
        offsets = pa.py_buffer(np.arange(rows + 1, dtype=np.int32) * size)
        return pa.Array.from_buffers(
            pa.binary(), rows, [None, offsets, pa.py_buffer(random.bytes(rows * size))]
        )

    with tempfile.TemporaryDirectory() as folder:
        data = pa.table({"k": range(rows)} | {f"c{at}": values() for at in range(columns)})
        pq.write_table(data, f"{folder}/f.parquet", write_batch_size=1 + 1000 // size, use_dictionary=False)
        convert_to_deltalake(folder)
        db.query(f"UPDATE delta.`{folder}` SET k = -1 WHERE k = 7")
        found = duck.read_back(Path(folder), "count(*), sum(k)")
    return "right" if found == {(rows, sum(range(rows)) - 8): 1} else "wrong"


CASES: dict[str, Case] = {
    **{name: partial(answered, sql) for name, sql in QUERIES.items()},
    "paused_sorts": paused_sorts,
    "long_values": partial(updated, 200, 1, 10_000_000),
    "many_columns": partial(updated, 8000, 2000, 8),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lake", type=lake_folder, help="one that has TPC-DS's store_sales")
    add_binary_option(parser)
    parser.add_argument("--memory", default="256m")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--partitions", type=counts, default=[2, 16], metavar="N,..")
    parser.add_argument("--only", metavar="CASE,..")
    options, reach = parser.parse_args(), ["--allow-path", tempfile.gettempdir()]
    for name, case in select(CASES, options.only).items():
        for partitions in options.partitions:
            with (
                deploy(options.weir, options.lake, options.workers, options.memory, flags=reach) as weir,
                session(weir, {SETTING: partitions}, timeout=None) as db,
            ):
                try:
                    result = case(db, options.lake)
                except dbapi.Error as error:
                    result = "refused, naming --memory" if "--memory" in str(error) else str(error)
                print(
                    f"{name}, {partitions} partitions: {max(weir.peaks().values()) >> 20} MiB, {result}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
