//! Puts quicker functions in place of DataFusion's operators, where types or a pattern allow it.

use arrow::datatypes::DataType::{self, Decimal128, Int32, Int64};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Like, LogicalPlan, lit};
use weir_spark_functions::narrow_decimal;
use weir_spark_sql::keeping_names;
use weir_worker::{contains_in_order, to_decimal};

pub(crate) fn pick_kernels(plan: LogicalPlan) -> Result<LogicalPlan> {
    let picked = plan.transform_up(|node| match &node {
        // Pruning knows the operators of a scan's predicates, and has no use for such a pattern.
        LogicalPlan::TableScan(_) => {
            node.map_expressions(|it| it.transform_up(|it| Ok(in_place(search(&it), it))))
        }
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Filter(_) => {
            let schema = node.inputs()[0].schema().clone();
            keeping_names(node, |expr| {
                expr.transform_up(|it| Ok(in_place(search(&it).or_else(|| decimal(&it, &schema)), it)))
            })
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(picked?.data)
}

fn in_place(new: Option<Expr>, old: Expr) -> Transformed<Expr> {
    new.map_or(Transformed::no(old), Transformed::yes)
}

/// Arrow compiles a regular expression, for each batch, of a pattern with a `%` in the middle.
fn search(expr: &Expr) -> Option<Expr> {
    let Expr::Like(Like { negated, expr, pattern, escape_char: None | Some('\\'), case_insensitive: false }) =
        expr
    else {
        return None;
    };
    let ScalarValue::Utf8View(Some(text)) = pattern.as_literal()? else { return None };
    let inner = text.strip_prefix('%')?.strip_suffix('%')?;
    (inner.contains('%') && !inner.contains(['_', '\\'])).then_some(())?;
    let found = contains_in_order().call(vec![(**expr).clone(), (**pattern).clone()]);
    Some(if *negated { !found } else { found })
}

fn decimal(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() => {
            let kinds =
                [left.get_type(schema).ok().filter(DataType::is_decimal)?, right.get_type(schema).ok()?];
            let function = narrow_decimal(*op)?;
            let is_same = function.return_type(&kinds).ok()? == expr.get_type(schema).ok()?;
            is_same.then(|| function.call(vec![(**left).clone(), (**right).clone()]))
        }
        Expr::Cast(Cast { expr, field }) => {
            let kind @ &Decimal128(digits, scale @ 0..) = field.data_type() else { return None };
            let fits =
                matches!((expr.get_type(schema).ok()?, digits as i8 - scale), (Int32, 10..) | (Int64, 19..));
            let null = ScalarValue::try_from(kind).ok().filter(|_| fits)?;
            Some(to_decimal().call(vec![(**expr).clone(), lit(null)]))
        }
        _ => None,
    }
}
