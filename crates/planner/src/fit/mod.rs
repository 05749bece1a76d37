//! Fits a plan to the memory that it will run in.

mod distinct;
mod sorted_groups;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

pub(crate) use self::distinct::without_distinct;
pub(crate) use self::sorted_groups::with_sorted_groups;
use crate::estimate::Estimator;
use crate::tables::ScanMemory;

const STRING_BYTES: usize = 40;
const MAX_BATCH_ROWS: u64 = 16_384;
const LEAST_BATCH_BYTES: u64 = 128 << 10;
/// With less for each column, the arrays of a batch would take more memory than their values.
const LEAST_COLUMN_BYTES: u64 = 2 << 10;
/// The batches that a partition's memory must have room for. Merging spilled runs takes several for each run.
const BATCHES: u64 = 64;
const BATCHES_TO_SPILL: u64 = 512;
/// Rows may prove this many times wider than planned before the plan is worth making again.
const TOLERANCE: u64 = 4;
/// Aggregates that keep every value that they are given.
const GROWING: [&str; 3] = ["collect_list", "collect_set", "string_agg"];

/// The memory of a process that runs the plan, and what earlier attempts have shown.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub memory_bytes: u64,
    /// The widest rows that a scan has met.
    pub row_bytes: u64,
    /// Whether an attempt has run out of memory, so that every aggregate must take the way that spills best.
    pub is_tight: bool,
}

/// How large the batches of a plan are.
#[derive(Clone, Copy, Debug)]
pub struct BatchSize {
    pub rows: usize,
    /// Wider rows than this call for a plan with smaller batches.
    pub max_row_bytes: u64,
    /// Whether an operator holds on to rows.
    pub keeps_rows: bool,
}

impl Fit {
    pub(crate) fn batch_size(&self, plan: &LogicalPlan, partitions: usize) -> Result<BatchSize> {
        let (mut width, mut columns, mut keeps_rows) = (self.row_bytes.max(1), 0, false);
        plan.apply_with_subqueries(|node| {
            width = width.max(row_bytes(node.schema()) as u64);
            columns = columns.max(node.schema().fields().len() as u64);
            keeps_rows |= matches!(
                node,
                LogicalPlan::Sort(_)
                    | LogicalPlan::Aggregate(_)
                    | LogicalPlan::Window(_)
                    | LogicalPlan::Join(_)
            );
            Ok(TreeNodeRecursion::Continue)
        })?;
        let batches = partitions as u64 * if keeps_rows { BATCHES_TO_SPILL } else { BATCHES };
        let bytes = (self.memory_bytes / batches).max(LEAST_BATCH_BYTES).max(columns * LEAST_COLUMN_BYTES);
        let rows = (bytes / width).clamp(1, MAX_BATCH_ROWS);
        let max_row_bytes = if rows == 1 { u64::MAX } else { TOLERANCE * bytes / rows };
        Ok(BatchSize { rows: rows as usize, max_row_bytes, keeps_rows })
    }

    pub(crate) fn scan_memory(&self) -> ScanMemory {
        ScanMemory { bytes: self.memory_bytes / 4, row_bytes: self.row_bytes }
    }

    /// Whether an aggregate of `plan` keeps values, and may get more than fit.
    pub(crate) fn may_overflow(&self, plan: &LogicalPlan, state: &SessionState) -> Result<bool> {
        let keeps = |call: &AggregateFunction| call.params.distinct || GROWING.contains(&call.func.name());
        let is_large = |it: &Aggregate| {
            let rows = Estimator::new(&it.input, state)?.rows(&it.input);
            Result::<_>::Ok(rows * row_bytes(it.input.schema()) as f64 > self.memory_bytes as f64 / 4.0)
        };
        plan.exists(|node| match node {
            LogicalPlan::Aggregate(it) if it.aggr_expr.iter().filter_map(call_in).any(keeps) => is_large(it),
            _ => Ok(false),
        })
    }
}

fn call_in(expr: &Expr) -> Option<&AggregateFunction> {
    match expr {
        Expr::Alias(alias) => call_in(&alias.expr),
        Expr::AggregateFunction(call) => Some(call),
        _ => None,
    }
}

/// A guess, where values have no fixed width.
pub(crate) fn row_bytes(schema: &DFSchema) -> usize {
    schema.fields().iter().map(|it| it.data_type().primitive_width().unwrap_or(STRING_BYTES)).sum()
}
