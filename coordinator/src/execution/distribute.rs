//! Cuts a physical plan into stages for the workers.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExt, NetworkBoundary,
    NetworkBoundaryExt, NetworkCoalesceExec, RouteTasksEvent, RouteTasksEventResponse,
    SessionStateBuilderExt, Stage, WorkerResolver,
};
use itertools::Itertools;
use tonic::codegen::http::{HeaderMap, HeaderName};
use url::Url;
use weir_cluster::Channels;
use weir_delta::MIB;
use weir_worker::{ATTEMPT_HEADER, BATCH_HEADER, Codec, Scan, ScanExec, Step, StepExec, ZONE_HEADER};

use super::splits::stable_hash;

/// As many of `workers` as the largest scan of `plan` can keep busy. A table has its own order of them, so that its
/// files go to those that have them in their caches.
pub(super) fn choose_workers(plan: &Arc<dyn ExecutionPlan>, workers: Vec<Url>) -> Result<Vec<Url>> {
    let Some(scan) = largest_scan(plan)? else { return Ok(workers) };
    Ok(in_order_for(scan, &workers).take(scan.tasks.max(2)).collect())
}

fn in_order_for(scan: &Scan, workers: &[Url]) -> std::vec::IntoIter<Url> {
    workers.iter().cloned().sorted_by_cached_key(|worker| stable_hash((&scan.location, worker)))
}

fn largest_scan(plan: &Arc<dyn ExecutionPlan>) -> Result<Option<&Scan>> {
    let mut scans = Vec::new();
    plan.apply(|node| {
        scans.extend(node.downcast_ref().map(ScanExec::scan));
        Ok(if node.is_network_boundary() { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    })?;
    Ok(scans.into_iter().max_by_key(|scan| scan.tasks))
}

/// A stage that scans gives each of its tasks to the same worker each time.
fn route(workers: &[Url], event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
    let urls = |scan| in_order_for(scan, workers).cycle().take(event.task_count).collect();
    Some(largest_scan(event.plan).transpose()?.map(|scan| RouteTasksEventResponse::new(urls(scan))))
}

/// `plan` in stages, for processes of `memory_bytes` or more. Gives `state` what it takes to run them.
pub(super) async fn distribute(
    plan: Arc<dyn ExecutionPlan>,
    state: &mut SessionState,
    attempt: &str,
    workers: &[Url],
    channels: &Channels,
    memory_bytes: u64,
) -> Result<Arc<dyn ExecutionPlan>> {
    // A network shuffle interleaves its inputs, so it cannot stand in for one that keeps their order
    // (datafusion-contrib/datafusion-distributed#735).
    if plan.exists(|node| {
        Ok(node.downcast_ref::<RepartitionExec>().is_some_and(RepartitionExec::preserve_order))
    })? {
        return Ok(plan);
    }
    let zone = state.config_options().execution.time_zone.clone().unwrap_or_default();
    let batch_rows = state.config().batch_size().to_string();
    let header = |(name, value): (_, &str)| Some((HeaderName::from_static(name), value.parse().ok()?));
    let headers: Option<HeaderMap> =
        [(ATTEMPT_HEADER, attempt), (ZONE_HEADER, &zone), (BATCH_HEADER, &batch_rows)]
            .into_iter()
            .map(header)
            .collect();
    let routed = workers.to_vec();
    let planning = SessionStateBuilder::new()
        .with_config(state.config().clone())
        .with_runtime_env(state.runtime_env().clone())
        .with_query_planner(Arc::new(Planned(plan.transform_up(with_stated_order)?.data)))
        .with_distributed_planner()
        .with_distributed_worker_resolver(Workers(workers.into()))
        .with_distributed_channel_resolver(channels.clone())
        .with_distributed_route_tasks_handler(move |event: RouteTasksEvent| route(&routed, event))
        .with_distributed_user_codec(Codec)
        .with_distributed_desired_task_count_handler(tasks_for_scan)
        .with_distributed_passthrough_headers(
            headers.ok_or_else(|| internal_datafusion_err!("a bad header"))?,
        )?
        .with_distributed_worker_connection_buffer_budget_bytes(
            (memory_bytes / 64).clamp(MIB, 64 * MIB) as usize
        )?
        // Stages of one task fold into the coordinator, which would leave a lone worker idle.
        .with_distributed_max_tasks_per_stage(workers.len().max(2))?
        // Waiting for metrics can hang on a task that never ran
        // (datafusion-contrib/datafusion-distributed#739). Scans report through the exchange instead.
        .with_distributed_metrics_collection(false)?
        .build();
    *state.config_mut() = planning.config().clone();
    let nothing = LogicalPlanBuilder::empty(false).build()?;
    let staged = planning.query_planner().create_physical_plan(&nothing, &planning).await?;
    Ok(staged.transform_up(merged_in_each_task)?.data)
}

/// A task's partitions share one connection and its buffer. A merge that waits for one of them would
/// wait forever once the others have filled that buffer, so each task merges its own, and sends a
/// single partition.
fn merged_in_each_task(node: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let stage = node
        .downcast_ref::<SortPreservingMergeExec>()
        .and_then(|merge| merge.input().downcast_ref::<NetworkCoalesceExec>())
        .map(|boundary| boundary.input_stage().clone());
    let Some(Stage::Local(mut stage)) = stage else { return Ok(Transformed::no(node)) };
    stage.plan = replace_children_if_necessary(node.clone(), vec![stage.plan])?;
    let boundary = NetworkCoalesceExec::try_new(stage.plan.clone(), stage.tasks, 1)?;
    let boundary = boundary.with_input_stage(Stage::Local(stage))?;
    replace_children_if_necessary(node, vec![boundary]).map(Transformed::yes)
}

/// A window needs no sort by a key that is constant, or equal to another. That is not known across a shuffle,
/// so without a node that declares the order, the window would find its input unsorted on the worker.
fn with_stated_order(node: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let keys = match (node.downcast_ref::<WindowAggExec>(), node.downcast_ref::<BoundedWindowAggExec>()) {
        (Some(window), _) => window.partition_by_sort_keys()?,
        (_, Some(window)) => window.partition_by_sort_keys()?,
        _ => Vec::new(),
    };
    if keys.is_empty() {
        return Ok(Transformed::no(node));
    }
    let (keys, directions) =
        keys.into_iter().map(|key| (key.expr, (key.options.descending, key.options.nulls_first))).unzip();
    let input = StepExec::plan(Arc::new(Step::Sorted(directions)), keys, node.children()[0].clone());
    replace_children_if_necessary(node, vec![input]).map(Transformed::yes)
}

fn tasks_for_scan(event: DesiredTaskCountEvent) -> Option<Result<DesiredTaskCountEventResponse>> {
    let scan = event.plan.downcast_ref::<ScanExec>()?.scan();
    // Above a single partition DataFusion plans no shuffle or final aggregate, so with several tasks each
    // would give a partial result.
    let tasks = match scan.partitions {
        1 => DesiredTaskCountEventResponse::maximum(1),
        _ => DesiredTaskCountEventResponse::desired(scan.tasks),
    };
    Some(Ok(tasks))
}

/// Hands a finished plan to the distributed planner, which only takes one from another planner.
#[derive(Debug)]
struct Planned(Arc<dyn ExecutionPlan>);

#[async_trait]
impl QueryPlanner for Planned {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.0.clone())
    }
}

/// Fixed for the attempt, since only these workers have its exchange.
struct Workers(Vec<Url>);

impl WorkerResolver for Workers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}
