//! Where an export goes. Its files are written to a hidden folder, and moved into place once all are whole.

use datafusion::common::{Result, internal_err, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use percent_encoding::percent_decode_str;
use weir_catalog::Catalogs;
use weir_delta::{Add, Location, is_delta_table};
use weir_error::ErrorClass;
use weir_formats::url_of;

const STAGING: &str = "_weir_export_";
/// Says that a folder is complete, as in Hadoop.
const SUCCESS: &str = "_SUCCESS";
const RESERVED: [&str; 2] = ["_delta_log", "_weir"];
const CONCURRENT_MOVES: usize = 16;

/// What may be there already.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replaces {
    /// One file, as the export is.
    File,
    /// The files of an earlier export.
    Export,
    Anything,
}

/// If it is dropped before it is closed, it clears up in the background.
pub(super) struct Destination {
    place: Location,
    staging: Location,
    replaces: Replaces,
    is_closed: bool,
}

impl Destination {
    pub(super) async fn open(catalogs: &Catalogs, place: Location, replaces: Replaces) -> Result<Self> {
        if catalogs.warehouses().iter().any(|it| place.contains(it.root().url())) {
            return plan_err!("{place} holds the warehouse, which an export cannot replace");
        }
        let real = place.resolved()?;
        if real.root().parts().any(|part| RESERVED.contains(&part.as_ref())) {
            return plan_err!("{place} is in a folder that is kept for logs and records");
        }
        for folder in std::iter::successors(real.parent(), Location::parent) {
            match is_delta_table(&folder).await {
                Ok(true) => {
                    return plan_err!("{place} lies in the Delta table at {folder}; export to another place");
                }
                Err(error) if ErrorClass::of(&error) != ErrorClass::PermissionDenied => return Err(error),
                _ => {}
            }
        }
        let beside =
            if replaces == Replaces::File { place.parent().unwrap_or(place.clone()) } else { place.clone() };
        let staging = beside.child(&format!("{STAGING}{}", uuid::Uuid::new_v4().simple()))?;
        catalogs.lake().access().check(staging.url())?;
        let mut destination = Self { place, staging, replaces, is_closed: true };
        destination.old_files().await?;
        destination.is_closed = false;
        Ok(destination)
    }

    pub(super) fn staging(&self) -> &Location {
        &self.staging
    }

    /// The files in the folder, if the export may replace them.
    async fn old_files(&self) -> Result<Vec<Path>> {
        let (place, store) = (&self.place, self.place.store());
        let is_file = store.head(place.root()).await.is_ok_and(|it| !place.storage().may_mark_folder(&it));
        let mut files: Vec<ObjectMeta> = match (is_file, self.replaces) {
            (true, Replaces::File) => return Ok(Vec::new()),
            (true, _) => return plan_err!("{place} is a file, and the export needs a folder"),
            _ => store.list(Some(place.root())).try_collect().await?,
        };
        files.retain(|it| !it.location.prefix_matches(self.staging.root()) && it.location != *place.root());
        for file in &files {
            let (path, name) = (&file.location, file.location.filename().unwrap_or_default());
            let mut folders = path.parts().skip(place.root().parts().count()).collect_vec();
            folders.pop();
            let is_own = name == SUCCESS || (name.starts_with("part-") && name.contains("-weir"));
            let is_exported = (is_own && folders.iter().all(|it| it.as_ref().contains('=')))
                || path.as_ref().contains(STAGING)
                || place.storage().may_mark_folder(file);
            let problem = match self.replaces {
                _ if path.parts().any(|part| RESERVED.contains(&part.as_ref())) => {
                    "holds a Delta table or a schema's records"
                }
                _ if !place.contains(&url_of(place, file)) => "holds a link that leads out of it",
                Replaces::File => "is a folder, and the export is one file; end the path with a slash",
                Replaces::Export if !is_exported => {
                    "holds files of another origin; set the option OVERWRITE to delete them"
                }
                _ => continue,
            };
            return plan_err!("{place} {problem}");
        }
        Ok(files.into_iter().map(|it| it.location).collect())
    }

    /// Moves `files` into place under names with this `ending`, and then deletes what was there.
    pub(super) async fn publish(&self, files: &[Add], ending: &str) -> Result<()> {
        let (place, storage, old) = (&self.place, self.place.storage(), self.old_files().await?);
        let staged = |add: &Add| self.staging.file(&add.path).map(|it| it.1);
        if self.replaces == Replaces::File {
            let [file] = files else { return internal_err!("an export to one file wrote {}", files.len()) };
            place.store().rename(&staged(file)?, place.root()).await?;
            return storage.sync_deletion(place.root()).await;
        }
        let id = uuid::Uuid::new_v4();
        let name = |(at, add): (usize, &Add)| {
            let folders = add.path.rsplit_once('/').map_or(String::new(), |it| format!("{}/", it.0));
            let spelled = percent_decode_str(&percent_decode_str(&folders).decode_utf8_lossy())
                .decode_utf8_lossy()
                .into_owned();
            if let Some((column, _)) = add
                .partition_values
                .iter()
                .find(|it| it.1.as_ref().is_some_and(|it| !spelled.contains(&format!("={it}/"))))
            {
                return plan_err!("a value of {column} is too long for the name of a folder");
            }
            Ok((staged(add)?, place.file(&format!("{folders}part-{at:05}-{id}-weir{ending}"))?.1))
        };
        let moves: Vec<(Path, Path)> = files.iter().enumerate().map(name).try_collect()?;
        let success = place.root().clone().join(SUCCESS);
        storage.delete(vec![success.clone()]).await?;
        let put = |(from, to): (Path, Path)| async move {
            place.store().rename(&from, &to).await?;
            storage.sync(place.root(), &to).await
        };
        // Every move ends before any is undone.
        let moved: Vec<Result<()>> =
            stream::iter(moves.clone()).map(put).buffer_unordered(CONCURRENT_MOVES).collect().await;
        if let Some(error) = moved.into_iter().find_map(Result::err) {
            storage.delete(moves.into_iter().map(|it| it.1).collect()).await?;
            if old.contains(&success) {
                storage.put(&success, Default::default()).await?;
            }
            return Err(error);
        }
        storage.delete(old.clone()).await?;
        storage.put(&success, Default::default()).await?;
        place.remove_empty_folders_of(&old);
        Ok(())
    }

    pub(super) async fn close(mut self) {
        clear(self.staging.clone()).await;
        self.is_closed = true;
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if !self.is_closed {
            tokio::spawn(clear(self.staging.clone()));
        }
    }
}

async fn clear(staging: Location) {
    let cleared = async {
        match staging.local_path() {
            Some(path) if !path.exists() => Ok(()),
            Some(path) => Ok(tokio::fs::remove_dir_all(path).await?),
            None => {
                let files =
                    staging.store().list(Some(staging.root())).map_ok(|it| it.location).try_collect().await?;
                staging.storage().delete(files).await
            }
        }
    };
    if let Err(error) = cleared.await {
        tracing::warn!(error = weir_error::public_text(&error), folder = %staging, "temporary files were left behind");
    }
}
