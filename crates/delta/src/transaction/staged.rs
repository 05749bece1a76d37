//! Commits through a catalog: a file is staged, the catalog ratifies it, and a copy of it is published in the log.

use bytes::Bytes;
use datafusion_common::Result;
use object_store::ObjectStoreExt;
use weir_error::ErrorClass;

use crate::actions::{Action, actions_in, malformed};
use crate::log::CommitFile;
use crate::storage::{Committer, Location, Proposal};

/// Returns whether `bytes` are known to be `version` now, and published as far as that could be done.
pub(super) async fn propose(
    table: &Location,
    committer: &dyn Committer,
    version: u64,
    bytes: Bytes,
) -> Result<bool> {
    // A catalog takes no commit while it holds too many that their writers never published.
    let is_published =
        publish_tail(table, committer).await && table.tail().is_some_and(|it| it.latest + 1 == version);
    let file_name = format!("{version:020}.{}.json", uuid::Uuid::new_v4());
    let path = table.staged_commit(&file_name);
    table.storage().put(&path, bytes.clone()).await?;
    let mut proposal = Proposal {
        version,
        timestamp: 0,
        file_name,
        file_bytes: bytes.len() as u64,
        file_modified: table.store().head(&path).await?.last_modified.timestamp_millis(),
        domains: Default::default(),
    };
    for action in actions_in(&bytes) {
        match action.map_err(malformed)? {
            Action::CommitInfo(info) => {
                proposal.timestamp = info["inCommitTimestamp"].as_i64().unwrap_or_default()
            }
            Action::DomainMetadata(it) => proposal.domains.extend([(it.domain, it.configuration)]),
            _ => {}
        }
    }
    let has_won = committer.propose(&proposal).await?;
    if has_won && is_published {
        succeeds(table, async {
            publish(table, version, bytes).await?;
            committer.published(version).await
        })
        .await;
    }
    Ok(has_won)
}

/// Publishes what the catalog last listed, in order. Returns whether all of it is published.
pub(super) async fn publish_tail(table: &Location, committer: &dyn Committer) -> bool {
    let versions: Vec<u64> = table.tail().iter().flat_map(|tail| tail.staged.keys().copied()).collect();
    let Some(&last) = versions.last() else { return true };
    succeeds(table, async {
        for version in versions {
            let gone =
                || ErrorClass::NotFound.error(format!("the staged commit of version {version} is gone"));
            let commit = CommitFile::read(table, version).await?.ok_or_else(gone)?;
            publish(table, version, commit.bytes()).await?;
        }
        committer.published(last).await
    })
    .await
}

/// What the catalog has ratified takes the place of any other file.
async fn publish(table: &Location, version: u64, bytes: Bytes) -> Result<()> {
    let path = table.published_commit(version);
    if !table.storage().create(&path, bytes.clone()).await?
        && table.store().get(&path).await?.bytes().await? != bytes
    {
        table.storage().put(&path, bytes).await?;
    }
    Ok(())
}

/// A commit counts whether or not it is published, and any later writer may publish it.
async fn succeeds(table: &Location, publishing: impl Future<Output = Result<()>>) -> bool {
    publishing
        .await
        .inspect_err(|error| tracing::warn!(%table, %error, "commits are left unpublished"))
        .is_ok()
}
