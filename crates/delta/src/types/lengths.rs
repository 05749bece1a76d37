//! `CHAR(n)` and `VARCHAR(n)`. The log calls them `string`, and keeps the declared type in the
//! column's metadata.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion_common::Result;
use regex::Regex;

use super::{Column, Nested, Type, map_leaves};
use crate::text::identifier;

const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
/// The greatest length of a `CHAR`, whose every value takes that much.
pub const MAX_CHAR_LENGTH: usize = 65_535;

/// The types of text within a type as Spark spells it. A field's name is followed by a colon instead, or
/// is in backticks, which match without a capture.
static TEXT_TYPES: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(?i)`[^`]*`|\b(string|(?:var)?char\([0-9]+\))\s*(?:$|[,>])"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Char(usize),
    Varchar(usize),
}

impl Length {
    pub(crate) fn of(name: &str) -> Option<Self> {
        let (word, count) = name.strip_suffix(')')?.split_once('(')?;
        match (word, count.parse().ok()?) {
            ("char", count @ ..=MAX_CHAR_LENGTH) => Some(Self::Char(count)),
            ("varchar", count) => Some(Self::Varchar(count)),
            _ => None,
        }
    }

    pub fn limit(self) -> usize {
        let (Self::Char(limit) | Self::Varchar(limit)) = self;
        limit
    }

    /// `text` without the spaces past the limit, and padded.
    fn fit(self, text: &str) -> Cow<'_, str> {
        match text.char_indices().nth(self.limit()) {
            Some((end, _)) => text[..end.max(text.trim_end_matches(' ').len())].into(),
            None => self.pad(text),
        }
    }

    fn pad(self, text: &str) -> Cow<'_, str> {
        match (self, self.limit().saturating_sub(text.chars().count())) {
            (Self::Char(_), missing @ 1..) => (text.to_owned() + &" ".repeat(missing)).into(),
            _ => text.into(),
        }
    }
}

impl Type {
    pub fn length(&self) -> Option<Length> {
        if let Self::Primitive(name) = self { Length::of(name) } else { None }
    }

    pub fn is_text(&self) -> bool {
        self.is("string") || self.length().is_some()
    }

    /// Whether this type, or one within it, has a length.
    pub fn has_lengths(&self) -> bool {
        self.primitives().iter().any(|it| it.length().is_some())
    }

    pub fn without_lengths(&self) -> Self {
        let mut plain = self.clone();
        for kind in plain.primitives_mut().into_iter().filter(|it| it.is_text()) {
            *kind = Self::Primitive("string".into());
        }
        plain
    }

    /// The type in a form that Spark can parse, whatever the names of its fields.
    pub fn to_ddl(&self) -> String {
        let inner = self.children().map(|(name, kind, _)| match self.fields() {
            [] => kind.to_ddl(),
            _ => format!("{}:{}", identifier(name), kind.to_ddl()),
        });
        let word = match self.nested() {
            None => return self.to_string(),
            Some(Nested::Struct { .. }) => "struct",
            Some(Nested::Array { .. }) => "array",
            Some(Nested::Map { .. }) => "map",
        };
        format!("{word}<{}>", itertools::join(inner, ","))
    }

    /// Takes the lengths of a type of the same shape.
    pub fn take_lengths_of(&mut self, other: &Self) {
        for (own, other) in self.primitives_mut().into_iter().zip(other.primitives()) {
            if own.is_text() && other.is_text() {
                *own = other.clone();
            }
        }
    }

    /// Whether this is a type of text that holds every value of `other`, a type with a length.
    pub fn loosens(&self, other: &Self) -> bool {
        other.length().is_some_and(|old| match self.length() {
            Some(Length::Varchar(limit)) => limit >= old.limit(),
            Some(Length::Char(_)) => false,
            None => self.is_text(),
        })
    }

    /// `values` of this type as a query sees them. Other writers than Spark may leave a `CHAR` short.
    pub fn padded(&self, values: &ArrayRef) -> Result<ArrayRef> {
        match self.primitives().iter().any(|it| matches!(it.length(), Some(Length::Char(_)))) {
            true => self.map_texts(values, Length::pad),
            false => Ok(values.clone()),
        }
    }

    /// Likewise, and without the spaces past their lengths, for a comparison with a column of this type.
    pub fn fitted(&self, values: &ArrayRef) -> Result<ArrayRef> {
        self.map_texts(values, Length::fit)
    }

    fn map_texts(&self, values: &ArrayRef, change: fn(Length, &str) -> Cow<'_, str>) -> Result<ArrayRef> {
        let mut lengths = self.primitives().into_iter().map(Self::length);
        map_leaves(values, &mut |leaf| {
            let Some(length) = lengths.next().flatten() else { return Ok(leaf.clone()) };
            let texts = cast(leaf, &DataType::Utf8View)?;
            let texts = texts.as_string_view().iter().map(|text| Some(change(length, text?)));
            Ok(cast(&texts.collect::<StringViewArray>(), leaf.data_type())?)
        })
    }

    /// An upper bound for the padded values of a range, from one for the stored values.
    pub fn padded_maxima(&self, maxima: ArrayRef) -> ArrayRef {
        let (Some(Length::Char(_)), Some(texts)) = (self.length(), maxima.as_string_view_opt()) else {
            return maxima;
        };
        let raised =
            |max: &str| format!("{}{}", max.split(|c| c < ' ').next().unwrap_or_default(), char::MAX);
        Arc::new(texts.iter().map(|max| max.map(raised)).collect::<StringViewArray>())
    }
}

impl Column {
    /// Moves the lengths from the metadata into the type. Those of fields must have been moved before.
    pub(crate) fn take_lengths(&mut self) {
        let (Some(declared), Ok(pattern)) = (self.metadata_str(DECLARED_TYPE), &*TEXT_TYPES) else { return };
        let declared: Vec<_> = pattern
            .captures_iter(declared)
            .filter_map(|it| Some(it.get(1)?.as_str().to_lowercase()))
            .collect();
        let texts: Vec<_> = self.kind.primitives_mut().into_iter().filter(|it| it.is_text()).collect();
        if texts.len() == declared.len() {
            for (kind, name) in texts.into_iter().zip(declared).filter(|it| Length::of(&it.1).is_some()) {
                *kind = Type::Primitive(name);
            }
            self.metadata.remove(DECLARED_TYPE);
        }
    }

    /// The reverse, for a column of the table itself.
    pub(crate) fn put_lengths(&mut self) {
        if self.kind.has_lengths() {
            self.metadata.insert(DECLARED_TYPE.into(), self.kind.to_ddl().into());
            self.kind = self.kind.without_lengths();
        }
    }
}
