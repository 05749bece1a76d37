"""Write SQLAlchemy's tables, constraints, comments and indexes as Weir's statements."""

import hashlib
from typing import Any

from sqlalchemy import exc
from sqlalchemy.sql import compiler

from weir_clients.quoting import quote_string


class WeirDDLCompiler(compiler.DDLCompiler):
    def get_column_specification(self, column: Any, **kw: Any) -> str:
        # Delta's identity columns are all BIGINT.
        kind = "BIGINT" if column.identity else self.dialect.type_compiler_instance.process(column.type)
        parts = [self.preparer.format_column(column), kind]
        if not column.nullable:
            parts.append("NOT NULL")
        if generated := column.computed if column.computed is not None else column.identity:
            parts.append(self.process(generated))
        elif (default := self.get_column_default_string(column)) is not None:
            parts.append(f"DEFAULT {default}")
        if column.comment is not None:
            parts.append(f"COMMENT {quote_string(column.comment)}")
        return " ".join(parts)

    def visit_create_column(self, create: Any, first_pk: bool = False, **kw: Any) -> str:
        """A column's own constraints follow it as those of the table."""
        column = create.element
        return ", ".join([self.get_column_specification(column), *map(self.process, column.constraints)])

    def visit_computed_column(self, generated: Any, **kw: Any) -> str:
        if generated.persisted is False:
            raise exc.CompileError("Delta stores every generated column")
        return f"GENERATED ALWAYS AS ({self.expression(generated.sqltext)})"

    def visit_check_constraint(self, constraint: Any, **kw: Any) -> str:
        condition = self.expression(constraint.sqltext)
        name = self.preparer.format_constraint(constraint) if constraint.name is not None else None
        # Delta needs a name.
        name = name or f"check_{hashlib.sha256(condition.encode()).hexdigest()[:12]}"
        return f"CONSTRAINT {name} CHECK ({condition})"

    visit_column_check_constraint = visit_check_constraint

    def visit_unique_constraint(self, constraint: Any, **kw: Any) -> str:
        raise exc.CompileError("Weir has no unique constraints")

    def define_constraint_cascades(self, constraint: Any, **kw: Any) -> str:
        if {(it or "NO ACTION").upper() for it in [constraint.ondelete, constraint.onupdate]} != {
            "NO ACTION"
        }:
            raise exc.CompileError("Weir does not enforce foreign keys, so it has no ON DELETE or ON UPDATE")
        return ""

    def post_create_table(self, table: Any) -> str:
        options, text = table.dialect_options["weir"], ""
        for option, clause in [("partition_by", "PARTITIONED BY"), ("cluster_by", "CLUSTER BY")]:
            if names := options[option]:
                quoted = map(self.preparer.quote, [names] if isinstance(names, str) else names)
                text += f"\n{clause} ({', '.join(quoted)})"
        if options["location"]:
            text += f"\nLOCATION {quote_string(options['location'])}"
        if table.comment is not None:
            text += f"\nCOMMENT {quote_string(table.comment)}"
        if properties := options["tblproperties"]:
            pairs = (f"{quote_string(name)} = {quote_string(str(it))}" for name, it in properties.items())
            text += f"\nTBLPROPERTIES ({', '.join(pairs)})"
        return text

    def visit_create_index(self, create: Any, *_: Any, **kw: Any) -> str:
        index = create.element
        if index.unique or len(index.expressions) != 1:
            raise exc.CompileError("An index of Weir has one column, and is not unique")
        return (
            f"CREATE INDEX {'IF NOT EXISTS ' * create.if_not_exists}{self.index_on_table(index)}"
            f" ({self.expression(index.expressions[0])})"
        )

    def visit_drop_index(self, drop: Any, **kw: Any) -> str:
        return f"DROP INDEX {'IF EXISTS ' * drop.if_exists}{self.index_on_table(drop.element)}"

    def index_on_table(self, index: Any) -> str:
        return f"{self.preparer.format_constraint(index)} ON {self.preparer.format_table(index.table)}"

    def expression(self, element: Any) -> str:
        return self.sql_compiler.process(element, include_table=False, literal_binds=True)
