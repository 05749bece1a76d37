//! One version of a table.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use datafusion::common::{Result, exec_err};
use serde_json::{Value, json};

use crate::actions::{Action, Add, Domain, Metadata, Protocol, malformed};
use crate::index::FileIndex;
use crate::location::Location;
use crate::schema::{ColumnPath, Layout};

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
    pub(crate) stamp: Option<object_store::ObjectMeta>,
}

impl Snapshot {
    /// Files that no log lists, as a table that can be scanned.
    pub fn unlogged(location: &Location, layout: &Arc<Layout>, files: &[Add]) -> Result<Self> {
        Ok(Self {
            location: location.clone(),
            version: 0,
            timestamp: 0,
            metadata: Metadata::default(),
            protocol: Protocol::default(),
            layout: layout.clone(),
            files: Arc::new(FileIndex::new(layout.clone(), files.iter().cloned().map(Ok))?),
            domains: BTreeMap::new(),
            stamp: None,
        })
    }

    /// These files, read as a table that has gained columns or fields.
    pub fn widened(&self, layout: &Arc<Layout>) -> Self {
        Self { layout: layout.clone(), ..self.clone() }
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
            leaves
                .iter()
                .find(is_it)
                .cloned()
                .map_or_else(|| exec_err!("no column {entry} to cluster by"), Ok)
        };
        domain["clusteringColumns"].as_array().into_iter().flatten().map(find).collect()
    }

    /// This snapshot after `actions`, which change neither metadata nor protocol.
    pub fn advanced(&self, actions: Vec<Action>) -> Result<Self> {
        let mut next = self.clone();
        let mut removed = HashSet::new();
        let mut added: HashMap<String, (usize, Add)> = HashMap::new();
        for (order, action) in actions.into_iter().enumerate() {
            match action {
                Action::Add(add) => drop(added.insert(add.path.clone(), (order, add))),
                Action::Remove(remove) => {
                    // One commit may add a path with a new deletion vector, then remove it with the old.
                    if added
                        .get(&remove.path)
                        .is_some_and(|(_, add)| add.deletion_vector == remove.deletion_vector)
                    {
                        added.remove(&remove.path);
                    }
                    removed.insert(remove.path);
                }
                Action::Domain(domain) if domain.removed => drop(next.domains.remove(&domain.domain)),
                Action::Domain(domain) => drop(next.domains.insert(domain.domain, domain.configuration)),
                _ => {}
            }
        }
        let kept = BooleanBuffer::collect_bool(self.files.len(), |file| {
            let path = self.files.path(file);
            !removed.contains(path) && !added.contains_key(path)
        });
        let in_order = itertools::Itertools::sorted_by_key(added.into_values(), |(order, _)| *order);
        let added = FileIndex::new(self.layout.clone(), in_order.map(|(_, add)| Ok(add)))?;
        next.files = Arc::new(self.files.advanced(kept, &added)?);
        Ok(next)
    }
}

impl Domain {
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
