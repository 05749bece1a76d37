//! `to_json`. Each column inside the value is made text first, and the rows are put together from those.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion_common::{Result, not_impl_err};
use itertools::Itertools;

use super::tree::NOT_FINITE;
use crate::collections::lists::Lists;
use crate::collections::types::sql_name;
use crate::json_text::{separate, write_name, write_string};
use crate::records::{Formats, Options};

pub(super) fn to_json(values: &ArrayRef, mut options: Options) -> Result<StringViewArray> {
    let formats = Formats::take_from(&mut options)?;
    let skips_nulls = options.flag("ignoreNullFields", true)?;
    options.finish()?;
    json_texts(values, &formats, skips_nulls)
}

pub(crate) fn json_texts(values: &ArrayRef, formats: &Formats, skips_nulls: bool) -> Result<StringViewArray> {
    let (encoder, mut texts, mut text) =
        (Encoder::new(values, formats)?, StringViewBuilder::new(), String::new());
    for row in 0..values.len() {
        text.clear();
        encoder.write(row, skips_nulls, &mut text);
        if encoder.is_null(row) { texts.append_null() } else { texts.try_append_value(&text)? }
    }
    Ok(texts.finish())
}

struct Encoder {
    nulls: Option<NullBuffer>,
    shape: Shape,
}

enum Shape {
    /// Numbers and booleans.
    Bare(StringViewArray),
    Quoted(StringViewArray),
    Json(StringViewArray),
    Array(Lists, Box<Encoder>),
    Map(Lists, StringViewArray, Box<Encoder>),
    Struct(Vec<(String, Encoder)>),
}

impl Encoder {
    fn new(values: &ArrayRef, formats: &Formats) -> Result<Self> {
        let shape = match values.data_type() {
            kind if weir_delta::is_variant(kind) => {
                Shape::Json(crate::variant::json_of(values, formats.zone)?)
            }
            DataType::Struct(fields) => {
                let columns = fields.iter().zip(values.as_struct().columns());
                let encoders = columns.map(|(field, it)| Ok((field.name().clone(), Self::new(it, formats)?)));
                Shape::Struct(encoders.collect::<Result<_>>()?)
            }
            DataType::List(_) => {
                let lists = Lists::of(values)?;
                let elements = Self::new(&lists.values, formats)?;
                Shape::Array(lists, elements.into())
            }
            DataType::Map(..) => {
                let maps = Lists::of(values)?;
                let [keys, values] = maps.pair()?;
                Shape::Map(maps, key_texts(&keys, formats)?, Self::new(&values, formats)?.into())
            }
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
                let bytes = cast(values, &DataType::BinaryView)?;
                Shape::Quoted(
                    bytes.as_binary_view().iter().map(|it| Some(BASE64_STANDARD.encode(it?))).collect(),
                )
            }
            kind if kind.is_numeric() || *kind == DataType::Boolean => Shape::Bare(formats.write(values)?),
            _ => Shape::Quoted(formats.write(values)?),
        };
        Ok(Self { nulls: values.logical_nulls(), shape })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|it| it.is_null(row))
    }

    fn write(&self, row: usize, skips_nulls: bool, out: &mut String) {
        match &self.shape {
            _ if self.is_null(row) => out.push_str("null"),
            Shape::Bare(texts) if !NOT_FINITE.contains(&texts.value(row)) => out.push_str(texts.value(row)),
            Shape::Bare(texts) | Shape::Quoted(texts) => write_string(texts.value(row), out),
            Shape::Json(texts) => out.push_str(texts.value(row)),
            Shape::Array(lists, elements) => {
                out.push('[');
                for at in lists.span(row).unwrap_or_default() {
                    separate(out);
                    elements.write(at, skips_nulls, out);
                }
                out.push(']');
            }
            Shape::Map(maps, keys, values) => {
                out.push('{');
                for at in maps.span(row).unwrap_or_default() {
                    write_name(keys.value(at), out);
                    values.write(at, skips_nulls, out);
                }
                out.push('}');
            }
            Shape::Struct(fields) => {
                out.push('{');
                for (name, values) in fields.iter().filter(|it| !(skips_nulls && it.1.is_null(row))) {
                    write_name(name, out);
                    values.write(row, skips_nulls, out);
                }
                out.push('}');
            }
        }
    }
}

/// Spark writes a key as it holds it in memory, so a date is its count of days.
fn key_texts(keys: &ArrayRef, formats: &Formats) -> Result<StringViewArray> {
    match keys.data_type() {
        DataType::Date32 | DataType::Timestamp(..) => formats.write(&cast(keys, &DataType::Int64)?),
        DataType::Struct(_) => {
            let fields: Vec<_> =
                keys.as_struct().columns().iter().map(|it| key_texts(it, formats)).try_collect()?;
            let parts =
                |row| fields.iter().map(move |it| if it.is_null(row) { "null" } else { it.value(row) });
            Ok((0..keys.len())
                .map(|row| keys.is_valid(row).then(|| format!("[{}]", parts(row).join(","))))
                .collect())
        }
        kind if kind.is_nested() => not_impl_err!("a key of the type {}", sql_name(kind)),
        _ => formats.write(keys),
    }
}
