//! Tells the expressions that may be computed for more rows than the query asks for.

use arrow::datatypes::DataType::{self, Decimal128, Float64, Int64};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator};

/// Whether `expr` gives a value for any row, and the same one each time. What is not known to counts as failing.
pub(crate) fn cannot_fail(expr: &Expr, schema: &DFSchema) -> bool {
    use Operator::*;
    let fits = |expr: &Expr| matches!(expr.get_type(schema), Ok(Decimal128(..38, _)));
    let is_safe = |expr: &Expr| match expr {
        Expr::Column(_) | Expr::Literal(..) | Expr::Alias(_) | Expr::Case(_) | Expr::InList(_) => true,
        Expr::Not(_) | Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::IsTrue(_) | Expr::IsNotTrue(_) => true,
        Expr::Like(like) => matches!(*like.pattern, Expr::Literal(..)),
        Expr::BinaryExpr(BinaryExpr { op: Plus | Minus | Multiply, .. }) => fits(expr),
        Expr::BinaryExpr(BinaryExpr { op, .. }) => {
            matches!(op, And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
        }
        Expr::Cast(Cast { expr, field }) => {
            expr.get_type(schema).is_ok_and(|from| widens(&from, field.data_type()))
        }
        Expr::ScalarFunction(call) => {
            let divisor = call.args.get(1).and_then(Expr::as_literal);
            call.name() == "divide"
                && matches!(divisor, Some(ScalarValue::Decimal128(Some(1..), ..)))
                && fits(expr)
        }
        _ => false,
    };
    expr.exists(|part| Ok(!is_safe(part))).is_ok_and(|may_fail| !may_fail)
}

fn widens(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (Decimal128(digits, scale), Decimal128(more_digits, more_scale)) => {
            more_scale >= scale
                && i16::from(*more_digits) - i16::from(*more_scale) >= i16::from(*digits) - i16::from(*scale)
        }
        (_, Decimal128(digits, scale)) if from.is_signed_integer() => {
            i16::from(*digits) - i16::from(*scale) >= if *from == Int64 { 19 } else { 10 }
        }
        (_, Int64) => from.is_signed_integer(),
        (_, Float64) => from.is_numeric(),
        _ => from.is_string() && to.is_string(),
    }
}
