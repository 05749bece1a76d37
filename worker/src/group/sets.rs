//! Computes grouping sets from the states of the finest groups, each from the smallest set that has its keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use datafusion::common::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::{PhysicalGroupBy, evaluate_group_by};
use itertools::Itertools;

use super::table::{Rows, Table};

pub(super) struct Set {
    /// Its keys, by their places among all keys.
    keys: Vec<usize>,
    /// One row of its output's keys, for their nulls and its id.
    pattern: Vec<ArrayRef>,
}

/// The sets of `group_by`, those with the most keys first. `sample` has a row of the input.
pub(super) fn sets_of(group_by: &PhysicalGroupBy, sample: &RecordBatch) -> Result<Vec<Set>> {
    let sets = group_by.groups().iter().zip(evaluate_group_by(group_by, &sample.slice(0, 1))?);
    let sets =
        sets.map(|(are_null, pattern)| Set { keys: are_null.iter().positions(|it| !it).collect(), pattern });
    Ok(sets.sorted_by_key(|set| std::cmp::Reverse(set.keys.len())).collect())
}

/// The states of each of `sets`.
pub(super) fn coarsened(
    finest: Rows,
    sets: &[Set],
    calls: &[Arc<AggregateFunctionExpr>],
    batch_rows: usize,
) -> Result<Vec<Rows>> {
    let mut known = vec![((0..finest.keys.len()).collect_vec(), finest)];
    for Set { keys, .. } in sets {
        let finer = known.iter().filter(|(own, _)| keys.iter().all(|key| own.contains(key)));
        let (own, rows) = finer.min_by_key(|(_, rows)| rows.count).unwrap_or(&known[0]);
        let kept = own.iter().zip(&rows.keys).filter(|(key, _)| keys.contains(key));
        let mut rows = Rows { keys: kept.map(|it| it.1.clone()).collect(), ..rows.clone() };
        if own != keys {
            let mut table = Table::new(&rows.keys, calls)?;
            for start in (0..rows.count).step_by(batch_rows) {
                table.merge(&rows.slice(start, batch_rows.min(rows.count - start)))?;
            }
            rows = table.into_states()?;
        }
        known.push((keys.clone(), rows));
    }
    Ok(known.into_iter().skip(1).map(|(_, rows)| rows).collect())
}

impl Set {
    /// `rows` of this set, with nulls for the other keys and with its id.
    pub(super) fn padded(&self, rows: Rows) -> Result<Rows> {
        let first = UInt32Array::from_value(0, rows.count);
        let key = |(at, pattern): (usize, &ArrayRef)| match self.keys.iter().position(|&key| key == at) {
            Some(own) => Ok(rows.keys[own].clone()),
            None => take(pattern, &first, None),
        };
        Ok(Rows { keys: self.pattern.iter().enumerate().map(key).try_collect()?, ..rows })
    }
}
