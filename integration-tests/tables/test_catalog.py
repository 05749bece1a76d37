"""Schemas, views and external tables, and what two coordinators on one warehouse see of them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from adbc_driver_flightsql import dbapi

from harness.checks.duck import read_back
from harness.checks.refusals import refusal
from harness.clients.sessions import Db, Session
from harness.servers.launch import deploy
from harness.tables.delta_rs import lay_out
from harness.tables.folders import all_files


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("catalog")


@pytest.fixture(scope="module")
def coordinators(binary, root):
    flags = ["--allow-path", root / "outside"]
    with (
        deploy(binary, root / "warehouse", flags=flags) as one,
        deploy(binary, root / "warehouse", flags=flags) as two,
    ):
        yield one, two


@pytest.fixture
def pair(coordinators, root):
    """A session on each of two coordinators. Their warehouse is empty."""
    for folder in [root / "warehouse", root / "outside"]:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    one, two = coordinators
    with one.connect() as first, two.connect() as second:
        yield Db(one, first, "default", root / "warehouse"), Db(two, second, "default", root / "warehouse")


@pytest.fixture
def weir(pair):
    return pair[0]


def tables(db, clause=""):
    return db.query(f"SHOW TABLES {clause}")["tableName"].to_pylist()


def schemas(db):
    return [name for (name,) in db.rows("SHOW SCHEMAS")]


def test_folders_are_tables_and_schemas_with_no_registration(weir):
    assert (schemas(weir), tables(weir)) == (["default"], [])
    for key, path in enumerate(["Orders", "spark.db/Orders", "fabric/Orders"]):
        lay_out(weir.folder / path, [{"k": [key]}])
    (weir.folder / "notes").mkdir()
    (weir.folder / "notes/a.txt").write_text("no table")
    before = all_files(weir.folder)
    assert (schemas(weir), tables(weir)) == (["default", "fabric", "spark"], ["Orders"])
    names = ["orders", "SPARK.orders", "weir.fabric.ORDERS", "weir.default.`Orders`"]
    assert [weir.value(f"SELECT k FROM {name}") for name in names] == [0, 1, 2, 0]
    assert all_files(weir.folder) == before


def test_folders_that_differ_only_in_case_stay_apart(weir):
    for key, name in enumerate(["Twin", "twin"]):
        lay_out(weir.folder / name, [{"k": [key]}])
    for _ in range(2):
        assert [weir.value(f"SELECT k FROM {name}") for name in ["Twin", "twin"]] == [0, 1]
        assert len(tables(weir)) == 1


def test_a_new_table_goes_into_the_folder_of_its_schema(weir):
    lay_out(weir.folder / "fabric/old", [{"k": [1]}])
    weir.query("CREATE SCHEMA Sales")
    for schema, folder in [("sales", "Sales.db"), ("fabric", "fabric")]:
        weir.query(f"CREATE TABLE {schema}.New AS SELECT 1 AS k")
        assert read_back(weir.folder / folder / "New") == {(1,): 1}


def test_use_lasts_for_its_session_alone(weir):
    weir.query(
        "CREATE SCHEMA a; CREATE TABLE a.t AS SELECT 'a' AS s; CREATE TABLE t AS SELECT 'default' AS s"
    )
    weir.query("USE a")
    with refusal("schema", "nowhere", "not found"):
        weir.query("USE nowhere")
    assert weir.value("SELECT s FROM t") == "a"
    with weir.deployment.connect() as connection:
        assert Session(weir.deployment, connection).value("SELECT s FROM t") == "default"


def test_a_schema_with_tables_is_dropped_only_with_cascade(weir):
    weir.query("CREATE SCHEMA a; CREATE TABLE a.t (k INT); CREATE VIEW a.v AS SELECT 1 AS k")
    with refusal("already exists"):
        weir.query("CREATE SCHEMA A")
    weir.query("CREATE SCHEMA IF NOT EXISTS a")
    with refusal("CASCADE"):
        weir.query("DROP SCHEMA a")
    assert tables(weir, "IN a") == ["t", "v"]
    weir.query("DROP SCHEMA a CASCADE; DROP SCHEMA IF EXISTS a")
    assert schemas(weir) == ["default"]
    assert not all_files(weir.folder)


def test_a_view_follows_its_tables_and_keeps_its_schema(pair):
    one, two = pair
    one.query("CREATE SCHEMA a; USE a; CREATE TABLE t AS SELECT 1 AS k")
    one.query("CREATE VIEW default.Doubled (Twice) AS SELECT k * 2 FROM t")
    two.query("CREATE TABLE t AS SELECT 100 AS k; INSERT INTO a.t VALUES (2)")
    assert two.query("SELECT * FROM doubled ORDER BY 1").to_pydict() == {"Twice": [2, 4]}
    two.query("CREATE OR REPLACE VIEW doubled AS SELECT k FROM t")
    assert one.rows("SELECT * FROM default.doubled") == [(100,)]
    two.query("DROP VIEW doubled")
    with refusal("doubled", "not found"):
        one.query("SELECT * FROM default.doubled")


def test_a_temporary_view_hides_a_table_from_its_session_alone(pair):
    one = pair[0]
    one.query("CREATE TABLE t AS SELECT 1 AS k; CREATE TEMPORARY VIEW t AS SELECT 2 AS k")
    assert [db.value("SELECT k FROM t") for db in pair] == [2, 1]
    one.query("DROP VIEW t")
    assert one.value("SELECT k FROM t") == 1


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("CREATE TABLE v (k INT)", "already exists"),
        ("CREATE OR REPLACE VIEW t AS SELECT 1", "already exists"),
        ("CREATE VIEW w AS SELECT nothing FROM t", "nothing"),
        ("DROP TABLE v", "DROP VIEW"),
        ("DROP VIEW t", "DROP TABLE"),
        ("INSERT INTO v VALUES (1)", "is a view"),
        ("DROP SCHEMA default CASCADE", "cannot be dropped"),
        ("CREATE TABLE nowhere.t (k INT)", "nowhere"),
        ("CREATE TABLE `../t` (k INT)", "cannot be a name"),
        ("CREATE TABLE _weir (k INT)", "cannot be a name"),
        ("SELECT * FROM other.default.t", "other"),
    ],
)
def test_a_mistake_about_a_name_changes_nothing(weir, sql, words):
    weir.query("CREATE TABLE t (k INT); CREATE VIEW v AS SELECT k FROM t")
    before = all_files(weir.folder.parent)
    with refusal(words):
        weir.query(sql)
    assert all_files(weir.folder.parent) == before


def test_drop_deletes_the_data_of_a_warehouse_table_and_never_of_an_external_one(pair, root):
    one, two = pair
    old, new = lay_out(root / "outside/old", [{"k": [1]}]), root / "outside/new"
    one.query(f"CREATE TABLE old USING DELTA LOCATION '{old}'")
    one.query(f"CREATE TABLE new LOCATION '{new}' AS SELECT 2 AS k; CREATE TABLE own AS SELECT 3 AS k")
    two.query("INSERT INTO old SELECT k FROM new")
    assert tables(two) == ["new", "old", "own"]
    two.query("DROP TABLE old; DROP TABLE new; DROP TABLE own; DROP TABLE IF EXISTS own")
    assert tables(one) == []
    assert not all_files(one.folder)
    assert (read_back(old), read_back(new)) == ({(1,): 1, (2,): 1}, {(2,): 1})


def test_dropping_a_second_name_for_a_warehouse_table_keeps_the_data(weir):
    weir.query(f"CREATE TABLE t AS SELECT 1 AS k; CREATE TABLE alias LOCATION '{weir.folder}/t'")
    with refusal("external table", "alias"):
        weir.query("DROP TABLE t")
    weir.query("DROP TABLE alias")
    assert weir.value("SELECT k FROM t") == 1


def test_added_columns_are_null_in_old_rows(pair):
    one, two = pair
    one.query("CREATE TABLE t AS SELECT 1 AS k")
    assert two.rows("SELECT * FROM t") == [(1,)]
    one.query("ALTER TABLE t ADD COLUMNS (Note STRING COMMENT 'free text', at TIMESTAMP_NTZ)")
    two.query("INSERT INTO t (k, note) VALUES (2, 'new')")
    assert read_back(one.folder / "t") == {(1, None, None): 1, (2, "new", None): 1}
    assert two.rows("DESCRIBE t")[1:] == [("Note", "string", "free text"), ("at", "timestamp_ntz", None)]
    with refusal("two columns", "NOTE"):
        one.query("ALTER TABLE t ADD COLUMNS (NOTE INT)")


def test_a_table_that_one_coordinator_remakes_is_new_to_the_other(pair):
    one, two = pair
    for value in range(3):
        one.query(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {value} AS k")
        assert two.value("SELECT k FROM t") == value
    one.query("DROP TABLE t; CREATE VIEW t AS SELECT 9 AS k")
    assert two.value("SELECT k FROM t") == 9


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_of_two_coordinators_that_create_one_name_one_wins(pair, kind):
    def create(at, name):
        try:
            pair[at].query(f"CREATE {kind} {name} AS SELECT {at} AS k")
        except dbapi.Error as error:
            assert "already exists" in str(error)
            return []
        return [(at,)]

    with ThreadPoolExecutor(2) as threads:
        for name in ["a", "b", "c", "d"]:
            first, second = threads.map(create, [0, 1], [name] * 2)
            assert [db.rows(f"SELECT k FROM {name}") for db in pair] == [first + second] * 2


def test_show_and_information_schema_describe_the_catalog(weir):
    weir.query(
        "CREATE SCHEMA a; CREATE TABLE a.Sales (ID LONG NOT NULL, price DECIMAL(9,2));"
        "CREATE TABLE a.stock (k INT); CREATE VIEW a.ids AS SELECT ID FROM a.sales"
    )
    assert tables(weir, "IN a LIKE 's*'") == ["Sales", "stock"]
    assert weir.query("SHOW VIEWS IN a")["viewName"].to_pylist() == ["ids"]
    assert weir.rows("SELECT * FROM information_schema.schemata ORDER BY 2") == [
        ("weir", "a"),
        ("weir", "default"),
    ]
    assert weir.rows("SELECT table_name, table_type FROM information_schema.tables ORDER BY 1") == [
        ("Sales", "BASE TABLE"),
        ("ids", "VIEW"),
        ("stock", "BASE TABLE"),
    ]
    assert weir.value("SELECT view_definition FROM information_schema.views") == "SELECT ID FROM a.sales"
    assert weir.rows(
        "SELECT column_name, ordinal_position, is_nullable, data_type FROM information_schema.columns "
        "WHERE table_name = 'Sales' ORDER BY 2"
    ) == [("ID", 1, "NO", "bigint"), ("price", 2, "YES", "decimal(9,2)")]


def test_what_is_broken_does_not_break_the_listing_and_can_be_dropped(weir, root):
    gone = lay_out(root / "outside/gone", [{"k": [1]}])
    weir.query(
        f"CREATE TABLE good (k INT); CREATE TABLE garbled (k INT); CREATE TABLE gone LOCATION '{gone}';"
        "CREATE VIEW orphan AS SELECT k FROM gone"
    )
    (weir.folder / f"garbled/_delta_log/{1:020}.json").write_text("{")
    (weir.folder / "_weir/names/default/torn.json").write_text("{")
    shutil.rmtree(gone)
    names = ["garbled", "gone", "good", "orphan"]
    assert tables(weir) == names
    assert weir.rows("SELECT table_name FROM information_schema.columns") == [("good",)]
    [catalog] = weir.connection.adbc_get_objects().read_all().to_pylist()
    assert [it["table_name"] for it in catalog["catalog_db_schemas"][0]["db_schema_tables"]] == names
    with refusal("garbled", "version 1"):
        weir.query("SELECT * FROM garbled")
    weir.query("DROP TABLE garbled; DROP TABLE gone; DROP VIEW orphan")
    assert tables(weir) == ["good"]


def test_a_record_of_a_newer_format_is_refused(weir):
    weir.query("CREATE VIEW v AS SELECT 1 AS k")
    [file] = all_files(weir.folder / "_weir")
    record = json.loads(file.read_text())
    file.write_text(json.dumps(record | {"version": 3}))
    with refusal("format version", "newer"):
        weir.query("SELECT * FROM v")
