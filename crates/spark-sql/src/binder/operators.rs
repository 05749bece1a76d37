//! Plans arithmetic and field access with Spark's meaning.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion_common::{Column, DFSchema, Result, TableReference, plan_err};
use datafusion_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawFieldAccessExpr, RawWindowExpr,
};
use datafusion_expr::{
    Expr, ExprSchemable, GetFieldAccess, Literal, ScalarUDF, WindowFunctionDefinition, cast,
};
use datafusion_functions::core::expr_fn::get_field;
use datafusion_sql::sqlparser::ast::BinaryOperator;
use weir_spark_functions as functions;

use super::{arguments, temporal};
use crate::rewrite::calls::ARGUMENT;
use crate::rewrite::literals::NARROW;
use crate::rewrite::paths::COLON;

/// For a session in the given time zone.
#[derive(Debug)]
pub(super) struct Operators(pub(super) String);

impl ExprPlanner for Operators {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::*;
        if matches!(&raw.op, Custom(name) if name == NARROW)
            && let Some(value) = raw.left.as_literal()
        {
            return Ok(PlannerResult::Planned(value.cast_to(&DataType::Int32)?.lit()));
        }
        if matches!(&raw.op, Custom(name) if name == ARGUMENT) {
            return arguments::converted(raw.left, &raw.right, schema, &self.0).map(PlannerResult::Planned);
        }
        if matches!(&raw.op, Custom(name) if name == COLON) {
            let is_variant = raw.left.get_type(schema).is_ok_and(|it| weir_delta::is_variant(&it));
            let function = functions::named(if is_variant { "weir_variant_path" } else { "weir_json_path" })?;
            return Ok(PlannerResult::Planned(function.call(vec![raw.left, raw.right])));
        }
        if let Some(planned) = temporal::marked(&mut raw, schema, &self.0)? {
            return Ok(PlannerResult::Planned(planned));
        }
        if let Some(planned) = temporal::binary(&mut raw, schema, &self.0)? {
            return Ok(PlannerResult::Planned(planned));
        }
        let [left, right] =
            [&raw.left, &raw.right].map(|side| side.get_type(schema).unwrap_or(DataType::Null));
        let planned = |function: Arc<ScalarUDF>, sides: [Expr; 2]| {
            Ok(PlannerResult::Planned(function.call(sides.into())))
        };
        match raw.op {
            DuckIntegerDivide => return planned(functions::integer_divide(), [raw.left, raw.right]),
            Divide => return planned(functions::divide(), [raw.left, raw.right]),
            StringConcat => {
                for (side, _) in [(&mut raw.left, &left), (&mut raw.right, &right)]
                    .into_iter()
                    .filter(|it| weir_delta::is_variant(it.1))
                {
                    *side = cast(std::mem::take(side), DataType::Utf8View);
                }
            }
            Plus | Minus | Multiply | Modulo => {
                for (side, own, other) in [(&mut raw.left, &left, &right), (&mut raw.right, &right, &left)] {
                    if own.is_null() && other.is_null() && side.as_literal().is_some() {
                        *side = cast(std::mem::take(side), DataType::Float64);
                    } else if own.is_string() && other.is_numeric() {
                        *side = cast(
                            std::mem::take(side),
                            if other.is_integer() { DataType::Int64 } else { DataType::Float64 },
                        );
                    }
                }
            }
            _ => {}
        }
        Ok(PlannerResult::Original(raw))
    }

    fn plan_aggregate(&self, mut raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        raw.func = functions::uncoerced_aggregate(raw.func);
        Ok(PlannerResult::Original(raw))
    }

    fn plan_window(&self, mut raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if let WindowFunctionDefinition::AggregateUDF(function) = &mut raw.func_def {
            *function = functions::uncoerced_aggregate(function.clone());
        }
        Ok(PlannerResult::Original(raw))
    }

    fn plan_substring(&self, mut arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        if let Some(text) = arguments.first_mut() {
            *text = cast(std::mem::take(text), DataType::Utf8View);
        }
        Ok(PlannerResult::Original(arguments))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut expr, mut kind) = (Expr::Column(Column::from((table, field))), field.data_type().clone());
        for name in names {
            (expr, kind) = field_in(expr, &kind, name)?;
        }
        Ok(PlannerResult::Planned(expr))
    }

    fn plan_field_access(
        &self,
        mut raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let kind = raw.expr.get_type(schema)?;
        match &mut raw.field_access {
            GetFieldAccess::NamedStructField { name } if let Some(Some(name)) = name.try_as_str() => {
                return Ok(PlannerResult::Planned(field_in(raw.expr, &kind, name)?.0));
            }
            GetFieldAccess::ListIndex { key } if matches!(kind, DataType::Map(..)) => {
                return Ok(PlannerResult::Planned(
                    functions::named("element_at")?.call(vec![raw.expr, std::mem::take(key)]),
                ));
            }
            // Spark counts elements from 0, and DataFusion from 1.
            GetFieldAccess::ListIndex { key }
                if matches!(kind, DataType::List(_) | DataType::LargeList(_)) =>
            {
                let index = std::mem::take(&mut **key).cast_to(&DataType::Int64, schema)?;
                let length = datafusion_functions_nested::expr_fn::array_length(raw.expr.clone());
                let inside = index
                    .clone()
                    .gt_eq(0i64.lit())
                    .and(index.clone().lt(length.cast_to(&DataType::Int64, schema)?));
                let is_fine = functions::ensure().call(vec![
                    inside.is_not_false(),
                    "an array has no element ".lit(),
                    index.clone(),
                ]);
                **key = datafusion_expr::when(is_fine, index + 1i64.lit()).end()?;
            }
            _ => {}
        }
        Ok(PlannerResult::Original(raw))
    }
}

/// The field `name` of a struct or of each struct in an array, or that key's value in a map, with its type.
fn field_in(value: Expr, kind: &DataType, name: &str) -> Result<(Expr, DataType)> {
    Ok(match kind {
        _ if weir_delta::is_variant(kind) => {
            return plan_err!("a VARIANT has no field {name}; a colon leads into it, as in value:{name}");
        }
        DataType::List(element) if let Some(field) = field_named(element.data_type(), name) => (
            functions::named("weir_fields")?.call(vec![value, name.lit()]),
            DataType::new_list(field.data_type().clone(), true),
        ),
        DataType::Map(entry, _)
            if let DataType::Struct(pair) = entry.data_type()
                && let [_, inner] = &pair[..] =>
        {
            (functions::named("element_at")?.call(vec![value, name.lit()]), inner.data_type().clone())
        }
        _ => match field_named(kind, name) {
            Some(field) => (get_field(value, field.name().as_str()), field.data_type().clone()),
            None => (get_field(value, name), DataType::Null),
        },
    })
}

fn field_named<'a>(kind: &'a DataType, name: &str) -> Option<&'a Field> {
    let DataType::Struct(fields) = kind else { return None };
    fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase()).map(|field| &**field)
}
