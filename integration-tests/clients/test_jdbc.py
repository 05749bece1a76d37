"""Arrow's JDBC driver on a cluster. The cases are in the folder jdbc, and ask here what was stored."""

import functools
import re
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.checkout import TARGET
from harness.checks.duck import read_back
from harness.network.ports import port_of
from harness.servers.credentials import new_certificate, users_file
from harness.servers.deployment import empty_deployment
from harness.tables.log import actions, version
from harness.waiting import eventually

DRIVER = TARGET / "jdbc" / "flight-sql-jdbc-driver-18.3.0.jar"
SOURCES = sorted((Path(__file__).parent / "jdbc").glob("*.java"))
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
ZONES = ["UTC", "America/New_York", "Asia/Tokyo"]
CASES = [
    pytest.param(name, zone, id=f"{source.stem}: {name}" + ("" if zone == "UTC" else f", from {zone}"))
    for source in SOURCES
    for zone in (ZONES if source.stem == "TimeZones" else ["UTC"])
    for name in re.findall(r'\btest\(\s*"([^"]+)"', source.read_text("utf-8"))
]


@pytest.fixture(scope="module")
def jvm_in(tmp_path_factory):
    """Gives the one JVM of a zone."""
    classes = tmp_path_factory.mktemp("classes")
    quick = [f"-J{it}" for it in QUICK_START]
    subprocess.run(["javac", *quick, "-encoding", "UTF-8", "-d", classes, *SOURCES], check=True)
    assert DRIVER.exists(), "scripts/test fetches the driver"

    @functools.cache
    def start(zone):
        flags = [*QUICK_START, "--add-opens=java.base/java.nio=ALL-UNNAMED", f"-Duser.timezone={zone}"]
        command = ["java", *flags, "-cp", f"{classes}:{DRIVER}", "jdbc.Cases"]
        jvm = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        stack.enter_context(jvm)
        stack.callback(jvm.kill)
        return jvm

    with ExitStack() as stack:
        yield start


def listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port_of(address))) == 0


@pytest.fixture(scope="module")
def guarded(binary, tmp_path_factory):
    """The address of a server with users and TLS, and the certificate of its authority."""
    folder = tmp_path_factory.mktemp("guarded")
    certificate = new_certificate(folder / "tls")
    with empty_deployment() as weir:
        flags = ["--warehouse", tmp_path_factory.mktemp("lake"), "--users", users_file(folder)]
        weir.start("server", binary, "serve", "--listen", weir.address, *flags, *certificate.serving_flags())
        eventually(lambda: listens(weir.address), "the server with TLS")
        yield f"{weir.address}\t{certificate.authority}"


@pytest.mark.parametrize(("name", "zone"), CASES)
def test_jdbc(request, jvm_in, cluster, table, tmp_path, name, zone):
    def stored(columns):
        return "; ".join(sorted(", ".join(map(str, row)) for row in read_back(table, columns).elements()))

    answers = {
        "stored": stored,
        "version": lambda: version(table),
        "removed": lambda: actions(table, "remove")[0]["path"],
        "guarded": lambda: request.getfixturevalue("guarded"),
        "stranger": lambda: new_certificate(tmp_path / "stranger").authority,
    }
    jvm = jvm_in(zone)
    line = f"{name}\t{cluster.deployment.address}\t{cluster.schema}"
    while True:
        print(line, file=jvm.stdin, flush=True)
        question, *words = jvm.stdout.readline().removesuffix("\n").split("\t")
        assert question, "the JVM has ended"
        if question == "done":
            break
        try:
            line = answers[question](*words)
        except Exception as error:
            # The case waits for an answer. It fails on this one, and leaves the JVM fit for the next.
            line = repr(error)
    if any(words):
        pytest.fail("\n".join(words), pytrace=False)
