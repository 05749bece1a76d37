"""Which workers a coordinator uses: those of its own cluster and its own build."""

import re
import socket

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from harness.checks.refusals import refusal
from harness.clients.sessions import session
from harness.network.ports import free_addresses, port_of
from harness.servers.deployment import empty_deployment
from harness.servers.probes import flag, start_probed
from harness.waiting import eventually

SCAN = "SELECT sum(n) FROM numbers"
WORKERS = "SELECT url FROM system.workers"


@pytest.fixture
def weir(binary, tmp_path):
    """A coordinator of the cluster `blue`, with no workers yet."""
    write_deltalake(
        tmp_path / "lake" / "numbers", pa.table({"n": [1, 2, 3], "p": [0, 0, 1]}), partition_by="p"
    )
    with empty_deployment() as weir:
        weir.environment["WEIR_ETCD"] = weir.start_etcd()
        own = ["--warehouse", tmp_path / "lake", "--cluster=blue"]
        start_probed(weir, "coordinator", binary, "coordinator", *own, listen=weir.address)
        yield weir


def join(weir, name, binary, cluster):
    """Starts a worker, and returns its row of `WORKERS`."""
    start_probed(weir, name, binary, "worker", "--cluster", cluster)
    eventually(lambda: "joined the cluster" in weir.log(name), name)
    return (f"http://{flag(weir, name, '--listen')}/",)


def test_two_clusters_share_an_etcd(binary, weir):
    join(weir, "stranger", binary, "blue2")
    with session(weir) as db:
        with refusal("no workers"):
            db.query(SCAN)
        own = join(weir, "own", binary, "blue")
        assert db.value(SCAN) == 6
        assert db.rows(WORKERS) == [own]


def test_a_coordinator_uses_no_worker_of_another_build(binary, weir, tmp_path):
    build = eventually(
        lambda: re.search(r'build="(\S+\+)(\w{16})"', weir.log("coordinator")), "the build's name"
    )
    other = tmp_path / "weir"
    other.write_bytes(
        binary.read_bytes().replace((build[1] + build[2]).encode(), (build[1] + "0" * 16).encode())
    )
    other.chmod(0o700)
    join(weir, "newer", other, "blue")
    other.unlink()
    with session(weir) as db:
        assert db.value(SCAN) == 6
        assert db.rows(WORKERS) == []
        own = join(weir, "own", binary, "blue")
        eventually(lambda: db.rows(WORKERS) == [own], "its own worker")
        assert db.value(SCAN) == 6


def test_a_worker_takes_an_address_of_ipv6_as_the_chart_gives_it(binary, weir):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    port = port_of(*free_addresses(1))
    weir.start("worker", binary, "worker", "--cluster=blue", f"--listen=::1:{port}")
    with session(weir) as db:
        eventually(lambda: db.rows(WORKERS) == [(f"http://[::1]:{port}/",)], "the worker")
        assert db.value(SCAN) == 6
