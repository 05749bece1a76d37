//! The commit loop, which every statement that changes a table goes through.

mod conflict;
mod staged;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use datafusion_common::{Result, exec_err, not_impl_err, plan_err};
use itertools::Itertools;
use serde_json::json;
use weir_error::ErrorClass;

use self::conflict::ConflictChecker;
pub use self::conflict::{Conflict, FileFilter};
use crate::actions::{Action, Metadata, Protocol, malformed, now_millis};
use crate::log::strays::{TableStatus, dropped, table_status, withdraw};
use crate::log::{CommitFile, TABLE_CREATED, TABLE_ID, clean_log, write_checkpoint};
use crate::properties::keys;
use crate::pruning::PruningPredicate;
use crate::row_tracking::{self, assign_row_ids};
use crate::schema::Layout;
use crate::snapshot::Snapshot;
use crate::storage::{Location, Ownership};

/// Versions that one commit may lose to others before it gives up.
const MAX_LOST_RACES: u64 = 10_000;
const CHECKPOINT_INTERVAL: u64 = 10;

#[must_use]
#[derive(Debug)]
pub enum CommitResult {
    Committed(u64),
    Conflicted(Conflict),
    /// Nothing was committed, for this reason.
    TableGone(datafusion_common::DataFusionError),
}

/// Changes to one table, and the snapshot and the reads that they depend on.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub location: Location,
    /// `None` if the transaction creates the table.
    pub base: Option<Arc<Snapshot>>,
    pub operation: &'static str,
    pub parameters: BTreeMap<&'static str, String>,
    pub metrics: BTreeMap<&'static str, u64>,
    /// Further fields of the `commitInfo`.
    pub extra_info: BTreeMap<&'static str, String>,
    pub actions: Vec<Action>,
    /// The read set: for each scan of the table, the pruning predicate that chose its files.
    pub reads: Vec<PruningPredicate>,
}

/// What a commit must continue from the one before it.
struct LogHead {
    version: u64,
    timestamp: i64,
    row_domain: Option<String>,
    strays: Vec<u64>,
}

impl Transaction {
    pub fn new(location: &Location, base: Option<&Arc<Snapshot>>, operation: &'static str) -> Self {
        Self {
            location: location.clone(),
            base: base.cloned(),
            operation,
            parameters: BTreeMap::new(),
            metrics: BTreeMap::new(),
            extra_info: BTreeMap::new(),
            actions: Vec::new(),
            reads: Vec::new(),
        }
    }

    /// One transaction with the effect of this one and then of `next`, which saw its changes.
    pub fn followed_by(mut self, next: Self) -> Self {
        for action in next.actions {
            let undoes = |earlier: &Action| match (earlier, &action) {
                (Action::Add(add), Action::Remove(remove)) => {
                    add.path == remove.path && add.deletion_vector == remove.deletion_vector
                }
                _ => false,
            };
            match self.actions.iter().position(undoes) {
                Some(at) => {
                    self.actions.remove(at);
                }
                None => self.actions.push(action),
            }
        }
        for (name, count) in next.metrics {
            *self.metrics.entry(name).or_default() += count;
        }
        self.reads.extend(next.reads);
        self
    }

    /// Refuses what the table's owner does not let Weir commit.
    pub fn check_owner(&self) -> Result<()> {
        let (metadata, protocol) = self.definition()?;
        protocol.check_owner(&self.location)?;
        let redefines = |action: &Action| {
            matches!(action, Action::Metadata(_) | Action::Protocol(_) | Action::DomainMetadata(_))
        };
        match self.location.ownership() {
            Ownership::Catalog(..) if self.actions.iter().any(redefines) => not_impl_err!(
                "a change to the columns, the properties or the identity values of a managed table; make it through its catalog"
            ),
            Ownership::Catalog(..) if !metadata.configuration.is_on(keys::IN_COMMIT_TIMESTAMPS) => {
                not_impl_err!("a write to a managed table without {}", keys::IN_COMMIT_TIMESTAMPS)
            }
            ownership => ownership.check_writable(),
        }
    }

    /// `filter` narrows the read set, if another commit comes first.
    pub async fn commit(self, filter: &dyn FileFilter) -> Result<CommitResult> {
        self.check_owner()?;
        let (metadata, protocol) = self.definition()?;
        protocol.check_writable()?;
        let removes_data =
            self.actions.iter().any(|it| matches!(it, Action::Remove(remove) if remove.data_change));
        if removes_data
            && self.base.as_ref().is_some_and(|base| base.metadata.configuration.is_on(keys::APPEND_ONLY))
        {
            return plan_err!(
                "rows of this table cannot be changed or removed: {} is set",
                keys::APPEND_ONLY
            );
        }
        if let Some(base) = &self.base {
            match table_status(base, base.version + 1).await? {
                TableStatus::Intact => {}
                TableStatus::Dropped => return Ok(CommitResult::TableGone(dropped(&self.location))),
                TableStatus::CleanedUp => {
                    return exec_err!("the log of {} was cleaned up while this statement ran", self.location);
                }
            }
        }

        let id = uuid::Uuid::new_v4().to_string();
        let is_own = |commit: &CommitFile| commit.header("txnId").is_some_and(|it| it == id);
        let mut head = LogHead {
            version: self.base.as_ref().map_or(0, |base| base.version + 1),
            timestamp: self.base.as_ref().map_or(0, |base| base.timestamp),
            row_domain: self.base.as_ref().and_then(|base| base.domains.get(row_tracking::DOMAIN).cloned()),
            strays: self.base.as_ref().map(|base| base.strays.clone()).unwrap_or_default(),
        };
        let (mut checker, mut log) =
            (None, self.base.as_ref().map_or(&self.location, |it| &it.location).clone());
        for _ in 0..MAX_LOST_RACES {
            let bytes = self.render(&id, &head)?;
            let put = match log.ownership() {
                // The catalog has already named another winner.
                Ownership::Catalog(_, tail) if tail.latest >= head.version => Ok(false),
                Ownership::Catalog(committer, _) => {
                    staged::propose(&log, &**committer, head.version, bytes).await
                }
                _ => log.storage().create(&log.commit(head.version), bytes).await,
            };
            if !matches!(put, Ok(true)) {
                // A put whose reply was lost may have landed, so only the log can say who won.
                if log.tail().is_some_and(|tail| tail.latest < head.version) {
                    let unknown =
                        format!("cannot tell whether this statement committed version {}", head.version);
                    log = log.with_fresh_tail().await.map_err(|error| error.context(unknown))?;
                }
                let Some(file) = CommitFile::read(&log, head.version).await? else {
                    if log.tail().is_some() && put.is_ok() {
                        return exec_err!(
                            "the catalog refused version {}, and has no other in its place",
                            head.version
                        );
                    }
                    put.map_err(|error| match log.tail() {
                        Some(_) => error
                            .context(format!("version {} is not committed, but may yet be", head.version)),
                        None => error,
                    })?;
                    continue;
                };
                if !is_own(&file) {
                    let theirs: Vec<Action> = file.actions().try_collect()?;
                    let reason = match &self.base {
                        None => Some("created the table".into()),
                        Some(base) if file.is_stray(&base.metadata) => {
                            // A commit that names another table is a stray, unless the table was replaced and
                            // this transaction is the stray.
                            if table_status(base, head.version).await? == TableStatus::Dropped {
                                return Ok(CommitResult::TableGone(dropped(&self.location)));
                            }
                            head.strays.push(head.version);
                            head.version += 1;
                            continue;
                        }
                        Some(base) => {
                            checker
                                .get_or_insert_with(|| ConflictChecker::new(base, &self.reads, &self.actions))
                                .conflict_with(&theirs, filter)
                                .await?
                        }
                    };
                    if let Some(reason) = reason {
                        return Ok(CommitResult::Conflicted(Conflict::new(head.version, &theirs, reason)));
                    }
                    head.advance(file.timestamp(), theirs);
                    continue;
                }
                if let Ownership::Catalog(committer, _) = log.ownership() {
                    staged::publish_tail(&log, &**committer).await;
                } else if self.location.local_path().is_some() {
                    // The commit can be read, but this error means that it may not be durable.
                    put?;
                }
            }
            self.confirm(head.version, is_own).await?;
            if let Err(error) = self.post_commit(metadata, &head).await {
                tracing::warn!(table = %self.location, error = weir_error::public_text(&error), "the commit stands, but its checkpoint or the clean-up of the log failed");
            }
            return Ok(CommitResult::Committed(head.version));
        }
        Err(ErrorClass::Unavailable
            .error(format!("{MAX_LOST_RACES} other commits to {} came first", self.location)))
    }

    /// The table may have been dropped between the check before the commit and its landing, which would
    /// leave a stray.
    async fn confirm(&self, version: u64, is_own: impl Fn(&CommitFile) -> bool) -> Result<()> {
        let Some(base) = &self.base else { return Ok(()) };
        match table_status(base, version).await {
            Ok(TableStatus::Intact) => Ok(()),
            Ok(TableStatus::Dropped) if withdraw(&self.location, version, is_own).await? => {
                Err(dropped(&self.location))
            }
            Ok(TableStatus::Dropped) => exec_err!(
                "the table at {} was dropped or renamed just as this statement committed; a renamed table may have the change",
                self.location
            ),
            Ok(TableStatus::CleanedUp) => exec_err!(
                "the log of {} was cleaned up during the commit of version {version}, so that may or may not count",
                self.location
            ),
            // The commit has landed, so an error would invite a second write. If the table was dropped,
            // readers skip the stray.
            Err(error) => {
                tracing::warn!(table = %self.location, error = weir_error::public_text(&error), "the log could not be read after a commit");
                Ok(())
            }
        }
    }

    async fn post_commit(&self, metadata: &Metadata, head: &LogHead) -> Result<()> {
        for &version in &head.strays {
            withdraw(&self.location, version, |commit| commit.is_stray(metadata)).await?;
        }
        let interval = metadata.configuration.parse(keys::CHECKPOINT_INTERVAL).unwrap_or(CHECKPOINT_INTERVAL);
        if head.version > 0 && (head.version.is_multiple_of(interval) || self.retypes_partitions()?) {
            // It takes the version from its published file, and fails if there is none, as the protocol asks.
            write_checkpoint(&self.location.published_through(head.version), head.version).await?;
            if self.location.tail().is_none() {
                clean_log(&self.location, &metadata.configuration).await?;
            }
        }
        Ok(())
    }

    /// The Delta kernel parses the partition values of removed files too, and fails on those of another type,
    /// until a checkpoint hides them.
    fn retypes_partitions(&self) -> Result<bool> {
        let (Some(base), (metadata, _)) = (&self.base, self.definition()?) else { return Ok(false) };
        if base.layout.partitions.is_empty() || base.metadata.schema_string == metadata.schema_string {
            return Ok(false);
        }
        let types = |layout: &Layout| {
            layout.partitions.iter().map(|&at| layout.columns[at].kind.clone()).collect_vec()
        };
        let (before, after) = (types(&base.layout), types(&Layout::of(metadata)?));
        Ok(before.len() == after.len() && before != after)
    }

    /// The metadata and the protocol that hold after this transaction.
    fn definition(&self) -> Result<(&Metadata, &Protocol)> {
        let mut metadata = self.base.as_ref().map(|base| &base.metadata);
        let mut protocol = self.base.as_ref().map(|base| &base.protocol);
        for action in &self.actions {
            match action {
                Action::Metadata(new) => metadata = Some(new),
                Action::Protocol(new) => protocol = Some(new),
                _ => {}
            }
        }
        metadata.zip(protocol).map_or_else(|| plan_err!("a new table needs metadata and a protocol"), Ok)
    }

    fn render(&self, id: &str, head: &LogHead) -> Result<Bytes> {
        let (metadata, protocol) = self.definition()?;
        let mut actions = self.actions.clone();
        let only_adds = actions.iter().all(|action| !matches!(action, Action::Remove(_)));
        let is_serializable = metadata.configuration.is_serializable();
        let metrics: BTreeMap<_, _> =
            self.metrics.iter().map(|(name, count)| (name, count.to_string())).collect();
        let mut header = json!({
            "timestamp": now_millis(),
            "operation": self.operation,
            "operationParameters": self.parameters,
            "operationMetrics": metrics,
            "isolationLevel": if is_serializable { "Serializable" } else { "WriteSerializable" },
            "isBlindAppend": only_adds && self.reads.is_empty(),
            "engineInfo": concat!("Weir/", env!("CARGO_PKG_VERSION")),
            "txnId": id,
        });
        for (name, text) in &self.extra_info {
            header[name] = json!(text);
        }
        if let Some(base) = &self.base {
            header["readVersion"] = json!(base.version);
            header[TABLE_ID] = json!(base.metadata.id);
            header[TABLE_CREATED] = json!(base.metadata.created_time);
        }
        if metadata.configuration.is_on(keys::IN_COMMIT_TIMESTAMPS) {
            let timestamp = now_millis().max(head.timestamp + 1);
            header["inCommitTimestamp"] = json!(timestamp);
            self.mark_enablement(&mut actions, head.version, timestamp);
        }
        if protocol.has("rowTracking") {
            let is_preserved = only_adds || !metadata.tracked_columns().is_empty();
            header["tags"] = json!({"delta.rowTracking.preserved": is_preserved.to_string()});
            assign_row_ids(&mut actions, head.row_domain.as_deref(), head.version)?;
        }
        let mut bytes = Vec::new();
        for action in [Action::CommitInfo(header)].iter().chain(&actions) {
            serde_json::to_writer(&mut bytes, action).map_err(malformed)?;
            bytes.push(b'\n');
        }
        Ok(bytes.into())
    }

    /// Readers need to know from which version on the commits carry their own time.
    fn mark_enablement(&self, actions: &mut [Action], version: u64, timestamp: i64) {
        if self.base.as_ref().is_none_or(|base| base.metadata.configuration.is_on(keys::IN_COMMIT_TIMESTAMPS))
        {
            return;
        }
        for action in actions {
            if let Action::Metadata(Metadata { configuration, .. }) = action {
                configuration.insert("delta.inCommitTimestampEnablementVersion", version.to_string());
                configuration.insert("delta.inCommitTimestampEnablementTimestamp", timestamp.to_string());
            }
        }
    }
}

impl LogHead {
    fn advance(&mut self, timestamp: i64, commit: Vec<Action>) {
        self.version += 1;
        self.timestamp = timestamp;
        for action in commit {
            if let Action::DomainMetadata(domain) = action
                && domain.domain == row_tracking::DOMAIN
            {
                self.row_domain = Some(domain.configuration);
            }
        }
    }
}
