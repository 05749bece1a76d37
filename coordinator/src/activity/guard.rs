//! Follows one statement from its start to its end.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::Instrument;
use weir_error::{Error, ErrorClass};

use super::{Activities, Activity, Phase};
use crate::answer::Answer;
use crate::execution::PAUSE;

/// A statement that has not ended. Dropping it counts as its cancellation.
pub(crate) struct StatementGuard {
    activities: Arc<Activities>,
    activity: Arc<Activity>,
    span: tracing::Span,
    /// How long its client may take no rows. Zero is no limit.
    idle_limit: Duration,
}

impl StatementGuard {
    pub(crate) fn begin(
        activities: &Arc<Activities>,
        activity: &Arc<Activity>,
        idle_limit: Duration,
    ) -> Result<Self, Error> {
        activities.open(activity)?;
        let span = tracing::info_span!("run", statement = activity.id);
        Ok(Self { activities: activities.clone(), activity: activity.clone(), span, idle_limit })
    }

    /// Runs a statement. If it is a query, it ends with its rows.
    pub(crate) async fn answer(
        self,
        work: impl Future<Output = Result<Answer, Error>>,
    ) -> Result<Answer, Error> {
        let result = self.unless_stopped(work).await;
        self.activity.sweep().await;
        match result {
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
                let guard = &self;
                let pump = async move {
                    while let Some(batch) = batches.try_next().await? {
                        guard.room_in(&sender).await?.send(batch);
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
                    None => {
                        task.await.map_err(|error| Error::new(ErrorClass::Internal, error))?.map(|()| None)
                    }
                }
            })
        };
        Answer { schema, batches: stream::once(start).flatten().boxed(), affected }
    }

    /// While its client pauses, a statement gives up its permit to run.
    async fn room_in<'a, T>(&self, sender: &'a mpsc::Sender<T>) -> Result<mpsc::Permit<'a, T>, Error> {
        let left = |_| Error::new(ErrorClass::Cancelled, "the client has left");
        if let Ok(room) = timeout(PAUSE, sender.reserve()).await {
            return room.map_err(left);
        }
        let had_permit = self.activity.state.lock().permit.take().is_some();
        let rest =
            if self.idle_limit.is_zero() { Duration::MAX } else { self.idle_limit.saturating_sub(PAUSE) };
        let Ok(room) = timeout(rest, sender.reserve()).await else {
            let seconds = self.idle_limit.as_secs();
            let message = format!("the client took no rows for {seconds} s; see weir.statement.idleSeconds");
            return Err(Error::new(ErrorClass::TimedOut, message));
        };
        let room = room.map_err(left)?;
        if had_permit {
            self.activities.queue(&self.activity).await;
        }
        Ok(room)
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let stopped = async {
            let error = self.activity.stopped().await;
            drop(self.activity.commit_lock.lock().await);
            error
        };
        // A statement that never waits uses up Tokio's budget for the task, and the timer would
        // then never fire.
        let stopped = tokio::task::coop::unconstrained(stopped);
        tokio::select! {
            biased;
            result = work.instrument(self.span.clone()) => result,
            error = stopped => Err(error),
        }
    }

    fn end(self, error: Option<&Error>) {
        let mut state = self.activity.state.lock();
        state.error = error.cloned();
        state.phase = match error.map(Error::class) {
            None => Phase::Finished,
            Some(ErrorClass::Cancelled) => Phase::Cancelled,
            Some(_) => Phase::Failed,
        };
    }
}

impl Drop for StatementGuard {
    fn drop(&mut self) {
        let Activity { id, user, started, state, .. } = &*self.activity;
        let mut state = state.lock();
        if matches!(state.phase, Phase::Queued | Phase::Running) {
            state.phase = Phase::Cancelled;
        }
        (state.permit, state.turn, state.elapsed) = (None, None, Some(started.elapsed()));
        let (outcome, elapsed_ms) = (state.phase.name(), started.elapsed().as_millis() as u64);
        let (files_read, error) = (state.progress.files_read, state.error.as_ref().map(Error::public_text));
        tracing::info!(statement = id, user, outcome, elapsed_ms, files_read, error, "ended");
        drop(state);
        drop(self.activity.sweep());
        self.activities.metrics.statements.get_or_create(&[("outcome", outcome)]).inc();
        self.activities.retire(&self.activity);
    }
}
