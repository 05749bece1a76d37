//! Finds work that a plan would do more than once, so that whoever runs the plan can do it first.
//!
//! It looks at an optimized plan, where each use of a CTE has its own predicates by now. So uses that read different
//! rows stay apart, and subqueries that were merely written alike are found too.

mod fuse;
mod repeats;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Projection, col};
use itertools::Itertools;

use crate::state::Ambition;
use crate::tables::{DeltaTable, stored};
use crate::workarounds::has_false_twins;

/// Rows that several nodes of a plan can be made of.
pub struct Shared {
    /// Optimized.
    pub rows: LogicalPlan,
    estimated_rows: f64,
    uses: Vec<Use>,
}

struct Use {
    /// The node's place in the plan, counting each node before its inputs.
    place: usize,
    /// For each of its columns, the one of the shared rows.
    columns: Vec<usize>,
}

/// The most that is worth sharing in an optimized plan, if its rows may fit `bytes`.
pub(crate) fn find(
    plan: &LogicalPlan,
    bytes: u64,
    ambition: Ambition,
    state: &SessionState,
) -> Result<Option<Shared>> {
    let (mut nodes, mut tables) = (Vec::new(), Vec::new());
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            tables.extend(DeltaTable::of(scan).and_then(|it| it.identity()));
        }
        nodes.push(node);
        Ok(TreeNodeRecursion::Continue)
    })?;
    if tables.iter().all_unique() || has_false_twins(plan)? {
        return Ok(None);
    }
    match repeats::find(&nodes, bytes, ambition, state)? {
        None => fuse::find(&nodes, ambition, state),
        found => Ok(found),
    }
}

impl Shared {
    /// `plan`, in which this was found, reading `batches` for each use. Without them it only serves to be shown.
    pub fn replace_in(&self, plan: LogicalPlan, batches: Option<Vec<RecordBatch>>) -> Result<LogicalPlan> {
        let source =
            provider_as_source(stored(self.rows.schema().inner(), batches, self.estimated_rows as usize)?);
        let mut next = 0;
        let replaced = plan.transform_down(|node| {
            let Some(Use { columns, .. }) = self.uses.iter().find(|it| it.place == next) else {
                next += 1;
                return Ok(Transformed::no(node));
            };
            next += size_of_plan(&node);
            let rows = LogicalPlanBuilder::scan("shared", source.clone(), None)?.build()?;
            let own = rows.schema().columns();
            let named = columns.iter().zip(node.schema().iter());
            let named = named.map(|(&at, (table, field))| {
                col(own[at].clone()).alias_qualified(table.cloned(), field.name())
            });
            let rows = LogicalPlan::Projection(Projection::try_new(named.collect(), Arc::new(rows))?);
            Ok(Transformed::new(rows, true, TreeNodeRecursion::Jump))
        });
        Ok(replaced?.data)
    }
}

fn size_of_plan(plan: &LogicalPlan) -> usize {
    1 + plan.inputs().into_iter().map(size_of_plan).sum::<usize>()
}
