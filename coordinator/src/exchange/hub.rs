//! The filter hub: merges the keys of one attempt into filters, and answers its scans with files.
//!
//! It does no I/O. Messages go in, and what must be sent piles up in its outbox.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::buffer::BooleanBuffer;
use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::ExecutionPlan;
use weir_delta::Test;
use weir_filter::{Filter, Keys};
use weir_proto::{FilePart, KeyReport, Outcome, ScanCounts, Seat, Share, to_worker};
use weir_worker::KEY_BUDGET_BYTES;

use super::deal::{Listing, deal};
use super::report::{Course, ScanReport};
use super::waits::waiting_scans;
use crate::catalog::Access;
use crate::settings::{Setting, Settings};

const PARTS_PER_MESSAGE: usize = 2048;
/// A table of this size, whose files cannot be skipped, is read sooner than a filter is waited for.
const SMALL_BYTES: u64 = 16 << 20;

pub(super) struct Hub {
    scans: Vec<Dealing>,
    filters: HashMap<u32, Gathering>,
    access: Arc<Access>,
    /// Messages for one peer, or for all.
    pub(super) outbox: Vec<(Option<usize>, to_worker::Message)>,
}

enum Gathering {
    /// The keys so far, and the tasks and partitions that they came from.
    Open(Option<Keys>, HashSet<(u32, u32)>),
    Whole(Arc<Filter>),
    GivenUp,
}

struct Dealing {
    listing: Listing,
    /// The threshold that the table is below, which keeps filters from skipping its files.
    threshold: Option<Setting>,
    patience: Duration,
    /// The peers that have asked for files, and when the first did.
    waiting: Vec<(usize, Seat)>,
    asked: Option<Instant>,
    waited: Duration,
    /// Whether the files were dealt before every filter was whole.
    was_late: bool,
    /// The files that the filters pass, once no more filters are to come.
    passed: Option<BooleanBuffer>,
    shares: Option<Result<Vec<Vec<FilePart>>, String>>,
    counts: ScanCounts,
}

impl Hub {
    pub(super) fn new(
        plan: &dyn ExecutionPlan,
        listings: Vec<Listing>,
        settings: &Settings,
        access: Arc<Access>,
    ) -> Self {
        let probes = listings.iter().flat_map(|listing| &listing.probes);
        let filters =
            probes.map(|(probe, _)| (probe.filter, Gathering::Open(None, HashSet::new()))).collect();
        let threshold = |listing: &Listing| {
            let files = &listing.snapshot.files;
            let measures =
                [(Setting::PruningFiles, files.len() as u64), (Setting::PruningBytes, files.bytes())];
            measures.into_iter().find(|(setting, own)| *own < settings.amount(*setting)).map(|it| it.0)
        };
        let is_large = |it: &Listing| threshold(it).is_none() || it.snapshot.files.bytes() > SMALL_BYTES;
        let waits = waiting_scans(plan, &listings, is_large);
        let patience = Duration::from_millis(settings.amount(Setting::PruningWait).min(u32::MAX.into()));
        let dealing = |(listing, waits): (Listing, bool)| {
            let (threshold, counts) = (threshold(&listing), ScanCounts::default());
            Dealing {
                listing,
                threshold,
                patience: if waits { patience } else { Duration::ZERO },
                was_late: false,
                passed: None,
                waiting: Vec::new(),
                asked: None,
                waited: Duration::ZERO,
                shares: None,
                counts,
            }
        };
        Self {
            scans: listings.into_iter().zip(waits).map(dealing).collect(),
            filters,
            access,
            outbox: Vec::new(),
        }
    }

    /// A filter that lacks one collector's keys would lose rows, so it is published whole or not at all.
    pub(super) fn take_keys(&mut self, report: KeyReport) -> Result<()> {
        let seat = report.seat.unwrap_or_default();
        let Some(gathering) = self.filters.get_mut(&seat.id) else { return Ok(()) };
        let Gathering::Open(keys, sources) = gathering else { return Ok(()) };
        let Some(more) = report.keys.map(Keys::decode).transpose()? else {
            *gathering = Gathering::GivenUp;
            return Ok(());
        };
        let mut merged = match keys.take() {
            Some(mut known) => known.merge(more).map(|()| known)?,
            None => more,
        };
        sources.insert((seat.task, report.partition));
        let is_whole = sources.len() as u64 == u64::from(seat.tasks) * u64::from(report.partitions);
        merged.shrink(KEY_BUDGET_BYTES, !is_whole);
        let mut probes = self.scans.iter().flat_map(|scan| &scan.listing.probes);
        match probes.find(|(probe, _)| probe.filter == seat.id) {
            Some((probe, _)) if is_whole => {
                let message = weir_proto::Filter { id: seat.id, keys: Some(merged.encode()) };
                self.outbox.push((None, to_worker::Message::Filter(message)));
                *gathering = Gathering::Whole(Arc::new(Filter::new(merged, probe.relation)));
            }
            _ => *keys = Some(merged),
        }
        Ok(())
    }

    pub(super) fn take_request(&mut self, peer: usize, seat: Seat, now: Instant) -> Result<()> {
        let Some(scan) = self.scans.get_mut(seat.id as usize) else {
            return internal_err!("no scan {}", seat.id);
        };
        scan.waiting.push((peer, seat));
        scan.asked.get_or_insert(now);
        Ok(())
    }

    pub(super) fn take_outcome(&mut self, outcome: Outcome) {
        for (id, more) in outcome.scans {
            let Some(Dealing { counts, .. }) = self.scans.get_mut(id as usize) else { continue };
            counts.files.extend(more.files);
            counts.bytes += more.bytes;
            counts.row_groups_skipped += more.row_groups_skipped;
            counts.rows_decoded += more.rows_decoded;
            counts.rows_kept += more.rows_kept;
        }
    }

    /// Answers the scans that need wait no longer, and returns when the next one runs out of patience.
    pub(super) fn answer(&mut self, now: Instant) -> Option<Instant> {
        let mut next = None;
        for scan in &mut self.scans {
            let (Some(asked), Some(&(_, first))) = (scan.asked, scan.waiting.first()) else { continue };
            if scan.shares.is_none() {
                let states =
                    || scan.listing.probes.iter().filter_map(|(probe, _)| self.filters.get(&probe.filter));
                let is_late = states().any(|state| matches!(state, Gathering::Open(..)));
                let is_void = states()
                    .any(|it| matches!(it, Gathering::Whole(it) if it.is_empty() && !it.passes_null()));
                if is_late && !is_void && now < asked + scan.patience {
                    next = next.into_iter().chain([asked + scan.patience]).min();
                    continue;
                }
                let passed = scan.passing(&self.filters);
                let files = scan.listing.files.among(&passed);
                scan.passed = (!is_late).then_some(passed);
                let with_bounds = scan.listing.wants_bounds || (is_late && scan.threshold.is_none());
                let allow = |add: &_| self.access.check_file(&scan.listing.snapshot.location, add);
                let shares = deal(&scan.listing, &files, first.tasks as usize, with_bounds, &allow);
                scan.shares = Some(shares.map_err(|error| crate::Error::from(error).to_string()));
                (scan.waited, scan.was_late) = (now - asked, is_late && !is_void);
            }
            for (peer, seat) in std::mem::take(&mut scan.waiting) {
                self.outbox.extend(
                    scan.share(seat).into_iter().map(|it| (Some(peer), to_worker::Message::Share(it))),
                );
            }
        }
        next
    }

    pub(super) fn into_reports(self) -> Vec<ScanReport> {
        let report = |mut scan: Dealing| {
            scan.counts.files.sort_unstable();
            scan.counts.files.dedup();
            let whole = |(probe, _): &(weir_worker::Probe, _)| match self.filters.get(&probe.filter) {
                Some(Gathering::Whole(filter)) => Some(filter),
                _ => None,
            };
            let course = Course {
                listing: &scan.listing,
                filters: scan.listing.probes.iter().map(whole).collect(),
                passed: scan.passed.clone().unwrap_or_else(|| scan.passing(&self.filters)),
                counts: &scan.counts,
                threshold: scan.threshold,
                was_late: scan.was_late,
                waited: scan.waited,
            };
            let depends_on =
                scan.listing.test.clone().map(|test| Test::All(vec![test, scan.runtime_test(&self.filters)]));
            ScanReport { summary: course.summary(), depends_on }
        };
        self.scans.into_iter().map(report).collect()
    }
}

impl Dealing {
    fn runtime_test(&self, filters: &HashMap<u32, Gathering>) -> Test {
        let tests =
            self.listing.probes.iter().filter_map(|(probe, key)| match filters.get(&probe.filter)? {
                Gathering::Whole(filter) => Some(Test::may_pass(key, &self.listing.schema, filter.clone())),
                _ => None,
            });
        Test::All(tests.collect())
    }

    fn passing(&self, filters: &HashMap<u32, Gathering>) -> BooleanBuffer {
        let test = if self.threshold.is_none() { self.runtime_test(filters) } else { Test::ALWAYS };
        test.run(&*self.listing.snapshot.files)
    }

    /// A task's files, in messages. The last one says that it is the last.
    fn share(&self, seat: Seat) -> Vec<Share> {
        let end = Share { seat: Some(seat), is_last: true, ..Share::default() };
        let parts = match &self.shares {
            Some(Ok(shares)) if shares.len() == seat.tasks as usize => shares.get(seat.task as usize),
            Some(Err(error)) => return vec![Share { error: error.clone(), ..end }],
            _ => None,
        };
        let Some(parts) = parts else {
            return vec![Share { error: "the tasks of a scan disagree on their number".into(), ..end }];
        };
        let mut messages: Vec<_> = parts
            .chunks(PARTS_PER_MESSAGE)
            .map(|it| Share { parts: it.into(), is_last: false, ..end.clone() })
            .collect();
        let last = messages.pop().unwrap_or(end);
        messages.push(Share { is_last: true, ..last });
        messages
    }
}
