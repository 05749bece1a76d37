//! Advice on indexes: a key that should have one, and indexes that are stale or unused.

use arrow::datatypes::DataType;
use indicatif::HumanBytes;
use itertools::Itertools;
use weir_index::Key;
use weir_spark_sql::quoted;

use super::{Advice, Advisor, WORTHWHILE, fraction_read};
use crate::execution::{ScanSummary, SoughtKey, Unopened};
use crate::indexes::{IndexStatus, free_name};

/// A scan of fewer files leaves too little to save.
const LEAST_FILES: u64 = 10;
/// About the most that an index takes for a row.
const ROW_BYTES: u64 = 6;
/// An index is stale once it leaves out this fraction of the files, and unused after so many scans.
const STALE: f64 = 0.1;
const UNUSED_SCANS: usize = 5;

pub(super) struct Proposal {
    pub(super) column: String,
    /// Of its bytes that the scan would read.
    pub(super) fraction: f64,
    pub(super) advice: Advice,
}

impl Advisor<'_> {
    /// One for each column by which recent `scans` read most files for a few rows.
    pub(super) fn index_proposals(&self, scans: &[(String, ScanSummary)]) -> Vec<Proposal> {
        let layout = &self.snapshot.layout;
        let is_open = |sought: &SoughtKey| {
            Key::of(layout, &sought.path).is_ok_and(|key| {
                layout.name_of(&key.path) == sought.column
                    && self
                        .indexes
                        .iter()
                        .all(|it| it.key.as_ref().is_none_or(|it| it.physical_path != key.physical_path))
            })
        };
        let wasteful = scans.iter().map(|it| &it.1);
        let wasteful =
            wasteful.filter(|it| it.files_read >= LEAST_FILES && it.files_read * 2 > it.files_total);
        let uses =
            wasteful.flat_map(|scan| scan.sought.iter().filter(|it| is_open(it)).map(move |key| (scan, key)));
        let by_column = uses.into_group_map_by(|it| &it.1.column).into_iter().sorted_by_key(|it| it.0);
        by_column
            .filter_map(|(_, same)| {
                same.iter().enumerate().find_map(|(at, (scan, key))| self.proposal(scan, key, at, same.len()))
            })
            .collect()
    }

    fn proposal(&self, scan: &ScanSummary, key: &SoughtKey, at: usize, scans: usize) -> Option<Proposal> {
        let rows = if key.is_alone { 0.0 } else { self.rows_with(key)? }.max(scan.rows_kept.max(1) as f64);
        let fraction =
            Some(fraction_read(scan, rows, scan.files_read as f64)).filter(|it| *it <= WORTHWHILE)?;
        let (before, after) =
            (HumanBytes(scan.bytes_read), HumanBytes((scan.bytes_read as f64 * fraction) as u64));
        let stem = format!("by_{}", key.column.replace('.', "_")).to_lowercase();
        let name = free_name(&stem, |name| self.indexes.iter().any(|it| it.name.to_lowercase() == name));
        let advice = Advice {
            problem: "a key has no index",
            evidence: format!(
                "Recent look-ups and joins on {}: {scans}. {} read {} of {} files, and kept {} of their {} rows.",
                key.column,
                super::which(at),
                scan.files_read,
                scan.files_total,
                scan.rows_kept,
                scan.rows_in_files
            ),
            sql: format!("CREATE INDEX {} ON {} ({})", quoted(&name), self.name, self.sql_of(&key.path)),
            bytes_rewritten: 0,
            gain: format!(
                "{:.1} times fewer bytes: that scan would read about {after} instead of {before}. Unlike clustering, \
                 an index leaves the table's order as it is.",
                1.0 / fraction
            ),
            drawback: Some(format!(
                "It takes up to about {}, and each write takes a little longer.",
                HumanBytes(self.snapshot.files.totals().rows.saturating_mul(ROW_BYTES))
            )),
        };
        Some(Proposal { column: key.column.clone(), fraction, advice })
    }

    /// The rows that have one of the values, if the column's integers are evenly spread.
    fn rows_with(&self, key: &SoughtKey) -> Option<f64> {
        let files = &self.snapshot.files;
        let [least, greatest] =
            files.extremes(key.path.column).filter(|_| key.path.fields.is_empty())?.map(|it| {
                f64::try_from(it.cast_to(&DataType::Float64).ok().filter(|_| it.data_type().is_integer())?)
                    .ok()
            });
        Some(key.values as f64 * (files.totals().rows as f64 / (greatest? - least? + 1.0)).max(1.0))
    }

    pub(super) fn ailing_indexes(&self) -> Vec<Advice> {
        self.indexes.iter().filter_map(|index| self.ailment(index)).collect()
    }

    fn ailment(&self, index: &IndexStatus) -> Option<Advice> {
        let IndexStatus { name, files_not_covered, .. } = index;
        let unused = |evidence: String, drawback: Option<&str>| Advice {
            problem: "an index is unused",
            evidence,
            sql: format!("DROP INDEX {} ON {}", quoted(name), self.name),
            bytes_rewritten: 0,
            gain: format!("It frees {}, and writes take less time.", HumanBytes(index.bytes)),
            drawback: drawback.map(Into::into),
        };
        if index.key.is_none() {
            return Some(unused(
                format!("The column of the index {name} is gone, or has a type that is no key."),
                None,
            ));
        }
        let files = self.snapshot.files.len();
        if *files_not_covered as f64 > STALE * files as f64 {
            return Some(Advice {
                problem: "an index is stale",
                evidence: format!("The index {name} does not cover {files_not_covered} of {files} files."),
                sql: format!("OPTIMIZE {}", self.name),
                bytes_rewritten: 0,
                gain: "A look-up no longer reads those files for keys that they lack.".into(),
                drawback: Some("It also merges small files, if there are any.".into()),
            });
        }
        let mut scans = 0;
        for activity in
            self.monitor.statements().iter().filter(|it| it.started_at.timestamp_millis() >= index.created)
        {
            for scan in
                activity.state.lock().scans.iter().filter(|it| it.location == *self.snapshot.location.url())
            {
                if scan.indexes.iter().any(|it| it.name == *name && it.unused.is_none()) {
                    return None;
                }
                // Upkeep looks nothing up.
                scans += usize::from(scan.passed_over.0 != Unopened::NotSelected || !scan.sought.is_empty());
            }
        }
        let drawback = "Only the recent statements that you can see on this coordinator were counted.";
        (scans >= UNUSED_SCANS).then(|| {
            unused(format!("None of the table's {scans} recent scans used the index {name}."), Some(drawback))
        })
    }
}
