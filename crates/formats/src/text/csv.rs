//! Cuts one record of CSV into its fields.
//!
//! The `csv` crate would not do. It keeps text after a closing quote without a word, takes an open quote to hold
//! the rest of the file, and drops every backslash once that is the escape.

use std::ops::Range;

use crate::format::CsvOptions;

#[derive(Clone)]
pub(super) struct Dialect {
    delimiter: Vec<u8>,
    quote: Option<u8>,
    /// Within quotes, it stands before a quote or itself. A doubled quote is a quote in any case.
    escape: Option<u8>,
    skips_spaces: bool,
    /// The bytes at which a field without quotes may end, and the quote.
    stops: [bool; 256],
}

/// The fields of some records of one text.
#[derive(Default)]
pub(super) struct Cells {
    /// Places in the text, or past its end in `unescaped`.
    spans: Vec<(u32, u32)>,
    unescaped: String,
    /// Counts what no writer of this dialect writes, though it can be read.
    pub(super) doubts: u64,
    /// Whether a backslash within quotes could be an escape.
    pub(super) may_escape: bool,
}

pub(super) enum Cut {
    /// Where the record ends, before the end of its line, and whether it has quoted fields.
    Record(usize, bool),
    Faulty(&'static str),
    /// The text ends too soon to tell.
    Short,
}

impl Cells {
    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.spans.truncate(length);
    }

    #[inline]
    pub(super) fn get<'a>(&'a self, text: &'a str, cell: usize) -> &'a str {
        let (start, end) = self.spans[cell];
        match (start as usize).checked_sub(text.len()) {
            None => &text[start as usize..end as usize],
            Some(own) => &self.unescaped[own..end as usize - text.len()],
        }
    }

    pub(super) fn are_blank(&self, text: &str, mut cells: Range<usize>) -> bool {
        cells.all(|cell| self.get(text, cell).trim().is_empty())
    }
}

impl Dialect {
    pub(super) fn new(options: &CsvOptions, delimiter: &str, has_backslash: bool) -> Self {
        let mut stops = [false; 256];
        for byte in delimiter.bytes().take(1).chain(options.quote).chain(*b"\r\n") {
            stops[usize::from(byte)] = true;
        }
        Self {
            delimiter: delimiter.into(),
            quote: options.quote,
            escape: options.escape.or(has_backslash.then_some(b'\\')).filter(|it| Some(*it) != options.quote),
            skips_spaces: options.trims_start,
            stops,
        }
    }

    #[inline]
    fn is_delimiter(&self, bytes: &[u8], at: usize) -> bool {
        match self.delimiter[..] {
            [only] => bytes.get(at) == Some(&only),
            _ => bytes[at..].starts_with(&self.delimiter),
        }
    }

    fn after_spaces(&self, bytes: &[u8], start: usize) -> usize {
        let is_space = |&at: &usize| matches!(bytes[at], b' ' | b'\t') && !self.is_delimiter(bytes, at);
        start + (start..bytes.len()).take_while(is_space).count()
    }

    /// Adds the fields of the record at `at` to `cells`. `is_whole` says that nothing follows `text`.
    pub(super) fn record(&self, text: &str, mut at: usize, is_whole: bool, cells: &mut Cells) -> Cut {
        let (bytes, mut has_quotes) = (text.as_bytes(), false);
        loop {
            let start = if self.skips_spaces { self.after_spaces(bytes, at) } else { at };
            at = start;
            loop {
                at += bytes[at..]
                    .iter()
                    .position(|it| self.stops[usize::from(*it)])
                    .unwrap_or(bytes.len() - at);
                if self.is_delimiter(bytes, at) || matches!(bytes.get(at), None | Some(b'\r' | b'\n')) {
                    cells.spans.push((start as u32, at as u32));
                    break;
                } else if at == start && Some(bytes[at]) == self.quote {
                    match self.quoted(text, at, cells) {
                        Some(end) => (at, has_quotes) = (self.after_spaces(bytes, end), true),
                        None if is_whole => return Cut::Faulty("opens a quote that is never closed"),
                        None => return Cut::Short,
                    }
                    break;
                }
                cells.doubts += u64::from(Some(bytes[at]) == self.quote);
                at += 1;
            }
            match bytes.get(at) {
                _ if self.is_delimiter(bytes, at) => at += self.delimiter.len(),
                Some(b'\r' | b'\n') => return Cut::Record(at, has_quotes),
                _ if !is_whole && bytes.len() < at + self.delimiter.len() => return Cut::Short,
                None => return Cut::Record(at, has_quotes),
                Some(_) => return Cut::Faulty("has text after a closing quote"),
            }
        }
    }

    /// Adds the field whose quote is at `open`, and returns the place after the closing one.
    fn quoted(&self, text: &str, open: usize, cells: &mut Cells) -> Option<usize> {
        let (bytes, own_start) = (text.as_bytes(), cells.unescaped.len());
        let (quote, escape) = (bytes[open], self.escape.unwrap_or(b'\\'));
        let (mut copied, mut at) = (open + 1, open + 1);
        loop {
            at += memchr::memchr2(quote, escape, &bytes[at..])?;
            let is_pair = match (bytes[at] == quote, bytes.get(at + 1)) {
                (true, next) if next != Some(&quote) => break,
                (true, _) => {
                    cells.doubts += u64::from(self.escape.is_some());
                    true
                }
                (false, next) => {
                    let could_escape = next == Some(&quote) || next == Some(&escape);
                    cells.may_escape |= could_escape;
                    cells.doubts += u64::from(self.escape.is_some() && !could_escape);
                    self.escape.is_some() && could_escape
                }
            };
            if is_pair {
                cells.unescaped.push_str(&text[copied..at]);
                copied = at + 1;
            }
            at += 1 + usize::from(is_pair);
        }
        let span = if copied == open + 1 {
            (copied, at)
        } else {
            cells.unescaped.push_str(&text[copied..at]);
            (text.len() + own_start, text.len() + cells.unescaped.len())
        };
        cells.spans.push((span.0 as u32, span.1 as u32));
        Some(at + 1)
    }
}

/// Where the line that `at` lies in ends, and where the next one starts. Nothing if `text` ends too soon to tell.
pub(super) fn line_end(text: &str, at: usize, is_whole: bool) -> Option<(usize, usize)> {
    let bytes = text.as_bytes();
    let end = memchr::memchr2(b'\r', b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length);
    match bytes[end..] {
        [] | [b'\r'] if !is_whole => None,
        [] => Some((end, end)),
        [b'\r', b'\n', ..] => Some((end, end + 2)),
        _ => Some((end, end + 1)),
    }
}
