"""Delta on Spark and Weir take turns on one table, and after each step both must read what a model holds.

Each seed is one table and `STEPS` steps. `--cases` is the number of steps in all.
"""

import re
import shutil
from functools import partial
from random import Random

import pytest

from harness.spark.delta import at
from harness.tables.log import commit_files, version
from harness.turns.checks import Checks
from harness.turns.definitions import Definitions, spark_can_define
from harness.turns.engines import (
    SPARK_SETTINGS,
    WEIR_SETTINGS,
    WRITING_MODES,
    ZONE,
    ZONES,
    RefusedError,
    SparkEngine,
    WeirEngine,
)
from harness.turns.indexes import Indexes
from harness.turns.table import History
from harness.turns.upkeep import Upkeep
from harness.turns.writes import Writes

STEPS = 20
DEFAULT_CASES = 60
SPARK_SHARE = 0.4


def pytest_generate_tests(metafunc):
    first, cases = metafunc.config.getoption("--seed"), metafunc.config.getoption("--cases") or DEFAULT_CASES
    metafunc.parametrize("seed", range(first, first + -(-cases // STEPS)))


def checkpoint_versions(folder):
    return [int(file.name[:20]) for file in (folder / "_delta_log").glob("[0-9]*.checkpoint.*")]


def overwrites_char_partitions(_, step):
    """Spark matches those by their text, which it does not pad, so it misses even some that it wrote."""
    kinds = [step.table.path(each).scalar.name for each in step.table.partitions]
    return "dynamic" in step.settings.values() and "CHAR" in kinds


def drops_field_beside_char(before, step):
    """Spark keeps the old fields in its note of the lengths, and then cannot read the column."""
    old = {each.id: str(each.type) for each in before.schema.fields}
    changed = (
        each for each in step.table.schema.fields if old.get(each.id, str(each.type)) != str(each.type)
    )
    return "DROP COLUMN" in "".join(step.statements) and any("CHAR" in old[each.id] for each in changed)


def replaces_by_every_boolean(_, step):
    """Spark loses that side of an OR, and then refuses the rows that meet only it."""
    return re.search(r"REPLACE WHERE .*(>= false|<= true)", "".join(step.statements))


FAULTS_OF_SPARK = [overwrites_char_partitions, drops_field_beside_char, replaces_by_every_boolean]


class Turns:
    def __init__(self, random, folder, spark, weir):
        self.random, self.folder, self.spark, self.weir = random, folder, spark, weir
        self.history = History()
        self.definitions = Definitions(random, at(folder))
        self.writes = Writes(random, at(folder), self.definitions)
        self.upkeep = Upkeep(random, at(folder), self.definitions, self.history)
        self.checks = Checks(random, at(folder), self.history, spark, weir)
        self.indexes = Indexes(Random(str(random.getstate())), folder, self.checks)

    def draw(self, by_spark):
        if not self.history.versions:
            return next(step for step in iter(self.definitions.create, None) if spark_can_define(step.table))
        table, writes, definitions, upkeep = self.history.table, self.writes, self.definitions, self.upkeep
        kinds = {
            writes.insert: 3 if len(table.rows) < 25 else 1,
            writes.overwrite: 0.7,
            writes.replace_where: 1,
            writes.delete: 2.5,
            writes.update: 3,
            writes.merge: 3.5,
            partial(definitions.create_anew, by_spark=by_spark): 0.6,
            definitions.add_column: 1,
            definitions.rename_column: 1,
            definitions.drop_column: 1,
            definitions.widen_column: 2,
            definitions.change_constraints: 1,
            definitions.change_clustering: 0.4,
            partial(definitions.set_property, by_spark=by_spark): 2,
            partial(upkeep.optimize, by_spark=by_spark): 2,
            upkeep.reorg: 0.6,
            upkeep.restore: 1.4,
            upkeep.vacuum: 0.7,
            partial(upkeep.checkpoint, by_spark=by_spark): 1.4,
        }
        if len(table.rows) < 4:
            kinds = {writes.insert: 4, writes.merge: 1, upkeep.restore: 0.5}
        while True:
            [kind] = self.random.choices(list(kinds), list(kinds.values()))
            step = kind(table)
            # Most writes that would fail or change nothing are drawn again, as they show little.
            is_idle = step and (step.refusal or (kind in (writes.delete, writes.update) and not step.changes))
            if step and by_spark and any(fault(table, step) for fault in FAULTS_OF_SPARK):
                continue
            if step and spark_can_define(step.table) and not (is_idle and self.random.random() < 0.7):
                return step

    def take(self):
        by_spark = self.random.random() < SPARK_SHARE
        engine, step = self.spark if by_spark else self.weir, self.draw(by_spark)
        modes = {name: self.random.choice(values) for name, values in WRITING_MODES.items() if by_spark}
        if by_spark and step.table.has("enableRowTracking"):
            # Spark's writes do not find `_metadata` under the padding of a CHAR.
            modes["spark.sql.readSideCharPadding"] = "false"
        settings = step.settings | modes
        # Shown by pytest if the test fails.
        print(
            f"-- {engine.name}, at version {self.history.latest}", *(f"{k}={v}" for k, v in settings.items())
        )
        with engine.setting(settings):
            for sql in step.statements:
                print(f"{sql};")
                if step.refusal:
                    with pytest.raises(RefusedError, match=re.compile(step.refusal, re.IGNORECASE)):
                        engine.run(sql)
                    assert version(self.folder) == self.history.latest
                else:
                    engine.run(sql)
            if step.checkpoints and by_spark:
                print("-- A checkpoint")
                self.spark.spark.checkpoint(self.folder)
        if step.checkpoints:
            assert max(checkpoint_versions(self.folder)) >= self.history.latest + (not by_spark)
        self.history.record(step, version(self.folder))
        self.checks.after_step()
        self.indexes.after_step()

    def read_from_checkpoint(self):
        """Read a copy without the commits before its last checkpoint, which no engine has in its cache."""
        copy = shutil.copytree(self.folder, self.folder.with_name("copy"))
        for commit in commit_files(copy)[: max(checkpoint_versions(copy), default=0)]:
            commit.unlink()
        self.checks.rows(at(copy))


@pytest.mark.timeout(900)
def test_spark_and_weir_read_what_either_wrote(request, spark, partitions, seed):
    db = request.getfixturevalue("cluster" if seed % 2 else "embedded")
    random = Random(seed)
    zone = {ZONE: random.choice(ZONES)}
    print(
        f"-- Seed {seed}, in the zone {zone[ZONE]}, with {partitions.apply(seed, db.connection)} partitions."
    )
    print(f"-- To run it alone: --seed={seed} --cases={STEPS}")
    turns = Turns(random, db.folder / "t", SparkEngine(spark), WeirEngine(db))
    with turns.spark.setting(zone | SPARK_SETTINGS), turns.weir.setting(zone | WEIR_SETTINGS):
        for _ in range(STEPS):
            turns.take()
        turns.read_from_checkpoint()
