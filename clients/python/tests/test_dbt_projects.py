"""Seeds, configs, contracts, comments and dbt's other commands, checked in the tables that they leave."""

import csv
import io
import json
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from dbt.adapters.weir.adapter import WeirAdapter
from dbt_project import Project, model
from deltalake import DeltaTable

from harness.waiting import eventually

TEXTS = [
    "it's",
    'say "hi"',
    "back\\slash\\",
    "\\n",
    "${x}",
    "?",
    ":name",
    "$1",
    "%s",
    "a;\nb -- c",
    "/* é 🌊",
]
COMMENT = 'It\'s a \\ ${x} ? :y; "z"\nand more'
ROWS = "select * from values (1, 'a'), (2, 'b') as t(id, part)"

REFUSED = {
    "file_format": "parquet",
    "table_format": "iceberg",
    "options": {"a": "b"},
    "row_filter": {"function": "f", "columns": ["id"]},
    "persist_constraints": True,
}

# dbt documents these results for its cross-database macros.
MACROS = {
    "dateadd('month', 1, \"date '2024-01-31'\")": datetime(2024, 2, 29, tzinfo=UTC),
    "datediff(\"'2023-12-31 23:59:59'\", \"'2024-01-01'\", 'year')": 1,
    "datediff(\"'2024-01-01 10:59:00'\", \"'2024-01-01 09:01:00'\", 'hour')": -1,
    "last_day(\"date '2024-05-05'\", 'quarter')": date(2024, 6, 30),
    "date(2024, 2, 9)": date(2024, 2, 9),
    "split_part(\"'a.b.c'\", \"'.'\", -1)": "c",
    "split_part(\"'a|b'\", \"'|'\", 3)": None,
    "listagg('part', \"'-'\", 'order by id desc')": "b-a",
    "listagg('part', \"'-'\", 'order by id desc', 1)": "b",
    "hash(\"'abc'\")": "900150983cd24fb0d6963f7d28e17f72",
    "array_concat(dbt.array_construct([1]), dbt.array_construct([]))": [1],
    'string_literal(dbt.escape_single_quotes("it\'s"))': "it's",
}


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def contract(name, id_constraints=(), constraints=()):
    columns = [
        {"name": "part", "data_type": "varchar(3)"},
        {"name": "id", "data_type": "int", "constraints": list(id_constraints)},
    ]
    config = {"contract": {"enforced": True}}
    return {"name": name, "config": config, "columns": columns, "constraints": list(constraints)}


def documented(name):
    columns = [{"name": "ID", "description": COMMENT}]
    config = {"persist_docs": {"relation": True, "columns": True}}
    return {"name": name, "description": COMMENT, "config": config, "columns": columns}


def unit_test(name, tested, given, expected):
    inputs = [{"input": "ref('tagged')", "rows": [given]}]
    return {"name": name, "model": tested, "given": inputs, "expect": {"rows": [expected]}}


def comments(lake, name):
    table = lake.table(name)
    return table.metadata().description, [it.metadata.get("comment") for it in table.schema().fields]


class TestOneBuild:
    @pytest.fixture(scope="class")
    def built(self, new_lake, tmp_path_factory, outside):
        table = {"materialized": "table"}
        selected = ", ".join(f"{{{{ dbt.{it} }}}} as c{number}" for number, it in enumerate(MACROS))
        types = {"amount": "decimal(20,2)", "code": "varchar(3)"}
        files = {
            "seeds/texts.csv": as_csv([("id", "select"), *enumerate([*TEXTS, ""])]),
            "seeds/kinds.csv": "big,ratio,day,at,ok,amount,code\n"
            "9007199254740993,0.1,2024-02-29,2024-02-29 10:00:00,true,123456789012345678.90,007\n,,,,,,\n",
            "seeds/bare.csv": "id,name\n",
            "seeds/seeds.yml": {"seeds": [{"name": "kinds", "config": {"column_types": types}}]},
            "models/laid_out.sql": model(ROWS, **table, file_format="delta", partition_by="part"),
            "models/clustered.sql": model(ROWS, **table, liquid_clustered_by=["part", "id"]),
            "models/ordered.sql": model(ROWS, **table, zorder="id"),
            "models/external.sql": model(
                ROWS, **table, location_root=str(outside), include_full_name_in_path=True
            ),
            "models/granted.sql": model(ROWS, **table, grants={"select": ["reader"]}),
            "models/spark.sql": model(
                'select "id" as id, twice(id) as n from {{ ref("laid_out") }} where part = "a" -- why?',
                **table,
                sql_header="create or replace temporary function twice(n int) return n * 2;",
                pre_hook={
                    "sql": "create table hooked as select current_timezone() zone",
                    "transaction": False,
                },
            ),
            "models/macros.sql": model(f"select {selected} from ({ROWS})", **table),
            "models/noted_table.sql": model(ROWS, **table),
            "models/noted_view.sql": ROWS,
            "models/nested.sql": "select id, array_max(tags) as last from {{ ref('tagged') }}",
            "models/copied.sql": "select id from {{ ref('tagged') }}",
            "models/tagged.sql": "select 1 as id, array('a') as tags",
            "functions/triple.sql": "n * 3",
            "functions/functions.yml": {
                "functions": [
                    {
                        "name": "triple",
                        "arguments": [{"name": "n", "data_type": "int"}],
                        "returns": {"data_type": "int"},
                    }
                ]
            },
            "models/tripled.sql": model("select {{ function('triple') }}(2) as n", **table),
            "models/masked.sql": model(ROWS, **table),
            **{f"models/{name}.sql": model(ROWS, **table, **{name: it}) for name, it in REFUSED.items()},
            "models/models.yml": {
                "models": [
                    {"name": "laid_out", "config": {"tblproperties": {"owner.note": COMMENT}}},
                    documented("noted_table"),
                    documented("noted_view"),
                    {"name": "masked", "columns": [{"name": "id", "column_mask": {"function": "f"}}]},
                ],
                "unit_tests": [
                    unit_test(
                        "right_answer", "nested", {"id": 7, "tags": "array('x', \"y\")"}, {"last": "y"}
                    ),
                    unit_test("wrong_answer", "copied", {"id": 7}, {"id": 8}),
                ],
            },
        }
        project = Project(
            tmp_path_factory.mktemp("build"),
            new_lake(),
            files,
            {"query-comment": {"comment": "files/*.sql ${x} ? :y it's", "append": True}},
            catalog="weir",
            session_properties={"spark.sql.session.timeZone": "Etc/UTC"},
        )
        project.results = project.attempt("build")
        return project

    def test_only_the_refused_models_and_the_wrong_unit_test_fail(self, built):
        failed = {name: it.message for name, it in built.results.items() if it.status in {"error", "fail"}}
        assert failed.keys() == {*REFUSED, "masked", "wrong_answer"}, failed
        for name in REFUSED:
            assert name in failed[name] and "not supported" in failed[name]
        assert "column_mask" in failed["masked"]
        assert (built.results["right_answer"].status, built.results["wrong_answer"].status) == (
            "pass",
            "fail",
        )

    def test_a_config_without_effect_gets_a_warning(self, built):
        assert any("granted: grants has no effect" in it for it in built.warnings)

    def test_the_text_of_a_seed_stays_text(self, built):
        assert built.lake.rows("texts") == list(enumerate([*TEXTS, None]))
        assert built.lake.rows("bare") == []
        assert not list(built.lake.warehouse.glob("*/*__dbt_seed"))

    def test_the_types_of_a_seed(self, built):
        at, amount = datetime(2024, 2, 29, 10, tzinfo=UTC), Decimal("123456789012345678.90")
        assert built.lake.rows("kinds") == [(None,) * 7, (2**53 + 1, 0.1, at.date(), at, True, amount, "007")]

    def test_the_layout_of_tables(self, built, outside):
        lake = built.lake
        assert lake.table("laid_out").metadata().partition_columns == ["part"]
        assert lake.table("laid_out").metadata().configuration["owner.note"] == COMMENT
        assert json.loads(
            list(lake.table("clustered").history())[-1]["operationParameters"]["clusterBy"]
        ) == [
            "part",
            "id",
        ]
        assert json.loads(next(lake.table("ordered").history())["operationParameters"]["zOrderBy"]) == ["id"]
        assert DeltaTable(outside / "weir" / lake.schema / "external").count() == 2

    def test_double_quotes_headers_hooks_settings_and_functions(self, built):
        assert built.lake.rows("spark") == [("id", 2)]
        assert built.lake.rows("hooked") == [("Etc/UTC",)]
        assert built.lake.rows("tripled") == [(6,)]

    def test_cross_database_macros(self, built):
        assert built.lake.rows("macros") == [tuple(MACROS.values())]

    @pytest.mark.parametrize("most_relations", [100, 0], ids=["by_relation", "by_schema"])
    def test_descriptions_become_comments_and_reach_the_catalog(self, built, monkeypatch, most_relations):
        monkeypatch.setattr(WeirAdapter, "MAX_SCHEMA_METADATA_RELATIONS", most_relations)
        assert comments(built.lake, "noted_table") == (COMMENT, [COMMENT, None])
        built.lake.run("CREATE OR REPLACE VIEW tagged AS SELECT 1 AS other")
        built.run("docs", "generate", "--no-compile")
        assert any("`nested` is left out" in it for it in built.warnings)
        nodes = json.loads((built.folder / "target/catalog.json").read_text())["nodes"]
        for node in [nodes["model.shop.noted_table"], nodes["model.shop.noted_view"]]:
            assert node["metadata"]["comment"] == node["columns"]["id"]["comment"] == COMMENT


def test_a_failed_build_leaves_the_old_table(lake, tmp_path):
    for name in ["seeded", "broken", "To_View", "not_null", "checked", "too_long", "mistyped"]:
        lake.run(f"CREATE TABLE {name} AS SELECT 0 AS old")
    contracts = [
        contract("not_null", [{"type": "not_null"}]),
        contract("checked", [{"type": "check", "expression": "id > 1"}]),
        contract("too_long"),
        contract("mistyped"),
    ]
    files = {
        "seeds/seeded.csv": "id\n1\nx\n",
        "models/broken.sql": "select 1 div (id - 2) as n from range(3)",
        "models/to_view.sql": model("select missing from range(1)", materialized="view"),
        "models/not_null.sql": "select cast(null as int) as id, 'a' as part",
        "models/checked.sql": ROWS,
        "models/too_long.sql": "select 1 as id, 'four' as part",
        "models/mistyped.sql": "select 1.5 as id, 'a' as part",
        "models/models.yml": {"models": contracts},
    }
    settings = {"models": {"+materialized": "table"}, "seeds": {"+column_types": {"id": "int"}}}
    results = Project(tmp_path, lake, files, settings).attempt("build")
    causes = {
        "seeded": "'x'",
        "broken": "zero",
        "To_View": "missing",
        "not_null": "NOT NULL",
        "checked": "CHECK",
        "too_long": "3",
        "mistyped": "data type mismatch",
    }
    for name, cause in causes.items():
        assert results[name.lower()].status == "error"
        assert cause in results[name.lower()].message
        assert lake.rows(name) == [(0,)]


def test_an_incremental_table_follows_its_contract_and_configs(lake, tmp_path):
    def files(id_constraints, **config):
        key = {"type": "foreign_key", "columns": ["id"], "to": "ref('parent')", "to_columns": ["id"]}
        models = [contract("parent", [{"type": "primary_key"}]), contract("Child", id_constraints, [key])]
        return {
            "models/parent.sql": model(ROWS, materialized="table"),
            "models/Child.sql": model(
                "select * from {{ ref('parent') }}",
                materialized="incremental",
                on_schema_change="fail",
                unique_key="id",
                **config,
            ),
            "models/models.yml": {"models": models},
        }

    def state():
        table = lake.table("Child")
        return table.metadata().configuration, [it.nullable for it in table.schema().fields]

    project = Project(tmp_path, lake, files([{"type": "check", "name": "low", "expression": "id < 9"}]))
    project.run("run")
    assert state()[0]["delta.constraints.low"] == "id < 9"
    keys = "SELECT table_name, column_name, referenced_table_name FROM information_schema.key_column_usage"
    assert sorted(lake.run(f"{keys} WHERE table_schema = '{lake.schema}'")) == [
        ("Child", "id", "parent"),
        ("parent", "id", None),
    ]

    later = [{"type": "not_null"}, {"type": "check", "name": "high", "expression": "id > 0"}]
    project.write(files(later, tblproperties={"team": "shop"}, liquid_clustered_by="id"))
    project.run("run")
    properties, nullable = state()
    assert "delta.constraints.low" not in properties
    assert (properties["delta.constraints.high"], properties["team"]) == ("id > 0", "shop")
    assert nullable == [True, False]
    assert "CLUSTER BY" in [it["operation"] for it in lake.table("Child").history()]
    assert lake.rows("Child") == [("a", 1), ("b", 2)]


def test_a_second_build_changes_the_shape_of_what_is_there(lake, tmp_path, outside):
    def files(query, **layout):
        snapshot = {
            "strategy": "check",
            "check_cols": "all",
            "unique_key": "id",
            "hard_deletes": "invalidate",
        }
        return {
            "models/base.sql": model(query, materialized="table", location_root=str(outside / lake.schema)),
            "models/refreshed.sql": model(query, materialized="incremental", **layout),
            "snapshots/past.yml": {
                "snapshots": [{"name": "past", "relation": "ref('base')", "config": snapshot}]
            },
        }

    project = Project(tmp_path, lake, files(ROWS))
    project.run("build")
    project.write(files("select 1 as id, 'a' as part, array(7) as extra", partition_by="part"))
    project.run("build", "--full-refresh")
    assert DeltaTable(outside / lake.schema / "base").version() == 1
    assert lake.table("refreshed").metadata().partition_columns == ["part"]
    assert lake.rows("refreshed") == [(1, "a", [7])]
    past = lake.rows("past", "id, extra, dbt_valid_to IS NULL")
    assert past == [(1, None, False), (1, [7], True), (2, None, False)]


def test_freshness_by_a_column_and_by_the_last_commit(lake, tmp_path):
    lake.run("CREATE TABLE loads AS SELECT TIMESTAMP '2020-01-02 03:04:05' AS at")
    config = {"freshness": {"error_after": {"count": 1, "period": "day"}}}
    tables = [
        {"name": "by_column", "identifier": "loads", "config": config | {"loaded_at_field": "at"}},
        {"name": "by_commit", "identifier": "loads", "config": config},
    ]
    files = {"models/sources.yml": {"sources": [{"name": "raw", "schema": lake.schema, "tables": tables}]}}
    results = Project(tmp_path, lake, files).attempt("source", "freshness")
    assert (results["by_column"].status, results["by_commit"].status) == ("error", "pass")
    assert results["by_column"].max_loaded_at == datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)


def test_clone_copies_no_data(new_lake, tmp_path):
    files = {"models/kept.sql": model(ROWS, materialized="table"), "models/shown.sql": ROWS}
    production, development = new_lake(), new_lake()
    original = Project(tmp_path / "production", production, files)
    original.run("run")
    state = shutil.copytree(tmp_path / "production/target", tmp_path / "state")
    project = Project(tmp_path / "development", development, files)
    project.run("clone", "--state", state)
    assert not list((development.warehouse / f"{development.schema}.db").rglob("*.parquet"))
    # Rebuilding the source leaves the clone as it is.
    original.run("run")
    for name in ["kept", "shown"]:
        assert development.run(f"SELECT * FROM {name} ORDER BY id") == [(1, "a"), (2, "b")]
    project.write({"models/kept.sql": model("select 3 as id, 'c' as part", materialized="incremental")})
    project.run("run")
    assert development.run("SELECT id FROM shown UNION ALL SELECT max(id) FROM kept ORDER BY 1") == [
        (1,),
        (2,),
        (3,),
    ]
    assert production.rows("kept") == [(1, "a"), (2, "b")]


def test_fail_fast_stops_the_models_that_are_running(lake, tmp_path):
    running = "SELECT count(*) FROM system.queries WHERE state = 'running' AND sql LIKE '%end' || 'less%'"
    files = {
        "models/endless.sql": model(
            "select max(hash(id)) as n from range(10000000000000)", materialized="table"
        ),
        "models/failing.sql": f"""
            {{% for _ in range(10000) if execute %}}
              {{% if run_query("{running}").rows[0][0] %}}{{% break %}}{{% endif %}}
            {{% endfor %}}
            select missing
        """,
    }
    project = Project(tmp_path, lake, files, {"query-comment": None})
    assert project.attempt("run", "--fail-fast")["failing"].status == "error"
    eventually(lambda: lake.run(running) == [(0,)], "the model to stop")
    assert lake.run("SHOW TABLES") == []
