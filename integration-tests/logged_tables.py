"""Write Delta tables file by file, with the statistics that a test wants in the log."""

import base64
import json
import math
import string
import struct
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

INSTANT = pa.timestamp("us", "UTC")
WALL_TIME = pa.timestamp("us")
TYPE_NAMES = {
    pa.bool_(): "boolean",
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "integer",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "binary",
    pa.date32(): "date",
    INSTANT: "timestamp",
    WALL_TIME: "timestamp_ntz",
}
ALPHANUMERIC = string.digits + string.ascii_uppercase + string.ascii_lowercase
BASE85_TO_Z85 = str.maketrans(
    ALPHANUMERIC + "!#$%&()*+-;<=>?@^_`{|}~", ALPHANUMERIC.swapcase() + ".-:+=^!/*?&<>()[]{}@%$#"
)


@dataclass
class File:
    """One data file. `stats` is the log's entry for it, and `parquet` holds options for pyarrow's writer."""

    rows: pa.Table
    stats: dict | None
    parquet: dict = field(default_factory=dict)
    deleted: tuple[int, ...] = ()


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def exact(value):
    return value


def lossy(value):
    """A bound as careless writers log it: cut to 32 characters or to milliseconds, or through a double."""
    match value:
        case str():
            return value[:32]
        case datetime():
            return value.replace(microsecond=value.microsecond // 1000 * 1000)
        case Decimal():
            return float(value)
    return value


def statistics(rows, logged_as=exact):
    """The statistics of `rows`. Bounds leave out NaN, and are left out where JSON cannot hold them."""
    stats = {"numRecords": rows.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_struct(column.type):
            inner = statistics(pa.table(column.flatten(), [it.name for it in column.type]), logged_as)
            for part in ("minValues", "maxValues", "nullCount"):
                stats[part][name] = inner[part]
            continue
        stats["nullCount"][name] = column.null_count
        values = [it for it in column.drop_null().to_pylist() if not is_nan(it)]
        if values and column.type != pa.binary():
            for part, bound in [("minValues", min(values)), ("maxValues", max(values))]:
                if bound not in (math.inf, -math.inf):
                    stats[part][name] = logged_as(bound)
    return stats


def file_of(rows, logged_as=exact, **parquet):
    return File(rows, statistics(rows, logged_as), parquet)


def to_json(value):
    match value:
        case dict():
            return "{" + ",".join(f"{json.dumps(name)}:{to_json(it)}" for name, it in value.items()) + "}"
        case Decimal():
            return f"{value:f}"
        case date():
            return json.dumps(value.isoformat().replace("+00:00", "Z"))
    return json.dumps(value)


def partition_text(value):
    match value:
        case None | str():
            return value
        case datetime():
            return value.replace(tzinfo=None).isoformat(" ")
        case date():
            return value.isoformat()
    return to_json(value)


def delta_type(kind):
    if pa.types.is_struct(kind):
        fields = [
            {"name": it.name, "type": delta_type(it.type), "nullable": True, "metadata": {}} for it in kind
        ]
        return {"type": "struct", "fields": fields}
    return f"decimal({kind.precision},{kind.scale})" if pa.types.is_decimal(kind) else TYPE_NAMES[kind]


def inline_deletion_vector(positions):
    """A Roaring bitmap of one array container, which holds a few positions below 65536."""
    header = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(positions) - 1, 16)
    bitmap = header + struct.pack(f"<{len(positions)}H", *sorted(positions))
    return {
        "storageType": "i",
        "pathOrInlineDv": base64.b85encode(bitmap, pad=True).decode().translate(BASE85_TO_Z85),
        "sizeInBytes": len(bitmap),
        "cardinality": len(positions),
    }


def write_table(folder, files, partition_by=()):
    """Write a table with the last file's schema, in one commit. File number N is `N.parquet`."""
    schema = files[-1].rows.schema
    features = ["timestampNtz"] * (WALL_TIME in schema.types)
    features += ["deletionVectors"] * any(file.deleted for file in files)
    protocol = {"minReaderVersion": 1, "minWriterVersion": 2}
    if features:
        protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
        protocol |= {"readerFeatures": features, "writerFeatures": features}
    metadata = {
        "id": folder.name,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(delta_type(pa.struct(schema))),
        "partitionColumns": list(partition_by),
        "configuration": {},
    }
    actions = [{"protocol": protocol}, {"metaData": metadata}]
    (folder / "_delta_log").mkdir(parents=True)
    for number, file in enumerate(files):
        path = folder / f"{number}.parquet"
        pq.write_table(file.rows.drop_columns(list(partition_by)), path, **file.parquet)
        add = {
            "path": path.name,
            "partitionValues": {name: partition_text(file.rows[name][0].as_py()) for name in partition_by},
            "size": path.stat().st_size,
            "modificationTime": 0,
            "dataChange": True,
        }
        if file.stats is not None:
            add["stats"] = to_json(without_columns(file.stats, partition_by))
        if file.deleted:
            add["deletionVector"] = inline_deletion_vector(file.deleted)
        actions.append({"add": add})
    commit = "".join(json.dumps(it, ensure_ascii=False) + "\n" for it in actions)
    (folder / "_delta_log" / f"{0:020}.json").write_bytes(commit.encode())


def without_columns(stats, names):
    return {
        part: {name: it for name, it in value.items() if name not in names}
        if isinstance(value, dict)
        else value
        for part, value in stats.items()
    }
