"""Both clients sign in over TLS, and say what is wrong when they cannot."""

import socket

import pytest
from dbt.adapters.exceptions.connection import FailedToConnectError
from dbt_project import Project, model
from lake import Lake
from sqlalchemy import URL, NullPool, create_engine, exc, text

from harness.servers.credentials import new_certificate, users_file
from harness.servers.deployment import empty_deployment
from harness.waiting import eventually


@pytest.fixture(scope="module")
def guarded(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    certificate = new_certificate(folder / "tls")
    (folder / "lake").mkdir()
    flags = ["--warehouse", folder / "lake", "--users", users_file(folder), *certificate.serving_flags()]
    with empty_deployment() as weir:
        weir.start("server", binary, "serve", *flags, "--listen", weir.address)
        host, port = weir.address.split(":")
        eventually(lambda: is_listening(host, int(port)), "the server listens")
        yield Lake(weir, folder / "lake", "shop"), str(certificate.authority)


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def select_one(guarded, user=None, password=None, **query):
    host, port = guarded[0].cluster.address.split(":")
    engine = create_engine(
        URL.create("weir", user, password, host, int(port), query=query), poolclass=NullPool
    )
    with engine.connect() as connection:
        return connection.scalar(text("SELECT 1"))


def test_sqlalchemy_signs_in_with_a_password_or_a_token(guarded):
    assert select_one(guarded, "reader", "password of reader", tls_ca=guarded[1]) == 1
    assert select_one(guarded, token="token-of-robot", tls_ca=guarded[1]) == 1


def test_sqlalchemy_says_why_it_cannot_connect(guarded):
    with pytest.raises(exc.DBAPIError, match="Unauthenticated"):
        select_one(guarded, "reader", "wrong", tls_ca=guarded[1])
    with pytest.raises(exc.DBAPIError, match="certificate"):
        select_one(guarded, token="token-of-robot", tls="true")
    with pytest.raises(exc.DBAPIError, match="tls_ca cannot be read"):
        select_one(guarded, tls_ca=guarded[1] + ".missing")
    with pytest.raises(exc.ArgumentError, match="no option ssl"):
        select_one(guarded, ssl="true")


def test_dbt_signs_in(guarded, tmp_path):
    lake, authority = guarded
    files = {"models/one.sql": model("select 1 as n", materialized="table")}
    with pytest.raises(FailedToConnectError, match="Unauthenticated"):
        Project(tmp_path, lake, files, token="wrong", tls_ca=authority).run("run")
    Project(tmp_path, lake, files, user="writer", password="password of writer", tls_ca=authority).run("run")
    assert lake.rows("one") == [(1,)]
    assert "password of" not in (tmp_path / "logs/dbt.log").read_text()
