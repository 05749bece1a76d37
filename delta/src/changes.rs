//! The files that hold a table's change data feed.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use futures::{StreamExt, stream};
use roaring::RoaringTreemap;

use crate::log::{commit_time, read_commit};
use crate::{Action, Add, Logs, Remove, Snapshot, keys, read_deletion_vector};

const CONCURRENT_READS: usize = 16;

/// Rows that one commit changed.
pub struct Changed {
    pub file: Add,
    /// `insert` or `delete`, unless the file says for each row.
    pub kind: Option<&'static str>,
    /// Positions in the file, unless all its rows are meant.
    pub rows: Option<RoaringTreemap>,
    pub version: u64,
    /// Milliseconds since 1970.
    pub timestamp: i64,
}

/// `allow` may refuse a file.
pub async fn changes(
    latest: &Arc<Snapshot>,
    versions: RangeInclusive<u64>,
    allow: &(dyn Fn(&Add) -> Result<()> + Sync),
) -> Result<Vec<Changed>> {
    let unrecorded =
        |version| plan_err!("version {version} has no change data: {} was not set then", keys::CHANGE_FEED);
    if !Logs::at(latest, *versions.start()).await?.metadata.configuration.is_on(keys::CHANGE_FEED) {
        return unrecorded(*versions.start());
    }
    let read = |version| async move { (version, read_commit(&latest.location, version).await) };
    let (mut commits, mut all) = (stream::iter(versions).map(read).buffered(CONCURRENT_READS), Vec::new());
    while let Some((version, commit)) = commits.next().await {
        let (file, actions) =
            commit?.ok_or_else(|| plan_datafusion_err!("version {version} is no longer in the log"))?;
        let timestamp = commit_time(&file, &actions);
        let changed = |file, kind, rows| Changed { file, kind, rows, version, timestamp };
        let (mut feed, mut added, mut removed) = (Vec::new(), Vec::new(), HashMap::new());
        for action in actions {
            match action {
                Action::Metadata(it) if !it.configuration.is_on(keys::CHANGE_FEED) => {
                    return unrecorded(version);
                }
                Action::Metadata(it) if it.partition_columns != latest.metadata.partition_columns => {
                    return plan_err!(
                        "the table was partitioned differently at version {version}; start after that"
                    );
                }
                Action::ChangeFile(file) => feed.push(changed(file.into(), None, None)),
                Action::Add(add) if add.data_change => added.push(add),
                Action::Remove(remove) if remove.data_change => {
                    drop(removed.insert(remove.path.clone(), remove))
                }
                _ => {}
            }
        }
        if !feed.is_empty() {
            all.append(&mut feed);
            continue;
        }
        for add in added {
            let Some(old) = removed.remove(&add.path) else {
                all.push(changed(add, Some("insert"), None));
                continue;
            };
            let old = Add { deletion_vector: old.deletion_vector, ..add.clone() };
            allow(&old).and(allow(&add))?;
            let (before, after) = (
                read_deletion_vector(&latest.location, &old).await?,
                read_deletion_vector(&latest.location, &add).await?,
            );
            all.push(changed(old, Some("delete"), Some(&after - &before)));
            all.push(changed(add, Some("insert"), Some(before - after)));
        }
        for Remove { path, partition_values, size, deletion_vector, .. } in removed.into_values() {
            let Some((partition_values, size)) =
                partition_values.or(latest.layout.partitions.is_empty().then(Default::default)).zip(size)
            else {
                return plan_err!("version {version} removed {path} without saying its size and partition");
            };
            all.push(changed(
                Add { path, partition_values, size, deletion_vector, ..Add::default() },
                Some("delete"),
                None,
            ));
        }
    }
    Ok(all)
}
