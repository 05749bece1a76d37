//! The filter hub: merges the keys of one attempt into filters, and answers its scans with splits.
//!
//! It does no I/O. Messages go in, and what must be sent piles up in its outbox. Look-ups in indexes
//! are asked for likewise.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::buffer::BooleanBuffer;
use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::ExecutionPlan;
use weir_catalog::Access;
use weir_delta::PruningPredicate;
use weir_error::{Error, ErrorClass};
use weir_filter::{Filter, Keys};
use weir_index::{Lookup, Unused};
use weir_planner::FileListing;
use weir_proto::{KeyReport, Outcome, ScanCounts, Split, Splits, TaskId, to_worker};
use weir_worker::{KEY_BUDGET_BYTES, encode_failure};

use super::lookups::LookupRequest;
use super::report::{ScanOutcome, ScanReport};
use super::splits::assign_splits;
use super::waits::waiting_scans;
use crate::settings::{Setting, Settings};

const SPLITS_PER_MESSAGE: usize = 2048;
/// A table up to this size, whose files cannot be skipped, is read in less time than a wait for its
/// filter would take.
const SMALL_BYTES: u64 = 16 << 20;

pub(super) struct Hub {
    scans: Vec<ScanState>,
    filters: HashMap<u32, FilterState>,
    access: Arc<Access>,
    /// Messages for one peer, or for all.
    pub(super) outbox: Vec<(Option<usize>, to_worker::Message)>,
    /// Each is to be answered by [`Self::on_lookup`].
    pub(super) lookups: Vec<LookupRequest>,
    uses_indexes: bool,
}

enum FilterState {
    /// The keys so far, and the tasks and partitions that they came from.
    Collecting(Option<Keys>, HashSet<(u32, u32)>),
    Complete(Arc<Filter>),
    Abandoned,
}

struct ScanState {
    listing: FileListing,
    /// The threshold that the table is below, which keeps filters from skipping its files.
    threshold: Option<Setting>,
    max_wait: Duration,
    /// The peers that have asked for splits, and when the first did.
    waiting: Vec<(usize, TaskId)>,
    asked: Option<Instant>,
    waited: Duration,
    /// Whether the splits were assigned before every filter was complete.
    was_late: bool,
    /// The files that the filters pass, once no more filters are to come.
    passed: Option<BooleanBuffer>,
    is_looking_up: bool,
    lookup: Option<Lookup>,
    splits: Option<Result<Vec<Vec<Split>>, Error>>,
    counts: ScanCounts,
}

impl Hub {
    pub(super) fn new(
        plan: &dyn ExecutionPlan,
        listings: Vec<FileListing>,
        settings: &Settings,
        access: Arc<Access>,
    ) -> Self {
        let probes = listings.iter().flat_map(|listing| &listing.probes);
        let filters =
            probes.map(|(probe, _)| (probe.filter, FilterState::Collecting(None, HashSet::new()))).collect();
        let uses_indexes = settings.is_on(Setting::Indexes);
        let threshold = |listing: &FileListing| {
            if uses_indexes && listing.has_indexed_probe() {
                return None;
            }
            let files = &listing.snapshot.files;
            let measures =
                [(Setting::PruningFiles, files.len() as u64), (Setting::PruningBytes, files.bytes())];
            measures.into_iter().find(|(setting, own)| *own < settings.amount(*setting)).map(|it| it.0)
        };
        let is_large = |it: &FileListing| threshold(it).is_none() || it.snapshot.files.bytes() > SMALL_BYTES;
        let waits = waiting_scans(plan, &listings, is_large);
        let max_wait = Duration::from_millis(settings.amount(Setting::PruningWait).min(u32::MAX.into()));
        let scan_state = |(listing, waits): (FileListing, bool)| {
            let (threshold, counts) = (threshold(&listing), ScanCounts::default());
            ScanState {
                listing,
                threshold,
                max_wait: if waits { max_wait } else { Duration::ZERO },
                was_late: false,
                passed: None,
                waiting: Vec::new(),
                asked: None,
                waited: Duration::ZERO,
                is_looking_up: false,
                lookup: None,
                splits: None,
                counts,
            }
        };
        Self {
            scans: listings.into_iter().zip(waits).map(scan_state).collect(),
            filters,
            access,
            outbox: Vec::new(),
            lookups: Vec::new(),
            uses_indexes,
        }
    }

    /// A filter that lacks one collector's keys would lose rows, so it is published complete or not at all.
    pub(super) fn on_keys(&mut self, report: KeyReport) -> Result<()> {
        let task_id = report.task_id.unwrap_or_default();
        let Some(filter_state) = self.filters.get_mut(&task_id.node) else { return Ok(()) };
        let FilterState::Collecting(keys, sources) = filter_state else { return Ok(()) };
        let Some(more) = report.keys.map(Keys::decode).transpose()? else {
            *filter_state = FilterState::Abandoned;
            return Ok(());
        };
        let mut merged = match keys.take() {
            Some(mut known) => known.merge(more).map(|()| known)?,
            None => more,
        };
        sources.insert((task_id.index, report.partition));
        let is_complete = sources.len() as u64 == u64::from(task_id.count) * u64::from(report.partitions);
        merged.shrink(KEY_BUDGET_BYTES, !is_complete);
        let mut probes = self.scans.iter().flat_map(|scan| &scan.listing.probes);
        match probes.find(|(probe, _)| probe.filter == task_id.node) {
            Some((probe, _)) if is_complete => {
                let message = weir_proto::Filter { id: task_id.node, keys: Some(merged.encode()) };
                self.outbox.push((None, to_worker::Message::Filter(message)));
                *filter_state = FilterState::Complete(Arc::new(Filter::new(merged, probe.comparison)));
            }
            _ => *keys = Some(merged),
        }
        Ok(())
    }

    pub(super) fn on_request(&mut self, peer: usize, task_id: TaskId, now: Instant) -> Result<()> {
        let Some(scan) = self.scans.get_mut(task_id.node as usize) else {
            return internal_err!("no scan {}", task_id.node);
        };
        scan.waiting.push((peer, task_id));
        scan.asked.get_or_insert(now);
        Ok(())
    }

    pub(super) fn on_lookup(&mut self, scan: usize, lookup: Lookup) {
        (self.scans[scan].is_looking_up, self.scans[scan].lookup) = (false, Some(lookup));
    }

    pub(super) fn on_outcome(&mut self, outcome: Outcome) {
        for (id, more) in outcome.scans {
            let Some(ScanState { counts, .. }) = self.scans.get_mut(id as usize) else { continue };
            counts.files.extend(more.files);
            counts.bytes += more.bytes;
            counts.row_groups_skipped += more.row_groups_skipped;
            counts.rows_decoded += more.rows_decoded;
            counts.rows_kept += more.rows_kept;
        }
    }

    /// Sends splits to the scans that need wait no longer, and returns when the next wait runs out.
    pub(super) fn assign_ready_scans(&mut self, now: Instant) -> Option<Instant> {
        let mut next = None;
        for (id, scan) in self.scans.iter_mut().enumerate().filter(|(_, scan)| !scan.is_looking_up) {
            let (Some(asked), Some(&(_, first))) = (scan.asked, scan.waiting.first()) else { continue };
            if scan.splits.is_none() {
                let states =
                    || scan.listing.probes.iter().filter_map(|(probe, _)| self.filters.get(&probe.filter));
                let is_late = states().any(|state| matches!(state, FilterState::Collecting(..)));
                let matches_nothing = states()
                    .any(|it| matches!(it, FilterState::Complete(it) if it.is_empty() && !it.passes_null()));
                if is_late && !matches_nothing && now < asked + scan.max_wait {
                    next = next.into_iter().chain([asked + scan.max_wait]).min();
                    continue;
                }
                let passed = scan.passing(&self.filters);
                if scan.lookup.is_none() {
                    (scan.waited, scan.was_late) = (now - asked, is_late && !matches_nothing);
                    let request =
                        || LookupRequest::of(id, &scan.listing, scan.pruning(&self.filters), &passed);
                    if let Some(request) = self.uses_indexes.then(request).flatten() {
                        self.lookups.push(request);
                        scan.is_looking_up = true;
                        continue;
                    }
                }
                let selection = scan.lookup.as_ref().map(|lookup| &lookup.selection);
                let files =
                    scan.listing.files.among(&selection.map_or(passed.clone(), |it| &it.files() & &passed));
                scan.passed = (!is_late).then_some(passed);
                let with_bounds = scan.listing.wants_bounds || (is_late && scan.threshold.is_none());
                let location = scan.listing.snapshot.location.clone();
                let allow = self.access.file_checker(&location);
                let splits = assign_splits(
                    &scan.listing,
                    &files,
                    selection,
                    first.count as usize,
                    with_bounds,
                    &allow,
                );
                scan.splits = Some(splits.map_err(Error::from));
            }
            for (peer, task_id) in std::mem::take(&mut scan.waiting) {
                self.outbox.extend(
                    scan.splits_for(task_id)
                        .into_iter()
                        .map(|it| (Some(peer), to_worker::Message::Splits(it))),
                );
            }
        }
        next
    }

    pub(super) fn into_reports(self) -> Vec<ScanReport> {
        let report = |mut scan: ScanState| {
            scan.counts.files.sort_unstable();
            scan.counts.files.dedup();
            let completed_filter =
                |(probe, _): &(weir_worker::Probe, _)| match self.filters.get(&probe.filter) {
                    Some(FilterState::Complete(filter)) => Some(filter),
                    _ => None,
                };
            let (pruning, layout) = (scan.pruning(&self.filters), &scan.listing.snapshot.layout);
            let mut indexes = scan.lookup.as_ref().map(|lookup| lookup.uses.clone()).unwrap_or_default();
            let why = if self.uses_indexes { Unused::NoKeys } else { Unused::SwitchedOff };
            for unused in scan.listing.indexes.iter().flat_map(|it| it.unused(&pruning, layout, why)) {
                let had_turn = scan.lookup.is_some() || !self.uses_indexes || !scan.counts.files.is_empty();
                if had_turn && indexes.iter().all(|used| used.name != unused.name) {
                    indexes.push(unused);
                }
            }
            let outcome = ScanOutcome {
                indexes,
                found: scan.lookup.as_ref().map(|lookup| lookup.selection.files()),
                listing: &scan.listing,
                filters: scan.listing.probes.iter().map(completed_filter).collect(),
                passed: scan.passed.clone().unwrap_or_else(|| scan.passing(&self.filters)),
                counts: &scan.counts,
                threshold: scan.threshold,
                was_late: scan.was_late,
                waited: scan.waited,
            };
            let snapshot = &scan.listing.snapshot;
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            let paths =
                scan.counts.files.iter().map(|&file| hasher.hash_one(snapshot.files.path(file as usize)));
            ScanReport {
                files: (!scan.listing.is_selected || snapshot.logged_id().is_some()).then(|| paths.collect()),
                summary: outcome.summary(&pruning),
                read_set: (!scan.listing.is_selected).then_some(pruning),
            }
        };
        self.scans.into_iter().map(report).collect()
    }
}

impl ScanState {
    fn pruning(&self, filters: &HashMap<u32, FilterState>) -> PruningPredicate {
        PruningPredicate::All(vec![self.listing.pruning.clone(), self.runtime_pruning(filters)])
    }

    fn runtime_pruning(&self, filters: &HashMap<u32, FilterState>) -> PruningPredicate {
        let predicates =
            self.listing.probes.iter().filter_map(|(probe, key)| match filters.get(&probe.filter)? {
                FilterState::Complete(filter) => {
                    Some(PruningPredicate::may_pass(key, &self.listing.schema, filter.clone()))
                }
                _ => None,
            });
        PruningPredicate::All(predicates.collect())
    }

    fn passing(&self, filters: &HashMap<u32, FilterState>) -> BooleanBuffer {
        let pruning =
            if self.threshold.is_none() { self.runtime_pruning(filters) } else { PruningPredicate::ALWAYS };
        pruning.prune(&*self.listing.snapshot.files)
    }

    /// A task's splits, in messages. The last one says that it is the last.
    fn splits_for(&self, task_id: TaskId) -> Vec<Splits> {
        let end = Splits { task_id: Some(task_id), is_last: true, ..Splits::default() };
        let assigned = match &self.splits {
            Some(Ok(splits)) if splits.len() == task_id.count as usize => splits.get(task_id.index as usize),
            Some(Err(error)) => return vec![Splits { failure: Some(encode_failure(error)), ..end }],
            _ => None,
        };
        let Some(assigned) = assigned else {
            let error = Error::new(ErrorClass::Internal, "the tasks of a scan disagree on their number");
            return vec![Splits { failure: Some(encode_failure(&error)), ..end }];
        };
        let mut messages: Vec<_> = assigned
            .chunks(SPLITS_PER_MESSAGE)
            .map(|it| Splits { splits: it.into(), is_last: false, ..end.clone() })
            .collect();
        let last = messages.pop().unwrap_or(end);
        messages.push(Splits { is_last: true, ..last });
        messages
    }
}
