"""Turn rows of Python values into the Arrow batches that a statement binds."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa
from adbc_driver_manager import AdbcStatusCode, DataError

Row = Sequence[Any] | Mapping[str, Any]

# The driver sends no message above 16 MiB.
BATCH_BYTES = 4 << 20


def bound(rows: Sequence[Row]) -> pa.RecordBatchReader:
    """Weir binds by name where the columns have the names of the statement's parameters."""
    if isinstance(rows[0], Mapping):
        named: Sequence[Any] = rows
        values = {name: [row[name] for row in named] for name in rows[0]}
    else:
        values = {str(number): list(it) for number, it in enumerate(zip(*rows, strict=True))}
    try:
        return in_batches(pa.table({name: column(it) for name, it in values.items()}))
    except (pa.ArrowException, ArithmeticError, TypeError, ValueError) as error:
        raise DataError(
            f"a parameter cannot be sent: {error}", status_code=AdbcStatusCode.INVALID_DATA
        ) from error


def in_batches(table: pa.Table) -> pa.RecordBatchReader:
    def halved(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        if batch.nbytes <= BATCH_BYTES or len(batch) == 1:
            return [batch]
        return halved(batch[: len(batch) // 2]) + halved(batch[len(batch) // 2 :])

    # The driver sends the schema with the first batch, so there must be one.
    batches = table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
    return pa.RecordBatchReader.from_batches(table.schema, [part for it in batches for part in halved(it)])


def column(values: list[Any]) -> pa.Array:
    """One type for all values. Left to itself, Arrow takes that of the first, and cuts the others to fit."""
    given = [it for it in values if it is not None]
    if given and isinstance(given[0], pa.Scalar):
        return pa.array(values, given[0].type)
    if any(isinstance(it, datetime) for it in given):
        return timestamps(values)
    if any(isinstance(it, Decimal) or (isinstance(it, int) and not -(2**63) <= it < 2**63) for it in given):
        decimals = [None if it is None else Decimal(str(it)) for it in values]
        if all(it is None or it.is_finite() for it in decimals):
            return pa.array(decimals)
        raise ValueError("a decimal has no NaN and no infinity")
    return pa.array(values)


def timestamps(values: list[Any]) -> pa.Array:
    moments = [datetime.combine(it, time()) if type(it) is date else it for it in values]
    if not all(it is None or isinstance(it, datetime) for it in moments):
        raise ValueError("it holds both timestamps and other values")
    zoned = {it.utcoffset() is not None for it in moments if it is not None}
    if len(zoned) > 1:
        raise ValueError("it holds timestamps both with and without a zone")
    return pa.array(moments, pa.timestamp("us", UTC if zoned.pop() else None))
