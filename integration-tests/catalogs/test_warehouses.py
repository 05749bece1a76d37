"""Two warehouses as the catalogs weir and main, with the same names in both."""

import itertools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pytest

from harness.checks.refusals import refusal
from harness.clients.sessions import Session, session
from harness.network.web import fetch
from harness.servers.launch import deploy
from harness.servers.probes import flag
from harness.tables.delta_rs import lay_out, records

SERIALS = itertools.count()
OURS, THEIRS = [(1, "weir"), (2, "weir")], [(1, "main"), (3, "main")]
VACUUM_AT_ONCE = "SET weir.retentionDurationCheck.enabled = false; VACUUM {} RETAIN 0 HOURS"


def lay_out_both(root, schema):
    for catalog, rows in [("weir", OURS), ("main", THEIRS)]:
        columns = dict(zip("kv", zip(*rows, strict=True), strict=True))
        feed = {"delta.enableChangeDataFeed": "true"}
        lay_out(root / catalog / f"{schema}.db" / "t", [columns], configuration=feed)


@dataclass
class Twins(Session):
    """A session in the catalog weir, in a schema that main has too. In its SQL, `$` stands for that."""

    root: Path
    schema: str

    def query(self, sql):
        return super().query(sql.replace("$", self.schema))

    def sorted(self, sql):
        return sorted(self.rows(sql))

    def stored(self, catalog, table="t"):
        """The rows as delta-rs reads them."""
        return [tuple(it.values()) for it in records(self.root / catalog / f"{self.schema}.db" / table, "k")]

    def record(self, catalog, shelf, name):
        return json.loads((self.root / catalog / "_weir" / shelf / self.schema / f"{name}.json").read_text())


@pytest.fixture(scope="module", params=[0, 2], ids=["embedded", "cluster"])
def servers(request, binary, tmp_path_factory):
    root = tmp_path_factory.mktemp("warehouses")
    flags = [f"--catalog=main={root / 'main'}"]
    with deploy(binary, root / "weir", request.param, flags=flags, probes=True) as weir:
        yield weir, root


@pytest.fixture
def db(servers):
    (weir, root), schema = servers, f"s{next(SERIALS)}"
    lay_out_both(root, schema)
    with session(weir) as opened:
        opened.query(f"USE {schema}")
        yield Twins(weir, opened.connection, root, schema)
    assert not weir.deaths()


@pytest.fixture
def shell(binary, tmp_path):
    """Runs a script with the folder `home` as the warehouse. Each keyword names a catalog, and its folder."""
    lay_out_both(tmp_path, "s")

    def run(sql, home, **catalogs):
        flags = [f"--catalog={name}={tmp_path / folder}" for name, folder in catalogs.items()]
        command = [binary, "sql", f"--warehouse={tmp_path / home}", *flags, "--format=json", "-c", sql]
        lines = subprocess.check_output(command, text=True).splitlines()
        return sorted((tuple(json.loads(line).values()) for line in lines), key=str)

    return run


def test_tables_of_one_name_stay_apart_in_a_query(db):
    for ours in ["weir.$.t", "$.t", "t"]:
        assert db.sorted(f"SELECT * FROM {ours}, main.$.t") == [a + b for a in OURS for b in THEIRS]
        assert db.rows(f"SELECT * FROM {ours} JOIN main.$.t USING (k)") == [(1, "weir", "main")]
        matched = f"SELECT * FROM main.$.t WHERE EXISTS (SELECT 1 FROM {ours} WHERE weir.$.t.k = main.$.t.k)"
        assert db.rows(matched) == [(1, "main")]
        with refusal("main"):
            db.query(f"SELECT main.$.t.v FROM {ours}")


def test_a_merge_reads_one_catalog_and_writes_the_other(db):
    db.query("""
        MERGE INTO main.$.t USING weir.$.t ON main.$.t.k = weir.$.t.k
        WHEN MATCHED THEN UPDATE SET v = upper(weir.$.t.v) WHEN NOT MATCHED THEN INSERT *
    """)
    assert (db.stored("weir"), db.stored("main")) == (OURS, [(1, "WEIR"), (2, "weir"), (3, "main")])


def test_each_way_to_name_a_table_takes_a_catalog(db):
    for source in ["IDENTIFIER('main.$.t')", "table_changes('main.$.t', 0)", "MAIN.$.t VERSION AS OF 0"]:
        assert db.sorted(f"SELECT k, v FROM {source}") == THEIRS
    db.query("COMMENT ON COLUMN main.$.t.v IS 'theirs'")
    assert [db.rows(f"DESCRIBE {name}")[1][2] for name in ["t", "main.$.t"]] == [None, "theirs"]
    db.query("DELETE FROM main.$.t WHERE k IN (SELECT k FROM t); ALTER TABLE main.$.t RENAME TO u")
    assert (db.stored("weir"), db.stored("main", "u")) == (OURS, [(3, "main")])
    tables = "SELECT table_catalog, table_name FROM system.information_schema.tables WHERE table_schema = '$'"
    assert db.sorted(tables) == [("main", "u"), ("weir", "t")]


def test_a_driver_follows_the_catalog_of_its_session(db):
    with db.connection.cursor() as cursor:
        for catalog in ["main", "weir", "main"]:
            db.connection.adbc_current_catalog = catalog
            db.connection.adbc_current_db_schema = db.schema
            cursor.execute("SELECT v FROM t WHERE k = ?", [1])
            assert cursor.fetchall() == [(catalog,)]
        row = pa.table({"k": [9], "v": ["new"]})
        cursor.adbc_ingest("t", row, "append")
        cursor.adbc_ingest("u", row, catalog_name="weir", db_schema_name=db.schema)
    assert (db.stored("weir"), db.stored("main")) == (OURS, [*THEIRS, (9, "new")])
    assert db.stored("weir", "u") == [(9, "new")]


def test_the_console_links_to_the_table_of_each_catalog(db):
    db.query("ALTER TABLE main.$.t ADD COLUMN only_theirs INT")
    address = flag(
        db.deployment, "server" if "server" in db.deployment.processes else "coordinator", "--http"
    )
    for query, is_theirs in [("", False), ("?catalog=main", True)]:
        link = f"/tables/{db.schema}/t{query}"
        assert f'href="{link}"' in fetch(address, "/tables").text
        assert ("only_theirs" in fetch(address, link).text) == is_theirs


def test_views_and_functions_keep_the_catalog_that_they_were_made_in(db):
    definitions = """
        CREATE VIEW main.$.{0} AS SELECT * FROM t;
        CREATE FUNCTION main.$.{0}() RETURNS STRING RETURN (SELECT max(v) FROM t)
    """
    db.query(f"{definitions.format('far')}; USE main.$; {definitions.format('near')}")
    for catalog in ["main", "weir"]:
        db.query(f"USE CATALOG {catalog}")
        assert [db.sorted(f"SELECT * FROM main.$.{it}") for it in ["far", "near"]] == [OURS, THEIRS]
        assert db.rows("SELECT main.$.far(), main.$.near()") == [("weir", "main")]

    # A release that knows one catalog refuses version 2, and so cannot read the wrong table.
    for shelf in ["names", "functions"]:
        far, near = (db.record("main", shelf, it) for it in ["far", "near"])
        assert (far["version"], far["catalog"]) == (2, "weir")
        assert (near["version"], "catalog" in near) == (1, False)


def test_keys_and_renames_stay_within_a_catalog(db):
    with refusal("foreign key", "own catalog"):
        db.query("CREATE TABLE main.$.child (k BIGINT REFERENCES weir.$.t (k))")
    with refusal("another catalog"):
        db.query("ALTER TABLE t RENAME TO main.$.moved")


def test_a_shallow_clone_in_another_catalog_keeps_its_files(db):
    db.query("CREATE TABLE main.$.c SHALLOW CLONE t; ALTER TABLE main.$.c RENAME TO moved")
    for sql in ["DROP TABLE t", "ALTER TABLE t RENAME TO u"]:
        with refusal("shallow clone", "moved"):
            db.query(sql)
    db.query(f"TRUNCATE TABLE t; {VACUUM_AT_ONCE.format('t')}")
    assert db.sorted("SELECT * FROM main.$.moved") == OURS


def test_a_warehouse_that_is_served_alone_knows_the_clones_of_its_tables(shell, tmp_path):
    made = f"""
        CREATE TABLE main.s.outside LOCATION '{tmp_path / "outside"}' AS SELECT * FROM main.s.t;
        CREATE TABLE main.s.of_outside SHALLOW CLONE main.s.outside;
        CREATE TABLE s.of_t SHALLOW CLONE main.s.t
    """
    shell(made, "weir", main="main")
    for table in ["s.t", "s.outside"]:
        shell(f"TRUNCATE TABLE {table}; {VACUUM_AT_ONCE.format(table)}", "main")
    for clone in ["s.of_t", "main.s.of_outside"]:
        assert shell(f"SELECT * FROM {clone}", "weir", main="main") == THEIRS


def test_a_view_reads_its_own_warehouse_under_any_name(shell):
    shell("USE s; CREATE VIEW w AS SELECT * FROM t", "weir")
    assert shell("SELECT * FROM old.s.w", "main", old="weir") == OURS


def test_one_folder_may_be_two_catalogs(shell):
    shell("INSERT INTO twin.s.t SELECT * FROM s.t; DELETE FROM s.t WHERE k = 1", "weir", twin="weir")
    assert shell("SELECT * FROM s.t", "weir") == [(2, "weir")] * 2


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("main", "NAME=URL"),
        ("a.b=lake", "NAME=URL"),
        ("main=", "needs a URL"),
        ("WEIR=lake", "taken"),
        ("system=lake", "taken"),
        ("main=unity+http://127.0.0.1:1", "HOST/CATALOG"),
        ("main=unity+http://me:hunter2@127.0.0.1:1/main", "password"),
    ],
)
def test_a_wrong_catalog_is_refused_at_the_start(binary, tmp_path, value, words):
    command = [binary, "sql", f"--warehouse={tmp_path}", f"--catalog={value}", "-c", "SELECT 1"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr
    assert "hunter2" not in done.stderr
