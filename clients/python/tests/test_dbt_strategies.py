"""Each incremental strategy and option leaves the rows that dbt-databricks documents for it."""

from dataclasses import dataclass, field

import pytest
from dbt_project import Project, model

FIRST = "select * from values (1, 'a', 10), (2, 'a', 20), (3, 'b', 30), (4, null, 40) as t(id, part, n)"
ONE, TWO, THREE, FOUR = OLD = [(1, "a", 10), (2, "a", 20), (3, "b", 30), (4, None, 40)]
# The columns come in another order, and two of them have one type.
SECOND = "select * from values (11, 'b', 1), (50, 'c', 5) as t(n, part, id)"
CHANGED, FIVE = (1, "b", 11), (5, "c", 50)
WITH_NULL = "select * from values (60, null, 6), (70, 'b', 7), (70, 'b', 7) as t(n, part, id)"
WITH_NULL_ROWS = [ONE, TWO, (6, None, 60), (7, "b", 70), (7, "b", 70)]
WIDER = "select 1 as ID, 'new' as extra, 11 as n"


@dataclass
class Case:
    config: dict
    rows: list
    second: str = SECOND
    later_config: dict = field(default_factory=dict)
    error: str | None = None


def merge(**config):
    return {"unique_key": "id", **config}


def strategy(name, **config):
    return {"incremental_strategy": name, **config}


CASES = {
    "append": Case(strategy("append"), [ONE, CHANGED, *OLD[1:], FIVE]),
    "append_other_columns": Case(strategy("append"), [(1, None, 11), *OLD], WIDER),
    "merge_is_the_default": Case(merge(), [CHANGED, *OLD[1:], FIVE]),
    "merge_without_a_key": Case({}, [ONE, CHANGED, *OLD[1:], FIVE]),
    "merge_on_null_keys": Case(
        merge(unique_key=["id", "`part`"]),
        [ONE, CHANGED, TWO, THREE, (4, None, 41)],
        "select * from values (4, null, 41), (1, 'b', 11) as t(id, part, n)",
    ),
    "merge_update_columns": Case(merge(merge_update_columns=["n"]), [(1, "a", 11), *OLD[1:], FIVE]),
    "merge_exclude_columns": Case(merge(merge_exclude_columns=["N"]), [(1, "b", 10), *OLD[1:], FIVE]),
    "merge_exclude_all": Case(merge(merge_exclude_columns=["id", "part", "n"]), [*OLD, FIVE]),
    "merge_predicates": Case(
        merge(incremental_predicates=["DBT_INTERNAL_DEST.n = 20 or DBT_INTERNAL_DEST.n = 30"]),
        [ONE, CHANGED, *OLD[1:], FIVE],
    ),
    "merge_skip_matched": Case(merge(skip_matched_step=True), [*OLD, FIVE]),
    "merge_skip_not_matched": Case(merge(skip_not_matched_step="true"), [CHANGED, *OLD[1:]]),
    "merge_conditions": Case(
        merge(
            target_alias="t",
            source_alias="s",
            matched_condition="s.n < t.n",
            not_matched_condition="s.n > 50",
            not_matched_by_source_action="delete",
            not_matched_by_source_condition="t.part = 'a'",
        ),
        [ONE, THREE, FOUR],
    ),
    "merge_update_leftovers": Case(
        merge(not_matched_by_source_action="update set n = -DBT_INTERNAL_DEST.n"),
        [CHANGED, (2, "a", -20), (3, "b", -30), (4, None, -40), FIVE],
    ),
    "merge_unknown_action": Case(merge(not_matched_by_source_action="drop"), OLD, error="must be 'delete'"),
    "merge_schema_evolution": Case(
        merge(merge_with_schema_evolution=True),
        [(1, "a", 11, "new"), *((*it, None) for it in OLD[1:])],
        WIDER,
    ),
    "append_new_columns": Case(
        merge(on_schema_change="append_new_columns"),
        [(1, "a", 11, "new"), *((*it, None) for it in OLD[1:])],
        WIDER,
    ),
    "sync_widens": Case(
        merge(on_schema_change="sync_all_columns"),
        [(1, "a", 2**40), *OLD[1:]],
        f"select 1 as id, 'a' as part, {2**40} as n",
        {"tblproperties": {"delta.enableTypeWidening": True}},
    ),
    "sync_needs_column_mapping": Case(
        merge(on_schema_change="sync_all_columns"), OLD, "select 1 as id, 11 as n", error="columnMapping"
    ),
    "overwrite_partitions": Case(
        strategy("insert_overwrite", partition_by="part"), WITH_NULL_ROWS, WITH_NULL
    ),
    "overwrite_nothing": Case(strategy("insert_overwrite", partition_by=["part"]), OLD, f"{SECOND} limit 0"),
    "overwrite_clusters": Case(
        strategy("insert_overwrite", liquid_clustered_by="part"), WITH_NULL_ROWS, WITH_NULL
    ),
    "overwrite_table_without_partitions": Case(
        strategy("insert_overwrite"), WITH_NULL_ROWS, WITH_NULL, {"partition_by": "part"}
    ),
    "overwrite_everything": Case(strategy("insert_overwrite"), [CHANGED, FIVE]),
    "overwrite_then_hook": Case(
        strategy(
            "insert_overwrite",
            partition_by="part",
            post_hook="insert overwrite {{ this }} values (9, 'z', 9)",
        ),
        [(9, "z", 9)],
    ),
    "replace_where": Case(
        strategy("replace_where", incremental_predicates=["part = 'b' or part = 'c' or id = 2", "id <> 2"]),
        [ONE, CHANGED, TWO, FOUR, FIVE],
    ),
    "replace_where_outside": Case(
        strategy("replace_where", incremental_predicates="part = 'b'"), OLD, error="REPLACE WHERE"
    ),
    "delete_insert": Case(strategy("delete+insert", unique_key="part"), WITH_NULL_ROWS, WITH_NULL),
    "delete_insert_predicates": Case(
        strategy("delete+insert", unique_key="id", predicates=["n > 11"]), [*OLD, FIVE]
    ),
}


@pytest.fixture(scope="module")
def built(new_lake, tmp_path_factory):
    def files(is_later):
        return {
            f"models/{name}.sql": model(
                it.second if is_later else FIRST,
                materialized="incremental",
                **it.config | (it.later_config if is_later else {}),
            )
            for name, it in CASES.items()
        }

    project = Project(tmp_path_factory.mktemp("strategies"), new_lake(), files(is_later=False))
    project.run("run")
    project.write(files(is_later=True))
    return project.lake, project.attempt("run")


@pytest.mark.parametrize("name", CASES)
def test_the_second_run_leaves_these_rows(built, name):
    (lake, results), case = built, CASES[name]
    if case.error:
        assert results[name].status == "error"
        assert case.error in results[name].message
    else:
        assert results[name].status == "success", results[name].message
    if name == "sync_widens":
        # delta-rs reads no table with widened types.
        assert lake.run(f"SELECT * FROM {name} ORDER BY id") == case.rows
    else:
        assert lake.rows(name) == case.rows


def test_a_strategy_makes_one_commit_and_reports_its_rows(built):
    lake, results = built
    for name in ["append", "merge_is_the_default", "overwrite_partitions", "replace_where", "delete_insert"]:
        assert lake.table(name).version() == 1
    assert results["overwrite_partitions"].adapter_response["rows_affected"] == 3


def test_a_failed_overwrite_leaves_no_setting_to_the_next_model(lake, tmp_path):
    lake.run(
        f"CREATE TABLE a PARTITIONED BY (part) AS {FIRST}; CREATE TABLE b PARTITIONED BY (part) AS {FIRST}"
    )
    overwrite = strategy("insert_overwrite", materialized="incremental")
    files = {
        "models/a.sql": model(
            "select id, part, id div (n - n) as n from b", **overwrite, partition_by="part"
        ),
        "models/b.sql": model(SECOND, **overwrite),
    }
    results = Project(tmp_path, lake, files, threads=1).attempt("run")
    assert [(name, it.status) for name, it in results.items()] == [("a", "error"), ("b", "success")]
    assert (lake.rows("a"), lake.rows("b")) == (OLD, [CHANGED, FIVE])
