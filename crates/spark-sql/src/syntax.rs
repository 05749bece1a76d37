//! Makes and takes apart the syntax trees of `sqlparser`.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion_common::{Column, DataFusionError, Result, plan_err};
use datafusion_sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion_sql::sqlparser::ast::*;
use datafusion_sql::sqlparser::keywords::Keyword;
use datafusion_sql::sqlparser::tokenizer::Token;

pub(crate) fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

pub(crate) fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}

pub(crate) fn not(expr: Expr) -> Expr {
    Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) }
}

/// The arguments of a call, if they are all plain.
pub(crate) fn arguments(call: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let plain = list
        .args
        .iter()
        .map(|it| if let FunctionArg::Unnamed(FunctionArgExpr::Expr(it)) = it { Some(it) } else { None });
    plain.collect::<Option<_>>().filter(|_| list.clauses.is_empty())
}

/// The arguments for the parameters `names`, each of which may have none.
pub(crate) fn in_order(function: &str, given: Vec<FunctionArg>, names: &[&str]) -> Result<Vec<Option<Expr>>> {
    let (mut values, mut has_named) = (vec![None; names.len()], false);
    for (position, argument) in given.into_iter().enumerate() {
        let (at, value) = match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                has_named = true;
                match names.iter().position(|it| it.eq_ignore_ascii_case(&name.value)) {
                    Some(at) => (at, value),
                    None => {
                        return plan_err!("{function} has no parameter {name}, only ({})", names.join(", "));
                    }
                }
            }
            _ if has_named => return plan_err!("in {function}, the arguments with a name must come last"),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (position, value),
            other => return plan_err!("{function} cannot take {other}"),
        };
        match values.get_mut(at) {
            Some(slot @ None) => *slot = Some(value),
            Some(_) => return plan_err!("{function} is given {} twice", names[at]),
            None => return plan_err!("{function} takes at most {} arguments", names.len()),
        }
    }
    Ok(values)
}

pub fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|it| FunctionArg::Unnamed(FunctionArgExpr::Expr(it))).collect();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// `meaning` with `values` in place of a, b, c and d.
pub(crate) fn substitute(mut meaning: Expr, values: &[&Expr]) -> Expr {
    let ControlFlow::<()>::Continue(()) = visit_expressions_mut(&mut meaning, |expr| {
        if let Expr::Identifier(name) = expr
            && let Some(value) =
                ["a", "b", "c", "d"].iter().position(|it| *it == name.value).and_then(|at| values.get(at))
        {
            *expr = (*value).clone();
        }
        ControlFlow::Continue(())
    }) else {
        return meaning;
    };
    meaning
}

/// How many expressions `expr` is made of.
pub(crate) fn node_count(expr: &Expr) -> usize {
    let mut size = 0;
    let _: ControlFlow<()> = visit_expressions(expr, |_| {
        size += 1;
        ControlFlow::Continue(())
    });
    size
}

pub(crate) fn number(value: impl ToString) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

pub(crate) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// Moves an expression out of its tree.
pub(crate) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// The name that stands for a column of a plan.
pub(crate) fn reference(column: &Column) -> Expr {
    // DataFusion takes a bare name that starts with `@` for a variable.
    let name =
        |text: &str| if text.starts_with('@') { Ident::with_quote('`', text) } else { Ident::new(text) };
    match &column.relation {
        Some(table) => {
            Expr::CompoundIdentifier(table.to_vec().iter().chain([&column.name]).map(|it| name(it)).collect())
        }
        None => Expr::Identifier(name(&column.name)),
    }
}

/// The parts of a name such as `a` or `t.a.b`.
pub(crate) fn path_of(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(path) => Some(path),
        _ => None,
    }
}

pub(crate) fn parts_of(name: &ObjectName) -> Vec<Ident> {
    name.0.iter().filter_map(ObjectNamePart::as_ident).cloned().collect()
}

pub(crate) fn name_from(path: &[Ident]) -> Expr {
    if let [name] = path { Expr::Identifier(name.clone()) } else { Expr::CompoundIdentifier(path.into()) }
}

/// The field of `value` that `names` lead to.
pub(crate) fn field_of(value: Expr, names: &[Ident]) -> Expr {
    if names.is_empty() {
        return value;
    }
    let access_chain = names.iter().map(|name| AccessExpr::Dot(text(&name.value))).collect();
    Expr::CompoundFieldAccess { root: Box::new(Expr::Nested(Box::new(value))), access_chain }
}

pub(crate) fn alias(name: impl Into<Ident>) -> TableAlias {
    TableAlias { explicit: true, name: name.into(), columns: Vec::new(), at: None }
}

pub(crate) fn query_of(body: SetExpr) -> Query {
    Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}

pub(crate) fn derived(query: Query, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived { lateral: false, subquery: Box::new(query), alias, sample: None }
}

/// The relation that a binder knows as `name`.
pub fn table(name: &str) -> TableFactor {
    TableFactor::Table {
        name: Ident::with_quote('`', name).into(),
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

/// `SELECT projection FROM relation`.
pub(crate) fn select_of(projection: Vec<SelectItem>, relation: Option<TableFactor>) -> Box<Select> {
    Box::new(Select {
        select_token: AttachedToken::empty(),
        optimizer_hints: Vec::new(),
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: false,
        projection,
        exclude: None,
        into: None,
        from: Vec::from_iter(relation.map(|relation| TableWithJoins { relation, joins: Vec::new() })),
        lateral_views: Vec::new(),
        prewhere: None,
        selection: None,
        connect_by: Vec::new(),
        group_by: GroupByExpr::Expressions(Vec::new(), Vec::new()),
        cluster_by: Vec::new(),
        distribute_by: Vec::new(),
        sort_by: Vec::new(),
        having: None,
        named_window: Vec::new(),
        qualify: None,
        window_before_qualify: false,
        value_table_mode: None,
        flavor: SelectFlavor::Standard,
    })
}

pub(crate) fn select_all(relation: TableFactor) -> Box<Select> {
    select_of(vec![SelectItem::Wildcard(Default::default())], Some(relation))
}

/// Where a [`walk`] goes from an expression.
pub(crate) enum Step {
    Into,
    Over,
}

/// Visits the expressions of `tree` from the top down, but not those of its subqueries, nor the names of the
/// parameters of its lambdas.
pub(crate) fn walk(tree: &mut impl VisitMut, visit: impl FnMut(&mut Expr) -> Result<Step>) -> Result<()> {
    tree.visit(&mut Walker { visit, skipped: 0, parameters: Vec::new() }).break_value().map_or(Ok(()), Err)
}

struct Walker<F> {
    visit: F,
    /// How deep the walk is within something that it passes over.
    skipped: usize,
    /// Those of each enclosing lambda.
    parameters: Vec<Vec<String>>,
}

impl<F: FnMut(&mut Expr) -> Result<Step>> VisitorMut for Walker<F> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<DataFusionError> {
        self.skipped += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<DataFusionError> {
        self.skipped -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        let is_parameter = |path: &[Ident]| self.parameters.iter().flatten().any(|it| *it == path[0].value);
        if self.skipped > 0 || path_of(expr).is_some_and(is_parameter) {
            self.skipped += 1;
            return ControlFlow::Continue(());
        }
        match ((self.visit)(expr), &*expr) {
            (Err(error), _) => return ControlFlow::Break(error),
            (Ok(Step::Over), _) => self.skipped += 1,
            (_, Expr::Lambda(it)) => {
                self.parameters.push(it.params.iter().map(|it| it.name.value.clone()).collect())
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        if self.skipped > 0 {
            self.skipped -= 1;
        } else if let Expr::Lambda(_) = expr {
            self.parameters.pop();
        }
        ControlFlow::Continue(())
    }
}

pub(crate) fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// The names by which the tables anywhere in `tree` are known.
pub(crate) fn table_names(tree: &impl Visit) -> HashSet<String> {
    struct Names(HashSet<String>);
    impl Visitor for Names {
        type Break = Infallible;

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
            self.0.extend(table_name(factor).map(|it| it.value.clone()));
            ControlFlow::Continue(())
        }
    }
    let mut names = Names(HashSet::new());
    let ControlFlow::Continue(()) = tree.visit(&mut names);
    names.0
}

pub(crate) fn table_name(factor: &TableFactor) -> Option<&Ident> {
    match factor {
        TableFactor::Table { name, alias: None, .. } => name.0.last()?.as_ident(),
        _ => table_alias(factor).map(|it| &it.name),
    }
}

pub(crate) fn table_alias(factor: &TableFactor) -> Option<&TableAlias> {
    use TableFactor::*;
    match factor {
        Table { alias, .. }
        | Derived { alias, .. }
        | Function { alias, .. }
        | UNNEST { alias, .. }
        | NestedJoin { alias, .. }
        | Pivot { alias, .. }
        | Unpivot { alias, .. } => alias.as_ref(),
        _ => None,
    }
}
