"""The engines of the race, each set up over the same tables. A peer is imported only if it runs."""

import os
import pickle
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import duckdb
import pyarrow as pa
from adbc_driver_flightsql import dbapi
from deltalake import DeltaTable, QueryBuilder
from duckdb_extensions import import_extension

from harness.benchmarks.measure import timed
from harness.checkout import ROOT
from harness.checks import duck
from harness.servers.flight import query
from harness.servers.launch import deploy
from harness.servers.memory import cpu_seconds, peak_memory

FILTERS_OFF = {"spark.databricks.optimizer.dynamicFilePruning": "false"}
# DuckDB keeps the footers of files, as Weir does, but not their data.
NO_FILE_CACHE = "SET enable_external_file_cache = false;"


@dataclass(frozen=True)
class Track:
    """What the engines share. `root` is the tables' folder, or the URL of their copy on MinIO."""

    tables: list[Path]
    root: str
    binary: Path
    duckdb_python: Path
    storage: dict[str, str] = field(default_factory=dict)
    # Weir's --memory and settings.
    memory: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    timeout_seconds: float = 300
    earlier_binary: Path | None = None
    earlier_commit: str | None = None

    def locations(self) -> dict[str, str]:
        return {table.name: f"{self.root}/{table.name}" for table in self.tables}


@dataclass(frozen=True)
class Engine:
    label: str
    # From SQL to its whole result in the client's hands, and the seconds that this took.
    ask: Callable[[str], tuple[pa.Table, float]]
    # Its processes, unless it runs within this one.
    pids: Sequence[int] = ()

    def peak_memory(self) -> int:
        return max(map(peak_memory, self.pids), default=0)

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.pids))


def timing(run: Callable[[str], pa.Table]) -> Callable[[str], tuple[pa.Table, float]]:
    return lambda sql: timed(run, sql)


def weir_engine(connection: dbapi.Connection, label: str = "Weir") -> Engine:
    return Engine(label, timing(partial(query, connection)))


def duckdb_engine(connection: duckdb.DuckDBPyConnection, label: str = "DuckDB") -> Engine:
    return Engine(label, timing(lambda sql: connection.execute(sql).to_arrow_table()))


@contextmanager
def weir(
    label: str, workers: int, settings: Mapping[str, str], track: Track, flags: Sequence[str] = ()
) -> Iterator[Engine]:
    with (
        deploy(
            track.binary, track.root, workers, track.memory, every=flags, environment=track.storage
        ) as servers,
        servers.connect({**track.settings, **settings}, track.timeout_seconds) as connection,
    ):
        pids = [servers.processes[name].pid for name in servers.peaks()]
        yield replace(weir_engine(connection, label), pids=pids)
        for death in servers.deaths():
            print(death)


def weir_without_cache(label: str, track: Track) -> AbstractContextManager[Engine]:
    """A binary that lacks the flag has no cache of remote data to turn off."""
    usage = subprocess.run(
        [track.binary, "serve", "--help"], capture_output=True, text=True, check=True
    ).stdout
    return weir(label, 0, {}, track, ["--cache-size", "0"] if "--cache-size" in usage else [])


def weir_on_local_files(track: Track) -> AbstractContextManager[Engine]:
    return weir("Weir, local files", 0, {}, replace(track, root=str(track.tables[0].parent), storage={}))


def earlier_weir(track: Track) -> AbstractContextManager[Engine]:
    assert track.earlier_binary
    label = f"Weir at {track.earlier_commit}" if track.earlier_commit else "Weir, earlier"
    return weir_without_cache(label, replace(track, binary=track.earlier_binary))


@contextmanager
def duckdb_files(track: Track) -> Iterator[Engine]:
    command = [str(track.duckdb_python), "-Wignore", "-m", "harness.benchmarks.duck_process"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as child:

        def ask(sql: str) -> tuple[pa.Table, float]:
            assert child.stdin and child.stdout
            pickle.dump(sql, child.stdin)
            child.stdin.flush()
            reply = pickle.load(child.stdout)
            if isinstance(reply, str):
                raise RuntimeError(reply)
            answer, seconds = reply
            return answer, seconds

        setup = f"{duck.SETTINGS} {NO_FILE_CACHE} {duck.views(track.tables)}"
        release, _ = ask(f"{setup} SELECT ltrim(version(), 'v')")
        yield Engine(f"DuckDB {release[0][0]} files", ask, [child.pid])


@contextmanager
def duckdb_delta(track: Track) -> Iterator[Engine]:
    with duck.connect([]) as connection:
        for extension in ["httpfs", "delta"] if track.storage else ["delta"]:
            import_extension(extension, con=connection)
            connection.load_extension(extension)
        if storage := track.storage:
            connection.execute(
                f"CREATE SECRET (TYPE s3, KEY_ID '{storage['AWS_ACCESS_KEY_ID']}',"
                f" SECRET '{storage['AWS_SECRET_ACCESS_KEY']}', REGION '{storage['AWS_REGION']}',"
                f" ENDPOINT '{storage['AWS_ENDPOINT'].removeprefix('http://')}',"
                " URL_STYLE 'path', USE_SSL false)"
            )
        for name, location in track.locations().items():
            connection.execute(f'CREATE VIEW "{name}" AS FROM delta_scan({duck.literal(location)})')
        yield duckdb_engine(connection, f"DuckDB {duckdb.__version__} Delta")


@contextmanager
def delta_rs(track: Track) -> Iterator[Engine]:
    builder = QueryBuilder()
    for name, location in track.locations().items():
        builder.register(name, DeltaTable(location, storage_options=track.storage))
    label = f"delta-rs {version('deltalake')}"
    yield Engine(label, timing(lambda sql: pa.table(builder.execute(sql).read_all())))


@contextmanager
def sail(track: Track) -> Iterator[Engine]:
    os.environ.setdefault("RUST_LOG", "error")
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    server = SparkConnectServer("127.0.0.1", 0)
    server.start(background=True)
    try:
        assert server.listening_address
        spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").create()
        for name, location in track.locations().items():
            spark.read.format("delta").load(location).createOrReplaceTempView(name)
        yield Engine(f"Sail {version('pysail')}", timing(lambda sql: spark.sql(sql).toArrow()))
        spark.stop()
    finally:
        server.stop()


@contextmanager
def spark(track: Track) -> Iterator[Engine]:
    from harness.benchmarks import spark_process

    with (
        tempfile.TemporaryDirectory(prefix="weir-spark-") as folder,
        ProcessPoolExecutor(1, get_context("spawn")) as child,
    ):

        def ask(sql: str) -> tuple[pa.Table, float]:
            return child.submit(spark_process.ask, sql, track.timeout_seconds).result()

        label, jvm = child.submit(spark_process.start, Path(folder), track.locations()).result()
        try:
            yield Engine(label, ask, [jvm])
        finally:
            # A JVM that has died needs no stopping, so the outcome is ignored.
            child.submit(spark_process.stop)


LOCAL_ONLY = ["duckdb-files", "sail", "spark"]
ENGINES: dict[str, Callable[[Track], AbstractContextManager[Engine]]] = {
    "weir": partial(weir, "Weir", 0, {}),
    "cluster": partial(weir, "Weir, two workers", 2, {}),
    "weir-off": partial(weir, "Weir, filters off", 0, FILTERS_OFF),
    "cluster-off": partial(weir, "Weir, two workers, filters off", 2, FILTERS_OFF),
    "weir-cold": partial(weir_without_cache, "Weir, cache off"),
    "weir-local": weir_on_local_files,
    "earlier": earlier_weir,
    "duckdb-files": duckdb_files,
    "duckdb-delta": duckdb_delta,
    "delta-rs": delta_rs,
    "sail": sail,
    "spark": spark,
}
