//! Streams of batches, as Weir's operators hand them on.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_err};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// `all`, up to `rows` at a time.
pub(crate) fn sliced(all: RecordBatch, rows: usize) -> Batches {
    let count = all.num_rows();
    let slice = move |at: usize| Ok(all.slice(at, rows.min(all.num_rows() - at)));
    stream::iter((0..count).step_by(rows).map(slice)).boxed()
}

/// `items`, which keep `memory` reserved while they last.
pub(crate) fn holding<T: 'static>(
    items: BoxStream<'static, T>,
    memory: MemoryReservation,
) -> BoxStream<'static, T> {
    items
        .inspect(move |_| {
            memory.size();
        })
        .boxed()
}

/// Joins the small batches that filters leave, which also frees the pages that their strings point into.
pub(crate) fn coalesced(batches: Batches, rows: usize) -> Batches {
    stream::try_unfold(
        (batches.fuse(), None),
        move |(mut batches, mut joined): (_, Option<BatchCoalescer>)| async move {
            while !joined.as_ref().is_some_and(BatchCoalescer::has_completed_batch) {
                let Some(batch) = batches.try_next().await? else {
                    joined.as_mut().map(BatchCoalescer::finish_buffered_batch).transpose()?;
                    break;
                };
                let new = || {
                    BatchCoalescer::new(batch.schema(), rows).with_biggest_coalesce_batch_size(Some(rows / 2))
                };
                joined.get_or_insert_with(new).push_batch(batch)?;
            }
            Ok(joined
                .as_mut()
                .and_then(BatchCoalescer::next_completed_batch)
                .map(|batch| (batch, (batches, joined))))
        },
    )
    .boxed()
}

/// A plan of one partition that gives `batches`, once.
pub(crate) fn as_plan(schema: SchemaRef, batches: Batches) -> Result<Arc<dyn ExecutionPlan>> {
    let partition = Handover::new(schema);
    partition.put(batches);
    Handover::plan(&[partition])
}

/// Rows that a plan can read once: a client's upload, or those for an operator of DataFusion's that takes over.
pub struct Handover {
    schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
}

impl Handover {
    pub fn new(schema: SchemaRef) -> Arc<Self> {
        Arc::new(Self { schema, batches: Mutex::default() })
    }

    /// Must come before the partition is executed.
    pub fn put(&self, batches: Batches) {
        *self.batches.lock() = Some(batches);
    }

    pub(crate) fn plan(partitions: &[Arc<Self>]) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, partitions) =
            (partitions[0].schema.clone(), partitions.iter().map(|it| it.clone() as _));
        Ok(Arc::new(StreamingTableExec::try_new(schema, partitions.collect(), None, [], false, None)?))
    }
}

impl std::fmt::Debug for Handover {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Handover")
    }
}

impl PartitionStream for Handover {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let spent = || {
            stream::iter([exec_err!("the statement was interrupted, and its rows cannot be read again")])
                .boxed()
        };
        Box::pin(RecordBatchStreamAdapter::new(
            self.schema.clone(),
            self.batches.lock().take().unwrap_or_else(spent),
        ))
    }
}
