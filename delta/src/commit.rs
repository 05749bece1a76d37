//! The commit loop, which every statement that changes a table goes through.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use datafusion::common::{Result, exec_err, plan_err};
use futures::TryFutureExt;
use object_store::{ObjectStoreExt, PutMode, PutPayload};
use serde_json::{Value, json};

use crate::actions::{Action, Domain, Metadata, Protocol, info, malformed, now_millis};
use crate::cleanup::clean_log;
use crate::conflict::{Conflict, Footprint, ROW_TRACKING};
use crate::kernel;
use crate::location::Location;
use crate::log::{commit_time, found, read_commit};
use crate::properties::keys;
use crate::skipping::Test;
use crate::snapshot::Snapshot;

/// Versions that one commit may lose to others before it gives up.
const MAX_LOST_RACES: u64 = 10_000;
const CHECKPOINT_INTERVAL: u64 = 10;

#[must_use]
#[derive(Debug)]
pub enum Outcome {
    Committed(u64),
    Conflicted(Conflict),
}

/// Changes to one table, and what they rest on.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub location: Location,
    /// `None` if the transaction creates the table.
    pub base: Option<Arc<Snapshot>>,
    pub operation: &'static str,
    pub parameters: BTreeMap<&'static str, String>,
    pub metrics: BTreeMap<&'static str, u64>,
    /// Further fields of the `commitInfo`.
    pub notes: BTreeMap<&'static str, String>,
    pub actions: Vec<Action>,
    /// For each scan of the table, the test that chose its files.
    pub reads: Vec<Test>,
}

/// What a commit must continue from the one before it.
struct Tip {
    version: u64,
    timestamp: i64,
    row_domain: Option<String>,
}

impl Transaction {
    pub fn new(location: &Location, base: Option<&Arc<Snapshot>>, operation: &'static str) -> Self {
        Self {
            location: location.clone(),
            base: base.cloned(),
            operation,
            parameters: BTreeMap::new(),
            metrics: BTreeMap::new(),
            notes: BTreeMap::new(),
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
                Some(at) => drop(self.actions.remove(at)),
                None => self.actions.push(action),
            }
        }
        next.metrics.into_iter().for_each(|(name, count)| *self.metrics.entry(name).or_default() += count);
        self.reads.extend(next.reads);
        self
    }

    pub async fn commit(self) -> Result<Outcome> {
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
        self.check_still_there().await?;

        let id = uuid::Uuid::new_v4().to_string();
        let mut tip = Tip {
            version: self.base.as_ref().map_or(0, |base| base.version + 1),
            timestamp: self.base.as_ref().map_or(0, |base| base.timestamp),
            row_domain: self.base.as_ref().and_then(|base| base.domains.get(ROW_TRACKING).cloned()),
        };
        let mut footprint = None;
        for _ in 0..MAX_LOST_RACES {
            let put = self.put(tip.version, self.render(&id, &tip)?).await;
            if put.is_err() {
                // A put whose reply was lost may have landed, so only the log can say who won.
                let Some((file, theirs)) = read_commit(&self.location, tip.version).await? else {
                    return put.map_err(Into::into).map(|()| Outcome::Committed(tip.version));
                };
                if info(&theirs, "txnId").and_then(Value::as_str) != Some(&id) {
                    let reason = match &self.base {
                        None => Some("created the table".into()),
                        Some(base) => footprint
                            .get_or_insert_with(|| Footprint::new(base, &self.reads, &self.actions))
                            .broken_by(&theirs)?,
                    };
                    if let Some(reason) = reason {
                        return Ok(Outcome::Conflicted(Conflict::new(tip.version, &theirs, reason)));
                    }
                    tip.pass(commit_time(&file, &theirs), theirs);
                    continue;
                }
            }
            let interval =
                metadata.configuration.parse(keys::CHECKPOINT_INTERVAL).unwrap_or(CHECKPOINT_INTERVAL);
            if tip.version > 0
                && tip.version.is_multiple_of(interval)
                && let Err(error) = kernel::checkpoint(&self.location, tip.version)
                    .and_then(|()| clean_log(&self.location, &metadata.configuration))
                    .await
            {
                tracing::warn!(table = %self.location, %error, "the commit stands, but its checkpoint or the clean-up of the log failed");
            }
            return Ok(Outcome::Committed(tip.version));
        }
        exec_err!("{MAX_LOST_RACES} other commits to {} came first", self.location)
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

    /// A commit into the log of a dropped or remade table would be lost, or would damage that log.
    async fn check_still_there(&self) -> Result<()> {
        let Some(then) = self.base.as_ref().and_then(|base| base.stamp.as_ref()) else { return Ok(()) };
        match found(self.location.store().head(&then.location).await)? {
            Some(now) if now.e_tag == then.e_tag => Ok(()),
            _ => exec_err!(
                "the table at {} was dropped or remade, or its log was cleaned up, while this statement ran",
                self.location
            ),
        }
    }

    async fn put(&self, version: u64, payload: PutPayload) -> object_store::Result<()> {
        let path = self.location.commit(version);
        let put = || self.location.store().put_opts(&path, payload.clone(), PutMode::Create.into());
        put.retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(4))
            .when(|error| matches!(error, object_store::Error::Generic { .. }))
            .await
            .map(drop)
    }

    fn render(&self, id: &str, tip: &Tip) -> Result<PutPayload> {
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
        self.notes.iter().for_each(|(name, text)| header[name] = json!(text));
        if let Some(base) = &self.base {
            header["readVersion"] = json!(base.version);
        }
        if metadata.configuration.is_on(keys::IN_COMMIT_TIMESTAMPS) {
            let timestamp = now_millis().max(tip.timestamp + 1);
            header["inCommitTimestamp"] = json!(timestamp);
            self.mark_enablement(&mut actions, tip.version, timestamp);
        }
        if protocol.has("rowTracking") {
            header["tags"] = json!({"delta.rowTracking.preserved": only_adds.to_string()});
            assign_row_ids(&mut actions, tip)?;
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

impl Tip {
    fn pass(&mut self, timestamp: i64, commit: Vec<Action>) {
        self.version += 1;
        self.timestamp = timestamp;
        for action in commit {
            if let Action::Domain(domain) = action
                && domain.domain == ROW_TRACKING
            {
                self.row_domain = Some(domain.configuration);
            }
        }
    }
}

fn assign_row_ids(actions: &mut Vec<Action>, tip: &Tip) -> Result<()> {
    let domain: Value = serde_json::from_str(tip.row_domain.as_deref().unwrap_or("{}")).map_err(malformed)?;
    let first = domain["rowIdHighWaterMark"].as_i64().unwrap_or(-1);
    let mut last = first;
    for action in actions.iter_mut() {
        if let Action::Add(add) = action
            && add.base_row_id.is_none()
        {
            let Some(rows) = add.rows() else {
                return exec_err!("row tracking needs the row count of {}", add.path);
            };
            add.base_row_id = Some(last + 1);
            add.default_row_commit_version = Some(tip.version as i64);
            last += rows as i64;
        }
    }
    if last != first {
        let configuration = json!({"rowIdHighWaterMark": last}).to_string();
        actions.push(Action::Domain(Domain { domain: ROW_TRACKING.into(), configuration, removed: false }));
    }
    Ok(())
}
