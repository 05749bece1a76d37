"""What dbt and the macros ask of Weir in Python."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, ClassVar

import agate
from dbt.adapters.base.impl import ConstraintSupport, FreshnessResponse
from dbt.adapters.base.meta import available
from dbt.adapters.base.relation import BaseRelation, InformationSchema
from dbt.adapters.capability import Capability, CapabilityDict, CapabilitySupport, Support
from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.contracts.relation import RelationType
from dbt.adapters.events.types import AdapterEventWarning
from dbt.adapters.sql.impl import SQLAdapter
from dbt.adapters.weir import configs, documentation, seeds
from dbt.adapters.weir.connections import WeirConnectionManager
from dbt.adapters.weir.contracts import Contract
from dbt.adapters.weir.relation import WeirColumn, WeirRelation
from dbt_common.clients.agate_helper import table_from_data_flat
from dbt_common.contracts.constraints import ConstraintType
from dbt_common.contracts.metadata import CatalogTable
from dbt_common.events.functions import warn_or_error
from dbt_common.exceptions import DbtDatabaseError
from weir_clients import catalog, dbapi
from weir_clients.quoting import quote_name, quote_string


class WeirAdapter(SQLAdapter):
    ConnectionManager = WeirConnectionManager
    Relation = WeirRelation
    Column = WeirColumn

    CONSTRAINT_SUPPORT: ClassVar[dict[ConstraintType, ConstraintSupport]] = {  # type: ignore[misc]
        ConstraintType.check: ConstraintSupport.ENFORCED,
        ConstraintType.not_null: ConstraintSupport.ENFORCED,
        ConstraintType.unique: ConstraintSupport.NOT_SUPPORTED,
        ConstraintType.primary_key: ConstraintSupport.NOT_ENFORCED,
        ConstraintType.foreign_key: ConstraintSupport.NOT_ENFORCED,
    }

    _capabilities = CapabilityDict(
        {
            Capability.SchemaMetadataByRelations: CapabilitySupport(support=Support.Full),
            Capability.TableLastModifiedMetadata: CapabilitySupport(support=Support.Full),
            Capability.GetCatalogForSingleRelation: CapabilitySupport(support=Support.Full),
        }
    )

    @contextmanager
    def session(self, may_be_missing: bool = False) -> Iterator[dbapi.Connection]:
        """This thread's session. With `may_be_missing`, a name that is not found just ends the block."""
        with self.connections.exception_handler(""):
            try:
                yield self.connections.get_thread_connection().handle
            except dbapi.Error as error:
                if not (may_be_missing and dbapi.is_missing(error)):
                    raise

    # The dialect

    @classmethod
    def date_function(cls) -> str:
        return "current_timestamp()"

    @classmethod
    def quote(cls, identifier: str) -> str:
        """A name that a project has put in backticks stays as it is."""
        name = str(identifier)
        if len(name) > 2 and name[0] == name[-1] == "`" and "`" not in name[1:-1].replace("``", ""):
            return name
        return quote_name(name)

    @available
    def quote_string(self, value: object) -> str:
        return quote_string(str(value).lower() if isinstance(value, bool) else str(value))

    @classmethod
    def convert_text_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return "string"

    @classmethod
    def convert_number_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return "double" if agate_table.aggregate(agate.MaxPrecision(col_idx)) else "bigint"

    @classmethod
    def convert_integer_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return "bigint"

    @classmethod
    def convert_datetime_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return "timestamp"

    @classmethod
    def convert_time_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return "string"

    # The catalog

    def list_schemas(self, database: str) -> list[str]:
        with self.session() as session:
            return catalog.schema_names(session, database.strip("`"))

    @available.parse(lambda *_, **__: False)
    def check_schema_exists(self, database: str, schema: str) -> bool:
        return schema.lower() in (it.lower() for it in self.list_schemas(database))

    def list_relations_without_caching(self, schema_relation: BaseRelation) -> list[BaseRelation]:
        database, schema = schema_relation.database, schema_relation.schema
        with self.session(may_be_missing=True) as session:
            tables, views = catalog.tables_and_views(session, quote_name(database, schema))
            return [
                self.Relation.create(database, schema, name, kind)
                for kind, names in [(RelationType.Table, tables), (RelationType.View, views)]
                for name in names
            ]
        return []

    @available.parse_list
    def get_columns_in_relation(self, relation: BaseRelation) -> list[WeirColumn]:
        name = quote_name(relation.database, relation.schema, relation.identifier)
        with self.session(may_be_missing=True) as session:
            return [WeirColumn(it.name, it.type) for it in catalog.describe(session, name).columns]
        return []

    def expand_column_types(self, goal: BaseRelation, current: BaseRelation) -> None:
        """A `string` has no length to expand, and that of a `varchar` is meant."""

    @available.parse_none
    def describe(self, relation: BaseRelation) -> catalog.Description:
        with self.session() as session:
            return catalog.describe(session, relation.render())

    @available.parse_none
    def table_detail(self, relation: BaseRelation) -> catalog.Detail:
        with self.session() as session:
            return catalog.detail(session, relation.render())

    @available.parse_none
    def table_properties(self, relation: BaseRelation) -> dict[str, str]:
        with self.session() as session:
            return catalog.properties(session, relation.render())

    def calculate_freshness_from_metadata(
        self, source: BaseRelation, macro_resolver: object = None
    ) -> tuple[AdapterResponse | None, FreshnessResponse]:
        return None, self._create_freshness_response(
            self.table_detail(source).last_modified, datetime.now(UTC)
        )

    # dbt docs generate

    def get_catalog_for_single_relation(self, relation: BaseRelation) -> CatalogTable | None:
        with self.session(may_be_missing=True) as session:
            return documentation.entry(session, relation)
        return None

    def _get_one_catalog(
        self,
        information_schema: InformationSchema,
        schemas: set[str],
        used_schemas: frozenset[tuple[str, str]],
    ) -> agate.Table:
        named = [self.Relation.create(information_schema.database, it) for it in schemas]
        relations = [it for schema in named for it in self.list_relations_without_caching(schema)]
        return self._get_one_catalog_by_relations(information_schema, relations, used_schemas)

    def _get_one_catalog_by_relations(
        self,
        information_schema: InformationSchema,
        relations: Iterable[BaseRelation],
        used_schemas: frozenset[tuple[str, str]],
    ) -> agate.Table:
        rows: list[dict[str, Any]] = []
        for relation in relations:
            try:
                if entry := self.get_catalog_for_single_relation(relation):
                    rows += documentation.rows(entry)
            except DbtDatabaseError as error:
                # One broken view should not cost the whole catalog.
                self.warn(f"{relation} is left out of the catalog: {error.msg}")
        table = table_from_data_flat(rows, documentation.COLUMNS)
        return self._catalog_filter_table(table, used_schemas)

    # Materializations

    def valid_incremental_strategies(self) -> list[str]:
        return ["append", "merge", "insert_overwrite", "replace_where", "delete+insert", "microbatch"]

    @available
    def pre_model_hook(self, config: Any) -> None:
        configs.refuse_unsupported(config, config.model.columns)
        for warning in configs.warnings_for(config):
            self.warn(f"{config.model.name}: {warning}")

    def warn(self, message: str) -> None:
        warn_or_error(AdapterEventWarning(name="Weir", base_msg=message.replace("%", "%%")))

    @available.parse_none
    def contract_of(self, model: Mapping[str, Any]) -> Contract:
        contract = Contract.of(model)
        for warning in dict.fromkeys(contract.warnings):
            self.warn(f"{model['name']}: {warning}")
        return contract

    @available.parse_none
    def apply_contract(self, relation: BaseRelation, model: Mapping[str, Any]) -> None:
        """Bring the CHECK and NOT NULL constraints of a table up to date."""
        with self.session() as session:
            checks = catalog.check_constraints(session, relation.render())
            schema = catalog.arrow_schema(
                session, str(relation.database), str(relation.schema), str(relation.table)
            )
        for clause in Contract.of(model).alterations(
            {it.name.lower() for it in schema if not it.nullable}, checks
        ):
            self.execute(f"alter table {relation} {clause}")

    @available.parse_none
    def load_seed(self, seed: agate.Table, stage: BaseRelation, sql: str) -> None:
        """Run `sql` while the table `stage` holds the seed as text."""
        with self.session() as session:
            session.ingest(stage.database, stage.schema, stage.identifier or "", seeds.as_text(seed))
        try:
            self.execute(sql)
        finally:
            self.execute(f"drop table if exists {stage}")
