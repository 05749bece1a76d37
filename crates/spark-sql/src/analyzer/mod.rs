//! Gives a logical plan Spark's types and values. [`coerce`] walks the plan, and calls the other modules
//! at each node.

mod aggregates;
mod coerce;
mod common_type;
mod decorrelate;
mod guards;
mod hoist;
mod lambdas;
mod membership;
mod operands;
mod ordering;
mod scalar_calls;
mod set_operations;
pub(crate) mod temporal;
mod zeros;

use std::sync::Arc;

use datafusion_common::Result;
use datafusion_common::config::ConfigOptions;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::LogicalPlan;
use datafusion_optimizer::{Analyzer, AnalyzerRule};

pub use self::coerce::coerce;
pub(crate) use self::common_type::common_type;
pub(crate) use self::operands::UNIFORM;
pub(crate) use self::scalar_calls::TRIED_TEXT;
pub use self::zeros::without_added_zero;
use crate::nodes::{NoKeys, Once};

/// Spark's coercion, then DataFusion's own rules.
pub fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(coerce::Coercion));
    rules.push(Arc::new(Barriers));
    rules
}

/// Sets up the nodes that keep the optimizer from wrong conclusions.
#[derive(Debug)]
struct Barriers;

impl AnalyzerRule for Barriers {
    fn name(&self) -> &str {
        "barriers"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(|node| {
            let needs_barrier = match &node {
                LogicalPlan::Unnest(_) => true,
                LogicalPlan::Aggregate(it) if it.group_expr.is_empty() => false,
                LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_) => {
                    NoKeys::may_be_repeated_in(node.inputs()[0])?
                }
                _ => false,
            };
            if let Some(once) = Once::of(&node) {
                Ok(Transformed::yes(once.sealed()))
            } else if needs_barrier {
                node.map_children(|input| NoKeys::over(input).map(Transformed::yes))?
                    .map_data(LogicalPlan::recompute_schema)
            } else if node.schema().functional_dependencies().is_empty() {
                Ok(Transformed::no(node))
            } else {
                // It may have them from below a new barrier.
                node.recompute_schema().map(Transformed::yes)
            }
        });
        Ok(plan?.data)
    }
}
