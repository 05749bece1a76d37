//! Chooses, from a file's first rows, the columns that are written without a dictionary.
//!
//! Parquet's writer gives a dictionary up only once it is full, which by then has cost more than all else that it does.

use arrow::array::{Array, ArrayRef};
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};

/// Fewer rows say too little, and more are not looked at.
const LEAST_ROWS: usize = 4096;
const MOST_ROWS: usize = 8192;
/// A dictionary pays while no more than this fraction of the values are distinct.
const MAX_DISTINCT: f64 = 0.6;

pub(super) fn is_mostly_distinct(column: &ArrayRef) -> Result<bool> {
    if column.len() < LEAST_ROWS || column.data_type().is_nested() {
        return Ok(false);
    }
    let sample = column.slice(0, column.len().min(MOST_ROWS));
    let mut hashes = vec![0; sample.len()];
    create_hashes([&sample], &RandomState::default(), &mut hashes)?;
    hashes.sort_unstable();
    hashes.dedup();
    let values = (sample.len() - sample.logical_null_count()).max(LEAST_ROWS / 2);
    Ok(hashes.len() as f64 > MAX_DISTINCT * values as f64)
}
