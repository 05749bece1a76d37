"""Start Weir: one process, or etcd, a coordinator and workers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.servers.deployment import Deployment, empty_deployment
from harness.servers.probes import start_probed


@contextmanager
def deploy(
    binary: Path,
    warehouse: Path | str,
    workers: int = 0,
    memory: str | None = None,
    *,
    flags: Sequence[str | Path] = (),
    every: Sequence[str | Path] = (),
    environment: Mapping[str, str] | None = None,
    secrets: Mapping[str, str] | None = None,
    probes: bool = False,
) -> Iterator[Deployment]:
    """Run `weir serve`, or a cluster if there are `workers`.

    `flags` and the variables in `secrets` go to the process that serves clients, and `every` and
    `environment` to all. `probes` gives each an `--http` port.
    """
    shared = [*every, *(["--memory", memory] if memory else [])]

    def start(name: str, *arguments: str | Path, listen: str | None = None) -> None:
        if probes:
            start_probed(weir, name, binary, *arguments, *shared, listen=listen)
        else:
            weir.start(name, binary, *arguments, *shared, *(["--listen", listen] if listen else []))

    with empty_deployment() as weir:
        weir.environment.update(environment or {})
        weir.own_environments["coordinator" if workers else "server"] = secrets or {}
        serving = ["--warehouse", warehouse, *flags]
        if workers:
            etcd = weir.start_etcd()
            weir.wait_until_healthy("etcd", etcd.removeprefix("http://"), "/health")
            start("coordinator", "coordinator", "--etcd", etcd, *serving, listen=weir.address)
            for number in range(1, workers + 1):
                start(f"worker{number}", "worker", "--etcd", etcd)
        else:
            start("server", "serve", *serving, listen=weir.address)
        # A probe has shown that a lone server is ready, and one with users would refuse this query.
        if workers or not probes:
            weir.wait_until_ready(workers)
        yield weir
