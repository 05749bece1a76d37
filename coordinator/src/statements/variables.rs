//! `DECLARE`, `SET VAR` and `DROP TEMPORARY VARIABLE`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, cast};
use itertools::Itertools;
use parking_lot::Mutex;
use weir_spark_sql::{Binder, VariableChange, columns_of};

use crate::answer::Reply;
use crate::context::Context;
use crate::session_state::SessionState;

pub(super) async fn change(
    context: &Context,
    binder: Binder<'_>,
    session: &Mutex<SessionState>,
    change: &VariableChange,
) -> Result<Reply> {
    let mut variables = session.lock().variables.as_ref().clone();
    let unknown = |name| plan_datafusion_err!("there is no variable {name}; DECLARE it first");
    match change {
        VariableChange::Declare { names, value, replaces } => {
            let row = only_row(context, binder.query(*value.clone()).await?.plan).await?;
            for (name, value) in names.iter().cartesian_product(row) {
                if !replaces && variables.value(name).is_some() {
                    return plan_err!("the variable {name} already exists; use DECLARE OR REPLACE");
                }
                variables.set_value(name, value)?;
            }
        }
        VariableChange::Set { names, values } => {
            let kind = |name| variables.value(name).map(ScalarValue::data_type).ok_or_else(|| unknown(name));
            let kinds: Vec<DataType> = names.iter().map(String::as_str).map(kind).try_collect()?;
            let plan = binder.query(*values.clone()).await?.plan;
            if plan.schema().fields().len() != names.len() || !names.iter().all_unique() {
                return plan_err!("SET VAR needs one value for each variable");
            }
            let typed = columns_of(&plan)
                .into_iter()
                .zip(kinds)
                .zip(names)
                .map(|((value, kind), name)| cast(value, kind).alias(name));
            let row = only_row(context, LogicalPlanBuilder::from(plan).project(typed)?.build()?).await?;
            for (name, value) in names.iter().zip(row) {
                variables.set_value(name, value)?;
            }
        }
        VariableChange::Drop { name, if_exists } => {
            if !variables.remove_value(name) && !if_exists {
                return Err(unknown(name));
            }
        }
    }
    session.lock().variables = Arc::new(variables);
    Ok(Reply::none())
}

/// Nulls, if there is no row.
async fn only_row(context: &Context, plan: LogicalPlan) -> Result<Vec<ScalarValue>> {
    let plan = context.planner().analyze(LogicalPlanBuilder::from(plan).limit(0, Some(2))?.build()?)?;
    let mut batches = context.runner().collect(&plan).await?;
    batches.retain(|batch| batch.num_rows() > 0);
    match &batches[..] {
        [] => plan.schema().fields().iter().map(|field| ScalarValue::try_from(field.data_type())).collect(),
        [row] if row.num_rows() == 1 => {
            row.columns().iter().map(|it| Ok(ScalarValue::try_from_array(it, 0)?.compacted())).collect()
        }
        _ => plan_err!("the query for a variable gave more than one row"),
    }
}
