"""A profile's fields, and the sessions that dbt opens with them: one for each model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState, Credentials
from dbt.adapters.exceptions.connection import FailedToConnectError
from dbt.adapters.sql.connections import SQLConnectionManager
from dbt_common.exceptions import DbtDatabaseError
from weir_clients import dbapi
from weir_clients.quoting import quote_name, type_name

# Models are Spark's SQL, in which "x" is a string.
SETTINGS = {"spark.sql.ansi.doubleQuotedIdentifiers": False}


@dataclass(kw_only=True)
class WeirCredentials(Credentials):
    database: str = "weir"
    host: str = "127.0.0.1"
    port: int = dbapi.DEFAULT_PORT
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    tls: bool = False
    tls_ca: str | None = None
    session_properties: dict[str, Any] = field(default_factory=dict)

    _ALIASES: ClassVar[dict[str, str]] = {"catalog": "database"}

    @property
    def type(self) -> str:
        return "weir"

    @property
    def unique_field(self) -> str:
        return self.host

    def _connection_keys(self) -> tuple[str, ...]:
        return ("host", "port", "database", "schema", "user", "tls", "tls_ca", "session_properties")

    def connect(self) -> dbapi.Connection:
        session = dbapi.connect(
            self.host,
            self.port,
            user=self.user,
            password=self.password,
            token=self.token,
            tls=self.tls,
            tls_ca=self.tls_ca,
            settings=SETTINGS | self.session_properties,
        )
        session.autocommit = True
        try:
            session.query(f"USE CATALOG {quote_name(self.database)}")
            session.query(f"USE {quote_name(self.database, self.schema)}")
        except dbapi.Error as error:
            # dbt needs a session to create the schema.
            if not dbapi.is_missing(error):
                session.close()
                raise
        return session


class WeirConnectionManager(SQLConnectionManager):
    TYPE = "weir"

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state != ConnectionState.OPEN:
            assert isinstance(connection.credentials, WeirCredentials)
            try:
                connection.handle = connection.credentials.connect()
            except dbapi.Error as error:
                connection.handle, connection.state = None, ConnectionState.FAIL
                raise FailedToConnectError(str(error)) from error
            connection.state = ConnectionState.OPEN
        return connection

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        try:
            yield
        except dbapi.Error as error:
            raise DbtDatabaseError(str(error)) from error

    def cancel(self, connection: Connection) -> None:
        connection.handle.cancel()

    @classmethod
    def get_response(cls, cursor: dbapi.Cursor) -> AdapterResponse:
        if cursor.rowcount < 0:
            return AdapterResponse(_message="OK")
        return AdapterResponse(_message=f"OK {cursor.rowcount}", rows_affected=cursor.rowcount)

    @classmethod
    def data_type_code_to_name(cls, type_code: Any) -> str:
        return type_name(type_code)

    def _add_query_comment(self, sql: str) -> str:
        # Comments nest, so one that holds `/*` would swallow the statement.
        if self.query_header and (text := self.query_header.comment.query_comment):
            self.query_header.comment.query_comment = text.replace("/*", "/ *")
        return super()._add_query_comment(sql)

    def begin(self) -> None:
        """Each statement commits by itself."""

    def commit(self) -> None:
        """Each statement commits by itself."""
