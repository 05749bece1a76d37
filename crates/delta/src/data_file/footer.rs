//! The footer of a Parquet file, for statements that must look without scanning.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use datafusion_common::{Result, plan_err};
use object_store::ObjectStoreExt;
use parquet::basic::Type as Physical;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use weir_error::ErrorClass;

use crate::{
    Add, Column, Layout, LegacyCalendar, Location, Properties, file_statistics, with_preferred_types,
};

pub struct Footer {
    metadata: Arc<ParquetMetaData>,
    fields: Fields,
}

pub async fn read_footer(table: &Location, add: &Add) -> Result<Footer> {
    let (store, path) = table.file(&add.path)?;
    let unreadable = |error| ErrorClass::Damaged.wrap(format!("cannot read {} as Parquet", add.path), error);
    let end = add.size.saturating_sub(FOOTER_SIZE as u64);
    let tail = FooterTail::try_from(&store.get_range(&path, end..add.size).await?[..]).map_err(unreadable)?;
    let bytes = store.get_range(&path, end.saturating_sub(tail.metadata_length() as u64)..end).await?;
    let metadata = Arc::new(ParquetMetaDataReader::decode_metadata(&bytes).map_err(unreadable)?);
    let typed = with_preferred_types(metadata.clone(), false)
        .map_err(|error| error.context(format!("cannot read {}", add.path)))?;
    Ok(Footer { metadata, fields: typed.schema().fields().iter().map(crate::types::with_variants).collect() })
}

/// `field`, which is or lies in the column `name`, with the type that Spark reads it as.
fn as_in_spark(field: &FieldRef, name: &str) -> Result<FieldRef> {
    let kind = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|it| as_in_spark(it, name)).collect::<Result<_>>()?)
        }
        DataType::List(element) => DataType::List(as_in_spark(element, name)?),
        DataType::Map(entries, is_sorted) => DataType::Map(as_in_spark(entries, name)?, *is_sorted),
        DataType::UInt64 => DataType::Decimal128(20, 0),
        kind @ (DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Float16) => {
            let what = if kind.is_floating() { "16-bit floats" } else { "nanosecond timestamps" };
            return plan_err!(
                "the column {name} holds {what}, which Delta has no type for; copy the files with CREATE TABLE .. AS SELECT * FROM read_parquet(..)"
            );
        }
        other => other.clone(),
    };
    Ok(Arc::new(Field::clone(field).with_data_type(kind)))
}

impl Footer {
    /// The columns as the scan decodes them.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// The columns of a table whose every reader can read this file.
    pub fn columns(&self) -> Result<Vec<Column>> {
        self.fields.iter().map(|it| Column::new(it.name(), as_in_spark(it, it.name())?.data_type())).collect()
    }

    /// Whether the file has dates or timestamps in Spark's old calendar.
    fn has_legacy_calendar(&self) -> bool {
        let calendar = LegacyCalendar::of(&self.metadata);
        calendar.is_some_and(|it| self.fields.iter().any(|field| it.touches(field.data_type())))
    }

    /// The `stats` of a file that another program wrote, with only the bounds that can be trusted.
    pub fn statistics(&self, layout: &Layout, properties: &Properties) -> Result<String> {
        let is_legacy = self.has_legacy_calendar();
        let is_untrusted = |path: &crate::ColumnPath| {
            let column = &layout.columns[path.column];
            let stored = self.fields.find(&column.name).map(|(_, field)| field.data_type());
            let is_as_logged = stored.zip(column.query_type("UTC").ok()).is_some_and(|(stored, wanted)| {
                let is_unordered = wanted.is_floating() || wanted.is_nested();
                let is_rebased = is_legacy && wanted.is_temporal();
                (*stored == wanted && !is_unordered && !is_rebased) || *stored == DataType::Utf8
            });
            let mut chunks = self.metadata.row_groups().iter().flat_map(|group| group.columns());
            !is_as_logged
                || chunks.any(|chunk| {
                    chunk.column_path().parts() == [column.name.as_str()]
                        && (chunk.column_type() == Physical::BYTE_ARRAY && stored != Some(&DataType::Utf8)
                            || chunk.statistics().is_some_and(|it| it.is_min_max_deprecated()))
                })
        };
        file_statistics(&self.metadata, layout, properties, is_untrusted)
    }

    /// Whether the file holds a column or a field that the table no longer has.
    pub fn holds_dropped(&self, layout: &Layout) -> bool {
        let stored: Vec<_> =
            self.fields.iter().filter_map(|it| Column::new(it.name(), it.data_type()).ok()).collect();
        let [own, stored] = [&layout.columns, &stored].map(|columns| {
            let all = columns.iter().chain(columns.iter().flat_map(|it| it.kind.all_fields()));
            all.map(|it| it.physical_name(layout.mapping).to_lowercase()).collect::<HashSet<_>>()
        });
        !stored.is_subset(&own)
    }
}
