//! A tree of inner joins as a graph, and a plan for any order of it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::{conjunction, find_valid_equijoin_key_pair, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator};
use itertools::Itertools;

use crate::estimate::{Estimate, Estimator};

/// A set of relations, one bit each. Larger trees keep their written order.
pub(super) type RelationSet = u64;

/// Relations and the conditions between them, in no order.
pub(super) struct JoinGraph<'a> {
    pub(super) relations: Vec<&'a LogicalPlan>,
    /// The columns of all the relations.
    pub(super) schema: DFSchema,
    /// Equivalence classes: expressions that must all be equal, each with its one relation.
    pub(super) classes: Vec<Vec<(usize, Expr)>>,
    /// The other conditions, each with the relations that it needs.
    pub(super) conditions: Vec<(RelationSet, Expr)>,
}

#[derive(Debug)]
pub(super) enum JoinTree {
    Relation(usize),
    Join(Arc<(RelationSet, JoinTree)>, Arc<(RelationSet, JoinTree)>),
}

impl<'a> JoinGraph<'a> {
    /// Unless `plan` joins fewer than the `least` relations.
    pub(super) fn of(plan: &'a LogicalPlan, least: usize) -> Option<Self> {
        let (mut relations, mut conditions) = (Vec::new(), Vec::new());
        flatten(plan, &mut relations, &mut conditions);
        (least..=RelationSet::BITS as usize).contains(&relations.len()).then_some(())?;
        // Fails if two relations have a column of one name, which only a projection kept apart.
        let schema = relations.iter().try_fold(DFSchema::empty(), |all, it| all.join(it.schema())).ok()?;
        let owners: HashMap<Column, usize> = relations
            .iter()
            .enumerate()
            .flat_map(|(at, it)| it.schema().columns().into_iter().map(move |column| (column, at)))
            .collect();
        let needs = |expr: &Expr| {
            expr.column_refs()
                .into_iter()
                .try_fold(0, |set: RelationSet, it| Some(set | 1 << owners.get(it)?))
        };

        let mut graph = Self { relations, schema, classes: Vec::new(), conditions: Vec::new() };
        for (condition, is_key) in conditions {
            match &condition {
                Expr::BinaryExpr(BinaryExpr { left, right, .. })
                    if is_key
                        && [left, right]
                            .iter()
                            .all(|it| needs(it).is_some_and(RelationSet::is_power_of_two)) =>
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
    fn conditions_at(&self, left: RelationSet, right: RelationSet) -> impl Iterator<Item = &Expr> {
        // A condition on one relation or none waits for the first join that could evaluate it.
        let is_done = |needs: RelationSet, side: RelationSet| needs & !side == 0 && !side.is_power_of_two();
        let is_due = move |needs: RelationSet| {
            needs & !(left | right) == 0 && !is_done(needs, left) && !is_done(needs, right)
        };
        self.conditions.iter().filter(move |(needs, _)| is_due(*needs)).map(|(_, condition)| condition)
    }

    pub(super) fn build(
        &self,
        (_, tree): &(RelationSet, JoinTree),
        relations: &[(LogicalPlan, Estimate)],
        estimator: &Estimator,
    ) -> Result<(LogicalPlan, Estimate)> {
        let (left, right) = match tree {
            JoinTree::Relation(at) => return Ok(relations[*at].clone()),
            JoinTree::Join(left, right) => (left, right),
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
        for condition in self.conditions_at(left.0, right.0) {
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

fn reorderable_join(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) => {
            let is_plain =
                join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNothing;
            (is_plain && !plan.expressions().iter().any(Expr::is_volatile)).then_some(join)
        }
        LogicalPlan::Projection(it) if it.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) => {
            reorderable_join(&it.input)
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
    let Some(join) = reorderable_join(plan) else { return relations.push(plan) };
    conditions.extend(join.on.iter().map(|(left, right)| (left.clone().eq(right.clone()), true)));
    conditions.extend(join.filter.iter().flat_map(split_conjunction).map(|it| (it.clone(), false)));
    flatten(&join.left, relations, conditions);
    flatten(&join.right, relations, conditions);
}
