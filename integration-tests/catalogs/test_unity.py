"""A real Unity Catalog server with tables on MinIO, and a cluster that has no storage keys of its own."""

import itertools
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from harness.checks.refusals import refusal
from harness.clients.sessions import session
from harness.datasets.key_ranges import COLUMNS, RANGES, ROWS, rows_of
from harness.network.exchange import Exchange
from harness.network.proxy import proxy_to
from harness.servers.launch import deploy
from harness.storage.onelake import OneLake
from harness.tables.by_hand import remove
from harness.unity.front import CLIENT_ID, CLIENT_SECRET, Call, Front, front_of, losing_reply, refusing
from harness.unity.managed import STAGED, as_text, commit_info, create_managed, now_ms, published_key
from harness.unity.server import Unity, column_infos, name_fields, running_unity
from harness.waiting import eventually

SERIALS = itertools.count()
CHANGE_FEED = {"delta.enableChangeDataFeed": "true"}


def pairs(keys):
    return [(key, f"v{key}") for key in keys]


def tuples(rows):
    return sorted(tuple(row.values()) for row in rows.to_pylist())


@dataclass
class Lake:
    """A schema of its own in the catalog main, as other clients than Weir see it."""

    unity: Unity
    front: Front
    schema: str

    def name(self, table, catalog="main"):
        return f"{catalog}.{self.schema}.{table}"

    def location(self, table):
        return f"{self.unity.external}/{self.schema}/{table}"

    def write(self, table, *files):
        """Append a file for each list of keys, with delta-rs."""
        for keys in files:
            options = self.unity.minio.environment()
            write_deltalake(self.location(table), rows_of(keys), mode="append", storage_options=options)

    def external(self, table, *files, catalog="main"):
        self.write(table, *files)
        self.unity.register(self.name(table, catalog), self.location(table), COLUMNS)
        return self.name(table, catalog)

    def managed(self, table, *files, **options):
        """A catalog-managed table with an unpublished commit for each list of keys."""
        made = create_managed(self.unity, self.name(table), COLUMNS, **options)
        for keys in files:
            made.append(rows_of(keys))
        return made

    def delta(self, table):
        return DeltaTable(self.location(table), storage_options=self.unity.minio.environment())

    def read(self, table):
        return tuples(pa.table(QueryBuilder().register("t", self.delta(table)).execute("SELECT * FROM t")))

    def keys(self, table):
        return self.unity.minio.keys(self.location(table))

    def data_files(self, table):
        return {key for key in self.keys(table) if not key.startswith("_delta_log/")}

    def files_read(self, table):
        reads = (it.path for it in self.front.accesses if it.step == "read")
        return {path for path in reads if f"/{self.schema}/{table}/" in path}

    def let_read(self, user, *tables):
        self.unity.grant(user, f"main.{self.schema}", "USE SCHEMA")
        for table in tables:
            self.unity.grant(user, self.name(table), "SELECT")


@pytest.fixture(scope="module", autouse=True)
def no_inherited_credentials():
    with pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - {"AWS_EC2_METADATA_DISABLED"}:
            if name.startswith(("AWS_", "DATABRICKS_", "WEIR_CATALOG")):
                patch.delenv(name)
        yield


@pytest.fixture(scope="module")
def unity(minio):
    with running_unity(minio) as server:
        server.create_catalog("main")
        server.create_catalog("second")
        yield server


@pytest.fixture(scope="module")
def front(unity):
    with front_of(unity) as front:
        yield front


@pytest.fixture(scope="module")
def guest(unity):
    """A user who may enter the catalog main, and nothing in it."""
    user = unity.create_user("guest")
    unity.grant(user, "main", "USE CATALOG")
    return user


@pytest.fixture(scope="module")
def servers(binary, unity, front, guest, tmp_path_factory):
    """A cluster on which `guest` is the catalog main under another user, and `renamed` is second."""
    catalogs = {"main": "main", "guest": "main", "renamed": "second"}
    with deploy(
        binary,
        tmp_path_factory.mktemp("warehouse"),
        workers=2,
        flags=[f"--catalog={name}={front.url(remote)}" for name, remote in catalogs.items()],
        environment=front.environment() | {"WEIR_LOG": "weir=debug"},
        secrets={"DATABRICKS_TOKEN": unity.token(), "WEIR_CATALOG_GUEST_TOKEN": unity.token(guest)},
    ) as weir:
        yield weir


@pytest.fixture
def lake(unity, front):
    schema = f"s{next(SERIALS)}"
    unity.create_schema(f"main.{schema}")
    front.reset()
    return Lake(unity, front, schema)


@pytest.fixture
def db(servers, lake):
    with session(servers) as db:
        db.query(f"USE main.{lake.schema}")
        yield db
    assert not servers.deaths()


@pytest.fixture
def serving(binary, front, tmp_path):
    """Starts a lone server. Each keyword names an entry for the catalog main, and gives its variables."""

    @contextmanager
    def start(*flags, environment=None, **catalogs):
        flags += tuple(f"--catalog={name}={front.url('main')}" for name in catalogs)
        secrets = {
            f"WEIR_CATALOG_{name.upper()}_{key}": value
            for name, variables in catalogs.items()
            for key, value in variables.items()
        }
        environment = front.environment() | {"WEIR_LOG": "weir=debug"} | (environment or {})
        with (
            deploy(binary, tmp_path, flags=flags, environment=environment, secrets=secrets) as weir,
            session(weir) as db,
        ):
            yield db

    return start


def everything(db, table="t"):
    return sorted(db.rows(f"SELECT * FROM {table}"))


def names(db, sql, position=0):
    return sorted(row[position] for row in db.rows(sql))


def failure(db, sql):
    with pytest.raises(dbapi.Error) as error:
        db.query(sql)
    return str(error.value)


def logs(weir):
    return [weir.log(name) for name in weir.processes]


def leaked(secrets, texts):
    """Tokens of one issuer start alike, so this looks for the end of each secret."""
    text = "\n".join(texts)
    return [secret for secret in secrets if secret[-24:] in text]


# Names and lists


def test_a_session_moves_between_catalogs(db, lake):
    lake.external("t", [1, 2])
    assert names(db, "SHOW CATALOGS") == ["guest", "main", "renamed", "weir"]
    assert db.rows("SELECT current_catalog(), current_schema()") == [("main", lake.schema)]
    assert everything(db) == pairs([1, 2])

    db.query("USE CATALOG weir")
    assert db.rows("SELECT current_catalog(), current_schema()") == [("weir", "default")]
    assert everything(db, lake.name("t")) == everything(db, lake.name("t").upper()) == pairs([1, 2])
    with refusal("not found"):
        everything(db, f"{lake.schema}.t")

    db.query("USE CATALOG main")
    assert everything(db, f"{lake.schema}.t") == pairs([1, 2])


@pytest.mark.parametrize("name", ["main.{}.absent", "main.absent.t", "absent.{}.t"])
def test_what_is_missing_is_named(db, lake, name):
    with refusal("absent", "no catalog" if name.startswith("absent") else "not found"):
        everything(db, name.format(lake.schema))


def test_lists_are_whole_whatever_the_size_of_a_page(db, lake, unity, front, guest):
    tables = [f"t{number}" for number in range(5)]
    for table in tables:
        unity.register(lake.name(table), lake.location(table), COLUMNS)
    for number in range(3):
        unity.create_schema(f"main.{lake.schema}_{number}")
    schemas = [it["name"] for it in unity.call("GET", "schemas?catalog_name=main")["schemas"]]
    lake.let_read(guest, "t4")
    front.page_size = 2

    assert names(db, f"SHOW TABLES IN main.{lake.schema}", 1) == tables
    assert [it for it in names(db, "SHOW SCHEMAS IN main") if it != "information_schema"] == sorted(schemas)
    # The server filters each page by the user's grants, so this list starts with two empty ones.
    assert names(db, f"SHOW TABLES IN guest.{lake.schema}", 1) == ["t4"]


def test_the_information_schema_and_flight_sql_know_the_catalog(db, lake, unity):
    unity.create_view(lake.name("w"), "SELECT k FROM t", COLUMNS[:1], lake.external("t", [1]))
    here, schema = "main.information_schema", f"'{lake.schema}'"
    assert db.rows(f"SELECT catalog_name FROM {here}.schemata WHERE schema_name = {schema}") == [("main",)]
    tables = f"SELECT table_catalog, table_name, table_type = 'VIEW' FROM {here}.tables"
    assert sorted(db.rows(f"{tables} WHERE table_schema = {schema}")) == [
        ("main", "t", False),
        ("main", "w", True),
    ]
    columns = f"SELECT table_name, column_name FROM {here}.columns WHERE table_schema = {schema}"
    assert sorted(db.rows(columns)) == [("t", "k"), ("t", "v"), ("w", "k")]

    def objects(**filters):
        return db.connection.adbc_get_objects(**filters).read_all().to_pylist()

    assert {it["catalog_name"] for it in objects(depth="catalogs")} == {"guest", "main", "renamed", "weir"}
    [catalog] = objects(catalog_filter="main", db_schema_filter=lake.schema)
    [found] = catalog["catalog_db_schemas"]
    assert {
        it["table_name"]: [each["column_name"] for each in it["table_columns"]]
        for it in found["db_schema_tables"]
    } == {"t": ["k", "v"], "w": ["k"]}


def test_the_shell_opens_a_catalog_by_itself(binary, lake, unity, front, tmp_path):
    sql = f"SELECT sum(k) AS total FROM {lake.external('t', [1, 2], [4])}"
    command = [binary, "sql", f"--warehouse={tmp_path}", f"--catalog=main={front.url('main')}"]
    environment = os.environ | front.environment() | {"DATABRICKS_TOKEN": unity.token()}
    output = subprocess.check_output([*command, "--format=json", "-c", sql], env=environment)
    assert json.loads(output) == {"total": 7}


# External tables and views


def test_a_join_across_catalogs_reads_only_the_files_that_match(db, lake, unity):
    lake.external("facts", *RANGES)
    unity.create_schema(f"second.{lake.schema}")
    lake.external("wanted", [13, 95], catalog="second")
    db.query(f"CREATE TABLE weir.default.{lake.schema} AS SELECT 13 AS k")
    join = f"SELECT f.* FROM facts f JOIN {lake.name('wanted', 'renamed')} w ON f.k = w.k"

    assert sorted(db.rows(join)) == pairs([13, 95])
    assert len(lake.files_read("facts")) == 2
    assert db.rows(f"{join} JOIN weir.default.{lake.schema} l ON l.k = f.k") == pairs([13])


def test_a_view_is_read_in_its_own_schema(db, lake, unity):
    table = lake.external("t", range(4))
    unity.create_view(lake.name("by_full_name"), f"SELECT k, v FROM {table} WHERE k > 0", COLUMNS, table)
    unity.create_view(lake.name("by_short_name"), "SELECT k, v FROM t WHERE k > 2", COLUMNS, table)
    unity.create_view(lake.name("alien"), "SELECT ai_gen(v) AS v FROM t", COLUMNS[1:], table)
    db.query("USE CATALOG weir")
    assert everything(db, lake.name("by_full_name")) == pairs([1, 2, 3])
    assert everything(db, lake.name("by_short_name")) == pairs([3])
    with refusal("ai_gen"):
        everything(db, lake.name("alien"))


def noted_view(lake, sql, notes):
    """A view of k and v, with the properties in which Databricks notes what its text meant."""
    name = lake.name(f"w{next(SERIALS)}")
    lake.unity.create_view(name, sql, COLUMNS)
    lake.front.extras[name] = {"properties": {f"view.{key}": value for key, value in notes.items()}}
    return name


def numbered(key, *values):
    return {f"{key}.{at}": value for at, value in enumerate(values)}


def test_a_view_calls_catalogs_as_its_server_does(db, lake, unity):
    lake.external("t", [1])
    lake.write("far", [2])
    unity.create_schema(f"second.{lake.schema}")
    unity.register(lake.name("t", "second"), lake.location("far"), COLUMNS)
    made_in = numbered("catalogAndNamespace.part", "second", lake.schema)
    assert everything(db, noted_view(lake, "SELECT * FROM t", made_in)) == pairs([2])
    assert everything(db, noted_view(lake, f"SELECT * FROM {lake.name('t', 'second')}", {})) == pairs([2])
    with refusal("catalog renamed"):
        everything(db, noted_view(lake, f"SELECT * FROM {lake.name('t', 'renamed')}", {}))


@pytest.mark.parametrize(
    ("sql", "outputs", "row"),
    [
        ("SELECT 0 AS added, v, k FROM t", ["k", "v"], (7, "v7")),
        ("SELECT v, k FROM t", [], (7, "v7")),
        ("SELECT count(*), max(v) FROM t", ["count(1)", "max(v)"], (1, "v7")),
        ("SELECT k+1, v FROM t", ["(k + 1)", "v"], (8, "v7")),
    ],
)
def test_a_view_shows_the_columns_that_it_was_made_with(db, lake, sql, outputs, row):
    lake.external("t", [7])
    assert everything(db, noted_view(lake, sql, numbered("query.out.col", *outputs))) == [row]


def test_a_view_is_read_only_in_its_own_time_zone(db, lake):
    sql = "SELECT unix_seconds(TIMESTAMP '1970-01-01 09:00:01') AS k, 'v1' AS v"
    view = noted_view(lake, sql, {"sqlConfig.spark.sql.session.timeZone": "Asia/Tokyo"})
    with refusal("SET TIME ZONE 'Asia/Tokyo'"):
        everything(db, view)
    db.query("SET TIME ZONE 'Asia/Tokyo'")
    assert everything(db, view) == pairs([1])


def test_a_merge_into_an_external_table_is_read_by_delta_rs(db, lake):
    lake.external("t", [1, 2], [3, 4])
    lake.external("changes", [2, 3, 9])
    db.query("""
        MERGE INTO t USING changes c ON t.k = c.k
        WHEN MATCHED AND c.k = 2 THEN DELETE
        WHEN MATCHED THEN UPDATE SET v = upper(c.v)
        WHEN NOT MATCHED THEN INSERT *
    """)
    assert lake.read("t") == everything(db) == [(1, "v1"), (3, "V3"), (4, "v4"), (9, "v9")]


def test_an_external_table_takes_writes_and_upkeep(db, lake):
    lake.external("t", [1, 2], [3])
    db.query("INSERT INTO t VALUES (4, 'v4'); UPDATE t SET v = 'new' WHERE k = 1; DELETE FROM t WHERE k = 2")
    db.query("OPTIMIZE t; SET weir.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS")
    assert len(lake.data_files("t")) == 1
    db.query("ALTER TABLE t ADD COLUMN n INT; ALTER TABLE t SET TBLPROPERTIES ('team' = 'sales')")
    assert lake.read("t") == everything(db) == [(1, "new", None), (3, "v3", None), (4, "v4", None)]
    assert lake.delta("t").metadata().configuration["team"] == "sales"


def test_an_external_table_takes_an_index(db, lake, front):
    lake.external("t", [1, 3], [2, 4])
    db.query("CREATE INDEX by_k ON t (k); INSERT INTO t VALUES (0, 'v0'), (5, 'v5')")
    assert [row[:4] for row in db.rows("SHOW INDEXES FROM t")] == [("by_k", "k", 3, 0)]
    assert db.rows("SELECT * FROM t WHERE k = 3") == pairs([3])
    assert all(it.session_token for it in front.accesses)


def test_a_table_on_a_disk_needs_an_allowed_path(db, lake, unity, tmp_path):
    write_deltalake(tmp_path, rows_of([1]))
    unity.register(lake.name("t"), tmp_path.as_uri(), COLUMNS)
    with refusal("--allow-path"):
        everything(db)


def test_a_new_table_is_entered_with_its_columns(db, lake, unity):
    db.query(f"""
        CREATE TABLE t (k BIGINT NOT NULL, price DECIMAL(10,2), s STRUCT<a: INT>, tags ARRAY<STRING>, p INT)
        PARTITIONED BY (p) LOCATION '{lake.location("t")}'
    """)
    entry = unity.table(lake.name("t"))
    assert (entry["table_type"], entry["data_source_format"]) == ("EXTERNAL", "DELTA")
    assert entry["storage_location"] == lake.location("t")
    facts = ["name", "type_name", "type_text", "nullable", "partition_index"]
    assert [tuple(it[fact] for fact in facts) for it in entry["columns"]] == [
        ("k", "LONG", "bigint", False, None),
        ("price", "DECIMAL", "decimal(10,2)", True, None),
        ("s", "STRUCT", "struct<a:int>", True, None),
        ("tags", "ARRAY", "array<string>", True, None),
        ("p", "INT", "int", True, 0),
    ]
    logged = json.loads(lake.delta("t").schema().to_json())["fields"]
    assert [json.loads(it["type_json"]) for it in entry["columns"]] == logged

    db.query("INSERT INTO t (k, p) VALUES (1, 2)")
    db.query(f"CREATE TABLE IF NOT EXISTS t (k INT) LOCATION '{lake.location('t')}'")
    with refusal("already exists"):
        db.query(f"CREATE TABLE t (k INT) LOCATION '{lake.location('elsewhere')}'")
    assert lake.read("t") == [(1, None, None, None, 2)]
    assert not lake.keys("elsewhere")


def test_a_dropped_table_keeps_its_files_and_can_be_entered_again(db, lake, unity):
    place = f"LOCATION '{lake.location('t')}'"
    db.query(f"CREATE TABLE t {place} AS SELECT id AS k, concat('v', id) AS v FROM range(3)")
    assert lake.read("t") == pairs(range(3))
    files = lake.keys("t")

    db.query("DROP TABLE t; DROP TABLE IF EXISTS t")
    assert not unity.has(lake.name("t"))
    with refusal("not found"):
        everything(db)

    db.query(f"CREATE TABLE again {place}")
    assert [it["name"] for it in unity.table(lake.name("again"))["columns"]] == ["k", "v"]
    assert everything(db, "again") == pairs(range(3))
    assert lake.keys("t") == files


def test_a_name_follows_the_catalog_to_another_table(db, lake, unity):
    name = lake.external("t", [1])
    assert everything(db) == pairs([1])
    lake.write("successor", [2])
    unity.call("DELETE", f"tables/{name}")
    unity.register(name, lake.location("successor"), COLUMNS)
    assert everything(db) == pairs([2])


def test_schemas_are_created_and_dropped(db, lake, unity):
    schema = f"main.{lake.schema}_new"
    db.query(f"CREATE SCHEMA {schema}; CREATE SCHEMA IF NOT EXISTS {schema}")
    with refusal("already exists"):
        db.query(f"CREATE SCHEMA {schema}")
    db.query(f"CREATE TABLE {schema}.t LOCATION '{lake.location('t')}' AS SELECT 1 AS k")
    failure(db, f"DROP SCHEMA {schema}")
    assert unity.has(f"{schema}.t")
    db.query(f"DROP SCHEMA {schema} CASCADE; DROP SCHEMA IF EXISTS {schema}")
    assert not unity.has(schema)
    assert lake.read("t") == [(1,)]


@pytest.mark.parametrize(
    ("sql", "word"),
    [
        ("CREATE TABLE made (k INT)", "LOCATION"),
        ("CREATE TABLE made AS SELECT * FROM t", "LOCATION"),
        ("CREATE VIEW made AS SELECT * FROM t", "Unity"),
        ("CREATE FUNCTION made() RETURNS INT RETURN 1", "Unity"),
        ("ALTER TABLE t RENAME TO made", "Unity"),
    ],
)
def test_definitions_that_weir_does_not_make_are_refused(db, lake, unity, sql, word):
    lake.external("t", [1])
    with refusal(word):
        db.query(sql)
    assert unity.has(lake.name("t"))
    assert not unity.has(lake.name("made"))


def test_a_table_in_another_format_says_so(db, lake, unity):
    unity.register(lake.name("t"), lake.location("t"), COLUMNS, data_source_format="CSV")
    with refusal("CSV", "Delta"):
        everything(db)
    assert names(db, "SHOW TABLES", 1) == ["t"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"row_filter": {"function_name": "main.rules.mine", "input_column_names": ["k"]}}, "row filter"),
        (
            {
                "columns": [
                    it | {"mask": {"function_name": "main.rules.hide"}} for it in column_infos(COLUMNS)
                ]
            },
            "column mask",
        ),
    ],
)
def test_a_table_with_a_filter_or_a_mask_is_not_read(db, lake, front, fields, words):
    front.extras[lake.external("t", [1])] = fields
    with refusal(words):
        everything(db)
    assert not front.accesses


# Catalog-managed tables


def assert_published(table):
    latest, unpublished = table.state()
    assert not unpublished
    assert {published_key(version) for version in range(latest + 1)} <= set(table.objects())


def test_commits_that_only_the_catalog_knows_are_read(db, lake):
    table = lake.managed("t")
    assert everything(db) == []
    table.append(rows_of([1]))
    table.publish()
    doomed = table.add(rows_of([2]))
    table.commit(doomed)
    assert everything(db) == pairs([1, 2])
    table.commit(remove(doomed["add"]["path"]), table.add(rows_of([3])))
    assert list(table.state()[1]) == [2, 3]
    assert everything(db) == pairs([1, 3])
    table.publish()
    assert everything(db) == pairs([1, 3])


def test_the_catalog_outranks_the_files_in_the_log(db, lake):
    table = lake.managed("t", [1])
    table.stage(1, table.add(rows_of([7])))
    table.stage(2, table.add(rows_of([8])))
    for version in [1, 2]:
        table.put(published_key(version), as_text([commit_info("WRITE", now_ms()), table.add(rows_of([9]))]))
    assert everything(db) == pairs([1])


def test_the_past_includes_unpublished_commits(db, lake):
    table = lake.managed("t", [1], properties=CHANGE_FEED)
    table.publish()
    for key in [2, 3]:
        table.append(rows_of([key]))
    second = datetime.fromtimestamp(table.timestamp(2) / 1000, UTC).isoformat(timespec="microseconds")

    assert everything(db, "t VERSION AS OF 1") == pairs([1])
    assert everything(db, "t VERSION AS OF 2") == pairs([1, 2])
    assert everything(db, f"t TIMESTAMP AS OF '{second}'") == pairs([1, 2])
    failure(db, "SELECT * FROM t VERSION AS OF 4")
    history = db.query("DESCRIBE HISTORY t").to_pylist()
    assert [(it["version"], round(it["timestamp"].timestamp() * 1000)) for it in history] == [
        (version, table.timestamp(version)) for version in [3, 2, 1, 0]
    ]
    changes = db.rows("SELECT k, _change_type, _commit_version FROM table_changes('t', 1) ORDER BY k")
    assert changes == [(key, "insert", key) for key in [1, 2, 3]]


def test_writes_go_through_the_catalog_and_are_published(db, lake, front):
    table = lake.managed("t", [1, 2], [3, 4])
    db.query("INSERT INTO t VALUES (5, 'v5'); UPDATE t SET v = 'new' WHERE k = 1; DELETE FROM t WHERE k = 3")
    db.query("""
        MERGE INTO t USING (VALUES (4, 'merged'), (6, 'v6')) AS c (k, v) ON t.k = c.k
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
    """)
    expected = [(1, "new"), (2, "v2"), (4, "merged"), (5, "v5"), (6, "v6")]
    assert tuples(table.read()) == everything(db) == expected
    assert_published(table)

    updates = [each for it in front.calls if it.is_commit() for each in json.loads(it.body)["updates"]]
    proposed = [it["commit"] for it in updates if "commit" in it]
    assert [it["version"] for it in proposed] == [3, 4, 5, 6]
    for it in proposed:
        staged = table.get(f"{STAGED}/{it['file-name']}")
        assert (staged, len(staged)) == (table.get(published_key(it["version"])), it["file-size"])
        assert it["timestamp"] == table.timestamp(it["version"]) > table.timestamp(it["version"] - 1)
    assert len({table.lines(version)[0]["commitInfo"]["txnId"] for version in range(7)}) == 7


def test_the_catalog_hears_of_new_row_ids(db, lake, unity):
    properties = {
        "delta.enableRowTracking": "true",
        "delta.rowTracking.materializedRowIdColumnName": "_row-id",
        "delta.rowTracking.materializedRowCommitVersionColumnName": "_row-version",
    }
    table = lake.managed("t", properties=properties, writer_features=["domainMetadata", "rowTracking"])
    db.query("INSERT INTO t VALUES (1, 'v1'), (2, 'v2'), (3, 'v3')")
    assert tuples(table.read()) == pairs([1, 2, 3])
    assert unity.table(lake.name("t"))["properties"].get("delta.rowTracking.rowIdHighWaterMark") == "2"


def test_a_full_backlog_is_published_to_make_room(db, lake):
    table = lake.managed("t", *([key] for key in range(10)))
    assert table.update(table.stage(11)) == HTTPStatus.TOO_MANY_REQUESTS
    db.query("INSERT INTO t VALUES (10, 'v10')")
    assert tuples(table.read()) == pairs(range(11))
    assert_published(table)


def test_unpublished_commits_are_read_after_a_checkpoint(db, lake):
    table = lake.managed("t", [1], [2], properties={"delta.checkpointInterval": "3"})
    db.query("INSERT INTO t VALUES (3, 'v3')")
    eventually(lambda: "_delta_log/_last_checkpoint" in table.objects(), "the checkpoint", seconds=10)
    table.append(rows_of([4]))
    assert everything(db) == pairs([1, 2, 3, 4])
    checkpoints = {key.partition(".")[0] for key in table.objects() if ".checkpoint." in key}
    assert checkpoints == {published_key(3).removesuffix(".json")}


def test_a_commit_that_loses_a_race_is_made_again(db, lake, front):
    table = lake.managed("t", [1])

    def overtake(request):
        table.append(rows_of([2]))
        request.relay()

    with front.disturbing([overtake], Call.is_commit):
        db.query("INSERT INTO t VALUES (3, 'v3')")
    assert (table.version(), tuples(table.read())) == (3, pairs([1, 2, 3]))
    assert_published(table)


def test_concurrent_writers_lose_no_row(db, lake, servers):
    table = lake.managed("t")

    def by_weir(keys):
        with session(servers) as own:
            for key in keys:
                own.query(f"INSERT INTO {lake.name('t')} VALUES ({key}, 'v{key}')")

    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(by_weir, range(start, start + 4)) for start in [0, 4]]
        for key in range(8, 12):
            table.append(rows_of([key]))
        for writer in writers:
            writer.result()
    assert table.version() == 12
    assert tuples(table.read()) == everything(db) == pairs(range(12))


@pytest.mark.parametrize("fault", ["lost request", "lost reply", "error after", "published by another"])
def test_a_commit_whose_outcome_is_unknown_is_made_once(db, lake, front, fault):
    table = lake.managed("t", [1])

    def fail_after(request):
        request.forward()
        refusing(HTTPStatus.INTERNAL_SERVER_ERROR)(request)

    def bury(request):
        request.forward()
        table.commit()
        table.publish()
        request.hang_up()

    policy = {
        "lost request": Exchange.hang_up,
        "lost reply": losing_reply,
        "error after": fail_after,
        "published by another": bury,
    }[fault]
    with front.disturbing([policy], Call.is_commit):
        db.query("INSERT INTO t VALUES (2, 'v2')")
    assert tuples(table.read()) == everything(db) == pairs([1, 2])


def test_a_gateways_page_is_not_taken_for_a_commit(db, lake, front):
    table = lake.managed("t", [1])

    def sign_in_page(request):
        request.reply(HTTPStatus.OK, [("Content-Type", "text/html")], b"<html>Sign in</html>")

    acknowledged = [1]
    with front.disturbing([sign_in_page], Call.is_commit), suppress(dbapi.Error):
        db.query("INSERT INTO t VALUES (2, 'v2')")
        acknowledged.append(2)
    assert published_key(table.version() + 1) not in table.objects()
    db.query("INSERT INTO t VALUES (3, 'v3')")
    assert tuples(table.read()) == pairs([*acknowledged, 3])


def test_a_stray_file_in_the_log_does_not_take_the_place_of_a_commit(db, lake):
    table = lake.managed("t", [1])
    for version in [1, 2]:
        table.put(published_key(version), as_text([commit_info("WRITE", now_ms()), table.add(rows_of([9]))]))
    db.query("INSERT INTO t VALUES (2, 'v2')")
    assert tuples(table.read()) == pairs([1, 2])


def test_nothing_is_published_past_a_commit_that_could_not_be(db, lake, front):
    table = lake.managed("t", [1], properties={"delta.checkpointInterval": "2"})

    def refuse_first(request):
        if request.command == "PUT" and request.path.endswith(published_key(1)):
            request.refuse(HTTPStatus.FORBIDDEN)
        else:
            front.admit(request)

    with front.store.acting(refuse_first):
        db.query("INSERT INTO t VALUES (2, 'v2')")
    assert [key for key in table.objects() if key.startswith("_delta_log/0")] == [published_key(0)]
    db.query("INSERT INTO t VALUES (3, 'v3')")
    assert tuples(table.read()) == pairs([1, 2, 3])
    assert_published(table)


def test_an_older_server_takes_commits_by_the_preview_api(db, lake, front):
    table = lake.managed("t", [1], [2])

    def overtake(request):
        table.append(rows_of([4]))
        request.relay()

    with front.disturbing([refusing(HTTPStatus.NOT_FOUND)], lambda it: it.path.startswith("delta/v1/config")):
        assert everything(db) == pairs([1, 2])
    for fault, sql in [
        (losing_reply, "INSERT INTO t VALUES (3, 'v3')"),
        (overtake, "DELETE FROM t WHERE k = 1"),
    ]:
        with front.disturbing([fault], Call.is_commit):
            db.query(sql)
    assert tuples(table.read()) == everything(db) == pairs([2, 3, 4])
    assert_published(table)
    assert {it.path for it in front.calls if it.is_commit()} == {"delta/preview/commits"}


def test_a_managed_table_is_overwritten_and_cloned(db, lake):
    table = lake.managed("t", [1], [2])
    db.query("INSERT OVERWRITE t VALUES (3, 'v3'), (4, 'v4'); DELETE FROM t WHERE k = 4")
    db.query(f"CREATE TABLE copied DEEP CLONE t LOCATION '{lake.location('copied')}'; TRUNCATE TABLE t")
    assert (tuples(table.read()), lake.read("copied")) == ([], pairs([3]))


def test_a_commit_does_not_reach_a_new_table_of_the_same_name(db, lake, unity, front):
    lake.managed("t")
    successors = []

    def replace_table(request):
        unity.call("DELETE", f"tables/{lake.name('t')}")
        successors.append(lake.managed("t"))
        request.relay()

    with front.disturbing([replace_table], Call.is_commit):
        failure(db, "INSERT INTO t VALUES (1, 'v1')")
    assert successors[0].version() == 0
    assert everything(db) == []


@pytest.mark.parametrize(
    "sql",
    [
        "OPTIMIZE t",
        "VACUUM t",
        "REORG TABLE t APPLY (PURGE)",
        "RESTORE TABLE t TO VERSION AS OF 1",
        "CREATE INDEX by_k ON t (k)",
        "ALTER TABLE t ADD COLUMN n INT",
        "ALTER TABLE t SET TBLPROPERTIES ('team' = 'sales')",
    ],
)
def test_upkeep_and_new_definitions_are_left_to_the_catalog(db, lake, sql):
    table = lake.managed("t", [1], [2])
    before = table.state(), table.objects()
    with refusal("catalog", "manage"):
        db.query(sql)
    assert (table.state(), table.objects()) == before


def test_a_managed_table_is_refused_by_its_path(serving, lake, unity, front):
    table = lake.managed("t", [1])
    before, path = table.objects(), f"delta.`{table.location}`"
    keys = unity.minio.environment(front.store.address)
    with serving(f"--allow-path={unity.bucket}", environment=keys, main={"TOKEN": unity.token()}) as db:
        assert everything(db, lake.name("t")) == pairs([1])
        for sql in [f"SELECT * FROM {path}", f"INSERT INTO {path} VALUES (2, 'v2')", f"VACUUM {path}"]:
            with refusal("catalog", "manage"):
                db.query(sql)
    assert table.objects() == before


def test_a_managed_table_without_the_feature_is_only_read(db, lake, unity):
    staging = unity.call("POST", "staging-tables", name_fields(lake.name("t")))
    location, identity = staging["staging_location"], {"io.unitycatalog.tableId": staging["id"]}
    write_deltalake(location, rows_of([1]), storage_options=unity.minio.environment())
    unity.register(lake.name("t"), location, COLUMNS, table_type="MANAGED", properties=identity)
    before = unity.minio.keys(location)

    assert everything(db) == pairs([1])
    for sql in ["INSERT INTO t VALUES (2, 'v2')", "DELETE FROM t", "VACUUM t"]:
        with refusal("manage"):
            db.query(sql)
    assert unity.minio.keys(location) == before


# Credentials


def test_a_statement_outlasts_its_first_credentials(db, lake, front):
    front.credential_seconds = 4
    lake.external("t", *RANGES)
    lake.external("totals", [-1])
    first = {}

    def hold_reads(access):
        if access.step == "read":
            expiries = first.setdefault("expiries", dict(front.expiries))
            ends = [end for end in expiries.values() if end < time.time() + front.credential_seconds]
            time.sleep(max(0, max(ends) + 0.1 - time.time()))

    front.on_access = hold_reads
    db.query("INSERT INTO totals SELECT sum(k), max(v) FROM t")

    assert lake.read("totals") == [(-1, "v-1"), (sum(k for k, _ in ROWS), max(v for _, v in ROWS))]
    writes = {it.session_token for it in front.accesses if it.step in {"write", "commit"}}
    assert writes
    assert not writes & first["expiries"].keys()
    assert not [it for it in front.accesses if it.is_expired or not it.session_token]


def test_a_user_who_may_select_cannot_write(db, lake, guest):
    lake.external("t", [1])
    lake.managed("m", [1])
    lake.let_read(guest, "t", "m")
    for table in ["t", "m"]:
        # This leaves credentials for writing with the other catalog.
        db.query(f"DELETE FROM {table} WHERE k < 0")
        name = lake.name(table, "guest")
        assert everything(db, name) == pairs([1])
        for sql in [f"INSERT INTO {name} VALUES (2, 'v2')", f"DELETE FROM {name}"]:
            with refusal("denied"):
                db.query(sql)
        assert everything(db, table) == pairs([1])
    with refusal("denied"):
        db.query(f"DROP TABLE {lake.name('t', 'guest')}")


def test_what_one_catalog_has_read_is_not_served_through_another(db, lake, unity, guest):
    lake.external("t", [1, 2])
    lake.let_read(guest)
    as_guest = lake.name("t", "guest")
    assert everything(db) == everything(db) == pairs([1, 2])
    for sql in [f"SELECT * FROM {as_guest}", f"SELECT count(*) FROM t, {as_guest}", f"DESCRIBE {as_guest}"]:
        with refusal("denied"):
            db.query(sql)

    # This lets the user see the table's entry, but get no credentials.
    unity.grant(guest, lake.name("t"), "MODIFY")
    for sql in [f"SELECT * FROM {as_guest}", f"SELECT count(*) FROM {as_guest}"]:
        with refusal("denied"):
            db.query(sql)

    unity.grant(guest, lake.name("t"), "SELECT")
    assert everything(db, as_guest) == pairs([1, 2])
    unity.revoke(guest, lake.name("t"), "SELECT", "MODIFY")
    with refusal("denied"):
        everything(db, as_guest)


def test_what_a_catalog_has_read_is_not_served_by_its_path(serving, lake, unity, front):
    name = lake.external("t", [1, 2])
    [file] = lake.data_files("t")
    sources = [f"delta.`{lake.location('t')}`", f"parquet.`{lake.location('t')}/{file}`"]
    with serving(f"--allow-path={unity.bucket}", main={"TOKEN": unity.token()}) as db:
        assert everything(db, name) == pairs([1, 2])
        front.reset()
        assert everything(db, name) == pairs([1, 2])
        assert not lake.files_read("t"), "the data is not in the cache"
        front.reset()
        for source in sources:
            failure(db, f"SELECT * FROM {source}")
        assert not [it for it in front.accesses if it.session_token]


def test_no_secret_is_in_a_log_a_plan_an_error_or_a_system_table(db, lake, front, servers):
    lake.external("t", [1], [2])
    lake.external("broken", [1])
    lake.managed("m", [1])
    [file] = lake.data_files("broken")
    lake.unity.minio.files().delete_file(f"{lake.location('broken').removeprefix('s3://')}/{file}")
    join = "SELECT * FROM t JOIN m USING (k)"
    statements = [
        "INSERT INTO m SELECT * FROM t",
        f"CREATE TABLE made LOCATION '{lake.location('made')}' AS SELECT * FROM t",
        *(f"{start} {join}" for start in ["EXPLAIN", "EXPLAIN VERBOSE", "EXPLAIN ANALYZE"]),
        *(f"{start} t" for start in ["DESCRIBE DETAIL", "DESCRIBE EXTENDED", "SHOW CREATE TABLE"]),
        "DESCRIBE HISTORY m",
        "SELECT * FROM table_files('t')",
    ]
    texts = [failure(db, "SELECT * FROM broken"), failure(db, f"SELECT * FROM {lake.name('t', 'guest')}")]
    statements += [f"SELECT * FROM system.{it}" for it in ["queries", "scans", "workers", "settings"]]
    texts += [str(db.rows(sql)) for sql in statements]

    used = {it.session_token for it in front.accesses}
    assert len(used) >= 4
    assert used <= front.secrets
    assert all(logs(servers))
    assert not leaked(front.secrets, texts + logs(servers))


def test_a_token_that_the_store_repeats_is_hidden(db, lake, front, servers):
    lake.external("t", [1])

    def repeat_token(request):
        if request.command in {"GET", "HEAD"} and "uploads" not in request.path:
            front.admit(request)
        else:
            token = request.headers["x-amz-security-token"]
            request.reply(HTTPStatus.BAD_REQUEST, [], f"<Error><Token-0>{token}</Token-0></Error>".encode())

    with front.store.acting(repeat_token):
        db.query("VACUUM t")
        error = failure(db, "INSERT INTO t VALUES (2, 'v2')")
    assert "Token-0" in error
    assert not leaked(front.secrets, [error, *logs(servers)])


def test_credentials_that_fit_no_header_are_refused_and_forgotten(db, lake, front):
    lake.external("t", [1])
    keys = {"access_key_id": "id", "secret_access_key": "key", "session_token": "two\nlines"}
    with front.granting({"aws_temp_credentials": keys}), refusal("catalog main"):
        everything(db)
    assert everything(db) == pairs([1])


def test_credentials_for_azure_and_google_reach_their_stores(serving, lake, unity, front):
    """One mock stands for both stores, and the server has other keys for each."""
    azure, requests = OneLake(), []

    def store(request):
        signature = dict(parse_qsl(urlsplit(request.path).query)).get("sig")
        requests.append((request.command, signature, request.headers["Authorization"]))
        if request.path.startswith("/google"):
            request.refuse(HTTPStatus.FORBIDDEN)
        else:
            azure.policy(request)

    account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
    account |= {"disable_oauth": True, "gcs_base_url": f"http://{azure.address}"}
    google = {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account), "GOOGLE_ALLOW_HTTP": "true"}
    with (
        proxy_to(None, policy=store, address=azure.address),
        serving(environment=azure.environment() | google, main={"TOKEN": unity.token()}) as db,
    ):
        db.query(f"USE main.{lake.schema}; SET weir.retentionDurationCheck.enabled = false")
        with front.granting({"azure_user_delegation_sas": {"sas_token": "sp=rwdl&sig=signed%2Bsecret%3D"}}):
            place = "abfss://lake@account.dfs.core.windows.net/t"
            db.query(f"CREATE TABLE t LOCATION '{place}' AS SELECT 0 AS k, '' AS v")
            db.query("INSERT OVERWRITE t VALUES (1, 'v1'); VACUUM t RETAIN 0 HOURS")
            assert everything(db) == pairs([1])
        assert set(requests) == {(it, "signed+secret=", None) for it in ["GET", "HEAD", "PUT", "DELETE"]}

        requests.clear()
        unity.register(lake.name("g"), "gs://google/g", COLUMNS)
        with front.granting({"gcp_oauth_token": {"oauth_token": "bearer-secret"}}):
            error = failure(db, "SELECT * FROM g")
        assert set(requests) == {("GET", None, "Bearer bearer-secret")}
        assert not leaked(["signed%2B", "signed+", "bearer-secret"], [error, *logs(db.deployment)])


def test_a_service_principal_signs_in_and_renews_its_token(serving, lake, front):
    name = lake.external("t", [1])
    front.oauth_seconds = 3
    robot = {"CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": CLIENT_SECRET}
    with serving(main=robot, wrong=robot | {"CLIENT_SECRET": "a-wrong-secret"}) as db:
        assert everything(db, name) == pairs([1])
        time.sleep(front.oauth_seconds + 0.5)
        front.oauth_seconds = 3600
        assert everything(db, name) == pairs([1])
        front.reset()
        assert everything(db, name) == pairs([1])
        assert not [it for it in front.calls if it.path.startswith("/oidc")]

        error = failure(db, f"SELECT * FROM {lake.name('t', 'wrong')}")
        assert "catalog wrong" in error
        assert not leaked({CLIENT_SECRET, "a-wrong-secret", *front.secrets}, [error, *logs(db.deployment)])


# Faults


def test_throttled_and_failed_calls_are_made_again(db, lake, front):
    lake.external("t", [1])
    faults = [refusing(HTTPStatus.TOO_MANY_REQUESTS, 2), refusing(HTTPStatus.SERVICE_UNAVAILABLE)]
    start = time.monotonic()
    with front.disturbing(faults):
        assert everything(db) == pairs([1])
    assert time.monotonic() - start >= 2, "Retry-After was not heeded"


def test_a_throttled_commit_is_made_once(db, lake, front):
    table = lake.managed("t")
    with front.disturbing([refusing(HTTPStatus.TOO_MANY_REQUESTS, 0)] * 2, Call.is_commit):
        db.query("INSERT INTO t VALUES (1, 'v1')")
    assert (table.version(), tuples(table.read())) == (1, pairs([1]))


def test_a_catalog_that_is_down_stops_only_its_own_statements(serving, lake, unity, front):
    name = lake.external("t", [1])
    with front.down(), serving(main={"TOKEN": unity.token()}) as db:
        db.query("CREATE TABLE near AS SELECT 1 AS k")
        assert names(db, "SHOW CATALOGS") == ["main", "weir"]
        with refusal("catalog main", "Unavailable"):
            everything(db, name)
        assert everything(db, "near") == [(1,)]
        assert names(db, "SELECT table_name FROM information_schema.tables") == ["near"]
        with front.catalog.acting(front.serve):
            assert everything(db, name) == pairs([1])


def test_an_expired_or_missing_token_stops_only_its_own_catalog(serving, lake, unity, front):
    name, expired = lake.external("t", [1]), unity.token(seconds=-60)
    with serving(main={"TOKEN": unity.token()}, stale={"TOKEN": expired}, bare={}) as db:
        assert everything(db, name) == pairs([1])
        errors = []
        for catalog, header in [("stale", f"Bearer {expired}"), ("bare", None)]:
            front.reset()
            errors.append(failure(db, f"SELECT * FROM {lake.name('t', catalog)}"))
            assert all(word in errors[-1] for word in [f"catalog {catalog}", "token", "PermissionDenied"])
            assert {it.authorization for it in front.calls} == {header}
        assert everything(db, name) == pairs([1])
        objects = db.connection.adbc_get_objects(depth="db_schemas").read_all().to_pylist()
        [main] = [it["catalog_db_schemas"] for it in objects if it["catalog_name"] == "main"]
        assert lake.schema in [it["db_schema_name"] for it in main]
        assert not leaked([expired], errors + logs(db.deployment))
