//! Single values in text: which type one has, and what it is as a given type.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use datafusion_common::{Result, not_impl_err, plan_datafusion_err};
use weir_delta::Zone;
use weir_delta::text::{instant_of, parse_boolean, parse_decimal, parse_local_timestamp, zone_named};
use weir_spark_functions::Pattern;

use crate::format::ValueOptions;
use crate::locale::Locale;
use crate::numbers::Numbers;
use crate::shape::Shape;

pub(crate) struct Values {
    date: Option<(Pattern, String)>,
    timestamp: Option<(Pattern, String)>,
    local_timestamp: Option<(Pattern, String)>,
    locale: Option<Locale>,
    zone: Zone,
}

/// A column, with nulls in the rows whose text is no value of its type.
pub(crate) struct Parsed {
    pub(crate) values: ArrayRef,
    pub(crate) misfits: Vec<usize>,
}

impl Values {
    pub(crate) fn new(options: &ValueOptions) -> Result<Self> {
        let pattern = |text: Option<&String>| {
            text.map(|it| Result::<_>::Ok((Pattern::for_reading(it)?, it.clone()))).transpose()
        };
        Ok(Self {
            date: pattern(options.date.as_ref())?,
            timestamp: pattern(options.timestamp.as_ref())?,
            local_timestamp: pattern(options.local_timestamp.as_ref().or(options.timestamp.as_ref()))?,
            locale: options.locale.as_deref().map(Locale::named).transpose()?,
            zone: zone_named(&options.zone)
                .ok_or_else(|| plan_datafusion_err!("there is no time zone {}", options.zone))?,
        })
    }

    /// Makes `shape` hold `text` too, which has no spaces around it.
    #[inline]
    pub(crate) fn see(&self, shape: &mut Shape, text: &str) {
        match shape {
            Shape::Text => {}
            Shape::Number(known)
                if self.locale.is_none()
                    && let Some(more) = Numbers::of(text) =>
            {
                known.add(more)
            }
            _ => shape.merge(&self.shape_of(text)),
        }
    }

    fn shape_of(&self, text: &str) -> Shape {
        let has = |at: usize, sign: u8| text.as_bytes().get(at) == Some(&sign);
        let is_iso = has(4, b'-') && has(7, b'-');
        match () {
            () if (self.date.is_some() || (is_iso && text.len() == 10)) && self.date(text).is_some() => {
                Shape::Date
            }
            () if (self.timestamp.is_some() || (is_iso && has(13, b':') && has(16, b':')))
                && self.timestamp(text).is_some() =>
            {
                Shape::Timestamp
            }
            () if let Some(numbers) = Numbers::of(&self.number(text)) => Shape::Number(numbers),
            () if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Shape::Boolean,
            () => Shape::Text,
        }
    }

    pub(crate) fn has_locale(&self) -> bool {
        self.locale.is_some()
    }

    /// A number of the locale as [`Self::parse`] takes it. Any other text becomes one that is no number.
    pub(crate) fn number<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.locale.as_ref().map_or(text.into(), |locale| locale.number(text).unwrap_or_default().into())
    }

    fn in_english<'a>(&self, text: &'a str, pattern: &str) -> Cow<'a, str> {
        self.locale
            .as_ref()
            .filter(|_| pattern.contains("MMM"))
            .map_or(text.into(), |it| it.in_english(text, pattern))
    }

    fn date(&self, text: &str) -> Option<i32> {
        let date = match &self.date {
            Some((pattern, spelled)) => pattern.parse(&self.in_english(text, spelled), self.zone)?.0.date(),
            None => parse_local_timestamp(dashed(text)?)?.0.date(),
        };
        Some(date.to_epoch_days())
    }

    fn timestamp(&self, text: &str) -> Option<i64> {
        let (local, zone) = match &self.timestamp {
            Some((pattern, spelled)) => pattern.parse(&self.in_english(text, spelled), self.zone)?,
            None => parse_local_timestamp(dashed(text)?)
                .map(|(local, zone)| (local, zone.unwrap_or(self.zone)))?,
        };
        Some(instant_of(local, zone)?.timestamp_micros())
    }

    fn local_timestamp(&self, text: &str) -> Option<i64> {
        let local = match &self.local_timestamp {
            Some((pattern, spelled)) => pattern.parse(&self.in_english(text, spelled), self.zone)?.0,
            None => parse_local_timestamp(dashed(text)?)?.0,
        };
        Some(local.and_utc().timestamp_micros())
    }

    pub(crate) fn parse<'a>(
        &self,
        texts: impl Iterator<Item = Option<&'a str>>,
        kind: &DataType,
    ) -> Result<Parsed> {
        use DataType::*;
        Ok(match kind {
            Int8 => each::<Int8Type>(texts, kind, integer),
            Int16 => each::<Int16Type>(texts, kind, integer),
            Int32 => each::<Int32Type>(texts, kind, integer),
            Int64 => each::<Int64Type>(texts, kind, integer),
            Float32 => each::<Float32Type>(texts, kind, float),
            Float64 => each::<Float64Type>(texts, kind, float),
            &Decimal128(digits, scale) => {
                each::<Decimal128Type>(texts, kind, |it| parse_decimal(it, digits, scale))
            }
            Date32 => each::<Date32Type>(texts, kind, |it| self.date(it)),
            Timestamp(_, None) => {
                each::<TimestampMicrosecondType>(texts, kind, |it| self.local_timestamp(it))
            }
            Timestamp(..) => each::<TimestampMicrosecondType>(texts, kind, |it| self.timestamp(it)),
            Boolean => {
                let parsed = each::<Int8Type>(texts, &Int8, |it| parse_boolean(it).map(i8::from));
                Parsed { values: arrow::compute::cast(&parsed.values, kind)?, ..parsed }
            }
            Null => {
                let parsed = each::<Int8Type>(texts, &Int8, |_| None);
                Parsed { values: new_null_array(kind, parsed.values.len()), ..parsed }
            }
            Utf8View => Parsed { values: Arc::new(texts.collect::<StringViewArray>()), misfits: Vec::new() },
            Utf8 | Binary => Parsed {
                values: arrow::compute::cast(&texts.collect::<StringArray>(), kind)?,
                misfits: Vec::new(),
            },
            _ => return not_impl_err!("reading text as {kind}"),
        })
    }
}

fn each<'a, T: ArrowPrimitiveType>(
    texts: impl Iterator<Item = Option<&'a str>>,
    kind: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Parsed {
    let (mut values, mut misfits) = (PrimitiveBuilder::<T>::with_capacity(texts.size_hint().0), Vec::new());
    for (row, text) in texts.enumerate() {
        let value = text.and_then(&parse);
        if value.is_none() && text.is_some() {
            misfits.push(row);
        }
        values.append_option(value);
    }
    Parsed { values: Arc::new(values.finish().with_data_type(kind.clone())), misfits }
}

/// A cast takes `45658` and `1234-5` for dates. In a file they are a spreadsheet's count of days, and a number.
fn dashed(text: &str) -> Option<&str> {
    (text.len() >= "2025-01".len() && text.bytes().skip(1).any(|it| it == b'-')).then_some(text)
}

/// Also as pandas and Java write whole numbers that have been doubles: `2.0` and `1.0E10`.
#[inline]
fn integer<T: TryFrom<i64>>(text: &str) -> Option<T> {
    const ONE: i128 = 10i128.pow(18);
    let whole = || {
        i64::try_from(
            parse_decimal(text, 38, 18)
                .filter(|units| units % ONE == 0 && (*units != 0 || text.parse() == Ok(0f64)))?
                / ONE,
        )
        .ok()
    };
    text.parse::<i64>().ok().or_else(whole)?.try_into().ok()
}

/// Digits that are too many for the type are not infinity.
#[inline]
fn float<T: std::str::FromStr + Copy + Into<f64>>(text: &str) -> Option<T> {
    text.parse()
        .ok()
        .filter(|it: &T| (*it).into().is_finite() || !text.contains(|c: char| c.is_ascii_digit()))
}
