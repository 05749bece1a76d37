"""Clients other than ADBC and JDBC: `flight_sql_client`, and `flightsql-dbapi` with SQLAlchemy."""

import subprocess
from contextlib import closing

import flightsql
import flightsql.sqlalchemy
import pyarrow as pa
import pytest
import sqlalchemy
from flightsql import flightsql_pb2 as messages
from flightsql.client import flight_action

from harness.checks.duck import read_back


@pytest.fixture
def client(cluster):
    """A client of `flightsql-dbapi` that has shaken hands."""
    cluster.query("CREATE TABLE t (k INT NOT NULL, price DECIMAL(9,2), day DATE, v STRING)")
    host, port = cluster.deployment.address.split(":")
    with closing(
        flightsql.FlightSQLClient(host, int(port), user="any", password="any", insecure=True)
    ) as client:
        client.execute_update(f"USE {cluster.schema}")
        yield client


def fetch(client, info):
    [endpoint] = info.endpoints
    assert not endpoint.locations
    rows = client.do_get(endpoint.ticket).read_all()
    assert rows.schema == info.schema
    return rows


def test_arrows_own_client_writes_and_queries(cluster):
    host, port = cluster.deployment.address.split(":")

    def run(*command):
        command = ["flight_sql_client", "--host", host, "--port", port, *command]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    table = f"{cluster.schema}.squares"
    run("statement-query", f"CREATE TABLE {table} AS SELECT id, id * id AS square FROM range(13)")
    assert "| 650 " in run("statement-query", f"SELECT sum(square) FROM {table}")
    assert "| 144 " in run("prepared-statement-query", f"SELECT square FROM {table} WHERE id = ?", "-p$1=12")
    assert "squares" in run("tables", "weir", "--db-schema-filter", cluster.schema)
    assert len(read_back(cluster.folder / "squares")) == 13


def test_flightsql_dbapi_writes_and_queries(cluster, client):
    assert client.execute_update("INSERT INTO t (k, v) VALUES (1, 'a'), (2, 'b')") == 2
    cursor = flightsql.connect(client).cursor()
    cursor.execute("INSERT INTO t (k, v) VALUES (?, ?)", (3, "c"))
    cursor.execute("SELECT k, v FROM t WHERE k > ? ORDER BY k", (1,))
    assert list(map(tuple, cursor.fetchall())) == [(2, "b"), (3, "c")]
    assert read_back(cluster.folder / "t", "k") == {(1,): 1, (2,): 1, (3,): 1}


def test_sqlalchemy_reflects_a_table_and_queries_it(cluster):
    cluster.query("CREATE TABLE orders AS SELECT id AS `Order No`, 'x' AS note FROM range(3)")
    engine = sqlalchemy.create_engine(f"datafusion+flightsql://{cluster.deployment.address}?insecure=true")
    orders = sqlalchemy.Table("orders", sqlalchemy.MetaData(), schema=cluster.schema, autoload_with=engine)
    with engine.connect() as connection:
        assert connection.execute(orders.select().where(orders.c["Order No"] == 2)).fetchall() == [(2, "x")]
    engine.dispose()


def test_the_list_of_types_is_filtered_by_its_code(client):
    assert fetch(client, client.get_xdbc_type_info(messages.XDBC_VARCHAR))["type_name"].to_pylist() == [
        "STRING"
    ]


def test_a_request_for_a_transaction_is_refused(client):
    with pytest.raises(pa.ArrowNotImplementedError, match="turn on autocommit"):
        list(
            client.client.do_action(
                flight_action("BeginTransaction", messages.ActionBeginTransactionRequest())
            )
        )


def test_a_query_that_is_cancelled_before_its_fetch_never_runs(client):
    info = client.execute("SELECT * FROM t")
    list(
        client.client.do_action(
            flight_action("CancelQuery", messages.ActionCancelQueryRequest(info=info.serialize()))
        )
    )
    with pytest.raises(pa.ArrowKeyError, match="no such ticket"):
        fetch(client, info)
