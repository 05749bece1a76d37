//! Moves a table to another folder, with its history and all else that its folder holds.
//!
//! A disk does that in one step. An object store can only copy, so there the table is whole in one of the two
//! folders after each of these steps, and takes writes in at most one:
//!
//! 1. A claim takes the place of the new log's first commit. It keeps readers and other tables out.
//! 2. The data is copied, while the table still takes writes.
//! 3. A commit to the old log, the fence, asks for a feature that no writer has.
//! 4. The rest is copied. Checkpoints and the first commit come last, since each makes the new log readable.
//! 5. The old folder is deleted, with the fence as the last of its log.
//!
//! A second run finds the claim and the fence, and goes on from there.

use std::collections::{HashMap, HashSet};

use datafusion_common::{Result, exec_err, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use serde_json::json;
use weir_error::ErrorClass;

use crate::actions::{Action, Protocol, malformed, now_millis};
use crate::features::RENAMING;
use crate::log::{CLAIM, CommitFile, Kind, ReplayScope, TABLE_CREATED, TABLE_ID, classify, replay};
use crate::properties::keys;
use crate::snapshot::Snapshot;
use crate::storage::{Location, path_of, rename_folder};
use crate::vacuum::delete_table;

const CONCURRENT_COPIES: usize = 16;
/// Commits that the fence may lose to.
const MAX_LOST_RACES: usize = 100;
/// The field of the fence's `commitInfo` that has the new folder.
const DESTINATION: &str = "weirRenamedTo";

/// A move that has not yet kept anybody from using the table.
pub struct Rename<'a> {
    table: &'a Snapshot,
    to: &'a Location,
}

impl<'a> Rename<'a> {
    /// Takes the steps that can be given up.
    pub async fn prepare(table: &'a Snapshot, to: &'a Location) -> Result<Self> {
        let rename = Self { table, to };
        rename.check_paths()?;
        if table.location.local_path().is_some() {
            return Ok(rename);
        }
        let is_fenced = rename.is_fenced(table).await?;
        if !rename.has_claim().await? {
            if rename.is_occupied().await? {
                return if is_fenced && rename.has_arrived(table).await? {
                    Ok(rename)
                } else {
                    rename.taken()
                };
            }
            if !to.storage().create(&to.commit(0), rename.claim().into()).await?
                && !rename.has_claim().await?
            {
                return rename.taken();
            }
        }
        let mut data = files_in(&table.location).await?;
        data.retain(|file| !file.location.prefix_matches(&table.location.log()));
        rename.copy(data).await?;
        Ok(rename)
    }

    pub async fn finish(self) -> Result<()> {
        let from = &self.table.location;
        if from.local_path().is_some() {
            if rename_folder(from.root(), self.to.root()).await? {
                return Ok(());
            }
            if self.is_occupied().await? {
                return self.taken();
            }
            // They may be those of a `CREATE TABLE` that has yet to commit, so they cannot be deleted.
            return Err(ErrorClass::Conflict
                .error(format!("{} holds files of a write that is running, or was cut off", self.to)));
        }
        let fenced = self.fence().await?;
        let mut files = files_in(from).await?;
        files.retain(|file| classify(from, file).is_none_or(|(version, _)| version < fenced.version));
        if self.has_claim().await? {
            self.copy_rest(files.clone()).await?;
        }
        if !self.has_arrived(&fenced).await? {
            return exec_err!(
                "{} was changed while the table was copied there; the table is still at {from}",
                self.to
            );
        }
        // A writer that found the fence gone and its own version still there would take its commit for good.
        let log = files.into_iter().map(|file| file.location).filter(|path| path.prefix_matches(&from.log()));
        from.storage().delete(log.collect()).await?;
        delete_table(from).await
    }

    /// Refuses a table whose files would not be found from the new folder.
    fn check_paths(&self) -> Result<()> {
        let Snapshot { location, files, .. } = self.table;
        let parent = |folder: &Location| folder.parent().map(|it| it.url().clone());
        let is_link = location.local_path().is_some_and(|it| it.components().as_path().is_symlink());
        if is_link && parent(location) != parent(self.to) {
            return plan_err!("{location} is a symbolic link, so it cannot move to another schema");
        }
        for file in 0..files.len() {
            let add = files.add_without_stats(file)?;
            for (before, after) in add.urls(location)?.into_iter().zip(add.urls(self.to)?) {
                let moves_along = before != after && before.as_str().starts_with(location.url().as_str());
                if !moves_along && (before != after || location.contains(&before)) {
                    return plan_err!(
                        "the log names {before} by a path that would not lead to it from {}; use DEEP CLONE",
                        self.to
                    );
                }
            }
        }
        Ok(())
    }

    async fn is_occupied(&self) -> Result<bool> {
        let counts = |file: &ObjectMeta| {
            !self.to.storage().may_mark_folder(file) && !file.location.filename().is_some_and(may_be_leftover)
        };
        Ok(files_in(self.to).await?.iter().any(counts))
    }

    fn taken<T>(&self) -> Result<T> {
        plan_err!("the new name is taken: {} is not empty", self.to)
    }

    fn claim(&self) -> String {
        format!("{CLAIM}{} at {}\n", self.table.metadata.id, self.table.location)
    }

    async fn has_claim(&self) -> Result<bool> {
        Ok(CommitFile::read(self.to, 0).await?.is_some_and(|first| first.text() == self.claim()))
    }

    /// Whether the newest commit of `table` is this move's fence. Otherwise the table must take writes.
    async fn is_fenced(&self, table: &Snapshot) -> Result<bool> {
        let newest = CommitFile::read(&table.location, table.version).await?;
        match newest.and_then(|commit| commit.header(DESTINATION)) {
            Some(folder) if folder == self.to.to_string() => Ok(true),
            Some(folder) => plan_err!("the table is being renamed to {folder}; finish that first"),
            None => table.protocol.check_writable().map(|()| false),
        }
    }

    /// Returns the table with the fence as its newest commit.
    async fn fence(&self) -> Result<Snapshot> {
        let from = &self.table.location;
        for _ in 0..MAX_LOST_RACES {
            let table = replay(from, None, ReplayScope::Files).await?.into_snapshot()?;
            if table.metadata.id != self.table.metadata.id {
                return exec_err!("the table at {from} was remade while this statement ran");
            }
            if self.is_fenced(&table).await? {
                return Ok(table);
            }
            Rename { table: &table, to: self.to }.check_paths()?;
            // Replaying takes long, so a busy table's appends are passed one by one. They leave its definition alone.
            let mut version = table.version + 1;
            while !from.storage().create(&from.commit(version), self.fence_for(&table)?.into()).await? {
                let theirs = CommitFile::read(from, version).await?;
                let redefines = |action: Result<Action>| matches!(action, Ok(Action::Protocol(_)) | Err(_));
                if theirs.is_none_or(|commit| commit.actions().any(redefines)) {
                    break;
                }
                version += 1;
            }
        }
        Err(ErrorClass::Unavailable.error(format!("{MAX_LOST_RACES} other commits to {from} came first")))
    }

    fn fence_for(&self, table: &Snapshot) -> Result<String> {
        let mut info = json!({
            "timestamp": now_millis(),
            "operation": "RENAME TABLE",
            DESTINATION: self.to.to_string(),
            TABLE_ID: table.metadata.id,
            TABLE_CREATED: table.metadata.created_time,
        });
        if table.metadata.configuration.is_on(keys::IN_COMMIT_TIMESTAMPS) {
            info["inCommitTimestamp"] = json!(now_millis().max(table.timestamp + 1));
        }
        let features = table.protocol.features().into_iter().chain([RENAMING]).map(Into::into).collect();
        let protocol =
            Protocol { min_writer_version: 7, writer_features: Some(features), ..table.protocol.clone() };
        let line = |action: Action| Ok(serde_json::to_string(&action).map_err(malformed)? + "\n");
        [Action::CommitInfo(info), Action::Protocol(protocol)].map(line).into_iter().collect()
    }

    async fn copy_rest(&self, files: Vec<ObjectMeta>) -> Result<()> {
        let (from, first) = (&self.table.location, self.table.location.commit(0));
        let (first, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.location == first);
        let (starts, others) = files.into_iter().partition(|file| {
            matches!(classify(from, file), Some((_, Kind::Checkpoint { .. } | Kind::Compacted { .. })))
        });
        self.copy(others).await?;
        self.copy(starts).await?;
        match first.first() {
            Some(file) => {
                self.to.storage().copy(from.storage(), &file.location, file.size, &self.to.commit(0)).await
            }
            None => self.to.storage().delete(vec![self.to.commit(0)]).await,
        }
    }

    /// Copies those of `files` that the new folder lacks.
    async fn copy(&self, files: Vec<ObjectMeta>) -> Result<()> {
        let from = &self.table.location;
        let there: HashMap<Path, u64> =
            files_in(self.to).await?.into_iter().map(|it| (it.location, it.size)).collect();
        let mut copies = Vec::new();
        for file in files.into_iter().filter(|file| !from.storage().may_mark_folder(file)) {
            let path: Path = self
                .to
                .root()
                .parts()
                .chain(file.location.prefix_match(from.root()).into_iter().flatten())
                .collect();
            if there.get(&path) != Some(&file.size) {
                copies.push((file, path));
            }
        }
        let copy = |(file, path): (ObjectMeta, Path)| async move {
            match self.to.storage().copy(from.storage(), &file.location, file.size, &path).await {
                // Upkeep deletes files that the table no longer needs. That it has all others is checked in the end.
                Err(error) if ErrorClass::of(&error) == ErrorClass::NotFound => Ok(()),
                other => other,
            }
        };
        stream::iter(copies).map(copy).buffer_unordered(CONCURRENT_COPIES).try_collect().await
    }

    /// Whether the new folder holds the table as it was before its fence, or a later version, with all its files.
    async fn has_arrived(&self, fenced: &Snapshot) -> Result<bool> {
        let copy = replay(self.to, None, ReplayScope::Files).await?.into_snapshot()?;
        if copy.metadata.id != fenced.metadata.id || copy.version + 1 < fenced.version {
            return Ok(false);
        }
        let there: HashSet<Path> = files_in(self.to).await?.into_iter().map(|file| file.location).collect();
        for file in 0..copy.files.len() {
            for url in copy.files.add_without_stats(file)?.urls(self.to)? {
                if self.to.contains(&url) && !there.contains(&path_of(&url)?) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// Whether a write that failed, or that lost its table to a `DROP` or a rename, may leave a file of this name.
pub fn may_be_leftover(name: &str) -> bool {
    name.starts_with('.') || name.starts_with("deletion_vector_") || name.ends_with(".weir.parquet")
}

async fn files_in(folder: &Location) -> Result<Vec<ObjectMeta>> {
    Ok(folder.store().list(Some(folder.root())).try_collect().await?)
}
