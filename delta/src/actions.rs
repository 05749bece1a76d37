//! The lines of a commit file. Paths stay encoded, exactly as the log has them.

use std::collections::BTreeMap;

use datafusion::common::{Result, exec_datafusion_err};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) type Strings = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    CommitInfo(Value),
    Protocol(Protocol),
    #[serde(rename = "metaData")]
    Metadata(Metadata),
    #[serde(rename = "domainMetadata")]
    Domain(Domain),
    Add(Add),
    Remove(Remove),
    #[serde(rename = "cdc")]
    ChangeFile(ChangeFile),
    #[serde(rename = "txn")]
    Stamp(Stamp),
}

/// How far an application has come. It has no time, so that no engine lets it lapse.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    pub app_id: String,
    pub version: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Add {
    pub path: String,
    pub partition_values: Strings,
    pub size: u64,
    pub modification_time: i64,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Strings>,
    #[serde(skip_serializing_if = "Option::is_none")]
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Remove {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_values: Option<Strings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Strings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
}

/// A file of the change data feed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ChangeFile {
    path: String,
    partition_values: Strings,
    size: u64,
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
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i32>,
    pub size_in_bytes: i32,
    pub cardinality: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: Value,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    #[serde(default)]
    pub configuration: crate::Properties,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

impl Default for Metadata {
    /// That of a new table, without columns.
    fn default() -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            name: None,
            description: None,
            format: serde_json::json!({"provider": "parquet", "options": {}}),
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
    pub min_reader_version: i32,
    pub min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Domain {
    pub domain: String,
    pub configuration: String,
    pub removed: bool,
}

/// The actions of a commit file that bear on a reader or on a conflict.
pub(crate) fn parse_commit(version: u64, bytes: &[u8]) -> Result<Vec<Action>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Line {
        commit_info: Option<Value>,
        protocol: Option<Protocol>,
        meta_data: Option<Metadata>,
        domain_metadata: Option<Domain>,
        add: Option<Add>,
        remove: Option<Remove>,
        cdc: Option<ChangeFile>,
        txn: Option<Stamp>,
    }
    let mut actions = Vec::new();
    for line in serde_json::Deserializer::from_slice(bytes).into_iter::<Line>() {
        let line =
            line.map_err(|error| exec_datafusion_err!("version {version} of the log is damaged: {error}"))?;
        actions.extend(line.commit_info.map(Action::CommitInfo));
        actions.extend(line.protocol.map(Action::Protocol));
        actions.extend(line.meta_data.map(Action::Metadata));
        actions.extend(line.domain_metadata.map(Action::Domain));
        actions.extend(line.add.map(Action::Add));
        actions.extend(line.remove.map(Action::Remove));
        actions.extend(line.cdc.map(Action::ChangeFile));
        actions.extend(line.txn.map(Action::Stamp));
    }
    Ok(actions)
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

pub(crate) fn malformed(error: serde_json::Error) -> datafusion::common::DataFusionError {
    exec_datafusion_err!("the Delta log is malformed: {error}")
}
