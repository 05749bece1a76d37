//! Credentials that expire, and are fetched again before they do.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datafusion_common::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Credentials are renewed this long before their end, or halfway if that is later. A request that is
/// retried keeps its signature, for up to three minutes.
const MARGIN: Duration = Duration::from_secs(300);
/// Credentials are used for at least this long, though a clock that is off makes them seem spent.
const LEAST_USE: Duration = Duration::from_millis(250);
/// The pause after a renewal has failed, while the old credentials still hold.
const RENEWAL_PAUSE: Duration = Duration::from_secs(5);

/// Those that other processes may ask this one for.
static OFFERED: LazyLock<Mutex<HashMap<String, Weak<Lease>>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Read,
    Write,
}

/// It has no `Debug`, so that it cannot slip into a message.
#[derive(Clone, Serialize, Deserialize)]
pub enum Secret {
    Aws { key_id: String, key: String, token: Option<String> },
    AzureSas(String),
    GoogleToken(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub secret: Secret,
    /// From now on. A span, since the clocks of two machines differ.
    pub lifetime: Duration,
}

#[async_trait]
pub trait CredentialSource: Send + Sync {
    async fn fetch(&self, purpose: Purpose) -> Result<Credentials>;
}

/// Access to one folder, or with AWS's own chain to any, for as long as its source goes on granting it.
pub struct Lease {
    id: String,
    source: Box<dyn CredentialSource>,
    /// By [`Purpose`]. Each is locked during a fetch, so that callers who arrive together share one.
    held: [tokio::sync::Mutex<Option<Held>>; 2],
}

struct Held {
    credentials: Credentials,
    fetched: Instant,
    /// The age at which to fetch again.
    renewal: Duration,
}

impl Lease {
    /// A lease that [`Self::find`] finds while it is in use.
    pub fn offer(source: impl CredentialSource + 'static) -> Arc<Self> {
        let lease = Self::new(uuid::Uuid::new_v4().simple().to_string(), source);
        OFFERED.lock().insert(lease.id.clone(), Arc::downgrade(&lease));
        lease
    }

    /// A lease that only its holder knows.
    pub fn new(id: String, source: impl CredentialSource + 'static) -> Arc<Self> {
        Arc::new(Self { id, source: Box::new(source), held: Default::default() })
    }

    pub fn find(id: &str) -> Option<Arc<Self>> {
        let found = OFFERED.lock().get(id).cloned();
        found?.upgrade()
    }

    /// It is no secret: only a process's own coordinator answers to it.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub async fn credentials(&self, purpose: Purpose) -> Result<Credentials> {
        let mut slot = self.held[purpose as usize].lock().await;
        let held = match slot.take() {
            Some(held) if held.fetched.elapsed() < held.renewal => held,
            old => {
                // The old ones stay if this call is dropped.
                *slot = old;
                let fetched = Instant::now();
                match (self.source.fetch(purpose).await, slot.take()) {
                    (Ok(credentials), _) => {
                        Held { renewal: renewal_age(credentials.lifetime), credentials, fetched }
                    }
                    (Err(error), Some(old)) if is_passing(&error) && !old.left().is_zero() => {
                        Held { renewal: old.fetched.elapsed() + RENEWAL_PAUSE.min(old.left() / 2), ..old }
                    }
                    (Err(error), _) => return Err(error),
                }
            }
        };
        let held = slot.insert(held);
        Ok(Credentials { secret: held.credentials.secret.clone(), lifetime: held.left() })
    }
}

impl Held {
    fn left(&self) -> Duration {
        self.credentials.lifetime.saturating_sub(self.fetched.elapsed())
    }
}

fn renewal_age(lifetime: Duration) -> Duration {
    lifetime.saturating_sub(MARGIN).max(lifetime / 2).max(LEAST_USE)
}

fn is_passing(error: &datafusion_common::DataFusionError) -> bool {
    weir_error::ErrorClass::of(error) == weir_error::ErrorClass::Unavailable
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut offered = OFFERED.lock();
        // A worker's lease has the id of its coordinator's, which may be in this very process.
        if offered.get(&self.id).is_some_and(|it| it.strong_count() == 0) {
            offered.remove(&self.id);
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lease")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_renewed_well_before_their_end() {
        let age = |seconds| renewal_age(Duration::from_secs(seconds)).as_millis();
        assert_eq!([3600, 600, 60, 0].map(age), [3_300_000, 300_000, 30_000, 250]);
    }
}
