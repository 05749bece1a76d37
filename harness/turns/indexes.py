"""Creates, drops and damages indexes between the steps of a table, and looks rows up by them."""

from pathlib import Path
from random import Random

from harness.tables.indexes import damage, index_objects
from harness.turns.checks import Checks
from harness.turns.conditions import Conditions, either
from harness.turns.table import Path as Column
from harness.turns.table import Table

NO_KEYS = ("FLOAT", "DOUBLE", "BOOLEAN")


def keys_of(table: Table) -> list[Column]:
    return [it for it in table.scalars if it.scalar.name not in NO_KEYS and it.id not in table.partitions]


class Indexes:
    def __init__(self, random: Random, folder: Path, checks: Checks) -> None:
        self.random, self.folder, self.checks = random, folder, checks

    def after_step(self) -> None:
        history, name = self.checks.history, self.checks.name
        draw, columns = self.random.random(), keys_of(history.table)
        if draw < 0.5 and columns:
            self.run(f"CREATE BLOOMFILTER INDEX ON {name} FOR COLUMNS ({self.random.choice(columns)})")
        elif draw < 0.55 and columns:
            self.run(f"DROP BLOOMFILTER INDEX ON {name} FOR COLUMNS ({self.random.choice(columns)})")
        elif draw < 0.7:
            print("--", damage(self.random, index_objects(self.folder)))
        number = self.random.choice(history.readable)
        self.look_up(name, history.table)
        self.look_up(f"{name} VERSION AS OF {number}", history.versions[number].table)

    def run(self, sql: str) -> None:
        print(f"{sql};")
        self.checks.weir.run(sql)

    def look_up(self, name: str, table: Table) -> None:
        conditions = Conditions(self.random, table)
        for column in keys_of(table):
            where = either(
                [conditions.comparison(column, "=", conditions.constant(column)) for _ in range(2)]
            )
            rows = filter(where.holds, table.rows)
            self.checks.expect(self.checks.weir, f"SELECT * FROM {name} WHERE {where.sql}", table, rows)
