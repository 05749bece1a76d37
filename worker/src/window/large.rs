//! The results of a partition that lies in a file. Each call reads the file for itself.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::peers::Fold;
use super::{Batches, COPIES, Call, Window, holding};
use crate::spill::{BatchFile, used_bytes};

/// A column, in pieces of any length.
pub(super) type Column = BoxStream<'static, Result<ArrayRef>>;

pub(super) fn computed(window: &Arc<Window>, file: BatchFile) -> Result<Batches> {
    let rows = Replay { file: Arc::new(file), schema: window.input.clone(), is_reversed: false };
    let results: Vec<_> = window.calls.iter().map(|call| column(window, call, &rows)).try_collect()?;
    let results = results.into_iter().map(|column| (column, None::<ArrayRef>)).collect_vec();
    let start = (rows.batches(), None::<RecordBatch>, results, window.output.clone());
    let zipped = stream::try_unfold(start, |(mut input, rest, mut results, schema)| async move {
        let rows = match rest.filter(|it| it.num_rows() > 0) {
            Some(rest) => Some(rest),
            None => input.try_next().await?,
        };
        let Some(rows) = rows else { return Ok(None) };
        let mut pieces = Vec::new();
        for (column, rest) in &mut results {
            while rest.as_ref().is_none_or(|it| it.is_empty()) {
                let piece = column.try_next().await?;
                *rest = Some(piece.ok_or_else(|| internal_datafusion_err!("a window has too few results"))?);
            }
            pieces.extend(rest.as_mut());
        }
        let count = pieces.iter().map(|it| it.len()).fold(rows.num_rows(), usize::min);
        let mut columns = rows.slice(0, count).columns().to_vec();
        for piece in pieces {
            columns.push(piece.slice(0, count));
            *piece = piece.slice(count, piece.len() - count);
        }
        let rest = Some(rows.slice(count, rows.num_rows() - count));
        Ok(Some((RecordBatch::try_new(schema.clone(), columns)?, (input, rest, results, schema))))
    });
    Ok(zipped.boxed())
}

fn column(window: &Arc<Window>, call: &Call, rows: &Replay) -> Result<Column> {
    if let Some(fold) = Fold::of(call)? {
        return Ok(fold.results(call.clone(), rows.clone(), window.batch_rows()));
    }
    if call.uses_bounded_memory() {
        return Ok(streamed(window, call, rows)?.map_ok(|it| it.column(0).clone()).boxed());
    }
    let Some(reversed) = call.get_reverse_expr().filter(|it| it.uses_bounded_memory()) else {
        return Ok(in_memory(window.clone(), call.clone(), rows.clone()));
    };
    // A frame that reaches to the end is one that grows from the start, backwards.
    let backwards = streamed(window, &reversed, &Replay { is_reversed: true, ..rows.clone() })?;
    let schema = rows.schema.clone();
    let forwards = async move {
        let keep = |mut file: BatchFile, batch| async move { file.push(&batch).map(|()| file) };
        let file = Arc::new(backwards.try_fold(BatchFile::default(), keep).await?);
        Result::<_>::Ok(Replay { file, schema, is_reversed: true }.batches())
    };
    Ok(stream::once(forwards).try_flatten().map_ok(|it| it.column(0).clone()).boxed())
}

/// Batches of the one column of a call that needs only the rows near each row.
fn streamed(window: &Window, call: &Call, rows: &Replay) -> Result<Batches> {
    let order = LexOrdering::new(call.partition_by().iter().cloned().map(PhysicalSortExpr::new_default));
    let source = StreamingTableExec::try_new(
        rows.schema.clone(),
        vec![Arc::new(rows.clone())],
        None,
        order,
        false,
        None,
    )?;
    let plan =
        BoundedWindowAggExec::try_new(vec![call.clone()], Arc::new(source), InputOrderMode::Sorted, false)?;
    Ok(plan
        .execute(0, window.context.clone())?
        .map(|it| it.and_then(|it| Ok(it.project(&[it.num_columns() - 1])?)))
        .boxed())
}

/// For a call that needs all rows at once. Only the columns that it reads must fit.
fn in_memory(window: Arc<Window>, call: Call, rows: Replay) -> Column {
    let result = async move {
        let used = call.all_expressions();
        let used = used
            .args
            .iter()
            .chain(&used.order_by_exprs)
            .flat_map(collect_columns)
            .map(|it| it.index())
            .collect_vec();
        let field = |(at, field): (usize, &Arc<Field>)| match used.contains(&at) {
            true => field.clone(),
            false => Arc::new(Field::new(field.name(), DataType::Null, true)),
        };
        let schema = Arc::new(Schema::new(rows.schema.fields().iter().enumerate().map(field).collect_vec()));
        let memory = MemoryConsumer::new("a window's partition").register(window.context.memory_pool());
        let (mut input, mut kept) = (rows.batches(), Vec::new());
        while let Some(batch) = input.try_next().await? {
            let column = |(at, values): (usize, &ArrayRef)| match used.contains(&at) {
                true => weir_spark_functions::compacted(values),
                false => Ok(Arc::new(NullArray::new(values.len())) as _),
            };
            let columns = batch.columns().iter().enumerate().map(column).try_collect()?;
            let count = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &count)?;
            memory.try_grow(COPIES * (used_bytes(&batch) + batch.num_rows() * size_of::<u128>()))?;
            kept.push(batch);
        }
        let result = call.evaluate(&concat_batches(&schema, &kept)?);
        Result::<_>::Ok(holding(stream::iter([result]).boxed(), memory))
    };
    stream::once(result).try_flatten().boxed()
}

/// The rows of a file, any number of times.
#[derive(Clone)]
pub(super) struct Replay {
    file: Arc<BatchFile>,
    schema: SchemaRef,
    is_reversed: bool,
}

impl Replay {
    pub(super) fn batches(&self) -> Batches {
        let Self { file, is_reversed, .. } = self.clone();
        let positions = stream::iter(0..file.count()).then(|at| async move {
            tokio::task::yield_now().await;
            at
        });
        let read = move |at| match is_reversed {
            false => file.get(at),
            true => {
                let batch = file.get(file.count() - 1 - at)?;
                Ok(take_record_batch(
                    &batch,
                    &UInt32Array::from_iter_values((0..batch.num_rows() as u32).rev()),
                )?)
            }
        };
        positions.map(read).boxed()
    }
}

impl std::fmt::Debug for Replay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Replay")
    }
}

impl PartitionStream for Replay {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), self.batches()))
    }
}
