//! The top of a CSV file, as programs and spreadsheets save it: the delimiter, and the names of the columns.

use std::ops::Range;

use itertools::Itertools;

use super::csv::{Cells, Cut, Dialect, line_end};
use crate::format::CsvOptions;

pub(crate) const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];
/// The rows that must agree on a delimiter.
const SAMPLE_ROWS: usize = 100;

pub(super) struct Head {
    pub(super) dialect: Dialect,
    /// For each field of a record. One without a name must be empty.
    pub(super) names: Vec<Option<String>>,
    /// The positions of those that the header leaves blank.
    pub(super) unnamed: Vec<usize>,
    /// What says how wide a record is, and the advice for one that is not.
    model: String,
    advice: String,
}

/// The delimiter of Excel's line `sep=;`.
pub(super) fn stated_delimiter(line: &str) -> Option<&str> {
    let (key, rest) = line.trim_matches('"').split_at_checked(4)?;
    let delimiter = &rest[..rest.chars().next()?.len_utf8()];
    (key.eq_ignore_ascii_case("sep=") && rest.trim_end_matches(delimiter).trim().is_empty())
        .then_some(delimiter)
}

/// The one delimiter that cuts the first rows of `sample` into the same several fields.
pub(super) fn delimiter_of(
    options: &CsvOptions,
    sample: &str,
    is_whole: bool,
    declared_width: Option<usize>,
) -> Result<&'static str, String> {
    let widths = |delimiter: &str| {
        let (dialect, mut cells, mut widths) =
            (Dialect::new(options, delimiter, false), Cells::default(), Vec::new());
        let mut at = 0;
        while at < sample.len() && widths.len() < SAMPLE_ROWS {
            cells.truncate(0);
            match dialect.record(sample, at, is_whole, &mut cells) {
                _ if options.comment == Some(sample.as_bytes()[at]) => {}
                Cut::Record(end, _) => {
                    widths.extend((!cells.are_blank(sample, 0..cells.len())).then_some(cells.len()));
                    at = end;
                }
                // Of a row whose quotes are escaped in another way, the fields before those still count.
                Cut::Faulty(_) => widths.extend(widths.is_empty().then_some(cells.len())),
                Cut::Short if widths.is_empty() => return vec![cells.len()],
                Cut::Short => break,
            }
            at = line_end(sample, at, true).map_or(sample.len(), |it| it.1);
        }
        widths
    };
    let counts = DELIMITERS.map(|delimiter| (delimiter, widths(delimiter)));
    let widths =
        counts.iter().filter_map(|(delimiter, all)| Some((*delimiter, *all.iter().all_equal_value().ok()?)));
    let fitting = widths.filter(|it| declared_width.map_or(it.1 > 1, |width| width == it.1)).collect_vec();
    match fitting[..] {
        [(delimiter, _)] | [(delimiter, 1), ..] => Ok(delimiter),
        [(a, _), (b, _), ..] => Err(format!("could be cut at {a:?} or at {b:?}; set the option delimiter")),
        // The file is ragged, has a title, or has one column.
        [] => {
            let agreeing =
                |all: &[usize]| all.iter().filter(|width| **width > 1 && **width == all[0]).count();
            let is_table =
                |all: &[usize]| all.len() > 1 && agreeing(&all[all.len() / 2..]) == all.len() - all.len() / 2;
            let likeliest = counts.iter().rev().max_by_key(|(_, all)| (is_table(all), agreeing(all)));
            Ok(likeliest.map_or(",", |it| it.0))
        }
    }
}

impl Head {
    /// For reading the first record, whatever its width.
    pub(super) fn unknown(dialect: Dialect) -> Self {
        Self { dialect, names: Vec::new(), unnamed: Vec::new(), model: String::new(), advice: String::new() }
    }

    /// For a file without a header. The `line` that has this `width` is given unless a schema has it.
    pub(super) fn numbered(self, width: usize, line: Option<u64>) -> Self {
        Self { names: (0..width).map(|at| Some(format!("_c{at}"))).collect(), ..self.modelled_on(line) }
    }

    /// Columns without a name are called as Spark calls them, if they could be pandas' index or a gap in a
    /// header. Any others are the empty cells beside a table, or beside a title.
    pub(super) fn named(self, header: &[&str], line: u64) -> Result<Self, String> {
        let head = self.modelled_on(Some(line));
        let named = header.iter().filter(|name| !name.is_empty()).collect_vec();
        let unnamed = header.iter().positions(|name| name.is_empty()).collect_vec();
        let last = header.iter().rposition(|name| !name.is_empty()).unwrap_or(0);
        let gaps = unnamed.iter().filter(|at| **at < last).count();
        let is_index = header.iter().take(gaps).all(|name| name.is_empty());
        let fills_gaps = gaps < named.len() + if is_index { 2 } else { 0 };
        let name_of = |(at, name): (usize, &&str)| match *name {
            "" if fills_gaps && at < last => {
                let mut made = format!("_c{at}");
                while named.iter().any(|it| it.eq_ignore_ascii_case(&made)) {
                    made.insert(0, '_');
                }
                Some(made)
            }
            "" => None,
            name => Some(name.to_owned()),
        };
        match named.iter().duplicates_by(|name| name.to_lowercase()).next() {
            Some(twice) => Err(format!("names two columns {twice}; {}", head.advice)),
            None => Ok(Self { names: header.iter().enumerate().map(name_of).collect(), unnamed, ..head }),
        }
    }

    fn modelled_on(self, line: Option<u64>) -> Self {
        let title = line.map(|it| format!("if line {it} is a title, set skip_rows => {it}; or else "));
        Self {
            model: line.map_or("the schema".into(), |it| format!("line {it}")),
            advice: format!("{}set the option delimiter or header", title.unwrap_or_default()),
            ..self
        }
    }

    /// The fields of a record that have a value and no column.
    pub(super) fn strays<'a>(
        &'a self,
        text: &'a str,
        cells: &'a Cells,
        own: Range<usize>,
    ) -> impl Iterator<Item = (usize, &'a str)> {
        let nameless = self.unnamed.iter().copied().filter(|&at| self.names[at].is_none());
        let (width, first) = (own.len(), own.start);
        let all = nameless.chain(self.names.len()..width).filter(move |at| *at < width);
        all.map(move |at| (at, cells.get(text, first + at))).filter(|it| !it.1.trim().is_empty())
    }

    /// What is wrong with the fields of a record, if anything.
    pub(super) fn fault_in(
        &self,
        text: &str,
        cells: &Cells,
        own: Range<usize>,
        rescues: bool,
    ) -> Option<String> {
        let (Self { model, advice, .. }, width) = (self, self.names.len());
        let stray = self.strays(text, cells, own.clone()).next().filter(|_| !rescues && width > 0);
        match stray {
            Some((at, _)) if at < width => {
                Some(format!("has a value in column {}, which {model} does not name; {advice}", at + 1))
            }
            _ if stray.is_some() || own.len() < width => {
                Some(format!("has {} fields, but {model} has {width}; {advice}", own.len()))
            }
            _ => None,
        }
    }
}
