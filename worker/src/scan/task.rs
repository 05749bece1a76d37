//! One task of a scan: its partitions take splits from one queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use weir_delta::{Location, PruningPredicate};
use weir_proto::{Split, TaskId};

use super::BoundScan;
use super::row_filter::Selectivity;
use super::split::read_split;
use super::top_k::BestKeys;
use crate::CoordinatorLink;
use crate::environment::part_of_memory;

/// Files that a partition has in flight, when they are a network away.
const REMOTE_FILES_AHEAD: usize = 8;

#[derive(Debug)]
pub(super) struct ScanTask {
    pub(super) plan: Arc<BoundScan>,
    pub(super) link: Arc<CoordinatorLink>,
    pub(super) location: Location,
    pub(super) batch_rows: usize,
    /// What each partition may hold of its files.
    pub(super) partition_bytes: usize,
    pub(super) static_pruning: PruningPredicate,
    pub(super) selectivity: Selectivity,
    pub(super) best: BestKeys,
    task_id: TaskId,
    memory: MemoryReservation,
    /// What the open splits of all partitions hold.
    held_bytes: Arc<AtomicUsize>,
    next_split: AtomicUsize,
    rows_returned: AtomicUsize,
}

/// Memory for one split.
pub(super) struct Held(MemoryReservation, Arc<AtomicUsize>);

impl Drop for Held {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0.size(), Relaxed);
    }
}

impl ScanTask {
    pub(super) fn new(plan: Arc<BoundScan>, context: &Arc<TaskContext>) -> Result<Self> {
        let (link, task_id) = CoordinatorLink::of(context, plan.scan.id)?;
        Ok(Self {
            location: Location::parse(&plan.scan.location)?,
            batch_rows: context.session_config().batch_size(),
            partition_bytes: part_of_memory(context, 8 * plan.scan.partitions),
            memory: MemoryConsumer::new("ScanExec").register(context.memory_pool()),
            held_bytes: Arc::default(),
            static_pruning: PruningPredicate::All(
                plan.predicates().iter().map(|it| PruningPredicate::may_hold(it, &plan.schema)).collect(),
            ),
            selectivity: Selectivity::new(plan.predicates().len()),
            best: BestKeys::default(),
            next_split: AtomicUsize::new(0),
            rows_returned: AtomicUsize::new(0),
            plan,
            link,
            task_id,
        })
    }

    /// The rows of one partition.
    pub(super) fn read(self: Arc<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let scan = &self.plan.scan;
        let stops_early = scan.limit.is_some() || scan.top.is_some();
        let ahead = if stops_early || self.location.local_path().is_some() { 1 } else { REMOTE_FILES_AHEAD };
        let is_sparse = !self.plan.expressions.is_empty() && !scan.columns.is_empty() && scan.limit.is_none();
        let batch_rows = self.batch_rows;

        let task = self.clone();
        let claimed = stream::once(async move {
            let splits = task.link.splits(task.task_id).await?;
            let claims = std::iter::from_fn(move || task.claim(&splits)).flatten();
            Result::<_>::Ok(stream::iter(claims.map(Result::Ok)))
        });
        let (task, link) = (self.clone(), self.link.clone());
        let batches = claimed
            .try_flatten()
            .map_ok(move |split| {
                let opening = read_split(task.clone(), split);
                if ahead == 1 {
                    return opening.boxed();
                }
                // Splits that wait their turn are not polled, and their requests would run out of time.
                let opening = SpawnedTask::spawn(opening);
                opening.unwrap_or_else(|error| Err(DataFusionError::ExecutionJoin(error.into()))).boxed()
            })
            .try_buffered(ahead)
            .try_flatten()
            .inspect_err(move |error| link.record_failure(error))
            .boxed();
        let batches = stream::try_unfold((batches, self), |(mut batches, task)| async move {
            while !task.is_satisfied() {
                // Reads of local files never wait, so without a yield the task could not be cancelled and
                // would starve others.
                tokio::task::yield_now().await;
                match batches.try_next().await? {
                    None => break,
                    Some(batch) if batch.num_rows() == 0 => {}
                    Some(batch) => {
                        task.rows_returned.fetch_add(batch.num_rows(), Relaxed);
                        return Ok(Some((batch, (batches, task))));
                    }
                }
            }
            Ok(None)
        });
        if is_sparse { coalesced(batches.boxed(), batch_rows) } else { batches.boxed() }
    }

    pub(super) fn reserve(&self, bytes: usize) -> Held {
        self.held_bytes.fetch_add(bytes, Relaxed);
        let memory = self.memory.new_empty();
        memory.grow(bytes);
        Held(memory, self.held_bytes.clone())
    }

    /// For a split whose rows are not wanted yet, unless the task holds enough.
    pub(super) fn reserve_ahead(&self, bytes: usize) -> Option<Held> {
        let held = self.reserve(bytes);
        (self.held_bytes.load(Relaxed) <= self.partition_bytes.saturating_mul(self.plan.scan.partitions))
            .then_some(held)
    }

    /// Takes the next split, or all the splits of the next bin.
    fn claim(&self, splits: &[Split]) -> Option<Vec<Split>> {
        let end_of = |start: usize| {
            let (first, rest) = splits.get(start..)?.split_first()?;
            Some(
                start
                    + 1
                    + rest
                        .iter()
                        .take_while(|split| self.plan.scan.is_binned && split.bin == first.bin)
                        .count(),
            )
        };
        let start = self.next_split.fetch_update(Relaxed, Relaxed, end_of).ok()?;
        Some(splits[start..end_of(start)?].to_vec())
    }

    fn is_satisfied(&self) -> bool {
        self.plan.scan.limit.is_some_and(|limit| self.rows_returned.load(Relaxed) >= limit)
    }
}

/// Joins the small batches that filters leave, which also frees the pages that their strings point into.
fn coalesced(
    batches: BoxStream<'static, Result<RecordBatch>>,
    rows: usize,
) -> BoxStream<'static, Result<RecordBatch>> {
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
