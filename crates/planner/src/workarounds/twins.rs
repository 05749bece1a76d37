//! DataFusion takes a `TIMESTAMP` and a `TIMESTAMP_NTZ` of the same number for equal literals, and would compute
//! two expressions that differ only in those as one.

use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

#[derive(Debug, Default)]
pub(super) struct CommonSubexpressions(CommonSubexprEliminate);

impl OptimizerRule for CommonSubexpressions {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if has_false_twins(&plan)? { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}

/// Whether `plan` has literals that compare as equal, and are not.
pub(crate) fn has_false_twins(plan: &LogicalPlan) -> Result<bool> {
    let (mut zones, mut has_twins) = (HashMap::new(), false);
    let mut visit = |part: &Expr| {
        if let Expr::Literal(ScalarValue::TimestampMicrosecond(value, zone), _) = part {
            has_twins |= *zones.entry(*value).or_insert(zone.is_some()) != zone.is_some();
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut visit)))?;
    Ok(has_twins)
}
