//! The types of arrays and maps: their parts, their names, and the type that two of them widen to.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, TimeUnit};
use itertools::Itertools;
use weir_delta::is_variant;

pub(crate) fn list_of(element: DataType) -> DataType {
    DataType::new_list(element, true)
}

pub(crate) fn map_of(key: DataType, value: DataType) -> DataType {
    let (key, value) = (Field::new("key", key, false), Field::new("value", value, true));
    Field::new_map("", "entries", key, value, false, true).data_type().clone()
}

pub(crate) fn element_of(kind: &DataType) -> Option<&DataType> {
    match kind {
        List(element) | LargeList(element) | FixedSizeList(element, _) => Some(element.data_type()),
        _ => None,
    }
}

pub(crate) fn key_and_value_of(kind: &DataType) -> Option<(&DataType, &DataType)> {
    let Map(entry, _) = kind else { return None };
    let Struct(pair) = entry.data_type() else { return None };
    Some((pair.first()?.data_type(), pair.get(1)?.data_type()))
}

/// The type to cast the array `given` to, so that it has such elements. It is `given` where that will do.
pub(crate) fn with_element(given: &DataType, element: &DataType) -> DataType {
    match given {
        List(own) if own.data_type() == element => given.clone(),
        _ => list_of(element.clone()),
    }
}

/// As [`with_element`], for the keys of a map.
pub(crate) fn with_key(given: &DataType, key: &DataType) -> DataType {
    match key_and_value_of(given) {
        Some((own, value)) if own != key => map_of(key.clone(), value.clone()),
        _ => given.clone(),
    }
}

/// `kind` with each `TIMESTAMP` inside it in `zone`.
pub fn in_zone(kind: &DataType, zone: &str) -> DataType {
    match kind {
        Timestamp(unit, Some(_)) => Timestamp(*unit, Some(zone.into())),
        List(element) => list_of(in_zone(element.data_type(), zone)),
        Struct(fields) => Struct(
            fields.iter().map(|it| Field::new(it.name(), in_zone(it.data_type(), zone), true)).collect(),
        ),
        _ if let Some((key, value)) = key_and_value_of(kind) => {
            map_of(in_zone(key, zone), in_zone(value, zone))
        }
        _ => kind.clone(),
    }
}

/// Whether values can be compared, and so be sorted or be the keys of a map.
pub fn is_ordered(kind: &DataType) -> bool {
    match kind {
        Map(..) => false,
        _ if is_variant(kind) => false,
        Struct(fields) => fields.iter().all(|it| is_ordered(it.data_type())),
        _ => element_of(kind).is_none_or(is_ordered),
    }
}

/// The narrowest type that holds the values of both. Text goes only with text.
pub(crate) fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_string() && b.is_string() => Utf8View,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => Binary,
        _ if a.is_signed_integer() && b.is_signed_integer() => {
            if a.primitive_width() > b.primitive_width() { a } else { b }.clone()
        }
        _ if a.is_integer() && b.is_integer() => Int64,
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => Float64,
        _ if a.is_numeric() && b.is_numeric() => {
            let (a, b) = (digits_of(a)?, digits_of(b)?);
            let whole = a.0.max(b.0).min(38);
            let scale = a.1.max(b.1).min(38 - whole);
            Decimal128((whole + scale) as u8, scale)
        }
        (Timestamp(_, a), Timestamp(_, b)) => Timestamp(TimeUnit::Microsecond, a.clone().or(b.clone())),
        (Date32, moment @ Timestamp(..)) | (moment @ Timestamp(..), Date32) => moment.clone(),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b).map(|(a, b)| {
                a.name().eq_ignore_ascii_case(b.name()).then_some(())?;
                Some(Field::new(a.name(), wider(a.data_type(), b.data_type())?, true))
            });
            Struct(fields.collect::<Option<_>>()?)
        }
        (Map(..), Map(..)) => {
            let (a, b) = (key_and_value_of(a)?, key_and_value_of(b)?);
            map_of(wider(a.0, b.0)?, wider(a.1, b.1)?)
        }
        _ => list_of(wider(element_of(a)?, element_of(b)?)?),
    })
}

/// The type in which a value joins the elements of an array, or is compared with them.
pub(crate) fn with_value(element: &DataType, value: &DataType) -> Option<DataType> {
    match (element, value) {
        (Float32, other) | (other, Float32) if other.is_integer() => Some(Float32),
        _ => wider(element, value),
    }
}

pub fn widest<'a>(kinds: impl IntoIterator<Item = &'a DataType>) -> Option<DataType> {
    kinds.into_iter().try_fold(Null, |so_far, kind| wider(&so_far, kind))
}

/// Before the point, and after it.
fn digits_of(kind: &DataType) -> Option<(i8, i8)> {
    Some(match *kind {
        Decimal128(precision, scale) => ((precision as i8).saturating_sub(scale), scale),
        Int8 => (3, 0),
        Int16 => (5, 0),
        Int32 => (10, 0),
        _ if kind.is_integer() => (20, 0),
        _ => return None,
    })
}

/// Whether it is taken where an index or a count is wanted.
pub(crate) fn is_count(kind: &DataType) -> bool {
    kind.is_integer() || kind.is_null() || kind.is_string()
}

pub(crate) fn is_text(kind: &DataType) -> bool {
    kind.is_string() || kind.is_null()
}

/// In backticks, unless it is a plain word.
pub(crate) fn field_name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

/// The type as Spark writes it in a schema.
pub(crate) fn sql_name(kind: &DataType) -> String {
    match kind {
        Null => "VOID".into(),
        _ if is_variant(kind) => "VARIANT".into(),
        Struct(fields) => {
            let mut fields =
                fields.iter().map(|it| format!("{}: {}", field_name(it.name()), sql_name(it.data_type())));
            format!("STRUCT<{}>", fields.join(", "))
        }
        _ if let Some(element) = element_of(kind) => format!("ARRAY<{}>", sql_name(element)),
        _ if let Some((key, value)) = key_and_value_of(kind) => {
            format!("MAP<{}, {}>", sql_name(key), sql_name(value))
        }
        Interval(_) | Duration(_) => "INTERVAL".into(),
        _ => weir_delta::Column::new("", kind)
            .map_or(kind.to_string(), |it| it.kind.to_string())
            .to_uppercase(),
    }
}
