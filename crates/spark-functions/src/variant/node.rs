//! Walks the objects and arrays of Parquet's variant encoding. `parquet-variant` decodes the other values.
//!
//! Its own walk either panics on damaged bytes, or first validates, and then refuses two things that Spark
//! writes: an empty key, and keys in the order of UTF-16.

use datafusion_common::{DataFusionError, Result};
use parquet_variant::{EMPTY_VARIANT_METADATA, EMPTY_VARIANT_METADATA_BYTES, Variant};
use weir_error::ErrorClass;

/// As for JSON. It bounds the stack.
const MAX_DEPTH: usize = 1000;
/// The basic types, in the lowest two bits of a value.
const SHORT_STRING: u8 = 1;
const OBJECT: u8 = 2;
const ARRAY: u8 = 3;
const DATE_HEADER: u8 = 11 << 2;

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    metadata: &'a [u8],
    value: &'a [u8],
    depth: usize,
}

pub(crate) enum Content<'a> {
    Scalar(Variant<'static, 'a>),
    Object(Members<'a>),
    Array(Members<'a>),
}

pub(crate) struct Members<'a> {
    parent: Node<'a>,
    count: usize,
    /// Each with the width of its numbers. An array has no ids.
    ids: (&'a [u8], usize),
    offsets: (&'a [u8], usize),
    data: &'a [u8],
    /// Of the whole value.
    size: usize,
}

pub(crate) fn damaged() -> DataFusionError {
    ErrorClass::Damaged.error(format!("a VARIANT value is damaged, or nested more than {MAX_DEPTH} deep"))
}

/// The number at position `at` among those of `width` bytes.
fn number((bytes, width): (&[u8], usize), at: usize) -> Option<usize> {
    Some(bytes.get(at * width..(at + 1) * width)?.iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte)))
}

impl<'a> Node<'a> {
    pub(crate) fn new(metadata: &'a [u8], value: &'a [u8]) -> Self {
        Self { metadata, value, depth: 0 }
    }

    /// The metadata and the value that stand for it alone.
    pub(crate) fn bytes(self) -> (&'a [u8], &'a [u8]) {
        let has_keys = self.value.first().is_some_and(|header| header & 3 >= OBJECT);
        (if has_keys { self.metadata } else { EMPTY_VARIANT_METADATA_BYTES }, self.value)
    }

    pub(crate) fn is_null(self) -> bool {
        self.value.first() == Some(&0)
    }

    pub(crate) fn content(self) -> Result<Content<'a>> {
        let content = || match self.value.first()? & 3 {
            OBJECT => self.members().map(Content::Object),
            ARRAY => self.members().map(Content::Array),
            _ => {
                // The library panics on a date that it cannot hold.
                if let [DATE_HEADER, days @ ..] = self.value {
                    chrono::NaiveDate::from_epoch_days(i32::from_le_bytes(*days.first_chunk()?))?;
                }
                Variant::try_new_with_metadata(EMPTY_VARIANT_METADATA, self.value).ok().map(Content::Scalar)
            }
        };
        content().ok_or_else(damaged)
    }

    fn members(self) -> Option<Members<'a>> {
        let (&header, rest) = self.value.split_first().filter(|_| self.depth < MAX_DEPTH)?;
        let width = |shift: u8| usize::from(header >> shift & 3) + 1;
        let (id_width, large_bit) = if header & 3 == OBJECT { (width(4), 1 << 6) } else { (0, 1 << 4) };
        let count_width = if header & large_bit == 0 { 1 } else { 4 };
        let count = number((rest, count_width), 0)?;
        let (ids, rest) = rest[count_width..].split_at_checked(count * id_width)?;
        let (offsets, rest) = rest.split_at_checked((count + 1) * width(2))?;
        let (offsets, start) = ((offsets, width(2)), self.value.len() - rest.len());
        let data = rest.get(..number(offsets, count)?)?;
        Some(Members { parent: self, count, ids: (ids, id_width), offsets, data, size: start + data.len() })
    }

    /// The bytes that the value takes of those that it starts.
    fn size(self) -> Option<usize> {
        let (&header, rest) = self.value.split_first()?;
        Some(match (header & 3, header >> 2) {
            (OBJECT | ARRAY, _) => self.members()?.size,
            (SHORT_STRING, length) => 1 + usize::from(length),
            // Binary and string.
            (_, 15 | 16) => 5 + number((rest, 4), 0)?,
            (_, id) => {
                1 + [0, 0, 0, 1, 2, 4, 8, 8, 5, 9, 17, 4, 8, 8, 4, 0, 0, 8, 8, 8, 16].get(usize::from(id))?
            }
        })
    }

    fn key(self, id: usize) -> Option<&'a [u8]> {
        let (&header, rest) = self.metadata.split_first().filter(|it| it.0 & 15 == 1)?;
        let numbers = (rest, usize::from(header >> 6) + 1);
        let count = number(numbers, 0).filter(|count| id < *count)?;
        rest.get((count + 2) * numbers.1..)?.get(number(numbers, id + 1)?..number(numbers, id + 2)?)
    }
}

impl<'a> Members<'a> {
    fn key(&self, at: usize) -> Result<&'a [u8]> {
        number(self.ids, at).and_then(|id| self.parent.key(id)).ok_or_else(damaged)
    }

    pub(crate) fn at(&self, at: usize) -> Result<Option<Node<'a>>> {
        let read = || {
            let rest = Node {
                value: self.data.get(number(self.offsets, at)?..)?,
                depth: self.parent.depth + 1,
                ..self.parent
            };
            Some(Node { value: rest.value.get(..rest.size()?)?, ..rest })
        };
        (at < self.count).then(|| read().ok_or_else(damaged)).transpose()
    }

    /// Of an object.
    pub(crate) fn get(&self, key: &str) -> Result<Option<Node<'a>>> {
        for at in 0..self.count {
            if self.key(at)? == key.as_bytes() {
                return self.at(at);
            }
        }
        Ok(None)
    }

    pub(crate) fn values(&self) -> Result<Vec<Node<'a>>> {
        let values: Vec<_> =
            (0..self.count).filter_map(|at| self.at(at).transpose()).collect::<Result<_>>()?;
        // Members that share bytes could make a few bytes stand for a value without end.
        if values.iter().map(|it| it.value.len()).sum::<usize>() > self.data.len() {
            Err(damaged())
        } else {
            Ok(values)
        }
    }

    /// Of an object.
    pub(crate) fn entries(&self) -> Result<Vec<(&'a str, Node<'a>)>> {
        let entry = |(at, value)| Ok((str::from_utf8(self.key(at)?).map_err(|_| damaged())?, value));
        self.values()?.into_iter().enumerate().map(entry).collect()
    }
}
