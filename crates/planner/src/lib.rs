//! From a logical plan to a physical one, by the statistics in the tables' logs. It does no I/O.
//!
//! DataFusion's optimizer runs first, kept from its unsound rules by `workarounds`. Then, in this order:
//!
//! 1. `order_joins` reorders inner joins by cost, which needs predicates already on their scans.
//! 2. `group_early` moves part of an aggregate below a join.
//! 3. DataFusion drops the columns that are now unused.
//! 4. `share` finds work that the plan repeats. Whoever runs the plan does that first, as a plan of its own.
//! 5. `fit` sizes batches to the memory, and gives large aggregates a form that spills.
//! 6. `plan_joins` chooses each join's build side and method, and `trace` follows its keys down to scans.
//! 7. `push_top_k` tells a scan under `ORDER BY .. LIMIT` that only its best rows are wanted.
//! 8. `pick_kernels` replaces operators that have a quicker form.
//! 9. Each of the `tables` prunes its files by its static predicates, and lists those that are left.
//! 10. `place_steps` puts Weir's own operators over those of DataFusion that they stand in for.

mod describe;
mod estimate;
mod fit;
mod group_early;
mod harmless;
mod join;
mod no_filter;
mod order_joins;
mod pick_kernels;
mod place_steps;
mod plan_joins;
mod planner;
mod push_top_k;
mod share;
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
pub use share::Shared;
pub use state::{Ambition, Rewrites};
pub use tables::{
    Candidates, DeltaTable, FileListing, SelectedFile, in_memory, is_streamed, known_rows, scan_cost_bytes,
    with_lineage,
};
