//! A part: one object of entries in order, cut into pages and followed by a directory of those.
//!
//! The entries of a page have one width in bits, so it is searched as it is stored.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, Id, damaged};

pub(crate) const PAGE_ENTRIES: usize = 1024;
/// What the directory takes for each page.
const RECORD_BYTES: usize = 24;

/// Says that a block holds a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry(i128);

impl Entry {
    pub(crate) fn new(key: i64, block: u32) -> Self {
        Self(i128::from(key) << 64 | i128::from(block))
    }

    pub(crate) fn key(self) -> i64 {
        (self.0 >> 64) as i64
    }

    pub(crate) fn block(self) -> u32 {
        self.0 as u32
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub(crate) id: Id,
    pub(crate) bytes: u64,
    pub(crate) entries: u64,
    /// The distinct ones.
    pub(crate) keys: u64,
    pub(crate) least: i64,
    pub(crate) greatest: i64,
    /// What to add to an entry's block to get its number in the segment.
    pub(crate) first_block: u64,
    /// Of the directory, which has those of the pages.
    pub(crate) checksum: u32,
}

/// A record of the directory.
#[derive(Clone, Debug)]
pub(crate) struct Page {
    pub(crate) first: i64,
    pub(crate) last: i64,
    pub(crate) entries: u16,
    key_bits: u8,
    block_bits: u8,
    checksum: u32,
    start: u64,
}

impl Part {
    /// `entries` must be ascending.
    pub(crate) fn encode(id: Id, entries: &[Entry]) -> Option<(Self, Vec<u8>)> {
        let (mut bytes, mut directory) = (Vec::with_capacity(entries.len() * 7), Vec::new());
        for entries in entries.chunks(PAGE_ENTRIES) {
            let (first, last) = (entries.first()?.key(), entries.last()?.key());
            let bits = |value: u64| u64::BITS - value.leading_zeros();
            let key_bits = bits(last.abs_diff(first));
            let block_bits = bits(entries.iter().fold(1, |all, it| all | it.block()).into());
            let (start, mut pending, mut pending_bits) = (bytes.len(), 0u128, 0);
            for entry in entries {
                for (value, bits) in
                    [(entry.block().into(), block_bits), (entry.key().abs_diff(first), key_bits)]
                {
                    pending |= u128::from(value) << pending_bits;
                    pending_bits += bits;
                    if pending_bits >= 64 {
                        bytes.extend((pending as u64).to_le_bytes());
                        (pending, pending_bits) = (pending >> 64, pending_bits - 64);
                    }
                }
            }
            bytes.extend(&pending.to_le_bytes()[..pending_bits.div_ceil(8) as usize]);
            directory.put_i64_le(first);
            directory.put_i64_le(last);
            directory.put_u16_le(entries.len() as u16);
            directory.extend([key_bits as u8, block_bits as u8]);
            directory.put_u32_le(crc32fast::hash(&bytes[start..]));
        }
        bytes.extend(&directory);
        let part = Self {
            id,
            bytes: bytes.len() as u64,
            entries: entries.len() as u64,
            keys: entries.chunk_by(|a, b| a.key() == b.key()).count() as u64,
            least: entries.first()?.key(),
            greatest: entries.last()?.key(),
            first_block: 0,
            checksum: crc32fast::hash(&directory),
        };
        Some((part, bytes))
    }

    pub(crate) async fn directory(&self, folder: &Folder) -> Result<Vec<Page>> {
        let span = self.directory_span().ok_or_else(|| damaged(self.id))?;
        let records = folder.read(self.id, &[(span, self.checksum)]).await?.concat();
        self.parse_directory(&records).ok_or_else(|| damaged(self.id))
    }

    pub(crate) async fn read(&self, folder: &Folder, pages: &[&Page]) -> Result<Vec<Bytes>> {
        folder.read(self.id, &pages.iter().map(|it| (it.span(), it.checksum)).collect::<Vec<_>>()).await
    }

    fn directory_span(&self) -> Option<Range<u64>> {
        let bytes = self.entries.div_ceil(PAGE_ENTRIES as u64) * RECORD_BYTES as u64;
        Some(self.bytes.checked_sub(bytes)?..self.bytes)
    }

    fn parse_directory(&self, records: &[u8]) -> Option<Vec<Page>> {
        let (mut pages, mut start) = (Vec::<Page>::new(), 0);
        for mut record in records.chunks_exact(RECORD_BYTES) {
            let page = Page {
                first: record.get_i64_le(),
                last: record.get_i64_le(),
                entries: record.get_u16_le(),
                key_bits: record.get_u8(),
                block_bits: record.get_u8(),
                checksum: record.get_u32_le(),
                start,
            };
            let is_in_order = page.first <= page.last && pages.last().is_none_or(|it| it.last <= page.first);
            let is_sized = (1..=PAGE_ENTRIES).contains(&page.entries.into());
            (is_in_order && is_sized && page.key_bits <= 64 && page.block_bits <= 32).then_some(())?;
            start = page.span().end;
            pages.push(page);
        }
        (start == self.directory_span()?.start).then_some(pages)
    }
}

impl Page {
    fn width(&self) -> usize {
        usize::from(self.key_bits) + usize::from(self.block_bits)
    }

    pub(crate) fn span(&self) -> Range<u64> {
        self.start..self.start + (usize::from(self.entries) * self.width()).div_ceil(8) as u64
    }

    /// `bytes` are the page's own.
    pub(crate) fn entry(&self, bytes: &[u8], at: usize) -> Entry {
        let (bit, width) = (at * self.width(), self.width());
        let rest = &bytes[bit / 8..];
        let word = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut word = [0; 16];
            word[..rest.len()].copy_from_slice(rest);
            word
        });
        let packed = u128::from_le_bytes(word) >> (bit % 8) & ((1 << width) - 1);
        let block = packed & ((1 << self.block_bits) - 1);
        Entry::new(self.first.wrapping_add_unsigned((packed >> self.block_bits) as u64), block as u32)
    }

    /// The blocks that hold `key`.
    pub(crate) fn blocks_of(&self, bytes: &[u8], key: i64) -> impl Iterator<Item = u32> {
        let (mut low, mut high) = (0, usize::from(self.entries));
        while low < high {
            let middle = low.midpoint(high);
            (low, high) =
                if self.entry(bytes, middle).key() < key { (middle + 1, high) } else { (low, middle) };
        }
        let entries = (low..self.entries.into()).map(move |at| self.entry(bytes, at));
        entries.take_while(move |entry| entry.key() == key).map(Entry::block)
    }
}

/// The number of each of `pages` that may hold one of the ascending `keys`, with those that it may hold.
pub(crate) fn pages_with<'a>(pages: &[Page], mut keys: &'a [i64]) -> Vec<(usize, &'a [i64])> {
    let (mut wanted, mut at) = (Vec::new(), 0);
    while let Some(&key) = keys.first() {
        at += pages[at..].partition_point(|page| page.last < key);
        let Some(page) = pages.get(at) else { break };
        keys = &keys[keys.partition_point(|key| *key < page.first)..];
        // The last of these may go on in the next page, so they stay among the keys.
        let within = &keys[..keys.partition_point(|key| *key <= page.last)];
        if !within.is_empty() {
            wanted.push((at, within));
            at += 1;
        }
    }
    wanted
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn key() -> impl Strategy<Value = i64> {
        prop_oneof![-2..2i64, -300..300i64, any::<i64>(), Just(i64::MIN), Just(i64::MAX)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_search_finds_what_a_walk_through_the_entries_does(
            pairs in vec((key(), any::<u32>()), 1..5000), keys in vec(key(), 0..40), shift in 0..32u32, span in 0..64u32
        ) {
            let entries = pairs.iter().map(|it| Entry::new(it.0 >> span, it.1 >> shift)).sorted().dedup().collect_vec();
            let keys = keys.iter().chain([&pairs[0].0]).map(|it| it >> span).sorted().dedup().collect_vec();
            let (part, bytes) = Part::encode(Id(0), &entries).unwrap();
            let slice = |span: Range<u64>| &bytes[span.start as usize..span.end as usize];
            let pages = part.parse_directory(slice(part.directory_span().unwrap())).unwrap();
            let mut found = Vec::new();
            for (at, keys) in pages_with(&pages, &keys) {
                for &key in keys {
                    found.extend(pages[at].blocks_of(slice(pages[at].span()), key).map(|it| Entry::new(key, it)));
                }
            }
            prop_assert_eq!(found, entries.into_iter().filter(|it| keys.contains(&it.key())).collect_vec());
        }
    }
}
