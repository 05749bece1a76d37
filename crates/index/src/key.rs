//! The columns that can be indexed, and the 64-bit keys that stand for their values.

use std::borrow::Cow;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion_common::{Result, internal_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use weir_delta::{Column, ColumnMapping, ColumnPath, KeyValue, Layout, Length, Type};
use weir_filter::KeyColumn;

/// In a table of a billion keys, one look-up in 280,000 then reads a block in vain.
const HASH_BITS: u32 = 48;

/// A column or a struct's field that an index can be on, as one version of a table has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub path: ColumnPath,
    /// The names by which data files know it.
    pub physical_path: Vec<String>,
    /// With those names, all that decides which keys a file has. A segment of another domain says nothing.
    pub domain: String,
    kind: Type,
}

impl Key {
    /// Or why there is none, as the end of a sentence about the column.
    pub fn of(layout: &Layout, path: &ColumnPath) -> Result<Self, String> {
        let steps = layout.walk(path).unwrap_or_default();
        let Some(leaf) = steps.last() else { return Err("does not exist".into()) };
        if layout.partitions.contains(&path.column) {
            return Err("is a partition column, by which files are skipped already".into());
        }
        let mut domain = match (leaf.kind.length(), leaf.query_type("UTC").ok().as_ref().and_then(domain_of))
        {
            (Some(Length::Char(length)), _) => format!("char({length})"),
            (_, Some(domain)) => domain,
            (_, None) => {
                return Err(format!(
                    "is of type {}; a key is an integer, a decimal, a date, a timestamp, a string or a binary value",
                    leaf.kind
                ));
            }
        };
        if layout.mapping == ColumnMapping::Id {
            domain += &format!(" in field {}", steps.iter().filter_map(|it| it.id()).join("."));
        }
        let physical_path = steps.iter().map(|it| it.physical_name(layout.mapping).into()).collect();
        Ok(Self { path: path.clone(), physical_path, domain, kind: leaf.kind.clone() })
    }

    /// Whether its keys are those of a scan that reads the column as `kind`. One that widens it reads other keys.
    pub(crate) fn is_read_as(&self, kind: &DataType) -> bool {
        Column::of("", self.kind.clone())
            .query_type("UTC")
            .is_ok_and(|own| domain_of(&own) == domain_of(kind))
    }

    /// The values that a scan will find in a file of these `stored` rows.
    pub fn values_in(&self, stored: &RecordBatch) -> Result<ArrayRef> {
        let mut names = self.physical_path.iter();
        let root = names.next().and_then(|name| stored.column_by_name(name));
        match names.fold(root, |values, name| values?.as_struct_opt()?.column_by_name(name)) {
            Some(values) => self.kind.padded(values),
            None => internal_err!("a file lacks the indexed column {}", self.physical_path.join(".")),
        }
    }
}

fn domain_of(kind: &DataType) -> Option<String> {
    Some(match kind {
        DataType::Decimal128(_, 0) => "integer".into(),
        DataType::Decimal128(_, scale) => format!("decimal({scale})"),
        DataType::Date32 => "date".into(),
        DataType::Timestamp(_, Some(_)) => "timestamp".into(),
        DataType::Timestamp(_, None) => "timestamp_ntz".into(),
        DataType::Utf8 | DataType::Utf8View | DataType::Binary => "bytes".into(),
        other => other.is_signed_integer().then(|| "integer".into())?,
    })
}

/// The column that data files know by `physical_path`.
pub(crate) fn find_column(layout: &Layout, physical_path: &[String]) -> Option<ColumnPath> {
    let (root, names) = physical_path.split_first()?;
    let column = layout.columns.iter().position(|it| it.physical_name(layout.mapping) == root)?;
    let (mut path, mut outer) = (ColumnPath::from(column), &layout.columns[column]);
    for name in names {
        outer = outer.kind.fields().iter().find(|it| it.physical_name(layout.mapping) == name)?;
        path.fields.push(outer.name.clone());
    }
    Some(path)
}

/// One for each of `values`, and any for a null.
pub(crate) fn keys_of(values: &ArrayRef) -> Result<Cow<'_, [i64]>> {
    match KeyColumn::of(values) {
        Some(KeyColumn::Integers(keys)) => Ok(keys),
        Some(KeyColumn::Wide(values)) => {
            Ok(values.iter().map(|&value| key_of(KeyValue::Integer(value))).collect())
        }
        Some(KeyColumn::Strings(texts)) => Ok(texts.into_iter().map(hashed).collect()),
        None => internal_err!("an index cannot hold values of type {}", values.data_type()),
    }
}

pub(crate) fn key_of(value: KeyValue) -> i64 {
    match value {
        KeyValue::Integer(value) => value.try_into().unwrap_or_else(|_| hashed(&value.to_le_bytes())),
        KeyValue::Bytes(bytes) => hashed(bytes),
    }
}

fn hashed(bytes: &[u8]) -> i64 {
    (twox_hash::XxHash3_64::oneshot(bytes) >> (64 - HASH_BITS)) as i64
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Date32Array, Decimal128Array, StringViewArray};

    use super::*;

    /// Stored indexes depend on these. The hash is XXH3's published one of no bytes.
    #[test]
    fn keys_are_those_of_the_stored_format() {
        let cases: [(ArrayRef, &[i64]); 3] = [
            (Arc::new(StringViewArray::from(vec![""])), &[0x2d06_8005_38d3_94c2 >> 16]),
            (Arc::new(Date32Array::from(vec![-1, 20_000])), &[-1, 20_000]),
            (
                Arc::new(Decimal128Array::from(vec![125, -1 << 63, 1 << 64])),
                &[125, i64::MIN, hashed(b"\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0")],
            ),
        ];
        for (values, expected) in cases {
            assert_eq!(*keys_of(&values).unwrap(), *expected);
        }
    }
}
