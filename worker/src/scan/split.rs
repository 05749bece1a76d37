//! Reads one split: a file, or a slice of one.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringViewArray, UInt64Array, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Fields, Schema};
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use futures::stream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowPredicate, ArrowPredicateFn, ArrowReaderMetadata, RowFilter as ParquetRowFilter,
};
use roaring::RoaringTreemap;
use weir_delta::{
    Add, FileIndex, LegacyCalendar, PruningPredicate, Tracked, partition_values, read_deletion_vector,
};
use weir_error::{Error, ErrorClass};
use weir_filter::Filter;
use weir_formats::{Reading, TextFile, TextFormat, read_text, survey_piece};
use weir_proto::{Split, split};

use super::adapt::{adapt_values, locate};
use super::decoding::{Decoding, MakeFilter, Weight};
use super::file::DataFile;
use super::lineage::Lineage;
use super::projection::{ColumnSource, FileProjection, with_rows};
use super::pruning::{RowGroups, RowRanges, slice_of};
use super::row_filter::RowFilter;
use super::task::ScanTask;
use super::{FILE, ROW};
use crate::batches::Batches;
use crate::spill::used_bytes;
use crate::wire::garbled;

/// About what a reader of text buffers.
const TEXT_BYTES: usize = 16 << 20;

/// Completes once the split is open. So that several can be on their way at once, its first rows are fetched too,
/// if there is room for them.
pub(super) async fn read_split(task: Arc<ScanTask>, split: Split) -> Result<Batches> {
    let add: Add = serde_json::from_str(&split.add).map_err(garbled)?;
    let mut reader = SplitReader::new(&task, &split, &add);
    let mut batches = reader.open().await?;
    let (bytes, held) = (reader.held_bytes, task.reserve_ahead(reader.held_bytes));
    let first = if held.is_some() { batches.next().await } else { None };
    let (mut held, mut is_measured) = (held, false);
    let batches = stream::iter(first).chain(batches).inspect_ok(move |batch| {
        held.get_or_insert_with(|| task.reserve(bytes));
        if batch.num_rows() > 0 && !std::mem::replace(&mut is_measured, true) {
            task.link.record_width(used_bytes(batch) / batch.num_rows());
        }
    });
    Ok(batches.boxed())
}

struct SplitReader<'a> {
    task: &'a Arc<ScanTask>,
    split: &'a Split,
    add: &'a Add,
    /// The filters that have arrived by now, with their keys.
    probes: Vec<(PhysicalExprRef, Arc<Filter>)>,
    /// What the split keeps in memory while it is read.
    held_bytes: usize,
}

impl<'a> SplitReader<'a> {
    fn new(task: &'a Arc<ScanTask>, split: &'a Split, add: &'a Add) -> Self {
        let probes = task.plan.scan.probes.iter().zip(&task.plan.expressions);
        let probes = probes.filter_map(|(probe, key)| {
            Some((key.clone(), task.link.filter(probe.filter, probe.comparison)?))
        });
        Self { task, split, add, probes: probes.collect(), held_bytes: 0 }
    }

    async fn open(&mut self) -> Result<Batches> {
        let Self { task, split, add, .. } = *self;
        let (plan, scan) = (&task.plan, &task.plan.scan);
        let pruning = self.pruning();
        if split.has_bounds
            && !pruning.prune(&FileIndex::new(scan.layout.clone(), &scan.zone, [Ok(add.clone())])?).value(0)
        {
            return Ok(stream::empty().boxed());
        }

        let filtered = columns_of(plan.predicates().iter().chain(self.probes.iter().map(|(key, _)| key)));
        let returned = &columns_of(plan.top().map(|(_, key)| key)) | &scan.columns.iter().copied().collect();
        let all = &filtered | &returned;
        // If no stored column is needed, slice 0 makes up all the file's rows and the other slices none.
        // Rows would be lost or doubled if two slices decided this differently, so filters that have not
        // arrived count too.
        let needs_file =
            columns_of(&plan.expressions).iter().chain(&scan.columns).any(|at| self.is_stored(*at));
        if let Some(count) = add.rows().filter(|_| !needs_file) {
            let rows = self.wanted_rows().await?.and(&RowRanges::new((split.slice == 0).then_some(0..count)));
            let projection = self.projection(&all, &Fields::empty(), None)?;
            return self.finish(columnless_batches(rows.count(), task.batch_rows), projection, rows, true);
        }

        task.link.count(scan.id, |counts| counts.files.push(split.file));
        if let Reading::Text(format) | Reading::Survey(format) = &*scan.reading {
            self.held_bytes = (add.size as usize).min(task.partition_bytes).min(TEXT_BYTES);
            return self.open_text(format, &all).await;
        }
        let context = format!("cannot read {} of table {}", add.path, scan.table);
        let unreadable = move |error: DataFusionError| ErrorClass::Damaged.wrap(&context, error);
        let (wanted, opened) =
            tokio::join!(self.wanted_rows(), DataFile::open(task, add, split.rows.as_ref()));
        let (wanted, (file, footer)) = (wanted?, opened.map_err(&unreadable)?);
        let calendar = LegacyCalendar::of(footer.metadata());
        let mut groups = RowGroups::new(&footer, &scan.layout, calendar.as_ref(), self.is_plain_parquet());
        if split.runs.is_empty() {
            groups.load_bloom_filters(&file, &pruning).await;
        }
        let (passed, skipped) = groups.prune(&pruning);
        let rows = passed.and(&slice_of(&groups.spans, split.slice, split.slices)).and(&wanted);
        task.link.count(scan.id, |counts| {
            counts.row_groups_skipped += if split.slice == 0 { skipped as u64 } else { 0 };
            counts.rows_decoded += rows.count();
        });

        let groups = rows.groups(&groups.spans);
        let stored = footer.schema().fields();
        let mut projection = self.projection(&all, stored, calendar.as_ref())?;
        let weight = Weight::of(&footer, &groups, &mask(&footer, &projection));
        self.held_bytes = weight.held_bytes(task, &file);
        // A filter would take a second pass over the few rows that an index has left.
        let filter =
            match weight.is_fetched_whole(task) && split.runs.is_empty() && !projection.needs_positions() {
                true => self.early_filter(&footer, calendar.as_ref(), projection.roots.len())?,
                false => None,
            };
        let decodes_late = filter.is_some();
        if decodes_late {
            projection = self.projection(&returned, stored, calendar.as_ref())?;
        }
        let decoding =
            Decoding { groups, rows: rows.clone().into(), filter, columns: mask(&footer, &projection) };
        let batches = decoding.start(task, file, &footer, &weight).map_err(&unreadable)?;
        self.finish(batches.map_err(unreadable).boxed(), projection, rows, !decodes_late)
    }

    /// The scan's predicates and filters as passes of Parquet's reader, if that spares decoding some of the `columns`
    /// that it reads in all.
    fn early_filter(
        &self,
        footer: &ArrowReaderMetadata,
        calendar: Option<&LegacyCalendar>,
        columns: usize,
    ) -> Result<Option<MakeFilter>> {
        let (predicates, selectivity) = (self.task.plan.predicates(), &self.task.selectivity);
        let tested = |predicates: &[(usize, &PhysicalExprRef)], probes: &[(PhysicalExprRef, Arc<Filter>)]| {
            let columns = columns_of(predicates.iter().map(|it| it.1).chain(probes.iter().map(|it| &it.0)));
            self.projection(&columns, footer.schema().fields(), calendar)
        };
        let mut rest = predicates.iter().enumerate().collect_vec();
        let first = tested(&rest, &self.probes)?.roots.len();
        // In object storage, each pass is a round trip.
        let has_passes = first > 1 && self.task.location.url().scheme() == "file";
        let leading = if has_passes { selectivity.leading(predicates) } else { Vec::new() };
        if leading.is_empty() && !(first < columns && selectivity.favours_late_decoding()) {
            return Ok(None);
        }
        rest.retain(|it| !leading.contains(&it.0));
        let mut passes = leading.iter().map(|&at| (vec![(at, &predicates[at])], &[][..])).collect_vec();
        passes.extend((!rest.is_empty() || !self.probes.is_empty()).then_some((rest, &self.probes[..])));
        let mut planned = Vec::new();
        for (predicates, probes) in passes {
            let projection = tested(&predicates, probes)?;
            if projection.roots.is_empty() {
                return Ok(None);
            }
            let row_filter = RowFilter::new(&predicates, probes, &projection.schema)?;
            planned.push((mask(footer, &projection), Arc::new(projection), row_filter));
        }
        let (task, is_empty) = (self.task.clone(), planned.is_empty());
        let make = move || {
            let passes =
                planned.iter().cloned().enumerate().map(|(at, (columns, projection, row_filter))| {
                    reader_pass(task.clone(), columns, projection, row_filter, at == 0)
                });
            ParquetRowFilter::new(passes.collect())
        };
        Ok((!is_empty).then(|| Arc::new(make) as _))
    }

    async fn open_text(&self, format: &TextFormat, columns: &BTreeSet<usize>) -> Result<Batches> {
        let (plan, scan) = (&self.task.plan, &self.task.plan.scan);
        let (link, id) = (self.task.link.clone(), scan.id);
        let file = TextFile::new(&self.task.location, self.add, move |bytes| {
            link.count(id, |counts| counts.bytes += bytes)
        })?;
        let field = |at: usize| {
            Field::new(&scan.layout.columns[at].name, plan.schema.field(at).data_type().clone(), true)
        };
        let stored: Fields =
            (0..scan.layout.columns.len()).filter(|at| self.is_stored(*at)).map(field).collect();
        let projection = self.projection(columns, &stored, None)?;
        let batches = if let Reading::Survey(_) = *scan.reading {
            let findings: ArrayRef =
                Arc::new(StringViewArray::from(vec![survey_piece(&file, format).await?]));
            stream::iter([with_rows(Schema::new(stored).into(), vec![findings], 1)]).boxed()
        } else {
            let (link, slice) = (self.task.link.clone(), (self.split.slice, self.split.slices));
            read_text(file, format.clone(), slice, stored, projection.roots.clone())
                .inspect_ok(move |batch| {
                    link.count(id, |counts| counts.rows_decoded += batch.num_rows() as u64)
                })
                .boxed()
        };
        self.finish(batches, projection, RowRanges::new(Some(0..u64::MAX)), true)
    }

    fn is_stored(&self, column: usize) -> bool {
        let layout = &self.task.plan.scan.layout;
        layout.columns.get(column).is_some_and(|it| !it.is_lineage()) && !layout.partitions.contains(&column)
    }

    fn is_plain_parquet(&self) -> bool {
        matches!(*self.task.plan.scan.reading, Reading::Parquet)
    }

    fn pruning(&self) -> PruningPredicate {
        let ScanTask { plan, static_pruning, best, .. } = &**self.task;
        let mut conjuncts = vec![static_pruning.clone()];
        conjuncts.extend(
            self.probes
                .iter()
                .map(|(key, filter)| PruningPredicate::may_pass(key, &plan.schema, filter.clone())),
        );
        conjuncts.extend(
            plan.top().and_then(|(top, key)| Some(top.pruning(key, &plan.schema, &best.worst(top)?))),
        );
        PruningPredicate::All(conjuncts)
    }

    /// The rows that are neither deleted nor ruled out by the coordinator.
    async fn wanted_rows(&self) -> Result<RowRanges> {
        let deleted = read_deletion_vector(&self.task.location, self.add).await?;
        let decode = |bytes: &[u8]| RoaringTreemap::deserialize_from(bytes).map_err(garbled);
        let rows = match &self.split.rows {
            None => RowRanges::except(&deleted),
            Some(split::Rows::Except(rows)) => RowRanges::except(&(deleted | decode(rows)?)),
            Some(split::Rows::Only(rows)) => RowRanges::only(&(decode(rows)? - deleted)),
        };
        Ok(match self.split.runs.as_chunks().0 {
            [] => rows,
            runs => rows.and(&RowRanges::new(runs.iter().map(|&[start, end]| start..end))),
        })
    }

    fn projection(
        &self,
        columns: &BTreeSet<usize>,
        stored: &Fields,
        calendar: Option<&LegacyCalendar>,
    ) -> Result<FileProjection> {
        let (scan, schema) = (&self.task.plan.scan, &self.task.plan.schema);
        let partitions = partition_values(&scan.layout, self.add, &scan.zone)?;
        let number = |value| ColumnSource::Constant(Arc::new(UInt64Array::from_value(value, 1)));
        let source = |&at: &usize| {
            let field = schema.field(at);
            Ok(match (scan.layout.columns.get(at), partitions.get(&at)) {
                (_, Some(value)) => ColumnSource::Constant(adapt_values(value, field.data_type())?),
                (Some(column), _) if column.is_lineage() => {
                    ColumnSource::Lineage(Lineage::of(&self.task.location, self.add)?)
                }
                (Some(column), _) => {
                    let materialized = match locate(stored, column, scan.layout.mapping)? {
                        Some(root) => ColumnSource::Stored { root, column: at },
                        None => ColumnSource::Constant(new_null_array(field.data_type(), 1)),
                    };
                    let default = match column.tracked() {
                        Some(Tracked::RowId) => self.add.base_row_id.map(|first| (first, 1)),
                        Some(Tracked::RowCommitVersion) => {
                            self.add.default_row_commit_version.map(|it| (it, 0))
                        }
                        None => None,
                    };
                    match default {
                        Some((first, step)) => {
                            ColumnSource::Tracked { materialized: Box::new(materialized), first, step }
                        }
                        None => materialized,
                    }
                }
                _ if field.name() == ROW => ColumnSource::Position,
                _ if field.name() == FILE => number(self.split.file),
                _ => number(self.split.bin),
            })
        };
        let sources: Vec<ColumnSource> = columns.iter().map(source).collect::<Result<_>>()?;
        let roots = sources.iter().filter_map(ColumnSource::root).sorted().dedup().collect();
        let schema = Arc::new(schema.project(&columns.iter().copied().collect_vec())?);
        let plain =
            self.is_plain_parquet().then(|| scan.zone.parse().map(|zone| (self.add.path.clone(), zone)));
        Ok(FileProjection { roots, sources, schema, calendar: calendar.cloned(), plain: plain.transpose()? })
    }

    /// Turns the decoded `rows` into the scan's output.
    fn finish(
        &self,
        decoded: Batches,
        projection: FileProjection,
        rows: RowRanges,
        must_filter: bool,
    ) -> Result<Batches> {
        let task = self.task.clone();
        let plan = &task.plan;
        let has_filters = !plan.predicates().is_empty() || !self.probes.is_empty();
        let row_filter = (must_filter && has_filters).then(|| {
            RowFilter::new(
                &plan.predicates().iter().enumerate().collect_vec(),
                &self.probes,
                &projection.schema,
            )
        });
        let mut row_filter = row_filter.transpose()?;
        let top = plan
            .top()
            .map(|(top, key)| reassign_expr_columns(key.clone(), &projection.schema).map(|key| (*top, key)));
        let top = top.transpose()?;
        let position = |&column: &usize| projection.schema.index_of(plan.schema.field(column).name());
        let output: Vec<usize> = plan.scan.columns.iter().map(position).try_collect()?;
        let mut positions = rows.into_positions();

        let batches = decoded.map(move |batch| {
            let mut batch = projection.fill(&task, &batch?, &mut positions)?;
            let passed = row_filter
                .as_mut()
                .map(|row_filter| row_filter.evaluate(&batch, &task.selectivity))
                .transpose()?;
            if top.is_none() {
                batch = batch.project(&output)?;
            }
            if let Some(passed) = passed {
                task.selectivity.add(&passed);
                batch = filter_record_batch(&batch, &BooleanArray::new(passed, None))?;
            }
            if let Some((top, key)) = &top {
                task.best.offer(top, &key.evaluate(&batch)?.into_array(batch.num_rows())?)?;
                batch = batch.project(&output)?;
            }
            task.link.count(task.plan.scan.id, |counts| counts.rows_kept += batch.num_rows() as u64);
            Ok(batch)
        });
        Ok(batches.boxed())
    }
}

fn reader_pass(
    task: Arc<ScanTask>,
    columns: ProjectionMask,
    projection: Arc<FileProjection>,
    mut row_filter: RowFilter,
    is_first: bool,
) -> Box<dyn ArrowPredicate> {
    Box::new(ArrowPredicateFn::new(columns, move |batch| {
        let passed = projection
            .fill(&task, &batch, &mut std::iter::empty())
            .and_then(|batch| row_filter.evaluate(&batch, &task.selectivity));
        // Without a class of its own, a division by zero would come out of the reader as a damaged file.
        let passed = passed.map_err(|error| DataFusionError::from(Error::from(error)))?;
        if is_first {
            task.selectivity.add(&passed);
        }
        Ok(BooleanArray::new(passed, None))
    }))
}

fn mask(footer: &ArrowReaderMetadata, projection: &FileProjection) -> ProjectionMask {
    ProjectionMask::roots(footer.parquet_schema(), projection.roots.iter().copied())
}

fn columns_of<'a>(expressions: impl IntoIterator<Item = &'a PhysicalExprRef>) -> BTreeSet<usize> {
    expressions.into_iter().flat_map(collect_columns).map(|column| column.index()).collect()
}

fn columnless_batches(rows: u64, batch_rows: usize) -> Batches {
    let schema = Arc::new(Schema::empty());
    let batch = move |start| with_rows(schema.clone(), Vec::new(), batch_rows.min((rows - start) as usize));
    stream::iter((0..rows).step_by(batch_rows).map(batch)).boxed()
}
