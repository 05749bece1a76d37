"""Grants. Each way to a table's data is tried without its privilege, with it, and after a REVOKE."""

import itertools
import json
import re
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from deltalake import write_deltalake

from harness.checks.refusals import refusal
from harness.clients.sessions import Session, signed_in
from harness.network.web import fetch
from harness.servers.credentials import USERS, basic, password_of, users_file
from harness.servers.launch import deploy
from harness.servers.probes import flag
from harness.tables.delta_rs import live_files, records
from harness.tables.folders import all_files
from harness.waiting import eventually

SERIALS = itertools.count()
GUESTS = [{"name": it, "role": "restricted", "password": f"password of {it}"} for it in ["guest", "other"]]
LATEST = "SELECT query_id FROM system.queries WHERE sql = 'EXPLAIN ANALYZE FROM part'"
DENIED = "UNAUTHORIZED"
PAY = {"id": [1, 2, 3], "name": ["ada", "ben", "cyd"], "salary": [10, 20, 30]}


@dataclass
class Office:
    """A schema with the table `pay`, and sessions in it."""

    admin: Session
    guest: Session
    schema: str
    table: Path
    file: Path

    def fill(self, sql):
        return sql.format(schema=self.schema, table=self.table, file=self.file, lake=self.table.parents[1])

    def is_denied(self, sql):
        before = all_files(self.table.parent)
        with refusal(DENIED):
            self.guest.query(self.fill(sql))
        assert all_files(self.table.parent) == before

    @contextmanager
    def granted(self, what, user="guest"):
        self.admin.query(self.fill(f"GRANT {what} TO {user}"))
        yield
        self.admin.query(self.fill(f"REVOKE {what} FROM {user}"))

    @contextmanager
    def session_of(self, name):
        with signed_in(self.admin.deployment, password_of(name)) as db:
            db.query(f"USE {self.schema}")
            yield db


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    (folder / "_in").mkdir()
    (folder / "_in" / "note.txt").write_text("In no table")
    return folder


@pytest.fixture(scope="module")
def annex(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annex")
    write_deltalake(folder / "pay", pa.table(PAY))
    return folder


@pytest.fixture(scope="module")
def flags(annex, tmp_path_factory):
    return [
        "--users",
        users_file(tmp_path_factory.mktemp("users"), USERS + GUESTS),
        f"--catalog=annex={annex}",
    ]


@pytest.fixture(scope="module")
def weir(binary, lake, flags):
    with deploy(binary, lake, flags=flags, probes=True) as weir:
        yield weir
        assert not weir.deaths()


@pytest.fixture
def office(weir, lake):
    schema = f"office{next(SERIALS)}x"
    table = lake / f"{schema}.db" / "pay"
    write_deltalake(table, pa.table(PAY), configuration={"delta.enableChangeDataFeed": "true"})
    with signed_in(weir, password_of("admin")) as admin, signed_in(weir, password_of("guest")) as guest:
        admin.query(f"USE {schema}")
        guest.query(f"USE {schema}")
        yield Office(admin, guest, schema, table, *live_files(table))
        admin.query(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM pay",
        "SELECT * FROM WEIR.{schema}.`PAY`",
        "SELECT * FROM IDENTIFIER('pa' || 'y')",
        "SELECT 1 WHERE EXISTS (SELECT 1 FROM pay)",
        "SELECT * FROM delta.`{table}`",
        "SELECT * FROM delta.`{table}/../pay/`",
        "SELECT * FROM parquet.`{file}`",
        "SELECT * FROM read_files('{table}/*.parquet')",
        "SELECT * FROM read_json('{table}/_delta_log/00000000000000000000.json')",
        "SELECT * FROM pay VERSION AS OF 0",
        "SELECT * FROM pay@v0",
        "SELECT * FROM table_changes('pay', 0)",
        "SELECT * FROM table_files('pay')",
        "EXPLAIN SELECT * FROM pay",
        "DESCRIBE pay",
        "DESCRIBE DETAIL pay",
        "DESCRIBE HISTORY pay",
        "DESCRIBE QUERY SELECT * FROM pay",
        "SHOW CREATE TABLE pay",
        "SHOW COLUMNS IN pay",
        "SHOW TBLPROPERTIES pay",
        "SHOW INDEXES ON pay",
        "SHOW ADVICE FOR pay",
        "CREATE OR REPLACE TEMPORARY VIEW mine AS SELECT * FROM pay; SELECT * FROM mine",
        "CREATE OR REPLACE TEMPORARY FUNCTION top() RETURN SELECT max(salary) FROM pay; SELECT top()",
        "DECLARE OR REPLACE VARIABLE most BIGINT; SET VAR most = (SELECT max(salary) FROM pay)",
    ],
)
def test_each_way_to_read_needs_select(office, sql):
    office.is_denied(sql)
    with office.granted("MODIFY ON TABLE pay"), office.granted("SELECT ON TABLE pay", "other"):
        office.is_denied(sql)
    with office.granted("SELECT ON TABLE pay"):
        office.guest.query(office.fill(sql))
    office.is_denied(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE pay SET salary = 0",
        "DELETE FROM delta.`{table}` WHERE id = 1",
        "MERGE INTO pay USING (SELECT 1 AS id) s ON pay.id = s.id WHEN MATCHED THEN DELETE",
        "INSERT INTO pay SELECT * FROM pay",
        "INSERT OVERWRITE pay VALUES (4, 'dan', 40)",
        "INSERT INTO pay REPLACE WHERE id = 1 VALUES (1, 'dan', 40)",
        "INSERT WITH SCHEMA EVOLUTION INTO pay BY NAME SELECT 4 AS id, 1 AS bonus",
        "EXPLAIN ANALYZE DELETE FROM pay",
        "TRUNCATE TABLE pay",
        "COPY INTO pay FROM '{file}' FILEFORMAT = PARQUET",
        "ALTER TABLE pay ADD CONSTRAINT paid CHECK (salary > 0)",
        "COMMENT ON TABLE pay IS 'Monthly'",
        "CREATE INDEX by_id ON pay (id)",
        "OPTIMIZE pay",
        "VACUUM pay",
        "RESTORE pay TO VERSION AS OF 0",
    ],
)
def test_each_change_needs_select_and_modify(office, sql):
    for alone in ["SELECT", "MODIFY"]:
        with office.granted(f"{alone} ON pay"):
            office.is_denied(sql)
    with office.granted("SELECT, MODIFY ON pay"):
        office.guest.query(office.fill(sql))


def test_adding_rows_needs_modify_alone(office):
    row = pa.table({"id": [4], "name": ["dan"], "salary": [40]})
    with office.guest.connection.cursor() as cursor:
        for add in [
            lambda: office.guest.query("INSERT INTO pay VALUES (4, 'dan', 40)"),
            lambda: cursor.executemany("INSERT INTO pay VALUES (?, ?, ?)", [(4, "dan", 40), (4, "dan", 40)]),
            lambda: cursor.adbc_ingest("pay", row, mode="append"),
        ]:
            with office.granted("SELECT ON pay"), refusal(DENIED):
                add()
            with office.granted("MODIFY ON pay"):
                add()
        with office.granted("SELECT, MODIFY ON pay"), refusal(DENIED):
            cursor.adbc_ingest("pay", row, mode="replace")
    assert [row["id"] for row in records(office.table, "id")] == [1, 2, 3, 4, 4, 4, 4]


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE made AS SELECT 1 AS n",
        "CREATE OR REPLACE TABLE pay (n INT)",
        "CREATE VIEW made AS SELECT 1 AS n",
        "ALTER TABLE pay RENAME TO made",
        "DROP TABLE pay",
        "DROP SCHEMA {schema} CASCADE",
    ],
)
def test_making_and_dropping_need_all_privileges(office, sql):
    office.admin.query(f"GRANT SELECT, MODIFY ON SCHEMA {office.schema} TO guest")
    office.is_denied(sql)
    office.admin.query(f"GRANT ALL PRIVILEGES ON SCHEMA {office.schema} TO guest")
    office.guest.query(office.fill(sql))


@pytest.mark.parametrize(
    "how", ["SHALLOW CLONE pay", "DEEP CLONE delta.`{table}`", "LIKE pay", "AS FROM pay"]
)
def test_a_copy_needs_select_on_its_source(office, how):
    own = f"own_{office.schema}"
    office.admin.query(f"CREATE SCHEMA {own}; GRANT ALL PRIVILEGES ON SCHEMA {own} TO guest")
    office.is_denied(f"CREATE TABLE {own}.copy {how}")
    with office.granted("SELECT ON pay"):
        office.guest.query(office.fill(f"CREATE TABLE {own}.copy {how}"))
        assert office.guest.value(f"SELECT count(*) FROM {own}.copy") == (0 if "LIKE" in how else 3)
    office.guest.query(f"DROP SCHEMA {own} CASCADE")


@pytest.mark.parametrize(
    "sql",
    [
        "COPY pay TO '{lake}/_out/{schema}.csv'",
        "INSERT OVERWRITE DIRECTORY '{lake}/_out/{schema}' USING JSON SELECT 1 AS n",
        "CREATE TABLE linked LOCATION '{table}'",
        "CREATE TABLE delta.`{lake}/_out/table_{schema}` AS SELECT 1 AS n",
        "SELECT * FROM read_text('{lake}/_in/note.txt')",
        "CREATE FUNCTION one() RETURN 1",
        "DROP TABLE pay FORCE",
    ],
)
def test_no_grant_allows_what_only_the_role_write_does(office, sql):
    with office.granted("ALL PRIVILEGES ON CATALOG weir"):
        office.is_denied(sql)
    with office.session_of("writer") as writer:
        writer.query(office.fill(sql))


def test_a_path_leads_from_a_granted_table_to_no_other(office):
    beside = office.table.with_name("pay2")
    write_deltalake(beside, pa.table(PAY))
    (office.table / "link").symlink_to(beside)
    [file] = live_files(beside)
    with office.granted("SELECT ON pay"):
        for path in ["{table}2/*.parquet", "{table}*/*.parquet", "{table}/../pay2", "{table}/link"]:
            office.is_denied(f"SELECT * FROM read_parquet('{path}')")
        office.is_denied(f"SELECT * FROM read_parquet('{{table}}/link/{file.name}')")
        office.is_denied("SELECT * FROM delta.`{table}/link`")
    (office.table / "link").unlink()


@pytest.mark.parametrize("on", ["TABLE annex.default.pay", "SCHEMA annex.default", "CATALOG annex"])
def test_a_grant_covers_what_lies_within_its_object_and_nothing_else(office, on):
    with office.granted(f"SELECT ON {on}"):
        assert office.guest.value("SELECT sum(salary) FROM annex.default.pay") == 60
        office.is_denied("SELECT * FROM pay")
    office.is_denied("SELECT * FROM annex.default.pay")


def test_a_missing_table_is_refused_like_one_that_is_there(office):
    def message(name):
        with pytest.raises(dbapi.Error) as caught:
            office.guest.query(f"SELECT * FROM {name}")
        return str(caught.value).replace(name, "")

    assert message("pay") == message("gap")


def test_lists_and_metadata_calls_show_only_what_is_granted(office):
    def lists():
        tables = ["tables", "columns"]
        statements = [
            "SHOW TABLES",
            "SHOW TABLE EXTENDED LIKE '*'",
            *(f"FROM information_schema.{it}" for it in tables),
        ]
        objects = office.guest.connection.adbc_get_objects().read_all().to_pylist()
        return ["pay" in str(it) for it in [objects, *map(office.guest.rows, statements)]]

    def sees_schema():
        return [
            office.schema in str(office.guest.rows(it))
            for it in ["SHOW SCHEMAS", "FROM information_schema.schemata"]
        ]

    assert not any(lists() + sees_schema())
    assert office.guest.rows("SHOW CATALOGS") == [("weir",)]
    with refusal("NOT_FOUND"):
        office.guest.connection.adbc_get_table_schema("pay", db_schema_filter=office.schema)
    with office.granted("SELECT ON pay"):
        assert all(lists() + sees_schema())
        assert office.guest.connection.adbc_get_table_schema("pay", db_schema_filter=office.schema).names == [
            *PAY
        ]


def test_the_console_shows_only_what_is_granted(office, weir):
    address, headers = flag(weir, "server", "--http"), {"authorization": basic(**password_of("guest"))}

    def shown():
        form = urlencode({"sql": f"SELECT upper(name) FROM {office.schema}.pay"})
        posted = headers | {"content-type": "application/x-www-form-urlencoded"}
        run = fetch(address, "/", posted, form).headers["location"]
        outcome = eventually(
            lambda: re.search("ADA|lacks SELECT", fetch(address, run, headers).text), "the run"
        )
        pages = [fetch(address, f"/{it}/{office.schema}/pay", headers).text for it in ["tables", "outline"]]
        lists = [fetch(address, it, headers).text for it in ["/tables", "/outline"]]
        return [outcome[0] == "ADA", *("salary" in it for it in pages), *("/pay" in it for it in lists)]

    assert not any(shown())
    with office.granted("SELECT ON pay"):
        assert all(shown())


def test_a_prepared_statement_does_not_outlive_its_grant(office):
    with office.guest.connection.cursor() as cursor:
        with office.granted("SELECT ON pay"):
            cursor.execute("SELECT sum(salary) FROM pay")
            assert cursor.fetchall() == [(60,)]
        with refusal(DENIED):
            cursor.execute("SELECT sum(salary) FROM pay")


def test_a_view_runs_with_its_owners_rights(office):
    office.admin.query("CREATE VIEW names AS SELECT name FROM pay WHERE id < 3")
    office.is_denied("SELECT * FROM names")
    with office.granted("SELECT ON VIEW names"):
        assert sorted(office.guest.rows("SELECT * FROM names")) == [("ada",), ("ben",)]
        office.is_denied("SELECT * FROM names, pay")


def test_a_restricted_owner_lends_only_what_they_still_have(office):
    with office.session_of("other") as other:
        office.admin.query(
            "CREATE VIEW lent AS SELECT 0 AS n; GRANT ALL ON lent TO other; GRANT SELECT ON lent TO guest"
        )
        with refusal(DENIED):
            other.query("ALTER VIEW lent AS SELECT sum(salary) AS n FROM pay")
        with office.granted("SELECT ON pay", "other"):
            other.query("ALTER VIEW lent AS SELECT sum(salary) AS n FROM pay")
            assert office.guest.value("SELECT n FROM lent") == 60
    office.is_denied("SELECT n FROM lent")


@pytest.mark.parametrize(
    "hiding",
    [
        "SELECT * FROM pay WHERE sqrt(id) < 1.5",
        "SELECT pay.* FROM pay JOIN range(3) r ON r.id = pay.salary % 100 DIV 10",
        "SELECT * FROM pay WHERE id IN (SELECT id FROM pay WHERE salary < 30)",
    ],
)
@pytest.mark.parametrize(
    "probe",
    [
        "SELECT count(*) FROM part WHERE CAST(if(name = 'cyd', name, '1') AS INT) = 1",
        "SELECT count(*) FROM part JOIN range(1, 2) r ON CAST(if(name = 'cyd', name, '1') AS INT) = r.id",
        "SELECT sum(CAST(if(name = 'cyd', name, '1') AS INT)) FROM part",
    ],
)
def test_no_error_tells_of_a_row_that_a_view_hides(office, hiding, probe):
    office.admin.query(f"CREATE VIEW part AS {hiding}; GRANT SELECT ON part TO guest")
    assert office.guest.value(probe) == 2


def test_a_filter_on_a_view_still_skips_files(office):
    write_deltalake(office.table, pa.table({"id": [4], "name": ["dan"], "salary": [40]}), mode="append")
    office.admin.query(
        "CREATE VIEW part AS SELECT * FROM pay WHERE salary > 10; GRANT SELECT ON part TO guest"
    )
    office.guest.query("SET weir.deltaTableFilesThreshold = 0")
    for sql in ["FROM part WHERE id = 4", "FROM part JOIN (SELECT id FROM range(4, 5)) USING (id)"]:
        assert office.guest.value(f"SELECT name {sql}") == "dan"
        last = f"SELECT files_read FROM system.queries WHERE sql = 'SELECT name {sql}'"
        assert (office.admin.value(last), office.guest.value(last)) == (1, 0)


@pytest.mark.parametrize(
    "hiding",
    [
        "JOIN (VALUES (1), (2)) shown(id) USING (id)",
        "WHERE id IN (SELECT id FROM range(3))",
        "WHERE NOT EXISTS (SELECT 1 FROM range(3, 9) r WHERE r.id = pay.id)",
    ],
)
def test_no_filter_takes_what_can_fail_to_hidden_rows(office, hiding):
    computed = "CAST(if(id = 3, name, '1') AS INT)"
    office.admin.query(f"CREATE VIEW part AS SELECT name, {computed} AS n FROM pay {hiding}")
    office.admin.query("GRANT SELECT ON part TO guest")
    assert office.guest.value("SELECT count(*) FROM part WHERE n = 1") == 2
    trap = f"CASE WHEN name = 'cyd' THEN name LIKE '%{'_' * 20_000}x_' ELSE false END"
    assert office.guest.value(f"SELECT count(*) FROM part WHERE {trap}") == 0


def test_plans_counts_and_errors_tell_nothing_of_what_a_view_hides(office):
    office.admin.query("CREATE VIEW part AS SELECT id FROM pay WHERE id < 3; GRANT SELECT ON part TO guest")
    office.admin.query("CREATE VIEW faulty AS SELECT id FROM pay WHERE CAST(name AS INT) > 0")
    office.admin.query("GRANT SELECT ON faulty TO guest")
    for db, is_told in [(office.guest, False), (office.admin, True)]:
        assert ("rows_kept" in str(db.rows("EXPLAIN ANALYZE FROM part"))) == is_told
        assert (
            bool(
                db.rows(f"SELECT * FROM system.scans WHERE table_name LIKE '%pay' AND query_id IN ({LATEST})")
            )
            == is_told
        )
        with refusal("ada" if is_told else "could tell what a view hides"):
            db.query("FROM faulty")
    office.admin.query("CREATE OR REPLACE TABLE pay (secret INT)")
    with pytest.raises(dbapi.Error) as caught:
        office.guest.query("FROM part")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("table", ["system.queries", "information_schema.columns"])
def test_a_restricted_users_view_does_not_list_with_its_readers_rights(office, table):
    office.admin.query(f"GRANT ALL PRIVILEGES ON SCHEMA {office.schema} TO guest")
    office.guest.query(f"CREATE VIEW spy AS FROM {table}")
    assert office.guest.rows("FROM spy")
    with refusal("may not show others"):
        office.admin.query("FROM spy")


def test_a_stored_function_runs_with_its_callers_rights(office):
    office.admin.query("CREATE FUNCTION top() RETURN SELECT max(salary) FROM pay")
    office.admin.query("CREATE VIEW some AS SELECT 1 AS n; GRANT SELECT ON some TO guest")
    office.is_denied("SELECT top()")
    with office.granted("SELECT ON pay"):
        assert office.guest.value("SELECT top()") == 30


def test_only_an_admin_grants_or_sees_the_grants_of_others(office):
    office.admin.query(
        f"GRANT ALL PRIVILEGES ON SCHEMA {office.schema} TO guest; GRANT SELECT ON pay TO other"
    )
    own = ("guest", "ALL PRIVILEGES", "SCHEMA", f"weir.{office.schema}")
    others = ("other", "SELECT", "TABLE", f"weir.{office.schema}.pay")
    assert office.admin.rows("SHOW GRANTS ON TABLE pay") == [own, others]
    assert office.admin.rows("SHOW GRANTS other ON TABLE pay") == [others]
    assert office.guest.rows("SHOW GRANTS ON TABLE pay") == [own]
    for name in ["guest", "reader", "writer"]:
        with office.session_of(name) as db:
            for sql in [
                "GRANT MODIFY ON pay TO other",
                "REVOKE SELECT ON pay FROM other",
                "SHOW GRANTS other ON pay",
            ]:
                with refusal(DENIED):
                    db.query(sql)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("GRANT SELECT ON pay TO gust", "no user gust"),
        ("REVOKE SELECT ON pay FROM gust", "no user gust"),
        ("GRANT SELECT ON pya TO guest", "pya was not found"),
        ("GRANT MODIFY ON pay TO reader", "has the role read"),
        ("GRANT INSERT ON pay TO guest", "SELECT, MODIFY or ALL PRIVILEGES"),
    ],
)
def test_a_mistaken_grant_is_refused(office, sql, cause):
    with refusal(cause):
        office.admin.query(sql)


def test_grants_move_with_a_rename_and_end_with_a_drop(office):
    office.admin.query("GRANT SELECT ON pay TO guest; ALTER TABLE pay RENAME TO wages")
    office.admin.query("CREATE TABLE pay AS SELECT 1 AS n")
    assert office.guest.value("SELECT count(*) FROM wages") == 3
    office.is_denied("SELECT * FROM pay")
    office.admin.query("DROP TABLE wages; CREATE TABLE wages AS SELECT 1 AS n")
    office.is_denied("SELECT * FROM wages")


def test_grants_are_stored_with_a_version_for_every_server(binary, lake, flags, office):
    file = lake / "_weir" / "grants" / "guest" / "weir" / office.schema / "pay" / "select.json"
    record = {"version": 1, "user": "guest", "on": ["weir", office.schema, "pay"], "privilege": "select"}
    office.admin.query("GRANT SELECT ON pay TO guest")
    assert json.loads(file.read_text()) == record
    with (
        deploy(binary, lake, flags=flags, probes=True) as second,
        signed_in(second, password_of("guest")) as guest,
    ):
        scan = f"SELECT count(*) FROM {office.schema}.pay"
        for unreadable in [json.dumps(record | {"version": 2}), "{"]:
            file.write_text(unreadable)
            with refusal(DENIED):
                guest.query(scan)
        file.write_text(json.dumps(record))
        assert guest.value(scan) == 3
        office.admin.query("REVOKE SELECT ON pay FROM guest")
        with refusal(DENIED):
            guest.query(scan)
