//! Parses JSON as leniently as Spark does, and writes it again. Whatever follows the first value is ignored.

use std::borrow::Cow;
use std::fmt::Write;

use arrow::datatypes::DataType;
use datafusion_common::Result;
use weir_delta::is_variant;
use weir_delta::text::java_float;

use crate::json_text::{separate, write_name, write_string};
use crate::records::Options;

/// As in Spark. It also bounds the stack.
const MAX_DEPTH: usize = 1000;

pub(super) const NOT_FINITE: [&str; 6] = ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"];

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    single_quotes: bool,
    comments: bool,
    bare_names: bool,
    leading_zeros: bool,
    not_finite: bool,
    any_escape: bool,
    control_characters: bool,
    half_surrogates: bool,
}

impl Syntax {
    pub(super) const USUAL: Self = Self {
        single_quotes: true,
        comments: false,
        bare_names: false,
        leading_zeros: false,
        not_finite: true,
        any_escape: false,
        control_characters: false,
        half_surrogates: true,
    };
    pub(super) const STRICT: Self =
        Self { single_quotes: false, not_finite: false, half_surrogates: false, ..Self::USUAL };
    pub(super) const FOR_PATHS: Self = Self { not_finite: false, control_characters: true, ..Self::USUAL };

    pub(super) fn take_from(options: &mut Options) -> Result<Self> {
        // It is about files. A value is one record, however many lines it has.
        options.flag("multiLine", false)?;
        Ok(Self {
            half_surrogates: true,
            single_quotes: options.flag("allowSingleQuotes", true)?,
            comments: options.flag("allowComments", false)?,
            bare_names: options.flag("allowUnquotedFieldNames", false)?,
            leading_zeros: options.flag("allowNumericLeadingZeros", false)?,
            not_finite: options.flag("allowNonNumericNumbers", true)?,
            any_escape: options.flag("allowBackslashEscapingAnyCharacter", false)?,
            control_characters: options.flag("allowUnquotedControlChars", false)?,
        })
    }
}

pub enum Json<'a> {
    Null,
    Boolean(bool),
    Integer(&'a str),
    /// With a point or an exponent, or not finite.
    Float(&'a str),
    Text(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

/// How values are written again.
#[derive(Clone, Copy)]
pub(super) enum Spelling {
    /// A number with a point or an exponent as a double, and a character beyond U+FFFF as two escapes.
    AsSpark,
    /// The same without those escapes, as Spark writes what a wildcard finds.
    Unescaped,
    AsGiven,
}

impl<'a> Json<'a> {
    pub(super) fn parse(text: &'a str, syntax: Syntax) -> Option<Self> {
        Parser { rest: text, syntax }.value(0)
    }

    /// The value at the start of `text`, and how far the parser has read, whether it found one or not.
    pub fn parse_start(text: &'a str) -> (Option<Self>, usize) {
        let mut parser = Parser { rest: text, syntax: Syntax::USUAL };
        (parser.value(0), text.len() - parser.rest.len())
    }

    /// As JSON again, with every digit of its numbers.
    pub fn as_given(&self) -> String {
        self.compact(Spelling::AsGiven)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// `None` where a column of `kind` gets SQL's null. A variant has a null of its own.
    pub fn present(&self, kind: &DataType) -> Option<&Self> {
        Some(self).filter(|it| !it.is_null() || is_variant(kind))
    }

    /// A string's content, and any other value as JSON.
    pub(super) fn text(&self) -> Cow<'_, str> {
        if let Self::Text(text) = self { Cow::Borrowed(text) } else { self.compact(Spelling::AsSpark).into() }
    }

    pub(super) fn compact(&self, spelling: Spelling) -> String {
        let mut out = String::new();
        self.write(spelling, &mut out);
        if !matches!(spelling, Spelling::AsSpark) || out.is_ascii() {
            return out;
        }
        let mut escaped = String::new();
        for next in out.chars() {
            if let [high, low] = next.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{high:04X}\\u{low:04X}");
            } else {
                escaped.push(next);
            }
        }
        escaped
    }

    fn write(&self, spelling: Spelling, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Boolean(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Integer(digits) => match digits.parse::<i128>() {
                Ok(number) => out.push_str(&number.to_string()),
                Err(_) => out.push_str(digits),
            },
            Self::Float(digits) => match (spelling, digits.parse::<f64>()) {
                (Spelling::AsSpark | Spelling::Unescaped, Ok(number)) if number.is_finite() => {
                    out.push_str(&java_float(number))
                }
                (Spelling::AsSpark | Spelling::Unescaped, Ok(number)) => {
                    write_string(&java_float(number), out)
                }
                _ => out.push_str(digits),
            },
            Self::Text(text) => write_string(text, out),
            Self::Array(items) => {
                out.push('[');
                for item in items {
                    separate(out);
                    item.write(spelling, out);
                }
                out.push(']');
            }
            Self::Object(members) => {
                out.push('{');
                for (name, value) in members {
                    write_name(name, out);
                    value.write(spelling, out);
                }
                out.push('}');
            }
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    syntax: Syntax,
}

impl<'a> Parser<'a> {
    /// The first byte of the next token.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
            match self.rest.as_bytes() {
                [b'/', b'/', ..] if self.syntax.comments => self.rest = self.rest.split_once(['\n', '\r'])?.1,
                [b'/', b'*', ..] if self.syntax.comments => self.rest = self.rest[2..].split_once("*/")?.1,
                bytes => return bytes.first().copied(),
            }
        }
    }

    fn sign(&mut self, sign: u8) -> bool {
        let is_there = self.peek() == Some(sign);
        self.rest = &self.rest[usize::from(is_there)..];
        is_there
    }

    fn run(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let run;
        (run, self.rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        run
    }

    fn value(&mut self, depth: usize) -> Option<Json<'a>> {
        if depth < MAX_DEPTH && self.sign(b'[') {
            let mut items = Vec::new();
            while !self.sign(b']') {
                (items.is_empty() || self.sign(b',')).then_some(())?;
                items.push(self.value(depth + 1)?);
            }
            Some(Json::Array(items))
        } else if depth < MAX_DEPTH && self.sign(b'{') {
            let mut members = Vec::new();
            while !self.sign(b'}') {
                (members.is_empty() || self.sign(b',')).then_some(())?;
                members.push((self.name()?, self.value(depth + 1)?));
            }
            Some(Json::Object(members))
        } else {
            self.scalar()
        }
    }

    /// With the colon after it.
    fn name(&mut self) -> Option<Cow<'a, str>> {
        let name = if !matches!(self.peek()?, b'"' | b'\'') && self.syntax.bare_names {
            Some(self.run(|c| c.is_alphanumeric() || "_$@#*+-".contains(c)))
                .filter(|it| !it.is_empty())?
                .into()
        } else {
            self.string()?
        };
        self.sign(b':').then_some(name)
    }

    fn scalar(&mut self) -> Option<Json<'a>> {
        if matches!(self.peek()?, b'"' | b'\'') {
            return self.string().map(Json::Text);
        }
        match self.run(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.')) {
            "null" => Some(Json::Null),
            "true" => Some(Json::Boolean(true)),
            "false" => Some(Json::Boolean(false)),
            word if self.syntax.not_finite && NOT_FINITE.contains(&word) => Some(Json::Float(word)),
            word => number(word, self.syntax.leading_zeros),
        }
    }

    fn string(&mut self) -> Option<Cow<'a, str>> {
        let quote = if self.syntax.single_quotes && self.sign(b'\'') {
            '\''
        } else {
            self.sign(b'"').then_some('"')?
        };
        let takes_controls = self.syntax.control_characters;
        let is_plain = |c: char| c != quote && c != '\\' && (c >= ' ' || takes_controls);
        let mut text = Cow::Borrowed(self.run(is_plain));
        while let Some(rest) = self.rest.strip_prefix('\\') {
            self.rest = rest;
            text.to_mut().push(self.escaped()?);
            text.to_mut().push_str(self.run(is_plain));
        }
        self.rest = self.rest.strip_prefix(quote)?;
        Some(text)
    }

    fn escaped(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(match letter {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'b' => '\u{8}',
            'f' => '\u{c}',
            'u' => {
                let first = code_unit(self.rest)?;
                self.rest = &self.rest[4..];
                let second = self.rest.strip_prefix("\\u").and_then(code_unit);
                // Java turns half a surrogate pair into a question mark.
                let decoded = char::decode_utf16([first].into_iter().chain(second))
                    .next()?
                    .ok()
                    .or(self.syntax.half_surrogates.then_some('?'))?;
                self.rest = &self.rest[6 * (decoded.len_utf16() - 1)..];
                decoded
            }
            '"' | '\\' | '/' => letter,
            _ if self.syntax.any_escape || (letter == '\'' && self.syntax.single_quotes) => letter,
            _ => return None,
        })
    }
}

fn code_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.get(..4).filter(|it| !it.starts_with('+'))?, 16).ok()
}

fn number(word: &str, takes_leading_zeros: bool) -> Option<Json<'_>> {
    fn after_digits(text: &str) -> Option<&str> {
        Some(text.trim_start_matches(|c: char| c.is_ascii_digit())).filter(|rest| rest.len() < text.len())
    }
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    let mut rest = after_digits(unsigned)?;
    if unsigned.starts_with('0') && unsigned.len() - rest.len() > 1 && !takes_leading_zeros {
        return None;
    }
    if rest.is_empty() {
        return Some(Json::Integer(word));
    }
    if let Some(decimals) = rest.strip_prefix('.') {
        rest = after_digits(decimals)?;
    }
    if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
        rest = after_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))?;
    }
    rest.is_empty().then_some(Json::Float(word))
}
