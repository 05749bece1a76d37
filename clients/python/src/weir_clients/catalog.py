"""Ask Weir what a schema or a table holds, with statements that read no other table."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa

from weir_clients.dbapi import Connection, ProgrammingError
from weir_clients.quoting import quote_name

CHECK_PREFIX = "delta.constraints."
# A name, with or without backticks, or the bracket that opens a list of them.
KEY_TOKEN = re.compile(r"`((?:[^`]|``)+)`|([^\s`(),.]+)|\(")


@dataclass(frozen=True)
class DescribedColumn:
    name: str
    type: str
    comment: str | None
    default: str | None


@dataclass(frozen=True)
class Key:
    """Only a foreign key has a `parent`: the parts of a table's name."""

    name: str
    columns: list[str]
    parent: list[str]
    parent_columns: list[str]


@dataclass(frozen=True)
class Description:
    columns: list[DescribedColumn]
    keys: list[Key]
    comment: str | None
    view_text: str | None


def schema_names(connection: Connection, catalog: str) -> list[str]:
    return [name for (name,) in connection.query(f"SHOW SCHEMAS IN {quote_name(catalog)}")]


def tables_and_views(connection: Connection, schema: str) -> tuple[list[str], list[str]]:
    """Without temporary views. Here and below, a name comes quoted."""
    everything, views = (
        [name for _, name, is_temporary in connection.query(f"SHOW {kind} IN {schema}") if not is_temporary]
        for kind in ["TABLES", "VIEWS"]
    )
    return sorted(set(everything) - set(views)), sorted(views)


def describe(connection: Connection, table: str) -> Description:
    columns: list[tuple[Any, ...]] = []
    sections: dict[str, list[tuple[Any, ...]]] = {}
    section = columns
    for row in connection.query(f"DESCRIBE EXTENDED {table}"):
        if row[0].startswith("# ") and not row[1]:
            section = sections[row[0]] = []
        else:
            section.append(row)
    details = {name: value for name, value, _ in sections["# Detailed Table Information"]}
    defaults = {name: value for name, _, value in sections.get("# Column Default Values", [])}
    return Description(
        [DescribedColumn(name, kind, comment, defaults.get(name)) for name, kind, comment in columns],
        [parse_key(name, text) for name, text, _ in sections.get("# Constraints", [])],
        details.get("Comment") or None,
        details.get("View Text"),
    )


def parse_key(name: str, text: str) -> Key:
    """Takes `PRIMARY KEY (a, ..)` or `FOREIGN KEY (a, ..) REFERENCES schema.table (b, ..)`."""
    groups: list[list[str]] = [[]]
    for quoted, bare in KEY_TOKEN.findall(text):
        if quoted or bare:
            groups[-1].append(quoted.replace("``", "`") or bare)
        else:
            groups.append([])
    if len(groups) == 2:
        return Key(name, groups[1], [], [])
    count = len(groups[2])
    return Key(name, groups[1][:count], groups[1][count + 1 :], groups[2])


def properties(connection: Connection, table: str) -> dict[str, str]:
    return dict(connection.query(f"SHOW TBLPROPERTIES {table}"))


def check_constraints(connection: Connection, table: str) -> dict[str, str]:
    return {
        name.removeprefix(CHECK_PREFIX): condition
        for name, condition in properties(connection, table).items()
        if name.startswith(CHECK_PREFIX)
    }


@dataclass(frozen=True)
class Detail:
    partition_columns: list[str]
    clustering_columns: list[str]
    files: int
    bytes: int
    last_modified: datetime


def detail(connection: Connection, table: str) -> Detail:
    cursor = connection.cursor()
    cursor.execute(f"DESCRIBE DETAIL {table}")
    row = dict(zip((it[0] for it in cursor.description or []), cursor.fetchall()[0], strict=True))
    names = ["partitionColumns", "clusteringColumns", "numFiles", "sizeInBytes", "lastModified"]
    return Detail(*(row[name] for name in names))


def arrow_schema(connection: Connection, catalog: str, schema: str, table: str) -> pa.Schema:
    """Has what DESCRIBE lacks: which columns may be null. These names come without quotes."""

    def ask(schema: str, table: str) -> pa.Schema:
        return connection.adbc.adbc_get_table_schema(table, catalog_filter=catalog, db_schema_filter=schema)

    def stored(name: str, names: list[str]) -> str:
        return next((it for it in names if it.lower() == name.lower()), name)

    try:
        return ask(schema, table)
    except ProgrammingError:
        # The driver finds a name only in the case that it is stored in.
        tables, views = tables_and_views(connection, quote_name(catalog, schema))
        return ask(stored(schema, schema_names(connection, catalog)), stored(table, tables + views))
