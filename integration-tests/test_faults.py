"""Seeded faults in reads, inserts, merges and compactions, on a cluster whose warehouse is in MinIO.

A fault strikes at a drawn storage request of its statement, so it always lands in the middle of the work.
A model says what the table must hold afterwards, and both Weir and delta-rs read it.
`--cases 200 -s` is the long run, and prints its tally. `SOAK_SECONDS=1200` is the long form of the soak run.
"""

import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from adbc_driver_manager import AdbcStatement, AdbcStatusCode
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from harness.clients.partitions import SETTING
from harness.network.exchange import Exchange
from harness.network.proxy import proxy_to
from harness.servers.flight import query
from harness.servers.launch import deploy
from harness.servers.memory import resident
from harness.servers.probes import metrics, start_probed
from harness.waiting import eventually

WORKERS = ["worker1", "worker2"]
HANG_SECONDS = 120
KEYS, PARTITIONS = 200, 4
JOIN = "SELECT l.k, l.v + s.n FROM ledger l JOIN source s ON l.k = s.n"
STEPS = {
    "read": ["log", "read"],
    "insert": ["log", "read", "write", "commit"],
    "merge": ["log", "read", "write", "commit"],
    "compact": ["log", "read", "write", "commit"],
}


class Scene:
    """The cluster, and the faults that it can suffer. Each takes the request at which it strikes."""

    def __init__(self, weir, proxy, draw, partitions):
        self.weir, self.proxy, self.draw, self.partitions = weir, proxy, draw, partitions
        self.repairs = ExitStack()

    def kill(self, name):
        self.weir.kill(name)
        self.repairs.callback(start_probed, self.weir, name)

    def pause(self, name):
        self.weir.processes[name].send_signal(signal.SIGSTOP)
        self.repairs.callback(self.weir.processes[name].send_signal, signal.SIGCONT)

    def worker_killed(self, request):
        self.kill(self.draw.choice(WORKERS))
        request.relay()

    def worker_paused(self, request):
        self.pause(self.draw.choice(WORKERS))
        request.relay()

    def worker_terminated(self, request):
        name = self.draw.choice(WORKERS)
        self.weir.processes[name].terminate()
        self.repairs.callback(start_probed, self.weir, name)
        self.repairs.callback(self.weir.processes[name].wait, HANG_SECONDS)
        request.relay()

    def coordinator_killed(self, request):
        self.kill("coordinator")
        self.draw.choice([request.relay, request.hang_up])()

    def etcd_stopped(self, request):
        self.weir.kill("etcd")
        self.repairs.callback(self.weir.start, "etcd")
        request.relay()

    def storage_error(self, request):
        self.draw.choice([request.refuse, request.hang_up])()

    def reply_cut_short(self, request):
        request.cut()

    def storage_outage(self, request):
        self.proxy.policy = Exchange.refuse
        self.draw.choice([request.refuse, request.relay])()

    def commit_reply_lost(self, request):
        request.forward()
        self.draw.choice([request.refuse, request.hang_up])()

    @contextmanager
    def struck(self, fault, step, skipped):
        """Strike at a request of `step`, after `skipped` of them. Yields a lock that the strike takes."""
        passes, strike = threading.Semaphore(skipped), threading.Lock()

        def policy(request):
            if request.step() == step and not passes.acquire(False) and strike.acquire(False):
                fault(self, request)
            else:
                request.relay()

        with self.repairs, self.proxy.acting(policy):
            yield strike
        self.weir.wait_until_ready(len(WORKERS))


SURVIVABLE = [
    Scene.worker_killed,
    Scene.worker_paused,
    Scene.worker_terminated,
    Scene.etcd_stopped,
    Scene.storage_error,
    Scene.reply_cut_short,
    Scene.commit_reply_lost,
]
FAULTS = [*SURVIVABLE, Scene.coordinator_killed, Scene.storage_outage]


@dataclass
class Ledger:
    """The model of the table `ledger`. No statement on it has the same effect when it runs twice."""

    url: str
    storage: dict
    rows: dict

    @classmethod
    def create(cls, warehouse, storage):
        source = pa.table({"n": range(KEYS), "p": [n % PARTITIONS for n in range(KEYS)]})
        write_deltalake(f"{warehouse}/source", source, partition_by="p", storage_options=storage)
        first = pa.table({"k": source["n"], "v": [0] * KEYS, "p": source["p"]})
        write_deltalake(f"{warehouse}/ledger", first, partition_by="p", storage_options=storage)
        return cls(f"{warehouse}/ledger", storage, dict.fromkeys(range(KEYS), 0))

    def statement(self, kind, draw):
        """SQL, and the rows after it."""
        fresh, modulus = max(self.rows) + 1, draw.choice([3, 5, 7])
        picked = range(0, KEYS, modulus)
        if kind == "insert":
            sql = f"INSERT INTO ledger SELECT n + {fresh}, n, p FROM source WHERE n % {modulus} = 0"
            return sql, self.rows | {n + fresh: n for n in picked}
        if kind == "merge":
            sql = f"""
                MERGE INTO ledger l USING (
                    SELECT CASE WHEN n < {KEYS // 2} THEN n ELSE n + {fresh} END AS k, p
                    FROM source WHERE n % {modulus} = 0
                ) s ON l.k = s.k
                WHEN MATCHED THEN UPDATE SET v = l.v + 1
                WHEN NOT MATCHED THEN INSERT (k, v, p) VALUES (s.k, 1, s.p)"""
            keys = [n if n < KEYS // 2 else n + fresh for n in picked]
            return sql, self.rows | {k: self.rows.get(k, 0) + 1 for k in keys}
        return {"read": JOIN, "compact": "OPTIMIZE ledger"}[kind], self.rows

    def joined(self):
        return [(k, self.rows[k] + k) for k in range(KEYS)]

    def stored(self):
        """The version and the rows, as delta-rs reads them."""
        table = DeltaTable(self.url, storage_options=self.storage)
        rows = pa.table(QueryBuilder().register("t", table).execute("SELECT k, v FROM t").read_all())
        return table.version(), sorted(zip(rows["k"].to_pylist(), rows["v"].to_pylist(), strict=True))


@pytest.fixture
def stage(request, binary, minio, partitions):
    warehouse, draw = minio.new_bucket(), random.Random(request.config.getoption("--seed"))
    ledger = Ledger.create(warehouse, minio.environment())
    with (
        proxy_to(minio.address, policy=Exchange.relay) as proxy,
        deploy(
            binary, warehouse, len(WORKERS), environment=minio.environment(proxy.address), probes=True
        ) as weir,
    ):
        yield Scene(weir, proxy, draw, partitions), ledger
        assert not weir.deaths()


def attempt(weir, sql, settings=None):
    """The rows of a statement, or its error."""
    # A cursor would prepare the statement, and then fail to close it on a coordinator that is gone.
    with (
        weir.connect(settings, HANG_SECONDS) as connection,
        AdbcStatement(connection.adbc_connection) as call,
    ):
        try:
            call.set_sql_query(sql)
            rows = pa.table(call.execute_query()[0]).to_pylist()
            return sorted(tuple(row.values()) for row in rows), None
        except (dbapi.Error, pa.ArrowException, OSError) as error:
            assert getattr(error, "status_code", None) != AdbcStatusCode.TIMEOUT, f"it hung: {sql}"
            assert "DeadlineExceeded" not in str(error), f"it hung: {sql}"
            return None, error


def run_case(scene, ledger, fault, kind, step, skipped=0):
    """Run one statement under one fault, and check the table. Returns how it ended, if the fault struck."""
    case = f"{fault.__name__} at {step} {skipped} of {kind}"
    settings = {SETTING: scene.partitions.count(case)}
    case += f", with {settings}"
    if kind == "compact":
        sql, ledger.rows = ledger.statement("insert", scene.draw)
        assert attempt(scene.weir, sql)[1] is None, f"before {case}"
    (sql, after), (version, _) = ledger.statement(kind, scene.draw), ledger.stored()
    with scene.struck(fault, step, skipped) as strike:
        answer, error = attempt(scene.weir, sql, settings)

    assert error is None or (strike.locked() and fault not in SURVIVABLE), f"{case}: {error}"
    if kind == "read" and error is None:
        assert answer == ledger.joined(), case
    new_version, stored = ledger.stored()
    commits = new_version - version
    assert commits in ({0} if kind == "read" else {0, 1} if error else {1}), case
    if commits:
        ledger.rows = after
    assert stored == sorted(ledger.rows.items()), case
    assert attempt(scene.weir, "SELECT k, v FROM ledger") == (stored, None), case
    if strike.locked():
        return "succeeded" if error is None else "failed, but committed" if commits else "failed"
    return None


@pytest.mark.timeout(3600)
def test_no_fault_loses_or_doubles_a_row(request, stage):
    (scene, ledger), tally = stage, Counter()
    draw = scene.draw
    while tally.total() < (request.config.getoption("--cases") or len(FAULTS)):
        fault = FAULTS[tally.total() % len(FAULTS)]
        if fault is Scene.commit_reply_lost:
            kind, step = draw.choice(["insert", "merge", "compact"]), "commit"
        else:
            kind = draw.choice(list(STEPS))
            step = draw.choice(STEPS[kind])
        skipped = 0 if step == "commit" else draw.randrange(PARTITIONS)
        if outcome := run_case(scene, ledger, fault, kind, step, skipped):
            tally[fault.__name__, kind, outcome] += 1
    for row, count in sorted(tally.items()):
        print(count, *row, sep="\t")
    for name in WORKERS:
        eventually(lambda name=name: not metrics(scene.weir, name)["weir_attempts_open"], f"{name} to idle")


@pytest.mark.parametrize(("kind", "step"), [("read", "read"), ("insert", "write"), ("merge", "write")])
def test_a_killed_worker_costs_a_retry(stage, kind, step):
    scene, ledger = stage
    assert run_case(scene, ledger, Scene.worker_killed, kind, step) == "succeeded"
    assert metrics(scene.weir, "coordinator")["weir_retries_total"] >= 1


def test_each_look_at_the_log_may_be_cut_short(stage):
    for skipped in range(6):
        assert run_case(*stage, Scene.reply_cut_short, "insert", "log", skipped) in {"succeeded", None}


def test_a_commit_that_outlives_its_coordinator_is_whole(stage):
    def killed_after_sending(scene, request):
        scene.kill("coordinator")
        request.relay()

    def killed_before_sending(scene, request):
        scene.kill("coordinator")
        request.hang_up()

    assert run_case(*stage, killed_after_sending, "merge", "commit") == "failed, but committed"
    assert run_case(*stage, killed_before_sending, "merge", "commit") == "failed"


class Crowd:
    """Clients that go on through the faults. Each of their steps may fail, but neither hang nor be wrong."""

    SORTED = 60_000

    def __init__(self, weir):
        self.weir, self.is_done, self.tally = weir, threading.Event(), Counter()
        self.counts = {}

    def keep(self, step, seed):
        draw = random.Random(seed)
        while not self.is_done.is_set():
            self.tally[step.__name__, self.tried(step, draw, seed)] += 1

    def tried(self, step, *arguments):
        try:
            with self.weir.connect(timeout=HANG_SECONDS) as connection:
                step(connection, *arguments)
        except (dbapi.Error, pa.ArrowException, OSError) as error:
            assert "DeadlineExceeded" not in str(error), f"it hung: {step.__name__}"
            time.sleep(0.2)
            return "failed"
        return "succeeded"

    def write(self, connection, draw, writer):
        """A step that failed is repeated, and does nothing if it had committed."""
        done = self.counts.setdefault(writer, 0)
        key, count = writer * 10 + done % 10, done // 10
        sql = f"""
            MERGE INTO tally t USING (SELECT {key} AS k) s ON t.k = s.k
            WHEN MATCHED AND t.n = {count} THEN UPDATE SET n = t.n + 1
            WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1)"""
        query(connection, sql)
        self.counts[writer] += 1

    def written(self):
        return sorted(
            Counter(
                writer * 10 + at % 10 for writer, done in self.counts.items() for at in range(done)
            ).items()
        )

    def compact(self, connection, draw, _):
        query(connection, "OPTIMIZE tally")
        time.sleep(draw.random() * 2)

    def pause(self, connection, draw, _):
        with connection.cursor() as cursor:
            cursor.execute("SELECT n, lpad(n, 600, '0') AS text FROM numbers ORDER BY text")
            time.sleep(draw.random() * 3)
            if draw.random() < 0.6:
                assert cursor.fetch_arrow_table()["n"].to_pylist() == list(range(self.SORTED))

    def cancel(self, connection, draw, _):
        query(connection, "SET weir.statement.timeoutSeconds = 1")
        with pytest.raises(dbapi.Error) as stopped:
            query(
                connection, "SELECT count(*) FROM numbers a, numbers b, numbers c WHERE a.n * b.n + c.n = -1"
            )
        if "timeoutSeconds" not in str(stopped.value):
            raise stopped.value
        time.sleep(draw.random() * 3)


@pytest.mark.timeout(3600)
def test_a_soak_of_faults_under_pressure(request, binary, minio, partitions, tmp_path):
    warehouse, draw = minio.new_bucket(), random.Random(request.config.getoption("--seed"))
    numbers = pa.table({"n": range(Crowd.SORTED), "p": [n % PARTITIONS for n in range(Crowd.SORTED)]})
    write_deltalake(f"{warehouse}/numbers", numbers, partition_by="p", storage_options=minio.environment())
    with ExitStack() as stack:
        proxy = stack.enter_context(proxy_to(minio.address, policy=Exchange.relay))
        spill = tmp_path / "spill"
        spill.mkdir()
        folders = {"TMPDIR": str(spill), "WEIR_CACHE_DIR": str(tmp_path / "cache")}
        environment = minio.environment(proxy.address) | folders
        weir = stack.enter_context(
            deploy(binary, warehouse, len(WORKERS), "48m", environment=environment, probes=True)
        )
        create = "CREATE TABLE tally (k INT, n INT) TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')"
        assert attempt(weir, create)[1] is None
        scene, crowd, faults = Scene(weir, proxy, draw, partitions), Crowd(weir), 0
        steps = [crowd.write, crowd.write, crowd.write, crowd.compact, crowd.pause, crowd.pause, crowd.cancel]
        end = time.monotonic() + int(os.environ.get("SOAK_SECONDS", "20"))
        with ThreadPoolExecutor(len(steps)) as threads:
            clients = [threads.submit(crowd.keep, step, seed) for seed, step in enumerate(steps)]
            try:
                while (faults < len(FAULTS) or time.monotonic() < end) and not any(
                    it.done() for it in clients
                ):
                    fault = FAULTS[faults % len(FAULTS)]
                    step = "commit" if fault is Scene.commit_reply_lost else draw.choice(STEPS["merge"])
                    with scene.struck(fault, step, 0) as strike:
                        eventually(strike.locked, f"a request to {step}", HANG_SECONDS)
                        time.sleep(draw.random() * (2 if faults < len(FAULTS) else 12))
                    faults += 1
                    time.sleep(draw.random() * 3)
            finally:
                crowd.is_done.set()
        for client in clients:
            client.result()
        print(
            faults,
            "faults",
            sorted(crowd.tally.items()),
            {name: peak >> 20 for name, peak in weir.peaks().items()},
        )
        assert all(crowd.tally[step.__name__, "succeeded"] for step in steps)
        for writer in list(crowd.counts):
            assert crowd.tried(crowd.write, draw, writer) == "succeeded"
        assert attempt(weir, "SELECT k, n FROM tally") == (crowd.written(), None)
        stored = DeltaTable(f"{warehouse}/tally", storage_options=minio.environment())
        rows = pa.table(QueryBuilder().register("t", stored).execute("SELECT k, n FROM t").read_all())
        assert sorted(tuple(row.values()) for row in rows.to_pylist()) == crowd.written()
        for name in weir.peaks():
            eventually(
                lambda name=name: not metrics(weir, name)["weir_memory_used_bytes"], f"{name}'s memory"
            )
            assert resident(weir.processes[name].pid, "RssAnon") < 256 << 20
        eventually(lambda: not any(spill.iterdir()), "the spill files to go")
        assert not weir.deaths()
