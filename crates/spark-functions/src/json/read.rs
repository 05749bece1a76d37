//! `from_json`: parses each text, then converts the values of one field at a time.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Fields};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion_common::{Result, exec_err, plan_err};
use weir_delta::is_variant;

use super::tree::{Json, NOT_FINITE, Syntax};
use crate::collections::lists::Lists;
use crate::collections::types::{element_of, key_and_value_of, sql_name};
use crate::records::{Formats, Options};

/// How well a value fits its type.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Fit {
    Whole,
    /// Some field inside is null because it did not fit.
    Partial,
    /// The value is null, and so is an array or a map that holds it.
    Not,
}

/// None stands for a value that is missing or null.
type Nodes<'a> = [Option<&'a Json<'a>>];

/// Refuses a schema that JSON cannot have.
pub(super) fn checked(kind: DataType) -> Result<DataType> {
    fn has_text_keys(kind: &DataType) -> bool {
        match (kind, key_and_value_of(kind)) {
            (DataType::Struct(fields), _) => fields.iter().all(|it| has_text_keys(it.data_type())),
            (_, Some((key, value))) => key.is_string() && has_text_keys(value),
            _ => element_of(kind).is_none_or(has_text_keys),
        }
    }
    if !kind.is_nested() || !has_text_keys(&kind) {
        let name = sql_name(&kind);
        return plan_err!(
            "the schema must be a struct, an array or a map, with only STRING keys, and is {name}"
        );
    }
    Ok(kind)
}

pub(super) fn from_json(texts: &StringViewArray, kind: &DataType, mut options: Options) -> Result<ArrayRef> {
    let (syntax, formats) = (Syntax::take_from(&mut options)?, Formats::take_from(&mut options)?);
    let (fails_fast, corrupt) = (options.fails_fast()?, options.corrupt_field(kind)?);
    options.finish()?;

    let wants_structs =
        element_of(kind).is_some_and(|it| matches!(it, DataType::Struct(_)) && !is_variant(it));
    let root = |text| match Json::parse(text, syntax) {
        Some(json) if is_variant(kind) => json,
        // No variant takes it.
        None if is_variant(kind) => Json::Float(""),
        Some(one @ Json::Object(_)) if wants_structs => Json::Array(vec![one]),
        Some(json @ (Json::Object(_) | Json::Array(_))) => json,
        // It fits none of the types that a root can have.
        _ => Json::Boolean(false),
    };
    let is_blank = |text: &str| text.trim_start_matches([' ', '\t', '\n', '\r']).is_empty();
    let roots: Vec<_> = texts.iter().map(|text| text.filter(|it| !is_blank(it)).map(root)).collect();
    let (values, fits) = column(&roots.iter().map(Option::as_ref).collect::<Vec<_>>(), kind, &formats)?;
    if fails_fast && let Some(row) = fits.iter().position(|it| *it != Fit::Whole) {
        return exec_err!("'{:.200}' is not JSON of the type {}", texts.value(row), sql_name(kind));
    }
    let Some(structs) = values.as_struct_opt().filter(|_| !is_variant(kind)) else { return Ok(values) };
    // A malformed record is a struct of nulls.
    let (fields, mut columns, _) = structs.clone().into_parts();
    if let Some(at) = corrupt {
        let malformed = texts.iter().zip(fits).map(|(text, fit)| text.filter(|_| fit != Fit::Whole));
        columns[at] = Arc::new(malformed.collect::<StringViewArray>());
    }
    let nulls = roots.iter().map(Option::is_some).collect();
    Ok(Arc::new(StructArray::try_new_with_length(fields, columns, Some(nulls), texts.len())?))
}

fn column(nodes: &Nodes, kind: &DataType, formats: &Formats) -> Result<(ArrayRef, Vec<Fit>)> {
    let (values, mut fits) = match kind {
        _ if is_variant(kind) => (super::variants::of_json(nodes, false)?, vec![Fit::Whole; nodes.len()]),
        DataType::Struct(fields) => structs(nodes, fields, formats)?,
        _ if kind.is_nested() => lists(nodes, kind, formats)?,
        _ => (plain(nodes, kind, formats)?, vec![Fit::Whole; nodes.len()]),
    };
    for (row, node) in nodes.iter().enumerate() {
        if node.is_some() && values.is_null(row) {
            fits[row] = Fit::Not;
        }
    }
    Ok((values, fits))
}

fn structs(nodes: &Nodes, fields: &Fields, formats: &Formats) -> Result<(ArrayRef, Vec<Fit>)> {
    let objects: Vec<_> =
        nodes.iter().map(|it| if let Some(Json::Object(all)) = it { Some(all) } else { None }).collect();
    let (mut columns, mut fits) = (Vec::new(), vec![Fit::Whole; nodes.len()]);
    for field in fields {
        let read = |members: Vec<_>| column(&members, field.data_type(), formats);
        let named = |row: usize| {
            objects[row]
                .into_iter()
                .flatten()
                .filter(|it| it.0 == *field.name())
                .map(|it| it.1.present(field.data_type()))
        };
        let (mut values, own) = read((0..nodes.len()).map(|row| named(row).next_back()?).collect())?;
        // Of a key that comes twice, the last value that fits counts.
        if (0..nodes.len()).any(|row| own[row] == Fit::Not && named(row).nth(1).is_some()) {
            let fitting = |row| named(row).rfind(|it| read(vec![*it]).is_ok_and(|it| it.1 != [Fit::Not]))?;
            values = read((0..nodes.len()).map(fitting).collect())?.0;
        }
        for (fit, own) in fits.iter_mut().zip(own) {
            *fit = own.min(Fit::Partial).max(*fit);
        }
        columns.push(values);
    }
    let nulls = objects.iter().map(Option::is_some).collect();
    Ok((Arc::new(StructArray::try_new_with_length(fields.clone(), columns, Some(nulls), nodes.len())?), fits))
}

/// Arrays or maps.
fn lists(nodes: &Nodes, kind: &DataType, formats: &Formats) -> Result<(ArrayRef, Vec<Fit>)> {
    let value_type = key_and_value_of(kind).map(|it| it.1);
    let inner_type = value_type.or(element_of(kind)).unwrap_or(&DataType::Null);
    let (mut keys, mut children, mut lengths, mut validity) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for node in nodes {
        let before = children.len();
        validity.push(match node {
            Some(Json::Array(items)) if value_type.is_none() => {
                children.extend(items.iter().map(|it| it.present(inner_type)));
                true
            }
            Some(Json::Object(members)) if value_type.is_some() => {
                keys.extend(members.iter().map(|it| &*it.0));
                children.extend(members.iter().map(|it| it.1.present(inner_type)));
                true
            }
            _ => false,
        });
        lengths.push(children.len() - before);
    }
    let (values, inner) = column(&children, inner_type, formats)?;
    let all = Lists::new(lengths, values.clone(), Some(validity.into()))?;
    let worst = all.spans().map(|span| inner[span.unwrap_or_default()].iter().max().copied());
    let fits: Vec<_> = worst.map(|it| it.unwrap_or(Fit::Whole)).collect();
    let nulls = NullBuffer::union(all.nulls.as_ref(), Some(&fits.iter().map(|it| *it != Fit::Not).collect()));
    let whole = match value_type {
        Some(_) => all.finish_map([Arc::new(StringViewArray::from(keys)), values], kind)?,
        None => all.finish(kind)?,
    };
    Ok((Lists::of_rows(&whole, nulls)?.finish(kind)?, fits))
}

fn plain(nodes: &Nodes, kind: &DataType, formats: &Formats) -> Result<ArrayRef> {
    let strings = nodes.iter().map(|it| if let Some(Json::Text(text)) = it { Some(&**text) } else { None });
    Ok(match kind {
        DataType::Utf8View => {
            Arc::new(nodes.iter().map(|it| it.map(Json::text)).collect::<StringViewArray>())
        }
        DataType::Boolean => {
            let truths =
                nodes.iter().map(|it| if let Some(Json::Boolean(truth)) = it { Some(*truth) } else { None });
            Arc::new(truths.collect::<BooleanArray>())
        }
        DataType::Binary => {
            Arc::new(strings.map(|it| BASE64_STANDARD.decode(it?).ok()).collect::<BinaryArray>())
        }
        DataType::Timestamp(_, zone @ Some(_)) => {
            let from_seconds = nodes.iter().map(|it| match it {
                Some(Json::Integer(seconds)) => seconds.parse::<i64>().ok()?.checked_mul(1_000_000),
                _ => None,
            });
            let counted = from_seconds.collect::<TimestampMicrosecondArray>().with_timezone_opt(zone.clone());
            zip(&arrow::compute::is_not_null(&counted)?, &counted, &formats.read(strings, kind)?)?
        }
        // Spark takes a byte as signed or unsigned.
        DataType::Int8 => {
            let bytes = nodes.iter().map(|it| match it {
                Some(Json::Integer(digits)) => {
                    digits.parse().ok().or(digits.parse().ok().map(u8::cast_signed))
                }
                _ => None,
            });
            Arc::new(bytes.collect::<Int8Array>())
        }
        _ if kind.is_numeric() => {
            let digits = nodes.iter().map(|&node| match node? {
                Json::Integer(digits) => Some(*digits),
                Json::Float(digits) if !kind.is_integer() => Some(*digits),
                Json::Text(text)
                    if kind.is_decimal() || (kind.is_floating() && NOT_FINITE.contains(&&**text)) =>
                {
                    Some(&**text)
                }
                _ => None,
            });
            formats.read(digits, kind)?
        }
        _ => formats.read(strings, kind)?,
    })
}
