//! Values of any type as bytes, for scratch files, which could not hold an interval or a column of no type.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub fn pack() -> Arc<ScalarUDF> {
    Arc::new(Packing { is_inverse: false, signature: Signature::any(1, Volatility::Immutable) }.into())
}

/// Takes the bytes, and a null of the type that they had.
pub fn unpack() -> Arc<ScalarUDF> {
    Arc::new(Packing { is_inverse: true, signature: Signature::any(2, Volatility::Immutable) }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Packing {
    is_inverse: bool,
    signature: Signature,
}

impl ScalarUDFImpl for Packing {
    fn name(&self) -> &str {
        if self.is_inverse { "weir_unpack" } else { "weir_pack" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(given.get(1).cloned().unwrap_or(DataType::Binary))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let given = call.args[0].to_array(call.number_rows)?;
        let converter =
            RowConverter::new(vec![SortField::new(call.args[usize::from(self.is_inverse)].data_type())])?;
        Ok(ColumnarValue::Array(if self.is_inverse {
            let rows = converter.from_binary(cast(&given, &DataType::Binary)?.as_binary().clone());
            converter.convert_rows(&rows)?.swap_remove(0)
        } else {
            Arc::new(converter.convert_columns(&[given])?.try_into_binary()?)
        }))
    }
}
