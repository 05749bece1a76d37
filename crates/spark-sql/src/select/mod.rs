//! Resolves the names of each `SELECT` as Spark does, once its `FROM` has been planned.
//!
//! DataFusion lets an extension plan only a relation. So [`mark`] makes every `SELECT` a relation, and [`Selects`]
//! takes it from there: it plans the `FROM`, rewrites the clauses with the columns in hand, and gives the rest
//! back to DataFusion.

mod from;
mod generators;
mod grouping;
mod interval_units;
mod items;
mod letter_case;
mod names;
mod pivot;
mod twins;

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion_common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion_common::{
    DFSchema, Result, TableReference, internal_datafusion_err, internal_err, not_impl_err,
};
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{self as logical, ExprSchemable, LogicalPlan};
use datafusion_sql::sqlparser::ast::*;
use parking_lot::Mutex;
use weir_error::SERIAL_MARK;

use self::letter_case::ColumnNames;
use crate::nodes::{NoKeys, Once};
use crate::plans::has_own_expression;
use crate::relation::Relation;
use crate::spellings::Spellings;
use crate::syntax::{alias, derived, number, query_of, reference, select_all};

/// The aliases of relations that stand for something else: one `SELECT`, and a CTE that is read more than once.
const SELECT: &str = "__weir_select";
const REUSED: &str = "__weir_reused";

/// Turns each `SELECT` of `tree`, with its `ORDER BY` and `LIMIT`, into `SELECT * FROM (..) AS __weir_select`.
pub(crate) fn mark(tree: &mut impl VisitMut) {
    let ControlFlow::Continue(()) = tree.visit(&mut Marker);
}

pub(crate) fn mark_reused(cte: &mut Query) {
    let inner = std::mem::replace(cte, query_of(nothing()));
    *cte.body = SetExpr::Select(select_all(derived(inner, Some(alias(REUSED)))));
}

fn nothing() -> SetExpr {
    SetExpr::Values(Values { explicit_row: false, value_keyword: false, rows: Vec::new() })
}

struct Marker;

impl VisitorMut for Marker {
    type Break = Infallible;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let mut clauses = matches!(*query.body, SetExpr::Select(_))
            .then(|| (query.order_by.take(), query.limit_clause.take()));
        let mut bodies = vec![&mut *query.body];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => bodies.extend([&mut **left, &mut **right]),
                SetExpr::Select(_) => {
                    let (order_by, limit_clause) = clauses.take().unwrap_or_default();
                    let inner =
                        Query { order_by, limit_clause, ..query_of(std::mem::replace(body, nothing())) };
                    *body = SetExpr::Select(select_all(derived(inner, Some(alias(SELECT)))));
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }
}

/// `plan` without the projections that [`mark`] has cost, which would hide the shape of a subquery.
pub(crate) fn unmarked(plan: LogicalPlan) -> Result<LogicalPlan> {
    use LogicalPlan::*;
    let is_idle = |list: &logical::Projection| {
        matches!(*list.input, Projection(_) | Sort(_) | Limit(_) | Distinct(_))
            && list.expr.len() == list.input.schema().fields().len()
            && list
                .expr
                .iter()
                .zip(list.input.schema().columns())
                .all(|(own, below)| own.try_as_col() == Some(&below))
    };
    let plan = plan.transform_up_with_subqueries(|node| {
        Ok(match node {
            Projection(list) if is_idle(&list) => {
                Transformed::yes(std::sync::Arc::unwrap_or_clone(list.input))
            }
            other => Transformed::no(other),
        })
    });
    Ok(plan?.data)
}

/// For one query.
#[derive(Debug, Default)]
pub(crate) struct Selects {
    pub(crate) names: ColumnNames,
    /// Relations that are planned, until DataFusion asks for them.
    planned: Mutex<HashMap<String, LogicalPlan>>,
    serial: AtomicUsize,
    /// The nodes of expressions that have been put in place of their aliases.
    copied: AtomicUsize,
}

impl Selects {
    pub(crate) fn new(spellings: &Spellings, relations: &HashMap<TableReference, Relation>) -> Self {
        Self { names: ColumnNames::new(spellings, relations), ..Self::default() }
    }
}

impl RelationPlanner for Selects {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let mut planner = SelectPlanner { shared: self, context };
        let plan = match relation {
            TableFactor::Derived { subquery, alias: Some(it), .. } if it.name.value == SELECT => {
                planner.query(*subquery)?
            }
            TableFactor::Derived { subquery, alias: Some(it), .. } if it.name.value == REUSED => {
                once_if_volatile(planner.context.plan(derived(*subquery, None))?)?
            }
            TableFactor::TableFunction { expr: Expr::Identifier(key), .. } => self
                .planned
                .lock()
                .remove(&key.value)
                .ok_or_else(|| internal_datafusion_err!("{key} is not planned"))?,
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}

fn once_if_volatile(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut is_volatile = false;
    plan.apply_with_subqueries(|node| {
        if Once::of(node).is_some() {
            return Ok(TreeNodeRecursion::Jump);
        }
        is_volatile |= has_own_expression(node, &logical::Expr::is_volatile_node)?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    match is_volatile {
        true if !plan.all_out_ref_exprs().is_empty() => {
            not_impl_err!("reading random values twice from a CTE that refers to an outer query")
        }
        true => Once::over(plan),
        false => Ok(plan),
    }
}

struct SelectPlanner<'a> {
    shared: &'a Selects,
    context: &'a mut dyn RelationPlannerContext,
}

/// An item of a select list.
#[derive(Clone)]
struct Item {
    expr: Expr,
    /// A generator has any number, and anything else one.
    names: Vec<Ident>,
}

impl SelectPlanner<'_> {
    fn query(&mut self, query: Query) -> Result<LogicalPlan> {
        let Query { body, order_by, limit_clause, .. } = query;
        let SetExpr::Select(mut select) = *body else { return internal_err!("only a SELECT is marked") };
        let mut order = match order_by.map(|it| it.kind) {
            Some(OrderByKind::Expressions(keys)) => keys,
            _ => Vec::new(),
        };
        let strings = self.shared.names.spellings.guessed_strings(&select);
        let scope = self.from(std::mem::take(&mut select.from), std::mem::take(&mut select.lateral_views))?;
        strings.check(scope.plan.schema())?;
        self.shared.names.spellings.guessed_strings(&order).check(scope.plan.schema())?;

        let mut items = self.items(std::mem::take(&mut select.projection), &scope)?;
        self.resolve_names(&mut select, &scope)?;
        self.resolve_names(&mut order, &scope)?;
        self.resolve_lateral_aliases(&mut items, &scope)?;
        let keys = self.group(&mut select, &mut items, &mut order, &scope)?;
        self.resolve_having(&mut select.having, &items, &keys, &scope)?;
        self.resolve_order(&mut order, &items, &scope)?;
        self.name_twins(&mut select, &mut items, &mut order)?;
        let input = self.apply_generators(&mut select, &mut items, scope.plan)?;
        names::order_by_all(&mut order, &items, input.schema());
        self.finish(select, items, input, order, limit_clause)
    }

    /// Has DataFusion plan a `SELECT` whose names are resolved.
    fn finish(
        &mut self,
        mut select: Box<Select>,
        items: Vec<Item>,
        input: LogicalPlan,
        mut order: Vec<OrderByExpr>,
        limit_clause: Option<LimitClause>,
    ) -> Result<LogicalPlan> {
        // A column may have lost its table's name to an alias, and `DISTINCT` would not allow it as a key.
        for key in order.iter_mut().filter(|key| matches!(key.expr, Expr::CompoundIdentifier(_))) {
            if let Some(at) = items.iter().position(|item| item.expr == key.expr) {
                key.expr = number(at + 1);
            }
        }
        let names: Vec<_> = items.iter().flat_map(|item| item.names.last()).cloned().collect();
        select.projection = self.with_unique_names(items);
        interval_units::show_in(&mut select, &input)?;
        // DataFusion would add to the keys of a grouping the columns that it takes to depend on them.
        let hides_keys = NoKeys::may_be_repeated_in(&input)?;
        let input = if hides_keys { NoKeys::over(input)? } else { input };
        select.from = vec![TableWithJoins { relation: self.relation_of(input), joins: Vec::new() }];
        let order_by = (!order.is_empty())
            .then_some(OrderBy { kind: OrderByKind::Expressions(order), interpolate: None });
        let plan = self
            .context
            .plan(derived(Query { order_by, limit_clause, ..query_of(SetExpr::Select(select)) }, None))?;
        let plan = if hides_keys { NoKeys::remove_first(plan)? } else { plan };
        self.shared.names.name_last(&plan, &names);
        Ok(plan)
    }

    /// What stands for `plan` in a syntax tree, once.
    fn relation_of(&self, plan: LogicalPlan) -> TableFactor {
        let key = self.unique("planned");
        self.shared.planned.lock().insert(key.clone(), plan);
        TableFactor::TableFunction { expr: Expr::Identifier(Ident::new(key)), alias: None }
    }

    /// A name that no query can spell, and that is shown as `text`.
    fn unique(&self, text: &str) -> String {
        format!("{text}{SERIAL_MARK}s{}", self.shared.serial.fetch_add(1, Ordering::Relaxed))
    }

    /// The name by which queries find a column that is to be shown as `typed`.
    fn made_name(&self, typed: &str) -> Ident {
        self.shared.names.make(&typed.to_lowercase(), typed)
    }

    /// The item that passes on a column of `plan`, as `key`.
    fn item_of(&self, plan: &LogicalPlan, column: &datafusion_common::Column, key: &str) -> Item {
        let shown = plan.schema().maybe_index_of_column(column).map(|at| self.shared.names.of(plan, at));
        Item::new(reference(column), self.shared.names.make(key, shown.as_deref().unwrap_or(key)))
    }

    fn type_of(&mut self, expr: &Expr, schema: &DFSchema) -> Result<arrow::datatypes::DataType> {
        self.context.sql_to_expr(expr.clone(), schema)?.get_type(schema)
    }
}
