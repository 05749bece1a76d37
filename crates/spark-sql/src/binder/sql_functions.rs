//! Binds the body of a function that `CREATE FUNCTION` defined.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion_catalog::empty::EmptyTable;
use datafusion_common::{Column, DFSchema, Result, ScalarValue, plan_err};
use datafusion_expr::{ExprSchemable, LogicalPlan, cast, lit};
use datafusion_sql::sqlparser::ast::{self, SelectItem, SetExpr, visit_expressions, visit_expressions_mut};
use itertools::Itertools;
use weir_delta::Layout;
use weir_error::SERIAL_MARK;
use weir_spark_functions::reference::declaration;

use super::Binder;
use crate::allowed::is_internal;
use crate::names::TableName;
use crate::parser::parse_function;
use crate::relation::{BoundQuery, Relation};
use crate::resolver::{FunctionSource, NameScope};
use crate::rewrite::intervals::cast_to;
use crate::sql_functions::{BoundFunction, BoundParameter, body_of};
use crate::statement::{FunctionBody, FunctionParameter};
use crate::syntax::{self, in_order, query_of, select_of};

/// Boxed, since a body may call other functions.
type Later<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

impl Binder<'_> {
    /// Plans a call of a function that is about to be made. The result has a column for each that it returns.
    pub async fn check_function(&self, name: &str, source: &FunctionSource) -> Result<BoundQuery> {
        let name = name.to_lowercase();
        if is_internal(&name) || (source.is_temporary && declaration(&name).is_some()) {
            return plan_err!("the name {name} belongs to a built-in function");
        }
        let definition = parse_function(&source.sql, source.quotes)?.tree;
        if let FunctionBody::Table { .. } = definition.body {
            return self.bind_table_function(&name, source, None).await;
        }
        Ok(BoundQuery { plan: self.bind_function(&name, source).await?.1, names: vec![name] })
    }

    /// The functions in SQL that `query` calls, by the names in the calls. Only a schema's name lets one have the
    /// name of a function of Spark's.
    pub(super) async fn find_functions(
        &self,
        query: &ast::Query,
    ) -> Result<HashMap<String, Arc<BoundFunction>>> {
        let (mut names, mut found) = (HashMap::new(), HashMap::new());
        let _ = visit_expressions(query, |expr| {
            if let ast::Expr::Function(call) = expr {
                names.entry(call.name.to_string()).or_insert_with(|| call.name.clone());
            }
            ControlFlow::<()>::Continue(())
        });
        names.retain(|text, _| declaration(text).is_none());
        for (text, name) in names {
            let name = TableName::of(&name, self.spellings)?;
            if let Some(source) = self.resolver.sql_function(&name, self.scope).await? {
                found.insert(
                    text,
                    Arc::new(self.bind_function(&name.short().to_lowercase(), &source).await?.0),
                );
            }
        }
        Ok(found)
    }

    /// The function, and its body as a query of a table of parameters.
    fn bind_function<'a>(
        &'a self,
        name: &'a str,
        source: &'a FunctionSource,
    ) -> Later<'a, (BoundFunction, LogicalPlan)> {
        Box::pin(async move {
            let parsed = parse_function(&source.sql, source.quotes)?;
            let FunctionBody::Value { kind, value } = parsed.tree.body else {
                return plan_err!("{name} returns a table, so it belongs in FROM");
            };
            let context = self.context.with_variables(self.context.variables.as_ref().clone());
            let binder = Binder::new(&context, self.resolver, self.scope_of(source), &parsed.spellings);
            // No table within the body can have this name, so the parameters are told from every other column.
            let table = format!("{name}{SERIAL_MARK}{}", binder.scope.view_depth);
            let parameters: Vec<_> =
                parsed.tree.parameters.iter().map(|it| binder.parameter(it, &table)).try_collect()?;

            let mut value = without_select(*value);
            let is_hidden = syntax::table_names(&value).contains(name);
            let _ = visit_expressions_mut(&mut value, |part| {
                if let (ast::Expr::CompoundIdentifier(path), false) = (part, is_hidden)
                    && let [own, parameter, ..] = &mut path[..]
                    && own.value == name
                    && parameters.iter().any(|it| it.column.name == parameter.value)
                {
                    own.value = table.clone();
                }
                ControlFlow::<()>::Continue(())
            });
            let expr = kind.into_iter().fold(value, syntax::cast);
            let item =
                SelectItem::ExprWithAlias { expr, alias: ast::Ident::new(format!("value{SERIAL_MARK}")) };
            let query = query_of(SetExpr::Select(select_of(vec![item], Some(syntax::table(&table)))));
            let fields = parameters.iter().map(|it| Field::new(&it.column.name, it.kind.clone(), true));
            let provider = Arc::new(EmptyTable::new(Arc::new(Schema::new(fields.collect_vec()))));
            let names = parsed.tree.parameters.iter().map(|it| parsed.spellings.of(&it.name)).collect();
            let plan = binder.with(&table, Relation { provider, names }).query(query).await?.plan;

            let (body, kind) = (body_of(name, &plan)?, plan.schema().field(0).data_type().clone());
            Ok((BoundFunction { name: name.into(), parameters, body, kind }, plan))
        })
    }

    /// The rows for `arguments`, which must be constants. Without any, each parameter is null.
    pub(super) fn bind_table_function<'a>(
        &'a self,
        name: &'a str,
        source: &'a FunctionSource,
        arguments: Option<Vec<ast::FunctionArg>>,
    ) -> Later<'a, BoundQuery> {
        Box::pin(async move {
            let parsed = parse_function(&source.sql, source.quotes)?;
            let FunctionBody::Table { columns, query } = parsed.tree.body else {
                return plan_err!("{name} returns a value, so it does not belong in FROM");
            };
            let outside = Binder::new(self.context, self.resolver, self.scope_of(source), &parsed.spellings);
            let names = parsed.tree.parameters.iter().map(|it| it.name.value.as_str()).collect_vec();
            let given = arguments.map(|it| in_order(name, it, &names)).transpose()?;
            let mut values = HashMap::new();
            for (at, parameter) in parsed.tree.parameters.iter().enumerate() {
                let BoundParameter { column, kind, declared, default } =
                    outside.parameter(parameter, name)?;
                let value = match (given.as_ref().map(|it| it[at].clone()), default) {
                    (Some(Some(value)), _) => self.argument(cast_to(value, &declared), Some(&kind))?,
                    (_, Some(default)) => self.context.evaluate(default)?,
                    (Some(None), None) => return plan_err!("{name} needs a value for {}", column.name),
                    (None, None) => self.context.evaluate(cast(lit(ScalarValue::Null), kind))?,
                };
                values.insert(column.name, value);
            }
            let context = self.context.with_variables(self.context.variables.with_arguments(name, values));
            let query = if columns.is_empty() { *query } else { with_columns(*query, columns) };
            Binder::new(&context, self.resolver, outside.scope, &parsed.spellings).query(query).await
        })
    }

    fn scope_of<'a>(&'a self, source: &'a FunctionSource) -> NameScope<'a> {
        NameScope {
            catalog: &source.catalog,
            schema: &source.schema,
            foreign_to: None,
            view_depth: self.scope.view_depth + 1,
            is_in_stored_view: !source.is_temporary,
            authority: self.scope.authority,
        }
    }

    fn parameter(&self, given: &FunctionParameter, table: &str) -> Result<BoundParameter> {
        let none = DFSchema::empty();
        let default = self.expression(given.typed_default(), &none, &Layout::default())?;
        Ok(BoundParameter {
            column: Column::new(Some(datafusion_common::TableReference::bare(table)), &given.name.value),
            kind: default.get_type(&none)?,
            declared: given.kind.clone(),
            default: given.default.is_some().then_some(default),
        })
    }
}

/// `(SELECT x)` as `x`, which unlike a subquery can stand anywhere.
fn without_select(value: ast::Expr) -> ast::Expr {
    if let ast::Expr::Subquery(query) = &value
        && let SetExpr::Select(select) = &*query.body
        && let [SelectItem::UnnamedExpr(only) | SelectItem::ExprWithAlias { expr: only, .. }] =
            &select.projection[..]
        && **query == query_of(SetExpr::Select(select_of(select.projection.clone(), None)))
    {
        return only.clone();
    }
    value
}

/// The rows of `query`, under these names and cast to these types.
fn with_columns(query: ast::Query, columns: Vec<(ast::Ident, ast::DataType)>) -> ast::Query {
    let named =
        |(name, _): &(ast::Ident, _)| ast::TableAliasColumnDef { name: name.clone(), data_type: None };
    let table = ast::TableAlias { columns: columns.iter().map(named).collect(), ..syntax::alias("rows") };
    let item = |(alias, kind): (ast::Ident, _)| SelectItem::ExprWithAlias {
        expr: syntax::cast(ast::Expr::Identifier(alias.clone()), kind),
        alias,
    };
    let items = columns.into_iter().map(item).collect();
    query_of(SetExpr::Select(select_of(items, Some(syntax::derived(query, Some(table))))))
}
