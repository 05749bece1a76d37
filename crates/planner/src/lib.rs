//! From a logical plan to a physical one, by the statistics in the tables' logs. It does no I/O.
//!
//! DataFusion's optimizer runs first, kept from its unsound rules by `workarounds`. Then, in this order:
//!
//! 1. `order_joins` reorders inner joins by cost, which needs predicates already on their scans.
//! 2. DataFusion drops the columns that the new order leaves unused.
//! 3. `fit` sizes batches to the memory, and gives large aggregates a form that spills.
//! 4. `plan_joins` chooses each join's build side and method, and `trace` follows its keys down to scans.
//! 5. `push_top_k` tells a scan under `ORDER BY .. LIMIT` that only its best rows are wanted.
//! 6. Each of the `tables` prunes its files by its static predicates, and lists those that are left.

mod describe;
mod estimate;
mod fit;
mod join;
mod no_filter;
mod order_joins;
mod plan_joins;
mod planner;
mod push_top_k;
mod state;
mod tables;
#[cfg(test)]
mod tests;
mod trace;
mod workarounds;

pub use fit::{BatchSize, Fit};
pub use no_filter::NoFilterReason;
pub use plan_joins::JoinOptions;
pub use planner::{PhysicalPlan, Planner};
pub use state::Rewrites;
pub use tables::{
    Candidates, DeltaTable, FileListing, SelectedFile, in_memory, is_streamed, known_rows, scan_cost_bytes,
    with_lineage,
};
