//! Finds and deletes the files that no retained version of a table needs.

use std::collections::HashSet;
use std::time::Duration;

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;

use crate::actions::{DeletionVector, now_millis};
use crate::kernel;
use crate::location::{Location, path_of};
use crate::log::found;
use crate::snapshot::Snapshot;

/// The files in the table's folder that have been out of the table for longer than `retention`.
pub async fn unreferenced_files(snapshot: &Snapshot, retention: Duration) -> Result<Vec<Path>> {
    let table = &snapshot.location;
    let horizon = now_millis().saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX));
    let mut needed = HashSet::new();
    let mut keep = |path: &str, vector: Option<&DeletionVector>| -> Result<()> {
        let vector = vector.map(|vector| vector.url(table)).transpose()?.flatten();
        for url in [table.resolve(path)?].iter().chain(&vector) {
            needed.insert(path_of(url)?);
            // An absolute path may reach the table's folder by another name.
            if !url.as_str().starts_with(table.url().as_str()) {
                needed.extend(path_of(url)?.filename().map(Path::from));
            }
        }
        Ok(())
    };
    for file in 0..snapshot.files.len() {
        let add = snapshot.files.add_without_stats(file)?;
        keep(&add.path, add.deletion_vector.as_ref())?;
    }
    for removal in kernel::actions::<crate::Remove>(snapshot, "remove").await? {
        if removal.deletion_timestamp.is_some_and(|time| time > horizon) {
            keep(&removal.path, removal.deletion_vector.as_ref())?;
        }
    }

    let listed: Vec<ObjectMeta> = table.store().list(Some(table.root())).try_collect().await?;
    let inner_tables: HashSet<Path> = listed.iter().filter_map(|file| table_of(&file.location)).collect();
    let is_hidden =
        |part: &str| part.starts_with(['_', '.']) && part != "_change_data" && !part.contains('=');
    let is_garbage = |file: &ObjectMeta| {
        let path = &file.location;
        file.last_modified.timestamp_millis() <= horizon
            && !needed.contains(path)
            && !path.filename().is_some_and(|name| needed.contains(&Path::from(name)))
            && path
                .prefix_match(table.root())
                .is_some_and(|mut parts| !parts.any(|part| is_hidden(part.as_ref())))
            && !inner_tables.iter().any(|inner| inner != table.root() && path.prefix_matches(inner))
            && is_really_inside(table, path)
    };
    Ok(listed.into_iter().filter(is_garbage).map(|file| file.location).collect())
}

pub async fn delete_files(table: &Location, paths: Vec<Path>) -> Result<()> {
    let mut results = table.store().delete_stream(stream::iter(paths).map(Ok).boxed());
    while let Some(result) = results.next().await {
        found(result)?;
    }
    Ok(())
}

/// The folder of the table whose log holds `path`.
fn table_of(path: &Path) -> Option<Path> {
    let depth = path.parts().position(|part| part.as_ref() == "_delta_log")?;
    Some(path.parts().take(depth).collect())
}

/// A listing follows symbolic links, which may lead out of the table or to its live files.
fn is_really_inside(table: &Location, path: &Path) -> bool {
    let (Some(root), Some(parts)) = (table.local_path(), path.prefix_match(table.root())) else {
        return true;
    };
    let mut file = root;
    parts.into_iter().all(|part| {
        file.push(part.as_ref());
        !file.is_symlink()
    })
}
