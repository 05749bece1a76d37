//! The lines of a commit file. Paths stay encoded, exactly as the log has them.

use std::collections::BTreeMap;
use std::time::Duration;

use datafusion_common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_error::ErrorClass;

use crate::lenient::{
    flag, number, optional_number, optional_texts, or_default, present_texts, text, text_or_empty, texts, yes,
};

pub type Strings = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    CommitInfo(Value),
    Protocol(Protocol),
    #[serde(rename = "metaData")]
    Metadata(Metadata),
    #[serde(rename = "domainMetadata")]
    DomainMetadata(DomainMetadata),
    Add(Add),
    Remove(Remove),
    #[serde(rename = "cdc")]
    ChangeFile(ChangeFile),
    #[serde(rename = "txn")]
    SetTransaction(SetTransaction),
    /// Only in a checkpoint.
    Sidecar(Sidecar),
}

/// The `txn` action: the last version that an application has written, which makes its writes idempotent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetTransaction {
    pub app_id: String,
    #[serde(deserialize_with = "number")]
    pub version: i64,
    /// The time from which `delta.setTransactionRetentionDuration` counts. Without one, Spark
    /// expires it at once.
    #[serde(default, deserialize_with = "optional_number", skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

impl SetTransaction {
    pub fn new(app_id: String, version: i64) -> Self {
        Self { app_id, version, last_updated: Some(now_millis()) }
    }

    /// One that no engine expires, since it is dated at the end of the year 9999.
    pub fn permanent(app_id: String) -> Self {
        Self { app_id, version: 0, last_updated: Some(253_402_300_799_000) }
    }

    pub(crate) fn has_expired(&self, properties: &crate::Properties) -> bool {
        let retention = properties.interval(crate::keys::TRANSACTION_RETENTION).ok().flatten();
        self.last_updated.zip(retention).is_some_and(|(time, retention)| time <= millis_ago(retention))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sidecar {
    pub(crate) path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Add {
    pub path: String,
    #[serde(default, deserialize_with = "texts")]
    pub partition_values: Strings,
    #[serde(default, deserialize_with = "number")]
    pub size: u64,
    #[serde(default, deserialize_with = "number")]
    pub modification_time: i64,
    #[serde(default = "yes", deserialize_with = "flag")]
    pub data_change: bool,
    #[serde(default, deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(default, deserialize_with = "optional_texts", skip_serializing_if = "Option::is_none")]
    pub tags: Option<Strings>,
    #[serde(default, deserialize_with = "vector", skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clustering_provider: Option<String>,
}

impl Add {
    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.as_ref()?.get(name)?.as_deref()
    }

    /// The rows in the file, deleted ones included, if the log says.
    pub fn rows(&self) -> Option<u64> {
        #[derive(Deserialize)]
        struct Count {
            #[serde(rename = "numRecords")]
            rows: Option<u64>,
        }
        serde_json::from_str::<Count>(self.stats.as_ref()?).ok()?.rows
    }

    pub fn deleted_rows(&self) -> u64 {
        self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality)
    }

    pub fn removal(&self, data_change: bool) -> Action {
        Action::Remove(Remove {
            path: self.path.clone(),
            deletion_timestamp: Some(now_millis()),
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(self.partition_values.clone()),
            size: Some(self.size),
            tags: self.tags.clone(),
            deletion_vector: self.deletion_vector.clone(),
            base_row_id: self.base_row_id,
            default_row_commit_version: self.default_row_commit_version,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remove {
    pub path: String,
    #[serde(default, deserialize_with = "optional_number", skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
    #[serde(default = "yes", deserialize_with = "flag")]
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    #[serde(default, deserialize_with = "optional_texts", skip_serializing_if = "Option::is_none")]
    pub partition_values: Option<Strings>,
    #[serde(default, deserialize_with = "optional_number", skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, deserialize_with = "optional_texts", skip_serializing_if = "Option::is_none")]
    pub tags: Option<Strings>,
    #[serde(default, deserialize_with = "vector", skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
}

/// A file of the change data feed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeFile {
    pub path: String,
    #[serde(default, deserialize_with = "texts")]
    partition_values: Strings,
    #[serde(default, deserialize_with = "number")]
    size: u64,
    #[serde(skip_deserializing)]
    data_change: bool,
}

impl From<ChangeFile> for Add {
    fn from(ChangeFile { path, partition_values, size, .. }: ChangeFile) -> Self {
        Self { path, partition_values, size, ..Self::default() }
    }
}

impl From<Add> for ChangeFile {
    fn from(add: Add) -> Self {
        Self { path: add.path, partition_values: add.partition_values, size: add.size, data_change: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    #[serde(default, deserialize_with = "or_default")]
    pub storage_type: String,
    #[serde(default, deserialize_with = "or_default")]
    pub path_or_inline_dv: String,
    #[serde(default, deserialize_with = "optional_number", skip_serializing_if = "Option::is_none")]
    pub offset: Option<i32>,
    #[serde(default, deserialize_with = "number")]
    pub size_in_bytes: i32,
    #[serde(default, deserialize_with = "number")]
    pub cardinality: u64,
}

/// Some checkpoints give a file without a vector one whose fields are all null or empty.
fn vector<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<DeletionVector>, D::Error> {
    let is_real = |it: &DeletionVector| !it.path_or_inline_dv.is_empty() || it.cardinality > 0;
    Ok(Option::deserialize(from)?.filter(is_real))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    #[serde(default, deserialize_with = "text_or_empty")]
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub format: Format,
    #[serde(default, deserialize_with = "text_or_empty")]
    pub schema_string: String,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_columns: Vec<String>,
    #[serde(default)]
    pub configuration: crate::Properties,
    #[serde(default, deserialize_with = "optional_number", skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Format {
    #[serde(deserialize_with = "text_or_empty")]
    provider: String,
    #[serde(deserialize_with = "present_texts")]
    options: BTreeMap<String, String>,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".into(), options: BTreeMap::new() }
    }
}

impl Default for Metadata {
    /// That of a new table, without columns.
    fn default() -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            name: None,
            description: None,
            format: Format::default(),
            schema_string: String::new(),
            partition_columns: Vec::new(),
            configuration: Default::default(),
            created_time: Some(now_millis()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    #[serde(deserialize_with = "number")]
    pub min_reader_version: i32,
    #[serde(deserialize_with = "number")]
    pub min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

impl Protocol {
    /// The lists of features belong to the versions 3 and 7. Some writers put empty ones beside lower
    /// versions, or use the name that `timestampNtz` had at first.
    fn normalized(self) -> Self {
        let renamed =
            |name: String| if name == "timestampWithoutTimezone" { "timestampNtz".into() } else { name };
        let listed = |names: Option<Vec<String>>, is_due: bool| {
            Some(names.into_iter().flatten().map(renamed).collect::<Vec<_>>())
                .filter(|it| is_due || !it.is_empty())
        };
        Self {
            reader_features: listed(self.reader_features, self.min_reader_version >= 3),
            writer_features: listed(self.writer_features, self.min_writer_version >= 7),
            ..self
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DomainMetadata {
    pub domain: String,
    #[serde(default, deserialize_with = "text_or_empty")]
    pub configuration: String,
    #[serde(default, deserialize_with = "or_default")]
    pub removed: bool,
}

/// The actions of a log's JSON that bear on a reader or on a conflict.
pub(crate) fn actions_in(bytes: &[u8]) -> impl Iterator<Item = serde_json::Result<Action>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Line {
        commit_info: Option<Value>,
        protocol: Option<Protocol>,
        meta_data: Option<Box<Metadata>>,
        domain_metadata: Option<DomainMetadata>,
        add: Option<Add>,
        remove: Option<Box<Remove>>,
        cdc: Option<ChangeFile>,
        txn: Option<SetTransaction>,
        sidecar: Option<Sidecar>,
    }
    let actions = |line: Line| {
        let mut actions = Vec::with_capacity(1);
        actions.extend(line.commit_info.map(Action::CommitInfo));
        actions.extend(line.protocol.map(|it| Action::Protocol(it.normalized())));
        actions.extend(line.meta_data.map(|it| Action::Metadata(*it)));
        actions.extend(line.domain_metadata.map(Action::DomainMetadata));
        actions.extend(line.remove.map(|it| Action::Remove(*it)));
        actions.extend(line.add.map(Action::Add));
        actions.extend(line.cdc.map(Action::ChangeFile));
        actions.extend(line.txn.map(Action::SetTransaction));
        actions.extend(line.sidecar.map(Action::Sidecar));
        actions
    };
    let lines =
        serde_json::Deserializer::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
    lines.into_iter::<Line>().map_ok(actions).flatten_ok()
}

/// A field of a commit's `commitInfo`.
pub(crate) fn info<'a>(actions: &'a [Action], field: &str) -> Option<&'a Value> {
    actions.iter().find_map(|action| match action {
        Action::CommitInfo(info) => info.get(field),
        _ => None,
    })
}

pub(crate) fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

pub fn millis_ago(age: Duration) -> i64 {
    now_millis().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
}

pub(crate) fn malformed(error: serde_json::Error) -> datafusion_common::DataFusionError {
    ErrorClass::Damaged.error(format!("the Delta log is malformed: {error}"))
}
