//! Runs the plans of one statement, and keeps the reports of their scans.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::display_plan_ascii;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;
use url::Url;
use weir_delta::{Location, PruningPredicate};
use weir_error::{ErrorClass, withheld};
use weir_planner::{Planner, in_memory, known_rows};
use weir_proto::NewFile;
use weir_spark_functions::compacted;
use weir_spark_sql::Once;
use weir_worker::{Batches, WriteOutput};

use crate::activity::{Activities, Activity};
use crate::execution::{Executor, Finish, Job, Observer, ScanReport};
use crate::settings::Settings;

/// On a cluster, shared rows travel inside the plan that reads them.
const SENT_BYTES: u64 = 16 << 20;

/// Its clones share their reports.
#[derive(Clone)]
pub(crate) struct Runner {
    executor: Arc<Executor>,
    planner: Planner,
    settings: Arc<Settings>,
    recorder: Arc<Recorder>,
}

struct Recorder {
    activities: Arc<Activities>,
    activity: Arc<Activity>,
    reports: Mutex<Vec<ScanReport>>,
    /// For each table, the files that have been counted as read.
    counted: Mutex<HashMap<Url, HashSet<u64>>>,
    held: MemoryReservation,
}

impl Runner {
    pub(crate) fn new(
        executor: Arc<Executor>,
        planner: Planner,
        settings: Arc<Settings>,
        activities: Arc<Activities>,
        activity: Arc<Activity>,
    ) -> Self {
        let held = MemoryConsumer::new("rows that are read more than once")
            .register(&planner.state().runtime_env().memory_pool);
        Self {
            executor,
            planner,
            settings,
            recorder: Arc::new(Recorder {
                activities,
                activity,
                reports: Mutex::default(),
                counted: Mutex::default(),
                held,
            }),
        }
    }

    /// For another run of the same statement.
    pub(crate) fn without_reports(&self) -> Self {
        let Self { executor, planner, settings, recorder } = self.clone();
        Self::new(executor, planner, settings, recorder.activities.clone(), recorder.activity.clone())
    }

    pub(crate) fn planner(&self) -> &Planner {
        &self.planner
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn activity(&self) -> &Activity {
        &self.recorder.activity
    }

    /// The partitions of all workers together.
    pub(crate) fn parallelism(&self) -> usize {
        self.executor.workers().map_or(1, |workers| workers.len().max(1)) * self.planner.partitions()
    }

    /// The rows of an optimized plan, once the statement has been admitted from the queue.
    pub(crate) async fn run(&self, plan: &LogicalPlan, finish: Finish<'_>) -> Result<Batches> {
        // A query on `system.queries` must not wait behind the statements that it is to show.
        if plan
            .exists(|node| Ok(matches!(node, LogicalPlan::TableScan(scan) if known_rows(scan).is_none())))?
        {
            self.recorder.activities.admit(self.activity()).await;
        }
        let plan = self.with_rows_shared(self.with_rows_computed_once(plan).await?).await?;
        let batches = self.executor.run(&self.job(&plan, finish), self.recorder.clone()).await;
        if self.activity().state.lock().is_veiled {
            return Ok(batches.map_err(withheld)?.map_err(withheld).boxed());
        }
        batches
    }

    /// All that the writers report, which `finish` puts on top of an optimized plan.
    pub(crate) async fn write(&self, plan: &LogicalPlan, finish: Finish<'_>) -> Result<Vec<WriteOutput>> {
        let (mut outputs, mut ended, mut writers) = (Vec::new(), HashSet::new(), None);
        let mut batches = self.run(plan, finish).await?;
        while let Some(batch) = batches.try_next().await? {
            for output in WriteOutput::parse(&batch)? {
                if let WriteOutput::End { writer, writers: count } = output {
                    ended.insert(writer);
                    writers = Some(count as usize);
                }
                outputs.push(output);
            }
        }
        if writers != Some(ended.len()) {
            return Err(ErrorClass::Internal.error("a writer ended without saying so; nothing was committed"));
        }
        Ok(outputs)
    }

    /// Computes the rows of each [`Once`] of `plan`, and holds them in memory until the statement ends.
    async fn with_rows_computed_once(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let mut computed = HashMap::new();
        for Once { id, rows, .. } in Once::all_in(plan)? {
            let rows = self.planner.optimize(&rows)?;
            let (mut stream, mut batches) = (self.run_boxed(&rows).await?, Vec::new());
            while let Some(batch) = stream.try_next().await? {
                self.recorder.held.try_grow(batch.get_array_memory_size())?;
                batches.push(batch);
            }
            computed.insert(id, batches);
        }
        Once::replace_in(plan, |once| {
            let fields = once
                .rows
                .schema()
                .fields()
                .iter()
                .enumerate()
                .map(|(at, it)| it.as_ref().clone().with_name(format!("c{at}")));
            let rows = in_memory(
                &Schema::new(fields.collect::<Vec<_>>()),
                computed.get(&once.id).cloned().unwrap_or_default(),
            )?;
            self.planner.optimize(&rows.scan()?.plan)
        })
    }

    /// Computes what `plan` would compute several times, for as long as the rows fit.
    async fn with_rows_shared(&self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        let held = &self.recorder.held;
        while let Some(shared) = self.planner.find_shared(&plan, self.room_to_share())? {
            let (mut stream, mut batches, before) =
                (self.run_boxed(&shared.rows).await?, Vec::new(), held.size());
            while let Some(batch) = stream.try_next().await? {
                let columns = batch.columns().iter().map(compacted).collect::<Result<_>>()?;
                let batch = RecordBatch::try_new(batch.schema(), columns)?;
                let bytes = batch.get_array_memory_size();
                if bytes as u64 > self.room_to_share() || held.try_grow(bytes).is_err() {
                    held.resize(before);
                    return Ok(plan);
                }
                batches.push(batch);
            }
            plan = shared.replace_in(plan, Some(batches))?;
        }
        Ok(plan)
    }

    fn room_to_share(&self) -> u64 {
        let most = if self.executor.is_distributed() { SENT_BYTES } else { u64::MAX };
        (self.executor.capacity().memory_bytes / 16)
            .min(most)
            .saturating_sub(self.recorder.held.size() as u64)
    }

    fn run_boxed<'a>(&'a self, plan: &'a LogicalPlan) -> BoxFuture<'a, Result<Batches>> {
        self.run(plan, &Ok).boxed()
    }

    /// Optimizes `plan`, runs it, and returns all of its rows.
    pub(crate) async fn collect(&self, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        self.run(&self.planner.optimize(plan)?, &Ok).await?.try_collect().await
    }

    /// The physical plans that [`Self::run`] would start with, each with a line for each of its runtime filters.
    pub(crate) async fn explain(&self, plan: &LogicalPlan) -> Result<Vec<(String, Vec<String>)>> {
        let (mut plans, mut explained) = (Vec::new(), Vec::new());
        self.list_plans(self.with_rows_inline(plan)?, &mut plans)?;
        for plan in &plans {
            let physical = self.executor.explain(&self.job(plan, &Ok)).await?;
            let filters = self.planner.describe_filters(plan, &self.executor.join_options(&self.settings))?;
            explained.push((display_plan_ascii(&*physical, false).trim_end().into(), filters));
        }
        Ok(explained)
    }

    /// Adds the plans of the rows that `plan` shares, and then its own.
    fn list_plans(&self, mut plan: LogicalPlan, plans: &mut Vec<LogicalPlan>) -> Result<()> {
        while let Some(shared) = self.planner.find_shared(&plan, self.room_to_share())? {
            self.list_plans(shared.rows.clone(), plans)?;
            plan = shared.replace_in(plan, None)?;
        }
        plans.push(plan);
        Ok(())
    }

    fn with_rows_inline(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        Once::replace_in(plan, |once| self.with_rows_inline(&self.planner.optimize(&once.rows)?))
    }

    pub(crate) fn reports(&self) -> Vec<ScanReport> {
        self.recorder.reports.lock().clone()
    }

    /// The statement's read set in one table: the predicates that chose the files of its scans.
    pub(crate) fn read_set_of(&self, table: &Location) -> Vec<PruningPredicate> {
        let reports = self.recorder.reports.lock();
        reports
            .iter()
            .filter(|it| it.summary.location == *table.url())
            .filter_map(|it| it.read_set.clone())
            .collect()
    }

    fn job<'a>(&'a self, plan: &'a LogicalPlan, finish: Finish<'a>) -> Job<'a> {
        Job { plan, finish, planner: &self.planner, settings: &self.settings }
    }
}

impl Observer for Recorder {
    fn started(&self, plan: &dyn ExecutionPlan) {
        self.activity.record_plan(|| display_plan_ascii(plan, false));
    }

    fn retried(&self) {
        self.activities.metrics.retries.inc();
    }

    fn lost_heavy_worker(&self) -> usize {
        let mut state = self.activity.state.lock();
        state.heavy_losses += 1;
        state.heavy_losses
    }

    fn finished(&self, mut scans: Vec<ScanReport>, files: Vec<NewFile>) {
        self.activity.leftovers.lock().extend(files);
        let metrics = &self.activities.metrics;
        for ScanReport { summary, read_set, files } in &mut scans {
            let (Some(files), mut counted) = (files.take(), self.counted.lock()) else { continue };
            let is_first = !counted.contains_key(&summary.location);
            let known = counted.entry(summary.location.clone()).or_default();
            let more = files.into_iter().filter(|&file| known.insert(file)).count() as u64;
            // Of the files that the statement selected itself, only those count that it had not read before.
            let (read, skipped) = if is_first || read_set.is_some() {
                self.activity.record_scan(summary.clone());
                (summary.files_read, summary.files_total.saturating_sub(summary.files_read))
            } else if more > 0 {
                self.activity.extend_scan(summary, more);
                (more, 0)
            } else {
                continue;
            };
            metrics.files_read.inc_by(read);
            metrics.files_skipped.inc_by(skipped);
            metrics.bytes_read.inc_by(summary.bytes_read);
            metrics.filter_wait_seconds.inc_by(summary.waited.as_secs_f64());
        }
        self.reports.lock().extend(scans);
    }
}
