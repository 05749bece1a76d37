"""Write SQLAlchemy's expressions, types and names as Spark's SQL."""

import math
from typing import Any

from sqlalchemy import exc, types
from sqlalchemy.sql import compiler

from weir_clients.quoting import quote_name, quote_string
from weir_clients.sqlalchemy.types import MAP, STRUCT, decimal_size, is_single_precision


class WeirPreparer(compiler.IdentifierPreparer):
    def __init__(self, dialect: Any) -> None:
        super().__init__(dialect, initial_quote="`", escape_quote="`")

    def _requires_quotes(self, value: str) -> bool:
        """Names match in any case, so quotes cost nothing, and no list of keywords can fall behind."""
        return True

    def quote_schema(self, schema: str) -> str:
        """A schema may be given as `catalog.schema`."""
        return ".".join(map(self.quote, schema.split(".")))


class WeirTypeCompiler(compiler.GenericTypeCompiler):
    def visit_TINYINT(self, type_: Any, **kw: Any) -> str:
        return "TINYINT"

    def visit_FLOAT(self, type_: Any, **kw: Any) -> str:
        return "FLOAT" if is_single_precision(type_) else "DOUBLE"

    visit_REAL = visit_DOUBLE = visit_DOUBLE_PRECISION = visit_FLOAT

    def visit_DECIMAL(self, type_: Any, **kw: Any) -> str:
        return "DECIMAL({}, {})".format(*decimal_size(type_))

    visit_NUMERIC = visit_DECIMAL

    def visit_TIMESTAMP(self, type_: Any, **kw: Any) -> str:
        return "TIMESTAMP" if type_.timezone else "TIMESTAMP_NTZ"

    visit_DATETIME = visit_TIMESTAMP

    def visit_TIME(self, type_: Any, **kw: Any) -> str:
        raise exc.CompileError("Delta has no type for a time of day")

    def visit_VARCHAR(self, type_: Any, **kw: Any) -> str:
        return f"VARCHAR({type_.length})" if type_.length else "STRING"

    visit_NVARCHAR = visit_VARCHAR

    def visit_CHAR(self, type_: Any, **kw: Any) -> str:
        return f"CHAR({type_.length or 1})"

    visit_NCHAR = visit_CHAR

    def visit_TEXT(self, type_: Any, **kw: Any) -> str:
        return "STRING"

    visit_CLOB = visit_NCLOB = visit_JSON = visit_TEXT

    def visit_BINARY(self, type_: Any, **kw: Any) -> str:
        return "BINARY"

    visit_BLOB = visit_VARBINARY = visit_BINARY

    def visit_ARRAY(self, type_: Any, **kw: Any) -> str:
        depth = getattr(type_, "dimensions", None) or 1
        return "ARRAY<" * depth + self.process(type_.item_type) + ">" * depth

    def visit_MAP(self, type_: MAP, **kw: Any) -> str:
        return f"MAP<{self.process(type_.key_type)}, {self.process(type_.value_type)}>"

    def visit_STRUCT(self, type_: STRUCT, **kw: Any) -> str:
        return f"STRUCT<{', '.join(f'{quote_name(name)}: {self.process(it)}' for name, it in type_.fields)}>"


class WeirCompiler(compiler.SQLCompiler):
    def render_literal_value(self, value: Any, type_: types.TypeEngine[Any]) -> str:
        if isinstance(value, bytes):
            return f"X'{value.hex()}'"
        if isinstance(value, float) and isinstance(type_, types.Float):
            # Without its suffix, 0.1 is a decimal.
            return f"{float(value)!r}D" if math.isfinite(value) else f"CAST('{value}' AS DOUBLE)"
        text = super().render_literal_value(value, type_)
        # SQLAlchemy has doubled the quotes, and left the backslashes.
        return quote_string(text[1:-1].replace("''", "'")) if text.startswith("'") else text

    def limit_clause(self, select: Any, **kw: Any) -> str:
        clauses = [("LIMIT", select._limit_clause), ("OFFSET", select._offset_clause)]
        return "".join(f"\n {word} {self.process(it, **kw)}" for word, it in clauses if it is not None)

    def fetch_clause(self, select: Any, *_: Any, **kw: Any) -> str:
        if any(select._fetch_clause_options.values()):
            raise exc.CompileError("Weir has no FETCH with ties or in percent")
        return self.limit_clause(select.limit(select._fetch_clause), **kw)

    def visit_frame_clause(self, frameclause: Any, **kw: Any) -> str:
        """The bounds of a window are constants."""
        kw["literal_execute"] = True
        return str(super().visit_frame_clause(frameclause, **kw))  # type: ignore[no-untyped-call]

    def _format_frame_clause(self, range_: Any, **kw: Any) -> str:
        """Likewise in SQLAlchemy 2.0."""
        kw["literal_execute"] = True
        return str(super()._format_frame_clause(range_, **kw))  # type: ignore[misc]

    def for_update_clause(self, select: Any, **kw: Any) -> str:
        raise exc.CompileError("Weir has no locks, and so no FOR UPDATE")

    def visit_empty_set_expr(self, element_types: Any, **kw: Any) -> str:
        return f"SELECT {', '.join(f'NULL AS c{it}' for it in range(len(element_types) or 1))} WHERE false"

    def visit_now_func(self, function: Any, **kw: Any) -> str:
        return "current_timestamp()"

    def visit_localtimestamp_func(self, function: Any, **kw: Any) -> str:
        return "localtimestamp()"

    def visit_aggregate_strings_func(self, fn: Any, **kw: Any) -> str:
        return f"string_agg{self.function_argspec(fn, **kw | {'literal_execute': True})}"

    def visit_regexp_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        return f"({self.process(binary.left, **kw)} RLIKE {self.pattern(binary, binary.right, **kw)})"

    def visit_not_regexp_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        return f"(NOT {self.visit_regexp_match_op_binary(binary, operator, **kw)})"

    def visit_regexp_replace_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        pattern, replacement = binary.right.clauses
        text, pattern = self.process(binary.left, **kw), self.pattern(binary, pattern, **kw)
        return f"regexp_replace({text}, {pattern}, {self.process(replacement, **kw)})"

    def pattern(self, binary: Any, pattern: Any, **kw: Any) -> str:
        flags, text = binary.modifiers.get("flags"), self.process(pattern, **kw)
        return f"concat({quote_string(f'(?{flags})')}, {text})" if flags else text

    def visit_getitem_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        """SQLAlchemy counts the elements of an array from 1."""
        return f"try_element_at({self.process(binary.left, **kw)}, {self.process(binary.right, **kw)})"
