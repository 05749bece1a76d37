//! Keeps the expressions of a query away from the rows that a view hides. Their errors would tell what those hold.

use std::fmt;
use std::sync::Arc;

use datafusion_common::tree_node::Transformed;
use datafusion_common::{DFSchemaRef, Result, internal_err};
use datafusion_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// Passes rows through. DataFusion's optimizer moves no filter and no join past it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Fence(LogicalPlan);

impl Fence {
    pub fn over(input: LogicalPlan) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self(input)) })
    }

    /// What lies behind `plan`, if that is a fence.
    pub fn behind(plan: &LogicalPlan) -> Option<&LogicalPlan> {
        let LogicalPlan::Extension(it) = plan else { return None };
        it.node.as_any().downcast_ref::<Self>().map(|it| &it.0)
    }

    /// For a plan that the logical optimizer is done with.
    pub fn remove_from(plan: LogicalPlan) -> Result<LogicalPlan> {
        let removed = plan.transform_up_with_subqueries(|node| {
            Ok(Self::behind(&node).cloned().map(Transformed::yes).unwrap_or(Transformed::no(node)))
        });
        Ok(removed?.data)
    }
}

impl UserDefinedLogicalNodeCore for Fence {
    fn name(&self) -> &str {
        "Fence"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn necessary_children_exprs(&self, output: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output.into()])
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Fence")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        inputs.pop().map_or_else(|| internal_err!("a fence lost its input"), |input| Ok(Self(input)))
    }
}
