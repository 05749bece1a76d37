//! Learns what a piece of a file holds, without making its rows.

use datafusion_common::{Result, internal_datafusion_err};
use serde::{Deserialize, Serialize};
use weir_spark_functions::Json;

use super::head::Head;
use super::records::{Chunk, Fault, Records, Stop};
use super::window::TextFile;
use crate::format::{Mode, TextFormat};
use crate::numbers::Numbers;
use crate::shape::{Members, Shape};
use crate::values::Values;

/// What lies deeper stays JSON text, since no log could describe its type.
const MAX_DEPTH: usize = 24;

/// The records that start from `start` on, and before `until`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Piece {
    /// Its place in a round of surveys.
    pub(crate) id: usize,
    pub(crate) start: u64,
    /// Whether a record is known to start at `start`.
    pub(crate) is_exact: bool,
    pub(crate) until: u64,
    pub(crate) has_backslash: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub(crate) id: usize,
    /// Where the first record was taken to start, if anywhere.
    pub(crate) start: Option<u64>,
    /// Where the next piece starts. After the last record, that is the greatest number.
    pub(crate) end: u64,
    /// The line at the end. The first piece counts from 1, and any other from 0.
    pub(crate) lines: u64,
    pub(crate) rows: u64,
    pub(crate) bad_rows: u64,
    pub(crate) first_bad_row: Option<Fault>,
    /// What has ended the survey.
    pub(crate) fault: Option<Fault>,
    pub(crate) doubts: u64,
    pub(crate) may_escape: bool,
    pub(crate) columns: Members,
    /// The columns that the header leaves blank.
    pub(crate) unnamed: Vec<String>,
}

/// The findings, as text for the coordinator.
pub async fn survey_piece(file: &TextFile, format: &TextFormat) -> Result<String> {
    let piece: Piece = file.plan()?;
    let mut found =
        Findings { id: piece.id, start: piece.is_exact.then_some(piece.start), ..Findings::default() };
    match found.gather(file, format, &piece).await {
        Ok(()) => {}
        Err(Stop::Fault(fault)) => {
            // A fault in the header may be that of an escape.
            found.may_escape |= found.rows == 0;
            found.fault = Some(fault);
        }
        Err(Stop::Error(error)) => return Err(error),
    }
    serde_json::to_string(&found).map_err(|error| internal_datafusion_err!("{error}"))
}

impl Findings {
    async fn gather(&mut self, file: &TextFile, format: &TextFormat, piece: &Piece) -> Result<(), Stop> {
        let mut records = Records::open(file, format, piece.has_backslash).await?;
        let can_be_cut = records.can_be_cut();
        if !piece.is_exact {
            if !can_be_cut || !records.guess(file, piece.start).await? {
                return Ok(());
            }
            self.start = Some(records.position().0);
        } else if piece.start > 0 {
            records.seek(file, piece.start, 0)?;
        }
        records.stop_at(if can_be_cut { piece.until } else { u64::MAX });

        let values = Values::new(&format.values)?;
        let mut by_position = vec![Shape::Null; records.head.as_ref().map_or(0, |head| head.names.len())];
        let mut by_name = Shape::Struct(Members::default());
        let mut see = |chunk: &Chunk, head: Option<&Head>| {
            self.doubts += chunk.cells.doubts;
            self.may_escape |= chunk.cells.may_escape;
            for record in &chunk.records {
                match &record.fault {
                    Some(text) if format.mode == Mode::Fail => {
                        return Err(Fault { line: record.line, text: text.clone() });
                    }
                    Some(text) => {
                        self.first_bad_row
                            .get_or_insert_with(|| Fault { line: record.line, text: text.clone() });
                        self.bad_rows += 1;
                    }
                    None => record.object.iter().for_each(|object| see_json(&mut by_name, object, 0)),
                }
                self.rows += 1;
            }
            head.inspect(|head| see_csv(&mut by_position, chunk, head, format, &values));
            Ok(())
        };
        while let Some(seen) = records.next(&mut see).await? {
            seen.map_err(Stop::Fault)?;
        }
        (self.end, self.lines) = records.position();

        match (&records.head, by_name) {
            (Some(head), _) => {
                for (name, shape) in
                    head.names.iter().zip(by_position).filter_map(|(name, it)| Some((name.as_ref()?, it)))
                {
                    *self.columns.entry(name) = shape;
                }
                self.unnamed = head.unnamed.iter().filter_map(|&at| head.names[at].clone()).collect();
            }
            (_, Shape::Struct(members)) => self.columns = members,
            _ => {
                let text =
                    "ends rows with too many different keys; give the option schema, or read them as text"
                        .into();
                return Err(Stop::Fault(Fault { line: self.lines, text }));
            }
        }
        Ok(())
    }
}

fn see_csv(shapes: &mut [Shape], chunk: &Chunk, head: &Head, format: &TextFormat, values: &Values) {
    let null_value = format.csv().map_or("", |it| &it.null_value);
    for (at, shape) in
        shapes.iter_mut().enumerate().filter(|it| format.surveys_types || head.unnamed.contains(&it.0))
    {
        for record in chunk.records.iter().filter(|it| at < it.cells.len()) {
            let text = chunk.cells.get(chunk.text, record.cells.start + at).trim_ascii();
            match shape {
                Shape::Text => break,
                _ if text.is_empty() || text == null_value => {}
                _ if record.fault.is_some() && format.mode == Mode::Drop => {}
                _ => values.see(shape, text),
            }
        }
    }
}

fn see_json(shape: &mut Shape, value: &Json, depth: usize) {
    match (&mut *shape, value) {
        (Shape::Text | Shape::Unclear(_), _) | (_, Json::Null) => {}
        (Shape::Struct(members), Json::Object(fields)) => {
            for (name, value) in fields {
                see_json(members.entry(name), value, depth + 1);
            }
            shape.limit_fields();
        }
        (Shape::Array(element), Json::Array(items)) => {
            items.iter().for_each(|it| see_json(element, it, depth + 1))
        }
        (Shape::Null, Json::Object(_) | Json::Array(_)) if depth < MAX_DEPTH => {
            *shape = if let Json::Array(_) = value {
                Shape::Array(Box::default())
            } else {
                Shape::Struct(Members::default())
            };
            see_json(shape, value, depth);
        }
        (_, Json::Boolean(_)) => shape.merge(&Shape::Boolean),
        (_, Json::Integer(digits) | Json::Float(digits)) => {
            shape.merge(&Shape::Number(Numbers::of(digits).unwrap_or(Numbers::NOT_FINITE)))
        }
        _ => *shape = Shape::Text,
    }
}
