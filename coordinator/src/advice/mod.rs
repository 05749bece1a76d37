//! What is wrong with a table's files, and the statement that fixes it.

mod indexes;
mod keys;
mod maintenance;

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;
use weir_delta::{ColumnPath, Snapshot, TargetSizes};
use weir_spark_sql::{TableName, quoted};

use crate::activity::Monitor;
use crate::execution::{PAGE_ROWS, ScanSummary};
use crate::indexes::IndexStatus;
use crate::settings::{Setting, Settings};

/// Advice is worth following if the scan then reads at most this fraction of what it did.
const WORTHWHILE: f64 = 0.4;

pub struct Advice {
    pub problem: &'static str,
    pub evidence: String,
    pub sql: String,
    pub bytes_rewritten: u64,
    pub gain: String,
    pub drawback: Option<String>,
}

/// A table under examination.
struct Advisor<'a> {
    settings: &'a Settings,
    /// Has the recent joins.
    monitor: &'a Monitor,
    /// Its name, as SQL.
    name: String,
    snapshot: &'a Arc<Snapshot>,
    indexes: &'a [IndexStatus],
}

pub(crate) fn advise(
    settings: &Settings,
    monitor: &Monitor,
    name: &TableName,
    snapshot: &Arc<Snapshot>,
    indexes: &[IndexStatus],
) -> Result<Vec<Advice>> {
    let advisor = Advisor { settings, monitor, name: name.to_sql(), snapshot, indexes };
    let scans = advisor.recent_scans();
    let mut proposals = advisor.index_proposals(&scans);
    let mut advice = match advisor.join_keys(&scans, &proposals)? {
        // That rewrites every file, which fixes the rest too.
        Some((column, advice)) => {
            proposals.retain(|it| it.column != column);
            vec![advice]
        }
        None => advisor.maintenance()?,
    };
    advice.extend(proposals.into_iter().map(|it| it.advice));
    advice.extend(advisor.ailing_indexes());
    Ok(advice)
}

impl Advisor<'_> {
    /// Newest first, each after the id of its statement. A scan that saw quite other files than the table has now
    /// says nothing about them.
    fn recent_scans(&self) -> Vec<(String, ScanSummary)> {
        let (files, mut scans) = (&self.snapshot.files, Vec::new());
        let paths = LazyCell::new(|| (0..files.len()).map(|file| files.path(file)).collect::<HashSet<_>>());
        let is_current = |scan: &&ScanSummary| {
            scan.location == *self.snapshot.location.url()
                && !(scan.keys.is_empty() && scan.sought.is_empty())
                && scan.sample_file.as_ref().is_some_and(|path| paths.contains(path.as_str()))
        };
        for activity in self.monitor.statements() {
            let state = activity.state.lock();
            scans.extend(
                state.scans.iter().filter(is_current).map(|scan| (activity.id.clone(), scan.clone())),
            );
        }
        scans
    }

    fn sql_of(&self, path: &ColumnPath) -> String {
        self.snapshot.layout.walk(path).unwrap_or_default().iter().map(|it| quoted(&it.name)).join(".")
    }
}

/// The fraction of its bytes that `scan` would read, were its rows in `files` files and the wanted ones in so many `runs`.
fn fraction_read(scan: &ScanSummary, runs: f64, files: f64) -> f64 {
    let rows = scan.rows_in_files.max(1) as f64;
    let hit = |pieces: f64| (scan.rows_kept as f64 / rows + 1.0 - (-runs / pieces).exp()).clamp(1e-6, 1.0);
    // Pages are skipped within a file, but its dictionaries and its footer are read in full.
    (hit(files) * hit(files.max(rows / PAGE_ROWS as f64))).sqrt()
}

/// The sizes that `OPTIMIZE` would work to.
pub(crate) fn sizes(settings: &Settings, snapshot: &Snapshot) -> Result<TargetSizes> {
    let (target, minimum) =
        (settings.amount(Setting::OptimizeTarget), settings.optional(Setting::OptimizeMinimum));
    TargetSizes::choose(&snapshot.metadata.configuration, target, minimum)
}
