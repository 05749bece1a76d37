"""What a benchmark measured, as a JSON file that also says how, where and at which commit."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from harness.benchmarks.measure import Bars, cores
from harness.checkout import ROOT
from harness.tables.folders import tables_in

FORMAT = 1
RESULTS = ROOT / "bench" / "results"
# Options whose values are paths: what a saved command shows for each, or None if it omits the option.
PATH_OPTIONS = {
    "--duckdb-python": "PYTHON",
    "--earlier-weir": "BINARY",
    "--save": None,
    "--store": None,
    "--weir": None,
}
ABSOLUTE_PATH = re.compile(r"(?<![\w/.])/+[\w.-]+(/[\w.=-]+)+")

# The figures of a `race` are `Standings`, those of a `write` are each engine's measures by its label,
# and those of a `transcript` are the lines that a command printed.
Kind = Literal["race", "write", "transcript"]


@dataclass(frozen=True)
class Result:
    format: int
    kind: Kind
    command: str
    commit: str
    has_uncommitted_changes: bool
    machine: str
    # Each engine's label holds its version.
    figures: Mapping[str, Any]
    bars: list[tuple[str, object, str, bool]]


def without_paths(text: str) -> str:
    return ABSOLUTE_PATH.sub("PATH", text)


def brief(error: str) -> str:
    """The start of an error's text, fit for one line or cell of a page."""
    return " ".join(re.sub("[`|]", " ", without_paths(error)).split())[:160]


def portable(command: Sequence[str], folder: str = "LAKE") -> str:
    """The command without this machine's paths. `folder` stands for that of its tables."""
    program, *arguments = command
    words = iter(part for it in arguments for part in (it.split("=", 1) if it.startswith("--") else [it]))
    shown = [f"bench/{Path(program).name}" if program.endswith(".py") else Path(program).name]
    for word in words:
        if word in PATH_OPTIONS:
            next(words, None)
            if placeholder := PATH_OPTIONS[word]:
                shown += [word, placeholder]
        elif Path(word).is_absolute() or tables_in(Path(word)):
            shown.append(folder)
        else:
            shown.append(word)
    return shlex.join(shown)


def machine() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return f"{cores()} {model[1] if model else os.uname().machine} cores and {memory / 2**30:.0f} GiB"


def git(*arguments: str) -> str:
    """What git prints, which is nothing outside a repository."""
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()


def save(file: Path, kind: Kind, command: str, figures: Mapping[str, Any], bars: Bars) -> None:
    """Write a result, which replaces any text that was kept under its name."""
    commit = git("rev-parse", "--short", "HEAD") or "unknown"
    changes = git("status", "--porcelain", "--", ".", ":!docs", ":!*.md", ":!bench/results")
    result = Result(FORMAT, kind, command, commit, bool(changes), machine(), figures, bars.rows)
    # Five digits are more than any figure is good for.
    rounded = json.loads(json.dumps(asdict(result)), parse_float=lambda text: float(f"{float(text):.5g}"))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(rounded, indent=1) + "\n")
    file.with_suffix(".md").unlink(missing_ok=True)


def load(file: Path) -> Result:
    fields = json.loads(file.read_text())
    if fields.get("format") != FORMAT:
        raise ValueError(f"{file} has format {fields.get('format')}, and only format {FORMAT} can be read")
    return Result(**fields)
