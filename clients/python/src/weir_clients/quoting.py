"""Write names, strings and types as Spark's SQL."""

import re

import pyarrow as pa

# Weir would take `${` for a variable, and SQLAlchemy `%(` for a placeholder of its own.
ESCAPED = re.compile(r"[\\']|(?<=\$)\{|(?<=%)\(")

TYPE_NAMES = {
    pa.null(): "void",
    pa.bool_(): "boolean",
    pa.int8(): "tinyint",
    pa.int16(): "smallint",
    pa.int32(): "int",
    pa.int64(): "bigint",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.date32(): "date",
}


def quote_name(*parts: str | None) -> str:
    """The parts that are given, each in backticks, joined by dots."""
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts if part)


def quote_string(text: str) -> str:
    return "'" + ESCAPED.sub(r"\\\g<0>", text).replace("\0", r"\u0000") + "'"


def type_name(kind: pa.DataType) -> str:
    """The SQL type of a result's column."""
    if pa.types.is_timestamp(kind):
        return "timestamp" if kind.tz else "timestamp_ntz"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_map(kind):
        return f"map<{type_name(kind.key_type)},{type_name(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"array<{type_name(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return "struct<" + ",".join(f"{quote_name(it.name)}:{type_name(it.type)}" for it in kind) + ">"
    # Arrow has SQL's names for `string` and `binary`.
    return TYPE_NAMES.get(kind, str(kind))
