"""A warehouse on MinIO, served by a cluster whose requests pass a proxy that records them."""

import copy
import http
import json
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha1

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import DeltaTable, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError
from pyarrow import fs

from harness.checks.refusals import refusal
from harness.network.exchange import Exchange
from harness.network.proxy import Proxy, proxy_to
from harness.servers.deployment import Deployment
from harness.servers.flight import query
from harness.servers.launch import deploy
from harness.storage.minio import Minio


@dataclass
class Lake:
    store: Minio
    url: str
    proxy: Proxy
    weir: Deployment
    connection: dbapi.Connection

    def query(self, sql):
        return query(self.connection, sql)

    @contextmanager
    def requests(self):
        """Yield a list of the requests that Weir makes in the block."""
        seen = []

        def record(request):
            # The proxy uses one object for all the requests of a connection.
            seen.append(copy.copy(request))
            request.relay()

        with self.proxy.acting(record):
            yield seen

    def append(self, name, rows, **options):
        options |= {"mode": "append", "storage_options": self.store.environment()}
        write_deltalake(f"{self.url}/{name}", pa.table(rows), **options)

    def table(self, name):
        return DeltaTable(f"{self.url}/{name}", storage_options=self.store.environment())

    def read(self, name):
        """The table's rows as delta-rs reads them, by `k`."""
        rows = self.table(name).to_pyarrow_table(engine="datafusion").to_pylist()
        return sorted(rows, key=lambda row: row["k"])

    def data_files(self, name):
        return {key for key in self.store.keys(f"{self.url}/{name}") if not key.startswith("_delta_log")}

    def path(self, name):
        return f"{self.url.removeprefix('s3://')}/{name}"

    def mark_folders(self, *names):
        """Put an empty object `NAME/` for each folder, as Hadoop and the consoles of stores do."""
        for name in names:
            self.store.files().create_dir(self.path(name))

    def has_folder(self, name):
        return self.store.files().get_file_info(self.path(name)).type != fs.FileType.NotFound


@pytest.fixture(scope="module")
def lake(binary, minio):
    url = f"{minio.new_bucket()}/warehouse"
    with proxy_to(minio.address, policy=Exchange.relay) as proxy:
        environment = minio.environment(proxy.address) | {"WEIR_LOG": "debug"}
        # The tests count requests, and make them fail.
        environment["WEIR_CACHE_SIZE"] = "0"
        with deploy(binary, url, workers=2, environment=environment) as weir, weir.connect() as connection:
            yield Lake(minio, url, proxy, weir, connection)


def test_a_cold_look_up_by_an_index_takes_as_many_requests_in_a_larger_table(lake, binary):
    def requests_for(name, files):
        for file in range(files):
            lake.append(name, {"k": range(file, 60_000, 30)})
        DeltaTable.create_checkpoint(lake.table(name))
        lake.query(f"CREATE INDEX by_k ON {name} (k)")
        cold = deploy(binary, lake.url, environment=lake.store.environment(lake.proxy.address))
        with cold as weir, weir.connect() as connection, lake.requests() as requests:
            assert query(connection, f"SELECT k FROM {name} WHERE k = 30001")["k"].to_pylist() == [30001]
        return [it.path for it in requests if "_delta_log" not in it.path]

    few, many = requests_for("few", 3), requests_for("many", 30)
    assert len(few) == len(many)
    assert len({path for path in many if path.endswith(".parquet")}) == 1


def test_a_pruned_join_requests_no_byte_of_a_skipped_file(lake):
    for start in range(0, 1200, 100):
        lake.append("facts", {"k": range(start, start + 100), "v": range(100)})
    lake.append("wanted", {"k": [150, 1020]})
    files = pa.table(lake.table("facts").get_add_actions(flatten=True)).to_pylist()

    def requested():
        with lake.requests() as requests:
            answer = lake.query("SELECT v FROM facts JOIN wanted USING (k) ORDER BY v")
        assert answer["v"].to_pylist() == [20, 50]
        return {file["min.k"] for file in files if any(file["path"] in it.path for it in requests)}

    assert requested() == {100, 1000}
    lake.query("SET weir.dynamicFilePruning = false")
    assert requested() == set(range(0, 1200, 100))
    lake.query("RESET weir.dynamicFilePruning")


def many_row_groups(lake, name):
    """A file of 200,000 rows in 50 groups, too large to be fetched with its footer."""
    keys = range(200_000)
    rows = {"k": keys, "v": [sha1(b"%d" % k).hexdigest() for k in keys], "run": [k // 500 % 9 for k in keys]}
    lake.append(name, rows, writer_properties=WriterProperties(max_row_group_size=4000))
    [file] = lake.data_files(name)
    assert pq.read_metadata(f"{lake.path(name)}/{file}", filesystem=lake.store.files()).num_row_groups == 50
    return pa.table(rows).to_pylist()


def test_several_row_groups_of_a_file_are_fetched_at_once(lake):
    rows, waiting = many_row_groups(lake, "groups"), []

    def delay(request):
        waiting.append(len(lake.proxy.unanswered))
        time.sleep(0.1)
        request.relay()

    with lake.proxy.acting(delay):
        assert lake.query("SELECT max(v) FROM groups")[0].to_pylist() == [max(row["v"] for row in rows)]
    # With one request for each slice of the file, there would be four at most.
    assert max(waiting) > 8


def test_a_file_that_is_cut_off_after_its_footer_was_read_is_named(lake):
    rows, sql = many_row_groups(lake, "cut"), "SELECT sum(k), max(v), sum(run) FROM cut"
    assert lake.query(sql)[0].to_pylist() == [sum(row["k"] for row in rows)]
    files, [name] = lake.store.files(), lake.data_files("cut")
    path = f"{lake.path('cut')}/{name}"
    end = pq.read_metadata(path, filesystem=files).row_group(49).column(1).data_page_offset
    with files.open_input_file(path) as file:
        start = file.read(end)
    with files.open_output_stream(path) as file:
        file.write(start)
    with refusal(f"cannot read {name}"):
        lake.query(sql)


def test_row_groups_that_are_fetched_ahead_keep_their_deletions_and_filters(lake):
    rows = many_row_groups(lake, "thinned")
    lake.query("ALTER TABLE thinned SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')")
    lake.query("DELETE FROM thinned WHERE k BETWEEN 3000 AND 12999 OR (k > 50000 AND k % 7 = 0)")
    lake.query("UPDATE thinned SET run = 9 WHERE k IN (13000, 103999, 104000)")
    rows = [
        row for row in rows if not (3000 <= row["k"] <= 12999 or (row["k"] > 50000 and row["k"] % 7 == 0))
    ]
    rows = [row | {"run": 9} if row["k"] in (13000, 103999, 104000) else row for row in rows]
    assert lake.query("SELECT * FROM thinned ORDER BY k").to_pylist() == rows
    for run in [0, 9]:
        found = lake.query(f"SELECT * FROM thinned WHERE run * run = {run * run} ORDER BY k")
        assert found.to_pylist() == [row for row in rows if row["run"] == run]


@pytest.mark.parametrize("vectors", ["false", "true"])
def test_create_merge_optimize_vacuum_and_drop(lake, vectors):
    name = f"life_{vectors}"
    lake.query(
        f"CREATE TABLE {name} PARTITIONED BY (p) TBLPROPERTIES ('delta.enableDeletionVectors' = '{vectors}') "
        "AS SELECT id AS k, 'old' AS v, if(id % 2 = 0, 'a/b c', '100%') AS p FROM range(10)"
    )
    lake.query(
        f"MERGE INTO {name} t USING (SELECT id AS k, 'new' AS v, 'a/b c' AS p FROM range(8, 12)) s "
        "ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT *"
    )
    expected = [
        {"k": k, "v": "old" if k < 8 else "new", "p": "100%" if k % 2 and k < 10 else "a/b c"}
        for k in range(12)
    ]
    assert lake.query(f"SELECT * FROM {name} ORDER BY k").to_pylist() == expected
    lake.query(f"OPTIMIZE {name}")
    assert len(lake.data_files(name)) > 2
    lake.query(f"SET weir.retentionDurationCheck.enabled = false; VACUUM {name} RETAIN 0 HOURS")
    assert len(lake.data_files(name)) == 2
    assert lake.query(f"SELECT * FROM {name} ORDER BY k").to_pylist() == expected
    assert lake.read(name) == expected
    lake.query(f"DROP TABLE {name}")
    assert not lake.store.keys(f"{lake.url}/{name}")


def test_every_commit_is_a_conditional_put(lake):
    with lake.requests() as requests:
        lake.query("CREATE TABLE guarded (k INT); INSERT INTO guarded VALUES (1); DELETE FROM guarded")
    assert [it.headers["If-None-Match"] for it in requests if it.step() == "commit"] == ["*"] * 3


def test_weir_and_delta_rs_append_at_once(lake):
    lake.append("shared", {"k": [-1]})

    def with_weir(keys):
        with lake.weir.connect() as connection:
            for key in keys:
                query(connection, f"INSERT INTO shared VALUES ({key})")
        return keys

    def with_delta_rs(keys):
        acknowledged = []
        for key in keys:
            with suppress(CommitFailedError):
                lake.append("shared", {"k": [key]})
                acknowledged.append(key)
        return acknowledged

    with ThreadPoolExecutor(4) as threads:
        writers = [with_weir, with_delta_rs] * 2
        runs = [threads.submit(write, range(at * 10, at * 10 + 10)) for at, write in enumerate(writers)]
    expected = [{"k": key} for key in [-1, *(key for run in runs for key in run.result())]]
    assert lake.query("SELECT * FROM shared ORDER BY k").to_pylist() == lake.read("shared") == expected
    engines = [it.get("engineInfo", "").startswith("Weir") for it in lake.table("shared").history()]
    assert engines[:-1] not in (sorted(engines[:-1]), sorted(engines[:-1], reverse=True)), "nobody raced"


def test_schemas_views_and_external_tables(lake):
    lake.append("files/outside", {"k": [1]})
    lake.query(
        f"CREATE SCHEMA sales; CREATE TABLE sales.outside LOCATION '{lake.url}/files/outside';"
        "CREATE TABLE sales.own AS SELECT 2 AS k;"
        "CREATE VIEW sales.both AS SELECT k FROM sales.outside UNION ALL SELECT k FROM sales.own"
    )
    assert lake.query("SHOW TABLES IN sales")["tableName"].to_pylist() == ["both", "outside", "own"]
    assert lake.query("SELECT k FROM sales.both ORDER BY k")["k"].to_pylist() == [1, 2]
    lake.query("DROP SCHEMA sales CASCADE")
    assert not lake.store.keys(f"{lake.url}/sales.db")
    assert lake.read("files/outside") == [{"k": 1}]


def test_files_are_loaded_from_a_bucket(lake):
    folder, files = f"{lake.url}/landing zone", lake.store.files()
    for key in [1, 2]:
        path = f"{folder.removeprefix('s3://')}/{key}"
        pq.write_table(pa.table({"k": [key]}), f"{path}.parquet", filesystem=files)
        for suffix, text in [("csv", f"k\n{key}\n"), ("json", f'{{"k": {key}}}')]:
            with files.open_output_stream(f"{path}.{suffix}") as file:
                file.write(text.encode())
    for form in ["parquet", "csv", "json"]:
        lake.query(f"CREATE TABLE from_{form} AS SELECT * FROM read_{form}('{folder}/*.{form}')")
        assert lake.read(f"from_{form}") == [{"k": 1}, {"k": 2}]


def test_an_export_to_a_bucket_replaces_the_one_before(lake):
    out = f"{lake.url}/_out"
    for rows in [5, 3]:
        lake.query(f"COPY (SELECT id FROM range({rows})) TO '{out}/all'")
        lake.query(f"COPY (SELECT id FROM range({rows})) TO '{out}/one.csv'")
    files, path = lake.store.files(), out.removeprefix("s3://")
    assert sorted(pq.read_table(f"{path}/all", filesystem=files)["id"].to_pylist()) == [0, 1, 2]
    assert sorted(files.open_input_stream(f"{path}/one.csv").read().split()) == [b"0", b"1", b"2", b"id"]
    assert not [key for key in lake.store.keys(out) if "_weir_export" in key]


def test_a_large_file_is_uploaded_in_parts(lake):
    rows = pa.table({"k": range(24), "v": [os.urandom(1 << 20) for _ in range(24)]})
    with lake.requests() as requests, lake.connection.cursor() as cursor:
        cursor.adbc_ingest("large", rows.to_reader(4))
    assert any("partNumber" in it.path for it in requests)
    assert lake.read("large") == rows.to_pylist()


def test_another_bucket_is_out_of_reach(lake):
    with refusal("outside the warehouse", "--allow-path"):
        lake.query(f"CREATE TABLE elsewhere LOCATION '{lake.store.new_bucket()}/t' AS SELECT 1 AS k")


def test_the_secret_key_is_in_no_log_plan_or_error(lake):
    lake.query("CREATE TABLE damaged AS SELECT 1 AS k")
    texts = [
        str(lake.query(f"{sql} damaged").to_pylist())
        for sql in ["DESCRIBE DETAIL", "EXPLAIN ANALYZE SELECT * FROM"]
    ]
    [file] = lake.data_files("damaged")
    lake.store.files().delete_file(lake.path(f"damaged/{file}"))
    with pytest.raises(dbapi.Error, match=file) as error:
        lake.query("SELECT * FROM damaged")
    texts += [str(error.value), str(lake.query("SELECT * FROM system.settings").to_pylist())]
    texts += map(lake.weir.log, lake.weir.processes)
    assert not [text for text in texts if lake.store.secret in text]


def test_a_wrong_secret_key_is_reported_and_not_shown(binary, lake):
    environment = lake.store.environment() | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    command = [binary, "sql", "--warehouse", lake.url, "-c", "SHOW TABLES"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 1
    assert "SignatureDoesNotMatch" in run.stderr
    assert "not-the-secret" not in run.stderr


def test_a_drop_takes_the_markers_of_folders_and_frees_the_name(lake):
    lake.mark_folders("marked", "marked/_delta_log", "marked/p=a", "marked/p=empty")
    lake.append("marked", {"k": [1], "p": ["a"]}, partition_by=["p"])
    lake.append("marked_too", {"k": [1]})
    assert lake.query("SELECT k FROM marked")["k"].to_pylist() == [1]
    lake.query("DROP TABLE marked")
    assert not lake.has_folder("marked")
    lake.query("CREATE TABLE marked AS SELECT 2 AS k")
    assert (lake.read("marked"), lake.read("marked_too")) == ([{"k": 2}], [{"k": 1}])


def test_a_dropped_schema_leaves_no_marker(lake):
    lake.mark_folders("old.db", "old.db/t", "old.db/t/_delta_log")
    lake.append("old.db/t", {"k": [1]})
    lake.query("DROP SCHEMA old CASCADE")
    assert not lake.has_folder("old.db")
    assert "old" not in lake.query("SHOW SCHEMAS")[0].to_pylist()


def test_a_table_is_made_and_vacuumed_in_a_folder_that_has_only_markers(lake):
    lake.mark_folders("hollow", "hollow/_delta_log", "hollow/p=a")
    lake.query("CREATE TABLE hollow PARTITIONED BY (p) AS SELECT 1 AS k, 'a' AS p")
    lake.query("SET weir.retentionDurationCheck.enabled = false; VACUUM hollow RETAIN 0 HOURS")
    assert lake.read("hollow") == [{"k": 1, "p": "a"}]


@contextmanager
def contended(lake):
    """S3 answers 409 to a conditional put that meets another request on its key, and stores nothing."""
    refusals = threading.Semaphore(2)

    def policy(request):
        if (
            request.command == "PUT"
            and "If-None-Match" in request.headers
            and refusals.acquire(blocking=False)
        ):
            body = b"<Error><Code>ConditionalRequestConflict</Code></Error>"
            return request.reply(http.HTTPStatus.CONFLICT, [], body)
        request.relay()

    with lake.proxy.acting(policy):
        yield
    assert not refusals.acquire(blocking=False), "the put was not tried again"


def test_a_commit_is_tried_again_after_a_409(lake):
    for sql in ["CREATE TABLE contended (k INT)", "INSERT INTO contended VALUES (1)"]:
        with contended(lake):
            lake.query(sql)
    assert (lake.read("contended"), lake.table("contended").version()) == ([{"k": 1}], 1)


@pytest.mark.parametrize(
    ("sql", "record"),
    [
        ("CREATE SCHEMA busy", "schemas/busy.json"),
        ("CREATE VIEW busy AS SELECT 1 AS k", "names/default/busy.json"),
        ("CREATE VIEW IF NOT EXISTS busier AS SELECT 1 AS k", "names/default/busier.json"),
    ],
    ids=["schema", "view", "if not exists"],
)
def test_a_catalog_record_is_tried_again_after_a_409(lake, sql, record):
    with contended(lake):
        lake.query(sql)
    assert record in lake.store.keys(f"{lake.url}/_weir")


def with_vectors(lake, name, files):
    """A table of 50 keys a file, of which a deletion vector leaves the odd ones. Returns those."""
    rows = {"k": range(50 * files), "p": [k // 50 for k in range(50 * files)]}
    lake.append(name, rows, partition_by=["p"], configuration={"delta.enableDeletionVectors": "true"})
    lake.query(f"DELETE FROM {name} WHERE k % 2 = 0")
    return list(range(1, 50 * files, 2))


def test_a_scan_fetches_a_shared_file_of_deletion_vectors_about_once(lake):
    keys, fetched = with_vectors(lake, "sharing", files=40), []
    [file] = [it for it in lake.data_files("sharing") if it.endswith(".bin")]
    size = lake.store.files().get_file_info(lake.path(f"sharing/{file}")).size

    def count(request):
        status, headers, body = request.forward()
        if file in request.path:
            fetched.append(len(body))
        request.reply(status, headers, body)

    with lake.proxy.acting(count):
        assert lake.query("SELECT k FROM sharing ORDER BY k")["k"].to_pylist() == keys
    # Each of the two workers may fetch all of it.
    assert 0 < sum(fetched) <= 2 * size


def test_a_shallow_clone_reads_its_vectors_from_another_bucket(binary, lake):
    keys, files = with_vectors(lake, "origin", files=2), lake.store.files()
    [vectors] = [it for it in lake.data_files("origin") if it.endswith(".bin")]

    def logged(version, *kinds):
        with files.open_input_stream(lake.path(f"origin/_delta_log/{version:020}.json")) as file:
            return [it for it in map(json.loads, file.read().splitlines()) if it.keys() & kinds]

    adds, warehouse = logged(1, "add"), lake.store.new_bucket()
    for line in adds:
        line["add"]["path"] = f"{lake.url}/origin/{line['add']['path']}"
        line["add"]["deletionVector"] |= {
            "storageType": "p",
            "pathOrInlineDv": f"{lake.url}/origin/{vectors}",
        }
    with files.open_output_stream(f"{warehouse.removeprefix('s3://')}/clone/_delta_log/{0:020}.json") as file:
        file.write("\n".join(map(json.dumps, logged(0, "protocol", "metaData") + adds)).encode())

    flags, select = ["--allow-path", f"{lake.url}/origin"], "SELECT k FROM clone ORDER BY k"
    with (
        deploy(binary, warehouse, flags=flags, environment=lake.store.environment()) as weir,
        weir.connect() as connection,
    ):
        assert query(connection, select)["k"].to_pylist() == keys
        assert query(connection, f"DELETE FROM clone WHERE k = 1; {select}")["k"].to_pylist() == keys[1:]
        query(connection, "SET weir.retentionDurationCheck.enabled = false; VACUUM clone RETAIN 0 HOURS")
        query(connection, "DROP TABLE clone")
    assert lake.query("SELECT k FROM origin ORDER BY k")["k"].to_pylist() == keys
