//! Aggregates that are computed in another type than they return: DataFusion's sum of `BIGINT`s wraps around,
//! its average of decimals is cut off where Spark's is rounded, and its extremes of floats miss NaN and
//! infinity. Its percentile, and its sums over the frames of a window, are replaced. A NaN that it computes
//! may sort lowest.
//!
//! Sums that could overflow even so, and averages of the widest decimals, go to exact accumulators.

use arrow::datatypes::DataType::{self, Decimal128, Float64, Int8, Int16, Int32, Int64};
use datafusion_common::config::ConfigOptions;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, WindowFunctionDefinition, cast, col, lit,
};
use datafusion_functions_aggregate::average::avg_udaf;
use datafusion_functions_aggregate::sum::sum_udaf;
use datafusion_optimizer::AnalyzerRule;
use datafusion_optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use weir_spark_functions as functions;
use weir_spark_functions::intervals::{DAY_TIME, YEAR_MONTH};

use super::ordering::{needs_sort_key, of_sort_key, sort_key};
use crate::plans::keeping_names;

/// Marks an argument that has been widened.
const WIDENED: &str = "__weir_widened";
/// How the names begin of the aggregates that can compute a NaN.
const ARITHMETIC: [&str; 8] = ["sum", "avg", "median", "var", "stddev", "covar", "corr", "regr_"];

/// Spark's implicit casts of an aggregate's arguments, and the function that serves their types.
pub(super) fn in_call(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let (function, arguments) = match &mut expr {
        Expr::AggregateFunction(call) => (&mut call.func, &mut call.params.args),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &mut call.params.args),
            WindowFunctionDefinition::WindowUDF(_) => return Ok(expr),
        },
        _ => return Ok(expr),
    };
    *function = functions::real_aggregate(function);
    for argument in arguments.iter_mut() {
        let kind = match function.name() {
            "percentile_cont" => Some(Float64),
            name => functions::implicit_type(name, &argument.get_type(schema)?),
        };
        if let Some(kind) = kind {
            *argument = std::mem::take(argument).cast_to(&kind, schema)?;
        }
    }
    let [argument] = &mut arguments[..] else { return Ok(expr) };
    let kind = argument.get_type(schema)?;
    let is_interval = [YEAR_MONTH, DAY_TIME].contains(&kind);
    match (function.name(), &kind) {
        // It takes ten billion values of fewer digits to overflow.
        ("sum", Decimal128(29.., _)) | ("avg", Decimal128(28.., _)) if !is_widened(argument) => {
            *function = functions::aggregate_named(&format!("weir_{}", function.name()))?;
        }
        (name @ ("sum" | "avg"), _) if is_interval => {
            *function = functions::aggregate_named(&format!("weir_{name}"))?
        }
        ("median", _) if is_interval => {
            *function = functions::aggregate_named("percentile")?;
            arguments.push(lit(0.5));
        }
        (name @ ("try_sum" | "try_avg"), _)
            if function.coerce_types(std::slice::from_ref(&kind))? == [Float64] =>
        {
            *function = if name == "try_sum" { sum_udaf() } else { avg_udaf() };
            *argument = std::mem::take(argument).cast_to(&Float64, schema)?;
        }
        _ => {}
    }
    Ok(expr)
}

fn is_widened(argument: &Expr) -> bool {
    matches!(argument, Expr::Alias(it) if it.name == WIDENED)
}

pub(super) fn widen_inputs(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (LogicalPlan::Aggregate(_) | LogicalPlan::Window(_), [input]) = (&plan, &plan.inputs()[..]) else {
        return Ok(plan);
    };
    let (input, before) = (input.schema().clone(), plan.schema().clone());
    let widened = keeping_names(plan, |expr| {
        expr.transform_down(|expr| widen_call(with_exact_function(expr, &input)?, &input))
    })?;
    if !widened.transformed {
        return with_grouping_resolved(widened.data);
    }
    let computed: Vec<String> = match &widened.data {
        LogicalPlan::Aggregate(it) => it.aggr_expr.iter().map(|call| call.qualified_name().1).collect(),
        _ => Vec::new(),
    };
    let plan = with_grouping_resolved(widened.data.recompute_schema()?)?;
    let restored =
        |(column, old): (datafusion_common::Column, &arrow::datatypes::FieldRef)| match col(column.clone()) {
            key if old.data_type().is_nested() && key.get_type(plan.schema())?.is_binary() => {
                Ok(of_sort_key(key, old.data_type())?.alias_qualified(column.relation, column.name))
            }
            value => {
                cast_back(value.cast_to(old.data_type(), plan.schema())?, column, old.data_type(), &computed)
            }
        };
    let new = plan.schema().columns().into_iter().filter(|it| it.name != Aggregate::INTERNAL_GROUPING_ID);
    let old = before.fields().iter().filter(|it| it.name() != Aggregate::INTERNAL_GROUPING_ID);
    let columns = new.zip(old).map(restored).collect::<Result<Vec<_>>>()?;
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

/// `value` is `column`, cast to the type `kind` that it had before it was widened.
fn cast_back(
    value: Expr,
    column: datafusion_common::Column,
    kind: &DataType,
    computed: &[String],
) -> Result<Expr> {
    match value {
        same @ Expr::Column(_) if kind.is_floating() && computed.contains(&column.name) => {
            let value = functions::named("weir_one_nan")?.call(vec![same]);
            Ok(value.alias_qualified(column.relation, column.name))
        }
        same @ Expr::Column(_) => Ok(same),
        _ if kind.is_floating() => {
            let value =
                cast(functions::named("weir_float_at")?.call(vec![col(column.clone())]), kind.clone());
            Ok(value.alias_qualified(column.relation, column.name))
        }
        other => Ok(other.alias_qualified(column.relation, column.name)),
    }
}

/// Resolving `grouping()` drops a hidden column, so it must happen before anything lists the columns.
fn with_grouping_resolved(plan: LogicalPlan) -> Result<LogicalPlan> {
    let keys: Vec<Expr> = match &plan {
        LogicalPlan::Aggregate(it) if let [Expr::GroupingSet(sets)] = &it.group_expr[..] => {
            sets.distinct_expr().into_iter().cloned().collect()
        }
        _ => return Ok(plan),
    };
    // A computed key has an alias by now, and its argument must be written the same.
    let as_key = |argument: Expr| {
        let key = keys.iter().find(|key| matches!(key, Expr::Alias(it) if *it.expr == argument));
        Ok(Transformed::yes(key.cloned().unwrap_or(argument)))
    };
    let plan = keeping_names(plan, |expr| {
        expr.transform_down(|expr| match &expr {
            Expr::AggregateFunction(call) if call.func.name() == "grouping" => expr.map_children(as_key),
            _ => Ok(Transformed::no(expr)),
        })
    })?;
    ResolveGroupingFunction::new().analyze(plan.data, &ConfigOptions::default())
}

/// The result keeps its type.
fn with_exact_function(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let is_double = |arguments: &[Expr]| {
        arguments.first().is_some_and(|it| it.get_type(schema).is_ok_and(|kind| kind == Float64))
    };
    match &mut expr {
        Expr::AggregateFunction(call)
            if call.func.name() == "percentile_cont" && is_double(&call.params.args) =>
        {
            call.func = functions::aggregate_named("percentile")?;
            if let ([key], [_, fraction]) =
                (&std::mem::take(&mut call.params.order_by)[..], &mut call.params.args[..])
                && !key.asc
            {
                *fraction = lit(1.0) - std::mem::take(fraction);
            }
        }
        // DataFusion gives null for a horizontal line, which fits perfectly, and for a correlation with NaN.
        Expr::AggregateFunction(call) if ["regr_r2", "corr"].contains(&call.func.name()) => {
            call.func = functions::sliding_aggregate(call.func.name()).unwrap_or(call.func.clone());
        }
        Expr::WindowFunction(call) if is_double(&call.params.args) && !call.params.distinct => {
            let exact = match call.fun.name() {
                "percentile_cont" => Some(functions::aggregate_named("percentile")?),
                name => functions::sliding_aggregate(name),
            };
            if let Some(exact) = exact {
                call.fun = exact.into();
            }
        }
        _ => {}
    }
    Ok(expr)
}

fn widen_call(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (name, arguments, is_window) = match &mut expr {
        Expr::AggregateFunction(call) => (call.func.name(), &mut call.params.args, false),
        Expr::WindowFunction(call) => (call.fun.name(), &mut call.params.args, true),
        _ => return Ok(Transformed::no(expr)),
    };
    let may_be_nan = !is_window && ARITHMETIC.iter().any(|start| name.starts_with(start));
    let [argument, ..] = &mut arguments[..] else { return Ok(Transformed::no(expr)) };
    let wider: DataType = match (name, argument.get_type(schema)?, &*argument) {
        (_, _, it) if is_widened(it) => return Ok(Transformed::no(expr)),
        // It takes billions of the largest `INT`s to overflow.
        ("sum", Int64, Expr::Cast(it)) if matches!(it.expr.get_type(schema)?, Int8 | Int16 | Int32) => {
            return Ok(Transformed::no(expr));
        }
        ("min" | "max" | "approx_distinct", kind, _) if kind.is_floating() => {
            *argument =
                functions::named("weir_float_rank")?.call(vec![cast(std::mem::take(argument), Float64)]);
            return Ok(Transformed::yes(expr));
        }
        ("min" | "max", kind, _) if needs_sort_key(&kind) => {
            *argument = sort_key(std::mem::take(argument))?;
            return Ok(Transformed::yes(expr));
        }
        (_, kind, _) if may_be_nan && kind.is_floating() => kind,
        ("sum", Int64, _) => Decimal128(20, 0),
        ("avg", Decimal128(digits @ ..28, scale), _) => Decimal128(digits + 1, scale + 1),
        _ => return Ok(Transformed::no(expr)),
    };
    *argument = cast(std::mem::take(argument), wider).alias(WIDENED);
    Ok(Transformed::yes(expr))
}
