//! Groups one side of a join before the join, where an aggregate above it takes all its values from that side.
//!
//! The side is grouped by every column that is still needed of it. A group then has the same partners as each of its
//! rows, so the aggregate above gets its totals from those of the groups.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, Result};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Join, LogicalPlan, Projection, col, lit, when,
};
use itertools::Itertools;
use weir_error::SERIAL_MARK;
use weir_spark_sql::{NoKeys, columns_of};

use crate::estimate::{Estimate, Estimator, cost_both_ways};
use crate::harmless::cannot_fail;
use crate::state::Ambition;

/// The cost of a row's way through a join, and of a group's through a shuffle, beside that of finding a group.
const JOIN_COST: f64 = 1.0;
const SHUFFLE_COST: f64 = 4.0;
/// Estimates are rough, so it must promise to take no more than this fraction of the work.
const MAX_REMAINING: f64 = 0.7;

pub(crate) fn group_early(
    plan: LogicalPlan,
    ambition: Ambition,
    state: &SessionState,
) -> Result<Transformed<LogicalPlan>> {
    let mut serial = 0;
    plan.transform_down(|node| {
        let Some(candidate) = Candidate::of(&node) else { return Ok(Transformed::no(node)) };
        for side in (0..2).filter(|&side| candidate.takes_all_from(side)) {
            if ambition.is_boundless() || candidate.pays(side, ambition, &Estimator::new(&node, state)?) {
                serial += 1;
                return candidate.rewritten(side, serial).map(Transformed::yes);
            }
        }
        Ok(Transformed::no(node))
    })
}

/// An aggregate, with its keys and arguments written in the columns of the join below it.
struct Candidate<'a> {
    aggregate: &'a Aggregate,
    join: &'a Join,
    join_plan: &'a LogicalPlan,
    keys: Vec<Expr>,
    calls: Vec<AggregateFunction>,
}

impl<'a> Candidate<'a> {
    fn of(plan: &'a LogicalPlan) -> Option<Self> {
        let LogicalPlan::Aggregate(aggregate) = plan else { return None };
        let (mut keys, mut calls) = (
            grouping_set_to_exprlist(&aggregate.group_expr).ok()?.into_iter().cloned().collect_vec(),
            aggregate.aggr_expr.clone(),
        );
        let mut below = &*aggregate.input;
        let join = loop {
            let (input, sources) = match below {
                LogicalPlan::Join(join) => break join,
                LogicalPlan::Projection(it) if !it.expr.iter().any(Expr::is_volatile) => {
                    (&it.input, it.expr.clone())
                }
                LogicalPlan::SubqueryAlias(it) => (&it.input, columns_of(&it.input)),
                _ if NoKeys::of(below).is_some() => {
                    below = below.inputs()[0];
                    continue;
                }
                _ => return None,
            };
            for expr in keys.iter_mut().chain(&mut calls) {
                *expr = in_terms_of(std::mem::take(expr), below.schema(), &sources).ok()?;
            }
            below = input;
        };
        let as_call = |call: Expr| match call.unalias_nested().data {
            Expr::AggregateFunction(call) if is_divisible(&call, &join.schema) => Some(call),
            _ => None,
        };
        let calls: Vec<_> = calls.into_iter().map(as_call).collect::<Option<_>>()?;
        let is_plain = !keys.is_empty()
            && !keys.iter().chain(&join.filter).any(Expr::is_volatile)
            && !join.on.is_empty();
        let is_plain = is_plain && !below.expressions().iter().any(Expr::is_volatile);
        is_plain.then_some(Self { aggregate, join, join_plan: below, keys, calls })
    }

    fn input(&self, side: usize) -> &Arc<LogicalPlan> {
        [&self.join.left, &self.join.right][side]
    }

    /// The columns of `side` that are used by other than the calls.
    fn early_keys(&self, side: usize) -> Vec<Column> {
        let conditions = self.join_plan.expressions();
        let used = self.keys.iter().chain(&conditions).flat_map(Expr::column_refs).collect_vec();
        self.input(side).schema().columns().into_iter().filter(|it| used.contains(&it)).collect()
    }

    fn takes_all_from(&self, side: usize) -> bool {
        let schema = self.input(side).schema();
        let is_padded = match (self.join.join_type, side) {
            (JoinType::Inner, _) => false,
            (JoinType::Left, 1) | (JoinType::Right, 0) => true,
            _ => return false,
        };
        // Every call passes over a column that was padded, but not over what is computed from one.
        let is_from_side = |argument: &Expr| {
            (!is_padded || matches!(argument, Expr::Column(_)))
                && argument.column_refs().iter().all(|it| schema.has_column(it))
        };
        // Floats that are one group need not be one value.
        let is_exact = |key: &Column| {
            col(key.clone())
                .get_type(schema)
                .is_ok_and(|it| !it.is_floating() && !it.is_nested() && !it.is_null())
        };
        let keys = self.early_keys(side);
        let is_grouped = matches!(**self.input(side), LogicalPlan::Aggregate(_));
        !is_grouped
            && self.calls.iter().all(|call| is_from_side(&call.params.args[0]))
            && !keys.is_empty()
            && keys.iter().all(is_exact)
    }

    fn pays(&self, side: usize, ambition: Ambition, estimator: &Estimator) -> bool {
        let (schema, early) =
            (self.input(side).schema(), self.early_keys(side).into_iter().map(col).collect_vec());
        let (early_cost, late_cost) =
            (key_cost(&early, schema), key_cost(&self.keys, &self.join.schema) + JOIN_COST);
        if early_cost >= MAX_REMAINING * late_cost {
            return false;
        }
        let inputs: [Estimate; 2] = [0, 1].map(|side| estimator.subtree(self.input(side)));
        let passing = cost_both_ways(self.join, &inputs[0], &inputs[1])[1 - side].passing;
        let rows = inputs[side].rows * passing;
        let groups =
            early.iter().map(|key| inputs[side].key(key, schema).distinct).product::<f64>() * passing;
        ambition.is_large(rows)
            && rows * early_cost + groups * (late_cost + SHUFFLE_COST) < MAX_REMAINING * rows * late_cost
    }

    fn rewritten(&self, side: usize, serial: usize) -> Result<LogicalPlan> {
        let (mut early, mut late, mut results) = (Vec::new(), Vec::new(), Vec::new());
        let mut total = |call: Expr, again: &dyn Fn(Expr) -> Expr| {
            let name = |phase: &str| format!("{phase}{SERIAL_MARK}{serial}_{}", early.len());
            let (part, whole) = (Column::from_name(name("part")), Column::from_name(name("total")));
            early.push(call.alias(&part.name));
            late.push(again(col(part)).alias(&whole.name));
            col(whole)
        };
        for call in &self.calls {
            let (whole, argument) = (Expr::AggregateFunction(call.clone()), || call.params.args[0].clone());
            results.push(match call.func.name() {
                "count" => {
                    let rows = total(whole, &sum);
                    when(rows.clone().is_null(), lit(0i64)).otherwise(rows)?
                }
                "avg" => {
                    total(sum(argument()), &sum)
                        / datafusion::logical_expr::cast(total(count(argument()), &sum), DataType::Float64)
                }
                _ => total(whole, &|part| call.func.call(vec![part])),
            });
        }
        let keys = self.early_keys(side).into_iter().map(col).collect();
        let mut inputs = [self.join.left.clone(), self.join.right.clone()];
        inputs[side] =
            Arc::new(LogicalPlan::Aggregate(Aggregate::try_new(inputs[side].clone(), keys, early)?));
        let (Join { on, filter, join_type, join_constraint, null_equality, .. }, [left, right]) =
            (self.join.clone(), inputs);
        let join = Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, false)?;

        // The keys get columns of their own, so that two of them stay two even if they are one column of the join.
        let key_name = |at: usize| Column::from_name(format!("key{SERIAL_MARK}{serial}_{at}"));
        let named =
            self.keys.iter().enumerate().map(|(at, key)| key.clone().unalias().alias(key_name(at).name));
        let parts = late.iter().flat_map(Expr::column_refs).cloned().map(col);
        let join = Arc::new(NoKeys::over(LogicalPlan::Join(join))?);
        let input = Projection::try_new(named.chain(parts).collect(), join)?;
        let old_keys = grouping_set_to_exprlist(&self.aggregate.group_expr)?;
        let renamed = |key: Expr| {
            Ok(old_keys
                .iter()
                .position(|it| **it == key)
                .map_or(Transformed::no(key), |at| Transformed::yes(col(key_name(at)))))
        };
        let keys = self.aggregate.group_expr.iter().cloned().map(|key| match key {
            Expr::GroupingSet(_) => key.map_children(renamed),
            _ => renamed(key),
        });
        let keys = keys.map_ok(|it| it.data).try_collect()?;
        let grouped =
            LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(LogicalPlan::Projection(input)), keys, late)?);

        let kept =
            columns_of(&grouped).into_iter().take(self.aggregate.schema.fields().len() - results.len());
        let restored =
            kept.chain(results).zip(self.aggregate.schema.iter()).map(|(value, (table, field))| {
                Ok(value
                    .cast_to(field.data_type(), grouped.schema())?
                    .alias_qualified(table.cloned(), field.name()))
            });
        Projection::try_new(restored.collect::<Result<_>>()?, Arc::new(grouped)).map(LogicalPlan::Projection)
    }
}

/// `expr` with each column of `schema` replaced by its source.
fn in_terms_of(expr: Expr, schema: &DFSchema, sources: &[Expr]) -> Result<Expr> {
    let replaced = expr.transform_up(|part| match &part {
        Expr::Column(column) => {
            Ok(Transformed::yes(sources[schema.index_of_column(column)?].clone().unalias()))
        }
        _ => Ok(Transformed::no(part)),
    });
    Ok(replaced?.data)
}

/// Whether the result of `call` follows from its results for parts of the rows, and it fails for none.
fn is_divisible(call: &AggregateFunction, schema: &DFSchema) -> bool {
    let ([argument], params) = (&call.params.args[..], &call.params) else { return false };
    let is_known = match call.func.name() {
        "sum" | "count" | "min" | "max" => true,
        "avg" => argument.get_type(schema).is_ok_and(|it| it == DataType::Float64),
        _ => false,
    };
    is_known
        && !params.distinct
        && params.filter.is_none()
        && params.order_by.is_empty()
        && cannot_fail(argument, schema)
}

/// Of finding a row's group.
fn key_cost(keys: &[Expr], schema: &DFSchema) -> f64 {
    let is_number = |key: &Expr| key.get_type(schema).is_ok_and(|it| it.is_primitive());
    match keys {
        [key] if is_number(key) => 1.0,
        _ => 2.0 + keys.iter().map(|key| if is_number(key) { 1.0 } else { 3.0 }).sum::<f64>(),
    }
}
