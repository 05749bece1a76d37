"""A set of processes on free loopback ports, which are started, watched and stopped together."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from adbc_driver_flightsql import DatabaseOptions, dbapi

from harness.network.ports import free_addresses
from harness.network.web import answers
from harness.servers.flight import query
from harness.servers.memory import peak_memory

START_SECONDS = 60
STOP_SECONDS = 15


@dataclass
class Deployment:
    """Running processes, named `server`, or `etcd`, `coordinator`, `worker1`, `worker2` and so on."""

    address: str
    logs: Path
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    # Further variables for the process of a name.
    own_environments: dict[str, Mapping[str, str]] = field(default_factory=dict)
    commands: dict[str, Sequence[str | Path]] = field(default_factory=dict)

    def start(self, name: str, *command: str | Path) -> None:
        """Start a process. Without a command, start the one that `name` ran before."""
        self.commands[name] = command or self.commands[name]
        with (self.logs / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                self.commands[name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **self.environment, **self.own_environments.get(name, {})},
            )

    def start_etcd(self, *flags: str, scheme: str = "http") -> str:
        """Start etcd, and return its URL."""
        client, peer = free_addresses(2)
        self.start(
            "etcd",
            "etcd",
            f"--data-dir={self.logs}/etcd",
            f"--listen-client-urls={scheme}://{client}",
            f"--advertise-client-urls={scheme}://{client}",
            f"--listen-peer-urls=http://{peer}",
            f"--initial-advertise-peer-urls=http://{peer}",
            f"--initial-cluster=default=http://{peer}",
            *flags,
        )
        return f"{scheme}://{client}"

    def stop(self) -> None:
        """Stop the processes in reverse order, so that etcd outlives its clients."""
        for process in reversed(self.processes.values()):
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def kill(self, name: str) -> None:
        self.processes[name].kill()
        self.processes[name].wait()

    def log(self, name: str) -> str:
        return (self.logs / f"{name}.log").read_text(errors="replace")

    def deaths(self) -> list[str]:
        """For each process that has exited, its status and the end of its log."""
        return [
            f"{name} exited with status {process.returncode}:\n{self.log(name)[-2000:]}"
            for name, process in self.processes.items()
            if process.poll() is not None
        ]

    def peaks(self) -> dict[str, int]:
        """Peak resident bytes of each Weir process."""
        return {name: peak_memory(process.pid) for name, process in self.processes.items() if name != "etcd"}

    @contextmanager
    def connect(
        self, settings: Mapping[str, object] | None = None, timeout: float | None = None
    ) -> Iterator[dbapi.Connection]:
        """A session with `settings` applied, whose calls fail after `timeout` seconds."""
        limits = [
            DatabaseOptions.TIMEOUT_QUERY,
            DatabaseOptions.TIMEOUT_FETCH,
            DatabaseOptions.TIMEOUT_UPDATE,
        ]
        options = {limit.value: str(timeout) for limit in limits} if timeout else {}
        with dbapi.connect(f"grpc://{self.address}", db_kwargs=options, autocommit=True) as connection:
            for name, value in (settings or {}).items():
                query(connection, f"SET {name} = {value}")
            yield connection

    def wait_until_healthy(self, name: str, address: str, path: str) -> None:
        """Wait until the process `name` answers a GET of `path` with 200."""
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline and not self.deaths():
            if answers(address, path):
                return
            time.sleep(0.05)
        raise TimeoutError(f"{name} did not start: {self.log(name)}")

    def wait_until_ready(self, workers: int) -> None:
        """Wait until Weir answers queries and knows of at least `workers` workers."""
        probe = "SELECT count(*) FROM system.workers" if workers else "SELECT 0"
        deadline = time.monotonic() + START_SECONDS
        while True:
            if deaths := self.deaths():
                raise RuntimeError("\n".join(deaths))
            try:
                with self.connect(timeout=5) as connection:
                    known = query(connection, probe)[0][0].as_py()
                if known >= workers:
                    return
                state = f"{known} of {workers} workers"
            except dbapi.Error as error:
                state = str(error)
            if time.monotonic() > deadline:
                raise TimeoutError(f"Weir is not ready after {START_SECONDS} s: {state}")
            time.sleep(0.05)


@contextmanager
def empty_deployment() -> Iterator[Deployment]:
    """A deployment without processes. Those that are started in it stop with it."""
    with tempfile.TemporaryDirectory(prefix="weir-run-") as folder:
        weir = Deployment(free_addresses(1)[0], Path(folder))
        try:
            yield weir
        finally:
            weir.stop()
