//! Refuses to compare variants, as Spark does. One value has many encodings, so its bytes say nothing.

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, Result, plan_err};
use datafusion_expr::utils::merge_schema;
use datafusion_expr::{Between, BinaryExpr, Distinct, Expr, ExprSchemable, LogicalPlan};
use itertools::Itertools;
use weir_delta::holds_variant;

use crate::plans::has_own_expression;

/// Those that take any type, and compare, hash or print it.
const COMPARING: &str = "approx_distinct array_max array_min array_sort collect_set format_string greatest hash \
    least max min mode nullif sort_array to_csv xxhash64";

pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    // Finding the type of every operand is too slow for the statements that have no variant.
    let search = plan.apply_with_subqueries(|node| {
        let has_variant = has_variant_column(node.schema()) || has_own_expression(node, &may_make_variant)?;
        Ok(if has_variant { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    if search == TreeNodeRecursion::Stop {
        plan.apply_with_subqueries(check_node)?;
    }
    Ok(())
}

fn has_variant_column(schema: &DFSchema) -> bool {
    schema.fields().iter().any(|it| holds_variant(it.data_type()))
}

fn may_make_variant(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarFunction(call) => {
            ["variant", "parse_json", "from_json"].iter().any(|it| call.name().contains(it))
        }
        Expr::Cast(it) => holds_variant(it.field.data_type()),
        Expr::TryCast(it) => holds_variant(it.field.data_type()),
        Expr::Literal(value, _) => holds_variant(&value.data_type()),
        _ => false,
    }
}

fn refuse(what: &str) -> Result<()> {
    plan_err!("{what} cannot take a VARIANT; cast it to another type, as in value:name::string")
}

/// DataFusion would take a variant for any struct of two fields.
fn check_alike(what: &str, kinds: impl Iterator<Item = DataType>) -> Result<()> {
    match kinds.filter(|it| !it.is_null()).map(|it| holds_variant(&it)).all_equal() {
        true => Ok(()),
        false => plan_err!("{what} cannot mix VARIANT with another type; cast one of them"),
    }
}

fn check_node(node: &LogicalPlan) -> Result<TreeNodeRecursion> {
    let schema = merge_schema(&node.inputs());
    let check = |what: &str, values: Vec<&Expr>| {
        let kind = |value: &Expr| value.get_type(&schema).unwrap_or(DataType::Null);
        if values.into_iter().any(|it| holds_variant(&kind(it))) { refuse(what) } else { Ok(()) }
    };
    match node {
        LogicalPlan::Sort(it) => check("ORDER BY", it.expr.iter().map(|it| &it.expr).collect())?,
        LogicalPlan::Aggregate(it) => {
            for key in &it.group_expr {
                check(
                    "GROUP BY",
                    if let Expr::GroupingSet(sets) = key { sets.distinct_expr() } else { vec![key] },
                )?;
            }
        }
        LogicalPlan::Distinct(Distinct::All(rows)) if has_variant_column(rows.schema()) => {
            refuse("DISTINCT or a set operation")?
        }
        LogicalPlan::Join(it) => {
            check("a join or a set operation", it.on.iter().flat_map(|(a, b)| [a, b]).collect())?
        }
        LogicalPlan::Union(it) => {
            for at in 0..it.schema.fields().len() {
                check_alike(
                    "UNION",
                    it.inputs.iter().map(|rows| rows.schema().field(at).data_type().clone()),
                )?;
            }
        }
        _ => {}
    }
    let check_part = |part: &Expr| match part {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            check(&format!("the operator {op}"), vec![left, right])
        }
        Expr::Between(Between { expr, low, high, .. }) => check("BETWEEN", vec![expr, low, high]),
        Expr::InList(it) => check("IN", it.list.iter().chain([&*it.expr]).collect()),
        Expr::InSubquery(it) if has_variant_column(it.subquery.subquery.schema()) => refuse("IN"),
        Expr::SetComparison(it) if has_variant_column(it.subquery.subquery.schema()) => {
            refuse("a comparison")
        }
        Expr::Case(it) => {
            let results = it.when_then_expr.iter().map(|it| &it.1).chain(&it.else_expr);
            check_alike("CASE", results.filter_map(|it| it.get_type(&schema).ok()))?;
            check("CASE", it.expr.as_deref().into_iter().collect())
        }
        Expr::ScalarFunction(call) if is_comparing(call.name()) => {
            check(call.name(), call.args.iter().collect())
        }
        Expr::AggregateFunction(call) => {
            let compares = call.params.distinct || is_comparing(call.func.name());
            check(call.func.name(), call.params.args.iter().filter(|_| compares).collect())?;
            check("an order", call.params.order_by.iter().map(|it| &it.expr).collect())
        }
        Expr::WindowFunction(call) => {
            // `max_by` has become the maximum of its key and its value.
            let is_pair = |it: &Expr| {
                matches!(it.get_type(&schema), Ok(DataType::Struct(pair))
                    if pair.len() == 2 && pair[0].name() == "0" && !holds_variant(pair[0].data_type()))
            };
            let compares = call.params.distinct
                || (is_comparing(call.fun.name()) && !call.params.args.iter().any(is_pair));
            check(call.fun.name(), call.params.args.iter().filter(|_| compares).collect())?;
            check(
                "a window's key",
                call.params.order_by.iter().map(|it| &it.expr).chain(&call.params.partition_by).collect(),
            )
        }
        _ => Ok(()),
    };
    node.apply_expressions(|expr| expr.apply(|part| check_part(part).map(|()| TreeNodeRecursion::Continue)))
}

fn is_comparing(function: &str) -> bool {
    COMPARING.split(' ').any(|it| it == function)
}
