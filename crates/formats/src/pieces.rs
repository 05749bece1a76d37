//! Has the workers survey text files piece by piece, and puts their findings together.
//!
//! A piece starts where a record seems to. That counts only if the piece before it ends just there, and otherwise
//! it is surveyed again, from the true place.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use datafusion_common::{Result, internal_datafusion_err, internal_err};
use object_store::ObjectMeta;
use serde::Serialize;
use weir_delta::{Add, Location};

use crate::format::{Mode, Reading, Syntax, TextFormat};
use crate::listing::{add_of, url_of};
use crate::text::{Cut, Cuts, Findings, Piece, TAG, is_compressed};

const MAX_PIECES: u64 = 4096;
const CACHED_COLUMNS: u64 = 100_000;

/// A driver prepares a statement before it runs it, and both need the columns.
static SURVEYS: LazyLock<moka::sync::Cache<String, Arc<Survey>>> = LazyLock::new(|| {
    moka::sync::Cache::builder()
        .max_capacity(CACHED_COLUMNS)
        .weigher(|_, survey: &Arc<Survey>| (4 + survey.found.columns.len() + survey.cuts.cuts.len()) as u32)
        .time_to_live(Duration::from_secs(60))
        .build()
});

#[async_trait]
pub trait Surveyor: Sync {
    /// The size to cut files into.
    fn piece_bytes(&self) -> u64;

    /// Scans `pieces`, each by itself, and returns the one row of each in any order.
    async fn scan(&self, folder: &Location, reading: Reading, pieces: Vec<Add>) -> Result<Vec<String>>;
}

/// Of a whole file.
#[derive(Clone, Default)]
pub(crate) struct Survey {
    pub(crate) found: Findings,
    pub(crate) cuts: Cuts,
}

/// `file`, with what a worker needs to know of it.
pub(crate) fn planned(folder: &Location, file: &ObjectMeta, plan: &impl Serialize) -> Add {
    let tag = serde_json::json!([file.size, file.e_tag, plan]).to_string();
    Add { tags: Some([(TAG.into(), Some(tag))].into()), ..add_of(folder, file) }
}

/// The number of pieces of a file, and their size.
fn division(file: &ObjectMeta, format: &TextFormat, piece_bytes: u64) -> (u64, u64) {
    let is_whole =
        is_compressed(&file.location) || format.is_multiline || matches!(format.syntax, Syntax::WholeText);
    let count = if is_whole { 1 } else { file.size.div_ceil(piece_bytes).clamp(1, MAX_PIECES) };
    (count, file.size / count)
}

/// With `knows_columns`, a file is surveyed only if it could not be read otherwise. Fails on the first fault.
pub(crate) async fn survey(
    folder: &Location,
    files: &[ObjectMeta],
    format: &TextFormat,
    knows_columns: bool,
    surveyor: &dyn Surveyor,
) -> Result<Vec<Option<Arc<Survey>>>> {
    let piece_bytes = surveyor.piece_bytes();
    let key_of = |file: &ObjectMeta| format!("{} {file:?} {format:?} {piece_bytes}", url_of(folder, file));
    let (mut surveys, mut open) = (vec![None; files.len()], Vec::new());
    for (at, file) in files.iter().enumerate() {
        let (count, bytes) = division(file, format, piece_bytes);
        if !knows_columns || format.csv().is_some() || count > 1 {
            surveys[at] = SURVEYS.get(&key_of(file));
            open.extend(surveys[at].is_none().then(|| (at, Progress::new(file, format, count, bytes))));
        }
    }
    while !open.is_empty() {
        let (mut adds, mut owners) = (Vec::new(), Vec::new());
        for (owner, (at, progress)) in open.iter_mut().enumerate() {
            for (number, piece) in std::mem::take(&mut progress.wanted) {
                let add = planned(folder, &files[*at], &Piece { id: adds.len(), ..piece });
                adds.push(Add { size: progress.bytes.max(1), ..add });
                owners.push(Some((owner, number)));
            }
        }
        for row in surveyor.scan(folder, Reading::Survey(format.clone()), adds).await? {
            let found: Findings =
                serde_json::from_str(&row).map_err(|error| internal_datafusion_err!("{error}"))?;
            let Some((owner, number)) = owners.get_mut(found.id).and_then(Option::take) else {
                return internal_err!("a piece of a file was surveyed twice");
            };
            open[owner].1.pieces[number] = found;
        }
        if owners.iter().any(Option::is_some) {
            return internal_err!("a piece of a file was not surveyed");
        }
        for (at, progress) in &mut open {
            let Some(survey) = progress.advance().map(Arc::new) else { continue };
            // Rows that are all bad show a wrong option, and none is to be dropped for that.
            let Findings { fault, first_bad_row, rows, bad_rows, .. } = &survey.found;
            let are_all_bad =
                format.csv().is_some() && format.mode == Mode::Drop && *rows > 1 && bad_rows == rows;
            if let Some(fault) = fault.as_ref().or(first_bad_row.as_ref().filter(|_| are_all_bad)) {
                return Err(fault.in_file(&url_of(folder, &files[*at])));
            }
            SURVEYS.insert(key_of(&files[*at]), survey.clone());
            surveys[*at] = Some(survey);
        }
        open.retain(|(at, _)| surveys[*at].is_none());
    }
    Ok(surveys)
}

/// The survey of one file, between rounds.
struct Progress {
    bytes: u64,
    pieces: Vec<Findings>,
    /// For the next round, with their numbers.
    wanted: Vec<(usize, Piece)>,
    /// Of the pieces before `next`.
    sum: Survey,
    next: usize,
    /// Whether the file may escape its quotes in the other way, and the survey that did not assume so.
    has_other_escape: bool,
    rival: Option<Survey>,
}

impl Progress {
    /// Spark puts a backslash before a quote, and nearly all others double it. Its files are known by their names.
    fn new(file: &ObjectMeta, format: &TextFormat, count: u64, bytes: u64) -> Self {
        let has_other_escape = format.csv().is_some_and(|it| it.escape.is_none());
        let name = file.location.filename().unwrap_or_default();
        let is_counter =
            |it: &str| it.len() == 4 && it.strip_prefix('c').is_some_and(|it| it.parse::<u16>().is_ok());
        let is_sparks = name.starts_with("part-") && name.split(['-', '.']).rev().take(3).any(is_counter);
        let pieces = vec![Findings::default(); count as usize];
        let mut progress = Self {
            bytes,
            pieces,
            wanted: Vec::new(),
            sum: Survey::default(),
            next: 0,
            has_other_escape,
            rival: None,
        };
        progress.begin(has_other_escape && is_sparks);
        progress
    }

    fn begin(&mut self, has_backslash: bool) {
        (self.sum, self.next) =
            (Survey { cuts: Cuts { has_backslash, cuts: Vec::new() }, ..Survey::default() }, 0);
        self.wanted = (0..self.pieces.len()).map(|number| (number, self.piece(number))).collect();
    }

    fn piece(&self, number: usize) -> Piece {
        let start = number as u64 * self.bytes;
        let until = if number + 1 == self.pieces.len() { u64::MAX } else { start + self.bytes };
        Piece { id: 0, start, is_exact: number == 0, until, has_backslash: self.sum.cuts.has_backslash }
    }

    /// The survey, unless it needs another round.
    fn advance(&mut self) -> Option<Survey> {
        while self.next < self.pieces.len() && self.sum.found.fault.is_none() {
            let (piece, end) = (self.piece(self.next), self.sum.found.end);
            let found = std::mem::take(&mut self.pieces[self.next]);
            if found.start == Some(end) && end < piece.until {
                self.sum.add(found);
            } else if end < piece.until {
                self.wanted.push((self.next, Piece { start: end, is_exact: true, ..piece }));
                return None;
            }
            self.next += 1;
        }
        let survey = std::mem::take(&mut self.sum);
        let Findings { fault, bad_rows, doubts, may_escape, .. } = &survey.found;
        if std::mem::take(&mut self.has_other_escape)
            && *may_escape
            && (fault.is_some() || bad_rows + doubts > 0)
        {
            self.begin(!survey.cuts.has_backslash);
            self.rival = Some(survey);
            return None;
        }
        let flaws = |it: &Survey| {
            (it.found.fault.as_ref().map(|it| Reverse(it.line)), it.found.bad_rows, it.found.doubts)
        };
        self.rival.take().into_iter().chain([survey]).min_by_key(flaws)
    }
}

impl Survey {
    fn add(&mut self, piece: Findings) {
        let sum = &mut self.found;
        if sum.end > 0 {
            self.cuts.cuts.push(Cut { offset: sum.end, line: sum.lines });
        }
        sum.first_bad_row = sum.first_bad_row.take().or(piece.first_bad_row);
        sum.fault = piece.fault;
        sum.fault.iter_mut().for_each(|fault| fault.line += sum.lines);
        (sum.end, sum.unnamed) = (piece.end, piece.unnamed);
        sum.lines += piece.lines;
        sum.rows += piece.rows;
        sum.bad_rows += piece.bad_rows;
        sum.doubts += piece.doubts;
        sum.may_escape |= piece.may_escape;
        sum.columns.merge(&piece.columns);
    }
}
