//! Plans arithmetic and field access with Spark's meaning.

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, Result, TableReference};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::binary::binary_numeric_coercion;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, Literal, Operator};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use weir_worker::functions;

#[derive(Debug)]
pub(crate) struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::DuckIntegerDivide => {
                return Ok(PlannerResult::Planned(functions::whole_divide().call(vec![raw.left, raw.right])));
            }
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let [left, right] =
            [&raw.left, &raw.right].map(|side| side.get_type(schema).unwrap_or(DataType::Null));
        let common = (left.is_integer() && right.is_integer())
            .then(|| binary_numeric_coercion(&left, &right))
            .flatten();
        Ok(match (functions::checked(operator), common) {
            (Some(checked), Some(kind)) if kind.is_integer() => PlannerResult::Planned(
                checked.call(vec![raw.left.cast_to(&kind, schema)?, raw.right.cast_to(&kind, schema)?]),
            ),
            (None, _) if !left.is_temporal() => {
                PlannerResult::Planned(functions::divide().call(vec![raw.left, raw.right]))
            }
            _ => PlannerResult::Original(raw),
        })
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut expr, mut kind) = (Expr::Column(Column::from((table, field))), field.data_type());
        for name in names {
            let inner = field_named(kind, name);
            expr = get_field(expr, inner.map_or(name, Field::name).as_str());
            kind = inner.map_or(&DataType::Null, Field::data_type);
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
            GetFieldAccess::NamedStructField { name } => {
                if let Some(field) = name.try_as_str().flatten().and_then(|name| field_named(&kind, name)) {
                    *name = field.name().as_str().into();
                }
            }
            // Spark counts elements from 0, and DataFusion from 1.
            GetFieldAccess::ListIndex { key }
                if matches!(kind, DataType::List(_) | DataType::LargeList(_)) =>
            {
                let index = std::mem::take(&mut **key).cast_to(&DataType::Int64, schema)?;
                let length = datafusion::functions_nested::expr_fn::array_length(raw.expr.clone());
                let inside = index
                    .clone()
                    .gt_eq(0i64.lit())
                    .and(index.clone().lt(length.cast_to(&DataType::Int64, schema)?));
                let is_fine = functions::ensure().call(vec![
                    inside.is_not_false(),
                    "an array has no element ".lit(),
                    index.clone(),
                ]);
                **key = datafusion::logical_expr::when(is_fine, index + 1i64.lit()).end()?;
            }
            _ => {}
        }
        Ok(PlannerResult::Original(raw))
    }
}

fn field_named<'a>(kind: &'a DataType, name: &str) -> Option<&'a Field> {
    let DataType::Struct(fields) = kind else { return None };
    fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase()).map(|field| &**field)
}
