//! Functions that only plans call. Workers know them by name, and SQL does not.

mod packing;
mod shortcuts;
mod windows;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use weir_spark_functions::narrow_decimal;

pub use self::packing::{pack, unpack};
pub use self::shortcuts::{contains_in_order, to_decimal};
pub use self::windows::sendable_window;
pub(crate) use self::windows::{name_of, window_functions};

pub(crate) fn scalar_functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let decimals =
        [Operator::Plus, Operator::Minus, Operator::Multiply].into_iter().filter_map(narrow_decimal);
    [interruptible(), pack(), unpack(), contains_in_order(), to_decimal()].into_iter().chain(decimals)
}

/// Returns a join's condition as it is. A join yields only with a batch, so one whose condition rejects every
/// pair could be neither cancelled nor got past without it.
pub fn interruptible() -> Arc<ScalarUDF> {
    Arc::new(Interruptible(Signature::any(1, Volatility::Volatile)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Interruptible(Signature);

impl ScalarUDFImpl for Interruptible {
    fn name(&self) -> &str {
        "interruptible"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(given[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        crate::scope::check_in().map(|()| call.args.swap_remove(0))
    }
}
