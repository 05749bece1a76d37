//! DataFusion pushes a condition without columns below any aggregate or window. But an aggregate without keys
//! gives a row even for no input, and a random condition must keep or drop whole groups.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::fences::past_fence;

#[derive(Debug, Default)]
pub(super) struct PushFilters(PushDownFilter);

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if let LogicalPlan::Filter(filter) = &plan
            && let Some(passed) = past_fence(filter)?
        {
            return Ok(Transformed::yes(passed));
        }
        // The rule joins filters that lie on one another, and goes on below them at once.
        let (mut below, mut constants) = (&plan, Vec::new());
        while let LogicalPlan::Filter(filter) = below {
            constants
                .extend(split_conjunction(&filter.predicate).into_iter().filter(|it| !it.any_column_refs()));
            below = &filter.input;
        }
        let must_stay = match below {
            LogicalPlan::Aggregate(it) if matches!(it.group_expr[..], [] | [Expr::GroupingSet(_)]) => {
                !constants.is_empty()
            }
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => constants.iter().any(|it| it.is_volatile()),
            _ => false,
        };
        if must_stay { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}
