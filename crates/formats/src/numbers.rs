//! What it takes to hold some numbers exactly.

use arrow::datatypes::DataType::{self, *};
use serde::{Deserialize, Serialize};
use weir_delta::text::short_decimal;

/// A double tells apart all numbers whose digits, without the point, are less than this.
const EXACT_UNITS: u64 = 1 << 52;
const EXACT_INTEGERS: u64 = 1 << 53;
const MAX_DIGITS: u32 = 38;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Numbers {
    /// The most digits before the point, and after it.
    whole: u32,
    decimals: u32,
    /// The greatest size of an integer, less one if it is negative.
    magnitude: u64,
    /// Whether one is written with a point or an exponent, or is not finite.
    has_fraction: bool,
    /// Whether a double would change one.
    is_rounded: bool,
    /// Whether they are all words such as `NaN`.
    pub(crate) are_words: bool,
}

impl Numbers {
    pub(crate) const NOT_FINITE: Self = Self {
        whole: u32::MAX,
        decimals: 0,
        magnitude: 0,
        has_fraction: true,
        is_rounded: false,
        are_words: true,
    };

    /// Nothing if `text` is no number, or has a plus sign or leading zeros, which a number would lose.
    #[inline]
    pub(crate) fn of(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]) {
            return None;
        }
        match short_decimal(text) {
            Some((units, decimals)) if units.unsigned_abs() < EXACT_UNITS => {
                let has_fraction = decimals > 0 || text.ends_with('.');
                Some(Self {
                    whole: unsigned.len() as u32 - decimals as u32 - u32::from(has_fraction),
                    decimals: decimals as u32,
                    magnitude: if has_fraction { 0 } else { units.max(!units) as u64 },
                    has_fraction,
                    ..Self::default()
                })
            }
            _ => Self::of_long(text, unsigned),
        }
    }

    fn of_long(text: &str, unsigned: &str) -> Option<Self> {
        if ["NaN", "Infinity", "Inf", "inf"].contains(&unsigned) {
            return Some(Self::NOT_FINITE);
        }
        unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.').then_some(())?;
        if unsigned.bytes().all(|it| it.is_ascii_digit()) {
            let magnitude = text.parse().map_or(u64::MAX, |it: i64| it.max(!it) as u64);
            let (whole, is_rounded) = (unsigned.len() as u32, magnitude >= EXACT_INTEGERS);
            return Some(Self { whole, magnitude, is_rounded, ..Self::default() });
        }
        let value: f64 = unsigned.parse().ok()?;
        let (number, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let exponent = i64::from(exponent.parse::<i32>().ok()?);
        let count = |digits: i64| digits.clamp(0, u32::MAX.into()) as u32;
        Some(Self {
            whole: count(whole.len() as i64 + exponent),
            decimals: count(decimals.len() as i64 - exponent),
            has_fraction: true,
            is_rounded: !has_digits(value, number.trim_matches(['0', '.'])),
            ..Self::default()
        })
    }

    #[inline]
    pub(crate) fn add(&mut self, other: Self) {
        self.whole = self.whole.max(other.whole);
        self.decimals = self.decimals.max(other.decimals);
        self.magnitude = self.magnitude.max(other.magnitude);
        self.has_fraction |= other.has_fraction;
        self.is_rounded |= other.is_rounded;
        self.are_words &= other.are_words;
    }

    /// `BIGINT` or `DOUBLE`, if one of them loses nothing.
    pub(crate) fn inferred(&self) -> Option<DataType> {
        [Int64, Float64].into_iter().find(|kind| self.fit(kind))
    }

    pub(crate) fn fit(&self, kind: &DataType) -> bool {
        match (kind, kind.primitive_width()) {
            (Int8 | Int16 | Int32 | Int64, Some(bytes)) => {
                !self.has_fraction && self.magnitude >> (8 * bytes - 1) == 0
            }
            (Float32, _) => self.whole.saturating_add(self.decimals) <= f32::DIGITS,
            (Float64, _) => !self.is_rounded,
            (&Decimal128(digits, scale), _) => {
                self.decimals <= scale as u32 && self.whole <= u32::from(digits) - scale as u32
            }
            _ => false,
        }
    }

    /// The types that hold these numbers, the narrowest first. A decimal has the room of `own` too.
    pub(crate) fn types_beside(&self, own: &DataType) -> impl Iterator<Item = DataType> {
        let (whole, scale) = match *own {
            Decimal128(digits, scale) => (u32::from(digits) - scale as u32, scale as u32),
            Int64 => (20, 0),
            _ => (10, 0),
        };
        let scale = scale.max(self.decimals);
        let digits = whole.max(self.whole).saturating_add(scale);
        let decimal = (digits <= MAX_DIGITS).then_some(Decimal128(digits as u8, scale as i8));
        [Int16, Int32, Int64, Float64].into_iter().chain(decimal).filter(|kind| self.fit(kind))
    }
}

/// Whether `value` is written with the significant `digits`, which may have a point among them.
fn has_digits(value: f64, digits: &str) -> bool {
    let significant = || digits.bytes().filter(u8::is_ascii_digit);
    let is_it =
        |text: String| text.bytes().take_while(|it| *it != b'e').filter(u8::is_ascii_digit).eq(significant());
    match significant().count() {
        0 => true,
        count if count <= f64::DIGITS as usize && value.is_normal() => true,
        // The shortest spelling, or one with a fixed number of digits as C and NumPy write it.
        count => count <= 19 && (is_it(format!("{value:e}")) || is_it(format!("{value:.*e}", count - 1))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_a_double_only_if_that_keeps_its_digits() {
        let cases = [
            ("0", Some(Int64)),
            ("-9223372036854775808", Some(Int64)),
            ("9223372036854775808", None),
            ("0.1", Some(Float64)),
            ("0.30000000000000004", Some(Float64)),
            ("0.10000000000000001", Some(Float64)),
            ("1.000000000000000056e-01", Some(Float64)),
            ("1234567890123456.7", None),
            ("12345678901234567.89", None),
            ("1.5000000000000000000000", Some(Float64)),
            ("1e400", None),
            ("1e-400", None),
        ];
        for (text, kind) in cases {
            assert_eq!(Numbers::of(text).map(|it| it.inferred()), Some(kind), "{text}");
        }
        for text in ["007", "+1", "-", ".", "1,5", "1e", "nan", ""] {
            assert!(Numbers::of(text).is_none(), "{text}");
        }
    }
}
