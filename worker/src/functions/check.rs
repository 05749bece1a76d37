//! Functions that fail a statement when a row breaks a rule.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::ScalarUDF;

use super::{arrays, function};

/// `weir_ensure(holds, message, values..)` is true, or fails with the message and the values of the
/// first row for which `holds` is false or null.
pub fn ensure() -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| {
        let types = [DataType::Boolean, DataType::Utf8].into_iter().chain(given.get(2..)?.iter().cloned());
        Some((types.collect(), DataType::Boolean))
    };
    function("weir_ensure", typing, |call| {
        let holds = call.args[0].to_array(call.number_rows)?;
        let Some(row) = holds.as_boolean().iter().position(|holds| holds != Some(true)) else {
            return Ok((Arc::new(BooleanArray::from(vec![true; holds.len()])) as ArrayRef).into());
        };
        let options = FormatOptions::new().with_null("NULL");
        let show = |values: &ArrayRef| Ok(ArrayFormatter::try_new(values, &options)?.value(row).to_string());
        let shown = arrays(&call)?[1..].iter().map(show).collect::<Result<Vec<_>>>()?;
        exec_err!("{}{}", shown[0], shown[1..].join(", "))
    })
}

/// `weir_narrow(value, example)` casts a nested value to the type of `example`. Struct fields match
/// by name, in any case, if all of them do, and otherwise by position.
pub fn narrow() -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| matches!(given, [_, _]).then(|| (given.to_vec(), given[1].clone()));
    function("weir_narrow", typing, |call| {
        Ok(assign(&call.args[0].to_array(call.number_rows)?, call.return_type())?.into())
    })
}

fn assign(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), wanted) {
        (given, _) if given == wanted => array.clone(),
        (DataType::Struct(given), DataType::Struct(fields)) => {
            let named = |name: &str| given.iter().position(|field| field.name().eq_ignore_ascii_case(name));
            let is_by_name = given
                .iter()
                .all(|it| fields.iter().any(|field| field.name().eq_ignore_ascii_case(it.name())));
            if !is_by_name && given.len() != fields.len() {
                return exec_err!("cannot store {} as {wanted}", array.data_type());
            }
            let child = |(at, field): (usize, &FieldRef)| match if is_by_name {
                named(field.name())
            } else {
                Some(at)
            } {
                Some(at) => assign(array.as_struct().column(at), field.data_type()),
                None => Ok(new_null_array(field.data_type(), array.len())),
            };
            let children = fields.iter().enumerate().map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, array.len())?)
        }
        (DataType::List(_), DataType::List(element)) => {
            let list = array.as_list::<i32>();
            let values = assign(list.values(), element.data_type())?;
            Arc::new(ListArray::try_new(element.clone(), list.offsets().clone(), values, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let map = array.as_map();
            let entries = assign(&(Arc::new(map.entries().clone()) as ArrayRef), entry.data_type())?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                map.offsets().clone(),
                entries.as_struct().clone(),
                nulls,
                false,
            )?)
        }
        _ => cast_with_options(array, wanted, &CastOptions { safe: false, ..Default::default() })?,
    })
}
