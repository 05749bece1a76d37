"""Another writer and reader of a catalog-managed table, after Unity's specification of managed tables."""

import json
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness.tables.by_hand import add_action, metadata, protocol
from harness.tables.delta_rs import read_by_delta_rs
from harness.tables.log import Json, write_lines
from harness.tables.schemas import struct
from harness.tables.statistics import statistics, to_json
from harness.unity.server import Unity, name_fields

STAGED = "_delta_log/_staged_commits"
FEATURE = "catalogManaged"


def published_key(version: int) -> str:
    return f"_delta_log/{version:020}.json"


def as_text(lines: Sequence[Json]) -> bytes:
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def commit_info(operation: str, timestamp: int) -> Json:
    times = {"inCommitTimestamp": timestamp, "timestamp": timestamp}
    return {"commitInfo": times | {"operation": operation, "txnId": str(uuid.uuid4())}}


def now_ms() -> int:
    return int(time.time() * 1000)


@dataclass(frozen=True)
class ManagedTable:
    """Its commits stay unpublished until `publish` is called, or until the catalog takes no more."""

    unity: Unity
    # The table's path in the catalog's API.
    path: str
    table_id: str
    location: str

    def put(self, key: str, content: bytes) -> None:
        with self.unity.minio.files().open_output_stream(self.file(key)) as stream:
            stream.write(content)

    def get(self, key: str) -> bytes:
        with self.unity.minio.files().open_input_stream(self.file(key)) as stream:
            return bytes(stream.read())

    def file(self, key: str) -> str:
        return f"{self.location.removeprefix('s3://')}/{key}"

    def objects(self) -> list[str]:
        return self.unity.minio.keys(self.location)

    def state(self) -> tuple[int, dict[int, str]]:
        """The latest version, and the key of each commit that the catalog has not heard to be published."""
        table = self.unity.call("GET", self.path)
        staged = {it["version"]: f"{STAGED}/{it['file-name']}" for it in table["commits"]}
        return table["latest-table-version"], dict(sorted(staged.items()))

    def version(self) -> int:
        return self.state()[0]

    def lines(self, version: int) -> list[Json]:
        key = self.state()[1].get(version, published_key(version))
        return [json.loads(line) for line in self.get(key).splitlines()]

    def timestamp(self, version: int) -> int:
        return int(self.lines(version)[0]["commitInfo"]["inCommitTimestamp"])

    def update(self, *updates: Json) -> int:
        same_table = {"type": "assert-table-uuid", "uuid": self.table_id}
        status, text = self.unity.send("POST", self.path, {"requirements": [same_table], "updates": updates})
        assert status in {HTTPStatus.OK, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS}, text
        return status

    def add(self, rows: pa.Table) -> Json:
        """Write a data file, and return its action."""
        name, sink = f"{uuid.uuid4()}.parquet", pa.BufferOutputStream()
        pq.write_table(rows, sink)
        content = sink.getvalue().to_pybytes()
        self.put(name, content)
        return {"add": add_action(name, len(content)) | {"stats": to_json(statistics(rows))}}

    def stage(self, version: int, *lines: Json, operation: str = "WRITE") -> Json:
        """Write a commit that the catalog has not ratified, and return what proposes it."""
        name = f"{version:020}.{uuid.uuid4()}.json"
        timestamp = max(now_ms(), self.timestamp(version - 1) + 1)
        content = as_text([commit_info(operation, timestamp), *lines])
        self.put(f"{STAGED}/{name}", content)
        file = {"file-name": name, "file-size": len(content), "file-modification-timestamp": now_ms()}
        return {"action": "add-commit", "commit": {"version": version, "timestamp": timestamp, **file}}

    def commit(self, *lines: Json, operation: str = "WRITE") -> int:
        """Commit `lines` after whatever others commit, and return their version."""
        while True:
            version = self.version() + 1
            status = self.update(self.stage(version, *lines, operation=operation))
            if status == HTTPStatus.OK:
                return version
            if status == HTTPStatus.TOO_MANY_REQUESTS:
                self.publish()

    def append(self, rows: pa.Table) -> int:
        return self.commit(self.add(rows))

    def publish(self) -> None:
        latest, staged = self.state()
        for version, key in staged.items():
            self.put(published_key(version), self.get(key))
        if staged:
            self.update({"action": "set-latest-backfilled-version", "latest-published-version": latest})

    def read(self) -> pa.Table:
        """The latest rows. delta-rs reads them from a copy that has every commit, and lacks the feature."""
        with tempfile.TemporaryDirectory() as name:
            copy, latest = Path(name), self.version()
            for key in self.objects():
                if not key.startswith("_delta_log/"):
                    (copy / key).parent.mkdir(parents=True, exist_ok=True)
                    (copy / key).write_bytes(self.get(key))
            for version in range(latest + 1):
                lines = self.lines(version)
                for it in (line["protocol"] for line in lines if "protocol" in line):
                    it["readerFeatures"].remove(FEATURE)
                    it["writerFeatures"].remove(FEATURE)
                write_lines(copy / published_key(version), lines)
            return read_by_delta_rs(copy)


def create_managed(
    unity: Unity,
    name: str,
    columns: Sequence[Json],
    properties: Mapping[str, str] | None = None,
    writer_features: Sequence[str] = (),
) -> ManagedTable:
    """An empty table with what the catalog requires. `properties` have their full names."""
    names = name_fields(name)
    schema = f"delta/v1/catalogs/{names['catalog_name']}/schemas/{names['schema_name']}"
    staging = unity.call("POST", f"{schema}/staging-tables", {"name": names["name"]})
    table = ManagedTable(unity, f"{schema}/tables/{names['name']}", staging["table-id"], staging["location"])

    required, timestamp = staging["required-protocol"], now_ms()
    required["writer-features"] += writer_features
    features, definition = protocol(*required["writer-features"]), metadata(*columns, table_id=table.table_id)
    features["protocol"]["readerFeatures"] = required["reader-features"]
    configuration = staging["required-properties"] | dict(properties or {})
    definition["metaData"]["configuration"] = configuration
    table.put(published_key(0), as_text([commit_info("CREATE TABLE", timestamp), features, definition]))

    entry = {
        "name": names["name"],
        "location": table.location,
        "table-type": "MANAGED",
        "columns": struct(*columns),
        "protocol": required,
        "properties": configuration,
        "last-commit-timestamp-ms": timestamp,
    }
    unity.call("POST", f"{schema}/tables", entry)
    return table
