//! The first rows of a result, as they are shown.

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_common::DataFusionError;
use maud::{Markup, html};
use weir_error::Error;

/// What is shown of a result: its first rows, while they fit the bytes, and the start of each value.
const SHOWN_ROWS: usize = 1000;
const SHOWN_BYTES: usize = 2 << 20;
const SHOWN_CHARS: usize = 4000;
/// What a cell takes beside its text.
const CELL_BYTES: usize = 24;
const TIMESTAMP: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");
/// Timestamps are in the session's zone, in a form that spreadsheets read.
const FORMAT: FormatOptions =
    FormatOptions::new().with_timestamp_format(TIMESTAMP).with_timestamp_tz_format(TIMESTAMP);

/// The values of a batch as text.
pub(crate) struct Cells<'a>(Vec<(ArrayFormatter<'a>, Option<NullBuffer>)>);

impl<'a> Cells<'a> {
    pub(crate) fn of(batch: &'a RecordBatch) -> Result<Self, Error> {
        let format = const { &FORMAT.with_null("NULL") };
        let columns =
            batch.columns().iter().map(|it| Ok((ArrayFormatter::try_new(it, format)?, it.logical_nulls())));
        Ok(Self(columns.collect::<Result<_, DataFusionError>>()?))
    }

    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = Option<String>> {
        self.0.iter().map(move |(values, nulls)| {
            nulls.as_ref().is_none_or(|it| it.is_valid(row)).then(|| values.value(row).to_string())
        })
    }
}

pub(crate) struct Grid {
    /// Each with whether it holds numbers.
    columns: Vec<(String, bool)>,
    rows: Vec<Vec<Option<String>>>,
    bytes: usize,
}

impl Grid {
    pub(crate) fn new(schema: &Schema) -> Self {
        let columns = schema.fields().iter().map(|it| (it.name().clone(), it.data_type().is_numeric()));
        Self { columns: columns.collect(), rows: Vec::new(), bytes: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Takes as many rows as there is room for.
    pub(crate) fn extend(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let cells = Cells::of(batch)?;
        for row in 0..batch.num_rows() {
            if self.rows.len() == SHOWN_ROWS || self.bytes > SHOWN_BYTES {
                break;
            }
            let start = |text: String| {
                text.char_indices()
                    .nth(SHOWN_CHARS)
                    .map(|(end, _)| format!("{} …", &text[..end]))
                    .unwrap_or(text)
            };
            let row: Vec<_> = cells.row(row).map(|cell| cell.map(start)).collect();
            self.bytes +=
                row.iter().map(|cell| CELL_BYTES + cell.as_ref().map_or(0, String::len)).sum::<usize>();
            self.rows.push(row);
        }
        Ok(())
    }

    pub(crate) fn markup(&self) -> Markup {
        html! { div.grid tabindex="0" role="region" aria-label="Rows" { table #result {
            thead { tr { @for (name, is_number) in &self.columns { th.number[*is_number] scope="col" { (name) } } } }
            tbody { @for row in &self.rows { tr { @for (cell, (_, is_number)) in row.iter().zip(&self.columns) {
                td.number[*is_number].note[cell.is_none()] { (cell.as_deref().unwrap_or("NULL")) }
            } } } }
        } } }
    }
}
