"""The types that SQLAlchemy lacks or writes otherwise, and the way from Arrow's types to its own."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
from sqlalchemy import types
from sqlalchemy.engine import Dialect
from sqlalchemy.types import TypeEngine

from weir_clients.quoting import quote_string

TypeArgument = TypeEngine[Any] | type[TypeEngine[Any]]
Processor = Callable[[Any], Any]

# What a `Numeric` without a precision stands for. SQL's bare DECIMAL would round to whole numbers.
DEFAULT_PRECISION, DEFAULT_SCALE = 38, 18


class TINYINT(types.SmallInteger):
    __visit_name__ = "TINYINT"


class DECIMAL(types.DECIMAL[Decimal]):
    """Always gives decimals. pandas turns `asdecimal` off, even under `coerce_float=False`."""

    def result_processor(self, dialect: Dialect, coltype: object) -> None:
        return None


class Nested(TypeEngine[Any]):
    """Its values are sent with their type, which Arrow could not guess for a map or an empty list."""

    hashable = False

    def bind_processor(self, dialect: Dialect) -> Processor:
        kind = to_arrow(self)
        return lambda value: None if value is None else pa.scalar(value, kind)

    def result_processor(self, dialect: Dialect, coltype: object) -> Processor:
        return lambda value: with_dicts(value, self)


class ARRAY(Nested):
    __visit_name__ = "ARRAY"

    def __init__(self, item_type: TypeArgument) -> None:
        self.item_type = instance(item_type)


class MAP(Nested):
    __visit_name__ = "MAP"

    def __init__(self, key_type: TypeArgument, value_type: TypeArgument) -> None:
        self.key_type, self.value_type = instance(key_type), instance(value_type)


class STRUCT(Nested):
    __visit_name__ = "STRUCT"

    def __init__(self, fields: Mapping[str, TypeArgument] | tuple[tuple[str, TypeArgument], ...]) -> None:
        # A tuple, since the arguments of a type are part of the key of a cached statement.
        self.fields = tuple((name, instance(it)) for name, it in dict(fields).items())


class DateLiteral(types.Date):
    def literal_processor(self, dialect: Dialect) -> Callable[[date], str]:
        return lambda value: f"DATE '{date.isoformat(value)}'"


class TimestampLiteral(types.DateTime):
    def literal_processor(self, dialect: Dialect) -> Callable[[datetime], str]:
        def literal(value: datetime) -> str:
            has_zone = self.timezone or getattr(value, "tzinfo", None)
            return f"{'TIMESTAMP' if has_zone else 'TIMESTAMP_NTZ'} {quote_string(str(value))}"

        return literal


def instance(kind: TypeArgument) -> TypeEngine[Any]:
    return kind() if isinstance(kind, type) else kind


def is_single_precision(kind: types.Float[Any]) -> bool:
    """A precision counts bits. Without one, only the types that are named after Weir's FLOAT are that."""
    if isinstance(kind, types.Double):
        return False
    return kind.precision <= 24 if kind.precision else isinstance(kind, types.FLOAT | types.REAL)


def decimal_size(kind: types.Numeric[Any]) -> tuple[int, int]:
    if kind.precision is None:
        return DEFAULT_PRECISION, DEFAULT_SCALE if kind.scale is None else kind.scale
    return kind.precision, kind.scale or 0


def with_dicts(value: Any, kind: TypeEngine[Any]) -> Any:
    """Arrow gives a map as a list of pairs."""
    if value is None:
        return None
    if isinstance(kind, MAP):
        return {key: with_dicts(it, kind.value_type) for key, it in value}
    if isinstance(kind, ARRAY | types.ARRAY):
        return [with_dicts(it, kind.item_type) for it in value]
    if isinstance(kind, STRUCT):
        return {name: with_dicts(value[name], it) for name, it in kind.fields}
    return value


def to_arrow(kind: TypeEngine[Any]) -> pa.DataType:
    """A type that holds every value of `kind`."""
    match kind:
        case ARRAY() | types.ARRAY():
            return pa.list_(to_arrow(kind.item_type))
        case MAP():
            return pa.map_(to_arrow(kind.key_type), to_arrow(kind.value_type))
        case STRUCT():
            return pa.struct([(name, to_arrow(it)) for name, it in kind.fields])
        case types.Boolean():
            return pa.bool_()
        case types.Integer():
            return pa.int64()
        case types.Float():
            return pa.float64()
        case types.Numeric():
            return pa.decimal128(*decimal_size(kind))
        case types.DateTime():
            return pa.timestamp("us", "UTC" if kind.timezone else None)
        case types.Date():
            return pa.date32()
        case types.LargeBinary() | types.BINARY() | types.VARBINARY():
            return pa.binary()
        case types.String():
            return pa.string()
    raise TypeError(f"a nested type cannot hold {kind!r}")


PLAIN_TYPES: dict[pa.DataType, Callable[[], TypeEngine[Any]]] = {
    pa.bool_(): types.BOOLEAN,
    pa.int8(): TINYINT,
    pa.int16(): types.SMALLINT,
    pa.int32(): types.INTEGER,
    pa.int64(): types.BIGINT,
    pa.float32(): types.FLOAT,
    pa.float64(): types.DOUBLE,
    pa.date32(): types.DATE,
    pa.string(): types.String,
    pa.binary(): types.LargeBinary,
}


def from_arrow(kind: pa.DataType) -> TypeEngine[Any]:
    if pa.types.is_timestamp(kind):
        return types.TIMESTAMP(timezone=kind.tz is not None)
    if pa.types.is_decimal(kind):
        return DECIMAL(kind.precision, kind.scale)
    if pa.types.is_map(kind):
        return MAP(from_arrow(kind.key_type), from_arrow(kind.item_type))
    if pa.types.is_list(kind):
        return ARRAY(from_arrow(kind.value_type))
    if pa.types.is_struct(kind):
        return STRUCT({it.name: from_arrow(it.type) for it in kind})
    return PLAIN_TYPES.get(kind, types.NullType)()


def frame_types(frame: Any) -> dict[str, TypeEngine[Any]]:
    """A `dtype` for `to_sql`, which by itself stores decimals, bytes, lists and dicts as text."""
    found = {}
    for name, column in frame.items():
        if column.dtype == object and column.notna().any():
            kind = pa.array(column, from_pandas=True).type
            # Later rows may have more digits.
            found[name] = from_arrow(pa.decimal128(38, kind.scale) if pa.types.is_decimal(kind) else kind)
    return found
