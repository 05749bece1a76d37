//! Casts as Spark does them in ANSI mode.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{
    Decimal128Type, Float32Type, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, Utc};
use datafusion_common::{Result, ScalarValue, exec_err};
use datafusion_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use itertools::Itertools;
use weir_delta::text::{
    instant_of, java_float, local_time, parse_boolean, parse_date, parse_timestamp_micros,
};
use weir_delta::{LOCAL_DATE, Zone, is_fixed_zone, is_variant};

use crate::collections::casts::{FieldMatch, cast_nested};
use crate::collections::types::sql_name;
use crate::intervals::casts as interval_casts;
use crate::intervals::is_interval;
use crate::udf::{scalar_udf, zone_of};
use crate::variant;

const MICROS: i64 = 1_000_000;

/// Whether Arrow's cast would give another value, or another verdict, in a session in `zone`.
pub fn differs_from_arrow(from: &DataType, to: &DataType, zone: &str) -> bool {
    let is_instant = |kind: &DataType| matches!(kind, Timestamp(_, Some(_)));
    let is_local = |kind: &DataType| matches!(kind, Date32 | Timestamp(_, None));
    match (from, to) {
        _ if from.is_null() || from == to => false,
        _ if is_variant(from) || is_variant(to) => true,
        (List(_) | Map(..) | Struct(_), List(_) | Map(..) | Struct(_)) => true,
        _ if is_interval(from) || is_interval(to) => true,
        (Timestamp(..), _) if to.is_numeric() || to.is_string() => true,
        (_, Timestamp(..)) if from.is_numeric() => true,
        (Float32 | Float64, Int64) => true,
        (Timestamp(_, Some(own)), Date32) => **own != *zone || !is_fixed_zone(zone),
        _ if (is_local(from) && is_instant(to)) || (is_instant(from) && is_local(to)) => zone != "UTC",
        _ if from.is_string() => to.is_numeric() || to.is_temporal() || *to == Boolean,
        _ if to.is_string() => from.is_floating() || from.is_nested(),
        _ => {
            to.is_decimal() && (from.is_floating() || *from == Boolean)
                || (from.is_decimal() && *to == Boolean)
        }
    }
}

fn typing(given: &[DataType]) -> crate::udf::Typing {
    Some((given.to_vec(), given.get(1)?.clone()))
}

/// `weir_cast(value, example)` casts to the type of `example`. Unless `is_strict`, a bad value becomes null.
pub fn cast(is_strict: bool) -> Arc<ScalarUDF> {
    scalar_udf(if is_strict { "weir_cast" } else { "weir_try_cast" }, typing, move |call| {
        run(&call, is_strict, FieldMatch::ByPosition)
    })
}

/// The cast of a timestamp to a date, in a form that files can be skipped by.
pub fn local_date() -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| matches!(given, [Timestamp(..)]).then(|| (given.to_vec(), Date32));
    scalar_udf(LOCAL_DATE, typing, |call| run(&call, true, FieldMatch::ByPosition))
}

/// `weir_store(value, example, column)` is the cast into a table's column. Struct fields match by name,
/// in any case, if all of them do, and otherwise by position.
pub fn store() -> Arc<ScalarUDF> {
    scalar_udf("weir_store", typing, |call| {
        run(&call, true, FieldMatch::ByName).map_err(|error| match call.args.get(2) {
            Some(ColumnarValue::Scalar(name)) => error.context(format!("column {name}")),
            _ => error,
        })
    })
}

fn run(call: &ScalarFunctionArgs, is_strict: bool, matching: FieldMatch) -> Result<ColumnarValue> {
    let caster = Caster { zone: zone_of(call)?, is_strict };
    let cast = |values: &ArrayRef| {
        cast_nested(values, call.return_type(), matching, &|it, to| {
            let from = it.data_type();
            if matching == FieldMatch::ByName && !from.is_null() && is_variant(from) != is_variant(to) {
                return exec_err!(
                    "{} is not stored as {} without parse_json or a CAST",
                    sql_name(from),
                    sql_name(to)
                );
            }
            caster.checked(it, to)
        })
    };
    Ok(match &call.args[0] {
        ColumnarValue::Array(values) => cast(values)?.into(),
        ColumnarValue::Scalar(value) => ScalarValue::try_from_array(&cast(&value.to_array()?)?, 0)?.into(),
    })
}

/// `CAST`, in a session in `zone`.
pub fn cast_values(values: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    Caster { zone, is_strict: true }.nested(values, to)
}

pub(crate) struct Caster {
    pub(crate) zone: Zone,
    pub(crate) is_strict: bool,
}

impl Caster {
    pub(crate) fn nested(&self, array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
        cast_nested(array, wanted, FieldMatch::ByPosition, &|values, to| self.checked(values, to))
    }

    pub(crate) fn variants(&self, nodes: &[Option<variant::Node>], to: &DataType) -> Result<ArrayRef> {
        variant::check_target(to)?;
        let (zone, is_strict) = (self.zone, self.is_strict);
        variant::cast_nodes(
            nodes,
            to,
            &variant::Casting { zone, is_strict, try_cast: &|it, to| self.or_null(it, to) },
        )
    }

    fn checked(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        if is_variant(values.data_type()) {
            return self.variants(&variant::nodes_of(values), to);
        }
        let result = self.or_null(values, to)?;
        if self.is_strict && result.logical_null_count() > values.logical_null_count() {
            let row = (0..values.len())
                .find(|&row| values.is_valid(row) && result.is_null(row))
                .unwrap_or_default();
            let kind =
                weir_delta::Column::new("", to).map_or(to.to_string(), |column| column.kind.to_string());
            return exec_err!("the value '{}' cannot be cast to {kind}", self.text(values, row)?);
        }
        Ok(result)
    }

    /// A value that cannot be cast becomes null.
    fn or_null(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let (from, arrow_cast) =
            (values.data_type(), |values: &dyn Array| Ok(arrow::compute::cast(values, to)?));
        let is_instant = |kind: &DataType| matches!(kind, Timestamp(_, Some(_)));
        let moments = |micros: Int64Array| {
            let zone = if let Timestamp(_, zone) = to { zone.clone() } else { None };
            arrow_cast(&micros.reinterpret_cast::<TimestampMicrosecondType>().with_timezone_opt(zone))
        };
        let millionths = || arrow::compute::cast(values, &Decimal128(18, 6));
        match (from, to) {
            (Null, _) => Ok(new_null_array(to, values.len())),
            _ if is_variant(to) => variant::of_values(values, false),
            _ if is_interval(from) || is_interval(to) => interval_casts::or_null(values, to, None),
            _ if from.is_string() && !to.is_string() && !matches!(to, Binary | BinaryView) => {
                let texts = arrow::compute::cast(values, &Utf8View)?;
                let texts = texts.as_string_view().iter().map(|text| Some(text?.trim_matches(|c| c <= ' ')));
                match to {
                    Boolean => arrow_cast(&texts.map(|text| parse_boolean(text?)).collect::<BooleanArray>()),
                    Date32 => arrow_cast(
                        &texts
                            .map(|text| Some(parse_date(text?)?.0.to_epoch_days()))
                            .collect::<Date32Array>(),
                    ),
                    Timestamp(_, None) => {
                        moments(texts.map(|text| parse_timestamp_micros(text?, None)).collect())
                    }
                    Timestamp(..) => moments(texts.map(|text| parse_instant(text?, self.zone)).collect()),
                    &Decimal128(digits, scale) => {
                        let units = texts.map(|text| weir_delta::text::parse_decimal(text?, digits, scale));
                        Ok(Arc::new(units.collect::<Decimal128Array>().with_data_type(to.clone())))
                    }
                    Float32 | Float64 => {
                        arrow_cast(&texts.map(|text| text.map(without_suffix)).collect::<StringArray>())
                    }
                    _ => arrow_cast(&texts.collect::<StringArray>()),
                }
            }
            (Timestamp(..) | Date32, Timestamp(..) | Date32) if is_instant(from) != is_instant(to) => {
                let shift = |micros| {
                    let given = DateTime::from_timestamp_micros(micros)?;
                    Some(match is_instant(to) {
                        true => instant_of(given.naive_utc(), self.zone)?.timestamp_micros(),
                        false => given.with_timezone(&self.zone).naive_local().and_utc().timestamp_micros(),
                    })
                };
                moments(micros_in(values)?.unary_opt(shift))
            }
            (Timestamp(..), _) if to.is_integer() => {
                arrow_cast(&micros_in(values)?.unary::<_, Int64Type>(|it| it.div_euclid(MICROS)))
            }
            (Timestamp(..), _) if to.is_numeric() => arrow_cast(
                &micros_in(values)?.unary::<_, Decimal128Type>(i128::from).with_precision_and_scale(19, 6)?,
            ),
            (_, Timestamp(..)) if from.is_numeric() => {
                moments(millionths()?.as_primitive::<Decimal128Type>().unary(|it| it as i64))
            }
            (Float32 | Float64, Decimal128(..)) => {
                // By its shortest digits, as a person would round it.
                let doubles = arrow::compute::cast(values, &Float64)?;
                let digits = doubles
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(|it| it.filter(|it| it.is_finite()).map(|it| it.to_string()));
                arrow_cast(&digits.collect::<StringArray>())
            }
            (Float32 | Float64, Int64) => {
                // The greatest BIGINT is 2^63 as a double, so that is in range.
                let fitting = |it: f64| (it.abs() <= i64::MAX as f64).then_some(it as i64);
                let doubles = arrow::compute::cast(values, &Float64)?;
                Ok(Arc::new(doubles.as_primitive::<Float64Type>().unary_opt::<_, Int64Type>(fitting)))
            }
            (Boolean, Decimal128(..)) => arrow_cast(&arrow::compute::cast(values, &Int8)?),
            (Decimal128(..), Boolean) => arrow_cast(&arrow::compute::cast(values, &Float64)?),
            _ if to.is_string() && differs_from_arrow(from, to, "UTC") => {
                let texts = (0..values.len())
                    .map(|row| values.is_valid(row).then(|| self.text(values, row)).transpose());
                arrow_cast(&texts.collect::<Result<StringArray>>()?)
            }
            _ => arrow_cast(values),
        }
    }

    pub(crate) fn text(&self, values: &dyn Array, row: usize) -> Result<String> {
        let joined = |values: &dyn Array| {
            (0..values.len()).map(|at| self.text(values, at)).collect::<Result<Vec<_>>>()
        };
        Ok(match values.data_type() {
            _ if values.is_null(row) || values.data_type().is_null() => "null".into(),
            Float32 => java_float(values.as_primitive::<Float32Type>().value(row)),
            Float64 => java_float(values.as_primitive::<Float64Type>().value(row)),
            Timestamp(_, zone) => {
                let Some(utc) = DateTime::from_timestamp_micros(micros_in(&values.slice(row, 1))?.value(0))
                else {
                    return exec_err!("a timestamp is out of range");
                };
                let local = if zone.is_some() {
                    utc.with_timezone(&self.zone).naive_local()
                } else {
                    utc.naive_utc()
                };
                local_time(local)
            }
            Interval(_) | Duration(_) => interval_casts::or_null(&values.slice(row, 1), &Utf8, None)?
                .as_string::<i32>()
                .value(0)
                .into(),
            kind if is_variant(kind) => self.text(&variant::json_of(&values.slice(row, 1), self.zone)?, 0)?,
            List(_) => format!("[{}]", joined(&values.as_list::<i32>().value(row))?.join(", ")),
            Struct(_) => {
                let fields: Vec<_> =
                    values.as_struct().columns().iter().map(|it| self.text(it, row)).try_collect()?;
                format!("{{{}}}", fields.join(", "))
            }
            Map(..) => {
                let entries = values.as_map().value(row);
                let pairs = joined(entries.column(0))?.into_iter().zip(joined(entries.column(1))?);
                format!("{{{}}}", pairs.map(|(key, value)| format!("{key} -> {value}")).join(", "))
            }
            _ => array_value_to_string(values, row)?,
        })
    }
}

/// A time of day alone is one of today.
pub(crate) fn parse_instant(text: &str, zone: Zone) -> Option<i64> {
    parse_timestamp_micros(text, Some(zone)).or_else(|| {
        let time =
            text.strip_prefix('T').or(text.contains(':').then_some(text)).filter(|it| !it.is_empty())?;
        parse_timestamp_micros(
            &format!("{} {time}", Utc::now().with_timezone(&zone).date_naive()),
            Some(zone),
        )
    })
}

pub(crate) fn micros_in(values: &ArrayRef) -> Result<Int64Array> {
    let zone = if let Timestamp(_, zone) = values.data_type() { zone.clone() } else { None };
    Ok(arrow::compute::cast(values, &Timestamp(TimeUnit::Microsecond, zone))?
        .as_primitive::<TimestampMicrosecondType>()
        .reinterpret_cast())
}

/// The text of a float without the `d` or `f` that Java lets it end in.
fn without_suffix(text: &str) -> &str {
    let number = text.strip_suffix(['d', 'D', 'f', 'F']);
    number.filter(|it| it.ends_with(|last: char| last.is_ascii_digit() || last == '.')).unwrap_or(text)
}
