//! Runs a plan to its end, and again if a worker is lost before any row has left.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion_distributed::{DistributedExec, display_plan_ascii};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tonic::Status;
use url::Url;
use weir_worker::ScanExec;

use super::attempt::{Attempt, Fault};
use super::distribute::distribute;
use super::hub::Hub;
use crate::catalog::known_rows;
use crate::context::Context;
use crate::error::{Interrupted, external, status};
use crate::plan::{self, Policy, Scans};
use crate::settings::Setting;

/// A result is held back until it is whole or this large, so that a small one can be retried.
const HELD_BYTES: usize = 4 << 20;
const MAX_FAULTS: usize = 3;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Puts a statement's own nodes on top of the physical plan of its query.
pub(crate) type Finish<'a> = &'a (dyn Fn(Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> + Sync);

enum Failure {
    Fault(Fault),
    Error(DataFusionError),
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Error(error)
    }
}

impl From<Failure> for DataFusionError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Fault(Fault { lost: Some(_), reason }) => external(Interrupted(reason)),
            Failure::Fault(fault) => status(Status::internal(fault.reason)),
            Failure::Error(error) => error,
        }
    }
}

/// A physical plan that is ready to start.
struct Ready {
    id: String,
    plan: Arc<dyn ExecutionPlan>,
    state: SessionState,
    hub: Hub,
    workers: Vec<Url>,
}

struct Running {
    context: Arc<Context>,
    attempt: Attempt,
    /// `None` once the end has been seen.
    batches: Option<Batches>,
}

impl Context {
    /// The rows of an optimized plan. The stream ends cleanly only if they are all there.
    pub(crate) async fn run(self: &Arc<Self>, plan: &LogicalPlan, finish: Finish<'_>) -> Result<Batches> {
        // A look at the system's own tables must not wait behind what it is to show.
        if plan
            .exists(|node| Ok(matches!(node, LogicalPlan::TableScan(scan) if known_rows(scan).is_none())))?
        {
            self.coordinator.activities.admit(&self.activity).await;
        }
        let (mut policy, mut lost, mut faults) = (self.policy(), Vec::new(), 0);
        loop {
            let failure = match self.start(plan, finish, &policy, &lost).await {
                Ok(batches) => return Ok(batches),
                Err(failure) => failure,
            };
            match failure {
                Failure::Fault(fault) if faults < MAX_FAULTS => {
                    tracing::warn!(reason = fault.reason, "running the statement again");
                    self.coordinator.activities.metrics.retries.inc();
                    faults += usize::from(fault.lost.is_none());
                    lost.extend(fault.lost.map(|worker| (worker, fault.reason)));
                }
                // An estimate was too low, and a hash table cannot spill.
                Failure::Error(error) if policy.hash_bytes > 0 && is_hash_table_too_large(&error) => {
                    policy.hash_bytes = 0
                }
                Failure::Error(error) if !policy.is_local && is_too_deep_to_send(&error) => {
                    policy.is_local = true
                }
                failure => return Err(failure.into()),
            }
        }
    }

    /// Optimizes `plan`, runs it, and returns all of its rows.
    pub(crate) async fn collect(self: &Arc<Self>, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        self.run(&self.optimize(plan)?, &Ok).await?.try_collect().await
    }

    /// The physical plan that [`Self::run`] would start with.
    pub(crate) async fn explain(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.prepare(plan, &Ok, &self.policy(), &[]).await?.plan)
    }

    pub(crate) fn policy(&self) -> Policy {
        Policy {
            makes_filters: self.settings.is_on(Setting::Pruning),
            broadcast_bytes: self.settings.amount(Setting::BroadcastBytes),
            hash_bytes: self.coordinator.memory_bytes / 2,
            is_local: false,
        }
    }

    async fn prepare(
        &self,
        plan: &LogicalPlan,
        finish: Finish<'_>,
        policy: &Policy,
        lost: &[(Url, String)],
    ) -> Result<Ready> {
        let (id, scans) = (uuid::Uuid::new_v4().to_string(), Arc::new(Scans::default()));
        let mut state = self.state.clone();
        state.config_mut().set_extension(scans.clone());
        let mut physical = finish(plan::physical(plan.clone(), policy, &mut state).await?)?;
        let listings = std::mem::take(&mut *scans.0.lock());
        let hub = Hub::new(&*physical, listings, &self.settings, self.coordinator.access.clone());
        let mut workers = Vec::new();
        if let Some(cluster) = &self.coordinator.cluster
            && physical.exists(|node| Ok(node.is::<ScanExec>()))?
        {
            workers = cluster.workers().await.map_err(|reason| status(Status::unavailable(reason)))?;
            workers.retain(|worker| lost.iter().all(|(other, _)| other != worker));
            if let Some((_, reason)) = lost.last().filter(|_| workers.is_empty()) {
                return Err(status(Status::unavailable(format!("no workers are left: {reason}"))));
            }
            if !policy.is_local && !plan::is_local_only(plan)? {
                physical =
                    distribute(physical, &mut state, &id, &workers, &self.coordinator.channels).await?;
            }
            if !physical.is::<DistributedExec>() {
                workers.clear();
            }
        }

        Ok(Ready { id, plan: physical, state, hub, workers })
    }

    async fn start(
        self: &Arc<Self>,
        plan: &LogicalPlan,
        finish: Finish<'_>,
        policy: &Policy,
        lost: &[(Url, String)],
    ) -> Result<Batches, Failure> {
        let Ready { id, plan, mut state, hub, workers } = self.prepare(plan, finish, policy, lost).await?;
        self.activity.note_plan(|| display_plan_ascii(&*plan, false));
        let (attempt, link) =
            Attempt::open(&id, hub, &workers, &self.coordinator.channels).await.map_err(Failure::Fault)?;
        state.config_mut().set_extension(link);
        let batches = AssertUnwindSafe(execute_stream(plan, state.task_ctx())?).catch_unwind();
        let batches = batches
            .map(|batch| batch.unwrap_or_else(|_| Err(internal_datafusion_err!("the statement panicked"))));
        let mut running = Running { context: self.clone(), attempt, batches: Some(batches.boxed()) };

        let (mut held, mut bytes) = (Vec::new(), 0);
        while bytes < HELD_BYTES
            && let Some(batch) = running.next().await?
        {
            bytes += batch.get_array_memory_size();
            held.push(Ok(batch));
        }
        let rest = stream::try_unfold(running, |mut running| async {
            Ok(running.next().await?.map(|batch| (batch, running)))
        });
        Ok(stream::iter(held).chain(rest).boxed())
    }
}

impl Running {
    async fn next(&mut self) -> Result<Option<RecordBatch>, Failure> {
        let Some(batches) = &mut self.batches else { return Ok(None) };
        let end = tokio::select! {
            biased;
            Err(fault) = self.attempt.outcome() => return Err(Failure::Fault(fault)),
            batch = batches.try_next() => match batch {
                Ok(Some(batch)) => return Ok(Some(batch)),
                end => end,
            },
        };
        // An error may be the echo of a lost worker, and a clean end may hide a panic.
        self.batches = None;
        self.attempt.finish();
        let reports = self.attempt.outcome().await.map_err(Failure::Fault)?;
        let end = end?;
        self.context.record(reports);
        Ok(end)
    }
}

fn is_hash_table_too_large(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(message) if message.contains("HashJoinInput"))
}

/// Protocol buffers nest only so deep.
fn is_too_deep_to_send(error: &DataFusionError) -> bool {
    error.message().contains("recursion limit reached")
}
