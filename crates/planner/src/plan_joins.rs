//! Chooses each join's build side and method, and the filters that its build side feeds.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinType, NullEquality, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{find_valid_equijoin_key_pair, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Extension, Join, LogicalPlan, Operator};
use weir_filter::{Comparison, is_key_type};
use weir_worker::Probe;

use crate::estimate::{Estimate, Estimator, cost_both_ways, may_filter_right, rows_in};
use crate::fit::row_bytes;
use crate::join::{JoinMethod, PlannedJoin};
use crate::no_filter::NoFilterReason;
use crate::tables::DeltaTable;
use crate::trace::{TracedKey, push_filter};

/// A build side of up to this many rows is always broadcast, and always worth a filter.
const SMALL_ROWS: f64 = 100_000.0;
/// What a hash table takes for each row, beside the row.
const ENTRY_BYTES: f64 = 24.0;

#[derive(Clone, Debug)]
pub struct JoinOptions {
    pub makes_filters: bool,
    pub broadcast_bytes: u64,
    /// A larger build side is sorted and merged, which can spill.
    pub hash_bytes: u64,
    /// The numbers of the joins whose hash tables have proved too large.
    pub overflowed: Vec<u32>,
}

pub(crate) fn plan_joins(
    plan: LogicalPlan,
    options: &JoinOptions,
    state: &SessionState,
) -> Result<LogicalPlan> {
    if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? {
        return Ok(plan);
    }
    // A filter is built once, but the joins of a recursive query run many times.
    let is_recursive = plan.exists(|node| Ok(matches!(node, LogicalPlan::RecursiveQuery(_))))?;
    let disabled_by = if options.makes_filters {
        is_recursive.then_some(NoFilterReason::Recursive)
    } else {
        Some(NoFilterReason::SwitchedOff)
    };
    let mut chooser =
        JoinChooser { estimator: Estimator::new(&plan, state)?, options, disabled_by, filters: 0, joins: 0 };
    annotate_scans(chooser.visit(plan)?.0, None)
}

struct JoinChooser<'a> {
    estimator: Estimator<'a>,
    options: &'a JoinOptions,
    /// Why no join of the plan makes a filter.
    disabled_by: Option<NoFilterReason>,
    filters: u32,
    joins: u32,
}

impl JoinChooser<'_> {
    fn visit(&mut self, plan: LogicalPlan) -> Result<(LogicalPlan, Estimate)> {
        let mut inputs = Vec::new();
        let plan = plan.map_children(|input| {
            let (input, estimate) = self.visit(input)?;
            inputs.push(estimate);
            Ok(Transformed::yes(input))
        })?;
        let estimate = self.estimator.node(&plan.data, &inputs);
        let plan = match (plan.data, inputs.as_slice()) {
            (LogicalPlan::Join(join), [left, right]) if !has_subquery(&join)? => {
                self.plan(join, left, right)?
            }
            (other, _) => other,
        };
        Ok((plan, estimate))
    }

    fn plan(&mut self, join: Join, left: &Estimate, right: &Estimate) -> Result<LogicalPlan> {
        let [straight, swapped] = cost_both_ways(&join, left, right);
        let bytes = [(left, &join.left), (right, &join.right)]
            .map(|(side, plan)| side.rows * (ENTRY_BYTES + row_bytes(plan.schema()) as f64));
        self.joins += 1;
        let (number, has_overflowed) = (self.joins, self.options.overflowed.contains(&self.joins));
        let fits = bytes.map(|bytes| bytes <= self.options.hash_bytes as f64 && !has_overflowed);
        let builds_right =
            !join.null_aware && if fits[0] == fits[1] { swapped.cost < straight.cost } else { fits[1] };
        let (build, probe, join_cost) =
            if builds_right { (right, left, swapped) } else { (left, right, straight) };
        let is_mark = matches!(join.join_type, JoinType::LeftMark | JoinType::RightMark);
        let is_small = build.rows <= SMALL_ROWS || build.rows * 4.0 <= probe.rows * join_cost.passing;
        let method = match usize::from(builds_right) {
            _ if join.on.is_empty() => JoinMethod::Loop,
            _ if join.null_aware => JoinMethod::Broadcast,
            side if !fits[side] && !is_mark => JoinMethod::Merge,
            side if is_small && bytes[side] <= self.options.broadcast_bytes as f64 => JoinMethod::Broadcast,
            _ => JoinMethod::Shuffle,
        };
        let no_filter = |is_right: bool| {
            let kind = if is_right { join.join_type } else { join.join_type.swap() };
            self.disabled_by.unwrap_or(match () {
                () if !may_filter_right(kind, join.null_aware) => NoFilterReason::KeptSide,
                () if is_right == builds_right => NoFilterReason::BuildSide,
                // On a cluster the sides of such a nested loop change places, so the scan would wait for a
                // filter that is built only after it.
                () if method == JoinMethod::Loop
                    && !matches!(kind, JoinType::Inner | JoinType::RightSemi) =>
                {
                    NoFilterReason::NoKey
                }
                () => NoFilterReason::HiddenKey,
            })
        };
        let (no_filter_reasons, probed) = ([false, true].map(no_filter), usize::from(!builds_right));
        let mut planned =
            PlannedJoin { join, number, builds_right, method, filter_keys: Vec::new(), no_filter_reasons };
        if no_filter_reasons[probed] == NoFilterReason::HiddenKey {
            let has_declined = Cell::new(false);
            let wants = |table: &DeltaTable| {
                let rows = rows_in(table.snapshot.files.totals());
                let pays = build.rows <= SMALL_ROWS
                    || (build.rows <= rows && (join_cost.passing < 0.9 || build.rows * 20.0 <= rows));
                has_declined.set(has_declined.get() || !pays);
                pays
            };
            match self.place_filters(&mut planned, &wants)? {
                false => planned.no_filter_reasons[probed] = NoFilterReason::NoKey,
                true if has_declined.get() => planned.no_filter_reasons[probed] = NoFilterReason::TooManyKeys,
                true => {}
            }
        }
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(planned) }))
    }

    /// Returns whether the join has a key at all.
    fn place_filters(
        &mut self,
        planned: &mut PlannedJoin,
        wants: &dyn Fn(&DeltaTable) -> bool,
    ) -> Result<bool> {
        let PlannedJoin { join, builds_right, filter_keys, .. } = planned;

        let (build, probe) =
            if *builds_right { (&join.right, &mut join.left) } else { (&join.left, &mut join.right) };
        let equality = if join.null_equality == NullEquality::NullEqualsNull {
            Comparison::NotDistinct
        } else {
            Comparison::Equal
        };
        let mut links = Vec::new();
        for (left, right) in join.on.iter().cloned() {
            links.push(if *builds_right { (left, equality, right) } else { (right, equality, left) });
        }
        for condition in join.filter.iter().flat_map(split_conjunction) {
            links.extend(cross_side_comparison(condition, probe.schema(), build.schema())?);
        }
        let has_key = !links.is_empty();
        for (probed, comparison, built) in links {
            let kind = built.get_type(build.schema())?;
            let key = TracedKey::of(&probed, probe.schema())
                .filter(|key| key.kind == kind && is_key_type(&kind) && !built.is_volatile());
            let Some(key) = key else { continue };
            if let Some(filtered) =
                push_filter(probe, &key, Probe { filter: self.filters, comparison }, wants)?
            {
                *probe = Arc::new(filtered);
                filter_keys.push((self.filters, built));
                self.filters += 1;
            }
        }
        Ok(has_key)
    }
}

/// A condition that compares the two sides, as an expression of the probe side, a comparison, and one of
/// the build side.
fn cross_side_comparison(
    condition: &Expr,
    probe: &DFSchema,
    build: &DFSchema,
) -> Result<Option<(Expr, Comparison, Expr)>> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return Ok(None) };
    let Some((probed, built)) = find_valid_equijoin_key_pair(left, right, probe, build)? else {
        return Ok(None);
    };
    let comparison = match if probed == **left { Some(*op) } else { op.swap() } {
        Some(Operator::Eq) => Comparison::Equal,
        Some(Operator::IsNotDistinctFrom) => Comparison::NotDistinct,
        Some(Operator::Gt) => Comparison::Gt,
        Some(Operator::GtEq) => Comparison::GtEq,
        Some(Operator::Lt) => Comparison::Lt,
        Some(Operator::LtEq) => Comparison::LtEq,
        _ => return Ok(None),
    };
    Ok(Some((probed, comparison, built)))
}

fn has_subquery(join: &Join) -> Result<bool> {
    let mut conditions = join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter);
    conditions.try_fold(false, |found, it| {
        Ok(found || it.exists(|expr| Ok(matches!(expr, Expr::ScalarSubquery(_))))?)
    })
}

/// Tells each scan of `plan` why the nearest join above it gives it no filter.
fn annotate_scans(plan: LogicalPlan, above: Option<NoFilterReason>) -> Result<LogicalPlan> {
    if let LogicalPlan::TableScan(scan) = &plan
        && let Some(mut table) = DeltaTable::of(scan)
    {
        table.no_filter = above;
        return Ok(table.into_plan(scan));
    }
    let mut own = PlannedJoin::of(&plan).map(|join| join.no_filter_reasons).into_iter().flatten();
    Ok(plan.map_children(|input| annotate_scans(input, own.next().or(above)).map(Transformed::yes))?.data)
}
