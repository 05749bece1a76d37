//! Adds to an optimized physical plan the steps that run some of its nodes sooner, or in less memory.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use weir_worker::{BestRows, ScanExec, Step, StepExec, is_grouped_here, is_windowed_here, window_function};

type Plan = Arc<dyn ExecutionPlan>;

/// Beyond this rank, few rows would be dropped for what it costs to keep track of the best.
const MAX_RANK: u64 = 10_000;

pub(crate) fn place_steps(root: Plan, is_for_speed: bool) -> Result<Plan> {
    let step = |step, input| Transformed::yes(StepExec::plan(Arc::new(step), Vec::new(), input));
    let root =
        if is_for_speed { with_early_builds(root.transform_up(with_best_rows)?.data, false)? } else { root };
    let placed = root.transform_up(|node| {
        Ok(match () {
            () if is_windowed_here(&*node) => step(Step::Window, node),
            () if is_for_speed && is_grouped_here(&*node) => step(Step::Group, node),
            () => Transformed::no(node),
        })
    });
    Ok(placed?.data)
}

/// A join builds its table only when the join above has built its own. So that the cores have work meanwhile, a
/// small scan that waits for no filter starts with the plan.
fn with_early_builds(node: Plan, waits: bool) -> Result<Plan> {
    let mut is_build = node.is::<HashJoinExec>();
    let is_join = is_build;
    let changed = node.map_children(|input| {
        let input = match std::mem::take(&mut is_build) {
            true if waits => started_early(input)?,
            true => with_early_builds(input, waits)?,
            false => with_early_builds(input, waits || is_join)?,
        };
        Ok(Transformed::yes(input))
    });
    Ok(changed?.data)
}

fn started_early(build: Plan) -> Result<Plan> {
    match build.downcast_ref::<ScanExec>().map(ScanExec::scan) {
        Some(scan) if scan.probes.is_empty() && scan.partitions == 1 => {
            Ok(StepExec::plan(Arc::new(Step::Eager), Vec::new(), build))
        }
        _ if build.children().len() == 1 => {
            Ok(build.map_children(|it| started_early(it).map(Transformed::yes))?.data)
        }
        _ => with_early_builds(build, true),
    }
}

/// Below a filter that keeps only the first ranks of a window.
fn with_best_rows(node: Plan) -> Result<Transformed<Plan>> {
    let Some(filter) = node.downcast_ref::<FilterExec>() else { return Ok(Transformed::no(node)) };
    // For each column of the filter's input, the one of `below` that it is.
    let mut below = filter.input();
    let mut sources: Vec<usize> = (0..below.schema().fields().len()).collect();
    loop {
        match below.downcast_ref::<ProjectionExec>().map(chosen_columns) {
            Some(Some(columns)) => sources.iter_mut().for_each(|it| *it = columns[*it]),
            _ if passes_rows(below) => {}
            _ => break,
        }
        below = below.children()[0];
    }
    let Some([call]) = below.downcast_ref::<BoundedWindowAggExec>().map(|it| it.window_expr()) else {
        return Ok(Transformed::no(node));
    };
    let column = sources.iter().position(|&it| it == below.schema().fields().len() - 1);
    let rank =
        split_conjunction(filter.predicate()).into_iter().filter_map(|it| worst_rank(it, column?)).min();
    let keys = call.partition_by().iter().cloned().chain(call.order_by().iter().map(|it| it.expr.clone()));
    let (keys, schema): (Vec<_>, _) = (keys.collect(), below.schema());
    let is_flat = |key: &PhysicalExprRef| {
        !is_volatile(key) && key.data_type(&schema).is_ok_and(|it| !it.is_nested() && !it.is_null())
    };
    let is_served =
        matches!(window_function(call), Some("rank" | "row_number")) && !call.order_by().is_empty();
    let Some(rank) = rank.filter(|it| (1..=MAX_RANK).contains(it) && is_served && keys.iter().all(is_flat))
    else {
        return Ok(Transformed::no(node));
    };
    let order = call.order_by().iter().map(|it| (it.options.descending, it.options.nulls_first)).collect();
    let (step, window) = (Arc::new(Step::BestRows(BestRows { rank: rank as usize, order })), below.clone());
    node.transform_down(|it| match Arc::ptr_eq(&it, &window) {
        true => Ok(Transformed::complete(it.map_children(|input| below_shuffle(input, &step, &keys))?.data)),
        false => Ok(Transformed::no(it)),
    })
    .map(|it| Transformed::yes(it.data))
}

/// Unless it computes something.
fn chosen_columns(projection: &ProjectionExec) -> Option<Vec<usize>> {
    projection.expr().iter().map(|it| Some(it.expr.downcast_ref::<Column>()?.index())).collect()
}

fn below_shuffle(node: Plan, step: &Arc<Step>, keys: &[PhysicalExprRef]) -> Result<Transformed<Plan>> {
    let keeps_all = node.is::<RepartitionExec>() || node.is::<SortExec>() && node.fetch().is_none();
    if keeps_all || passes_rows(&node) {
        node.map_children(|input| below_shuffle(input, step, keys))
    } else {
        Ok(Transformed::yes(StepExec::plan(step.clone(), keys.into(), node)))
    }
}

fn passes_rows(node: &Plan) -> bool {
    node.is::<CooperativeExec>()
        || node.downcast_ref::<StepExec>().is_some_and(|it| matches!(it.step(), Step::Opaque))
}

/// The highest value of `column` for which `predicate` can hold.
fn worst_rank(predicate: &PhysicalExprRef, column: usize) -> Option<u64> {
    let comparison = predicate.downcast_ref::<BinaryExpr>()?;
    let mut rank = comparison.left();
    while let Some(cast) = rank
        .downcast_ref::<CastExpr>()
        .filter(|it| matches!(it.cast_type(), DataType::Int32 | DataType::Int64))
    {
        rank = cast.expr();
    }
    (rank.downcast_ref::<Column>()?.index() == column).then_some(())?;
    let bound = comparison.right().downcast_ref::<Literal>()?.value();
    let ScalarValue::UInt64(Some(bound)) = bound.cast_to(&DataType::UInt64).ok()? else { return None };
    match comparison.op() {
        Operator::Eq | Operator::LtEq => Some(bound),
        Operator::Lt => bound.checked_sub(1),
        _ => None,
    }
}
