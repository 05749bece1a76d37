//! DataFusion moves nothing past a [`Fence`]. But a condition that can fail on no row may go there, and skip files.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use weir_spark_sql::Fence;

use crate::harmless::cannot_fail;

/// `filter` with such conditions behind the fence that it lies on, if it has any.
pub(super) fn past_fence(filter: &Filter) -> Result<Option<LogicalPlan>> {
    let Some(rows) = Fence::behind(&filter.input) else { return Ok(None) };
    let safe = safe_columns(rows);
    // A pattern can be too large to compile, which shows only once a row reaches it.
    let has_pattern = |it: &Expr| it.exists(|part| Ok(matches!(part, Expr::Like(_)))).unwrap_or(true);
    let conditions = split_conjunction(&filter.predicate).into_iter().cloned();
    let (passing, others): (Vec<_>, Vec<_>) =
        conditions.partition(|it| is_safe(it, rows, &safe) && !has_pattern(it));
    let Some(passing) = conjunction(passing) else { return Ok(None) };
    let fence = Fence::over(LogicalPlan::Filter(Filter::try_new(passing, rows.clone().into())?));
    Ok(Some(match conjunction(others) {
        Some(others) => LogicalPlan::Filter(Filter::try_new(others, fence.into())?),
        None => fence,
    }))
}

fn is_safe(expr: &Expr, input: &LogicalPlan, safe: &[bool]) -> bool {
    cannot_fail(expr, input.schema())
        && expr.column_refs().iter().all(|it| input.schema().index_of_column(it).is_ok_and(|at| safe[at]))
}

/// For each column, whether computing it cannot fail. On its way down, a condition takes in what its columns are made of.
fn safe_columns(plan: &LogicalPlan) -> Vec<bool> {
    let (inputs, width) = (plan.inputs(), plan.schema().fields().len());
    let below: Vec<_> = inputs.iter().map(|it| safe_columns(it)).collect();
    match plan {
        LogicalPlan::Projection(it) => {
            it.expr.iter().map(|expr| is_safe(expr, &it.input, &below[0])).collect()
        }
        LogicalPlan::Aggregate(it) => {
            vec![it.group_expr.iter().all(|key| is_safe(key, &it.input, &below[0])); width]
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            (0..width).map(|at| below.iter().all(|safe| safe.get(at) == Some(&true))).collect()
        }
        _ if below.iter().flatten().all(|safe| *safe) => vec![true; width],
        _ => {
            let columns = plan.schema().columns();
            let find = |column| {
                inputs
                    .iter()
                    .zip(&below)
                    .find_map(|(input, safe)| Some(safe[input.schema().index_of_column(column).ok()?]))
            };
            columns.iter().map(|it| find(it).unwrap_or(false)).collect()
        }
    }
}
