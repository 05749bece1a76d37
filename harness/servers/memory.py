"""The memory of a process, as Linux counts it."""

import os
from pathlib import Path


def peak_memory(pid: int) -> int:
    """The most bytes that the process has had resident; 0 once it has exited."""
    return resident(pid, "VmHWM")


def resident(pid: int, kind: str = "VmRSS") -> int:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return next((int(line.split()[1]) * 1024 for line in status.splitlines() if line.startswith(kind)), 0)


def cpu_seconds(pid: int) -> float:
    """The processor time that a process has used."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
