"""Installs the chart on a live cluster and disturbs it. delta-rs writes the inputs and reads the results."""

import base64
import itertools
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from adbc_driver_flightsql import DatabaseOptions, dbapi
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from harness.checkout import ROOT
from harness.kubernetes.guest import HOST, PATIENCE_SECONDS, Cluster, connect_namespace, running_cluster
from harness.servers.flight import query
from harness.storage.minio import Minio, running_minio
from harness.waiting import eventually

CHART = ROOT / "deploy" / "helm" / "weir"
DAYS, DAY_ROWS = 40, 50_000
TARGET_BYTES = 4 << 20
WORKERS = "--selector=app.kubernetes.io/component=worker"
BATCH = f"FROM sales WHERE day < 4 AND id % {DAY_ROWS} < 250"


@dataclass
class Release:
    cluster: Cluster
    store: Minio
    bucket: str

    def install(self, tag: str, workers: int) -> None:
        pod = {"resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}}}
        values = {
            "image": {"repository": "localhost/weir", "tag": tag, "pullPolicy": "Never"},
            "etcd": {"image": "localhost/etcd:live"},
            "warehouse": {"url": self.bucket, "credentialsSecret": "keys"},
            "coordinator": pod,
            "worker": pod | {"replicas": workers},
        }
        self.cluster.helm("upgrade", "--install", "weir", CHART, values=values)

    def secret(self, name: str, key: str) -> str:
        template = f'--output=go-template={{{{index .data "{key}"}}}}'
        return base64.b64decode(self.cluster.kubectl("get", "secret", name, template)).decode()

    def client(self) -> "Client":
        address = self.cluster.kubectl("get", "service", "weir", "--output=jsonpath={.spec.clusterIP}")
        options = {
            "username": "admin",
            "password": self.secret("weir", "admin-password"),
            DatabaseOptions.TLS_ROOT_CERTS.value: self.secret("weir-tls", "ca.crt"),
            DatabaseOptions.TLS_OVERRIDE_HOSTNAME.value: "weir.default.svc",
        }
        return Client(f"grpc+tls://{address}:50051", options)

    def table(self, name: str) -> DeltaTable:
        return DeltaTable(f"{self.bucket}/{name}", storage_options=self.store.environment())

    def read(self, name: str, columns: str) -> pa.Table:
        return pa.table(QueryBuilder().register("t", self.table(name)).execute(f"SELECT {columns} FROM t"))

    def check_ids(self, name: str, count: int) -> None:
        ids = self.read(name, "id")["id"]
        assert ids.sort().equals(pa.chunked_array([range(count)], pa.int64())), f"{name} has other rows"


@dataclass
class Client:
    """It keeps the password and the authority of the first install."""

    url: str
    options: dict[str, str]

    @contextmanager
    def connect(self) -> Iterator[dbapi.Connection]:
        with dbapi.connect(self.url, db_kwargs=self.options, autocommit=True) as connection:
            yield connection

    def rows(self, sql: str) -> list[dict[str, Any]]:
        with self.connect() as connection:
            return list(query(connection, sql).to_pylist())

    def await_workers(self, count: int) -> None:
        eventually(
            lambda: len(self.rows("SELECT * FROM system.workers")) == count, f"{count} workers", 120, 1
        )


def pruned_join(release: Release, client: Client) -> str:
    options = release.store.environment()
    for day in range(DAYS):
        rows = pa.table({"id": range(day * DAY_ROWS, (day + 1) * DAY_ROWS), "day": [day] * DAY_ROWS})
        write_deltalake(f"{release.bucket}/sales", rows, mode="append", storage_options=options)
    days = pa.table({"day": range(DAYS), "is_holiday": [day in {2, 31} for day in range(DAYS)]})
    write_deltalake(f"{release.bucket}/days", days, storage_options=options)
    with client.connect() as connection:
        total = query(connection, "SELECT sum(id) FROM sales JOIN days USING (day) WHERE is_holiday")[0][
            0
        ].as_py()
        [scan] = query(connection, "SELECT * FROM system.scans WHERE table_name LIKE '%sales'").to_pylist()
    assert total == sum(sum(range(day * DAY_ROWS, (day + 1) * DAY_ROWS)) for day in [2, 31])
    assert (scan["files_read"], scan["files_total"]) == (2, DAYS)
    return f"2 of {DAYS} files read"


def optimized_write(release: Release, client: Client) -> str:
    client.rows(f"""
        CREATE TABLE sized TBLPROPERTIES ('delta.targetFileSize' = '{TARGET_BYTES}')
        AS SELECT id, xxhash64(id) AS noise FROM sales
    """)
    release.check_ids("sized", DAYS * DAY_ROWS)
    sizes = sorted(pa.table(release.table("sized").get_add_actions())["size_bytes"].to_pylist())
    assert sizes[-1] <= 1.25 * TARGET_BYTES
    assert len(sizes) <= 2 + 1.5 * sum(sizes) / TARGET_BYTES
    return f"{len(sizes)} files, the largest of {sizes[-1] / TARGET_BYTES:.2f} targets"


def worker_deleted_during_a_write(release: Release, client: Client) -> str:
    victim, *_ = release.cluster.kubectl("get", "pods", WORKERS, "--output=name").split()
    costly = "sha2(repeat(CAST(id AS STRING), 20), 256)"
    with client.connect() as writer, ThreadPoolExecutor() as pool:
        query(
            writer,
            "CREATE TABLE struck (id BIGINT, digest STRING) TBLPROPERTIES ('delta.targetFileSize' = '4m')",
        )
        write = pool.submit(query, writer, f"INSERT INTO struck SELECT id, {costly} FROM sales")
        time.sleep(2)
        release.cluster.kubectl("delete", victim, "--grace-period=1")
        write.result()
    release.check_ids("struck", DAYS * DAY_ROWS)
    coordinators = "--selector=app.kubernetes.io/component=coordinator"
    reruns = release.cluster.kubectl("logs", coordinators, "--tail=-1").count("running the statement again")
    assert reruns > 0, "the write was not struck"
    client.await_workers(2)
    return f"{DAYS * DAY_ROWS:,} rows, each once, after {reruns} rerun"


def scaling(release: Release, client: Client) -> str:
    for count in [4, 1, 2]:
        release.install("first", count)
        client.await_workers(count)
        assert client.rows("SELECT sum(id) AS n FROM sales") == [{"n": sum(range(DAYS * DAY_ROWS))}]
    return "to 4, 1 and 2 workers"


def upgrade_under_load(release: Release, client: Client) -> str:
    client.rows("CREATE TABLE batches (batch BIGINT, id BIGINT)")
    numbers, is_over = itertools.count(), threading.Event()
    acknowledged: set[int] = set()
    errors: Counter[str] = Counter()

    def load() -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_over.wait(0.2) and time.monotonic() < deadline:
            batch = next(numbers)
            try:
                client.rows(f"INSERT INTO batches SELECT {batch}, id {BATCH}")
                acknowledged.add(batch)
            except dbapi.Error as error:
                errors[str(error)[:120]] += 1

    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(load) for _ in range(2)]
        try:
            release.install("next", 2)
            old = ["get", "pods", "--output=jsonpath={..spec.containers[*].image}"]
            eventually(
                lambda: "weir:first" not in release.cluster.kubectl(*old), "the old pods to go", 300, 1
            )
        finally:
            is_over.set()
        for done in loads:
            done.result()
    client.await_workers(2)
    assert "+0000000000000000" in release.cluster.kubectl("logs", WORKERS, "--tail=-1")
    stored = release.read("batches", "batch, id")
    counts = stored.group_by("batch").aggregate([("id", "count"), ("id", "count_distinct")])
    assert acknowledged
    assert acknowledged <= set(counts["batch"].to_pylist()), "a batch is lost"
    for column in ["id_count", "id_count_distinct"]:
        assert pc.unique(counts[column]).to_pylist() == [1000], "a batch is cut or doubled"
    return (
        f"{len(acknowledged)} acknowledged, {len(counts)} stored, each whole and once; errors: {dict(errors)}"
    )


def main(work: Path) -> None:
    connect_namespace()
    with running_minio(host="0.0.0.0") as store, running_cluster(work) as cluster:
        keys = store.environment(store.address.replace("127.0.0.1", HOST))
        cluster.kubectl(
            "create", "secret", "generic", "keys", *(f"--from-literal={k}={v}" for k, v in keys.items())
        )
        release = Release(cluster, store, store.new_bucket())
        try:
            release.install("first", 2)
            client = release.client()
            client.await_workers(2)
            for step in [
                pruned_join,
                optimized_write,
                worker_deleted_during_a_write,
                scaling,
                upgrade_under_load,
            ]:
                print(f"{step.__name__.replace('_', ' ')}: {step(release, client)}", flush=True)
        except Exception:
            print(cluster.kubectl("get", "pods,events"))
            print(
                cluster.kubectl(
                    "logs", "--selector=app.kubernetes.io/name=weir", "--prefix", "--ignore-errors"
                )
            )
            raise


if __name__ == "__main__":
    main(Path(sys.argv[1]))
