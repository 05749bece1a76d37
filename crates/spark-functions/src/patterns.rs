//! Spark's patterns for dates and times, such as `yyyy-MM-dd HH:mm`.

use std::fmt::Write;

use chrono::format::Parsed;
use chrono::{DateTime, Datelike, NaiveDateTime, Offset, Timelike};
use datafusion_common::{Result, exec_err};
use weir_delta::Zone;
use weir_delta::text::zone_named;

/// Each letter, and the most times that it may stand in a row.
const LETTERS: [(&str, usize); 7] =
    [("aF", 1), ("dHhKkmsV", 2), ("D", 3), ("GMLQqEOz", 4), ("XxZ", 5), ("y", 6), ("S", 9)];

pub struct Pattern(Vec<Piece>);

enum Piece {
    Literal(char),
    Field(char, usize),
    Optional(Vec<Piece>),
}

impl Pattern {
    pub(crate) fn new(text: &str) -> Result<Self> {
        let (mut chars, mut is_quoted) = (text.chars().peekable(), false);
        let (mut pieces, mut outer) = (Vec::new(), Vec::new());
        while let Some(next) = chars.next() {
            match next {
                '\'' if chars.next_if_eq(&'\'').is_some() => pieces.push(Piece::Literal('\'')),
                '\'' => is_quoted = !is_quoted,
                '[' if !is_quoted && outer.len() < 10 => outer.push(std::mem::take(&mut pieces)),
                ']' if !is_quoted && let Some(before) = outer.pop() => {
                    let optional = Piece::Optional(std::mem::replace(&mut pieces, before));
                    pieces.push(optional);
                }
                letter if letter.is_ascii_alphabetic() && !is_quoted => {
                    let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&letter)).count();
                    if matches!((letter, count), ('V', 1) | ('O', 2 | 3))
                        || !LETTERS.iter().any(|(letters, most)| letters.contains(letter) && count <= *most)
                    {
                        return exec_err!(
                            "the pattern '{text}' cannot have {}",
                            letter.to_string().repeat(count)
                        );
                    }
                    pieces.push(Piece::Field(letter, count));
                }
                '{' | '}' | '#' if !is_quoted => {
                    return exec_err!("in the pattern '{text}', {next} needs quotes");
                }
                other => pieces.push(Piece::Literal(other)),
            }
        }
        if is_quoted || !outer.is_empty() {
            exec_err!("the pattern '{text}' leaves a quote or a bracket open")
        } else {
            Ok(Self(pieces))
        }
    }

    /// One without the letters that can only be written.
    pub fn for_reading(text: &str) -> Result<Self> {
        let unquoted = text.split('\'').step_by(2).flat_map(str::chars);
        match unquoted.into_iter().find(|it| "EFqQ".contains(*it)) {
            Some(letter) => exec_err!("the pattern '{text}' cannot be read by, since it has {letter}"),
            None => Self::new(text),
        }
    }

    pub(crate) fn format(&self, moment: &DateTime<Zone>) -> Result<String> {
        let mut text = String::new();
        match write_pieces(&self.0, moment, &mut text) {
            Ok(()) => Ok(text),
            Err(_) => exec_err!("a pattern cannot write the name of a zone with z; use VV or XXX"),
        }
    }

    /// The local time, and the zone that `text` names or else `zone`. Parts that the pattern lacks are those
    /// of the start of 1970.
    pub fn parse(&self, text: &str, zone: Zone) -> Option<(NaiveDateTime, Zone)> {
        let mut found = (Parsed::new(), zone);
        read_pieces(&self.0, text, &mut found)?.is_empty().then_some(())?;
        let (mut parts, zone) = found;
        // Fills in defaults. Setting a field that was parsed fails or changes nothing, so the
        // errors are ignored.
        let _ = (
            parts.set_year(1970),
            parts.set_ampm(false),
            parts.set_hour12(12),
            parts.set_minute(0),
            parts.set_second(0),
        );
        if parts.ordinal().is_none() {
            let _ = (parts.set_month(1), parts.set_day(1));
        }
        let time = parts.to_naive_time().ok().filter(|it| it.nanosecond() < 1_000_000_000)?;
        Some((parts.to_naive_date().ok()?.and_time(time), zone))
    }
}

fn write_pieces(pieces: &[Piece], moment: &DateTime<Zone>, text: &mut String) -> std::fmt::Result {
    pieces.iter().try_for_each(|piece| match *piece {
        Piece::Literal(literal) => text.write_char(literal),
        Piece::Optional(ref inner) => write_pieces(inner, moment, text),
        Piece::Field(letter, count) => write_field(letter, count, moment, text),
    })
}

fn write_field(letter: char, count: usize, moment: &DateTime<Zone>, text: &mut String) -> std::fmt::Result {
    let mut named = |form: &str| write!(text, "{}", moment.format(form));
    let offset = moment.offset().fix().local_minus_utc();
    let number = match (letter, count) {
        ('G', 4) => return named(if moment.year() > 0 { "Anno Domini" } else { "Before Christ" }),
        ('G', _) => return named(if moment.year() > 0 { "AD" } else { "BC" }),
        ('y', 2) => return named("%y"),
        ('y', _) => return write!(text, "{:0count$}", moment.year()),
        ('M' | 'L', 3) => return named("%b"),
        ('M' | 'L', 4) => return named("%B"),
        ('Q' | 'q', 3) => return named("Q%q"),
        ('Q' | 'q', 4) => {
            return write!(text, "{} quarter", ["1st", "2nd", "3rd", "4th"][moment.month0() as usize / 3]);
        }
        ('E', _) => return named(if count == 4 { "%A" } else { "%a" }),
        ('a', _) => return named("%p"),
        ('S', _) => return text.write_str(&format!("{:09}", moment.nanosecond())[..count]),
        ('V', _) => return write!(text, "{}", moment.timezone()),
        ('z', _) => return Err(std::fmt::Error),
        ('X', _) | ('Z', 5) if offset == 0 => return named("Z"),
        ('O', _) | ('Z', 4) if offset == 0 => return named("GMT"),
        ('X' | 'x', 4) if offset % 60 != 0 => {
            return text.write_str(&moment.format("%::z").to_string().replace(':', ""));
        }
        (_, 5) if "XxZ".contains(letter) => return write!(text, "{}", moment.offset().fix()),
        ('O' | 'Z', 4) => return write!(text, "GMT{}", moment.offset().fix()),
        ('O', _) => {
            let full = moment.offset().fix().to_string().replace("+0", "+").replace("-0", "-");
            return write!(text, "GMT{}", full.trim_end_matches(":00"));
        }
        ('F', _) => (moment.day() - 1) % 7 + 1,
        ('X' | 'x', 1) if offset % 3600 == 0 => return named("%:::z"),
        ('X' | 'x', 3) => return named("%:z"),
        ('X' | 'x' | 'Z', _) => return named("%z"),
        ('M' | 'L', _) => moment.month(),
        ('Q' | 'q', _) => moment.quarter(),
        ('D', _) => moment.ordinal(),
        ('d', _) => moment.day(),
        ('H', _) => moment.hour(),
        ('h', _) => moment.hour12().1,
        ('K', _) => moment.hour() % 12,
        ('k', _) => (moment.hour() + 23) % 24 + 1,
        ('m', _) => moment.minute(),
        _ => moment.second(),
    };
    write!(text, "{number:0count$}")
}

/// Returns the rest of `text`.
fn read_pieces<'a>(pieces: &[Piece], text: &'a str, found: &mut (Parsed, Zone)) -> Option<&'a str> {
    pieces.iter().try_fold(text, |text, piece| match *piece {
        Piece::Literal(literal) => text.strip_prefix(|next: char| next.eq_ignore_ascii_case(&literal)),
        Piece::Field(letter, count) => read_field(letter, count, text, found),
        Piece::Optional(ref inner) => {
            let mut tried = found.clone();
            let Some(rest) = read_pieces(inner, text, &mut tried) else { return Some(text) };
            *found = tried;
            Some(rest)
        }
    })
}

fn read_field<'a>(
    letter: char,
    count: usize,
    text: &'a str,
    (parts, zone): &mut (Parsed, Zone),
) -> Option<&'a str> {
    let mut named = |form| {
        chrono::format::parse_and_remainder(parts, text, chrono::format::StrftimeItems::new(form)).ok()
    };
    let (least, most) = match (letter, count) {
        ('M' | 'L', 3) => return named("%b"),
        ('M' | 'L', 4) => return named("%B"),
        ('a', _) => return named("%p"),
        ('X' | 'x' | 'Z', _) => {
            let length =
                text.find(|c: char| !c.is_ascii_digit() && !"+-:Z".contains(c)).unwrap_or(text.len());
            *zone = zone_named(Some(&text[..length]).filter(|name| !name.is_empty())?)?;
            return Some(&text[length..]);
        }
        ('V' | 'z' | 'O', _) => {
            let length =
                text.find(|c: char| !c.is_ascii_alphanumeric() && !"+-:/_".contains(c)).unwrap_or(text.len());
            *zone = zone_named(Some(&text[..length]).filter(|name| !name.is_empty())?)?;
            return Some(&text[length..]);
        }
        ('G' | 'Q' | 'q' | 'E' | 'F', _) => return None,
        ('S', _) => (1, count),
        ('y', 1 | 3) => (count, 6),
        ('D', _) => (count, 3),
        _ => (count, count.max(2)),
    };
    let length = Some(text.bytes().take(most).take_while(u8::is_ascii_digit).count())
        .filter(|length| *length >= least)?;
    let number: i64 = text[..length].parse().ok()?;
    match letter {
        'y' => parts.set_year(if count == 2 { 2000 + number } else { number }),
        'M' | 'L' => parts.set_month(number),
        'D' => parts.set_ordinal(number),
        'd' => parts.set_day(number),
        'H' => parts.set_hour(number),
        'h' => parts.set_hour12(number),
        'K' => parts.set_hour12(if number == 0 { 12 } else { number }),
        'k' => parts.set_hour(if number == 24 { 0 } else { number }),
        'm' => parts.set_minute(number),
        's' => parts.set_second(number),
        _ => parts.set_nanosecond(number * 10i64.pow(9 - length as u32)),
    }
    .ok()
    .map(|()| &text[length..])
}
