//! DataFusion's options and rules, as Weir sets them.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::prelude::SessionConfig;
use weir_spark_sql::{analyzer_rules, parser_options};

use crate::workarounds;

/// Which of the optimizer's rules run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rewrites {
    All,
    /// Those that turn what has no operator into what has, and that give operators their inputs' order and
    /// partitions.
    Needed,
}

/// From how many rows on the rewrites apply that only pay for large inputs. With 0 they apply wherever they are
/// valid, whatever they cost.
#[derive(Clone, Copy, Debug)]
pub struct Ambition {
    pub large_rows: u64,
}

impl Ambition {
    pub(crate) fn is_boundless(self) -> bool {
        self.large_rows == 0
    }

    pub(crate) fn is_large(self, rows: f64) -> bool {
        rows >= self.large_rows as f64
    }
}

const NEEDED_RULES: [&str; 14] = [
    "rewrite_set_comparison",
    "simplify_expressions",
    "replace_distinct_aggregate",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
    "decorrelate_lateral_join",
    "extract_equijoin_predicate",
    "seal_lambdas",
    "OutputRequirements",
    "join_selection",
    "EnsureRequirements",
    "OptimizeAggregateOrder",
    "EnsureCooperative",
    "SanityCheckPlan",
];

/// The DataFusion session that statements in one time zone start from.
pub(crate) fn base_state(runtime: Arc<RuntimeEnv>, zone: &str, rewrites: Rewrites) -> SessionState {
    let mut config = weir_worker::session_config(SessionConfig::new(), zone);
    let options = config.options_mut();
    // The nodes above one that a pass has replaced keep their old word on which columns can be null.
    options.execution.skip_physical_aggregate_schema_check = true;
    options.catalog.create_default_catalog_and_schema = false;
    options.sql_parser = parser_options();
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
    // It would interleave the inputs of a union, and fail if it then gave them other partitions.
    optimizer.prefer_existing_union = true;
    // Its heap of the best groups panics on nulls.
    optimizer.enable_topk_aggregation = false;

    let (mut logical, mut physical) = (workarounds::logical_rules(), workarounds::physical_rules());
    let runs = |rule: &str| rewrites == Rewrites::All || NEEDED_RULES.contains(&rule);
    logical.retain(|it| runs(it.name()));
    physical.retain(|it| runs(it.name()));

    weir_worker::with_functions(SessionStateBuilder::new())
        .with_config(config)
        .with_runtime_env(runtime)
        .with_analyzer_rules(analyzer_rules())
        .with_optimizer_rules(logical)
        .with_physical_optimizer_rules(physical)
        .with_table_function_list(SessionStateDefaults::default_table_functions())
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_needed_rule_exists() {
        let (logical, physical) = (workarounds::logical_rules(), workarounds::physical_rules());
        let names: Vec<_> =
            logical.iter().map(|it| it.name()).chain(physical.iter().map(|it| it.name())).collect();
        assert!(NEEDED_RULES.iter().all(|it| names.contains(it)), "{names:?}");
    }
}
