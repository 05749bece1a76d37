//! Quicker forms of two of DataFusion's expressions, for the cases that the planner has shown them to serve.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, Decimal128Array};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use memchr::memmem::Finder;
use weir_spark_functions::scalar_udf;

/// Takes an `INT` or a `BIGINT`, and a null of a decimal type that holds all of its values.
pub fn to_decimal() -> Arc<ScalarUDF> {
    let body = |call: ScalarFunctionArgs| {
        let (values, kind) = (call.args[0].to_array(call.number_rows)?, call.return_type());
        let factor = if let DataType::Decimal128(_, scale) = kind { 10i128.pow(*scale as u32) } else { 1 };
        let decimals: Decimal128Array = match values.data_type() {
            DataType::Int32 => values.as_primitive::<Int32Type>().unary(|it| i128::from(it) * factor),
            DataType::Int64 => values.as_primitive::<Int64Type>().unary(|it| i128::from(it) * factor),
            other => return internal_err!("to_decimal cannot take {other}"),
        };
        Ok(ColumnarValue::Array(Arc::new(decimals.with_data_type(kind.clone()))))
    };
    scalar_udf("to_decimal", |given| Some((given.to_vec(), given.get(1)?.clone())), body)
}

/// `LIKE` for a view of strings, and a pattern that starts and ends with `%` and has no other special character.
pub fn contains_in_order() -> Arc<ScalarUDF> {
    let body = |call: ScalarFunctionArgs| {
        let texts = call.args[0].to_array(call.number_rows)?;
        let (Some(texts), ColumnarValue::Scalar(ScalarValue::Utf8View(Some(pattern)))) =
            (texts.as_string_view_opt(), &call.args[1])
        else {
            return internal_err!("contains_in_order takes strings and a pattern");
        };
        let parts: Vec<_> = pattern.split('%').filter(|it| !it.is_empty()).map(Finder::new).collect();
        let found = BooleanArray::from_unary(texts, |text| {
            let after = |rest: &'_ [u8], part: &Finder| Some(part.find(rest)? + part.needle().len());
            parts.iter().try_fold(text.as_bytes(), |rest, part| Some(&rest[after(rest, part)?..])).is_some()
        });
        Ok(ColumnarValue::Array(Arc::new(found)))
    };
    scalar_udf("contains_in_order", |given| Some((given.to_vec(), DataType::Boolean)), body)
}
