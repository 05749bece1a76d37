//! Reads and writes the single values of JSON and CSV, a column at a time.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Decimal128Type, TimeUnit, TimestampMicrosecondType};
use chrono::DateTime;
use datafusion_common::{Result, exec_datafusion_err, not_impl_err};
use weir_delta::Zone;
use weir_delta::text::{instant_of, parse_local_timestamp, zone_named};

use super::Options;
use crate::cast::Caster;
use crate::collections::types::sql_name;
use crate::patterns::Pattern;
use crate::rows::out_of_range;

/// The options about dates and timestamps.
pub(crate) struct Formats {
    date: Option<Pattern>,
    timestamp: Option<Pattern>,
    local_timestamp: Option<Pattern>,
    pub(crate) zone: Zone,
}

impl Formats {
    pub(crate) fn take_from(options: &mut Options) -> Result<Self> {
        let zone = match options.text("timeZone") {
            Some(name) => {
                zone_named(&name).ok_or_else(|| exec_datafusion_err!("there is no time zone {name}"))?
            }
            None => options.zone,
        };
        let mut pattern = |name| options.text(name).map(|it| Pattern::new(&it)).transpose();
        let (date, timestamp) = (pattern("dateFormat")?, pattern("timestampFormat")?);
        Ok(Self { date, timestamp, local_timestamp: pattern("timestampNTZFormat")?, zone })
    }

    /// The pattern given for a type, and the zone that its values are shown in.
    fn pattern(&self, kind: &DataType) -> Result<(Option<&Pattern>, Zone)> {
        Ok(match kind {
            Date32 => (self.date.as_ref(), "UTC".parse()?),
            Timestamp(_, None) => (self.local_timestamp.as_ref(), "UTC".parse()?),
            Timestamp(..) => (self.timestamp.as_ref(), self.zone),
            _ => (None, self.zone),
        })
    }

    /// Text that is no value of the type `kind` gives null.
    pub(crate) fn read<'a>(
        &self,
        texts: impl Iterator<Item = Option<&'a str>>,
        kind: &DataType,
    ) -> Result<ArrayRef> {
        let texts: StringViewArray = match (kind, self.pattern(kind)?) {
            (Date32, (Some(pattern), zone)) => {
                let days = texts.map(|text| Some(pattern.parse(text?, zone)?.0.date().to_epoch_days()));
                return Ok(Arc::new(days.collect::<Date32Array>()));
            }
            (Timestamp(_, own), (Some(pattern), zone)) => {
                let micros = texts.map(|text| {
                    let (local, zone) = pattern.parse(text?, zone)?;
                    Some(if own.is_some() {
                        instant_of(local, zone)?.timestamp_micros()
                    } else {
                        local.and_utc().timestamp_micros()
                    })
                });
                return Ok(Arc::new(
                    micros.collect::<TimestampMicrosecondArray>().with_timezone_opt(own.clone()),
                ));
            }
            (Timestamp(_, None), _) => texts
                .map(|text| {
                    text.filter(|it| parse_local_timestamp(it.trim()).is_some_and(|it| it.1.is_none()))
                })
                .collect(),
            (Decimal128(..), _) => texts
                .map(|text| Some(text.filter(|it| !it.contains(|c| c <= ' '))?.replace(',', "")))
                .collect(),
            _ => texts.collect(),
        };
        Caster { zone: self.zone, is_strict: false }.nested(&(Arc::new(texts) as ArrayRef), kind)
    }

    pub(crate) fn write(&self, values: &ArrayRef) -> Result<StringViewArray> {
        let kind = values.data_type();
        let usual = match kind {
            Date32 if self.date.is_some() => "",
            Timestamp(_, None) => "yyyy-MM-dd'T'HH:mm:ss.SSS",
            Timestamp(..) => "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
            Decimal128(_, scale) => {
                let decimals = values.as_primitive::<Decimal128Type>();
                let text = |row| {
                    tiny_decimal(decimals.value(row), *scale).unwrap_or_else(|| decimals.value_as_string(row))
                };
                return Ok((0..values.len()).map(|row| values.is_valid(row).then(|| text(row))).collect());
            }
            _ if kind.is_numeric() || kind.is_string() || matches!(kind, Null | Boolean | Date32) => {
                let texts = Caster { zone: self.zone, is_strict: true }.nested(values, &Utf8View)?;
                return Ok(texts.as_string_view().clone());
            }
            _ => return not_impl_err!("a value of the type {}", sql_name(kind)),
        };
        let ((pattern, zone), usual) = (self.pattern(kind)?, Pattern::new(usual)?);
        let own = if let Timestamp(_, own) = kind { own.clone() } else { None };
        let text = |micros: i64| {
            // Far enough inside the library's range for any zone's offset.
            let moment =
                DateTime::from_timestamp_micros(micros).filter(|_| micros.unsigned_abs() < 8e18 as u64);
            pattern.unwrap_or(&usual).format(&moment.ok_or_else(out_of_range)?.with_timezone(&zone))
        };
        let micros = cast(values, &Timestamp(TimeUnit::Microsecond, own))?;
        micros.as_primitive::<TimestampMicrosecondType>().iter().map(|it| it.map(text).transpose()).collect()
    }
}

/// Java writes a decimal below a millionth with an exponent.
fn tiny_decimal(unscaled: i128, scale: i8) -> Option<String> {
    let exponent = unscaled.unsigned_abs().max(1).ilog10() as i32 - i32::from(scale);
    (exponent < -6).then(|| {
        let mut digits = unscaled.to_string();
        if unscaled.unsigned_abs() > 9 {
            digits.insert(1 + usize::from(unscaled < 0), '.');
        }
        format!("{digits}E{exponent}")
    })
}
