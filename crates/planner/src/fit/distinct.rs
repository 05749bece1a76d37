//! Turns `DISTINCT` within aggregates into groups, which can spill.
//!
//! Each row is repeated with a tag for each distinct call, and once for all the others. A first aggregate groups by
//! the tag and that call's arguments, and a second computes each call from the groups with its tag.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result, ScalarValue, not_impl_err};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::max_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, ident, lit, when,
};
use itertools::Itertools;

use super::call_in;
use crate::workarounds::{ignores_distinct, is_constant};

const TAG: &str = "__weir_tag";
/// Aggregates that heed `DISTINCT` by themselves. Some others refuse it, and some ignore it.
const HEEDING: [&str; 9] =
    ["count", "min", "max", "sum", "weir_sum", "weir_avg", "collect_list", "collect_set", "string_agg"];
/// Aggregates that give null for no rows.
const NULL_IF_EMPTY: [&str; 8] = ["min", "max", "sum", "avg", "weir_sum", "weir_avg", "try_sum", "try_avg"];

/// Unless `is_wanted`, it changes only the aggregates that would be wrong or refused as they are.
pub(crate) fn without_distinct(plan: LogicalPlan, is_wanted: bool) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(Transformed::no(node)) };
        let calls: Option<Vec<_>> = aggregate.aggr_expr.iter().map(call_in).collect();
        let calls = calls.unwrap_or_default();
        let is_due = |call: &&&AggregateFunction| {
            call.params.distinct && (is_wanted || !HEEDING.contains(&call.func.name()))
        };
        let due = calls.iter().filter(is_due).collect_vec();
        if !due.is_empty() && can_rewrite(aggregate, &calls) {
            return rewritten(aggregate, &calls).map(Transformed::yes);
        }
        if due.iter().any(|call| ignores_distinct(call.func.name(), &call.params.args)) {
            return not_impl_err!(
                "DISTINCT over several arguments, beside grouping sets or these aggregates"
            );
        }
        // It heeds `DISTINCT` only where there are no groups.
        if !aggregate.group_expr.is_empty() && due.iter().any(|call| call.func.name() == "bit_xor") {
            return not_impl_err!("bit_xor with DISTINCT, beside grouping sets or these aggregates");
        }
        Ok(Transformed::no(node))
    })
}

fn can_rewrite(aggregate: &Aggregate, calls: &[&AggregateFunction]) -> bool {
    let is_possible = |call: &&AggregateFunction| match (call.params.distinct, call.func.name()) {
        (true, _) => call.params.order_by.is_empty(),
        // With no rows there is no first group to take the result from.
        (false, name) => !aggregate.group_expr.is_empty() || name == "count" || NULL_IF_EMPTY.contains(&name),
    };
    calls.iter().all(is_possible) && !aggregate.group_expr.iter().any(|it| matches!(it, Expr::GroupingSet(_)))
}

fn rewritten(aggregate: &Aggregate, calls: &[&AggregateFunction]) -> Result<LogicalPlan> {
    let (input, has_tag) = (&aggregate.input, |tag: i32| ident(TAG).eq(lit(tag)));
    let name = |kind: &str, at: usize| format!("__weir_{kind}{at}");
    let keys = (0..aggregate.group_expr.len()).map(|at| ident(name("key", at))).collect_vec();
    let (mut tags, mut groups) = (Vec::new(), [keys.clone(), vec![ident(TAG)]].concat());
    let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
    for ((at, &call), tag) in calls.iter().enumerate().zip(1..) {
        let mut call = call.clone();
        let (tag, second) = if std::mem::take(&mut call.params.distinct) {
            let mut grouped = |value: &mut Expr| {
                let own = name("value", groups.len());
                groups.push(when(has_tag(tag), std::mem::replace(value, ident(&own))).end()?.alias(own));
                Result::<_>::Ok(())
            };
            call.params.args.iter_mut().filter(|it| !is_constant(it)).try_for_each(&mut grouped)?;
            call.params.filter.iter_mut().try_for_each(|it| grouped(it))?;
            (tag, call)
        } else {
            let first = only_where(call, has_tag(0));
            let kind = first.get_type(input.schema())?;
            let pick = if kind.is_integer() || kind.is_decimal() { max_udaf() } else { first_value_udaf() };
            firsts.push(first.alias(name("first", at)));
            let (given, nulls) = (vec![ident(name("first", at))], Some(NullTreatment::IgnoreNulls));
            (0, AggregateFunction::new_udf(pick, given, false, None, Vec::new(), nulls))
        };
        seconds.push(only_where(second, has_tag(tag)).alias(name("second", at)));
        tags.push(ScalarValue::from(tag));
    }

    let tags = ScalarValue::List(ScalarValue::new_list_nullable(
        &tags.into_iter().unique().collect_vec(),
        &DataType::Int32,
    ));
    let computed =
        aggregate.group_expr.iter().enumerate().map(|(at, key)| key.clone().unalias().alias(name("key", at)));
    let columns =
        input.schema().columns().into_iter().map(Expr::Column).chain(computed).chain([lit(tags).alias(TAG)]);
    let tagged = LogicalPlan::Projection(Projection::try_new(columns.collect(), input.clone())?);
    let repeated = LogicalPlanBuilder::from(tagged).unnest_column(Column::from_name(TAG))?.build()?;
    let first = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(repeated), groups, firsts)?);
    let second = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(first), keys.clone(), seconds)?);

    let result = |(at, call): (usize, &&AggregateFunction)| match ident(name("second", at)) {
        count if call.func.name() == "count" => when(count.clone().is_not_null(), count).otherwise(lit(0i64)),
        other => Ok(other),
    };
    let results: Vec<_> = calls.iter().enumerate().map(result).try_collect()?;
    let named = keys.into_iter().chain(results).zip(aggregate.schema.columns());
    let named = named.map(|(value, column)| value.alias_qualified(column.relation, column.name));
    Ok(LogicalPlan::Projection(Projection::try_new(named.collect(), Arc::new(second))?))
}

fn only_where(mut call: AggregateFunction, condition: Expr) -> Expr {
    let both = call.params.filter.take().into_iter().fold(condition, |all, own| all.and(*own));
    call.params.filter = Some(Box::new(both));
    Expr::AggregateFunction(call)
}
