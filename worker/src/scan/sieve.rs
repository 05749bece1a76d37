//! Tests rows against a scan's predicates and runtime filters.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::physical_expr::utils::reassign_expr_columns;
use weir_filter::Filter;

use crate::Expr;

/// A filter that passes more than this share of a batch sits out the next few.
const USELESS_SHARE: f64 = 0.9;
const BATCHES_OFF: u32 = 15;

/// How a task's rows have fared so far.
#[derive(Debug, Default)]
pub(super) struct Tally {
    seen: AtomicU64,
    kept: AtomicU64,
    /// Places where a kept row follows a dropped one, or the reverse.
    edges: AtomicU64,
}

impl Tally {
    pub(super) fn add(&self, mask: &BooleanBuffer) {
        let Some(pairs) = mask.len().checked_sub(1) else { return };
        self.seen.fetch_add(mask.len() as u64, Relaxed);
        self.kept.fetch_add(mask.count_set_bits() as u64, Relaxed);
        self.edges
            .fetch_add((&mask.slice(0, pairs) ^ &mask.slice(1, pairs)).count_set_bits() as u64, Relaxed);
    }

    /// Decoding other columns only for the kept rows pays if dropped rows come in long runs.
    pub(super) fn favours_late_decoding(&self) -> bool {
        let (seen, kept, edges) =
            (self.seen.load(Relaxed), self.kept.load(Relaxed), self.edges.load(Relaxed));
        kept * 4 <= seen * 3 && edges * 32 <= seen
    }
}

pub(super) struct Sieve {
    predicates: Vec<Expr>,
    /// A key, its filter, and the batches that it still sits out.
    probes: Vec<(Expr, Arc<Filter>, u32)>,
}

impl Sieve {
    /// A sieve for batches of `schema`.
    pub(super) fn new(predicates: &[Expr], probes: &[(Expr, Arc<Filter>)], schema: &Schema) -> Result<Self> {
        let bind = |expr: &Expr| reassign_expr_columns(expr.clone(), schema);
        Ok(Self {
            predicates: predicates.iter().map(bind).collect::<Result<_>>()?,
            probes: probes
                .iter()
                .map(|(key, filter)| Ok((bind(key)?, filter.clone(), 0)))
                .collect::<Result<_>>()?,
        })
    }

    pub(super) fn test(&mut self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let rows = batch.num_rows();
        let mut mask = BooleanBuffer::new_set(rows);
        for (key, filter, off) in &mut self.probes {
            if *off > 0 {
                *off -= 1;
            } else if let Ok(keys) = key.evaluate(batch).and_then(|keys| keys.into_array(rows)) {
                let passed = filter.test_rows(&keys);
                *off = if passed.count_set_bits() as f64 > USELESS_SHARE * rows as f64 {
                    BATCHES_OFF
                } else {
                    0
                };
                mask = &mask & &passed;
            }
        }
        for predicate in &self.predicates {
            let on_survivors = || predicate.evaluate_selection(batch, &BooleanArray::new(mask.clone(), None));
            let verdict = match mask.count_set_bits() {
                0 => break,
                left if left * 16 < rows => on_survivors(),
                // An earlier predicate may be there to guard this one, as in `b <> 0 AND a / b > 1`.
                _ => predicate.evaluate(batch).or_else(|_| on_survivors()),
            };
            let verdict =
                arrow::compute::cast(&verdict?.into_array(rows)?, &arrow::datatypes::DataType::Boolean)?;
            let verdict = as_boolean_array(&verdict)?;
            mask = &mask & verdict.values();
            if let Some(valid) = verdict.nulls() {
                mask = &mask & valid.inner();
            }
        }
        Ok(mask)
    }
}
