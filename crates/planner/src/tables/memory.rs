//! Tables whose rows are in this process.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::source_as_provider;
use datafusion::functions_table::generate_series::{GenerateSeriesTable, GenericSeriesState};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use weir_spark_sql::Relation;

/// `batches` under the names of `schema`, with every column nullable.
pub fn in_memory(schema: &Schema, batches: Vec<RecordBatch>) -> Result<Relation> {
    let fields = schema.fields().iter().map(|it| Field::new(it.name(), it.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    let batches: Vec<_> =
        batches.iter().map(|it| RecordBatch::try_new(schema.clone(), it.columns().into())).try_collect()?;
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    Relation::of_provider(Arc::new(MemoryTable { table: MemTable::try_new(schema, vec![batches])?, rows }))
}

/// Rows of the types of `schema`, which a plan has computed. Without `batches` it has none, and is planned for the
/// `estimated` number.
pub(crate) fn stored(
    schema: &Schema,
    batches: Option<Vec<RecordBatch>>,
    estimated: usize,
) -> Result<Arc<dyn TableProvider>> {
    let fields = schema
        .fields()
        .iter()
        .enumerate()
        .map(|(at, it)| Field::new(format!("c{at}"), it.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    let rows = batches.as_ref().map_or(estimated, |it| it.iter().map(RecordBatch::num_rows).sum());
    let batches =
        batches.iter().flatten().map(|it| RecordBatch::try_new(schema.clone(), it.columns().into()));
    Ok(Arc::new(MemoryTable {
        table: MemTable::try_new(schema.clone(), vec![batches.try_collect()?])?,
        rows,
    }))
}

/// Rows in memory, which a plan carries to the workers with it.
#[derive(Debug)]
struct MemoryTable {
    table: MemTable,
    rows: usize,
}

#[async_trait]
impl TableProvider for MemoryTable {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.table.scan(session, projection, filters, limit).await
    }
}

pub fn known_rows(scan: &TableScan) -> Option<usize> {
    Some(source_as_provider(&scan.source).ok()?.downcast_ref::<MemoryTable>()?.rows)
}

/// About the rows of a `range` or a `generate_series` of integers.
pub(crate) fn series_rows(scan: &TableScan) -> Option<f64> {
    let generator =
        source_as_provider(&scan.source).ok()?.downcast_ref::<GenerateSeriesTable>()?.as_generator(1).ok()?;
    let generator = generator.read();
    let series = generator.as_any().downcast_ref::<GenericSeriesState<i64>>()?;
    Some(((*series.end() as f64 - *series.start() as f64) / *series.step() as f64).max(1.0))
}

/// Whether the rows come from a stream in this process, which may not be readable twice.
pub fn is_streamed(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::TableScan(scan) if source_as_provider(&scan.source).is_ok_and(|it| it.is::<StreamingTable>()))
}
