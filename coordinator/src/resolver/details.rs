//! `DESCRIBE DETAIL` and `DESCRIBE HISTORY`, which are statements and also subqueries.

use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{Field, TimeUnit};
use datafusion::common::Result;
use serde_json::{Value, json};
use weir_delta::{Column, Nested, Snapshot, Type, history};
use weir_spark_functions::type_name;
use weir_spark_sql::TableName;

use super::NameResolver;
use crate::answer::Reply;

impl NameResolver {
    pub(crate) async fn detail(&self, name: &TableName) -> Result<Reply> {
        let (moment, map, list) = (self.timestamp_type(), text_map(), DataType::new_list(Utf8, true));
        let snapshot = self.snapshot(name).await?;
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
            (("clusteringColumns", list.clone()), json!(clustering_names(&snapshot)?)),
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

    pub(crate) async fn history(&self, name: &TableName, limit: usize) -> Result<Reply> {
        let (moment, map) = (self.timestamp_type(), text_map());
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
        let commits = history(&*self.snapshot(name).await?, limit).await?;
        let rows = commits.iter().map(|commit| {
            let fields = copied.iter().map(|(name, kind)| coerced(&commit.info[name], kind));
            [json!(commit.version), json!(micros(commit.timestamp))].into_iter().chain(fields).collect()
        });
        Reply::table(&[&[("version", Int64), ("timestamp", moment)], &copied[..]].concat(), rows)
    }

    fn timestamp_type(&self) -> DataType {
        DataType::Timestamp(TimeUnit::Microsecond, Some(self.zone().into()))
    }
}

fn text_map() -> DataType {
    let entry = vec![Field::new("key", Utf8, false), Field::new("value", Utf8, true)];
    DataType::Map(Field::new_struct("entries", entry, false).into(), false)
}

fn micros(millis: i64) -> i64 {
    millis.saturating_mul(1000)
}

/// `value` as `kind`, or null. Each writer fills `commitInfo` with types of its own.
fn coerced(value: &Value, kind: &DataType) -> Value {
    match (value, kind) {
        (Value::Null, _)
        | (Value::String(_), Utf8)
        | (Value::Bool(_), Boolean)
        | (Value::Number(_), Int64) => value.clone(),
        (Value::Object(fields), DataType::Map(..) | DataType::Struct(_)) => {
            fields.iter().map(|(key, value)| (key, coerced(value, &Utf8))).collect()
        }
        (_, Utf8) => value.to_string().into(),
        _ => Value::Null,
    }
}

pub(crate) fn clustering_names(snapshot: &Snapshot) -> Result<Vec<String>> {
    Ok(snapshot.clustering()?.iter().map(|path| snapshot.layout.name_of(path)).collect())
}

/// `kind` as `DESCRIBE` shows it, even if no table can store it.
pub(crate) fn shown_type(kind: &DataType) -> Type {
    let inner = |field: &Field| shown_type(field.data_type());
    match kind {
        _ if weir_delta::is_variant(kind) => Type::Primitive("variant".into()),
        DataType::List(element) => Nested::Array { element_type: inner(element), contains_null: true }.into(),
        DataType::Struct(fields) => {
            Nested::Struct { fields: fields.iter().map(|it| Column::of(it.name(), inner(it))).collect() }
                .into()
        }
        DataType::Map(entries, _) if let [key, value] = inner(entries).fields() => Nested::Map {
            key_type: key.kind.clone(),
            value_type: value.kind.clone(),
            value_contains_null: true,
        }
        .into(),
        _ => Column::new("", kind)
            .map_or_else(|_| Type::Primitive(type_name(kind).to_lowercase()), |it| it.kind),
    }
}
