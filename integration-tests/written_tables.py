"""Lay out Delta tables without Weir, and see from outside what Weir then wrote to them."""

import functools
import json
import re
from collections import Counter
from contextlib import contextmanager

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from duckdb_extensions import import_extension

KIB = 2**10


def lay_out(table, files, **options):
    """Append each of `files`, an Arrow table or a dict of columns, with delta-rs. Returns the folder."""
    for file in files:
        write_deltalake(table, pa.table(file), mode="append", **options)
    return table


def noise(count, columns=1):
    """Rows of an ascending k, and columns of numbers that do not compress."""
    random = np.random.default_rng(count)
    return pa.table(
        {"k": np.arange(count)} | {f"c{at}": random.integers(2**63, size=count) for at in range(columns)}
    )


def slices(rows, count):
    step = -(-len(rows) // count)
    return [rows.slice(start, step) for start in range(0, len(rows), step)]


def set_properties(db, table, properties):
    db.query(f"ALTER TABLE {table} SET {tblproperties(properties)}")


def tblproperties(properties):
    pairs = ", ".join(f"'delta.{key}' = '{value}'" for key, value in properties.items())
    return f"TBLPROPERTIES ({pairs})" if pairs else ""


def configure(db, settings):
    for name, value in settings.items():
        db.query(f"SET {name} = {value}")


@functools.cache
def delta_reader():
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    import_extension("delta", con=connection)
    connection.load_extension("delta")
    return connection


def read_back(table, columns="*"):
    """The table's rows as a multiset, as DuckDB's Delta extension reads them."""
    return Counter(delta_reader().execute(f"SELECT {columns} FROM delta_scan('{table}')").fetchall())


def read_by_delta_rs(table, version=None):
    return pa.table(QueryBuilder().register("t", DeltaTable(table, version)).execute("SELECT * FROM t"))


def records(table, by, version=None):
    """The table's rows as dicts, as delta-rs reads them, in the order of a column."""
    return sorted(read_by_delta_rs(table, version).to_pylist(), key=lambda row: row[by])


def assert_holds(table, rows):
    """delta-rs must read exactly `rows`, an Arrow table whose column k is unique."""
    found = read_by_delta_rs(table)
    assert found.select(rows.column_names).cast(rows.schema).sort_by("k") == rows.sort_by("k")


def commit_files(table):
    return sorted((table / "_delta_log").glob("[0-9]" * 20 + ".json"))


def version(table):
    return int(commit_files(table)[-1].stem)


def actions(table, kind, at=-1):
    """The actions of one kind in version `at`."""
    lines = map(json.loads, commit_files(table)[at].read_text().splitlines())
    return [line[kind] for line in lines if kind in line]


def live_adds(table):
    """The `add` action of each live file, by path. Unlike delta-rs's list, it has tags and vectors."""
    live = {}
    for commit in commit_files(table):
        lines = [json.loads(line) for line in commit.read_text().splitlines()]
        for line in lines:
            live.pop(line.get("remove", {}).get("path"), None)
        live |= {line["add"]["path"]: line["add"] for line in lines if "add" in line}
    return live


def sizes(table, **partition):
    adds = live_adds(table).values()
    return sorted(add["size"] for add in adds if partition.items() <= add["partitionValues"].items())


def target_tags(table):
    return {(add.get("tags") or {}).get("OPTIMIZE_TARGET_SIZE") for add in live_adds(table).values()}


def optimize(db, rest=""):
    """Runs OPTIMIZE on the table t, and returns its metrics."""
    [(_, metrics)] = db.rows(f"OPTIMIZE t {rest}")
    return metrics


def assert_settled(db, table, rest=""):
    """A further OPTIMIZE must commit nothing."""
    before = version(table)
    assert optimize(db, rest)["numFilesRemoved"] == 0
    assert version(table) == before


def all_files(table):
    return {path for path in table.rglob("*") if path.is_file()}


@contextmanager
def refusal(*words):
    """The block must fail with a message that has each of `words`."""
    with pytest.raises(dbapi.Error, match="(?s)" + "".join(f"(?=.*{re.escape(word)})" for word in words)):
        yield


def assert_refused(db, table, sql, *words):
    """`sql` must fail with each of `words`, before any file is written."""
    before = all_files(table)
    with refusal(*words):
        db.query(sql)
    assert all_files(table) == before


def assert_fails(db, table, sql, *words):
    """`sql` must fail with each of `words`, and commit nothing."""
    before = version(table)
    with refusal(*words):
        db.query(sql)
    assert version(table) == before


def assert_sized(file_sizes, target):
    """What an optimized write and OPTIMIZE promise for a partition of several targets."""
    shares = sorted(round(size / target, 3) for size in file_sizes)
    assert sum(shares) > 3, "the test needs several targets' worth of rows"
    assert shares[-1] <= 1.15, shares
    assert sum(share < 0.5 for share in shares) <= 1, shares
    assert sum(share for share in shares if share >= 0.85) >= 0.8 * sum(shares), shares
