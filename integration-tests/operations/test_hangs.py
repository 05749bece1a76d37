"""Neither a busy statement nor an idle client holds up the others."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import write_deltalake

from harness.checks.refusals import refusal
from harness.clients.partitions import SETTING
from harness.clients.sessions import session
from harness.network.web import answers
from harness.servers.launch import deploy
from harness.servers.memory import cpu_seconds
from harness.servers.probes import flag, metrics
from harness.tables.delta_rs import lay_out
from harness.waiting import eventually

ROWS = 400_000
ENDLESS = [
    "t a JOIN t b ON a.few = b.few AND a.k + b.k = -1",
    "t a CROSS JOIN t b WHERE a.k * b.k = -1",
    "t a CROSS JOIN t b CROSS JOIN t c WHERE a.k * b.k = c.k - 1e9 * c.few - 1e9",
    "t a LEFT ANTI JOIN t b ON a.few = b.few AND a.k + b.k = -1",
    "t a LEFT SEMI JOIN t b ON a.few = b.few",
]
# More than a client and its connection buffer.
MUCH = "SELECT k, repeat('x', 400) FROM t"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("hangs")
    lay_out(warehouse / "t", [{"k": keys, "few": keys % 2} for keys in np.arange(ROWS).reshape(8, -1)])
    return warehouse


@pytest.fixture(scope="module", params=[0, 2], ids=["embedded", "cluster"])
def weir(request, binary, lake):
    with deploy(binary, lake, request.param, flags=["--max-statements", "2"], probes=True) as deployment:
        yield deployment
        assert not deployment.deaths()


def cpu_during(weir, seconds):
    def total():
        return sum(cpu_seconds(weir.processes[name].pid) for name in weir.peaks())

    before = total()
    time.sleep(seconds)
    return total() - before


@pytest.mark.parametrize("join", ENDLESS)
def test_a_join_that_shows_no_row_holds_up_nothing_and_can_be_cancelled(weir, join):
    sql = f"SELECT count(a.k) FROM {join}"
    with session(weir) as db, session(weir, timeout=15) as other, ThreadPoolExecutor(1) as thread:
        workers = other.value("SELECT count(*) FROM system.workers")
        statement = thread.submit(db.query, sql)
        eventually(lambda: cpu_during(weir, 0.3) > 0.15, "the join to run")
        # The first case lasts longer than a lease.
        until = time.monotonic() + (12 if workers and join == ENDLESS[0] else 1)
        while time.monotonic() < until:
            assert all(answers(flag(weir, name, "--http"), "/healthz") for name in weir.peaks())
            assert other.value("SELECT count(*) FROM system.workers") == workers
        assert other.value("SELECT sum(few) FROM t") == ROWS // 2
        running = other.value(
            "SELECT query_id FROM system.queries WHERE sql LIKE 'SELECT count(a%' AND state = 'running'"
        )
        other.query(f"KILL QUERY '{running}'")
        with refusal("cancelled"):
            statement.result()
    eventually(lambda: cpu_during(weir, 0.5) < 0.15, "the join to stop")


def test_a_worker_whose_threads_all_compute_is_not_taken_for_lost(binary, lake):
    # One batch takes minutes, and nothing interrupts it.
    sql = "SELECT sum(levenshtein(repeat(string(k + 1e6), 300), repeat(string(k + 2e6), 300))) FROM t"
    with (
        ThreadPoolExecutor(1) as thread,
        deploy(binary, lake, 2, probes=True) as weir,
        session(weir, {SETTING: 4 * os.cpu_count()}) as db,
        session(weir) as other,
    ):
        statement = thread.submit(db.query, sql)
        eventually(lambda: cpu_during(weir, 0.3) > 0.15, "the query to run")
        # Longer than a ping may go unanswered.
        time.sleep(15)
        running = "SELECT query_id FROM system.queries WHERE sql LIKE 'SELECT sum%' AND state = 'running'"
        has_lost_one, running = "was lost" in weir.log("coordinator"), other.value(running)
        other.query(f"KILL QUERY '{running}'")
        with refusal("cancelled"):
            statement.result()
        assert not has_lost_one
        weir.kill("worker1")
        weir.kill("worker2")


def test_idle_cursors_give_up_their_turn_and_go_on_later(weir):
    with ExitStack() as clients:
        readers = []
        for _ in range(3):
            cursor = clients.enter_context(clients.enter_context(session(weir)).connection.cursor())
            cursor.execute(MUCH)
            readers.append(cursor.fetch_record_batch())
        assert clients.enter_context(session(weir)).value("SELECT sum(few) FROM t") == ROWS // 2
        for reader in readers:
            assert np.array_equal(np.sort(reader.read_all()["k"]), np.arange(ROWS))


def test_a_cursor_that_is_idle_for_too_long_is_stopped(weir):
    server = next(iter(weir.peaks()))
    with session(weir, {"weir.statement.idleSeconds": 2}) as db, db.connection.cursor() as cursor:
        cursor.execute(MUCH)
        eventually(lambda: not metrics(weir, server)["weir_statements_running"], "it to be stopped")
        with pytest.raises((dbapi.Error, pa.ArrowException, OSError), match="idleSeconds"):
            cursor.fetch_arrow_table()


def test_a_reader_of_object_storage_may_pause_for_longer_than_a_request_may_take(binary, minio):
    """`PAUSE_SECONDS=200` runs it with the store's own limits."""
    pause, warehouse = int(os.environ.get("PAUSE_SECONDS", "0")), minio.new_bucket()
    for keys in np.arange(3_000_000).reshape(12, -1):
        rows = pa.table({"k": keys, "noise": np.random.default_rng(0).random(len(keys))})
        write_deltalake(f"{warehouse}/t", rows, mode="append", storage_options=minio.environment())
    environment = minio.environment() | ({} if pause else {"AWS_TIMEOUT": "3s"})
    with (
        deploy(binary, warehouse, environment=environment) as weir,
        session(weir, timeout=None) as db,
        db.connection.cursor() as cursor,
    ):
        cursor.execute("SELECT k, noise, repeat('x', 40) FROM t")
        time.sleep(pause or 5)
        assert np.array_equal(np.sort(cursor.fetch_arrow_table()["k"]), np.arange(3_000_000))
