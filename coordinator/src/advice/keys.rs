//! Advice from recent joins: a key without statistics, and a key that the table is not clustered by.

use datafusion::common::Result;
use indicatif::HumanBytes;
use itertools::Itertools;
use weir_delta::{MIB, format_size, keys};
use weir_spark_sql::string_literal;

use super::indexes::Proposal;
use super::{Advice, Advisor, WORTHWHILE, fraction_read};
use crate::execution::{JoinKey, ScanSummary};

/// Files for each run of keys, so that about a tenth of the files hold one.
const FILES_PER_RUN: u64 = 10;
/// A file smaller than this costs more to open than to read.
const LEAST_TARGET: u64 = MIB / 16;
/// An index rewrites nothing and spoils no order, so clustering must beat it by this factor.
const REWRITE_FACTOR: f64 = 2.0;

/// A recent scan, and one of its keys.
struct KeyUse<'a> {
    statement: &'a str,
    scan: &'a ScanSummary,
    key: &'a JoinKey,
}

impl Advisor<'_> {
    /// A table has one order, so there is at most one piece of advice: for the key that wasted the most.
    /// It comes after the name of that key's column.
    pub(super) fn join_keys(
        &self,
        scans: &[(String, ScanSummary)],
        proposals: &[Proposal],
    ) -> Result<Option<(String, Advice)>> {
        let mut uses = Vec::new();
        for (statement, scan) in scans {
            let keys = scan.keys.iter().filter(|key| self.snapshot.layout.name_of(&key.path) == key.column);
            uses.extend(keys.map(|key| KeyUse { statement, scan, key }));
        }
        let wasteful =
            uses.iter().filter(|it| it.key.passing > 0.5 && it.scan.files_read * 2 > it.scan.files_total);
        let by_column = wasteful.into_group_map_by(|it| &it.key.column).into_values();
        let by_waste = by_column.sorted_by_key(|uses| {
            (uses.iter().map(|it| it.scan.bytes_read).sum::<u64>(), &uses[0].key.column)
        });
        for same in by_waste.rev() {
            // A join with too many keys to be helped does not speak for the narrower ones before it.
            for at in 0..same.len() {
                if let Some(advice) = self.advice_for(&same, at, &uses, proposals)? {
                    return Ok(Some((same[0].key.column.clone(), advice)));
                }
            }
        }
        Ok(None)
    }

    fn advice_for(
        &self,
        same: &[&KeyUse],
        at: usize,
        all: &[KeyUse],
        proposals: &[Proposal],
    ) -> Result<Option<Advice>> {
        let (KeyUse { scan, key, .. }, name, snapshot) = (same[at], &self.name, self.snapshot);
        let (layout, properties, bytes) =
            (&snapshot.layout, &snapshot.metadata.configuration, snapshot.files.bytes());
        let mut with_stats = layout.stats_columns(properties);
        let lacks_stats = key.unbounded > 0.5;
        let is_done = self.is_clustered
            && snapshot.clustering()?.contains(&key.path)
            && with_stats.contains(&key.path)
            && !lacks_stats;
        let Some(runs) = key.runs.filter(|_| !is_done && !layout.partitions.contains(&key.path.column))
        else {
            return Ok(None);
        };
        let own_target = super::sizes(self.settings, snapshot)?.target;
        let wanted = (bytes / (FILES_PER_RUN * runs.max(1) as u64)).max(LEAST_TARGET);
        let target = own_target.min(1 << wanted.ilog2());
        let fraction = fraction_read(scan, runs as f64, (bytes as f64 / target as f64).max(1.0));
        if fraction > WORTHWHILE && !lacks_stats {
            return Ok(None);
        }
        let drawback = regressed_joins(key, all);
        let has_an_order = drawback.is_some() || snapshot.clustering()?.iter().any(|it| *it != key.path);
        let index = proposals.iter().find(|it| it.column == key.column);
        if index.is_some_and(|it| !lacks_stats && (has_an_order || it.fraction <= REWRITE_FACTOR * fraction))
        {
            return Ok(None);
        }
        let mut changes = vec![(keys::TARGET, format_size(target))];
        if !with_stats.contains(&key.path) {
            with_stats.push(key.path.clone());
            changes.push((keys::STATS_COLUMNS, with_stats.iter().map(|it| self.sql_of(it)).join(",")));
        }
        let changes =
            changes.iter().map(|(key, value)| format!("'{key}' = {}", string_literal(value))).join(", ");
        let rewrite = match layout.partitions.is_empty() {
            true => {
                format!("ALTER TABLE {name} CLUSTER BY ({});\nOPTIMIZE {name} FULL", self.sql_of(&key.path))
            }
            false => format!("OPTIMIZE {name} FULL ZORDER BY ({})", self.sql_of(&key.path)),
        };
        let read = format!("{} of {} files", scan.files_read, scan.files_total);
        let (before, after) =
            (HumanBytes(scan.bytes_read), HumanBytes((scan.bytes_read as f64 * fraction) as u64));
        Ok(Some(Advice {
            problem: if lacks_stats {
                "a join key has no statistics"
            } else {
                "the table is not clustered by a join key"
            },
            evidence: format!(
                "Recent joins on {}: {}. {} read {read}, and kept {} of their {} rows.",
                key.column,
                same.len(),
                super::which(at),
                scan.rows_kept,
                scan.rows_in_files
            ),
            sql: format!("ALTER TABLE {name} SET TBLPROPERTIES ({changes});\n{rewrite}"),
            bytes_rewritten: bytes,
            gain: format!(
                "{:.1} times fewer bytes: that join would read about {after} instead of {before}.",
                1.0 / fraction
            ),
            drawback,
        }))
    }
}

/// The joins that skip files by the order that the table has now.
fn regressed_joins(key: &JoinKey, all: &[KeyUse]) -> Option<String> {
    let others = all.iter().filter(|it| it.key.column != key.column && it.key.passing <= 0.5);
    let describe = |(column, uses): (&String, Vec<&KeyUse>)| {
        let KeyUse { scan, statement, .. } = uses[0];
        format!(
            "{} on {column}, such as statement {statement}, which read {} of {} files",
            uses.len(),
            scan.files_read,
            scan.files_total
        )
    };
    let regressed_joins = others
        .into_group_map_by(|it| &it.key.column)
        .into_iter()
        .sorted_by_key(|it| it.0)
        .map(describe)
        .join("; ");
    (!regressed_joins.is_empty())
        .then(|| format!("These recent joins would read nearly every file: {regressed_joins}."))
}
