//! The records of a piece of a file, a chunk at a time.

use std::ops::Range;

use datafusion_common::{DataFusionError, plan_datafusion_err};
use encoding_rs::UTF_8;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use url::Url;
use weir_spark_functions::Json;

use super::csv::{Cells, Cut, Dialect, line_end};
use super::head::{Head, delimiter_of, stated_delimiter};
use super::window::{Supply, TextFile, Window};
use crate::format::{CsvOptions, Syntax, TextFormat};

const MAX_RECORD_BYTES: usize = 128 << 20;
/// The text that the top of a file, and a guess at the start of a record, are judged by.
const SAMPLE_BYTES: usize = 64 << 10;
/// A chunk ends at so many records, if it has so many bytes too.
const CHUNK_SIZES: [(usize, usize); 3] = [(8192, 0), (1024, 512 << 10), (1, 8 << 20)];
/// A guess stands if so many records from there on are sound. So many lines are tried.
const GUESS_RECORDS: usize = 8;
const GUESS_LINES: usize = 256;
/// No token of JSON is undecided for longer than this.
const TOKEN_BYTES: usize = 16;

/// Something wrong with a file. The text follows "line N".
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub(crate) line: u64,
    pub(crate) text: String,
}

impl Fault {
    pub(crate) fn in_file(&self, url: &Url) -> DataFusionError {
        plan_datafusion_err!("{url}: line {} {}", self.line, self.text)
    }
}

/// Why reading cannot go on.
pub(super) enum Stop {
    Fault(Fault),
    Error(DataFusionError),
}

impl From<DataFusionError> for Stop {
    fn from(error: DataFusionError) -> Self {
        Self::Error(error)
    }
}

pub(super) struct Record<'a> {
    pub(super) line: u64,
    pub(super) text: &'a str,
    pub(super) fault: Option<String>,
    /// Its fields among the chunk's, if it is CSV.
    pub(super) cells: Range<usize>,
    pub(super) object: Option<Json<'a>>,
}

pub(super) struct Chunk<'a> {
    pub(super) text: &'a str,
    pub(super) records: Vec<Record<'a>>,
    pub(super) cells: Cells,
    /// The place after the last record.
    place: Place,
    ending: Ending,
}

enum Ending {
    Full,
    Short,
    Done,
    Broken(String),
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// In the window's rest.
    at: usize,
    line: u64,
    /// Within an array of JSON, the last of `[`, `,` and `}`, which stands for any element.
    in_array: Option<u8>,
}

pub(super) struct Records<'f> {
    format: &'f TextFormat,
    pub(super) head: Option<Head>,
    window: Window,
    place: Place,
    /// It stops before the first record that starts here or later.
    until: u64,
    is_done: bool,
}

impl<'f> Records<'f> {
    /// At the first record of the file.
    pub(super) async fn open(
        file: &TextFile,
        format: &'f TextFormat,
        has_backslash: bool,
    ) -> Result<Self, Stop> {
        let window = Window::open(file, 0, format.encoding()?)?;
        let place = Place { line: 1, ..Place::default() };
        let mut records = Self { format, head: None, window, place, until: u64::MAX, is_done: false };
        records.window.fill(SAMPLE_BYTES).await?;
        if records.window.encoding() == UTF_8
            && records.window.rest().bytes().take(8).filter(|it| *it == 0).count() > 2
        {
            return Err(
                records.fault("is not UTF-8; set the option encoding, as in encoding => 'utf-16le'".into())
            );
        }
        if let Some(options) = format.csv() {
            records.read_head(file, options, has_backslash).await?;
        }
        Ok(records)
    }

    async fn read_head(
        &mut self,
        file: &TextFile,
        options: &CsvOptions,
        has_backslash: bool,
    ) -> Result<(), Stop> {
        let first_line = self.window.rest().split(['\r', '\n']).next().unwrap_or_default();
        let stated = stated_delimiter(first_line).map(String::from);
        let is_tabbed = file.url.path().to_lowercase().rsplit('.').take(2).any(|ending| ending == "tsv");
        let by_name = (is_tabbed && first_line.contains('\t')).then(|| "\t".to_owned());
        while self.place.line <= options.skip_rows.max(stated.iter().len() as u64) {
            match line_end(self.window.rest(), 0, self.is_whole()) {
                Some((_, 0)) => break,
                Some((_, next)) => {
                    self.move_to(Place { at: next, line: self.place.line + 1, in_array: None })
                }
                None => self.read_more().await?,
            }
        }
        self.window.fill(SAMPLE_BYTES + 1).await?;
        let sample = &self.window.rest()[..self.window.rest().floor_char_boundary(SAMPLE_BYTES)];
        let declared_width = self.format.declared_width.filter(|_| !options.has_header);
        let delimiter = match options.delimiter.as_ref().or(stated.as_ref()).or(by_name.as_ref()) {
            Some(given) => given,
            None => delimiter_of(options, sample, sample.len() == self.window.rest().len(), declared_width)
                .map_err(|text| self.fault(text))?,
        };
        let unknown = || Head::unknown(Dialect::new(options, delimiter, has_backslash));
        self.head = Some(unknown());
        if let Some(width) = declared_width {
            self.head = Some(unknown().numbered(width, None));
            return Ok(());
        }
        loop {
            let Chunk { text, mut records, cells, place, ending } = self.cut(self.place, 1);
            let Some(Record { line, fault, cells: own, .. }) = records.pop() else {
                self.move_to(place);
                if matches!(ending, Ending::Done) {
                    return Ok(());
                }
                self.read_more().await?;
                continue;
            };
            let head = match fault {
                Some(text) => Err(text),
                None if options.has_header => {
                    unknown().named(&own.map(|at| cells.get(text, at).trim()).collect_vec(), line)
                }
                None => Ok(unknown().numbered(own.len(), Some(line))),
            };
            self.head = Some(head.map_err(|text| Stop::Fault(Fault { line, text }))?);
            if options.has_header {
                self.move_to(place);
            }
            return Ok(());
        }
    }

    /// Whether a place in the text is that place in the file, and a line is likely to start a record.
    pub(super) fn can_be_cut(&self) -> bool {
        let is_array =
            matches!(self.format.syntax, Syntax::Json) && self.window.rest().trim_start().starts_with('[');
        self.window.encoding() == UTF_8 && !is_array
    }

    /// Goes to the record at `start`, which is at `line`.
    pub(super) fn seek(&mut self, file: &TextFile, start: u64, line: u64) -> Result<(), Stop> {
        (self.window, self.place) = (Window::open(file, start, UTF_8)?, Place { line, ..Place::default() });
        Ok(())
    }

    /// Goes to what looks like the first record from `start` on, if there is one near. Only the reader of the
    /// piece before can tell whether it is, since a value may have several lines.
    pub(super) async fn guess(&mut self, file: &TextFile, start: u64) -> Result<bool, Stop> {
        let Some(length) = memchr::memchr(b'\n', &file.bytes(start - 1, SAMPLE_BYTES as u64).await?) else {
            return Ok(false);
        };
        self.seek(file, start + length as u64, 0)?;
        self.window.fill(SAMPLE_BYTES).await?;
        for _ in 0..GUESS_LINES {
            let chunk = self.cut(self.place, GUESS_RECORDS);
            let is_sound = chunk.records.iter().all(|it| it.fault.is_none())
                && !matches!(chunk.ending, Ending::Broken(_));
            if is_sound && (!chunk.records.is_empty() || self.is_whole()) {
                return Ok(true);
            }
            let Some((_, next)) = line_end(chunk.text, 0, self.is_whole()) else { break };
            self.window.advance(next);
        }
        Ok(false)
    }

    pub(super) fn stop_at(&mut self, until: u64) {
        self.until = until;
    }

    /// The place of the next record in the file, and its line.
    pub(super) fn position(&self) -> (u64, u64) {
        let is_at_end = self.is_whole() && self.window.rest().is_empty();
        (if is_at_end { u64::MAX } else { self.window.position() }, self.place.line)
    }

    /// What `work` makes of the next chunk, if there is one.
    pub(super) async fn next<T>(
        &mut self,
        work: impl FnOnce(&Chunk, Option<&Head>) -> T,
    ) -> Result<Option<T>, Stop> {
        while !self.is_done {
            let chunk = self.cut(self.place, usize::MAX);
            let place = chunk.place;
            if !chunk.records.is_empty() {
                let result = work(&chunk, self.head.as_ref());
                self.move_to(place);
                return Ok(Some(result));
            }
            let ending = chunk.ending;
            self.move_to(place);
            match ending {
                Ending::Broken(text) => return Err(self.fault(text)),
                Ending::Done => self.is_done = true,
                Ending::Short | Ending::Full => self.read_more().await?,
            }
        }
        Ok(None)
    }

    fn is_whole(&self) -> bool {
        self.window.supply == Supply::Ended
    }

    fn move_to(&mut self, place: Place) {
        self.window.advance(place.at);
        self.place = Place { at: 0, ..place };
    }

    fn fault(&self, text: String) -> Stop {
        Stop::Fault(Fault { line: self.place.line, text })
    }

    /// At least doubles the rest, so that a long record is not parsed over and over.
    async fn read_more(&mut self) -> Result<(), Stop> {
        let length = self.window.rest().len();
        if self.window.supply == Supply::Garbled {
            let line = self.place.line + lines_in(self.window.rest());
            let name = self.window.encoding().name();
            let text = format!("is not {name}; set the option encoding, as in encoding => 'windows-1252'");
            return Err(Stop::Fault(Fault { line, text }));
        }
        if length > MAX_RECORD_BYTES {
            let most = MAX_RECORD_BYTES >> 20;
            return Err(self
                .fault(format!("starts a record of more than {most} MiB, or a quote that is never closed")));
        }
        Ok(self.window.fill((2 * length).min(MAX_RECORD_BYTES) + 1).await?)
    }

    fn cut(&self, place: Place, most: usize) -> Chunk<'_> {
        let (text, is_whole) = (self.window.rest(), self.is_whole());
        let stop = self.until.saturating_sub(self.window.position());
        let mut chunk =
            Chunk { text, records: Vec::new(), cells: Cells::default(), place, ending: Ending::Full };
        loop {
            let (Place { at, in_array, .. }, count) = (chunk.place, chunk.records.len());
            let step = match (&self.format.syntax, &self.head) {
                _ if in_array.is_none() && (at as u64 >= stop || (is_whole && at == text.len())) => {
                    Err(Ending::Done)
                }
                _ if count >= most || CHUNK_SIZES.iter().any(|it| count >= it.0 && at >= it.1) => {
                    Err(Ending::Full)
                }
                _ if at == text.len() && !is_whole => Err(Ending::Short),
                (Syntax::Csv(options), Some(head)) => {
                    chunk.csv(options, head, is_whole, self.format.rescued.is_some())
                }
                (Syntax::Json, _) => chunk.json(is_whole, self.format.is_multiline),
                (Syntax::WholeText, _) if !is_whole => Err(Ending::Short),
                (Syntax::WholeText, _) => {
                    chunk.push(text.len(), None, 0..0, None);
                    chunk.place.at = text.len();
                    Ok(())
                }
                _ => chunk.line(None, is_whole),
            };
            if let Err(ending) = step {
                return Chunk { ending, ..chunk };
            }
        }
    }
}

fn lines_in(text: &str) -> u64 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64
}

/// Each step takes one record, or something that is none.
impl<'a> Chunk<'a> {
    fn push(&mut self, end: usize, fault: Option<String>, cells: Range<usize>, object: Option<Json<'a>>) {
        self.records.push(Record {
            line: self.place.line,
            text: &self.text[self.place.at..end],
            fault,
            cells,
            object,
        });
    }

    fn pass_line(&mut self, next: usize) {
        (self.place.at, self.place.line) = (next, self.place.line + 1);
    }

    /// A record that cannot be parsed is taken to end with its first line.
    fn line(&mut self, fault: Option<String>, is_whole: bool) -> Result<(), Ending> {
        let (end, next) = line_end(self.text, self.place.at, is_whole).ok_or(Ending::Short)?;
        self.push(end, fault, 0..0, None);
        self.pass_line(next);
        Ok(())
    }

    fn csv(
        &mut self,
        options: &CsvOptions,
        head: &Head,
        is_whole: bool,
        rescues: bool,
    ) -> Result<(), Ending> {
        let (text, at, first) = (self.text, self.place.at, self.cells.len());
        if options.comment == Some(text.as_bytes()[at]) {
            self.pass_line(line_end(text, at, is_whole).ok_or(Ending::Short)?.1);
            return Ok(());
        }
        let (end, has_quotes) = match head.dialect.record(text, at, is_whole, &mut self.cells) {
            Cut::Record(end, has_quotes) => (end, has_quotes),
            Cut::Faulty(fault) => {
                return self
                    .line(Some(format!("{fault}; mend it, or set the option quote or escape")), is_whole);
            }
            Cut::Short => return Err(Ending::Short),
        };
        let (own, (_, next)) = (first..self.cells.len(), line_end(text, end, is_whole).ok_or(Ending::Short)?);
        // Empty quotes below the header are a row: a program wrote them to keep it from being a blank line.
        if (has_quotes && own.len() == head.names.len()) || !self.cells.are_blank(text, own.clone()) {
            self.push(end, head.fault_in(text, &self.cells, own.clone(), rescues), own, None);
        } else {
            self.cells.truncate(first);
        }
        self.place.line += if has_quotes { lines_in(&text[at..end]) } else { 0 };
        self.pass_line(next);
        Ok(())
    }

    /// Objects one after another, or in arrays.
    fn json(&mut self, is_whole: bool, is_multiline: bool) -> Result<(), Ending> {
        let Place { at, in_array, .. } = self.place;
        let rest = &self.text[at..];
        let broken = |what: &str| Ending::Broken(format!("is not JSON: {what}"));
        match (rest.bytes().next().ok_or_else(|| broken("the file ends within an array"))?, in_array) {
            (b'\n', _) => self.place.line += 1,
            (b' ' | b'\t' | b'\r', _) => {}
            // Such as the `[INFO]` of a log's line.
            (b'[', None) if rest[1..].starts_with(char::is_alphabetic) => {
                return self.line(Some("is not JSON".into()), is_whole);
            }
            (sign @ b'[', None) | (sign @ b',', Some(b'}')) => self.place.in_array = Some(sign),
            (b']', Some(b'[' | b'}')) => self.place.in_array = None,
            (_, Some(b'}')) => return Err(broken("a comma is missing")),
            _ => {
                let (value, length) = Json::parse_start(rest);
                let is_object = matches!(value, Some(Json::Object(_)));
                if !is_whole && rest.len() < length + TOKEN_BYTES {
                    return Err(Ending::Short);
                }
                let (read, is_indented) =
                    (&rest[..length], rest.starts_with("{\n") || rest.starts_with("{\r"));
                let fault = match value {
                    _ if is_object
                        && in_array.is_none()
                        && rest[length..].starts_with(|c: char| !c.is_whitespace() && c != '{') =>
                    {
                        Some("has more than JSON after an object".into())
                    }
                    _ if is_object => None,
                    Some(_) => Some("has a value that is not an object, so it cannot be a row".into()),
                    None => {
                        let last = read[read.floor_char_boundary(length.saturating_sub(30))..]
                            .split_whitespace()
                            .join(" ");
                        Some(format!(
                            "starts a value that is not JSON{}",
                            if last.is_empty() { last } else { format!(", after {last}") }
                        ))
                    }
                };
                match fault {
                    // Nothing tells where such a record ends.
                    Some(fault)
                        if (value.is_none() && in_array.is_some())
                            || (in_array.is_none() && (is_multiline || is_indented)) =>
                    {
                        return Err(Ending::Broken(fault));
                    }
                    Some(_) if in_array.is_none() => return self.line(fault, is_whole),
                    _ => self.push(at + length, fault, 0..0, value.filter(|_| is_object)),
                }
                self.place = Place {
                    at: at + length,
                    line: self.place.line + lines_in(read),
                    in_array: in_array.map(|_| b'}'),
                };
                return Ok(());
            }
        }
        self.place.at += 1;
        Ok(())
    }
}
