//! Drivers prepare each query just before they run it. The plan that gave its schema then serves to run it, if the
//! session and its tables are still as they were.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use weir_delta::Snapshot;
use weir_error::Error;
use weir_spark_sql::{BoundQuery, TableName};

use super::Session;
use crate::activity::Script;
use crate::answer::Answer;
use crate::session_state::SessionState;
use crate::statements;

/// After this, a query that was only prepared no longer keeps its snapshots in memory.
const LIFE: Duration = Duration::from_secs(1);

pub(super) struct Described {
    pub(super) sql: String,
    pub(super) state: SessionState,
    pub(super) tables: Vec<(TableName, Arc<Snapshot>)>,
    /// Analyzed.
    pub(super) query: BoundQuery,
}

impl Session {
    pub(super) fn remember(&self, described: Described) {
        let described = Arc::new(described);
        *self.described.lock() = Arc::downgrade(&described);
        tokio::spawn(tokio::time::sleep(LIFE).map(|()| drop(described)));
    }

    /// The answer to `sql`, if that is the query that was just described.
    pub(super) async fn execute_described(&self, sql: &str) -> Option<Result<Answer, Error>> {
        let described = std::mem::take(&mut *self.described.lock()).upgrade()?;
        (described.sql == sql && described.state.is_same_as(&self.state.lock())).then_some(())?;
        let (context, BoundQuery { plan, names }) = (self.unlisted_context(), &described.query);
        let is_current = context.resolver().finds_again(&described.tables);
        let script = Script::new();
        let answer = self.track(sql, &script, |activity| async move {
            let context = self.context(&activity, Vec::new());
            Ok(statements::answer_of(&context, context.planner().optimize_analyzed(plan.clone())?, names))
        });
        if described.tables.iter().all(|(_, it)| it.location.local_path().is_some()) {
            return if is_current.await { Some(answer.await) } else { None };
        }
        // The query runs during the round trip that shows whether its rows may be given out.
        let started = async {
            let Answer { schema, batches, affected } = answer.await?;
            let mut batches = batches.peekable();
            let _ = futures::poll!(Pin::new(&mut batches).peek());
            Ok(Answer { schema, batches: batches.boxed(), affected })
        };
        let (is_current, answer) = tokio::join!(is_current, started);
        is_current.then_some(answer)
    }
}
