//! Makes the rows of a slice of a file.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, StringViewArray, new_null_array,
};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};
use datafusion_common::Result;
use futures::stream::{self, BoxStream};
use futures::{SinkExt, StreamExt, channel::mpsc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use weir_spark_functions::{Json, write_json_string};

use super::convert::{Converter, Losses, Misfit};
use super::head::Head;
use super::records::{Chunk, Fault, Records, Stop};
use super::window::TextFile;
use crate::format::{CsvOptions, Mode, Syntax, TextFormat};
use crate::names::Names;
use crate::values::{Parsed, Values};

/// What the survey of a file has settled.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cuts {
    pub(crate) has_backslash: bool,
    /// Where its pieces start, but for the first.
    pub(crate) cuts: Vec<Cut>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Cut {
    pub(crate) offset: u64,
    pub(crate) line: u64,
}

/// The columns `wanted` of the table's `stored` ones, for run number `slice.0` of `slice.1` of the file's pieces.
pub fn read_text(
    file: TextFile,
    format: TextFormat,
    slice: (u32, u32),
    stored: Fields,
    wanted: Vec<usize>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let (mut sender, receiver) = mpsc::channel(0);
    let read = async move {
        let work = async {
            let Cuts { has_backslash, cuts } = file.plan()?;
            let [first, last] =
                [slice.0, slice.0 + 1].map(|at| (cuts.len() + 1) * at as usize / slice.1.max(1) as usize);
            if first == last {
                return Ok(());
            }
            let mut records = Records::open(&file, &format, has_backslash).await?;
            if let Some(cut) = first.checked_sub(1).map(|at| cuts[at]) {
                records.seek(&file, cut.offset, cut.line)?;
            }
            records.stop_at(cuts.get(last - 1).map_or(u64::MAX, |it| it.offset));
            let rows = Rows::new(&file, &format, &stored, &wanted, records.head.as_ref())?;
            while let Some(batch) = records.next(|chunk, head| rows.of(chunk, head)).await? {
                if sender.send(batch?).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        work.await.err().map(|stop| match stop {
            Stop::Fault(fault) => Err(fault.in_file(&file.url)),
            Stop::Error(error) => Err(error),
        })
    };
    stream::select(receiver.map(Ok), stream::once(read).filter_map(std::future::ready)).boxed()
}

struct Rows<'a> {
    file: &'a TextFile,
    format: &'a TextFormat,
    values: Values,
    schema: SchemaRef,
    /// The columns to parse, and for CSV where each is in a record.
    parsed: Fields,
    places: Vec<Option<usize>>,
    /// The fields of a record of CSV that the table has no column for.
    unread: Vec<usize>,
    rescues: bool,
}

impl<'a> Rows<'a> {
    fn new(
        file: &'a TextFile,
        format: &'a TextFormat,
        stored: &Fields,
        wanted: &[usize],
        head: Option<&Head>,
    ) -> Result<Self> {
        let schema = Arc::new(Schema::new(stored.clone()).project(wanted)?);
        let is_data =
            |field: &&FieldRef| !is_named(field, &format.rescued) && !is_named(field, &format.corrupt);
        // Which rows are bad does not depend on the columns that a query asks for.
        let needs_all = format.mode == Mode::Drop || !schema.fields().iter().all(|it| is_data(&it));
        let all = stored.iter().filter(is_data).collect_vec();
        let parsed: Fields =
            if needs_all { all.iter().copied().cloned().collect() } else { schema.fields().clone() };
        let places = head.map_or(vec![None; all.len()], |head| places_in(head, format, &all));
        let is_unread =
            |at: &usize| head.is_some_and(|it| it.names[*at].is_some()) && !places.contains(&Some(*at));
        let mut names: Names = all.iter().map(|it| it.name()).collect();
        Ok(Self {
            file,
            format,
            values: Values::new(&format.values)?,
            unread: (0..head.map_or(0, |it| it.names.len())).filter(is_unread).collect(),
            places: parsed.iter().map(|field| places[names.find(field.name())?]).collect(),
            rescues: schema.fields().iter().any(|it| is_named(it, &format.rescued)),
            parsed,
            schema,
        })
    }

    fn of(&self, chunk: &Chunk, head: Option<&Head>) -> Result<RecordBatch, Stop> {
        let (format, records) = (self.format, &chunk.records);
        let converter = Converter { values: &self.values, rescues: self.rescues };
        let (columns, mut losses) = match (&format.syntax, head) {
            (Syntax::Csv(options), Some(head)) => self.csv(chunk, head, options, &converter)?,
            (Syntax::Json, _) => {
                converter.fields(&records.iter().map(|it| it.object.as_ref()).collect_vec(), &self.parsed)?
            }
            _ => {
                let lines = |field: &FieldRef| {
                    self.column(records.iter().map(|it| Some(it.text)), field.data_type(), &converter)
                };
                self.gather(self.parsed.iter().map(lines))?
            }
        };
        if format.rescued.is_some() {
            losses.misfits.clear();
        }
        let is_bad = |row: usize| records[row].fault.is_some() || losses.misfits.contains_key(&row);
        if format.mode == Mode::Fail
            && let Some(row) = (0..records.len()).find(|row| is_bad(*row))
        {
            let misfit =
                losses.misfits.get(&row).map(|it| format!("has in the field {} {}", &it.path[1..], it.what));
            let text = records[row].fault.clone().or(misfit).unwrap_or_default();
            return Err(Stop::Fault(Fault { line: records[row].line, text }));
        }
        let are_bad = (0..records.len()).map(is_bad).collect_vec();

        let mut names: Names = self.parsed.iter().map(|it| it.name()).collect();
        let mut column = |field: &FieldRef| match names.find(field.name()) {
            Some(at) => Ok(columns[at].clone()),
            None if is_named(field, &format.rescued) => {
                arrow::compute::cast(&self.rescued(chunk, &mut losses), field.data_type())
            }
            None => {
                let texts =
                    records.iter().zip(&are_bad).map(|(record, is_bad)| is_bad.then_some(record.text));
                arrow::compute::cast(&texts.collect::<StringViewArray>(), field.data_type())
            }
        };
        let batch = self.schema.fields().iter().map(&mut column).try_collect().and_then(|columns| {
            let options = RecordBatchOptions::new().with_row_count(Some(records.len()));
            let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?;
            match format.mode {
                Mode::Drop => {
                    filter_record_batch(&batch, &are_bad.iter().map(|it| !it).collect::<BooleanArray>())
                }
                _ => Ok(batch),
            }
        });
        batch.map_err(|error| Stop::Error(error.into()))
    }

    /// For each row, an object of what its columns lack and the path of its file.
    fn rescued(&self, chunk: &Chunk, losses: &mut Losses) -> StringViewArray {
        let rescued = |(row, record): (usize, &super::records::Record)| {
            if let Some(name) = self.format.corrupt.as_ref().filter(|_| record.fault.is_some()) {
                losses.leave(row, name, &json_string(record.text));
            }
            losses
                .leftovers
                .contains_key(&row)
                .then(|| losses.leave(row, "_file_path", &json_string(self.file.url.as_str())))?;
            Some(losses.leftovers.remove(&row)? + "}")
        };
        chunk.records.iter().enumerate().map(rescued).collect()
    }

    fn gather(
        &self,
        each: impl Iterator<Item = Result<(ArrayRef, Losses)>>,
    ) -> Result<(Vec<ArrayRef>, Losses)> {
        let (mut columns, mut losses) = (Vec::new(), Losses::default());
        for (field, column) in self.parsed.iter().zip(each) {
            let (values, own) = column?;
            losses.add_field(field.name(), own);
            columns.push(values);
        }
        Ok((columns, losses))
    }

    fn csv(
        &self,
        chunk: &Chunk,
        head: &Head,
        options: &CsvOptions,
        converter: &Converter,
    ) -> Result<(Vec<ArrayRef>, Losses)> {
        let Chunk { text, records, cells, .. } = chunk;
        let texts = |at: usize, is_text: bool| {
            let (trims_start, trims_end) = (!is_text, !is_text || options.trims_end);
            records.iter().map(move |record| {
                let value = (at < record.cells.len()).then(|| cells.get(text, record.cells.start + at))?;
                let value = if trims_start { value.trim_ascii_start() } else { value };
                let value = if trims_end { value.trim_ascii_end() } else { value };
                (!value.is_empty() && value != options.null_value).then_some(value)
            })
        };
        let column = |(field, place): (&FieldRef, &Option<usize>)| match (field.data_type(), *place) {
            (kind, Some(at)) => {
                self.column(texts(at, kind.is_string() || *kind == DataType::Binary), kind, converter)
            }
            (kind, None) => Ok((new_null_array(kind, records.len()), Losses::default())),
        };
        let (columns, mut losses) = self.gather(self.parsed.iter().zip(&self.places).map(column))?;
        if self.rescues {
            for &at in &self.unread {
                for (row, value) in texts(at, true).enumerate().filter_map(|(row, it)| Some((row, it?))) {
                    losses.leave(row, head.names[at].as_deref().unwrap_or_default(), &json_string(value));
                }
            }
            for (row, record) in records.iter().enumerate() {
                for (at, value) in head.strays(text, cells, record.cells.clone()) {
                    losses.leave(row, &format!("_c{at}"), &json_string(value));
                }
            }
        }
        Ok((columns, losses))
    }

    /// A nested value is written as JSON.
    fn column<'t>(
        &self,
        texts: impl Iterator<Item = Option<&'t str>> + Clone,
        kind: &DataType,
        converter: &Converter,
    ) -> Result<(ArrayRef, Losses)> {
        if kind.is_nested() {
            let parse = |text: &'t str| match Json::parse_start(text) {
                (Some(json), length) if length == text.len() => json,
                _ => Json::Text(text.into()),
            };
            let parsed = texts.map(|text| text.map(parse)).collect_vec();
            return converter.column(&parsed.iter().map(|it| it.as_ref()?.present(kind)).collect_vec(), kind);
        }
        let Parsed { values, misfits } = if kind.is_numeric() && self.values.has_locale() {
            let numbers: Vec<Option<Cow<str>>> =
                texts.clone().map(|it| Some(self.values.number(it?))).collect();
            self.values.parse(numbers.iter().map(Option::as_deref), kind)?
        } else {
            self.values.parse(texts.clone(), kind)?
        };
        let (texts, mut losses) =
            (if misfits.is_empty() { Vec::new() } else { texts.collect() }, Losses::default());
        for row in misfits {
            let text = texts[row].unwrap_or_default();
            losses.misfits.insert(row, Misfit::new(&format!("'{text:.90}'"), kind));
            losses.leftovers.extend(self.rescues.then(|| (row, json_string(text))));
        }
        Ok((values, losses))
    }
}

fn is_named(field: &FieldRef, name: &Option<String>) -> bool {
    name.as_ref().is_some_and(|it| it.to_lowercase() == field.name().to_lowercase())
}

fn json_string(text: &str) -> String {
    let mut json = String::new();
    write_json_string(text, &mut json);
    json
}

/// Where each of `columns` is in a record. A schema of the header's width renames the fields, as in Spark, unless
/// the header has one of its names in another place, or what it does not name is to be rescued.
fn places_in(head: &Head, format: &TextFormat, columns: &[&FieldRef]) -> Vec<Option<usize>> {
    let fields = head.names.iter().positions(Option::is_some).collect_vec();
    let mut names: Names = head.names.iter().flatten().collect();
    let by_name = columns.iter().map(|it| names.find(it.name()).map(|at| fields[at])).collect_vec();
    let is_in_order = by_name.iter().zip(&fields).all(|(found, at)| found.is_none_or(|it| it == *at));
    let renames = format.rescued.is_none() || by_name.iter().all(Option::is_none);
    let has_header = format.csv().is_some_and(|it| it.has_header);
    if format.declared_width.is_some()
        && fields.len() == columns.len()
        && (!has_header || (is_in_order && renames))
    {
        fields.into_iter().map(Some).collect()
    } else {
        by_name
    }
}
