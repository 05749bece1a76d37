//! Decodes some rows of a Parquet file, within a scan's part of the memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::DataFusionError;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::{
    ArrowReaderBuilder, ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
    RowFilter,
};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;

use super::file::DataFile;
use super::pages::Pages;
use super::pruning::RowRanges;
use super::task::ScanTask;

/// A round trip takes as long as decoding several small row groups, or a part of a large one.
const MAX_GROUPS_AHEAD: u64 = 16;
const ENOUGH_BYTES_AHEAD: u64 = 16 << 20;

/// Each reader needs a filter of its own.
pub(super) type MakeFilter = Arc<dyn Fn() -> RowFilter + Send + Sync>;
type Fetch = SpawnedTask<Result<Option<ParquetRecordBatchReader>, ParquetError>>;

#[derive(Clone)]
pub(super) struct Decoding {
    /// The number of each, and the positions of its rows.
    pub(super) groups: Vec<(usize, Range<u64>)>,
    pub(super) rows: Arc<RowRanges>,
    pub(super) filter: Option<MakeFilter>,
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
    pub(super) fn of(
        footer: &ArrowReaderMetadata,
        groups: &[(usize, Range<u64>)],
        read: &ProjectionMask,
    ) -> Self {
        let mut weight = Self::default();
        for group in groups.iter().map(|it| footer.metadata().row_group(it.0)) {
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
        (self.group_bytes as usize).min(task.partition_bytes) * (1 + self.groups_ahead(task, file))
    }

    /// How many row groups are fetched while one is decoded.
    fn groups_ahead(&self, task: &ScanTask, file: &DataFile) -> usize {
        if file.is_local() || task.stops_early() {
            return 0;
        }
        let bytes = self.group_bytes.max(1);
        let fitting = (task.partition_bytes as u64 / bytes).min(self.groups as u64);
        ENOUGH_BYTES_AHEAD.div_ceil(bytes).min(MAX_GROUPS_AHEAD).min(fitting.saturating_sub(1)) as usize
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
        if !weight.is_fetched_whole(task) {
            let pages = Pages::new(file, footer.metadata(), budget / weight.columns.max(1));
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(pages, footer.clone());
            return Ok(stream::iter(self.applied_to(reader, rows).build()?).err_into().boxed());
        }
        let (ahead, shared) = (weight.groups_ahead(task, &file), footer.clone());
        let reader = move |part: Self| {
            let reader = ParquetRecordBatchStreamBuilder::new_with_metadata(file.clone(), shared.clone());
            part.applied_to(reader, rows).build()
        };
        if ahead == 0 {
            return Ok(reader(self)?.err_into().boxed());
        }
        let fetches = self.by_group().map(move |group| {
            let reader = reader(group);
            SpawnedTask::spawn(async move { reader?.next_row_group().await })
        });
        Ok(fetched_ahead(fetches, ahead))
    }

    fn by_group(mut self) -> impl Iterator<Item = Self> {
        std::mem::take(&mut self.groups)
            .into_iter()
            .map(move |group| Self { groups: vec![group], ..self.clone() })
    }

    fn applied_to<T>(self, reader: ArrowReaderBuilder<T>, rows: usize) -> ArrowReaderBuilder<T> {
        let (numbers, selection) =
            (self.groups.iter().map(|it| it.0).collect(), self.rows.row_selection(&self.groups));
        let reader = reader.with_batch_size(rows).with_row_groups(numbers).with_projection(self.columns);
        let reader = selection.into_iter().fold(reader, ArrowReaderBuilder::with_row_selection);
        self.filter.into_iter().map(|make| make()).fold(reader, ArrowReaderBuilder::with_row_filter)
    }
}

/// The rows of each fetch in turn, with up to `most` later ones on their way. That number starts at one and grows with
/// each row group that is asked for, so a split that waits its turn takes no connections from one that is being read.
fn fetched_ahead(
    fetches: impl Iterator<Item = Fetch> + Send + 'static,
    most: usize,
) -> BoxStream<'static, Result<RecordBatch>> {
    let (mut fetches, mut started, mut ahead) = (fetches, VecDeque::new(), 0);
    let next = move || {
        ahead = most.min(ahead * 2).max(1);
        started.extend(fetches.by_ref().take(1 + ahead - started.len()));
        started.pop_front()
    };
    let batches = |fetch: Fetch| async {
        let group = fetch.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
        Result::<_>::Ok(stream::iter(group.into_iter().flatten()).err_into::<DataFusionError>())
    };
    stream::iter(std::iter::from_fn(next)).then(batches).try_flatten().boxed()
}
