//! `SHOW` and `DESCRIBE`.

use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{Field, TimeUnit};
use datafusion::common::Result;
use itertools::Itertools;
use serde_json::{Value, json};
use weir_delta::{Snapshot, history};

use crate::answer::Reply;
use crate::catalog::Entry;
use crate::context::Context;
use crate::sql::{Description, Show, TableName};

pub(super) async fn show(context: &Context, what: &Show) -> Result<Reply> {
    let catalog = &context.coordinator.catalog;
    match what {
        Show::Advice(table) => crate::advice::show(context, table.as_ref()).await,
        Show::Schemas { pattern } => Reply::texts(
            &["databaseName"],
            catalog.schemas().await?.iter().filter(|name| is_like(name, pattern)).map(|name| json!([name])),
        ),
        Show::Tables { schema, pattern, only_views } => {
            let schema = schema.as_ref().unwrap_or(&context.schema);
            let stored = catalog
                .tables(schema)
                .await?
                .into_iter()
                .filter(|it| it.1 || !only_views)
                .map(|it| (schema.as_str(), it.0, false));
            let all =
                stored.chain(context.temporary_views.keys().sorted().map(|name| ("", name.clone(), true)));
            let columns = [
                ("database", Utf8),
                (if *only_views { "viewName" } else { "tableName" }, Utf8),
                ("isTemporary", Boolean),
            ];
            Reply::table(&columns, all.filter(|row| is_like(&row.1, pattern)).map(|row| json!(row)))
        }
        Show::Properties { table, key } => {
            let snapshot = context.table(table).await?;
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
    let moment = DataType::Timestamp(TimeUnit::Microsecond, Some(context.zone().into()));
    let entries = Field::new_struct(
        "entries",
        vec![Field::new("key", Utf8, false), Field::new("value", Utf8, true)],
        false,
    );
    let (map, list) = (DataType::Map(entries.into(), false), DataType::new_list(Utf8, true));
    let micros = |millis: i64| millis.saturating_mul(1000);
    match kind {
        Description::Columns | Description::Extended => {
            columns(context, name, kind == Description::Extended).await
        }
        Description::Detail => {
            let snapshot = context.table(name).await?;
            let Snapshot { metadata, protocol, files, location, .. } = &*snapshot;
            let (columns, values): (Vec<_>, Vec<_>) = [
                (("format", Utf8), json!("delta")),
                (("id", Utf8), json!(metadata.id)),
                (("name", Utf8), json!(name.to_string())),
                (("description", Utf8), json!(metadata.description)),
                (("location", Utf8), json!(location.to_string())),
                (("createdAt", moment.clone()), json!(metadata.created_time.map(micros))),
                (("lastModified", moment), json!(micros(snapshot.timestamp))),
                (("partitionColumns", list.clone()), json!(metadata.partition_columns)),
                (("clusteringColumns", list.clone()), json!(clustering(&snapshot)?)),
                (("numFiles", Int64), json!(files.len())),
                (("sizeInBytes", Int64), json!(files.bytes())),
                (("properties", map), json!(metadata.configuration)),
                (("minReaderVersion", Int32), json!(protocol.min_reader_version)),
                (("minWriterVersion", Int32), json!(protocol.min_writer_version)),
                (("tableFeatures", list), json!(protocol.features())),
            ]
            .into_iter()
            .unzip();
            Reply::table(&columns, [values.into()])
        }
        Description::History { limit } => {
            let texts = |names: &[&str]| {
                DataType::Struct(names.iter().map(|name| Field::new(*name, Utf8, true)).collect())
            };
            let copied = [
                ("userId", Utf8),
                ("userName", Utf8),
                ("operation", Utf8),
                ("operationParameters", map.clone()),
                ("job", texts(&["jobId", "jobName", "jobRunId", "runId", "jobOwnerId", "triggerType"])),
                ("notebook", texts(&["notebookId"])),
                ("clusterId", Utf8),
                ("readVersion", Int64),
                ("isolationLevel", Utf8),
                ("isBlindAppend", Boolean),
                ("operationMetrics", map),
                ("userMetadata", Utf8),
                ("engineInfo", Utf8),
            ];
            let commits = history(&*context.table(name).await?, limit).await?;
            let rows = commits.iter().map(|commit| {
                let fields = copied.iter().map(|(name, kind)| fitted(&commit.info[name], kind));
                [json!(commit.version), json!(micros(commit.timestamp))].into_iter().chain(fields).collect()
            });
            Reply::table(&[&[("version", Int64), ("timestamp", moment)], &copied[..]].concat(), rows)
        }
    }
}

/// Each writer fills `commitInfo` in its own way.
fn fitted(value: &Value, kind: &DataType) -> Value {
    match (value, kind) {
        (Value::Null, _)
        | (Value::String(_), Utf8)
        | (Value::Bool(_), Boolean)
        | (Value::Number(_), Int64) => value.clone(),
        (Value::Object(fields), DataType::Map(..) | DataType::Struct(_)) => {
            fields.iter().map(|(key, value)| (key, fitted(value, &Utf8))).collect()
        }
        (_, Utf8) => value.to_string().into(),
        _ => Value::Null,
    }
}

fn clustering(snapshot: &Snapshot) -> Result<Vec<String>> {
    Ok(snapshot.clustering()?.iter().map(|path| snapshot.layout.name_of(path)).collect())
}

async fn columns(context: &Context, name: &TableName, is_extended: bool) -> Result<Reply> {
    let columns = context.columns(name).await?;
    let row =
        |column: &weir_delta::Column| json!([column.name, column.kind.to_string(), column.note("comment")]);
    let mut rows = columns.iter().map(row).collect_vec();
    let mut section = |title: &str, lines: Vec<Value>| {
        if !lines.is_empty() {
            rows.extend([json!([title, "", ""])].into_iter().chain(lines));
        }
    };
    let facts = match context.entry(name, &context.schema).await? {
        Entry::View(view) => vec![("Type", "VIEW".into()), ("View Text", view.sql)],
        Entry::Table { snapshot, is_external } => {
            section(
                "# Partition Information",
                snapshot.layout.partitions.iter().map(|&at| row(&columns[at])).collect(),
            );
            section(
                "# Clustering Information",
                clustering(&snapshot)?.iter().map(|name| json!([name, "", ""])).collect(),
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
    let facts = [("Name", name.to_string())].into_iter().chain(facts).filter(|_| is_extended);
    section("# Detailed Table Information", facts.map(|(fact, value)| json!([fact, value, ""])).collect());
    Reply::texts(&["col_name", "data_type", "comment"], rows)
}
