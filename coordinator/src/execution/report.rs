//! The metrics of a finished scan, and why it read what it did.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use datafusion::physical_expr::PhysicalExpr;
use url::Url;
use weir_delta::{ColumnPath, MonotonicExpr, PruningPredicate};
use weir_filter::Filter;
use weir_index::IndexUse;
use weir_planner::FileListing;
use weir_proto::ScanCounts;

use crate::settings::Setting;

/// The stretches that a table's files are cut into, for the picture of a scan.
const STRIPES: usize = 400;
/// Filters that leave more than this fraction of the files have skipped little.
const LITTLE: f64 = 0.5;

#[derive(Clone, Debug)]
pub(crate) struct ScanReport {
    pub(crate) summary: ScanSummary,
    /// The scan's read set: passes every file, old or new, that could have changed what it contributed
    /// to the result.
    pub(crate) read_set: Option<PruningPredicate>,
    /// Hashes of the paths of the files that were read. `None` if the statement wrote them itself.
    pub(crate) files: Option<Vec<u64>>,
}

/// Small enough to keep after its statement.
#[derive(Clone, Debug)]
pub struct ScanSummary {
    pub table: String,
    pub location: Url,
    /// One of the files that were read, which tells whether the table has been rewritten since.
    pub(crate) sample_file: Option<String>,
    pub files_total: u64,
    pub files_skipped_static: u64,
    pub files_skipped_runtime: u64,
    /// Those of the first that no predicate ruled out, and why they were left.
    pub(crate) passed_over: (Unopened, u64),
    /// Why files were neither skipped nor read, if any were.
    pub(crate) rest: Unopened,
    /// Those of the two that an index ruled out.
    pub files_skipped_index: u64,
    pub files_read: u64,
    pub bytes_read: u64,
    pub row_groups_skipped: u64,
    /// The rows of the files that were read, those that row groups and pages left, and those that passed.
    pub rows_in_files: u64,
    pub rows_decoded: u64,
    pub rows_kept: u64,
    pub waited: Duration,
    /// A description of each filter.
    pub filters: Vec<String>,
    pub(crate) keys: Vec<JoinKey>,
    /// The columns that predicates or filters compared with a list of values.
    pub(crate) sought: Vec<SoughtKey>,
    pub indexes: Vec<IndexUse>,
    /// Why a join above the scan skipped little, if it did.
    pub reason: Option<String>,
    /// Whether any file was read, for each stretch of the table's files.
    pub stripes: Vec<bool>,
}

/// Why a scan did not open a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unopened {
    Predicate,
    JoinFilter,
    Limit,
    /// The statement works on other files.
    NotSelected,
    /// The log has the number of its rows.
    Counted,
    /// The statement had its result before the scan got there.
    NotReached,
}

/// A column that a complete runtime filter was applied to.
#[derive(Clone, Debug)]
pub(crate) struct JoinKey {
    pub(crate) column: String,
    pub(crate) path: ColumnPath,
    /// See [`weir_filter::Keys::runs`].
    pub(crate) runs: Option<usize>,
    /// Of the files that static pruning left: the fraction that this filter passes, and that without bounds.
    pub(crate) passing: f64,
    pub(crate) unbounded: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct SoughtKey {
    pub(crate) column: String,
    pub(crate) path: ColumnPath,
    pub(crate) values: usize,
    /// Whether it was the scan's only condition, so that the rows kept are those with the values.
    pub(crate) is_alone: bool,
}

impl ScanSummary {
    pub(crate) const METRICS: [&str; 10] = [
        "files_total",
        "files_skipped_static",
        "files_skipped_runtime",
        "files_read",
        "bytes_read",
        "row_groups_skipped",
        "rows_skipped_by_page",
        "rows_decoded",
        "rows_kept",
        "filter_wait_ms",
    ];

    /// How many files were not opened for each reason. With those that were read, they are all.
    pub fn unopened(&self) -> Vec<(Unopened, u64)> {
        let skipped = self.files_skipped_static + self.files_skipped_runtime;
        let all = [
            (Unopened::Predicate, self.files_skipped_static.saturating_sub(self.passed_over.1)),
            self.passed_over,
            (Unopened::JoinFilter, self.files_skipped_runtime),
            (self.rest, self.files_total.saturating_sub(skipped + self.files_read)),
        ];
        all.into_iter().filter(|it| it.1 > 0).collect()
    }

    /// Adds a `later` scan of files that the statement selected, of which `more` had not been read before.
    /// Returns how many of those had counted as not opened.
    pub(crate) fn absorb(&mut self, later: &Self, more: u64) -> u64 {
        let rest = self
            .files_total
            .saturating_sub(self.files_skipped_static + self.files_skipped_runtime + self.files_read);
        let unselected = more.min(self.passed_over.1);
        let known = more.min(unselected + rest);
        self.passed_over.1 -= unselected;
        self.files_skipped_static -= unselected;
        // The others were written since the first scan.
        self.files_total += more - known;
        self.files_read += more;
        self.bytes_read += later.bytes_read;
        self.rows_in_files += later.rows_in_files;
        self.rows_decoded += later.rows_decoded;
        self.rows_kept += later.rows_kept;
        self.stripes.clear();
        known
    }

    /// The values of [`Self::METRICS`].
    pub(crate) fn metrics(&self) -> [u64; 10] {
        [
            self.files_total,
            self.files_skipped_static,
            self.files_skipped_runtime,
            self.files_read,
            self.bytes_read,
            self.row_groups_skipped,
            self.rows_in_files.saturating_sub(self.rows_decoded),
            self.rows_decoded,
            self.rows_kept,
            self.waited.as_millis() as u64,
        ]
    }
}

impl fmt::Display for ScanSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let metrics = Self::METRICS.iter().zip(self.metrics()).map(|(name, count)| format!("{name}={count}"));
        write!(f, "{}: {}", self.table, itertools::join(metrics, ", "))?;
        for note in self.filters.iter().chain(&self.reason) {
            write!(f, "; {note}")?;
        }
        for index in &self.indexes {
            write!(f, "; {index}")?;
        }
        if !self.indexes.is_empty() {
            write!(f, "; files_skipped_index={}", self.files_skipped_index)?;
        }
        Ok(())
    }
}

/// How a scan went, as the hub saw it.
pub(super) struct ScanOutcome<'a> {
    pub(super) listing: &'a FileListing,
    /// For each probe, its filter if that was completed.
    pub(super) filters: Vec<Option<&'a Arc<Filter>>>,
    /// The files that the filters pass.
    pub(super) passed: BooleanBuffer,
    /// Those that indexes left, if they were asked.
    pub(super) found: Option<BooleanBuffer>,
    pub(super) indexes: Vec<IndexUse>,
    /// Its files are in order, and each is there once.
    pub(super) counts: &'a ScanCounts,
    pub(super) threshold: Option<Setting>,
    pub(super) was_late: bool,
    pub(super) waited: Duration,
}

impl ScanOutcome<'_> {
    /// `pruning` is that of its predicates and filters together.
    pub(super) fn summary(&self, pruning: &PruningPredicate) -> ScanSummary {
        let Self { listing, counts, .. } = self;
        let (index, probes) = (&listing.snapshot.files, listing.probes.iter().zip(&self.filters));
        let read_in_vain = counts.files.iter().filter(|&&file| !self.passed.value(file as usize)).count();
        let describe = |((probe, key), filter): (&(weir_worker::Probe, _), &Option<&Arc<Filter>>)| {
            let column = MonotonicExpr::of(key, &listing.schema)
                .map(|monotonic| listing.snapshot.layout.name_of(&monotonic.path));
            let keys = filter.map(|it| format!("{}, {} bytes", it.keys(), it.keys().bytes()));
            format!(
                "filter {} on {}: {}",
                probe.filter,
                column.unwrap_or_default(),
                keys.as_deref().unwrap_or("not completed")
            )
        };
        let mut stripes = vec![false; index.len().min(STRIPES)];
        for &file in &counts.files {
            stripes[file as usize * STRIPES.min(index.len()) / index.len()] = true;
        }
        let by_index =
            self.found.as_ref().map_or(0, |found| listing.files.count_among(&(&self.passed & &!found)));
        let (static_by_index, runtime_by_index) =
            if listing.has_indexed_probe() { (0, by_index) } else { (by_index, 0) };
        let passed_over = match listing.is_selected || listing.is_limited {
            true => listing.pruning.prune(&**index).count_set_bits().saturating_sub(listing.files.count()),
            false => 0,
        };
        let mut summary = ScanSummary {
            passed_over: (
                if listing.is_selected { Unopened::NotSelected } else { Unopened::Limit },
                passed_over as u64,
            ),
            rest: if listing.is_count { Unopened::Counted } else { Unopened::NotReached },
            table: listing.table.clone(),
            location: listing.snapshot.location.url().clone(),
            sample_file: counts
                .files
                .get(counts.files.len() / 2)
                .map(|&file| index.path(file as usize).into()),
            files_total: index.len() as u64,
            files_skipped_static: (index.len().saturating_sub(listing.files.count()) + static_by_index)
                as u64,
            files_skipped_runtime: (listing.files.count_among(&!&self.passed).saturating_sub(read_in_vain)
                + runtime_by_index) as u64,
            files_skipped_index: by_index as u64,
            files_read: counts.files.len() as u64,
            bytes_read: counts.bytes,
            row_groups_skipped: counts.row_groups_skipped,
            rows_in_files: counts.files.iter().filter_map(|&file| index.live_rows(file as usize)).sum(),
            rows_decoded: counts.rows_decoded,
            rows_kept: counts.rows_kept,
            waited: self.waited,
            filters: probes.clone().map(describe).collect(),
            keys: probes.filter_map(|((_, key), filter)| self.join_key(key, (*filter)?)).collect(),
            sought: self.sought_keys(pruning),
            indexes: self.indexes.clone(),
            reason: None,
            stripes,
        };
        summary.reason = self.reason(&summary);
        summary
    }

    fn sought_keys(&self, pruning: &PruningPredicate) -> Vec<SoughtKey> {
        let FileListing { snapshot, pruning: predicates, probes, .. } = self.listing;
        let conditions =
            probes.len() + if let PruningPredicate::All(all) = predicates { all.len() } else { 1 };
        let mut sought = Vec::<SoughtKey>::new();
        for equality in pruning.equalities() {
            let (path, Some(values)) = (equality.path.clone(), equality.count()) else { continue };
            match sought.iter_mut().find(|it| it.path == path) {
                Some(known) => known.values += values,
                None => sought.push(SoughtKey {
                    column: snapshot.layout.name_of(&path),
                    path,
                    values,
                    is_alone: conditions == 1,
                }),
            }
        }
        sought
    }

    fn join_key(&self, key: &Arc<dyn PhysicalExpr>, filter: &Arc<Filter>) -> Option<JoinKey> {
        let FileListing { snapshot, schema, files, .. } = self.listing;
        let monotonic = MonotonicExpr::of(key, schema)?;
        let bounds = monotonic.bounds(&*snapshot.files)?;
        let passed = match self.filters.len() {
            1 if self.threshold.is_none() => self.passed.clone(),
            _ => PruningPredicate::may_pass(key, schema, filter.clone()).prune(&*snapshot.files),
        };
        let fraction = |among: &BooleanBuffer| files.count_among(among) as f64 / files.count().max(1) as f64;
        let unbounded = bounds.min.logical_nulls().map(|bounded| &!bounded.inner() & &bounds.has_value);
        Some(JoinKey {
            column: snapshot.layout.name_of(&monotonic.path),
            runs: filter.keys().runs(),
            passing: fraction(&passed),
            unbounded: unbounded.as_ref().map_or(0.0, fraction),
            path: monotonic.path,
        })
    }

    fn reason(&self, scan: &ScanSummary) -> Option<String> {
        if self.listing.probes.is_empty() {
            return self.listing.no_filter.map(|no_filter| no_filter.to_string());
        }
        let candidates = self.listing.files.count() as u64;
        let left = scan.files_total - scan.files_skipped_static - scan.files_skipped_runtime;
        let columns = itertools::join(scan.keys.iter().map(|key| &key.column), " and ");
        Some(match (self.threshold, scan.keys.iter().find(|key| key.unbounded > LITTLE)) {
            _ if left as f64 <= LITTLE * candidates as f64 || scan.files_read == 0 => return None,
            (Some(setting), _) => format!("The table is below the threshold {}.", setting.short_name()),
            _ if self.was_late || scan.keys.is_empty() => {
                format!("The filter came late: see {}.", Setting::PruningWait.short_name())
            }

            (_, Some(key)) => format!("Most files have no statistics for {}: see SHOW ADVICE.", key.column),
            _ if scan.rows_kept as f64 > LITTLE * scan.rows_in_files as f64 => {
                "Most rows match the join, so there is little to skip.".into()
            }
            _ => format!(
                "Most files may hold a key: the ranges of {columns} overlap across files, or the keys are scattered. See SHOW ADVICE."
            ),
        })
    }
}
