"""Turn a model's contract into the columns and constraints of its table."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dbt_common.exceptions import DbtConfigError
from weir_clients.quoting import quote_name


@dataclass
class Contract:
    """Its names are as the model spells them, without backticks."""

    types: dict[str, str]
    not_null: set[str] = field(default_factory=set)
    checks: dict[str, str] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)
    # The text of `custom` constraints, under the column that they follow.
    suffixes: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, model: Mapping[str, Any]) -> "Contract":
        columns = {it["name"].strip("`"): it for it in model["columns"].values()}
        contract = cls({name: it["data_type"] for name, it in columns.items()})
        primary: dict[str, Any] = {}
        for name, column in columns.items():
            for constraint in column.get("constraints") or []:
                if constraint["type"] == "primary_key":
                    primary = {**constraint, "columns": [*primary.get("columns", []), name]}
                elif constraint["type"] == "custom":
                    contract.suffixes[name] = f"{contract.suffixes.get(name, '')} {constraint['expression']}"
                else:
                    contract.add({**constraint, "columns": [name]})
        for constraint in [*([primary] if primary else []), *(model.get("constraints") or [])]:
            contract.add(constraint)
        return contract

    def add(self, constraint: Mapping[str, Any]) -> None:
        kind, name, expression = constraint["type"], constraint.get("name"), constraint.get("expression")
        columns = [it.strip("`") for it in constraint.get("columns") or []]
        start = f"constraint {quote_name(name)} " if name else ""
        if kind in {"check", "custom"} and not expression:
            raise DbtConfigError(f"A {kind} constraint needs an expression")
        if unknown := {it.lower() for it in columns} - {it.lower() for it in self.types}:
            raise DbtConfigError(f"A {kind} constraint names {min(unknown)}, which the contract lacks")
        if kind == "not_null":
            self.not_null.update(it.lower() for it in columns)
        elif kind == "check":
            digest = hashlib.sha256(str(expression).encode()).hexdigest()[:12]
            self.checks[(name or f"check_{digest}").lower()] = str(expression).strip()
        elif kind == "custom":
            self.keys.append(f"{start}{expression}")
        elif kind == "unique":
            if constraint.get("warn_unsupported", True):
                self.warnings.append("Weir has no unique constraints; use a `unique` test")
        else:
            if kind == "primary_key":
                self.not_null.update(it.lower() for it in columns)
                self.keys.append(f"{start}primary key ({listed(columns)})")
            else:
                self.keys.append(f"{start}foreign key ({listed(columns)}) references {parent(constraint)}")
            if constraint.get("warn_unenforced", True):
                self.warnings.append(f"Weir records a {kind} constraint, but does not enforce it")

    def definition(self) -> str:
        """What stands in the brackets of CREATE TABLE."""
        columns = [
            f"{quote_name(name)} {kind}{' not null' * (name.lower() in self.not_null)}"
            + self.suffixes.get(name, "")
            for name, kind in self.types.items()
        ]
        checks = [f"constraint {quote_name(name)} check ({it})" for name, it in self.checks.items()]
        return ",\n  ".join([*columns, *checks, *self.keys])

    def alterations(self, not_null: set[str], checks: Mapping[str, str]) -> list[str]:
        """The clauses of ALTER TABLE that give these constraints to a table that has those."""
        kept = {name for name, it in checks.items() if self.checks.get(name) == it}
        names = [it.lower() for it in self.types]
        return [
            *(f"drop constraint {quote_name(name)}" for name in checks if name not in kept),
            *(
                f"add constraint {quote_name(name)} check ({it})"
                for name, it in self.checks.items()
                if name not in kept
            ),
            *(
                f"alter column {quote_name(it)} {'set' if it in self.not_null else 'drop'} not null"
                for it in names
                if (it in self.not_null) != (it in not_null)
            ),
        ]


def listed(columns: list[str]) -> str:
    return ", ".join(quote_name(it.strip("`")) for it in columns)


def parent(key: Mapping[str, Any]) -> str:
    if key.get("to"):
        return f"{key['to']} ({listed(key['to_columns'])})" if key.get("to_columns") else str(key["to"])
    if not key.get("expression"):
        raise DbtConfigError("A foreign_key constraint needs `to` or an expression")
    return str(key["expression"])
