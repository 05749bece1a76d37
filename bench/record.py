#!/usr/bin/env python3
"""Run a benchmark that has no --save, and save what it prints as a section of docs/performance.md."""

import argparse
import subprocess
import sys
from pathlib import Path

from harness.benchmarks.measure import Bars
from harness.benchmarks.page import slots
from harness.benchmarks.results import RESULTS, portable, save, without_paths


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="FOLDER")
    parser.add_argument("section", choices=slots())
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if not args.command:
        parser.error("expected a command after the section")

    lines = []
    with subprocess.Popen(args.command, stdout=subprocess.PIPE, text=True) as benchmark:
        assert benchmark.stdout
        for line in benchmark.stdout:
            print(line, end="", flush=True)
            lines.append(without_paths(line.rstrip()))
    # A run that missed a bar is a result. One that broke off must not replace the last.
    if lines and (benchmark.returncode == 0 or any("MISSED" in line for line in lines)):
        save(
            args.results / f"{args.section}.json",
            "transcript",
            portable(args.command),
            {"lines": lines},
            Bars(),
        )
    else:
        print("The command gave no result, so nothing was saved.", file=sys.stderr)
    return benchmark.returncode


if __name__ == "__main__":
    sys.exit(main())
