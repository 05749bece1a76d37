//! The keys of a join's build side: collected, merged and encoded.

use std::fmt;

use arrow::error::ArrowError;

use crate::bitmap::Bitmap;
use crate::bloom::Bloom;
use crate::domain::Key;
use crate::set::KeySet;

/// The keys of a bitmap that are moved into a set at a time, and the bytes that this may take meanwhile.
const MOVED_KEYS: usize = 1 << 20;
const MOVED_BYTES: usize = MOVED_KEYS * size_of::<i64>();

/// A set of keys of one type, or an approximate superset of it.
#[derive(Clone, Debug)]
pub struct Keys {
    pub(crate) set: AnySet,
    /// Holds the keys in place of `set`, which is then empty, where they are too many for a list.
    pub(crate) dense: Option<Bitmap>,
    pub(crate) has_null: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum AnySet {
    Integers(KeySet<i64>),
    Wide(KeySet<i128>),
    Strings(KeySet<Vec<u8>>),
}

/// Ascending and distinct.
#[derive(Clone, Copy)]
pub enum ExactKeys<'a> {
    Integers(&'a [i64]),
    Wide(&'a [i128]),
    Strings(&'a [Vec<u8>]),
}

impl Keys {
    /// Unless they are too many to list.
    pub fn exact(&self) -> Option<ExactKeys<'_>> {
        match &self.set {
            _ if self.dense.is_some() => None,
            AnySet::Integers(KeySet::Exact(keys)) => Some(ExactKeys::Integers(keys)),
            AnySet::Wide(KeySet::Exact(keys)) => Some(ExactKeys::Wide(keys)),
            AnySet::Strings(KeySet::Exact(keys)) => Some(ExactKeys::Strings(keys)),
            _ => None,
        }
    }

    pub fn merge(&mut self, other: Self) -> Result<(), ArrowError> {
        match (&mut self.set, other.set) {
            (AnySet::Integers(mine), AnySet::Integers(theirs)) => mine.merge(theirs),
            (AnySet::Wide(mine), AnySet::Wide(theirs)) => mine.merge(theirs),
            (AnySet::Strings(mine), AnySet::Strings(theirs)) => mine.merge(theirs),
            _ => return Err(invalid("keys of different types do not merge")),
        }
        self.unite(other.dense);
        self.has_null |= other.has_null;
        Ok(())
    }

    /// Adds `more`, and leaves the keys all in the bitmap or all in the set.
    pub(crate) fn unite(&mut self, more: Option<Bitmap>) {
        let AnySet::Integers(set) = &mut self.set else { return };
        let mut bitmaps = self.dense.take().into_iter().chain(more);
        let (Some(mut all), other) = (bitmaps.next(), bitmaps.next()) else { return };
        if let KeySet::Exact(keys) = set
            && other.as_ref().is_none_or(|other| all.unite(other))
            && all.add(keys, usize::MAX)
        {
            (*keys, self.dense) = (Vec::new(), Some(all));
        } else {
            other.iter().chain([&all]).for_each(|bitmap| move_keys(bitmap, set));
        }
    }

    /// Gives up precision until the keys fit `budget` bytes. With `will_grow`, leaves room for more.
    pub fn shrink(&mut self, budget: usize, will_grow: bool) {
        match &mut self.set {
            AnySet::Integers(set) => {
                if let (None, KeySet::Exact(keys)) = (&self.dense, &mut *set)
                    && size_of_val(&keys[..]) > budget
                    && let Some(bitmap) = Bitmap::of(keys)
                {
                    (*keys, self.dense) = (Vec::new(), Some(bitmap));
                }
                // An index can only look up a list.
                let is_for_set =
                    |it: &mut Bitmap| it.bytes() > budget || it.count() * size_of::<i64>() <= budget;
                if let Some(bitmap) = self.dense.take_if(is_for_set) {
                    move_keys(&bitmap, set);
                }
                set.shrink(budget, will_grow)
            }
            AnySet::Wide(set) => set.shrink(budget, will_grow),
            AnySet::Strings(set) => set.shrink(budget, will_grow),
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.set {
            AnySet::Integers(set) => set.bytes() + self.dense.as_ref().map_or(0, Bitmap::bytes),
            AnySet::Wide(set) => set.bytes(),
            AnySet::Strings(set) => set.bytes(),
        }
    }

    /// How many runs the keys form, where consecutive integers count as one. Unknown once they are
    /// too many to list.
    pub fn runs(&self) -> Option<usize> {
        Some(match self.exact()? {
            ExactKeys::Integers(keys) => keys.chunk_by(|a, b| a.abs_diff(*b) == 1).count(),
            ExactKeys::Wide(keys) => keys.chunk_by(|a, b| a.abs_diff(*b) == 1).count(),
            ExactKeys::Strings(keys) => keys.len(),
        })
    }

    pub fn encode(&self) -> weir_proto::Keys {
        let mut message = weir_proto::Keys { has_null: self.has_null, ..Default::default() };
        if let Some(Bitmap { first, words }) = &self.dense {
            (message.first_word, message.bitmap) = (*first, words.clone());
        }
        match &self.set {
            AnySet::Integers(set) => {
                let mut last = 0;
                let step = |key: i64| key.wrapping_sub(std::mem::replace(&mut last, key)) as u64;
                message.integer_steps = flatten(set, &mut message.bloom).into_iter().map(step).collect();
            }
            AnySet::Wide(set) => {
                message.are_wide = true;
                message.strings =
                    flatten(set, &mut message.bloom).iter().map(|key| key.to_le_bytes().into()).collect();
            }
            AnySet::Strings(set) => {
                message.are_bytes = true;
                message.strings = flatten(set, &mut message.bloom);
            }
        }
        message
    }

    pub fn decode(message: weir_proto::Keys) -> Result<Self, ArrowError> {
        let set = if message.are_bytes {
            AnySet::Strings(unflatten(message.strings, &message.bloom)?)
        } else if message.are_wide {
            let keys = message.strings.into_iter().map(|key| key.try_into().map(i128::from_le_bytes));
            let keys = keys.collect::<Result<_, _>>().map_err(|_| invalid("a filter is cut short"))?;
            AnySet::Wide(unflatten(keys, &message.bloom)?)
        } else {
            let keys = message.integer_steps.iter().scan(0i64, |key, &step| {
                *key = key.wrapping_add(step as i64);
                Some(*key)
            });
            AnySet::Integers(unflatten(keys.collect(), &message.bloom)?)
        };
        let dense = Some(Bitmap { first: message.first_word, words: message.bitmap });
        Ok(Self { set, dense: dense.filter(|it| !it.words.is_empty()), has_null: message.has_null })
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn describe<K>(set: &KeySet<K>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            match set {
                KeySet::Exact(keys) => write!(f, "set of {} keys", keys.len()),
                KeySet::Cover { intervals, bloom } => {
                    write!(f, "{} intervals and a Bloom filter of {} bytes", intervals.len(), bloom.bytes())
                }
            }
        }
        match &self.set {
            _ if let Some(bitmap) = &self.dense => write!(f, "bitmap of {} keys", bitmap.count()),
            AnySet::Integers(set) => describe(set, f),
            AnySet::Wide(set) => describe(set, f),
            AnySet::Strings(set) => describe(set, f),
        }
    }
}

fn move_keys(bitmap: &Bitmap, set: &mut KeySet<i64>) {
    let mut keys = bitmap.keys().peekable();
    while keys.peek().is_some() {
        set.shrink(MOVED_BYTES, true);
        set.merge(KeySet::Exact(keys.by_ref().take(MOVED_KEYS).collect()));
    }
}

fn flatten<K: Key>(set: &KeySet<K>, words: &mut Vec<u32>) -> Vec<K> {
    match set {
        KeySet::Exact(keys) => keys.clone(),
        KeySet::Cover { intervals, bloom } => {
            *words = bloom.to_words();
            intervals.iter().flat_map(|(start, end)| [start.clone(), end.clone()]).collect()
        }
    }
}

fn unflatten<K: Key>(keys: Vec<K>, words: &[u32]) -> Result<KeySet<K>, ArrowError> {
    if !keys.is_sorted() {
        return Err(invalid("a filter's keys are out of order"));
    }
    if words.is_empty() {
        return Ok(KeySet::Exact(keys));
    }
    match (Bloom::from_words(words), keys.as_chunks::<2>()) {
        (Some(bloom), (pairs, [])) => {
            Ok(KeySet::Cover { intervals: pairs.iter().cloned().map(<(K, K)>::from).collect(), bloom })
        }
        _ => Err(invalid("a filter is cut short")),
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> ArrowError {
    ArrowError::InvalidArgumentError(message.into())
}
