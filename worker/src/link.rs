//! One process's end of the exchange with the coordinator, for one attempt at a statement.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_distributed::DistributedTaskContext;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use weir_delta::Location;
use weir_error::{Error, ErrorClass};
use weir_filter::{Comparison, Filter, Keys};
use weir_proto::{Heavy, NewFile, Outcome, ScanCounts, Split, TaskId, to_coordinator, to_worker};

use crate::credentials::Leases;
use crate::leftovers::delete_files_by;
use crate::pool::Share;
use crate::scope::{Scope, ended};
use crate::wire::{decode_failure, encode_failure};

/// Rows up to this wide never call for smaller batches.
const NARROW_BYTES: usize = 128;
/// Time for the writers of an abandoned attempt to stop.
const WRITERS_GRACE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct CoordinatorLink {
    /// Carries a bounded number of messages for each partition of each plan node.
    outbox: mpsc::UnboundedSender<to_coordinator::Message>,
    state: Mutex<State>,
    arrival: Notify,
    leases: Arc<Leases>,
    scope: Arc<Scope>,
    share: Arc<Share>,
    runtime: Arc<RuntimeEnv>,
}

#[derive(Debug, Default)]
struct State {
    encoded_filters: HashMap<u32, weir_proto::Keys>,
    filters: HashMap<u32, Arc<Filter>>,
    /// By scan and task.
    assignments: HashMap<(u32, u32), Assignment>,
    counts: HashMap<u32, ScanCounts>,
    failure: Option<Error>,
    /// Those that the coordinator has not been told of.
    files: Vec<NewFile>,
    /// The widest rows that the coordinator has been told of.
    row_bytes: usize,
    is_heavy: bool,
    is_finished: bool,
    is_closed: bool,
}

#[derive(Debug)]
enum Assignment {
    Arriving(Vec<Split>),
    Complete(Arc<[Split]>),
    Refused(Error),
}

impl CoordinatorLink {
    /// A link, and the messages that it has for the coordinator.
    pub fn new(
        process: &RuntimeEnv,
    ) -> Result<(Arc<Self>, mpsc::UnboundedReceiver<to_coordinator::Message>)> {
        let share = process.memory_pool.downcast_ref::<Share>().map(Share::sibling);
        let share = Arc::new(share.ok_or_else(|| internal_datafusion_err!("a runtime without Weir's pool"))?);
        let runtime = Arc::new(RuntimeEnv { memory_pool: share.clone(), ..process.clone() });
        let (outbox, messages) = mpsc::unbounded_channel();
        let (state, arrival, scope) = (Mutex::default(), Notify::new(), Scope::new());
        let leases = Arc::new(Leases::new(outbox.clone()));
        Ok((Arc::new(Self { outbox, state, arrival, leases, scope, share, runtime }), messages))
    }

    /// What the attempt's plan must be executed and polled in.
    pub fn scope(&self) -> Arc<Scope> {
        self.scope.clone()
    }

    /// The process's, with the attempt's share of its memory.
    pub fn runtime(&self) -> Arc<RuntimeEnv> {
        self.runtime.clone()
    }

    /// Takes a message from the coordinator.
    pub fn deliver(&self, message: to_worker::Message) {
        let mut state = self.state.lock();
        match message {
            to_worker::Message::Filter(filter) => {
                state.encoded_filters.extend(filter.keys.map(|keys| (filter.id, keys)))
            }
            to_worker::Message::Splits(mut more) => {
                let task_id = more.task_id.unwrap_or_default();
                let Some(assignment) = state.assignments.get_mut(&(task_id.node, task_id.index)) else {
                    return;
                };
                let Assignment::Arriving(splits) = assignment else { return };
                splits.append(&mut more.splits);
                if let Some(failure) = more.failure {
                    *assignment = Assignment::Refused(decode_failure(failure));
                } else if more.is_last {
                    *assignment = Assignment::Complete(std::mem::take(splits).into());
                }
                self.arrival.notify_waiters();
            }
            to_worker::Message::Credentials(reply) => self.leases.deliver(reply),
            to_worker::Message::Finish(_) => {
                let has_panicked = self.scope.may_have_panicked();
                state.is_finished = true;
                let fault = if has_panicked { "a task panicked; the worker's log has the cause" } else { "" };
                let (scans, files) = (std::mem::take(&mut state.counts), std::mem::take(&mut state.files));
                let failure = state.failure.as_ref().map(encode_failure);
                self.send(to_coordinator::Message::Outcome(Outcome {
                    scans,
                    fault: fault.into(),
                    failure,
                    files,
                }));
            }
        }
    }

    /// Fails every wait, now and later, and deletes the files that the coordinator cannot have committed.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.scope.end();
        self.leases.close();
        self.arrival.notify_waiters();
        let files = std::mem::take(&mut state.files);
        if !files.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let leases = self.leases.clone();
            runtime.spawn(async {
                tokio::time::sleep(WRITERS_GRACE).await;
                delete_files_by(files, move |handle| leases.location(handle)).await
            });
        }
    }

    /// The location that a plan names by `handle`.
    pub(crate) fn location(&self, handle: &str) -> Result<Location> {
        self.leases.location(handle)
    }

    /// Must come before the file is created.
    pub(crate) fn record_file(&self, table: &Location, path: &str) -> Result<()> {
        let mut state = self.state.lock();
        if state.is_finished || state.is_closed {
            return Err(ended());
        }
        state.files.push(NewFile { table: table.handle(), path: path.into() });
        Ok(())
    }

    /// A scan has met rows of this width.
    pub(crate) fn record_width(&self, row_bytes: usize) {
        let mut state = self.state.lock();
        if row_bytes > NARROW_BYTES.max(2 * state.row_bytes) {
            state.row_bytes = row_bytes;
            self.send(to_coordinator::Message::RowBytes(row_bytes as u64));
        }
    }

    /// Tells the coordinator, once, if this attempt may be the death of this process.
    pub(crate) fn report_weight(&self, is_process_heavy: bool) {
        if (is_process_heavy || self.share.is_large())
            && !std::mem::replace(&mut self.state.lock().is_heavy, true)
        {
            self.send(to_coordinator::Message::Heavy(Heavy {}));
        }
    }

    /// The link of the running attempt, and the id of this task among those that run `node`.
    pub(crate) fn of(context: &Arc<TaskContext>, node: u32) -> Result<(Arc<Self>, TaskId)> {
        let link = context.session_config().get_extension::<Self>();
        let task = DistributedTaskContext::from_ctx(context);
        let task_id = TaskId { node, index: task.task_index as u32, count: task.task_count as u32 };
        Ok((link.ok_or_else(|| internal_datafusion_err!("a task has no link to its coordinator"))?, task_id))
    }

    pub(crate) fn send(&self, message: to_coordinator::Message) {
        // Nobody listens once the attempt is over.
        let _ = self.outbox.send(message);
    }

    /// The filter `id`, if it has arrived.
    pub(crate) fn filter(&self, id: u32, comparison: Comparison) -> Option<Arc<Filter>> {
        let mut state = self.state.lock();
        if let Some(keys) = state.encoded_filters.remove(&id).and_then(|keys| Keys::decode(keys).ok()) {
            state.filters.insert(id, Arc::new(Filter::new(keys, comparison)));
        }
        state.filters.get(&id).cloned()
    }

    /// The splits for a task to read. The coordinator answers once the scan's filters are complete or
    /// abandoned, or its wait has run out.
    pub(crate) async fn splits(&self, task_id: TaskId) -> Result<Arc<[Split]>> {
        loop {
            let arrival = self.arrival.notified();
            {
                let mut state = self.state.lock();
                if state.is_closed {
                    return Err(ended());
                }
                let ask = || {
                    self.send(to_coordinator::Message::RequestSplits(task_id));
                    Assignment::Arriving(Vec::new())
                };
                match state.assignments.entry((task_id.node, task_id.index)).or_insert_with(ask) {
                    Assignment::Complete(splits) => return Ok(splits.clone()),
                    Assignment::Refused(error) => return Err(error.clone().into()),
                    Assignment::Arriving(_) => {}
                }
            }
            arrival.await;
        }
    }

    /// Keeps the class of an error for the coordinator, since a shuffle loses it.
    pub(crate) fn record_failure(&self, error: &DataFusionError) {
        if ErrorClass::of(error) != ErrorClass::Invalid {
            self.state.lock().failure.get_or_insert_with(|| error.into());
        }
    }

    pub(crate) fn count(&self, scan: u32, add: impl FnOnce(&mut ScanCounts)) {
        add(self.state.lock().counts.entry(scan).or_default());
    }
}
