//! Casts variants to SQL's types. A scalar is cast as a value of its own type would be.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray, StructArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType::{self, *};
use datafusion_common::{Result, ScalarValue, exec_err, plan_err};
use parquet_variant::Variant;
use weir_delta::{Zone, is_variant};

use super::column::Variants;
use super::node::{Content, Members, Node};
use super::text::{decimal_of, integer_of, json_text, spelled};
use crate::collections::lists::Lists;
use crate::collections::types::{element_of, key_and_value_of, sql_name};

pub(crate) struct Casting<'a> {
    pub(crate) zone: Zone,
    pub(crate) is_strict: bool,
    /// SQL's `try_cast`.
    pub(crate) try_cast: &'a dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
}

pub(crate) fn check_target(kind: &DataType) -> Result<()> {
    match kind {
        _ if is_variant(kind) => Ok(()),
        _ if let Some(element) = element_of(kind) => check_target(element),
        _ if let Some((_, value)) = key_and_value_of(kind).filter(|it| it.0.is_string()) => {
            check_target(value)
        }
        Struct(fields) => fields.iter().try_for_each(|it| check_target(it.data_type())),
        Boolean | Date32 | Timestamp(..) => Ok(()),
        _ if kind.is_numeric() || kind.is_string() || kind.is_binary() => Ok(()),
        _ => plan_err!("a VARIANT cannot be cast to {}", sql_name(kind)),
    }
}

/// A variant's null is SQL's, for every type but `VARIANT`.
pub(crate) fn cast_nodes(nodes: &[Option<Node>], to: &DataType, casting: &Casting) -> Result<ArrayRef> {
    if is_variant(to) {
        return Variants::of(nodes);
    }
    let nodes: Vec<_> = nodes.iter().map(|node| node.filter(|it| !it.is_null())).collect();
    let values = if to.is_nested() { nested(&nodes, to, casting)? } else { scalars(&nodes, to, casting)? };
    let lost = nodes
        .iter()
        .enumerate()
        .find_map(|(row, node)| node.filter(|_| casting.is_strict && values.is_null(row)));
    match lost {
        Some(node) => exec_err!(
            "the value '{:.200}' cannot be cast to {}; try_cast and try_variant_get give null for it",
            json_text(node, casting.zone)?,
            sql_name(to).to_lowercase()
        ),
        None => Ok(values),
    }
}

fn nested(nodes: &[Option<Node>], to: &DataType, casting: &Casting) -> Result<ArrayRef> {
    let members = |node: &Option<_>| {
        Result::<Option<Members>>::Ok(match (node.map(Node::content).transpose()?, to) {
            (Some(Content::Array(items)), List(_)) => Some(items),
            (Some(Content::Object(members)), Struct(_) | Map(..)) => Some(members),
            _ => None,
        })
    };
    let rows: Vec<_> = nodes.iter().map(members).collect::<Result<_>>()?;
    let nulls = Some(rows.iter().map(Option::is_some).collect());
    if let Struct(fields) = to {
        let mut columns = Vec::new();
        for field in fields {
            let values = rows.iter().map(|row| row.as_ref().map_or(Ok(None), |it| it.get(field.name())));
            columns.push(cast_nodes(&values.collect::<Result<Vec<_>>>()?, field.data_type(), casting)?);
        }
        return Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows.len())?));
    }
    let (mut keys, mut values, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    for row in &rows {
        let before = values.len();
        match (row, to) {
            (Some(items), List(_)) => values.extend(items.values()?.into_iter().map(Some)),
            (Some(members), _) => {
                for (key, value) in members.entries()? {
                    keys.push(key);
                    values.push(Some(value));
                }
            }
            (None, _) => {}
        }
        lengths.push(values.len() - before);
    }
    let pair = key_and_value_of(to);
    let values = cast_nodes(&values, pair.map(|it| it.1).or(element_of(to)).unwrap_or(&Null), casting)?;
    let lists = Lists::new(lengths, values.clone(), nulls)?;
    match pair {
        Some((key, _)) => {
            lists.finish_map([arrow::compute::cast(&StringViewArray::from(keys), key)?, values], to)
        }
        None => lists.finish(to),
    }
}

/// The rows of each type are cast together.
fn scalars(nodes: &[Option<Node>], to: &DataType, casting: &Casting) -> Result<ArrayRef> {
    let (mut numbers, mut groups) = (HashMap::new(), Vec::<Vec<ScalarValue>>::new());
    let mut places = Vec::with_capacity(nodes.len());
    for node in nodes {
        let value = node.map(|it| sql_value(it, to, casting)).transpose()?.flatten();
        let Some(value) = value.filter(|it| is_castable(&it.data_type(), to)) else {
            places.push((0, 0));
            continue;
        };
        let number = *numbers.entry(value.data_type()).or_insert(groups.len());
        groups.resize_with(numbers.len(), Vec::new);
        places.push((number + 1, groups[number].len()));
        groups[number].push(value);
    }
    let mut arrays = vec![new_null_array(to, 1)];
    for group in groups {
        arrays.push((casting.try_cast)(&ScalarValue::iter_to_array(group)?, to)?);
    }
    Ok(interleave(&arrays.iter().map(|it| &**it).collect::<Vec<_>>(), &places)?)
}

/// What SQL has no type for can only become text.
fn sql_value(node: Node, to: &DataType, casting: &Casting) -> Result<Option<ScalarValue>> {
    let text = |text| ScalarValue::Utf8(Some(text));
    let Content::Scalar(value) = node.content()? else {
        return to.is_string().then(|| json_text(node, casting.zone).map(text)).transpose();
    };
    Ok(Some(match value {
        _ if let Some(number) = integer_of(&value) => number.into(),
        _ if let Some(own) = value.as_string() => text(own.into()),
        // Arrow's cast of a decimal to a float rounds twice.
        _ if decimal_of(&value).is_some() && to.is_floating() => text(spelled(&value, casting.zone).0),
        // A timestamp takes whole microseconds, and the rest is cut off.
        _ if let Some((units, scale @ 7..)) = decimal_of(&value).filter(|_| to.is_temporal()) => {
            ScalarValue::Decimal128(Some(units / 10i128.pow(scale as u32 - 6)), 38, 6)
        }
        _ if let Some((units, scale)) = decimal_of(&value) => {
            ScalarValue::Decimal128(Some(units), 38, scale as i8)
        }
        Variant::BooleanTrue | Variant::BooleanFalse => (value == Variant::BooleanTrue).into(),
        Variant::Float(number) => number.into(),
        Variant::Double(number) => number.into(),
        Variant::Binary(bytes) => ScalarValue::Binary(Some(bytes.into())),
        Variant::Date(day) => ScalarValue::Date32(Some(day.to_epoch_days())),
        Variant::TimestampMicros(it) => {
            ScalarValue::TimestampMicrosecond(Some(it.timestamp_micros()), Some("UTC".into()))
        }
        Variant::TimestampNtzMicros(it) => {
            ScalarValue::TimestampMicrosecond(Some(it.and_utc().timestamp_micros()), None)
        }
        _ if to.is_string() => text(spelled(&value, casting.zone).0),
        _ => return Ok(None),
    }))
}

/// Spark's rules in ANSI mode.
fn is_castable(from: &DataType, to: &DataType) -> bool {
    let is_number = |it: &DataType| it.is_numeric() || *it == Boolean;
    let is_instant = |it: &DataType| matches!(it, Timestamp(_, Some(_)));
    let both = |test: &dyn Fn(&DataType) -> bool| test(from) && test(to);
    from.is_string()
        || to.is_string()
        || both(&is_number)
        || both(&DataType::is_temporal)
        || both(&DataType::is_binary)
        || (from.is_numeric() && is_instant(to))
        || (is_instant(from) && to.is_numeric())
}
