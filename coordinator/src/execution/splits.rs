//! Assigns a scan's files to its tasks.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use datafusion::common::{Result, internal_datafusion_err};
use itertools::Itertools;
use weir_delta::Add;
use weir_index::Selection;
use weir_planner::{FileListing, SelectedFile, scan_cost_bytes};
use weir_proto::Split;

/// No file is cut into slices smaller than this.
const SLICE_BYTES: u64 = 2 << 20;

/// For the sake of its cache, a task may get this many times an even load.
const MAX_IMBALANCE: f64 = 1.25;
/// The rows of a page, which is the least that a scan reads of a column.
pub(crate) const PAGE_ROWS: u64 = 20_000;

/// Gives each of `files` in turn to the task with the least load, so that neighbours in key order, which
/// filters keep or skip together, go to different tasks. When there are too few to go round, they are cut
/// into slices. A remote file goes to a task that follows from its name, whose worker may have it in its cache, unless
/// that one has enough. An index may have made a `selection` of their rows. `allow` may refuse a file.
pub(super) fn assign_splits(
    listing: &FileListing,
    files: &[SelectedFile],
    selection: Option<&Selection>,
    tasks: usize,
    with_bounds: bool,
    allow: &dyn Fn(&Add) -> Result<()>,
) -> Result<Vec<Vec<Split>>> {
    let index = &listing.snapshot.files;
    let runs_of = |file: usize| selection.and_then(|it| it.rows(file));
    let cost_of = |selected_files: &[SelectedFile]| {
        let each = selected_files.iter().map(|selected| {
            let rows = index.live_rows(selected.file).unwrap_or(0);
            let read = runs_of(selected.file)
                .map_or(rows, |runs| runs.iter().map(|run| run.end - run.start + PAGE_ROWS).sum());
            let fraction = if read < rows { read as f64 / rows as f64 } else { 1.0 };
            (scan_cost_bytes(index.sizes()[selected.file], rows) as f64 * fraction) as u64
        });
        each.fold(0, u64::saturating_add)
    };
    let total_cost = cost_of(files);
    let even_load = (total_cost / (tasks * listing.partitions).max(1) as u64).max(SLICE_BYTES);
    let mut splits = vec![Vec::new(); tasks];
    let mut loads = vec![0u64; tasks];
    let has_homes = listing.snapshot.location.local_path().is_none() && !listing.is_binned;
    let full_load = total_cost as f64 / tasks.max(1) as f64 * MAX_IMBALANCE;
    for unit in files.chunk_by(|a, b| listing.is_binned && a.bin == b.bin) {
        let cost = cost_of(unit);
        let slices =
            if listing.is_binned { 1 } else { (cost.saturating_add(even_load / 2) / even_load).max(1) };
        for slice in 0..slices {
            let Some(least) = loads.iter().position_min() else { break };
            let home = has_homes
                .then(|| (stable_hash(index.path(unit[0].file)).wrapping_add(slice) % tasks as u64) as usize);
            let has_room = |&task: &usize| {
                loads[task] == 0 || loads[task].saturating_add(cost / slices) as f64 <= full_load
            };
            let task = home.filter(has_room).unwrap_or(least);
            loads[task] = loads[task].saturating_add(cost / slices + 1);
            for selected in unit {
                let mut add = if with_bounds {
                    index.add(selected.file)?
                } else {
                    index.add_without_stats(selected.file)?
                };
                allow(&add)?;
                if let Some(rows) = index.live_rows(selected.file).filter(|_| !with_bounds) {
                    add.stats = Some(format!("{{\"numRecords\":{}}}", rows + add.deleted_rows()));
                }
                splits[task].push(Split {
                    add: serde_json::to_string(&add).map_err(|error| internal_datafusion_err!("{error}"))?,
                    file: selected.file as u64,
                    slice: slice as u32,
                    slices: slices as u32,
                    bin: selected.bin,
                    rows: selected.rows.clone(),
                    has_bounds: with_bounds,
                    runs: runs_of(selected.file)
                        .into_iter()
                        .flatten()
                        .flat_map(|run| [run.start, run.end])
                        .collect(),
                });
            }
        }
    }
    Ok(splits)
}

/// The same in every coordinator of a cluster.
pub(super) fn stable_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
