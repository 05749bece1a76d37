//! `EXPLAIN` and `EXPLAIN ANALYZE`.

use std::time::Instant;

use datafusion::common::{Result, not_impl_err};
use futures::TryStreamExt;
use serde_json::json;
use weir_spark_sql::{Spellings, Statement};

use super::SessionAccess;
use crate::answer::Reply;
use crate::context::Context;

pub(super) async fn explain(
    context: &Context,
    session: SessionAccess<'_>,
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
        let plan = context
            .planner()
            .optimize(&context.resolver().binder(spellings).query(*query.clone()).await?.plan)?;
        let plans = context.runner().explain(&plan).await?;
        let last = plans.len() - 1;
        for (at, (physical, filters)) in plans.into_iter().enumerate() {
            rows.push((if at == last { "physical_plan" } else { "shared_plan" }, physical));
            rows.extend(filters.into_iter().map(|line| ("runtime_filter", line)));
        }
    } else if !analyze {
        return not_impl_err!("EXPLAIN of this statement; EXPLAIN ANALYZE runs it and shows its scans");
    }
    if analyze {
        let started = Instant::now();
        let answer = super::run(context, session, statement, spellings).await?;
        let count = answer
            .batches
            .try_fold(0, |count, batch| async move { Ok(count + batch.num_rows() as u64) })
            .await;
        let count = answer.affected.unwrap_or(count?);
        rows.extend(context.runner().reports().iter().map(|report| ("scan", report.summary.to_string())));
        rows.push(("result", format!("rows={count}, elapsed_ms={}", started.elapsed().as_millis())));
    }
    if context.activity().state.lock().is_veiled {
        rows.retain(|it| it.0 == "result");
        rows.insert(0, ("physical_plan", "Not shown, since it could tell what a view hides".into()));
    }
    reply(rows)
}

pub(super) fn reply(rows: Vec<(&str, String)>) -> Result<Reply> {
    Reply::texts(
        &["plan_type", "plan"],
        rows.into_iter().map(|(kind, text)| json!([kind, text.replace(weir_error::SERIAL_MARK, "#")])),
    )
}
