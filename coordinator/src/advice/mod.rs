//! What is wrong with a table's files, and the statement that fixes it.

mod indexes;
mod keys;
mod maintenance;

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::compute::concat;
use datafusion::common::Result;
use itertools::Itertools;
use weir_delta::{ColumnPath, Snapshot, TargetSizes, ZoneMaps, ranks};
use weir_spark_sql::{TableName, quoted};

use crate::activity::Monitor;
use crate::execution::{PAGE_ROWS, ScanSummary};
use crate::indexes::IndexStatus;
use crate::settings::{Setting, Settings};
use crate::write::clustered_bytes;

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
    /// Whether most of its bytes have been written in the order that it declares.
    is_clustered: bool,
}

/// How the recent joins and look-ups fared that read the files which a table has now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RecentUse {
    None,
    SkippedMost,
    /// At least one read most files.
    ReadMost,
}

pub(crate) fn advise(
    settings: &Settings,
    monitor: &Monitor,
    name: &TableName,
    snapshot: &Arc<Snapshot>,
    indexes: &[IndexStatus],
) -> Result<(Vec<Advice>, RecentUse)> {
    let is_clustered = 2 * clustered_bytes(snapshot)? > snapshot.files.bytes();
    let advisor = Advisor { settings, monitor, name: name.to_sql(), snapshot, indexes, is_clustered };
    let scans = advisor.recent_scans();
    let recent = match scans.iter().map(|(_, scan)| scan.files_read * 2 > scan.files_total).max() {
        None => RecentUse::None,
        Some(false) => RecentUse::SkippedMost,
        Some(true) => RecentUse::ReadMost,
    };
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
    Ok((advice, recent))
}

/// Names the scan `at` of a list that has the newest first.
fn which(at: usize) -> &'static str {
    if at == 0 { "The latest" } else { "An earlier one" }
}

impl Advisor<'_> {
    /// Newest first, each after the id of its statement. A scan that saw quite other files than the table has now
    /// says nothing about them.
    fn recent_scans(&self) -> Vec<(String, ScanSummary)> {
        let (files, mut scans) = (&self.snapshot.files, Vec::new());
        let paths = LazyCell::new(|| (0..files.len()).map(|file| files.path(file)).collect::<HashSet<_>>());
        let mut overlapping = HashMap::new();
        let mut is_current = |scan: &ScanSummary| {
            let mut keys = scan
                .keys
                .iter()
                .map(|key| &key.path)
                .chain(scan.sought.iter().map(|key| &key.path))
                .peekable();
            if scan.location != *self.snapshot.location.url() || keys.peek().is_none() {
                return false;
            }
            // A change of rows replaces files, but leaves their order.
            let is_as_large = (scan.files_total / 2..=scan.files_total * 2).contains(&(files.len() as u64));
            let is_as_scattered = |path: &ColumnPath| {
                *overlapping.entry(path.clone()).or_insert_with(|| self.files_overlap(path))
            };
            scan.sample_file.as_ref().is_some_and(|path| paths.contains(path.as_str()))
                || (scan.files_read * 2 > scan.files_total && is_as_large && keys.all(is_as_scattered))
        };
        for activity in self.monitor.statements() {
            let state = activity.state.lock();
            scans.extend(
                state
                    .scans
                    .iter()
                    .filter(|it| is_current(it))
                    .map(|scan| (activity.id.clone(), scan.clone())),
            );
        }
        scans
    }

    /// Whether the range of this column in a file mostly spans the ends of most other files' ranges.
    fn files_overlap(&self, path: &ColumnPath) -> bool {
        let count = self.snapshot.files.len();
        let ranks = self
            .snapshot
            .files
            .bounds(path)
            .and_then(|it| ranks(&concat(&[&it.min, &it.max]).ok()?, false).ok());
        let spans_most =
            |ranks: &[u32], file: usize| ranks[count + file].saturating_sub(ranks[file]) as usize * 2 > count;
        count > 2
            && ranks
                .is_some_and(|ranks| (0..count).filter(|&file| spans_most(&ranks, file)).count() * 2 > count)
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
