//! What is known of one statement.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::exchange::ScanSummary;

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
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    Queued,
    #[default]
    Running,
    Finished,
    Failed,
    Cancelled,
}

impl Phase {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

pub(crate) struct Activity {
    pub(crate) id: String,
    pub(crate) user: String,
    pub(crate) sql: String,
    pub(crate) started_at: DateTime<Utc>,
    pub(crate) facts: Mutex<Facts>,
    /// Held during a commit and what follows it, which must not be left half known.
    pub(crate) shield: tokio::sync::Mutex<()>,
    pub(super) kill: CancellationToken,
    /// Set once the statement has had its turn in the queue.
    pub(super) admitted: OnceCell<()>,
    pub(super) started: Instant,
    timeout: Duration,
}

#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) phase: Phase,
    pub(crate) progress: Progress,
    pub(crate) error: Option<String>,
    pub(crate) plans: String,
    pub(crate) scans: Vec<ScanSummary>,
    /// `None` until the statement has ended.
    pub(crate) elapsed: Option<Duration>,
    pub(super) turn: Option<OwnedSemaphorePermit>,
}

impl Activity {
    /// A `timeout` of zero is none.
    pub(crate) fn new(user: &str, sql: &str, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            id: format!("{:016x}", rand::random::<u64>()),
            user: user.into(),
            sql: sql[..sql.floor_char_boundary(MAX_TEXT_BYTES)].into(),
            started_at: Utc::now(),
            facts: Mutex::default(),
            shield: Default::default(),
            kill: CancellationToken::new(),
            admitted: OnceCell::new(),
            started: Instant::now(),
            timeout,
        })
    }

    pub(crate) fn progress(&self) -> Progress {
        self.facts.lock().progress.clone()
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.facts.lock().elapsed.unwrap_or_else(|| self.started.elapsed())
    }

    pub(crate) fn note_plan(&self, plan: impl FnOnce() -> String) {
        let plans = &mut self.facts.lock().plans;
        if let Some(room @ 1..) = MAX_TEXT_BYTES.checked_sub(plans.len()) {
            let text = plan().replace(crate::sql::SERIAL_MARK, "#") + "\n";
            plans.push_str(&text[..text.floor_char_boundary(room)]);
        }
    }

    pub(crate) fn note_scan(&self, scan: ScanSummary) {
        let mut facts = self.facts.lock();
        facts.progress.files_read += scan.files_read;
        facts.progress.files_skipped += scan.files_total.saturating_sub(scan.files_read);
        facts.progress.bytes_read += scan.bytes_read;
        if facts.scans.len() < MAX_SCANS {
            facts.scans.push(scan);
        }
    }

    /// Completes, with the error to give, when the statement is killed or out of time.
    pub(crate) async fn stopped(&self) -> Status {
        let deadline = self.started.checked_add(self.timeout).filter(|_| !self.timeout.is_zero());
        tokio::select! {
            () = self.kill.cancelled() => Status::cancelled("the statement was cancelled"),
            () = tokio::time::sleep_until(deadline.unwrap_or(self.started)), if deadline.is_some() => {
                Status::deadline_exceeded(format!(
                    "the statement reached its timeout of {} s; see weir.statement.timeoutSeconds",
                    self.timeout.as_secs()
                ))
            }
        }
    }
}
