//! Lets the writers of one coordinator take turns at a table, once they have met there.
//!
//! A turn only makes conflicts rarer. No commit relies on it, so every wait has an end.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

/// How long a statement waits for those that have lost a conflict: before its first run, and when it has lost one.
const FIRST_WAIT: Duration = Duration::from_secs(10);
const LATER_WAIT: Duration = Duration::from_secs(60);

type Queue = tokio::sync::Mutex<()>;

#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, Weak<Queue>>>);

/// A statement's place at the table that it writes to.
pub(crate) struct Turn {
    queue: Arc<Queue>,
    held: Mutex<Option<OwnedMutexGuard<()>>>,
}

impl Turns {
    pub(crate) fn at(&self, table: String) -> Arc<Turn> {
        let mut queues = self.0.lock();
        let queue = queues.get(&table).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, it| it.strong_count() > 0);
            queues.insert(table, Arc::downgrade(&queue));
            queue
        });
        Arc::new(Turn { queue, held: Mutex::default() })
    }
}

impl Turn {
    /// Lets those go first that hold the turn or wait for it.
    pub(crate) async fn give_way(&self) {
        drop(timeout(FIRST_WAIT, self.queue.lock()).await);
    }

    /// Keeps the turn until this is dropped.
    pub(super) async fn take(&self) {
        if self.held.lock().is_none() {
            let held = timeout(LATER_WAIT, self.queue.clone().lock_owned()).await;
            *self.held.lock() = held.ok();
        }
    }
}
