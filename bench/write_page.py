#!/usr/bin/env python3
"""Write docs/performance.md and docs/race.svg from performance.template.md and the files of results/."""

import argparse
from pathlib import Path

from harness.benchmarks.page import documents
from harness.benchmarks.results import RESULTS
from harness.checkout import ROOT

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="FOLDER")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", metavar="FOLDER")
    args = parser.parse_args()
    for name, text in documents(args.results).items():
        (args.docs / name).write_text(text)
