//! Merges segments into one whose parts do not overlap, a range of keys at a time.

use std::collections::HashMap;
use std::ops::Range;

use datafusion_common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::build::PartWriter;
use crate::folder::{Folder, damaged};
use crate::part::{Entry, Page, Part};
use crate::segment::{Segment, file_of, first_blocks};

const CONCURRENT_READS: usize = 8;
const EVERY_KEY: Range<i128> = i64::MIN as i128..i64::MAX as i128 + 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merge {
    pub inputs: Vec<Segment>,
    /// Has its list of files, and no parts yet. The entries of other files are dropped.
    pub output: Segment,
    /// Each takes a range of keys.
    pub jobs: usize,
}

/// A part to be merged.
struct Input<'a> {
    part: &'a Part,
    pages: Vec<Page>,
    segment: usize,
}

/// How the blocks of an input are numbered in the output.
struct Renumbering {
    old_starts: Vec<u64>,
    new_starts: Vec<Option<u64>>,
}

impl Merge {
    /// Every job reads the same directories, so they agree on their ranges.
    pub async fn run(&self, job: usize, writer: &mut PartWriter) -> Result<()> {
        let folder = &writer.folder.clone();
        let (renumberings, inputs) = (self.renumberings(folder).await?, self.parts(folder).await?);
        let pages =
            inputs.iter().flat_map(|it| &it.pages).map(|page| (page.first.into(), page.entries.into()));
        let pages: Vec<(i128, u64)> = pages.sorted().collect();
        let per_job = pages.iter().map(|it| it.1).sum::<u64>().div_ceil(self.jobs.max(1) as u64);
        let Some(own) = cut(&pages, &EVERY_KEY, per_job).into_iter().nth(job) else { return Ok(()) };
        // The pages that start before a range have entries in it too.
        for keys in cut(&pages, &own, writer.capacity as u64 * 7 / 8) {
            let reads = inputs.iter().map(|input| input.read(folder, &keys)).collect_vec();
            let mut reads = stream::iter(reads).buffered(CONCURRENT_READS);
            while let Some((input, pages)) = reads.try_next().await? {
                for (page, bytes) in pages {
                    let entries = (0..page.entries.into()).map(|at| page.entry(&bytes, at));
                    let entries =
                        entries.filter(|entry| keys.contains(&entry.key().into())).filter_map(|entry| {
                            let old = input.part.first_block.saturating_add(entry.block().into());
                            Some(Entry::new(entry.key(), renumberings[input.segment].of(old)?))
                        });
                    writer.extend(entries).await?;
                }
            }
            writer.flush().await?;
        }
        Ok(())
    }

    async fn renumberings(&self, folder: &Folder) -> Result<Vec<Renumbering>> {
        let kept = self.output.read_files(folder).await?;
        let kept: HashMap<_, _> =
            kept.iter().zip(first_blocks(&kept)).map(|(it, at)| (it.id, (it.rows, at))).collect();
        let mut renumberings = Vec::new();
        for segment in &self.inputs {
            let (files, mut new_starts) = (segment.read_files(folder).await?, Vec::new());
            for file in &files {
                match kept.get(&file.id) {
                    Some(&(rows, _)) if rows != file.rows => return Err(damaged(segment.id)),
                    found => new_starts.push(found.map(|it| it.1)),
                }
            }
            renumberings.push(Renumbering { old_starts: first_blocks(&files), new_starts });
        }
        Ok(renumberings)
    }

    async fn parts(&self, folder: &Folder) -> Result<Vec<Input<'_>>> {
        let mut reads = Vec::new();
        for (segment, input) in self.inputs.iter().enumerate() {
            for part in &input.parts {
                reads.push(async move { Ok(Input { part, pages: part.directory(folder).await?, segment }) });
            }
        }
        stream::iter(reads).buffered(CONCURRENT_READS).try_collect().await
    }
}

impl Input<'_> {
    async fn read(&self, folder: &Folder, keys: &Range<i128>) -> Result<(&Self, Vec<(&Page, bytes::Bytes)>)> {
        let from = self.pages.partition_point(|page| i128::from(page.last) < keys.start);
        let pages =
            self.pages[from..].iter().take_while(|page| i128::from(page.first) < keys.end).collect_vec();
        let bytes = if pages.is_empty() { Vec::new() } else { self.part.read(folder, &pages).await? };
        Ok((self, pages.into_iter().zip(bytes).collect()))
    }
}

impl Renumbering {
    fn of(&self, block: u64) -> Option<u32> {
        let file = file_of(&self.old_starts, block)?;
        // `read_files` has seen to it that the number fits.
        Some((self.new_starts[file]? + block - self.old_starts[file]) as u32)
    }
}

/// Cuts `keys` into ranges in which pages of at least so many `entries` start, but for the last. `pages` are first
/// keys and counts, in order.
fn cut(pages: &[(i128, u64)], keys: &Range<i128>, entries: u64) -> Vec<Range<i128>> {
    let (mut ranges, mut start, mut filled) = (Vec::new(), keys.start, 0);
    for &(first, count) in pages.iter().filter(|page| keys.contains(&page.0)) {
        if filled >= entries.max(1) && first > start {
            ranges.push(start..first);
            (start, filled) = (first, 0);
        }
        filled += count;
    }
    ranges.push(start..keys.end);
    ranges
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_jobs_leave_out_no_key(pages in proptest::collection::vec((-5..5i128, 1..9u64), 0..30), jobs in 1..6u64) {
            let pages = pages.into_iter().sorted().collect_vec();
            let ranges = cut(&pages, &EVERY_KEY, pages.iter().map(|it| it.1).sum::<u64>().div_ceil(jobs));
            let joined = ranges.iter().take(jobs as usize).cloned();
            let joined = joined.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) });
            prop_assert_eq!(joined.collect_vec(), [EVERY_KEY]);
        }
    }
}
