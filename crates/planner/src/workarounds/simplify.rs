//! DataFusion's simplification of expressions, without its rules that change answers:
//!
//! - It intersects and subtracts `IN` lists as if their items were distinct constants and nothing were null
//!   (apache/datafusion#24246).
//! - It turns `CAST(price AS INT) = 10` into `price = 10.00` (apache/datafusion#23095), and drops a
//!   `TRY_CAST` in the same way (apache/datafusion#24702).
//! - It takes `a ^ a` for zero, even where `a` is null (apache/datafusion#24246).
//! - It turns `sum(a + 0.5)` into `sum(a) + 0.5 * count(a)`, with the count cast to the type of the constant.
//!
//! The rules cannot be turned off, but they do not see through an alias. So what they would match is wrapped
//! in one while they run.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyExpressions};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use weir_spark_sql::{has_own_expression, keeping_names};

const HIDDEN: &str = "__weir_hidden";

#[derive(Debug, Default)]
pub(crate) struct Simplify(SimplifyExpressions);

impl OptimizerRule for Simplify {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if !has_own_expression(&plan, &may_need_hiding)? {
            return self.0.rewrite(plan, config);
        }
        let schema = match &plan {
            LogicalPlan::TableScan(scan) => {
                DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
            }
            other => merge_schema(&other.inputs()),
        };
        let is_aggregate = matches!(plan, LogicalPlan::Aggregate(_));
        let simplified = self.0.rewrite(keeping_names(plan, |expr| hide(expr, &schema))?.data, config)?;
        simplified.map_data(|mut plan| {
            // An aggregate may have gained a projection on top.
            if is_aggregate && matches!(plan, LogicalPlan::Projection(_)) {
                plan = plan.map_children(|input| keeping_names(input, reveal))?.data;
            }
            Ok(keeping_names(plan, reveal)?.data)
        })
    }
}

/// The same for an expression that is in no plan.
pub(crate) fn simplify(simplifier: &ExprSimplifier, expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(reveal(simplifier.simplify(hide(expr, schema)?.data)?)?.data)
}

fn may_need_hiding(expr: &Expr) -> bool {
    use Operator::*;
    matches!(
        expr,
        Expr::Cast(_)
            | Expr::TryCast(_)
            | Expr::InList(_)
            | Expr::Not(_)
            | Expr::BinaryExpr(BinaryExpr { op: Or | BitwiseXor, .. })
    ) || is_computed_sum(expr)
}

/// Any expression may become an addition as it is simplified.
fn is_computed_sum(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(call)
        if call.func.name() == "sum" && !matches!(call.params.args[..], [Expr::Column(_)]))
}

fn hide(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::*;
    expr.transform_up(|parent| {
        let operator = if let Expr::BinaryExpr(it) = &parent { Some(it.op) } else { None };
        let (is_sum, mut is_left) = (is_computed_sum(&parent), true);

        parent.map_children(|child| {
            let is_at_risk = match (operator, &child) {
                _ if is_sum => true,
                (Some(BitwiseXor), _) if std::mem::take(&mut is_left) => true,
                // Equalities under `OR`, and inequalities under `NOT`, become lists too.
                (Some(And | Or), Expr::InList(_) | Expr::Not(_))
                | (Some(And), Expr::BinaryExpr(BinaryExpr { op: Or, .. })) => true,
                (_, Expr::TryCast(_)) => true,
                (_, Expr::Cast(cast)) => {
                    cast.expr.get_type(schema).is_ok_and(|from| scale(&from) > scale(cast.field.data_type()))
                }
                _ => false,
            };
            Ok(if is_at_risk && child.any_column_refs() {
                Transformed::yes(child.alias(HIDDEN))
            } else {
                Transformed::no(child)
            })
        })
    })
}

fn scale(kind: &DataType) -> i8 {
    if let DataType::Decimal128(_, scale) = kind { *scale } else { 0 }
}

fn reveal(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| match expr {
        Expr::Alias(alias) if alias.name == HIDDEN => Ok(Transformed::yes(*alias.expr)),
        other => Ok(Transformed::no(other)),
    })
}
