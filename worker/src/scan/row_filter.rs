//! Filters rows by a scan's predicates and runtime filters.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, Literal};
use datafusion::physical_expr::utils::reassign_expr_columns;
use weir_filter::Filter;

/// A runtime filter that passes more than this fraction of a batch costs more than it saves, and is paused
/// for the next few.
const MAX_PASS_RATE: f64 = 0.9;
const PAUSE_BATCHES: u32 = 15;
/// When fewer than one row in this many is left, a filter is evaluated only on those.
const SPARSE_RATIO: usize = 4;
/// Parquet's reader skips only gaps of about so many rows. Each pass over a file has a cost of its own.
const LEADING_PASS_RATE: f64 = 1.0 / 64.0;
const MAX_LEADING: usize = 3;

/// The selectivity that a task has observed so far.
#[derive(Debug, Default)]
pub(super) struct Selectivity {
    seen: AtomicU64,
    kept: AtomicU64,
    /// Places where a kept row follows a dropped one, or the reverse.
    transitions: AtomicU64,
    /// For each predicate of the scan, the rows that reached it and those that it kept.
    by_predicate: Vec<[AtomicU64; 2]>,
}

impl Selectivity {
    pub(super) fn new(predicates: usize) -> Self {
        Self { by_predicate: (0..predicates).map(|_| Default::default()).collect(), ..Self::default() }
    }

    /// Those of `predicates` to evaluate one by one before the others' columns are decoded. There are none unless
    /// the first leaves so few rows that the gaps are worth skipping.
    pub(super) fn leading(&self, predicates: &[PhysicalExprRef]) -> Vec<usize> {
        let rate = |at: usize| {
            let [seen, kept] = self.by_predicate[at].each_ref().map(|count| count.load(Relaxed));
            (kept + 1) as f64 / (seen + 1) as f64
        };
        let mut leading: Vec<_> = (0..predicates.len())
            .filter(|&at| cannot_fail(&predicates[at]))
            .map(|at| (rate(at), at))
            .collect();
        leading.sort_by(|a, b| a.0.total_cmp(&b.0));
        let pays = leading.first().is_some_and(|first| first.0 <= LEADING_PASS_RATE);
        leading.into_iter().take_while(|it| pays && it.0 < 0.5).take(MAX_LEADING).map(|it| it.1).collect()
    }

    pub(super) fn add(&self, mask: &BooleanBuffer) {
        let Some(pairs) = mask.len().checked_sub(1) else { return };
        self.seen.fetch_add(mask.len() as u64, Relaxed);
        self.kept.fetch_add(mask.count_set_bits() as u64, Relaxed);
        self.transitions
            .fetch_add((&mask.slice(0, pairs) ^ &mask.slice(1, pairs)).count_set_bits() as u64, Relaxed);
    }

    /// Decoding other columns only for the kept rows pays if dropped rows come in long runs.
    pub(super) fn favours_late_decoding(&self) -> bool {
        let (seen, kept, transitions) =
            (self.seen.load(Relaxed), self.kept.load(Relaxed), self.transitions.load(Relaxed));
        kept * 4 <= seen * 3 && transitions * 32 <= seen
    }
}

/// Whether it compares a column with constants, and so needs no earlier predicate to guard it.
fn cannot_fail(predicate: &PhysicalExprRef) -> bool {
    let compares = predicate.is::<InListExpr>()
        || predicate.downcast_ref::<BinaryExpr>().is_some_and(|it| it.op().negate().is_some());
    let children = predicate.children();
    compares
        && children
            .split_first()
            .is_some_and(|(first, rest)| first.is::<Column>() && rest.iter().all(|it| it.is::<Literal>()))
}

#[derive(Clone)]
pub(super) struct RowFilter {
    /// Each after its place among those of the scan.
    predicates: Vec<(usize, PhysicalExprRef)>,
    /// The fraction of the rows that they passed when they were last used.
    predicates_pass_rate: f64,
    /// The most selective first.
    runtime_filters: Vec<RuntimeFilterState>,
}

#[derive(Clone)]
struct RuntimeFilterState {
    key: PhysicalExprRef,
    filter: Arc<Filter>,
    /// The fraction of the rows that passed when it was last used.
    pass_rate: f64,
    paused_batches: u32,
}

impl RuntimeFilterState {
    /// Takes the rows that fail out of `mask`. A key that cannot be computed passes every row, and the join
    /// reports the error.
    fn apply(&mut self, batch: &RecordBatch, mask: BooleanBuffer) -> Result<BooleanBuffer> {
        let (rows, left) = (mask.len(), mask.count_set_bits());
        if self.paused_batches > 0 || left == 0 {
            self.paused_batches = self.paused_batches.saturating_sub(1);
            return Ok(mask);
        }
        let Ok(keys) = self.key.evaluate(batch).and_then(|keys| keys.into_array(rows)) else {
            return Ok(mask);
        };
        let mask = if left * SPARSE_RATIO < rows {
            let survivors = UInt32Array::from_iter_values(mask.set_indices_u32());
            let passed = self.filter.test_rows(&take(&keys, &survivors, None)?);
            let mut mask = BooleanBufferBuilder::new(rows);
            mask.append_n(rows, false);
            for at in passed.set_indices() {
                mask.set_bit(survivors.value(at) as usize, true);
            }
            self.pass_rate = passed.count_set_bits() as f64 / left as f64;
            mask.finish()
        } else {
            let passed = self.filter.test_rows(&keys);
            self.pass_rate = passed.count_set_bits() as f64 / rows as f64;
            &mask & &passed
        };
        self.paused_batches =
            if self.pass_rate > MAX_PASS_RATE && left * SPARSE_RATIO >= rows { PAUSE_BATCHES } else { 0 };
        Ok(mask)
    }
}

impl RowFilter {
    /// A filter for batches of `schema`.
    pub(super) fn new(
        predicates: &[(usize, &PhysicalExprRef)],
        runtime_filters: &[(PhysicalExprRef, Arc<Filter>)],
        schema: &Schema,
    ) -> Result<Self> {
        let bind = |expr: &PhysicalExprRef| reassign_expr_columns(expr.clone(), schema);
        Ok(Self {
            predicates: predicates.iter().map(|&(at, it)| Ok((at, bind(it)?))).collect::<Result<_>>()?,
            predicates_pass_rate: 1.0,
            runtime_filters: runtime_filters
                .iter()
                .map(|(key, filter)| {
                    Ok(RuntimeFilterState {
                        key: bind(key)?,
                        filter: filter.clone(),
                        pass_rate: 0.0,
                        paused_batches: 0,
                    })
                })
                .collect::<Result<_>>()?,
        })
    }

    /// Whatever dropped the most of the last batch goes first.
    pub(super) fn evaluate(&mut self, batch: &RecordBatch, observed: &Selectivity) -> Result<BooleanBuffer> {
        let mut mask = BooleanBuffer::new_set(batch.num_rows());
        let first = self
            .runtime_filters
            .partition_point(|runtime_filter| runtime_filter.pass_rate <= self.predicates_pass_rate);
        for runtime_filter in &mut self.runtime_filters[..first] {
            mask = runtime_filter.apply(batch, mask)?;
        }
        let before = mask.count_set_bits();
        mask = self.apply_predicates(batch, mask, observed)?;
        if before > 0 {
            self.predicates_pass_rate = mask.count_set_bits() as f64 / before as f64;
        }
        for runtime_filter in &mut self.runtime_filters[first..] {
            mask = runtime_filter.apply(batch, mask)?;
        }
        self.runtime_filters.sort_by(|a, b| a.pass_rate.total_cmp(&b.pass_rate));
        Ok(mask)
    }

    /// Takes the rows that fail a predicate out of `mask`.
    fn apply_predicates(
        &self,
        batch: &RecordBatch,
        mut mask: BooleanBuffer,
        observed: &Selectivity,
    ) -> Result<BooleanBuffer> {
        let rows = batch.num_rows();
        for (at, predicate) in &self.predicates {
            let before = mask.count_set_bits();
            let on_survivors = || predicate.evaluate_selection(batch, &BooleanArray::new(mask.clone(), None));
            let verdict = match before {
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
            let [seen, kept] = &observed.by_predicate[*at];
            seen.fetch_add(before as u64, Relaxed);
            kept.fetch_add(mask.count_set_bits() as u64, Relaxed);
        }
        Ok(mask)
    }
}
