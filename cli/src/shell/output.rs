//! Prints results.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches_with_options;
use futures::TryStreamExt;
use weir_coordinator::Answer;
use weir_formats::{CsvOutput, TIME_PATTERNS};
use weir_spark_functions::ValueWriter;

use crate::Result;
use crate::arguments::Format;

/// A table can be laid out only once all its rows are known, so a long result becomes several.
const TABLE_ROWS: usize = 10_000;
const TIMESTAMP: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");
const SHOWN: FormatOptions =
    FormatOptions::new().with_timestamp_format(TIMESTAMP).with_timestamp_tz_format(TIMESTAMP);

/// Prints `answer` as it comes, after calling `before`. A table fits into `width`, if there is one. Returns the number of rows.
pub(super) async fn print(
    mut answer: Answer,
    format: Format,
    width: Option<u16>,
    out: &mut (dyn Write + Send),
    before: impl FnOnce(),
) -> Result<usize> {
    let mut next = answer.batches.try_next().await?;
    before();
    if answer.schema.fields().is_empty() {
        return Ok(0);
    }
    let (mut rows, mut pending) = (0, vec![RecordBatch::new_empty(answer.schema.clone())]);
    let mut is_first = true;
    loop {
        let is_last = next.is_none();
        pending.extend(next);
        let count: usize = pending.iter().map(RecordBatch::num_rows).sum();
        if (is_last && (is_first || count > 0)) || count >= TABLE_ROWS {
            let batches = std::mem::take(&mut pending);
            match (format, width) {
                (Format::Table, Some(width)) => {
                    let names: Vec<_> = answer.schema.fields().iter().map(|it| it.name().as_str()).collect();
                    writeln!(out, "{}", super::fit::fitted(&names, &cells_of(&batches)?, rows, width))?
                }
                _ => out.write_all(&render(&batches, format, is_first)?)?,
            }
            (rows, is_first) = (rows + count, false);
        }
        if is_last {
            return Ok(rows);
        }
        next = answer.batches.try_next().await?;
    }
}

fn cells_of(batches: &[RecordBatch]) -> Result<Vec<Vec<String>>> {
    let (options, mut rows) = (SHOWN.with_null("NULL"), Vec::new());
    for batch in batches {
        let columns = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        rows.extend(
            (0..batch.num_rows()).map(|row| columns.iter().map(|it| it.value(row).to_string()).collect()),
        );
    }
    Ok(rows)
}

fn render(batches: &[RecordBatch], format: Format, is_first: bool) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    match format {
        Format::Table => {
            writeln!(text, "{}", pretty_format_batches_with_options(batches, &SHOWN.with_null("NULL"))?)?
        }
        Format::Csv => {
            let (csv, mut lines) = (CsvOutput::default(), String::new());
            for batch in batches.iter().take(usize::from(is_first)) {
                csv.write(batch.schema_ref().fields().iter().map(|it| Some(it.name().as_str())), &mut lines);
            }
            for batch in batches {
                let columns = batch.schema_ref().fields().iter().zip(batch.columns());
                let columns =
                    columns.map(|(field, column)| texts_of(field, column)).collect::<Result<Vec<_>>>()?;
                for row in 0..batch.num_rows() {
                    csv.write(columns.iter().map(|it| it[row].as_deref()), &mut lines);
                }
            }
            text = lines.into();
        }
        Format::Json => {
            let mut writer = arrow::json::WriterBuilder::new()
                .with_explicit_nulls(true)
                .with_encoder_factory(Arc::new(FloatsAsInSpark))
                .build::<_, arrow::json::writer::LineDelimited>(&mut text);
            for batch in batches {
                writer.write(batch)?;
            }
        }
    }
    Ok(text)
}

/// CSV has no nested values, so they become JSON.
fn texts_of(field: &FieldRef, column: &ArrayRef) -> Result<Vec<Option<String>>> {
    let nulls = column.logical_nulls();
    let rows = (0..column.len()).map(|row| nulls.as_ref().is_none_or(|it| it.is_valid(row)).then_some(row));
    if !field.data_type().is_nested() {
        let shown = ArrayFormatter::try_new(column, &FormatOptions::new())?;
        return Ok(rows
            .map(|row| row.map(|row| shown.value(row).try_to_string()).transpose())
            .collect::<Result<_, _>>()?);
    }
    let options = [("ignoreNullFields", "false")]
        .into_iter()
        .chain(TIME_PATTERNS)
        .map(|(name, it)| (name.into(), it.into()));
    let texts = ValueWriter::new(&options.collect::<Vec<_>>(), "UTC".parse()?)?.texts(column)?;
    Ok(texts.iter().map(|text| text.map(Into::into)).collect())
}

/// Arrow would write NaN and infinity as `null`. Spark writes them as strings.
#[derive(Debug)]
struct FloatsAsInSpark;

struct Floats<'a>(&'a dyn Array);

impl EncoderFactory for FloatsAsInSpark {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let is_float = matches!(array.data_type(), DataType::Float32 | DataType::Float64);
        Ok(is_float.then(|| NullableEncoder::new(Box::new(Floats(array)), array.nulls().cloned())))
    }
}

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = match self.0.as_primitive_opt::<Float32Type>() {
            Some(floats) => format!("{:?}", floats.value(row)),
            None => format!("{:?}", self.0.as_primitive::<Float64Type>().value(row)),
        };
        let is_finite = text.ends_with(|c: char| c.is_ascii_digit());
        out.extend(if is_finite { text } else { format!("\"{}\"", text.replace("inf", "Infinity")) }.bytes());
    }
}
