//! Runs the passes in order.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::physical_expr::{PhysicalExprRef, create_physical_expr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use weir_spark_sql::{Fence, NoKeys, SqlContext, Variables, coerce, has_own_expression};

use crate::describe::describe_filters;
use crate::estimate::Estimator;
use crate::fit::{BatchSize, Fit, with_sorted_groups, without_distinct};
use crate::group_early::group_early;
use crate::join::{JoinPlanner, with_join_steps};
use crate::order_joins::order_joins;
use crate::pick_kernels::pick_kernels;
use crate::place_steps::place_steps;
use crate::plan_joins::{JoinOptions, plan_joins};
use crate::push_top_k::push_top_k;
use crate::share::{self, Shared};
use crate::state::{Ambition, Rewrites, base_state};
use crate::tables::{FileListing, MinScanPartitions, Scans, is_streamed};
use crate::workarounds::{add_null_safe_keys, simplify, with_sendable_windows};

/// Plans for one time zone. It is costly to make, so each statement takes a copy with
/// [`Self::for_statement`].
#[derive(Clone)]
pub struct Planner {
    state: Arc<SessionState>,
    rewrites: Rewrites,
    ambition: Ambition,
}

pub struct PhysicalPlan {
    pub root: Arc<dyn ExecutionPlan>,
    /// By the id of the scan.
    pub listings: Vec<FileListing>,
    /// What the plan must be run with.
    pub state: SessionState,
    /// Whether it has a node that only works within one process.
    pub is_local_only: bool,
    pub batch_size: BatchSize,
}

impl Planner {
    pub fn new(runtime: Arc<RuntimeEnv>, zone: &str, rewrites: Rewrites) -> Self {
        Self {
            state: Arc::new(base_state(runtime, zone, rewrites)),
            rewrites,
            ambition: Ambition { large_rows: u64::MAX },
        }
    }

    /// For a statement that starts now. Without `partitions`, a task has up to one for each of its `cores`.
    pub fn for_statement(&self, partitions: Option<usize>, cores: usize, ambition: Ambition) -> Self {
        let mut state = SessionState::clone(&self.state);
        // With one partition, DataFusion plans no exchange at which a cluster could take over.
        state.config_mut().options_mut().execution.target_partitions = cores.max(2);
        if let Some(partitions) = partitions {
            state.config_mut().options_mut().execution.target_partitions = partitions;
            state.config_mut().set_extension(Arc::new(MinScanPartitions(partitions)));
        }
        state.mark_start_execution();
        Self { state: Arc::new(state), ambition, ..*self }
    }

    pub fn state(&self) -> &SessionState {
        &self.state
    }

    pub fn zone(&self) -> &str {
        self.state.config_options().execution.time_zone.as_deref().unwrap_or("UTC")
    }

    /// The most that a task has.
    pub fn partitions(&self) -> usize {
        self.state.config().target_partitions()
    }

    pub fn sql_context(&self, parameters: Vec<ScalarValue>, variables: Arc<Variables>) -> SqlContext {
        SqlContext::new(self.state.clone(), self.state.execution_props().clone(), parameters, variables)
    }

    /// `plan` with its final types, and not optimized.
    pub fn analyze(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})
    }

    /// Runs the analyzer and DataFusion's logical optimizer, then places the joins and the aggregates.
    pub fn optimize(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        self.optimize_analyzed(self.analyze(plan.clone())?)
    }

    pub fn optimize_analyzed(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let state = self.state();
        let plan = add_null_safe_keys(state.optimizer().optimize(plan, state, |_, _| {})?, state)?;
        let is_unplanned = |expr: &Expr| match expr {
            Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
            other => matches!(other, Expr::Exists(_) | Expr::InSubquery(_) | Expr::OuterReferenceColumn(..)),
        };
        if has_expression(&plan, is_unplanned)? {
            return not_impl_err!(
                "a subquery that refers to both sides of an outer join, or a LATERAL one that is no plain join"
            );
        }
        let ordered = match self.rewrites {
            Rewrites::All => {
                order_joins(plan, state)?.transform_data(|it| group_early(it, self.ambition, state))?
            }
            Rewrites::Needed => Transformed::no(plan),
        };
        let unused = Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]);
        let plan =
            if ordered.transformed { unused.optimize(ordered.data, state, |_, _| {})? } else { ordered.data };
        Fence::remove_from(NoKeys::remove_from(plan)?)
    }

    /// The most of an optimized plan that is worth computing once for several uses, if its rows may fit `bytes`.
    pub fn find_shared(&self, plan: &LogicalPlan, bytes: u64) -> Result<Option<Shared>> {
        if self.rewrites == Rewrites::All {
            share::find(plan, bytes, self.ambition, &self.state)
        } else {
            Ok(None)
        }
    }

    /// The rows that an optimized plan is expected to give.
    pub fn estimate_rows(&self, plan: &LogicalPlan) -> Result<f64> {
        Ok(Estimator::new(plan, &self.state)?.rows(plan))
    }

    /// One line for each runtime filter of an optimized plan.
    pub fn describe_filters(&self, plan: &LogicalPlan, options: &JoinOptions) -> Result<Vec<String>> {
        describe_filters(plan, options, &self.state)
    }

    /// `plan` must be optimized.
    pub async fn physical_plan(
        &self,
        plan: &LogicalPlan,
        options: &JoinOptions,
        fit: &Fit,
    ) -> Result<PhysicalPlan> {
        let (mut state, scans) = (SessionState::clone(&self.state), Arc::new(Scans::default()));
        state.config_mut().set_extension(scans.clone());
        state.config_mut().set_extension(Arc::new(fit.scan_memory()));
        // The optimizer leaves a scalar subquery where it cannot make a join of it, as in a join's condition.
        let has_subquery = has_expression(plan, |expr| matches!(expr, Expr::ScalarSubquery(_)))?;
        if has_subquery {
            state.config_mut().options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = true;
        }
        let is_local = |node: &LogicalPlan| {
            Ok(match node {
                LogicalPlan::RecursiveQuery(_) => true,
                // Grouping sets that are all empty get lost on the way to a worker.
                LogicalPlan::Aggregate(it) if let [Expr::GroupingSet(sets)] = &it.group_expr[..] => {
                    sets.distinct_expr().is_empty()
                }
                _ => is_streamed(node),
            })
        };
        let is_local_only = has_subquery || plan.exists(is_local)?;

        let batch_size = fit.batch_size(plan, self.partitions())?;
        *state.config_mut() = state.config().clone().with_batch_size(batch_size.rows);
        let must_spill = fit.is_tight || fit.may_overflow(plan, &state)?;
        let plan = without_distinct(plan.clone(), must_spill)?;
        let plan = push_top_k(plan_joins(plan.data, options, &state)?)?;
        let is_for_speed = self.rewrites == Rewrites::All;
        let plan = with_sendable_windows(if is_for_speed { pick_kernels(plan)? } else { plan })?;
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(JoinPlanner)]);
        let root = with_join_steps(planner.create_physical_plan(&plan, &state).await?, &plan)?;
        let root = if must_spill {
            root.transform_up(|node| with_sorted_groups(node, fit.is_tight))?.data
        } else {
            root
        };
        let root = place_steps(root, is_for_speed)?;
        let listings = std::mem::take(&mut *scans.0.lock());
        Ok(PhysicalPlan { root, listings, state, is_local_only, batch_size })
    }

    /// `expr` with its types coerced and its constants folded, ready to evaluate.
    pub fn physical_expr(&self, expr: Expr, schema: &DFSchema) -> Result<PhysicalExprRef> {
        let properties = self.state.execution_props();
        let expr = simplify(
            &SqlContext::simplifier(properties, schema),
            coerce(expr, schema, self.zone())?,
            schema,
        )?;
        create_physical_expr(&expr, schema, properties, &PhysicalPlanningContext::default())
    }
}

fn has_expression(plan: &LogicalPlan, is_wanted: impl Fn(&Expr) -> bool) -> Result<bool> {
    plan.exists(|node| has_own_expression(node, &is_wanted))
}
