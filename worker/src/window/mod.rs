//! Runs a window of DataFusion's in its stead, which would hold all of its input in memory.
//!
//! Rows come sorted by partition. A partition that fits is computed in memory, and a [`large`] one from a file.

mod columns;
mod large;
mod peers;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, concat_batches, partition};
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::WindowFrameUnits;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::stream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use self::columns::ByColumn;
pub use self::columns::window_function;
use crate::batches::{Batches, holding, sliced};
use crate::spill::{BatchFile, used_bytes};

type Call = Arc<dyn WindowExpr>;

/// Computing a partition takes its rows, a copy of them in one piece, and the results.
const COPIES: usize = 3;

/// Whether `node` is a window whose memory grows with its input or with the rows that tie in its order, or one
/// with partitions whose calls can all be computed by column.
pub fn is_windowed_here(node: &dyn ExecutionPlan) -> bool {
    let waits_for_peers = |call: &Call| {
        call.as_any().is::<PlainAggregateWindowExpr>()
            && call.get_window_frame().units != WindowFrameUnits::Rows
    };
    node.is::<WindowAggExec>()
        || node.downcast_ref::<BoundedWindowAggExec>().is_some_and(|it| {
            let is_quick = |call: &Call| !call.partition_by().is_empty() && ByColumn::of(call).is_some();
            it.input_order_mode == InputOrderMode::Sorted
                && (it.window_expr().iter().any(waits_for_peers) || it.window_expr().iter().all(is_quick))
        })
}

pub(crate) fn run(
    window: &dyn ExecutionPlan,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let (calls, input) =
        match (window.downcast_ref::<WindowAggExec>(), window.downcast_ref::<BoundedWindowAggExec>()) {
            (Some(it), _) => (it.window_expr(), it.input()),
            (_, Some(it)) => (it.window_expr(), it.input()),
            _ => return internal_err!("{} is no window", window.name()),
        };
    let partitions = Partitions {
        changes: Changes::new(calls.iter().take(1).flat_map(|it| it.partition_by()).cloned()),
        memory: MemoryConsumer::new("a window").with_can_spill(true).register(context.memory_pool()),
        window: Arc::new(Window {
            calls: calls.into(),
            input: input.schema(),
            output: window.schema(),
            context: context.clone(),
        }),
        open: Vec::new(),
        spilled: BatchFile::default(),
    };
    let results = stream::try_unfold(Some((input.execute(partition, context)?, partitions)), |state| async {
        let Some((mut input, mut partitions)) = state else { return Result::<_>::Ok(None) };
        Ok(Some(match input.try_next().await? {
            Some(batch) => (partitions.add(batch)?, Some((input, partitions))),
            None => (partitions.close()?, None),
        }))
    });
    Ok(results.try_flatten().boxed())
}

struct Window {
    calls: Vec<Call>,
    input: SchemaRef,
    output: SchemaRef,
    context: Arc<TaskContext>,
}

impl Window {
    /// `rows` with their results. They are whole partitions, which begin and end at `cuts`.
    fn computed(&self, rows: &RecordBatch, cuts: &[usize]) -> Result<Batches> {
        let (first, last) = (cuts[0], cuts[cuts.len() - 1]);
        if first == last {
            return Ok(stream::empty().boxed());
        }
        let all = rows.slice(first, last - first);
        let lengths = cuts.iter().tuple_windows().map(|(start, end)| end - start).collect_vec();
        let mut columns = all.columns().to_vec();
        for call in &self.calls {
            columns.push(match ByColumn::of(call) {
                Some(by_column) => by_column.results(call, &all, &lengths)?,
                None => {
                    let each = cuts
                        .iter()
                        .zip(&lengths)
                        .map(|(&start, &length)| call.evaluate(&rows.slice(start, length)));
                    let parts: Vec<ArrayRef> = each.try_collect()?;
                    concat(&parts.iter().map(|it| it.as_ref()).collect_vec())?
                }
            });
        }
        Ok(sliced(RecordBatch::try_new(self.output.clone(), columns)?, self.batch_rows()))
    }

    fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size()
    }
}

struct Partitions {
    window: Arc<Window>,
    changes: Changes,
    /// The rows of the last partition so far, in one place or the other.
    open: Vec<RecordBatch>,
    spilled: BatchFile,
    memory: MemoryReservation,
}

impl Partitions {
    /// The results of the partitions that `batch` completes.
    fn add(&mut self, batch: RecordBatch) -> Result<Batches> {
        let cuts = self.changes.of(&batch)?;
        let (Some(&first), Some(&last)) = (cuts.first(), cuts.last()) else {
            return self.keep(batch).map(|()| stream::empty().boxed());
        };
        self.keep(batch.slice(0, first))?;
        let results = self.close()?.chain(self.window.computed(&batch, &cuts)?);
        self.keep(batch.slice(last, batch.num_rows() - last))?;
        Ok(results.boxed())
    }

    fn keep(&mut self, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let bytes =
            COPIES * (used_bytes(&rows) + rows.num_rows() * self.window.calls.len() * size_of::<u128>());
        self.open.push(rows);
        if self.spilled.count() > 0 || self.memory.try_grow(bytes).is_err() {
            self.open.drain(..).try_for_each(|rows| self.spilled.push(&rows))?;
            self.memory.free();
        }
        Ok(())
    }

    fn close(&mut self) -> Result<Batches> {
        if self.spilled.count() > 0 {
            return large::computed(&self.window, std::mem::take(&mut self.spilled));
        }
        let (rows, memory) =
            (concat_batches(&self.window.input, &std::mem::take(&mut self.open))?, self.memory.take());
        let results = self.window.computed(&rows, &[0, rows.num_rows()])?;
        Ok(holding(results, memory))
    }
}

/// Finds the rows whose keys differ from those of the row before, across batches.
struct Changes {
    keys: Vec<PhysicalExprRef>,
    last: Option<Vec<ArrayRef>>,
}

impl Changes {
    fn new(keys: impl Iterator<Item = PhysicalExprRef>) -> Self {
        Self { keys: keys.collect(), last: None }
    }

    fn of(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let rows = batch.num_rows();
        if self.keys.is_empty() || rows == 0 {
            return Ok(Vec::new());
        }
        let keys: Vec<ArrayRef> =
            self.keys.iter().map(|key| key.evaluate(batch)?.into_array(rows)).try_collect()?;
        let mut starts = partition(&keys)?.ranges().into_iter().map(|it| it.start).collect_vec();
        let before = self.last.replace(keys.iter().map(|it| it.slice(rows - 1, 1)).collect());
        let pairs = before.iter().flatten().zip(&keys).map(|(last, next)| concat(&[last, &next.slice(0, 1)]));
        if before.is_none() || partition(&pairs.collect::<Result<Vec<_>, _>>()?)?.len() < 2 {
            starts.remove(0);
        }
        Ok(starts)
    }
}
