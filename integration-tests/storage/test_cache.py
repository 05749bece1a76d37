"""The cache of remote data, on MinIO behind a proxy that records requests."""

import stat
from contextlib import contextmanager
from random import Random

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from harness.network.exchange import Exchange
from harness.network.proxy import proxy_to
from harness.servers.flight import query
from harness.servers.launch import deploy
from harness.waiting import eventually

FILES, ROWS = 6, 150_000
TOTAL = "SELECT count(*) AS n, sum(v) AS total FROM t"


@pytest.fixture(scope="module")
def lake(minio):
    """A warehouse, and the answer to `TOTAL`. Its table takes about 8 MB."""
    url, random, total = minio.new_bucket(), Random(0), 0
    for _ in range(FILES):
        values = [random.getrandbits(40) for _ in range(ROWS)]
        write_deltalake(
            f"{url}/t", pa.table({"v": values}), mode="append", storage_options=minio.environment()
        )
        total += sum(values)
    return url, [{"n": FILES * ROWS, "total": total}]


@contextmanager
def serving(binary, minio, url, *flags, workers=0):
    """Yield a connection, and a function that gives a query's rows and its requests for data."""
    with (
        proxy_to(minio.address, policy=Exchange.relay) as proxy,
        deploy(binary, url, workers, every=flags, environment=minio.environment(proxy.address)) as weir,
        weir.connect() as connection,
    ):

        def ask(sql):
            reads = []

            def record(request):
                reads.extend([request.path] if request.step() == "read" else [])
                request.relay()

            with proxy.acting(record):
                return query(connection, sql).to_pylist(), len(reads)

        yield connection, ask


def cached_files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def stored_bytes(folder):
    return sum(path.stat().st_blocks * 512 for path in cached_files(folder))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_second_query_fetches_no_data(binary, minio, lake, tmp_path, workers):
    url, answer = lake
    with serving(binary, minio, url, "--cache-dir", tmp_path, workers=workers) as (_, ask):
        rows, reads = ask(TOTAL)
        assert (rows, reads >= FILES) == (answer, True)
        assert [ask(TOTAL) for _ in range(3)] == [(answer, 0)] * 3
        modes = {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
        assert modes == {0o700, 0o600}


def test_a_size_of_zero_turns_it_off(binary, minio, lake, tmp_path):
    url, answer = lake
    with serving(binary, minio, url, "--cache-dir", tmp_path, "--cache-size", "0") as (_, ask):
        assert [ask(TOTAL), ask(TOTAL)][1] == (answer, FILES)
        assert not list(tmp_path.iterdir())


def test_a_full_or_damaged_cache_costs_only_requests(binary, minio, lake, tmp_path):
    url, answer = lake
    flags = ["--cache-dir", tmp_path, "--cache-size", "4m", "--memory", "64m"]
    with serving(binary, minio, url, *flags) as (_, ask):
        for damage in [lambda old: old, lambda old: Random(1).randbytes(len(old)), lambda old: old[:999]]:
            assert ask(TOTAL)[0] == answer
            eventually(lambda: stored_bytes(tmp_path) > 0, "the cache's files")
            assert stored_bytes(tmp_path) <= 4 << 20
            for path in cached_files(tmp_path):
                path.write_bytes(damage(path.read_bytes()))
            assert ask(TOTAL)[0] == answer


def test_a_folder_that_cannot_be_made_costs_only_requests(binary, minio, lake, tmp_path):
    (tmp_path / "file").touch()
    with serving(binary, minio, lake[0], "--cache-dir", tmp_path / "file" / "cache") as (_, ask):
        assert ask(TOTAL)[0] == lake[1]


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_query_sees_what_was_committed_after_it_was_prepared(binary, minio, tmp_path, is_remote):
    url = minio.new_bucket() if is_remote else str(tmp_path)

    def append(rows):
        options = {"mode": "append", "schema_mode": "merge", "storage_options": minio.environment()}
        write_deltalake(f"{url}/t", pa.table(rows), **options)

    append({"v": [1]})
    with serving(binary, minio, url) as (connection, ask), connection.cursor() as cursor:
        cursor.adbc_prepare("SELECT * FROM t ORDER BY v")
        append({"v": [2], "w": [3]})
        cursor.execute("SELECT * FROM t ORDER BY v")
        assert cursor.fetchall() == [(1, None), (2, 3)]
        for value in range(3, 12):
            append({"v": [value]})
        assert ask(TOTAL)[0] == [{"n": 11, "total": 66}]
