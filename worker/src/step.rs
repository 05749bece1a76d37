//! The DataFusion node for Weir's steps that have one input.

use std::fmt;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
    apply_expression_roots,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::step_input::StepInput;
use crate::{Bin, Collect, Write, WriteOutput};

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Collect(Collect),
    Bin(Bin),
    Write(Box<Write>),
    /// Passes rows through that are known to be sorted by the expressions. For each: whether it descends, and
    /// whether its nulls come first.
    Sorted(Vec<(bool, bool)>),
    /// Passes rows through, and says nothing of their order or of columns that are constant or equal.
    Opaque,
}

#[derive(Clone, Debug)]
pub struct StepExec {
    pub(crate) step: Arc<Step>,
    pub(crate) expressions: Vec<PhysicalExprRef>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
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
            Step::Collect(_) => input.properties().clone(),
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
            Step::Write(_) => Arc::new(with_schema(WriteOutput::schema())),
        };
        Arc::new(Self { step, expressions, input, properties })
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
            Step::Opaque => Ok(()),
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
            Step::Write(_) => "WriteExec",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![matches!(*self.step, Step::Collect(_) | Step::Sorted(_))]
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
        let run = StepInput {
            input: self.input.execute(partition, context.clone())?,
            expressions: self.expressions.clone(),
            partition: partition as u32,
            partitions: self.input.output_partitioning().partition_count() as u32,
            context,
        };
        let batches = match &*self.step {
            Step::Collect(collect) => collect.run(run)?,
            Step::Bin(bin) => bin.run(run)?,
            Step::Sorted(_) | Step::Opaque => return Ok(run.input),
            Step::Write(write) => write.run(run)?,
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
