//! Casts as Spark does them in ANSI mode.

use std::sync::{Arc, LazyLock};

use arrow::array::timezone::Tz;
use arrow::array::*;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{
    Decimal128Type, FieldRef, Float32Type, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use itertools::Itertools;
use regex::Regex;

use super::{function, zone_of};

const MICROS: i64 = 1_000_000;

/// A date, with or without its last parts, and whatever follows a whole one.
static DATE: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(?s)^([+-]?[0-9]{4,6})(?:-([0-9]{1,2})(?:-([0-9]{1,2})(?:[ T](.*))?)?)?$"));
static TIME: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"^([0-9]{1,2})(?::([0-9]{1,2})(?::([0-9]{1,2})(?:\.([0-9]*))?)?)? *(.*)$"));

/// Whether Arrow's cast would give another value, or another verdict, in a session in `zone`.
pub fn differs_from_arrow(from: &DataType, to: &DataType, zone: &str) -> bool {
    let is_instant = |kind: &DataType| matches!(kind, Timestamp(_, Some(_)));
    let is_local = |kind: &DataType| matches!(kind, Date32 | Timestamp(_, None));
    match (from, to) {
        _ if from.is_null() || from == to => false,
        (Timestamp(..), _) if to.is_numeric() || to.is_string() => true,
        (_, Timestamp(..)) if from.is_numeric() => true,
        (Timestamp(_, Some(own)), Date32) => **own != *zone,
        _ if (is_local(from) && is_instant(to)) || (is_instant(from) && is_local(to)) => zone != "UTC",
        _ if from.is_string() => {
            to.is_numeric() || to.is_temporal() && !matches!(to, Interval(_) | Duration(_)) || *to == Boolean
        }
        _ if to.is_string() => from.is_floating() || from.is_nested(),
        _ => {
            to.is_decimal() && (from.is_floating() || *from == Boolean)
                || (from.is_decimal() && *to == Boolean)
        }
    }
}

fn typing(given: &[DataType]) -> super::Typing {
    Some((given.to_vec(), given.get(1)?.clone()))
}

/// `weir_cast(value, example)` casts to the type of `example`. Unless `is_strict`, a bad value becomes null.
pub fn cast(is_strict: bool) -> Arc<ScalarUDF> {
    function(if is_strict { "weir_cast" } else { "weir_try_cast" }, typing, move |call| run(&call, is_strict))
}

/// `weir_store(value, example, column)` is the cast into a table's column. Struct fields match by name,
/// in any case, if all of them do, and otherwise by position.
pub fn store() -> Arc<ScalarUDF> {
    function("weir_store", typing, |call| {
        run(&call, true).map_err(|error| match call.args.get(2) {
            Some(ColumnarValue::Scalar(name)) => error.context(format!("column {name}")),
            _ => error,
        })
    })
}

fn run(call: &ScalarFunctionArgs, is_strict: bool) -> Result<ColumnarValue> {
    let caster = Caster { zone: zone_of(call)?, is_strict };
    Ok(match &call.args[0] {
        ColumnarValue::Array(values) => caster.nested(values, call.return_type())?.into(),
        ColumnarValue::Scalar(value) => {
            ScalarValue::try_from_array(&caster.nested(&value.to_array()?, call.return_type())?, 0)?.into()
        }
    })
}

pub(super) struct Caster {
    pub(super) zone: Tz,
    pub(super) is_strict: bool,
}

impl Caster {
    pub(super) fn nested(&self, array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        Ok(match (array.data_type(), wanted) {
            (given, _) if given == wanted => array.clone(),
            (Struct(given), Struct(fields)) => {
                let named =
                    |name: &str| given.iter().position(|field| field.name().eq_ignore_ascii_case(name));
                let is_by_name = given
                    .iter()
                    .all(|it| fields.iter().any(|field| field.name().eq_ignore_ascii_case(it.name())));
                if !is_by_name && given.len() != fields.len() {
                    return exec_err!("cannot store {} as {wanted}", array.data_type());
                }
                let child = |(at, field): (usize, &FieldRef)| match if is_by_name {
                    named(field.name())
                } else {
                    Some(at)
                } {
                    Some(at) => self.nested(array.as_struct().column(at), field.data_type()),
                    None => Ok(new_null_array(field.data_type(), array.len())),
                };
                let children = fields.iter().enumerate().map(child).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, array.len())?)
            }
            (List(_), List(element)) => {
                let list = array.as_list::<i32>();
                let values = self.nested(list.values(), element.data_type())?;
                Arc::new(ListArray::try_new(element.clone(), list.offsets().clone(), values, nulls)?)
            }
            (Map(..), Map(entry, _)) => {
                let map = array.as_map();
                let entries =
                    self.nested(&(Arc::new(map.entries().clone()) as ArrayRef), entry.data_type())?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    map.offsets().clone(),
                    entries.as_struct().clone(),
                    nulls,
                    false,
                )?)
            }
            _ => self.checked(array, wanted)?,
        })
    }

    fn checked(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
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
        let (from, plain) = (values.data_type(), |values: &dyn Array| Ok(arrow::compute::cast(values, to)?));
        let is_instant = |kind: &DataType| matches!(kind, Timestamp(_, Some(_)));
        let moments = |micros: Int64Array| {
            let zone = if let Timestamp(_, zone) = to { zone.clone() } else { None };
            plain(&micros.reinterpret_cast::<TimestampMicrosecondType>().with_timezone_opt(zone))
        };
        let millionths = || arrow::compute::cast(values, &Decimal128(18, 6));
        match (from, to) {
            (Null, _) => Ok(new_null_array(to, values.len())),
            _ if from.is_string() && !to.is_string() && !matches!(to, Binary | BinaryView) => {
                let texts = arrow::compute::cast(values, &Utf8View)?;
                let texts = texts.as_string_view().iter().map(|text| Some(text?.trim_matches(|c| c <= ' ')));
                match to {
                    Boolean => plain(&texts.map(|text| boolean_of(text?)).collect::<BooleanArray>()),
                    Date32 => plain(
                        &texts.map(|text| Some(date_of(text?)?.0.to_epoch_days())).collect::<Date32Array>(),
                    ),
                    Timestamp(..) => {
                        moments(texts.map(|text| self.micros_of(text?, is_instant(to))).collect())
                    }
                    Decimal128(..) => {
                        plain(&texts.map(|text| without_exponent(text?)).collect::<StringArray>())
                    }
                    _ => plain(&texts.collect::<StringArray>()),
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
                plain(&micros_in(values)?.unary::<_, Int64Type>(|it| it.div_euclid(MICROS)))
            }
            (Timestamp(..), _) if to.is_numeric() => plain(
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
                plain(&digits.collect::<StringArray>())
            }
            (Boolean, Decimal128(..)) => plain(&arrow::compute::cast(values, &Int8)?),
            (Decimal128(..), Boolean) => plain(&arrow::compute::cast(values, &Float64)?),
            _ if to.is_string() && differs_from_arrow(from, to, "UTC") => {
                let texts = (0..values.len())
                    .map(|row| values.is_valid(row).then(|| self.text(values, row)).transpose());
                plain(&texts.collect::<Result<StringArray>>()?)
            }
            _ => plain(values),
        }
    }

    fn micros_of(&self, text: &str, is_instant: bool) -> Option<i64> {
        let (date, rest) = date_of(text)?;
        let time = TIME.as_ref().ok()?.captures(rest.filter(|it| !it.is_empty()).unwrap_or("0"))?;
        let part = |at| time.get(at).map_or(Some(0), |digits| digits.as_str().parse().ok());
        let micros = format!("{:0<6.6}", time.get(4).map_or("", |digits| digits.as_str())).parse().ok()?;
        let local = date.and_hms_micro_opt(part(1)?, part(2)?, part(3)?, micros)?;
        let zone = if time[5].is_empty() { self.zone } else { zone_named(&time[5])? };
        Some(if is_instant {
            instant_of(local, zone)?.timestamp_micros()
        } else {
            local.and_utc().timestamp_micros()
        })
    }

    pub(super) fn text(&self, values: &dyn Array, row: usize) -> Result<String> {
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
                local
                    .format("%Y-%m-%d %H:%M:%S%.6f")
                    .to_string()
                    .trim_end_matches('0')
                    .trim_end_matches('.')
                    .into()
            }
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

fn micros_in(values: &ArrayRef) -> Result<Int64Array> {
    let zone = if let Timestamp(_, zone) = values.data_type() { zone.clone() } else { None };
    Ok(arrow::compute::cast(values, &Timestamp(TimeUnit::Microsecond, zone))?
        .as_primitive::<TimestampMicrosecondType>()
        .reinterpret_cast())
}

/// A time that comes twice is the earlier one, and one that is skipped moves on by the gap.
pub(super) fn instant_of(local: NaiveDateTime, zone: Tz) -> Option<DateTime<Tz>> {
    zone.from_local_datetime(&local).earliest().or_else(|| {
        let before = zone.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?);
        Some(zone.from_utc_datetime(&local.checked_sub_offset(before.fix())?))
    })
}

pub(super) fn zone_named(name: &str) -> Option<Tz> {
    match name.strip_prefix("UTC").or(name.strip_prefix("GMT")).unwrap_or(name) {
        "" | "Z" => "UTC".parse().ok(),
        other => other.parse().ok(),
    }
}

fn date_of(text: &str) -> Option<(NaiveDate, Option<&str>)> {
    let parts = DATE.as_ref().ok()?.captures(text)?;
    let part = |at| parts.get(at).map_or(Some(1), |digits| digits.as_str().parse().ok());
    Some((
        NaiveDate::from_ymd_opt(parts[1].parse().ok()?, part(2)?, part(3)?)?,
        parts.get(4).map(|rest| rest.as_str()),
    ))
}

fn boolean_of(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_one_of(["t", "true", "y", "yes", "1"]);
    (is_true || is_one_of(["f", "false", "n", "no", "0"])).then_some(is_true)
}

fn without_exponent(text: &str) -> Option<String> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite())?;
    Some(if text.contains(['e', 'E']) { number.to_string() } else { text.into() })
}

pub(super) fn java_float<T: Copy + Into<f64> + std::fmt::Debug + std::fmt::UpperExp>(value: T) -> String {
    match value.into().abs() {
        size if size == 0.0 || (1e-3..1e7).contains(&size) || !size.is_finite() => {
            format!("{value:?}").replace("inf", "Infinity")
        }
        _ => Some(format!("{value:E}"))
            .map(|text| if text.contains('.') { text } else { text.replace('E', ".0E") })
            .unwrap_or_default(),
    }
}
