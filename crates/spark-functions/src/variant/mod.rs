//! The type `VARIANT`: values in Parquet's variant encoding, with Spark's meaning.

mod build;
mod casts;
mod column;
mod node;
mod schema;
mod shredded;
mod text;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use datafusion_common::Result;
use weir_delta::{holds_variant, is_variant};

pub(crate) use self::build::{check_keys, check_source, decimal, integer, of_values};
pub(crate) use self::casts::{Casting, cast_nodes, check_target};
pub(crate) use self::column::{Variants, nodes_of};
pub(crate) use self::node::{Content, Node};
pub(crate) use self::schema::Schema;
pub use self::shredded::unshredded;
pub(crate) use self::text::json_of;
use crate::collections::casts::{FieldMatch, cast_nested};

/// `values` in the type that clients get. A variant becomes JSON, with its timestamps in `zone`.
pub fn for_client(values: &ArrayRef, to: &DataType, zone: &str) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..Default::default() };
    let plain = |values: &ArrayRef, to: &DataType| {
        Ok(match is_variant(values.data_type()) {
            true => cast_with_options(&json_of(values, zone.parse()?)?, to, &strict)?,
            false => cast_with_options(values, to, &strict)?,
        })
    };
    if holds_variant(values.data_type()) {
        cast_nested(values, to, FieldMatch::ByPosition, &plain)
    } else {
        plain(values, to)
    }
}
