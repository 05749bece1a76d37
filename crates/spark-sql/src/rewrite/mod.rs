//! Changes to a query's syntax tree that give it Spark's names and Spark's types of literals.

pub(crate) mod calls;
pub(crate) mod intervals;
pub(crate) mod literals;
pub(crate) mod paths;
pub(crate) mod pipes;
pub(crate) mod synonyms;
mod tuples;
mod windows;

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion_common::{DataFusionError, Result, not_impl_err};
use datafusion_sql::sqlparser::ast::*;
use itertools::Itertools;
use weir_error::SERIAL_MARK;
use weir_spark_functions::reference::WINDOWS;

use self::literals::{join_sign, narrow_arguments, narrow_literal, typed_number};
use crate::generators::{GENERATOR, is_generator};
use crate::resolver::Resolver;
use crate::spellings::Spellings;
use crate::sql_functions::SqlCalls;
use crate::syntax::{
    alias, binary, call, cast, derived, field_of, path_of, query_of, select_all, select_of, take, text,
};
use crate::variables::{VARIABLE, Variables};

type Flow = ControlFlow<DataFusionError>;

pub(crate) struct Rewriter<'a> {
    pub(crate) spellings: &'a Spellings,
    pub(crate) variables: &'a Variables,
    pub(crate) resolver: &'a dyn Resolver,
    /// Whether the text is a view of another engine.
    pub(crate) is_foreign: bool,
    pub(crate) sql_calls: &'a mut SqlCalls,
    /// The names and aliases of the tables anywhere in the tree.
    pub(crate) tables: HashSet<String>,
    /// Whether the next query's `VALUES` needs no names: it has got them, or it is the rows of an `INSERT`.
    pub(crate) are_values_named: bool,
    pub(crate) serial: usize,
}

impl Rewriter<'_> {
    pub(crate) fn run(mut self, tree: &mut impl VisitMut) -> Result<()> {
        tree.visit(&mut self).break_value().map_or(Ok(()), Err)
    }

    /// What `path` stands for, if it may start with a variable. A table of its first name comes before that.
    fn variable(&self, path: &[Ident]) -> Option<Expr> {
        let is_table = path.len() > 1 && self.tables.contains(&path[0].value);
        let (key, length) = self.variables.key_of(path).filter(|_| !is_table)?;
        let column = Ident {
            value: if length == 1 { path[0].value.clone() } else { VARIABLE.into() },
            ..path[length - 1].clone()
        };
        let value = binary(Expr::Identifier(column), BinaryOperator::Custom(VARIABLE.into()), text(key));
        Some(field_of(value, &path[length..]))
    }

    fn call(&mut self, expr: &mut Expr) -> Result<()> {
        let Expr::Function(given) = expr else { return Ok(()) };
        if let FunctionArguments::List(list) = &mut given.args {
            narrow_arguments(&mut list.args);
        }
        if self.sql_calls.stand_in_for(given, intervals::cast_to)? {
            return Ok(());
        }
        if let Some(field) = crate::lineage::as_field(given) {
            *expr = field;
            return Ok(());
        }
        let Some(declared) = calls::check(given)? else { return Ok(()) };
        let value = match declared.names[0] {
            "current_catalog" => self.resolver.current_catalog(),
            "current_database" => self.resolver.current_schema(),
            "current_user" if self.is_foreign => {
                return not_impl_err!(
                    "current_user() in a view of Unity Catalog, whose users are not Weir's"
                );
            }
            "current_user" => self.resolver.current_user(),
            // DataFusion counts rows in 64 bits.
            _ if declared.family == WINDOWS && declared.signatures[0].result == "INT" => {
                *expr = cast(take(expr), DataType::Int(None));
                return Ok(());
            }
            _ => return Ok(()),
        };
        *expr = text(value);
        Ok(())
    }

    /// Names an item without an alias by its text, before that is rewritten.
    fn name(&mut self, item: &mut SelectItem) {
        let (expr, names) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, Vec::new()),
            SelectItem::ExprWithAlias { expr, alias } => (expr, vec![alias.clone()]),
            SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases.clone()),
            SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                return options
                    .opt_replace
                    .iter_mut()
                    .flat_map(|it| &mut it.items)
                    .for_each(|it| narrow_literal(&mut it.expr));
            }
        };
        if mark_generator(expr) || names.len() > 1 {
            *item = SelectItem::ExprWithAliases { expr: take(expr), aliases: names };
            return;
        }
        let own = names.first().or(column_name(without_casts(expr))).cloned();
        let alias =
            own.or_else(|| paths::last_key(without_casts(expr), self.spellings)).unwrap_or_else(|| {
                self.serial += 1;
                Ident::with_quote('`', format!("{expr}{SERIAL_MARK}{}", self.serial))
            });
        narrow_literal(expr);
        *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
    }
}

impl VisitorMut for Rewriter<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        let is_by_all = |order: &OrderBy| matches!(&order.kind, OrderByKind::Expressions(keys) if matches!(&keys[..], [OrderByExpr { expr: Expr::Identifier(it), .. }] if it.value == "all"));
        if !matches!(*query.body, SetExpr::Select(_)) && query.order_by.as_ref().is_some_and(is_by_all) {
            let body = std::mem::replace(&mut *query.body, SetExpr::Select(select_of(Vec::new(), None)));
            *query.body = SetExpr::Select(select_all(derived(query_of(body), None)));
        }
        if let SetExpr::Select(select) = &mut *query.body {
            // A whole order is also one within each of Spark's partitions.
            let ascending = |expr| OrderByExpr { expr, options: OrderByOptions::default(), with_fill: None };
            let keys =
                select.cluster_by.drain(..).map(ascending).chain(select.sort_by.drain(..)).collect_vec();
            if query.order_by.is_none() && !keys.is_empty() {
                query.order_by = Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None });
            }
            windows::inline(select, &mut query.order_by)
                .map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        }
        let are_named =
            std::mem::take(&mut self.are_values_named) && matches!(*query.body, SetExpr::Values(_));
        let mut bodies = vec![&mut *query.body];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::Values(_) if !are_named => {
                    let values = std::mem::replace(body, SetExpr::Select(select_of(Vec::new(), None)));
                    *body = SetExpr::Select(select_all(derived(query_of(values), None)));
                }
                SetExpr::Values(values) if has_subquery(values, self.sql_calls) => {
                    *body = as_selects(&values.rows.iter().map(|row| &row.content[..]).collect_vec());
                }
                SetExpr::Values(values) => {
                    for value in values.rows.iter_mut().flat_map(|row| &mut row.content) {
                        narrow_literal(value);
                    }
                }
                SetExpr::SetOperation { left, right, op, .. } => {
                    if *op == SetOperator::Minus {
                        *op = SetOperator::Except;
                    }
                    bodies.extend([&mut **left, &mut **right]);
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
        self.are_values_named =
            matches!(factor, TableFactor::Derived { subquery, .. } if subquery.with.is_none());
        match factor {
            // Spark's names for the columns of `VALUES`.
            TableFactor::Derived { subquery, alias: given, .. }
                if let SetExpr::Values(values) = &*subquery.body
                    && given.as_ref().is_none_or(|it| it.columns.is_empty()) =>
            {
                self.serial += 1;
                let given = given.get_or_insert_with(|| alias(Ident::new(format!("values{}", self.serial))));
                let count = values.rows.first().map_or(0, |row| row.content.len());
                given.columns =
                    (1..=count).map(|at| TableAliasColumnDef::from_name(format!("col{at}"))).collect();
            }
            TableFactor::Table { name, args: Some(TableFunctionArgs { args, .. }), .. }
            | TableFactor::Function { name, args, .. }
                if is_generator(name) =>
            {
                narrow_arguments(args);
            }
            TableFactor::Pivot {
                aggregate_functions, value_source: PivotValueSource::List(values), ..
            } => {
                for it in aggregate_functions.iter_mut().chain(values) {
                    it.alias.get_or_insert_with(|| Ident::with_quote('`', label(&it.expr)));
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        windows::inline(select, &mut None).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        for condition in select.selection.iter_mut().chain(&mut select.having) {
            tuples::in_condition(condition);
        }
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        for item in &mut select.projection {
            self.name(item);
        }
        for view in &mut select.lateral_views {
            mark_generator(&mut view.lateral_view);
        }
        // What is left of these only arranges rows among Spark's own tasks.
        (select.distribute_by, select.cluster_by, select.sort_by) = Default::default();
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        join_sign(expr);
        paths::normalize(expr, self.spellings).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        use BinaryOperator::*;
        reassociate(expr);
        if let Some(plain) = synonyms::as_call(expr) {
            *expr = plain;
        }
        self.call(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        match expr {
            Expr::Interval(Interval { value, .. }) => {
                if let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = &**value {
                    **value = Expr::value(Value::SingleQuotedString(digits.clone()));
                }
            }
            Expr::Value(ValueWithSpan { value: Value::Number(digits, is_long), .. })
                if let Some(typed) = typed_number(digits, *is_long) =>
            {
                *expr = typed
            }
            Expr::BinaryOp {
                left,
                op: Plus | Minus | Multiply | Divide | Modulo | BitwiseAnd | BitwiseOr | BitwiseXor,
                right,
            } => {
                narrow_literal(left);
                narrow_literal(right);
            }
            Expr::Lambda(function) => narrow_literal(&mut function.body),
            Expr::Case { conditions, else_result, .. } => {
                for result in conditions.iter_mut().map(|it| &mut it.result).chain(else_result.as_deref_mut())
                {
                    narrow_literal(result);
                }
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_)
                if let Some(value) = path_of(expr).and_then(|path| self.variable(path)) =>
            {
                *expr = value
            }
            Expr::Like { pattern, escape_char, any: false, .. }
            | Expr::ILike { pattern, escape_char, any: false, .. }
                if let Some(escape) = escape_char.clone() =>
            {
                *escape_char = None;
                **pattern = call("weir_like_pattern", vec![take(pattern), Expr::Value(escape)]);
            }
            Expr::Struct { values, fields } if fields.is_empty() => {
                let field = |(at, value): (usize, Expr)| {
                    let (name, mut value) = match value {
                        Expr::Named { expr, name } => (Some(name), *expr),
                        other => (column_name(&other).cloned(), other),
                    };
                    narrow_literal(&mut value);
                    let name = name.map_or_else(|| format!("col{}", at + 1), |name| self.spellings.of(&name));
                    [Expr::value(Value::SingleQuotedString(name)), value]
                };
                *expr = call(
                    "named_struct",
                    std::mem::take(values).into_iter().enumerate().flat_map(field).collect(),
                );
            }
            _ => {}
        }
        if let Some(meaning) = synonyms::expand(expr, self.spellings).or_else(|| tuples::expand(expr)) {
            *expr = meaning;
        }
        intervals::prepare(expr);
        ControlFlow::Continue(())
    }
}

/// `sqlparser` lets the right side of `IS [NOT] DISTINCT FROM` run on over `AND` and `OR`
/// (apache/datafusion-sqlparser-rs#2436). Nothing else puts those below a tighter operator without brackets,
/// so they are lifted back up.
fn reassociate(expr: &mut Expr) {
    fn last_operand(expr: &mut Expr) -> Option<(&mut Expr, bool)> {
        match expr {
            Expr::IsDistinctFrom(_, last)
            | Expr::IsNotDistinctFrom(_, last)
            | Expr::UnaryOp { op: UnaryOperator::Not, expr: last } => Some((last, true)),
            Expr::BinaryOp { op: BinaryOperator::And, right, .. } => Some((right, false)),
            _ => None,
        }
    }
    let Some((last, is_above_and)) = last_operand(expr) else { return };
    let Expr::BinaryOp { left, op, .. } = last else { return };
    if *op == BinaryOperator::Or || (*op == BinaryOperator::And && is_above_and) {
        let inner = std::mem::replace(&mut **left, Expr::value(Value::Null));
        let lifted = std::mem::replace(last, inner);
        let mut own = std::mem::replace(expr, lifted);
        reassociate(&mut own);
        if let Expr::BinaryOp { left, .. } = expr {
            **left = own;
        }
    }
}

fn has_subquery(values: &Values, sql_calls: &SqlCalls) -> bool {
    let is_one = |expr: &Expr| match expr {
        Expr::Function(call) => {
            sql_calls.functions.get(&call.name.to_string()).is_some_and(|it| it.has_subquery())
        }
        _ => matches!(expr, Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. }),
    };
    visit_expressions(
        values,
        |expr| if is_one(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
    )
    .is_break()
}

/// The rows of a `VALUES` list as a balanced union, since DataFusion computes such a list while it plans.
fn as_selects(rows: &[&[Expr]]) -> SetExpr {
    if rows.len() > 1 {
        let (left, right) = rows.split_at(rows.len() / 2);
        let (left, right) = (Box::new(as_selects(left)), Box::new(as_selects(right)));
        return SetExpr::SetOperation {
            left,
            op: SetOperator::Union,
            set_quantifier: SetQuantifier::All,
            right,
        };
    }
    let item = |(expr, at): (&Expr, usize)| SelectItem::ExprWithAlias {
        expr: expr.clone(),
        alias: Ident::new(format!("col{at}")),
    };
    SetExpr::Select(select_of(rows.iter().copied().flatten().zip(1..).map(item).collect(), None))
}

/// Whether `expr` is the call of a generator. If so, no synonym will be put in its place.
fn mark_generator(expr: &mut Expr) -> bool {
    let Expr::Function(call) = expr else { return false };
    let is_one = is_generator(&call.name);
    if is_one {
        call.name = Ident::new(format!("{GENERATOR}{}", call.name)).into();
    }
    is_one
}

/// The name of the column that a value or an aggregate of a `PIVOT` makes.
fn label(expr: &Expr) -> String {
    match expr {
        Expr::Value(ValueWithSpan { value, .. })
        | Expr::TypedString(TypedString { value: ValueWithSpan { value, .. }, .. }) => {
            value.clone().into_string().unwrap_or_else(|| value.to_string().to_lowercase())
        }
        Expr::Tuple(parts) => format!("{{{}}}", parts.iter().map(label).join(", ")),
        other => other.to_string(),
    }
}

/// A cast of a column keeps the column's name.
fn without_casts(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => without_casts(expr),
        other => other,
    }
}

/// The name that a select item has without an alias, if it is a column or a field of one.
pub fn column_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        Expr::Nested(inner) => column_name(inner),
        Expr::BinaryOp { left, op: BinaryOperator::Custom(name), .. } if name == VARIABLE => {
            column_name(left)
        }
        Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Dot(name) => column_name(name),
            AccessExpr::Subscript(_) => None,
        },
        _ => None,
    }
}
