"""AWS's chain of credentials, with no keys in the environment, against MinIO behind a proxy."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from deltalake import DeltaTable

from harness.network.proxy import proxy_to
from harness.storage.minio import Minio
from harness.waiting import WAIT_SECONDS

# It is not the default, and MinIO takes any.
REGION = "eu-north-1"


@dataclass
class Account:
    binary: Path
    minio: Minio
    home: Path
    bucket: str
    endpoint: str = ""
    signatures: list[str] = field(default_factory=list)

    def relay(self, request):
        self.signatures.append(request.headers["Authorization"])
        request.relay()

    def create_table(self, settings="", credentials=""):
        """Run a shell under the profile `lake`, which has these lines in AWS's two files."""
        config = f"[profile lake]\nregion = {REGION}\nendpoint_url = {self.endpoint}\n{settings}\n"
        (self.home / "config").write_text(config)
        (self.home / "credentials").write_text(f"[lake]\n{credentials}\n")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
            "AWS_PROFILE": "lake",
            "AWS_CONFIG_FILE": str(self.home / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(self.home / "credentials"),
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            # A client that ignores the line above, or the profile's endpoint, still stays on loopback.
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.endpoint,
            "AWS_PROXY_URL": self.endpoint,
        }
        command = [self.binary, "sql", f"--warehouse={self.bucket}", "-c", "CREATE TABLE t AS SELECT 7 AS k"]
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=WAIT_SECONDS, check=False
        )

    def assert_created(self, done):
        assert done.returncode == 0, done.stderr
        table = DeltaTable(f"{self.bucket}/t", storage_options=self.minio.environment())
        assert len(table.file_uris()) == 1
        assert self.signatures
        assert all(f"Credential={self.minio.key}/" in it and f"/{REGION}/s3/" in it for it in self.signatures)


@pytest.fixture
def account(binary, minio, tmp_path):
    account = Account(binary, minio, tmp_path, minio.new_bucket())
    with proxy_to(minio.address, policy=account.relay) as proxy:
        account.endpoint = f"http://{proxy.address}"
        yield account


def test_a_profile_gives_keys_a_region_and_an_endpoint(account, minio):
    keys = f"aws_access_key_id = {minio.key}\naws_secret_access_key = {minio.secret}"
    account.assert_created(account.create_table(credentials=keys))


def test_a_profile_gets_its_keys_from_a_program(account, minio, tmp_path):
    output = tmp_path / "keys.json"
    output.write_text(json.dumps({"Version": 1, "AccessKeyId": minio.key, "SecretAccessKey": minio.secret}))
    account.assert_created(account.create_table(f"credential_process = cat {output}"))


def test_the_lack_of_credentials_is_explained(account):
    done = account.create_table()
    assert done.returncode == 1
    assert all(word in done.stderr for word in ["no AWS credentials", "AWS_ACCESS_KEY_ID", "AWS_PROFILE"])
    assert not account.signatures
