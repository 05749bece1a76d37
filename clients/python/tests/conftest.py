"""Fixtures that the tests share: one cluster, and dbt's own with a profile for that cluster."""

import itertools
import os
from pathlib import Path

import pytest
import sqlalchemy
from lake import Lake

from harness.checkout import TARGET
from harness.servers.launch import deploy

os.environ["DO_NOT_TRACK"] = "1"

pytest_plugins = ["dbt.tests.fixtures.project"]

SERIALS = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--weir", type=Path, default=TARGET / "debug" / "weir")


@pytest.fixture(scope="session")
def binary(request):
    return request.config.getoption("--weir").resolve()


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    """A folder for external tables."""
    return tmp_path_factory.mktemp("outside")


@pytest.fixture(scope="session")
def cluster(binary, warehouse, outside):
    with deploy(binary, warehouse, workers=2, flags=["--allow-path", outside]) as weir:
        yield weir
        assert not weir.deaths()


@pytest.fixture(scope="session")
def new_lake(cluster, warehouse):
    """Makes an empty schema."""

    def make():
        made = Lake(cluster, warehouse, f"test{next(SERIALS)}")
        made.run(f"CREATE SCHEMA {made.schema}", in_schema=False)
        return made

    return make


@pytest.fixture
def lake(new_lake):
    return new_lake()


@pytest.fixture
def engine(lake):
    made = sqlalchemy.create_engine(f"weir://{lake.cluster.address}/{lake.schema}")
    yield made
    made.dispose()


@pytest.fixture(scope="class")
def dbt_profile_target(cluster):
    host, port = cluster.address.split(":")
    return {"type": "weir", "host": host, "port": int(port), "threads": 2}


@pytest.fixture(scope="class")
def logs_dir(tmp_path_factory):
    """dbt's own fixture would write into the checkout."""
    with pytest.MonkeyPatch.context() as patch:
        folder = str(tmp_path_factory.mktemp("logs"))
        patch.setenv("DBT_LOG_PATH", folder)
        yield folder
