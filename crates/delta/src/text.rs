//! Values as Spark spells them in text, and reads them from it. Casts and partition values share these forms.

use chrono::{DateTime, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};

use crate::zone::Zone;

/// Java's `ZoneId.SHORT_IDS`, without those that the time zone database has too.
const SHORT_ZONES: [(&str, &str); 25] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// The number that up to `most` digits at the start of `text` spell, if there are at least `least`, and the rest.
fn leading_number(text: &str, least: usize, most: usize) -> Option<(u32, &str)> {
    let digits = text.bytes().take(most).take_while(u8::is_ascii_digit);
    let (length, number) =
        digits.fold((0, 0), |(length, sum), it| (length + 1, sum * 10 + u32::from(it - b'0')));
    (length >= least).then(|| (number, &text[length..]))
}

/// The date that `text` starts with, and the time of day after it. The day, or the month too, may be left out.
pub fn parse_date(text: &str) -> Option<(NaiveDate, Option<&str>)> {
    let (year, mut rest) = leading_number(text.strip_prefix(['+', '-']).unwrap_or(text), 4, 6)?;
    let mut parts = [1, 1];
    for part in &mut parts {
        if !rest.is_empty() {
            (*part, rest) = leading_number(rest.strip_prefix('-')?, 1, 2)?;
        }
    }
    let time = if rest.is_empty() { None } else { Some(rest.strip_prefix([' ', 'T'])?) };
    let year = if text.starts_with('-') { -(year as i32) } else { year as i32 };
    Some((NaiveDate::from_ymd_opt(year, parts[0], parts[1])?, time))
}

/// A local time, and its zone if `text` has one.
pub fn parse_local_timestamp(text: &str) -> Option<(NaiveDateTime, Option<Zone>)> {
    let (date, time) = parse_date(text)?;
    let (hour, mut rest) = leading_number(time.filter(|it| !it.is_empty()).unwrap_or("0"), 1, 2)?;
    let (mut parts, mut micros) = ([None; 2], 0);
    for part in &mut parts {
        if let Some((number, after)) = rest.strip_prefix(':').and_then(|it| leading_number(it, 1, 2)) {
            (*part, rest) = (Some(number), after);
        }
    }
    if let Some(decimals) = rest.strip_prefix('.').filter(|_| parts[1].is_some()) {
        let (number, after) = leading_number(decimals, 0, 6)?;
        micros = number * 10u32.pow((6 + after.len() - decimals.len()) as u32);
        rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
    }
    let local = date.and_hms_micro_opt(hour, parts[0].unwrap_or(0), parts[1].unwrap_or(0), micros)?;
    let zone = rest.trim_start_matches(' ');
    Some((local, if zone.is_empty() { None } else { Some(zone_named(zone)?) }))
}

/// A `TIMESTAMP` in a session in `zone`, or without one a `TIMESTAMP_NTZ`.
pub fn parse_timestamp_micros(text: &str, zone: Option<Zone>) -> Option<i64> {
    let (local, own) = parse_local_timestamp(text)?;
    Some(match zone {
        Some(zone) => instant_of(local, own.unwrap_or(zone))?.timestamp_micros(),
        None => local.and_utc().timestamp_micros(),
    })
}

/// A time that comes twice is the earlier one, and one that is skipped moves on by the gap.
pub fn instant_of(local: NaiveDateTime, zone: Zone) -> Option<DateTime<Zone>> {
    zone.from_local_datetime(&local).earliest().or_else(|| {
        let before = zone.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?);
        Some(zone.from_utc_datetime(&local.checked_sub_offset(before.fix())?))
    })
}

/// Also in Java's spellings `GMT+8` and `PST`.
pub fn zone_named(name: &str) -> Option<Zone> {
    static UTC: std::sync::LazyLock<Option<Zone>> = std::sync::LazyLock::new(|| "UTC".parse().ok());
    if name == "Z" {
        return *UTC;
    }
    let name = SHORT_ZONES.iter().find(|(short, _)| *short == name).map_or(name, |(_, full)| full);
    match name.strip_prefix("UTC").or(name.strip_prefix("GMT")).unwrap_or(name) {
        "" | "Z" => *UTC,
        other => match other.split_at_checked(1) {
            Some((sign @ ("+" | "-"), time)) if time.split(':').next()?.len() == 1 => {
                format!("{sign}0{time}").parse().ok()
            }
            _ => other.parse().ok(),
        },
    }
}

const POWERS: [i128; 39] = {
    let (mut powers, mut at) = ([1; 39], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

/// The digits of a number as one integer, and how many follow its point, if it has at most 18 and no exponent.
#[inline]
pub fn short_decimal(text: &str) -> Option<(i64, i32)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (mut units, mut point) = (0i64, None);
    for (at, byte) in unsigned.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ ..=9 => units = units.wrapping_mul(10).wrapping_add(digit.into()),
            _ if *byte == b'.' && point.is_none() => point = Some(at),
            _ => return None,
        }
    }
    let decimals = point.map_or(0, |at| unsigned.len() - at - 1);
    (1..=18)
        .contains(&(unsigned.len() - usize::from(point.is_some())))
        .then(|| (if unsigned.len() < text.len() { -units } else { units }, decimals as i32))
}

/// The unscaled value of a number, rounded half up to `scale` decimals, if it has at most
/// `precision` digits then.
pub fn parse_decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    if let Some((units, decimals)) = short_decimal(text)
        && let Ok(zeros @ ..=19) = u32::try_from(i32::from(scale) - decimals)
    {
        let units = i128::from(units) * POWERS[zeros as usize];
        return (units.abs() < *POWERS.get(usize::from(precision))?).then_some(units);
    }
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, decimals) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, decimals].concat();
    (!digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit())).then_some(())?;
    let significant = digits.trim_start_matches('0').as_bytes();
    // How many of the significant digits, and of the zeros after them, the unscaled value has.
    let kept = significant.len() as i64 - decimals.len() as i64
        + i64::from(exponent.parse::<i32>().ok()?)
        + i64::from(scale);
    if significant.is_empty() || kept < 0 {
        return Some(0);
    }
    (kept <= precision.into()).then_some(())?;
    let digit = |at: i64| significant.get(at as usize).map_or(0, |it| i128::from(it - b'0'));
    let units = (0..kept).fold(0, |sum, at| sum * 10 + digit(at)) + i128::from(digit(kept) >= 5);
    (units < 10i128.pow(precision.into())).then_some(if number.starts_with('-') { -units } else { units })
}

/// The name of a column, in backticks unless Spark's parser takes it bare.
pub(crate) fn identifier(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.into() } else { format!("`{}`", name.replace('`', "``")) }
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_one_of(["t", "true", "y", "yes", "1"]);
    (is_true || is_one_of(["f", "false", "n", "no", "0"])).then_some(is_true)
}

/// With only the decimals of a second that it needs.
pub fn local_time(local: NaiveDateTime) -> String {
    local.format("%Y-%m-%d %H:%M:%S%.6f").to_string().trim_end_matches('0').trim_end_matches('.').into()
}

pub fn java_float<T: Copy + Into<f64> + std::fmt::Debug + std::fmt::UpperExp>(value: T) -> String {
    match value.into().abs() {
        size if size == 0.0 || (1e-3..1e7).contains(&size) || !size.is_finite() => {
            format!("{value:?}").replace("inf", "Infinity")
        }
        _ => Some(format!("{value:E}"))
            .map(|text| if text.contains('.') { text } else { text.replace('E', ".0E") })
            .unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_rounded_half_up_and_never_overflow() {
        let cases = [
            ("1.5", Some(150)),
            ("0.29999999999999999", Some(30)),
            ("-0.005", Some(-1)),
            ("+.004", Some(0)),
            ("12E-1", Some(120)),
            ("0E+99", Some(0)),
            ("1e-40000", Some(0)),
            ("999.994", Some(99_999)),
            ("999.995", None),
            ("1e40000", None),
            ("1e", None),
            ("-", None),
        ];
        for (text, units) in cases {
            assert_eq!(parse_decimal(text, 5, 2), units, "{text}");
        }
        assert_eq!(parse_decimal(&"9".repeat(38), 38, 0), Some(10i128.pow(38) - 1));
    }
}
