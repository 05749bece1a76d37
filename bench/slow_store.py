"""A MinIO on loopback, behind a relay that adds a delay to each request."""

import os
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_double
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from pyarrow import fs

from relay import Tap, port_of, relay
from servers import empty_deployment

BUCKET = "lake"
REGION = "us-east-1"


@dataclass(frozen=True)
class SlowStore:
    # Variables for Weir, which are also storage options for delta-rs.
    options: dict[str, str]
    delay_seconds: c_double


def delay_requests(listener: socket.socket, port: int, seconds: c_double) -> None:
    def taps(_: int) -> tuple[Tap, Tap]:
        # In HTTP/1.1, a request starts with the first bytes after a reply.
        answered = True

        def request(_: bytes) -> None:
            nonlocal answered
            if answered:
                answered = False
                time.sleep(seconds.value)

        def reply(_: bytes) -> None:
            nonlocal answered
            answered = True

        return request, reply

    relay(listener, port, taps)


def upload(tables: list[Path], files: fs.S3FileSystem) -> None:
    """Copy the files that the bucket lacks."""
    files.create_dir(BUCKET)
    present = {info.path for info in files.get_file_info(fs.FileSelector(BUCKET, recursive=True))}
    for table in tables:
        for file in filter(Path.is_file, table.rglob("*")):
            if (key := f"{BUCKET}/{file.relative_to(table.parent)}") not in present:
                with files.open_output_stream(key, compression=None) as stream:
                    stream.write(file.read_bytes())


@contextmanager
def slow_store(tables: list[Path], folder: Path | None) -> Iterator[SlowStore]:
    """Serve copies of `tables`, at first with no delay. MinIO keeps them in `folder`, if one is given."""
    # Without this, an AWS SDK may ask an instance's metadata service for its region.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    with empty_deployment() as store, socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        store.environment.update(
            MINIO_ROOT_USER=key, MINIO_ROOT_PASSWORD=secret, MINIO_BROWSER="off", MINIO_UPDATE="off"
        )
        folders = [f"--certs-dir={store.logs}/certs", str(folder or store.logs / "data")]
        store.start("minio", "minio", "server", "--quiet", f"--address={store.address}", *folders)
        store.wait_until_healthy("minio", store.address, "/minio/health/cluster")
        where = {"endpoint_override": store.address, "scheme": "http", "region": REGION}
        upload(
            tables, fs.S3FileSystem(access_key=key, secret_key=secret, allow_bucket_creation=True, **where)
        )

        endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_ENDPOINT": endpoint,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_REGION": REGION,
            "AWS_ALLOW_HTTP": "true",
        }
        # In a process of its own, the relay never waits for a peer that holds Python's lock.
        spawn = get_context("spawn")
        delay = spawn.RawValue(c_double, 0.0)
        process = spawn.Process(target=delay_requests, args=(listener, port_of(store.address), delay))
        process.start()
        try:
            yield SlowStore(options, delay)
        finally:
            process.terminate()
