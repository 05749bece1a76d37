//! Writes rows into files of a target size, and reports them. It commits nothing.

mod bin;
mod curve;
mod encoder;
mod encodings;
mod file;
mod group;
mod index;
mod keys;
mod partition;
mod roll;
mod upload;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::Result;
use datafusion::common::cast::as_string_array;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use weir_delta::{Add, Layout, Location, Properties};
use weir_formats::TextOutput;
use weir_index::{Key, Run};

pub use self::bin::Bin;
pub use self::curve::Curve;
use self::file::OpenFile;
use self::group::RowGrouper;
pub use self::index::{IndexJob, WriteIndex};
use self::roll::RollingWriter;
use crate::CoordinatorLink;
use crate::step_input::StepInput;
use crate::wire::garbled;

/// The input has the table's columns, then those that `grouping` names. There are no expressions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    pub location: String,
    /// A folder within the table, with its slash, or nothing.
    pub folder: String,
    pub layout: Arc<Layout>,
    /// The table's, for its statistics, its compression and its folders.
    pub properties: Properties,
    /// The format of an export, unless that is Parquet.
    pub text: Option<TextOutput>,
    pub target_bytes: u64,
    pub grouping: Grouping,
    /// The rows that each bin will have, where that is known.
    pub bin_rows: BTreeMap<u64, u64>,
    /// The columns that have an index, which is to cover the new files.
    pub keys: Vec<Key>,
}

/// Which rows share files.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Grouping {
    /// Those of one table partition, in the order that they come.
    Partitions,
    /// Those of one bin, which come together and are of one table partition. Needs the bin column.
    Bins,
    /// Those of one table partition and bin, sorted by cell and then by rank. Needs these three
    /// columns. A cell must fit in memory.
    SortedBins,
}

/// A row of the writer's output.
#[derive(Debug, Serialize, Deserialize)]
pub enum WriteOutput {
    File {
        add: Box<Add>,
        bin: u64,
    },
    /// For the index on the key of this number.
    Keys {
        key: usize,
        run: Run,
    },
    /// The last row of each of `writers` writers. Without it, that writer's files are not all there.
    End {
        writer: u32,
        writers: u32,
    },
}

impl WriteOutput {
    pub(crate) fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("written", DataType::Utf8, false)]))
    }

    /// What one writer's `work` returns, and then its end.
    fn of<F: Future<Output = Result<Vec<Self>>> + Send + 'static>(
        run: StepInput,
        work: impl FnOnce(StepInput, Arc<CoordinatorLink>) -> F,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (link, task_id) = CoordinatorLink::of(&run.context, 0)?;
        let end = Self::End {
            writer: task_id.index * run.partitions + run.partition,
            writers: task_id.count * run.partitions,
        };
        let work = work(run, link.clone());
        let report = async move {
            let mut rows = work.await.inspect_err(|error| link.record_failure(error))?;
            rows.push(end);
            let rows = rows.iter().map(|row| serde_json::to_string(row).map(Some).map_err(garbled));
            Ok(RecordBatch::try_new(Self::schema(), vec![Arc::new(rows.collect::<Result<StringArray>>()?)])?)
        };
        Ok(stream::once(report).boxed())
    }

    pub fn parse(batch: &RecordBatch) -> Result<Vec<Self>> {
        as_string_array(batch.column(0))?
            .iter()
            .flatten()
            .map(|row| serde_json::from_str(row).map_err(garbled))
            .collect()
    }
}

impl Write {
    /// A file that has only the columns, none of which partitions the rows.
    pub async fn empty_file(&self) -> Result<Add> {
        let nothing = RecordBatch::new_empty(Arc::new(Schema::empty()));
        OpenFile::create(self, &Location::parse(&self.location)?, &nothing, None)?.close().await
    }

    pub(crate) fn run(&self, run: StepInput) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let write = self.clone();
        WriteOutput::of(run, |run, link| async move { write.write_all(run, &link).await })
    }

    async fn write_all(
        &self,
        StepInput { mut input, context, partitions, .. }: StepInput,
        link: &Arc<CoordinatorLink>,
    ) -> Result<Vec<WriteOutput>> {
        let mut writer = RollingWriter::new(self, link, &context, partitions)?;
        let bin_column = self.layout.columns.len();
        match self.grouping {
            Grouping::Partitions if self.layout.partitions.is_empty() => {
                while let Some(batch) = input.try_next().await? {
                    writer.write(batch).await?;
                }
            }
            Grouping::Bins => {
                let mut current = None;
                while let Some(batch) = input.try_next().await? {
                    let mut start = 0;
                    for run in
                        batch.column(bin_column).as_primitive::<UInt64Type>().values().chunk_by(u64::eq)
                    {
                        if current.replace(run[0]) != Some(run[0]) {
                            writer.begin(run[0], self.bin_rows.get(&run[0]).copied()).await?;
                        }
                        writer.write(batch.slice(start, run.len())).await?;
                        start += run.len();
                    }
                }
            }
            Grouping::Partitions | Grouping::SortedBins => {
                let mut groups = RowGrouper::new(self, input.schema(), &context, partitions)?;
                while let Some(batch) = input.try_next().await? {
                    groups.add(batch)?;
                }
                groups.drain_into(&mut writer).await?;
            }
        }
        writer.finish().await
    }
}

/// What each of a task's `writers` may hold in memory at one stage of its work.
fn memory_per_writer(context: &datafusion::execution::TaskContext, writers: u32) -> usize {
    crate::environment::part_of_memory(context, 4 * writers as usize)
}
