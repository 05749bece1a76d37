"""Random Delta tables. Each has a key `k`, a small second key `j`, and a row number `v`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import pyarrow as pa

from harness.datasets.key_types import VALUES, ascending
from harness.tables.by_hand import File, write_table
from harness.tables.schemas import INSTANT, WALL_TIME
from harness.tables.statistics import exact, lossy, statistics

INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]
DECIMALS = [pa.decimal128(7, 2), pa.decimal128(18, 0), pa.decimal128(30, 2)]
FLOATS = [pa.float32(), pa.float64()]
# The types of a family compare with one another without loss.
FAMILIES = [
    [pa.int64()],
    INTEGERS,
    DECIMALS,
    INTEGERS + DECIMALS,
    FLOATS,
    [pa.float64()],
    [pa.string()],
    [INSTANT],
    [pa.string()],
    [WALL_TIME],
    [pa.date32(), WALL_TIME],
    [pa.date32()],
    [INSTANT],
    [pa.binary()],
    [pa.bool_()],
]


@dataclass
class Table:
    name: str
    rows: pa.Table
    # The least and the greatest key of each file, which is where a wrong bound loses a row.
    edges: list[object]

    @property
    def kind(self) -> pa.DataType:
        return self.rows["k"].type


def draw_table(
    random: Random, folder: Path, kind: pa.DataType, count: int, values: Sequence[object], ordered: float
) -> Table:
    """Write a table of `count` rows with keys among `values`, sorted with the chance `ordered`."""
    nulls = random.choice([0, 0, 0.1, 0.3])

    def column(values: Sequence[object]) -> list[object]:
        return [None if random.random() < nulls else random.choice(values) for _ in range(count)]

    keys = column(values)
    if random.random() < ordered:
        keys.sort(key=ascending, reverse=random.random() < 0.3)
    second = column(range(4))
    if random.random() < 0.3:
        second.sort(key=ascending)
    rows = pa.table(
        {
            "k": pa.array(keys, kind),
            "j": pa.array(second, pa.int32()),
            "v": pa.array(range(count), pa.int64()),
        }
    )
    layouts: list[list[str]] = [[], [], [], [], ["j"], ["k"]]
    partition_by = random.choice(layouts)
    # The log has no way to write an empty string as a partition value.
    if not count or (partition_by == ["k"] and (kind in [*FLOATS, pa.binary()] or "" in keys)):
        partition_by = []
    files = [draw_file(random, part) for part in draw_parts(random, rows, partition_by)]
    write_table(folder, files, partition_by)
    by_file = [sorted(file.rows["k"].drop_null().to_pylist(), key=ascending) for file in files]
    return Table(folder.name, rows, [key for keys in by_file for key in keys[:1] + keys[-1:]])


def draw_parts(random: Random, rows: pa.Table, partition_by: Sequence[str]) -> Iterator[pa.Table]:
    """Cut `rows` into files. Those of an unpartitioned table may be empty."""
    cuts = sorted(random.randint(0, rows.num_rows) for _ in range(random.randint(0, 2 + rows.num_rows // 5)))
    for start, end in itertools.pairwise([0, *cuts, rows.num_rows]):
        part = rows.slice(start, end - start)
        if not partition_by:
            yield part
            continue
        values = part[partition_by[0]].to_pylist()
        for value in dict.fromkeys(values):
            yield part.filter(pa.array([it == value for it in values]))


def draw_file(random: Random, rows: pa.Table) -> File:
    stats = statistics(rows, random.choice([exact, lossy, lossy]))
    is_logged = True
    match random.randrange(20):
        case 0:
            is_logged = False
        case 1:
            stats = {"numRecords": rows.num_rows}
        case 2:
            del stats[random.choice(list(stats))]
        case 3:
            stats[random.choice(["minValues", "maxValues", "nullCount"])].pop("k", None)
    parquet = {"row_group_size": random.choice([1, 3, 1000]), "write_statistics": random.random() < 0.9}
    if random.random() < 0.4:
        parquet |= {"write_page_index": True, "max_rows_per_page": 2, "use_dictionary": False}
    parquet["store_decimal_as_integer"] = random.random() < 0.5
    return File(rows, stats if is_logged else None, parquet)


def draw_tables(random: Random, folder: Path, seed: int, ordered: float = 0.85) -> list[Table]:
    """Two large tables and two small ones, whose keys can be compared. Seeds take the families in turn."""
    family = FAMILIES[seed % len(FAMILIES)]
    counts = {"a": random.randint(30, 70), "b": random.randint(10, 40), "c": random.randint(2, 8)}
    counts["d"] = random.randint(0, 3)
    tables: list[Table] = []
    for name, count in counts.items():
        kind = random.choice(family)
        edges = [key for table in tables[:2] if table.kind == kind for key in table.edges]
        values = VALUES[kind] + edges * 3 * (name in "cd")
        tables.append(draw_table(random, folder / f"{name}{seed}", kind, count, values, ordered))
    return tables
