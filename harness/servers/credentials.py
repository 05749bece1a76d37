"""Throwaway certificates and users."""

import base64
import json
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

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

    def __post_init__(self) -> None:
        self.authority, self.chain, self.key = (self.folder / it for it in ["ca.crt", "tls.crt", "tls.key"])

    def serving_flags(self) -> list[str | Path]:
        return ["--tls-cert", self.chain, "--tls-key", self.key]

    def trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.authority)


def new_certificate(folder: Path, names: str = "IP:127.0.0.1") -> Certificate:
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


def users_file(folder: Path, users: list[dict[str, str]] = USERS) -> Path:
    """Replaces the file in one step, since a server may be reading it."""
    draft = folder / "users.draft"
    draft.write_text(json.dumps(users))
    return draft.replace(folder / "users.json")


def password_of(name: str) -> dict[str, str]:
    return {"username": name, "password": f"password of {name}"}


def basic(username: str, password: str) -> str:
    """The value of an `authorization` header."""
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
