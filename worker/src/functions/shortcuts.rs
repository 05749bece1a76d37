//! Quicker forms of two of DataFusion's expressions, for the cases that the planner has shown them to serve.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use memchr::memmem::Finder;

/// Takes an `INT` or a `BIGINT`, and a null of a decimal type that holds all of its values.
pub fn to_decimal() -> Arc<ScalarUDF> {
    Arc::new(ToDecimal(Signature::any(2, Volatility::Immutable)).into())
}

/// `LIKE` for a view of strings, and a pattern that starts and ends with `%` and has no other special character.
pub fn contains_in_order() -> Arc<ScalarUDF> {
    Arc::new(ContainsInOrder(Signature::any(2, Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ToDecimal(Signature);

impl ScalarUDFImpl for ToDecimal {
    fn name(&self) -> &str {
        "to_decimal"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(given[1].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (values, kind) = (call.args[0].to_array(call.number_rows)?, call.return_type());
        let factor = if let DataType::Decimal128(_, scale) = kind { 10i128.pow(*scale as u32) } else { 1 };
        let decimals: Decimal128Array = match values.data_type() {
            DataType::Int32 => values.as_primitive::<Int32Type>().unary(|it| i128::from(it) * factor),
            DataType::Int64 => {
                values.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(|it| i128::from(it) * factor)
            }
            other => return internal_err!("to_decimal cannot take {other}"),
        };
        Ok(ColumnarValue::Array(Arc::new(decimals.with_data_type(kind.clone()))))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ContainsInOrder(Signature);

impl ScalarUDFImpl for ContainsInOrder {
    fn name(&self) -> &str {
        "contains_in_order"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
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
        Ok(ColumnarValue::Array(Arc::new(found) as ArrayRef))
    }
}
