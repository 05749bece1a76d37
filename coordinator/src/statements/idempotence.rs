//! `txnAppId` and `txnVersion`: a write that the table has already seen does nothing.

use datafusion::common::{Result, plan_err};
use parking_lot::Mutex;
use weir_delta::{SetTransaction, transaction_versions};
use weir_spark_sql::Statement;

use crate::answer::Reply;
use crate::context::Context;
use crate::session_state::SessionState;
use crate::settings::Setting;

pub(super) async fn unless_repeated(
    context: &Context,
    session: &Mutex<SessionState>,
    statement: &Statement,
    work: impl Future<Output = Result<Reply>>,
) -> Result<Reply> {
    let Some(table) = statement.changed_table().filter(|_| context.staged().is_none()) else {
        return work.await;
    };
    let (app_id, version) =
        match (context.settings().text(Setting::AppId), context.settings().optional(Setting::AppVersion)) {
            ("", None) => return work.await,
            ("", _) | (_, None) => {
                return plan_err!(
                    "set both {} and {}, or neither",
                    Setting::AppId.short_name(),
                    Setting::AppVersion.short_name()
                );
            }
            (app_id, Some(version)) => (app_id, version as i64),
        };
    let reply = if transaction_versions(&*context.resolver().snapshot_to_modify(table).await?)
        .await?
        .get(app_id)
        .is_some_and(|seen| *seen >= version)
    {
        let counts: &[_] = match statement {
            Statement::Insert(_) => &[("num_inserted_rows", 0)],
            Statement::Change(it) if it.source.is_some() => {
                &[("num_updated_rows", 0), ("num_deleted_rows", 0), ("num_inserted_rows", 0)]
            }
            _ => &[],
        };
        Reply::counts(0, counts)?
    } else {
        context.commit_with(SetTransaction::new(app_id.into(), version));
        work.await?
    };
    if context.settings().is_on(Setting::AppVersionReset) {
        session.lock().settings.reset(&Setting::AppVersion.short_name(), &Default::default())?;
    }
    Ok(reply)
}
