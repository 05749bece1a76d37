//! Runs a plan to its end, and again if a worker is lost before any row has left.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::DistributedExec;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use url::Url;
use weir_catalog::Access;
use weir_cluster::{Capacity, Channels, Membership};
use weir_error::ErrorClass;
use weir_error::datafusion_text::{is_hash_table_too_large, is_too_deep_to_send};
use weir_planner::{BatchSize, Fit, JoinOptions, PhysicalPlan, Planner, is_streamed};
use weir_proto::NewFile;
use weir_worker::{Batches, ScanExec, delete_files, overflowed_join};

use super::attempt::{Attempt, AttemptReport, Fault};
use super::distribute::{choose_workers, distribute};
use super::hub::Hub;
use super::relay::relay;
use super::report::ScanReport;
use crate::settings::{Setting, Settings};

/// A result is held back until it is complete or this large, so that a small one can be retried.
const BUFFERED_BYTES: usize = 4 << 20;
const MAX_FAULTS: usize = 3;
/// The workers that a statement may cost, if they used much memory, before it is taken for the cause.
const MAX_HEAVY_LOSSES: usize = 2;

/// One for the process. It knows nothing of sessions or statements.
pub(crate) struct Executor {
    /// Without one, plans run in this process.
    cluster: Option<Membership>,
    channels: Channels,
    access: Arc<Access>,
    own: Capacity,
}

/// Puts a statement's own nodes on top of the physical plan of its query.
pub(crate) type Finish<'a> = &'a (dyn Fn(Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> + Sync);

/// An optimized plan, and how to run it.
pub(crate) struct Job<'a> {
    pub(crate) plan: &'a LogicalPlan,
    pub(crate) finish: Finish<'a>,
    pub(crate) planner: &'a Planner,
    pub(crate) settings: &'a Settings,
}

/// Takes the reports of a job, which come while its rows are read.
pub(crate) trait Observer: Send + Sync {
    /// An attempt starts with this plan.
    fn started(&self, plan: &dyn ExecutionPlan);

    /// An attempt was given up for a fault, and another follows.
    fn retried(&self);

    /// A worker was lost while it used much memory. Returns how many the statement has cost so.
    fn lost_heavy_worker(&self) -> usize;

    /// The last row has been returned. The `files` that were written are the observer's to commit or delete.
    fn finished(&self, scans: Vec<ScanReport>, files: Vec<NewFile>);
}

/// How to plan the next attempt, given why the earlier ones failed.
struct Strategy {
    join_options: JoinOptions,
    fit: Fit,
    stays_local: bool,
    /// Each with the reason.
    lost_workers: Vec<(Url, String)>,
}

enum Failure {
    Fault(Fault),
    Error(DataFusionError),
    /// A scan has met rows of this many bytes, for which the batches are too long.
    WideRows(u64),
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Error(error)
    }
}

impl From<Failure> for DataFusionError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Fault(Fault { lost: Some(_), reason, .. }) => ErrorClass::WorkerLost.error(reason),
            Failure::Fault(fault) => ErrorClass::Internal.error(fault.reason),
            Failure::Error(error) => error,
            Failure::WideRows(bytes) => {
                ErrorClass::Exhausted.error(format!("rows of {bytes} bytes are too wide for --memory"))
            }
        }
    }
}

/// A physical plan that is ready to start.
struct Prepared {
    id: String,
    plan: Arc<dyn ExecutionPlan>,
    state: SessionState,
    hub: Hub,
    workers: Vec<Url>,
    batch_size: BatchSize,
}

struct Running {
    observer: Arc<dyn Observer>,
    attempt: Attempt,
    /// `None` once the end has been seen.
    batches: Option<Batches>,
}

impl Executor {
    pub(crate) fn new(
        cluster: Option<Membership>,
        channels: Channels,
        access: Arc<Access>,
        memory_bytes: u64,
    ) -> Self {
        Self { cluster, channels, access, own: Capacity::of_this_process(memory_bytes) }
    }

    /// Those that etcd listed last, or `None` if this process does all the work.
    pub(crate) fn workers(&self) -> Option<Vec<Url>> {
        self.cluster.as_ref().map(Membership::known)
    }

    /// What plans are made for: the least of the workers, or this process if there are none.
    pub(crate) fn capacity(&self) -> Capacity {
        self.cluster.as_ref().and_then(Membership::capacity).unwrap_or(self.own)
    }

    pub(crate) fn is_distributed(&self) -> bool {
        self.cluster.is_some()
    }

    pub(crate) fn join_options(&self, settings: &Settings) -> JoinOptions {
        JoinOptions {
            makes_filters: settings.is_on(Setting::Pruning),
            broadcast_bytes: settings.amount(Setting::BroadcastBytes),
            hash_bytes: self.capacity().memory_bytes / 2,
            overflowed: Vec::new(),
        }
    }

    /// The rows of `job`. The stream ends cleanly only if they are all there.
    pub(crate) async fn run(&self, job: &Job<'_>, observer: Arc<dyn Observer>) -> Result<Batches> {
        let (mut strategy, mut faults) = (self.first_strategy(job), 0);
        loop {
            let failure = match self.start(job, &strategy, &observer).await {
                Ok(batches) => return Ok(batches),
                Err(failure) => failure,
            };
            match failure {
                Failure::Fault(fault) if faults < MAX_FAULTS => {
                    let class =
                        if fault.lost.is_some() { ErrorClass::WorkerLost } else { ErrorClass::Internal };
                    tracing::warn!(
                        reason = weir_error::Error::new(class, &fault.reason).public_text(),
                        "running the statement again"
                    );
                    observer.retried();
                    faults += usize::from(fault.lost.is_none());
                    strategy.lost_workers.extend(fault.lost.map(|worker| (worker, fault.reason)));
                }
                Failure::WideRows(bytes) => strategy.fit.row_bytes = bytes,
                // An estimate was too low, and a hash table cannot spill. Merge joins can.
                Failure::Error(error)
                    if strategy.join_options.hash_bytes > 0 && is_hash_table_too_large(&error) =>
                {
                    let JoinOptions { overflowed, hash_bytes, .. } = &mut strategy.join_options;
                    match overflowed_join(&error).filter(|number| !overflowed.contains(number)) {
                        Some(number) => overflowed.push(number),
                        None => *hash_bytes = 0,
                    }
                }
                Failure::Error(error)
                    if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
                        && !strategy.fit.is_tight
                        && is_repeatable(job.plan)?
                        && job.plan.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_))))? =>
                {
                    strategy.fit.is_tight = true
                }
                Failure::Error(error) if !strategy.stays_local && is_too_deep_to_send(&error) => {
                    strategy.stays_local = true
                }
                failure => return Err(failure.into()),
            }
        }
    }

    /// The physical plan that [`Self::run`] would start with.
    pub(crate) async fn explain(&self, job: &Job<'_>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.prepare(job, &self.first_strategy(job)).await?.plan)
    }

    fn first_strategy(&self, job: &Job) -> Strategy {
        Strategy {
            join_options: self.join_options(job.settings),
            fit: Fit { memory_bytes: self.capacity().memory_bytes, row_bytes: 0, is_tight: false },
            stays_local: false,
            lost_workers: Vec::new(),
        }
    }

    async fn prepare(&self, job: &Job<'_>, strategy: &Strategy) -> Result<Prepared> {
        let PhysicalPlan { root, listings, mut state, is_local_only, batch_size } =
            job.planner.physical_plan(job.plan, &strategy.join_options, &strategy.fit).await?;
        let (id, mut plan) = (uuid::Uuid::new_v4().to_string(), (job.finish)(root)?);
        let hub = Hub::new(&*plan, listings, job.settings, self.access.clone());

        let mut workers = Vec::new();
        if let Some(cluster) = &self.cluster
            && plan.exists(|node| Ok(node.is::<ScanExec>()))?
        {
            workers = cluster.workers().await.map_err(|reason| ErrorClass::Unavailable.error(reason))?;
            workers.retain(|worker| strategy.lost_workers.iter().all(|(lost, _)| lost != worker));
            // During an upgrade, a coordinator that has no workers of its build does the work itself.
            if let Some((_, reason)) =
                strategy.lost_workers.last().filter(|_| workers.is_empty() && !cluster.has_other_builds())
            {
                return Err(ErrorClass::Unavailable.error(format!("no workers are left: {reason}")));
            }
            if !strategy.stays_local && !is_local_only && !workers.is_empty() {
                workers = choose_workers(&plan, workers)?;
                plan = distribute(
                    plan,
                    &mut state,
                    &id,
                    &workers,
                    &self.channels,
                    strategy.fit.memory_bytes.min(self.own.memory_bytes),
                )
                .await?;
            }
            if !plan.is::<DistributedExec>() {
                workers.clear();
            }
        }
        Ok(Prepared { id, plan, state, hub, workers, batch_size })
    }

    async fn start(
        &self,
        job: &Job<'_>,
        strategy: &Strategy,
        observer: &Arc<dyn Observer>,
    ) -> Result<Batches, Failure> {
        let Prepared { id, plan, mut state, hub, workers, batch_size } = self.prepare(job, strategy).await?;
        observer.started(&*plan);
        let opened = Attempt::open(&id, hub, &workers, &self.channels, state.runtime_env()).await;
        let (attempt, link) = opened.map_err(Failure::Fault)?;
        state.config_mut().set_extension(link.clone());
        let context = Arc::new(TaskContext::from(&state).with_runtime(link.runtime()));
        let (mut widths, may_restart) = (attempt.row_bytes.clone(), is_repeatable(job.plan)?);
        let batches = Some(relay(plan, context, link.scope(), batch_size.keeps_rows));
        let mut running = Running { observer: observer.clone(), attempt, batches };

        let mut buffered = Vec::new();
        let fill = async {
            let mut bytes = 0;
            while bytes < BUFFERED_BYTES
                && let Some(batch) = running.next().await?
            {
                bytes += batch.get_array_memory_size();
                buffered.push(Ok(batch));
            }
            Result::<_, Failure>::Ok(())
        };
        let too_wide = widths.wait_for(|&bytes| bytes > batch_size.max_row_bytes).map_ok(|bytes| *bytes);
        tokio::select! {
            biased;
            Ok(bytes) = too_wide, if may_restart => return Err(Failure::WideRows(bytes)),
            filled = fill => filled?,
        }
        let rest = stream::try_unfold(running, |mut running| async {
            Ok(running.next().await?.map(|batch| (batch, running)))
        });
        Ok(stream::iter(buffered).chain(rest).boxed())
    }
}

fn is_repeatable(plan: &LogicalPlan) -> Result<bool> {
    Ok(!plan.exists(|node| Ok(is_streamed(node)))?)
}

impl Running {
    fn blamed(&self, fault: Fault) -> Failure {
        if !fault.was_heavy || self.observer.lost_heavy_worker() < MAX_HEAVY_LOSSES {
            return Failure::Fault(fault);
        }
        Failure::Error(ErrorClass::Exhausted.error(format!(
            "{MAX_HEAVY_LOSSES} workers were lost while this statement used much memory, so it is sent to no other. \
             See that --memory is well below each worker's limit. In the end, {}",
            fault.reason
        )))
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>, Failure> {
        let Some(batches) = &mut self.batches else { return Ok(None) };
        let end = tokio::select! {
            biased;
            Err(fault) = self.attempt.outcome() => return Err(self.blamed(fault)),
            batch = batches.try_next() => match batch {
                Ok(Some(batch)) => return Ok(Some(batch)),
                end => end,
            },
        };
        // Asks the workers in either case: an error may be only the effect of a lost worker, and a clean end
        // may hide a panic.
        self.batches = None;
        self.attempt.finish();
        let AttemptReport { scans, failure, mut files } =
            self.attempt.outcome().await.map_err(|it| self.blamed(it))?;
        if end.is_err() {
            delete_files(files.take()).await;
        }
        match (end, failure) {
            (Err(error), Some(classed)) if ErrorClass::of(&error) == ErrorClass::Invalid => {
                Err(Failure::Error(classed.into()))
            }
            (Err(error), _) => Err(error.into()),
            (Ok(_), _) => {
                self.observer.finished(scans, files.take());
                Ok(None)
            }
        }
    }
}
