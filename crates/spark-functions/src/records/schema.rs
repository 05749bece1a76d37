//! Reads a schema from text: a list of columns such as `a INT, b ARRAY<STRING>`, or one type.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, TimeUnit};
use datafusion_common::{Result, plan_err};

use crate::collections::types::{list_of, map_of};

const MAX_DEPTH: usize = 64;

pub(crate) fn parse_schema(text: &str) -> Result<DataType> {
    let (mut as_type, mut as_columns) = (Cursor(text), Cursor(text));
    let kind = as_type.kind(0).filter(|_| as_type.0.trim().is_empty());
    match kind.or_else(|| as_columns.fields(0).filter(|_| as_columns.0.trim().is_empty())) {
        Some(kind) => Ok(kind),
        None => {
            plan_err!("the schema '{text}' is neither a supported type nor a list of names with such types")
        }
    }
}

/// What follows an opening `quote`, in which a doubled one stands for itself, and the text after it.
pub(crate) fn quoted(mut text: &str, quote: char) -> Option<(String, &str)> {
    let mut content = String::new();
    loop {
        let (part, rest) = text.split_once(quote)?;
        content.push_str(part);
        let Some(rest) = rest.strip_prefix(quote) else { return Some((content, rest)) };
        content.push(quote);
        text = rest;
    }
}

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn sign(&mut self, sign: char) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(sign)?;
        Some(())
    }

    fn word(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start();
        let word;
        (word, self.0) =
            text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
        Some(word).filter(|it| !it.is_empty())
    }

    fn keyword(&mut self, wanted: &str) -> bool {
        let mut ahead = Cursor(self.0);
        let is_there = ahead.word().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
        if is_there {
            self.0 = ahead.0;
        }
        is_there
    }

    fn quoted(&mut self, quote: char) -> Option<String> {
        let (content, rest) = quoted(self.0, quote)?;
        self.0 = rest;
        Some(content)
    }

    fn fields(&mut self, depth: usize) -> Option<DataType> {
        let mut fields = Vec::new();
        while fields.is_empty() || self.sign(',').is_some() {
            let name = if self.sign('`').is_some() { self.quoted('`')? } else { self.word()?.into() };
            self.sign(':');
            fields.push(Field::new(name, self.kind(depth + 1)?, true));
            // Whatever is read from text may be null, so Spark too passes over this.
            if self.keyword("not") && !self.keyword("null") {
                return None;
            }
            if self.keyword("comment") {
                self.sign('\'')?;
                self.quoted('\'')?;
            }
        }
        Some(Struct(fields.into()))
    }

    fn kind(&mut self, depth: usize) -> Option<DataType> {
        Some(match self.word().filter(|_| depth < MAX_DEPTH)?.to_lowercase().as_str() {
            "boolean" => Boolean,
            "tinyint" | "byte" => Int8,
            "smallint" | "short" => Int16,
            "int" | "integer" => Int32,
            "bigint" | "long" => Int64,
            "float" | "real" => Float32,
            "double" => Float64,
            "string" => Utf8View,
            "binary" => Binary,
            "variant" => weir_delta::variant_type(),
            "date" => Date32,
            "timestamp" | "timestamp_ltz" => Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            "timestamp_ntz" => Timestamp(TimeUnit::Microsecond, None),
            "decimal" | "dec" | "numeric" => self.decimal()?,
            name @ ("array" | "map" | "struct") => {
                self.sign('<')?;
                let kind = match name {
                    "array" => list_of(self.kind(depth + 1)?),
                    "map" => {
                        let key = self.kind(depth + 1)?;
                        self.sign(',')?;
                        map_of(key, self.kind(depth + 1)?)
                    }
                    _ if self.0.trim_start().starts_with('>') => Struct(Default::default()),
                    _ => self.fields(depth)?,
                };
                self.sign('>')?;
                kind
            }
            _ => return None,
        })
    }

    fn decimal(&mut self) -> Option<DataType> {
        if self.sign('(').is_none() {
            return Some(Decimal128(10, 0));
        }
        let precision: u8 = self.word()?.parse().ok()?;
        let scale: u8 = if self.sign(',').is_some() { self.word()?.parse().ok()? } else { 0 };
        self.sign(')')?;
        ((1..=38).contains(&precision) && scale <= precision).then_some(Decimal128(precision, scale as i8))
    }
}
