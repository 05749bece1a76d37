//! Keeps the rows of a query, so that they are computed once and can be read several times.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use futures::TryStreamExt;
use weir_delta::{Add, ColumnMapping, Layout, Snapshot, Type};
use weir_planner::{DeltaTable, in_memory, is_streamed};
use weir_spark_functions::padded;
use weir_spark_sql::{BoundQuery, Relation, declared_types};
use weir_worker::{pack, unpack};

use super::assign;
use super::files::{Distribution, Writer, without_bins};

/// Rows in memory travel inside every plan that reads them, so they must be few.
const MEMORY_BYTES: usize = 16 << 20;
const MEMORY_ROWS: f64 = 2e6;
/// Not a hidden folder, or `VACUUM` would never delete what a crash leaves there.
const SCRATCH: &str = "weir-scratch/";
/// No table can have this name.
pub(crate) const SCRATCH_NAME: &str = "(the source)";

pub(crate) struct Materialized {
    pub(crate) relation: Relation,
    pub(crate) rows: u64,
    files: Vec<Add>,
}

impl Writer<'_> {
    /// Runs `query` into memory, or if it is large into scratch files in the table's folder.
    pub(crate) async fn materialize(&self, query: BoundQuery) -> Result<Materialized> {
        let query = Relation::of_plan(query)?.scan()?;
        let plan = self.context.planner().optimize(&query.plan)?;
        let is_repeatable = !plan.exists(|node| Ok(is_streamed(node)))?;
        if is_repeatable && self.context.planner().estimate_rows(&plan)? <= MEMORY_ROWS {
            let (mut stream, mut batches, mut bytes) =
                (self.context.runner().run(&plan, &Ok).await?, Vec::new(), 0);
            while bytes <= MEMORY_BYTES {
                let Some(batch) = stream.try_next().await? else {
                    let rows = batches.iter().map(RecordBatch::num_rows).sum::<usize>() as u64;
                    let provider = with_lengths(
                        in_memory(plan.schema().inner(), batches)?,
                        declared_types(&query.plan, self.context.resolver()),
                    )?
                    .provider;
                    return Ok(Materialized {
                        relation: Relation { provider, names: query.names },
                        rows,
                        files: Vec::new(),
                    });
                };
                let trimmed = batch
                    .columns()
                    .iter()
                    .map(|it| it.as_string_view_opt().map_or(it.clone(), |views| Arc::new(views.gc())));
                let batch = RecordBatch::try_new(batch.schema(), trimmed.collect())?;
                bytes += batch.columns().iter().map(|column| column.get_array_memory_size()).sum::<usize>();
                batches.push(batch);
            }
        }
        // What was read of a result that proved too large is dropped, so only one run of the query counts.
        let given = self.context.planner().analyze(query.plan.clone())?.schema().fields().clone();
        let query = with_each(query, &given, |column, _| Ok(pack().call(vec![column])))?;
        let layout = Arc::new(Layout {
            columns: self.context.resolver().columns_of(&query)?,
            partitions: Vec::new(),
            mapping: ColumnMapping::None,
        });
        let values =
            query.plan.schema().columns().into_iter().map(|column| Some(Expr::Column(column))).collect();
        let plan = self.context.planner().optimize(&assign(
            self.context,
            &layout,
            &query.plan,
            values,
            Vec::new(),
        )?)?;
        let writer =
            Writer { layout: layout.clone(), folder: SCRATCH, constraints: Vec::new(), ..self.clone() };
        let files = without_bins(writer.run(&plan, Distribution::Direct).await?);
        let snapshot =
            Arc::new(Snapshot::unlogged(&self.target.location, &layout, self.context.zone(), &files)?);
        let table = DeltaTable::new(SCRATCH_NAME, &snapshot, self.context.zone())?
            .with_files((0..files.len()).map(Into::into).collect());
        let mut relation = Relation::from(table);
        if !given.iter().all(is_storable) {
            let unpacked =
                |column, kind: &DataType| Ok(unpack().call(vec![column, lit(ScalarValue::try_from(kind)?)]));
            relation = Relation::of_plan(with_each(relation.scan()?, &given, unpacked)?)?;
        }
        Ok(Materialized { relation, rows: super::rows_in(&files), files })
    }

    pub(crate) async fn release(&self, materialized: &Materialized) {
        if !materialized.files.is_empty() {
            self.discard(materialized.files.iter().collect()).await;
        }
    }
}

fn is_storable(field: &FieldRef) -> bool {
    let is_lacking =
        |kind: &DataType| matches!(kind, DataType::Null | DataType::Interval(_) | DataType::Duration(_));
    !Schema::new([field.clone()]).flattened_fields().iter().any(|it| is_lacking(it.data_type()))
}

/// `query` with `change` applied to each column whose field in `given` a file cannot store.
fn with_each(
    query: BoundQuery,
    given: &Fields,
    change: impl Fn(Expr, &DataType) -> Result<Expr>,
) -> Result<BoundQuery> {
    if given.iter().all(is_storable) {
        return Ok(query);
    }
    let column = |(column, field): (Column, &FieldRef)| match is_storable(field) {
        true => Ok(column.into()),
        false => change(column.clone().into(), field.data_type()).map(|it| it.alias(column.name)),
    };
    let columns =
        query.plan.schema().columns().into_iter().zip(given).map(column).collect::<Result<Vec<Expr>>>()?;
    Ok(BoundQuery {
        plan: LogicalPlanBuilder::from(query.plan).project(columns)?.build()?,
        names: query.names,
    })
}

/// `rows`, whose columns compare as `CHAR`s where `declared` says so.
fn with_lengths(rows: Relation, declared: Vec<Option<Type>>) -> Result<Relation> {
    if declared.iter().all(Option::is_none) {
        return Ok(rows);
    }
    let BoundQuery { plan, names } = rows.scan()?;
    let columns =
        plan.schema().columns().into_iter().zip(declared).map(|(column, declared)| match declared {
            Some(kind) => padded(column.clone().into(), &kind).alias(column.name),
            None => column.into(),
        });
    Relation::of_plan(BoundQuery {
        plan: LogicalPlanBuilder::from(plan.clone()).project(columns)?.build()?,
        names,
    })
}
