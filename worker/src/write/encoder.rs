//! Encodes rows as a Parquet file, and uploads each row group when it ends.
//!
//! Parquet's bounds leave out NaN, which in SQL is above every number. Spark takes them at their word, so
//! a column chunk with a NaN must have none, and `ArrowWriter` has no way to say so.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type, SchemaRef};
use datafusion::common::Result;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::LogicalType;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use tokio::io::AsyncWriteExt;

use super::upload::Upload;

pub(super) struct Encoder {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    upload: Upload,
    /// The open row group: a writer for each leaf column, and whether it has seen a NaN.
    leaves: Vec<(ArrowColumnWriter, bool)>,
    /// What those writers take before their first row.
    empty_bytes: usize,
    open_rows: usize,
    bound_bytes: usize,
}

/// Arrow's writer leaves the version out of a variant's annotation, and Spark reads none without it.
fn with_variant_versions(node: &TypePtr) -> Result<TypePtr> {
    let Type::GroupType { basic_info: info, fields } = &**node else { return Ok(node.clone()) };
    let group = match info.logical_type_ref() {
        Some(LogicalType::Variant(_)) => Type::group_type_builder(info.name())
            .with_repetition(info.repetition())
            .with_id(info.has_id().then(|| info.id()))
            .with_logical_type(Some(LogicalType::variant(Some(1))))
            .with_fields(fields.clone())
            .build()?,
        _ => Type::GroupType {
            basic_info: info.clone(),
            fields: fields.iter().map(with_variant_versions).collect::<Result<_>>()?,
        },
    };
    Ok(group.into())
}

impl Encoder {
    pub(super) fn new(upload: Upload, schema: SchemaRef, properties: WriterProperties) -> Result<Self> {
        let root = with_variant_versions(&ArrowSchemaConverter::new().convert(&schema)?.root_schema_ptr())?;
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true)
            .with_parquet_schema(SchemaDescriptor::new(root));
        let (file, factory) = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?
            .into_serialized_writer()?;
        Ok(Self {
            schema,
            file,
            factory,
            upload,
            leaves: Vec::new(),
            empty_bytes: 0,
            open_rows: 0,
            bound_bytes: 0,
        })
    }

    pub(super) fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        if self.leaves.is_empty() {
            let writers = self.factory.create_column_writers(self.row_groups())?;
            self.empty_bytes = writers.iter().map(ArrowColumnWriter::memory_size).sum();
            self.leaves = writers.into_iter().map(|writer| (writer, false)).collect();
        }
        let mut writers = self.leaves.iter_mut();
        for (field, column) in self.schema.fields().iter().zip(columns) {
            let leaves = compute_leaves(field, column)?.into_iter().zip(nans_in(column));
            for ((leaf, has_nan), (writer, had_nan)) in leaves.zip(&mut writers) {
                writer.write(&leaf)?;
                *had_nan |= has_nan;
            }
        }
        self.open_rows += columns.first().map_or(0, |column| column.len());
        Ok(())
    }

    pub(super) async fn end_row_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.open_rows) > 0 {
            let mut group = self.file.next_row_group()?;
            for (writer, has_nan) in std::mem::take(&mut self.leaves) {
                let chunk = writer.close()?;
                self.bound_bytes += text_bound_bytes(&chunk);
                (if has_nan { without_bounds(chunk)? } else { chunk }).append_to_row_group(&mut group)?;
            }
            group.close()?;
        }
        self.send().await
    }

    pub(super) async fn finish(&mut self) -> Result<ParquetMetaData> {
        self.end_row_group().await?;
        let footer = self.file.finish()?;
        self.send().await?;
        self.upload.shutdown().await?;
        Ok(footer)
    }

    async fn send(&mut self) -> Result<()> {
        self.upload.put(std::mem::take(self.file.inner_mut()).into()).await
    }

    /// Those that have ended.
    pub(super) fn row_groups(&self) -> usize {
        self.file.flushed_row_groups().len()
    }

    pub(super) fn bytes_written(&self) -> usize {
        self.file.bytes_written()
    }

    /// What the bounds of strings in the row groups that have ended will add to the footer and the page index.
    pub(super) fn bound_bytes(&self) -> usize {
        self.bound_bytes
    }

    pub(super) fn open_rows(&self) -> usize {
        self.open_rows
    }

    /// The most that the open row group will add to the file.
    pub(super) fn open_bytes(&self) -> usize {
        self.leaves.iter().map(|(writer, _)| writer.get_estimated_total_bytes()).sum()
    }

    /// What ending the row group would free for good.
    pub(super) fn memory_bytes(&self) -> usize {
        self.leaves
            .iter()
            .map(|(writer, _)| writer.memory_size())
            .sum::<usize>()
            .saturating_sub(self.empty_bytes)
    }
}

/// For each leaf of `column`, whether it may hold a NaN.
fn nans_in(column: &dyn Array) -> Vec<bool> {
    match column.data_type() {
        DataType::Float32 => vec![column.as_primitive::<Float32Type>().iter().flatten().any(f32::is_nan)],
        DataType::Float64 => vec![column.as_primitive::<Float64Type>().iter().flatten().any(f64::is_nan)],
        DataType::Struct(_) => column.as_struct().columns().iter().flat_map(|it| nans_in(it)).collect(),
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            nans_in(&within(list.values(), list.value_offsets()))
        }
        DataType::Map(..) => nans_in(&within(column.as_map().entries(), column.as_map().value_offsets())),
        _ => vec![false],
    }
}

fn within(values: &dyn Array, offsets: &[i32]) -> ArrayRef {
    values.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
}

fn text_bound_bytes(chunk: &ArrowColumnChunk) -> usize {
    let closed = chunk.close();
    let (Some(bounds), Some(ColumnIndexMetaData::BYTE_ARRAY(pages))) =
        (closed.metadata.statistics(), &closed.column_index)
    else {
        return 0;
    };
    let of_pages = pages.min_values_iter().chain(pages.max_values_iter());
    of_pages.chain([bounds.min_bytes_opt(), bounds.max_bytes_opt()]).flatten().map(<[u8]>::len).sum()
}

fn without_bounds(mut chunk: ArrowColumnChunk) -> Result<ArrowColumnChunk> {
    let closed = chunk.close_mut();
    let counts = match closed.metadata.statistics() {
        Some(Statistics::Float(it)) => Statistics::float(None, None, None, it.null_count_opt(), false),
        Some(Statistics::Double(it)) => Statistics::double(None, None, None, it.null_count_opt(), false),
        _ => return Ok(chunk),
    };
    closed.metadata = closed.metadata.clone().into_builder().set_statistics(counts).build()?;
    closed.column_index = None;
    Ok(chunk)
}
