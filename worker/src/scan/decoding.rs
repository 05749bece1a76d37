//! Decodes some rows of a Parquet file, within a scan's part of the memory.

use arrow::array::RecordBatch;
use datafusion::common::DataFusionError;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::{
    ArrowReaderBuilder, ArrowReaderMetadata, ParquetRecordBatchReaderBuilder, RowFilter, RowSelection,
};
use parquet::arrow::async_reader::ParquetRecordBatchStream;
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
    groups: usize,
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
            weight = Self {
                group_bytes: weight.group_bytes.max(stored),
                row_bytes,
                columns,
                groups: groups.len(),
            };
        }
        weight
    }

    pub(super) fn is_fetched_whole(&self, task: &ScanTask) -> bool {
        self.group_bytes <= task.partition_bytes as u64
    }

    /// What stays in memory while the file is read.
    pub(super) fn held_bytes(&self, task: &ScanTask, file: &DataFile) -> usize {
        (self.group_bytes as usize).min(task.partition_bytes)
            * (1 + usize::from(self.fetches_ahead(task, file)))
    }

    /// Whether the next row group is fetched while one is decoded.
    fn fetches_ahead(&self, task: &ScanTask, file: &DataFile) -> bool {
        !file.is_local()
            && !task.stops_early()
            && self.groups > 1
            && self.group_bytes <= task.partition_bytes as u64 / 2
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
            let fetches_ahead = weight.fetches_ahead(task, &file);
            let reader = ParquetRecordBatchStreamBuilder::new_with_metadata(file, footer.clone());
            let reader = self.applied_to(reader, rows).build()?;
            return Ok(if fetches_ahead { fetched_ahead(reader) } else { reader.err_into().boxed() });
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

fn fetched_ahead(reader: ParquetRecordBatchStream<DataFile>) -> BoxStream<'static, Result<RecordBatch>> {
    let fetch = |mut reader: ParquetRecordBatchStream<DataFile>| {
        SpawnedTask::spawn(async move { (reader.next_row_group().await, reader) })
    };
    let groups = move |first| {
        stream::try_unfold(fetch(first), move |next| async move {
            let (group, reader) = next.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?;
            Result::<_>::Ok(
                group?.map(|batches| (stream::iter(batches).err_into::<DataFusionError>(), fetch(reader))),
            )
        })
    };
    // Nothing is fetched before the first rows are asked for.
    stream::iter([reader]).flat_map(groups).try_flatten().boxed()
}
