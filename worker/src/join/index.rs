//! Finds the rows of a build side by their integer keys, without hashing.
//!
//! A bit says whether a value is a key, and the number of bits before it says which. Neighbours in key order are
//! neighbours in memory, so probes that come in order, as those of a table's files do, stay in the processor's cache.

use arrow::buffer::NullBuffer;

/// Stands for no row.
pub(super) const NONE: u32 = u32::MAX;
/// Keys may span this many values however few they are, and this many more for each, up to the most.
const FREE_SPAN: u64 = 1 << 21;
const SPAN_PER_ROW: u64 = 512;
const MAX_SPAN: u64 = 1 << 32;

/// The smallest and the largest key.
#[derive(Clone, Copy)]
pub(super) struct Span(i64, i64);

impl Span {
    /// Unless there is no key, or they lie too far apart.
    pub(super) fn of(keys: &[i64], nulls: Option<&NullBuffer>) -> Option<Self> {
        let mut span = Self(i64::MAX, i64::MIN);
        for_valid(keys, nulls, |key| span = Self(span.0.min(key), span.1.max(key)));
        let most = (FREE_SPAN + SPAN_PER_ROW * keys.len() as u64).min(MAX_SPAN);
        (span.0 <= span.1 && span.0.abs_diff(span.1) < most && keys.len() < NONE as usize).then_some(span)
    }

    /// With an empty one at the end, which takes the probes that fall outside.
    fn words(self) -> usize {
        (self.0.abs_diff(self.1) / 64) as usize + 2
    }

    /// The most that an index of so many `rows` takes.
    pub(super) fn index_bytes(self, rows: usize) -> usize {
        self.words() * size_of::<Word>() + 2 * rows * size_of::<u32>()
    }
}

#[derive(Clone, Copy, Default)]
struct Word {
    bits: u64,
    /// The keys in the words before.
    before: u32,
}

pub(super) struct KeyIndex {
    min: i64,
    words: Vec<Word>,
    /// The first row of each key, in key order, and then [`NONE`].
    firsts: Vec<u32>,
    /// For each row, the next one with its key. Empty if no key repeats.
    next: Vec<u32>,
}

impl KeyIndex {
    /// `span` must be that of `keys`.
    pub(super) fn new(keys: &[i64], nulls: Option<&NullBuffer>, span: Span) -> Self {
        let (min, mut words) = (span.0, vec![Word::default(); span.words()]);
        for_valid(keys, nulls, |key| {
            words[(key.abs_diff(min) / 64) as usize].bits |= 1 << (key.abs_diff(min) % 64)
        });
        let mut distinct = 0;
        for word in &mut words {
            word.before = distinct;
            distinct += word.bits.count_ones();
        }
        let repeats = distinct as usize != keys.len() - nulls.map_or(0, NullBuffer::null_count);
        let (firsts, next) =
            (vec![NONE; distinct as usize + 1], vec![NONE; if repeats { keys.len() } else { 0 }]);
        let mut index = Self { min, words, firsts, next };
        for row in (0..keys.len()).rev().filter(|&row| nulls.is_none_or(|it| it.is_valid(row))) {
            let rank = index.rank(keys[row]);
            let later = std::mem::replace(&mut index.firsts[rank], row as u32);
            if repeats {
                index.next[row] = later;
            }
        }
        index
    }

    /// The place of `key` in `firsts`, which is the last one if it is no key.
    #[inline]
    fn rank(&self, key: i64) -> usize {
        let at = key.wrapping_sub(self.min) as u64;
        let word = self.words[(at / 64).min(self.words.len() as u64 - 1) as usize];
        let rank = word.before + (word.bits & ((1 << (at % 64)) - 1)).count_ones();
        std::hint::select_unpredictable(word.bits >> (at % 64) & 1 == 1, rank as usize, self.firsts.len() - 1)
    }

    /// For each of `keys`, the first row that has it.
    pub(super) fn first_rows(&self, keys: &[i64], nulls: Option<&NullBuffer>) -> Vec<u32> {
        let mut rows: Vec<u32> = keys.iter().map(|&key| self.firsts[self.rank(key)]).collect();
        if let Some(nulls) = nulls {
            (!nulls.inner()).set_indices().for_each(|at| rows[at] = NONE);
        }
        rows
    }

    pub(super) fn is_unique(&self) -> bool {
        self.next.is_empty()
    }

    /// The next row with the key of `row`.
    pub(super) fn after(&self, row: u32) -> u32 {
        self.next.get(row as usize).copied().unwrap_or(NONE)
    }
}

fn for_valid(keys: &[i64], nulls: Option<&NullBuffer>, mut visit: impl FnMut(i64)) {
    match nulls {
        None => keys.iter().copied().for_each(visit),
        Some(nulls) => nulls.valid_indices().for_each(|row| visit(keys[row])),
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_finds_the_rows_that_a_comparison_of_all_finds() {
        let mut random = StdRng::seed_from_u64(1);
        for (base, width) in [(0, 5), (-70, 140), (i64::MIN, 300), (i64::MAX - 300, 300), (7, 1_000_000)] {
            let keys: Vec<i64> = (0..200).map(|_| base + random.random_range(0..=width)).collect();
            let nulls = NullBuffer::from_iter((0..200).map(|_| random.random_bool(0.9)));
            let index = KeyIndex::new(&keys, Some(&nulls), Span::of(&keys, Some(&nulls)).unwrap());
            let probes: Vec<i64> =
                keys.iter().flat_map(|&key| [key, key.wrapping_add(1), key.wrapping_sub(64), !key]).collect();
            for (probe, first) in probes.iter().zip(index.first_rows(&probes, None)) {
                let found = std::iter::successors(Some(first), |&row| Some(index.after(row)));
                let expected =
                    (0..200u32).filter(|&row| nulls.is_valid(row as usize) && keys[row as usize] == *probe);
                assert!(found.take_while(|&row| row != NONE).eq(expected), "{probe}");
            }
        }
    }

    #[test]
    fn keys_that_lie_far_apart_have_no_index() {
        assert!(Span::of(&[i64::MIN, i64::MAX], None).is_none() && Span::of(&[], None).is_none());
    }
}
