//! The memory of a process, and each attempt's share of it.
//!
//! First come, first served will not do: one sorter would take everything, and the next would fail for want of
//! room for a single batch.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::{Result, human_readable_size, resources_datafusion_err};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;
use weir_error::datafusion_text::is_merge_consumer;

/// As fractions of the pool: what operators that can spill divide among themselves, and how full the pool may be
/// before even one that is within its part must spill. While it grows or spills, a table of groups takes up to
/// three times what it reserves.
const SPILLABLE: f64 = 0.35;
const CROWDED: f64 = 0.6;
/// What one attempt may hold that cannot spill. A hash join briefly copies its rows without asking.
const UNSPILLABLE: f64 = 0.66;
/// What the attempts get together however full the pool is, so that none starves.
const OWED: f64 = 0.25;
/// What it takes to spill and to merge what was spilled: a dozen small batches.
const WORKING_BYTES: f64 = (2 << 20) as f64;

#[derive(Debug)]
struct Pool {
    limit: usize,
    used: AtomicUsize,
    /// The shares that hold anything.
    holders: AtomicUsize,
}

/// What one attempt sees of the pool.
#[derive(Debug)]
pub(crate) struct Share {
    pool: Arc<Pool>,
    held: Mutex<Held>,
}

#[derive(Debug, Default)]
struct Held {
    total: usize,
    unspillable: usize,
    /// By consumer, for those that hold anything.
    spillable: HashMap<usize, usize>,
}

impl Share {
    /// The first share of a new pool.
    pub(crate) fn new(limit: usize) -> Self {
        Self { pool: Arc::new(Pool { limit, used: 0.into(), holders: 0.into() }), held: Mutex::default() }
    }

    pub(crate) fn sibling(&self) -> Self {
        Self { pool: self.pool.clone(), held: Mutex::default() }
    }

    /// The pool, divided among this attempt and the others that hold any of it.
    pub(crate) fn even_part(&self) -> usize {
        self.pool.limit / (self.pool.holders.load(Relaxed) + usize::from(self.held.lock().total == 0)).max(1)
    }

    pub(crate) fn is_large(&self) -> bool {
        self.held.lock().total > self.pool.limit / 4
    }

    fn grants(&self, held: &Held, reservation: &MemoryReservation, bytes: usize) -> bool {
        let (Pool { limit, used, holders }, consumer) = (&*self.pool, reservation.consumer());
        let fits =
            |before: usize, fraction: f64| before.saturating_add(bytes) as f64 <= *limit as f64 * fraction;
        let (used, attempts) =
            (used.load(Relaxed), (holders.load(Relaxed) + usize::from(held.total == 0)) as f64);
        let owed = OWED / attempts.max(4.0);
        // A merge reserves again what its sorters hold, and they free that only as it takes their batches.
        // Refusing it would fail a sort that fits.
        if is_merge_consumer(consumer.name()) {
            return true;
        }
        if !consumer.can_spill() {
            return fits(held.unspillable, owed) || fits(used, 1.0) && fits(held.unspillable, UNSPILLABLE);
        }
        let (own, part) = (held.spillable.get(&consumer.id()).copied(), SPILLABLE / attempts);
        let spillers = (held.spillable.len() + usize::from(own.is_none())) as f64;
        let own = own.unwrap_or(0);
        // Spilling gains nothing for an operator that holds no more than a few batches, so a refusal would
        // fail the statement.
        let is_least = match reservation.size() {
            0 => fits(0, 1.0),
            size => size / 2 <= bytes && fits(0, 0.125),
        };
        // Only the reservation that gathers rows can be spilled. Any other serves to sort or merge them.
        let is_aside = reservation.size() < own && fits(reservation.size(), 0.125);
        let working = (WORKING_BYTES / *limit as f64).min(1.0 / attempts / spillers);
        is_least
            || is_aside
            || fits(own, working.max(owed / spillers))
            || fits(used, SPILLABLE) && fits(held.total, part)
            || fits(used, CROWDED) && fits(own, part / spillers)
    }

    fn record(&self, held: &mut Held, reservation: &MemoryReservation, change: isize) {
        let (consumer, had_any) = (reservation.consumer(), held.total > 0);
        held.total = held.total.saturating_add_signed(change);
        if consumer.can_spill() {
            match held.spillable.remove(&consumer.id()).unwrap_or(0).saturating_add_signed(change) {
                0 => {}
                own => drop(held.spillable.insert(consumer.id(), own)),
            }
        } else if !is_merge_consumer(consumer.name()) {
            held.unspillable = held.unspillable.saturating_add_signed(change);
        }
        // Both sums wrap, so a negative change subtracts.
        self.pool.used.fetch_add(change as usize, Relaxed);
        self.pool.holders.fetch_add(usize::from(held.total > 0).wrapping_sub(had_any.into()), Relaxed);
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [used, limit] = [self.reserved(), self.pool.limit].map(human_readable_size);
        write!(f, "{used} of {limit} are in use")
    }
}

impl MemoryPool for Share {
    fn name(&self) -> &str {
        "weir"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.record(&mut self.held.lock(), reservation, bytes as isize);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.record(&mut self.held.lock(), reservation, -(bytes as isize));
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let mut held = self.held.lock();
        if bytes > 0 && !self.grants(&held, reservation, bytes) {
            let (name, asked) = (reservation.consumer().name(), human_readable_size(bytes));
            return Err(resources_datafusion_err!("{name} asked for {asked} more, and {self}"));
        }
        self.record(&mut held, reservation, bytes as isize);
        Ok(())
    }

    /// By all shares together.
    fn reserved(&self) -> usize {
        self.pool.used.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.pool.limit)
    }
}

#[cfg(test)]
mod tests {
    use datafusion::execution::memory_pool::MemoryConsumer;

    use super::*;

    /// The unit of all sizes.
    const MIB: usize = 1 << 20;
    const LIMIT: usize = 3200;

    #[test]
    fn what_is_granted_depends_on_who_asks() {
        // The consumer and whether it can spill, what another attempt holds, what it holds, what it asks for,
        // and the answer.
        let cases = [
            ("hash table", false, 0, 0, 2100, true),
            ("hash table", false, 0, 0, 2200, false),
            ("hash table", false, 2400, 200, 600, true),
            ("hash table", false, 2400, 200, 601, false),
            ("small hash table", false, LIMIT, 0, 200, true),
            ("small hash table", false, LIMIT, 200, 1, false),
            ("sorter", true, 0, 1000, 100, true),
            ("sorter", true, 0, 1100, 100, false),
            ("sorter beside another", true, 1300, 450, 100, true),
            ("sorter beside another", true, 100, 500, 100, false),
            ("small sorter", true, LIMIT, 150, 50, true),
            ("sorter with no batch yet", true, LIMIT, 0, LIMIT, true),
            ("sorter with no batch yet", true, 0, 0, LIMIT + 1, false),
            ("ExternalSorterMerge[0]", false, LIMIT, 500, 500, true),
            ("SortPreservingMergeExec[0]", false, LIMIT, 500, 500, true),
        ];
        for (name, can_spill, others, own, asked, is_granted) in cases {
            let ([others, own, asked], share) =
                ([others, own, asked].map(|it| it * MIB), Share::new(LIMIT * MIB));
            let [other, pool]: [Arc<dyn MemoryPool>; 2] = [Arc::new(share.sibling()), Arc::new(share)];
            let held = MemoryConsumer::new("others").register(&other);
            let reservation = MemoryConsumer::new(name).with_can_spill(can_spill).register(&pool);
            held.grow(others);
            reservation.grow(own);
            assert_eq!(reservation.try_grow(asked).is_ok(), is_granted, "{name} with {own} asks for {asked}");
            assert_eq!(pool.reserved(), others + own + if is_granted { asked } else { 0 });
            drop((held, reservation));
            assert_eq!(pool.reserved(), 0);
        }
    }

    #[test]
    fn many_small_consumers_do_not_overdraw_the_pool() {
        let pool: Arc<dyn MemoryPool> = Arc::new(Share::new(LIMIT));
        let tables: Vec<_> = (0..200).map(|_| MemoryConsumer::new("hash table").register(&pool)).collect();
        assert_eq!(tables.iter().filter(|it| it.try_grow(LIMIT / 100).is_ok()).count(), 66);
    }
}
