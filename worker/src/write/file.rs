//! One Parquet file, from its first row to its `add` action.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, AsArray, RecordBatch, make_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Schema, SchemaRef};
use datafusion::common::Result;
use object_store::buffered::BufWriter;
use parquet::arrow::AsyncArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, WriterProperties};
use weir_delta::{Add, ColumnPath, Location, file_statistics};

use super::Write;
use super::partition::partition_of;

/// What the footer and the page index take, roughly: for each column, chunk of a column, and page.
const COLUMN_BYTES: usize = 40;
const CHUNK_BYTES: usize = 140;
const PAGE_BYTES: usize = 40;
const UPLOADS_AT_ONCE: usize = 2;

pub(super) struct OpenFile<'a> {
    write: &'a Write,
    add: Add,
    schema: SchemaRef,
    writer: AsyncArrowWriter<BufWriter>,
    leaves: usize,
    rows: u64,
    with_nan: HashSet<&'a ColumnPath>,
}

impl<'a> OpenFile<'a> {
    /// A file for the table partition of the first row of `batch`.
    pub(super) fn create(write: &'a Write, table: &Location, batch: &RecordBatch) -> Result<Self> {
        let (partition_values, folder) = partition_of(&write.layout, batch)?;
        let path = format!("{}{folder}part-{}.weir.parquet", write.folder, uuid::Uuid::new_v4());
        if !table.contains(&table.resolve(&path)?) {
            return datafusion::common::exec_err!(
                "the folder {}{folder} is a link that leads outside the table",
                write.folder
            );
        }
        let (store, key) = table.file(&path)?;
        let schema = Arc::new(Schema::new(write.layout.file_fields()?));
        let leaves = schema.flattened_fields().iter().filter(|field| !field.data_type().is_nested()).count();

        // Each column holds one page and one dictionary uncompressed. Together they must not hide the file's size.
        let page_bytes = (write.target_bytes as usize / 4 / leaves.max(1)).clamp(8 << 10, 1 << 20);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(None)
            .set_data_page_size_limit(page_bytes)
            .set_dictionary_page_size_limit(page_bytes);
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let upload = BufWriter::new(store, key).with_max_concurrency(UPLOADS_AT_ONCE);
        Ok(Self {
            write,
            add: Add { path, partition_values, data_change: true, ..Add::default() },
            writer: AsyncArrowWriter::try_new_with_options(upload, schema.clone(), options)?,
            schema,
            leaves,
            rows: 0,
            with_nan: HashSet::new(),
        })
    }

    pub(super) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let stats_columns = self.write.stats_columns.iter();
        self.with_nan.extend(stats_columns.filter(|path| has_nan(batch.column(path.column), &path.fields)));
        let columns = self.write.layout.data_columns().zip(self.schema.fields());
        let columns =
            columns.map(|(at, field)| relabel(batch.column(at).to_data(), field.data_type()).map(make_array));
        self.rows += batch.num_rows() as u64;
        Ok(self
            .writer
            .write(&RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?)
            .await?)
    }

    pub(super) async fn end_row_group(&mut self) -> Result<()> {
        Ok(self.writer.flush().await?)
    }

    pub(super) fn rows(&self) -> u64 {
        self.rows
    }

    /// The rows of the open row group, and the memory that they take.
    pub(super) fn buffered(&self) -> (usize, usize) {
        (self.writer.in_progress_rows(), self.writer.memory_size())
    }

    /// The size that the file would have if closed now: at most, and closely when no row group is open.
    pub(super) fn most_bytes(&self) -> usize {
        let groups = self.writer.flushed_row_groups().len() + usize::from(self.writer.in_progress_rows() > 0);
        let pages = self.rows as usize / DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT;
        let footer = self.leaves * (COLUMN_BYTES + groups * CHUNK_BYTES + pages * PAGE_BYTES);
        self.writer.bytes_written() + self.writer.in_progress_size() + footer
    }

    pub(super) async fn close(mut self) -> Result<Add> {
        let footer = self.writer.finish().await?;
        let Write { layout, stats_columns, .. } = self.write;
        Ok(Add {
            size: self.writer.bytes_written() as u64,
            modification_time: chrono::Utc::now().timestamp_millis(),
            stats: Some(file_statistics(&footer, layout, stats_columns, |path| {
                self.with_nan.contains(path)
            })?),
            ..self.add
        })
    }
}

fn has_nan(column: &dyn Array, fields: &[String]) -> bool {
    match (column.data_type(), fields) {
        (DataType::Float32, _) => column.as_primitive::<Float32Type>().iter().flatten().any(f32::is_nan),
        (DataType::Float64, _) => column.as_primitive::<Float64Type>().iter().flatten().any(f64::is_nan),
        (DataType::Struct(_), [name, rest @ ..]) => {
            column.as_struct().column_by_name(name).is_some_and(|it| has_nan(it, rest))
        }
        _ => false,
    }
}

/// The same values under the file's field names and time zone.
fn relabel(data: ArrayData, kind: &DataType) -> Result<ArrayData> {
    let inner: Vec<&DataType> = match kind {
        _ if data.data_type() == kind => return Ok(data),
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        DataType::List(field) | DataType::Map(field, _) => vec![field.data_type()],
        DataType::Timestamp(..) => Vec::new(),
        _ => return Ok(arrow::compute::cast(&make_array(data), kind)?.to_data()),
    };
    let children = data.child_data().iter().zip(inner).map(|(child, kind)| relabel(child.clone(), kind));
    let children = children.collect::<Result<_>>()?;
    Ok(data.into_builder().data_type(kind.clone()).child_data(children).build()?)
}
