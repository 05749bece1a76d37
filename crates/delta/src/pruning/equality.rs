//! The tests that a column equals one of some values, which an index or a Bloom filter can answer.

use arrow::datatypes::DataType;
use itertools::Either;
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
    factor: i64,
}

/// A value of a column as filters see it. Integers are unscaled, and those beyond 64 bits saturate.
#[derive(Clone, Copy)]
pub enum KeyValue<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
}

impl<'a> Equality<'a> {
    pub(super) fn of(key: &'a MonotonicExpr, filter: &'a Filter) -> Option<Self> {
        let (factor, keys) = (key.factor.filter(|_| filter.is_equality())?, filter.keys().exact());
        // A saturated key says nothing of the value that it was before the cast.
        let is_saturated = matches!(keys, Some(ExactKeys::Integers([i64::MIN, ..] | [.., i64::MAX])));
        let passes_null = filter.passes_null();
        (factor == 1 || !is_saturated).then_some(Self {
            path: &key.path,
            kind: &key.kind,
            passes_null,
            keys,
            factor,
        })
    }

    /// Of the values, unless they are too many to have been kept.
    pub fn count(&self) -> Option<usize> {
        Some(match self.keys? {
            ExactKeys::Integers(keys) => keys.len(),
            ExactKeys::Strings(keys) => keys.len(),
        })
    }

    /// One in each `step` of the values, if they have a [`Self::count`].
    pub fn keys(&self, step: usize) -> impl Iterator<Item = KeyValue<'a>> {
        let factor = self.factor;
        self.keys.into_iter().flat_map(move |keys| match keys {
            ExactKeys::Integers(keys) => {
                let reachable = keys.iter().step_by(step).filter(move |key| *key % factor == 0);
                Either::Left(reachable.map(move |key| KeyValue::Integer(key / factor)))
            }
            ExactKeys::Strings(keys) => {
                Either::Right(keys.iter().step_by(step).map(|key| KeyValue::Bytes(key)))
            }
        })
    }
}
