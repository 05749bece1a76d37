//! Keeps DataFusion's physical optimizer from conclusions that do not hold.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use weir_worker::{Step, StepExec};

use crate::join::is_join;

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// One of DataFusion's rules, and how to run it.
#[derive(Debug)]
struct Patched(Rule, fn(&Rule, Plan, &ConfigOptions) -> Result<Plan>);

pub(crate) fn physical_rules() -> Vec<Rule> {
    let patched = |rule: Rule| match rule.name() {
        name if name == AggregateStatistics::new().name() => Arc::new(Patched(rule, only_for_plain_totals)),
        name if name == EnsureRequirements::new().name() => Arc::new(Patched(rule, without_constants)),
        name if name == ProjectionPushdown::new().name() => Arc::new(Patched(rule, with_plain_filters)),
        name if name == SanityCheckPlan::new().name() => Arc::new(Patched(rule, without_stale_limits)),
        _ => rule,
    };
    // This rule takes a column above a join for any of that name below it. The logical one has moved what can move.
    let is_sound = |rule: &Rule| !rule.name().starts_with(FilterPushdown::new().name());
    PhysicalOptimizer::new().rules.into_iter().filter(is_sound).map(patched).collect()
}

impl PhysicalOptimizerRule for Patched {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        self.1(&self.0, plan, options)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

/// The rule would give an aggregate with a `FILTER` the value of the next one below it, and would count a
/// constant null as one distinct value.
fn only_for_plain_totals(rule: &Rule, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let is_unusual = |it: &AggregateExec| {
        let has_distinct = it.aggr_expr().iter().any(|call| call.is_distinct());
        it.group_expr().is_empty() && (has_distinct || it.filter_expr().iter().any(Option::is_some))
    };
    if plan.exists(|node| Ok(node.downcast_ref().is_some_and(is_unusual)))? {
        Ok(plan)
    } else {
        rule.optimize(plan, options)
    }
}

/// The rule swaps a projection with a filter as if the filter chose no columns of its own, so that the
/// condition may come to test another column.
fn with_plain_filters(rule: &Rule, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let plain = plan.transform_up(|node| {
        let Some(filter) = node.downcast_ref::<FilterExec>() else { return Ok(Transformed::no(node)) };
        let Some(chosen) = filter.projection() else { return Ok(Transformed::no(node)) };
        let schema = filter.input().schema();
        let columns = chosen.iter().map(|&index| {
            let name = schema.field(index).name();
            (Arc::new(Column::new(name, index)) as _, name.clone())
        });
        let plain = FilterExecBuilder::new(Arc::clone(filter.predicate()), Arc::clone(filter.input()))
            .with_default_selectivity(filter.default_selectivity())
            .with_batch_size(filter.batch_size())
            .with_fetch(filter.fetch());
        Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(columns, Arc::new(plain.build()?))?) as Plan))
    });
    rule.optimize(plain?.data, options)
}

/// A `DISTINCT` that was told to stop early, and whose input has since turned out to be in order, cannot run.
fn without_stale_limits(rule: &Rule, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let is_stale = |it: &&AggregateExec| {
        it.limit_options().is_some_and(|limit| limit.descending.is_none())
            && it.aggr_expr().is_empty()
            && !it.is_unordered_unfiltered_group_by_distinct()
    };
    let runnable = plan.transform_up(|node| {
        Ok(match node.downcast_ref().filter(is_stale) {
            Some(distinct) => Transformed::yes(Arc::new(distinct.with_new_limit_options(None)) as Plan),
            None => Transformed::no(node),
        })
    });
    rule.optimize(runnable?.data, options)
}

/// The rule neither sorts nor shuffles by a constant. But it takes a column for one even after an outer join
/// or a grouping set has padded it with nulls, and it loses track of what it left out at any join or union.
/// It also takes the rows of a join to be in the order of one input and then of the other (apache/datafusion#25052).
fn without_constants(rule: &Rule, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let hidden = with_sorts_kept_above(plan)?.transform_up(|node| {
        if node
            .downcast_ref::<AggregateExec>()
            .is_some_and(|it| it.group_expr().has_grouping_set() && *it.mode() == AggregateMode::Partial)
        {
            return Ok(Transformed::yes(opaque(node)));
        }
        let is_window = node.is::<BoundedWindowAggExec>() || node.is::<WindowAggExec>();
        if is_window || node.is::<SortExec>() {
            return node.map_children(|input| {
                let has_constants = is_window && !input.equivalence_properties().constants().is_empty();
                Ok(if has_constants || has_fleeting_equalities(&input)? {
                    Transformed::yes(opaque(input))
                } else {
                    Transformed::no(input)
                })
            });
        }
        let is_union = node.is::<UnionExec>();
        if !is_union && !is_join(&*node) {
            return Ok(Transformed::no(node));
        }
        node.map_children(|input| {
            let known = input.equivalence_properties();
            let only_columns =
                known.eq_group().iter().all(|equal| !is_union && equal.iter().all(|it| it.is::<Column>()));
            Ok(if only_columns && known.constants().is_empty() && (is_union || !may_be_sorted(&input)?) {
                Transformed::no(input)
            } else {
                Transformed::yes(opaque(input))
            })
        })
    });
    rule.optimize(hidden?.data, options)
}

/// A sort that the rule pushes below an `OFFSET` keeps too few rows (apache/datafusion#24958). One below an
/// outer join is undone on a worker, where the join does not know of the order and puts unmatched rows last.
fn with_sorts_kept_above(plan: Plan) -> Result<Plan> {
    let hide = |node: Plan| {
        let is_outer =
            node.downcast_ref::<HashJoinExec>().is_some_and(|it| *it.join_type() == JoinType::Right);
        Ok(match is_outer || node.downcast_ref::<GlobalLimitExec>().is_some_and(|it| it.skip() > 0) {
            true => Transformed::yes(opaque(node)),
            false => Transformed::no(node),
        })
    };
    let hidden = plan.transform_down(|node| {
        if !node.is::<SortExec>() && node.required_input_ordering().iter().all(Option::is_none) {
            return Ok(Transformed::no(node));
        }
        Ok(Transformed::new(node.transform_up(hide)?.data, true, TreeNodeRecursion::Jump))
    });
    Ok(hidden?.data)
}

/// Whether a step of `plan` knows a column to equal a computed value, such as the cast of another, or a column
/// that is in order. The rule would drop that column from an order in one place, and ask for it in the next.
fn has_fleeting_equalities(plan: &Plan) -> Result<bool> {
    let is_sorted = may_be_sorted(plan)?;
    plan.exists(|node| {
        let mut members = node.equivalence_properties().eq_group().iter().flat_map(|equal| equal.iter());
        Ok(members.any(|it| is_sorted || !it.is::<Column>() && !it.is::<Literal>()))
    })
}

/// Whether `plan` has an order, or may get one from a sort that the rule has yet to add.
fn may_be_sorted(plan: &Plan) -> Result<bool> {
    plan.exists(|node| {
        Ok(node.output_ordering().is_some() || node.required_input_ordering().iter().any(Option::is_some))
    })
}

fn opaque(input: Plan) -> Plan {
    StepExec::plan(Arc::new(Step::Opaque), Vec::new(), input)
}
