//! Arithmetic as Spark does it in ANSI mode.

mod bits;
pub(crate) mod digits;
pub(crate) mod hashes;
mod rounding;
mod signs;
mod small_decimals;
mod variants;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Datum, Decimal128Array, Float64Array};
use arrow::compute::kernels::numeric;
use arrow::compute::{CastOptions, cast_with_options, try_binary};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Decimal128Type, Float64Type, i256};
use arrow::error::ArrowError;
use datafusion_common::{Result, internal_err};
use datafusion_expr::{ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDF};
use datafusion_physical_expr_common::datum::apply;

use crate::nan::with_canonical_nans;
use crate::udf::{Typing, arrays, scalar_udf, two_alike};

const MAX_DIGITS: i32 = 38;
/// A quotient keeps at least this many decimals.
const MIN_SCALE: i32 = 6;

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

pub(crate) fn all(named: variants::Lookup) -> Vec<Arc<ScalarUDF>> {
    let operators = [Operator::Plus, Operator::Minus, Operator::Multiply];
    let mut all = vec![divide(), integer_divide(), checked_negation()];
    all.extend(
        operators.into_iter().flat_map(|operator| [checked(operator), wide_decimal(operator)]).flatten(),
    );
    all.extend([bits::all(), hashes::all(), rounding::all(), signs::all(), variants::all(named)].concat());
    all
}

/// `operator` on two integers or floats of one type. Integers fail on overflow, and floats give one NaN.
pub fn checked(operator: Operator) -> Option<Arc<ScalarUDF>> {
    let (name, kernel): (_, Kernel) = match operator {
        Operator::Plus => ("checked_add", numeric::add),
        Operator::Minus => ("checked_subtract", numeric::sub),
        Operator::Multiply => ("checked_multiply", numeric::mul),
        _ => return None,
    };
    Some(scalar_udf(name, two_alike, move |call| {
        apply(&call.args[0], &call.args[1], |left, right| kernel(left, right).map(with_canonical_nans))
    }))
}

/// Fails on overflow, and leaves NaN as it is.
pub fn checked_negation() -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| matches!(given, [_]).then(|| (given.to_vec(), given[0].clone()));
    scalar_udf("checked_negate", typing, |call| {
        Ok(with_canonical_nans(numeric::neg(&call.args[0].to_array(call.number_rows)?)?).into())
    })
}

/// `operator` on two decimals whose exact result may have too many digits. It fits other types
/// only if they do.
pub fn wide_decimal(operator: Operator) -> Option<Arc<ScalarUDF>> {
    let name = match operator {
        Operator::Plus => "decimal_add",
        Operator::Minus => "decimal_subtract",
        Operator::Multiply => "decimal_multiply",
        _ => return None,
    };
    let typing = move |given: &[DataType]| {
        let (whole, scale) =
            exact_digits(operator, given).filter(|(whole, scale)| whole + scale > MAX_DIGITS)?;
        Some((
            given.to_vec(),
            Decimal128(MAX_DIGITS as u8, (MAX_DIGITS - whole).max(scale.min(MIN_SCALE)) as i8),
        ))
    };
    Some(scalar_udf(name, typing, move |call| {
        if let Some(result) = small_decimals::compute(operator, &call.args, call.return_type()) {
            return Ok(result);
        }
        let kernel = decimal_kernel(operator);
        let strictly = |values: &ArrayRef, kind: &DataType| {
            cast_with_options(values, kind, &CastOptions { safe: false, ..Default::default() })
        };
        let compute = |left: &ColumnarValue, right: &ColumnarValue| {
            apply(left, right, kernel)?.into_array(call.number_rows)
        };
        let exact = compute(&call.args[0], &call.args[1])
            .or_else(|_| compute(&widened(&call.args[0])?, &widened(&call.args[1])?))?;
        let rounded = strictly(&exact, call.return_type())?;
        rounded.as_primitive::<Decimal128Type>().validate_decimal_precision(MAX_DIGITS as u8)?;
        Ok(rounded.into())
    }))
}

/// `operator` on two decimals whose exact result fits. It gives what DataFusion's operator does, only sooner.
pub fn narrow_decimal(operator: Operator) -> Option<Arc<ScalarUDF>> {
    let name = match operator {
        Operator::Plus => "narrow_add",
        Operator::Minus => "narrow_subtract",
        Operator::Multiply => "narrow_multiply",
        _ => return None,
    };
    let typing = move |given: &[DataType]| {
        let (whole, scale) =
            exact_digits(operator, given).filter(|(whole, scale)| whole + scale <= MAX_DIGITS)?;
        Some((given.to_vec(), Decimal128((whole + scale) as u8, scale as i8)))
    };
    Some(scalar_udf(name, typing, move |call| {
        small_decimals::compute(operator, &call.args, call.return_type())
            .map_or_else(|| apply(&call.args[0], &call.args[1], decimal_kernel(operator)), Ok)
    }))
}

/// The digits before and after the point that `operator` can give for two decimals.
fn exact_digits(operator: Operator, given: &[DataType]) -> Option<(i32, i32)> {
    let [Decimal128(p1, s1), Decimal128(p2, s2)] = *given else { return None };
    let [p1, s1, p2, s2] = [p1.into(), s1.into(), p2.into(), i32::from(s2)];
    Some(if operator == Operator::Multiply {
        (p1 - s1 + p2 - s2 + 1, s1 + s2)
    } else {
        ((p1 - s1).max(p2 - s2) + 1, s1.max(s2))
    })
}

fn decimal_kernel(operator: Operator) -> Kernel {
    match operator {
        Operator::Plus => numeric::add,
        Operator::Minus => numeric::sub,
        _ => numeric::mul,
    }
}

fn widened(values: &ColumnarValue) -> Result<ColumnarValue> {
    match values.data_type() {
        Decimal128(digits, scale) => values.cast_to(&Decimal256(digits, scale), None),
        _ => Ok(values.clone()),
    }
}

/// `/`, which gives a decimal for decimals and a double for other numbers.
pub fn divide() -> Arc<ScalarUDF> {
    scalar_udf("divide", quotient_types, |call| {
        let [dividends, divisors] = &arrays(&call)?[..] else {
            return internal_err!("divide takes two values");
        };
        let quotients: ArrayRef = match (dividends.data_type(), divisors.data_type(), call.return_type()) {
            (Decimal128(_, above), Decimal128(_, below), kind @ Decimal128(digits, scale)) => {
                let shift = i32::from(*scale) - i32::from(*above) + i32::from(*below);
                let (dividends, divisors) =
                    (dividends.as_primitive::<Decimal128Type>(), divisors.as_primitive::<Decimal128Type>());
                let factor = u32::try_from(shift).ok().and_then(|shift| 10u128.checked_pow(shift));
                let quotients: Decimal128Array = try_binary(dividends, divisors, |a, b| {
                    factor
                        .and_then(|it| small_quotient(a, b, it))
                        .map_or_else(|| rounded_quotient(a, b, shift), Ok)
                })?;
                let quotients = quotients.with_data_type(kind.clone());
                quotients.validate_decimal_precision(*digits)?;
                Arc::new(quotients)
            }
            _ => {
                let divide =
                    |a: f64, b: f64| if b == 0.0 { Err(ArrowError::DivideByZero) } else { Ok(a / b) };
                let quotients: Float64Array = try_binary(
                    dividends.as_primitive::<Float64Type>(),
                    divisors.as_primitive::<Float64Type>(),
                    divide,
                )?;
                with_canonical_nans(Arc::new(quotients))
            }
        };
        Ok(quotients.into())
    })
}

/// `DIV`, which drops the fraction.
pub fn integer_divide() -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| match given {
        [a, b] if a.is_decimal() || b.is_decimal() => Some((vec![as_decimal(a)?, as_decimal(b)?], Int64)),
        [a, b] => [a, b]
            .iter()
            .all(|it| it.is_integer() || it.is_null() || it.is_string())
            .then(|| (vec![Int64, Int64], Int64)),
        _ => None,
    };
    scalar_udf("div", typing, |call: ScalarFunctionArgs| {
        // Arrow gives a quotient of decimals four more digits than its dividend has.
        let [dividends, divisors] = [0, 1].map(|at| widened(&call.args[at]));
        let quotients = apply(&dividends?, &divisors?, numeric::div)?.into_array(call.number_rows)?;
        Ok(ColumnarValue::Array(cast_with_options(
            &quotients,
            &Int64,
            &CastOptions { safe: false, ..Default::default() },
        )?))
    })
}

fn quotient_types(given: &[DataType]) -> Typing {
    let [a, b] = given else { return None };
    if let (true, Some(a @ Decimal128(p1, s1)), Some(b @ Decimal128(p2, s2))) =
        (a.is_decimal() || b.is_decimal(), as_decimal(a), as_decimal(b))
    {
        let [p1, s1, p2, s2] = [p1.into(), s1.into(), p2.into(), i32::from(s2)];
        let (whole, scale) = (p1 - s1 + s2, (s1 + p2 + 1).max(MIN_SCALE));
        let scale = scale.min((MAX_DIGITS - whole).max(MIN_SCALE));
        return Some((vec![a, b], Decimal128((whole + scale).min(MAX_DIGITS) as u8, scale as i8)));
    }
    given
        .iter()
        .all(|it| it.is_numeric() || it.is_null() || it.is_string())
        .then(|| (vec![Float64, Float64], Float64))
}

fn as_decimal(kind: &DataType) -> Option<DataType> {
    Some(match kind {
        Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) => {
            Decimal128(*digits, *scale)
        }
        Null | Int8 | UInt8 => Decimal128(3, 0),
        Int16 | UInt16 => Decimal128(5, 0),
        Int32 | UInt32 => Decimal128(10, 0),
        Int64 | UInt64 => Decimal128(20, 0),
        _ => return None,
    })
}

/// `a * factor / b` as [`rounded_quotient`] gives it, if that takes no more than 128 bits.
fn small_quotient(a: i128, b: i128, factor: u128) -> Option<i128> {
    let (above, below) = (a.unsigned_abs().checked_mul(factor)?, b.unsigned_abs());
    let size = i128::try_from(above.checked_add(below / 2)?.checked_div(below)?).ok()?;
    Some(if (a < 0) == (b < 0) { size } else { -size })
}

/// `a * 10^shift / b`, with halves rounded away from zero.
fn rounded_quotient(a: i128, b: i128, shift: i32) -> Result<i128, ArrowError> {
    if b == 0 {
        return Err(ArrowError::DivideByZero);
    }
    let scaled = |value: i128, digits: i32| {
        i256::from_i128(value.checked_abs()?)
            .checked_mul(i256::from_i128(10).checked_pow(digits.max(0) as u32)?)
    };
    let quotient = || {
        let (above, below) = (scaled(a, shift)?, scaled(b, -shift)?);
        let size = above.checked_add(below >> 1u8)?.checked_div(below)?.to_i128()?;
        Some(size * a.signum() * b.signum())
    };
    quotient().ok_or_else(|| ArrowError::ArithmeticOverflow("a quotient has too many digits".into()))
}

/// The decimal that a function of decimals takes a value of type `kind` as.
pub(crate) fn implicit_decimal(kind: &DataType) -> Option<DataType> {
    match kind {
        Float32 => Some(Decimal128(14, 7)),
        Float64 => Some(Decimal128(30, 15)),
        _ if kind.is_string() || kind.is_null() => Some(Decimal128(38, 18)),
        _ => as_decimal(kind),
    }
}

/// Whether a function of numbers takes a value of type `kind`.
pub(crate) fn is_number_like(kind: &DataType) -> bool {
    kind.is_numeric() || kind.is_string() || kind.is_null()
}
