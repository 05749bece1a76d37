//! `information_schema` and `system`: tables that are made when they are asked for.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Int32, Int64, Utf8};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, plan_err};
use serde_json::json;
use weir_catalog::Entry;
use weir_spark_sql::{CATALOG, TableName};

use super::NameResolver;
use crate::activity::{Monitor, Progress};
use crate::answer::Reply;
use crate::execution::{Executor, ScanSummary};
use crate::settings::Settings;

/// What the tables of the schema `system` show.
#[derive(Clone)]
pub(crate) struct SystemSources {
    pub(crate) executor: Arc<Executor>,
    pub(crate) monitor: Monitor,
    pub(crate) settings: Arc<Settings>,
}

impl NameResolver {
    pub(super) async fn system_table(
        &self,
        schema: &str,
        name: &str,
        depth: usize,
    ) -> Result<Option<RecordBatch>> {
        let table = ["table_catalog", "table_schema", "table_name"];
        let reply = match (schema, name) {
            ("system", "workers") => {
                let workers = self.system.executor.workers().unwrap_or_default();
                Reply::texts(&["url"], workers.iter().map(|url| json!([url.as_str()])))
            }
            ("system", "queries") => self.queries(),
            ("system", "scans") => self.scans(),
            ("system", "settings") => {
                Reply::texts(&["name", "value", "meaning"], self.system.settings.list().map(|row| json!(row)))
            }
            ("information_schema", "schemata") => {
                let schemas = self.catalog.schemas().await?;
                Reply::texts(
                    &["catalog_name", "schema_name"],
                    schemas.iter().map(|schema| json!([CATALOG, schema])),
                )
            }
            ("information_schema", "tables") => {
                let row = |(schema, name, is_view)| {
                    json!([CATALOG, schema, name, if is_view { "VIEW" } else { "BASE TABLE" }])
                };
                Reply::texts(
                    &[&table[..], &["table_type"]].concat(),
                    self.all_tables().await?.into_iter().map(row),
                )
            }
            ("information_schema", "views") => {
                let mut rows = Vec::new();
                for (schema, name, _) in self.all_tables().await?.into_iter().filter(|it| it.2) {
                    if let Ok(Entry::View(view)) = self.entry(&TableName::within(&schema, &name)).await {
                        rows.push(json!([CATALOG, schema, name, view.sql]));
                    }
                }
                Reply::texts(&[&table[..], &["view_definition"]].concat(), rows)
            }
            ("information_schema", "columns") => {
                let mut rows = Vec::new();
                // A view over this very table would otherwise be described without end.
                for (schema, name, _) in self.all_tables().await?.into_iter().filter(|it| !it.2 || depth == 0)
                {
                    for (at, it) in self
                        .columns(&TableName::within(&schema, &name))
                        .await
                        .unwrap_or_default()
                        .iter()
                        .enumerate()
                    {
                        let nullable = if it.nullable { "YES" } else { "NO" };
                        rows.push(json!([
                            CATALOG,
                            schema,
                            name,
                            it.name,
                            at + 1,
                            nullable,
                            it.kind.to_string(),
                            it.metadata_str("comment"),
                            it.default_value()
                        ]));
                    }
                }
                let own = [
                    ("column_name", Utf8),
                    ("ordinal_position", Int32),
                    ("is_nullable", Utf8),
                    ("data_type", Utf8),
                    ("comment", Utf8),
                    ("column_default", Utf8),
                ];
                Reply::table(&[&table.map(|name| (name, Utf8))[..], &own].concat(), rows)
            }
            ("information_schema", "table_constraints") => self.table_constraints().await,
            ("information_schema", "key_column_usage") => self.key_column_usage().await,
            ("information_schema", _) => {
                return plan_err!(
                    "information_schema has schemata, tables, views, columns, table_constraints and key_column_usage, but no {name}"
                );
            }
            _ => return Ok(None),
        };
        Ok(Some(reply?.rows))
    }

    fn queries(&self) -> Result<Reply> {
        let moment = DataType::Timestamp(TimeUnit::Microsecond, Some(self.zone().into()));
        let texts = ["query_id", "user_name", "sql", "state"].map(|name| (name, Utf8));
        let counts = ["elapsed_ms", "files_read", "files_skipped", "bytes_read"].map(|name| (name, Int64));
        let rows = self.system.monitor.statements().into_iter().map(|it| {
            let (elapsed, state) = (it.elapsed().as_millis() as u64, it.state.lock());
            let Progress { files_read, files_skipped, bytes_read, .. } = state.progress;
            let started = it.started_at.timestamp_micros();
            json!([
                it.id,
                it.user,
                it.sql,
                state.phase.name(),
                started,
                elapsed,
                files_read,
                files_skipped,
                bytes_read,
                state.error
            ])
        });
        Reply::table(&[&texts[..], &[("started_at", moment)], &counts, &[("error", Utf8)]].concat(), rows)
    }

    fn scans(&self) -> Result<Reply> {
        let mut rows = Vec::new();
        for activity in self.system.monitor.statements() {
            rows.extend(activity.state.lock().scans.iter().map(|scan| {
                let filters = (!scan.filters.is_empty()).then(|| scan.filters.join("; "));
                let row =
                    [json!(activity.id), json!(scan.table)].into_iter().chain(scan.metrics().map(Into::into));
                let indexes = (!scan.indexes.is_empty()).then(|| itertools::join(&scan.indexes, "; "));
                row.chain([
                    json!(filters),
                    json!(scan.reason),
                    json!(scan.files_skipped_index),
                    json!(indexes),
                ])
                .collect()
            }));
        }
        let texts = |names: [&'static str; 2]| names.map(|name| (name, Utf8));
        let metrics = ScanSummary::METRICS.map(|name| (name, Int64));
        Reply::table(
            &[
                &texts(["query_id", "table_name"])[..],
                &metrics,
                &texts(["filters", "reason"]),
                &[("files_skipped_index", Int64), ("indexes", Utf8)],
            ]
            .concat(),
            rows,
        )
    }

    /// Every schema and name, with whether it is a view.
    pub(crate) async fn all_tables(&self) -> Result<Vec<(String, String, bool)>> {
        self.catalog.tables_of(|_| true).await
    }
}
