//! What the console keeps for one browser: its session, and what it ran last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_coordinator::{Reach, Session};

use crate::resume::{Decision, Repeat, Unfinished};
use crate::visitor::Visitor;

const KEPT: u64 = 500;
const IDLE_TIME: Duration = Duration::from_hours(24);
/// After this, a script is not taken for the continuation of one that failed without asking.
const RESUME_TIME: Duration = Duration::from_hours(1);

pub(crate) struct Workbench {
    id: String,
    pub(crate) session: Session,
    /// The id of the run that was started last.
    pub(crate) latest: Mutex<Option<String>>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// Statements that have changed the session.
    changes: u64,
    unfinished: Option<(Unfinished, Instant)>,
}

impl Workbench {
    /// Names the session's state, or is empty while that is a new one's. A page that shows another state than this
    /// would run its statements in a schema or under settings that its user does not expect.
    pub(crate) fn context(&self) -> String {
        match self.history.lock().changes {
            0 => String::new(),
            changes => format!("{}-{changes}", self.id),
        }
    }

    pub(crate) fn decide(&self, script: &[&str], choice: Option<Repeat>) -> Decision {
        let Some((unfinished, since)) = &mut self.history.lock().unfinished else {
            return Decision::Unrelated;
        };
        unfinished.is_stale |= since.elapsed() > RESUME_TIME;
        unfinished.decide(script, choice)
    }

    /// A statement has finished.
    pub(crate) fn note(&self, reach: Reach) {
        let History { changes, unfinished } = &mut *self.history.lock();
        *changes += u64::from(reach == Reach::Session);
        if let Some((unfinished, _)) = unfinished {
            unfinished.is_stale |= reach != Reach::Nothing;
        }
    }

    /// A script has ended early, after the statements that are `done`.
    pub(crate) fn break_off(&self, done: Vec<(String, Reach)>) {
        if done.iter().any(|it| it.1 != Reach::Nothing) {
            self.history.lock().unfinished = Some((Unfinished { done, is_stale: false }, Instant::now()));
        }
    }

    /// The script that had ended early has now run to its end.
    pub(crate) fn complete(&self) {
        self.history.lock().unfinished = None;
    }
}

/// By user and browser.
#[derive(Clone)]
pub(crate) struct Workbenches(moka::sync::Cache<(String, String), Arc<Workbench>>);

impl Default for Workbenches {
    fn default() -> Self {
        let cache = moka::sync::Cache::builder().max_capacity(KEPT).time_to_idle(IDLE_TIME);
        Self(cache.eviction_policy(moka::policy::EvictionPolicy::lru()).build())
    }
}

impl Workbenches {
    pub(crate) fn of(&self, visitor: &Visitor) -> Arc<Workbench> {
        let new = || Workbench {
            id: crate::visitor::new_id(),
            session: visitor.session(),
            latest: Mutex::default(),
            history: Mutex::default(),
        };
        self.0.get_with(key_of(visitor), || Arc::new(new()))
    }

    pub(crate) fn discard(&self, visitor: &Visitor) {
        self.0.invalidate(&key_of(visitor));
    }
}

fn key_of(visitor: &Visitor) -> (String, String) {
    (visitor.user.name().into(), visitor.browser.clone())
}
