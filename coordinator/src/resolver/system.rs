//! The schema `system`: tables that are made when they are asked for.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Int64, Utf8};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use serde_json::json;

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
    pub(super) fn system_table(&self, name: &str) -> Result<Option<RecordBatch>> {
        let reply = match name {
            "workers" => {
                let workers = self.system.executor.workers().unwrap_or_default();
                Reply::texts(&["url"], workers.iter().map(|url| json!([url.as_str()])))
            }
            "queries" => self.queries(),
            "scans" => self.scans(),
            "settings" => {
                Reply::texts(&["name", "value", "meaning"], self.system.settings.list().map(|row| json!(row)))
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
            let (sql, error) = (it.sql().to_owned(), self.system.monitor.error_of(&it));
            let (elapsed, state) = (it.elapsed().as_millis() as u64, it.state.lock());
            let Progress { files_read, files_skipped, bytes_read, .. } = state.progress;
            let started = it.started_at.timestamp_micros();
            json!([
                it.id,
                it.user,
                sql,
                state.phase.name(),
                started,
                elapsed,
                files_read,
                files_skipped,
                bytes_read,
                error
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
}
