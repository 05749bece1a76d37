"""`weir sql` on a terminal."""

import os
import subprocess
import termios
from collections.abc import Sequence
from pathlib import Path

from pexpect.fdpexpect import fdspawn


class Terminal:
    """A shell at its prompt, with `home` for its home folder. `shell` is a command and a statement."""

    def __init__(self, shell: tuple[Sequence[str | Path], str], home: Path) -> None:
        (program, *flags), use = shell
        environment = os.environ | {"HOME": str(home), "TERM": "xterm"}
        own, its = os.openpty()
        termios.tcsetwinsize(own, (24, 80))
        # pexpect's own `spawn` forks this process, whose other threads may hold a lock that the child needs.
        command = ["setsid", "--ctty", program, *flags]
        self.child = subprocess.Popen(command, stdin=its, stdout=its, stderr=its, env=environment)
        os.close(its)
        self.process = fdspawn(own, encoding="utf-8", timeout=60, use_poll=True)
        self.process.expect_exact("weir> ")
        self.enter(use)

    def enter(self, keys: str) -> str:
        """Type `keys` and Enter. Returns what the terminal showed up to the next prompt."""
        self.process.send(f"{keys}\r")
        self.process.expect(r"(rows? in [\d.]+ s|error: )[^\n]*\n")
        shown = f"{self.process.before}{self.process.after}"
        self.process.expect_exact("weir> ")
        return shown

    def close(self) -> None:
        self.child.kill()
        self.child.wait()
        self.process.close()
