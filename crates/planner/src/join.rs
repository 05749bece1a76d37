//! A join whose method is decided, and its physical form.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use arrow::compute::SortOptions;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, JoinSide, JoinType, Result, internal_err};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Join, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore, lit,
};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use weir_worker::{Collect, Step, StepExec, interruptible};

use crate::no_filter::NoFilterReason;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub(crate) enum JoinMethod {
    /// One hash table, which every task gets.
    Broadcast,
    /// Both sides are shuffled by key, and each partition has its own hash table.
    Shuffle,
    /// Both sides are shuffled and sorted.
    Merge,
    /// A nested loop: there is no key, so every pair is compared.
    Loop,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub(crate) struct PlannedJoin {
    pub(crate) join: Join,
    /// The same in every attempt at a plan.
    pub(crate) number: u32,
    pub(crate) builds_right: bool,
    pub(crate) method: JoinMethod,
    /// The runtime filters that the build side produces: the id and the key of each.
    pub(crate) filter_keys: Vec<(u32, Expr)>,
    /// For the left side and the right: what to tell a scan there that gets no filter.
    pub(crate) no_filter_reasons: [NoFilterReason; 2],
}

impl PlannedJoin {
    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }
}

/// The join at `plan`, planned or not.
pub(crate) fn as_join(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) => Some(join),
        other => PlannedJoin::of(other).map(|planned| &planned.join),
    }
}

impl UserDefinedLogicalNodeCore for PlannedJoin {
    fn name(&self) -> &str {
        "PlannedJoin"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.join.left, &self.join.right]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.join.schema
    }

    /// No pass rewrites expressions once joins are planned.
    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} join by {:?}", self.join.join_type, self.method)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let Ok([left, right]) = <[_; 2]>::try_from(inputs) else {
            return internal_err!("a join has two inputs");
        };
        let mut changed = self.clone();
        (changed.join.left, changed.join.right) = (Arc::new(left), Arc::new(right));
        Ok(changed)
    }
}

/// Whether `node` is one of DataFusion's physical joins.
pub(crate) fn is_join(node: &dyn ExecutionPlan) -> bool {
    node.is::<HashJoinExec>()
        || node.is::<SortMergeJoinExec>()
        || node.is::<NestedLoopJoinExec>()
        || node.is::<CrossJoinExec>()
}

/// `root`, which is the optimized form of `plan`, with the steps that its joins need around them.
pub(crate) fn with_join_steps(
    root: Arc<dyn ExecutionPlan>,
    plan: &LogicalPlan,
) -> Result<Arc<dyn ExecutionPlan>> {
    let step = |step, input| StepExec::plan(Arc::new(step), Vec::new(), input);
    let is_collector = |node: &Arc<dyn ExecutionPlan>| {
        Ok(node.downcast_ref::<StepExec>().is_some_and(|it| matches!(it.step(), Step::Collect(_))))
    };
    let mut numbers = hash_joins(plan).into_iter();
    let wrapped = root.transform_up(|mut node| {
        if node.is::<SortMergeJoinExec>() {
            // It might else wait for the scan that waits for its filter.
            let eager = |input: Arc<dyn ExecutionPlan>| match input.exists(is_collector)? {
                true => Ok(Transformed::yes(step(Step::Eager, input))),
                false => Ok(Transformed::no(input)),
            };
            node = node.map_children(eager)?.data;
        }
        // A join may make any number of batches from one. Both steps yield between them, so that it can be cancelled.
        Ok(match node.is::<HashJoinExec>().then(|| numbers.next()).flatten() {
            Some(number) => Transformed::yes(step(Step::Join(number), node)),
            None if is_join(&*node) => Transformed::yes(Arc::new(CooperativeExec::new(node)) as _),
            None => Transformed::no(node),
        })
    });
    Ok(wrapped?.data)
}

/// Their numbers, each after those of its build side and then of its probe side. A join that DataFusion plans by
/// itself shifts them, which costs only a further attempt.
fn hash_joins(plan: &LogicalPlan) -> Vec<u32> {
    let (mut inputs, join) = (plan.inputs(), PlannedJoin::of(plan));
    let join = join.filter(|it| it.method != JoinMethod::Merge);
    inputs.rotate_left(usize::from(join.is_some_and(|it| it.builds_right)));
    let own = join.filter(|it| it.method != JoinMethod::Loop).map(|it| it.number);
    inputs.into_iter().flat_map(hash_joins).chain(own).collect()
}

pub(crate) struct JoinPlanner;

#[async_trait]
impl ExtensionPlanner for JoinPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let (Some(planned), [left, right]) = (node.as_any().downcast_ref::<PlannedJoin>(), inputs) else {
            return Ok(None);
        };
        let PlannedJoin { join, builds_right, method, filter_keys, .. } = planned;
        let bind = |expr: &Expr, schema: &DFSchema| {
            create_physical_expr(expr, schema, session.execution_props(), context)
        };
        let schemas = [join.left.schema(), join.right.schema()];

        let mut sides = [left.clone(), right.clone()];
        let build = usize::from(*builds_right);
        if !filter_keys.is_empty() {
            let keys = filter_keys.iter().map(|(_, key)| bind(key, schemas[build])).collect::<Result<_>>()?;
            let collect = Collect { filters: filter_keys.iter().map(|(id, _)| *id).collect() };
            sides[build] = StepExec::plan(Arc::new(Step::Collect(collect)), keys, sides[build].clone());
            // Below the collector, a sort would keep the filter back until the join had read its last row.
            if *method == JoinMethod::Merge {
                sides[build] = StepExec::plan(Arc::new(Step::Opaque), Vec::new(), sides[build].clone());
            }
        }
        let [left, right] = sides;
        let on: Vec<_> = join
            .on
            .iter()
            .map(|(a, b)| Ok((bind(a, schemas[0])?, bind(b, schemas[1])?)))
            .collect::<Result<_>>()?;
        // A join that only tests for a match can go through any number of pairs without a batch to show for them.
        let only_tests =
            !matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full);
        let is_hashed = matches!(method, JoinMethod::Broadcast | JoinMethod::Shuffle);
        let always = (only_tests && is_hashed && !join.null_aware).then(|| lit(true));
        let filter = join.filter.clone().or(always).map(|condition| {
            let (columns, schema) = columns_for(&condition, schemas)?;
            let condition = bind(&interruptible().call(vec![condition]), &schema)?;
            Result::<_>::Ok(JoinFilter::new(condition, columns, schema.inner().clone()))
        });
        let (filter, kind) = (filter.transpose()?, join.join_type);

        Ok(Some(match method {
            JoinMethod::Merge => {
                let order = vec![SortOptions::default(); on.len()];
                Arc::new(SortMergeJoinExec::try_new(
                    left,
                    right,
                    on,
                    filter,
                    kind,
                    order,
                    join.null_equality,
                )?)
            }
            JoinMethod::Loop if kind == JoinType::Inner && filter.is_none() => {
                let exec = CrossJoinExec::new(left, right);
                if *builds_right { exec.swap_inputs()? } else { Arc::new(exec) }
            }
            JoinMethod::Loop => {
                let exec = NestedLoopJoinExec::try_new(left, right, filter, &kind, None)?;
                if *builds_right { exec.swap_inputs()? } else { Arc::new(exec) }
            }
            JoinMethod::Broadcast | JoinMethod::Shuffle => {
                let mode = if *method == JoinMethod::Broadcast {
                    PartitionMode::CollectLeft
                } else {
                    PartitionMode::Partitioned
                };
                let exec = HashJoinExec::try_new(
                    left,
                    right,
                    on,
                    filter,
                    &kind,
                    None,
                    mode,
                    join.null_equality,
                    join.null_aware,
                )?;
                if *builds_right { exec.swap_inputs(mode)? } else { Arc::new(exec) }
            }
        }))
    }
}

/// The columns of each side that `condition` uses, and their schema.
fn columns_for(condition: &Expr, schemas: [&DFSchemaRef; 2]) -> Result<(Vec<ColumnIndex>, DFSchema)> {
    let (mut columns, mut fields) = (Vec::new(), Vec::new());
    for (side, schema) in [JoinSide::Left, JoinSide::Right].into_iter().zip(schemas) {
        let used: BTreeSet<usize> =
            condition.column_refs().into_iter().filter_map(|it| schema.maybe_index_of_column(it)).collect();
        for index in used {
            let (table, field) = schema.qualified_field(index);
            columns.push(ColumnIndex { index, side });
            fields.push((table.cloned(), field.clone()));
        }
    }
    Ok((columns, DFSchema::new_with_metadata(fields, Default::default())?))
}
