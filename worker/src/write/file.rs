//! One file, from its first row to its `add` action.

use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch, make_array};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use datafusion::common::{Result, exec_err};
use object_store::path::Path;
use parquet::file::properties::{DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, WriterProperties};
use rand::distr::{Alphanumeric, SampleString};
use weir_delta::{Add, Location, calendar_keys, file_statistics, with_variants};
use weir_formats::TextWriter;

use super::Write;
use super::encoder::Encoder;
use super::encodings::is_mostly_distinct;
use super::partition::partition_of;
use super::upload::Upload;
use crate::CoordinatorLink;

/// What the footer and the page index take, roughly: for each column, chunk of a column, and page.
const COLUMN_BYTES: usize = 40;
const CHUNK_BYTES: usize = 140;
const PAGE_BYTES: usize = 40;
/// The least that a footer keeps of a string's bound.
const BOUND_BYTES: usize = 64;

pub(super) struct OpenFile<'a> {
    write: &'a Write,
    table: Location,
    key: Path,
    add: Add,
    schema: SchemaRef,
    body: Body,
    leaves: usize,
    rows: u64,
}

enum Body {
    Parquet(Box<Encoder>),
    Text(Box<TextWriter>),
}

impl<'a> OpenFile<'a> {
    /// A file for the table partition of the first row of `batch`.
    pub(super) fn create(
        write: &'a Write,
        table: &Location,
        batch: &RecordBatch,
        link: Option<&CoordinatorLink>,
    ) -> Result<Self> {
        let (partition_values, mut folder) = partition_of(&write.layout, batch)?;
        if let Some(length) = write.properties.random_prefix_length() {
            folder = Alphanumeric.sample_string(&mut rand::rng(), length) + "/";
        }
        let path = format!("{}{folder}part-{}.weir.parquet", write.folder, uuid::Uuid::new_v4());
        if !table.contains(&table.resolve(&path)?) {
            return exec_err!("the folder {}{folder} is a link that leads outside the table", write.folder);
        }
        let (store, key) = table.file(&path)?;
        let mut fields = Fields::from(write.layout.file_fields()?);
        if write.text.is_some() {
            fields = fields.iter().map(with_variants).collect();
        }
        let schema = Arc::new(Schema::new(fields));
        if schema.fields().is_empty() {
            return exec_err!("a file cannot store rows whose columns are all void");
        }
        let leaves = schema.flattened_fields().iter().filter(|field| !field.data_type().is_nested()).count();

        // Each column buffers one page and one dictionary uncompressed. If those were large beside the
        // target, the estimate of the file's size would be far too high.
        let page_bytes = (write.target_bytes as usize / 4 / leaves.max(1)).clamp(8 << 10, 1 << 20);
        // The log takes its bounds from the footer, which must therefore keep at least as long a prefix.
        let bound_bytes =
            write.properties.string_prefix_length().saturating_mul(size_of::<char>()).max(BOUND_BYTES);
        let mut properties = WriterProperties::builder()
            .set_compression(write.properties.compression()?)
            .set_statistics_truncate_length(Some(bound_bytes))
            .set_key_value_metadata(Some(calendar_keys()))
            .set_data_page_size_limit(page_bytes)
            .set_dictionary_page_size_limit(page_bytes);
        let has_sample = write.text.is_none() && batch.num_rows() > 0;
        for (at, field) in write.layout.data_columns().zip(schema.fields()).filter(|_| has_sample) {
            if is_mostly_distinct(batch.column(at))? {
                properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
            }
        }
        link.map(|link| link.record_file(table, &path)).transpose()?;
        let upload = Upload::new(store, key.clone());
        let body = match &write.text {
            Some(text) => Body::Text(
                TextWriter::new(text, schema.fields().iter().map(|it| it.name().as_str()), upload)?.into(),
            ),
            None => Body::Parquet(Encoder::new(upload, schema.clone(), properties.build())?.into()),
        };
        Ok(Self {
            write,
            table: table.clone(),
            key,
            add: Add { path, partition_values, data_change: true, ..Add::default() },
            body,
            schema,
            leaves,
            rows: 0,
        })
    }

    /// Returns the rows as the file stores them.
    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.write.layout.data_columns().zip(self.schema.fields());
        let columns =
            columns.map(|(at, field)| relabel(batch.column(at).to_data(), field.data_type()).map(make_array));
        self.rows += batch.num_rows() as u64;
        let stored = RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?;
        match &mut self.body {
            Body::Parquet(encoder) => encoder.write(stored.columns())?,
            Body::Text(writer) => writer.write(stored.clone())?,
        }
        Ok(stored)
    }

    pub(super) async fn end_row_group(&mut self) -> Result<()> {
        match &mut self.body {
            Body::Parquet(encoder) => encoder.end_row_group().await,
            Body::Text(writer) => writer.send().await,
        }
    }

    /// With less in a row group, the footer that is kept for it would take more memory than its end frees.
    pub(super) fn least_group_bytes(&self) -> usize {
        self.leaves * (16 << 10)
    }

    pub(super) fn rows(&self) -> u64 {
        self.rows
    }

    /// The rows of the open row group, and the memory that they take.
    pub(super) fn buffered(&self) -> (usize, usize) {
        match &self.body {
            Body::Parquet(encoder) => (encoder.open_rows(), encoder.memory_bytes()),
            // A string grows by doubling.
            Body::Text(writer) => (0, 2 * writer.bytes().1),
        }
    }

    /// The size that the file would have if closed now: at most, and closely when no row group is open.
    pub(super) fn max_bytes(&self) -> usize {
        let encoder = match &self.body {
            Body::Parquet(encoder) => encoder,
            Body::Text(writer) => return writer.bytes().0 + writer.bytes().1,
        };
        let groups = encoder.row_groups() + usize::from(encoder.open_rows() > 0);
        let pages = self.rows as usize / DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT;
        let footer = self.leaves * (COLUMN_BYTES + groups * CHUNK_BYTES + pages * PAGE_BYTES);
        encoder.bytes_written() + encoder.open_bytes() + encoder.bound_bytes() + footer
    }

    pub(super) async fn close(mut self) -> Result<Add> {
        let (stats, size) = match &mut self.body {
            Body::Parquet(encoder) => {
                let footer = encoder.finish().await?;
                (
                    file_statistics(&footer, &self.write.layout, &self.write.properties, |_| false)?,
                    encoder.bytes_written(),
                )
            }
            Body::Text(writer) => {
                writer.finish().await?;
                (format!("{{\"numRecords\":{}}}", self.rows), writer.bytes().0)
            }
        };
        self.table.storage().sync(self.table.root(), &self.key).await?;
        Ok(Add {
            size: size as u64,
            modification_time: chrono::Utc::now().timestamp_millis(),
            stats: Some(stats),
            ..self.add
        })
    }
}

/// The same values under the file's field names and time zone, and without `void` fields.
fn relabel(data: ArrayData, kind: &DataType) -> Result<ArrayData> {
    let inner: Vec<&DataType> = match kind {
        _ if data.data_type() == kind => return Ok(data),
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        DataType::List(field) | DataType::Map(field, _) => vec![field.data_type()],
        DataType::Timestamp(..) => Vec::new(),
        _ => return Ok(arrow::compute::cast(&make_array(data), kind)?.to_data()),
    };
    let children = data
        .child_data()
        .iter()
        .filter(|child| !child.data_type().is_null())
        .zip(inner)
        .map(|(child, kind)| relabel(child.clone(), kind));
    let children = children.collect::<Result<_>>()?;
    Ok(data.into_builder().data_type(kind.clone()).child_data(children).build()?)
}
