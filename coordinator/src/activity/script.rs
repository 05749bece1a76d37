//! Statements that are cancelled together.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use weir_error::{Error, ErrorClass};

use super::Activity;

/// Cancelling one of its statements, even one that has just ended, keeps the later ones from starting.
#[derive(Default)]
pub struct Script {
    /// Its statements refer to this weakly, to tell whether the script is over.
    kill: Arc<CancellationToken>,
    latest: Mutex<Option<Arc<Activity>>>,
}

impl Script {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn cancel(&self) {
        self.kill.cancel();
    }

    /// The statement that began last.
    pub fn latest(&self) -> Option<Arc<Activity>> {
        self.latest.lock().clone()
    }

    /// A `timeout` of zero is none.
    pub(crate) fn begin(&self, user: &str, sql: &str, timeout: Duration) -> Result<Arc<Activity>, Error> {
        if self.kill.is_cancelled() {
            return Err(Error::new(ErrorClass::Cancelled, "the script was cancelled"));
        }
        Ok(self.latest.lock().insert(Activity::new(user, sql, timeout, &self.kill)).clone())
    }
}
