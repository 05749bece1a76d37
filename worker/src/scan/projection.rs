//! Makes some of a scan's columns from what one file stores.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt64Array};
use arrow::datatypes::{Field, Int64Type, SchemaRef};
use datafusion::common::Result;
use weir_delta::{LegacyCalendar, Zone};
use weir_error::ErrorClass;

use super::adapt::{adapt_column, repeat};
use super::lineage::Lineage;
use super::task::ScanTask;

pub(super) struct FileProjection {
    pub(super) schema: SchemaRef,
    pub(super) sources: Vec<ColumnSource>,
    /// The file's columns to decode, ascending.
    pub(super) roots: Vec<usize>,
    pub(super) calendar: Option<LegacyCalendar>,
    /// The path of a plain Parquet file, and the zone that its values are cast in.
    pub(super) plain: Option<(String, Zone)>,
}

pub(super) enum ColumnSource {
    Stored {
        root: usize,
        column: usize,
    },
    Constant(ArrayRef),
    Position,
    Lineage(Lineage),
    /// A row id or a row commit version: the file's `materialized` value, or else `first + step * position`.
    Tracked {
        materialized: Box<ColumnSource>,
        first: i64,
        step: i64,
    },
}

impl ColumnSource {
    pub(super) fn root(&self) -> Option<usize> {
        match self {
            Self::Stored { root, .. } => Some(*root),
            Self::Tracked { materialized, .. } => materialized.root(),
            Self::Constant(_) | Self::Position | Self::Lineage(_) => None,
        }
    }
}

impl FileProjection {
    pub(super) fn needs_positions(&self) -> bool {
        self.sources
            .iter()
            .any(|source| !matches!(source, ColumnSource::Stored { .. } | ColumnSource::Constant(_)))
    }

    pub(super) fn fill(
        &self,
        task: &ScanTask,
        decoded: &RecordBatch,
        positions: &mut dyn Iterator<Item = u64>,
    ) -> Result<RecordBatch> {
        let rows = decoded.num_rows();
        let positions =
            UInt64Array::from_iter_values(positions.take(if self.needs_positions() { rows } else { 0 }));
        let columns = self.sources.iter().zip(self.schema.fields());
        let columns = columns.map(|(source, field)| self.column(task, source, field, decoded, &positions));
        with_rows(self.schema.clone(), columns.collect::<Result<_>>()?, rows)
    }

    fn column(
        &self,
        task: &ScanTask,
        source: &ColumnSource,
        field: &Field,
        decoded: &RecordBatch,
        positions: &UInt64Array,
    ) -> Result<ArrayRef> {
        let scan = &task.plan.scan;
        match source {
            ColumnSource::Stored { root, column } => {
                let stored = decoded.column(self.roots.partition_point(|other| other < root));
                let rebased =
                    self.calendar.as_ref().map_or(Ok(stored.clone()), |calendar| calendar.rebase(stored));
                rebased
                    .and_then(|it| {
                        adapt_column(
                            &it,
                            &scan.layout.columns[*column].kind,
                            field.data_type(),
                            scan.layout.mapping,
                            self.plain.as_ref().map(|it| it.1),
                        )
                    })
                    .map_err(|error| match &self.plain {
                        Some((path, _)) => ErrorClass::Invalid
                            .wrap(format!("{path}: the field {}", scan.layout.columns[*column].name), error),
                        None => ErrorClass::Damaged
                            .wrap(format!("column {} of table {}", field.name(), scan.table), error),
                    })
            }
            ColumnSource::Constant(value) => repeat(value, decoded.num_rows()),
            ColumnSource::Lineage(lineage) => lineage.values(field.data_type(), positions),
            ColumnSource::Position => Ok(Arc::new(positions.clone())),
            ColumnSource::Tracked { materialized, first, step } => {
                let materialized = self.column(task, materialized, field, decoded, positions)?;
                let values = materialized.as_primitive::<Int64Type>().iter().zip(positions.values());
                let values = values.map(|(materialized, &row)| {
                    materialized.unwrap_or(first.saturating_add(step * row as i64))
                });
                Ok(Arc::new(Int64Array::from_iter_values(values)))
            }
        }
    }
}

pub(super) fn with_rows(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}
