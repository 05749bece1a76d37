//! The DataFusion node for Weir's steps that have one input.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
    apply_expression_roots,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use weir_error::datafusion_text::is_hash_table_too_large;

use crate::join::SharedBuild;
use crate::step_input::StepInput;
use crate::{BestRows, Bin, Collect, Write, WriteIndex, WriteOutput};

const JOIN: &str = ", in join ";

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Collect(Collect),
    Bin(Bin),
    Write(Box<Write>),
    Index(Box<WriteIndex>),
    /// Passes rows through that are known to be sorted by the expressions. For each: whether it descends, and
    /// whether its nulls come first.
    Sorted(Vec<(bool, bool)>),
    /// Passes rows through, and says nothing of their order or of columns that are constant or equal.
    Opaque,
    /// Runs the window that is its input, in bounded memory.
    Window,
    /// Runs the aggregate that is its input.
    Group,
    BestRows(BestRows),
    /// Passes rows through, and starts on the first before it is asked for.
    Eager,
    /// Runs the hash join that is its input, and gives its number to the error of a table that does not fit.
    Join(u32),
}

#[derive(Clone, Debug)]
pub struct StepExec {
    pub(crate) step: Arc<Step>,
    pub(crate) expressions: Vec<PhysicalExprRef>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    build: Arc<SharedBuild>,
}

impl StepExec {
    /// Each step says what its `expressions` are.
    pub fn plan(
        step: Arc<Step>,
        expressions: Vec<PhysicalExprRef>,
        input: Arc<dyn ExecutionPlan>,
    ) -> Arc<dyn ExecutionPlan> {
        let with_schema = |schema| {
            let partitions = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
            PlanProperties::new(
                EquivalenceProperties::new(schema),
                partitions,
                input.pipeline_behavior(),
                input.boundedness(),
            )
        };
        let properties = match &*step {
            Step::Collect(_)
            | Step::Window
            | Step::Group
            | Step::BestRows(_)
            | Step::Eager
            | Step::Join(_) => input.properties().clone(),
            Step::Sorted(directions) => {
                let key = |(expr, &(descending, nulls_first)): (&PhysicalExprRef, _)| {
                    PhysicalSortExpr::new(expr.clone(), SortOptions { descending, nulls_first })
                };
                let mut known = input.equivalence_properties().clone();
                known.add_ordering(expressions.iter().zip(directions).map(key));
                Arc::new(PlanProperties::clone(input.properties()).with_eq_properties(known))
            }
            Step::Opaque => {
                Arc::new(with_schema(input.schema()).with_partitioning(input.output_partitioning().clone()))
            }
            Step::Bin(bin) => Arc::new(with_schema(bin.schema(&input.schema()))),
            Step::Write(_) | Step::Index(_) => Arc::new(with_schema(WriteOutput::schema())),
        };
        Arc::new(Self { step, expressions, input, properties, build: Arc::default() })
    }

    pub fn step(&self) -> &Step {
        &self.step
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: ", self.name())?;
        match &*self.step {
            Step::Collect(collect) => {
                let filters = collect.filters.iter().zip(&self.expressions);
                write!(f, "{}", filters.map(|(id, key)| format!("filter {id} from {key}")).join(", "))
            }
            Step::Opaque | Step::Window | Step::Group | Step::Eager | Step::Index(_) => Ok(()),
            Step::BestRows(best) => write!(f, "rank {} by {}", best.rank, self.expressions.iter().join(", ")),
            Step::Join(number) => write!(f, "join {number}"),
            Step::Sorted(_) => write!(f, "by {}", self.expressions.iter().join(", ")),
            Step::Bin(Bin::ByPartition { .. }) => write!(f, "by partition"),
            Step::Bin(Bin::Curve { cuts, .. }) => write!(f, "by curve, cells={}", cuts.len() + 1),
            Step::Write(write) => {
                write!(f, "target_bytes={}, grouping={:?}", write.target_bytes, write.grouping)
            }
        }
    }
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        match *self.step {
            Step::Collect(_) => "CollectExec",
            Step::Bin(_) => "BinExec",
            Step::Sorted(_) => "SortedExec",
            Step::Opaque => "OpaqueExec",
            Step::Window => "SpillingWindowExec",
            Step::Group => "GroupExec",
            Step::BestRows(_) => "BestRowsExec",
            Step::Eager => "EagerExec",
            Step::Join(_) => "NumberedExec",
            Step::Write(_) => "WriteExec",
            Step::Index(_) => "IndexExec",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![!matches!(*self.step, Step::Bin(_) | Step::Write(_) | Step::Index(_) | Step::Opaque)]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.expressions, f)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = children.pop().unwrap_or_else(|| self.input.clone());
        Ok(Self::plan(self.step.clone(), self.expressions.clone(), input))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = || self.input.execute(partition, context.clone());
        let run = || {
            Result::<_>::Ok(StepInput {
                input: input()?,
                expressions: self.expressions.clone(),
                partition: partition as u32,
                partitions: self.input.output_partitioning().partition_count() as u32,
                context: context.clone(),
            })
        };
        let batches = match &*self.step {
            Step::Collect(collect) => collect.run(run()?)?,
            Step::Bin(bin) => bin.run(run()?)?,
            Step::Sorted(_) | Step::Opaque => return input(),
            Step::Window => crate::window::run(&*self.input, partition, context.clone())?,
            Step::Group => crate::group::run(&self.input, partition, context.clone())?,
            Step::BestRows(best) => best.run(run()?)?,
            Step::Eager => eager(input()?),
            &Step::Join(number) => {
                let joined = crate::join::run(&self.input, &self.build, partition, context.clone())?;
                cooperative(RecordBatchStreamAdapter::new(self.schema(), joined))
                    .map_err(move |error| numbered(error, number))
                    .boxed()
            }
            Step::Write(write) => write.run(run()?)?,
            Step::Index(index) => index.run(run()?)?,
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

fn eager(input: SendableRecordBatchStream) -> BoxStream<'static, Result<RecordBatch>> {
    let started = SpawnedTask::spawn(input.into_future());
    let batches = async {
        let (first, rest) = started.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?;
        Result::<_>::Ok(stream::iter(first.map(|first| stream::iter([first]).chain(rest))).flatten())
    };
    stream::once(batches).try_flatten().boxed()
}

fn numbered(error: DataFusionError, number: u32) -> DataFusionError {
    match error.find_root() {
        DataFusionError::ResourcesExhausted(message)
            if is_hash_table_too_large(&error) && !message.contains(JOIN) =>
        {
            DataFusionError::ResourcesExhausted(format!("{message}{JOIN}{number}"))
        }
        _ => error,
    }
}

/// The number of the join whose hash table did not fit, if that is what `error` says.
pub fn overflowed_join(error: &DataFusionError) -> Option<u32> {
    error
        .find_root()
        .message()
        .split_once(JOIN)?
        .1
        .split(|it: char| !it.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
