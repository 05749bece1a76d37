//! Turns the positions of changed rows, and their replacements, into files and actions.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use roaring::RoaringTreemap;
use weir_delta::{
    Action, Add, Column, Layout, LocalTimes, Location, Snapshot, Transaction, keys, read_deletion_vector,
    write_deletion_vectors, zoneless_columns,
};
use weir_planner::SelectedFile;
use weir_proto::NewFile;
use weir_proto::split::Rows;
use weir_spark_sql::{BoundQuery, Relation};
use weir_worker::{FILE, ROW};

use super::Target;
use super::clustering::{COLUMNS_TAG, CUBE_TAG};
use super::files::{Distribution, Writer, check_rows, without_bins};
use super::target::vector_file;
use crate::context::Context;

/// A writer puts this many rows of a file back in order at a time.
const CELL_ROWS: u64 = 1 << 17;
/// Updated rows of several files share a new one if they are at most this much, and this fraction of those files.
/// That file spans all their ranges, so most scans will read it.
const SCATTERED_BYTES: f64 = (16 << 20) as f64;
const SCATTERED_FRACTION: f64 = 0.1;
const CONCURRENT_READS: usize = 16;

/// Positions of rows, by the position of their file in a snapshot.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowPositions(pub(crate) BTreeMap<usize, RoaringTreemap>);

impl RowPositions {
    pub(crate) fn len(&self) -> u64 {
        self.0.values().map(RoaringTreemap::len).sum()
    }

    pub(crate) fn add(&mut self, more: &Self) {
        for (file, rows) in &more.0 {
            *self.0.entry(*file).or_default() |= rows;
        }
    }

    /// The files that have positions, with `which` of their rows.
    pub(crate) fn selected_files(&self, which: fn(Vec<u8>) -> Rows) -> Result<Vec<SelectedFile>> {
        let selected = |(&file, rows): (&usize, &RoaringTreemap)| {
            Ok(SelectedFile { file, bin: 0, rows: Some(which(SelectedFile::encode(rows)?)) })
        };
        self.0.iter().map(selected).collect()
    }
}

/// A change of rows.
#[derive(Default)]
pub(crate) struct RowChanges {
    /// Files whose every row is deleted.
    pub(crate) dropped: Vec<usize>,
    pub(crate) deleted: RowPositions,
    pub(crate) updated: RowPositions,
    /// The new form of the updated rows: the columns of [`Target::tracked`], then each row's file
    /// and position.
    pub(crate) updates: Vec<LogicalPlan>,
    /// New rows, with the table's columns.
    pub(crate) inserts: Vec<LogicalPlan>,
}

impl Writer<'_> {
    /// Writes what `changes` calls for, and adds the actions to `transaction`. Returns the number of
    /// inserted rows.
    pub(crate) async fn apply(
        &self,
        base: &Arc<Snapshot>,
        changes: RowChanges,
        transaction: &mut Transaction,
    ) -> Result<u64> {
        let (mut updates, mut inserts) = (
            union(changes.updates.clone())?,
            union(changes.inserts.clone())?.map(|plan| self.target.with_identity_values(plan)).transpose()?,
        );
        let mut touched = changes.deleted.clone();
        touched.add(&changes.updated);
        // Readers derive the feed from entire files that were added or removed, unless the
        // commit has its own.
        let needs_feed = self.target.metadata.configuration.is_on(keys::CHANGE_FEED)
            && (touched.len() > 0 || self.context.staged().is_some());
        let mut materialized = Vec::new();
        for plan in [&mut updates, &mut inserts].into_iter().flatten().filter(|_| needs_feed).collect_vec() {
            let names = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
            let rows = self.materialize(BoundQuery { plan: plan.clone(), names }).await?;
            *plan = rows.relation.scan()?.plan;
            materialized.push(rows);
        }

        let (tracked, shared_bin) = (self.target.tracked(), self.bin_for_scattered(base, &changes.updated)?);
        let mut added = self
            .with_target(&tracked)
            .replace_rows(base, &touched, changes.updated.len(), updates.clone(), shared_bin)
            .await?;
        let inserted = if let Some(plan) = &inserts { self.insert(plan).await? } else { Vec::new() };
        let inserted_rows = super::rows_in(&inserted);
        self.target.advance_identity_marks(self.context, transaction, inserted_rows)?;
        let are_few = inserted.iter().map(|add| add.size as f64).sum::<f64>() <= SCATTERED_BYTES;
        let joins = shared_bin.is_some() && !inserted.is_empty() && are_few && tracked.layout == self.layout;
        added.extend(inserted);
        if joins {
            let (masked, new) = added.into_iter().partition(|add| add.deletion_vector.is_some());
            added = [masked, self.merge_small_files(new, false).await?].concat();
        }
        let written = super::rows_in(added.iter().filter(|add| add.deletion_vector.is_none()));
        if needs_feed {
            let mut files = self.feed(&changes, updates, inserts).await?;
            let old = changes
                .dropped
                .iter()
                .chain(touched.0.keys())
                .map(|&file| base.files.add_without_stats(file));
            let old: Vec<Add> = old.try_collect()?;
            let times = LocalTimes::of(&self.layout, self.context.zone(), &old)?;
            for add in &mut files {
                times.restore(add);
            }
            transaction.actions.extend(files.into_iter().map(|add| Action::ChangeFile(add.into())));
        }
        for rows in &materialized {
            self.release(rows).await;
        }
        for &file in changes.dropped.iter().chain(touched.0.keys()) {
            transaction.actions.push(base.files.add_without_stats(file)?.removal(true));
        }
        let names = match transaction.operation {
            "MERGE" => [
                "numTargetFilesAdded",
                "numTargetBytesAdded",
                "numTargetFilesRemoved",
                "numTargetRowsCopied",
                "numOutputRows",
            ],
            _ => ["numAddedFiles", "numAddedBytes", "numRemovedFiles", "numCopiedRows", "numOutputRows"],
        };
        let (bytes, removed) =
            (added.iter().map(|add| add.size).sum(), (changes.dropped.len() + touched.0.len()) as u64);
        let copied = written.saturating_sub(inserted_rows + changes.updated.len());
        transaction.metrics.extend(names.into_iter().zip([
            added.len() as u64,
            bytes,
            removed,
            copied,
            written,
        ]));
        transaction.actions.extend(added.into_iter().map(Action::Add));
        Ok(inserted_rows)
    }

    fn with_target<'a>(&'a self, target: &'a Target) -> Writer<'a> {
        Writer { target, layout: target.layout.clone(), ..self.clone() }
    }

    /// One of the files of the `updated` rows, if those are so few and scattered that they should share a new file.
    fn bin_for_scattered(&self, base: &Snapshot, updated: &RowPositions) -> Result<Option<u64>> {
        if !self.target.uses_vectors() || !self.target.clustering.is_empty() || updated.0.len() < 2 {
            return Ok(None);
        }
        let (mut rows, mut bytes) = (0.0, 0.0);
        for (&file, changed) in &updated.0 {
            let is_zoned = zoneless_columns(&self.layout, &base.files.add_without_stats(file)?).is_empty();
            let Some(stored) = base.files.stored_rows(file).filter(|_| is_zoned) else { return Ok(None) };
            rows += stored as f64;
            bytes += base.files.sizes()[file] as f64 * changed.len() as f64 / stored as f64;
        }
        let are_few = bytes <= SCATTERED_BYTES && updated.len() as f64 <= SCATTERED_FRACTION * rows;
        Ok(updated.0.keys().next().filter(|_| are_few).map(|&file| file as u64))
    }

    /// The files that take the place of the touched ones. Each holds rows of one old file, in their old order,
    /// unless the updated rows have a `shared_bin`.
    async fn replace_rows(
        &self,
        base: &Arc<Snapshot>,
        touched: &RowPositions,
        updated: u64,
        updates: Option<LogicalPlan>,
        shared_bin: Option<u64>,
    ) -> Result<Vec<Add>> {
        let (mut masked, mut copied, mut expected) = (Vec::new(), RowPositions::default(), Some(updated));
        for (&file, rows) in &touched.0 {
            match base.files.live_rows(file).map(|live| live.saturating_sub(rows.len())) {
                Some(0) => {}
                Some(_) if self.target.uses_vectors() => masked.push((base.files.add(file)?, rows.clone())),
                kept => {
                    copied.0.insert(file, rows.clone());
                    expected = expected.zip(kept).map(|(sum, kept)| sum + kept);
                }
            }
        }
        let mut added = hide_rows(self.context, &base.location, masked).await?;

        let kept =
            (copied.len() > 0).then(|| self.rows_of(copied.selected_files(Rows::Except)?)).transpose()?;
        let ranked = |plan: LogicalPlan| {
            let [file, row] = [FILE, ROW].map(|name| cast(ident(name), DataType::UInt64));
            let (bin, cell) = match shared_bin.filter(|_| copied.len() == 0) {
                Some(bin) => (lit(bin), file),
                None => (file, row.clone() / lit(CELL_ROWS)),
            };
            let order = [bin.alias("__weir_bin"), cell.alias("__weir_cell"), row.alias("__weir_rank")];
            LogicalPlanBuilder::from(plan).project(self.own_columns().chain(order))?.build()
        };
        // Rows that are only copied need no checking, and lie outside the part that a `REPLACE WHERE` covers.
        let writer = Writer {
            constraints: if updates.is_some() { self.constraints.clone() } else { Vec::new() },
            ..self.clone()
        };
        let Some(plan) = union(kept.into_iter().chain(updates).map(ranked).try_collect()?)? else {
            return Ok(added);
        };
        let files = writer.run(&self.context.planner().optimize(&plan)?, Distribution::Ranked).await?;
        check_rows(expected, files.iter().map(|(_, add)| add))?;
        for (bin, mut add) in files {
            let old = base.files.add_without_stats(bin as usize)?;
            LocalTimes::of(&self.layout, self.context.zone(), [&old])?.restore(&mut add);
            // A copy lies where its original did, so it stays in that one's cube.
            if copied.0.contains_key(&(bin as usize)) {
                for (name, value) in
                    [CUBE_TAG, COLUMNS_TAG].into_iter().filter_map(|name| Some((name, old.tag(name)?)))
                {
                    add.tags.get_or_insert_default().insert(name.into(), Some(value.into()));
                }
                add.clustering_provider = old.clustering_provider;
            }
            added.push(add);
        }
        Ok(added)
    }

    /// Writes the change data feed.
    async fn feed(
        &self,
        changes: &RowChanges,
        updates: Option<LogicalPlan>,
        inserts: Option<LogicalPlan>,
    ) -> Result<Vec<Add>> {
        let deleted = changes
            .deleted
            .selected_files(Rows::Only)?
            .into_iter()
            .chain(changes.dropped.iter().copied().map(SelectedFile::from));
        let by_change_type = [
            ("delete", Some(self.rows_of(deleted.collect())?)),
            ("update_preimage", Some(self.rows_of(changes.updated.selected_files(Rows::Only)?)?)),
            ("update_postimage", updates),
            ("insert", inserts),
        ];
        let labelled = by_change_type.into_iter().filter_map(|(kind, plan)| {
            let label =
                lit(datafusion::common::ScalarValue::Utf8View(Some(kind.into()))).alias("_change_type");
            Some(
                LogicalPlanBuilder::from(plan?)
                    .project(self.own_columns().chain([label]))
                    .and_then(LogicalPlanBuilder::build),
            )
        });
        let plan =
            union(labelled.try_collect()?)?.ok_or_else(|| exec_datafusion_err!("a feed without changes"))?;
        let mut layout = Layout::clone(&self.layout);
        layout.columns.push(Column::new("_change_type", &DataType::Utf8)?);
        let writer = Writer {
            layout: Arc::new(layout),
            folder: "_change_data/",
            constraints: Vec::new(),
            ..self.clone()
        };
        Ok(without_bins(writer.run(&self.context.planner().optimize(&plan)?, Distribution::Direct).await?))
    }

    fn rows_of(&self, selected_files: Vec<SelectedFile>) -> Result<LogicalPlan> {
        Ok(Relation::from(
            self.target.scan(self.context.zone())?.with_metadata_columns().with_files(selected_files),
        )
        .scan()?
        .plan)
    }

    fn own_columns(&self) -> impl Iterator<Item = Expr> {
        self.layout.columns.iter().map(|column| ident(column.name.to_lowercase()))
    }
}

/// The `add` actions of `files` with these rows hidden too.
pub(crate) async fn hide_rows(
    context: &Context,
    table: &Location,
    files: Vec<(Add, RoaringTreemap)>,
) -> Result<Vec<Add>> {
    let with_earlier = |(add, rows): (Add, RoaringTreemap)| async move {
        context.lake().access().check_file(table, &add)?;
        read_deletion_vector(table, &add).await.map(|earlier| (add, earlier | rows))
    };
    let files = stream::iter(files).map(with_earlier).buffered(CONCURRENT_READS).try_collect().await?;
    let added = write_deletion_vectors(table, files).await?;
    let written = added.first().map(|add| vector_file(table, add)).transpose()?.flatten();
    context.activity().leftovers.lock().extend(written.map(|path| NewFile { table: table.handle(), path }));
    Ok(added)
}

fn union(plans: Vec<LogicalPlan>) -> Result<Option<LogicalPlan>> {
    let mut plans = plans.into_iter();
    plans
        .next()
        .map(|first| plans.try_fold(LogicalPlanBuilder::from(first), LogicalPlanBuilder::union)?.build())
        .transpose()
}
