//! Rebuilds one version of a table: from a checkpoint, then through the commits after it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion_common::{DataFusionError, Result};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStoreExt};
use weir_error::ErrorClass;

use super::checkpoint_reader::read_checkpoint;
use super::commit_file::CommitFile;
use super::listing::{Checkpoint, Listing, hinted_checkpoint};
use crate::actions::{Action, Metadata, Protocol, Remove, SetTransaction};
use crate::file_changes::{FileChanges, FileKey};
use crate::index::{FileIndex, FileIndexBuilder};
use crate::schema::Layout;
use crate::snapshot::Snapshot;
use crate::storage::{Location, found};

const CONCURRENT_READS: usize = 16;
/// Checkpoints that are tried before the log is read from its first commit.
const CHECKPOINTS_TRIED: usize = 4;

/// What is gathered beside the protocol, the metadata and the domains.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReplayScope {
    Definition,
    Files,
    Transactions,
    Tombstones,
    Everything,
}

impl ReplayScope {
    fn includes(self, part: Self) -> bool {
        self == part || self == Self::Everything
    }

    /// The columns of a checkpoint to read.
    fn kinds(self) -> Vec<&'static str> {
        let optional = [(Self::Files, "add"), (Self::Transactions, "txn"), (Self::Tombstones, "remove")];
        let optional = optional.into_iter().filter(|it| self.includes(it.0)).map(|it| it.1);
        optional.chain(["protocol", "metaData", "domainMetadata"]).collect()
    }
}

/// A table as far as its log has been read.
pub(crate) struct ReplayState {
    table: Location,
    scope: ReplayScope,
    pub(crate) version: u64,
    /// The version of the checkpoint that the replay began with.
    pub(crate) checkpoint: Option<u64>,
    timestamp: i64,
    newest_file: Option<ObjectMeta>,
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    domains: BTreeMap<String, String>,
    /// The files that the replay began with, and what the commits have done since.
    files: Option<Arc<FileIndex>>,
    changes: FileChanges,
    pub(crate) transactions: BTreeMap<String, SetTransaction>,
    pub(crate) tombstones: HashMap<FileKey, Remove>,
    strays: Vec<u64>,
}

/// Replays the log up to `version`, or to its end.
pub(crate) async fn replay(
    table: &Location,
    version: Option<u64>,
    scope: ReplayScope,
) -> Result<ReplayState> {
    let (table, version) = (table.clone(), version.or(table.tail().map(|tail| tail.latest)));
    on_blocking_thread(async move {
        if let Some(hint) =
            hinted_checkpoint(&table).await.filter(|hint| version.is_none_or(|it| *hint <= it))
        {
            let listing = Listing::since(&table, hint).await?;
            if let Ok(state) = ReplayState::replay(&table, &listing, version, scope).await {
                return Ok(state);
            }
        }
        ReplayState::replay(&table, &Listing::of(&table).await?, version, scope).await
    })
    .await
}

/// Runs long work on a thread that ends with it, so that no statement waits behind it, and the allocator
/// takes back the thread's pages.
pub(super) async fn on_blocking_thread<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime = tokio::runtime::Handle::current();
    let done = tokio::task::spawn_blocking(move || runtime.block_on(work)).await;
    done.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

impl ReplayState {
    fn new(table: &Location, scope: ReplayScope) -> Self {
        Self {
            table: table.clone(),
            scope,
            version: 0,
            checkpoint: None,
            timestamp: 0,
            newest_file: None,
            protocol: None,
            metadata: None,
            domains: BTreeMap::new(),
            files: None,
            changes: FileChanges::new(table),
            transactions: BTreeMap::new(),
            tombstones: HashMap::new(),
            strays: Vec::new(),
        }
    }

    /// The state from which the commits after `snapshot` go on, in the log of `table`.
    pub(crate) fn after(snapshot: &Snapshot, table: &Location) -> Self {
        Self {
            version: snapshot.version,
            timestamp: snapshot.timestamp,
            newest_file: snapshot.newest_file.clone(),
            protocol: Some(snapshot.protocol.clone()),
            metadata: Some(snapshot.metadata.clone()),
            domains: snapshot.domains.clone(),
            files: Some(snapshot.files.clone()),
            ..Self::new(table, ReplayScope::Files)
        }
    }

    /// A checkpoint only repeats what the commits say, so one that cannot be read is passed over.
    async fn replay(
        table: &Location,
        listing: &Listing,
        version: Option<u64>,
        scope: ReplayScope,
    ) -> Result<Self> {
        let Some(last) = version.or(listing.newest()) else {
            return Err(ErrorClass::Damaged.error("the log has no commit"));
        };
        let (mut start, mut checkpoint_error) = (None, None);
        let later = listing.checkpoints.partition_point(|it| it.version > last);
        for checkpoint in listing.checkpoints[later..].iter().take(CHECKPOINTS_TRIED) {
            match Self::of_checkpoint(table, checkpoint, scope).await {
                Ok(state) => {
                    start = Some(state);
                    break;
                }
                Err(error) => checkpoint_error = checkpoint_error.or(Some(error)),
            }
        }
        let mut state = start.unwrap_or_else(|| Self::new(table, scope));
        match state.follow(listing, last, version.is_none()).await {
            Ok(()) => Ok(state),
            Err(error) => Err(checkpoint_error.unwrap_or(error)),
        }
    }

    pub(super) async fn of_checkpoint(
        table: &Location,
        checkpoint: &Checkpoint,
        scope: ReplayScope,
    ) -> Result<Self> {
        let version = checkpoint.version;
        let mut state = Self { version, checkpoint: Some(version), ..Self::new(table, scope) };
        let mut files = FileIndexBuilder::default();
        let mut visit = |action| match action {
            Action::Add(add) => files.push(add),
            // A checkpoint's tombstones say nothing about its own files.
            Action::Remove(remove) => {
                state.tombstones.insert(FileKey::of_removed(table, &remove), remove);
                Ok(())
            }
            other => state.apply(other),
        };
        let damaged = |error: DataFusionError| {
            ErrorClass::Damaged.wrap(format!("the checkpoint of version {version} cannot be read"), error)
        };
        read_checkpoint(table, &checkpoint.parts, &scope.kinds(), &mut visit).await.map_err(damaged)?;
        state.definition().map_err(damaged)?;
        state.files = Some(Arc::new(files.finish(Arc::default(), "UTC")?));
        Ok(state)
    }

    /// Applies the commits up to `last`. If `is_end`, strays beyond the log's true end are no gap.
    async fn follow(&mut self, listing: &Listing, last: u64, is_end: bool) -> Result<()> {
        let (table, mut next) = (self.table.clone(), self.checkpoint.map_or(0, |version| version + 1));
        // A listing of a local folder can miss a commit that is made meanwhile, so each is asked for by name.
        let mut planned = next;
        let files = std::iter::from_fn(|| {
            (planned <= last).then_some(())?;
            let fills_gap = |end: u64| (planned..=end).any(|it| !listing.commits.contains_key(&it));
            let compacted = listing.compacted.range((planned, planned)..=(planned, last)).next_back();
            let (version, path) = match compacted {
                Some((&(_, end), file)) if fills_gap(end) => (end, file.location.clone()),
                _ => (planned, table.commit(planned)),
            };
            planned = version.checked_add(1)?;
            Some((version, path))
        });
        let read = |(version, path)| {
            let table = &table;
            async move { CommitFile::read_at(table, &path, version).await }
        };
        let mut commits = stream::iter(files).map(read).buffered(CONCURRENT_READS).boxed();
        while let Some(Some(commit)) = commits.try_next().await? {
            self.apply_commit(&commit)?;
            next = commit.version + 1;
        }
        if next <= last {
            self.check_end(listing, next, is_end).await?;
        }
        if self.checkpoint == Some(self.version) {
            self.set_checkpoint_timestamp(listing).await?;
        }
        Ok(())
    }

    /// The commit `missing` is not there, though the listing or the caller has a later version.
    async fn check_end(&mut self, listing: &Listing, missing: u64, is_end: bool) -> Result<()> {
        let later: Vec<u64> = listing.commits.range(missing..).map(|(version, _)| *version).collect();
        let gap = match (missing.checked_sub(1), later.first()) {
            (Some(before), Some(after)) => ErrorClass::Damaged.error(format!(
                "the log is not contiguous: it has a gap between versions {before} and {after}"
            )),
            _ => ErrorClass::NotFound.error(format!(
                "the log has neither the commit of version {missing} nor a checkpoint in its place"
            )),
        };
        let Some(metadata) = self.metadata.as_ref().filter(|_| is_end && !later.is_empty()) else {
            return Err(gap);
        };
        for version in later {
            match CommitFile::read(&self.table, version).await? {
                Some(commit) if commit.is_stray(metadata) => self.strays.push(version),
                // The stray's writer has withdrawn it since the listing.
                None if version != missing => {}
                _ => return Err(gap),
            }
        }
        Ok(())
    }

    /// Takes the version's time from its commit file, which a replay that ends at a checkpoint has not read.
    async fn set_checkpoint_timestamp(&mut self, listing: &Listing) -> Result<()> {
        if self.definition()?.0.configuration.is_on(crate::keys::IN_COMMIT_TIMESTAMPS)
            && let Some(commit) = CommitFile::read(&self.table, self.version).await?
        {
            (self.timestamp, self.newest_file) = (commit.timestamp(), Some(commit.meta));
            return Ok(());
        }
        let checkpoint = listing.checkpoints.iter().find(|it| it.version == self.version);
        if let Some(file) = listing.commits.get(&self.version).or(checkpoint.map(|it| &it.parts[0])) {
            // A listing may spell the entity tag otherwise than the request that it is later compared with.
            self.newest_file = found(self.table.store().head(&file.location).await)?;
            self.timestamp = file.last_modified.timestamp_millis();
        }
        Ok(())
    }

    /// Moves on to the version of `commit`.
    pub(crate) fn apply_commit(&mut self, commit: &CommitFile) -> Result<()> {
        (self.version, self.newest_file) = (commit.version, Some(commit.meta.clone()));
        if self.metadata.as_ref().is_some_and(|metadata| commit.is_stray(metadata)) {
            self.strays.push(commit.version);
            self.timestamp += 1;
            return Ok(());
        }
        self.timestamp = commit.timestamp();
        for action in commit.actions() {
            self.apply(action?)?;
        }
        Ok(())
    }

    pub(crate) fn apply(&mut self, action: Action) -> Result<()> {
        let [has_files, has_tombstones] =
            [ReplayScope::Files, ReplayScope::Tombstones].map(|it| self.scope.includes(it));
        match action {
            Action::Protocol(protocol) => self.protocol = Some(protocol),
            Action::Metadata(metadata) => self.metadata = Some(metadata),
            Action::DomainMetadata(domain) if domain.removed => {
                self.domains.remove(&domain.domain);
            }
            Action::DomainMetadata(domain) => {
                self.domains.insert(domain.domain, domain.configuration);
            }
            Action::SetTransaction(txn) if self.scope.includes(ReplayScope::Transactions) => {
                self.transactions.insert(txn.app_id.clone(), txn);
            }
            Action::Add(add) => {
                if has_tombstones {
                    self.tombstones.remove(&FileKey::of(&self.table, &add));
                }
                if has_files {
                    self.changes.add(add)?;
                }
            }
            Action::Remove(mut remove) => {
                if has_files {
                    self.changes.remove(&remove);
                }
                if has_tombstones {
                    remove.deletion_timestamp.get_or_insert(self.timestamp);
                    self.tombstones.insert(FileKey::of_removed(&self.table, &remove), remove);
                }
            }
            Action::SetTransaction(_)
            | Action::CommitInfo(_)
            | Action::ChangeFile(_)
            | Action::Sidecar(_) => {}
        }
        Ok(())
    }

    pub(crate) fn definition(&self) -> Result<(&Metadata, &Protocol)> {
        match (&self.metadata, &self.protocol) {
            (Some(metadata), Some(protocol)) => Ok((metadata, protocol)),
            (None, _) => Err(ErrorClass::Damaged.error("the log has no metadata for the table")),
            (_, None) => Err(ErrorClass::Damaged.error("the log has no protocol for the table")),
        }
    }

    pub(crate) fn into_snapshot(self) -> Result<Snapshot> {
        if let Some(protocol) = &self.protocol {
            protocol.check_readable()?;
            protocol.check_owner(&self.table)?;
        }
        let (metadata, protocol) =
            self.definition().map(|(metadata, protocol)| (metadata.clone(), protocol.clone()))?;
        let layout = Arc::new(Layout::of(&metadata)?);
        Ok(Snapshot {
            files: Arc::new(self.changes.applied_to(self.files.as_deref(), &layout)?),
            location: self.table,
            version: self.version,
            timestamp: self.timestamp,
            metadata,
            protocol,
            layout,
            domains: self.domains,
            newest_file: self.newest_file,
            strays: self.strays,
        })
    }
}
