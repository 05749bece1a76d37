//! The list of all statements, and the queue in which they wait for admission.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use weir_error::{Error, ErrorClass};

use super::metrics::Metrics;
use super::turns::Turns;
use super::{Activity, Phase};

/// Statements that are kept after their end.
const MAX_RECENT: usize = 1000;
/// Statements that have not ended, whether they run, wait their turn or wait to be fetched.
const MAX_OPEN: usize = 20_000;
/// How long a driver takes to fetch the result of a write and to close its statement.
const DRAIN_GRACE: std::time::Duration = std::time::Duration::from_millis(200);

pub(crate) struct Activities {
    pub(crate) metrics: Metrics,
    pub(crate) turns: Turns,
    lists: Mutex<Lists>,
    permits: Arc<Semaphore>,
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
            turns: Turns::default(),
            lists: Mutex::default(),
            permits: Arc::new(Semaphore::new(at_once)),
        })
    }

    pub(super) fn open(&self, activity: &Arc<Activity>) -> Result<(), Error> {
        let Lists { open, is_closed, .. } = &mut *self.lists.lock();
        if *is_closed {
            return Err(Error::new(
                ErrorClass::Unavailable,
                "the server is stopping, and has not run this statement",
            ));
        }
        if open.len() >= MAX_OPEN {
            return Err(Error::new(
                ErrorClass::Exhausted,
                format!("{MAX_OPEN} statements are waiting; try again later"),
            ));
        }
        open.insert(activity.id.clone(), activity.clone());
        Ok(())
    }

    pub(super) fn retire(&self, activity: &Arc<Activity>) {
        let mut lists = self.lists.lock();
        lists.open.remove(&activity.id);
        lists.recent.push_front(activity.clone());
        lists.recent.truncate(MAX_RECENT);
    }

    /// The open statements, and the recent ones.
    pub(super) fn all(&self) -> Vec<Arc<Activity>> {
        let lists = self.lists.lock();
        lists.open.values().chain(&lists.recent).cloned().collect()
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<Activity>> {
        let lists = self.lists.lock();
        lists.open.get(id).or_else(|| lists.recent.iter().find(|it| it.id == id)).cloned()
    }

    /// Lets no statement begin, and completes when those that have begun are over and their
    /// clients have heard.
    pub(crate) async fn close(&self) {
        self.lists.lock().is_closed = true;
        loop {
            let is_over = self.lists.lock().open.is_empty();
            tokio::time::sleep(DRAIN_GRACE).await;
            if is_over {
                return;
            }
        }
    }

    /// Waits for a permit to run, which the statement holds until it ends or its client pauses.
    pub(crate) async fn admit(&self, activity: &Activity) {
        activity.admitted.get_or_init(|| self.queue(activity)).await;
    }

    pub(super) async fn queue(&self, activity: &Activity) {
        activity.state.lock().phase = Phase::Queued;
        let permit = self.permits.clone().acquire_owned().await.ok();
        let mut state = activity.state.lock();
        (state.phase, state.permit) = (Phase::Running, permit);
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        self.metrics.register(registry);
        let open: Vec<_> = self.lists.lock().open.values().cloned().collect();
        let count =
            |phase| ConstGauge::new(open.iter().filter(|it| it.state.lock().phase == phase).count() as i64);
        registry.register(
            "statements_running",
            "Statements that run or wait to be fetched",
            count(Phase::Running),
        );
        registry.register("statements_queued", "Statements that wait their turn", count(Phase::Queued));
    }
}
