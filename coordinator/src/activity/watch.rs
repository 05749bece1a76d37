//! Follows statements from their start to their end.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::stream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::sync::{Semaphore, mpsc};
use tonic::{Code, Status};
use tracing::Instrument;

use super::{Activity, Metrics, Phase};
use crate::users::User;
use crate::{Answer, Error};

/// Statements that are kept after their end.
const MAX_RECENT: usize = 1000;
/// Statements that have not ended, whether they run, wait their turn or wait to be fetched.
const MAX_OPEN: usize = 20_000;
/// How long a driver takes to fetch the result of a write and to close its statement.
const LAST_CALLS: std::time::Duration = std::time::Duration::from_millis(200);

pub(crate) struct Activities {
    pub(crate) metrics: Metrics,
    lists: Mutex<Lists>,
    turns: Arc<Semaphore>,
}

#[derive(Default)]
struct Lists {
    open: HashMap<String, Arc<Activity>>,
    recent: VecDeque<Arc<Activity>>,
    is_closed: bool,
}

impl Activities {
    pub(crate) fn new(at_once: usize) -> Arc<Self> {
        Arc::new(Self {
            metrics: Metrics::default(),
            lists: Mutex::default(),
            turns: Arc::new(Semaphore::new(at_once)),
        })
    }

    pub(crate) fn begin(self: &Arc<Self>, activity: &Arc<Activity>) -> Result<Watch, Error> {
        let Lists { open, is_closed, .. } = &mut *self.lists.lock();
        if *is_closed {
            return Err(Status::unavailable("the server is stopping, and has not run this statement").into());
        }
        if open.len() >= MAX_OPEN {
            return Err(Status::resource_exhausted(format!(
                "{MAX_OPEN} statements are waiting; try again later"
            ))
            .into());
        }
        open.insert(activity.id.clone(), activity.clone());
        let span = tracing::info_span!("run", statement = activity.id);
        Ok(Watch { activities: self.clone(), activity: activity.clone(), span })
    }

    /// Lets no statement begin, and completes when those that have begun are over and their clients have heard.
    pub(crate) async fn close(&self) {
        self.lists.lock().is_closed = true;
        loop {
            let is_over = self.lists.lock().open.is_empty();
            tokio::time::sleep(LAST_CALLS).await;
            if is_over {
                return;
            }
        }
    }

    /// Waits for the statement's turn, which lasts until its end.
    pub(crate) async fn admit(&self, activity: &Activity) {
        let wait = || async {
            activity.facts.lock().phase = Phase::Queued;
            let turn = self.turns.clone().acquire_owned().await.ok();
            let mut facts = activity.facts.lock();
            (facts.phase, facts.turn) = (Phase::Running, turn);
        };
        activity.admitted.get_or_init(wait).await;
    }

    /// The statements that `user` may see, newest first.
    pub(crate) fn seen_by(&self, user: &User) -> Vec<Arc<Activity>> {
        let lists = self.lists.lock();
        let mut seen: Vec<_> =
            lists.open.values().chain(&lists.recent).filter(|it| user.oversees(&it.user)).cloned().collect();
        seen.sort_by_key(|activity| std::cmp::Reverse(activity.started));
        seen
    }

    /// Whether there was such a statement for `user` to kill.
    pub(crate) fn kill(&self, id: &str, user: &User) -> bool {
        self.lists
            .lock()
            .open
            .get(id)
            .filter(|it| user.oversees(&it.user))
            .inspect(|it| it.kill.cancel())
            .is_some()
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        self.metrics.register(registry);
        let open: Vec<_> = self.lists.lock().open.values().cloned().collect();
        let count =
            |phase| ConstGauge::new(open.iter().filter(|it| it.facts.lock().phase == phase).count() as i64);
        registry.register(
            "statements_running",
            "Statements that run or wait to be fetched",
            count(Phase::Running),
        );
        registry.register("statements_queued", "Statements that wait their turn", count(Phase::Queued));
    }
}

/// A statement that has not ended. Dropping it counts as its cancellation.
pub(crate) struct Watch {
    activities: Arc<Activities>,
    activity: Arc<Activity>,
    span: tracing::Span,
}

impl Watch {
    /// Runs a statement. If it is a query, it ends with its rows.
    pub(crate) async fn answer(
        self,
        work: impl Future<Output = Result<Answer, Error>>,
    ) -> Result<Answer, Error> {
        match self.unless_stopped(work).await {
            Ok(answer) if answer.affected.is_none() => Ok(self.follow(answer)),
            result => {
                self.end(result.as_ref().err());
                result
            }
        }
    }

    /// A task of its own drives the query, so that it can be stopped while its client is not reading.
    fn follow(self, Answer { schema, mut batches, affected }: Answer) -> Answer {
        let start = async move {
            let (sender, receiver) = mpsc::channel(1);
            let task = SpawnedTask::spawn(async move {
                let pump = async move {
                    while let Some(batch) = batches.try_next().await? {
                        sender.send(batch).await.map_err(|_| Status::cancelled("the client has left"))?;
                    }
                    Ok(())
                };
                let result = self.unless_stopped(pump).await;
                self.end(result.as_ref().err());
                result
            });
            stream::try_unfold((receiver, task), |(mut receiver, task)| async move {
                match receiver.recv().await {
                    Some(batch) => Ok(Some((batch, (receiver, task)))),
                    None => task.await.map_err(|error| Status::internal(error.to_string()))?.map(|()| None),
                }
            })
        };
        Answer { schema, batches: stream::once(start).flatten().boxed(), affected }
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let stopped = async {
            let status = self.activity.stopped().await;
            drop(self.activity.shield.lock().await);
            status
        };
        // Busy work leaves none of the task's budget for a timer.
        let stopped = tokio::task::coop::unconstrained(stopped);
        tokio::select! {
            biased;
            result = work.instrument(self.span.clone()) => result,
            status = stopped => Err(status.into()),
        }
    }

    fn end(self, error: Option<&Error>) {
        let mut facts = self.activity.facts.lock();
        facts.error = error.map(Error::to_string);
        facts.phase = match error.map(Error::code) {
            None => Phase::Finished,
            Some(Code::Cancelled) => Phase::Cancelled,
            Some(_) => Phase::Failed,
        };
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Activity { id, user, started, facts, .. } = &*self.activity;
        let mut facts = facts.lock();
        if matches!(facts.phase, Phase::Queued | Phase::Running) {
            facts.phase = Phase::Cancelled;
        }
        (facts.turn, facts.elapsed) = (None, Some(started.elapsed()));
        let (outcome, elapsed_ms) = (facts.phase.name(), started.elapsed().as_millis() as u64);
        let (files_read, error) = (facts.progress.files_read, facts.error.as_deref());
        tracing::info!(statement = id, user, outcome, elapsed_ms, files_read, error, "ended");
        drop(facts);
        self.activities.metrics.statements.get_or_create(&[("outcome", outcome)]).inc();
        let mut lists = self.activities.lists.lock();
        lists.open.remove(id);
        lists.recent.push_front(self.activity.clone());
        lists.recent.truncate(MAX_RECENT);
    }
}
