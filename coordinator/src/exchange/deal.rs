//! Deals a scan's files to its tasks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr::PhysicalExpr;
use weir_delta::{Add, Snapshot, Test};
use weir_proto::FilePart;
use weir_worker::Probe;

use crate::plan::{Candidates, Obstacle, Pick};

/// No file is cut into slices smaller than this.
const SLICE_BYTES: u64 = 2 << 20;
/// What a row costs to decode, however well it is compressed.
const ROW_BYTES: u64 = 16;

/// The coordinator's side of one scan.
#[derive(Debug)]
pub(crate) struct Listing {
    pub(crate) table: String,
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) schema: SchemaRef,
    /// The static predicates, unless the statement picked the files itself.
    pub(crate) test: Option<Test>,
    /// What is left after static pruning.
    pub(crate) files: Candidates,
    pub(crate) probes: Vec<(Probe, Arc<dyn PhysicalExpr>)>,
    /// Of each task.
    pub(crate) partitions: usize,
    pub(crate) is_binned: bool,
    /// Whether tasks test files by themselves.
    pub(crate) wants_bounds: bool,
    /// Why the scan has no probe, if it has none and lies below a join.
    pub(crate) obstacle: Option<Obstacle>,
}

pub(crate) fn work_bytes(bytes: u64, rows: u64) -> u64 {
    bytes.max(rows.saturating_mul(ROW_BYTES))
}

/// Gives each of `files` in turn to the task with the least work, so neighbours part ways. When
/// there are too few to go round, they are cut into slices. `allow` may refuse a file.
pub(super) fn deal(
    listing: &Listing,
    files: &[Pick],
    tasks: usize,
    with_bounds: bool,
    allow: &dyn Fn(&Add) -> Result<()>,
) -> Result<Vec<Vec<FilePart>>> {
    let index = &listing.snapshot.files;
    let work_of = |picks: &[Pick]| {
        let each = picks
            .iter()
            .map(|pick| work_bytes(index.sizes()[pick.file], index.live_rows(pick.file).unwrap_or(0)));
        each.fold(0, u64::saturating_add)
    };
    let fair_share = (work_of(files) / (tasks * listing.partitions).max(1) as u64).max(SLICE_BYTES);
    let mut shares = vec![Vec::new(); tasks];
    let mut loads: BinaryHeap<_> = (0..tasks).map(|task| Reverse((0u64, task))).collect();
    for unit in files.chunk_by(|a, b| listing.is_binned && a.bin == b.bin) {
        let work = work_of(unit);
        let slices =
            if listing.is_binned { 1 } else { (work.saturating_add(fair_share / 2) / fair_share).max(1) };
        for slice in 0..slices {
            let Some(mut least) = loads.peek_mut() else { break };
            let Reverse((load, task)) = &mut *least;
            *load = load.saturating_add(work / slices + 1);
            for pick in unit {
                let mut add =
                    if with_bounds { index.add(pick.file)? } else { index.add_without_stats(pick.file)? };
                allow(&add)?;
                if let Some(rows) = index.live_rows(pick.file).filter(|_| !with_bounds) {
                    add.stats = Some(format!("{{\"numRecords\":{}}}", rows + add.deleted_rows()));
                }
                shares[*task].push(FilePart {
                    add: serde_json::to_string(&add).map_err(|error| internal_datafusion_err!("{error}"))?,
                    file: pick.file as u64,
                    slice: slice as u32,
                    slices: slices as u32,
                    bin: pick.bin,
                    rows: pick.rows.clone(),
                });
            }
        }
    }
    Ok(shares)
}
