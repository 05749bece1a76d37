//! One press of Run. It goes on apart from the request that started it, so that any later page can show it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_coordinator::{Activity, Reach, Script, Session};
use weir_error::{Error, ErrorClass, Place};
use weir_spark_sql::statements_of;

use crate::result::{Results, Rows};
use crate::resume::{Decision, Fingerprint, Repeat};
use crate::workbench::Workbench;

const KEPT_RUNS: u64 = 200;
/// The most statements in a script. Each has a line on the page, and its record stays in memory.
const MAX_STATEMENTS: usize = 5000;

pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) sql: String,
    pub(crate) script: Arc<Script>,
    pub(crate) state: Mutex<RunState>,
}

#[derive(Default)]
pub(crate) struct RunState {
    pub(crate) steps: Vec<Step>,
    /// `None` while it runs.
    pub(crate) end: Option<End>,
}

pub(crate) struct Step {
    pub(crate) line: u64,
    pub(crate) sql: String,
    pub(crate) outcome: Outcome,
    pub(crate) activity: Option<Arc<Activity>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    NotRun,
    /// It finished in the run that this one continues.
    Skipped(Reach),
    Running,
    Done(Reach, Count),
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Count {
    None,
    Returned(u64),
    Changed(u64),
}

pub(crate) enum End {
    Finished,
    /// With the line of the script that the error is about, if it is about one.
    Failed(Error, Option<u64>),
    /// Nothing ran, since the statements at these lines have committed before.
    Asking(Vec<u64>),
    /// Nothing ran, since the page showed another state of the session.
    Outdated,
}

impl Run {
    pub(crate) fn is_running(&self) -> bool {
        self.state.lock().end.is_none()
    }

    pub(crate) async fn execute(&self, bench: &Workbench, results: &Results, choice: Option<Repeat>) -> End {
        let statements = match statements_of(&self.sql).map_err(Error::from) {
            Ok(statements) if (1..=MAX_STATEMENTS).contains(&statements.len()) => statements,
            Ok(_) => {
                let message = format!(
                    "the console runs from 1 to {MAX_STATEMENTS} statements at once; `weir sql -f` runs more"
                );
                return End::Failed(Error::new(ErrorClass::Invalid, message), None);
            }
            Err(error) => return End::Failed(error.clone(), Some(error.line_in(&self.sql))),
        };
        let step = |(line, sql): &(u64, Cow<str>)| Step {
            line: *line,
            sql: sql.to_string(),
            outcome: Outcome::NotRun,
            activity: None,
        };
        self.state.lock().steps = statements.iter().map(step).collect();
        let texts: Vec<&str> = statements.iter().map(|it| &*it.1).collect();
        let reaches = match bench.session().check(&texts).await {
            Ok(reaches) => reaches,
            Err((at, error)) => return self.fail(at, error, Error::before_any),
        };
        let prints: Vec<_> = texts.iter().map(|sql| Fingerprint::of(sql)).collect();
        let (decision, mut sessions) = bench.decide(&prints, choice);
        let skip = |at: usize| self.set(at, Outcome::Skipped(reaches[at]));
        match &decision {
            Decision::Ask(repeated) => {
                return End::Asking(repeated.iter().map(|&at| statements[at].0).collect());
            }
            Decision::Continue(done) => (0..*done).for_each(skip),
            Decision::Restart(skipped) => skipped.iter().copied().for_each(skip),
            Decision::Unrelated => {}
        }
        let is_skipped = |at: usize| matches!(self.state.lock().steps[at].outcome, Outcome::Skipped(_));
        for at in (0..texts.len()).filter(|&at| !is_skipped(at)) {
            self.set(at, Outcome::Running);
            let counted =
                self.execute_step(&sessions.own, results, at, texts[at], at + 1 == texts.len()).await;
            match counted {
                Ok(count) => self.set(at, Outcome::Done(reaches[at], count)),
                Err(error) => {
                    let done: Vec<usize> =
                        (0..texts.len()).filter(|&other| other < at || is_skipped(other)).collect();
                    let before: Vec<_> =
                        (0..at).map(|at| (prints[at], reaches[at], !is_skipped(at))).collect();
                    bench.break_off(&before, sessions);
                    let committed = done.into_iter().filter(|&at| reaches[at] == Reach::Storage);
                    let committed: Vec<Place> = committed.map(|at| statements[at].0.into()).collect();
                    let writes = reaches.contains(&Reach::Storage);
                    return self.fail(
                        at,
                        error,
                        |error| if writes { error.after(&committed) } else { error },
                    );
                }
            }
            bench.note(reaches[at], &mut sessions);
        }
        if decision != Decision::Unrelated {
            bench.complete(&prints, sessions);
        }
        End::Finished
    }

    async fn execute_step(
        &self,
        session: &Session,
        results: &Results,
        at: usize,
        sql: &str,
        is_last: bool,
    ) -> Result<Count, Error> {
        let before = self.script.latest();
        let answer = session.execute_in(sql, &self.script).await;
        // A statement that was cancelled before it began has no record.
        let activity =
            self.script.latest().filter(|it| before.is_none_or(|before| !Arc::ptr_eq(&before, it)));
        self.state.lock().steps[at].activity.clone_from(&activity);
        let answer = answer?;
        let changed = answer
            .affected
            .filter(|_| answer.schema.fields().first().is_some_and(|it| it.name() == "num_affected_rows"));
        // The counts of a long script would push every other result out.
        let is_shown = !answer.schema.fields().is_empty() && (changed.is_none() || is_last);
        let mut count = Count::None;
        if let Some(activity) = activity.filter(|_| is_shown || answer.affected.is_none()) {
            let rows = Rows::read(answer).await?;
            count = Count::Returned(rows.count);
            results.keep(&activity.id, rows);
        }
        Ok(changed.map_or(count, Count::Changed))
    }

    fn set(&self, at: usize, outcome: Outcome) {
        self.state.lock().steps[at].outcome = outcome;
    }

    /// In a script, `tell` adds to the error what has happened before.
    fn fail(&self, at: usize, error: Error, tell: impl FnOnce(Error) -> Error) -> End {
        let steps = &mut self.state.lock().steps;
        let (is_script, is_cancelled, step) =
            (steps.len() > 1, error.class() == ErrorClass::Cancelled, &mut steps[at]);
        step.outcome = if is_cancelled { Outcome::Cancelled } else { Outcome::Failed };
        let line = (!is_cancelled).then(|| step.line + error.line_in(&step.sql) - 1);
        End::Failed(
            if is_script { tell(error.at(&step.line.into())) } else { error.counted_from(step.line) },
            line,
        )
    }
}

/// A user and an id.
type RunKey = (String, String);

/// One that is running is always kept, or nobody could cancel it.
#[derive(Clone)]
pub(crate) struct Runs {
    running: Arc<Mutex<HashMap<RunKey, Arc<Run>>>>,
    ended: moka::sync::Cache<RunKey, Arc<Run>>,
}

impl Default for Runs {
    fn default() -> Self {
        let cache = moka::sync::Cache::builder().max_capacity(KEPT_RUNS);
        Self {
            running: Arc::default(),
            ended: cache.eviction_policy(moka::policy::EvictionPolicy::lru()).build(),
        }
    }
}

impl Runs {
    pub(crate) fn find(&self, user: &str, id: &str) -> Option<Arc<Run>> {
        let key = (user.into(), id.into());
        self.running.lock().get(&key).cloned().or_else(|| self.ended.get(&key))
    }

    /// The id of the user's run of just this text, if one is under way.
    pub(crate) fn running(&self, user: &str, sql: &str) -> Option<String> {
        self.running
            .lock()
            .iter()
            .find(|(key, run)| key.0 == user && run.sql == sql && run.is_running())
            .map(|it| it.1.id.clone())
    }

    /// Starts `work` as a run of `sql`, unless that `id` is taken.
    pub(crate) fn start<F: Future<Output = End> + Send + 'static>(
        &self,
        user: &str,
        id: &str,
        sql: &str,
        work: impl FnOnce(Arc<Run>) -> F,
    ) -> Option<tokio::task::JoinHandle<()>> {
        let (key, mut running) = ((user.to_owned(), id.to_owned()), self.running.lock());
        if running.contains_key(&key) || self.ended.contains_key(&key) {
            return None;
        }
        let run =
            Arc::new(Run { id: id.into(), sql: sql.into(), script: Script::new(), state: Mutex::default() });
        running.insert(key.clone(), run.clone());
        let (runs, work) = (self.clone(), tokio::spawn(work(run.clone())));
        Some(tokio::spawn(async move {
            let end =
                work.await.unwrap_or_else(|panic| End::Failed(Error::new(ErrorClass::Internal, panic), None));
            run.state.lock().end = Some(end);
            runs.ended.insert(key.clone(), run);
            runs.running.lock().remove(&key);
        }))
    }
}
