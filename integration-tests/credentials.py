"""Throwaway certificates and users, and sessions that sign in with them."""

import base64
import json
import ssl
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from adbc_driver_flightsql import DatabaseOptions, dbapi

from conftest import Db

USERS = [
    {"name": "admin", "role": "admin", "password": "password of admin"},
    {"name": "writer", "role": "write", "password": "password of writer"},
    {"name": "reader", "role": "read", "password": "password of reader"},
    {"name": "robot", "role": "read", "token": "token-of-robot"},
]


@dataclass
class Certificate:
    """Named as in a Kubernetes secret."""

    folder: Path

    def __post_init__(self):
        self.authority, self.chain, self.key = (self.folder / it for it in ["ca.crt", "tls.crt", "tls.key"])

    def serving_flags(self):
        return ["--tls-cert", self.chain, "--tls-key", self.key]

    def trust(self):
        return ssl.create_default_context(cafile=self.authority)


def new_certificate(folder, names="IP:127.0.0.1"):
    """A certificate for servers and clients, signed by a new authority."""
    folder.mkdir()
    made = Certificate(folder)
    new = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for rest in [
        "-subj /CN=authority -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign",
        "-subj /CN=weir -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key"
        f" -addext subjectAltName={names} -addext basicConstraints=CA:FALSE"
        " -addext extendedKeyUsage=serverAuth,clientAuth",
    ]:
        subprocess.run(f"{new} {rest}".split(), cwd=folder, check=True, capture_output=True)
    return made


def users_file(folder):
    path = folder / "users.json"
    path.write_text(json.dumps(USERS))
    return path


def password_of(name):
    return {"username": name, "password": f"password of {name}"}


def basic(username, password):
    """The value of an `authorization` header."""
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


@contextmanager
def signed_in(weir, options, trusting=None):
    """A session with the driver's `options`, over TLS if it is `trusting` a certificate's authority."""
    if trusting:
        options = options | {DatabaseOptions.TLS_ROOT_CERTS.value: trusting.authority.read_text()}
    scheme = "grpc+tls" if trusting else "grpc"
    with dbapi.connect(f"{scheme}://{weir.address}", db_kwargs=options, autocommit=True) as connection:
        yield Db(weir, connection, "default", None)
