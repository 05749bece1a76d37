//! Reorders each tree of inner joins by its estimated cost, and moves the semi and anti joins above it to their
//! relations where that is cheaper.

mod graph;
mod search;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result, internal_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection};
use itertools::Itertools;
use weir_spark_sql::columns_of;

use self::graph::JoinGraph;
use self::search::JoinEnumerator;
use crate::estimate::{Estimate, Estimator};

type Estimated = (LogicalPlan, Estimate);

pub(crate) fn order_joins(plan: LogicalPlan, state: &SessionState) -> Result<Transformed<LogicalPlan>> {
    if !plan.exists(|node| Ok(Tree::of(node).is_some()))? {
        return Ok(Transformed::no(plan));
    }
    let estimator = Estimator::new(&plan, state)?;
    Ok(Transformed::yes(order(plan, &estimator)?.0))
}

/// Inner joins, and the joins above them that only keep or drop their rows, the lowest first.
struct Tree<'a> {
    graph: JoinGraph<'a>,
    tests: Vec<&'a Join>,
}

impl<'a> Tree<'a> {
    fn of(plan: &'a LogicalPlan) -> Option<Self> {
        matches!(plan, LogicalPlan::Join(_)).then_some(())?;
        let (mut below, mut tests) = (plan, Vec::new());
        while let Some(test) = as_test(below) {
            tests.insert(0, test);
            below = &test.left;
        }
        let graph = JoinGraph::of(below, if tests.is_empty() { 3 } else { 2 })?;
        // Columns that a projection had dropped come to lie beside those of each test.
        tests
            .iter()
            .all(|test| graph.schema.join(test.right.schema()).is_ok())
            .then_some(Self { graph, tests })
    }
}

/// The semi or anti join at `plan`, or below a choice of its columns.
fn as_test(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti) => {
            (!plan.expressions().iter().any(Expr::is_volatile)).then_some(join)
        }
        LogicalPlan::Projection(it) if it.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) => {
            as_test(&it.input)
        }
        _ => None,
    }
}

fn order(plan: LogicalPlan, estimator: &Estimator) -> Result<Estimated> {
    let Some(Tree { graph, tests }) = Tree::of(&plan) else {
        let mut inputs = Vec::new();
        let plan = plan.map_children(|input| {
            let (input, estimate) = order(input, estimator)?;
            inputs.push(estimate);
            Ok(Transformed::yes(input))
        })?;
        let estimate = estimator.node(&plan.data, &inputs);
        return Ok((plan.data, estimate));
    };
    let mut relations: Vec<_> =
        graph.relations.iter().map(|&it| order(it.clone(), estimator)).try_collect()?;
    let (mut joined, mut above) = (cheapest(&graph, &relations, estimator)?, Vec::new());
    for test in tests {
        let right = order(LogicalPlan::clone(&test.right), estimator)?;
        if let Some(at) = only_relation(test, &graph) {
            let mut changed = relations.clone();
            changed[at] = tested(&relations[at], test, &right, estimator)?;
            let early = cheapest(&graph, &changed, estimator)?;
            if early.1.cost < tested(&joined, test, &right, estimator)?.1.cost {
                (relations, joined) = (changed, early);
                continue;
            }
        }
        above.push((test, right));
    }
    let (joined, estimate) =
        above.iter().try_fold(joined, |left, (test, right)| tested(&left, test, right, estimator))?;
    let restored = LogicalPlan::Projection(Projection::try_new(columns_of(&plan), Arc::new(joined))?);
    let estimate = estimator.node(&restored, &[estimate]);
    Ok((restored, estimate))
}

fn cheapest(graph: &JoinGraph, relations: &[Estimated], estimator: &Estimator) -> Result<Estimated> {
    let search = JoinEnumerator::new(graph, relations);
    match search.exhaustive().or_else(|| search.greedy()) {
        Some(best) => graph.build(&best.tree, relations, estimator),
        None => internal_err!("a join without inputs"),
    }
}

/// The relation that has all the columns that `test` looks at. Below the inner joins it meets rows that they would
/// have dropped, so it must not fail on any.
fn only_relation(test: &Join, graph: &JoinGraph) -> Option<usize> {
    let schema = graph.schema.join(test.right.schema()).ok()?;
    let used = test.on.iter().map(|(left, _)| left).chain(&test.filter);
    used.clone().all(|it| crate::harmless::cannot_fail(it, &schema)).then_some(())?;
    let owner = |column| graph.relations.iter().position(|it| it.schema().has_column(column));
    used.flat_map(Expr::column_refs).filter_map(owner).all_equal_value().ok()
}

fn tested(left: &Estimated, test: &Join, right: &Estimated, estimator: &Estimator) -> Result<Estimated> {
    let join = LogicalPlan::Join(Join::try_new(
        Arc::new(left.0.clone()),
        Arc::new(right.0.clone()),
        test.on.clone(),
        test.filter.clone(),
        test.join_type,
        test.join_constraint,
        test.null_equality,
        test.null_aware,
    )?);
    let estimate = estimator.node(&join, &[left.1.clone(), right.1.clone()]);
    Ok((join, estimate))
}
