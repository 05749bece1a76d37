"""Run queries on engines, check each answer, and fill in the standings."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from ctypes import c_double
from dataclasses import dataclass, field

import duckdb

from harness.benchmarks.courses import filters_cost_too_much
from harness.benchmarks.engines import ENGINES, Engine, Track
from harness.benchmarks.measure import print_row, print_table
from harness.benchmarks.results import brief
from harness.benchmarks.runner import QueryRunner
from harness.benchmarks.standings import Standings
from harness.datasets.large_files import LARGE_SCAN
from harness.datasets.prune_suite import UNSELECTIVE

SECOND_LOOK_RUNS = 9


@dataclass
class Race:
    track: Track
    standings: Standings
    runs: int
    patience_seconds: float
    # What MinIO's proxy adds to a request while engines are timed, and the value that the proxy reads.
    delay_seconds: float = 0
    delay: c_double = field(default_factory=c_double)

    def run(
        self,
        queries: Mapping[str, str],
        reference: duckdb.DuckDBPyConnection,
        keys: Sequence[str],
        once: Sequence[str],
    ) -> None:
        """Print a row for each query as it ends.

        The engines that answer only `once` start after the others have stopped, one at a time, so that
        a JVM's compiler and collector take no time from another engine.
        """
        runners = {name: QueryRunner(sql, reference) for name, sql in queries.items()}
        self.standings.times = {name: {} for name in queries}
        self.heat([key for key in keys if key not in once], runners, is_warm=True)
        for key in keys:
            if key in once:
                self.standings.timed_once.append(key)
                self.heat([key], runners, is_warm=False)

    def heat(self, keys: Sequence[str], runners: Mapping[str, QueryRunner], is_warm: bool) -> None:
        with ExitStack() as stack:
            if not (engines := self.start(keys, stack)):
                return
            print_table(["query, ms", *(engine.label for engine in engines.values())])
            for name, runner in runners.items():
                self.delay.value = 0 if is_warm else self.delay_seconds
                right = self.first_answers(name, runner, engines)
                self.delay.value = self.delay_seconds
                if is_warm:
                    row = self.take_turns(name, runner, {key: engines[key] for key in right})
                else:
                    row = {key: 1000 * runner.first[key][1] for key in right}
                self.standings.times[name] |= row
                print_row(name, *(row.get(key, "failed") for key in engines))
                # A process that dies in a later query takes its peak with it.
                for key, engine in engines.items():
                    if peak := engine.peak_memory():
                        self.standings.peaks[key] = max(peak, self.standings.peaks.get(key, 0))

    def start(self, keys: Sequence[str], stack: ExitStack) -> dict[str, Engine]:
        self.delay.value = 0
        engines = {}
        for key in keys:
            try:
                engines[key] = stack.enter_context(ENGINES[key](self.track))
                self.standings.labels[key] = engines[key].label
            except Exception as error:  # Each engine has errors of its own.
                self.fault(key, "start", f"ERROR: {error}")
        return engines

    def first_answers(self, name: str, runner: QueryRunner, engines: Mapping[str, Engine]) -> list[str]:
        """Have each engine answer, and return those that were right."""
        for key, engine in engines.items():
            try:
                runner.enter(key, engine)
            except Exception as error:
                self.fault(key, name, f"ERROR: {error}")
        for key in ["duckdb-files", "duckdb-delta"]:
            runner.trust(key)
        verdicts = {key: runner.verdict(key) for key in engines if key in runner.first}
        for key, verdict in verdicts.items():
            if not verdict.right:
                self.fault(key, name, verdict.text)
        return [key for key, verdict in verdicts.items() if verdict.right]

    def take_turns(self, name: str, runner: QueryRunner, engines: Mapping[str, Engine]) -> dict[str, float]:
        def fail(key: str, error: Exception) -> None:
            self.fault(key, name, f"ERROR: {error}")

        before = {key: engine.cpu_seconds() for key, engine in engines.items()}
        row = runner.take_turns(list(engines), self.runs, self.patience_seconds, fail)
        if name == LARGE_SCAN:
            for key in row:
                if engines[key].pids:
                    used = engines[key].cpu_seconds() - before[key]
                    self.standings.busy_cores[key] = used / runner.timed_seconds[key]
        # Among many queries, noise alone crosses a bar of a few percent. So these are timed anew, longer.
        if {"weir", "weir-off"} <= row.keys() and (name == UNSELECTIVE or filters_cost_too_much(row)):
            del row["weir"], row["weir-off"]
            row |= runner.take_turns(["weir", "weir-off"], SECOND_LOOK_RUNS, 10, fail)
        return row

    def fault(self, key: str, name: str, text: str) -> None:
        print(f"{key}, {name}: {text[:2000]}", flush=True)
        self.standings.faults.setdefault(key, {})[name] = brief(text)
