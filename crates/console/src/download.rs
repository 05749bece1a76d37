//! All rows of a result as CSV for a spreadsheet, in a temporary file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use axum::body::Body;
use futures::stream;
use tokio::task::spawn_blocking;
use weir_error::Error;

use crate::grid::Cells;

pub(crate) const MAX_BYTES: u64 = 512 << 20;
const PIECE_BYTES: u64 = 1 << 20;

pub(crate) struct Download {
    /// It has no name, so it is gone with the process.
    file: Arc<File>,
    pub(crate) bytes: u64,
}

impl Download {
    /// An error says why there can be no download.
    pub(crate) async fn new(schema: &Schema) -> Result<Self, String> {
        let file = Arc::new(tempfile::tempfile().map_err(|error| error.to_string())?);
        // Without this mark, Excel takes the file for one in a local encoding.
        let mut text = "\u{feff}".to_owned();
        push_line(&mut text, schema.fields().iter().map(|field| (Some(field.name().clone()), false)));
        Self { file, bytes: 0 }.with_text(text).await
    }

    pub(crate) async fn with(self, batch: &RecordBatch) -> Result<Self, String> {
        let text = lines_of(batch).map_err(|error| error.to_string())?;
        self.with_text(text).await
    }

    async fn with_text(self, text: String) -> Result<Self, String> {
        let bytes = self.bytes + text.len() as u64;
        if bytes > MAX_BYTES {
            return Err(format!("it would be larger than {} MiB", MAX_BYTES >> 20));
        }
        let file = self.file.clone();
        let written = spawn_blocking(move || file.write_all_at(text.as_bytes(), self.bytes)).await;
        written.unwrap_or_else(|error| Err(error.into())).map_err(|error| error.to_string())?;
        Ok(Self { file: self.file, bytes })
    }

    pub(crate) fn body(&self) -> Body {
        let end = self.bytes;
        Body::from_stream(stream::try_unfold((self.file.clone(), 0), move |(file, at)| async move {
            spawn_blocking(move || {
                let mut piece = vec![0; PIECE_BYTES.min(end - at) as usize];
                file.read_exact_at(&mut piece, at)?;
                let next = at + piece.len() as u64;
                std::io::Result::Ok((next > at).then_some((piece, (file, next))))
            })
            .await?
        }))
    }
}

fn lines_of(batch: &RecordBatch) -> Result<String, Error> {
    let (cells, mut text) = (Cells::of(batch)?, String::new());
    for row in 0..batch.num_rows() {
        push_line(
            &mut text,
            cells.row(row).zip(batch.columns().iter().map(|it| it.data_type().is_numeric())),
        );
    }
    Ok(text)
}

/// Each cell comes with whether its column holds numbers. NULL is an empty field, and text is always in quotes.
fn push_line(text: &mut String, cells: impl Iterator<Item = (Option<String>, bool)>) {
    let start = text.len();
    for (at, (cell, is_number)) in cells.enumerate() {
        text.push_str(if at == 0 { "" } else { "," });
        match cell {
            None => {}
            Some(cell) if is_number && cell.ends_with(|c: char| c.is_ascii_digit()) => text.push_str(&cell),
            Some(cell) => text.extend(["\"", &without_formulas(&cell).replace('"', "\"\""), "\""]),
        }
    }
    // Readers drop a blank line.
    text.push_str(if text.len() == start { "\"\"\r\n" } else { "\r\n" });
}

/// Puts an apostrophe before a text that a spreadsheet would compute.
fn without_formulas(text: &str) -> String {
    let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_risky = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control()).starts_with(signs);
    format!("{}{text}", if is_risky { "'" } else { "" })
}
