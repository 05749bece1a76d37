//! `information_schema`. As on Databricks, each catalog has its own, and that of `system` covers them all.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{self, Int32, Utf8};
use datafusion::common::{Result, plan_err};
use serde_json::{Value, json};
use weir_catalog::{Catalog, Entry};
use weir_delta::TableKey;
use weir_spark_sql::{NameScope, TableName};

use super::NameResolver;
use crate::answer::Reply;

const TABLE: &str = "table_catalog table_schema table_name";
const CONSTRAINT: &str = "constraint_catalog constraint_schema constraint_name";
const TABLES: [(&str, &[&str]); 7] = [
    ("catalogs", &["catalog_name"]),
    ("schemata", &["catalog_name schema_name"]),
    ("tables", &[TABLE, "table_type"]),
    ("views", &[TABLE, "view_definition"]),
    ("columns", &[TABLE, "column_name ordinal_position is_nullable data_type comment column_default"]),
    ("table_constraints", &[CONSTRAINT, TABLE, "constraint_type enforced"]),
    (
        "key_column_usage",
        &[
            CONSTRAINT,
            TABLE,
            "column_name ordinal_position",
            "referenced_table_schema referenced_table_name referenced_column_name",
        ],
    ),
];

impl NameResolver {
    pub(super) async fn information(
        &self,
        catalog: Option<&str>,
        name: &str,
        scope: NameScope<'_>,
    ) -> Result<RecordBatch> {
        let Some((_, columns)) = TABLES.iter().find(|it| it.0 == name) else {
            return plan_err!("information_schema has {}, but no {name}", TABLES.map(|it| it.0).join(", "));
        };
        let catalogs = match catalog {
            Some(name) if name.eq_ignore_ascii_case("system") => self.visible_catalogs().await?,
            name => vec![self.catalog_in(name, scope)?],
        };
        let mut rows = Vec::new();
        for catalog in catalogs {
            rows.extend(self.rows_of(catalog, name, scope.view_depth).await?);
        }
        let typed = |name| (name, if name == "ordinal_position" { Int32 } else { Utf8 });
        let columns: Vec<(&str, DataType)> = columns.iter().flat_map(|it| it.split(' ')).map(typed).collect();
        Ok(Reply::table(&columns, rows)?.rows)
    }

    async fn rows_of(&self, catalog: &dyn Catalog, table: &str, depth: usize) -> Result<Vec<Value>> {
        let (own, mut rows) = (catalog.name(), Vec::new());
        let all_tables = || self.visible_tables(catalog, |_| true);
        match table {
            "catalogs" => rows.push(json!([own])),
            "schemata" => {
                rows.extend(self.visible_schemas(catalog).await?.iter().map(|schema| json!([own, schema])))
            }
            "tables" => {
                for (schema, name, is_view) in all_tables().await? {
                    rows.push(json!([own, schema, name, if is_view { "VIEW" } else { "BASE TABLE" }]));
                }
            }
            "views" => {
                for (schema, name, _) in all_tables().await?.into_iter().filter(|it| it.2) {
                    if let Ok(Entry::View(view)) =
                        self.entry(&TableName::within(Some(own), &schema, &name)).await
                    {
                        rows.push(json!([own, schema, name, view.sql]));
                    }
                }
            }
            "columns" => {
                // A view over this very table would otherwise be described without end.
                for (schema, name, _) in all_tables().await?.into_iter().filter(|it| !it.2 || depth == 0) {
                    let columns = self.columns(&TableName::within(Some(own), &schema, &name)).await;
                    for (at, it) in columns.unwrap_or_default().iter().enumerate() {
                        let (nullable, kind) = (if it.nullable { "YES" } else { "NO" }, it.kind.to_string());
                        let (comment, default) = (it.metadata_str("comment"), it.default_value());
                        rows.push(json!([
                            own,
                            schema,
                            name,
                            it.name,
                            at + 1,
                            nullable,
                            kind,
                            comment,
                            default
                        ]));
                    }
                }
            }
            "table_constraints" => {
                for (schema, table, key) in self.all_keys(catalog).await? {
                    let kind = if key.parent.is_some() { "FOREIGN KEY" } else { "PRIMARY KEY" };
                    rows.push(json!([own, schema, key.name, own, schema, table, kind, "NO"]));
                }
            }
            _ => {
                for (schema, table, TableKey { name, columns, parent }) in self.all_keys(catalog).await? {
                    let (to_schema, to_table) = parent.as_ref().map(|it| (&it.schema, &it.table)).unzip();
                    for (at, column) in columns.iter().enumerate() {
                        let to = parent.as_ref().and_then(|it| it.columns.get(at));
                        rows.push(json!([
                            own,
                            schema,
                            name,
                            own,
                            schema,
                            table,
                            column,
                            at + 1,
                            to_schema,
                            to_table,
                            to
                        ]));
                    }
                }
            }
        }
        Ok(rows)
    }
}
