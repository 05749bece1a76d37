//! `EXPLAIN` and `EXPLAIN ANALYZE`.

use std::sync::Arc;
use std::time::Instant;

use datafusion::common::{Result, not_impl_err};
use datafusion_distributed::display_plan_ascii;
use futures::TryStreamExt;
use serde_json::json;

use crate::answer::Reply;
use crate::context::Context;
use crate::sql::{Binder, Spellings, Statement};

pub(super) async fn explain(
    context: &Arc<Context>,
    statement: &Statement,
    spellings: &Spellings,
    analyze: bool,
) -> Result<Reply> {
    let query = match statement {
        Statement::Query(query) => Some(query),
        Statement::Insert(insert) => Some(&insert.query),
        Statement::CreateTable(table) => table.query.as_ref(),
        _ => None,
    };
    let mut rows = Vec::new();
    if let Some(query) = query {
        let plan = context.optimize(&Binder::new(context, spellings).query(*query.clone()).await?.plan)?;
        rows.push((
            "physical_plan",
            display_plan_ascii(&*context.explain(&plan).await?, false).trim_end().into(),
        ));
        rows.extend(
            crate::plan::describe_filters(&plan, &context.policy(), &context.state)?
                .into_iter()
                .map(|line| ("runtime_filter", line)),
        );
    } else if !analyze {
        return not_impl_err!("EXPLAIN of this statement; EXPLAIN ANALYZE runs it and shows its scans");
    }
    if analyze {
        let started = Instant::now();
        let answer = super::run(context, statement, spellings).await?;
        let count = answer
            .batches
            .try_fold(0, |count, batch| async move { Ok(count + batch.num_rows() as u64) })
            .await;
        let count = answer.affected.unwrap_or(count.map_err(crate::error::external)?);
        rows.extend(context.reports().iter().map(|report| ("scan", report.summary.to_string())));
        rows.push(("result", format!("rows={count}, elapsed_ms={}", started.elapsed().as_millis())));
    }
    reply(rows)
}

pub(super) fn reply(rows: Vec<(&str, String)>) -> Result<Reply> {
    Reply::texts(
        &["plan_type", "plan"],
        rows.into_iter().map(|(kind, text)| json!([kind, text.replace(crate::sql::SERIAL_MARK, "#")])),
    )
}
