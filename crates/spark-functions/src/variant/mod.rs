//! The type `VARIANT`: values in Parquet's variant encoding, with Spark's meaning.

mod build;
mod casts;
mod column;
mod functions;
mod node;
mod schema;
mod shredded;
mod text;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use datafusion_common::Result;
use weir_delta::{holds_variant, is_variant};

pub(crate) use self::build::{of_json, of_values};
pub(crate) use self::functions::all;
pub use self::shredded::unshredded;
pub(crate) use self::text::json_of;
use crate::cast::Caster;
use crate::collections::casts::{FieldMatch, cast_nested};

pub(crate) fn cast_variants(variants: &ArrayRef, to: &DataType, caster: &Caster) -> Result<ArrayRef> {
    casts::check_target(to)?;
    casts::cast_nodes(&column::nodes_of(variants), to, caster)
}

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
