//! Two logical nodes of Weir's own. Both are gone before a plan runs.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{self, AtomicU64};

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, DFSchemaRef, FunctionalDependencies, Result, internal_err};
use datafusion_expr::{Expr, Extension, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore};

use crate::plans::columns_of;

/// Passes rows through, and says nothing of which columns are unique. DataFusion takes a key to be unique even
/// after an unnest has repeated its rows (apache/datafusion#23626), or a join below a grouping by that key and
/// others. It then drops a `DISTINCT`, or a key of a sort or of a grouping.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct NoKeys {
    input: LogicalPlan,
    schema: DFSchemaRef,
}

impl NoKeys {
    fn new(input: LogicalPlan) -> Result<Self> {
        let schema =
            DFSchema::clone(input.schema()).with_functional_dependencies(FunctionalDependencies::empty())?;
        Ok(Self { input, schema: Arc::new(schema) })
    }

    /// `input`, under this node if it has keys or may get some from the optimizer.
    pub fn over(input: LogicalPlan) -> Result<LogicalPlan> {
        if Self::of(&input).is_some() || !may_have_keys(&input)? {
            return Ok(input);
        }
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(Self::new(input)?) }))
    }

    /// Whether a grouping of `input` needs this node.
    pub(crate) fn may_be_repeated_in(input: &LogicalPlan) -> Result<bool> {
        let is_join = |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::Join(_)));
        Ok(Self::of(input).is_none() && input.exists(is_join)? && may_have_keys(input)?)
    }

    /// `plan` without the topmost of these nodes.
    pub(crate) fn remove_first(plan: LogicalPlan) -> Result<LogicalPlan> {
        let removed = plan.transform_down(|node| {
            Ok(Self::of(&node)
                .map(|it| Transformed::complete(it.input.clone()))
                .unwrap_or(Transformed::no(node)))
        });
        Ok(removed?.data)
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(it) = plan { it.node.as_any().downcast_ref() } else { None }
    }

    /// For a plan that the logical optimizer is done with.
    pub fn remove_from(plan: LogicalPlan) -> Result<LogicalPlan> {
        let removed = plan.transform_up_with_subqueries(|node| {
            Ok(Self::of(&node).map(|it| Transformed::yes(it.input.clone())).unwrap_or(Transformed::no(node)))
        });
        Ok(removed?.data)
    }
}

fn may_have_keys(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|it| {
        Ok(matches!(it, LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_) | LogicalPlan::Window(_)))
    })
}

impl PartialOrd for NoKeys {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.input.partial_cmp(&other.input).filter(|it| it.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for NoKeys {
    fn name(&self) -> &str {
        "NoKeys"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        HashSet::new()
    }

    fn necessary_children_exprs(&self, output: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output.into()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("NoKeys")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        inputs.pop().map_or_else(|| internal_err!("NoKeys lost its input"), Self::new)
    }
}

/// Rows that are not deterministic, and that a query reads more than once. Whoever runs the query computes
/// them first, and puts them in place of each node with this `id`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Once {
    pub id: u64,
    pub rows: LogicalPlan,
    /// After the analyzer the node is a leaf, or the optimizer would push each reader's filters into `rows`.
    is_sealed: bool,
    schema: DFSchemaRef,
}

impl Once {
    pub(crate) fn over(rows: LogicalPlan) -> Result<LogicalPlan> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let node = Self::new(SERIAL.fetch_add(1, atomic::Ordering::Relaxed), rows)?;
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(node) }))
    }

    fn new(id: u64, rows: LogicalPlan) -> Result<Self> {
        let fields = rows
            .schema()
            .iter()
            .map(|(table, it)| (table.cloned(), Arc::new(it.as_ref().clone().with_nullable(true))));
        let schema = Arc::new(DFSchema::new_with_metadata(fields.collect(), Default::default())?);
        Ok(Self { id, rows, is_sealed: false, schema })
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(it) = plan { it.node.as_any().downcast_ref() } else { None }
    }

    /// One node for each id in an analyzed plan.
    pub fn all_in(plan: &LogicalPlan) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        plan.apply_with_subqueries(|node| {
            all.extend(Self::of(node).filter(|new| all.iter().all(|it| it.id != new.id)).cloned());
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(all)
    }

    /// `plan` with other `rows` in place of each node. Their columns are matched by position.
    pub fn replace_in(
        plan: &LogicalPlan,
        rows: impl Fn(&Self) -> Result<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        let replaced = plan.clone().transform_up_with_subqueries(|node| {
            let Some(once) = Self::of(&node) else { return Ok(Transformed::no(node)) };
            let rows = rows(once)?;
            let columns = columns_of(&rows)
                .into_iter()
                .zip(once.schema.columns())
                .map(|(it, own)| it.alias_qualified(own.relation, own.name));
            LogicalPlanBuilder::from(rows).project(columns)?.build().map(Transformed::yes)
        });
        Ok(replaced?.data)
    }

    pub(crate) fn sealed(&self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self { is_sealed: true, ..self.clone() }) })
    }
}

impl PartialOrd for Once {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.id.cmp(&other.id)).filter(|it| it.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for Once {
    fn name(&self) -> &str {
        "Once"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        if self.is_sealed { Vec::new() } else { vec![&self.rows] }
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Once")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        inputs.pop().map_or_else(|| Ok(self.clone()), |rows| Self::new(self.id, rows))
    }
}
