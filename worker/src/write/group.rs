//! Gathers rows by the files that they will share, on disk when memory is short, so that a writer
//! has one file open at a time.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, interleave_record_batch, sort_to_indices, take_record_batch};
use arrow::datatypes::{SchemaRef, UInt64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use itertools::Itertools;

use super::roll::RollingWriter;
use super::{Grouping, Write, memory_per_writer};
use crate::spill::{BatchFile, compacted, used_bytes};

/// Rows of one group are copied in pieces of about this size.
const PIECE_BYTES: usize = 8 << 20;
/// The encoding of the cell, which ends a group's key: a byte for null, and the number.
const CELL_KEY_BYTES: usize = 9;

type Pieces<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

pub(super) struct RowGrouper {
    schema: SchemaRef,
    key_columns: Vec<usize>,
    /// The bin, cell and rank columns start here, if rows are sorted.
    bin_column: Option<usize>,
    converter: RowConverter,
    groups: HashMap<Box<[u8]>, Group>,
    /// The rows in memory. Within each batch, those of one group lie together.
    batches: Vec<RecordBatch>,
    memory: MemoryReservation,
    budget: usize,
    batch_rows: usize,
    spill: BatchFile,
}

#[derive(Default)]
struct Group {
    rows: u64,
    bin: u64,
    spilled: Vec<usize>,
    /// A batch, and rows of it.
    in_memory: Vec<(u32, Range<u32>)>,
}

impl RowGrouper {
    pub(super) fn new(write: &Write, schema: SchemaRef, context: &TaskContext, writers: u32) -> Result<Self> {
        let bin_column = (write.grouping == Grouping::SortedBins).then_some(write.layout.columns.len());
        let mut key_columns = write.layout.partitions.clone();
        key_columns.extend(bin_column.into_iter().flat_map(|bin| [bin, bin + 1]));
        let fields =
            key_columns.iter().map(|&column| SortField::new(schema.field(column).data_type().clone()));
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            memory: MemoryConsumer::new("WriteExec groups")
                .with_can_spill(true)
                .register(context.memory_pool()),
            budget: memory_per_writer(context, writers),
            batch_rows: context.session_config().batch_size(),
            groups: HashMap::new(),
            batches: Vec::new(),
            spill: BatchFile::default(),
            schema,
            key_columns,
            bin_column,
        })
    }

    pub(super) fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let keys = self.converter.convert_columns(batch.project(&self.key_columns)?.columns())?;
        let mut order: Vec<u32> = (0..batch.num_rows() as u32).collect();
        order.sort_by_key(|&row| keys.row(row as usize));
        let mut start = 0;
        for run in order.chunk_by(|&a, &b| keys.row(a as usize) == keys.row(b as usize)) {
            let first = run[0] as usize;
            let group = self.groups.entry(keys.row(first).as_ref().into()).or_default();
            group.bin =
                self.bin_column.map_or(0, |bin| batch.column(bin).as_primitive::<UInt64Type>().value(first));
            group.rows += run.len() as u64;
            group.in_memory.push((self.batches.len() as u32, start..start + run.len() as u32));
            start += run.len() as u32;
        }
        // The copy also lets go of the larger buffers that the batch may be a slice of.
        let batch = compacted(&take_record_batch(&batch, &UInt32Array::from(order))?)?;
        let bytes = batch.get_array_memory_size() + batch.num_rows() * size_of::<(u32, Range<u32>)>();
        self.batches.push(batch);
        if self.memory.size() + bytes > self.budget || self.memory.try_grow(bytes).is_err() {
            self.spill()?;
        }
        Ok(())
    }

    pub(super) async fn drain_into(mut self, writer: &mut RollingWriter<'_>) -> Result<()> {
        let groups =
            std::mem::take(&mut self.groups).into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).collect_vec();
        let cell_bytes = if self.bin_column.is_some() { CELL_KEY_BYTES } else { 0 };
        let bins = groups
            .chunk_by(|a, b| a.0[..a.0.len() - cell_bytes] == b.0[..b.0.len() - cell_bytes])
            .collect_vec();
        // Order helps pruning but no answer needs it, so a cell that is too large is sorted in runs.
        let run_bytes = if self.bin_column.is_some() { self.budget / 4 } else { PIECE_BYTES };
        for cells in bins {
            writer.begin(cells[0].1.bin, Some(cells.iter().map(|(_, cell)| cell.rows).sum())).await?;
            for (_, cell) in cells {
                let mut pieces = self.rows_of(cell);
                while let Some(run) = self.next_run(&mut pieces, run_bytes)? {
                    writer.write(run).await?;
                }
            }
        }
        Ok(())
    }

    fn rows_of<'a>(&'a self, group: &'a Group) -> Pieces<'a> {
        Box::new(group.spilled.iter().map(|&at| self.spill.get(at)).chain(pieces(
            &self.batches,
            &group.in_memory,
            self.batch_rows,
        )))
    }

    /// About `bytes` of `pieces` as one batch, by rank if rows have one.
    fn next_run(&self, pieces: &mut Pieces, bytes: usize) -> Result<Option<RecordBatch>> {
        let (mut taken, mut taken_bytes) = (Vec::new(), 0);
        while taken_bytes <= bytes
            && let Some(piece) = pieces.next().transpose()?
        {
            taken_bytes += used_bytes(&piece);
            taken.push(piece);
        }
        if taken.is_empty() {
            return Ok(None);
        }
        let run = concat_batches(&self.schema, &taken)?;
        drop(taken);
        let Some(bin) = self.bin_column else { return Ok(Some(run)) };
        Ok(Some(take_record_batch(&run, &sort_to_indices(run.column(bin + 2), None, None)?)?))
    }

    fn spill(&mut self) -> Result<()> {
        for group in self.groups.values_mut() {
            for piece in pieces(&self.batches, &std::mem::take(&mut group.in_memory), self.batch_rows) {
                group.spilled.push(self.spill.count());
                self.spill.push(&piece?)?;
            }
        }
        self.batches.clear();
        self.memory.free();
        Ok(())
    }
}

/// Copies the rows `in_memory` out of `batches`. Each copy touches only the batches that it takes from.
fn pieces<'a>(
    batches: &'a [RecordBatch],
    mut in_memory: &'a [(u32, Range<u32>)],
    batch_rows: usize,
) -> impl Iterator<Item = Result<RecordBatch>> + 'a {
    std::iter::from_fn(move || {
        let (mut sources, mut rows) = (Vec::new(), Vec::new());
        while let Some(((batch, run), rest)) =
            in_memory.split_first().filter(|_| rows.len() < batch_rows.div_ceil(2))
        {
            rows.extend(run.clone().map(|row| (sources.len(), row as usize)));
            sources.push(&batches[*batch as usize]);
            in_memory = rest;
        }
        match (sources.as_slice(), rows.first()) {
            ([], _) | (_, None) => None,
            ([only], Some(&(_, start))) if rows.len() == only.num_rows() => {
                Some(Ok(only.slice(start, rows.len())))
            }
            _ => Some(interleave_record_batch(&sources, &rows).map_err(Into::into)),
        }
    })
}
