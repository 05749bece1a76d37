//! Slows the guessing of passwords and tokens. Nothing is ever locked, and what one address does costs no other.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::Semaphore;

const FREE_FAILURES: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(2);
const ATTEMPTS_AT_ONCE: usize = 4;
/// Failures are forgotten this long after the last.
const MEMORY: Duration = Duration::from_secs(300);
const MAX_SOURCES: u64 = 100_000;
const MAX_NAME_BYTES: usize = 256;

pub(super) struct Throttle(moka::sync::Cache<(IpAddr, String), Arc<Source>>);

/// One address that tries one name.
struct Source {
    turns: Semaphore,
    failures: AtomicU32,
}

impl Throttle {
    pub(super) fn new() -> Self {
        let sources = moka::sync::Cache::builder().max_capacity(MAX_SOURCES).time_to_live(MEMORY);
        Self(sources.eviction_policy(moka::policy::EvictionPolicy::lru()).build())
    }

    /// The wait comes before the verdict, or a guesser would take any wait for a no.
    pub(super) async fn attempt<T>(
        &self,
        address: IpAddr,
        name: &str,
        verdict: impl Future<Output = Option<T>>,
    ) -> Option<T> {
        let key = (network_of(address), name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned());
        let new = || Arc::new(Source { turns: Semaphore::new(ATTEMPTS_AT_ONCE), failures: 0.into() });
        let source = self.0.get_with_by_ref(&key, new);
        let _turn = source.turns.acquire().await.ok()?;
        if let Some(doublings) = source.failures.load(Relaxed).checked_sub(FREE_FAILURES) {
            tokio::time::sleep(MAX_DELAY.min(FIRST_DELAY * (1 << doublings.min(8)))).await;
        }
        let found = verdict.await;
        if found.is_none() {
            if source.failures.fetch_add(1, Relaxed) + 1 == FREE_FAILURES {
                // The name may be a password in the wrong field.
                tracing::warn!(%address, "sign-ins keep failing, and are slowed");
            }
            self.0.insert(key, source.clone());
        }
        found
    }
}

/// Whoever has one address of IPv6 has all that share its first half.
fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(own) => Ipv6Addr::from_bits(own.to_bits() >> 64 << 64).into(),
        own => own,
    }
}
