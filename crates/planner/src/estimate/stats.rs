//! What is estimated of a plan's output and of its columns.

use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;

use crate::trace::TracedKey;

#[derive(Clone, Debug)]
pub(crate) struct Estimate {
    pub(crate) rows: f64,
    /// The rows of the largest table below, before any predicate.
    pub(crate) base_rows: f64,
    pub(crate) cost: f64,
    pub(crate) columns: Vec<ColumnStats>,
}

/// What is known of one column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ColumnStats {
    pub(crate) distinct: f64,
    /// The distinct values before any predicate.
    pub(crate) base_distinct: f64,
    pub(crate) range: Option<(f64, f64)>,
    /// The most that can be filled of the values between the table's bounds.
    pub(crate) density: Option<f64>,
    /// The cost of the plan below that a runtime filter on this column could save.
    pub(crate) prunable_cost: f64,
    /// Whether an index has counted its values, and can find their rows.
    pub(crate) is_indexed: bool,
}

impl ColumnStats {
    pub(crate) fn unknown(rows: f64) -> Self {
        Self {
            distinct: rows.max(1.0),
            base_distinct: rows.max(1.0),
            range: None,
            density: None,
            prunable_cost: 0.0,
            is_indexed: false,
        }
    }
}

/// The statistics of the one column that `expr` is computed from.
pub(crate) fn stats_of(expr: &Expr, schema: &DFSchema, columns: &[ColumnStats]) -> Option<ColumnStats> {
    let references = expr.column_refs();
    let column = references.iter().next().filter(|_| references.len() == 1)?;
    let stats = *columns.get(schema.maybe_index_of_column(column)?)?;
    Some(if TracedKey::of(expr, schema).is_some() {
        stats
    } else {
        ColumnStats { prunable_cost: 0.0, ..stats }
    })
}

impl Estimate {
    pub(crate) fn key(&self, expr: &Expr, schema: &DFSchema) -> ColumnStats {
        stats_of(expr, schema, &self.columns).unwrap_or(ColumnStats::unknown(self.rows))
    }

    /// Keeps the rows finite and at least 1, and each distinct count within them, so that no cost
    /// becomes NaN or zero.
    pub(crate) fn clamped(mut self) -> Self {
        self.rows = if self.rows.is_nan() { 1.0 } else { self.rows.clamp(1.0, 1e30) };
        for column in &mut self.columns {
            column.distinct = column.distinct.clamp(1.0, self.rows);
        }
        self
    }
}
