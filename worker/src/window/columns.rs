//! The commonest calls, computed for many partitions at once. DataFusion would make a value of each row in turn.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, RecordBatch, UInt64Array};
use arrow::compute::{partition, take};
use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal128Type, Int32Type, Int64Type,
};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{EmitTo, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, StandardWindowExpr};
use datafusion::physical_plan::windows::WindowUDFExpr;
use itertools::Itertools;

use super::Call;
use crate::functions::name_of;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Running {
    Sum,
    Min,
    Max,
}

pub(super) enum ByColumn<'a> {
    RowNumber,
    Rank {
        is_dense: bool,
    },
    /// Over the whole partition.
    Total(&'a AggregateFunctionExpr),
    /// Over the rows up to the current one.
    Running(Running),
}

/// The name of the window function that `call` calls, unless that is an aggregate.
pub fn window_function(call: &Call) -> Option<&str> {
    let standard = call.as_any().downcast_ref::<StandardWindowExpr>()?;
    Some(name_of(standard.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>()?.fun()))
}

impl<'a> ByColumn<'a> {
    pub(super) fn of(call: &'a Call) -> Option<Self> {
        match window_function(call) {
            Some("row_number") => return Some(Self::RowNumber),
            Some(name @ ("rank" | "dense_rank")) => {
                return Some(Self::Rank { is_dense: name == "dense_rank" });
            }
            _ => {}
        }
        let aggregate = call.as_any().downcast_ref::<PlainAggregateWindowExpr>()?.get_aggregate_expr();
        let (frame, field) = (call.get_window_frame(), aggregate.field());
        (frame.start_bound.is_unbounded() && !aggregate.is_distinct()).then_some(())?;
        let is_exact =
            matches!(field.data_type(), DataType::Int32 | DataType::Int64 | DataType::Decimal128(..));
        let is_running = is_exact
            && frame.units == WindowFrameUnits::Rows
            && frame.end_bound == WindowFrameBound::CurrentRow;
        match aggregate.fun().name() {
            "sum" | "min" | "max" | "avg" | "count"
                if frame.end_bound.is_unbounded() && aggregate.groups_accumulator_supported() =>
            {
                Some(Self::Total(aggregate))
            }
            "sum" if is_running => Some(Self::Running(Running::Sum)),
            "min" if is_running => Some(Self::Running(Running::Min)),
            "max" if is_running => Some(Self::Running(Running::Max)),
            _ => None,
        }
    }

    /// The results for `rows`, whose partitions have these `lengths`.
    pub(super) fn results(&self, call: &Call, rows: &RecordBatch, lengths: &[usize]) -> Result<ArrayRef> {
        // For each row, how many of its partition come before it.
        let places = || lengths.iter().flat_map(|&length| 0..length as u64);
        Ok(match *self {
            Self::RowNumber => {
                Arc::new(UInt64Array::from_iter_values(places().map(|place| place + 1).collect_vec()))
            }
            Self::Rank { is_dense } => {
                let keys =
                    call.order_by().iter().map(|key| key.expr.evaluate(rows)?.into_array(rows.num_rows()));
                let mut differs = vec![false; rows.num_rows()];
                partition(&keys.collect::<Result<Vec<_>>>()?)?
                    .ranges()
                    .iter()
                    .for_each(|it| differs[it.start] = true);
                let ranks = places().zip(differs).scan(0, |rank, (place, differs)| {
                    if place == 0 || differs {
                        *rank = if is_dense && place > 0 { *rank + 1 } else { place + 1 };
                    }
                    Some(*rank)
                });
                Arc::new(UInt64Array::from(ranks.collect_vec()))
            }
            Self::Total(aggregate) => {
                let groups =
                    lengths.iter().enumerate().flat_map(|(at, &length)| std::iter::repeat_n(at, length));
                let (groups, mut totals) = (groups.collect_vec(), aggregate.create_groups_accumulator()?);
                totals.update_batch(&call.evaluate_args(rows)?, &groups, None, lengths.len())?;
                let groups = UInt64Array::from_iter_values(groups.into_iter().map(|it| it as u64));
                take(&totals.evaluate(EmitTo::All)?, &groups, None)?
            }
            Self::Running(kind) => {
                let (values, result) = (call.evaluate_args(rows)?.swap_remove(0), call.field()?);
                match result.data_type() {
                    DataType::Int32 => running::<Int32Type>(kind, &values, places(), result.data_type())?,
                    DataType::Int64 => running::<Int64Type>(kind, &values, places(), result.data_type())?,
                    _ => running::<Decimal128Type>(kind, &values, places(), result.data_type())?,
                }
            }
        })
    }
}

/// The analyzer leaves to `sum` only what cannot overflow.
fn running<T: ArrowPrimitiveType<Native: Ord>>(
    kind: Running,
    values: &dyn Array,
    places: impl Iterator<Item = u64>,
    result: &DataType,
) -> Result<ArrayRef> {
    let Some(values) = values.as_primitive_opt::<T>() else {
        return internal_err!("a window cannot make {result} of {}", values.data_type());
    };
    let results = values.iter().zip(places).scan(None::<T::Native>, |so_far, (value, place)| {
        let before = so_far.filter(|_| place > 0);
        *so_far = match (before, value, kind) {
            (Some(before), Some(value), Running::Sum) => Some(before.add_wrapping(value)),
            (Some(before), Some(value), Running::Min) => Some(before.min(value)),
            (Some(before), Some(value), Running::Max) => Some(before.max(value)),
            _ => before.or(value),
        };
        Some(*so_far)
    });
    Ok(Arc::new(results.collect::<PrimitiveArray<T>>().with_data_type(result.clone())))
}
