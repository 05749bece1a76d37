"""A schema of the cluster, which is written through plain ADBC and read through delta-rs."""

import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from harness.servers.deployment import Deployment
from harness.servers.flight import query


@dataclass
class Lake:
    cluster: Deployment
    warehouse: Path
    schema: str

    def run(self, sql, in_schema=True):
        with self.cluster.connect() as connection:
            if in_schema:
                query(connection, f"USE {self.schema}")
            return tuples(query(connection, sql))

    def table(self, name):
        return DeltaTable(self.warehouse / f"{self.schema}.db" / name)

    def rows(self, name, columns="*"):
        """In the order of their values, with nulls first."""
        read = QueryBuilder().register("t", self.table(name)).execute(f"SELECT {columns} FROM t")
        return sorted(tuples(pa.table(read.read_all())), key=lambda row: [(it is not None, it) for it in row])

    def types(self, name):
        return {it["name"]: it["type"] for it in json.loads(self.table(name).schema().to_json())["fields"]}


def tuples(table):
    return list(zip(*(it.to_pylist() for it in table.columns), strict=True))
