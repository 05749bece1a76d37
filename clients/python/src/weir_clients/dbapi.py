"""A DB-API over ADBC that counts written rows, and knows that every statement commits by itself."""

import itertools
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from adbc_driver_flightsql import DatabaseOptions
from adbc_driver_flightsql import dbapi as adbc
from adbc_driver_manager import (
    AdbcStatusCode,
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)

from weir_clients.parameters import Row, bound, in_batches
from weir_clients.quoting import quote_name, quote_string

__all__ = [
    "Binary",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "RollbackWarning",
    "connect",
]

apilevel = "2.0"
threadsafety = 1
paramstyle = "numeric_dollar"
Binary = bytes

DEFAULT_PORT = 50051
FIRST_WORD = re.compile(r"(?:\s|--[^\n]*|/\*.*?\*/)*+(\w*)", re.DOTALL)
DEFINITIONS = {"alter", "comment", "create", "drop", "replace", "restore"}


class RollbackWarning(UserWarning):
    """A rollback came after a write, which stays."""


def connect(
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    *,
    user: str | None = None,
    password: str | None = None,
    token: str | None = None,
    tls: bool = False,
    tls_ca: str | None = None,
    catalog: str | None = None,
    schema: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> "Connection":
    """Open a session. `tls_ca` names the file of the authority's certificate, and implies `tls`."""
    options = {}
    if token and password:
        raise misuse("give a password or a token, not both")
    if token:
        options[DatabaseOptions.AUTHORIZATION_HEADER.value] = f"Bearer {token}"
    elif user or password:
        if not (user and password):
            raise misuse("give both a user and a password")
        options |= {"username": user, "password": password}
    if tls_ca:
        try:
            options[DatabaseOptions.TLS_ROOT_CERTS.value] = Path(tls_ca).expanduser().read_text()
        except OSError as error:
            raise misuse(f"tls_ca cannot be read: {error}") from error
    script = [set_statement(name, value) for name, value in (settings or {}).items()]
    if schema:
        script.append(f"USE {quote_name(catalog, schema)}")
    elif catalog:
        script.append(f"USE CATALOG {quote_name(catalog)}")
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    scheme = "grpc+tls" if tls or tls_ca else "grpc"
    connection = Connection(adbc.connect(f"{scheme}://{address}", db_kwargs=options, autocommit=True))
    try:
        connection.query(";\n".join(script) or "SELECT 1")
    except BaseException:
        connection.close()
        raise
    return connection


def set_statement(name: str, value: object) -> str:
    if not re.fullmatch(r"[\w.:]+", name):
        raise misuse(f"{name!r} is not the name of a setting")
    return f"SET {name} = {quote_string(str(value).lower() if isinstance(value, bool) else str(value))}"


def misuse(message: str) -> ProgrammingError:
    return ProgrammingError(message, status_code=AdbcStatusCode.INVALID_ARGUMENT)


def is_missing(error: Exception) -> bool:
    """Whether the statement named a table, a view or a schema that does not exist."""
    return isinstance(error, ProgrammingError) and bool(
        re.search(r"\] the (table|view|schema) .* was not found", str(error))
    )


class Connection:
    def __init__(self, session: adbc.Connection) -> None:
        self.adbc = session
        # Whether the caller knows that a rollback undoes nothing.
        self.autocommit = False
        self.has_written = False
        self.running: adbc.Cursor | None = None

    def cursor(self, streams: bool = False) -> "Cursor":
        return Cursor(self, streams)

    def query(self, sql: str, parameters: Row | None = None) -> list[tuple[Any, ...]]:
        cursor = self.cursor()
        cursor.execute(sql, parameters)
        return cursor.fetchall()

    def ingest(self, catalog: str | None, schema: str | None, table: str, rows: pa.Table) -> None:
        """Create or replace a table, in one commit."""
        with self.call() as call:
            call.adbc_ingest(table, in_batches(rows), "replace", catalog_name=catalog, db_schema_name=schema)

    @contextmanager
    def call(self) -> Iterator[adbc.Cursor]:
        """A cursor of the driver, which `cancel` can reach."""
        with self.adbc.cursor() as self.running:
            try:
                yield self.running
            except ProgrammingError as error:
                if "] a row breaks the " in str(error):
                    message = str(error).removeprefix("INVALID_ARGUMENT: ")
                    raise IntegrityError(message, status_code=error.status_code) from None
                raise
            finally:
                self.running = None

    def cancel(self) -> None:
        """Stop the statement that another thread waits for."""
        if running := self.running:
            # It may have just ended.
            with suppress(Error):
                running.adbc_cancel()

    def commit(self) -> None:
        self.has_written = False

    def rollback(self) -> None:
        # An error here would take the place of the one that caused the rollback.
        has_written, self.has_written = self.has_written, False
        if has_written and not self.autocommit:
            message = "Weir commits each statement by itself, so this rollback did not undo what was written"
            warnings.warn(message, RollbackWarning, stacklevel=2)

    def close(self) -> None:
        # The server may be gone, and the session with it.
        with suppress(Error):
            self.adbc.close()


class Cursor:
    """Holds its whole result as Arrow, unless it `streams`."""

    arraysize = 1

    def __init__(self, connection: Connection, streams: bool) -> None:
        self.connection = connection
        self.streams = streams
        self.stream: adbc.Cursor | None = None
        self.rows: Iterator[tuple[Any, ...]] = iter(())
        self.description: list[tuple[Any, ...]] | None = None
        self.rowcount = -1

    def execute(self, operation: str, parameters: Row | None = None) -> None:
        self.reset()
        values = bound([parameters]) if parameters else None
        if self.streams:
            self.stream = self.connection.adbc.cursor()
            self.stream.execute(operation, values)
            self.description = self.stream.description or None
            self.rows = iter(self.stream.fetchone, None)
        else:
            with self.connection.call() as call:
                call.execute(operation, values)
                self.description = call.description or None
                result = call.fetch_arrow_table()
            self.rows = rows_of(result)
            if result.column_names[:1] == ["num_affected_rows"] and len(result) == 1:
                self.rowcount = result[0][0].as_py()
        first = FIRST_WORD.match(operation)
        self.connection.has_written |= self.rowcount > 0 or bool(first and first[1].lower() in DEFINITIONS)

    def executemany(self, operation: str, rows: Sequence[Row]) -> None:
        """Apply all rows of parameters in one commit."""
        self.reset()
        self.rowcount = 0
        if rows and not rows[0]:
            raise misuse("executemany needs a statement with parameters")
        if rows:
            with self.connection.call() as call:
                call.executemany(operation, bound(rows))
                self.rowcount = call.rowcount
            self.connection.has_written |= self.rowcount > 0

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(self.rows, None)

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        return list(itertools.islice(self.rows, self.arraysize if size is None else size))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self.rows)

    def reset(self) -> None:
        self.close()
        self.description, self.rowcount = None, -1

    def close(self) -> None:
        self.rows = iter(())
        if self.stream:
            self.stream.close()
            self.stream = None


def rows_of(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(10_000):
        yield from zip(*(it.to_pylist() for it in batch.columns), strict=True)
