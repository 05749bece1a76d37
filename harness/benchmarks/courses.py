"""The courses of the race: their queries, their engines, and the bars that Weir should meet on them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from harness.benchmarks.measure import Bars
from harness.benchmarks.standings import Standings
from harness.datasets.large_files import LARGE_SCAN, LARGE_SCAN_SQL
from harness.datasets.prune_suite import UNSELECTIVE, prune_queries, selective_queries
from harness.datasets.tpc import query_texts

# The engines that run the binary under test. Only their faults fail a race.
OURS = ["weir", "cluster", "weir-off", "cluster-off", "weir-cold", "weir-local"]


def filters_cost_too_much(row: Mapping[str, float]) -> bool:
    return {"weir", "weir-off"} <= row.keys() and row["weir"] > max(
        1.1 * row["weir-off"], row["weir-off"] + 10
    )


def faster(race: Standings, bars: Bars, ours: str, peer: str, times: float) -> None:
    if race.answered(ours, peer):
        bars.at_least(f"{race.labels[peer]} / {race.labels[ours]}", race.ratio(peer, ours), times)


def within(race: Standings, bars: Bars, ours: str, other: str, times: float) -> None:
    if race.answered(ours, other):
        bars.at_most(f"{race.labels[ours]} / {race.labels[other]}", race.ratio(ours, other), times)


def no_queries(bars: Bars, label: str, names: list[str]) -> None:
    bars.at_most(f"{label}: {', '.join(names)}" if names else label, len(names), 0)


def prune_bars(race: Standings, bars: Bars) -> None:
    faster(race, bars, "weir", "duckdb-files", 6)
    faster(race, bars, "weir", "sail", 10)
    faster(race, bars, "cluster", "duckdb-files", 2)
    row = race.times.get(UNSELECTIVE, {})
    if {"weir", "sail"} <= row.keys():
        bars.at_least(f"{UNSELECTIVE}: Sail / Weir", row["sail"] / row["weir"], 1)
    if {"weir", "weir-off"} <= row.keys():
        bars.at_most(f"{UNSELECTIVE}: filters on / off", row["weir"] / row["weir-off"], 1.05)


def tpc_bars(times: float, race: Standings, bars: Bars) -> None:
    faster(race, bars, "weir", "duckdb-files", times)
    faster(race, bars, "weir", "duckdb-delta", 1)
    within(race, bars, "cluster", "weir", 1.2)
    if ratios := race.ratios("weir", "duckdb-files"):
        no_queries(bars, "queries over twice DuckDB's time", [it for it in ratios if ratios[it] > 2])
    if peaks := [race.peaks[key] for key in ["weir", "cluster"] if key in race.peaks]:
        bars.at_most("peak memory of a Weir process, GB", max(peaks) / 1e9, 4)


def minio_bars(race: Standings, bars: Bars) -> None:
    if race.answered("weir", "weir-local"):
        added = race.summary("weir", "weir-local") - race.summary("weir-local", "weir")
        bars.at_most("warm time on MinIO less that on local files, ms", added, 40)
    if race.answered("weir-cold", "earlier"):
        ratio = race.ratio("weir-cold", "earlier")
        label = f"{race.labels['weir-cold']} / {race.labels['earlier']}"
        bars.check(label, ratio, "at most 2/3", ratio <= 2 / 3)
    for peer in ["duckdb-delta", "delta-rs"]:
        faster(race, bars, "weir", peer, 5)
    if "weir-cold" in race.busy_cores:
        # MinIO and the proxy need a share of the same cores.
        least = 0.75 * min(race.cores, 2)
        bars.at_least(f"{LARGE_SCAN}: busy cores, cache off", race.busy_cores["weir-cold"], least)


@dataclass(frozen=True)
class Course:
    title: str
    queries: Callable[[], dict[str, str]]
    engines: str
    summary_name: str
    own_bars: Callable[[Standings, Bars], None]

    def bars(self, race: Standings) -> Bars:
        """The bars whose engines ran."""
        bars = Bars()
        self.own_bars(race, bars)
        if race.answered("weir", "weir-off"):
            slower = [name for name, row in race.times.items() if filters_cost_too_much(row)]
            no_queries(bars, "queries that filters slow by 10% and 10 ms", slower)
        bars.at_most("Weir's errors and wrong answers", sum(len(race.faults.get(key, {})) for key in OURS), 0)
        return bars


COURSES = {
    "prune": Course(
        "Selective joins on Delta tables",
        prune_queries,
        "weir,cluster,weir-off,duckdb-files,duckdb-delta,delta-rs,sail,spark",
        "geometric mean",
        prune_bars,
    ),
    "tpcds": Course(
        "TPC-DS",
        partial(query_texts, "tpcds"),
        "weir,cluster,weir-off,duckdb-files,duckdb-delta,spark",
        "total",
        partial(tpc_bars, 1.25),
    ),
    "tpch": Course(
        "TPC-H", partial(query_texts, "tpch"), "weir,cluster,duckdb-files", "total", partial(tpc_bars, 1.15)
    ),
    "minio": Course(
        "Selective joins on MinIO",
        lambda: selective_queries() | {LARGE_SCAN: LARGE_SCAN_SQL},
        "weir,weir-local,weir-cold,duckdb-delta,delta-rs",
        "geometric mean",
        minio_bars,
    ),
}
