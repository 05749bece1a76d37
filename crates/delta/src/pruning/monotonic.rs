//! Expressions whose bounds follow from those of one column.

use std::sync::Arc;

use arrow::array::{ArrayRef, DurationMicrosecondArray, RecordBatch};
use arrow::compute::cast;
use arrow::compute::kernels::numeric::add;
use arrow::datatypes::{DataType, Schema};
use datafusion_common::ScalarValue;
use datafusion_physical_expr::expressions::{CastExpr, Column, Literal};
use datafusion_physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

use super::zone_maps::{Bounds, ZoneMaps};
use crate::schema::ColumnPath;
use crate::zone::is_fixed_zone;

/// The function that stands for the cast of a timestamp to a date, in a zone that changes its clocks.
pub const LOCAL_DATE: &str = "weir_local_date";

/// A column or a struct field, under functions that keep its order and its nulls.
#[derive(Clone, Debug)]
pub struct MonotonicExpr {
    pub path: ColumnPath,
    pub(super) kind: DataType,
    /// The functions, applied to column 0.
    function: PhysicalExprRef,
    /// Whether they take instants to local time, which a change of the clocks sets back by up to a day.
    is_local: bool,
    /// What they multiply an unscaled value by, if they do no more than that.
    pub(super) factor: Option<i128>,
}

impl MonotonicExpr {
    pub fn of(expr: &PhysicalExprRef, schema: &Schema) -> Option<Self> {
        if let Some(path) = path_of(expr) {
            return Some(Self {
                path,
                kind: expr.data_type(schema).ok()?,
                function: Arc::new(Column::new("bound", 0)),
                is_local: false,
                factor: Some(1),
            });
        }
        let [operand] = expr.children()[..] else { return None };
        let (from, to) = (operand.data_type(schema).ok()?, expr.data_type(schema).ok()?);
        let keeps = match expr.downcast_ref::<ScalarFunctionExpr>() {
            Some(call) => {
                ["year", LOCAL_DATE].contains(&call.name()) && is_monotonic_cast(&from, &DataType::Date32)
            }
            None => expr.is::<CastExpr>() && is_monotonic_cast(&from, &to),
        };
        let inner = Self::of(operand, schema).filter(|_| keeps)?;
        let is_local = matches!(&from, DataType::Timestamp(_, zone) if !is_fixed_offset(zone));
        // A day of slack is added to the column's own bounds, which works only for timestamps.
        (!is_local || inner.kind.is_temporal() && inner.kind != DataType::Date32).then_some(())?;
        Some(Self {
            is_local: inner.is_local || is_local && to != from && !matches!(to, DataType::Timestamp(..)),
            function: expr.clone().with_new_children(vec![inner.function]).ok()?,
            factor: inner
                .factor
                .zip(factor_of(&from, &to))
                .and_then(|(a, b)| a.checked_mul(b))
                .filter(|_| expr.is::<CastExpr>()),
            ..inner
        })
    }

    pub fn bounds(&self, zones: &dyn ZoneMaps) -> Option<Bounds> {
        let bounds = zones.bounds(&self.path)?;
        let apply = |values: &ArrayRef, days: i64| {
            let mut values = cast(values, &self.kind).ok()?;
            if self.is_local {
                values = add(&values, &DurationMicrosecondArray::new_scalar(days * 86_400_000_000)).ok()?;
            }
            let batch = RecordBatch::try_from_iter([("bound", values)]).ok()?;
            self.function.evaluate(&batch).ok()?.into_array(batch.num_rows()).ok()
        };
        Some(Bounds { min: apply(&bounds.min, -1)?, max: apply(&bounds.max, 1)?, ..bounds })
    }
}

/// What a cast multiplies an unscaled value by, if it loses nothing.
fn factor_of(from: &DataType, to: &DataType) -> Option<i128> {
    let scale = |kind: &DataType| match kind {
        DataType::Decimal128(_, scale) => Some(i32::from(*scale)),
        other => other.is_signed_integer().then_some(0),
    };
    match (from, to) {
        _ if from == to || from.is_string() && to.is_string() => Some(1),
        (DataType::Timestamp(unit, Some(_)), DataType::Timestamp(other, Some(_))) => {
            (unit == other).then_some(1)
        }
        _ => 10i128.checked_pow((scale(to)? - scale(from)?).try_into().ok()?),
    }
}

/// Whether the zone never sets its clocks back, which would run through the same local times twice.
fn is_fixed_offset(zone: &Option<Arc<str>>) -> bool {
    zone.as_deref().is_none_or(is_fixed_zone)
}

/// Whether a cast keeps the order of values. A change of the clocks is ignored, since [`MonotonicExpr`] adds
/// slack for it.
pub fn is_monotonic_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::*;

    match (from, to) {
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Float32 | Float64, _) => to == from || *to == Float64,
        (Date32, Date32 | Timestamp(..)) | (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => true,
        (Timestamp(..), Date32) => true,
        (Timestamp(_, zone), Timestamp(_, other)) => is_fixed_offset(zone) && is_fixed_offset(other),
        _ => from.is_numeric() && to.is_numeric(),
    }
}

fn path_of(expr: &PhysicalExprRef) -> Option<ColumnPath> {
    if let Some(column) = expr.downcast_ref::<Column>() {
        return Some(column.index().into());
    }
    let call = expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "get_field")?;
    let (base, names) = call.args().split_first()?;
    let mut path = path_of(base)?;
    for name in names {
        path.fields.push(literal(name)?.try_as_str()??.into());
    }
    Some(path)
}

pub(super) fn literal(expr: &PhysicalExprRef) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}
