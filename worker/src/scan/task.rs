//! One task of a scan: its partitions take splits from one queue.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;
use weir_delta::{Location, PruningPredicate};
use weir_proto::{Split, TaskId};

use super::BoundScan;
use super::row_filter::Selectivity;
use super::split::read_split;
use super::top_k::BestKeys;
use crate::CoordinatorLink;
use crate::batches::{Batches, coalesced};
use crate::environment::part_of_memory;

/// Splits that a task has in flight for each of its partitions, when they are a network away.
const REMOTE_SPLITS_AHEAD: usize = 16;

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

type Opening = SpawnedTask<Result<Batches>>;

/// The remote splits that are being opened, for whichever partition is free first. What they fetch is bounded by
/// [`ScanTask::reserve_ahead`].
#[derive(Default)]
pub(super) struct Queue(Mutex<VecDeque<Opening>>);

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
            location: link.location(&plan.scan.location)?,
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

    pub(super) fn stops_early(&self) -> bool {
        self.plan.scan.limit.is_some() || self.plan.scan.top.is_some()
    }

    /// The rows of one partition. The partitions of a task share one `queue`.
    pub(super) fn read(self: Arc<Self>, queue: Arc<Queue>) -> Batches {
        let scan = &self.plan.scan;
        let is_sparse = !self.plan.expressions.is_empty() && !scan.columns.is_empty() && scan.limit.is_none();
        let (batch_rows, task, link) = (self.batch_rows, self.clone(), self.link.clone());
        let splits =
            async move { task.link.splits(task.task_id).await.map(|splits| task.opened(splits, queue)) };
        let batches = stream::once(splits)
            .try_flatten()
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

    /// Those of `splits` that fall to one partition.
    fn opened(
        self: Arc<Self>,
        splits: Arc<[Split]>,
        queue: Arc<Queue>,
    ) -> BoxStream<'static, Result<Batches>> {
        let (task, is_binned) = (self.clone(), self.plan.scan.is_binned);
        let most = REMOTE_SPLITS_AHEAD * self.plan.scan.partitions;
        let reads_ahead = !self.stops_early() && self.location.local_path().is_none();
        let claims = std::iter::from_fn(move || task.claim(&splits)).flatten();
        let openings = claims.map(move |split| read_split(self.clone(), split));
        if !reads_ahead {
            return stream::iter(openings).then(|opening| opening).boxed();
        }
        // Splits that wait their turn are not polled, and their requests would run out of time.
        let mut openings = openings.map(SpawnedTask::spawn);
        let joined = |opening: Opening| {
            opening.unwrap_or_else(|error| Err(DataFusionError::ExecutionJoin(error.into())))
        };
        if is_binned {
            return stream::iter(openings).map(joined).buffered(REMOTE_SPLITS_AHEAD / 2).boxed();
        }
        let next = move || {
            let mut queue = queue.0.lock();
            let room = most.saturating_sub(queue.len());
            queue.extend(openings.by_ref().take(room));
            queue.pop_front()
        };
        stream::iter(std::iter::from_fn(next)).then(joined).boxed()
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
