"""Describe tables and views for `dbt docs generate`."""

from collections.abc import Iterator
from typing import Any

from dbt.adapters.base.relation import BaseRelation
from dbt_common.contracts.metadata import CatalogTable, ColumnMetadata, StatsItem, TableMetadata
from weir_clients import catalog
from weir_clients.dbapi import Connection

STATISTICS = {
    "bytes": ("Size", "The bytes of the table's current files"),
    "files": ("Files", "The number of the table's current files"),
}
FIELDS = ["label", "value", "description", "include"]
TEXT_COLUMNS = [
    *(f"table_{it}" for it in ["database", "schema", "name", "type", "comment", "owner"]),
    *(f"column_{it}" for it in ["name", "type", "comment"]),
]
COLUMNS = [*TEXT_COLUMNS, "column_index", *(f"stats:{name}:{it}" for name in STATISTICS for it in FIELDS)]


def entry(session: Connection, relation: BaseRelation) -> CatalogTable:
    described = catalog.describe(session, relation.render())
    statistics = {}
    if described.view_text is None:
        detail = catalog.detail(session, relation.render())
        statistics = {
            name: StatsItem(id=name, label=label, value=getattr(detail, name), include=True, description=text)
            for name, (label, text) in STATISTICS.items()
        }
    return CatalogTable(
        metadata=TableMetadata(
            type="table" if described.view_text is None else "view",
            database=relation.database,
            schema=relation.schema or "",
            name=relation.identifier or "",
            comment=described.comment,
        ),
        columns={
            it.name: ColumnMetadata(type=it.type, index=number, name=it.name, comment=it.comment)
            for number, it in enumerate(described.columns, 1)
        },
        stats=statistics,
    )


def rows(table: CatalogTable) -> Iterator[dict[str, Any]]:
    """The entry as dbt takes it from a query: one row for each column."""
    shared = dict.fromkeys(COLUMNS) | {f"stats:{name}:include": False for name in STATISTICS}
    shared |= {f"table_{name}": value for name, value in vars(table.metadata).items()}
    shared |= {f"stats:{name}:{it}": getattr(item, it) for name, item in table.stats.items() for it in FIELDS}
    for column in table.columns.values():
        yield shared | {f"column_{name}": value for name, value in vars(column).items()}
