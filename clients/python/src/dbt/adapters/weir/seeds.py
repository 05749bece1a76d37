"""Send a seed's values as Arrow strings, so that no value is ever read as SQL."""

from decimal import Decimal

import agate
import pyarrow as pa


def as_text(seed: agate.Table) -> pa.Table:
    """The columns are named c0, c1 and so on."""
    return pa.table(
        {
            f"c{number}": pa.array([text_of(it) for it in column], pa.string())
            for number, column in enumerate(seed.columns)
        }
    )


def text_of(value: object) -> str | None:
    """A text that casts to the value."""
    if isinstance(value, Decimal) and value.is_finite():
        return str(int(value)) if value == int(value) else format(value, "f")
    return None if value is None else str(value)
