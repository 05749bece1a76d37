//! Writes rows in the order of a curve through several columns.
//!
//! The files of one such write are a cube: they do not overlap each other, but do overlap other cubes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, sort, take, take_record_batch};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{DFSchema, Result};
use datafusion::functions::math::expr_fn::random;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::physical_expr::expressions::Literal;
use futures::TryStreamExt;
use itertools::Itertools;
use weir_delta::{Add, ColumnPath, GIB, Layout, Snapshot};
use weir_worker::{Bin, Curve};

use super::field_of;
use super::files::{Distribution, Writer, without_bins};

/// Spark's tags for a file's cube, and for the columns that the cube is ordered by.
pub(super) const CUBE_TAG: &str = "ZCUBE_ID";
pub(super) const COLUMNS_TAG: &str = "ZCUBE_ZORDER_BY";
/// No more than this is clustered at once, and a cube of half of it is left alone.
pub(super) const CUBE_BYTES: u64 = 100 * GIB;

const SAMPLE_ROWS: usize = 100_000;
/// The ranks that each column is cut into.
const RANKS: usize = 2048;
/// The memory that a writer sorts at once.
const CELL_BYTES: f64 = 16.0 * 1024.0 * 1024.0;
/// A range of the curve gets a writer of its own once it has this many target sizes' worth of rows.
const BIN_TARGETS: u64 = 12;
const MAX_BINS: u64 = 256;

impl Writer<'_> {
    /// `plan` has the table's columns. `partition_bytes` is what a table partition takes on disk, if known.
    pub(super) async fn cluster(
        &self,
        plan: &LogicalPlan,
        by: &[ColumnPath],
        partition_bytes: Option<u64>,
    ) -> Result<Vec<Add>> {
        let (sample, rows) = self.sample(plan, by).await?;
        let axes: Vec<ArrayRef> = sample
            .columns()
            .iter()
            .map(|it| Ok(take(&sort(it, None)?, &evenly(it.len(), RANKS), None)?))
            .collect::<Result<_>>()?;
        let positions =
            Curve::new(&axes)?.positions(sample.columns())?.into_iter().sorted_unstable().collect_vec();

        let width = plan
            .schema()
            .fields()
            .iter()
            .map(|it| it.data_type().primitive_width().unwrap_or(40))
            .sum::<usize>() as f64;
        let bins = (partition_bytes.unwrap_or((rows * width / 8.0) as u64) / self.sizes.target / BIN_TARGETS)
            .clamp(1, MAX_BINS);
        // The width of strings is a guess, so the size on disk sets a lower limit on the cells.
        let on_disk = partition_bytes.unwrap_or(0) as f64;
        let files = (2.0 * on_disk / self.sizes.target as f64).min(RANKS as f64);
        let cells = bins as usize
            * (((rows * width).max(4.0 * on_disk) / CELL_BYTES).max(files) / bins as f64).ceil().max(1.0)
                as usize;
        let cuts = evenly(positions.len(), cells)
            .values()
            .iter()
            .skip(1)
            .map(|&at| positions[at as usize])
            .dedup()
            .collect();

        let schema = DFSchema::try_from(self.layout.schema(self.context.zone())?)?;
        let mut keys: Vec<_> = by
            .iter()
            .map(|path| self.context.planner().physical_expr(field_of(&self.layout, path), &schema))
            .try_collect()?;
        keys.extend(axes.into_iter().map(|axis| {
            Arc::new(Literal::new(SingleRowListArrayBuilder::new(axis).build_list_scalar())) as _
        }));
        let files = self
            .run(
                &self.context.planner().optimize(plan)?,
                Distribution::Assigned(Bin::Curve { cuts, bins }, keys),
            )
            .await?;
        let mut files = self.merge_small_files(without_bins(files), true).await?;

        let tags =
            [(CUBE_TAG, uuid::Uuid::new_v4().to_string()), (COLUMNS_TAG, columns_tag(&self.layout, by))];
        for add in &mut files {
            add.tags
                .get_or_insert_default()
                .extend(tags.clone().map(|(name, value)| (name.into(), Some(value))));
            add.clustering_provider = (!self.target.clustering.is_empty()).then(|| "liquid".into());
        }
        Ok(files)
    }

    /// Some rows of the columns `by`, and about how many rows there are in all.
    async fn sample(&self, plan: &LogicalPlan, by: &[ColumnPath]) -> Result<(RecordBatch, f64)> {
        let keys =
            by.iter().enumerate().map(|(at, path)| field_of(&self.layout, path).alias(format!("key{at}")));
        let keys = LogicalPlanBuilder::from(plan.clone()).project(keys)?;
        let optimized = self.context.planner().optimize(keys.plan())?;
        let mut fraction = (SAMPLE_ROWS as f64 / self.context.planner().estimate_rows(&optimized)?).min(1.0);
        loop {
            let drawn = self
                .context
                .planner()
                .optimize(&keys.clone().filter(random().lt(lit(fraction)))?.build()?)?;
            let mut batches = self.context.runner().run(&drawn, &Ok).await?;
            // If the estimate was too low, too many rows come, so only one in `stride` is kept.
            let (mut kept, mut seen, mut stride) = (Vec::<RecordBatch>::new(), 0, 1);
            while let Some(batch) = batches.try_next().await? {
                seen += batch.num_rows();
                kept.push(thinned(&batch, stride)?);
                if seen / stride > 4 * SAMPLE_ROWS {
                    stride *= 2;
                    kept = vec![thinned(&concat_batches(&batch.schema(), &kept)?, 2)?];
                }
            }
            if fraction == 1.0 || seen >= SAMPLE_ROWS / 20 {
                let schema = kept.first().map_or(drawn.schema().inner().clone(), RecordBatch::schema);
                return Ok((concat_batches(&schema, &kept)?, seen as f64 / fraction));
            }
            fraction = (fraction * SAMPLE_ROWS as f64 / seen.max(1) as f64).min(1.0);
        }
    }
}

pub(super) fn columns_tag(layout: &Layout, by: &[ColumnPath]) -> String {
    serde_json::json!(by.iter().map(|path| layout.name_of(path)).collect_vec()).to_string()
}

/// The bytes of the files that were written in the order of the table's present clustering columns.
pub(crate) fn clustered_bytes(table: &Snapshot) -> Result<u64> {
    let by = table.clustering()?;
    let (tag, mut bytes) = (columns_tag(&table.layout, &by), 0);
    for file in (0..table.files.len()).filter(|_| !by.is_empty()) {
        let add = table.files.add_without_stats(file)?;
        bytes += if add.tag(COLUMNS_TAG) == Some(&tag) { add.size } else { 0 };
    }
    Ok(bytes)
}

/// Up to `count` positions below `length`, evenly spaced from 0.
fn evenly(length: usize, count: usize) -> UInt32Array {
    let count = count.min(length);
    (0..count).map(|at| (at * length / count) as u32).collect()
}

fn thinned(batch: &RecordBatch, stride: usize) -> Result<RecordBatch> {
    Ok(take_record_batch(batch, &evenly(batch.num_rows(), batch.num_rows().div_ceil(stride)))?)
}

/// How many of the smallest `cubes` to cluster again, together with `fresh` bytes that are in no cube.
///
/// A cube is redone once the smaller ones add up to about its size. So each row is rewritten, and
/// each value lies in, a number of cubes that is logarithmic in the table's size.
pub(super) fn cubes_to_merge(fresh: u64, cubes: &[u64]) -> usize {
    let within = |factor: f64| {
        let below = cubes.iter().scan(fresh, |sum, size| Some(std::mem::replace(sum, *sum + size)));
        below
            .zip(cubes)
            .positions(|(below, &size)| size as f64 <= factor * below as f64)
            .last()
            .map_or(0, |last| last + 1)
    };
    // Taking in more than it takes to start keeps the result from calling for another merge at once.
    if fresh > 0 || within(1.2) > 0 { within(1.8) } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appends_are_rewritten_a_logarithmic_number_of_times() {
        let (mut cubes, mut rewritten) = (vec![100_000u64], 0);
        for _ in 0..1000 {
            let merged: u64 = 100 + cubes.drain(..cubes_to_merge(100, &cubes)).sum::<u64>();
            rewritten += merged;
            cubes.push(merged);
            cubes.sort_unstable();
            assert_eq!(cubes_to_merge(0, &cubes), 0);
            assert!(cubes.len() <= 12);
        }
        assert!(rewritten <= 12 * 100 * 1000);
    }
}
