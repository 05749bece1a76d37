"""Run a query on several engines: compare each one's answer with DuckDB's, and time them in turns."""

import math
import random
from collections.abc import Callable, Sequence
from statistics import median

import duckdb
import pyarrow as pa

from harness.benchmarks.engines import Engine, duckdb_engine
from harness.checks.answers import Verdict, judge

# The name under which the reference itself runs.
REFERENCE = "reference"


class QueryRunner:
    def __init__(self, sql: str, reference: duckdb.DuckDBPyConnection) -> None:
        self.sql, self.reference = sql, reference
        self.engines = {REFERENCE: duckdb_engine(reference)}
        # Each engine's first answer, and the seconds that it took.
        self.first: dict[str, tuple[pa.Table, float]] = {}
        # The seconds that each engine spent in its latest turns.
        self.timed_seconds: dict[str, float] = {}

    def enter(self, name: str, engine: Engine) -> None:
        """Have an engine answer for the first time. The reference opens no file meanwhile."""
        self.first[name] = engine.ask(self.sql)
        self.engines[name] = engine

    def trust(self, name: str) -> None:
        """Take this engine's first answer, if it gave one, so that the reference need not run."""
        if name in self.first:
            self.first.setdefault(REFERENCE, self.first[name])

    def verdict(self, name: str) -> Verdict:
        """Whether an engine's first answer is right."""
        if REFERENCE not in self.first:
            self.enter(REFERENCE, self.engines[REFERENCE])
        return judge(self.first[name][0], self.first[REFERENCE][0], self.reference, self.sql)

    def take_turns(
        self,
        names: Sequence[str],
        runs: int,
        patience_seconds: float = math.inf,
        on_error: Callable[[str, Exception], None] | None = None,
    ) -> dict[str, float]:
        """Each engine's median in milliseconds. One that has used up the patience gets no more turns.

        With `on_error`, an engine that fails is reported there and left out, and the others go on.
        """
        seconds: dict[str, list[float]] = {name: [] for name in names}
        for run in range(runs):
            for name in random.Random(f"{run}{self.sql}").sample(list(seconds), len(seconds)):
                if run and sum(seconds[name]) >= patience_seconds:
                    continue
                try:
                    seconds[name].append(self.engines[name].ask(self.sql)[1])
                except Exception as error:  # Each engine has errors of its own.
                    if not on_error:
                        raise
                    on_error(name, error)
                    del seconds[name]
        self.timed_seconds = {name: sum(each) for name, each in seconds.items()}
        return {name: 1000 * median(each) for name, each in seconds.items()}
