//! Gives windows a form that reaches a worker whole. A plan's encoding leaves out `FILTER` and `IGNORE NULLS`.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFunctionDefinition, when};
use weir_worker::sendable_window;

use super::distinct::ignores_distinct;

pub(crate) fn with_sendable_windows(plan: LogicalPlan) -> Result<LogicalPlan> {
    let sendable = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Window(mut window) = node else { return Ok(Transformed::no(node)) };
        for expr in &mut window.window_expr {
            if let Expr::WindowFunction(mut call) = expr.clone().unalias_nested().data
                && make_sendable(&mut call)?
            {
                let name = expr.schema_name().to_string();
                *expr = Expr::WindowFunction(call).alias(name);
            }
        }
        Ok(Transformed::yes(LogicalPlan::Window(window)))
    });
    Ok(sendable?.data)
}

/// Returns whether `call` had to change.
fn make_sendable(WindowFunction { fun, params }: &mut WindowFunction) -> Result<bool> {
    if let WindowFunctionDefinition::WindowUDF(function) = fun {
        let ignores_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        return Ok(sendable_window(function, ignores_nulls).map(|it| *function = it).is_some());
    }
    if params.distinct && ignores_distinct(fun.name(), &params.args) {
        return not_impl_err!("DISTINCT over several arguments, in a window");
    }
    let Some(condition) = params.filter.take() else { return Ok(false) };
    // Every aggregate that a window can call passes over a row whose arguments are null.
    for (at, value) in params.args.iter_mut().enumerate() {
        if at == 0 || value.any_column_refs() {
            *value = when(*condition.clone(), std::mem::take(value)).end()?;
        }
    }
    Ok(true)
}
