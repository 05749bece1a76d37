//! Files that were written for a table, and that no commit names.

use std::collections::HashMap;
use std::time::Duration;

use datafusion::common::Result;
use itertools::Itertools;
use weir_delta::{Lease, Location};
use weir_proto::NewFile;

/// Storage that is down must not hold up the error that says so.
const PATIENCE: Duration = Duration::from_secs(3);

/// By the name of the file, which holds a UUID.
#[derive(Debug, Default)]
pub struct Leftovers(HashMap<String, NewFile>);

impl Leftovers {
    pub fn extend(&mut self, files: impl IntoIterator<Item = NewFile>) {
        self.0.extend(files.into_iter().map(|file| (name_of(&file.path).into(), file)));
    }

    /// Takes out those at `paths`, which are about to be committed.
    pub fn take<'a>(&mut self, paths: impl IntoIterator<Item = &'a str>) -> Vec<NewFile> {
        paths.into_iter().filter_map(|path| self.0.remove(name_of(path))).collect()
    }

    pub fn take_all(&mut self) -> Vec<NewFile> {
        std::mem::take(&mut self.0).into_values().collect()
    }
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Starts at once, and goes on whether or not it is awaited. What it misses is left to `VACUUM`.
pub fn delete_files(files: Vec<NewFile>) -> impl Future<Output = ()> + use<> {
    delete_files_by(files, |handle| Location::of_handle(handle, Lease::find))
}

/// Likewise, where `locate` gives the location of a handle.
pub(crate) fn delete_files_by<F: Fn(&str) -> Result<Location> + Send + Sync + 'static>(
    files: Vec<NewFile>,
    locate: F,
) -> impl Future<Output = ()> + use<F> {
    let runtime = tokio::runtime::Handle::try_current().ok().filter(|_| !files.is_empty());
    let task = runtime.map(|runtime| {
        runtime.spawn(async move {
            for (table, files) in files.into_iter().into_group_map_by(|file| file.table.clone()) {
                let delete = async {
                    let table = locate(&table)?;
                    let paths =
                        files.iter().map(|file| table.file(&file.path).map(|it| it.1)).try_collect()?;
                    table.storage().delete(paths).await
                };
                if let Err(error) = delete.await {
                    tracing::warn!(
                        error = weir_error::public_text(&error),
                        "files that were never committed are left behind"
                    );
                }
            }
        })
    });
    async move {
        if let Some(task) = task {
            drop(tokio::time::timeout(PATIENCE, task).await);
        }
    }
}
