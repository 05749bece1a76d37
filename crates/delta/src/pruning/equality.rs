//! The tests that a column equals one of some values, which an index or a Bloom filter can answer.

use arrow::datatypes::DataType;
use weir_filter::{ExactKeys, Filter};

use super::MonotonicExpr;
use crate::schema::ColumnPath;

pub struct Equality<'a> {
    pub path: &'a ColumnPath,
    /// The column's, as the scan reads it.
    pub kind: &'a DataType,
    pub passes_null: bool,
    keys: Option<ExactKeys<'a>>,
    /// What a cast multiplies the column's unscaled values by.
    factor: i128,
}

/// A value of a column as filters see it. Decimals are unscaled.
#[derive(Clone, Copy)]
pub enum KeyValue<'a> {
    Integer(i128),
    Bytes(&'a [u8]),
}

impl<'a> Equality<'a> {
    pub(super) fn of(key: &'a MonotonicExpr, filter: &'a Filter) -> Option<Self> {
        let (factor, keys) = (key.factor.filter(|_| filter.is_equality())?, filter.keys().exact());
        Some(Self { path: &key.path, kind: &key.kind, passes_null: filter.passes_null(), keys, factor })
    }

    /// Of the values, unless they are too many to have been kept.
    pub fn count(&self) -> Option<usize> {
        Some(match self.keys? {
            ExactKeys::Integers(keys) => keys.len(),
            ExactKeys::Wide(keys) => keys.len(),
            ExactKeys::Strings(keys) => keys.len(),
        })
    }

    /// One in each `step` of the values, if they have a [`Self::count`].
    pub fn keys(&self, step: usize) -> impl Iterator<Item = KeyValue<'a>> {
        let before_cast = |key: i128| match self.factor {
            1 => Some(KeyValue::Integer(key)),
            factor => (key % factor == 0).then_some(KeyValue::Integer(key / factor)),
        };
        (0..self.count().unwrap_or(0)).step_by(step).filter_map(move |at| match self.keys? {
            ExactKeys::Integers(keys) => before_cast(keys[at].into()),
            ExactKeys::Wide(keys) => before_cast(keys[at]),
            ExactKeys::Strings(keys) => Some(KeyValue::Bytes(&keys[at])),
        })
    }
}
