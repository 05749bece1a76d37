"""A real MinIO on loopback."""

import itertools
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from harness.servers.deployment import empty_deployment

REGION = "us-east-1"
HEALTH = "/minio/health/cluster"
SERIALS = itertools.count()

# Without this, the AWS SDK in pyarrow may ask an instance's metadata service for its region.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@dataclass(frozen=True)
class Minio:
    address: str
    key: str
    secret: str

    def environment(self, address: str | None = None) -> dict[str, str]:
        """Variables for Weir, which are also storage options for delta-rs. `address` is that of a proxy."""
        endpoint = f"http://{address or self.address}"
        return {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_ENDPOINT": endpoint,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_REGION": REGION,
            "AWS_ALLOW_HTTP": "true",
        }

    def files(self) -> fs.S3FileSystem:
        return fs.S3FileSystem(
            access_key=self.key,
            secret_key=self.secret,
            endpoint_override=self.address,
            scheme="http",
            region=REGION,
            allow_bucket_creation=True,
        )

    def new_bucket(self) -> str:
        """Make an empty bucket, and return its URL."""
        name = f"bucket{next(SERIALS)}"
        self.files().create_dir(name)
        return f"s3://{name}"

    def keys(self, url: str) -> list[str]:
        """The keys of the objects under `url`, relative to it."""
        root = url.removeprefix("s3://")
        listed = self.files().get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
        return sorted(info.path.removeprefix(f"{root}/") for info in listed if info.is_file)


@contextmanager
def running_minio(folder: Path | None = None, host: str = "127.0.0.1") -> Iterator[Minio]:
    """A server with new credentials. It keeps its objects in `folder`, if one is given.

    Another `host` to listen on is for a network namespace of the caller's own.
    """
    with empty_deployment() as store:
        server = Minio(store.address, secrets.token_hex(8), secrets.token_hex(16))
        store.environment.update(
            MINIO_ROOT_USER=server.key,
            MINIO_ROOT_PASSWORD=server.secret,
            MINIO_BROWSER="off",
            # MinIO would otherwise ask its makers for a newer release.
            MINIO_UPDATE="off",
        )
        folders = [f"--certs-dir={store.logs}/certs", str(folder or store.logs / "data")]
        address = store.address.replace("127.0.0.1", host)
        store.start("minio", "minio", "server", "--quiet", f"--address={address}", *folders)
        store.wait_until_healthy("minio", store.address, HEALTH)
        yield server
