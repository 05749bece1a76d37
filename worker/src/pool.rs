//! A memory pool in which work that can spill always gets on.
//!
//! In a pool that is first come, first served, one sorter takes everything, and the next fails for want of
//! room for a single batch.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::{Result, human_readable_size, resources_datafusion_err};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

#[derive(Debug)]
pub(crate) struct Pool {
    limit: usize,
    used: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of {} are in use",
            human_readable_size(self.reserved()),
            human_readable_size(self.limit)
        )
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "weir"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let (consumer, own) = (reservation.consumer(), reservation.size());
        let ceiling = match consumer.can_spill() {
            // A merge books again what its sorter held, and one batch is the least that anyone can work with.
            _ if consumer.name().starts_with("ExternalSorterMerge") => usize::MAX,
            // It holds the batches at the heads of its inputs, and only as it takes them do the sorters free memory.
            _ if consumer.name().starts_with("SortPreservingMergeExec") => usize::MAX,
            true if own == 0 && bytes <= self.limit => usize::MAX,
            true if own.saturating_add(bytes) > self.limit / 32 => self.limit / 4 * 3,
            // Those may overdraw the pool, which must not fail whoever needs next to nothing.
            false if own.saturating_add(bytes) <= self.limit / 32 => usize::MAX,
            _ => self.limit,
        };
        let grown = self
            .used
            .fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|sum| *sum <= ceiling));
        grown.map(drop).map_err(|_| {
            resources_datafusion_err!(
                "{} asked for {} more, and {self}",
                consumer.name(),
                human_readable_size(bytes)
            )
        })
    }

    fn reserved(&self) -> usize {
        self.used.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
