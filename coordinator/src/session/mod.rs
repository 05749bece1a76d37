//! One client's session: the way from its text to an answer. The Flight service and the console
//! know only this.

mod described;
mod metadata;
mod options;
mod prepare;
mod script;

use std::sync::{Arc, Weak};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, ScalarValue};
use futures::TryFutureExt;
use parking_lot::Mutex;
use weir_error::{Error, ErrorClass};
use weir_spark_sql::{Statement, TableName};
use weir_worker::Batches;

use self::described::Described;
pub use self::metadata::TableReport;
pub use self::options::OptionError;
pub use self::script::Reach;
use crate::activity::{Activity, Monitor, Progress, Script, StatementGuard};
use crate::answer::Answer;
use crate::context::Context;
use crate::coordinator::Coordinator;
use crate::panics::catch_panics;
use crate::resolver::{NameResolver, SystemSources};
use crate::runner::Runner;
use crate::session_state::SessionState;
use crate::settings::Setting;
use crate::statements::{self, Ingest, SessionAccess, in_order, parameter_rows};
use crate::users::User;

/// The backoff before a statement runs again is random up to this, doubled for each conflict up to the sixth.
const CONFLICT_DELAY: Duration = Duration::from_millis(20);

pub struct Session {
    coordinator: Arc<Coordinator>,
    user: User,
    monitor: Monitor,
    state: Mutex<SessionState>,
    latest: Mutex<Option<Arc<Activity>>>,
    described: Mutex<Weak<Described>>,
}

impl Session {
    pub fn new(coordinator: &Arc<Coordinator>, user: User) -> Self {
        Self {
            coordinator: coordinator.clone(),
            monitor: Monitor::new(coordinator.activities.clone(), user.clone()),
            user,
            state: Mutex::new(SessionState::new(coordinator.defaults.clone())),
            latest: Mutex::default(),
            described: Mutex::default(),
        }
    }

    /// A session in which a person types Spark's SQL.
    pub fn typed_by_hand(self) -> Self {
        self.state.lock().settings.expect_strings_in_double_quotes();
        self
    }

    pub fn user(&self) -> &User {
        &self.user
    }

    /// The statements, of any session, that this one's user may see.
    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    /// This session's latest statement.
    fn latest(&self) -> Option<Arc<Activity>> {
        self.latest.lock().clone()
    }

    pub fn progress(&self) -> Progress {
        self.latest().map(|activity| activity.veiled().progress()).unwrap_or_default()
    }

    /// Cancels this session's latest statement, and the rest of its script.
    pub fn cancel(&self) {
        if let Some(activity) = self.latest() {
            activity.cancel();
        }
    }

    /// Writes `batches` to a table in one commit.
    pub async fn ingest(
        &self,
        destination: Ingest,
        schema: SchemaRef,
        batches: Batches,
    ) -> Result<Answer, Error> {
        let name = format!("-- bulk ingest into {}", destination.table);
        let work = |activity: Arc<Activity>| async move {
            self.admit_write(&activity).await?;
            Ok(statements::ingest(&self.context(&activity, Vec::new()), destination, schema, batches)
                .await?
                .into())
        };
        self.track(&name, &Script::new(), work).await
    }

    /// Does `work` as one statement, which is listed and can be stopped.
    async fn track<F: Future<Output = Result<Answer>>>(
        &self,
        sql: &str,
        script: &Arc<Script>,
        work: impl FnOnce(Arc<Activity>) -> F,
    ) -> Result<Answer, Error> {
        let seconds = |setting| Duration::from_secs(self.state.lock().settings.amount(setting));
        let (timeout, idle_limit) = (seconds(Setting::Timeout), seconds(Setting::Idle));
        let activity = script.begin(&self.user.name, sql, timeout)?;
        *self.latest.lock() = Some(activity.clone());
        let guard = StatementGuard::begin(&self.coordinator.activities, &activity, idle_limit)?;
        guard.answer(catch_panics(work(activity)).err_into()).await
    }

    /// Runs one statement, and again after a conflict or the loss of a worker.
    async fn run(&self, activity: Arc<Activity>, sql: &str, parameters: &[RecordBatch]) -> Result<Answer> {
        let state = self.state.lock().clone();
        let parsed = &state.parse(sql)?;
        let given = parameters.first().map_or(0, RecordBatch::num_columns);
        let parameters = &in_order(parameters, &parsed.parameters)?;
        if parsed.tree.writes(&state.temporary_views) {
            self.admit_write(&activity).await?;
            self.join_writers(&activity, &parsed.tree).await;
        }
        let rows: usize = parameters.iter().map(RecordBatch::num_rows).sum();
        let (metrics, mut reruns) = (&self.coordinator.activities.metrics, 0);
        loop {
            let result = if given == 0 || rows == 1 {
                let values = parameter_rows(parameters).next().transpose()?.unwrap_or_default();
                statements::execute(&self.context(&activity, values), self.access(), parsed).await
            } else {
                let context = self.context(&activity, Vec::new());
                statements::execute_many(&context, self.access(), parsed, parameters).await.map(Answer::from)
            };
            let error = match result {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let class = ErrorClass::of(&error);
            match class {
                ErrorClass::Conflict => metrics.conflicts.inc(),
                ErrorClass::WorkerLost => metrics.retries.inc(),
                _ => return Err(error),
            };
            // Upkeep must not fail a user's statement.
            if !std::mem::take(&mut activity.state.lock().lost_to_compaction) {
                if reruns >= self.state.lock().settings.amount(Setting::ConflictRetries) {
                    return Err(error);
                }
                reruns += 1;
            }
            tracing::info!(reason = Error::from(error).public_text(), "running the statement again");
            activity.state.lock().progress.reruns += 1;
            activity.sweep().await;
            let doublings = reruns.saturating_sub(1).min(6);
            tokio::time::sleep(CONFLICT_DELAY.mul_f64(rand::random::<f64>() * f64::from(1 << doublings)))
                .await;
            if class == ErrorClass::Conflict {
                activity.take_turn().await;
            }
        }
    }

    /// Gives a statement its place among the writers of its table.
    async fn join_writers(&self, activity: &Activity, statement: &Statement) {
        let table =
            if let Statement::Optimize(it) = statement { Some(&it.table) } else { statement.changed_table() };
        let name = match table {
            Some(TableName::Named { catalog, schema, name }) => {
                let state = self.state.lock();
                let (catalog, schema) =
                    (catalog.as_ref().unwrap_or(&state.catalog), schema.as_ref().unwrap_or(&state.schema));
                format!("{catalog}.{schema}.{name}").to_lowercase()
            }
            Some(TableName::Path(path)) => path.clone(),
            None => return,
        };
        let turn = self.coordinator.activities.turns.at(name);
        if !matches!(statement, Statement::Insert(_)) {
            turn.give_way().await;
        }
        activity.state.lock().turn = Some(turn);
    }

    /// A write waits for admission before it takes its snapshot, which would otherwise grow stale in the
    /// queue and cause conflicts.
    async fn admit_write(&self, activity: &Activity) -> Result<()> {
        self.user.check_may_write()?;
        self.coordinator.activities.admit(activity).await;
        Ok(())
    }

    fn access(&self) -> SessionAccess<'_> {
        SessionAccess { state: &self.state, monitor: &self.monitor }
    }

    /// For a run that starts now, with the session's state of this moment.
    fn context(&self, activity: &Arc<Activity>, parameters: Vec<ScalarValue>) -> Context {
        let Coordinator { catalogs, executor, activities, .. } = &*self.coordinator;
        let state = self.state.lock().clone();
        let (planner, settings) =
            (self.coordinator.planner(&state.settings), Arc::new(state.settings.clone()));
        let system = SystemSources {
            executor: executor.clone(),
            monitor: self.monitor.clone(),
            settings: settings.clone(),
        };
        let runner = Runner::new(executor.clone(), planner, settings, activities.clone(), activity.clone());
        Context::new(NameResolver::new(catalogs.clone(), runner.clone(), &state, system, parameters), runner)
    }

    /// For work that is no statement.
    fn unlisted_context(&self) -> Context {
        self.context(&Activity::unlisted(&self.user.name), Vec::new())
    }
}
