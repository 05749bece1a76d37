"""Write a Delta log action by action, for the features and forms that delta-rs does not write."""

import json
import uuid
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from logged_tables import statistics, to_json
from written_tables import actions, commit_files

WRITER_ONLY = {"appendOnly", "invariants", "domainMetadata", "inCommitTimestamp", "rowTracking"}


def protocol(*features):
    if not features:
        return {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}
    named = {"readerFeatures": [it for it in features if it not in WRITER_ONLY], "writerFeatures": features}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **named}}


def column(name, kind, **notes):
    return {"name": name, "type": kind, "nullable": True, "metadata": notes}


def mapped(name, kind, number, **notes):
    """A column whose id is `number`, and whose physical name is `col-NUMBER`."""
    notes |= {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
    return column(name, kind, **notes)


def struct(*columns):
    return {"type": "struct", "fields": columns}


def metadata(*columns, partition_by=(), properties=None):
    return {
        "metaData": {
            "id": str(uuid.UUID(int=1)),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps(struct(*columns)),
            "partitionColumns": partition_by,
            "configuration": {f"delta.{key}": value for key, value in (properties or {}).items()},
            "createdTime": 0,
        }
    }


def add(table, name, rows, parquet=None, **fields):
    """Write `rows` to the file `name` of `table`. Returns its action, overridden by `fields`."""
    file, rows = table / name, pa.table(rows)
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, file, store_schema=False, **(parquet or {}))
    flat = rows.select([it.name for it in rows.schema if not pa.types.is_nested(it.type)])
    usual = {
        "path": quote(name, safe="/=@"),
        "partitionValues": {},
        "size": file.stat().st_size,
        "modificationTime": 0,
        "dataChange": True,
        "stats": to_json(statistics(flat)),
    }
    return {"add": usual | fields}


def remove(path, **fields):
    return {"remove": {"path": path, "deletionTimestamp": 1, "dataChange": True, **fields}}


def write_lines(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))


def commit(table, *lines):
    number = max((int(file.name[:20]) for file in table.glob("_delta_log/[0-9]*")), default=-1) + 1
    write_lines(table / "_delta_log" / f"{number:020}.json", lines)


def take_checkpoint(table):
    """Have delta-rs make a checkpoint, and take it out of the log. Returns its version and its rows."""
    DeltaTable(table).create_checkpoint()
    [file] = table.glob("_delta_log/*.checkpoint.parquet")
    rows = pq.read_table(file)
    file.unlink()
    (table / "_delta_log" / "_last_checkpoint").unlink()
    return int(file.name[:20]), rows


def checkpoint_in_parts(table, parts):
    version, rows = take_checkpoint(table)
    for part in range(parts):
        name = f"{version:020}.checkpoint.{part + 1:010}.{parts:010}.parquet"
        pq.write_table(rows.take(list(range(part, len(rows), parts))), table / "_delta_log" / name)
    write_lines(
        table / "_delta_log/_last_checkpoint", [{"version": version, "size": len(rows), "parts": parts}]
    )


def checkpoint_with_sidecars(table, form):
    """Turn on V2 checkpoints, and write one as `json` or `parquet`, with the files listed in two sidecars."""
    version, rows = take_checkpoint(table)
    files = rows.select(["add", "remove"]).filter(rows["add"].is_valid())
    upgrade = protocol("v2Checkpoint")
    commit(table, upgrade)
    lines = [upgrade, {"metaData": actions(table, "metaData", 0)[0]}]
    lines.append({"checkpointMetadata": {"version": version + 1}})
    (table / "_delta_log/_sidecars").mkdir()
    for number, part in enumerate([files.slice(0, 5), files.slice(5)]):
        sidecar = table / "_delta_log/_sidecars" / f"{uuid.UUID(int=number)}.parquet"
        pq.write_table(part, sidecar)
        facts = {"path": sidecar.name, "sizeInBytes": sidecar.stat().st_size, "modificationTime": 0}
        lines.append({"sidecar": facts})
    top = table / "_delta_log" / f"{version + 1:020}.checkpoint.{uuid.UUID(int=2)}.{form}"
    if form == "json":
        write_lines(top, lines)
        return
    own = pa.array(lines[2:]).type
    schema = pa.schema([rows.field("protocol"), rows.field("metaData"), *own])
    pq.write_table(pa.Table.from_pylist(lines, schema), top)


def clean_up(table):
    """Delete the commits before the last one, as the expiry of a log does."""
    for file in commit_files(table)[:-1]:
        file.unlink()
