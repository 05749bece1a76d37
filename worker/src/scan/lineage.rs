//! The values of the hidden column `_metadata`.

use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use percent_encoding::percent_decode_str;
use weir_delta::{Add, Location};

pub(super) struct Lineage {
    url: String,
    size: i64,
    modified_millis: i64,
}

impl Lineage {
    pub(super) fn of(table: &Location, add: &Add) -> Result<Self> {
        Ok(Self {
            url: table.resolve(&add.path)?.into(),
            size: add.size as i64,
            modified_millis: add.modification_time,
        })
    }

    /// For the rows at `positions` of the file.
    pub(super) fn values(&self, kind: &DataType, positions: &UInt64Array) -> Result<ArrayRef> {
        let DataType::Struct(fields) = kind else { return internal_err!("_metadata is a struct") };
        let name = percent_decode_str(self.url.rsplit('/').next().unwrap_or_default()).decode_utf8_lossy();
        let column = |field: &FieldRef| {
            let value: ScalarValue = match field.name().as_str() {
                "row_index" => return Ok(cast(positions, field.data_type())?),
                "file_path" => self.url.as_str().into(),
                "file_name" => name.as_ref().into(),
                "file_block_start" => 0i64.into(),
                "file_modification_time" => self.modified_millis.saturating_mul(1000).into(),
                _ => self.size.into(),
            };
            value.cast_to(field.data_type())?.to_array_of_size(positions.len())
        };
        Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            fields.iter().map(column).collect::<Result<_>>()?,
            None,
        )?))
    }
}
