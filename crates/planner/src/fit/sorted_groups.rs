//! Sorts the rows of an aggregate by group, so that it holds one group at a time.
//!
//! An aggregate that spills writes many groups as one batch, and must then hold several such batches. That
//! fails where the groups keep many values.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode, Partitioning};

use super::GROWING;

type Plan = Arc<dyn ExecutionPlan>;

/// Unless `is_for_all`, it changes only an aggregate that is known to keep its values.
pub(crate) fn with_sorted_groups(node: Plan, is_for_all: bool) -> Result<Transformed<Plan>> {
    let Some((first, input)) = node.downcast_ref().map(whole_groups).transpose()?.flatten() else {
        return Ok(Transformed::no(node));
    };
    let (keys, calls) = (first.group_expr().input_exprs(), first.aggr_expr());
    let is_due = (is_for_all || calls.iter().any(|it| GROWING.contains(&it.fun().name())))
        && calls.iter().all(|it| it.order_bys().is_empty())
        && !first.group_expr().has_grouping_set()
        && !keys.iter().any(is_volatile);
    let Some(order) =
        LexOrdering::new(keys.into_iter().map(PhysicalSortExpr::new_default)).filter(|_| is_due)
    else {
        return Ok(Transformed::no(node));
    };
    let is_one = input.output_partitioning().partition_count() == 1;
    Ok(Transformed::yes(Arc::new(AggregateExec::try_new(
        if is_one { AggregateMode::Single } else { AggregateMode::SinglePartitioned },
        first.group_expr().clone(),
        calls.to_vec(),
        first.filter_expr().to_vec(),
        Arc::new(SortExec::new(order, input).with_preserve_partitioning(true)),
        first.input_schema(),
    )?)))
}

/// The phase of an aggregate that reads rows, and those rows with each group in one partition.
fn whole_groups(last: &AggregateExec) -> Result<Option<(&AggregateExec, Plan)>> {
    if *last.input_order_mode() != InputOrderMode::Linear || last.group_expr().is_empty() {
        return Ok(None);
    }
    let mut below = last.input();
    while below.is::<RepartitionExec>()
        || below.is::<CooperativeExec>()
        || below.is::<CoalescePartitionsExec>()
    {
        below = below.children()[0];
    }
    let first = below.downcast_ref::<AggregateExec>().filter(|it| *it.mode() == AggregateMode::Partial);
    Ok(match (last.mode(), first) {
        (AggregateMode::Single | AggregateMode::SinglePartitioned, _) => Some((last, last.input().clone())),
        (AggregateMode::FinalPartitioned, Some(first)) if !first.group_expr().has_grouping_set() => {
            let count = last.input().output_partitioning().partition_count();
            let by_key = Partitioning::Hash(first.group_expr().input_exprs(), count);
            Some((first, Arc::new(RepartitionExec::try_new(first.input().clone(), by_key)?)))
        }
        _ => None,
    })
}
