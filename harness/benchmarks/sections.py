"""A saved result as Markdown."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from harness.benchmarks.measure import Bars, show, table
from harness.benchmarks.results import Result
from harness.benchmarks.standings import Standings
from harness.datasets.large_files import LARGE_SCAN

# A race of more queries than this shows only Weir's worst and best.
MOST_ROWS = 25
EXTREMES = 5


def label_of(race: Standings, key: str) -> str:
    return race.labels[key] + (" †" if key in race.timed_once else "")


def query_table(race: Standings, names: Sequence[str], more: Sequence[Sequence[object]] = ()) -> str:
    rows = [[name, *(race.times[name].get(key, "failed") for key in race.labels)] for name in names]
    return table(["query, ms", *(label_of(race, key) for key in race.labels)], [*rows, *more])


def all_queries(race: Standings) -> list[str]:
    """The suite with its summary, and then the queries that are no part of it."""
    suite, summaries = race.suite(), race.complete_summaries()
    more: list[list[object]] = []
    if suite:
        more.append(
            [f"**{race.summary_name} of {len(suite)}**", *(summaries.get(it, "") for it in race.labels)]
        )
    for name, row in race.times.items():
        if name not in suite:
            more.append([name, *(row.get(key, "failed") for key in race.labels)])
    if race.busy_cores:
        more.append([f"{LARGE_SCAN}, busy cores", *(race.busy_cores.get(key, "") for key in race.labels)])
    return [query_table(race, suite, more)]


def extremes(race: Standings) -> list[str]:
    ratios = race.ratios("weir", "duckdb-files")
    if len(ratios) <= 2 * EXTREMES:
        return all_queries(race)
    order = sorted(ratios, key=ratios.__getitem__, reverse=True)
    return [
        f"Weir's {EXTREMES} worst queries beside {race.labels['duckdb-files']}, then its {EXTREMES} best:",
        query_table(race, order[:EXTREMES] + order[-EXTREMES:]),
    ]


def engine_table(race: Standings) -> str:
    """Each engine beside the first, over the queries that both got right."""
    if not (race.labels and race.suite()):
        return ""
    first = next(iter(race.labels))
    unit, milliseconds = ("s", 1000) if race.summary_name == "total" else ("ms", 1)
    rows = []
    for key in race.labels:
        cells: list[object] = ["", "", ""]
        if race.answered(key, first):
            wins = sum(ratio < 1 for ratio in race.ratios(key, first).values())
            cells = [
                race.summary(key, first) / milliseconds,
                race.ratio(key, first),
                "" if key == first else wins,
            ]
        peak = race.peaks[key] / 1e9 if key in race.peaks else ""
        rows.append([label_of(race, key), f"{len(race.answered(key))} of {len(race.suite())}", *cells, peak])
    name = race.labels[first]
    measures = [
        f"{race.summary_name.capitalize()}, {unit}",
        f"Time / {name}'s",
        f"Queries faster than {name}",
    ]
    return table(["Engine", "Right answers", *measures, "Largest process, GB"], rows)


def race_notes(race: Standings) -> list[str]:
    notes = []
    if race.labels.keys() & set(race.timed_once):
        notes.append(
            "† Timed on its first and only answer to each query, so it is less warm than the others."
        )
        if "spark" in race.timed_once and "spark" in race.labels:
            notes[0] += "\nSpark had run one query before, which warms the JVM and reads each table's log."
    if race.faults:
        notes.append("A ratio covers only the queries that both of its engines got right. These failed:")
        notes.append(
            "\n".join(
                f"- {race.labels.get(key, key)}, {name}: `{text}`"
                for key, faults in race.faults.items()
                for name, text in faults.items()
            )
        )
    return notes


def race_blocks(race: Standings) -> list[str]:
    queries = extremes(race) if len(race.times) > MOST_ROWS else all_queries(race)
    return [engine_table(race), *queries, *race_notes(race)]


def write_blocks(engines: Mapping[str, Mapping[str, object]]) -> list[str]:
    measures = list(dict.fromkeys(measure for row in engines.values() for measure in row))
    rows = [[label, *(show(row.get(it, "")) for it in measures)] for label, row in engines.items()]
    return [table(["Engine", *measures], rows)]


def transcript_blocks(lines: Sequence[str]) -> list[str]:
    """Tables stay tables, and the rest is shown as it was printed."""
    blocks = []
    for kind, group in groupby(lines, lambda line: line and ("table" if line.startswith("|") else "text")):
        text = "\n".join(group)
        if kind:
            blocks.append(text if kind == "table" else f"```text\n{text}\n```")
    return blocks


def section(result: Result) -> str:
    match result.kind:
        case "race":
            blocks = race_blocks(Standings(**result.figures))
        case "write":
            blocks = write_blocks(result.figures)
        case "transcript":
            blocks = transcript_blocks(result.figures["lines"])
    changes = " with uncommitted changes" if result.has_uncommitted_changes else ""
    origin = f"Measured at commit `{result.commit}`{changes}, on {result.machine}:\n`{result.command}`"
    bars = Bars(result.bars).table() if result.bars else ""
    return "\n\n".join(filter(None, [origin, *blocks, bars]))
