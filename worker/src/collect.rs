//! Passes a join's build side through, and reports its keys to the coordinator.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use weir_filter::KeyCollector;
use weir_proto::{KeyReport, TaskId, to_coordinator};

use crate::CoordinatorLink;
use crate::step_input::StepInput;

/// Past this size, a set of keys becomes a bitmap, or intervals and a Bloom filter.
pub const KEY_BUDGET_BYTES: usize = 8 << 20;

/// Its expressions are the keys, one for each filter.
#[derive(Debug, Serialize, Deserialize)]
pub struct Collect {
    pub filters: Vec<u32>,
}

/// One filter's keys so far. It reports when dropped, with the keys only if they are complete: a filter that
/// lacked some would drop matching rows.
struct KeyAccumulator {
    key: PhysicalExprRef,
    /// `None` once the filter is given up.
    keys: Option<KeyCollector>,
    is_complete: bool,
    link: Arc<CoordinatorLink>,
    task_id: TaskId,
    partition: u32,
    partitions: u32,
}

impl Collect {
    pub(crate) fn run(&self, run: StepInput) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut accumulators = Vec::new();
        for (&id, key) in self.filters.iter().zip(run.expressions) {
            let (link, task_id) = CoordinatorLink::of(&run.context, id)?;
            let keys = KeyCollector::new(&key.data_type(&run.input.schema())?, KEY_BUDGET_BYTES).ok();
            let (partition, partitions) = (run.partition, run.partitions);
            accumulators.push(KeyAccumulator {
                key,
                keys,
                is_complete: false,
                link,
                task_id,
                partition,
                partitions,
            });
        }
        let batches =
            stream::try_unfold((run.input, accumulators), |(mut input, mut accumulators)| async move {
                let batch = input.try_next().await?;
                for accumulator in &mut accumulators {
                    match &batch {
                        Some(batch) => accumulator.add(batch),
                        None => accumulator.is_complete = true,
                    }
                }
                Ok(batch.map(|batch| (batch, (input, accumulators))))
            });
        Ok(batches.boxed())
    }
}

impl KeyAccumulator {
    /// A key that cannot be computed abandons the filter. The join computes the same key, and
    /// reports the error.
    fn add(&mut self, batch: &RecordBatch) {
        self.keys = self.keys.take().and_then(|mut keys| {
            keys.insert(&self.key.evaluate(batch).ok()?.into_array(batch.num_rows()).ok()?).ok()?;
            Some(keys)
        });
    }
}

impl Drop for KeyAccumulator {
    fn drop(&mut self) {
        let keys = self.keys.take().filter(|_| self.is_complete).map(|keys| keys.finish().encode());
        let report = KeyReport {
            task_id: Some(self.task_id),
            partition: self.partition,
            partitions: self.partitions,
            keys,
        };
        self.link.send(to_coordinator::Message::Keys(report));
    }
}
