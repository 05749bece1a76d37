//! `IN (subquery)` where null and false differ. DataFusion makes a mark join of it, which has no null.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlanBuilder, Operator, Subquery, col, lit, when,
};

/// For a filter's predicate, whose conjuncts become semi and anti joins that do know of null.
pub(super) fn in_predicate(predicate: Expr, schema: &DFSchema) -> Result<Expr> {
    match predicate {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => {
            Ok(predicate.map_children(|side| in_predicate(side, schema).map(Transformed::yes))?.data)
        }
        Expr::InSubquery(_) => Ok(predicate),
        Expr::Not(ref inner) if matches!(**inner, Expr::InSubquery(_)) => Ok(predicate),
        other => in_condition(other, schema),
    }
}

/// For an expression of which only the truth matters.
fn in_condition(condition: Expr, schema: &DFSchema) -> Result<Expr> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => {
            Ok(condition.map_children(|side| in_condition(side, schema).map(Transformed::yes))?.data)
        }
        Expr::InSubquery(InSubquery { negated: false, .. }) => Ok(condition),
        other => in_value(other, schema),
    }
}

pub(super) fn in_value(value: Expr, schema: &DFSchema) -> Result<Expr> {
    let done = |expr| Ok(Transformed::new(expr, true, TreeNodeRecursion::Jump));
    let rewritten = value.transform_down(|expr| match expr {
        Expr::InSubquery(test) => done(with_null(test, schema)?),
        Expr::Case(mut case) if case.expr.is_none() => {
            for (condition, result) in &mut case.when_then_expr {
                **condition = in_condition(std::mem::take(condition), schema)?;
                **result = in_value(std::mem::take(result), schema)?;
            }
            case.else_expr =
                case.else_expr.map(|result| in_value(*result, schema).map(Box::new)).transpose()?;
            done(Expr::Case(case))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(rewritten?.data)
}

fn with_null(test: InSubquery, schema: &DFSchema) -> Result<Expr> {
    let (rows, negated) = (&test.subquery.subquery, test.negated);
    let [member] = &rows.schema().columns()[..] else { return Ok(Expr::InSubquery(test)) };
    if !test.expr.nullable(schema)? && !rows.schema().field(0).is_nullable() {
        return Ok(Expr::InSubquery(test));
    }
    let exists = |subquery: Subquery| Expr::Exists(Exists { subquery, negated: false });
    let nulls = LogicalPlanBuilder::from(rows.clone()).filter(col(member.clone()).is_null())?.build()?;
    let is_unknown = exists(test.subquery.with_plan(Arc::new(nulls))).or(test
        .expr
        .clone()
        .is_null()
        .and(exists(test.subquery.clone())));
    when(Expr::InSubquery(InSubquery { negated: false, ..test }), lit(!negated))
        .when(is_unknown, lit(ScalarValue::Boolean(None)))
        .otherwise(lit(negated))
}
