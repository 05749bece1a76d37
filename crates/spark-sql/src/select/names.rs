//! What a name means where it could be a column, an alias or a field.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering;

use datafusion_common::{Column, DFSchema, Result, TableReference, not_impl_err, plan_err};
use datafusion_expr as logical;
use datafusion_sql::sqlparser::ast::*;

use super::from::Scope;
use super::{Item, SelectPlanner};
use crate::lineage::{INPUT_FILE, is_lineage};
use crate::syntax::{Step, field_of, name_from, node_count, number, path_of, reference, walk};

/// The nodes of expressions that one query may put in place of their aliases. Aliases of aliases would grow it
/// exponentially.
const MAX_COPIED: usize = 20_000;

/// Whether `path` is the name of `table`, with or without its schema.
pub(super) fn is_table(table: &TableReference, path: &[Ident]) -> bool {
    let own = table.to_vec();
    own.iter().rev().zip(path.iter().rev()).all(|(own, given)| *own == given.value)
}

impl Scope {
    /// The column that `path` starts with, and the names of the fields after it.
    pub(super) fn find<'a>(&self, path: &'a [Ident]) -> Option<(Column, &'a [Ident])> {
        (0..path.len().min(4)).rev().find_map(|at| {
            let is_it = |(table, field): &(Option<&TableReference>, &arrow::datatypes::FieldRef)| {
                *field.name() == path[at].value
                    && (at == 0 || table.is_some_and(|it| is_table(it, &path[..at])))
            };
            Some((self.plan.schema().iter().find(is_it)?.into(), &path[at + 1..]))
        })
    }

    /// Gives each `t.key` of `tree` the name that a `USING` has hidden it under.
    pub(super) fn reveal_keys(&self, tree: &mut impl VisitMut) {
        if self.hidden.is_empty() {
            return;
        }
        let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(tree, |expr| {
            let Expr::CompoundIdentifier(path) = expr else { return ControlFlow::Continue(()) };
            for at in 1..path.len() {
                let is_it = |(name, column): &&(String, Column)| {
                    *name == path[at].value
                        && column.relation.as_ref().is_some_and(|it| is_table(it, &path[..at]))
                };
                if let Some((_, column)) = self.hidden.iter().find(is_it) {
                    path[at] = Ident::with_quote('`', &column.name);
                }
            }
            ControlFlow::Continue(())
        });
    }

    /// Whether two expressions are the same, however their columns are named.
    pub(super) fn are_same(&self, a: &Expr, b: &Expr) -> bool {
        let found = |expr| self.find(path_of(expr)?);
        a == b || found(a).is_some_and(|it| found(b) == Some(it))
    }
}

/// Gives each `_metadata` of `tree` that is no column of `scopes` the hidden column of its table.
pub(super) fn reveal_lineage(tree: &mut impl VisitMut, scopes: &[&Scope]) -> Result<()> {
    walk(tree, |expr| {
        let Some(path) = path_of(expr) else { return Ok(Step::Into) };
        let Some(at) =
            path.iter().position(is_lineage).filter(|_| scopes.iter().all(|it| it.find(path).is_none()))
        else {
            return Ok(Step::Over);
        };
        let is_it = |it: &Column| {
            it.name == weir_delta::LINEAGE
                && it.relation.as_ref().is_some_and(|table| is_table(table, &path[..at]))
        };
        let columns: Vec<_> = scopes.iter().flat_map(|it| it.plan.schema().columns()).filter(is_it).collect();
        match &columns[..] {
            [column] => *expr = field_of(reference(column), &path[at + 1..]),
            [] if path[at].value != INPUT_FILE => {}
            [] => {
                return plan_err!("{INPUT_FILE} must stand in the SELECT that names the table or the files");
            }
            _ => {
                return plan_err!(
                    "{} could be that of several tables; write t._metadata for the table t",
                    path[at].value
                );
            }
        }
        Ok(Step::Over)
    })
}

impl SelectPlanner<'_> {
    pub(super) fn resolve_names(&mut self, tree: &mut impl VisitMut, scope: &Scope) -> Result<()> {
        scope.reveal_keys(tree);
        reveal_lineage(tree, &[scope])?;
        self.expand_star_arguments(tree, scope)?;
        // DataFusion finds the fields only of the query's own columns.
        walk(tree, |expr| {
            let Expr::CompoundIdentifier(path) = expr else { return Ok(Step::Into) };
            let mut is_outer = |path: &[Ident]| {
                let found = self.context.sql_expr_to_logical_expr(name_from(path), scope.plan.schema());
                matches!(found, Ok(logical::Expr::OuterReferenceColumn(..)))
            };
            if scope.find(path).is_none()
                && let Some(length) = (1..=path.len().min(4)).rev().find(|&length| is_outer(&path[..length]))
            {
                *expr = field_of(name_from(&path[..length]), &path[length..]);
            }
            Ok(Step::Over)
        })
    }

    /// An alias may be used later in its own select list. A column of the same name comes first.
    pub(super) fn resolve_lateral_aliases(&mut self, items: &mut [Item], scope: &Scope) -> Result<()> {
        for at in 1..items.len() {
            let (earlier, later) = items.split_at_mut(at);
            walk(&mut later[0].expr, |expr| match path_of(expr) {
                Some(path) if scope.find(path).is_none() => {
                    if let Some(value) = self.alias_value(path, earlier, scope)? {
                        *expr = value;
                    }
                    Ok(Step::Over)
                }
                _ => Ok(Step::Into),
            })?;
        }
        Ok(())
    }

    /// What `path` stands for, if it starts with the alias of one of `items`.
    pub(super) fn alias_value(
        &mut self,
        path: &[Ident],
        items: &[Item],
        scope: &Scope,
    ) -> Result<Option<Expr>> {
        let mut named = items.iter().filter(|item| item.is_named(&path[0]) && item.generator().is_none());
        let Some(item) = named.next() else { return Ok(None) };
        if named.any(|other| !scope.are_same(&other.expr, &item.expr)) {
            return plan_err!("the select list has more than one {}", path[0]);
        }
        let size = node_count(&item.expr);
        if self.shared.copied.fetch_add(size, Ordering::Relaxed) + size > MAX_COPIED {
            return plan_err!(
                "the aliases that the query uses stand for more than {MAX_COPIED} expressions; use subqueries"
            );
        }
        let value = self.context.sql_expr_to_logical_expr(item.expr.clone(), scope.plan.schema());
        if value.is_ok_and(|it| it.is_volatile()) {
            return not_impl_err!("using the random value {} in its own SELECT; use a subquery", path[0]);
        }
        Ok(Some(field_of(item.expr.clone(), &path[1..])))
    }

    /// In `HAVING` a column comes first within an aggregate or a key, and an alias anywhere else.
    pub(super) fn resolve_having(
        &mut self,
        having: &mut Option<Expr>,
        items: &[Item],
        keys: &[Expr],
        scope: &Scope,
    ) -> Result<()> {
        walk(having, |expr| {
            if self.is_aggregate(expr) || keys.iter().any(|key| scope.are_same(key, expr)) {
                return Ok(Step::Over);
            }
            let Some(path) = path_of(expr) else { return Ok(Step::Into) };
            let is_alias = match scope.find(path) {
                Some((_, fields)) if fields.len() + 1 < path.len() => false,
                Some((column, fields)) => {
                    let is_key = keys.iter().any(|key| scope.are_same(key, &reference(&column)));
                    !is_key || (!fields.is_empty() && self.type_of(expr, scope.plan.schema()).is_err())
                }
                // DataFusion finds a plain alias by itself.
                None => path.len() > 1,
            };
            if is_alias && let Some(value) = self.alias_value(path, items, scope)? {
                *expr = value;
            }
            Ok(Step::Over)
        })
    }

    /// In `ORDER BY` an alias comes first, unless only the column of that name has the field that is asked for.
    pub(super) fn resolve_order(
        &mut self,
        order: &mut Vec<OrderByExpr>,
        items: &[Item],
        scope: &Scope,
    ) -> Result<()> {
        walk(order, |expr| {
            let Expr::CompoundIdentifier(path) = expr else { return Ok(Step::Into) };
            if let Some(item) = items.iter().find(|item| item.is_named(&path[0]))
                && let Some((column, fields)) = scope.find(path).filter(|it| it.1.len() + 1 == path.len())
                && self.type_of(&field_of(item.expr.clone(), fields), scope.plan.schema()).is_err()
            {
                *expr = field_of(reference(&column), fields);
            }
            Ok(Step::Over)
        })
    }

    pub(super) fn is_aggregate(&self, expr: &Expr) -> bool {
        let provider = self.context.context_provider();
        let is_known = |name: String| {
            provider.get_aggregate_meta(&name).is_some() && provider.get_function_meta(&name).is_none()
        };
        matches!(expr, Expr::Function(call) if call.over.is_none() && is_known(call.name.to_string()))
    }

    pub(super) fn has_aggregate(&self, expr: &Expr) -> bool {
        has_part(expr, |part| self.is_aggregate(part))
    }
}

/// Whether `expr` has a part that `is_wanted`, outside of its subqueries.
pub(super) fn has_part(expr: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    let walked = walk(&mut expr.clone(), |part| {
        found |= is_wanted(part);
        Ok(Step::Into)
    });
    found && walked.is_ok()
}

/// `ORDER BY ALL`, unless a column is named so.
pub(super) fn order_by_all(order: &mut Vec<OrderByExpr>, items: &[Item], input: &DFSchema) {
    if let [key @ OrderByExpr { expr: Expr::Identifier(name @ Ident { quote_style: None, .. }), .. }] =
        &order[..]
        && name.value == "all"
        && !items.iter().any(|item| item.is_named(name))
        && !input.has_column_with_unqualified_name("all")
    {
        *order = (1..=items.len()).map(|at| OrderByExpr { expr: number(at), ..key.clone() }).collect();
    }
}
