//! Runs a plan in a task of its own, so that whoever reads its rows can be stopped at any time.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use weir_delta::GIB;
use weir_worker::{BatchFile, Batches, Scope};

/// A reader that takes no batch for this long has paused.
pub(crate) const PAUSE: Duration = Duration::from_secs(1);
/// The most of a result that waits on disk for a reader that has paused.
const SPOOL_BYTES: u64 = 2 * GIB;

/// A plan that `keeps_rows` goes on into a file while its reader pauses, so that it can end and free its memory.
pub(super) fn relay(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    scope: Arc<Scope>,
    keeps_rows: bool,
) -> Batches {
    let (sender, receiver) = mpsc::channel(1);
    let patience = if keeps_rows { PAUSE } else { Duration::MAX };
    let task = SpawnedTask::spawn(
        scope.run(async move { pump(execute_stream(plan, context)?.boxed(), sender, patience).await }),
    );
    let batches = stream::try_unfold((receiver, task), |(mut receiver, task)| async move {
        match receiver.recv().await {
            Some(batch) => Ok(Some((batch, (receiver, task)))),
            None => {
                task.await.map_err(|_| internal_datafusion_err!("the statement panicked"))?.map(|()| None)
            }
        }
    });
    batches.boxed()
}

async fn pump(input: Batches, sender: mpsc::Sender<RecordBatch>, patience: Duration) -> Result<()> {
    let (mut input, mut spool, mut sent) = (Some(input), BatchFile::default(), 0);
    loop {
        let has_backlog = sent < spool.count();
        if !has_backlog {
            (spool, sent) = Default::default();
        }
        let reads = input.is_some() && spool.bytes() < SPOOL_BYTES;
        tokio::select! {
            biased;
            room = sender.reserve(), if has_backlog => {
                let Ok(room) = room else { return Ok(()) };
                room.send(spool.get(sent)?);
                sent += 1;
            }
            batch = next(&mut input), if reads => match batch? {
                None => input = None,
                Some(batch) if has_backlog => spool.push(&batch)?,
                Some(batch) => match tokio::time::timeout(patience, sender.reserve()).await {
                    Ok(Ok(room)) => room.send(batch),
                    Ok(Err(_)) => return Ok(()),
                    Err(_) => spool.push(&batch)?,
                },
            },
            else => return Ok(()),
        }
    }
}

async fn next(input: &mut Option<Batches>) -> Result<Option<RecordBatch>> {
    match input {
        Some(batches) => batches.try_next().await,
        None => Ok(None),
    }
}
