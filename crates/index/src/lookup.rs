//! Evaluates a pruning predicate with the indexes as one more input.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::buffer::BooleanBuffer;
use datafusion_common::Result;
use futures::{StreamExt, stream};
use itertools::Itertools;
use roaring::RoaringBitmap;
use weir_delta::{ColumnPath, Equality, FileIndex, Layout, PruningPredicate, ZoneMaps};

use crate::cache::Indexes;
use crate::coverage::Coverage;
use crate::forecast::Extent;
use crate::key::{Key, key_of};
use crate::manifest::Index;
use crate::part::{PAGE_ENTRIES, Part, pages_with};
use crate::segment::{BLOCK_ROWS, Segment};
use crate::selection::{Blocks, Selection};
use crate::usage::{IndexUse, Unused};

const CONCURRENT_READS: usize = 32;
/// Of twice as many keys or more, about so many are looked up first.
const SAMPLE_KEYS: usize = 256;
/// A look-up of up to so many keys, or with so many hits, takes milliseconds.
const FEW_KEYS: usize = 1 << 16;
const FEW_HITS: u64 = 1 << 16;
/// The rows that a scan reads in the time of one key's look-up.
const ROWS_PER_KEY: u64 = 8;

/// What a look-up may cost.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// Less than a scan of the files.
    BelowScan,
    /// More, since the statement would otherwise run again.
    BelowRerun,
}

pub struct Lookup {
    pub selection: Selection,
    pub uses: Vec<IndexUse>,
}

/// The files that a look-up chooses among.
#[derive(Clone, Copy)]
struct Among<'a> {
    files: &'a FileIndex,
    candidates: &'a BooleanBuffer,
    effort: Effort,
}

/// What some keys found.
struct Hits {
    /// A file and a block for each entry.
    blocks: Vec<(usize, u32)>,
    /// Positions among the segments that were searched.
    damaged: Vec<usize>,
}

/// What a search may still read.
struct Budget {
    entries: AtomicU64,
    bytes: AtomicU64,
}

impl Budget {
    fn spend(left: &AtomicU64, amount: u64) -> bool {
        left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).is_ok()
    }
}

impl Indexes {
    /// The index on the column at `path`.
    pub fn on(&self, layout: &Layout, path: &ColumnPath) -> Option<(&Index, Key)> {
        let physical_path = layout.physical_path(path)?;
        let index = self.manifest.indexes.iter().find(|index| index.physical_path == physical_path)?;
        Some((index, Key::of(layout, path).ok()?))
    }

    /// Whether [`Self::look_up`] has anything to look up.
    pub fn bear_on(&self, predicate: &PruningPredicate, layout: &Layout) -> bool {
        predicate.equalities().iter().any(|it| self.on(layout, it.path).is_some())
    }

    /// One for each index on a column that `predicate` tests.
    pub fn unused(&self, predicate: &PruningPredicate, layout: &Layout, why: Unused) -> Vec<IndexUse> {
        let indexed = predicate.paths().into_iter().filter_map(|path| self.on(layout, path));
        let uses = indexed.map(|(index, key)| IndexUse::new(index, layout, &key, Some(why)));
        uses.sorted_by(|a, b| a.name.cmp(&b.name)).collect()
    }

    /// What may pass `predicate` of the `candidates` among `files`.
    pub async fn look_up(
        &self,
        predicate: &PruningPredicate,
        files: &FileIndex,
        candidates: &BooleanBuffer,
        effort: Effort,
    ) -> Lookup {
        let (among, equalities) = (Among { files, candidates, effort }, predicate.equalities());
        let lookups = equalities.iter().map(|equality| self.look_up_one(equality, among)).collect_vec();
        let (mut selections, mut uses) = (Vec::new(), BTreeMap::<String, (IndexUse, Blocks)>::new());
        let mut lookups = stream::iter(lookups).buffered(CONCURRENT_READS);
        while let Some(lookup) = lookups.next().await {
            let Some((found, used)) = lookup else {
                selections.push(None);
                continue;
            };
            let (all, blocks) =
                uses.entry(used.name.clone()).or_insert_with(|| (used.clone(), Blocks::new()));
            if all.unused.is_some() {
                *all = used;
            }
            for (&file, more) in found.iter().flat_map(|it| &it.1) {
                *blocks.entry(file).or_default() |= more;
            }
            selections.push(found.map(|(whole, blocks)| Selection::new(whole, blocks)));
        }
        let selection =
            evaluate(predicate, files, &mut selections.into_iter()).and(candidates.clone().into());
        let counted = |(used, blocks): (IndexUse, Blocks)| IndexUse {
            files_hit: blocks.len() as u64,
            blocks_hit: blocks.values().map(RoaringBitmap::len).sum(),
            ..used
        };
        Lookup { selection, uses: uses.into_values().map(counted).collect() }
    }

    /// The files that the index says nothing of, and the blocks that it finds. `None` without one on the column.
    async fn look_up_one(
        &self,
        equality: &Equality<'_>,
        among: Among<'_>,
    ) -> Option<(Option<(BooleanBuffer, Blocks)>, IndexUse)> {
        let Among { files, candidates, .. } = among;
        let (index, key) =
            self.on(files.layout(), equality.path).filter(|it| it.1.is_read_as(equality.kind))?;
        let mut used = IndexUse::new(index, files.layout(), &key, None);
        let segments = index.segments_for(&key).collect_vec();
        let coverages = segments.iter().map(|segment| self.coverage(segment, files)).collect_vec();
        let coverages: Vec<_> = stream::iter(coverages).buffered(CONCURRENT_READS).collect().await;
        let mut relevant = Vec::new();
        for (segment, coverage) in segments.into_iter().zip(coverages) {
            match coverage {
                Ok(it) if (&it.covered & candidates).count_set_bits() > 0 => relevant.push((segment, it)),
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(table = %self.folder.table, error = weir_error::public_text(&error), "a segment of an index cannot be read");
                    used.damaged_segments += 1;
                }
            }
        }
        used.extent = extent_of(&relevant, among);
        let found = self.search_if_it_pays(equality, &relevant, among, used.extent).await;
        for &at in found.iter().flat_map(|hits| hits.damaged.iter().rev()) {
            relevant.remove(at);
            used.damaged_segments += 1;
            used.extent = extent_of(&relevant, among);
        }
        used.files_not_covered = candidates.count_set_bits() as u64 - used.extent.files;
        let hits = match found {
            Ok(_) if relevant.is_empty() => Err(Unused::NotCovered),
            other => other,
        };
        let Ok(hits) = hits.inspect_err(|why| used.unused = Some(*why)) else { return Some((None, used)) };
        let mut partial = Blocks::new();
        for (file, block) in hits.blocks {
            partial.entry(file).or_default().insert(block);
        }

        let mut whole = !&covered_by(&relevant, files);
        if equality.passes_null {
            let has_null = files.bounds(equality.path).map(|bounds| bounds.has_null());
            whole = &whole | &has_null.unwrap_or_else(|| BooleanBuffer::new_set(files.len()));
        }
        Some((Some((whole, partial)), used))
    }

    async fn search_if_it_pays(
        &self,
        equality: &Equality<'_>,
        segments: &[(&Segment, Arc<Coverage>)],
        among: Among<'_>,
        extent: Extent,
    ) -> Result<Hits, Unused> {
        let count = equality.count().ok_or(Unused::TooManyKeys)?;
        let is_thrifty = among.effort == Effort::BelowScan;
        let keys = |step| equality.keys(step).map(key_of).sorted_unstable().dedup().collect_vec();
        let budget = |keys: usize| Budget {
            entries: FEW_HITS.max(4 * extent.blocks).max(4 * keys as u64).into(),
            bytes: extent.bytes.max(if is_thrifty { 4 << 20 } else { 256 << 20 }).into(),
        };
        if is_thrifty && count >= 2 * SAMPLE_KEYS {
            let step = count / SAMPLE_KEYS;
            let sample = self.search(&keys(step), segments, among, &budget(SAMPLE_KEYS)).await?;
            let by_file = sample.blocks.iter().counts_by(|it| it.0).into_values().collect_vec();
            if extent.would_be_mostly_hit(&by_file, step) {
                return Err(Unused::MostBlocks);
            }
            if count > FEW_KEYS && count as u64 * ROWS_PER_KEY > extent.blocks * BLOCK_ROWS {
                return Err(Unused::TooManyKeys);
            }
        }
        let mut hits = self.search(&keys(1), segments, among, &budget(count)).await?;
        hits.blocks.sort_unstable();
        hits.blocks.dedup();
        let files = hits.blocks.chunk_by(|a, b| a.0 == b.0).count();
        // With the hits in hand, even one file is worth skipping. A few blocks are not.
        let skips_little =
            files as u64 == extent.files && extent.is_mostly(files as f64, hits.blocks.len() as f64);
        if skips_little && hits.damaged.is_empty() { Err(Unused::MostBlocks) } else { Ok(hits) }
    }

    async fn search(
        &self,
        keys: &[i64],
        segments: &[(&Segment, Arc<Coverage>)],
        among: Among<'_>,
        budget: &Budget,
    ) -> Result<Hits, Unused> {
        let mut searches = Vec::new();
        for (at, (segment, _)) in segments.iter().enumerate() {
            for part in &segment.parts {
                let keys = &keys[keys.partition_point(|key| *key < part.least)..];
                let keys = &keys[..keys.partition_point(|key| *key <= part.greatest)];
                if !keys.is_empty() {
                    searches.push(async move { (at, self.search_part(part, keys, budget).await) });
                }
            }
        }
        let mut hits = Hits { blocks: Vec::new(), damaged: Vec::new() };
        let mut searches = stream::iter(searches).buffer_unordered(CONCURRENT_READS);
        while let Some((at, found)) = searches.next().await {
            match found {
                Ok(blocks) => {
                    let blocks = blocks?.into_iter().filter_map(|block| segments[at].1.locate(block));
                    hits.blocks.extend(blocks.filter(|(file, _)| among.candidates.value(*file)));
                }
                Err(error) => {
                    tracing::warn!(table = %self.folder.table, error = weir_error::public_text(&error), "a segment of an index cannot be read");
                    hits.damaged.push(at);
                }
            }
        }
        hits.damaged.sort_unstable();
        hits.damaged.dedup();
        Ok(hits)
    }

    /// The segment's blocks that hold one of `keys`, unless finding them is past the `budget`.
    async fn search_part(
        &self,
        part: &Part,
        keys: &[i64],
        budget: &Budget,
    ) -> Result<Result<Vec<u64>, Unused>> {
        let directory = self.directory(part).await?;
        let (numbers, keys_of_pages): (Vec<_>, Vec<_>) = pages_with(&directory, keys).into_iter().unzip();
        // A key takes more than two pages only by filling those in between.
        let least_hits = (numbers.len().saturating_sub(2 * keys.len()) * PAGE_ENTRIES) as u64;
        if !Budget::spend(&budget.entries, least_hits) {
            return Ok(Err(Unused::MostBlocks));
        }
        let bytes = numbers.iter().map(|&at| directory[at].span()).map(|span| span.end - span.start).sum();
        if !Budget::spend(&budget.bytes, bytes) {
            return Ok(Err(Unused::TooManyKeys));
        }
        let mut blocks = Vec::new();
        let mut visit = |at: usize, bytes: &[u8]| {
            for &key in keys_of_pages[at] {
                let found = directory[numbers[at]].blocks_of(bytes, key);
                blocks.extend(found.map(|block| part.first_block.saturating_add(block.into())));
            }
        };
        self.visit_pages(part, &directory, &numbers, &mut visit).await?;
        let is_within = Budget::spend(&budget.entries, (blocks.len() as u64).saturating_sub(least_hits));
        Ok(if is_within { Ok(blocks) } else { Err(Unused::MostBlocks) })
    }
}

/// `found` has what the indexes say of each of the predicate's equalities, in turn.
fn evaluate(
    predicate: &PruningPredicate,
    files: &FileIndex,
    found: &mut dyn Iterator<Item = Option<Selection>>,
) -> Selection {
    let (all, none) = (BooleanBuffer::new_set, BooleanBuffer::new_unset);
    match predicate {
        PruningPredicate::All(children) => {
            children.iter().map(|it| evaluate(it, files, found)).fold(all(files.len()).into(), Selection::and)
        }
        PruningPredicate::Any(children) => {
            children.iter().map(|it| evaluate(it, files, found)).fold(none(files.len()).into(), Selection::or)
        }
        leaf => {
            let by_index = leaf.as_equality().and_then(|_| found.next().flatten());
            by_index.into_iter().fold(leaf.prune(files).into(), Selection::and)
        }
    }
}

fn covered_by(segments: &[(&Segment, Arc<Coverage>)], files: &FileIndex) -> BooleanBuffer {
    segments.iter().fold(BooleanBuffer::new_unset(files.len()), |all, (_, coverage)| &all | &coverage.covered)
}

/// Of the candidates that `segments` cover.
fn extent_of(segments: &[(&Segment, Arc<Coverage>)], Among { files, candidates, .. }: Among) -> Extent {
    let mut left: Vec<bool> = candidates.iter().collect();
    let mut extent = Extent::default();
    for (file, place) in segments.iter().flat_map(|(_, coverage)| coverage.live()) {
        if std::mem::take(&mut left[place]) {
            extent.files += 1;
            extent.blocks += file.blocks();
            extent.bytes = extent.bytes.saturating_add(files.sizes()[place]);
        }
    }
    extent
}
