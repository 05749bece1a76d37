"""The incremental suite of dbt-tests-adapter."""

import pytest
from dbt.tests.adapter.incremental import (
    test_incremental_merge_exclude_columns,
    test_incremental_microbatch,
    test_incremental_on_schema_change,
    test_incremental_predicates,
    test_incremental_unique_id,
)


class TestMergeExcludeColumns(test_incremental_merge_exclude_columns.BaseMergeExcludeColumns):
    pass


class TestMicrobatch(test_incremental_microbatch.BaseMicrobatch):
    pass


class TestOnSchemaChange(test_incremental_on_schema_change.BaseIncrementalOnSchemaChange):
    @pytest.fixture(scope="class")
    def project_config_update(self):
        """Delta drops a column only with column mapping."""
        return {"models": {"+tblproperties": {"delta.columnMapping.mode": "name"}}}


class TestPredicates(test_incremental_predicates.BaseIncrementalPredicates):
    @pytest.fixture(scope="class")
    def project_config_update(self):
        """With `merge`: under the suite's delete+insert, dbt-databricks' predicates filter the model."""
        return {"models": {"+incremental_predicates": ["dbt_internal_dest.id != 2"]}}


class TestUniqueKey(test_incremental_unique_id.BaseIncrementalUniqueKey):
    pass
