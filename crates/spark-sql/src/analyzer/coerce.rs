//! Coerces the types of expressions by Spark's rules, from the inside out.
//!
//! At each node, Spark's casts go in first, then DataFusion adds its own. Once the types are known, casts and
//! operators that would give other values are replaced. Coercing a plan a second time changes nothing.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::config::ConfigOptions;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeContainer, TreeNodeRewriter};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::utils::merge_schema;
use datafusion_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, cast, lit, when,
};
use datafusion_optimizer::AnalyzerRule;
use datafusion_optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use weir_spark_functions as functions;

use super::common_type::common_type;
use super::operands::with_spark_casts;
use super::{
    aggregates, decorrelate, guards, hoist, lambdas, membership, ordering, scalar_calls, set_operations,
    temporal, zeros,
};
use crate::plans::{has_own_expression, keeping_names, subquery_in, subquery_of};

/// Functions that get their type from a schema, without knowing the session's zone.
const READERS: [&str; 6] =
    ["variant_get", "try_variant_get", "from_json", "from_csv", "weir_from_json_like", "weir_from_csv_like"];

#[derive(Debug)]
pub(super) struct Coercion;

impl AnalyzerRule for Coercion {
    fn name(&self) -> &str {
        weir_error::datafusion_text::COERCION_RULE
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = options.execution.time_zone.as_deref().unwrap_or("UTC");
        coerce_plan(decorrelate::join_laterals(plan)?, zone)
    }
}

/// The inputs come first, since subqueries take the types of outer columns from them.
fn coerce_plan(plan: LogicalPlan, zone: &str) -> Result<LogicalPlan> {
    let inner = |plan| coerce_plan(plan, zone).map(Transformed::yes);
    let mut plan = plan.map_children(inner)?.data;
    let has_subqueries = has_own_expression(&plan, &|it| subquery_of(it).is_some())?;
    if has_subqueries {
        let outer = merge_schema(&plan.inputs());
        let retyped = |expr| with_coerced_outer_types(expr, &outer).map(Transformed::yes);
        plan = plan.map_expressions(|expr| expr.transform_up(retyped))?.data;
    }
    let plan = plan.map_subqueries(inner)?.data;
    let coerce = |node| decorrelate::join_subqueries(coerce_node(node, zone)?);
    if has_subqueries && hoist::is_needed_in(&plan) {
        hoist::hoist_subqueries(plan, &coerce)
    } else {
        coerce(plan)
    }
}

/// Coerces an expression that is in no plan, or one of a node whose inputs have `schema`.
pub fn coerce(expr: Expr, schema: &DFSchema, zone: &str) -> Result<Expr> {
    let expr = lambdas::with_coerced_parameters(expr, schema, &|value| coerce(value, schema, zone))?;
    let typed = expr.transform_up(|expr| {
        let expr = aggregates::in_call(
            scalar_calls::in_call(temporal::in_expression(expr, schema)?, schema)?,
            schema,
        )?;
        let expr = match with_spark_casts(ordering::in_call(expr, schema)?, schema)? {
            // Its plan is coerced already. Coercing it again at each level of nesting would take
            // exponential time.
            done @ (Expr::ScalarSubquery(_) | Expr::Exists(_)) => done,
            other => TypeCoercionRewriter::new(schema).f_up(other)?.data,
        };
        with_spark_operators(zeros::in_expression(ordering::in_extreme(expr, schema)?, schema)?, schema, zone)
            .map(Transformed::yes)
    });
    Ok(typed?
        .data
        .transform_up(|expr| {
            replace_cast(expr, schema, zone).map(|it| guards::guarded(it, schema)).map(Transformed::yes)
        })?
        .data)
}

fn coerce_node(mut plan: LogicalPlan, zone: &str) -> Result<LogicalPlan> {
    plan = set_operations::with_common_types(plan, &|list| coerce_node(list, zone))?;
    if let LogicalPlan::Union(union) = plan {
        return TypeCoercionRewriter::coerce_union(union);
    }
    // Nothing brings its types up to date, and `now()` has another one after coercion.
    if let LogicalPlan::Values(values) = &mut plan {
        let retyped = values.schema.iter().map(|(table, field)| {
            let kind = match field.data_type() {
                DataType::Timestamp(_, Some(_)) => {
                    DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into()))
                }
                other => other.clone(),
            };
            (table.cloned(), field.as_ref().clone().with_data_type(kind).into())
        });
        let schema = DFSchema::new_with_metadata(retyped.collect(), values.schema.metadata().clone())?;
        for row in &mut values.values {
            for (value, field) in
                row.iter_mut().zip(schema.fields()).filter(|it| it.1.data_type().is_temporal())
            {
                *value = std::mem::take(value).cast_to(field.data_type(), &schema)?;
            }
        }
        values.schema = schema.into();
    }
    if let LogicalPlan::Join(join) = &mut plan {
        for (left, right) in &mut join.on {
            if let Some(common) =
                common_type(&[left.get_type(join.left.schema())?, right.get_type(join.right.schema())?])
            {
                *left = std::mem::take(left).cast_to(&common, join.left.schema())?;
                *right = std::mem::take(right).cast_to(&common, join.right.schema())?;
            }
        }
    }

    let schema = merge_schema(&plan.inputs());
    let is_filter = matches!(plan, LogicalPlan::Filter(_));
    let is_list = matches!(plan, LogicalPlan::Projection(_));
    let coerced = keeping_names(plan, |expr| {
        let expr = if is_filter {
            membership::in_predicate(expr, &schema)?
        } else {
            membership::in_value(expr, &schema)?
        };
        let mut expr = coerce(expr, &schema, zone)?;
        if hoist::has_subquery(&expr) {
            // The optimizer may turn a `CASE` of a correlated `IN` into a `NOT IN`, which it cannot make a join of.
            let has_case = expr.exists(|it| Ok(matches!(it, Expr::Case(_))))?;
            let is_at_risk = |test: &Expr| {
                has_case && matches!(test, Expr::InSubquery(it) if !it.subquery.outer_ref_columns.is_empty())
            };
            let counted = membership::as_counts(expr, &schema, |test| {
                is_list || is_at_risk(test) || decorrelate::needs_domain(test)
            })?;
            expr = if counted.transformed { coerce(counted.data, &schema, zone)? } else { counted.data };
        }
        Ok(Transformed::yes(expr))
    })?;
    set_operations::count_copies(aggregates::widen_inputs(zeros::in_keys(ordering::in_sort(
        coerced.data.recompute_schema()?,
    )?)?)?)
}

/// A subquery is planned with the types that the columns around it had before they were coerced.
fn with_coerced_outer_types(mut expr: Expr, outer: &DFSchema) -> Result<Expr> {
    let Some(subquery) = subquery_in(&mut expr) else { return Ok(expr) };
    let retyped = |expr: Expr| match &expr {
        Expr::OuterReferenceColumn(stale, column)
            if let Some(field) = outer.maybe_index_of_column(column).map(|at| outer.field(at))
                && field.data_type() != stale.data_type() =>
        {
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field.clone(), column.clone())))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let references = std::mem::take(&mut subquery.outer_ref_columns).map_elements(retyped)?;
    subquery.outer_ref_columns = references.data;
    if references.transformed {
        let in_node = |node: LogicalPlan| node.map_expressions(|it| it.transform_up(retyped));
        subquery.subquery = Arc::new(LogicalPlan::clone(&subquery.subquery).transform_up(in_node)?.data);
    }
    Ok(expr)
}

/// DataFusion's integers wrap around (apache/datafusion#3520), its decimals do not round, its NaNs differ,
/// and its timestamps count nanoseconds.
fn with_spark_operators(expr: Expr, schema: &DFSchema, zone: &str) -> Result<Expr> {
    let moment = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into()));
    Ok(match expr {
        Expr::BinaryExpr(_) if zeros::has_added_zero(&expr) => expr,
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Modulo, right })
            if left.get_type(schema)?.is_floating() =>
        {
            functions::float_remainder().call(vec![*left, *right])
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) => {
            let kinds = [left.get_type(schema)?, right.get_type(schema)?];
            let function = if kinds[0].is_integer() || kinds[0].is_floating() {
                functions::checked(op)
            } else {
                functions::wide_decimal(op)
            };
            match function.filter(|it| it.coerce_types(&kinds).is_ok()) {
                Some(function) => function.call(vec![*left, *right]),
                None => {
                    let result = Expr::BinaryExpr(BinaryExpr { left, op, right });
                    // The optimizer would give a decimal times zero the type of the zero.
                    if op == Operator::Multiply && kinds[0].is_decimal() && !result.nullable(schema)? {
                        cast(result.clone(), result.get_type(schema)?)
                    } else {
                        result
                    }
                }
            }
        }
        Expr::ScalarFunction(ref call)
            if call.name() == "if"
                && let [condition, then, otherwise] = &call.args[..] =>
        {
            when(condition.clone(), then.clone()).otherwise(otherwise.clone())?
        }
        Expr::ScalarFunction(ref call) if READERS.contains(&call.name()) => {
            let zoned = functions::in_zone(&expr.get_type(schema)?, zone);
            expr.cast_to(&zoned, schema)?
        }
        Expr::Negative(operand)
            if operand.get_type(schema).map(|it| it.is_integer() || it.is_floating())? =>
        {
            functions::checked_negation().call(vec![*operand])
        }
        Expr::ScalarFunction(ref call)
            if !call.name().starts_with("weir_") || call.name().ends_with("read_time") =>
        {
            match expr.get_type(schema)? {
                kind @ DataType::Timestamp(_, Some(_)) if kind != moment => cast(expr, moment),
                _ => expr,
            }
        }
        other => other,
    })
}

fn replace_cast(expr: Expr, schema: &DFSchema, zone: &str) -> Result<Expr> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) = &expr
    else {
        return Ok(expr);
    };
    if !functions::differs_from_arrow(&value.get_type(schema)?, field.data_type(), zone) {
        return Ok(expr);
    }
    let to = field.data_type();
    if let (DataType::Timestamp(..), DataType::Date32) = (value.get_type(schema)?, to) {
        return Ok(functions::local_date().call(vec![*value.clone()]));
    }
    // A null `TIMESTAMP` equals a null `TIMESTAMP_NTZ`, so without the text the optimizer would take two casts of
    // one value for the same.
    let target = vec![lit(ScalarValue::try_from(to)?), lit(to.to_string())];
    Ok(functions::cast(matches!(expr, Expr::Cast(_))).call([vec![*value.clone()], target].concat()))
}
