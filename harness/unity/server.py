"""A real Unity Catalog server, which checks tokens and gets temporary credentials from MinIO."""

import base64
import http.client
import json
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.checkout import TARGET
from harness.network.ports import port_of
from harness.servers.deployment import empty_deployment
from harness.storage.minio import REGION, Minio
from harness.tables.log import Json
from harness.waiting import WAIT_SECONDS

JARS = TARGET / "unity"
API = "/api/2.1/unity-catalog"
USERS = "/api/1.0/unity-control/scim2/Users"
# MinIO ignores the role, and narrows the key's own rights by the policy in the request.
ROLE = "arn:aws:iam::000000000000:role/unused"
JVM_FLAGS = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx512m"]
SQL_TYPES = {"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint"}


def unpadded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def column_infos(columns: Sequence[Json]) -> list[Json]:
    """The catalog's form of a Delta schema's columns, which are all of plain types."""
    return [
        {
            "name": it["name"],
            "position": position,
            "type_json": json.dumps(it),
            "type_name": "INT" if it["type"] == "integer" else it["type"].upper(),
            "type_text": SQL_TYPES.get(it["type"], it["type"]),
        }
        for position, it in enumerate(columns)
    ]


def name_fields(name: str) -> Json:
    return dict(zip(["catalog_name", "schema_name", "name"], name.split("."), strict=True))


@dataclass(frozen=True)
class Unity:
    """Its methods act as the administrator. Names are full ones, such as `main.sales.orders`."""

    address: str
    minio: Minio
    # The URL of the one bucket for which it hands out credentials.
    bucket: str
    configuration: Path

    @property
    def external(self) -> str:
        """The external location, under which alone a client gets credentials to create a table."""
        return f"{self.bucket}/external"

    def send(
        self, method: str, path: str, body: Json | None = None, token: str | None = None
    ) -> tuple[int, str]:
        """The status and the text of the reply. A relative `path` starts at the catalog's API."""
        token = token or (self.configuration / "token.txt").read_text().strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with closing(http.client.HTTPConnection(self.address, timeout=WAIT_SECONDS)) as connection:
            target = path if path.startswith("/") else f"{API}/{path}"
            connection.request(method, target, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        status, text = self.send(method, path, body)
        assert status < http.HTTPStatus.MULTIPLE_CHOICES, f"{method} {path}: {status} {text}"
        return dict(json.loads(text)) if text.startswith("{") else {}

    def token(self, user: str = "admin", seconds: int = 3600) -> str:
        """A new token, signed with this server's throwaway key. Negative `seconds` make an expired one."""
        head = {"alg": "RS512", "typ": "JWT", "kid": (self.configuration / "key_id.txt").read_text().strip()}
        claims = {"iss": "internal", "type": "ACCESS", "sub": user, "jti": str(uuid.uuid4())}
        parts = [head, {**claims, "exp": int(time.time()) + seconds}]
        text = ".".join(unpadded(json.dumps(part).encode()) for part in parts)
        sign = ["openssl", "dgst", "-sha512", "-keyform", "DER", "-sign", "private_key.der"]
        signature = subprocess.check_output(sign, input=text.encode(), cwd=self.configuration)
        return f"{text}.{unpadded(signature)}"

    def create_user(self, name: str) -> str:
        """Make a user without grants, and return the name by which tokens and grants know it."""
        email = f"{name}@example.com"
        self.call("POST", USERS, {"displayName": name, "emails": [{"value": email, "primary": True}]})
        return email

    def grant(self, user: str, name: str, *privileges: str) -> None:
        """`name` is that of a catalog, a schema or a table."""
        kind = ["catalog", "schema", "table"][name.count(".")]
        self.call("PATCH", f"permissions/{kind}/{name}", self.change(user, add=privileges))

    def revoke(self, user: str, table: str, *privileges: str) -> None:
        self.call("PATCH", f"permissions/table/{table}", self.change(user, remove=privileges))

    @staticmethod
    def change(user: str, add: Sequence[str] = (), remove: Sequence[str] = ()) -> Json:
        return {"changes": [{"principal": user, "add": add, "remove": remove}]}

    def create_catalog(self, name: str) -> None:
        self.call("POST", "catalogs", {"name": name})

    def create_schema(self, name: str) -> None:
        catalog, schema = name.split(".")
        self.call("POST", "schemas", {"catalog_name": catalog, "name": schema})

    def register(self, name: str, location: str, columns: Sequence[Json], **fields: object) -> Json:
        """Enter an external Delta table, or what `fields` make of it. `columns` are in Delta's form."""
        usual = {"table_type": "EXTERNAL", "data_source_format": "DELTA", "storage_location": location}
        table = name_fields(name) | usual | {"columns": column_infos(columns)}
        return self.call("POST", "tables", table | fields)

    def create_view(self, name: str, sql: str, columns: Sequence[Json], *tables: str) -> None:
        used = {"dependencies": [{"table": {"table_full_name": it}} for it in tables]}
        view = {"table_type": "VIEW", "view_definition": sql, "view_dependencies": used}
        self.call("POST", "tables", name_fields(name) | view | {"columns": column_infos(columns)})

    def table(self, name: str) -> Json:
        return self.call("GET", f"tables/{name}")

    def has(self, name: str) -> bool:
        """Whether there is such a schema or table."""
        kind = "schemas" if name.count(".") == 1 else "tables"
        return self.send("GET", f"{kind}/{name}")[0] == http.HTTPStatus.OK


def write_properties(file: Path, properties: Mapping[str, str]) -> None:
    file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))


def configure(server: Unity) -> None:
    server.configuration.mkdir(parents=True)
    write_properties(
        server.configuration / "server.properties",
        {
            "server.authorization": "enable",
            "server.managed-table.enabled": "true",
            "storage-root.tables": f"{server.bucket}/managed",
            "s3.bucketPath.0": server.bucket,
            "s3.region.0": REGION,
            "s3.awsRoleArn.0": ROLE,
            "s3.accessKey.0": server.minio.key,
            "s3.secretKey.0": server.minio.secret,
            # An external location takes its credentials from these.
            "aws.masterRoleArn": ROLE,
            "aws.region": REGION,
            "aws.accessKey": server.minio.key,
            "aws.secretKey": server.minio.secret,
        },
    )
    (server.configuration / "hosts").write_text("127.0.0.1 localhost\n")


@contextmanager
def running_unity(minio: Minio) -> Iterator[Unity]:
    """A server without catalogs, whose database is in memory."""
    assert any(JARS.glob("*.jar")), f"{JARS} has no jars: scripts/test installs them"
    with empty_deployment() as host:
        server = Unity(host.address, minio, minio.new_bucket(), host.logs / "etc" / "conf")
        configure(server)
        # Both STS and S3 are MinIO, and the JVM can resolve no name but localhost.
        host.environment.update(minio.environment(), AWS_EC2_METADATA_DISABLED="true")
        flags = [*JVM_FLAGS, f"-Djdk.net.hosts.file={server.configuration}/hosts", "-cp", f"{JARS}/*"]
        program = [str(Path(__file__).with_name("Loopback.java")), str(port_of(server.address))]
        host.start("unity", "env", f"--chdir={host.logs}", "java", *flags, *program)
        host.wait_until_healthy("unity", server.address, "/")
        role = {"name": "minio", "purpose": "STORAGE", "aws_iam_role": {"role_arn": ROLE}}
        server.call("POST", "credentials", role)
        place = {"name": "external", "url": server.external, "credential_name": "minio"}
        server.call("POST", "external-locations", place)
        yield server
