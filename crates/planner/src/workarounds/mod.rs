//! Keeps DataFusion's optimizer from the rewrites that change answers. `optimizer.slt` has a query for each.

mod distinct;
mod fences;
mod filters;
mod join_keys;
mod physical;
mod simplify;
mod twins;
mod windows;

use std::sync::Arc;

use datafusion::optimizer::{Optimizer, OptimizerRule};

pub(crate) use self::distinct::{ignores_distinct, is_constant};
pub(crate) use self::join_keys::add_null_safe_keys;
pub(crate) use self::physical::physical_rules;
pub(crate) use self::simplify::simplify;
pub(crate) use self::twins::has_false_twins;
pub(crate) use self::windows::with_sendable_windows;

/// DataFusion's logical rules, with a wrapper in place of each unsound one.
pub(crate) fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let wrappers: [Arc<dyn OptimizerRule + Send + Sync>; 4] = [
        Arc::new(simplify::Simplify::default()),
        Arc::new(join_keys::EquijoinKeys::default()),
        Arc::new(filters::PushFilters::default()),
        Arc::new(twins::CommonSubexpressions::default()),
    ];
    let wrapped = |rule: Arc<dyn OptimizerRule + Send + Sync>| {
        wrappers.iter().find(|it| it.name() == rule.name()).cloned().unwrap_or(rule)
    };
    let mut rules: Vec<_> = Optimizer::new().rules.into_iter().map(wrapped).collect();
    rules.push(Arc::new(weir_spark_sql::SealLambdas));
    rules
}
