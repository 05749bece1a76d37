//! `SHOW` and `DESCRIBE`.

use arrow::datatypes::DataType::{Boolean, Utf8};
use datafusion::common::Result;
use itertools::Itertools;
use serde_json::{Value, json};
use weir_catalog::Entry;
use weir_spark_functions::reference;
use weir_spark_sql::{Description, Show, TableName};

use super::functions;
use crate::activity::Monitor;
use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::clustering_names;

pub(super) async fn show(context: &Context, monitor: &Monitor, what: &Show) -> Result<Reply> {
    let catalog = context.catalog();
    match what {
        Show::Advice(table) => super::advice::show(context, monitor, table.as_ref()).await,
        Show::Indexes(table) => super::indexes::show(context, table).await,
        Show::Schemas { pattern } => Reply::texts(
            &["databaseName"],
            catalog.schemas().await?.iter().filter(|name| is_like(name, pattern)).map(|name| json!([name])),
        ),
        Show::Tables { schema, pattern, only_views } => {
            let schema = schema.as_deref().unwrap_or(context.resolver().schema());
            let stored = catalog
                .tables(schema)
                .await?
                .into_iter()
                .filter(|it| it.1 || !only_views)
                .map(|it| (schema, it.0, false));
            let all = stored.chain(
                context.resolver().temporary_views().keys().sorted().map(|name| ("", name.clone(), true)),
            );
            let columns = [
                ("database", Utf8),
                (if *only_views { "viewName" } else { "tableName" }, Utf8),
                ("isTemporary", Boolean),
            ];
            Reply::table(&columns, all.filter(|row| is_like(&row.1, pattern)).map(|row| json!(row)))
        }
        Show::Functions { schema, pattern, has_built_in, has_users } => {
            let mut all =
                if *has_users { functions::of_users(context, schema.as_deref()).await? } else { Vec::new() };
            all.extend(reference::names().filter(|_| *has_built_in).map(|it| (it.into(), it.into())));
            let shown = all.into_iter().filter(|it| is_like(&it.0, pattern)).map(|it| it.1);
            Reply::texts(&["function"], shown.sorted().map(|it| json!([it])))
        }
        Show::Function { name, is_extended } => {
            let lines = functions::describe(context, name, *is_extended).await?;
            Reply::texts(&["function_desc"], lines.into_iter().map(|it| json!([it])))
        }
        Show::Properties { table, key } => {
            let snapshot = context.resolver().snapshot(table).await?;
            let mut all = snapshot.metadata.configuration.clone();
            all.insert("delta.minReaderVersion", snapshot.protocol.min_reader_version.to_string());
            all.insert("delta.minWriterVersion", snapshot.protocol.min_writer_version.to_string());
            match key {
                Some(key) => Reply::texts(&["key", "value"], [json!([key, all.get(key)])]),
                None => Reply::texts(&["key", "value"], all.iter().map(|pair| json!(pair))),
            }
        }
    }
}

/// Spark's patterns: `*` for any text, and `|` between alternatives.
fn is_like(name: &str, pattern: &Option<String>) -> bool {
    let matches = |part: &str| {
        let pattern = part.trim().to_lowercase().split(['*', '%']).map(glob::Pattern::escape).join("*");
        glob::Pattern::new(&pattern).is_ok_and(|it| it.matches(&name.to_lowercase()))
    };
    pattern.as_ref().is_none_or(|pattern| pattern.split('|').any(matches))
}

pub(super) async fn describe(context: &Context, name: &TableName, kind: Description) -> Result<Reply> {
    match kind {
        Description::Columns | Description::Extended => {
            columns(context, name, kind == Description::Extended).await
        }
        Description::Detail => context.resolver().detail(name).await,
        Description::History { limit } => context.resolver().history(name, limit).await,
    }
}

async fn columns(context: &Context, name: &TableName, is_extended: bool) -> Result<Reply> {
    let columns = context.resolver().columns(name).await?;
    let row = |column: &weir_delta::Column| {
        json!([column.name, column.kind.to_string(), column.metadata_str("comment")])
    };
    let mut rows = columns.iter().map(row).collect_vec();
    let mut section = |title: &str, lines: Vec<Value>| {
        if !lines.is_empty() {
            rows.extend([json!([title, "", ""])].into_iter().chain(lines));
        }
    };
    let state = match context.resolver().entry(name).await? {
        Entry::View(view) => vec![("Type", "VIEW".into()), ("View Text", view.sql)],
        Entry::Table { snapshot, is_external } => {
            section(
                "# Partition Information",
                snapshot.layout.partitions.iter().map(|&at| row(&columns[at])).collect(),
            );
            section(
                "# Clustering Information",
                clustering_names(&snapshot)?.iter().map(|name| json!([name, "", ""])).collect(),
            );
            let properties =
                snapshot.metadata.configuration.iter().map(|(key, value)| format!("{key}={value}")).join(",");
            vec![
                ("Type", if is_external { "EXTERNAL" } else { "MANAGED" }.into()),
                ("Comment", snapshot.metadata.description.clone().unwrap_or_default()),
                ("Location", snapshot.location.to_string()),
                ("Provider", "delta".into()),
                ("Table Properties", format!("[{properties}]")),
            ]
        }
    };
    let state = [("Name", name.to_string())].into_iter().chain(state).filter(|_| is_extended);
    section("# Detailed Table Information", state.map(|(fact, value)| json!([fact, value, ""])).collect());
    Reply::texts(&["col_name", "data_type", "comment"], rows)
}
