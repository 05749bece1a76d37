//! Writes parts of an index for files that exist, or from other parts. It lists them nowhere.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use datafusion::common::{Result, internal_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use weir_index::{Id, Merge, Run, RunWriter};

use super::keys::part_writer;
use super::{WriteOutput, memory_per_writer};
use crate::link::CoordinatorLink;
use crate::step_input::StepInput;

/// There are no expressions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteIndex {
    pub location: String,
    pub job: IndexJob,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum IndexJob {
    /// The input has each row's file as a position among these, its position in the file, and its key. The rows
    /// of a file come together and in order.
    Cover(Vec<Id>),
    /// The input has the numbers of the jobs to do.
    Merge(Merge),
}

impl WriteIndex {
    pub(crate) fn run(&self, run: StepInput) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let step = self.clone();
        WriteOutput::of(run, |run, link| async move {
            Ok(vec![WriteOutput::Keys { key: 0, run: step.write_all(run, &link).await? }])
        })
    }

    async fn write_all(
        &self,
        StepInput { mut input, context, partitions, .. }: StepInput,
        link: &Arc<CoordinatorLink>,
    ) -> Result<Run> {
        let parts = part_writer(&self.location, link, memory_per_writer(&context, partitions))?;
        let memory = MemoryConsumer::new("IndexExec").register(context.memory_pool());
        let (mut writer, mut open) = (RunWriter::new(parts), None);
        while let Some(batch) = input.try_next().await? {
            let numbers = |column: usize| batch.column(column).as_primitive::<UInt64Type>().values();
            match &self.job {
                IndexJob::Merge(merge) => {
                    memory.resize(2 * writer.parts.bytes_with(usize::MAX));
                    for &job in numbers(0) {
                        merge.run(job as usize, &mut writer.parts).await?;
                    }
                }
                IndexJob::Cover(files) => {
                    memory.resize(writer.parts.bytes_with(batch.num_rows()));
                    let mut start = 0;
                    for rows in numbers(0).chunk_by(u64::eq) {
                        let file = files[rows[0] as usize];
                        if let Some(before) = open.replace(file).filter(|before| *before != file) {
                            writer.end_file(before);
                        }
                        if numbers(1)[start] != writer.next_row() {
                            return internal_err!("the rows of a file came out of order");
                        }
                        writer.push(&batch.column(2).slice(start, rows.len())).await?;
                        start += rows.len();
                    }
                }
            }
        }
        if let Some(file) = open {
            writer.end_file(file);
        }
        writer.finish().await
    }
}
