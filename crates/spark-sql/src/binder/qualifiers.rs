//! Settles which table a name such as `schema.table.column` means.
//!
//! For DataFusion a table that was named in fewer parts answers to any longer name. It would take `a.t.k` for a
//! column of `b.t`, and the field `orders.customer.id` for a column of the table `customer`. So every qualifier is cut
//! to one part here, and tables that would then share a name get aliases.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion_common::{DataFusionError, Result, plan_err};
use datafusion_sql::sqlparser::ast::*;
use itertools::Itertools;
use weir_error::SERIAL_MARK;

use super::{Binder, is_travel};
use crate::names::TableName;
use crate::statement::{Change, Effect};
use crate::syntax::{alias, field_of, name_from, parts_of, table, table_name};

type Flow = ControlFlow<DataFusionError>;

/// A table of a `FROM`.
#[derive(Clone)]
struct Known {
    /// Any end of this names it.
    full: Vec<String>,
    /// Its name in the plan.
    own: String,
}

struct Level {
    tables: Vec<Known>,
    ctes: Vec<String>,
    /// How many of those are defined by now.
    defined: usize,
}

struct Qualifiers<'a> {
    binder: &'a Binder<'a>,
    /// One for each enclosing query.
    levels: Vec<Level>,
    /// The spellings of each last name that several tables have.
    shared: HashMap<String, Vec<String>>,
}

impl Binder<'_> {
    pub(super) fn settle_qualifiers(&self, query: &mut Query) -> Result<()> {
        let mut uses = Uses::default();
        let ControlFlow::Continue(()) = Visit::visit(query, &mut uses);
        let mut qualifiers = Qualifiers { binder: self, levels: Vec::new(), shared: uses.shared() };
        VisitMut::visit(query, &mut qualifiers).break_value().map_or(Ok(()), Err)
    }

    /// `change` with names that need no more than the aliases of its target and its source.
    pub fn with_settled_qualifiers(&self, change: &Change) -> Result<Change> {
        let (mut change, mut uses) = (change.clone(), Uses::default());
        let mut target = table(&change.alias.value);
        if let TableFactor::Table { name, .. } = &mut target
            && change.alias.value == change.table.short().to_lowercase()
        {
            *name = change.table.parts().iter().map(|it| Ident::new(it.to_lowercase())).collect_vec().into();
        }
        let (mut source, mut on) = change.source.take().unzip();
        let clauses = [&mut change.matched, &mut change.not_matched, &mut change.not_matched_by_source];
        let (mut values, mut assigned) = (on.iter_mut().collect_vec(), Vec::new());
        for clause in clauses.into_iter().flatten() {
            values.extend(&mut clause.condition);
            if let Effect::Set(given) = &mut clause.effect {
                for (path, value) in given {
                    assigned.push(path);
                    values.push(value);
                }
            }
        }
        let ControlFlow::Continue(()) =
            source.iter().chain([&target]).try_for_each(|it| uses.pre_visit_table_factor(it));
        let ControlFlow::Continue(()) = values.iter().try_for_each(|it| Visit::visit(&**it, &mut uses));

        let mut qualifiers = Qualifiers { binder: self, levels: Vec::new(), shared: uses.shared() };
        let (mut tables, ctes) = (Vec::new(), ctes_of(&change.with));
        qualifiers.add(&mut target, &mut tables);
        let known = tables[0].clone();
        qualifiers.levels.push(Level { tables: Vec::new(), defined: ctes.len(), ctes });
        source.iter_mut().for_each(|it| qualifiers.add(it, &mut tables));
        qualifiers.levels[0].tables = tables;
        let visited = values.into_iter().try_for_each(|it| VisitMut::visit(it, &mut qualifiers));
        visited.break_value().map_or(Ok(()), Err)?;
        for path in assigned {
            let lower = path.iter().map(|it| it.to_lowercase()).collect_vec();
            if let Some(length) = (1..path.len()).rev().find(|&at| known.full.ends_with(&lower[..at])) {
                path.splice(..length, [known.own.clone()]);
            }
        }
        Ok(Change { alias: Ident::with_quote('`', known.own), source: source.zip(on), ..change })
    }
}

impl Qualifiers<'_> {
    fn add_all(&self, from: &mut TableWithJoins, tables: &mut Vec<Known>) {
        self.add(&mut from.relation, tables);
        from.joins.iter_mut().for_each(|join| self.add(&mut join.relation, tables));
    }

    fn add(&self, factor: &mut TableFactor, tables: &mut Vec<Known>) {
        match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.add_all(table_with_joins, tables)
            }
            TableFactor::Table { name, alias: given @ None, args, .. }
                if let Some(full) = self.full_name(name, args.as_ref()) =>
            {
                let mut own = full.last().cloned().unwrap_or_default();
                if let Some(at) =
                    self.shared.get(&own).and_then(|it| it.iter().position(|it| *it == spelled(name)))
                {
                    own = format!("{own}{SERIAL_MARK}q{at}");
                    *given = Some(alias(Ident::with_quote('`', &own)));
                }
                tables.push(Known { full, own });
            }
            other => tables.extend(table_name(other).map(Known::alone)),
        }
    }

    /// `None` for what no catalog holds.
    fn full_name(&self, name: &ObjectName, arguments: Option<&TableFunctionArgs>) -> Option<Vec<String>> {
        let (Binder { scope, resolver, .. }, parts) = (self.binder, words_of(name));
        let is_cte = |name| self.levels.iter().any(|it| it.ctes.iter().take(it.defined).contains(name));
        match &parts[..] {
            _ if arguments.is_some_and(|it| !it.args.iter().any(is_travel)) => None,
            [name] if is_cte(name) || resolver.is_temporary(&TableName::bare(name), *scope) => None,
            _ => {
                let usual = [scope.catalog, scope.schema].map(str::to_lowercase);
                Some(usual.into_iter().take(3usize.saturating_sub(parts.len())).chain(parts).collect())
            }
        }
    }

    /// The table that the longest start of `path` names, in the nearest query that has one, and that start's length.
    fn find(&self, path: &[Ident]) -> Result<Option<(Ident, usize)>> {
        let parts = path.iter().map(|it| it.value.clone()).collect_vec();
        for (level, length) in self.levels.iter().rev().cartesian_product((1..=parts.len().min(3)).rev()) {
            let named = level.tables.iter().filter(|it| it.full.ends_with(&parts[..length]));
            match named.unique_by(|it| &it.own).collect_vec()[..] {
                [] => {}
                [one] => {
                    return Ok(Some((Ident { value: one.own.clone(), ..path[length - 1].clone() }, length)));
                }
                [one, other, ..] => {
                    return plan_err!(
                        "{} could be {} or {}; write which, or give them aliases",
                        parts[..length].join("."),
                        one.full.join("."),
                        other.full.join(".")
                    );
                }
            }
        }
        Ok(None)
    }

    fn column(&self, path: &[Ident]) -> Result<Expr> {
        let Some((_, start)) = path.split_last() else { return Ok(name_from(path)) };
        let (table, length) = self.find(start)?.unzip();
        let mut path = table.iter().chain(&path[length.unwrap_or(0)..]).cloned().collect_vec();
        let is_table =
            |it: &Ident| self.levels.iter().flat_map(|it| &it.tables).any(|known| known.own == it.value);
        let could_mislead = path.iter().skip(1).rev().skip(1).any(is_table);
        let fields =
            path.split_off(if could_mislead { 1 + usize::from(table.is_some()) } else { path.len() });
        Ok(field_of(name_from(&path), &fields))
    }

    /// The name before a `.*`.
    fn star(&self, name: &mut ObjectName) -> Flow {
        let path = parts_of(name);
        if let Some((table, length)) =
            self.find(&path).map_or_else(ControlFlow::Break, ControlFlow::Continue)?
        {
            name.0.splice(..length, [ObjectNamePart::Identifier(table)]);
        }
        ControlFlow::Continue(())
    }
}

impl Known {
    fn alone(name: &Ident) -> Self {
        Self { full: vec![name.value.clone()], own: name.value.clone() }
    }
}

impl VisitorMut for Qualifiers<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        let defined = query.with.as_ref().is_some_and(|it| it.recursive).into();
        self.levels.push(Level { tables: Vec::new(), ctes: ctes_of(&query.with), defined });
        ControlFlow::Continue(())
    }

    /// Common table expressions are the first queries to be visited within their own.
    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.levels.pop();
        self.levels.last_mut().into_iter().for_each(|outer| outer.defined += 1);
        ControlFlow::Continue(())
    }

    /// Its tables stay known for the query's `ORDER BY`.
    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        let mut tables = Vec::new();
        select.from.iter_mut().for_each(|from| self.add_all(from, &mut tables));
        let views = select.lateral_views.iter().filter_map(|it| it.lateral_view_name.0.last()?.as_ident());
        tables.extend(views.map(Known::alone));
        if let Some(level) = self.levels.last_mut() {
            level.tables = tables;
        }
        for item in &mut select.projection {
            if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) = item
            {
                self.star(name)?;
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        match expr {
            Expr::CompoundIdentifier(path) if path.len() > 2 || !self.shared.is_empty() => {
                *expr = self.column(path).map_or_else(ControlFlow::Break, ControlFlow::Continue)?
            }
            Expr::Function(Function { args: FunctionArguments::List(list), .. }) => {
                for argument in &mut list.args {
                    if let FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(name)) = argument {
                        self.star(name)?;
                    }
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// How a statement names its tables.
#[derive(Default)]
struct Uses {
    /// By their last part. That of an alias or a common table expression is empty.
    spellings: HashMap<String, Vec<String>>,
    /// The names that follow another part somewhere.
    long: HashSet<String>,
}

impl Uses {
    fn note(&mut self, name: &str, spelling: String) {
        let known = self.spellings.entry(name.into()).or_default();
        known.extend(Some(spelling).filter(|it| !known.contains(it)));
    }

    fn shared(mut self) -> HashMap<String, Vec<String>> {
        self.spellings.retain(|name, all| all.len() > 1 && self.long.contains(name));
        self.spellings
    }
}

impl Visitor for Uses {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Self::Break> {
        ctes_of(&query.with).iter().for_each(|name| self.note(name, String::new()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Self::Break> {
        let Some(own) = table_name(factor) else { return ControlFlow::Continue(()) };
        if let TableFactor::Table { name, alias: None, .. } = factor {
            self.long.extend((name.0.len() > 1).then(|| own.value.clone()));
            self.note(&own.value, spelled(name));
        } else {
            self.note(&own.value, String::new());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        if let Expr::CompoundIdentifier(path) = expr
            && let [_, inner @ .., _] = &path[..]
        {
            self.long.extend(inner.iter().map(|it| it.value.clone()));
        }
        ControlFlow::Continue(())
    }
}

fn ctes_of(with: &Option<With>) -> Vec<String> {
    with.iter().flat_map(|it| &it.cte_tables).map(|it| it.alias.name.value.clone()).collect()
}

fn words_of(name: &ObjectName) -> Vec<String> {
    parts_of(name).into_iter().map(|it| it.value).collect()
}

fn spelled(name: &ObjectName) -> String {
    words_of(name).join(".")
}
