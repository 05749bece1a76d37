"""A server touches only its warehouse and its `--allow-path` roots, whatever a statement or a log says.

Each test does the same to two folders with the same contents: one allowed, the other not.
"""

import itertools
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import write_deltalake
from pyarrow import parquet

from harness.clients.sessions import Session, session
from harness.servers.launch import deploy
from harness.tables.by_hand import add_action, commit
from harness.tables.log import actions

ROWS = pa.table({"n": [1, 2, 3]})
REFUSAL = "outside the warehouse.*--allow-path"
SERIALS = itertools.count()


@dataclass
class Site:
    db: Session
    warehouse: Path
    allowed: Path
    forbidden: Path

    def check(self, make_sql):
        """Calls `make_sql` with a new name and each folder. Returns the rows of the allowed statement."""
        sql = make_sql(f"t{next(SERIALS)}", self.forbidden)
        before = contents(self.forbidden)
        with pytest.raises(dbapi.Error, match=REFUSAL):
            self.db.query(sql)
        assert contents(self.forbidden) == before
        return self.db.rows(make_sql(f"t{next(SERIALS)}", self.allowed))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fill(folder):
    write_deltalake(folder / "table", ROWS)
    (folder / "empty").mkdir()
    parquet.write_table(ROWS, folder / "rows.parquet")
    (folder / "rows.csv").write_text("n\n1\n2\n3\n")
    (folder / "rows.json").write_text("".join(f"{json.dumps(row)}\n" for row in ROWS.to_pylist()))
    return folder


@pytest.fixture(scope="module")
def server(binary, tmp_path_factory):
    root = tmp_path_factory.mktemp("paths")
    (root / "warehouse").mkdir()
    with deploy(
        binary, root / "warehouse", workers=1, flags=["--allow-path", root / "data"], probes=True
    ) as weir:
        yield weir, root
        assert not weir.deaths()


@pytest.fixture
def site(server):
    (weir, root), own = server, f"case{next(SERIALS)}"
    with session(weir, {"weir.retentionDurationCheck.enabled": "false"}) as db:
        # The forbidden folder's name begins with the allowed one's.
        yield Site(db, root / "warehouse", fill(root / "data" / own), fill(root / "data2" / own))


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM delta.`{folder}/table`",
        "SELECT * FROM delta.`{folder}/table` VERSION AS OF 0",
        "SELECT * FROM read_parquet('{folder}/rows.parquet')",
        "SELECT * FROM read_csv('{folder}/*.csv')",
        "SELECT * FROM read_json('{folder}/rows.json')",
        "SELECT * FROM table_files('delta.`{folder}/table`')",
        "DESCRIBE HISTORY delta.`{folder}/table`",
        "CREATE VIEW {name} AS SELECT * FROM delta.`{folder}/table`; SELECT * FROM {name}",
        "CREATE TABLE {name} LOCATION '{folder}/table'; SELECT * FROM {name}",
        "CREATE TABLE {name} LOCATION '{folder}/new' AS SELECT 1 AS n; SELECT * FROM {name}",
        "INSERT INTO delta.`{folder}/table` VALUES (4)",
        "CREATE TABLE {name} (n LONG); COPY INTO {name} FROM '{folder}/rows.parquet' FILEFORMAT = PARQUET",
        "DELETE FROM delta.`{folder}/table`",
        "OPTIMIZE delta.`{folder}/table`",
        "VACUUM delta.`{folder}/table` RETAIN 0 HOURS",
    ],
)
def test_a_path_in_any_statement(site, sql):
    assert site.check(lambda name, folder: sql.format(name=name, folder=folder))


@pytest.mark.parametrize(
    "spelling", ["{warehouse}/{up}", "file://{warehouse}/{up}", "file://{warehouse}/{coded}"]
)
def test_a_path_that_climbs_out(site, spelling):
    def sql(_, folder):
        up = os.path.relpath(folder, site.warehouse)
        path = spelling.format(warehouse=site.warehouse, up=up, coded=up.replace("..", "%2e%2E"))
        return f"SELECT sum(n) FROM delta.`{path}/table`"

    assert site.check(sql) == [(6,)]


@pytest.mark.parametrize(
    ("place", "target", "sql"),
    [
        ("{name}", "table", "SELECT * FROM {name}"),
        ("{name}", "table", "INSERT INTO {name} VALUES (4)"),
        ("{name}", "empty", "CREATE TABLE {name} AS SELECT 1 AS n; SELECT * FROM {name}"),
        ("{name}/_delta_log", "table/_delta_log", "DESCRIBE HISTORY {name}"),
        ("{name}.db", ".", "SELECT * FROM {name}.`table`"),
        ("{name}.db", ".", "CREATE TABLE {name}.t AS SELECT 1 AS n; SELECT * FROM {name}.t"),
        ("{name}.db", ".", "DROP TABLE {name}.`table`; SELECT 1"),
        ("{name}", ".", "SELECT * FROM read_csv('{warehouse}/{name}/rows.csv')"),
        ("{name}/rows.csv", "rows.csv", "SELECT * FROM read_csv('{warehouse}/{name}/*.csv')"),
        ("{name}/rows.parquet", "rows.parquet", "SELECT * FROM read_parquet('{warehouse}/{name}')"),
    ],
)
def test_a_symbolic_link_in_the_warehouse(site, place, target, sql):
    def linked(name, folder):
        link(site.warehouse / place.format(name=name), folder / target)
        return sql.format(name=name, warehouse=site.warehouse)

    assert site.check(linked)


def test_a_partition_folder_that_is_a_symbolic_link(site):
    table, before = site.warehouse / "parted", contents(site.forbidden)
    site.db.query("CREATE TABLE parted (n INT, p INT) PARTITIONED BY (p)")
    (table / "inner").mkdir()
    link(table / "p=1", site.forbidden / "empty")
    link(table / "p=2", table / "inner")
    with pytest.raises(dbapi.Error, match="outside"):
        site.db.query("INSERT INTO parted VALUES (5, 1)")
    assert contents(site.forbidden) == before
    assert site.db.rows("INSERT INTO parted VALUES (6, 2); SELECT n FROM parted") == [(6,)]


@pytest.mark.parametrize("spelling", ["url", "relative", "link"])
@pytest.mark.parametrize("change", ["", "OPTIMIZE {name};", "UPDATE {name} SET n = 4 - n WHERE n > 0;"])
def test_a_data_file_that_a_log_names(site, spelling, change):
    def sql(name, folder):
        table, file = site.warehouse / name, folder / "rows.parquet"
        write_deltalake(table, ROWS)
        paths = {
            "url": file.as_uri(),
            "relative": os.path.relpath(file, table),
            "link": link(table / "linked.parquet", file).name,
        }
        commit(table, {"add": add_action(paths[spelling], file.stat().st_size)})
        return change.format(name=name) + (
            f"SELECT sum(n) FROM {name}" if folder == site.allowed or not change else ""
        )

    assert site.check(sql) == [(12,)]


def test_a_deletion_vector_that_a_log_names(site):
    def sql(name, folder):
        table = site.warehouse / name
        enabled = "TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')"
        site.db.query(f"CREATE TABLE {name} {enabled} AS SELECT * FROM VALUES (1), (2), (3) AS v(n)")
        site.db.query(f"DELETE FROM {name} WHERE n = 2")
        [vector], [add] = table.rglob("*.bin"), actions(table, "add")
        moved = vector.rename(folder / vector.name)
        elsewhere = add["deletionVector"] | {"storageType": "p", "pathOrInlineDv": moved.as_uri()}
        commit(table, {"remove": add}, {"add": add | {"deletionVector": elsewhere}})
        return f"SELECT sum(n) FROM {name}"

    assert site.check(sql) == [(4,)]


def test_a_name_or_a_partition_value_leads_nowhere_else(site):
    before, up = contents(site.forbidden), os.path.relpath(site.forbidden, site.warehouse)
    for sql in [
        f"CREATE TABLE `{up}/new` AS SELECT 1 AS n",
        f"CREATE VIEW `../../{up}/new` AS SELECT 1 AS n",
        f"CREATE SCHEMA `{up}/new`",
        f"SELECT * FROM `{up}/table`",
        f"SELECT * FROM `{up}`.`table`",
        f"DROP TABLE `{up}/table`",
    ]:
        with pytest.raises(dbapi.Error, match=r"INVALID_ARGUMENT|NOT_IMPLEMENTED"):
            site.db.query(sql)
    site.db.query(f"CREATE TABLE climber PARTITIONED BY (p) AS SELECT 1 AS n, '/../../{up}' AS p")
    assert site.db.value("SELECT p FROM climber") == f"/../../{up}"
    assert contents(site.forbidden) == before


def test_vacuum_and_drop_delete_nothing_outside_their_table(site):
    table, before = site.warehouse / "swept", contents(site.allowed)
    write_deltalake(table, ROWS)
    (table / "stray.parquet").write_bytes(b"stray")
    link(table / "folder", site.allowed)
    link(table / "file.parquet", site.allowed / "rows.parquet")
    outside = add_action((site.allowed / "rows.parquet").as_uri(), 1)
    commit(table, {"add": outside})
    commit(table, {"remove": outside | {"deletionTimestamp": 1}})

    site.db.query("VACUUM swept RETAIN 0 HOURS")
    assert not (table / "stray.parquet").exists()
    site.db.query("DROP TABLE swept")
    assert not table.exists()
    assert contents(site.allowed) == before


def test_the_shell_on_a_warehouse_has_no_such_limit(binary, site):
    sql = f"SELECT sum(n) FROM delta.`{site.forbidden}/table`"
    command = [binary, "sql", "--warehouse", site.warehouse, "--format", "csv", "-c", sql]
    assert subprocess.check_output(command, text=True).split()[-1] == "6"


def test_prefixes_and_buckets(binary, minio):
    bucket, other = minio.new_bucket(), minio.new_bucket()
    allowed, forbidden = [f"{bucket}/lake/t", f"{other}/data/t"], [f"{bucket}/lake2/t", f"{other}/lake/t"]
    for url in allowed + forbidden:
        write_deltalake(url, ROWS, storage_options=minio.environment())
    flags = ["--allow-path", f"{other}/data"]
    with (
        deploy(binary, f"{bucket}/lake", flags=flags, environment=minio.environment(), probes=True) as weir,
        session(weir) as db,
    ):
        for url in allowed:
            assert db.value(f"SELECT sum(n) FROM delta.`{url}`") == 6
        for url in [*forbidden, f"{bucket}/lake/../lake2/t"]:
            with pytest.raises(dbapi.Error, match=REFUSAL):
                db.query(f"SELECT sum(n) FROM delta.`{url}`")
