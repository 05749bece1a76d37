//! Reorders each tree of inner joins by its estimated work.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{conjunction, find_valid_equijoin_key_pair, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, Projection};
use itertools::Itertools;

use super::estimate::{Estimate, Estimator, Spread, meet};
use super::selectivity::narrow;

/// Up to this many relations, every order without a cross join is tried. Beyond, the search is greedy.
const EXHAUSTIVE: usize = 10;

/// A set of relations, one bit each. Larger trees keep their written order.
type Set = u64;

pub(super) fn order_joins(plan: LogicalPlan, state: &SessionState) -> Result<Transformed<LogicalPlan>> {
    if !plan.exists(|node| Ok(Graph::of(node).is_some()))? {
        return Ok(Transformed::no(plan));
    }
    let estimator = Estimator::new(&plan, state)?;
    Ok(Transformed::yes(order(plan, &estimator)?.0))
}

fn order(plan: LogicalPlan, estimator: &Estimator) -> Result<(LogicalPlan, Estimate)> {
    let Some(graph) = Graph::of(&plan) else {
        let mut inputs = Vec::new();
        let plan = plan.map_children(|input| {
            let (input, estimate) = order(input, estimator)?;
            inputs.push(estimate);
            Ok(Transformed::yes(input))
        })?;
        let estimate = estimator.node(&plan.data, &inputs);
        return Ok((plan.data, estimate));
    };
    let relations: Vec<_> = graph.relations.iter().map(|&it| order(it.clone(), estimator)).try_collect()?;
    let search = Search::new(&graph, &relations);
    let best = search.exhaustive().or_else(|| search.greedy());
    let Some(best) = best else { return datafusion::common::internal_err!("a join without inputs") };
    let (joined, estimate) = graph.build(&best.tree, &relations, estimator)?;
    let columns = crate::sql::columns_of(&plan);
    let restored = LogicalPlan::Projection(Projection::try_new(columns, Arc::new(joined))?);
    let estimate = estimator.node(&restored, &[estimate]);
    Ok((restored, estimate))
}

/// Relations and the conditions between them, in no order.
struct Graph<'a> {
    relations: Vec<&'a LogicalPlan>,
    /// The columns of all the relations.
    schema: DFSchema,
    /// Expressions that must all be equal, each with its one relation.
    classes: Vec<Vec<(usize, Expr)>>,
    /// The other conditions, each with the relations that it needs.
    conditions: Vec<(Set, Expr)>,
}

#[derive(Debug)]
enum Tree {
    Relation(usize),
    Join(Arc<(Set, Tree)>, Arc<(Set, Tree)>),
}

impl<'a> Graph<'a> {
    fn of(plan: &'a LogicalPlan) -> Option<Self> {
        matches!(plan, LogicalPlan::Join(_)).then_some(())?;
        let (mut relations, mut conditions) = (Vec::new(), Vec::new());
        flatten(plan, &mut relations, &mut conditions);
        (3..=Set::BITS as usize).contains(&relations.len()).then_some(())?;
        // Fails if two relations have a column of one name, which only a projection kept apart.
        let schema = relations.iter().try_fold(DFSchema::empty(), |all, it| all.join(it.schema())).ok()?;
        let owners: HashMap<Column, usize> = relations
            .iter()
            .enumerate()
            .flat_map(|(at, it)| it.schema().columns().into_iter().map(move |column| (column, at)))
            .collect();
        let needs = |expr: &Expr| {
            expr.column_refs().into_iter().try_fold(0, |set: Set, it| Some(set | 1 << owners.get(it)?))
        };

        let mut graph = Self { relations, schema, classes: Vec::new(), conditions: Vec::new() };
        for (condition, is_key) in conditions {
            match &condition {
                Expr::BinaryExpr(BinaryExpr { left, right, .. })
                    if is_key
                        && [left, right].iter().all(|it| needs(it).is_some_and(Set::is_power_of_two)) =>
                {
                    let member = |expr: &Expr| Some((needs(expr)?.trailing_zeros() as usize, expr.clone()));
                    graph.equate([member(left)?, member(right)?]);
                }
                _ => graph.conditions.push((needs(&condition)?, condition)),
            }
        }
        Some(graph)
    }

    fn equate(&mut self, pair: [(usize, Expr); 2]) {
        let joined = self
            .classes
            .extract_if(.., |class| pair.iter().any(|member| class.contains(member)))
            .flatten()
            .collect_vec();
        self.classes.push(joined.into_iter().chain(pair).unique().collect());
    }

    /// The conditions that first apply where `left` and `right` are joined.
    fn due(&self, left: Set, right: Set) -> impl Iterator<Item = &Expr> {
        // A condition on one relation or none waits for the first join that could test it.
        let is_done = |needs: Set, side: Set| needs & !side == 0 && !side.is_power_of_two();
        let is_due =
            move |needs: Set| needs & !(left | right) == 0 && !is_done(needs, left) && !is_done(needs, right);
        self.conditions.iter().filter(move |(needs, _)| is_due(*needs)).map(|(_, condition)| condition)
    }

    fn build(
        &self,
        (_, tree): &(Set, Tree),
        relations: &[(LogicalPlan, Estimate)],
        estimator: &Estimator,
    ) -> Result<(LogicalPlan, Estimate)> {
        let (left, right) = match tree {
            Tree::Relation(at) => return Ok(relations[*at].clone()),
            Tree::Join(left, right) => (left, right),
        };
        let (left_plan, left_estimate) = self.build(left, relations, estimator)?;
        let (right_plan, right_estimate) = self.build(right, relations, estimator)?;
        let (mut on, mut others) = (Vec::new(), Vec::new());
        for class in &self.classes {
            // Members on one side are already equal, unless they all belong to one relation.
            let [lefts, rights] = [left.0, right.0].map(|side| {
                let members = class.iter().filter(|(at, _)| side >> at & 1 == 1).collect_vec();
                let needed = if members.iter().map(|(at, _)| at).all_equal() { members.len() } else { 1 };
                members.into_iter().take(needed).map(|(_, expr)| expr.clone()).collect_vec()
            });
            if let (Some(first_left), Some((first_right, other_rights))) =
                (lefts.first(), rights.split_first())
            {
                on.extend(lefts.iter().map(|it| (it.clone(), first_right.clone())));
                on.extend(other_rights.iter().map(|it| (first_left.clone(), it.clone())));
            }
        }
        for condition in self.due(left.0, right.0) {
            let pair = match condition {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
                    find_valid_equijoin_key_pair(left, right, left_plan.schema(), right_plan.schema())?
                }
                _ => None,
            };
            match pair {
                Some(pair) => on.push(pair),
                None => others.push(condition.clone()),
            }
        }
        let join = LogicalPlan::Join(Join::try_new(
            Arc::new(left_plan),
            Arc::new(right_plan),
            on,
            conjunction(others),
            JoinType::Inner,
            JoinConstraint::On,
            NullEquality::NullEqualsNothing,
            false,
        )?);
        let estimate = estimator.node(&join, &[left_estimate, right_estimate]);
        Ok((join, estimate))
    }
}

fn movable(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) => {
            let is_plain =
                join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNothing;
            (is_plain && !plan.expressions().iter().any(Expr::is_volatile)).then_some(join)
        }
        LogicalPlan::Projection(it) if it.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) => {
            movable(&it.input)
        }
        _ => None,
    }
}

/// Gathers the relations and the conditions, each with whether it was a join key.
fn flatten<'a>(
    plan: &'a LogicalPlan,
    relations: &mut Vec<&'a LogicalPlan>,
    conditions: &mut Vec<(Expr, bool)>,
) {
    let Some(join) = movable(plan) else { return relations.push(plan) };
    conditions.extend(join.on.iter().map(|(left, right)| (left.clone().eq(right.clone()), true)));
    conditions.extend(join.filter.iter().flat_map(split_conjunction).map(|it| (it.clone(), false)));
    flatten(&join.left, relations, conditions);
    flatten(&join.right, relations, conditions);
}

/// A way to join a set of relations. The columns of its estimate are the graph's classes.
#[derive(Clone)]
struct Candidate {
    tree: Arc<(Set, Tree)>,
    estimate: Estimate,
}

struct Search {
    singles: Vec<Candidate>,
    /// The relations of each class.
    classes: Vec<Set>,
    /// The relations of each other condition, and the share of rows that it keeps.
    conditions: Vec<(Set, f64)>,
}

impl Search {
    fn new(graph: &Graph, relations: &[(LogicalPlan, Estimate)]) -> Self {
        let single = |(at, (plan, estimate)): (usize, &(LogicalPlan, Estimate))| {
            let spread = |class: &Vec<(usize, Expr)>| match class.iter().find(|member| member.0 == at) {
                Some((_, expr)) => estimate.key(expr, plan.schema()),
                None => Spread::unknown(1.0),
            };
            let columns = graph.classes.iter().map(spread).collect();
            Candidate {
                tree: Arc::new((1 << at, Tree::Relation(at))),
                estimate: Estimate { columns, ..estimate.clone() },
            }
        };
        let columns =
            relations.iter().flat_map(|(_, estimate)| estimate.columns.iter().copied()).collect_vec();
        let share = |condition| narrow([condition], &graph.schema, &mut columns.clone());
        Self {
            singles: relations.iter().enumerate().map(single).collect(),
            classes: graph
                .classes
                .iter()
                .map(|class| class.iter().fold(0, |set, (at, _)| set | 1 << at))
                .collect(),
            conditions: graph
                .conditions
                .iter()
                .map(|(needs, condition)| (*needs, share(condition)))
                .collect(),
        }
    }

    fn are_linked(&self, a: Set, b: Set) -> bool {
        self.classes.iter().any(|class| class & a != 0 && class & b != 0)
    }

    fn exhaustive(&self) -> Option<Candidate> {
        (self.singles.len() <= EXHAUSTIVE).then_some(())?;
        let mut best: Vec<Option<Candidate>> = vec![None; 1 << self.singles.len()];
        self.singles.iter().for_each(|single| best[single.tree.0 as usize] = Some(single.clone()));
        for set in 1..best.len() {
            let parts = std::iter::successors(Some((set - 1) & set), |part| Some(part.checked_sub(1)? & set));
            let joins = parts.take_while(|&part| part > set ^ part).filter_map(|part| {
                let (a, b) = best[part].as_ref().zip(best[set ^ part].as_ref())?;
                self.are_linked(a.tree.0, b.tree.0).then(|| self.join(a, b))
            });
            if let Some(cheapest) = joins.min_by(|a, b| a.estimate.work.total_cmp(&b.estimate.work)) {
                best[set] = Some(cheapest);
            }
        }
        best.pop().flatten()
    }

    /// Joins, again and again, the two linked parts that give the fewest rows.
    fn greedy(&self) -> Option<Candidate> {
        let mut parts = self.singles.clone();
        while parts.len() > 1 {
            let pairs = || parts.iter().tuple_combinations::<(_, _)>();
            let is_linked = |(a, b): &(&Candidate, &Candidate)| self.are_linked(a.tree.0, b.tree.0);
            let has_links = pairs().any(|pair| is_linked(&pair));
            let joins = pairs().filter(|pair| !has_links || is_linked(pair)).map(|(a, b)| self.join(a, b));
            let next = joins.min_by(|a, b| a.estimate.rows.total_cmp(&b.estimate.rows))?;
            parts.retain(|part| part.tree.0 & next.tree.0 == 0);
            parts.push(next);
        }
        parts.pop()
    }

    /// The cheaper of the two ways round.
    fn join(&self, a: &Candidate, b: &Candidate) -> Candidate {
        let ways = [(a, b), (b, a)].map(|(build, probe)| {
            let shared =
                self.classes.iter().positions(|class| class & build.tree.0 != 0 && class & probe.tree.0 != 0);
            let keys =
                shared.map(|at| (build.estimate.columns[at], probe.estimate.columns[at])).collect_vec();
            (meet(&build.estimate, &probe.estimate, &keys, true), build, probe)
        });
        let [straight, swapped] = ways;
        let (meeting, build, probe) = if straight.0.work <= swapped.0.work { straight } else { swapped };
        let set = a.tree.0 | b.tree.0;
        let is_due = |needs: Set| needs & !set == 0 && needs & a.tree.0 != 0 && needs & b.tree.0 != 0;
        let share: f64 =
            self.conditions.iter().filter(|(needs, _)| is_due(*needs)).map(|(_, share)| share).product();

        let spread = |(at, class): (usize, &Set)| {
            let (ours, theirs) = (build.estimate.columns[at], probe.estimate.columns[at]);
            let (spread, reach) = match (class & build.tree.0 != 0, class & probe.tree.0 != 0) {
                (true, true) => {
                    let domain = ours.domain.min(theirs.domain);
                    (
                        Spread { distinct: ours.distinct.min(theirs.distinct), domain, ..ours },
                        ours.reach + theirs.reach,
                    )
                }
                (true, false) => (ours, ours.reach),
                (false, _) => (theirs, theirs.reach),
            };
            let share = (reach / (build.estimate.work + probe.estimate.work)).clamp(0.5, 1.0);
            Spread { reach: if reach > 0.0 { meeting.work * share } else { 0.0 }, ..spread }
        };
        let estimate = Estimate {
            rows: meeting.pairs * share,
            base_rows: a.estimate.base_rows.max(b.estimate.base_rows),
            work: meeting.work,
            columns: self.classes.iter().enumerate().map(spread).collect(),
        };
        Candidate {
            tree: Arc::new((set, Tree::Join(build.tree.clone(), probe.tree.clone()))),
            estimate: estimate.settled(),
        }
    }
}
