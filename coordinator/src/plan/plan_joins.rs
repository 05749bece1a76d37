//! Chooses each join's build side and method, and the filters that its build side feeds.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinType, NullEquality, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{find_valid_equijoin_key_pair, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Extension, Join, LogicalPlan, Operator};
use weir_filter::{Relation, is_key_type};
use weir_worker::Probe;

use super::estimate::{Estimate, Estimator, both_ways, may_filter_right, rows_in};
use super::join::{Method, PlannedJoin};
use super::obstacle::{Obstacle, pass_down};
use super::table::DeltaTable;
use super::trace::{Key, place};

/// A build side of up to this many rows is always broadcast, and always worth a filter.
const SMALL_ROWS: f64 = 100_000.0;
/// What a hash table takes for each row, beside the row.
const ENTRY_BYTES: f64 = 24.0;
const STRING_BYTES: usize = 40;

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub(crate) makes_filters: bool,
    pub(crate) broadcast_bytes: u64,
    /// A larger build side is sorted and merged, which can spill.
    pub(crate) hash_bytes: u64,
    /// Whether to keep the plan from the workers.
    pub(crate) is_local: bool,
}

pub(super) fn plan_joins(plan: LogicalPlan, policy: &Policy, state: &SessionState) -> Result<LogicalPlan> {
    if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? {
        return Ok(plan);
    }
    // A filter is built once, but the joins of a recursive query run many times.
    let is_recursive = plan.exists(|node| Ok(matches!(node, LogicalPlan::RecursiveQuery(_))))?;
    let ban = if policy.makes_filters {
        is_recursive.then_some(Obstacle::Recursive)
    } else {
        Some(Obstacle::SwitchedOff)
    };
    let mut planner = Planner { estimator: Estimator::new(&plan, state)?, policy, ban, filters: 0 };
    pass_down(planner.visit(plan)?.0, None)
}

struct Planner<'a> {
    estimator: Estimator<'a>,
    policy: &'a Policy,
    /// Why no join of the plan makes a filter.
    ban: Option<Obstacle>,
    filters: u32,
}

impl Planner<'_> {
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
        let [straight, swapped] = both_ways(&join, left, right);
        let bytes = [(left, &join.left), (right, &join.right)]
            .map(|(side, plan)| side.rows * row_bytes(plan.schema()));
        let fits = bytes.map(|bytes| bytes <= self.policy.hash_bytes as f64);
        let builds_right =
            !join.null_aware && if fits[0] == fits[1] { swapped.work < straight.work } else { fits[1] };
        let (build, probe, meeting) =
            if builds_right { (right, left, swapped) } else { (left, right, straight) };
        let is_mark = matches!(join.join_type, JoinType::LeftMark | JoinType::RightMark);
        let is_small = build.rows <= SMALL_ROWS || build.rows * 4.0 <= probe.rows * meeting.passing;
        let method = match usize::from(builds_right) {
            _ if join.on.is_empty() => Method::Loop,
            _ if join.null_aware => Method::Broadcast,
            side if !fits[side] && !is_mark => Method::Merge,
            side if is_small && bytes[side] <= self.policy.broadcast_bytes as f64 => Method::Broadcast,
            _ => Method::Shuffle,
        };
        let obstacle = |is_right: bool| {
            let kind = if is_right { join.join_type } else { join.join_type.swap() };
            self.ban.unwrap_or(match () {
                () if !may_filter_right(kind, join.null_aware) => Obstacle::KeptSide,
                // A merge join reads both sides at once, so one of them cannot wait for the other.
                () if method == Method::Merge => Obstacle::Merged,
                () if is_right == builds_right => Obstacle::BuildSide,
                // On a cluster the sides of such a loop change places, so the scan would wait for nothing.
                () if method == Method::Loop && !matches!(kind, JoinType::Inner | JoinType::RightSemi) => {
                    Obstacle::NoKey
                }
                () => Obstacle::HiddenKey,
            })
        };
        let (obstacles, probed) = ([false, true].map(obstacle), usize::from(!builds_right));
        let mut planned = PlannedJoin { join, builds_right, method, feeds: Vec::new(), obstacles };
        if obstacles[probed] == Obstacle::HiddenKey {
            let has_declined = Cell::new(false);
            let wants = |table: &DeltaTable| {
                let rows = rows_in(table.snapshot.files.totals());
                let pays = build.rows <= SMALL_ROWS
                    || (build.rows <= rows && (meeting.passing < 0.9 || build.rows * 20.0 <= rows));
                has_declined.set(has_declined.get() || !pays);
                pays
            };
            match self.place_filters(&mut planned, &wants)? {
                false => planned.obstacles[probed] = Obstacle::NoKey,
                true if has_declined.get() => planned.obstacles[probed] = Obstacle::TooManyKeys,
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
        let PlannedJoin { join, builds_right, feeds, .. } = planned;

        let (build, probe) =
            if *builds_right { (&join.right, &mut join.left) } else { (&join.left, &mut join.right) };
        let equality = if join.null_equality == NullEquality::NullEqualsNull {
            Relation::NotDistinct
        } else {
            Relation::Equal
        };
        let mut links = Vec::new();
        for (left, right) in join.on.iter().cloned() {
            links.push(if *builds_right { (left, equality, right) } else { (right, equality, left) });
        }
        for condition in join.filter.iter().flat_map(split_conjunction) {
            links.extend(comparison(condition, probe.schema(), build.schema())?);
        }
        let has_key = !links.is_empty();
        for (probed, relation, built) in links {
            let kind = built.get_type(build.schema())?;
            let key = Key::of(&probed, probe.schema())
                .filter(|key| key.kind == kind && is_key_type(&kind) && !built.is_volatile());
            let Some(key) = key else { continue };
            if let Some(filtered) = place(probe, &key, Probe { filter: self.filters, relation }, wants)? {
                *probe = Arc::new(filtered);
                feeds.push((self.filters, built));
                self.filters += 1;
            }
        }
        Ok(has_key)
    }
}

/// A condition that compares the two sides, as an expression of the probe side, a relation, and one of the build side.
fn comparison(
    condition: &Expr,
    probe: &DFSchema,
    build: &DFSchema,
) -> Result<Option<(Expr, Relation, Expr)>> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return Ok(None) };
    let Some((probed, built)) = find_valid_equijoin_key_pair(left, right, probe, build)? else {
        return Ok(None);
    };
    let relation = match if probed == **left { Some(*op) } else { op.swap() } {
        Some(Operator::Eq) => Relation::Equal,
        Some(Operator::IsNotDistinctFrom) => Relation::NotDistinct,
        Some(Operator::Gt) => Relation::Above,
        Some(Operator::GtEq) => Relation::AtLeast,
        Some(Operator::Lt) => Relation::Below,
        Some(Operator::LtEq) => Relation::AtMost,
        _ => return Ok(None),
    };
    Ok(Some((probed, relation, built)))
}

fn has_subquery(join: &Join) -> Result<bool> {
    let mut conditions = join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter);
    conditions.try_fold(false, |found, it| {
        Ok(found || it.exists(|expr| Ok(matches!(expr, Expr::ScalarSubquery(_))))?)
    })
}

fn row_bytes(schema: &DFSchema) -> f64 {
    ENTRY_BYTES
        + schema
            .fields()
            .iter()
            .map(|it| it.data_type().primitive_width().unwrap_or(STRING_BYTES))
            .sum::<usize>() as f64
}
