//! What the console keeps for one browser: its session, and what it ran last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_coordinator::{Reach, Session};

use crate::resume::{Decision, Fingerprint, Repeat, Unfinished};
use crate::visitor::{Visitor, new_id};

const KEPT: u64 = 500;
const IDLE_TIME: Duration = Duration::from_hours(24);
/// After this, a script is not taken for the continuation of one that failed without asking.
const RESUME_TIME: Duration = Duration::from_hours(1);

pub(crate) struct Workbench {
    id: String,
    /// The id of the run that was started last.
    pub(crate) latest: Mutex<Option<String>>,
    state: Mutex<State>,
}

struct State {
    /// Runs work in forks of it, so that none changes under another's hands.
    session: Session,
    /// How often it has changed.
    changes: u64,
    unfinished: Unfinished,
    broken_off: Instant,
    /// The session that the script which ended early began with, for as long as only that script has changed it.
    origin: Option<Session>,
}

/// A run's own session, and the one that its script began with.
pub(crate) struct Sessions {
    pub(crate) own: Session,
    origin: Session,
    published: Session,
}

impl Workbench {
    /// Names the session's state, or is empty while that is a new one's. A page that shows another state than this
    /// would run its statements in a schema or under settings that its user does not expect.
    pub(crate) fn context(&self) -> String {
        match self.state.lock().changes {
            0 => String::new(),
            changes => format!("{}-{changes}", self.id),
        }
    }

    pub(crate) fn session(&self) -> Session {
        self.state.lock().session.fork()
    }

    pub(crate) fn start_anew(&self, session: Session) {
        let mut state = self.state.lock();
        (state.session, state.origin) = (session, None);
        state.changes += 1;
        state.unfinished.disturb();
    }

    pub(crate) fn decide(&self, script: &[Fingerprint], choice: Option<Repeat>) -> (Decision, Sessions) {
        let mut state = self.state.lock();
        if state.broken_off.elapsed() > RESUME_TIME {
            state.unfinished.disturb();
        }
        let decision = state.unfinished.decide(script, choice);
        let origin =
            state.origin.as_ref().filter(|_| decision != Decision::Unrelated).unwrap_or(&state.session);
        let own = if matches!(decision, Decision::Restart(_)) { origin } else { &state.session };
        (decision, Sessions { own: own.fork(), origin: origin.fork(), published: state.session.fork() })
    }

    /// A statement has finished.
    pub(crate) fn note(&self, reach: Reach, sessions: &mut Sessions) {
        let mut state = self.state.lock();
        if !sessions.own.is_same_as(&sessions.published) {
            sessions.published = sessions.own.fork();
            (state.session, state.origin) = (sessions.own.fork(), None);
            state.changes += 1;
        }
        if reach != Reach::Nothing {
            state.unfinished.disturb();
        }
    }

    /// See [`Unfinished::break_off`].
    pub(crate) fn break_off(&self, done: &[(Fingerprint, Reach, bool)], sessions: Sessions) {
        let mut state = self.state.lock();
        state.unfinished.break_off(done);
        if done.iter().any(|it| it.1 != Reach::Nothing) {
            (state.broken_off, state.origin) = (Instant::now(), Some(sessions.origin));
        }
    }

    /// A script that had ended early has now run to its end.
    pub(crate) fn complete(&self, script: &[Fingerprint], sessions: Sessions) {
        let mut state = self.state.lock();
        state.unfinished.complete(script);
        state.origin = Some(sessions.origin);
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
        self.0.get_with((visitor.user.name().into(), visitor.browser.clone()), || {
            let (session, unfinished) = (visitor.session(), Unfinished::default());
            let state = State { session, changes: 0, unfinished, broken_off: Instant::now(), origin: None };
            Arc::new(Workbench { id: new_id(), latest: Mutex::default(), state: Mutex::new(state) })
        })
    }
}
