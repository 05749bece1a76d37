//! What a Parquet file says about itself, for statements that must look without scanning.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Fields, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err};
use itertools::Itertools;
use object_store::ObjectStoreExt;
use parquet::basic::Type as Physical;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};

use crate::{Add, Column, Layout, Location, Nested, Type, file_statistics};

pub struct Footer {
    metadata: ParquetMetaData,
    fields: Fields,
}

pub async fn read_footer(table: &Location, add: &Add) -> Result<Footer> {
    let (store, path) = table.file(&add.path)?;
    let unreadable = |error| exec_datafusion_err!("cannot read {} as Parquet: {error}", add.path);
    let end = add.size.saturating_sub(FOOTER_SIZE as u64);
    let tail = FooterTail::try_from(&store.get_range(&path, end..add.size).await?[..]).map_err(unreadable)?;
    let bytes = store.get_range(&path, end.saturating_sub(tail.metadata_length() as u64)..end).await?;
    let metadata = ParquetMetaDataReader::decode_metadata(&bytes).map_err(unreadable)?;
    let schema = parquet::arrow::parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None)
        .map_err(unreadable)?;
    Ok(Footer { metadata, fields: schema.fields })
}

impl Footer {
    pub fn columns(&self) -> Result<Vec<Column>> {
        let leaves = self.metadata.file_metadata().schema_descr().columns();
        let is_int96 = |name: &str| {
            leaves.iter().any(|it| it.path().parts() == [name] && it.physical_type() == Physical::INT96)
        };
        let instant = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        self.fields
            .iter()
            .map(|it| Column::new(it.name(), if is_int96(it.name()) { &instant } else { it.data_type() }))
            .collect()
    }

    /// The `stats` of a file that another program wrote, with only the bounds that can be trusted.
    pub fn statistics(&self, layout: &Layout, columns: &[crate::ColumnPath]) -> Result<String> {
        let is_doubtful = |path: &crate::ColumnPath| {
            let column = &layout.columns[path.column];
            let stored = self.fields.find(&column.name).map(|(_, field)| field.data_type());
            let is_as_logged = stored.zip(column.query_type("UTC").ok()).is_some_and(|(stored, wanted)| {
                (*stored == wanted && !wanted.is_floating() && !wanted.is_nested())
                    || *stored == DataType::Utf8
            });
            let mut chunks = self.metadata.row_groups().iter().flat_map(|group| group.columns());
            !is_as_logged
                || chunks.any(|chunk| {
                    chunk.column_path().parts() == [column.name.as_str()]
                        && (chunk.column_type() == Physical::BYTE_ARRAY && stored != Some(&DataType::Utf8)
                            || chunk.statistics().is_some_and(|it| it.is_min_max_deprecated()))
                })
        };
        file_statistics(&self.metadata, layout, columns, is_doubtful)
    }

    /// Whether the file holds a column or a field that the table no longer has.
    pub fn holds_dropped(&self, layout: &Layout) -> bool {
        fn fields_in(kind: &Type) -> Vec<&Column> {
            match kind.nested() {
                None => Vec::new(),
                Some(Nested::Struct { fields }) => {
                    fields.iter().flat_map(|it| [vec![it], fields_in(&it.kind)]).concat()
                }
                Some(Nested::Array { element_type, .. }) => fields_in(element_type),
                Some(Nested::Map { key_type, value_type, .. }) => {
                    [fields_in(key_type), fields_in(value_type)].concat()
                }
            }
        }
        let stored = self.columns().unwrap_or_default();
        let [own, stored] = [&layout.columns, &stored].map(|columns| {
            let all = columns.iter().flat_map(|it| [vec![it], fields_in(&it.kind)]).flatten();
            all.map(|it| it.physical_name(layout.mapping).to_lowercase()).collect::<HashSet<_>>()
        });
        !stored.is_subset(&own)
    }
}
