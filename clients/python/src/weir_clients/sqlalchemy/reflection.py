"""Tell SQLAlchemy's inspector what the catalog holds."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import exc, types
from sqlalchemy.engine import default
from sqlalchemy.engine.reflection import cache

from weir_clients import catalog, dbapi
from weir_clients.quoting import quote_name
from weir_clients.sqlalchemy.types import from_arrow


@contextmanager
def session(connection: Any, table: str | None = None) -> Iterator[dbapi.Connection]:
    """The driver's connection, with SQLAlchemy's errors."""
    try:
        yield connection.connection.dbapi_connection
    except dbapi.Error as error:
        if table is not None and dbapi.is_missing(error):
            raise exc.NoSuchTableError(table) from error
        is_lost = connection.dialect.is_disconnect(error, None, None)
        if is_lost:
            connection.invalidate(error)
        raise exc.DBAPIError.instance(
            None, None, error, dbapi.Error, connection_invalidated=is_lost
        ) from error


class Reflection(default.DefaultDialect):
    """A schema may be given as `catalog.schema`, since no name holds a dot."""

    catalog_name = "weir"

    def _get_default_schema_name(self, connection: Any) -> str:
        row = connection.exec_driver_sql("SELECT current_catalog(), current_schema()").one()
        self.catalog_name = row[0]
        return str(row[1])

    def located(self, schema: str | None) -> tuple[str, str]:
        first, _, last = (schema or self.default_schema_name or "default").rpartition(".")
        return first or self.catalog_name, last

    def quoted(self, schema: str | None, table: str | None = None) -> str:
        return quote_name(*self.located(schema), table)

    @cache
    def get_schema_names(self, connection: Any, **kw: Any) -> list[str]:
        with session(connection) as weir:
            return catalog.schema_names(weir, self.catalog_name)

    def has_schema(self, connection: Any, schema_name: str, **kw: Any) -> bool:
        catalog_name, name = self.located(schema_name)
        with session(connection) as weir:
            return name.lower() in (it.lower() for it in catalog.schema_names(weir, catalog_name))

    @cache
    def listed(self, connection: Any, schema: str | None, **kw: Any) -> tuple[list[str], list[str]]:
        with session(connection) as weir:
            return catalog.tables_and_views(weir, self.quoted(schema))

    def get_table_names(self, connection: Any, schema: str | None = None, **kw: Any) -> list[str]:
        return self.listed(connection, schema, **kw)[0]

    def get_view_names(self, connection: Any, schema: str | None = None, **kw: Any) -> list[str]:
        return self.listed(connection, schema, **kw)[1]

    @cache
    def described(self, connection: Any, table: str, schema: str | None, **kw: Any) -> catalog.Description:
        with session(connection, table) as weir:
            return catalog.describe(weir, self.quoted(schema, table))

    def has_table(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> bool:
        self._ensure_has_table_connection(connection)
        try:
            self.described(connection, table_name, schema, **kw)
        except exc.NoSuchTableError:
            return False
        return True

    def get_view_definition(
        self, connection: Any, view_name: str, schema: str | None = None, **kw: Any
    ) -> str:
        if (text := self.described(connection, view_name, schema, **kw).view_text) is None:
            raise exc.NoSuchTableError(view_name)
        return text

    def get_table_comment(
        self, connection: Any, table_name: str, schema: str | None = None, **kw: Any
    ) -> Any:
        return {"text": self.described(connection, table_name, schema, **kw).comment}

    def get_columns(
        self, connection: Any, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[Any]:
        described = self.described(connection, table_name, schema, **kw)
        with session(connection, table_name) as weir:
            fields = catalog.arrow_schema(weir, *self.located(schema), table_name)
        return [
            {
                "name": column.name,
                "type": text_type(column.type) or from_arrow(field.type),
                "nullable": field.nullable,
                "default": column.default,
                "comment": column.comment,
                "autoincrement": False,
            }
            for column, field in zip(described.columns, fields, strict=True)
        ]

    def get_pk_constraint(
        self, connection: Any, table_name: str, schema: str | None = None, **kw: Any
    ) -> Any:
        for key in self.described(connection, table_name, schema, **kw).keys:
            if not key.parent:
                return {"name": key.name, "constrained_columns": key.columns}
        return {"name": None, "constrained_columns": []}

    def get_foreign_keys(
        self, connection: Any, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[Any]:
        implied = None if schema else self.located(None)[1].lower()
        return [
            {
                "name": key.name,
                "constrained_columns": key.columns,
                "referred_schema": None if key.parent[-2].lower() == implied else ".".join(key.parent[:-1]),
                "referred_table": key.parent[-1],
                "referred_columns": key.parent_columns,
                "options": {},
            }
            for key in self.described(connection, table_name, schema, **kw).keys
            if key.parent
        ]

    def get_check_constraints(
        self, connection: Any, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[Any]:
        if self.described(connection, table_name, schema, **kw).view_text is not None:
            return []
        with session(connection, table_name) as weir:
            checks = catalog.check_constraints(weir, self.quoted(schema, table_name))
        return [{"name": name, "sqltext": checks[name]} for name in sorted(checks)]

    def get_unique_constraints(
        self, connection: Any, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[Any]:
        self.described(connection, table_name, schema, **kw)
        return []

    def get_indexes(
        self, connection: Any, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[Any]:
        if self.described(connection, table_name, schema, **kw).view_text is not None:
            return []
        with session(connection, table_name) as weir:
            rows = weir.query(f"SHOW INDEXES FROM {self.quoted(schema, table_name)}")
        return [{"name": name, "column_names": [column], "unique": False} for name, column, *_ in rows]


def text_type(described: str) -> types.String | None:
    """A text with a length, which Arrow's types do not have."""
    if match := re.fullmatch(r"(var)?char\((\d+)\)", described):
        return (types.VARCHAR if match[1] else types.CHAR)(int(match[2]))
    return None
