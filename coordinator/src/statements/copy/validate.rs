//! `VALIDATE`: parses the rows of a `COPY INTO`, and checks them against the table, but writes nothing.

use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::TryStreamExt;
use itertools::Itertools;
use weir_spark_sql::{Binder, Insert};

use crate::answer::{Answer, Reply};
use crate::context::Context;
use crate::statements::insert::new_rows;
use crate::write::{Target, Writer, constraints_of};

const PREVIEW_ROWS: usize = 50;

/// Checks so many `rows`, and returns the first few as the table would have them.
pub(super) async fn validate(
    context: &Context,
    binder: Binder<'_>,
    insert: &Insert,
    mut target: Target,
    rows: u64,
) -> Result<Reply> {
    let plan = new_rows(context, binder, insert, &mut target).await?.0;
    let limit = i64::try_from(rows).ok().map(|it| it as usize);
    let plan = LogicalPlanBuilder::from(target.with_identity_values(plan)?).limit(0, limit)?.build()?;
    let plan = context.planner().optimize(&plan)?;
    let batches = Writer::new(context, &target, constraints_of(context, &target)?)?.checked(&plan).await?;
    let names = target.layout.columns.iter().map(|it| it.name.clone()).collect_vec();
    let mut answer =
        Answer::of_query(Answer::schema_for(&names, plan.schema().inner()), batches, context.zone());
    let (mut preview, mut room) = (Vec::new(), PREVIEW_ROWS);
    while let Some(batch) = answer.batches.try_next().await? {
        let count = batch.num_rows().min(room);
        preview.extend((count > 0).then(|| batch.slice(0, count)));
        room -= count;
    }
    Ok(Reply { rows: concat_batches(&answer.schema, &preview)?, affected: 0 })
}
