"""Run Weir with an `--http` port on every process, and watch it through that port."""

import http.client
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from conftest import Db
from servers import empty_deployment, free_addresses

WAIT_SECONDS = 60


@dataclass
class Page:
    status: int
    headers: http.client.HTTPMessage
    text: str


def eventually(condition, what):
    """The first true value of `condition`."""
    deadline = time.monotonic() + WAIT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.05)
    return value


def fetch(address, path, headers=None, body=None, tls=None):
    """A GET, or with a `body` a POST."""
    if tls:
        connection = http.client.HTTPSConnection(address, timeout=WAIT_SECONDS, context=tls)
    else:
        connection = http.client.HTTPConnection(address, timeout=WAIT_SECONDS)
    with closing(connection):
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        reply = connection.getresponse()
        return Page(reply.status, reply.headers, reply.read().decode())


def answers(address, path, **options):
    try:
        return fetch(address, path, **options).status == http.HTTPStatus.OK
    except (OSError, http.client.HTTPException):
        return False


def flag(weir, name, option):
    """The value of `option` in the command of the process `name`."""
    command = list(weir.commands[name])
    return command[command.index(option) + 1]


def metrics(weir, name):
    """The samples of a process, by their name and then the values of their labels."""
    families = text_string_to_metric_families(fetch(flag(weir, name, "--http"), "/metrics").text)
    return {":".join([it.name, *it.labels.values()]): it.value for each in families for it in each.samples}


def start_probed(weir, name, *command, listen=None):
    """Start a process, and wait until it is ready. Without a command, start again the one of that name."""
    if command:
        own, web = free_addresses(2)
        command = (*command, "--listen", listen or own, "--http", web)
    weir.start(name, *command)

    def is_ready():
        assert weir.processes[name].poll() is None, weir.log(name)
        return answers(flag(weir, name, "--http"), "/readyz")

    eventually(is_ready, f"{name} to be ready")


@contextmanager
def probed(binary, warehouse, workers=0, flags=(), every=(), environment=None):
    """Like `servers.deploy`. `flags` go to the process that serves clients, and `every` to all."""
    with empty_deployment() as weir:
        weir.environment.update(environment or {})
        name, command = "server", ["serve"]
        if workers:
            etcd = weir.start_etcd()
            name, command = "coordinator", ["coordinator", "--etcd", etcd]
        start_probed(
            weir, name, binary, *command, "--warehouse", warehouse, *flags, *every, listen=weir.address
        )
        for number in range(1, workers + 1):
            start_probed(weir, f"worker{number}", binary, "worker", "--etcd", etcd, *every)
        if workers:
            weir.wait_until_ready(workers)
        yield weir


@contextmanager
def session(weir, settings=None, timeout=WAIT_SECONDS):
    with weir.connect(settings, timeout) as connection:
        yield Db(weir, connection, "default", None)
