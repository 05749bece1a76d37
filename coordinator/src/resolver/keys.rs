//! The keys of tables, as they are shown.

use datafusion::common::Result;
use serde_json::json;
use weir_delta::{Layout, Snapshot, TableKey};
use weir_spark_sql::{CATALOG, TableName};

use super::NameResolver;
use crate::answer::Reply;

const OWNER: [&str; 6] = [
    "constraint_catalog",
    "constraint_schema",
    "constraint_name",
    "table_catalog",
    "table_schema",
    "table_name",
];

impl NameResolver {
    /// Without those whose columns, or whose parent table, have been dropped or renamed behind their back.
    pub(crate) async fn keys(&self, table: &Snapshot) -> Vec<TableKey> {
        let has_all = |layout: &Layout, names: &[String]| names.iter().all(|name| layout.find(name).is_ok());
        let mut keys = Vec::new();
        for key in table.metadata.configuration.table_keys().unwrap_or_default() {
            let has_parent = match &key.parent {
                Some(parent) => {
                    let found = self.snapshot(&TableName::within(&parent.schema, &parent.table)).await;
                    found.is_ok_and(|found| has_all(&found.layout, &parent.columns))
                }
                None => true,
            };
            keys.extend((has_parent && has_all(&table.layout, &key.columns)).then_some(key));
        }
        keys
    }

    /// Every key in the catalog, after the schema and the name of its table.
    pub(crate) async fn all_keys(&self) -> Result<Vec<(String, String, TableKey)>> {
        let mut all = Vec::new();
        for (schema, name, _) in self.all_tables().await?.into_iter().filter(|it| !it.2) {
            if let Ok(table) = self.snapshot(&TableName::within(&schema, &name)).await {
                all.extend(
                    self.keys(&table).await.into_iter().map(|key| (schema.clone(), name.clone(), key)),
                );
            }
        }
        Ok(all)
    }

    pub(super) async fn table_constraints(&self) -> Result<Reply> {
        let row = |(schema, table, key): (String, String, TableKey)| {
            let kind = if key.parent.is_some() { "FOREIGN KEY" } else { "PRIMARY KEY" };
            json!([CATALOG, schema, key.name, CATALOG, schema, table, kind, "NO"])
        };
        Reply::texts(
            &[&OWNER[..], &["constraint_type", "enforced"]].concat(),
            self.all_keys().await?.into_iter().map(row),
        )
    }

    pub(super) async fn key_column_usage(&self) -> Result<Reply> {
        use arrow::datatypes::DataType::{Int32, Utf8};
        let mut rows = Vec::new();
        for (schema, table, TableKey { name, columns, parent }) in self.all_keys().await? {
            let parent = parent.as_ref();
            let (parent_schema, parent_table) = parent.map(|it| (&it.schema, &it.table)).unzip();
            rows.extend(columns.iter().enumerate().map(|(at, column)| {
                let referred = parent.and_then(|it| it.columns.get(at));
                json!([
                    CATALOG,
                    schema,
                    name,
                    CATALOG,
                    schema,
                    table,
                    column,
                    at + 1,
                    parent_schema,
                    parent_table,
                    referred
                ])
            }));
        }
        let own = [("column_name", Utf8), ("ordinal_position", Int32)];
        let referred = ["referenced_table_schema", "referenced_table_name", "referenced_column_name"];
        Reply::table(&[&OWNER.map(|it| (it, Utf8))[..], &own, &referred.map(|it| (it, Utf8))].concat(), rows)
    }
}
