"""Fixtures that every test shares: the binary, one embedded server, one cluster, MinIO and Spark."""

import itertools
import os
from collections import Counter
from pathlib import Path

import pytest

from harness.checkout import TARGET
from harness.clients.partitions import SETTING, Partitions
from harness.clients.sessions import Db, session_beside
from harness.servers.flight import query
from harness.servers.launch import deploy
from harness.spark.delta import delta_spark
from harness.storage.minio import running_minio

SERIALS = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--weir", type=Path, default=TARGET / "debug" / "weir")
    parser.addoption("--cases", type=int, help="how many cases each seeded test draws")
    parser.addoption("--seed", type=int, default=0, help="the first seed of each seeded test")
    parser.addoption("--golden-tables", type=Path, help="a folder of the Delta project's golden tables")
    parser.addoption("--spark-tests", type=Path, help="a folder of Spark's *.sql.out files")
    parser.addoption("--partitions", type=int, help=f"{SETTING} in every session")


def pytest_configure(config):
    if (count := config.getoption("--partitions")) is not None:
        # Every server and shell that a test starts takes this as its default.
        os.environ["WEIR_SET"] = f"{SETTING}={count}"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Long files go first, so that parallel workers end together. Most are long by their number of tests."""
    few_but_long = [
        "test_spark_query_files",
        "test_spark_turns",
        "test_differential",
        "test_faults",
        "test_archive",
    ]
    counts = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.stem not in few_but_long, -counts[item.path], item.path))


@pytest.fixture(scope="session")
def partitions(request):
    return Partitions(request.config.getoption("--partitions"))


@pytest.fixture
def spread_partitions(request, partitions):
    """Gives the test's session the number of partitions that the test's name selects."""
    name = next(it for it in ["db", "embedded", "cluster"] if it in request.fixturenames)
    print(f"{SETTING} = {partitions.apply(request.node.name, request.getfixturevalue(name).connection)}")


@pytest.fixture(scope="session")
def binary(request):
    return request.config.getoption("--weir").resolve()


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="session")
def shared_server(binary, warehouse):
    with deploy(binary, warehouse) as weir:
        yield weir


@pytest.fixture(scope="session")
def shared_cluster(binary, warehouse):
    with deploy(binary, warehouse, workers=2) as weir:
        yield weir


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    is_long_run = (request.config.getoption("--cases") or 0) >= 500
    with delta_spark(tmp_path_factory.mktemp("spark"), is_long_run) as session:
        yield session


@pytest.fixture(scope="session")
def minio():
    with running_minio() as server:
        yield server


def session_on(deployment, warehouse):
    schema = f"test{next(SERIALS)}"
    folder = warehouse / f"{schema}.db"
    folder.mkdir()
    with deployment.connect() as connection:
        query(connection, f"USE {schema}")
        yield Db(deployment, connection, schema, folder)
    assert not deployment.deaths()


@pytest.fixture
def embedded(shared_server, warehouse):
    yield from session_on(shared_server, warehouse)


@pytest.fixture
def cluster(shared_cluster, warehouse):
    yield from session_on(shared_cluster, warehouse)


@pytest.fixture(params=["embedded", "cluster"])
def db(request):
    """Runs a test both ways."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def other(cluster, shared_server):
    """A session of the embedded server on the tables of `cluster`."""
    with session_beside(cluster, shared_server) as session:
        yield session


@pytest.fixture
def table(cluster):
    """The folder of the table t of `cluster`."""
    return cluster.folder / "t"
