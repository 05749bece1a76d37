//! The cost of one hash join, with what its runtime filters save.

use datafusion::common::JoinType;
use datafusion::logical_expr::Join;

use super::stats::{ColumnStats, Estimate};

/// The cost of putting one row into a hash table.
pub(crate) const BUILD_COST: f64 = 4.0;
/// What a filter that passes nothing saves of the cost below it.
const MAX_SAVING: f64 = 0.95;
/// The rows that a scan reads for each that an index finds: a page of each column.
pub(super) const ROWS_PER_HIT: f64 = 8192.0;

/// How far a predicate is taken to keep keys from their whole domain (1), and not those that the other side has (0).
/// People seldom ask for what is not there.
const BLINDNESS: f64 = 0.25;

/// A key that is no more than this many times sparser than its partner is taken to list all of the partner's values.
const MAX_SPARSENESS: f64 = 8.0;

/// The estimate for one choice of build side.
pub(crate) struct JoinCost {
    /// The pairs of rows with equal keys.
    pub(crate) pairs: f64,
    /// The fraction of the probe side that passes the build side's filters.
    pub(crate) passing: f64,
    /// The cost of the join and of both sides, less what the filters save.
    pub(crate) cost: f64,
}

pub(crate) fn hash_join_cost(
    build: &Estimate,
    probe: &Estimate,
    keys: &[(ColumnStats, ColumnStats)],
    filters: bool,
) -> JoinCost {
    if keys.is_empty() {
        let pairs = build.rows * probe.rows;
        return JoinCost {
            pairs,
            passing: 1.0,
            cost: build.cost + probe.cost + BUILD_COST * build.rows + pairs,
        };
    }
    let keys: Vec<_> = keys.iter().map(|(a, b)| (within(a, b), within(b, a))).collect();
    let values = |(a, b): &(ColumnStats, ColumnStats)| {
        let (kept, all) = (a.distinct.max(b.distinct), a.base_distinct.max(b.base_distinct));
        kept * (all / kept).powf(BLINDNESS)
    };
    let widest = keys.iter().map(values).fold(1.0, f64::max);
    // The columns of a composite key are seldom independent, so the product of their distinct
    // counts is capped.
    let combinations =
        keys.iter().map(values).product::<f64>().min(build.base_rows.min(probe.base_rows)).max(widest);
    let fraction = |key: &(ColumnStats, ColumnStats)| (key.0.distinct / values(key)).min(1.0);
    let passing = keys.iter().map(fraction).fold(1.0, f64::min);
    let saving = |key: &(ColumnStats, ColumnStats)| {
        let by_index = if key.1.is_indexed { 1.0 - fraction(key) * ROWS_PER_HIT } else { 0.0 };
        by_index.max(MAX_SAVING * (1.0 - fraction(key)))
    };
    let saved = keys.iter().map(|key| key.1.prunable_cost * saving(key)).fold(0.0, f64::max);
    let (saved, probed) =
        if filters && saved > 0.0 { (saved, probe.rows * passing) } else { (0.0, probe.rows) };
    let pairs = build.rows * probe.rows / combinations;
    JoinCost {
        pairs,
        passing,
        cost: build.cost + (probe.cost - saved).max(0.0) + BUILD_COST * build.rows + probed + pairs,
    }
}

/// The statistics of a join's keys: left, then right.
pub(crate) fn join_keys(join: &Join, left: &Estimate, right: &Estimate) -> Vec<(ColumnStats, ColumnStats)> {
    join.on
        .iter()
        .map(|(a, b)| (left.key(a, join.left.schema()), right.key(b, join.right.schema())))
        .collect()
}

/// Whether the join drops the unmatched rows of its right side, so that its left side may filter it.
pub(crate) fn may_filter_right(kind: JoinType, null_aware: bool) -> bool {
    use JoinType::*;
    matches!(kind, Inner | Left | LeftSemi | RightSemi | LeftAnti) && !null_aware
}

/// A join as it is written, and with its sides swapped.
pub(crate) fn cost_both_ways(join: &Join, left: &Estimate, right: &Estimate) -> [JoinCost; 2] {
    let keys = join_keys(join, left, right);
    let swapped: Vec<_> = keys.iter().map(|&(a, b)| (b, a)).collect();
    [
        hash_join_cost(left, right, &keys, may_filter_right(join.join_type, join.null_aware)),
        hash_join_cost(right, left, &swapped, may_filter_right(join.join_type.swap(), join.null_aware)),
    ]
}

/// `key`, without the values that its `partner` shows to be gaps. Bounds alone make a foreign key look dense.
fn within(key: &ColumnStats, partner: &ColumnStats) -> ColumnStats {
    let filled = partner.density.zip(key.density).map(|(theirs, ours)| theirs / ours);
    let filled =
        filled.filter(|it| (1.0 / MAX_SPARSENESS..1.0).contains(it) && !key.is_indexed).unwrap_or(1.0);
    ColumnStats {
        distinct: (key.distinct * filled).max(1.0),
        base_distinct: (key.base_distinct * filled).max(1.0),
        ..*key
    }
}
