"""How dbt names Weir's tables and columns, and sorts their types."""

from dataclasses import dataclass
from typing import Any, ClassVar

from dbt.adapters.base.column import Column
from dbt.adapters.base.relation import BaseRelation
from dbt.adapters.contracts.relation import ComponentName
from weir_clients.quoting import quote_name


@dataclass(frozen=True, eq=False, repr=False)
class WeirRelation(BaseRelation):
    quote_character: str = "`"
    # Spark lets a model give a filtered `ref` an alias of its own.
    require_alias: bool = False

    def _is_exactish_match(self, field: ComponentName, value: str) -> bool:
        """Names match in any case, quoted or not."""
        return self.path.get_lowered_part(field) == value.lower()


@dataclass
class WeirColumn(Column):
    """Its `dtype` is the whole type, such as `decimal(9,2)`."""

    TYPE_LABELS: ClassVar[dict[str, str]] = {"TEXT": "string"}

    @property
    def quoted(self) -> str:
        return quote_name(self.column)

    @property
    def data_type(self) -> str:
        return self.dtype

    @property
    def family(self) -> str:
        return self.dtype.partition("(")[0].lower()

    def is_string(self) -> bool:
        return self.family in {"string", "varchar", "char"}

    def is_integer(self) -> bool:
        return self.family in {"tinyint", "smallint", "int", "integer", "bigint", "long"}

    def is_numeric(self) -> bool:
        return self.family in {"decimal", "numeric"}

    def can_expand_to(self, other_column: Column) -> bool:
        """A query's text is always a `string`, which is no change to a `varchar` column."""
        return self.is_string() and other_column.is_string()

    def literal(self, value: Any) -> str:
        return f"cast({value} as {self.dtype})"

    @classmethod
    def string_type(cls, size: int) -> str:
        return "string"

    @classmethod
    def numeric_type(cls, dtype: str, precision: Any, scale: Any) -> str:
        return "decimal" if precision is None or scale is None else f"decimal({precision},{scale})"
