"""`RENAME TO` on a disk, and in an object store, where it can be cut off after any request."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError

from harness.checks.duck import read_back
from harness.checks.refusals import assert_refused, refusal
from harness.clients.sessions import Session, session
from harness.network.exchange import Exchange
from harness.network.proxy import Proxy, proxy_to
from harness.servers.launch import deploy
from harness.tables.by_hand import commit
from harness.tables.delta_rs import lay_out
from harness.tables.log import live_adds

SERIALS = itertools.count()


def test_a_swap_of_names_moves_the_folders_with_their_indexes(cluster, other):
    lay_out(cluster.folder / "t", [{"k": [1]}])
    lay_out(cluster.folder / "next", [{"k": [2, 9]}, {"k": [3, 8]}])
    assert other.rows("SELECT k FROM t") == [(1,)]
    cluster.query("""
        CREATE INDEX by_k ON next (k);
        ALTER TABLE t RENAME TO backup;
        ALTER TABLE next RENAME TO t""")
    assert other.rows("SELECT k FROM t WHERE k IN (1, 8)") == [(8,)]
    assert other.query("SHOW INDEXES FROM t")["files_covered"].to_pylist() == [2]
    assert read_back(cluster.folder / "backup") == {(1,): 1}
    assert [it[1] for it in other.rows("SHOW TABLES")] == ["backup", "t"]


def test_a_writer_that_loses_its_table_does_not_block_the_name(cluster, other):
    cluster.query("CREATE TABLE t (k BIGINT); CREATE TABLE spare (k BIGINT)")
    swap = "ALTER TABLE t RENAME TO old; ALTER TABLE spare RENAME TO t; ALTER TABLE old RENAME TO spare"

    def write():
        acknowledged = set()
        for k in range(60):
            with suppress(dbapi.Error):
                other.query(f"INSERT INTO t VALUES ({k})")
                acknowledged.add((k,))
        return acknowledged

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        while not writer.done():
            cluster.query(swap)
    rows = cluster.rows("SELECT k FROM t UNION ALL SELECT k FROM spare")
    assert len(rows) == len(set(rows))
    assert writer.result() <= set(rows)


def test_a_rename_replaces_nothing(cluster, table):
    lay_out(table, [{"k": [1]}])
    lay_out(cluster.folder / "Taken", [{"k": [2]}])
    (cluster.folder / "notes").mkdir()
    (cluster.folder / "notes/a.txt").write_text("kept")
    cluster.query("CREATE VIEW v AS SELECT 1")
    for name in ["taken", "Taken", "v", "notes", "t", "missing.t", "_hidden"]:
        assert_refused(cluster, cluster.folder, f"ALTER TABLE t RENAME TO {name}")


def test_an_external_table_changes_only_its_name(cluster):
    folder = lay_out(cluster.folder / "elsewhere/data", [{"k": [1]}])
    cluster.query(f"CREATE TABLE old LOCATION '{folder}'; ALTER TABLE old RENAME TO t")
    assert cluster.rows("SELECT k FROM t") == [(1,)]
    cluster.query("DROP TABLE t")
    assert cluster.rows("SHOW TABLES") == []
    assert read_back(folder) == {(1,): 1}


def test_a_table_that_names_its_own_files_by_absolute_paths_stays(cluster, table):
    lay_out(table, [{"k": [1]}])
    [add] = live_adds(table).values()
    commit(table, {"add": add | {"path": (table / add["path"]).as_uri()}})
    assert_refused(cluster, table, "ALTER TABLE t RENAME TO u", "DEEP CLONE")


@dataclass
class Lake:
    db: Session
    url: str
    options: dict
    proxy: Proxy

    def append(self, name, k):
        write_deltalake(
            f"{self.url}/{name}", pa.table({"k": [k]}), mode="append", storage_options=self.options
        )

    def keys(self, name):
        """As delta-rs reads them, or None if it cannot."""
        with suppress(DeltaError):
            table = DeltaTable(f"{self.url}/{name}", storage_options=self.options)
            return sorted(table.to_pyarrow_table(engine="datafusion")["k"].to_pylist())

    def own_keys(self, name):
        with suppress(dbapi.Error):
            return [k for (k,) in self.db.rows(f"SELECT k FROM {name} ORDER BY k")]

    def new_table(self, has_checkpoint=False):
        old, new = (f"{name}{next(SERIALS)}" for name in ["old", "new"])
        for k in range(3):
            self.append(old, k)
            if has_checkpoint and k == 1:
                DeltaTable(f"{self.url}/{old}", storage_options=self.options).create_checkpoint()
        return old, new


@pytest.fixture(scope="module")
def lake(binary, minio):
    url = f"{minio.new_bucket()}/warehouse"
    with (
        proxy_to(minio.address, policy=Exchange.relay) as proxy,
        deploy(binary, url, environment=minio.environment(proxy.address)) as weir,
        session(weir) as db,
    ):
        yield Lake(db, url, minio.environment(), proxy)


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_rename_that_is_cut_off_loses_nothing_and_can_be_finished(lake, minio, has_checkpoint):
    for allowed in itertools.count():
        (old, new), writes = lake.new_table(has_checkpoint), itertools.count()

        def cut_off(request, allowed=allowed, writes=writes):
            is_refused = request.command not in ("GET", "HEAD") and next(writes) >= allowed
            request.refuse(HTTPStatus.FORBIDDEN) if is_refused else request.relay()

        with lake.proxy.acting(cut_off), suppress(dbapi.Error):
            lake.db.query(f"ALTER TABLE {old} RENAME TO {new}")
            break
        for read in [lake.keys, lake.own_keys]:
            found = [read(old), read(new)]
            assert [0, 1, 2] in found and all(it in ([0, 1, 2], None) for it in found), allowed

        # A row that either name still takes must be there in the end.
        rows = [0, 1, 2]
        for k, name in [(3, old), (4, new)]:
            with suppress(dbapi.Error):
                lake.db.query(f"INSERT INTO {name} VALUES ({k})")
                rows.append(k)
        if lake.own_keys(old):
            lake.db.query(f"ALTER TABLE {old} RENAME TO {new}")
            assert minio.keys(f"{lake.url}/{old}") == []
        assert lake.keys(new) == lake.own_keys(new) == rows, allowed
    assert allowed > 8
    assert lake.own_keys(f"{new} VERSION AS OF 0") == [0]


def test_another_engines_writes_come_along_or_are_refused(lake):
    (old, new), outcomes = lake.new_table(), []

    def write_before_and_after_the_fence(request):
        is_fence = f"/{old}/_delta_log/" in request.path and not outcomes
        is_last = f"/{new}/_delta_log/{1:020}.json" in request.path
        if request.command == "PUT" and (is_fence or is_last):
            with ThreadPoolExecutor() as pool:
                outcomes.append(pool.submit(lake.append, old, 3 + len(outcomes)).exception())
        request.relay()

    with lake.proxy.acting(write_before_and_after_the_fence):
        lake.db.query(f"ALTER TABLE {old} RENAME TO {new}")
    assert outcomes[0] is None and "weirRenaming" in str(outcomes[1])
    lake.append(new, 5)
    assert lake.keys(new) == [0, 1, 2, 3, 5]


def test_an_object_store_refuses_a_taken_name_and_clones(lake):
    (old, new), (taken, _) = lake.new_table(), lake.new_table()
    with refusal("taken"):
        lake.db.query(f"ALTER TABLE {old} RENAME TO {taken}")
    lake.db.query(f"CREATE TABLE {new} DEEP CLONE {old}; CREATE OR REPLACE TABLE {taken} SHALLOW CLONE {new}")
    lake.db.query(f"DROP TABLE {old}")
    assert lake.keys(new) == lake.own_keys(taken) == [0, 1, 2]
