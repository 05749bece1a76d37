"""A table's key indexes as they are stored: read by the manual's description of the format, or damaged."""

import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from harness.tables.folders import all_files

RECORD = struct.Struct("<qqHBBI")
PAGE_ENTRIES = 1024


def index_folder(table: Path) -> Path:
    return table / "_weir" / "index"


def index_objects(table: Path) -> list[Path]:
    """The parts and the lists of files, in use or not."""
    return sorted(index_folder(table).glob("*.keys"))


def index_bytes(table: Path) -> int:
    return sum(file.stat().st_size for file in all_files(index_folder(table)))


def manifests(table: Path) -> list[Path]:
    return sorted((index_folder(table) / "manifests").glob("*.json"))


def segments(table: Path) -> list[dict[str, Any]]:
    """Those of every index, in the newest manifest."""
    indexes = json.loads(manifests(table)[-1].read_text())["manifest"]["indexes"]
    return [segment for index in indexes for segment in index["segments"]]


def listed_objects(table: Path) -> list[Path]:
    names = [each["id"] for segment in segments(table) for each in [segment, *segment["parts"]]]
    return sorted(index_folder(table) / f"{name}.keys" for name in names)


def entries(table: Path) -> Iterator[tuple[int, int]]:
    """Each key of every index, with the number of its block in its segment."""
    for part in (part for segment in segments(table) for part in segment["parts"]):
        data = (index_folder(table) / f"{part['id']}.keys").read_bytes()
        directory = data[-RECORD.size * -(-part["entries"] // PAGE_ENTRIES) :]
        assert zlib.crc32(directory) == part["checksum"]
        start = 0
        for first, _, count, key_bits, block_bits, checksum in RECORD.iter_unpack(directory):
            width = key_bits + block_bits
            page = data[start : start + -(-count * width // 8)]
            assert zlib.crc32(page) == checksum
            start, bits = start + len(page), int.from_bytes(page, "little")
            for at in range(count):
                step, block = divmod(bits >> at * width & (1 << width) - 1, 1 << block_bits)
                yield first + step, part["firstBlock"] + block


def damage(random: Random, files: list[Path]) -> str:
    """Spoil one of `files`, and say how."""
    if not (files := [file for file in files if file.stat().st_size]):
        return "nothing to damage"
    file, how = random.choice(files), random.choice(["delete", "cut", "flip", "flip", "swap"])
    data = bytearray(file.read_bytes())
    if how == "cut":
        del data[random.randrange(len(data)) :]
    elif how == "flip":
        data[random.randrange(len(data))] ^= 1 << random.randrange(8)
    elif how == "swap":
        data = bytearray(random.choice(files).read_bytes())
    file.unlink()
    if how != "delete":
        file.write_bytes(data)
    return f"{how} {file.name}"
