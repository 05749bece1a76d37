//! A table's log: its files, their replay, checkpoints, and a cache of snapshots that reads only what is new.

mod checkpoint_reader;
mod checkpoint_writer;
mod cleanup;
mod commit_file;
mod listing;
mod parsed_stats;
mod replay;
pub(crate) mod strays;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion_common::{Result, plan_err};
use futures::TryStreamExt;
use futures::future::join_all;
use parking_lot::Mutex;

pub(crate) use self::checkpoint_writer::write_checkpoint;
pub(crate) use self::cleanup::clean_log;
pub(crate) use self::commit_file::{CLAIM, CommitFile, TABLE_CREATED, TABLE_ID};
pub(crate) use self::listing::{Kind, Listing, classify};
use self::replay::ReplayState;
pub(crate) use self::replay::{ReplayScope, replay};
use crate::actions::SetTransaction;
use crate::snapshot::Snapshot;
use crate::storage::Location;

/// What a cached table takes beside its files.
const TABLE_BYTES: u64 = 16 << 10;
/// A snapshot that is further behind is rebuilt from a checkpoint.
const MAX_COMMITS_FOLLOWED: u64 = 200;
const MAX_WAVE: u64 = 32;

/// The cache of snapshots. It never serves one that the log has moved past, or that another lease has read.
#[derive(Debug)]
pub struct SnapshotCache(moka::sync::Cache<String, Arc<Slot>>);

#[derive(Debug, Default)]
struct Slot {
    newest: Mutex<Option<Arc<Snapshot>>>,
    /// Held during a replay, so that callers who arrive together share one.
    replaying: tokio::sync::Mutex<()>,
}

impl SnapshotCache {
    /// It keeps about `bytes`. One table stays however large it is, or each statement would replay its log.
    pub fn new(bytes: u64) -> Self {
        let kibibytes = (bytes >> 10).clamp(1, u32::MAX.into());
        let weigh = move |_: &String, slot: &Arc<Slot>| {
            let files = slot.newest.lock().as_ref().map_or(0, |it| it.files.memory_bytes());
            ((TABLE_BYTES + files) >> 10).min(kibibytes) as u32
        };
        let cache = moka::sync::Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        Self(cache.max_capacity(kibibytes).weigher(weigh).build())
    }

    /// The snapshot that was the newest when it was last asked for.
    pub fn last_seen(&self, location: &Location) -> Option<Arc<Snapshot>> {
        self.0.get(&location.handle())?.newest.lock().clone()
    }

    /// The newest snapshot, or `None` if there is no Delta table at `location`.
    pub async fn latest(&self, location: &Location) -> Result<Option<Arc<Snapshot>>> {
        let slot = self.0.get_with(location.handle(), Arc::default);
        let before = slot.newest.lock().as_ref().map(Arc::downgrade);
        let latest = slot.latest(&location.with_fresh_tail().await?).await?;
        if before.map(|it| it.as_ptr()) != latest.as_ref().map(Arc::as_ptr) {
            // An entry is weighed when it is put in.
            self.0.insert(location.handle(), slot);
            self.0.run_pending_tasks();
        }
        Ok(latest)
    }
}

/// An earlier version of the table whose newest snapshot is `latest`.
pub async fn snapshot_at(latest: &Arc<Snapshot>, version: u64) -> Result<Arc<Snapshot>> {
    match version.cmp(&latest.version) {
        std::cmp::Ordering::Greater => {
            plan_err!("there is no version {version}: the newest is {}", latest.version)
        }
        std::cmp::Ordering::Equal => Ok(latest.clone()),
        std::cmp::Ordering::Less => {
            match replay(&latest.location, Some(version), ReplayScope::Files)
                .await
                .and_then(ReplayState::into_snapshot)
            {
                Ok(snapshot) => Ok(Arc::new(snapshot).in_zone(latest.files.zone())),
                Err(error) => Err(error.context(format!("version {version} cannot be rebuilt from the log"))),
            }
        }
    }
}

/// Whether `location` has a log with a version in it. Late commits alone, in a folder with nothing
/// else, are [`strays`] of a table that was dropped.
pub async fn is_delta_table(location: &Location) -> Result<bool> {
    let (mut files, mut has_commits) = (location.store().list(Some(&location.log())), false);
    while let Some(file) = files.try_next().await? {
        match classify(location, &file) {
            Some((0, Kind::Commit) | (_, Kind::Checkpoint { .. } | Kind::Compacted { .. })) => {
                return Ok(true);
            }
            Some((_, Kind::Commit)) => has_commits = true,
            _ => {}
        }
    }
    if !has_commits {
        return Ok(false);
    }
    let beside = location.store().list_with_delimiter(Some(location.root())).await?;
    if beside.common_prefixes.len() > 1 || beside.objects.iter().any(|file| file.size > 0) {
        return Ok(true);
    }
    // A commit without Weir's table id cannot be shown to be a stray, so it counts as a table.
    for version in Listing::of(location).await?.commits.into_keys() {
        if CommitFile::read(location, version)
            .await?
            .is_some_and(|it| version == 0 || it.header(TABLE_ID).is_none())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Slot {
    async fn latest(&self, location: &Location) -> Result<Option<Arc<Snapshot>>> {
        if let Some(snapshot) = self.refresh(location).await? {
            return Ok(Some(snapshot));
        }
        self.newest.lock().take();
        if !is_delta_table(location).await? {
            return Ok(None);
        }
        let _replaying = self.replaying.lock().await;
        if let Some(snapshot) = self.refresh(location).await? {
            return Ok(Some(snapshot));
        }
        let snapshot = replay(location, None, ReplayScope::Files).await?.into_snapshot()?;
        Ok(Some(self.newest.lock().insert(Arc::new(snapshot)).clone()))
    }

    /// Advances the cached snapshot, unless the log has to be replayed.
    async fn refresh(&self, location: &Location) -> Result<Option<Arc<Snapshot>>> {
        let Some(cached) = self.newest.lock().clone() else { return Ok(None) };
        // A version that the catalog knows of must not be passed over, if its file has been cleaned up.
        let is_whole = |version| location.tail().is_none_or(|tail| version >= tail.latest);
        let (is_logged, next) =
            tokio::join!(cached.is_still_logged(), CommitFile::read(location, cached.version + 1));
        if !is_logged? {
            return Ok(None);
        }
        let Some(first) = next? else { return Ok(Some(cached).filter(|it| is_whole(it.version))) };
        let (mut state, mut followed) = (ReplayState::after(&cached, location), 1);
        state.apply_commit(&first)?;
        // Mostly there is just one. The more there have been, the more are asked for at once.
        'waves: loop {
            let wave = (first.version + followed..).take((followed * followed).min(MAX_WAVE) as usize);
            for commit in join_all(wave.map(|version| CommitFile::read(location, version))).await {
                let Some(commit) = commit? else { break 'waves };
                state.apply_commit(&commit)?;
                followed += 1;
            }
            if followed > MAX_COMMITS_FOLLOWED {
                return Ok(None);
            }
        }
        if !is_whole(state.version) {
            return Ok(None);
        }
        let snapshot = Arc::new(state.into_snapshot()?);
        let mut slot = self.newest.lock();
        if slot.as_ref().is_none_or(|other| other.version < snapshot.version) {
            *slot = Some(snapshot.clone());
        }
        Ok(Some(snapshot))
    }
}

/// The version that each application has reached.
pub async fn transaction_versions(snapshot: &Snapshot) -> Result<HashMap<String, i64>> {
    Ok(transactions(snapshot).await?.into_iter().map(|txn| (txn.app_id, txn.version)).collect())
}

/// The `txn` actions that have not expired.
pub async fn transactions(snapshot: &Snapshot) -> Result<Vec<SetTransaction>> {
    let state = replay(&snapshot.location, Some(snapshot.version), ReplayScope::Transactions).await?;
    let properties = &snapshot.metadata.configuration;
    Ok(state.transactions.into_values().filter(|txn| !txn.has_expired(properties)).collect())
}
