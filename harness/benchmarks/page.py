"""The page of figures and its chart, from a template and a folder of results."""

import re
from pathlib import Path

from harness.benchmarks.chart import bar_chart
from harness.benchmarks.results import load
from harness.benchmarks.sections import label_of, section
from harness.benchmarks.standings import Standings
from harness.checkout import ROOT

TEMPLATE = ROOT / "bench" / "performance.template.md"
SLOT = re.compile(r"^\{\{(\w+)\}\}$", re.MULTILINE)


def slots() -> list[str]:
    return SLOT.findall(TEMPLATE.read_text())


def filling(results: Path, name: str) -> str:
    """The saved result of this name, or else the text that is kept under it."""
    saved, kept = results / f"{name}.json", results / f"{name}.md"
    if saved.exists():
        return section(load(saved))
    return kept.read_text().strip() if kept.exists() else "No run has been saved."


def chart(race: Standings) -> str:
    note = f"The {race.summary_name} of {len(race.suite())} queries' warm times, on {race.cores} cores"
    summaries = race.complete_summaries()
    if summaries.keys() & set(race.timed_once):
        note += ". † First answers"
    bars = {label_of(race, key): summary for key, summary in summaries.items()}
    return bar_chart(f"{race.title}: less is better", note, bars)


def documents(results: Path) -> dict[str, str]:
    """The text of each generated file of `docs`, by its name."""
    texts = {"performance.md": SLOT.sub(lambda slot: filling(results, slot[1]), TEMPLATE.read_text())}
    if (results / "prune.json").exists():
        texts["race.svg"] = chart(Standings(**load(results / "prune.json").figures))
    return texts
