//! The defaults of columns.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::sql::sqlparser::ast;
use weir_delta::{Column, Layout};
use weir_spark_functions::{fits, padded};
use weir_spark_sql::{check_portable_default, parse_stored_expression};

use crate::context::Context;

/// Whether `value` is the word `DEFAULT`.
pub(crate) fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(it) if it.value == "default" && it.quote_style.is_none())
}

/// The fields of a default go to those of its column by position, as in Spark, whatever their names.
fn default_sql(column: &Column) -> Option<String> {
    let sql = column.default_value()?;
    Some(if column.kind.all_fields().is_empty() { sql.into() } else { cast_sql(sql, column) })
}

fn cast_sql(sql: &str, column: &Column) -> String {
    format!("CAST({sql} AS {})", column.kind.without_lengths().to_ddl())
}

/// The default of `column` as a piece of a query. Without one it is `NULL`.
pub(crate) fn default_syntax(column: &Column) -> Result<ast::Expr> {
    Ok(parse_stored_expression(default_sql(column).as_deref().unwrap_or("NULL"), &[])?.tree)
}

/// The default of `column`, if it has one. It means the same in every session.
pub(super) fn default_of(context: &Context, column: &Column) -> Result<Option<Expr>> {
    default_sql(column).map(|sql| plan(context, column, &sql)).transpose()
}

fn plan(context: &Context, column: &Column, sql: &str) -> Result<Expr> {
    let resolver = context.resolver().without_session();
    parse_stored_expression(sql, &[])
        .and_then(|parsed| {
            resolver.binder(&parsed.spellings).expression(parsed.tree, &DFSchema::empty(), &Layout::default())
        })
        .map_err(|error| error.context(format!("the default of {}", column.name)))
}

/// Refuses a new default that is no constant of its column's type, and stores it so that Spark takes it.
pub(crate) fn check_default(context: &Context, column: &mut Column) -> Result<()> {
    let (Some(sql), Some(value)) = (column.default_value(), default_of(context, column)?) else {
        return Ok(());
    };
    check_portable_default(sql)?;
    if column.is_derived() {
        return plan_err!("the column {} is generated, so it cannot have a default", column.name);
    }
    let needs_rows = |it: &Expr| Ok(matches!(it, Expr::WindowFunction(_) | Expr::AggregateFunction(_)));
    if value.is_volatile() || value.any_column_refs() || value.exists(needs_rows)? {
        return plan_err!("the default of {} must be a constant, or the current time or user", column.name);
    }
    let given = plan(context, column, sql)?.get_type(&DFSchema::empty())?;
    let wanted = column.query_type(context.zone())?;
    let stored = super::assign::cast(value, &DFSchema::empty(), column, &wanted)?;
    let stored = context
        .resolver()
        .evaluate(stored)
        .map_err(|error| error.context(format!("the default of {}", column.name)))?;
    let fits =
        || context.resolver().evaluate(fits(padded(lit(stored), &column.kind), &column.kind, &column.name));
    if column.kind.has_lengths() && fits()? != true.into() {
        return plan_err!("the default of {} is too long for {}", column.name, column.kind);
    }
    let is_plain = given == wanted
        || given.is_null()
        || (given.is_string() && wanted.is_string())
        || (given.is_numeric()
            && wanted.is_numeric()
            && sql.parse::<f64>().is_ok()
            && !(wanted.is_integer() && sql.contains('.')));
    if !is_plain {
        column.set_default_value(Some(cast_sql(sql, column)));
    }
    Ok(())
}
