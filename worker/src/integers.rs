//! Keys that are whole numbers, which Weir's joins and groupings use as positions instead of hashing them.

use std::borrow::Cow;

use arrow::array::Array;
use arrow::datatypes::DataType;
use datafusion::common::{Result, internal_err};
use weir_filter::KeyColumn;

pub(crate) fn is_integer_key(kind: &DataType) -> bool {
    kind.is_signed_integer() || *kind == DataType::Date32
}

/// With arbitrary ones in place of nulls.
pub(crate) fn integers(keys: &dyn Array) -> Result<Cow<'_, [i64]>> {
    match KeyColumn::of(keys) {
        Some(KeyColumn::Integers(values)) if is_integer_key(keys.data_type()) => Ok(values),
        _ => internal_err!("a key of type {} is no integer", keys.data_type()),
    }
}
