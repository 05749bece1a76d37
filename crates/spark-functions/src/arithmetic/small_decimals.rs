//! Arithmetic on decimals whose digits fit 64 bits, as nearly all do. No result can then pass 38 digits, so the
//! loops need no check that branches.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType::{self, Decimal128};
use arrow::datatypes::Decimal128Type;
use datafusion_common::ScalarValue;
use datafusion_expr::{ColumnarValue, Operator};

/// `operator` on two decimals, as values of `result`. `None` if an operand is too large, or if `result` rounds.
pub(super) fn compute(
    operator: Operator,
    operands: &[ColumnarValue],
    result: &DataType,
) -> Option<ColumnarValue> {
    let [left, right] = operands else { return None };
    let (Decimal128(_, left_scale), Decimal128(_, right_scale), &Decimal128(_, scale)) =
        (left.data_type(), right.data_type(), result)
    else {
        return None;
    };
    let values = if operator == Operator::Multiply {
        (left_scale.checked_add(right_scale) == Some(scale)).then_some(())?;
        combine(left, right, |a, b| i128::from(a) * i128::from(b))?
    } else {
        let factor = |from: i8| 10i64.checked_pow(scale.checked_sub(from)?.try_into().ok()?);
        let sign = if operator == Operator::Minus { -1 } else { 1 };
        let (first, second) = (factor(left_scale)?, sign * factor(right_scale)?);
        combine(left, right, |a, b| i128::from(a) * i128::from(first) + i128::from(b) * i128::from(second))?
    };
    Some(ColumnarValue::Array(Arc::new(values.with_data_type(result.clone()))))
}

fn combine(
    left: &ColumnarValue,
    right: &ColumnarValue,
    kernel: impl Fn(i64, i64) -> i128,
) -> Option<Decimal128Array> {
    use ColumnarValue::{Array, Scalar};
    let (values, nulls) = match (left, right) {
        (Array(left), Array(right)) => {
            (each(digits(left).zip(digits(right)), kernel)?, NullBuffer::union(left.nulls(), right.nulls()))
        }
        (Array(left), Scalar(ScalarValue::Decimal128(Some(right), ..))) => {
            (each(digits(left).map(|left| (left, *right)), kernel)?, left.nulls().cloned())
        }
        (Scalar(ScalarValue::Decimal128(Some(left), ..)), Array(right)) => {
            (each(digits(right).map(|right| (*left, right)), kernel)?, right.nulls().cloned())
        }
        _ => return None,
    };
    Some(Decimal128Array::new(values.into(), nulls))
}

fn digits(values: &dyn Array) -> impl Iterator<Item = i128> {
    values.as_primitive::<Decimal128Type>().values().iter().copied()
}

fn each(pairs: impl Iterator<Item = (i128, i128)>, kernel: impl Fn(i64, i64) -> i128) -> Option<Vec<i128>> {
    let lost_bits = |value: i128| (value >> 64) as i64 ^ (value as i64) >> 63;
    let mut lost = 0;
    let values = pairs.map(|(a, b)| {
        lost |= lost_bits(a) | lost_bits(b);
        kernel(a as i64, b as i64)
    });
    let values = values.collect();
    (lost == 0).then_some(values)
}
