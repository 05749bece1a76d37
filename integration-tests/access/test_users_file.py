"""The users file: hashes, changes while a server runs, and failed sign-ins."""

import http.client
import subprocess
import time
from contextlib import closing

import pytest
from argon2 import PasswordHasher

from harness.checks.refusals import refusal
from harness.clients.sessions import signed_in
from harness.network.web import answers
from harness.servers.credentials import basic, password_of, users_file
from harness.servers.launch import deploy
from harness.servers.probes import flag
from harness.waiting import eventually

ADA = {"name": "ada", "role": "write", "password": "password of ada"}
BEN = {"name": "ben", "role": "read", "password": "password of ben"}


@pytest.fixture
def weir(binary, tmp_path):
    with deploy(
        binary, tmp_path / "lake", flags=["--users", users_file(tmp_path, [ADA])], probes=True
    ) as weir:
        yield weir
        assert not weir.deaths()


def change(weir, folder, users, outcome="read again"):
    before = weir.log("server").count(outcome)
    users_file(folder, users)
    eventually(lambda: weir.log("server").count(outcome) > before, outcome)


def lets_in(weir, name, password):
    return answers(
        flag(weir, "server", "--http"), "/tables", headers={"authorization": basic(name, password)}
    )


def test_hashes_agree_with_the_reference_implementation(binary, weir, tmp_path):
    def hash_of(line):
        return subprocess.run([binary, "hash-password"], input=line, capture_output=True, text=True)

    own = hash_of("pässword: of ada \n").stdout.strip()
    assert PasswordHasher().verify(own, "pässword: of ada ")
    assert own != hash_of("pässword: of ada \n").stdout.strip()
    assert hash_of("\n").returncode == 1

    hashes = {"ada": own, "ben": PasswordHasher().hash("password of ben")}
    change(
        weir, tmp_path, [{"name": name, "role": "read", "password_hash": it} for name, it in hashes.items()]
    )
    assert lets_in(weir, "ada", "pässword: of ada ")
    with signed_in(weir, password_of("ben")) as db:
        assert db.value("SELECT current_user()") == "ben"
    for name, password in [("ada", own), ("ada", "password of ben"), ("cyd", "pässword: of ada ")]:
        assert not lets_in(weir, name, password)


def test_a_change_counts_in_open_sessions(weir, tmp_path):
    assert not lets_in(weir, "ben", "password of ben")
    with signed_in(weir, password_of("ada")) as ada:
        ada.query("CREATE TABLE t (n INT)")
        change(weir, tmp_path, [ADA | {"role": "read"}, BEN])
        assert lets_in(weir, "ben", "password of ben")
        with refusal("read-only"):
            ada.query("DROP TABLE t")
        change(weir, tmp_path, [ADA | {"password": "another"}])
        with refusal("UNAUTHENTICATED"):
            ada.query("SELECT 1")
    assert lets_in(weir, "ada", "another")
    assert not lets_in(weir, "ben", "password of ben")


def test_a_faulty_change_leaves_the_users_as_they_were(weir, tmp_path):
    change(
        weir, tmp_path, [BEN, {"name": "cyd", "role": "read", "password_hash": "hidden"}], "stay as they were"
    )
    assert lets_in(weir, "ada", "password of ada")
    assert not lets_in(weir, "ben", "password of ben")
    assert "hidden" not in weir.log("server")


def test_a_view_lends_nothing_once_its_owner_has_left(weir, tmp_path):
    guest = {"name": "guest", "role": "restricted", "password": "password of guest"}
    change(weir, tmp_path, [ADA | {"role": "admin"}, guest])
    with signed_in(weir, password_of("ada")) as ada:
        ada.query("CREATE TABLE t AS SELECT 7 AS n; CREATE VIEW v AS FROM t; GRANT SELECT ON v TO guest")
    with signed_in(weir, password_of("guest")) as db:
        assert db.value("FROM v") == 7
        change(weir, tmp_path, [guest])
        with refusal("lacks SELECT"):
            db.query("FROM v")


def test_a_guesser_is_slowed_and_locks_nobody_out(weir):
    def status(source, password):
        address = flag(weir, "server", "--http")
        with closing(http.client.HTTPConnection(address, source_address=(source, 0))) as connection:
            connection.request("GET", "/tables", headers={"authorization": basic("ada", password)})
            return connection.getresponse().status

    start = time.monotonic()
    assert [status("127.0.0.2", f"guess {number}") for number in range(6)] == [401] * 6
    assert time.monotonic() - start >= 0.25 + 0.5 + 1
    assert [status(source, "password of ada") for source in ["127.0.0.3", "127.0.0.2"]] == [200, 200]
    slowed = [line for line in weir.log("server").splitlines() if "are slowed" in line]
    assert [line.rpartition("=")[2] for line in slowed] == ["127.0.0.2"]
