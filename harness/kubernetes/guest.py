"""A one-node Kubernetes in a QEMU guest. The process must have a network namespace of its own."""

import json
import os
import secrets
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.servers.credentials import new_certificate
from harness.waiting import eventually

# As in `init`.
HOST, NODE, PODS, SERVICES = "10.77.0.1", "10.77.0.2", "10.78.0.0/24", "10.79.0.0/24"
# The guest's processor is emulated, so that it runs where KVM is missing or cannot be nested.
PATIENCE_SECONDS = 900


def run(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@dataclass
class Cluster:
    config: Path

    def kubectl(self, *arguments: str) -> str:
        return run("kubectl", f"--kubeconfig={self.config}", f"--cache-dir={self.config}.cache", *arguments)

    def helm(self, *arguments: str | Path, values: object) -> str:
        own = [f"--kubeconfig={self.config}", "--values=-", "--wait", f"--timeout={PATIENCE_SECONDS}s"]
        return run("helm", *arguments, *own, given=json.dumps(values))

    def is_ready(self) -> bool:
        command = ["kubectl", f"--kubeconfig={self.config}", "wait", "--for=condition=Ready", "node/node"]
        return (
            subprocess.run([*command, f"--cache-dir={self.config}.cache"], capture_output=True).returncode
            == 0
        )


def connect_namespace() -> None:
    """Gives the namespace its loopback, and a link to the guest."""
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == [], (
        "not a new namespace"
    )
    for line in [
        "link set lo up",
        "tuntap add guest mode tap",
        f"address add {HOST}/24 dev guest",
        "link set guest up",
        f"route add {PODS} via {NODE}",
        f"route add {SERVICES} via {NODE}",
    ]:
        run("ip", *line.split())


def write_keys(folder: Path) -> Path:
    """What the guest's programs prove themselves with. Returns the configuration of a client."""
    run("rm", "-rf", folder)
    certificate, token = new_certificate(folder, f"IP:{NODE}"), secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},live,live,system:masters\n")
    server = {"server": f"https://{NODE}:6443", "certificate-authority": certificate.authority.name}
    config = {
        "clusters": [{"name": "live", "cluster": server}],
        "users": [{"name": "live", "user": {"token": token}}],
        "contexts": [{"name": "live", "context": {"cluster": "live", "user": "live"}}],
        "current-context": "live",
    }
    (folder / "config").write_text(json.dumps(config))
    (folder / "config").chmod(0o600)
    return folder / "config"


@contextmanager
def running_cluster(work: Path) -> Iterator[Cluster]:
    """Boots the system in `work / "guest"`. Its console goes to `guest.log` beside that."""
    root, disk = work / "guest", work / "guest.img"
    cluster = Cluster(write_keys(root / "etc" / "kubernetes"))
    disk.unlink(missing_ok=True)
    run("mkfs.ext4", "-q", "-d", root, disk, "20G")
    kernel = "root=/dev/vda rw console=ttyS0 mitigations=off net.ifnames=0 panic=1"
    command = [
        *["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max,-erms", "-m", "8G"],
        *["-nographic", "-no-reboot"],
        *["-smp", str(os.cpu_count()), "-kernel", f"{root}/vmlinuz", "-initrd", f"{root}/initrd.img"],
        *["-append", f"{kernel} init=/usr/local/bin/start-node"],
        *["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"],
        *["-nic", "tap,ifname=guest,script=no,downscript=no,model=virtio-net-pci"],
    ]
    with (work / "guest.log").open("wb") as log:
        guest = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def is_up() -> bool:
        assert guest.poll() is None, f"the guest has stopped; see {work}/guest.log"
        return cluster.is_ready()

    try:
        eventually(is_up, "the node", PATIENCE_SECONDS, pause_seconds=2)
        yield cluster
    finally:
        guest.kill()
        guest.wait()
        disk.unlink()
