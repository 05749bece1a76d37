//! Runs a hash join of DataFusion's in its stead, if it is an inner or a semi join on one integer key.
//!
//! Runtime filters have mostly dropped the rows without a match. So each row of a batch tends to have just one, and
//! its columns then go on uncopied. If the keys prove to lie too far apart for an [`index`], DataFusion takes over.

mod index;
mod probe;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use self::index::{KeyIndex, Span};
use self::probe::{BuildSide, Probing};
use crate::batches::{Batches, Handover, as_plan, coalesced};
use crate::integers::integers;

type Build = Shared<BoxFuture<'static, Result<Built, Arc<DataFusionError>>>>;

/// The build side that the partitions of a broadcast join share.
#[derive(Debug, Default)]
pub(crate) struct SharedBuild(Mutex<Option<Build>>);

#[derive(Clone)]
enum Built {
    Indexed(Arc<BuildSide>),
    /// The same join with the rows that were read as its build side, and the partitions of its probe side.
    HandedOver(Arc<dyn ExecutionPlan>, Vec<Arc<Handover>>),
}

pub(crate) fn run(
    plan: &Arc<dyn ExecutionPlan>,
    shared: &SharedBuild,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let batch_rows = context.session_config().batch_size();
    let Some((join, probing)) = plan.downcast_ref().and_then(|it| Some((it, Probing::of(it, batch_rows)?)))
    else {
        return Ok(plan.execute(partition, context)?.boxed());
    };
    let start = |partition| {
        let rows = join.left.execute(partition, context.clone())?;
        Result::<_>::Ok(
            build(join.builder().build()?, rows, context.clone()).map_err(Arc::new).boxed().shared(),
        )
    };
    let built = match (join.mode, &mut *shared.0.lock()) {
        (PartitionMode::Partitioned, _) => start(partition)?,
        (_, Some(built)) => built.clone(),
        (_, none) => none.insert(start(0)?).clone(),
    };
    // The probe side is not polled before the build side has ended, but its own small tables may begin.
    let (probe, probing) = (join.right.execute(partition, context.clone())?, Arc::new(probing));
    let batches = async move {
        Result::<_>::Ok(match built.await.map_err(DataFusionError::Shared)? {
            Built::HandedOver(join, probes) => {
                probes[partition].put(probe.boxed());
                join.execute(partition, context)?.boxed()
            }
            Built::Indexed(side) => {
                let joined = probe.map(move |batch| probing.joined(&side, batch?));
                coalesced(joined.try_flatten().boxed(), batch_rows)
            }
        })
    };
    Ok(stream::once(batches).try_flatten().boxed())
}

async fn build(
    join: HashJoinExec,
    mut input: SendableRecordBatchStream,
    context: Arc<TaskContext>,
) -> Result<Built> {
    // By this name, a refusal is known for a hash table that does not fit.
    let memory = MemoryConsumer::new("HashJoinInput").register(context.memory_pool());
    let mut batches: Vec<RecordBatch> = Vec::new();
    while let Some(batch) = input.try_next().await? {
        memory.try_grow(get_record_batch_memory_size(&batch))?;
        batches.push(batch);
    }
    let rows = concat_batches(&input.schema(), &batches)?;
    drop(batches);
    let column = join.on[0].0.evaluate(&rows)?.into_array(rows.num_rows())?;
    let keys = integers(&column)?;
    if let Some(span) = Span::of(&keys, column.nulls()) {
        memory.try_grow(span.index_bytes(keys.len()))?;
        let index = KeyIndex::new(&keys, column.nulls(), span);
        return Ok(Built::Indexed(Arc::new(BuildSide { rows, index, _memory: memory })));
    }
    let rows = as_plan(rows.schema(), stream::iter([Ok(rows)]).boxed())?;
    let partitions = join.right.properties().partitioning.partition_count();
    let probes: Vec<_> = (0..partitions).map(|_| Handover::new(join.right.schema())).collect();
    let same = join.builder().with_new_children(vec![rows, Handover::plan(&probes)?])?.reset_state();
    Ok(Built::HandedOver(same.with_partition_mode(PartitionMode::CollectLeft).build_exec()?, probes))
}
