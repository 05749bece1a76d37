//! The syntax that Weir plans. `sqlparser` reads much more, and DataFusion drops some of that without a word.
//!
//! So each node is taken apart with no `..`, and a field that a new version adds fails the build here.

use std::fmt::Display;
use std::ops::ControlFlow;

use datafusion_common::{DataFusionError, Result, not_impl_err, plan_err};
use datafusion_sql::sqlparser::ast::*;

use crate::spellings::Spellings;

pub(crate) fn check(tree: &impl Visit, spellings: &Spellings) -> Result<()> {
    tree.visit(&mut Checker(spellings)).break_value().map_or(Ok(()), Err)
}

struct Checker<'a>(&'a Spellings);

fn flow(checked: Result<()>) -> ControlFlow<DataFusionError> {
    checked.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl Visitor for Checker<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, it: &Query) -> ControlFlow<DataFusionError> {
        flow(query(it))
    }

    fn pre_visit_select(&mut self, it: &Select) -> ControlFlow<DataFusionError> {
        flow(select(it))
    }

    fn pre_visit_table_factor(&mut self, it: &TableFactor) -> ControlFlow<DataFusionError> {
        flow(factor(it))
    }

    fn pre_visit_expr(&mut self, it: &Expr) -> ControlFlow<DataFusionError> {
        flow(expression(it).and_then(|()| self.0.check_guessed_names(it)))
    }
}

/// Refuses the first clause that is there.
fn none_of<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses.iter().find(|it| it.0).map_or(Ok(()), |(_, name)| refuse(name))
}

fn refuse(what: impl Display) -> Result<()> {
    not_impl_err!("{what}")
}

fn query(it: &Query) -> Result<()> {
    let Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        // They become plain clauses first.
        pipe_operators: _,
    } = it;
    for Cte { alias, query: _, from, materialized: _, closing_paren_token: _ } in
        with.iter().flat_map(|it| &it.cte_tables)
    {
        none_of([(from.is_some(), "FROM after a CTE")])?;
        table_alias(Some(alias))?;
    }
    let mut bodies = vec![&**body];
    while let Some(body) = bodies.pop() {
        match body {
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => {}
            SetExpr::SetOperation { left, op: _, set_quantifier: _, right } => {
                bodies.extend([&**left, &**right])
            }
            SetExpr::Table(_) => return refuse("TABLE as a query; use SELECT * FROM"),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return refuse("a write within a query");
            }
        }
    }
    match order_by {
        Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => sort_keys(keys)?,
        Some(other) => return refuse(other),
        None => {}
    }
    none_of([
        (
            matches!(limit_clause, Some(LimitClause::LimitOffset { limit: _, offset: _, limit_by }) if !limit_by.is_empty()),
            "LIMIT BY",
        ),
        (fetch.is_some(), "FETCH; use LIMIT"),
        (!locks.is_empty(), "FOR UPDATE and FOR SHARE"),
        (for_clause.is_some(), "FOR JSON, FOR XML and FOR BROWSE"),
        (settings.is_some(), "SETTINGS"),
        (format_clause.is_some(), "FORMAT"),
    ])
}

fn sort_keys(keys: &[OrderByExpr]) -> Result<()> {
    keys.iter().try_for_each(|OrderByExpr { expr: _, options: _, with_fill }| {
        none_of([(with_fill.is_some(), "WITH FILL")])
    })
}

fn select(it: &Select) -> Result<()> {
    let Select {
        select_token: _,
        optimizer_hints: _,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection: _,
        exclude,
        into,
        from,
        lateral_views: _,
        prewhere,
        selection: _,
        connect_by,
        group_by: _,
        cluster_by: _,
        distribute_by: _,
        sort_by,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: _,
    } = it;
    sort_keys(sort_by)?;
    none_of([
        (select_modifiers.is_some(), "modifiers of SELECT"),
        (top.is_some(), "TOP; use LIMIT"),
        (exclude.is_some(), "EXCLUDE after a select list"),
        (into.is_some(), "SELECT INTO; use CREATE TABLE AS"),
        (
            from.iter()
                .flat_map(|it| &it.joins)
                .any(|Join { relation: _, global, join_operator: _ }| *global),
            "GLOBAL JOIN",
        ),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY; use WITH RECURSIVE"),
        (value_table_mode.is_some(), "SELECT AS STRUCT and SELECT AS VALUE"),
    ])
}

fn table_alias(alias: Option<&TableAlias>) -> Result<()> {
    let Some(TableAlias { explicit: _, name: _, columns, at }) = alias else { return Ok(()) };
    none_of([
        (
            columns.iter().any(|TableAliasColumnDef { name: _, data_type }| data_type.is_some()),
            "types in an alias; use CAST",
        ),
        (at.is_some(), "AT after an alias"),
    ])
}

fn factor(it: &TableFactor) -> Result<()> {
    let alias = match it {
        TableFactor::Table {
            name: _,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample: _,
            index_hints,
        } => {
            none_of([
                (
                    args.as_ref().is_some_and(|TableFunctionArgs { args: _, settings }| settings.is_some()),
                    "SETTINGS",
                ),
                (!with_hints.is_empty() || !index_hints.is_empty(), "options or hints after a table's name"),
                (version.is_some(), "this form of time travel; use VERSION AS OF or TIMESTAMP AS OF"),
                (*with_ordinality, "WITH ORDINALITY; use posexplode"),
                (!partitions.is_empty(), "PARTITION after a table's name; use WHERE"),
                (json_path.is_some(), "a path after a table's name"),
            ])?;
            alias
        }
        TableFactor::Function { lateral: _, name, args: _, with_ordinality, alias } => {
            none_of([(*with_ordinality, "WITH ORDINALITY; use posexplode")])?;
            if !crate::generators::is_generator(name) {
                return refuse(format_args!("LATERAL before {name}"));
            }
            alias
        }
        TableFactor::UNNEST { alias, array_exprs: _, with_offset, with_offset_alias: _, with_ordinality } => {
            none_of([(*with_offset || *with_ordinality, "UNNEST with positions; use posexplode")])?;
            alias
        }
        TableFactor::Pivot {
            table: _,
            aggregate_functions: _,
            value_column: _,
            value_source: _,
            default_on_null,
            alias,
        } => {
            none_of([(default_on_null.is_some(), "DEFAULT ON NULL")])?;
            alias
        }
        TableFactor::Derived { lateral: _, subquery: _, alias, sample: _ }
        | TableFactor::NestedJoin { table_with_joins: _, alias }
        | TableFactor::Unpivot { table: _, value: _, name: _, columns: _, null_inclusion: _, alias } => alias,
        other => return refuse(other),
    };
    table_alias(alias.as_ref())
}

/// Whether a function of this name is one that only the planner puts into a plan, with arguments that it trusts.
pub(crate) fn is_internal(name: &str) -> bool {
    name.trim_start_matches(['`', '"', '_']).starts_with("weir_")
}

fn function(it: &Function) -> Result<()> {
    let Function {
        name,
        uses_odbc_syntax: _,
        parameters,
        args,
        filter: _,
        null_treatment: _,
        over,
        within_group,
    } = it;
    if is_internal(&name.to_string()) {
        return plan_err!("there is no function {name}");
    }
    if ["date_part", "datepart"].contains(&&*name.to_string()) {
        crate::syntax::arguments(it).unwrap_or_default().first().map_or(Ok(()), date_part)?;
    }
    sort_keys(within_group)?;
    if let Some(WindowType::WindowSpec(WindowSpec {
        window_name: _,
        partition_by: _,
        order_by,
        window_frame: _,
    })) = over
    {
        sort_keys(order_by)?;
    }
    if let FunctionArguments::List(FunctionArgumentList { duplicate_treatment: _, args, clauses }) = args {
        if args.iter().any(|it| matches!(it, FunctionArg::Unnamed(FunctionArgExpr::WildcardWithOptions(_)))) {
            return refuse("* with EXCEPT in a call");
        }
        if let Some(other) = clauses.iter().find(|it| {
            !matches!(
                it,
                FunctionArgumentClause::IgnoreOrRespectNulls(_) | FunctionArgumentClause::OrderBy(_)
            )
        }) {
            return refuse(format_args!("{other} in a call"));
        }
    }
    none_of([(*parameters != FunctionArguments::None, "two lists of arguments")])
}

/// Spark lacks these parts, and DataFusion gives them one type in a plan and another when it runs.
fn date_part(field: &impl Display) -> Result<()> {
    match field.to_string().trim_matches('\'').to_uppercase().as_str() {
        "EPOCH" => refuse("the part EPOCH; use unix_timestamp or unix_micros"),
        "NANOSECOND" | "NANOSECONDS" => refuse("the part NANOSECOND; use SECOND"),
        _ => Ok(()),
    }
}

fn expression(it: &Expr) -> Result<()> {
    use Expr::*;
    match it {
        Function(call) => function(call),
        Extract { field, syntax: _, expr: _ } => date_part(field),
        Cast { kind, expr: _, data_type: _, array, format } => none_of([
            (*kind == CastKind::SafeCast, "SAFE_CAST; use TRY_CAST"),
            (*array, "CAST .. ARRAY"),
            (format.is_some(), "FORMAT in a cast"),
        ]),
        Struct { values: _, fields } => none_of([(!fields.is_empty(), "STRUCT<..>(..); use CAST")]),
        Lambda(LambdaFunction { params, body: _, syntax: _ }) => none_of([(
            params.iter().any(|LambdaFunctionParameter { name: _, data_type }| data_type.is_some()),
            "types for the parameters of a lambda",
        )]),
        Identifier(_)
        | CompoundIdentifier(_)
        | CompoundFieldAccess { root: _, access_chain: _ }
        | JsonAccess { value: _, path: _ }
        | IsFalse(_)
        | IsNotFalse(_)
        | IsTrue(_)
        | IsNotTrue(_)
        | IsNull(_)
        | IsNotNull(_)
        | IsUnknown(_)
        | IsNotUnknown(_)
        | IsDistinctFrom(_, _)
        | IsNotDistinctFrom(_, _)
        | InList { expr: _, list: _, negated: _ }
        | InSubquery { expr: _, subquery: _, negated: _ }
        | Between { expr: _, negated: _, low: _, high: _ }
        | BinaryOp { left: _, op: _, right: _ }
        | Like { negated: _, any: _, expr: _, pattern: _, escape_char: _ }
        | ILike { negated: _, any: _, expr: _, pattern: _, escape_char: _ }
        | SimilarTo { negated: _, expr: _, pattern: _, escape_char: None }
        | RLike { negated: _, expr: _, pattern: _, regexp: _ }
        | AnyOp { left: _, compare_op: _, right: _, is_some: _ }
        | AllOp { left: _, compare_op: _, right: _ }
        | UnaryOp { op: _, expr: _ }
        | AtTimeZone { timestamp: _, time_zone: _ }
        | Position { expr: _, r#in: _ }
        | Substring { expr: _, substring_from: _, substring_for: _, special: _, shorthand: _ }
        | Trim { trim_where: _, trim_what: _, expr: _, trim_characters: _ }
        | Overlay { expr: _, overlay_what: _, overlay_from: _, overlay_for: _ }
        | Nested(_)
        | Value(_)
        | TypedString(_)
        | Case { case_token: _, end_token: _, operand: _, conditions: _, else_result: _ }
        | Exists { subquery: _, negated: _ }
        | Subquery(_)
        | GroupingSets(_)
        | Cube(_)
        | Rollup(_)
        | Tuple(_)
        | Named { expr: _, name: _ }
        | Dictionary(_)
        | Map(_)
        | Array(_)
        | Interval(_) => Ok(()),
        Collate { expr: _, collation: _ } => refuse("collations"),
        other => refuse(other),
    }
}
