//! Guesses the fraction of rows that a predicate keeps.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::stats::{ColumnStats, stats_of};

/// For an equality on a column with no numeric bounds, a pattern, and anything else.
const EQUAL: f64 = 0.05;
const LIKE: f64 = 0.1;
const OTHER: f64 = 0.33;

/// The fraction of rows that meet all of `predicates`. Narrows the `columns` that they constrain.
pub(crate) fn selectivity<'a>(
    predicates: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
    columns: &mut [ColumnStats],
) -> f64 {
    let mut total = 1.0;
    for predicate in predicates.into_iter().flat_map(split_conjunction) {
        let fraction = predicate_selectivity(predicate, schema, columns).clamp(0.0, 1.0);
        total *= fraction;
        let references = predicate.column_refs();
        let Some(at) = references
            .iter()
            .next()
            .filter(|_| references.len() == 1)
            .and_then(|it| schema.maybe_index_of_column(it))
        else {
            continue;
        };
        let column = &mut columns[at];
        if !matches!(predicate, Expr::IsNotNull(_)) {
            column.distinct = (column.distinct * fraction).max(1.0);
        }
        // So that the other end of a BETWEEN is measured against what is left.
        if let (Some((_, operator, value)), Some((min, max))) = (comparison(predicate), &mut column.range) {
            match (operator, number(value)) {
                (Operator::Gt | Operator::GtEq, Some(value)) => *min = min.max(value),
                (Operator::Lt | Operator::LtEq, Some(value)) => *max = max.min(value),
                _ => {}
            }
        }
    }
    total
}

fn predicate_selectivity(predicate: &Expr, schema: &DFSchema, columns: &[ColumnStats]) -> f64 {
    let column_stats = |expr| stats_of(expr, schema, columns);
    let equal = |expr| {
        column_stats(expr).map_or(EQUAL, |it| {
            if it.range.is_some() || it.is_indexed { 1.0 / it.distinct } else { EQUAL.max(1.0 / it.distinct) }
        })
    };
    let negated =
        |is_negated: bool, fraction: f64| if is_negated { 1.0 - fraction.min(0.9) } else { fraction };
    match (predicate, comparison(predicate)) {
        (_, Some((operand, Operator::Eq | Operator::IsNotDistinctFrom, _))) => equal(operand),
        (_, Some((operand, Operator::NotEq, _))) => negated(true, equal(operand)),
        (_, Some((operand @ Expr::Column(_), operator, value))) => {
            let Some(((min, max), value)) = column_stats(operand).and_then(|it| it.range).zip(number(value))
            else {
                return OTHER;
            };
            let beyond =
                if matches!(operator, Operator::Lt | Operator::LtEq) { value - min } else { max - value };
            (beyond / (max - min).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0).max(equal(operand))
        }
        (Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }), _) => {
            let [left, right] =
                [left, right].map(|side| predicate_selectivity(side, schema, columns).min(1.0));
            if *op == Operator::And { left * right } else { left + right - left * right }
        }
        (Expr::BinaryExpr(BinaryExpr { op: Operator::NotEq, .. }), _) | (Expr::IsNotNull(_), _) => 0.95,
        (Expr::InList(list), _) => negated(list.negated, equal(&list.expr) * list.list.len() as f64),
        (Expr::Like(like), _) => negated(like.negated, LIKE),
        (Expr::Not(inner), _) => negated(true, predicate_selectivity(inner, schema, columns)),
        (Expr::IsNull(_), _) => EQUAL,
        (Expr::Literal(value, _), _) => f64::from(*value == ScalarValue::from(true)),
        _ => OTHER,
    }
}

fn comparison(predicate: &Expr) -> Option<(&Expr, Operator, &ScalarValue)> {
    use Operator::*;
    match predicate {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq | IsNotDistinctFrom),
            right,
        }) => match (left.as_literal(), right.as_literal()) {
            (_, Some(value)) => Some((left, *op, value)),
            (Some(value), _) => Some((right, op.swap()?, value)),
            _ => None,
        },
        _ => None,
    }
}

/// Numbers, dates and timestamps on one scale.
pub(crate) fn number(value: &ScalarValue) -> Option<f64> {
    let value = match value.data_type() {
        kind if kind.is_temporal() || kind == DataType::Boolean => value.cast_to(&DataType::Int64).ok()?,
        kind if kind.is_numeric() => value.clone(),
        _ => return None,
    };
    value.cast_to(&DataType::Float64).ok()?.try_into().ok()
}
