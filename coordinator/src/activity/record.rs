//! What is known of one statement.

use std::sync::{Arc, Weak};
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use weir_error::{Error, ErrorClass, SERIAL_MARK, without_secrets};
use weir_spark_sql::without_set_value;
use weir_worker::{Leftovers, delete_files};

use super::turns::Turn;
use crate::execution::ScanSummary;

/// What is kept of a statement's text and of its plans, and of its scans.
const MAX_TEXT_BYTES: usize = 32 << 10;
const MAX_SCANS: usize = 200;

/// How a session's latest statement is getting on, or how it went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub step: String,
    pub files_read: u64,
    pub files_skipped: u64,
    pub bytes_read: u64,
    /// How often it ran again after a conflict or the loss of a worker.
    pub reruns: u64,
    /// Whether it was told to stop. It may have committed all the same.
    pub is_cancelled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    Queued,
    #[default]
    Running,
    Finished,
    Failed,
    Cancelled,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

pub struct Activity {
    pub id: String,
    pub user: String,
    sql: String,
    /// Whether nothing of `sql` is cut or masked.
    is_sql_whole: bool,
    /// What is shown of a `SET` unless it has succeeded. Scripts for Spark set storage keys that way.
    pub(super) set_name: Option<String>,
    pub started_at: DateTime<Utc>,
    pub(crate) state: Mutex<ActivityState>,
    /// Held during a commit. Cancellation waits for it, or the client could not know whether the
    /// commit landed.
    pub(crate) commit_lock: tokio::sync::Mutex<()>,
    /// What the statement has written, and not begun to commit.
    pub(crate) leftovers: Mutex<Leftovers>,
    /// The keys of those files: for an index, and of a domain.
    pub(crate) new_keys: Mutex<Vec<((weir_index::Id, String), weir_index::Run)>>,
    /// Shared by the statements of a script, which holds on to it until it ends.
    kill: CancellationToken,
    script: Weak<CancellationToken>,
    /// Set once the statement has been admitted from the queue.
    pub(super) admitted: OnceCell<()>,
    pub(super) started: Instant,
    timeout: Duration,
}

#[derive(Default)]
pub(crate) struct ActivityState {
    pub(crate) phase: Phase,
    pub(crate) progress: Progress,
    pub(crate) error: Option<Error>,
    /// Whether it reads a view with rights that its user lacks. Its plans, counts and failures then tell of hidden rows.
    pub(crate) is_veiled: bool,
    pub(crate) plans: String,
    pub(crate) scans: Vec<ScanSummary>,
    /// `None` until the statement has ended.
    pub(crate) elapsed: Option<Duration>,
    /// Workers that were lost while they used much memory.
    pub(crate) heavy_losses: usize,
    /// Whether the last conflict was with a commit that changed no row.
    pub(crate) lost_to_compaction: bool,
    /// The segments of indexes that were listed for a commit which has not landed.
    pub(crate) pending_segments: Vec<weir_index::Id>,
    pub(crate) turn: Option<Arc<Turn>>,
    pub(super) permit: Option<OwnedSemaphorePermit>,
}

impl Activity {
    /// For work that is no statement.
    pub(crate) fn unlisted(user: &str) -> Arc<Self> {
        Self::new(user, "", Duration::ZERO, &Arc::default())
    }

    pub(super) fn new(user: &str, sql: &str, timeout: Duration, kill: &Arc<CancellationToken>) -> Arc<Self> {
        Self::of(user, sql, timeout, kill).into()
    }

    fn of(user: &str, sql: &str, timeout: Duration, kill: &Arc<CancellationToken>) -> Self {
        let kept = without_secrets(&sql[..sql.floor_char_boundary(MAX_TEXT_BYTES)]);
        Self {
            id: format!("{:016x}", rand::random::<u64>()),
            user: user.into(),
            is_sql_whole: kept == sql,
            set_name: without_set_value(&kept).map(|start| format!("{start} = ***")),
            sql: kept.into(),
            started_at: Utc::now(),
            state: Mutex::default(),
            commit_lock: Default::default(),
            leftovers: Mutex::default(),
            new_keys: Mutex::default(),
            kill: CancellationToken::clone(kill),
            script: Arc::downgrade(kill),
            admitted: OnceCell::new(),
            started: Instant::now(),
            timeout,
        }
    }

    /// What its own user may see of it.
    pub(crate) fn veiled(self: Arc<Self>) -> Arc<Self> {
        let state = self.state.lock();
        if !state.is_veiled {
            drop(state);
            return self;
        }
        let progress = Progress { files_read: 0, files_skipped: 0, bytes_read: 0, ..state.progress.clone() };
        let (phase, error, elapsed) = (state.phase, state.error.clone(), state.elapsed);
        Arc::new(Self {
            id: self.id.clone(),
            started_at: self.started_at,
            started: self.started,
            is_sql_whole: self.is_sql_whole,
            state: Mutex::new(ActivityState { phase, progress, error, elapsed, ..ActivityState::default() }),
            ..Self::of(&self.user, &self.sql, self.timeout, &self.kill.clone().into())
        })
    }

    pub fn progress(&self) -> Progress {
        Progress { is_cancelled: self.kill.is_cancelled(), ..self.state.lock().progress.clone() }
    }

    /// Stops it and the rest of its script. Returns whether either was still running.
    pub(crate) fn cancel(&self) -> bool {
        let is_open = !self.has_ended() || self.script.strong_count() > 0;
        if is_open {
            self.kill.cancel();
        }
        is_open
    }

    pub fn elapsed(&self) -> Duration {
        self.state.lock().elapsed.unwrap_or_else(|| self.started.elapsed())
    }

    pub fn phase(&self) -> Phase {
        self.state.lock().phase
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().elapsed.is_some()
    }

    pub fn sql(&self) -> &str {
        self.set_name.as_ref().filter(|_| self.phase() != Phase::Finished).unwrap_or(&self.sql)
    }

    /// Whether [`Self::sql`] is the whole statement.
    pub fn is_sql_whole(&self) -> bool {
        self.is_sql_whole && self.sql() == self.sql
    }

    /// The physical plans that have run, as text.
    pub fn plans(&self) -> String {
        self.state.lock().plans.clone()
    }

    pub fn scans(&self) -> Vec<ScanSummary> {
        self.state.lock().scans.clone()
    }

    /// Tells a waiting client what the statement is doing.
    pub(crate) fn set_step(&self, step: String) {
        self.state.lock().progress.step = step;
    }

    pub(crate) fn record_plan(&self, plan: impl FnOnce() -> String) {
        let plans = &mut self.state.lock().plans;
        if let Some(room @ 1..) = MAX_TEXT_BYTES.checked_sub(plans.len()) {
            let text = plan().replace(SERIAL_MARK, "#") + "\n";
            plans.push_str(&text[..text.floor_char_boundary(room)]);
        }
    }

    pub(crate) fn record_scan(&self, scan: ScanSummary) {
        let mut state = self.state.lock();
        state.progress.files_read += scan.files_read;
        state.progress.files_skipped += scan.files_total.saturating_sub(scan.files_read);
        state.progress.bytes_read += scan.bytes_read;
        if state.scans.len() < MAX_SCANS {
            state.scans.push(scan);
        }
    }

    /// Adds to the last scan of its table one that read `more` files besides.
    pub(crate) fn extend_scan(&self, scan: &ScanSummary, more: u64) {
        let ActivityState { progress, scans, .. } = &mut *self.state.lock();
        progress.files_read += more;
        progress.bytes_read += scan.bytes_read;
        if let Some(last) = scans.iter_mut().rfind(|it| it.location == scan.location) {
            progress.files_skipped = progress.files_skipped.saturating_sub(last.absorb(scan, more));
        }
    }

    /// Deletes what was written and not committed.
    pub(crate) fn sweep(&self) -> impl Future<Output = ()> + use<> {
        delete_files(self.leftovers.lock().take_all())
    }

    /// After a conflict: has this coordinator's other writers to the table wait until the statement ends.
    pub(crate) async fn take_turn(&self) {
        let turn = self.state.lock().turn.clone();
        if let Some(turn) = turn {
            turn.take().await;
        }
    }

    /// Completes, with the error to give, when the statement is killed or out of time.
    pub(crate) async fn stopped(&self) -> Error {
        let deadline = self.started.checked_add(self.timeout).filter(|_| !self.timeout.is_zero());
        tokio::select! {
            () = self.kill.cancelled() => Error::new(ErrorClass::Cancelled, "the statement was cancelled"),
            () = tokio::time::sleep_until(deadline.unwrap_or(self.started)), if deadline.is_some() => {
                Error::new(ErrorClass::TimedOut, format!(
                    "the statement reached its timeout of {} s; see weir.statement.timeoutSeconds",
                    self.timeout.as_secs()
                ))
            }
        }
    }
}
