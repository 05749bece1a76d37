//! Commits that outlived their table.
//!
//! No conditional put can say "unless the table was dropped", so a slow commit may land in the log of a new
//! table of that name. Weir's commits therefore name their table, and its readers pass over a stray. Other
//! engines would not, so the stray's writer withdraws it, or else the next Weir that commits there does.

use datafusion_common::{DataFusionError, Result, exec_datafusion_err};
use object_store::ObjectStoreExt;
use serde_json::json;

use super::commit_file::CommitFile;
use super::listing::Listing;
use super::replay::{ReplayScope, replay};
use crate::actions::now_millis;
use crate::snapshot::Snapshot;
use crate::storage::{Location, found};

/// What has become of the table of a snapshot.
#[derive(PartialEq)]
pub(crate) enum TableStatus {
    Intact,
    /// The log no longer reaches back to the commit before the new one, so that one's version may have
    /// been used before.
    CleanedUp,
    Dropped,
}

/// `version` is that of the commit which is about to follow `base`, or has just done so.
pub(crate) async fn table_status(base: &Snapshot, version: u64) -> Result<TableStatus> {
    let table = &base.location;
    if base.is_still_logged().await? {
        return Ok(TableStatus::Intact);
    }
    if !Listing::of(table).await?.has_start() {
        return Ok(TableStatus::Dropped);
    }
    let now = replay(table, None, ReplayScope::Definition).await?;
    Ok(match found(table.store().head(&table.commit(version - 1)).await)? {
        _ if now.definition()?.0.id != base.metadata.id => TableStatus::Dropped,
        None if now.checkpoint != Some(version) => TableStatus::CleanedUp,
        _ => TableStatus::Intact,
    })
}

pub(crate) fn dropped(table: &Location) -> DataFusionError {
    exec_datafusion_err!("the table at {table} was dropped, renamed or remade while this statement ran")
}

/// Withdraws the commit `version`, if it is still there and `is_meant`. Returns whether it was.
pub(crate) async fn withdraw(
    table: &Location,
    version: u64,
    is_meant: impl Fn(&CommitFile) -> bool,
) -> Result<bool> {
    let Some(stray) = CommitFile::read(table, version).await?.filter(is_meant) else { return Ok(false) };
    let (path, previous) = (table.commit(version), CommitFile::read(table, version.saturating_sub(1)).await?);
    // Once the log has reached the stray, others may be committing after it, and a gap would lose
    // their commits.
    let Some(previous) = previous.filter(|_| version > 0) else {
        return table.storage().delete(vec![path]).await.map(|()| true);
    };
    if !Listing::of(table).await?.has_start() {
        return table.storage().delete(vec![path]).await.map(|()| true);
    }
    let mut info = json!({"timestamp": now_millis(), "operation": "WITHDRAWN", "isBlindAppend": true});
    // A commit is overwritten here, so its text is kept.
    info["weirWithdrawn"] = json!(stray.text());
    if previous.header("inCommitTimestamp").is_some() {
        info["inCommitTimestamp"] = json!(previous.timestamp() + 1);
    }
    table.storage().put(&path, format!("{}\n", json!({"commitInfo": info})).into()).await.map(|()| true)
}
