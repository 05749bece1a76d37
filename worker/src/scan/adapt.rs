//! Turns a column as some file stores it into the column that the table has today.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::kernels::numeric::add;
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif, take};
use arrow::datatypes::*;
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_err};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use weir_delta::{Column, ColumnMapping, Nested, Type, Zone};
use weir_spark_functions::{cast_values, unshredded, with_canonical_nans};

/// The position of `column` among a file's `fields`.
pub(super) fn locate(fields: &Fields, column: &Column, mapping: ColumnMapping) -> Result<Option<usize>> {
    let id_of = |field: &FieldRef| field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse::<i64>().ok();
    if mapping == ColumnMapping::Id && column.id().is_some() {
        if fields.iter().all(|field| id_of(field).is_none()) {
            return exec_err!("the table maps columns by id, but the file has no field ids");
        }
        return Ok(fields.iter().position(|field| id_of(field) == column.id()));
    }
    let name = column.physical_name(mapping);
    let in_any_case = || fields.iter().position(|field| field.name().to_lowercase() == name.to_lowercase());
    Ok(fields.iter().position(|field| field.name() == name).or_else(in_any_case))
}

/// `wanted` is the Arrow form of `kind`. A plain file may hold any type that casts to it, in the `zone` that is
/// given for such a file.
pub(super) fn adapt_column(
    array: &ArrayRef,
    kind: &Type,
    wanted: &DataType,
    mapping: ColumnMapping,
    zone: Option<Zone>,
) -> Result<ArrayRef> {
    let unfit = || exec_err!("the file holds {} where the table has {kind}", array.data_type());
    Ok(match (kind.nested(), wanted) {
        _ if array.data_type().is_null() => new_null_array(wanted, array.len()),
        (None, _) if weir_delta::is_variant(array.data_type()) && kind.is("variant") => array.clone(),
        (None, _) if let Some(stored) = array.as_struct_opt().filter(|_| kind.is("variant")) => {
            unshredded(stored)?
        }
        (None, _) if array.data_type().is_nested() || wanted.is_nested() => return unfit(),
        (None, _) if let Some(zone) = zone.filter(|_| !is_stored_as(array.data_type(), kind)) => {
            let is_number = |it: &DataType| it.is_numeric() || *it == DataType::Boolean;
            let given = array.data_type();
            if (is_number(given) && wanted.is_temporal()) || (given.is_temporal() && is_number(wanted)) {
                return unfit();
            }
            kind.padded(&cast_whole(array, wanted, zone)?)?
        }
        (None, _) => kind.padded(&adapt_values(array, wanted)?)?,
        (Some(Nested::Struct { fields }), DataType::Struct(wanted)) => {
            let Some(array) = array.as_struct_opt() else { return unfit() };
            let child =
                |(column, wanted): (&Column, &FieldRef)| match locate(array.fields(), column, mapping)? {
                    Some(at) if !array.column(at).data_type().is_null() => {
                        // Arrow allows anything beneath a null struct, and such a value could fail a cast or
                        // pass a predicate.
                        let values = match array.null_count() {
                            0 => array.column(at).clone(),
                            _ => nullif(array.column(at), &is_null(array)?)?,
                        };
                        adapt_column(&values, &column.kind, wanted.data_type(), mapping, zone)
                    }
                    _ => Ok(new_null_array(wanted.data_type(), array.len())),
                };
            let children = fields.iter().zip(wanted).map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                wanted.clone(),
                children,
                array.nulls().cloned(),
                array.len(),
            )?)
        }
        (Some(Nested::Array { element_type, .. }), DataType::List(element)) => {
            let Some(list) = array.as_list_opt::<i32>() else { return unfit() };
            let values = adapt_column(list.values(), element_type, element.data_type(), mapping, zone)?;
            Arc::new(ListArray::try_new(
                element.clone(),
                list.offsets().clone(),
                values,
                list.nulls().cloned(),
            )?)
        }
        (Some(Nested::Map { key_type, value_type, .. }), DataType::Map(entry, _)) => {
            let (Some(map), DataType::Struct(pair)) = (array.as_map_opt(), entry.data_type()) else {
                return unfit();
            };
            let keys = adapt_column(map.keys(), key_type, pair[0].data_type(), mapping, zone)?;
            let values = adapt_column(map.values(), value_type, pair[1].data_type(), mapping, zone)?;
            let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                false,
            )?)
        }
        _ => return unfit(),
    })
}

/// Whether values of the type `stored` are values of `kind` as they are, and so keep their order.
pub(super) fn is_stored_as(stored: &DataType, kind: &Type) -> bool {
    Column::new("", stored).is_ok_and(|it| it.kind == kind.without_lengths() || it.kind.widens_to(kind))
}

/// A cast that neither cuts off a fraction nor rounds an integer.
fn cast_whole(array: &ArrayRef, wanted: &DataType, zone: Zone) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Interval(_) => {
            return exec_err!("Parquet's intervals cannot be read whole; leave the column out");
        }
        DataType::FixedSizeBinary(16) if wanted.is_string() => {
            let texts = array
                .as_fixed_size_binary()
                .iter()
                .map(|it| Some(uuid::Uuid::from_slice(it?).ok()?.to_string()));
            return Ok(arrow::compute::cast(&texts.collect::<StringArray>(), wanted)?);
        }
        _ => {}
    }
    let (given, values) = (array.data_type(), cast_values(array, wanted, zone)?);
    if given.is_numeric() && (wanted.is_integer() || (given.is_integer() && *wanted == DataType::Float64)) {
        let (back, zero) =
            (arrow::compute::cast(&values, given)?, arrow::compute::cast(&Int8Array::from(vec![0]), given)?);
        // Adding zero makes one of the two zeros of a float.
        let differs = distinct(
            &back,
            &add(array, &Scalar::new(zero)).and_then(|it| arrow::compute::cast(&it, given))?,
        )?;
        if let Some(row) = differs.values().set_indices().next() {
            let kind = Column::new("", wanted)?.kind.to_string().to_uppercase();
            return exec_err!("the value {} is no {kind}", array_value_to_string(array, row)?);
        }
    }
    Ok(with_canonical_nans(values))
}

pub(super) fn adapt_values(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let cast =
        |kind: &DataType| cast_with_options(array, kind, &CastOptions { safe: false, ..Default::default() });
    Ok(match (array.data_type(), wanted) {
        (_, DataType::Null) => new_null_array(wanted, array.len()),
        (DataType::Timestamp(_, stored), DataType::Timestamp(unit, zone)) => {
            // The stored count is the value, whatever zone the file claims.
            let counts = cast(&DataType::Timestamp(*unit, stored.clone()))?;
            Arc::new(
                counts.as_primitive::<TimestampMicrosecondType>().clone().with_timezone_opt(zone.clone()),
            )
        }
        _ => with_canonical_nans(cast(wanted)?),
    })
}

/// `value`, an array of one row, `rows` times over.
pub(super) fn repeat(value: &dyn Array, rows: usize) -> Result<ArrayRef> {
    Ok(take(value, &UInt32Array::from_value(0, rows), None)?)
}
