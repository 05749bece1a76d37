//! The files of a scan. They stay on the coordinator, while the plan goes to the workers without them.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;
use parking_lot::Mutex;
use weir_delta::{MonotonicExpr, PruningPredicate, Snapshot};
use weir_index::Indexes;
use weir_worker::Probe;

use super::Candidates;
use crate::no_filter::NoFilterReason;

/// What a row costs to decode, however well it is compressed.
const ROW_BYTES: u64 = 16;

#[derive(Debug)]
pub struct FileListing {
    pub table: String,
    pub snapshot: Arc<Snapshot>,
    pub schema: SchemaRef,
    /// The static predicates.
    pub pruning: PruningPredicate,
    /// Whether the statement selected the files itself.
    pub is_selected: bool,
    /// Whether a limit has ruled out files.
    pub is_limited: bool,
    /// Whether the query needs only the number of its rows.
    pub is_count: bool,
    pub indexes: Option<Indexes>,
    /// What is left after static pruning.
    pub files: Candidates,
    pub probes: Vec<(Probe, Arc<dyn PhysicalExpr>)>,
    /// Of each task.
    pub partitions: usize,
    pub is_binned: bool,
    /// Whether splits carry their bounds, so that tasks can prune files themselves.
    pub wants_bounds: bool,
    /// Why the scan has no probe, if it has none and lies below a join.
    pub no_filter: Option<NoFilterReason>,
}

impl FileListing {
    /// Whether a filter's key is a column that has an index.
    pub fn has_indexed_probe(&self) -> bool {
        let mut keys = self.probes.iter().filter_map(|(_, key)| MonotonicExpr::of(key, &self.schema));
        self.indexes
            .as_ref()
            .is_some_and(|it| keys.any(|key| it.on(&self.snapshot.layout, &key.path).is_some()))
    }
}

/// What it costs to scan so much, in bytes of a file that is not compressed.
pub fn scan_cost_bytes(bytes: u64, rows: u64) -> u64 {
    bytes.max(rows.saturating_mul(ROW_BYTES))
}

/// The scans of one physical plan. A scan's id is its position.
#[derive(Debug, Default)]
pub(crate) struct Scans(pub(crate) Mutex<Vec<FileListing>>);
