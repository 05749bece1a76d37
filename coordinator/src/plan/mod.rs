//! From a logical plan to a physical one.
//!
//! DataFusion's optimizer runs first, kept from its unsound rules by [`simplify`](mod@simplify),
//! [`join_keys`] and [`mend`].
//! Then, in this order:
//!
//! 1. [`order_joins`] reorders inner joins by cost, which needs predicates already on their scans.
//! 2. DataFusion drops the columns that the new order leaves unused.
//! 3. [`plan_joins`] picks each join's build side and method, and [`trace`]s its keys down to scans.
//! 4. [`push_top`] tells a scan under `ORDER BY .. LIMIT` that only its best rows are wanted.

mod candidates;
mod describe;
mod estimate;
mod join;
mod join_keys;
mod mend;
mod obstacle;
mod order_joins;
mod plan_joins;
mod push_top;
mod selectivity;
mod simplify;
mod table;
mod trace;

use std::sync::Arc;

use datafusion::common::config::SqlParserOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{Analyzer, Optimizer};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

pub(crate) use candidates::{Candidates, Pick};
pub(crate) use describe::describe_filters;
pub(crate) use estimate::Estimator;
pub(crate) use obstacle::Obstacle;
pub(crate) use plan_joins::Policy;
pub(crate) use simplify::simplify;
pub(crate) use table::{DeltaTable, Scans};

use crate::sql::{Coerce, Operators};

/// The DataFusion session that statements in one time zone start from.
pub(crate) fn base_state(runtime: Arc<RuntimeEnv>, zone: &str) -> SessionState {
    let mut config = weir_worker::session_config(SessionConfig::new(), zone);
    let options = config.options_mut();
    // With one partition, DataFusion plans no exchange at which a cluster could take over.
    options.execution.target_partitions = options.execution.target_partitions.max(2);
    // Plain Parquet files are read whole, since DataFusion's use of their statistics is not sound.
    options.execution.collect_statistics = false;
    options.catalog.create_default_catalog_and_schema = false;
    options.sql_parser = SqlParserOptions {
        parse_float_as_decimal: true,
        default_null_ordering: "nulls_min".into(),
        enable_ident_normalization: false,
        ..SqlParserOptions::default()
    };
    let optimizer = &mut options.optimizer;
    // Weir's passes choose join sides, and its filters cross stages, which DataFusion's cannot.
    optimizer.join_reordering = false;
    optimizer.enable_dynamic_filter_pushdown = false;
    optimizer.enable_join_dynamic_filter_pushdown = false;
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    optimizer.enable_topk_dynamic_filter_pushdown = false;
    // As a join, a scalar subquery can be distributed and can feed a filter.
    optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    // Scans decide their own parallelism, and see fields of structs only while these stay in predicates.
    optimizer.enable_round_robin_repartition = false;
    optimizer.enable_leaf_expression_pushdown = false;
    // Its heap of the best groups panics on nulls.
    optimizer.enable_topk_aggregation = false;

    let mut planners = SessionStateDefaults::default_expr_planners();
    planners.splice(..0, [Arc::new(Operators(zone.into())), weir_worker::functions::planner()]);
    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(Coerce));
    let own: [Arc<dyn OptimizerRule + Send + Sync>; 2] =
        [Arc::new(simplify::Simplify::default()), Arc::new(join_keys::PlainKeys::default())];
    let mended = |rule: Arc<dyn OptimizerRule + Send + Sync>| {
        own.iter().find(|it| it.name() == rule.name()).cloned().unwrap_or(rule)
    };
    weir_worker::functions::install(SessionStateBuilder::new())
        .with_config(config)
        .with_runtime_env(runtime)
        .with_expr_planners(planners)
        .with_analyzer_rules(rules)
        .with_physical_optimizer_rules(mend::physical_rules())
        .with_optimizer_rules(Optimizer::new().rules.into_iter().map(mended).collect())
        .with_table_function_list(SessionStateDefaults::default_table_functions())
        .build()
}

/// Runs DataFusion's logical optimizer, then Weir's join order.
pub(crate) fn optimize(plan: &LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let plan = join_keys::add_null_safe_keys(state.optimize(plan)?, state)?;
    let is_unplanned = |expr: &Expr| match expr {
        Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
        other => matches!(other, Expr::Exists(_) | Expr::InSubquery(_) | Expr::OuterReferenceColumn(..)),
    };
    if has_expression(&plan, is_unplanned)? {
        return not_impl_err!(
            "a subquery that refers to both sides of an outer join, or a LATERAL one that is no plain join"
        );
    }
    let ordered = order_joins::order_joins(plan, state)?;
    if !ordered.transformed {
        return Ok(ordered.data);
    }
    Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]).optimize(ordered.data, state, |_, _| {})
}

/// Plans an optimized plan. Its scans enter the [`Scans`] of `state`.
pub(crate) async fn physical(
    plan: LogicalPlan,
    policy: &Policy,
    state: &mut SessionState,
) -> Result<Arc<dyn ExecutionPlan>> {
    if has_scalar_subquery(&plan)? {
        state.config_mut().options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = true;
    }
    let plan = push_top::push_top(plan_joins::plan_joins(plan, policy, state)?)?;
    let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(join::JoinPlanner)]);
    // A join may make any number of batches from one, and must give way between them to be stoppable.
    let giving_way = planner.create_physical_plan(&plan, state).await?.transform_up(|node| {
        Ok(if node.name().ends_with("JoinExec") {
            Transformed::yes(Arc::new(CooperativeExec::new(node)) as _)
        } else {
            Transformed::no(node)
        })
    });
    Ok(giving_way?.data)
}

/// Whether the plan has a part that only works within one process.
pub(crate) fn is_local_only(plan: &LogicalPlan) -> Result<bool> {
    let is_local = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::RecursiveQuery(_)) || crate::catalog::is_streamed(node))
    };
    Ok(plan.exists(is_local)? || has_scalar_subquery(plan)?)
}

/// The optimizer leaves one where it cannot make a join of it, as in a join's condition.
fn has_scalar_subquery(plan: &LogicalPlan) -> Result<bool> {
    has_expression(plan, |expr| matches!(expr, Expr::ScalarSubquery(_)))
}

fn has_expression(plan: &LogicalPlan, is_wanted: impl Fn(&Expr) -> bool) -> Result<bool> {
    plan.exists(|node| has_own_expression(node, &is_wanted))
}

pub(crate) fn has_own_expression(node: &LogicalPlan, is_wanted: &dyn Fn(&Expr) -> bool) -> Result<bool> {
    let mut found = false;
    node.apply_expressions(|expr| {
        found |= expr.exists(|inner| Ok(is_wanted(inner)))?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}
