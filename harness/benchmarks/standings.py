"""The figures of one race, and comparisons between its engines."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import geometric_mean

from harness.datasets.large_files import LARGE_SCAN
from harness.datasets.prune_suite import UNSELECTIVE

SUMMARIES: dict[str, Callable[[Iterable[float]], float]] = {"geometric mean": geometric_mean, "total": sum}


@dataclass
class Standings:
    """Engines go by their keys in `ENGINES`."""

    title: str
    summary_name: str
    cores: int
    # The engines that started.
    labels: dict[str, str] = field(default_factory=dict)
    # Those whose time is that of their first and only answer.
    timed_once: list[str] = field(default_factory=list)
    # query -> engine -> milliseconds, for the right answers
    times: dict[str, dict[str, float]] = field(default_factory=dict)
    # engine -> query, or "start" -> what went wrong
    faults: dict[str, dict[str, str]] = field(default_factory=dict)
    # engine -> the most bytes that one of its processes had resident
    peaks: dict[str, int] = field(default_factory=dict)
    # engine -> processor seconds for each second of the scan of large files
    busy_cores: dict[str, float] = field(default_factory=dict)

    def suite(self) -> list[str]:
        """The queries that summaries cover."""
        return [name for name in self.times if name not in (UNSELECTIVE, LARGE_SCAN)]

    def answered(self, *engines: str) -> list[str]:
        """The queries of the suite that all of `engines` got right."""
        return [name for name in self.suite() if self.times[name].keys() >= set(engines)]

    def summary(self, engine: str, *others: str) -> float:
        """Milliseconds of `engine` over the queries that it and the `others` all got right."""
        times = [self.times[name][engine] for name in self.answered(engine, *others)]
        return SUMMARIES[self.summary_name](times)

    def ratio(self, engine: str, other: str) -> float:
        return self.summary(engine, other) / self.summary(other, engine)

    def ratios(self, engine: str, other: str) -> dict[str, float]:
        """For each query, the time of `engine` over that of `other`."""
        return {it: self.times[it][engine] / self.times[it][other] for it in self.answered(engine, other)}

    def complete_summaries(self) -> dict[str, float]:
        """The summary of each engine that got the whole suite right."""
        return {
            key: self.summary(key) for key in self.labels if 0 < len(self.answered(key)) == len(self.suite())
        }
