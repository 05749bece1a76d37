"""Connect SQLAlchemy to Weir, and tell it what Weir can do."""

import json
from typing import Any

from sqlalchemy import Table, exc, types, util
from sqlalchemy.engine import URL, default

from weir_clients import dbapi
from weir_clients.sqlalchemy.compiler import WeirCompiler, WeirPreparer, WeirTypeCompiler
from weir_clients.sqlalchemy.ddl import WeirDDLCompiler
from weir_clients.sqlalchemy.reflection import Reflection
from weir_clients.sqlalchemy.types import DateLiteral, TimestampLiteral

# SQLAlchemy has parameters of its own, so `${x}` is text.
SETTINGS = {"spark.sql.variable.substitute": False}

# The gRPC codes after which a session is of no use.
LOST = ("(FailedPrecondition;", "(Unauthenticated;", "(Unavailable;")


class WeirContext(default.DefaultExecutionContext):
    def create_server_side_cursor(self) -> Any:
        connection: Any = self._dbapi_connection
        return connection.cursor(streams=True)

    def post_exec(self) -> None:
        # Weir answers a write with its counts, which are no rows of the table.
        if self.is_crud or self.isddl:
            cursor: Any = self.cursor
            cursor.description = None


class WeirDialect(Reflection):
    name = "weir"
    driver = "adbc"
    supports_statement_cache = True

    statement_compiler = WeirCompiler
    ddl_compiler = WeirDDLCompiler
    type_compiler_cls = WeirTypeCompiler
    preparer: Any = WeirPreparer
    execution_ctx_cls = WeirContext
    colspecs = {types.Date: DateLiteral, types.DateTime: TimestampLiteral}  # noqa: RUF012
    construct_arguments = [  # noqa: RUF012
        (Table, {"partition_by": None, "cluster_by": None, "location": None, "tblproperties": None})
    ]

    # With `?`, an expression in both SELECT and GROUP BY would have two different parameters.
    default_paramstyle = "numeric_dollar"
    max_identifier_length = 200
    div_is_floordiv = False
    postfetch_lastrowid = False
    supports_empty_insert = False
    supports_comments = True
    inline_comments = True
    supports_identity_columns = True
    supports_multivalues_insert = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_server_side_cursors = True

    def __init__(
        self, json_serializer: Any = json.dumps, json_deserializer: Any = json.loads, **kw: Any
    ) -> None:
        super().__init__(**kw)
        self._json_serializer, self._json_deserializer = json_serializer, json_deserializer

    @classmethod
    def import_dbapi(cls) -> Any:
        return dbapi

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        query = {name: values[-1] for name, values in url.normalized_query.items()}
        settings = {name: query.pop(name) for name in list(query) if "." in name}
        if unknown := query.keys() - {"catalog", "tls", "tls_ca", "token"}:
            raise exc.ArgumentError(f"A weir:// URL has no option {min(unknown)}")
        given = {
            **query,
            "host": url.host,
            "port": url.port,
            "user": url.username,
            "password": url.password,
            "schema": url.database or "default",
            "tls": util.asbool(query.get("tls", False)),
            "settings": settings,
        }
        return [], {name: value for name, value in given.items() if value is not None}

    def connect(self, *arguments: Any, **options: Any) -> Any:
        return dbapi.connect(*arguments, **options | {"settings": SETTINGS | options.get("settings", {})})

    def _get_server_version_info(self, connection: Any) -> tuple[int, ...]:
        version = connection.connection.adbc.adbc_get_info()["vendor_version"]
        return tuple(int(it) for it in version.split("-")[0].split("."))

    def is_disconnect(self, e: Exception, connection: Any, cursor: Any) -> bool:
        return isinstance(e, dbapi.Error) and any(code in str(e) for code in LOST)

    # Both levels commit every statement. With AUTOCOMMIT the program says that it knows.

    def get_isolation_level_values(self, dbapi_conn: Any) -> list[Any]:
        return ["AUTOCOMMIT", "READ COMMITTED"]

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        return "AUTOCOMMIT" if dbapi_connection.autocommit else "READ COMMITTED"

    def set_isolation_level(self, dbapi_connection: Any, level: str) -> None:
        dbapi_connection.autocommit = level == "AUTOCOMMIT"
        dbapi_connection.commit()

    def do_savepoint(self, connection: Any, name: str) -> None:
        raise exc.InvalidRequestError("Weir commits each statement by itself, and so has no savepoints")
