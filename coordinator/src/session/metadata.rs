//! The catalog, for clients that browse it by calls and not by SQL.

use std::sync::Arc;

use weir_catalog::{Entry, View};
use weir_delta::{Column, Snapshot, TableKey};
use weir_error::{Error, ErrorClass};
use weir_spark_sql::TableName;

use super::Session;
use crate::advice::{self, Advice, RecentUse};
use crate::indexes::{IndexStatus, statuses};

pub struct TableReport {
    pub snapshot: Arc<Snapshot>,
    pub advice: Vec<Advice>,
    pub recent_use: RecentUse,
    pub indexes: Vec<IndexStatus>,
    /// The size of file that `OPTIMIZE` would work to.
    pub target_bytes: u64,
}

impl Session {
    pub async fn catalogs(&self) -> Result<Vec<String>, Error> {
        Ok(self
            .unlisted_context()
            .resolver()
            .visible_catalogs()
            .await?
            .iter()
            .map(|it| it.name().into())
            .collect())
    }

    /// A table's name, with its catalog unless that is the session's.
    pub fn name_of(&self, catalog: &str, schema: &str, name: &str) -> TableName {
        TableName::within(Some(catalog).filter(|it| *it != self.catalog()), schema, name)
    }

    pub async fn schemas(&self, catalog: &str) -> Result<Vec<String>, Error> {
        Ok(self
            .unlisted_context()
            .resolver()
            .visible_schemas(self.coordinator.catalogs.get(catalog)?)
            .await?)
    }

    /// Every name in the wanted schemas, after its schema, and with whether it is a view.
    pub async fn tables(
        &self,
        catalog: &str,
        is_wanted: impl Fn(&str) -> bool + Sync,
    ) -> Result<Vec<(String, String, bool)>, Error> {
        Ok(self
            .unlisted_context()
            .resolver()
            .visible_tables(self.coordinator.catalogs.get(catalog)?, is_wanted)
            .await?)
    }

    /// The columns of a table or a view.
    pub async fn columns(&self, name: &TableName) -> Result<Vec<Column>, Error> {
        Ok(self.unlisted_context().resolver().columns(name).await?)
    }

    /// The definition of `name`, if that is a view.
    pub async fn view(&self, name: &TableName) -> Result<Option<View>, Error> {
        Ok(match self.unlisted_context().resolver().entry(name).await? {
            Entry::View(view) => Some(view),
            Entry::Table { .. } => None,
        })
    }

    /// The primary and foreign keys of a table. What is no table has none.
    pub async fn keys(&self, name: &TableName) -> Result<Vec<TableKey>, Error> {
        let context = self.unlisted_context();
        match context.resolver().snapshot(name).await.map_err(Error::from) {
            Ok(table) => Ok(context.resolver().keys(name, &table).await),
            Err(error) if error.class() == ErrorClass::Invalid => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// Those of every table of a catalog, each after its schema and its table.
    pub async fn all_keys(&self, catalog: &str) -> Result<Vec<(String, String, TableKey)>, Error> {
        Ok(self.unlisted_context().resolver().all_keys(self.coordinator.catalogs.get(catalog)?).await?)
    }

    pub async fn inspect(&self, name: &TableName) -> Result<TableReport, Error> {
        let context = self.unlisted_context();
        let snapshot = context.resolver().snapshot(name).await?;
        let indexes = statuses(context.lake().indexes(), &snapshot).await.unwrap_or_default();
        let (advice, recent_use) =
            advice::advise(context.settings(), &self.monitor, name, &snapshot, &indexes)?;
        Ok(TableReport {
            advice,
            recent_use,
            indexes,
            target_bytes: advice::sizes(context.settings(), &snapshot)?.target,
            snapshot,
        })
    }
}
