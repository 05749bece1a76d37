"""Read a file of queries in the format of prune-suite.sql."""

import re
from dataclasses import dataclass
from pathlib import Path

import duckdb

from harness.checkout import ROOT
from harness.tables.delta_rs import file_ranges, live_files

PRUNE_SUITE = ROOT / "bench" / "prune-suite.sql"
KEY_SUITE = ROOT / "bench" / "key-suite.sql"
UNSELECTIVE = "nothing_to_skip"


@dataclass(frozen=True)
class Floor:
    """The files of `table` whose logged range for `column` holds a key that the query `keys` gives."""

    table: str
    column: str
    keys: str

    def count(self, lake: Path, reference: duckdb.DuckDBPyConnection) -> int:
        keys = {key for (key,) in reference.execute(self.keys).fetchall() if key is not None}
        return sum(any(map(file.may_hold, keys)) for file in file_ranges(lake / self.table, self.column))

    def holders(self, lake: Path, reference: duckdb.DuckDBPyConnection) -> int:
        """The files that really hold one of the keys."""
        files = f"read_parquet({[str(file) for file in live_files(lake / self.table)]})"
        sql = f"SELECT DISTINCT filename FROM {files} WHERE {self.column} IN ({self.keys})"
        return len(reference.execute(sql).fetchall())


@dataclass(frozen=True)
class Query:
    floors: list[Floor]
    sql: str


def read_suite(path: Path) -> dict[str, Query]:
    queries = {}
    for block in re.split(r"^-- name: ", path.read_text(), flags=re.MULTILINE)[1:]:
        name, *lines = block.splitlines()
        floors = re.findall(r"^-- floor: (\w+)\.(\w+): (.+)$", block, flags=re.MULTILINE)
        sql = "\n".join(line for line in lines if not line.startswith("--")).strip().rstrip(";")
        queries[name.strip()] = Query([Floor(*floor) for floor in floors], sql)
    return queries


def prune_queries() -> dict[str, str]:
    return {name: case.sql for name, case in read_suite(PRUNE_SUITE).items()}


def selective_queries() -> dict[str, str]:
    return {name: sql for name, sql in prune_queries().items() if name != UNSELECTIVE}
