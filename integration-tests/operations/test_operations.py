"""What an operator sees and does: probes, metrics, logs, and processes that come and go."""

import json
import shutil
import time
from pathlib import Path

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import DeltaTable, write_deltalake

from harness.clients.held_statement import held
from harness.clients.sessions import session
from harness.network.web import answers, fetch
from harness.servers.deployment import empty_deployment
from harness.servers.launch import deploy
from harness.servers.probes import flag, metrics, start_probed
from harness.waiting import WAIT_SECONDS, eventually

WORKERS = ["worker1", "worker2"]
DAYS = 12
SCAN, TOTAL = "SELECT sum(amount) FROM sales", DAYS * 10
JOIN = "SELECT sum(amount) FROM sales JOIN days USING (day) WHERE is_holiday"
ENDLESS = """
    SELECT sum((a.n + b.n + amount) % 7) FROM sales
    JOIN many a ON a.zero = amount % 1 JOIN many b ON b.zero = a.zero"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    for day in range(DAYS):
        write_deltalake(folder / "sales", pa.table({"day": [day] * 5, "amount": range(5)}), mode="append")
    days = pa.table({"day": range(DAYS), "is_holiday": [day in {2, 9} for day in range(DAYS)]})
    write_deltalake(folder / "days", days)
    many = pa.table({"n": range(200_000), "zero": [0] * 200_000, "p": [0, 1] * 100_000})
    write_deltalake(folder / "many", many, partition_by="p")
    return folder


@pytest.fixture
def lake(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "lake"))


@pytest.fixture
def weir(binary, lake):
    with deploy(binary, lake, len(WORKERS), every=["--log-format", "json"], probes=True) as deployment:
        yield deployment


def a_file(lake):
    return next((lake / "sales").glob("*.parquet"))


def listed_workers(db):
    return db.value("SELECT count(*) FROM system.workers")


def are_zero(weir, *gauges):
    samples = [metrics(weir, name) for name in weir.processes if name != "etcd"]
    return not any(each.get(gauge) for each in samples for gauge in gauges)


def cpu_ticks(weir):
    """The processor time that Weir's processes have used."""
    stats = [
        Path(f"/proc/{it.pid}/stat").read_text() for name, it in weir.processes.items() if name != "etcd"
    ]
    return sum(int(field) for stat in stats for field in stat.split()[13:15])


def wait_until_at_rest(weir):
    def rests():
        before = cpu_ticks(weir)
        time.sleep(0.5)
        return cpu_ticks(weir) - before <= 2

    eventually(lambda: are_zero(weir, "weir_attempts_open", "weir_statements_running"), "its state to go")
    eventually(rests, "its tasks to stop")
    eventually(lambda: are_zero(weir, "weir_memory_used_bytes"), "its memory")
    with session(weir) as db:
        assert db.value(SCAN) == TOTAL


def test_metrics_count_statements_files_and_conflicts(weir, lake):
    with session(weir) as db:
        before = metrics(weir, "coordinator")
        assert db.value(JOIN) == 20
        with pytest.raises(dbapi.Error, match="zero"):
            db.query("SELECT amount DIV (day - day) FROM sales")
        after = metrics(weir, "coordinator")
        rise = {name.removeprefix("weir_"): value - before.get(name, 0) for name, value in after.items()}
        assert (rise["statements_total:finished"], rise["statements_total:failed"]) == (1, 1)
        assert (rise["files_read_total"], rise["files_skipped_total"]) == (2 + 1, DAYS - 2)
        assert rise["bytes_read_total"] == db.value(
            f"SELECT bytes_read FROM system.queries WHERE sql = '{JOIN}'"
        )
        assert (rise["conflicts_total"], rise["retries_total"]) == (0, 0)

        with held(db, JOIN, next((lake / "days").glob("*.parquet"))):
            assert metrics(weir, "coordinator")["weir_statements_running"] == 1
        assert "weir_filter_wait_seconds_total" in after

        with held(db, "UPDATE sales SET amount = amount + 1", a_file(lake)) as update:
            DeltaTable(lake / "sales").delete()
        assert update.result()[0][0] == 0
        assert metrics(weir, "coordinator")["weir_conflicts_total"] == 1


def test_the_memory_limit_follows_the_flag(binary, lake):
    with deploy(binary, lake, 1, every=["--memory", "160m"], probes=True) as weir:
        for name in ["coordinator", "worker1"]:
            assert metrics(weir, name)["weir_memory_limit_bytes"] == 150 << 20


def test_the_log_is_json_and_names_each_statement(weir):
    with session(weir) as db:
        db.query(f"{SCAN} WHERE 'a private value' <> ''")
        with pytest.raises(dbapi.Error):
            db.query("INSERT INTO missing VALUES (1)")
        recent = (
            "SELECT query_id, state, error IS NOT NULL FROM system.queries WHERE sql NOT LIKE '%system.%'"
        )
        statements = db.rows(recent)
    logs = {name: weir.log(name) for name in ["coordinator", *WORKERS]}
    lines = [json.loads(line) for log in logs.values() for line in log.splitlines()]
    ended = {(it["statement"], it["outcome"], "error" in it) for it in lines if it["message"] == "ended"}
    assert sorted(state for _, state, _ in statements) == ["failed", "finished"]
    assert ended >= set(statements)
    assert not any("a private value" in log for log in logs.values())


@pytest.mark.parametrize("name", ["worker1", "coordinator"])
def test_a_terminated_process_finishes_its_statements_first(weir, lake, name):
    web = flag(weir, name, "--http")
    with session(weir) as db, session(weir) as other:
        with held(db, SCAN, a_file(lake)) as rows:
            weir.processes[name].terminate()
            eventually(lambda: fetch(web, "/readyz").status == 503, "it to say that it is not ready")
            assert answers(web, "/healthz")
            if name != "coordinator":
                eventually(lambda: listed_workers(other) == 1, "it to leave etcd")
        assert rows.result() == [(TOTAL,)]
        assert weir.processes[name].wait(WAIT_SECONDS) == 0
    assert "again" not in weir.log("coordinator")


def test_processes_start_in_any_order(binary, lake):
    with empty_deployment() as weir:
        etcd = weir.start_etcd()
        weir.stop()
        serving = ["coordinator", "--warehouse", lake, "--etcd", etcd]
        start_probed(weir, "coordinator", binary, *serving, listen=weir.address)
        weir.start("worker1", binary, "worker", "--etcd", etcd)
        with session(weir) as db:
            with pytest.raises(dbapi.Error, match="cannot reach etcd"):
                db.query(SCAN)
            weir.start("etcd")
            weir.wait_until_ready(1)
            assert db.value(SCAN) == TOTAL
            weir.processes["worker1"].terminate()
            eventually(lambda: listed_workers(db) == 0, "the worker to leave")
            with pytest.raises(dbapi.Error, match="has no workers"):
                db.query(SCAN)


def test_statements_run_through_the_loss_of_etcd_and_its_data(weir):
    weir.kill("etcd")
    with session(weir) as db:
        eventually(lambda: "cannot reach etcd" in weir.log("coordinator"), "the outage to be seen")
        assert db.value(JOIN) == 20
        shutil.rmtree(weir.logs / "etcd")
        weir.start("etcd")

        def have_rejoined():
            assert db.value(JOIN) == 20
            return all(weir.log(name).count("joined the cluster") == 2 for name in WORKERS)

        eventually(have_rejoined, "new leases")
        weir.processes["worker1"].terminate()
        eventually(lambda: listed_workers(db) == 1, "the coordinator to follow etcd again")


def test_a_large_result_that_loses_its_workers_ends_in_an_error(weir):
    with session(weir) as db, db.connection.cursor() as cursor:
        cursor.execute("SELECT a.n, b.n AS m FROM many a JOIN many b USING (zero)")
        batches = cursor.fetch_record_batch()
        assert batches.read_next_batch().num_rows
        weir.processes["worker1"].kill()
        with pytest.raises((dbapi.Error, pa.ArrowException, OSError), match="was lost"):
            for _ in batches:
                pass


@pytest.mark.parametrize("ending", ["kill", "timeout", "client dies", "coordinator dies"])
def test_a_statement_that_ends_early_stops_everywhere(binary, weir, ending):
    sql = f"SET weir.statement.timeoutSeconds = 3; {ENDLESS}" if ending == "timeout" else ENDLESS
    weir.start("client", binary, "sql", "--connect", f"grpc://{weir.address}", "-c", sql)
    with weir.processes.pop("client") as client, session(weir) as db:
        try:
            eventually(lambda: any(metrics(weir, it)["weir_memory_used_bytes"] for it in WORKERS), "the join")
            [(statement,)] = db.rows("SELECT query_id FROM system.queries WHERE sql LIKE 'SELECT sum%'")
            if ending == "kill":
                db.query(f"KILL QUERY '{statement}'")
            elif ending == "client dies":
                client.kill()
            elif ending == "coordinator dies":
                with weir.processes["coordinator"] as coordinator:
                    coordinator.kill()
                start_probed(weir, "coordinator")
            assert client.wait(WAIT_SECONDS) != 0
        finally:
            client.kill()
        wait_until_at_rest(weir)
        if ending != "coordinator dies":
            state = db.value(f"SELECT state FROM system.queries WHERE query_id = '{statement}'")
            assert state == ("failed" if ending == "timeout" else "cancelled")
