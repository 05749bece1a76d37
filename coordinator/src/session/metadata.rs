//! The catalog, for clients that browse it by calls and not by SQL.

use std::sync::Arc;

use weir_delta::{Column, Snapshot};
use weir_error::Error;
use weir_spark_sql::TableName;

use super::Session;
use crate::advice::{self, Advice};
use crate::indexes::{IndexStatus, statuses};

pub struct TableReport {
    pub snapshot: Arc<Snapshot>,
    pub advice: Vec<Advice>,
    pub indexes: Vec<IndexStatus>,
    /// The size of file that `OPTIMIZE` would work to.
    pub target_bytes: u64,
}

impl Session {
    pub async fn schemas(&self) -> Result<Vec<String>, Error> {
        Ok(self.coordinator.catalog.schemas().await?)
    }

    /// Every name in the wanted schemas, after its schema, and with whether it is a view.
    pub async fn tables(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, String, bool)>, Error> {
        Ok(self.coordinator.catalog.tables_of(is_wanted).await?)
    }

    /// The columns of a table or a view.
    pub async fn columns(&self, name: &TableName) -> Result<Vec<Column>, Error> {
        Ok(self.unlisted_context().resolver().columns(name).await?)
    }

    pub async fn inspect(&self, name: &TableName) -> Result<TableReport, Error> {
        let context = self.unlisted_context();
        let snapshot = context.resolver().snapshot(name).await?;
        let indexes = statuses(context.catalog().indexes(), &snapshot).await.unwrap_or_default();
        Ok(TableReport {
            advice: advice::advise(context.settings(), &self.monitor, name, &snapshot, &indexes)?,
            indexes,
            target_bytes: advice::sizes(context.settings(), &snapshot)?.target,
            snapshot,
        })
    }
}
