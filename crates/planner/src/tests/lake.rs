//! Tables with made-up statistics, and no files.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::TableScan;
use serde_json::{Map, json};
use weir_delta::{Add, Column, Layout, Location, Snapshot};
use weir_spark_sql::{FunctionSource, NameScope, Relation, Resolver, TableArguments, TableName, TimeTravel};

use crate::DeltaTable;

#[derive(Default)]
pub(super) struct Lake(HashMap<String, Arc<Snapshot>>);

impl Lake {
    /// Adds a table of `BIGINT` columns. Its files are in order of the first, and each spans all
    /// of the others.
    pub(super) fn with(
        mut self,
        name: &str,
        rows: i64,
        files: i64,
        columns: &[(&str, RangeInclusive<i64>)],
    ) -> Self {
        let add = |file: i64| {
            let (mut mins, mut maxes) = (Map::new(), Map::new());
            for (at, (column, range)) in columns.iter().enumerate() {
                let cut = |file: i64| range.start() + (range.end() - range.start()) * file / files;
                let (min, max) = if at == 0 { (cut(file), cut(file + 1)) } else { (cut(0), cut(files)) };
                mins.insert(column.to_string(), json!(min));
                maxes.insert(column.to_string(), json!(max));
            }
            let stats = json!({"numRecords": rows / files, "minValues": mins, "maxValues": maxes});
            let size = (rows / files) as u64 * 4 * columns.len() as u64;
            Add { path: format!("{file}.parquet"), size, stats: Some(stats.to_string()), ..Add::default() }
        };
        let adds: Vec<Add> = (0..files).map(add).collect();
        let columns =
            columns.iter().map(|(column, _)| Column::new(column, &DataType::Int64).unwrap()).collect();
        let layout = Arc::new(Layout { columns, ..Layout::default() });
        let location = Location::parse(&format!("/lake/{name}")).unwrap();
        self.0.insert(name.into(), Arc::new(Snapshot::unlogged(&location, &layout, "UTC", &adds).unwrap()));
        self
    }
}

#[async_trait]
impl Resolver for Lake {
    async fn table(&self, name: &TableName, _: Option<TimeTravel>, _: NameScope<'_>) -> Result<Relation> {
        Ok(DeltaTable::new(name.short(), &self.0[name.short()], "UTC")?.into())
    }

    async fn table_function(&self, name: &str, _: TableArguments, _: NameScope<'_>) -> Result<Relation> {
        not_impl_err!("{name}")
    }

    async fn sql_function(&self, _: &TableName, _: NameScope<'_>) -> Result<Option<FunctionSource>> {
        Ok(None)
    }

    fn current_catalog(&self) -> &str {
        "weir"
    }

    fn current_schema(&self) -> &str {
        "default"
    }

    fn current_user(&self) -> &str {
        "planner"
    }

    fn layout_of(&self, scan: &TableScan) -> Option<Arc<Layout>> {
        Some(DeltaTable::of(scan)?.layout().clone())
    }
}
