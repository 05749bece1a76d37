//! Casts that go in before DataFusion's own, where its choice of a common type would change answers.
//!
//! It compares a double with a decimal as decimals, and a timestamp with a string or a date in
//! nanoseconds, which end in 2262.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ParamValues, Result, ScalarValue};
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Subquery, Union, col, lit,
    when,
};
use datafusion::optimizer::AnalyzerRule;
use weir_worker::functions;

/// Functions whose arguments must all have one type.
const UNIFORM: [&str; 6] = ["coalesce", "nvl", "nullif", "greatest", "least", "make_array"];

#[derive(Debug)]
pub(crate) struct Coerce;

impl AnalyzerRule for Coerce {
    fn name(&self) -> &str {
        "coerce_like_spark"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(coerce_node)?.data)
    }
}

/// Does for a lone expression what binding parameters and this rule do for a plan.
pub(super) fn prepare(expr: Expr, schema: &DFSchema, parameters: &[ScalarValue]) -> Result<Expr> {
    let prepared = expr.transform_up(|expr| match &expr {
        Expr::Placeholder(it) => {
            let value = ParamValues::from(parameters.to_vec()).get_placeholders_with_values(&it.id)?;
            Ok(Transformed::yes(lit(value.value)))
        }
        _ => coerce(expr, schema),
    });
    Ok(prepared?.data)
}

fn coerce_node(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Union(union) = plan {
        return Ok(Transformed::yes(coerce_union(union)?));
    }
    let schema = merge_schema(&plan.inputs());
    let names = NamePreserver::new(&plan);
    let coerced = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| coerce(expr, &schema))?.update_data(|expr| name.restore(expr)))
    })?;
    coerced.map_data(LogicalPlan::recompute_schema)
}

fn coerce(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::*;
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(it)
            if matches!(it.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) =>
        {
            vec![&mut it.left, &mut it.right]
        }
        Expr::Between(it) => vec![&mut it.expr, &mut it.low, &mut it.high],
        Expr::InList(it) => it.list.iter_mut().chain([&mut *it.expr]).collect(),
        Expr::Case(it) => it
            .when_then_expr
            .iter_mut()
            .map(|(_, then)| &mut **then)
            .chain(it.else_expr.as_deref_mut())
            .collect(),
        Expr::ScalarFunction(call) if UNIFORM.contains(&call.name()) => call.args.iter_mut().collect(),
        Expr::ScalarSubquery(subquery) => {
            return only_row(subquery.clone()).map(|it| Transformed::yes(Expr::ScalarSubquery(it)));
        }
        _ => return Ok(Transformed::no(expr)),
    };
    let kinds: Vec<_> =
        operands.iter().map(|operand| operand.get_type(schema).unwrap_or(DataType::Null)).collect();
    let Some(common) = common_type(&kinds) else { return Ok(Transformed::no(expr)) };
    for operand in operands {
        *operand = std::mem::take(operand).cast_to(&common, schema)?;
    }
    Ok(Transformed::yes(expr))
}

fn coerce_union(union: Union) -> Result<LogicalPlan> {
    let common = |at| {
        common_type(
            &union.inputs.iter().map(|it| it.schema().field(at).data_type().clone()).collect::<Vec<_>>(),
        )
    };
    let kinds: Vec<_> = (0..union.schema.fields().len()).map(common).collect();
    if kinds.iter().all(Option::is_none) {
        return LogicalPlan::Union(union).recompute_schema();
    }
    let cast = |input: &Arc<LogicalPlan>| {
        let columns = input.schema().columns().into_iter().zip(&kinds).map(|(column, kind)| match kind {
            Some(kind) => Ok(col(column.clone())
                .cast_to(kind, input.schema())?
                .alias_qualified(column.relation, column.name)),
            None => Ok(col(column)),
        });
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(
            columns.collect::<Result<_>>()?,
            input.clone(),
        )?)))
    };
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(
        union.inputs.iter().map(cast).collect::<Result<_>>()?,
    )?))
}

/// Spark's common type for `kinds`, where DataFusion would choose another.
fn common_type(kinds: &[DataType]) -> Option<DataType> {
    let has = |test: fn(&DataType) -> bool| kinds.iter().any(test);
    let only = |test: fn(&DataType) -> bool| kinds.iter().all(|kind| kind.is_null() || test(kind));
    let is_wide = |kind: &DataType| kind.is_decimal() || matches!(kind, DataType::Int32 | DataType::Int64);
    if has(DataType::is_floating) && has(is_wide) && only(DataType::is_numeric) {
        return Some(DataType::Float64);
    }
    let zones = kinds
        .iter()
        .filter_map(|kind| if let DataType::Timestamp(_, zone) = kind { Some(zone) } else { None });
    let common = DataType::Timestamp(TimeUnit::Microsecond, zones.max()?.clone());
    let is_moment =
        |kind: &DataType| kind.is_string() || matches!(kind, DataType::Date32 | DataType::Timestamp(..));
    (only(is_moment) && kinds.iter().any(|kind| *kind != common && !kind.is_null())).then_some(common)
}

/// A scalar subquery becomes a join, which would repeat the outer rows if it gave several. This makes that an error.
fn only_row(subquery: Subquery) -> Result<Subquery> {
    let plan = &subquery.subquery;
    let [value] = &plan.schema().columns()[..] else { return Ok(subquery) };
    if !subquery.outer_ref_columns.is_empty() || plan.max_rows().is_some_and(|rows| rows <= 1) {
        return Ok(subquery);
    }
    let totals =
        [first_value(col(value.clone()), Vec::new()).alias("__value"), count(lit(1)).alias("__rows")];
    let is_single = col("__rows").lt_eq(lit(1i64));
    let is_fine = functions::ensure().call(vec![
        is_single,
        lit("a scalar subquery gave more than one row: "),
        col("__rows"),
    ]);
    let checked = LogicalPlanBuilder::from(plan.clone())
        .aggregate(Vec::<Expr>::new(), totals)?
        .project([when(is_fine, col("__value")).end()?.alias(&value.name)])?;
    Ok(subquery.with_plan(Arc::new(checked.build()?)))
}
