//! Makes one of aggregates without keys that read the same tables, joined alike, with different predicates.
//!
//! The one reads the rows that any of them would, and gives each call a null for the rows that are not its own.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, NullEquality, Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Aggregate, Expr, Join, LogicalPlan, LogicalPlanBuilder, TableScan, col, when,
};
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use itertools::Itertools;
use weir_delta::Snapshot;

use super::{Shared, Use};
use crate::estimate::Estimator;
use crate::harmless::cannot_fail;
use crate::state::Ambition;
use crate::tables::DeltaTable;

/// Those that pass over nulls.
const FUNCTIONS: [&str; 7] = ["count", "sum", "avg", "min", "max", "weir_sum", "weir_avg"];
/// It must leave no more than this fraction of their cost.
const MAX_REMAINING: f64 = 0.7;
/// Each is tested against every row.
const MAX_MEMBERS: usize = 64;

struct Member<'a> {
    place: usize,
    plan: &'a LogicalPlan,
    input: &'a LogicalPlan,
    calls: Vec<AggregateFunction>,
    /// By name, which is that of their columns.
    scans: Vec<(&'a TableReference, &'a TableScan)>,
    source: Source,
}

/// The tables with their names, and the pairs of columns that join them, both in order.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Source {
    tables: Vec<(TableReference, (*const Snapshot, SchemaRef))>,
    keys: Vec<[Column; 2]>,
}

/// `nodes` are those of a plan, each before its inputs.
pub(super) fn find(
    nodes: &[&LogicalPlan],
    ambition: Ambition,
    state: &SessionState,
) -> Result<Option<Shared>> {
    let members = nodes.iter().enumerate().filter_map(|(place, node)| Member::of(place, node));
    let groups = members.into_group_map_by(|it| it.source.clone()).into_values().filter(|it| it.len() > 1);
    for mut members in groups.sorted_by_key(|it| it[0].place) {
        members.truncate(MAX_MEMBERS);
        let shared = fused(&members, state)?;
        let cost = |plan| Result::<_>::Ok(Estimator::new(plan, state)?.subtree(plan).cost);
        let apart: f64 = members.iter().map(|it| cost(it.plan)).sum::<Result<_>>()?;
        if ambition.is_boundless() || ambition.is_large(apart) && cost(&shared.rows)? <= MAX_REMAINING * apart
        {
            return Ok(Some(shared));
        }
    }
    Ok(None)
}

impl<'a> Member<'a> {
    fn of(place: usize, plan: &'a LogicalPlan) -> Option<Self> {
        let LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) = plan else {
            return None;
        };
        let as_call = |call: &Expr| {
            let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else { return None };
            let is_plain = FUNCTIONS.contains(&call.func.name())
                && call.params.filter.is_none()
                && call.params.order_by.is_empty();
            (is_plain && matches!(&call.params.args[..], [only] if cannot_fail(only, input.schema())))
                .then_some(call)
        };
        let calls = group_expr.is_empty().then(|| aggr_expr.iter().map(as_call).collect::<Option<_>>())??;
        let mut member = Self { place, plan, input, calls, scans: Vec::new(), source: Source::default() };
        member.gather(input)?;
        member.scans.sort_by_key(|it| it.0);
        member.source.tables.sort_by(|a, b| a.0.cmp(&b.0));
        member.source.keys.sort();
        // Without a predicate, the log may have the answer.
        let has_predicate = member.scans.iter().any(|(_, scan)| !scan.filters.is_empty());
        (has_predicate && member.scans.iter().map(|it| it.0).all_unique()).then_some(member)
    }

    fn gather(&mut self, plan: &'a LogicalPlan) -> Option<()> {
        let (name, scan) = match plan {
            LogicalPlan::Projection(it) if it.expr.iter().all(|it| matches!(it, Expr::Column(_))) => {
                return self.gather(&it.input);
            }
            LogicalPlan::Join(join) => {
                let is_plain = join.join_type == JoinType::Inner
                    && join.null_equality == NullEquality::NullEqualsNothing;
                (is_plain && join.filter.is_none() && !join.on.is_empty()).then_some(())?;
                for (left, right) in &join.on {
                    let mut pair = [left.try_as_col()?.clone(), right.try_as_col()?.clone()];
                    pair.sort();
                    self.source.keys.push(pair);
                }
                return self.gather(&join.left).and_then(|()| self.gather(&join.right));
            }
            _ => as_scan(plan)?,
        };
        let schema =
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema()).ok()?;
        (scan.fetch.is_none() && scan.filters.iter().all(|it| cannot_fail(it, &schema))).then_some(())?;
        self.source.tables.push((name.clone(), DeltaTable::of(scan)?.identity()?));
        self.scans.push((name, scan));
        Some(())
    }

    /// The predicates of its scan number `at`, on the columns of the table `name`.
    fn predicates(&self, at: usize, name: &TableReference) -> Result<Vec<Expr>> {
        let renamed = |part| match part {
            Expr::Column(column) => Ok(Transformed::yes(col(Column::new(Some(name.clone()), column.name)))),
            other => Ok(Transformed::no(other)),
        };
        self.scans[at].1.filters.iter().map(|it| Ok(it.clone().transform_up(renamed)?.data)).collect()
    }
}

/// With the name that its columns have above `plan`.
fn as_scan(plan: &LogicalPlan) -> Option<(&TableReference, &TableScan)> {
    match plan {
        LogicalPlan::TableScan(scan) => Some((&scan.table_name, scan)),
        LogicalPlan::SubqueryAlias(it) => Some((&it.alias, as_scan(&it.input)?.1)),
        _ => None,
    }
}

fn fused(members: &[Member], state: &SessionState) -> Result<Shared> {
    let (mut scans, mut conditions) = (Vec::new(), vec![Vec::new(); members.len()]);
    for (at, &(name, scan)) in members[0].scans.iter().enumerate() {
        let mut each: Vec<Vec<Expr>> = members.iter().map(|it| it.predicates(at, name)).try_collect()?;
        let mut filters =
            each[0].iter().filter(|it| each.iter().all(|own| own.contains(it))).cloned().collect_vec();
        for (own, conditions) in each.iter_mut().zip(&mut conditions) {
            own.retain(|it| !filters.contains(it));
            conditions.extend(own.iter().cloned());
        }
        let any: Option<Vec<Expr>> = each.into_iter().unique().map(conjunction).collect();
        filters.extend(any.and_then(disjunction));
        scans.push((
            name,
            LogicalPlanBuilder::scan_with_filters(name.clone(), scan.source.clone(), None, filters)?
                .build()?,
        ));
    }
    let (mut inputs, mut calls, mut uses) = (Vec::<Expr>::new(), Vec::new(), Vec::new());
    let mut input = |value: Expr| {
        let at = inputs.iter().position(|it| *it == value).unwrap_or(inputs.len());
        inputs.extend((at == inputs.len()).then_some(value));
        col(format!("input{at}"))
    };
    for (member, condition) in members.iter().zip(conditions) {
        let condition = conjunction(condition).map(&mut input);
        uses.push(Use { place: member.place, columns: (calls.len()..).take(member.calls.len()).collect() });
        for mut call in member.calls.iter().cloned() {
            let value = input(call.params.args.swap_remove(0));
            call.params.args = vec![match &condition {
                Some(condition) => when(condition.clone(), value).end()?,
                None => value,
            }];
            calls.push(Expr::AggregateFunction(call).alias(format!("result{}", calls.len())));
        }
    }
    let inputs = inputs.into_iter().enumerate().map(|(at, it)| it.alias(format!("input{at}")));
    let input = LogicalPlanBuilder::from(joined(members[0].input, &scans)?).project(inputs)?.build()?;
    let rows = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), Vec::new(), calls)?);
    let rows =
        Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]).optimize(rows, state, |_, _| {})?;
    Ok(Shared { rows, estimated_rows: 1.0, uses })
}

/// The joins of `plan`, over `scans` in place of its own.
fn joined(plan: &LogicalPlan, scans: &[(&TableReference, LogicalPlan)]) -> Result<LogicalPlan> {
    let name = as_scan(plan).map(|it| it.0);
    match (plan, scans.iter().find(|it| Some(it.0) == name)) {
        (_, Some((_, scan))) => Ok(scan.clone()),
        (LogicalPlan::Join(it), _) => {
            let (left, right) = (Arc::new(joined(&it.left, scans)?), Arc::new(joined(&it.right, scans)?));
            Join::try_new(
                left,
                right,
                it.on.clone(),
                None,
                it.join_type,
                it.join_constraint,
                it.null_equality,
                false,
            )
            .map(LogicalPlan::Join)
        }
        _ => joined(plan.inputs()[0], scans),
    }
}
