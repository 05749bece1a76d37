//! Identity columns. A statement numbers its new rows from the column's high-water mark, and moves the
//! mark in its commit, so two that would assign the same numbers conflict.

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, not_impl_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit, when};
use weir_delta::{Action, Column, Identity, Layout, Transaction};
use weir_spark_functions as functions;

use super::Target;
use crate::context::Context;

const SERIAL: &str = "__weir_serial";

impl Target {
    /// `plan`, which has the table's columns, with numbers in place of the nulls of its identity columns.
    pub(crate) fn with_identity_values(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.layout.columns.iter().all(|column| Identity::of(column).is_none()) {
            return Ok(plan);
        }
        let value = |column: &Column| {
            let given = ident(column.name.to_lowercase());
            let Some(Identity { next, step, allows_explicit_insert, .. }) = Identity::of(column) else {
                return Ok(given);
            };
            let number = lit(within_range(column, next)?)
                + lit(step) * (cast(ident(SERIAL), DataType::Int64) - lit(1i64));
            let message = format!(
                "the column {} is GENERATED ALWAYS AS IDENTITY, so it cannot take the value ",
                column.name
            );
            let is_unset =
                functions::ensure().call(vec![given.clone().is_null(), lit(message), given.clone()]);
            let value = if allows_explicit_insert {
                coalesce(vec![given, number])
            } else {
                when(is_unset, number).end()?
            };
            Ok(value.alias(column.name.to_lowercase()))
        };
        let values = self.layout.columns.iter().map(value).collect::<Result<Vec<Expr>>>()?;
        LogicalPlanBuilder::from(plan).window([row_number().alias(SERIAL)])?.project(values)?.build()
    }

    /// Moves each mark past `rows` new rows.
    pub(crate) fn advance_identity_marks(
        &self,
        context: &Context,
        transaction: &mut Transaction,
        rows: u64,
    ) -> Result<()> {
        let (mut columns, mut metadata) = (self.layout.columns.clone(), self.metadata.clone());
        for column in columns.iter_mut().filter(|_| rows > 0) {
            if let Some(Identity { next, step, .. }) = Identity::of(column) {
                let last = within_range(column, next + i128::from(step) * i128::from(rows - 1))?;
                Identity::set_high_water_mark(column, last);
            }
        }
        if columns != self.layout.columns {
            if context.staged().is_some() {
                return not_impl_err!(
                    "several rows of parameters for this statement, on a table with an identity column"
                );
            }
            Layout::store(columns, &mut metadata)?;
            transaction.actions.retain(|action| !matches!(action, Action::Metadata(_)));
            transaction.actions.insert(0, Action::Metadata(metadata));
        }
        Ok(())
    }
}

fn within_range(column: &Column, number: i128) -> Result<i64> {
    number.try_into().or_else(|_| exec_err!("the identity column {} has run out of numbers", column.name))
}
