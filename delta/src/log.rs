//! Finds the newest snapshot of a table, reading only what is new in its log.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt};
use parking_lot::Mutex;

use crate::actions::{Action, info, parse_commit};
use crate::kernel;
use crate::location::Location;
use crate::snapshot::Snapshot;

const CACHED_TABLES: u64 = 1024;
/// The newest commits that are searched for the cause when a log cannot be read.
const SUSPECTED_COMMITS: usize = 100;

/// The cache of snapshots. It never serves one that the log has moved past.
#[derive(Debug)]
pub struct Logs(moka::sync::Cache<String, Arc<Slot>>);

#[derive(Debug, Default)]
struct Slot {
    newest: Mutex<Option<Arc<Snapshot>>>,
    /// Held during a replay, so that callers who arrive together share one.
    replaying: tokio::sync::Mutex<()>,
}

impl Default for Logs {
    fn default() -> Self {
        Self(moka::sync::Cache::new(CACHED_TABLES))
    }
}

impl Logs {
    /// The newest snapshot, or `None` if there is no Delta table at `location`.
    pub async fn latest(&self, location: &Location) -> Result<Option<Arc<Snapshot>>> {
        let slot = self.0.get_with_by_ref(location.url().as_str(), Arc::default);
        if let Some(snapshot) = slot.refresh().await? {
            return Ok(Some(snapshot));
        }
        slot.newest.lock().take();
        if !Self::exists(location).await? {
            return Ok(None);
        }
        let _replaying = slot.replaying.lock().await;
        if let Some(snapshot) = slot.refresh().await? {
            return Ok(Some(snapshot));
        }
        let mut snapshot = match kernel::replay(location, None).await {
            Ok(snapshot) => snapshot,
            Err(error) => return Err(first_flaw(location).await.err().unwrap_or(error)),
        };
        snapshot.stamp = found(location.store().head(&location.commit(snapshot.version)).await)?;
        Ok(Some(slot.newest.lock().insert(Arc::new(snapshot)).clone()))
    }

    /// An earlier version of the table whose newest snapshot is `latest`.
    pub async fn at(latest: &Arc<Snapshot>, version: u64) -> Result<Arc<Snapshot>> {
        match version.cmp(&latest.version) {
            std::cmp::Ordering::Greater => {
                plan_err!("there is no version {version}: the newest is {}", latest.version)
            }
            std::cmp::Ordering::Equal => Ok(latest.clone()),
            std::cmp::Ordering::Less => match kernel::replay(&latest.location, Some(version)).await {
                Ok(snapshot) => Ok(Arc::new(snapshot)),
                Err(error) => Err(error.context(format!("version {version} cannot be rebuilt from the log"))),
            },
        }
    }

    /// Whether `location` has a log with a version in it.
    pub async fn exists(location: &Location) -> Result<bool> {
        let files = location.store().list(Some(&location.log()));
        let is_version = |file: ObjectMeta| async move {
            file.location.filename().is_some_and(|name| name.ends_with(".json") || name.ends_with(".parquet"))
        };
        Ok(files.try_any(is_version).await?)
    }
}

impl Slot {
    /// Advances the cached snapshot, unless the log has to be replayed.
    async fn refresh(&self) -> Result<Option<Arc<Snapshot>>> {
        let Some(cached) = self.newest.lock().clone() else { return Ok(None) };
        let location = &cached.location;
        let path = location.commit(cached.version);
        let (stamp, next) =
            tokio::join!(location.store().head(&path), read_commit(location, cached.version + 1));
        let is_same =
            |(now, then): (ObjectMeta, &ObjectMeta)| now.e_tag == then.e_tag && now.size == then.size;
        if !found(stamp)?.zip(cached.stamp.as_ref()).is_some_and(is_same) {
            return Ok(None);
        }

        let (mut next, mut actions, mut newest) = (next?, Vec::new(), None);
        let mut version = cached.version;
        while let Some((file, commit)) = next {
            let needs_replay = |action: &Action| match action {
                Action::Remove(remove) => kernel::is_absolute(&remove.path),
                other => matches!(other, Action::Metadata(_) | Action::Protocol(_)),
            };
            if commit.iter().any(needs_replay) {
                return Ok(None);
            }
            version += 1;
            newest = Some((commit_time(&file, &commit), file));
            actions.extend(commit);
            next = read_commit(location, version + 1).await?;
        }
        let Some((timestamp, file)) = newest else { return Ok(Some(cached)) };
        let snapshot =
            Arc::new(Snapshot { version, timestamp, stamp: Some(file), ..cached.advanced(actions)? });
        let mut slot = self.newest.lock();
        if slot.as_ref().is_none_or(|other| other.version < version) {
            *slot = Some(snapshot.clone());
        }
        Ok(Some(snapshot))
    }
}

pub(crate) async fn read_commit(
    location: &Location,
    version: u64,
) -> Result<Option<(ObjectMeta, Vec<Action>)>> {
    let Some(file) = found(location.store().get(&location.commit(version)).await)? else { return Ok(None) };
    Ok(Some((file.meta.clone(), parse_commit(version, &file.bytes().await?)?)))
}

/// The commit files that the log holds, by version.
pub(crate) async fn list_commits(location: &Location) -> Result<BTreeMap<u64, ObjectMeta>> {
    let files = location.store().list_with_delimiter(Some(&location.log())).await?.objects;
    let numbered =
        |file: ObjectMeta| Some((file.location.filename()?.strip_suffix(".json")?.parse().ok()?, file));
    Ok(files.into_iter().filter_map(numbered).collect())
}

pub(crate) fn commit_time(file: &ObjectMeta, actions: &[Action]) -> i64 {
    info(actions, "inCommitTimestamp")
        .and_then(|it| it.as_i64())
        .unwrap_or(file.last_modified.timestamp_millis())
}

pub(crate) fn found<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The kernel does not say which commit it could not read.
async fn first_flaw(location: &Location) -> Result<()> {
    let mut protocol = None;
    let versions: Vec<u64> = list_commits(location).await?.into_keys().collect();
    if let Some([before, after]) = versions.array_windows().rfind(|[before, after]| before + 1 != *after) {
        return datafusion::common::exec_err!(
            "the log is not contiguous: it has a gap between versions {before} and {after}"
        );
    }
    for &version in &versions[versions.len().saturating_sub(SUSPECTED_COMMITS)..] {
        for action in read_commit(location, version).await?.into_iter().flat_map(|(_, actions)| actions) {
            if let Action::Protocol(new) = action {
                protocol = Some(new);
            }
        }
    }
    protocol.map_or(Ok(()), |protocol| protocol.check_readable())
}
