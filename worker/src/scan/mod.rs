//! The scan of a Delta table, or of plain files.
//!
//! A plan holds no files. Each task asks the coordinator for its splits when it starts, and the
//! coordinator answers with the files that are left after the scan's runtime filters.

mod adapt;
mod bloom;
mod decoding;
mod file;
mod lineage;
mod pages;
mod projection;
mod pruning;
mod row_filter;
mod split;
mod task;
mod top_k;

use std::fmt;
use std::sync::{Arc, Weak};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
    apply_expression_roots,
};
use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_delta::Layout;
use weir_filter::Comparison;
use weir_formats::Reading;

use self::task::{Queue, ScanTask};
pub use self::top_k::TopK;

/// Columns that follow a table's own: a row's file as its position in the snapshot, the row's
/// position in that file, and the bin that the file was assigned to.
pub const FILE: &str = "__weir_file";
pub const ROW: &str = "__weir_row";
pub const BIN: &str = "__weir_bin";

/// What to read. The scan's expressions are the key of each probe, then the key of `top`, then
/// predicates that every row must meet. They refer to [`Scan::schema`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Scan {
    pub id: u32,
    pub table: String,
    /// Unless no log lists the files.
    pub table_id: Option<String>,
    pub location: String,
    pub layout: Arc<Layout>,
    pub zone: String,
    pub reading: Arc<Reading>,
    /// The columns to return, as positions in [`Scan::schema`].
    pub columns: Vec<usize>,
    pub probes: Vec<Probe>,
    pub top: Option<TopK>,
    /// Each task may stop after this many rows.
    pub limit: Option<usize>,
    /// Whether the splits of a bin must come out of one partition, in order.
    pub is_binned: bool,
    pub partitions: usize,
    /// How many tasks the scan can keep busy.
    pub tasks: usize,
    /// The rows that the scan returns, where the log says exactly.
    pub exact_rows: Option<usize>,
}

/// A runtime filter that rows must pass.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub filter: u32,
    pub comparison: Comparison,
}

impl Scan {
    /// The table's columns, then [`FILE`], [`ROW`] and [`BIN`].
    pub fn schema(layout: &Layout, zone: &str) -> Result<SchemaRef> {
        let mut fields = layout.schema(zone)?.fields().to_vec();
        fields.extend([FILE, ROW, BIN].map(|name| Arc::new(Field::new(name, DataType::UInt64, false))));
        Ok(Arc::new(Schema::new(fields)))
    }
}

#[derive(Debug)]
struct BoundScan {
    scan: Scan,
    expressions: Vec<PhysicalExprRef>,
    schema: SchemaRef,
}

impl BoundScan {
    fn top(&self) -> Option<(&TopK, &PhysicalExprRef)> {
        self.scan.top.as_ref().zip(self.expressions.get(self.scan.probes.len()))
    }

    fn predicates(&self) -> &[PhysicalExprRef] {
        self.expressions.get(self.scan.probes.len() + self.scan.top.iter().len()..).unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct ScanExec {
    plan: Arc<BoundScan>,
    properties: Arc<PlanProperties>,
    /// A partition that is executed again, as by a join that spills, starts another pass.
    passes: Mutex<Vec<Pass>>,
}

#[derive(Debug)]
struct Pass {
    task: Arc<ScanTask>,
    /// The partitions own it, so that its requests end with the last of them.
    queue: Weak<Queue>,
    partitions: Vec<usize>,
}

impl ScanExec {
    pub fn new(scan: Scan, expressions: Vec<PhysicalExprRef>) -> Result<Self> {
        let schema = Scan::schema(&scan.layout, &scan.zone)?;
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema.project(&scan.columns)?)),
            Partitioning::UnknownPartitioning(scan.partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Ok(Self {
            plan: Arc::new(BoundScan { scan, expressions, schema }),
            properties,
            passes: Mutex::default(),
        })
    }

    pub fn scan(&self) -> &Scan {
        &self.plan.scan
    }

    pub(crate) fn expressions(&self) -> &[PhysicalExprRef] {
        &self.plan.expressions
    }

    fn join_pass(&self, partition: usize, context: &Arc<TaskContext>) -> Result<(Arc<ScanTask>, Arc<Queue>)> {
        let mut passes = self.passes.lock();
        let at = match passes.iter().position(|pass| !pass.partitions.contains(&partition)) {
            Some(at) => at,
            None => {
                let task = Arc::new(ScanTask::new(self.plan.clone(), context)?);
                passes.push(Pass { task, queue: Weak::new(), partitions: Vec::new() });
                passes.len() - 1
            }
        };
        let pass = &mut passes[at];
        let queue = pass.queue.upgrade().unwrap_or_default();
        pass.queue = Arc::downgrade(&queue);
        pass.partitions.push(partition);
        Ok((pass.task.clone(), queue))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let BoundScan { scan, expressions, .. } = &*self.plan;
        let columns = self.schema().fields().iter().map(|field| field.name()).join(", ");
        let verb = if let Reading::Survey(_) = *scan.reading { "survey" } else { "scan" };
        write!(f, "ScanExec: {verb} {} of {}, columns=[{columns}]", scan.id, scan.table)?;
        if !self.plan.predicates().is_empty() {
            write!(f, ", where=[{}]", self.plan.predicates().iter().join(", "))?;
        }
        for (probe, key) in scan.probes.iter().zip(expressions) {
            write!(f, ", filter {} on {key}", probe.filter)?;
        }
        if let Some((top, key)) = self.plan.top() {
            write!(f, ", top {} by {key}", top.rows)?;
        }
        scan.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.expressions(), f)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            plan: self.plan.clone(),
            properties: self.properties.clone(),
            passes: Mutex::default(),
        }))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = self.scan().exact_rows.filter(|_| args.partition().is_none());
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(unknown.with_num_rows(rows.map_or(Precision::Absent, Precision::Exact))))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (task, queue) = self.join_pass(partition, &context)?;
        let batches = task.read(queue);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
