//! Decides where one file ends and the next begins.
//!
//! Parquet's running size overstates rows that it has not compressed yet, so it serves only as a
//! ceiling. A file ends on its true size, which is known after each row group.

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use std::sync::Arc;
use weir_delta::Location;

use super::file::OpenFile;
use super::keys::KeyWriters;
use super::{Write, WriteOutput, memory_per_writer};
use crate::CoordinatorLink;
use crate::spill::used_bytes;

/// The sizes that files are kept between, as multiples of the target size.
const LOW: f64 = 0.87;
const HIGH: f64 = 1.11;
/// The largest size that is planned for.
const FULL: f64 = 1.08;
const ROW_GROUP_BYTES: usize = 128 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;

pub(super) struct RollingWriter<'a> {
    write: &'a Write,
    link: &'a CoordinatorLink,
    keys: KeyWriters<'a>,
    location: Location,
    /// What the open row group takes, and may take.
    memory: MemoryReservation,
    memory_bytes: usize,
    bin: u64,
    /// The rows of this bin that are still to come, if known.
    rows_left: Option<u64>,
    /// Bytes on disk for each row, as last measured in this bin.
    bytes_per_row: Option<f64>,
    file: Option<OpenFile<'a>>,
    written: Vec<WriteOutput>,
}

impl<'a> RollingWriter<'a> {
    pub(super) fn new(
        write: &'a Write,
        link: &'a Arc<CoordinatorLink>,
        context: &TaskContext,
        writers: u32,
    ) -> Result<Self> {
        Ok(Self {
            write,
            link,
            keys: KeyWriters::new(write, link, context, writers)?,
            memory: MemoryConsumer::new("WriteExec").register(context.memory_pool()),
            location: link.location(&write.location)?,
            memory_bytes: memory_per_writer(context, writers).clamp(2 << 20, ROW_GROUP_BYTES),
            bin: 0,
            rows_left: None,
            bytes_per_row: None,
            file: None,
            written: Vec::new(),
        })
    }

    /// Ends the open file. The rows that follow are those of `bin`.
    pub(super) async fn begin(&mut self, bin: u64, rows: Option<u64>) -> Result<()> {
        self.close().await?;
        (self.bin, self.rows_left, self.bytes_per_row) = (bin, rows, None);
        Ok(())
    }

    pub(super) async fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        let target = self.write.target_bytes as f64;
        let row_bytes = (used_bytes(&batch) as f64 / batch.num_rows().max(1) as f64).max(1.0);
        while batch.num_rows() > 0 {
            let mut file = match self.file.take() {
                Some(file) => file,
                None => OpenFile::create(self.write, &self.location, &batch, Some(self.link))?,
            };
            let limit = (self.planned_size(&file) * 1.04).min(HIGH);
            // Rows differ in width, so each step takes only some of the room that is left, or wide rows would
            // overshoot the target.
            let room = (limit - file.max_bytes() as f64 / target).max(0.0) + 0.03;
            let step = (room * target).min(self.memory_bytes as f64) / 3.0;
            let mut rows = ((step / row_bytes) as usize).clamp(1, batch.num_rows());
            while rows > 1 && rows < batch.num_rows() && used_bytes(&batch.slice(0, rows)) as f64 > 1.5 * step
            {
                rows /= 2;
            }
            self.keys.push(&file.write(&batch.slice(0, rows))?).await;
            batch = batch.slice(rows, batch.num_rows() - rows);
            self.rows_left = self.rows_left.map(|left| left.saturating_sub(rows as u64));

            let (group_rows, group_bytes) = file.buffered();
            let mut is_full = false;
            if file.max_bytes() as f64 >= limit * target
                || group_bytes >= self.memory_bytes.max(file.least_group_bytes())
                || group_rows >= ROW_GROUP_ROWS
            {
                file.end_row_group().await?;
                self.bytes_per_row = Some(file.max_bytes() as f64 / file.rows() as f64);
                is_full = file.max_bytes() as f64 / target >= (self.planned_size(&file) * 0.97).max(LOW);
            }
            self.memory.resize(file.buffered().1);
            self.file = Some(file);
            if is_full {
                self.close().await?;
            }
            // Encoding never waits, and a long stretch of it would starve the process's connections.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    pub(super) async fn finish(mut self) -> Result<Vec<WriteOutput>> {
        self.close().await?;
        self.written.extend(self.keys.finish().await);
        Ok(self.written)
    }

    /// The size for the open file to reach, as a multiple of the target size.
    fn planned_size(&self, file: &OpenFile) -> f64 {
        match (self.rows_left, self.bytes_per_row) {
            (None, _) => 1.03,
            // Stop short to measure, while the file can still become any planned size.
            (Some(_), None) => 0.92,
            (Some(left), Some(bytes_per_row)) => {
                even_size((file.rows() + left) as f64 * bytes_per_row / self.write.target_bytes as f64)
            }
        }
    }

    async fn close(&mut self) -> Result<()> {
        if let Some(file) = self.file.take() {
            let add = file.close().await?;
            self.keys.end_file(&add);
            self.written.push(WriteOutput::File { add: Box::new(add), bin: self.bin });
        }
        Ok(())
    }
}

/// The size of the next file of `total` targets' worth of rows: an even division if that is large enough.
fn even_size(total: f64) -> f64 {
    let files = (total / FULL).ceil().max(total.round());
    match total / files {
        _ if files <= 1.0 => HIGH,
        each if each >= LOW + 0.02 => each,
        _ => FULL,
    }
}
