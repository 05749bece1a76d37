//! `SHOW ADVICE`: what is wrong with a table's files, and the statement that mends it.

mod keys;
mod upkeep;

use std::sync::Arc;

use arrow::datatypes::DataType::{Int64, Utf8};
use datafusion::common::Result;
use serde_json::json;
use weir_delta::{Sizes, Snapshot};

use crate::answer::Reply;
use crate::catalog::DEFAULT_SCHEMA;
use crate::context::Context;
use crate::settings::Setting;
use crate::sql::TableName;

pub(crate) struct Advice {
    pub(crate) problem: &'static str,
    pub(crate) evidence: String,
    pub(crate) sql: String,
    pub(crate) bytes_rewritten: u64,
    pub(crate) gain: String,
    pub(crate) drawback: Option<String>,
}

/// A table under examination.
struct Subject<'a> {
    context: &'a Context,
    /// Its name, as SQL.
    name: String,
    snapshot: &'a Arc<Snapshot>,
}

pub(crate) async fn show(context: &Context, table: Option<&TableName>) -> Result<Reply> {
    let mut tables = Vec::new();
    match table {
        Some(name) => tables.push((name.clone(), context.table(name).await?)),
        None => {
            for (schema, name, _) in context.all_tables().await?.into_iter().filter(|it| !it.2) {
                let schema =
                    Some(schema).filter(|it| it != DEFAULT_SCHEMA || context.schema != DEFAULT_SCHEMA);
                let name = TableName::Named { schema, name };
                // One table that cannot be read must not hide the advice for the others.
                tables.extend(context.table(&name).await.map(|snapshot| (name, snapshot)));
            }
        }
    }
    let mut rows = Vec::new();
    for (name, snapshot) in tables {
        let row = |it: Advice| {
            json!([
                name.to_string(),
                it.problem,
                it.evidence,
                it.sql,
                it.bytes_rewritten,
                it.gain,
                it.drawback
            ])
        };
        rows.extend(advise(context, &name, &snapshot)?.into_iter().map(row));
    }
    reply(rows)
}

pub(crate) fn reply(rows: Vec<serde_json::Value>) -> Result<Reply> {
    let texts = ["table_name", "problem", "evidence", "sql"].map(|name| (name, Utf8));
    let rest = [("bytes_rewritten", Int64), ("estimated_gain", Utf8), ("drawback", Utf8)];
    Reply::table(&[&texts[..], &rest].concat(), rows)
}

pub(crate) fn advise(context: &Context, name: &TableName, snapshot: &Arc<Snapshot>) -> Result<Vec<Advice>> {
    let subject = Subject { context, name: name.to_sql(), snapshot };
    let for_keys = subject.join_keys()?;
    // Those rewrite every file, which mends the rest too.
    if for_keys.is_empty() { subject.upkeep() } else { Ok(for_keys) }
}

/// The sizes that `OPTIMIZE` would work to.
pub(crate) fn sizes(context: &Context, snapshot: &Snapshot) -> Result<Sizes> {
    let settings = &context.settings;
    let (target, minimum) =
        (settings.amount(Setting::OptimizeTarget), settings.optional(Setting::OptimizeMinimum));
    Sizes::choose(&snapshot.metadata.configuration, target, minimum)
}
