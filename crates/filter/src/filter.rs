//! Evaluates a set of keys against rows and zone maps.

use std::sync::OnceLock;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};

use crate::bitmap::Bitmap;
use crate::bloom::Bloom;
use crate::domain::{self, Key, KeyColumn};
use crate::keys::{AnySet, Keys};
use crate::set::{BLOOM_BYTES_PER_KEY, KeySet, bloom_of};

/// Up to this many keys, a Bloom filter's matches are checked against the keys themselves.
const VERIFIED_KEYS: usize = 1 << 10;
/// The largest character. An upper bound that ends with it stands for every string with its prefix.
const OPEN_END: &[u8] = "\u{10FFFF}".as_bytes();

/// How a value must compare with some key to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    /// Equal, where null equals null.
    NotDistinct,
    Gt,
    GtEq,
    Lt,
    LtEq,
}

/// Passes every value that satisfies its comparison with some key, and perhaps others.
#[derive(Debug)]
pub struct Filter {
    keys: Keys,
    /// Stands in for the set of keys that are in a bitmap.
    outline: Option<AnySet>,
    comparison: Comparison,
    /// Built on first use, since a coordinator only prunes by zone maps and never needs it.
    rows: OnceLock<RowIndex>,
}

#[derive(Debug)]
enum RowIndex {
    Bitmap(Bitmap),
    Bloom(Bloom),
}

impl Filter {
    pub fn new(keys: Keys, comparison: Comparison) -> Self {
        let outline = keys.dense.as_ref().map(|bitmap| AnySet::Integers(bitmap.outline()));
        Self { keys, outline, comparison, rows: OnceLock::new() }
    }

    fn set(&self) -> &AnySet {
        self.outline.as_ref().unwrap_or(&self.keys.set)
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn is_equality(&self) -> bool {
        matches!(self.comparison, Comparison::Equal | Comparison::NotDistinct)
    }

    pub fn passes_null(&self) -> bool {
        self.comparison == Comparison::NotDistinct && self.keys.has_null
    }

    /// Whether no value but perhaps null can pass.
    pub fn is_empty(&self) -> bool {
        match self.set() {
            AnySet::Integers(set) => set.extremes().is_none(),
            AnySet::Wide(set) => set.extremes().is_none(),
            AnySet::Strings(set) => set.extremes().is_none(),
        }
    }

    /// The rows of `column` that pass.
    pub fn test_rows(&self, column: &dyn Array) -> BooleanBuffer {
        let is_equality = self.is_equality();
        let passed = match (self.set(), KeyColumn::of(column)) {
            (_, Some(KeyColumn::Integers(values))) if is_equality && let Some(bitmap) = &self.keys.dense => {
                bitmap.test(&values)
            }
            (AnySet::Integers(set), Some(KeyColumn::Integers(values))) if is_equality => {
                match self.rows.get_or_init(|| bitmap(set).unwrap_or_else(|| bloom(set))) {
                    RowIndex::Bitmap(bitmap) => bitmap.test(&values),
                    RowIndex::Bloom(bloom) => probe(set, bloom, values.len(), |row| &values[row]),
                }
            }
            (AnySet::Wide(set), Some(KeyColumn::Wide(values))) if is_equality => {
                match self.rows.get_or_init(|| bloom(set)) {
                    RowIndex::Bloom(bloom) => probe(set, bloom, values.len(), |row| &values[row]),
                    RowIndex::Bitmap(_) => BooleanBuffer::new_set(column.len()),
                }
            }
            (AnySet::Wide(set), Some(KeyColumn::Wide(values))) => {
                BooleanBuffer::collect_bool(values.len(), |row| {
                    may_match(set, self.comparison, Some(&values[row]), Some(&values[row]))
                })
            }
            (AnySet::Strings(set), Some(KeyColumn::Strings(values))) if is_equality => {
                match self.rows.get_or_init(|| bloom(set)) {
                    RowIndex::Bloom(bloom) => probe(set, bloom, values.len(), |row| values[row]),
                    RowIndex::Bitmap(_) => BooleanBuffer::new_set(column.len()),
                }
            }
            (AnySet::Integers(set), Some(KeyColumn::Integers(values))) => {
                BooleanBuffer::collect_bool(values.len(), |row| {
                    self.integers_may_match(set, Some(&values[row]), Some(&values[row]))
                })
            }
            (AnySet::Strings(set), Some(KeyColumn::Strings(values))) => {
                BooleanBuffer::collect_bool(values.len(), |row| {
                    may_match(set, self.comparison, Some(values[row]), Some(values[row]))
                })
            }
            _ => BooleanBuffer::new_set(column.len()),
        };
        match column.nulls() {
            None => passed,
            Some(nulls) if self.passes_null() => &passed | &!nulls.inner(),
            Some(nulls) => &passed & nulls.inner(),
        }
    }

    /// The ranges `[mins[i], maxes[i]]` that may hold a passing value other than null.
    ///
    /// A null bound is no bound. A range of floats may also hold NaN, which writers leave out of
    /// bounds. A maximum that ends with U+10FFFF covers every string that starts like it.
    pub fn test_ranges(&self, mins: &dyn Array, maxes: &dyn Array) -> BooleanBuffer {
        let count = mins.len();
        match (self.set(), KeyColumn::of(mins), KeyColumn::of(maxes)) {
            (AnySet::Integers(set), Some(KeyColumn::Integers(lows)), Some(KeyColumn::Integers(highs))) => {
                let is_float = mins.data_type().is_floating();
                if is_float && self.integers_may_match(set, Some(&domain::NAN), Some(&domain::NAN)) {
                    return BooleanBuffer::new_set(count);
                }
                BooleanBuffer::collect_bool(count, |at| {
                    let has_min = mins.is_valid(at) && !(is_float && lows[at] == domain::NAN);
                    self.integers_may_match(
                        set,
                        has_min.then(|| &lows[at]),
                        maxes.is_valid(at).then(|| &highs[at]),
                    )
                })
            }
            (AnySet::Wide(set), Some(KeyColumn::Wide(lows)), Some(KeyColumn::Wide(highs))) => {
                BooleanBuffer::collect_bool(count, |at| {
                    let (min, max) =
                        (mins.is_valid(at).then(|| &lows[at]), maxes.is_valid(at).then(|| &highs[at]));
                    may_match(set, self.comparison, min, max)
                })
            }
            (AnySet::Strings(set), Some(KeyColumn::Strings(lows)), Some(KeyColumn::Strings(highs))) => {
                BooleanBuffer::collect_bool(count, |at| {
                    let opened = highs[at].strip_suffix(OPEN_END).map(|prefix| [prefix, &[0xff]].concat());
                    let max = maxes.is_valid(at).then(|| opened.as_deref().unwrap_or(highs[at]));
                    may_match(set, self.comparison, mins.is_valid(at).then(|| lows[at]), max)
                })
            }
            _ => BooleanBuffer::new_set(count),
        }
    }

    fn integers_may_match(&self, set: &KeySet<i64>, min: Option<&i64>, max: Option<&i64>) -> bool {
        // Large values saturate to the two ends of the domain, where a strict comparison would reject keys
        // that only look equal.
        let comparison = match (self.comparison, set.extremes()) {
            (Comparison::Gt, Some((&(i64::MIN | i64::MAX), _))) => Comparison::GtEq,
            (Comparison::Lt, Some((_, &(i64::MIN | i64::MAX)))) => Comparison::LtEq,
            (comparison, _) => comparison,
        };
        may_match(set, comparison, min, max)
    }
}

fn may_match<K: Key>(
    set: &KeySet<K>,
    comparison: Comparison,
    min: Option<&K::View>,
    max: Option<&K::View>,
) -> bool {
    let Some((first, last)) = set.extremes() else { return false };
    match comparison {
        Comparison::Equal | Comparison::NotDistinct => set.overlaps(min, max),
        Comparison::Gt => max.is_none_or(|max| max > first.borrow()),
        Comparison::GtEq => max.is_none_or(|max| max >= first.borrow()),
        Comparison::Lt => min.is_none_or(|min| min < last.borrow()),
        Comparison::LtEq => min.is_none_or(|min| min <= last.borrow()),
    }
}

fn bitmap(set: &KeySet<i64>) -> Option<RowIndex> {
    let KeySet::Exact(keys) = set else { return None };
    Bitmap::of(keys).map(RowIndex::Bitmap)
}

fn bloom<K: Key>(set: &KeySet<K>) -> RowIndex {
    RowIndex::Bloom(match set {
        KeySet::Exact(keys) => bloom_of(keys, keys.len() * BLOOM_BYTES_PER_KEY),
        KeySet::Cover { bloom, .. } => bloom.clone(),
    })
}

fn probe<'a, K: Key<View: 'a>>(
    set: &KeySet<K>,
    bloom: &Bloom,
    rows: usize,
    value: impl Fn(usize) -> &'a K::View,
) -> BooleanBuffer {
    let hashes: Vec<u64> = (0..rows).map(|row| K::hash(value(row))).collect();
    let hits = bloom.probe(&hashes);
    match set {
        KeySet::Exact(keys) if keys.len() <= VERIFIED_KEYS => BooleanBuffer::collect_bool(rows, |row| {
            hits.value(row) && set.overlaps(Some(value(row)), Some(value(row)))
        }),
        _ => hits,
    }
}
