//! `SHOW ADVICE`.

use arrow::datatypes::DataType::{Int64, Utf8};
use datafusion::common::Result;
use serde_json::json;
use weir_catalog::DEFAULT_SCHEMA;
use weir_spark_sql::TableName;

use crate::activity::Monitor;
use crate::advice::{Advice, advise};
use crate::answer::Reply;
use crate::context::Context;
use crate::indexes::statuses;

pub(super) async fn show(context: &Context, monitor: &Monitor, table: Option<&TableName>) -> Result<Reply> {
    let mut tables = Vec::new();
    match table {
        Some(name) => tables.push((name.clone(), context.resolver().snapshot(name).await?)),
        None => {
            let (catalog, current) = context.resolver().schema(None)?;
            for (schema, name, _) in
                context.resolver().visible_tables(catalog, |_| true).await?.into_iter().filter(|it| !it.2)
            {
                let schema = Some(schema).filter(|it| it != DEFAULT_SCHEMA || current != DEFAULT_SCHEMA);
                let name = TableName::Named { catalog: None, schema, name };
                // One table that cannot be read must not hide the advice for the others.
                tables.extend(context.resolver().snapshot(&name).await.map(|snapshot| (name, snapshot)));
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
        let indexes = statuses(context.lake().indexes(), &snapshot).await.unwrap_or_default();
        rows.extend(advise(context.settings(), monitor, &name, &snapshot, &indexes)?.0.into_iter().map(row));
    }
    reply(rows)
}

pub(super) fn reply(rows: Vec<serde_json::Value>) -> Result<Reply> {
    let texts = ["table_name", "problem", "evidence", "sql"].map(|name| (name, Utf8));
    let rest = [("bytes_rewritten", Int64), ("estimated_gain", Utf8), ("drawback", Utf8)];
    Reply::table(&[&texts[..], &rest].concat(), rows)
}
