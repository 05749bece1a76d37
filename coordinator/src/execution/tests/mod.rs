//! The hub and the assignment of splits, on a table that exists only as statistics.

mod hub;
mod splits;

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use datafusion::physical_expr::expressions::col;
use serde_json::json;
use weir_delta::{Add, Column, Layout, Location, PruningPredicate, Snapshot};
use weir_filter::Comparison;
use weir_planner::{Candidates, FileListing};
use weir_worker::Probe;

/// A scan with filter 0 on its one column. File `n` has `sizes[n]` bytes, and the keys from `10 * n` to
/// `10 * n + 9`.
fn listing(sizes: &[u64]) -> FileListing {
    let add = |(at, &size): (usize, &u64)| {
        let (min, max) = (10 * at, 10 * at + 9);
        let stats = json!({"numRecords": 10, "minValues": {"id": min}, "maxValues": {"id": max}, "nullCount": {"id": 0}});
        Add { path: format!("{at}.parquet"), size, stats: Some(stats.to_string()), ..Add::default() }
    };
    let adds: Vec<Add> = sizes.iter().enumerate().map(add).collect();
    let layout =
        Arc::new(Layout { columns: vec![Column::new("id", &DataType::Int64).unwrap()], ..Layout::default() });
    let schema = layout.schema("UTC").unwrap();
    FileListing {
        table: "t".into(),
        snapshot: Arc::new(
            Snapshot::unlogged(&Location::parse("/lake/t").unwrap(), &layout, "UTC", &adds).unwrap(),
        ),
        pruning: PruningPredicate::ALWAYS,
        is_selected: false,
        is_limited: false,
        is_count: false,
        indexes: None,
        files: Candidates::from_mask(BooleanBuffer::new_set(sizes.len())),
        probes: vec![(Probe { filter: 0, comparison: Comparison::Equal }, col("id", &schema).unwrap())],
        schema,
        partitions: 2,
        is_binned: false,
        wants_bounds: false,
        no_filter: None,
    }
}
