//! Decodes some rows of a Parquet file, within a scan's part of the memory.

use arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::{
    ArrowReaderBuilder, ArrowReaderMetadata, ParquetRecordBatchReaderBuilder, RowFilter, RowSelection,
};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};

use super::file::DataFile;
use super::pages::Pages;
use super::task::ScanTask;

pub(super) struct Decoding {
    pub(super) groups: Vec<usize>,
    pub(super) selection: Option<RowSelection>,
    pub(super) filter: Option<RowFilter>,
    pub(super) columns: ProjectionMask,
}

/// What the columns to be read take.
#[derive(Default)]
pub(super) struct Weight {
    /// In the largest row group, as stored.
    group_bytes: u64,
    /// In the widest rows, once decoded.
    row_bytes: u64,
    columns: u64,
}

impl Weight {
    pub(super) fn of(footer: &ArrowReaderMetadata, groups: &[usize], read: &ProjectionMask) -> Self {
        let mut weight = Self::default();
        for group in groups.iter().map(|&at| footer.metadata().row_group(at)) {
            let (mut stored, mut decoded, mut columns) = (0u64, 0u64, 0);
            for (_, chunk) in group.columns().iter().enumerate().filter(|(at, _)| read.leaf_included(*at)) {
                let plain =
                    chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size());
                stored = stored.saturating_add(chunk.compressed_size() as u64);
                decoded = decoded.saturating_add(plain.max(chunk.num_values().saturating_mul(8)) as u64);
                columns += 1;
            }
            let row_bytes = weight.row_bytes.max(decoded / group.num_rows().max(1) as u64);
            weight = Self { group_bytes: weight.group_bytes.max(stored), row_bytes, columns };
        }
        weight
    }

    pub(super) fn is_fetched_whole(&self, task: &ScanTask) -> bool {
        self.group_bytes <= task.partition_bytes as u64
    }

    /// What stays in memory while the file is read.
    pub(super) fn held_bytes(&self, task: &ScanTask) -> usize {
        (self.group_bytes as usize).min(task.partition_bytes)
    }
}

impl Decoding {
    pub(super) fn start(
        self,
        task: &ScanTask,
        file: DataFile,
        footer: &ArrowReaderMetadata,
        weight: &Weight,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let budget = task.partition_bytes as u64;
        let rows = (budget / 4 / weight.row_bytes.max(1)).clamp(1, task.batch_rows as u64) as usize;
        if weight.is_fetched_whole(task) {
            let reader = ParquetRecordBatchStreamBuilder::new_with_metadata(file, footer.clone());
            return Ok(self.applied_to(reader, rows).build()?.err_into().boxed());
        }
        let pages = Pages::new(file, footer.metadata(), budget / weight.columns.max(1));
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(pages, footer.clone());
        Ok(stream::iter(self.applied_to(reader, rows).build()?).err_into().boxed())
    }

    fn applied_to<T>(self, reader: ArrowReaderBuilder<T>, rows: usize) -> ArrowReaderBuilder<T> {
        let reader = reader.with_batch_size(rows).with_row_groups(self.groups).with_projection(self.columns);
        let reader = self.selection.into_iter().fold(reader, ArrowReaderBuilder::with_row_selection);
        self.filter.into_iter().fold(reader, ArrowReaderBuilder::with_row_filter)
    }
}
