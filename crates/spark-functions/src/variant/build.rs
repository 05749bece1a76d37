//! Makes variants of SQL's values.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::*;
use chrono::DateTime;
use datafusion_common::{Result, exec_datafusion_err, exec_err, plan_err};
use itertools::Itertools;
use parquet_variant::{
    ObjectFieldBuilder, Variant, VariantBuilderExt, VariantDecimal4, VariantDecimal8, VariantDecimal16,
};
use weir_delta::is_variant;

use super::column::{Variants, nodes_of};
use super::node::{Content, Node};
use crate::collections::types::{element_of, key_and_value_of, sql_name};

pub(crate) fn check_keys<'a>(keys: impl Iterator<Item = &'a str>) -> Result<()> {
    keys.duplicates().next().map_or(Ok(()), |key| exec_err!("an object has the key '{key:.100}' twice"))
}

pub(crate) fn integer(value: i64) -> Variant<'static, 'static> {
    let narrow = i8::try_from(value).map(Variant::Int8).or(i16::try_from(value).map(Variant::Int16));
    narrow.or(i32::try_from(value).map(Variant::Int32)).unwrap_or(Variant::Int64(value))
}

pub(crate) fn decimal(units: i128, scale: u8) -> Result<Variant<'static, 'static>> {
    let digits = (units.unsigned_abs().checked_ilog10().unwrap_or(0) + 1).max(scale.into());
    Ok(match digits {
        ..=9 => VariantDecimal4::try_new(units as i32, scale)?.into(),
        10..=18 => VariantDecimal8::try_new(units as i64, scale)?.into(),
        _ => VariantDecimal16::try_new(units, scale)?.into(),
    })
}

/// Refuses a type that no variant holds. A cast takes no objects, since it could not keep a struct's order.
pub(crate) fn check_source(kind: &DataType, takes_objects: bool) -> Result<()> {
    use DataType::*;
    match kind {
        _ if is_variant(kind) => Ok(()),
        _ if let Some(element) = element_of(kind) => check_source(element, takes_objects),
        Struct(_) | Map(..) if !takes_objects => {
            plan_err!("{} cannot be cast to VARIANT; use to_variant_object", sql_name(kind))
        }
        Struct(fields) => fields.iter().try_for_each(|it| check_source(it.data_type(), true)),
        _ if let Some((key, value)) =
            key_and_value_of(kind).filter(|it| it.0.is_string() || it.0.is_null()) =>
        {
            check_source(key, true).and(check_source(value, true))
        }
        Null | Boolean | Date32 | Timestamp(..) => Ok(()),
        _ if kind.is_numeric() || kind.is_string() || kind.is_binary() => Ok(()),
        _ => plan_err!("a VARIANT cannot hold {}", sql_name(kind)),
    }
}

pub(crate) fn of_values(values: &ArrayRef, takes_objects: bool) -> Result<ArrayRef> {
    check_source(values.data_type(), takes_objects)?;
    let (mut column, nulls) = (Variants::new(), values.logical_nulls());
    for row in 0..values.len() {
        match nulls.as_ref().is_some_and(|it| it.is_null(row)) {
            true => column.push(None)?,
            false => column.push_built(|out| append_cell(values, row, out))?,
        }
    }
    column.finish()
}

fn append_cell(values: &dyn Array, row: usize, out: &mut impl VariantBuilderExt) -> Result<()> {
    match values.data_type() {
        kind if kind.is_null() || values.is_null(row) => out.append_value(Variant::Null),
        kind if is_variant(kind) => {
            nodes_of(&values.slice(row, 1)).into_iter().flatten().try_for_each(|it| append_node(it, out))?
        }
        DataType::List(_) => {
            let (elements, mut list) = (values.as_list::<i32>().value(row), out.try_new_list()?);
            (0..elements.len()).try_for_each(|at| append_cell(&elements, at, &mut list))?;
            list.finish();
        }
        DataType::Struct(fields) => {
            let cells = fields
                .iter()
                .zip(values.as_struct().columns())
                .map(|(field, it)| (field.name().as_str(), it, row));
            append_object(&cells.collect_vec(), out)?
        }
        DataType::Map(..) => {
            let entries = values.as_map().value(row);
            let keys = arrow::compute::cast(entries.column(0), &DataType::Utf8)?;
            let cells = keys
                .as_string::<i32>()
                .iter()
                .flatten()
                .enumerate()
                .map(|(at, key)| (key, entries.column(1), at));
            append_object(&cells.collect_vec(), out)?
        }
        _ => out.append_value(scalar_at(values, row)?),
    }
    Ok(())
}

/// Each member is a key, and the column and the row of its value.
fn append_object(members: &[(&str, &ArrayRef, usize)], out: &mut impl VariantBuilderExt) -> Result<()> {
    check_keys(members.iter().map(|it| it.0))?;
    let mut object = out.try_new_object()?;
    for (key, values, row) in members {
        append_cell(values, *row, &mut ObjectFieldBuilder::new(key, &mut object))?;
    }
    object.finish();
    Ok(())
}

pub(super) fn append_node(node: Node, out: &mut impl VariantBuilderExt) -> Result<()> {
    match node.content()? {
        Content::Scalar(value) => out.append_value(value),
        Content::Array(items) => {
            let mut list = out.try_new_list()?;
            items.values()?.into_iter().try_for_each(|item| append_node(item, &mut list))?;
            list.finish();
        }
        Content::Object(members) => {
            let mut object = out.try_new_object()?;
            for (key, value) in members.entries()? {
                append_node(value, &mut ObjectFieldBuilder::new(key, &mut object))?;
            }
            object.finish();
        }
    }
    Ok(())
}

/// A value that is neither null nor nested.
pub(super) fn scalar_at(values: &dyn Array, row: usize) -> Result<Variant<'static, '_>> {
    use DataType::*;
    let unfit = || {
        exec_datafusion_err!("a VARIANT cannot hold this value of the type {}", sql_name(values.data_type()))
    };
    let moment = |unit: &TimeUnit| match unit {
        TimeUnit::Second => {
            DateTime::from_timestamp_secs(values.as_primitive::<TimestampSecondType>().value(row))
        }
        TimeUnit::Millisecond => {
            DateTime::from_timestamp_millis(values.as_primitive::<TimestampMillisecondType>().value(row))
        }
        TimeUnit::Microsecond => {
            DateTime::from_timestamp_micros(values.as_primitive::<TimestampMicrosecondType>().value(row))
        }
        TimeUnit::Nanosecond => {
            Some(DateTime::from_timestamp_nanos(values.as_primitive::<TimestampNanosecondType>().value(row)))
        }
    };
    Ok(match values.data_type() {
        Boolean => values.as_boolean().value(row).into(),
        Int8 => values.as_primitive::<Int8Type>().value(row).into(),
        Int16 => integer(values.as_primitive::<Int16Type>().value(row).into()),
        Int32 => integer(values.as_primitive::<Int32Type>().value(row).into()),
        Int64 => integer(values.as_primitive::<Int64Type>().value(row)),
        UInt32 => integer(values.as_primitive::<UInt32Type>().value(row).into()),
        UInt64 => integer(values.as_primitive::<UInt64Type>().value(row).try_into().map_err(|_| unfit())?),
        Float32 => values.as_primitive::<Float32Type>().value(row).into(),
        Float64 => values.as_primitive::<Float64Type>().value(row).into(),
        Decimal128(_, scale @ 0..) => {
            decimal(values.as_primitive::<Decimal128Type>().value(row), *scale as u8)?
        }
        Utf8 => values.as_string::<i32>().value(row).into(),
        LargeUtf8 => values.as_string::<i64>().value(row).into(),
        Utf8View => values.as_string_view().value(row).into(),
        Binary => Variant::Binary(values.as_binary::<i32>().value(row)),
        LargeBinary => Variant::Binary(values.as_binary::<i64>().value(row)),
        BinaryView => Variant::Binary(values.as_binary_view().value(row)),
        FixedSizeBinary(16) => Variant::Uuid(
            parquet_variant::Uuid::from_slice(values.as_fixed_size_binary().value(row))
                .map_err(|_| unfit())?,
        ),
        Date32 => Variant::Date(values.as_primitive::<Date32Type>().value_as_date(row).ok_or_else(unfit)?),
        Time64(TimeUnit::Microsecond) => Variant::Time(
            values.as_primitive::<Time64MicrosecondType>().value_as_time(row).ok_or_else(unfit)?,
        ),
        Timestamp(unit, zone) => {
            let moment = moment(unit).ok_or_else(unfit)?;
            match (moment.timestamp_subsec_nanos() % 1000, zone) {
                (0, Some(_)) => Variant::TimestampMicros(moment),
                (0, None) => Variant::TimestampNtzMicros(moment.naive_utc()),
                (_, Some(_)) => Variant::TimestampNanos(moment),
                (_, None) => Variant::TimestampNtzNanos(moment.naive_utc()),
            }
        }
        _ => return Err(unfit()),
    })
}
