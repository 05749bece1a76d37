//! Zone maps: the bounds of columns in each of a list of files, row groups or pages.

use arrow::array::{Array, ArrayRef, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::Equality;
use crate::schema::ColumnPath;

/// What is known of one column in each of a list of zones. Null means unknown.
#[derive(Clone, Debug)]
pub struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
    /// False where the zone holds nothing but nulls.
    pub has_value: BooleanBuffer,
}

impl Bounds {
    pub fn has_null(&self) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.nulls.len(), |at| self.nulls.is_null(at) || self.nulls.value(at) > 0)
    }
}

/// A list of zones: files, row groups or pages.
pub trait ZoneMaps {
    fn count(&self) -> usize;
    fn bounds(&self, path: &ColumnPath) -> Option<Bounds>;
    /// The zones that may hold one of the values, if more is known of that than bounds.
    fn may_hold(&self, _equality: &Equality) -> Option<BooleanBuffer> {
        None
    }

    /// The column's value in each zone, if it has just one.
    fn constant(&self, _column: usize) -> Option<ArrayRef> {
        None
    }
}

/// The rank of each of some bounds. Nulls come first.
pub fn ranks(values: &dyn Array, descending: bool) -> Result<Vec<u32>, arrow::error::ArrowError> {
    let kind = if values.data_type().is_string() { &DataType::LargeUtf8 } else { values.data_type() };
    arrow::compute::rank(
        &cast(values, kind)?,
        Some(arrow::compute::SortOptions { descending, nulls_first: true }),
    )
}
