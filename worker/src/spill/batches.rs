//! Batches on disk, which can be read in any order while more are added.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, internal_datafusion_err};

use super::files::{Appender, Scratch};

/// It makes no file until it gets a batch.
#[derive(Default)]
pub struct BatchFile {
    file: Option<(Appender, File)>,
    spans: Vec<Range<u64>>,
}

impl BatchFile {
    /// The number of batches.
    pub fn count(&self) -> usize {
        self.spans.len()
    }

    pub fn bytes(&self) -> u64 {
        self.spans.last().map_or(0, |span| span.end)
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&compacted(batch)?)?;
        let (bytes, start) = (writer.into_inner()?, self.bytes());
        let (appender, _) = match &mut self.file {
            Some(file) => file,
            none => {
                let scratch = Scratch::new()?;
                none.insert((scratch.appender()?, scratch.reader()?))
            }
        };
        appender.write_all(&bytes)?;
        self.spans.push(start..start + bytes.len() as u64);
        Ok(())
    }

    pub fn get(&self, at: usize) -> Result<RecordBatch> {
        let missing = || internal_datafusion_err!("a spill file lacks batch {at}");
        let ((_, file), span) = self.file.as_ref().zip(self.spans.get(at)).ok_or_else(missing)?;
        let mut bytes = MutableBuffer::from_len_zeroed((span.end - span.start) as usize);
        file.read_exact_at(&mut bytes, span.start)?;
        StreamDecoder::new().decode(&mut Buffer::from(bytes))?.ok_or_else(missing)
    }
}

/// The bytes that the rows of `batch` hold, apart from whatever else shares their buffers.
pub(crate) fn used_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|it| weir_spark_functions::used_bytes(it)).sum()
}

/// `batch` without the strings of other rows.
pub(crate) fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| match column.data_type().is_primitive() {
        true => Ok(column.clone()),
        false => weir_spark_functions::compacted(column),
    });
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns.collect::<Result<_>>()?, &rows)?)
}
