//! Runs an aggregate of DataFusion's in its stead, if it has one integer key, or if it begins grouping sets.
//!
//! Such a key is [`dense`] more often than not, and DataFusion would put each row into each of the [`sets`].
//! It takes over where the last phase must spill.

mod dense;
mod sets;
mod table;

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, aggregate_expressions};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, replace_children_if_necessary};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use self::sets::{Set, coarsened, sets_of};
pub(crate) use self::table::hashed;
use self::table::{Rows, Table};
use crate::batches::{Batches, as_plan, holding, sliced};
use crate::environment::part_of_memory;
use crate::integers::is_integer_key;

/// A first phase with more groups than this no longer fits the processor's cache, and must earn its keep.
const CACHED_GROUPS: usize = 1 << 16;
/// It goes on if at least this fraction of a batch falls into its older groups. Hashing needs more to pay.
const DENSE_HITS: f64 = 0.01;
const HASHED_HITS: f64 = 0.1;
/// If it has left more than this fraction of the rows, the rest pass through.
const MAX_REMAINING: f64 = 0.8;

pub fn is_grouped_here(node: &dyn ExecutionPlan) -> bool {
    let Some(it) = node.downcast_ref::<AggregateExec>() else { return false };
    let has_plain_state = |call: &Arc<AggregateFunctionExpr>| {
        call.groups_accumulator_supported()
            && !call.is_distinct()
            && call.order_bys().is_empty()
            && call.state_fields().is_ok_and(|all| all.iter().all(|it| !it.data_type().is_nested()))
    };
    let (keys, schema) = (it.group_expr(), it.schema());
    let has_integer_key =
        !keys.has_grouping_set() && keys.expr().len() == 1 && is_integer_key(schema.field(0).data_type());
    let is_served = match it.mode() {
        AggregateMode::Partial => has_integer_key || keys.has_grouping_set(),
        AggregateMode::Final | AggregateMode::FinalPartitioned => has_integer_key,
        _ => false,
    };
    is_served
        && it.limit_options().is_none()
        && *it.input_order_mode() == InputOrderMode::Linear
        && it.aggr_expr().iter().all(has_plain_state)
}

pub(crate) fn run(
    plan: &Arc<dyn ExecutionPlan>,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let Some(aggregate) = plan.downcast_ref::<AggregateExec>().filter(|it| is_grouped_here(*it)) else {
        return Ok(plan.execute(partition, context)?.boxed());
    };
    let input = aggregate.input().execute(partition, context.clone())?;
    let phase = Phase {
        arguments: aggregate_expressions(
            aggregate.aggr_expr(),
            aggregate.mode(),
            aggregate.group_expr().expr().len(),
        )?,
        aggregate: Arc::new(aggregate.clone()),
        memory: MemoryConsumer::new("an aggregate").with_can_spill(true).register(context.memory_pool()),
        batch_rows: context.session_config().batch_size(),
        context,
    };
    if *aggregate.mode() != AggregateMode::Partial {
        return Ok(stream::once(phase.finish(input)).try_flatten().boxed());
    }
    let first = FirstPhase { phase, table: None, sets: None, rows: 0, older: 0, passes_through: false };
    let results = stream::try_unfold(Some((input, first)), |state| async {
        let Some((mut input, mut first)) = state else { return Result::<_>::Ok(None) };
        Ok(Some(match input.try_next().await? {
            Some(batch) => (first.add(&batch)?, Some((input, first))),
            None => (first.end()?, None),
        }))
    });
    Ok(results.try_flatten().boxed())
}

struct Phase {
    aggregate: Arc<AggregateExec>,
    arguments: Vec<Vec<PhysicalExprRef>>,
    memory: MemoryReservation,
    batch_rows: usize,
    context: Arc<TaskContext>,
}

impl Phase {
    fn rows(&self, batch: &RecordBatch) -> Result<Rows> {
        let count = batch.num_rows();
        let values = |expr: &PhysicalExprRef| expr.evaluate(batch)?.into_array(count);
        let keys = self.aggregate.group_expr().expr().iter().map(|(key, _)| values(key)).try_collect()?;
        let values = self.arguments.iter().map(|all| all.iter().map(values).collect::<Result<_>>());
        Ok(Rows { count, keys, values: values.try_collect()? })
    }

    /// The last phase.
    async fn finish(self, mut input: SendableRecordBatchStream) -> Result<Batches> {
        let mut open: Option<Table> = None;
        while let Some(batch) = input.try_next().await? {
            let rows = self.rows(&batch)?;
            let mut table = open.map_or_else(|| Table::new(&rows.keys, self.aggregate.aggr_expr()), Ok)?;
            table.merge(&rows)?;
            // The states stay in memory while DataFusion takes them in, so they must leave it room.
            let partitions = self.aggregate.properties().partitioning.partition_count();
            if table.bytes() > part_of_memory(&self.context, 8 * partitions)
                || self.memory.try_resize(table.bytes()).is_err()
            {
                let states = sliced(batch_of(table.into_states()?, input.schema())?, self.batch_rows);
                self.memory.free();
                return self.handed_over(states.chain(input).boxed());
            }
            open = Some(table);
        }
        let Some(table) = open.filter(|it| it.len() > 0) else { return Ok(stream::empty().boxed()) };
        Ok(holding(
            sliced(batch_of(table.into_results()?, self.aggregate.schema())?, self.batch_rows),
            self.memory,
        ))
    }

    fn handed_over(&self, input: Batches) -> Result<Batches> {
        let same = replace_children_if_necessary(
            self.aggregate.clone(),
            vec![as_plan(self.aggregate.input().schema(), input)?],
        )?;
        Ok(same.execute(0, self.context.clone())?.boxed())
    }
}

/// It may give a group more than once, and does so where keeping it would not pay.
struct FirstPhase {
    phase: Phase,
    table: Option<Table>,
    /// Known from the first row on.
    sets: Option<Arc<Vec<Set>>>,
    /// The rows in the table, and the groups that it had before the last batch.
    rows: usize,
    older: usize,
    passes_through: bool,
}

impl FirstPhase {
    fn add(&mut self, batch: &RecordBatch) -> Result<Batches> {
        if batch.num_rows() == 0 {
            return Ok(stream::empty().boxed());
        }
        let (aggregate, rows) = (self.phase.aggregate.clone(), self.phase.rows(batch)?);
        let has_sets = aggregate.group_expr().has_grouping_set();
        if self.sets.is_none() {
            self.sets =
                Some(Arc::new(if has_sets { sets_of(aggregate.group_expr(), batch)? } else { Vec::new() }));
        }
        let passing = |filter: &PhysicalExprRef| {
            Result::<BooleanArray>::Ok(
                as_boolean_array(&filter.evaluate(batch)?.into_array(rows.count)?)?.clone(),
            )
        };
        let filters: Vec<_> =
            aggregate.filter_expr().iter().map(|it| it.as_ref().map(passing).transpose()).try_collect()?;
        let table = match &mut self.table {
            Some(table) => table,
            none => none.insert(Table::new(&rows.keys, aggregate.aggr_expr())?),
        };
        if self.passes_through {
            return Ok(stream::iter([batch_of(table.states_of(rows, &filters)?, aggregate.schema())]).boxed());
        }
        let older = std::mem::replace(&mut self.older, table.len());
        table.update(&rows, &filters)?;
        self.rows += rows.count;
        let is_in_vain = !has_sets && table.len() > CACHED_GROUPS && {
            let hits = table.groups.iter().filter(|&&group| group < older).count() as f64;
            hits < rows.count as f64 * if table.is_dense() { DENSE_HITS } else { HASHED_HITS }
        };
        self.passes_through = is_in_vain && table.len() as f64 > MAX_REMAINING * self.rows as f64;
        let copies = self.sets.as_ref().map_or(1, |sets| sets.len().max(1));
        if is_in_vain || self.phase.memory.try_resize(table.bytes() * copies).is_err() {
            return self.flush();
        }
        Ok(stream::empty().boxed())
    }

    fn end(mut self) -> Result<Batches> {
        match self.sets {
            // It knows what a set without keys gives for no rows.
            None => self.phase.handed_over(stream::empty().boxed()),
            Some(_) => self.flush(),
        }
    }

    fn flush(&mut self) -> Result<Batches> {
        (self.rows, self.older) = (0, 0);
        let Some(table) = self.table.take().filter(|it| it.len() > 0) else {
            return Ok(stream::empty().boxed());
        };
        let (Phase { aggregate, batch_rows, memory, .. }, states) = (&mut self.phase, table.into_states()?);
        let (sets, schema, batch_rows) =
            (self.sets.clone().unwrap_or_default(), aggregate.schema(), *batch_rows);
        if !aggregate.group_expr().has_grouping_set() {
            return Ok(holding(sliced(batch_of(states, schema)?, batch_rows), memory.take()));
        }
        let each = coarsened(states, &sets, aggregate.aggr_expr(), batch_rows)?.into_iter().enumerate();
        let slices = each.flat_map(move |(set, rows)| {
            (0..rows.count)
                .step_by(batch_rows)
                .map(move |at| (set, rows.slice(at, batch_rows.min(rows.count - at))))
        });
        let batches = slices.map(move |(set, rows)| batch_of(sets[set].padded(rows)?, schema.clone()));
        Ok(holding(stream::iter(batches).boxed(), memory.take()))
    }
}

fn batch_of(rows: Rows, schema: arrow::datatypes::SchemaRef) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        schema,
        rows.keys.into_iter().chain(rows.values.into_iter().flatten()).collect(),
    )?)
}
