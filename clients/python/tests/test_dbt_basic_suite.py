"""The basic suite of dbt-tests-adapter."""

from unittest.mock import ANY

import pytest
from dbt.tests.adapter.basic import (
    expected_catalog,
    test_adapter_methods,
    test_base,
    test_docs_generate,
    test_empty,
    test_ephemeral,
    test_generic_tests,
    test_get_catalog_for_single_relation,
    test_incremental,
    test_singular_tests,
    test_singular_tests_ephemeral,
    test_snapshot_check_cols,
    test_snapshot_timestamp,
    test_table_materialization,
    test_validate_connection,
)
from dbt_common.contracts.metadata import CatalogTable, ColumnMetadata, TableMetadata

# The suite leaves the names of types, and the statistics, to each adapter.
NAMES = {
    "role": None,
    "id_type": "bigint",
    "text_type": "string",
    "time_type": "timestamp",
    "view_type": "view",
    "table_type": "table",
}
TABLE_STATISTICS = {
    "has_stats": expected_catalog.no_stats()["has_stats"] | {"value": True},
    "bytes": {"id": "bytes", "label": "Size", "value": ANY, "description": ANY, "include": True},
    "files": {"id": "files", "label": "Files", "value": 1, "description": ANY, "include": True},
}


class TestAdapterMethods(test_adapter_methods.BaseAdapterMethod):
    pass


class TestMaterializations(test_base.BaseSimpleMaterializations):
    pass


class TestDocsGenerate(test_docs_generate.BaseDocsGenerate):
    @pytest.fixture(scope="class")
    def expected_catalog(self, project):
        return expected_catalog.base_expected_catalog(
            project, **NAMES, model_stats=expected_catalog.no_stats(), seed_stats=TABLE_STATISTICS
        )


class TestDocsReferences(test_docs_generate.BaseDocsGenReferences):
    @pytest.fixture(scope="class")
    def expected_catalog(self, project):
        return expected_catalog.expected_references_catalog(
            project,
            **NAMES,
            bigint_type="bigint",
            model_stats=TABLE_STATISTICS,
            view_summary_stats=expected_catalog.no_stats(),
        )


class TestCatalogOfOneRelation(test_get_catalog_for_single_relation.BaseGetCatalogForSingleRelation):
    def entry(self, project, name, kind, statistics):
        types = ["bigint", "string", "string", "string", "timestamp"]
        names = ["id", "first_name", "email", "ip_address", "updated_at"]
        return CatalogTable(
            TableMetadata(kind, project.test_schema, name, "weir"),
            {it: ColumnMetadata(types[number], number + 1, it) for number, it in enumerate(names)},
            statistics,
        )

    @pytest.fixture(scope="class")
    def expected_catalog_my_seed(self, project):
        return self.entry(project, "my_seed", "table", {"bytes": ANY, "files": ANY})

    @pytest.fixture(scope="class")
    def expected_catalog_my_view_model(self, project):
        return self.entry(project, "my_view_model", "view", {})


class TestEmpty(test_empty.BaseEmpty):
    pass


class TestEphemeral(test_ephemeral.BaseEphemeral):
    pass


class TestGenericTests(test_generic_tests.BaseGenericTests):
    pass


class TestIncremental(test_incremental.BaseIncremental):
    pass


class TestIncrementalWithoutSchemaChange(test_incremental.BaseIncrementalNotSchemaChange):
    pass


class TestIncrementalBadStrategy(test_incremental.BaseIncrementalBadStrategy):
    pass


class TestSingularTests(test_singular_tests.BaseSingularTests):
    pass


class TestSingularTestsEphemeral(test_singular_tests_ephemeral.BaseSingularTestsEphemeral):
    pass


class TestSnapshotCheckColumns(test_snapshot_check_cols.BaseSnapshotCheckCols):
    pass


class TestSnapshotTimestamp(test_snapshot_timestamp.BaseSnapshotTimestamp):
    pass


class TestTableMaterialization(test_table_materialization.BaseTableMaterialization):
    pass


class TestValidateConnection(test_validate_connection.BaseValidateConnection):
    pass
