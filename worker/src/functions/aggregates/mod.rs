//! Aggregates of doubles, for which DataFusion's own are not exact. The planner puts them in place of those.

mod moments;
mod percentile;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::AggregateUDF;
pub use moments::over_frames;
pub use percentile::percentile;

pub(super) fn all() -> impl Iterator<Item = Arc<AggregateUDF>> {
    moments::all().chain([percentile()])
}

fn present(column: &ArrayRef) -> impl Iterator<Item = f64> {
    column.as_primitive::<Float64Type>().iter().flatten()
}

fn result(value: Option<f64>) -> ScalarValue {
    value.map(super::floats::one_nan).into()
}
