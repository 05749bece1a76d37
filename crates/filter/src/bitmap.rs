//! A set of integers that lie close together, as one bit for each value of their span.

use arrow::buffer::BooleanBuffer;

use crate::bloom::Bloom;
use crate::set::KeySet;

/// No bitmap is longer, which makes 8 MiB.
const MAX_WORDS: u64 = 1 << 20;
/// Keys are worth a bitmap of this many words however few they are, and of this many more for each.
const FREE_WORDS: u64 = 1 << 15;
const WORDS_PER_KEY: u64 = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct Bitmap {
    /// The first word holds the keys from 64 times this on.
    pub(crate) first: i64,
    pub(crate) words: Vec<u64>,
}

impl Bitmap {
    /// Unless `keys` lie too far apart for their number.
    pub(crate) fn of(keys: &[i64]) -> Option<Self> {
        let mut bitmap = Self::default();
        bitmap.add(keys, keys.len()).then_some(bitmap)
    }

    /// Returns false, and adds none, if the bitmap would be too long for the `count` keys that it stands for.
    pub(crate) fn add(&mut self, keys: &[i64], count: usize) -> bool {
        let (min, max) =
            keys.iter().fold((i64::MAX, i64::MIN), |(min, max), &key| (min.min(key), max.max(key)));
        let most = WORDS_PER_KEY.saturating_mul(count as u64).saturating_add(FREE_WORDS).min(MAX_WORDS);
        if !keys.is_empty() && !self.reach(min >> 6, max >> 6, most) {
            return false;
        }
        for key in keys {
            self.words[((key >> 6) - self.first) as usize] |= 1 << (key & 63);
        }
        true
    }

    /// Returns false, and adds none, if the bitmap would be too long.
    pub(crate) fn unite(&mut self, other: &Self) -> bool {
        if other.words.is_empty() {
            return true;
        }
        if !self.reach(other.first, other.last(), MAX_WORDS) {
            return false;
        }
        for (word, bits) in self.words[(other.first - self.first) as usize..].iter_mut().zip(&other.words) {
            *word |= bits;
        }
        true
    }

    /// Grows to hold the words from `first` to `last`, if that takes no more than `most`.
    fn reach(&mut self, first: i64, last: i64, most: u64) -> bool {
        let is_new = self.words.is_empty();
        let (first, last) =
            if is_new { (first, last) } else { (first.min(self.first), last.max(self.last())) };
        let Some(room) = most.max(self.words.len() as u64).checked_sub(first.abs_diff(last) + 1) else {
            return false;
        };
        if is_new {
            self.first = first;
        } else if first < self.first {
            // With room to spare in front, descending keys do not move all words for each batch.
            let spare = (room / 2).min(self.words.len() as u64).min(first.abs_diff(i64::MIN >> 6));
            let first = first - spare as i64;
            self.words.splice(..0, std::iter::repeat_n(0, (self.first - first) as usize));
            self.first = first;
        }
        self.words.resize((last - self.first) as usize + 1, 0);
        true
    }

    fn last(&self) -> i64 {
        self.first + self.words.len() as i64 - 1
    }

    /// Drops the empty words in front.
    pub(crate) fn trim(&mut self) {
        let empty = self.words.iter().take_while(|&&word| word == 0).count();
        self.words.drain(..empty);
        self.first += empty as i64;
    }

    pub(crate) fn count(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }

    /// Ascending.
    pub(crate) fn keys(&self) -> impl Iterator<Item = i64> {
        self.filled_words().flat_map(|(base, word)| {
            let rests =
                std::iter::successors(Some(word), |rest| Some(rest & (rest - 1)).filter(|&it| it != 0));
            rests.map(move |rest| base + i64::from(rest.trailing_zeros()))
        })
    }

    /// Each after the key of its lowest bit.
    fn filled_words(&self) -> impl Iterator<Item = (i64, u64)> {
        (self.first..).zip(&self.words).filter(|it| *it.1 != 0).map(|(at, &word)| (at << 6, word))
    }

    /// Intervals that hold every key, for pruning. Their Bloom filter is not to be asked.
    pub(crate) fn outline(&self) -> KeySet<i64> {
        let mut intervals: Vec<(i64, i64)> = Vec::new();
        for (base, word) in self.filled_words() {
            let (start, end) = (base + i64::from(word.trailing_zeros()), base + i64::from(word.ilog2()));
            match intervals.last_mut() {
                Some(last) if last.1.abs_diff(start) <= 64 => last.1 = end,
                _ => intervals.push((start, end)),
            }
        }
        KeySet::Cover { intervals, bloom: Bloom::with_bytes(0) }
    }

    pub(crate) fn test(&self, values: &[i64]) -> BooleanBuffer {
        let Some(last) = self.words.len().checked_sub(1) else {
            return BooleanBuffer::new_unset(values.len());
        };
        let holds = |value: i64| {
            let at = (value >> 6).wrapping_sub(self.first) as usize;
            self.words[at.min(last)] >> (value & 63) & u64::from(at <= last)
        };
        let word =
            |chunk: &[i64]| chunk.iter().enumerate().fold(0, |word, (row, &it)| word | holds(it) << row);
        BooleanBuffer::new(values.chunks(64).map(word).collect::<Vec<u64>>().into(), 0, values.len())
    }
}
