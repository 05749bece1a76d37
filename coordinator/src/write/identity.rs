//! Identity columns. A statement numbers its new rows from the column's high-water mark, and moves the
//! mark in its commit, so two that would hand out the same numbers conflict.

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, not_impl_err, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit, when};
use weir_delta::{Action, Column, Layout, Transaction};
use weir_worker::functions;

use super::Target;
use crate::context::Context;

const START: &str = "delta.identity.start";
const STEP: &str = "delta.identity.step";
const TAKES_VALUES: &str = "delta.identity.allowExplicitInsert";
const MARK: &str = "delta.identity.highWaterMark";
const SERIAL: &str = "__weir_serial";

pub(crate) struct Identity {
    /// The number of the next row.
    next: i128,
    step: i64,
    pub(crate) takes_values: bool,
}

impl Identity {
    pub(crate) fn declare(column: &mut Column, start: i64, step: i64, takes_values: bool) -> Result<()> {
        if step == 0 || column.kind.to_string() != "bigint" {
            return plan_err!(
                "the identity column {} must be a BIGINT, and its step cannot be 0",
                column.name
            );
        }
        column.metadata.extend([
            (START.into(), start.into()),
            (STEP.into(), step.into()),
            (TAKES_VALUES.into(), takes_values.into()),
        ]);
        Ok(())
    }

    pub(crate) fn of(column: &Column) -> Option<Self> {
        let number = |key| column.metadata.get(key)?.as_i64();
        let (start, step) = (i128::from(number(START)?), number(STEP).filter(|step| *step != 0)?);
        // The first number of the series that lies past the mark.
        let taken = number(MARK).map_or(0, |mark| {
            ((i128::from(mark) - start) * i128::from(step.signum())).div_euclid(i128::from(step).abs()) + 1
        });
        let takes_values = column.metadata.get(TAKES_VALUES).is_some_and(|it| *it == true);
        Some(Self { next: start + taken.max(0) * i128::from(step), step, takes_values })
    }

    /// Gives `column` the mark of `later`, so that no number is handed out twice.
    pub(crate) fn keep_mark(column: &mut Column, later: &Column) {
        column.metadata.extend(later.metadata.get(MARK).map(|mark| (MARK.into(), mark.clone())));
    }
}

impl Target {
    /// `plan`, which has the table's columns, with numbers in place of the nulls of its identity columns.
    pub(crate) fn numbered(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.layout.columns.iter().all(|column| Identity::of(column).is_none()) {
            return Ok(plan);
        }
        let value = |column: &Column| {
            let given = ident(column.name.to_lowercase());
            let Some(Identity { next, step, takes_values }) = Identity::of(column) else { return Ok(given) };
            let number = lit(within_range(column, next)?)
                + lit(step) * (cast(ident(SERIAL), DataType::Int64) - lit(1i64));
            let message = format!(
                "the column {} is GENERATED ALWAYS AS IDENTITY, so it cannot take the value ",
                column.name
            );
            let is_unset =
                functions::ensure().call(vec![given.clone().is_null(), lit(message), given.clone()]);
            let value =
                if takes_values { coalesce(vec![given, number]) } else { when(is_unset, number).end()? };
            Ok(value.alias(column.name.to_lowercase()))
        };
        let values = self.layout.columns.iter().map(value).collect::<Result<Vec<Expr>>>()?;
        LogicalPlanBuilder::from(plan).window([row_number().alias(SERIAL)])?.project(values)?.build()
    }

    /// Moves each mark past `rows` new rows.
    pub(crate) fn count_out(
        &self,
        context: &Context,
        transaction: &mut Transaction,
        rows: u64,
    ) -> Result<()> {
        let (mut columns, mut metadata) = (self.layout.columns.clone(), self.metadata.clone());
        for column in columns.iter_mut().filter(|_| rows > 0) {
            if let Some(Identity { next, step, .. }) = Identity::of(column) {
                let last = within_range(column, next + i128::from(step) * i128::from(rows - 1))?;
                column.metadata.insert(MARK.into(), last.into());
            }
        }
        if columns != self.layout.columns {
            if context.batch.is_some() {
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
