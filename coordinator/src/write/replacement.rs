//! Commits the files that a compaction wrote, as far as other commits have left the old ones alone.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;
use weir_delta::{Action, Add, LocalTimes, Snapshot, Transaction};
use weir_error::ErrorClass;

use super::files::{COPY_ZONE, check_rows};
use super::{Difference, Fate, Target, commit_now};
use crate::context::Context;

/// Files that have the very rows of some old ones.
pub(super) struct Replacement {
    pub(super) old: Vec<usize>,
    pub(super) new: Vec<Add>,
}

/// Tells which files of a version are still as they were.
pub(super) struct Survivors {
    latest: Arc<Snapshot>,
    fates: Vec<Fate>,
}

impl Survivors {
    pub(super) async fn of(context: &Context, target: &Target, snapshot: &Snapshot) -> Result<Self> {
        let Some(latest) = target.latest_alike(context).await? else {
            return Err(ErrorClass::Conflict.error(format!(
                "conflict with a concurrent commit, which changed the metadata or protocol of {}",
                target.name
            )));
        };
        Ok(Self { fates: Difference::between(snapshot, &latest)?.fates, latest })
    }

    pub(super) fn include(&self, files: &[usize]) -> bool {
        files.iter().all(|&file| self.fates[file] == Fate::Kept)
    }
}

impl Replacement {
    /// One for each partition, since no file has rows of two.
    pub(super) fn by_partition(snapshot: &Snapshot, old: Vec<usize>, new: Vec<Add>) -> Result<Vec<Self>> {
        let written = Snapshot::unlogged(&snapshot.location, &snapshot.layout, COPY_ZONE, &new)?;
        let mut parts = HashMap::<_, Self>::new();
        let empty = || Self { old: Vec::new(), new: Vec::new() };
        for file in old {
            parts.entry(snapshot.partition_of(file)).or_insert_with(empty).old.push(file);
        }
        for (file, add) in new.into_iter().enumerate() {
            parts.entry(written.partition_of(file)).or_insert_with(empty).new.push(add);
        }
        Ok(parts.into_values().sorted_by_key(|part| part.old.first().copied()).collect())
    }

    fn joined(parts: &[Self]) -> Self {
        let old = parts.iter().flat_map(|part| &part.old).copied().collect();
        Self { old, new: parts.iter().flat_map(|part| &part.new).cloned().collect() }
    }

    pub(super) fn actions(&self, snapshot: &Snapshot) -> Result<Vec<Action>> {
        let old: Vec<Add> =
            self.old.iter().map(|&file| snapshot.files.add_without_stats(file)).try_collect()?;
        let times = LocalTimes::of(&snapshot.layout, COPY_ZONE, &old)?;
        let added = self.new.iter().cloned().map(|mut add| {
            times.restore(&mut add);
            Action::Add(Add { data_change: false, ..add })
        });
        Ok(old.iter().map(|add| add.removal(false)).chain(added).collect())
    }

    /// Adds to `transaction` those of `parts` whose old files survive, and commits it. Returns them as one.
    pub(super) async fn commit(
        context: &Context,
        target: &Target,
        snapshot: &Snapshot,
        mut parts: Vec<Self>,
        mut transaction: Transaction,
    ) -> Result<Self> {
        loop {
            let (all, mut attempt) = (Self::joined(&parts), transaction.clone());
            if all.old.is_empty() {
                return Ok(all);
            }
            check_rows(all.old.iter().map(|&file| snapshot.files.live_rows(file)).sum(), &all.new)?;
            attempt.metrics.extend([
                ("numAddedFiles", all.new.len() as u64),
                ("numAddedBytes", all.new.iter().map(|add| add.size).sum()),
                ("numRemovedFiles", all.old.len() as u64),
                ("numRemovedBytes", all.old.iter().map(|&file| snapshot.files.sizes()[file]).sum()),
            ]);
            attempt.actions.extend(all.actions(snapshot)?);
            match commit_now(context, attempt).await {
                Err(error) if ErrorClass::of(&error) == ErrorClass::Conflict => {}
                other => return other.map(|_| all),
            }
            let survivors = Survivors::of(context, target, snapshot).await?;
            parts.retain(|part| survivors.include(&part.old));
            transaction.base = Some(survivors.latest);
        }
    }
}
