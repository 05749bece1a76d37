//! Casts between arrays, maps and structs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::datatypes::DataType::{self, List, Map, Struct};
use arrow::datatypes::Fields;
use datafusion_common::{Result, exec_err};
use weir_delta::is_variant;

use super::lists::{Lists, taken};
use super::types::{key_and_value_of, sql_name};

/// How the fields of one struct are paired with those of another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FieldMatch {
    ByPosition,
    /// In any case, if each given field has a namesake, and otherwise by position.
    ByName,
}

/// `plain` casts the values that are not nested, and to and from variants.
pub(crate) fn cast_nested(
    array: &ArrayRef,
    wanted: &DataType,
    matching: FieldMatch,
    plain: &dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let inner = |values: &ArrayRef, kind: &DataType| cast_nested(values, kind, matching, plain);
    let refuse = || exec_err!("{} cannot be cast to {}", sql_name(array.data_type()), sql_name(wanted));
    match (array.data_type(), wanted) {
        (given, _) if given == wanted => Ok(array.clone()),
        (given, _) if is_variant(given) || is_variant(wanted) => plain(array, wanted),
        (Struct(given), Struct(fields)) => {
            let Some(sources) = sources_of(given, fields, matching) else { return refuse() };
            let mut children = Vec::new();
            for (source, field) in sources.into_iter().zip(fields) {
                children.push(match source {
                    Some(at) => inner(&field_of(array.as_struct(), at)?, field.data_type())?,
                    None => new_null_array(field.data_type(), array.len()),
                });
            }
            let nulls = array.nulls().cloned();
            Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, array.len())?))
        }
        (List(_), List(element)) => {
            let lists = Lists::of(array)?;
            lists.with_values(inner(&lists.values, element.data_type())?).finish(wanted)
        }
        (Map(..), _) if let Some((key, value)) = key_and_value_of(wanted) => {
            let maps = Lists::of(array)?;
            let [keys, values] = maps.pair()?;
            maps.finish_map([inner(&keys, key)?, inner(&values, value)?], wanted)
        }
        (List(_) | Map(..) | Struct(_), List(_) | Map(..) | Struct(_)) => refuse(),
        _ => plain(array, wanted),
    }
}

/// For each of `wanted`, its position in `given`.
fn sources_of(given: &Fields, wanted: &Fields, matching: FieldMatch) -> Option<Vec<Option<usize>>> {
    let find =
        |fields: &Fields, name: &str| fields.iter().position(|it| it.name().eq_ignore_ascii_case(name));
    if matching == FieldMatch::ByName && given.iter().all(|it| find(wanted, it.name()).is_some()) {
        return Some(wanted.iter().map(|it| find(given, it.name())).collect());
    }
    (given.len() == wanted.len()).then(|| (0..given.len()).map(Some).collect())
}

/// A field's values, null wherever the struct is. Arrow lets a null struct hide any value.
pub(crate) fn field_of(structs: &StructArray, at: usize) -> Result<ArrayRef> {
    match structs.nulls().filter(|it| it.null_count() > 0) {
        Some(nulls) => {
            taken(structs.column(at), nulls.iter().enumerate().map(|(row, is_valid)| is_valid.then_some(row)))
        }
        None => Ok(structs.column(at).clone()),
    }
}
