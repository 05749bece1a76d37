//! The keys of tables, as they are shown.

use datafusion::common::Result;
use weir_catalog::Catalog;
use weir_delta::{Layout, Snapshot, TableKey};
use weir_spark_sql::TableName;

use super::NameResolver;

impl NameResolver {
    /// Without those whose columns, or whose parent table, have been dropped or renamed behind their back.
    pub(crate) async fn keys(&self, name: &TableName, table: &Snapshot) -> Vec<TableKey> {
        let catalog = if let TableName::Named { catalog, .. } = name { catalog.as_deref() } else { None };
        let has_all = |layout: &Layout, names: &[String]| names.iter().all(|name| layout.find(name).is_ok());
        let mut keys = Vec::new();
        for key in table.metadata.configuration.table_keys().unwrap_or_default() {
            let has_parent = match &key.parent {
                Some(parent) => {
                    let found =
                        self.snapshot(&TableName::within(catalog, &parent.schema, &parent.table)).await;
                    found.is_ok_and(|found| has_all(&found.layout, &parent.columns))
                }
                None => true,
            };
            keys.extend((has_parent && has_all(&table.layout, &key.columns)).then_some(key));
        }
        keys
    }

    /// Every key in `catalog`, after the schema and the name of its table.
    pub(crate) async fn all_keys(&self, catalog: &dyn Catalog) -> Result<Vec<(String, String, TableKey)>> {
        let mut all = Vec::new();
        for (schema, name, _) in self.visible_tables(catalog, |_| true).await?.into_iter().filter(|it| !it.2)
        {
            let full = TableName::within(Some(catalog.name()), &schema, &name);
            if let Ok(table) = self.snapshot(&full).await {
                all.extend(
                    self.keys(&full, &table).await.into_iter().map(|key| (schema.clone(), name.clone(), key)),
                );
            }
        }
        Ok(all)
    }
}
