//! Fits values to a table's columns.

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::functions::core::expr_fn::{get_field, nullif};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::sql::sqlparser::ast;
use weir_delta::{Column, ColumnPath, Layout, is_variant};
use weir_spark_functions as functions;
use weir_spark_sql::{BoundQuery, call};

use super::constraints::stored_expression;
use super::defaults::default_of;
use crate::context::Context;

const SHIELD: &str = "coalesce";

/// The columns of `query`, without a bare `NULL` for a column that the table has.
pub(crate) fn storable_columns(
    context: &Context,
    query: &BoundQuery,
    layout: &Layout,
) -> Result<Vec<Column>> {
    let named = query.names.iter().zip(query.plan.schema().columns()).zip(query.plan.schema().fields());
    let kept = named.filter(|((name, _), field)| !field.data_type().is_null() || layout.find(name).is_err());
    let (names, columns): (_, Vec<_>) =
        kept.map(|((name, column), _)| (name.clone(), Expr::Column(column))).unzip();
    context.resolver().columns_of(&BoundQuery {
        plan: LogicalPlanBuilder::from(query.plan.clone()).project(columns)?.build()?,
        names,
    })
}

/// `query` with types that a file can store: what has only nulls becomes text.
pub(crate) fn with_storable_nulls(context: &Context, query: BoundQuery) -> Result<BoundQuery> {
    retyped(context, query, &|kind| kind.is_null().then_some(DataType::Utf8))
}

/// Likewise for a client's rows, whose unsigned 64-bit integers become decimals, as those of Parquet do.
pub(crate) fn with_storable_uploads(context: &Context, query: BoundQuery) -> Result<BoundQuery> {
    retyped(context, query, &|kind| match kind {
        DataType::Null => Some(DataType::Utf8),
        DataType::UInt64 => Some(DataType::Decimal128(20, 0)),
        _ => None,
    })
}

/// Casts the plain values of `query`, at any depth, to what `change` makes of their type.
fn retyped(
    context: &Context,
    query: BoundQuery,
    change: &dyn Fn(&DataType) -> Option<DataType>,
) -> Result<BoundQuery> {
    fn changed(kind: &DataType, change: &dyn Fn(&DataType) -> Option<DataType>) -> DataType {
        let inner = |field: &FieldRef| {
            FieldRef::new(Field::clone(field).with_data_type(changed(field.data_type(), change)))
        };
        match kind {
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
            DataType::List(element) => DataType::List(inner(element)),
            DataType::LargeList(element) => DataType::LargeList(inner(element)),
            DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
            DataType::Dictionary(_, values) => change(values).unwrap_or(kind.clone()),
            _ => change(kind).unwrap_or(kind.clone()),
        }
    }
    let plan = context.planner().analyze(query.plan)?;
    let column =
        |(column, field): (datafusion::common::Column, &FieldRef)| match changed(field.data_type(), change) {
            kind if kind == *field.data_type() => Ok(Expr::Column(column)),
            kind => Ok(functions::store()
                .call(vec![column.clone().into(), lit(ScalarValue::try_from(&kind)?)])
                .alias(column.name)),
        };
    let columns: Vec<Expr> =
        plan.schema().columns().into_iter().zip(plan.schema().fields()).map(column).collect::<Result<_>>()?;
    Ok(BoundQuery { plan: LogicalPlanBuilder::from(plan).project(columns)?.build()?, names: query.names })
}

/// Wraps a value of a `VALUES` list, so that [`store_values`] does not take its own cast for DataFusion's.
pub(crate) fn shield(value: &mut ast::Expr) {
    if !matches!(value, ast::Expr::Value(_)) {
        *value = call(SHIELD, vec![std::mem::replace(value, ast::Expr::value(ast::Value::Null))]);
    }
}

fn unshielded(value: Expr) -> Expr {
    match value {
        Expr::ScalarFunction(mut it) if it.name() == SHIELD && it.args.len() == 1 => it.args.remove(0),
        other => other,
    }
}

/// If `plan` is a `VALUES` list for `columns`, gives the casts that DataFusion put there the meaning of
/// an assignment.
pub(crate) fn store_values(mut plan: LogicalPlan, columns: &[&Column]) -> Result<LogicalPlan> {
    if let LogicalPlan::Values(list) = &mut plan {
        for (value, column) in list.values.iter_mut().flat_map(|row| row.iter_mut().zip(columns)) {
            *value = match std::mem::take(value) {
                Expr::Cast(to) => {
                    cast(unshielded(*to.expr), &DFSchema::empty(), column, to.field.data_type())?
                }
                other => unshielded(other),
            };
        }
    }
    Ok(plan)
}

/// `input` with a table's columns and then `extra`. `values` has one entry for each column; a
/// column without a value is generated, or gets its default, or null.
pub(crate) fn assign(
    context: &Context,
    layout: &Layout,
    input: &LogicalPlan,
    values: Vec<Option<Expr>>,
    extra: Vec<Expr>,
) -> Result<LogicalPlan> {
    let input = context.planner().analyze(input.clone())?;
    let fit = |at: usize, value: Expr, schema: &DFSchema| {
        let column = &layout.columns[at];
        let value = cast(value, schema, column, &column.query_type(context.zone())?)?;
        let value = if column.kind.has_lengths() { functions::padded(value, &column.kind) } else { value };
        let value = if layout.partitions.contains(&at) { as_partition_value(value, column) } else { value };
        Result::<_>::Ok(value.alias(column.name.to_lowercase()))
    };
    let generated: Vec<_> = layout
        .columns
        .iter()
        .zip(&values)
        .map(|(column, value)| column.generation().filter(|_| value.is_none()))
        .collect();
    let given = values.into_iter().enumerate().map(|(at, value)| {
        let value =
            value.map_or_else(|| default_of(context, &layout.columns[at]), |value| Ok(Some(value)))?;
        fit(at, value.unwrap_or(lit(ScalarValue::Null)), input.schema())
    });
    let columns: Vec<Expr> = given.chain(extra.into_iter().map(Ok)).collect::<Result<_>>()?;
    let plan = LogicalPlanBuilder::from(input).project(columns)?;
    if generated.iter().all(Option::is_none) {
        return plan.build();
    }
    let schema = plan.schema().clone();
    let columns = schema.columns().into_iter().enumerate().map(|(at, column)| match generated.get(at) {
        Some(Some(sql)) => fit(at, stored_expression(context, sql, &schema, layout)?, &schema),
        _ => Ok(Expr::Column(column)),
    });
    plan.project(columns.collect::<Result<Vec<_>>>()?)?.build()
}

/// An empty string is stored as a null partition, so the table's constraints must see it as one.
pub(super) fn as_partition_value(value: Expr, column: &Column) -> Expr {
    if column.kind.is_text() { nullif(value, lit(ScalarValue::Utf8View(Some(String::new())))) } else { value }
}

pub(super) fn cast(value: Expr, schema: &DFSchema, column: &Column, wanted: &DataType) -> Result<Expr> {
    let given = value.get_type(schema)?;
    let is_number_for_time =
        |a: &DataType, b: &DataType| (a.is_numeric() || *a == DataType::Boolean) && b.is_temporal();
    let is_absurd = is_number_for_time(&given, wanted)
        || is_number_for_time(wanted, &given)
        || given.is_nested() != wanted.is_nested();
    match given {
        _ if given == *wanted => Ok(value),
        DataType::Null => Ok(lit(ScalarValue::try_from(wanted)?)),
        _ if is_variant(&given) != is_variant(wanted) => plan_err!(
            "the column {} is of type {}, and cannot store a value of type {}; use parse_json, to_variant_object or CAST",
            column.name,
            column.kind,
            functions::type_name(&given).to_lowercase()
        ),
        _ if given.is_string() && wanted.is_string() => value.cast_to(wanted, schema),
        _ if !is_absurd && (wanted.is_nested() || arrow::compute::can_cast_types(&given, wanted)) => {
            Ok(functions::store().call(vec![value, lit(ScalarValue::try_from(wanted)?), lit(&column.name)]))
        }
        _ => plan_err!(
            "the column {} is of type {}, and cannot store a value of type {given}",
            column.name,
            column.kind
        ),
    }
}

/// The value at `path` in a plan that has the table's columns.
pub(crate) fn field_of(layout: &Layout, path: &ColumnPath) -> Expr {
    let column = ident(layout.columns[path.column].name.to_lowercase());
    path.fields.iter().fold(column, |parent, name| get_field(parent, name.as_str()))
}
