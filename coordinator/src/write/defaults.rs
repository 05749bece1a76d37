//! The defaults of columns.

use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast;
use weir_delta::{Column, Layout};
use weir_spark_sql::{check_portable_default, parse_stored_expression};

use crate::context::Context;

/// Whether `value` is the word `DEFAULT`.
pub(crate) fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(it) if it.value == "default" && it.quote_style.is_none())
}

/// The default of `column` as a piece of a query. Without one it is `NULL`.
pub(crate) fn default_syntax(column: &Column) -> Result<ast::Expr> {
    Ok(parse_stored_expression(column.default_value().unwrap_or("NULL"), &[])?.tree)
}

/// The default of `column`, if it has one. It means the same in every session.
pub(super) fn default_of(context: &Context, column: &Column) -> Result<Option<Expr>> {
    let plan = |sql: &str| {
        let (parsed, resolver) = (parse_stored_expression(sql, &[])?, context.resolver().without_session());
        resolver.binder(&parsed.spellings).expression(parsed.tree, &DFSchema::empty(), &Layout::default())
    };
    column
        .default_value()
        .map(plan)
        .transpose()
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
    if value.is_volatile() || value.any_column_refs() {
        return plan_err!("the default of {} must be a constant, or the current time or user", column.name);
    }
    let (given, wanted) = (value.get_type(&DFSchema::empty())?, column.query_type(context.zone())?);
    let stored = super::assign::cast(value, &DFSchema::empty(), column, &wanted)?;
    let stored = context
        .resolver()
        .evaluate(stored)
        .map_err(|error| error.context(format!("the default of {}", column.name)))?;
    column.kind.fitted(&stored.to_array()?)?;
    let is_plain = given == wanted
        || given.is_null()
        || (given.is_string() && wanted.is_string())
        || (given.is_numeric()
            && wanted.is_numeric()
            && sql.parse::<f64>().is_ok()
            && !(wanted.is_integer() && sql.contains('.')));
    if !is_plain {
        column.set_default_value(Some(format!("CAST({sql} AS {})", column.kind.without_lengths().to_ddl())));
    }
    Ok(())
}
