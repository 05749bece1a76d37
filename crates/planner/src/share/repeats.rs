//! Finds parts of a plan that are equal but for the names of their columns.

use std::collections::HashMap;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, NullEquality, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use weir_delta::Snapshot;

use super::{Shared, Use, size_of_plan};
use crate::estimate::Estimator;
use crate::fit::row_bytes;
use crate::state::Ambition;
use crate::tables::DeltaTable;

/// Sharing loses the runtime filters of each use, and must leave no more than this fraction of the plan's cost.
const MAX_REMAINING: f64 = 0.9;
/// The rows of an aggregate are often far fewer than estimated, so those that seem too many are tried.
const OVERESTIMATE: f64 = 4.0;
/// Each costs an estimate of the whole plan.
const MAX_CANDIDATES: usize = 4;

/// All that decides the rows of a node.
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    kind: Kind,
    /// Their columns are numbered.
    expressions: Vec<Expr>,
    types: Vec<DataType>,
    /// The numbers of the inputs' shapes.
    inputs: Vec<usize>,
}

#[derive(PartialEq, Eq, Hash)]
enum Kind {
    Scan((*const Snapshot, SchemaRef), Option<Vec<usize>>),
    Join { kind: JoinType, nulls: NullEquality, null_aware: bool, keys: usize },
    Aggregate { keys: usize },
    Projection,
    Filter,
    Union,
    Window,
}

/// `nodes` are those of a plan, each before its inputs.
pub(super) fn find(
    nodes: &[&LogicalPlan],
    bytes: u64,
    ambition: Ambition,
    state: &SessionState,
) -> Result<Option<Shared>> {
    // Inputs come first from the end, and wait on the stack in their order.
    let (mut numbers, mut stack, mut places) = (HashMap::new(), Vec::new(), Vec::<Vec<usize>>::new());
    for (place, node) in nodes.iter().enumerate().rev() {
        let inputs: Option<Vec<usize>> =
            stack.split_off(stack.len() - node.inputs().len()).into_iter().rev().collect();
        let number = inputs.and_then(|inputs| match node {
            LogicalPlan::SubqueryAlias(_) => inputs.first().copied(),
            _ => {
                let number = *numbers.entry(Shape::of(node, inputs)?).or_insert(places.len());
                places.resize(numbers.len(), Vec::new());
                places[number].insert(0, place);
                Some(number)
            }
        });
        stack.push(number);
    }
    let does_work = |place: usize| {
        nodes[place].exists(|it| Ok(matches!(it, LogicalPlan::Aggregate(_) | LogicalPlan::Join(_))))
    };
    places.retain(|all| {
        all.len() > 1 && !nodes[all[0]].schema().fields().is_empty() && does_work(all[0]).unwrap_or(false)
    });
    if places.is_empty() {
        return Ok(None);
    }
    places.sort_by_cached_key(|all| std::cmp::Reverse(size_of_plan(nodes[all[0]])));
    let estimator = Estimator::new(nodes[0], state)?;
    let mut cost_apart = None;
    for places in places.into_iter().take(MAX_CANDIDATES) {
        let (rows, estimate) = (nodes[places[0]], estimator.subtree(nodes[places[0]]));
        let mut pays = || {
            let is_use = |node: &LogicalPlan| places.iter().any(|&place| std::ptr::eq(nodes[place], node));
            let together = estimate.cost
                + estimator.with_stored(nodes[0], &|node| is_use(node).then_some(&estimate)).cost;
            together <= MAX_REMAINING * *cost_apart.get_or_insert_with(|| estimator.subtree(nodes[0]).cost)
        };
        let fits = estimate.rows * row_bytes(rows.schema()) as f64 <= OVERESTIMATE * bytes as f64;
        if ambition.is_boundless() || ambition.is_large(estimate.cost) && fits && pays() {
            let columns = (0..rows.schema().fields().len()).collect_vec();
            let uses = places.into_iter().map(|place| Use { place, columns: columns.clone() }).collect();
            return Ok(Some(Shared { rows: rows.clone(), estimated_rows: estimate.rows, uses }));
        }
    }
    Ok(None)
}

impl Shape {
    /// `None` for a node that is not known to give the same rows each time.
    fn of(node: &LogicalPlan, inputs: Vec<usize>) -> Option<Self> {
        let below = node.inputs();
        let (kind, expressions) = match node {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                let kind = Kind::Scan(DeltaTable::of(scan)?.identity()?, scan.projection.clone());
                (kind, scan.filters.iter().map(|it| numbered(&unnormalize_col(it.clone()), &[])).collect())
            }
            LogicalPlan::Join(join) => {
                let (kind, nulls, null_aware) = (join.join_type, join.null_equality, join.null_aware);
                let keys = join
                    .on
                    .iter()
                    .flat_map(|(left, right)| [numbered(left, &below[..1]), numbered(right, &below[1..])]);
                let conditions = keys.chain(join.filter.iter().map(|it| numbered(it, &below)));
                (Kind::Join { kind, nulls, null_aware, keys: join.on.len() }, conditions.collect())
            }
            _ => {
                let kind = match node {
                    LogicalPlan::Aggregate(it) => Kind::Aggregate { keys: it.group_expr.len() },
                    LogicalPlan::Projection(_) => Kind::Projection,
                    LogicalPlan::Filter(_) => Kind::Filter,
                    LogicalPlan::Union(_) => Kind::Union,
                    LogicalPlan::Window(_) => Kind::Window,
                    _ => return None,
                };
                (kind, node.expressions().iter().map(|it| numbered(it, &below)).collect::<Option<_>>())
            }
        };
        let types = node.schema().fields().iter().map(|it| it.data_type().clone()).collect();
        Some(Self { kind, expressions: expressions?, types, inputs })
    }
}

/// `expr` without aliases, and with each column named by its place among `inputs`, if there are any.
fn numbered(expr: &Expr, inputs: &[&LogicalPlan]) -> Option<Expr> {
    let mut is_known = !expr.is_volatile();
    let numbered = expr.clone().transform_up(|part| {
        Ok(match part {
            Expr::Alias(alias) => Transformed::yes(*alias.expr),
            Expr::Column(column) if !inputs.is_empty() => {
                let places = inputs.iter().map(|it| it.schema().maybe_index_of_column(&column)).collect_vec();
                is_known &= places.iter().flatten().count() == 1;
                Transformed::yes(Expr::Column(Column::from_name(format!("{places:?}"))))
            }
            Expr::ScalarSubquery(_)
            | Expr::Exists(_)
            | Expr::InSubquery(_)
            | Expr::OuterReferenceColumn(..) => {
                is_known = false;
                Transformed::no(part)
            }
            _ => Transformed::no(part),
        })
    });
    numbered.ok().filter(|_| is_known).map(|it| it.data)
}
