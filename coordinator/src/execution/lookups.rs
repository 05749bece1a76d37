//! The look-ups in indexes that scans wait for.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use weir_delta::{FileIndex, PruningPredicate};
use weir_index::{Effort, Indexes, Lookup};
use weir_planner::FileListing;

pub(super) struct LookupRequest {
    scan: usize,
    indexes: Indexes,
    pruning: PruningPredicate,
    files: Arc<FileIndex>,
    candidates: BooleanBuffer,
}

impl LookupRequest {
    /// Unless no index bears on `pruning`, or no file is left of those that have `passed` by their bounds.
    pub(super) fn of(
        scan: usize,
        listing: &FileListing,
        pruning: PruningPredicate,
        passed: &BooleanBuffer,
    ) -> Option<Self> {
        let indexes = listing.indexes.clone().filter(|it| it.bear_on(&pruning, &listing.snapshot.layout))?;
        let (files, candidates) = (listing.snapshot.files.clone(), &listing.files.members & passed);
        (candidates.count_set_bits() > 0).then_some(Self { scan, indexes, pruning, files, candidates })
    }

    /// With the id of the scan.
    pub(super) async fn answer(self) -> (usize, Lookup) {
        (
            self.scan,
            self.indexes.look_up(&self.pruning, &self.files, &self.candidates, Effort::BelowScan).await,
        )
    }
}
