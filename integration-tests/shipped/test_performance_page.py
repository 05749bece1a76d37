"""The page of figures is what its generator writes, and a race reaches it with its losses and failures."""

import json
import subprocess
import sys
from dataclasses import asdict

import duckdb
import pytest

from harness.benchmarks.courses import COURSES
from harness.benchmarks.page import documents, slots
from harness.benchmarks.results import RESULTS, load, save
from harness.benchmarks.standings import Standings
from harness.checkout import ROOT
from harness.datasets.small_lake import write_lake


def test_the_page_and_the_chart_are_what_the_results_give():
    assert {file.stem for file in RESULTS.iterdir()} <= set(slots())
    for name, text in documents(RESULTS).items():
        assert (ROOT / "docs" / name).read_text() == text, "run: bench/write_page.py"


def test_a_race_is_saved_without_paths_and_replaces_the_kept_text(binary, tmp_path):
    lake, results = tmp_path / "lake", tmp_path / "results"
    write_lake(lake, duckdb.connect())
    results.mkdir()
    (results / "prune.md").write_text("Old figures")
    options = ["--only", "one_month", "--runs", "1", "--engines", "weir,weir-cold,duckdb-files"]
    paths = [f"--weir={binary}", "--duckdb-python", sys.executable, "--save", results]
    command = [sys.executable, ROOT / "bench/race.py", "prune", lake, *options, *paths]
    # Tables this small miss the bars, so the exit status says nothing.
    race = subprocess.run(command, capture_output=True, text=True)
    assert [file.name for file in results.iterdir()] == ["prune.json"], race.stderr

    result = load(results / "prune.json")
    assert result.command == f"bench/race.py prune LAKE {' '.join(options)} --duckdb-python PYTHON"
    assert result.figures["faults"] == {}
    assert result.figures["times"]["one_month"].keys() == {"weir", "weir-cold", "duckdb-files"}
    written = documents(results)
    assert f"Measured at commit `{result.commit}`" in written["performance.md"]
    assert f"DuckDB {duckdb.__version__} files" in written["race.svg"]


def test_a_peer_is_compared_on_what_it_answered_and_its_failure_misses_no_bar(tmp_path):
    race = Standings("TPC-DS", "total", 2, {"weir": "Weir", "duckdb-files": "DuckDB", "spark": "Spark"})
    race.times = {str(n): {"weir": 100.0, "duckdb-files": 200.0, "spark": 1000.0} for n in range(1, 30)}
    race.times["30"] = {"weir": 900.0, "duckdb-files": 200.0}
    race.faults, race.timed_once = {"spark": {"30": "ERROR: no memory"}}, ["spark"]
    bars = COURSES["tpcds"].bars(race)
    assert [label for label, *_, met in bars.rows if not met] == ["queries over twice DuckDB's time: 30"]

    save(tmp_path / "tpcds.json", "race", "bench/race.py tpcds FOLDER", asdict(race), bars)
    page = documents(tmp_path)["performance.md"]
    assert "| Spark † | 29 of 30 | 29 | 10 | 0 |" in page
    assert "| 30 | 900 | 200 | failed |" in page
    assert "| 15 | 100 |" not in page
    assert "- Spark, 30: `ERROR: no memory`" in page
    assert "MISSED" in page


@pytest.mark.parametrize(("last_line", "is_saved"), [("time MISSED", True), ("half way", False)])
def test_a_missed_bar_is_recorded_and_a_run_that_broke_off_is_not(tmp_path, last_line, is_saved):
    benchmark = [sys.executable, "-c", f"print('{last_line}'); exit(1)"]
    command = [sys.executable, ROOT / "bench/record.py", "--results", tmp_path, "growth", *benchmark]
    assert subprocess.run(command, capture_output=True).returncode == 1
    assert (f"```text\n{last_line}\n```" in documents(tmp_path)["performance.md"]) == is_saved


def test_a_result_of_another_format_is_refused(tmp_path):
    (tmp_path / "growth.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(ValueError, match="has format 2"):
        documents(tmp_path)
