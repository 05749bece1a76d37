//! Gathers the keys of a writer's files for the table's indexes. A failure here fails no write.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use weir_delta::Add;
use weir_index::{CoveredFile, Folder, PartWriter, RunWriter};

use super::{Write, WriteOutput, memory_per_writer};
use crate::link::CoordinatorLink;

pub(super) struct KeyWriters<'a> {
    write: &'a Write,
    /// One for each key, until it fails.
    writers: Vec<Option<RunWriter>>,
    memory: MemoryReservation,
}

impl<'a> KeyWriters<'a> {
    pub(super) fn new(
        write: &'a Write,
        link: &Arc<CoordinatorLink>,
        context: &TaskContext,
        writers: u32,
    ) -> Result<Self> {
        let bytes = memory_per_writer(context, writers) / write.keys.len().max(1);
        let writer = |_| Ok(Some(RunWriter::new(part_writer(&write.location, link, bytes)?)));
        let memory = MemoryConsumer::new("the keys for an index").register(context.memory_pool());
        Ok(Self { write, writers: write.keys.iter().map(writer).collect::<Result<_>>()?, memory })
    }

    /// Takes the next rows of the open file.
    pub(super) async fn push(&mut self, stored: &RecordBatch) {
        self.memory
            .resize(self.writers.iter().flatten().map(|it| it.parts.bytes_with(stored.num_rows())).sum());
        for (key, slot) in self.write.keys.iter().zip(&mut self.writers) {
            let Some(writer) = slot else { continue };
            if let Err(error) = async { writer.push(&key.values_in(stored)?).await }.await {
                give_up(self.write, &error);
                *slot = None;
            }
        }
    }

    pub(super) fn end_file(&mut self, add: &Add) {
        for writer in self.writers.iter_mut().flatten() {
            writer.end_file(CoveredFile::id_of(&add.path, add.size, add.modification_time));
        }
    }

    pub(super) async fn finish(self) -> Vec<WriteOutput> {
        let mut outputs = Vec::new();
        for (key, writer) in self.writers.into_iter().enumerate() {
            let Some(writer) = writer else { continue };
            match writer.finish().await {
                Ok(run) => outputs.push(WriteOutput::Keys { key, run }),
                Err(error) => give_up(self.write, &error),
            }
        }
        outputs
    }
}

/// Its parts are deleted with the attempt's other files, unless a manifest comes to list them.
pub(super) fn part_writer(
    table: &str,
    link: &Arc<CoordinatorLink>,
    memory_bytes: usize,
) -> Result<PartWriter> {
    let (table, link) = (link.location(table)?, link.clone());
    Ok(PartWriter::new(
        Folder::of(&table),
        memory_bytes,
        Arc::new(move |path| link.record_file(&table, path)),
    ))
}

fn give_up(write: &Write, error: &DataFusionError) {
    tracing::warn!(
        table = write.location,
        error = weir_error::public_text(error),
        "an index will not cover the files of this write"
    );
}
