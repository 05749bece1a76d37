//! Deletes the part of a log that is past its retention.

use datafusion::common::Result;
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStoreExt};

use crate::actions::now_millis;
use crate::log::found;
use crate::{Location, Properties, delete_files, keys};

/// Keeps every version within the retention readable: it deletes only below a checkpoint that is itself past it.
pub(crate) async fn clean_log(table: &Location, properties: &Properties) -> Result<()> {
    if properties.flag(keys::LOG_CLEANUP) == Some(false) {
        return Ok(());
    }
    let retention = properties.interval(keys::LOG_RETENTION, "30 days")?;
    let horizon = now_millis().saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX));
    // While the first commit is kept, so are all: that spares a listing of the whole log.
    let first = found(table.store().head(&table.commit(0)).await)?;
    if first.is_some_and(|file| file.last_modified.timestamp_millis() > horizon) {
        return Ok(());
    }
    let (log, listed): (_, Vec<ObjectMeta>) =
        (table.log(), table.store().list(Some(&table.log())).try_collect().await?);
    let files = listed
        .iter()
        .filter(|file| file.location.parts().count() == log.parts().count() + 1)
        .filter_map(|file| {
            let (version, kind) = file.location.filename()?.split_once('.')?;
            Some((version.parse::<u64>().ok()?, kind, file))
        });
    let files = files.sorted_by_key(|(version, ..)| *version).collect_vec();
    let expired = files
        .iter()
        .take_while(|(_, kind, file)| *kind != "json" || file.last_modified.timestamp_millis() <= horizon);
    let last_expired =
        expired.filter(|(_, kind, _)| *kind == "json").last().map_or(0, |(version, ..)| *version);
    // A checkpoint in several parts may lack one, so it is not relied on.
    let is_whole = |kind: &str| {
        kind.starts_with("checkpoint.") && kind.split('.').count() <= 3 && !kind.ends_with(".crc")
    };
    let kept = files
        .iter()
        .rfind(|(version, kind, _)| *version <= last_expired && is_whole(kind))
        .map_or(0, |it| it.0);
    delete_files(
        table,
        files.iter().filter(|it| it.0 < kept).map(|(.., file)| file.location.clone()).collect(),
    )
    .await
}
