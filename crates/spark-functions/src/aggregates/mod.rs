//! Spark's aggregates that DataFusion lacks, and those that the analyzer puts in place of DataFusion's where
//! they are not exact.

mod collect;
mod implicit;
mod listagg;
mod mode;
mod moments;
mod percentile;
mod ranks;
mod shrinking;
mod totals;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion_common::{Result, ScalarValue, plan_err};
use datafusion_expr::AggregateUDF;
use datafusion_physical_expr::PhysicalExprRef;
use itertools::Itertools;

pub use self::implicit::{implicit_type, real_aggregate, uncoerced_aggregate};
pub(crate) use self::listagg::listagg;
pub use self::moments::sliding_aggregate;
use crate::intervals::casts::type_name;

pub(super) fn all() -> impl Iterator<Item = Arc<AggregateUDF>> {
    let own = [Arc::new(collect::CollectList::new().into())].into_iter();
    own.chain(moments::all())
        .chain(mode::all())
        .chain(percentile::all())
        .chain(shrinking::all())
        .chain(totals::all())
}

/// One of the aggregates of this module.
pub fn aggregate_named(name: &str) -> Result<Arc<AggregateUDF>> {
    all().find(|it| it.name() == name).map_or_else(|| plan_err!("there is no aggregate {name}"), Ok)
}

fn refuse_types<T>(name: &str, given: &[DataType]) -> Result<T> {
    plan_err!("{} cannot take ({})", crate::udf::title(name), given.iter().map(type_name).join(", "))
}

/// The one value of an argument that reads no column.
fn constant(argument: &PhysicalExprRef) -> Option<ArrayRef> {
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row).ok()?;
    argument.evaluate(&row).ok()?.into_array(1).ok()
}

fn result(value: Option<f64>) -> ScalarValue {
    value.map(crate::nan::canonical_nan).into()
}
