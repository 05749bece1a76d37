//! Puts variants together from the columns that a Parquet file has shredded them into.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, ListArray, StructArray};
use datafusion_common::{Result, exec_err};
use parquet_variant::{ObjectFieldBuilder, Variant, VariantBuilderExt};
use weir_delta::variant_fields;

use super::build::{append_node, scalar_at};
use super::column::Variants;
use super::node::{Content, Node, damaged};

/// The columns that hold one value of each row: as bytes, typed, or for an object both.
struct Group<'a> {
    whole: &'a StructArray,
    bytes: Option<&'a BinaryArray>,
    typed: Option<(&'a ArrayRef, Shape<'a>)>,
}

enum Shape<'a> {
    Scalar,
    Object(Vec<(&'a str, Group<'a>)>),
    Array(&'a ListArray, Box<Group<'a>>),
}

/// The variants that a file's group holds, shredded or not.
pub fn unshredded(stored: &StructArray) -> Result<ArrayRef> {
    let Some(metadata) = binary_column(stored, "metadata")? else { return unfit(stored) };
    let group = Group::of(stored)?;
    if let (None, Some(bytes)) = (&group.typed, group.bytes)
        && (0..stored.len()).all(|row| stored.is_null(row) || (bytes.is_valid(row) && metadata.is_valid(row)))
    {
        let parts = [metadata, bytes].map(|it| Arc::new(it.clone()) as ArrayRef);
        return Ok(Arc::new(StructArray::try_new(variant_fields(), parts.into(), stored.nulls().cloned())?));
    }
    let mut column = Variants::new();
    for row in 0..stored.len() {
        match (group.shape_at(row), group.bytes_at(row)) {
            _ if stored.is_null(row) => column.push(None)?,
            (None, Some(bytes)) => column.push(Some((metadata.value(row), bytes)))?,
            _ => column.push_built(|out| group.append(metadata.value(row), row, out))?,
        }
    }
    column.finish()
}

fn unfit<T>(stored: &dyn Array) -> Result<T> {
    exec_err!("the file holds {} where the table has a variant", stored.data_type())
}

fn binary_column<'a>(group: &'a StructArray, name: &str) -> Result<Option<&'a BinaryArray>> {
    group.column_by_name(name).map(|it| it.as_binary_opt().map_or_else(|| unfit(group), Ok)).transpose()
}

impl<'a> Group<'a> {
    fn of(whole: &'a dyn Array) -> Result<Self> {
        let Some(whole) = whole.as_struct_opt() else { return unfit(whole) };
        let shape_of = |typed: &'a ArrayRef| {
            Result::<_>::Ok(if let Some(object) = typed.as_struct_opt() {
                let fields = object.fields().iter().zip(object.columns());
                Shape::Object(
                    fields
                        .map(|(field, it)| Ok((field.name().as_str(), Self::of(it)?)))
                        .collect::<Result<_>>()?,
                )
            } else if let Some(lists) = typed.as_list_opt() {
                Shape::Array(lists, Self::of(lists.values())?.into())
            } else {
                Shape::Scalar
            })
        };
        let typed = whole
            .column_by_name("typed_value")
            .map(|it| shape_of(it).map(|shape| (it, shape)))
            .transpose()?;
        match (binary_column(whole, "value")?, typed) {
            (None, None) => unfit(whole),
            (bytes, typed) => Ok(Self { whole, bytes, typed }),
        }
    }

    fn bytes_at(&self, row: usize) -> Option<&'a [u8]> {
        self.bytes.filter(|it| self.whole.is_valid(row) && it.is_valid(row)).map(|it| it.value(row))
    }

    fn shape_at(&self, row: usize) -> Option<&(&'a ArrayRef, Shape<'a>)> {
        self.typed.as_ref().filter(|it| self.whole.is_valid(row) && it.0.is_valid(row))
    }

    /// A value that is missing where one is needed is a variant's null.
    fn append(&self, metadata: &[u8], row: usize, out: &mut impl VariantBuilderExt) -> Result<()> {
        match (self.shape_at(row), self.bytes_at(row).map(|bytes| Node::new(metadata, bytes))) {
            (None, None) => out.append_value(Variant::Null),
            (None, Some(node)) => append_node(node, out)?,
            (Some((typed, Shape::Scalar)), None) => out.append_value(scalar_at(typed, row)?),
            (Some((_, Shape::Array(lists, elements))), None) => {
                let (ends, mut list) = (lists.value_offsets(), out.try_new_list()?);
                (ends[row]..ends[row + 1])
                    .try_for_each(|at| elements.append(metadata, at as usize, &mut list))?;
                list.finish();
            }
            (Some((_, Shape::Object(fields))), rest) => {
                let mut object = out.try_new_object()?;
                for (key, field) in
                    fields.iter().filter(|it| it.1.shape_at(row).is_some() || it.1.bytes_at(row).is_some())
                {
                    field.append(metadata, row, &mut ObjectFieldBuilder::new(key, &mut object))?;
                }
                let others = match rest.map(Node::content).transpose()? {
                    None => Vec::new(),
                    Some(Content::Object(members)) => members.entries()?,
                    Some(_) => return Err(damaged()),
                };
                for (key, value) in others {
                    if fields.iter().any(|it| it.0 == key) {
                        return Err(damaged());
                    }
                    append_node(value, &mut ObjectFieldBuilder::new(key, &mut object))?;
                }
                object.finish();
            }
            (Some(_), Some(_)) => return Err(damaged()),
        }
        Ok(())
    }
}
