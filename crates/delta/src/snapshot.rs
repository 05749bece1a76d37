//! One version of a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion_common::{Result, ScalarValue, not_impl_err};
use object_store::{ObjectMeta, ObjectStoreExt};
use serde_json::{Value, json};
use weir_error::ErrorClass;

use crate::actions::{Action, Add, DomainMetadata, Metadata, Protocol, malformed};
use crate::file_changes::FileChanges;
use crate::index::FileIndex;
use crate::pruning::ZoneMaps;
use crate::schema::{ColumnPath, Layout};
use crate::storage::{Location, Ownership, found};

const CLUSTERING: &str = "delta.clustering";

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub location: Location,
    pub version: u64,
    /// When the version was committed, in milliseconds since 1970.
    pub timestamp: i64,
    pub metadata: Metadata,
    pub protocol: Protocol,
    pub layout: Arc<Layout>,
    pub files: Arc<FileIndex>,
    pub(crate) domains: BTreeMap<String, String>,
    /// The version's commit file, which tells this table from a later one in the same place.
    pub(crate) newest_file: Option<ObjectMeta>,
    /// Commits in the log that were meant for an earlier table in this place.
    pub(crate) strays: Vec<u64>,
}

impl Snapshot {
    /// Files that no log lists, as a table that can be scanned.
    pub fn unlogged(location: &Location, layout: &Arc<Layout>, zone: &str, files: &[Add]) -> Result<Self> {
        Ok(Self {
            location: location.clone(),
            version: 0,
            timestamp: 0,
            metadata: Metadata::default(),
            protocol: Protocol::default(),
            layout: layout.clone(),
            files: Arc::new(FileIndex::new(layout.clone(), zone, files.iter().cloned().map(Ok))?),
            domains: BTreeMap::new(),
            newest_file: None,
            strays: Vec::new(),
        })
    }

    /// The table's id, unless no log lists these files.
    pub fn logged_id(&self) -> Option<&str> {
        self.newest_file.is_some().then_some(&self.metadata.id)
    }

    /// This version as a session in `zone` sees it: a timestamp partition value without a zone is
    /// a local time.
    pub fn in_zone(self: &Arc<Self>, zone: &str) -> Arc<Self> {
        self.files.in_zone(zone).map_or(self.clone(), |files| Arc::new(Self { files, ..Self::clone(self) }))
    }

    /// Refuses the `upkeep` of a table whose catalog looks after its files.
    pub fn check_upkeep(&self, upkeep: &str) -> Result<()> {
        match self.location.ownership() {
            Ownership::Storage => Ok(()),
            _ => not_impl_err!("{upkeep} on a managed table, whose upkeep is its catalog's alone"),
        }
    }

    /// Whether the log still has this very version.
    pub(crate) async fn is_still_logged(&self) -> Result<bool> {
        let Some(then) = &self.newest_file else { return Ok(false) };
        let now = found(self.location.store().head(&then.location).await)?;
        Ok(now.is_some_and(|now| now.e_tag == then.e_tag && now.size == then.size))
    }

    /// These files, read as a table that has gained columns or fields.
    pub fn with_layout(&self, layout: &Arc<Layout>) -> Self {
        Self { layout: layout.clone(), ..self.clone() }
    }

    /// This version, reached with the access of `location`, which is the same folder.
    pub fn through(&self, location: &Location) -> Self {
        Self { location: location.clone(), ..self.clone() }
    }

    /// A file's value for each partition column. If one cannot be read, the file is a partition of its own.
    pub fn partition_of(&self, file: usize) -> Vec<ScalarValue> {
        let value = |&column: &usize| ScalarValue::try_from_array(&self.files.constant(column)?, file).ok();
        self.layout
            .partitions
            .iter()
            .map(value)
            .collect::<Option<_>>()
            .unwrap_or_else(|| vec![(file as u64).into()])
    }

    /// The columns that the table is clustered by.
    pub fn clustering(&self) -> Result<Vec<ColumnPath>> {
        let Some(text) = self.domains.get(CLUSTERING) else { return Ok(Vec::new()) };
        let domain: Value = serde_json::from_str(text).map_err(malformed)?;
        let leaves = self.layout.leaves();
        let find = |entry: &Value| {
            let is_it = |leaf: &&ColumnPath| {
                self.layout
                    .physical_path(leaf)
                    .is_some_and(|path| *entry == json!(path) || *entry == path.join("."))
            };
            leaves.iter().find(is_it).cloned().map_or_else(
                || Err(ErrorClass::Damaged.error(format!("no column {entry} to cluster by"))),
                Ok,
            )
        };
        domain["clusteringColumns"].as_array().into_iter().flatten().map(find).collect()
    }

    /// This snapshot with the files that `actions` add and remove.
    pub fn with_changes(&self, actions: Vec<Action>) -> Result<Self> {
        let mut changes = FileChanges::new(&self.location);
        for action in actions {
            match action {
                Action::Add(add) => changes.add(add)?,
                Action::Remove(remove) => changes.remove(&remove),
                _ => {}
            }
        }
        Ok(Self { files: Arc::new(changes.applied_to(Some(&self.files), &self.layout)?), ..self.clone() })
    }
}

impl DomainMetadata {
    /// Declares the clustering columns, in the form that Spark writes.
    pub fn clustering(layout: &Layout, columns: &[ColumnPath]) -> Self {
        let paths: Vec<_> = columns.iter().filter_map(|column| layout.physical_path(column)).collect();
        Self {
            domain: CLUSTERING.into(),
            configuration: json!({"clusteringColumns": paths}).to_string(),
            removed: false,
        }
    }
}
