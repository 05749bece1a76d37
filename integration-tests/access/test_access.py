"""Who may connect and what each may do. Every rule is seen to allow and to refuse."""

import base64
import json
import socket
import ssl
import subprocess

import pyarrow as pa
import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi
from deltalake import write_deltalake
from pyarrow import flight

from harness.clients.held_statement import held
from harness.clients.sessions import session, signed_in
from harness.network.ports import free_addresses
from harness.network.web import answers, fetch
from harness.servers.credentials import basic, new_certificate, password_of, users_file
from harness.servers.deployment import empty_deployment
from harness.servers.launch import deploy
from harness.servers.probes import flag, start_probed
from harness.waiting import eventually

TOKEN = DatabaseOptions.AUTHORIZATION_HEADER.value
SCAN = "SELECT sum(n) FROM numbers"


def write_numbers(folder):
    """Two files, so that workers read them. `SCAN` gives 6."""
    write_deltalake(folder, pa.table({"n": [1, 2, 3], "p": [0, 0, 1]}), partition_by="p")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    write_numbers(folder / "numbers")
    return folder


@pytest.fixture(scope="module")
def guarded(binary, lake, tmp_path_factory):
    with deploy(
        binary, lake, flags=["--users", users_file(tmp_path_factory.mktemp("users"))], probes=True
    ) as weir:
        yield weir
        assert not weir.deaths()


@pytest.fixture
def users(guarded):
    """Sessions of the admin, the writer and the reader."""
    with (
        signed_in(guarded, password_of("admin")) as admin,
        signed_in(guarded, password_of("writer")) as writer,
        signed_in(guarded, password_of("reader")) as reader,
    ):
        yield admin, writer, reader


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return new_certificate(tmp_path_factory.mktemp("tls") / "own")


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """A certificate from another authority."""
    return new_certificate(tmp_path_factory.mktemp("tls") / "other")


def weir_sql(binary, url, *flags):
    command = [binary, "sql", "--connect", url, "--format", "csv", "-c", SCAN, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("options", [password_of("reader"), {TOKEN: "Bearer token-of-robot"}])
def test_a_password_or_a_token_lets_in(guarded, options):
    with signed_in(guarded, options) as db:
        assert db.value(SCAN) == 6


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"username": "reader", "password": "password of writer"},
        {"username": "reader", "password": "password of reade"},
        {"username": "nobody", "password": "password of reader"},
        {TOKEN: basic("robot", "")},
        {TOKEN: "Bearer token-of-nobody"},
        {TOKEN: "Bearer anonymous"},
        {TOKEN: "Bearer password of admin"},
    ],
)
def test_anything_else_is_kept_out(guarded, options):
    with pytest.raises(dbapi.Error, match="UNAUTHENTICATED"), signed_in(guarded, options) as db:
        db.query(SCAN)


def test_the_shell_signs_in(binary, guarded):
    url = f"grpc://{guarded.address}"
    for flags in [["--user", "reader", "--password", "password of reader"], ["--token", "token-of-robot"]]:
        assert weir_sql(binary, url, *flags).stdout.split()[-1] == "6"
    for flags in [[], ["--user", "reader", "--password", "guess"]]:
        assert "missing or wrong" in weir_sql(binary, url, *flags).stderr


def test_every_flight_call_needs_credentials_even_after_a_handshake(guarded):
    command = flight.FlightDescriptor.for_command(b"")
    with flight.connect(f"grpc://{guarded.address}") as client:
        token = client.authenticate_basic_token("reader", "password of reader")
        assert client.list_actions(flight.FlightCallOptions(headers=[token]))
        for call in [
            client.list_actions,
            lambda: list(client.list_flights()),
            lambda: client.get_flight_info(command),
            lambda: client.get_schema(command),
            lambda: client.do_get(flight.Ticket(b"")).read_all(),
            lambda: client.do_put(command, pa.schema([]))[0].close(),
            lambda: list(client.do_action("GetSessionOptions")),
        ]:
            with pytest.raises((flight.FlightError, OSError), match=r"(?i)unauthenticated"):
                call()


def test_the_console_needs_credentials_and_probes_do_not(guarded):
    address = flag(guarded, "server", "--http")
    for path in ["/", "/statements", "/tables", "/tables/default/numbers", "/workers"]:
        assert answers(address, path, headers={"authorization": basic(**password_of("reader"))})
        for headers in [{}, {"authorization": basic("reader", "guess")}]:
            page = fetch(address, path, headers)
            assert (page.status, page.headers["www-authenticate"].split()[0]) == (401, "Basic")
    assert all(answers(address, path) for path in ["/healthz", "/readyz", "/metrics"])


def test_only_a_writer_changes_anything(users, lake):
    _, writer, reader = users
    for sql in [
        "CREATE SCHEMA s",
        "CREATE TABLE s.t AS SELECT n FROM numbers",
        "CREATE VIEW s.v AS SELECT 1 AS n",
        f"CREATE TABLE s.linked LOCATION '{lake}/numbers'",
        "INSERT INTO s.t VALUES (4)",
        "CREATE INDEX by_n ON s.t (n)",
        "DROP INDEX by_n ON s.t",
        "EXPLAIN ANALYZE INSERT INTO s.t VALUES (5)",
        "SELECT 1; INSERT INTO s.t VALUES (6); SELECT 2",
        f"COPY s.t TO '{lake}/_out/t.csv'",
        f"INSERT OVERWRITE DIRECTORY '{lake}/_out' USING JSON SELECT 1 AS n",
        "OPTIMIZE s.t",
        "UPDATE s.t SET n = n + 1",
        "MERGE INTO s.t t USING numbers m ON t.n = m.n WHEN MATCHED THEN DELETE",
        f"DELETE FROM delta.`{lake}/s.db/t` WHERE n = 4",
        "INSERT OVERWRITE s.t VALUES (7)",
        "ALTER TABLE s.t SET TBLPROPERTIES ('owner' = 'me')",
        "SET weir.retentionDurationCheck.enabled = false; VACUUM s.t RETAIN 0 HOURS",
        "TRUNCATE TABLE s.t",
        "DROP VIEW s.v",
        "DROP TABLE s.t",
        "DROP SCHEMA s CASCADE",
    ]:
        before = contents(lake)
        with pytest.raises(dbapi.Error, match="reader is read-only"):
            reader.query(sql)
        assert contents(lake) == before, sql
        writer.query(sql)
        assert contents(lake) != before, sql


def test_only_a_writer_loads_rows(users, lake):
    _, writer, reader = users
    for load in [
        lambda cursor: cursor.adbc_ingest("loaded", pa.table({"n": [1]})),
        lambda cursor: cursor.executemany("INSERT INTO loaded VALUES (?)", [(2,), (3,)]),
    ]:
        before = contents(lake)
        with reader.connection.cursor() as cursor, pytest.raises(dbapi.Error, match="reader is read-only"):
            load(cursor)
        assert contents(lake) == before
        with writer.connection.cursor() as cursor:
            load(cursor)
    assert reader.value("SELECT sum(n) FROM loaded") == 6


def test_a_temporary_view_gives_a_reader_no_hold_on_the_table_of_its_name(users):
    *_, reader = users
    reader.query("CREATE TEMPORARY VIEW numbers AS SELECT 9 AS n")
    assert reader.value(SCAN) == 9
    reader.query("DROP VIEW numbers")
    with pytest.raises(dbapi.Error, match="read-only"):
        reader.query("DROP TABLE numbers")
    assert reader.value(SCAN) == 6


def test_a_statement_is_seen_by_its_user_and_by_an_admin(guarded, users):
    admin, writer, reader = users
    reader.query("SELECT max(n) AS private FROM numbers")
    statement = reader.value("SELECT query_id FROM system.queries WHERE sql LIKE 'SELECT max(n) AS private%'")
    for table in ["queries", "scans"]:
        count = f"SELECT count(*) FROM system.{table} WHERE query_id = '{statement}'"
        assert [db.value(count) for db in [reader, admin, writer]] == [1, 1, 0]
    for name, may_see in [("reader", True), ("admin", True), ("writer", False)]:
        for path in ["/statements", f"/statements/{statement}"]:
            page = fetch(
                flag(guarded, "server", "--http"), path, {"authorization": basic(**password_of(name))}
            )
            assert ("AS private" in page.text) == may_see, (name, path)


@pytest.mark.parametrize("killer", ["reader", "admin"])
def test_a_statement_is_killed_by_its_user_or_by_an_admin(guarded, users, lake, killer):
    admin, writer, reader = users
    with held(reader, SCAN, next((lake / "numbers").rglob("*.parquet"))) as rows:
        running = "SELECT query_id FROM system.queries WHERE user_name = 'reader' AND state = 'running'"
        statement = admin.value(running)
        with pytest.raises(dbapi.Error, match=statement):
            writer.query(f"KILL QUERY '{statement}'")
        assert admin.value(running) == statement
        with signed_in(guarded, password_of(killer)) as db:
            db.query(f"KILL QUERY '{statement}'")
        assert "cancelled" in str(rows.exception(60))


def test_sessions_of_one_user_share_nothing(guarded, lake):
    (lake / "elsewhere.db").mkdir()
    with signed_in(guarded, password_of("admin")) as one, signed_in(guarded, password_of("admin")) as other:
        one.query("CREATE TEMPORARY VIEW mine AS SELECT 1 AS n")
        one.query("SET weir.statement.timeoutSeconds = 77")
        one.query("USE elsewhere")
        timeout = "SELECT value FROM system.settings WHERE name LIKE '%timeoutSeconds'"
        assert (one.value(timeout), one.value("SELECT n FROM mine")) == ("77", 1)
        assert (other.value(timeout), other.value(SCAN)) == ("0", 6)
        with pytest.raises(dbapi.Error, match="mine was not found"):
            other.query("SELECT n FROM mine")


def test_a_ticket_is_good_only_in_its_own_session(users):
    admin, _, reader = users
    with reader.connection.cursor() as own, admin.connection.cursor() as other:
        [ticket], _ = own.adbc_execute_partitions(SCAN)
        with pytest.raises(dbapi.Error, match="no such ticket"):
            other.adbc_read_partition(ticket)
        own.adbc_read_partition(ticket)
        assert own.fetchall() == [(6,)]


@pytest.mark.parametrize(
    "accounts",
    [
        [],
        [{"name": "a", "role": "read"}],
        [{"name": "a", "role": "read", "password": ""}],
        [{"name": "a", "role": "read", "password_hash": "hidden"}],
        [{"name": "a", "role": "owner", "password": "hidden"}],
        [{"name": "a", "role": "read", "token": "hidden"}, {"name": "b", "role": "admin", "token": "hidden"}],
    ],
)
def test_a_doubtful_users_file_stops_the_server(binary, tmp_path, accounts):
    (tmp_path / "users").write_text(json.dumps(accounts))
    with empty_deployment() as weir:
        flags = ["--warehouse", tmp_path, "--users", tmp_path / "users", "--listen", weir.address]
        weir.start("server", binary, "serve", *flags)
        assert weir.processes["server"].wait(60) == 1
        assert "--users" in weir.log("server")
        assert "hidden" not in weir.log("server")


@pytest.mark.parametrize(
    ("role", "port"), [("serve", "--listen"), ("serve", "--http"), ("worker", "--listen")]
)
def test_listening_beyond_loopback_takes_credentials_and_tls_or_a_flag(
    binary, tmp_path, certificate, role, port
):
    # The port is taken, so that a process that may listen gets as far as trying, and exposes nothing.
    with empty_deployment() as weir, socket.create_server(("127.0.0.1", 0)) as taken:
        if role == "serve":
            own, credentials = ["--warehouse", tmp_path / "empty"], ["--users", users_file(tmp_path)]
        else:
            own, credentials = ["--etcd", weir.address], ["--cluster-secret", "shared"]
        ports = {"--listen": "127.0.0.1:0", port: f"0.0.0.0:{taken.getsockname()[1]}"}
        command = [binary, role, *own, *(f"{name}={address}" for name, address in ports.items())]

        def complaint(*flags):
            return subprocess.run([*command, *flags], capture_output=True, text=True, timeout=60).stderr

        assert f"add {credentials[0]}, or --insecure" in complaint()
        assert "in the clear; add --tls-cert and --tls-key, or --insecure" in complaint(*credentials)
        tls = [
            *certificate.serving_flags(),
            *(["--tls-ca", certificate.authority] if role == "worker" else []),
        ]
        assert f"add {credentials[0]}" in complaint(*tls)
        assert "already in use" in complaint(*credentials, *tls)
        assert "already in use" in complaint(*credentials, "--insecure")
        assert "already in use" in complaint("--insecure")


def test_with_a_certificate_both_ports_speak_only_tls(binary, lake, certificate, stranger):
    with empty_deployment() as weir:
        [web] = free_addresses(1)
        flags = ["--warehouse", lake, "--listen", weir.address, "--http", web, *certificate.serving_flags()]
        weir.start("server", binary, "serve", *flags)
        eventually(lambda: answers(web, "/readyz", tls=certificate.trust()), "the server")
        with signed_in(weir, {}, certificate) as db:
            assert db.value(SCAN) == 6
        url = f"grpc+tls://{weir.address}"
        assert weir_sql(binary, url, "--tls-ca", certificate.authority).stdout.split()[-1] == "6"

        assert "certificate" in weir_sql(binary, url, "--tls-ca", stranger.authority).stderr
        assert weir_sql(binary, f"grpc://{weir.address}").returncode == 1
        with pytest.raises(ssl.SSLCertVerificationError):
            fetch(web, "/readyz", tls=stranger.trust())
        assert not answers(web, "/readyz")


def scan_through(binary, lake, etcd, *flags):
    """The result of `SCAN` on a new coordinator, or its error."""
    with empty_deployment() as weir:
        command = [binary, "coordinator", "--warehouse", lake, "--etcd", etcd, *flags]
        start_probed(weir, "coordinator", *command, listen=weir.address)
        with session(weir) as db:
            try:
                return db.value(SCAN)
            except dbapi.Error as error:
                return str(error)


def start_worker(weir, binary, etcd, *flags):
    weir.start("worker", binary, "worker", "--etcd", etcd, "--listen", weir.address, *flags)
    eventually(lambda: "joined the cluster" in weir.log("worker"), "the worker")


def test_a_worker_serves_only_those_with_the_cluster_secret(binary, lake):
    with empty_deployment() as weir:
        etcd = weir.start_etcd()
        start_worker(weir, binary, etcd, "--cluster-secret", "shared")
        assert scan_through(binary, lake, etcd, "--cluster-secret", "shared") == 6
        for flags in [[], ["--cluster-secret", "share"]]:
            assert "cluster secret is missing or wrong" in scan_through(binary, lake, etcd, *flags)
        # The check comes before the choice of a service, so it covers even one that a worker lacks.
        with flight.connect(f"grpc://{weir.address}") as client:
            with pytest.raises(flight.FlightUnauthenticatedError):
                client.list_actions()
            with pytest.raises(pa.ArrowNotImplementedError):
                client.list_actions(
                    flight.FlightCallOptions(headers=[(b"weir-secret", base64.b64encode(b"shared"))])
                )


def test_a_coordinator_verifies_a_workers_certificate(binary, lake, certificate, stranger):
    with empty_deployment() as weir:
        etcd, trust = weir.start_etcd(), ["--tls-ca", certificate.authority]
        start_worker(weir, binary, etcd, *certificate.serving_flags(), *trust)
        assert scan_through(binary, lake, etcd, *trust) == 6
        assert "needs --tls-ca" in scan_through(binary, lake, etcd)
        for flags in [["--tls-ca", stranger.authority], [*trust, "--tls-domain", "other"]]:
            assert "certificate" in scan_through(binary, lake, etcd, *flags)


def test_a_coordinator_that_asks_for_tls_uses_no_worker_without_it(binary, lake, certificate):
    with empty_deployment() as weir:
        etcd = weir.start_etcd()
        start_worker(weir, binary, etcd)
        assert scan_through(binary, lake, etcd) == 6
        assert "does not use TLS" in scan_through(binary, lake, etcd, "--tls-ca", certificate.authority)


def test_etcd_and_weir_verify_each_other(binary, lake, certificate, stranger):
    with empty_deployment() as weir:
        etcd = weir.start_etcd(
            f"--cert-file={certificate.chain}",
            f"--key-file={certificate.key}",
            f"--trusted-ca-file={certificate.authority}",
            "--client-cert-auth",
            scheme="https",
        )
        identity = ["--etcd-cert", certificate.chain, "--etcd-key", certificate.key]
        trust = ["--etcd-ca", certificate.authority]
        start_worker(weir, binary, etcd, *trust, *identity)
        assert scan_through(binary, lake, etcd, *trust, *identity) == 6
        for flags in [trust, ["--etcd-ca", stranger.authority, *identity]]:
            assert "cannot reach etcd" in scan_through(binary, lake, etcd, *flags)
