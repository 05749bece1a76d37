//! Passes a join's build side through, and reports its keys to the coordinator.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use weir_filter::KeyCollector;
use weir_proto::{KeyReport, Seat, to_coordinator};

use crate::step::Run;
use crate::{Expr, Link};

/// Past this size, a set of keys becomes intervals and a Bloom filter.
pub const KEY_BUDGET_BYTES: usize = 8 << 20;

/// Its expressions are the keys, one for each filter.
#[derive(Debug, Serialize, Deserialize)]
pub struct Collect {
    pub filters: Vec<u32>,
}

/// One filter's keys so far. It reports when dropped: with the keys only if they are whole.
struct Gathering {
    key: Expr,
    /// `None` once the filter is given up.
    keys: Option<KeyCollector>,
    is_whole: bool,
    link: Arc<Link>,
    seat: Seat,
    partition: u32,
    partitions: u32,
}

impl Collect {
    pub(crate) fn run(&self, run: Run) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut gatherings = Vec::new();
        for (&id, key) in self.filters.iter().zip(run.expressions) {
            let (link, seat) = Link::of(&run.context, id)?;
            let keys = KeyCollector::new(&key.data_type(&run.input.schema())?, KEY_BUDGET_BYTES).ok();
            let (partition, partitions) = (run.partition, run.partitions);
            gatherings.push(Gathering { key, keys, is_whole: false, link, seat, partition, partitions });
        }
        let batches = stream::try_unfold((run.input, gatherings), |(mut input, mut gatherings)| async move {
            let batch = input.try_next().await?;
            for gathering in &mut gatherings {
                match &batch {
                    Some(batch) => gathering.add(batch),
                    None => gathering.is_whole = true,
                }
            }
            Ok(batch.map(|batch| (batch, (input, gatherings))))
        });
        Ok(batches.boxed())
    }
}

impl Gathering {
    /// A key that cannot be computed gives the filter up, and leaves it to the join to object.
    fn add(&mut self, batch: &RecordBatch) {
        self.keys = self.keys.take().and_then(|mut keys| {
            keys.insert(&self.key.evaluate(batch).ok()?.into_array(batch.num_rows()).ok()?).ok()?;
            Some(keys)
        });
    }
}

impl Drop for Gathering {
    fn drop(&mut self) {
        let keys = self.keys.take().filter(|_| self.is_whole).map(|keys| keys.finish().encode());
        let report =
            KeyReport { seat: Some(self.seat), partition: self.partition, partitions: self.partitions, keys };
        self.link.send(to_coordinator::Message::Keys(report));
    }
}
