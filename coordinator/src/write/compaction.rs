//! Rewrites files without changing rows: what `OPTIMIZE` and auto compaction both do.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::Array;
use arrow::compute::concat;
use datafusion::common::Result;
use itertools::Itertools;
use weir_delta::{Action, Add, ColumnPath, FileIndex, Snapshot, TargetSizes, ZoneMaps, zoneless_columns};
use weir_planner::SelectedFile;
use weir_spark_sql::Relation;

use super::Target;
use super::clustering::{COLUMNS_TAG, CUBE_BYTES, CUBE_TAG, columns_tag, cubes_to_merge};
use super::files::{COPY_ZONE, TARGET_TAG, Writer, without_bins};
use super::replacement::{Replacement, Survivors};
use crate::context::Context;
use crate::settings::Setting;

/// The least and the most bytes of a bin, as multiples of the target size, where there is that much.
const BIN_TARGETS: (u64, u64) = (3, 16);
/// The files whose bounds are looked at to find the column that a partition is ordered by.
const SAMPLE_FILES: usize = 256;

/// What a compaction is to achieve.
pub(crate) struct Compaction {
    pub(crate) sizes: TargetSizes,
    /// The columns to order rows by. Without any, rows keep their order.
    pub(crate) cluster_by: Vec<ColumnPath>,
    pub(crate) is_full: bool,
    pub(crate) is_auto: bool,
    /// Whether to rewrite every file that is given, each by itself.
    pub(crate) is_purge: bool,
    /// The most files of a commit. A small one is seldom lost to another writer.
    pub(crate) max_files: Option<usize>,
    pub(crate) parameters: BTreeMap<&'static str, String>,
}

/// What a compaction did.
#[derive(Default)]
pub(crate) struct CompactionSummary {
    pub(crate) added: Vec<u64>,
    pub(crate) removed: Vec<u64>,
    pub(crate) partitions: usize,
    pub(crate) bins: usize,
    pub(crate) batches: usize,
    /// The files that were due, and stay because another commit took them or their neighbours.
    pub(crate) lost: usize,
}

struct File {
    at: usize,
    add: Add,
    /// Whether it has too many deleted rows.
    has_many_deletes: bool,
}

pub(super) async fn auto_compact(context: &Context, written_to: &Target, written: &[Add]) -> Result<()> {
    let Some(snapshot) = context.lake().latest(&written_to.location).await? else {
        return Ok(());
    };
    let target = Target::of(&written_to.name, &snapshot)?;
    let new = Snapshot::unlogged(&target.location, &target.layout, snapshot.files.zone(), written)?;
    let touched: HashSet<_> = (0..written.len()).map(|file| new.partition_of(file)).collect();
    let files =
        (0..snapshot.files.len()).filter(|&file| touched.contains(&snapshot.partition_of(file))).collect();
    let compaction = Compaction {
        sizes: target.sizes(
            context.settings(),
            Setting::AutoCompactTarget,
            Some(Setting::AutoCompactMinimum),
        )?,
        cluster_by: Vec::new(),
        is_full: false,
        is_auto: true,
        is_purge: false,
        max_files: None,
        parameters: BTreeMap::new(),
    };
    compaction.compact(context, &target, &snapshot, files).await.map(drop)
}

impl Compaction {
    /// Rewrites those of `files` that need it, and commits in batches.
    pub(crate) async fn compact(
        &self,
        context: &Context,
        target: &Target,
        snapshot: &Arc<Snapshot>,
        files: Vec<usize>,
    ) -> Result<CompactionSummary> {
        // A partition value without a zone means another instant to each reader. Merging its rows with those
        // of a value that has a zone would change them, so the two never share a file or a batch.
        let (snapshot, mut classes) = (snapshot.in_zone(COPY_ZONE), BTreeMap::<_, Vec<_>>::new());
        for file in files {
            let class = zoneless_columns(&snapshot.layout, &snapshot.files.add_without_stats(file)?);
            classes.entry(class).or_default().push(file);
        }
        let mut summary = CompactionSummary::default();
        for files in classes.into_values() {
            self.compact_alike(context, target, &snapshot, files, &mut summary).await?;
        }
        Ok(summary)
    }

    async fn compact_alike(
        &self,
        context: &Context,
        target: &Target,
        snapshot: &Arc<Snapshot>,
        files: Vec<usize>,
        summary: &mut CompactionSummary,
    ) -> Result<()> {
        let mut units: Vec<Vec<Vec<usize>>> = Vec::new();
        let ratio = if self.is_full { 0.0 } else { context.settings().number(Setting::DeletedRatio) };
        let partitions = files.into_iter().into_group_map_by(|&file| snapshot.partition_of(file));
        for members in partitions.into_values().sorted() {
            let file = |&at: &usize| {
                let add = snapshot.files.add_without_stats(at)?;
                let rows = snapshot.files.live_rows(at).unwrap_or(0) + add.deleted_rows();
                Result::<_>::Ok(File {
                    at,
                    has_many_deletes: add.deleted_rows() as f64 > ratio * rows as f64,
                    add,
                })
            };
            let files: Vec<File> = members.iter().map(file).try_collect()?;
            let before = units.len();
            if self.is_purge {
                units.extend(members.iter().map(|&file| vec![vec![file]]));
            } else if self.cluster_by.is_empty() {
                let chosen = in_key_order(snapshot, &members, self.small_files(context, files))?;
                // The small files of a batch's bins are merged together, which leaves one tail for each
                // batch at worst.
                let batches = runs(
                    &chosen,
                    snapshot,
                    context.settings().amount(Setting::OptimizeBatch).max(BIN_TARGETS.1 * self.sizes.target),
                );
                units.extend(batches.iter().map(|batch| self.bins(batch, snapshot, context)));
            } else {
                units.extend(
                    runs(&self.unclustered(target, files), snapshot, CUBE_BYTES)
                        .into_iter()
                        .map(|cube| vec![cube]),
                );
            }
            summary.partitions += usize::from(units.len() > before);
        }

        let bytes = |bins: &[Vec<usize>]| {
            bins.iter().flatten().map(|&file| snapshot.files.sizes()[file]).sum::<u64>()
        };
        let total = summary.removed.len() + units.iter().flatten().map(Vec::len).sum::<usize>();
        if let Some(count) = self.max_files {
            for files in units.iter().flatten().flat_map(|bin| bin.chunks(count)) {
                let survivors = Survivors::of(context, target, snapshot).await?;
                let left = files.iter().copied().filter(|&file| survivors.include(&[file])).collect_vec();
                summary.lost += files.len() - left.len();
                if left.len() > 1 {
                    self.rewrite(context, target, snapshot, &[left], summary).await?;
                }
            }
            return Ok(());
        }
        let mut units = units.into_iter().peekable();
        while let Some(mut bins) = units.next() {
            while let Some(more) = units.next_if(|more| {
                bytes(&bins) + bytes(more) <= context.settings().amount(Setting::OptimizeBatch)
            }) {
                bins.extend(more);
            }
            context.activity().set_step(format!("rewritten {} of {total} files", summary.removed.len()));
            self.rewrite(context, target, snapshot, &bins, summary).await?;
        }
        Ok(())
    }

    /// The files of one partition to merge, in the order that they were written.
    fn small_files(&self, context: &Context, mut files: Vec<File>) -> Vec<usize> {
        let (settings, TargetSizes { target, minimum, .. }) = (context.settings(), self.sizes);
        let has_met_own = |add: &Add| {
            add.tag(TARGET_TAG).and_then(|it| it.parse().ok()).is_some_and(|own: u64| add.size >= own / 2)
        };
        let is_small =
            |add: &Add| add.size < minimum && !(settings.is_on(Setting::FileLevelTarget) && has_met_own(add));
        let is_forced = |file: &File| {
            file.has_many_deletes || (self.is_full && file.add.size as f64 > 1.15 * target as f64)
        };
        files.retain(|file| is_small(&file.add) || (is_forced(file) && !self.is_auto));
        let (count, bytes) = (files.len() as u64, files.iter().map(|file| file.add.size).sum::<u64>() as f64);
        let gains = count as f64 > (bytes / target as f64).ceil();
        let is_due = match () {
            () if self.is_auto => gains && count >= settings.amount(Setting::AutoCompactFiles),
            () if files.iter().any(is_forced) => true,
            () if settings.is_on(Setting::Fast) => {
                gains
                    && (count >= settings.amount(Setting::FastFiles)
                        || bytes >= minimum as f64 * settings.number(Setting::FastCoefficient))
            }
            () => gains,
        };
        files
            .iter()
            .filter(|_| is_due)
            .sorted_by_key(|file| file.add.modification_time)
            .map(|file| file.at)
            .collect()
    }

    /// The files of one partition to cluster.
    fn unclustered(&self, target: &Target, files: Vec<File>) -> Vec<usize> {
        let columns = columns_tag(&target.layout, &self.cluster_by);
        let cube_of = |file: &File| {
            let is_current =
                !self.is_full && !file.has_many_deletes && file.add.tag(COLUMNS_TAG) == Some(&columns);
            file.add.tag(CUBE_TAG).filter(|_| is_current).map(str::to_owned)
        };
        let bytes = |files: &[File]| files.iter().map(|file| file.add.size).sum::<u64>();
        let mut cubes = files.into_iter().into_group_map_by(cube_of);
        let mut fresh = cubes.remove(&None).unwrap_or_default();
        // A cube that was cut for a much smaller target is redone, once.
        let is_fragmented = |cube: &Vec<File>| {
            let is_outgrown = |it: &&File| {
                it.add.size < self.sizes.minimum
                    && it.add.tag(TARGET_TAG) != Some(&self.sizes.target.to_string())
            };
            cube.iter().filter(is_outgrown).count() > (cube.len() / 2).max(1)
        };
        let (fragmented, cubes): (Vec<_>, Vec<_>) = cubes.into_values().partition(is_fragmented);
        fresh.extend(fragmented.into_iter().flatten());
        let cubes = cubes
            .into_iter()
            .filter(|cube| bytes(cube) < CUBE_BYTES / 2)
            .sorted_by_key(|cube| bytes(cube))
            .collect_vec();
        let merged = cubes_to_merge(bytes(&fresh), &cubes.iter().map(|cube| bytes(cube)).collect_vec());
        fresh.iter().chain(cubes[..merged].iter().flatten()).map(|file| file.at).collect()
    }

    /// Cuts `files` into runs of a multiple of the target size, enough of them to keep the writers busy.
    fn bins(&self, files: &[usize], snapshot: &Snapshot, context: &Context) -> Vec<Vec<usize>> {
        let targets = files.iter().map(|&file| snapshot.files.sizes()[file]).sum::<u64>() / self.sizes.target;
        let writers = context.runner().parallelism() as u64;
        runs(
            files,
            snapshot,
            (targets / writers).clamp(BIN_TARGETS.0, BIN_TARGETS.1).saturating_mul(self.sizes.target),
        )
    }

    async fn rewrite(
        &self,
        context: &Context,
        target: &Target,
        snapshot: &Arc<Snapshot>,
        bins: &[Vec<usize>],
        summary: &mut CompactionSummary,
    ) -> Result<()> {
        let sizes = TargetSizes { is_from_table: self.sizes.is_from_table || !self.is_auto, ..self.sizes };
        let tracked = target.tracked();
        let writer = Writer { sizes, ..Writer::new(context, &tracked, Vec::new())? };
        let (due, mut kept_bins) = (bins.iter().map(Vec::len).sum::<usize>(), bins.len());
        let mut removed = bins.concat();
        let added = if self.is_purge || self.cluster_by.is_empty() {
            let files = writer.rewrite_bins(snapshot, bins).await?;
            // Once their small files are merged, the bins of a partition stand or fall together.
            let survivors = Survivors::of(context, target, snapshot).await?;
            let are_kept = bins.iter().map(|bin| survivors.include(bin)).collect_vec();
            let kept = bins.iter().zip(&are_kept).filter(|it| *it.1).map(|it| it.0.clone()).collect_vec();
            (removed, kept_bins) = (kept.concat(), kept.len());
            let files = without_bins(files.into_iter().filter(|(bin, _)| are_kept[*bin as usize]).collect());
            if self.is_purge { files } else { writer.merge_small_files(files, true).await? }
        } else {
            let plan = Relation::from(
                tracked
                    .scan(COPY_ZONE)?
                    .with_files(removed.iter().copied().map(SelectedFile::from).collect()),
            )
            .scan()?
            .plan;
            let bytes = removed.iter().map(|&file| snapshot.files.sizes()[file]).sum::<u64>();
            writer.cluster(&plan, &self.cluster_by, Some(bytes / bins.len() as u64)).await?
        };

        let mut transaction = target.transaction(if self.is_purge { "REORG" } else { "OPTIMIZE" })?;
        transaction.parameters = self.parameters.clone();
        transaction.parameters.insert("auto", self.is_auto.to_string());
        let parts = Replacement::by_partition(snapshot, removed, added)?;
        let Replacement { old, new } =
            Replacement::commit(context, target, snapshot, parts, transaction).await?;
        context.activity().sweep().await;
        summary.added.extend(new.iter().map(|add| add.size));
        summary.removed.extend(old.iter().map(|&file| snapshot.files.sizes()[file]));
        summary.lost += due - old.len();
        if !old.is_empty() {
            summary.bins += kept_bins;
            summary.batches += 1;
        }
        Ok(())
    }
}

impl Target {
    /// The actions that rewrite each of `files` by itself, in this table's present types.
    pub(crate) async fn rewrite_each(
        &self,
        context: &Context,
        base: &Arc<Snapshot>,
        files: &[usize],
    ) -> Result<Vec<Action>> {
        let (tracked, bins) = (self.tracked(), files.iter().map(|&file| vec![file]).collect_vec());
        let mut added = vec![Vec::new(); files.len()];
        for (bin, add) in Writer::new(context, &tracked, Vec::new())?.rewrite_bins(base, &bins).await? {
            added[bin as usize].push(add);
        }
        bins.into_iter()
            .zip(added)
            .map(|(old, new)| Replacement { old, new }.actions(base))
            .flatten_ok()
            .collect()
    }
}

/// Cuts `files` into runs of at least `bytes`. A shorter rest joins the run before it.
fn runs(files: &[usize], snapshot: &Snapshot, bytes: u64) -> Vec<Vec<usize>> {
    let (mut runs, mut filled) = (Vec::<Vec<usize>>::new(), bytes);
    let mut left: u64 = files.iter().map(|&file| snapshot.files.sizes()[file]).sum();
    for &file in files {
        if runs.is_empty() || (filled >= bytes && left >= bytes) {
            runs.push(Vec::new());
            filled = 0;
        }
        if let Some(run) = runs.last_mut() {
            run.push(file);
        }
        filled += snapshot.files.sizes()[file];
        left -= snapshot.files.sizes()[file];
    }
    runs
}

/// `chosen`, sorted by the column whose ranges separate the partition's files best, if one does. Merging
/// files that lie far apart in it would give a file that no filter can skip.
fn in_key_order(snapshot: &Snapshot, partition: &[usize], mut chosen: Vec<usize>) -> Result<Vec<usize>> {
    if chosen.len() < 3 {
        return Ok(chosen);
    }
    let sampled = partition.iter().step_by(partition.len().div_ceil(SAMPLE_FILES));
    let adds: Vec<Add> = sampled.map(|&file| snapshot.files.add(file)).try_collect()?;
    let sample = FileIndex::new(
        snapshot.layout.clone(),
        COPY_ZONE,
        adds.into_iter().sorted_by_key(|add| add.modification_time).map(Ok),
    )?;
    let score = |path: ColumnPath| {
        let written = ranked(&sample, &path)?.into_iter().flatten().collect_vec();
        let sorted = written.iter().sorted().collect_vec();
        // Adjacent files may share a value, so each is compared with the one after next.
        let apart = sorted.iter().zip(sorted.iter().skip(2)).filter(|(low, high)| low.1 < high.0).count();
        let in_write_order = written.iter().tuple_windows().filter(|(a, b)| a <= b).count();
        (apart * 2 + 2 >= sample.len() && apart > 0).then_some((
            apart * 10 / sample.len(),
            in_write_order,
            path,
        ))
    };
    let columns = snapshot.layout.stats_columns(&snapshot.metadata.configuration);
    if let Some((.., path)) = columns.into_iter().rev().filter_map(score).max_by_key(|it| (it.0, it.1)) {
        let index = FileIndex::new(
            snapshot.layout.clone(),
            COPY_ZONE,
            chosen.iter().map(|&file| snapshot.files.add(file)),
        )?;
        let ranges = ranked(&index, &path).unwrap_or_else(|| vec![None; chosen.len()]);
        chosen = chosen
            .into_iter()
            .zip(ranges)
            .sorted_by_key(|(_, range)| (range.is_none(), *range))
            .map(|it| it.0)
            .collect();
    }
    Ok(chosen)
}

/// Each file's bounds for a column, as ranks among all the bounds.
fn ranked(files: &FileIndex, path: &ColumnPath) -> Option<Vec<Option<(u32, u32)>>> {
    let bounds = files.bounds(path)?;
    let ranks = weir_delta::ranks(&concat(&[&bounds.min, &bounds.max]).ok()?, false).ok()?;
    let range = |file| {
        (bounds.min.is_valid(file) && bounds.max.is_valid(file))
            .then(|| (ranks[file], ranks[files.len() + file]))
    };
    Some((0..files.len()).map(range).collect())
}
