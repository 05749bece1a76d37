//! Durable files on a local disk. `object_store` syncs nothing, so a power cut could undo what it wrote
//! (apache/arrow-rs-object-store#661).

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};

use bytes::Bytes;
use datafusion_common::{DataFusionError, Result};
use object_store::PutMode;
use object_store::local::LocalFileSystem;
use object_store::path::Path;

/// Returns false if the file exists, and `mode` does not overwrite. The name appears only after the
/// bytes are on disk.
pub(super) async fn put(path: &Path, bytes: Bytes, mode: PutMode) -> Result<bool> {
    blocking(path, move |file| {
        let folder = file.parent().unwrap_or(file);
        // If this folder is new, those above it may have been made a moment ago, by an upload.
        let unsynced = if folder.is_dir() { 1 } else { usize::MAX };
        fs::create_dir_all(folder)?;
        // Listings ignore a name that ends in `#` and digits, so no reader sees the file before
        // it is complete.
        let mut staged = file.as_os_str().to_owned();
        staged.push(format!("#{}", uuid::Uuid::new_v4().as_u64_pair().0));
        let publish = || {
            let mut written = File::create_new(&staged)?;
            written.write_all(&bytes)?;
            written.sync_all()?;
            if mode == PutMode::Create { fs::hard_link(&staged, file) } else { fs::rename(&staged, file) }
        };
        if let (PutMode::Overwrite, Some(name)) = (&mode, file.file_name()) {
            // Hadoop keeps a checksum beside each file that it writes, and would take the new
            // file for damaged.
            drop(fs::remove_file(folder.join(format!(".{}.crc", name.display()))));
        }
        let published = publish();
        drop(fs::remove_file(&staged));
        match published {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.and_then(|()| sync_folders(file, unsynced)).map(|()| true),
        }
    })
    .await
}

pub(super) async fn sync(root: &Path, path: &Path) -> Result<()> {
    let depth = path.parts().count().saturating_sub(root.parts().count());
    blocking(path, move |file| File::open(file)?.sync_all().and_then(|()| sync_folders(file, depth))).await
}

pub(super) async fn sync_parent(path: &Path) -> Result<()> {
    blocking(path, |file| match sync_folders(file, 1) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    })
    .await
}

/// Returns false if `to` holds a file.
pub(crate) async fn rename_folder(from: &Path, to: &Path) -> Result<bool> {
    let from = LocalFileSystem::new().path_to_filesystem(from)?;
    blocking(to, move |to| {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        match remove_empty(to).and_then(|()| fs::rename(&from, to)) {
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::NotADirectory) => {
                Ok(false)
            }
            other => {
                other.and_then(|()| sync_folders(to, 2)).and_then(|()| sync_folders(&from, 1)).map(|()| true)
            }
        }
    })
    .await
}

/// Removes a folder that holds only empty folders, as a failed write leaves them.
fn remove_empty(folder: &std::path::Path) -> io::Result<()> {
    match fs::symlink_metadata(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Ok(found) if !found.is_dir() => return Err(ErrorKind::NotADirectory.into()),
        other => other?,
    };
    for entry in fs::read_dir(folder)? {
        remove_empty(&entry?.path())?;
    }
    fs::remove_dir(folder)
}

/// Syncs the nearest `count` folders above `file`.
fn sync_folders(file: &std::path::Path, count: usize) -> io::Result<()> {
    use ErrorKind::*;
    for folder in file.ancestors().skip(1).take(count) {
        match File::open(folder).and_then(|folder| folder.sync_all()) {
            // Some file systems sync no folder, and one far above the table may be closed to this user.
            Err(error) if matches!(error.kind(), InvalidInput | Unsupported | PermissionDenied) => {}
            other => other?,
        }
    }
    Ok(())
}

pub(super) async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&std::path::Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let file = LocalFileSystem::new().path_to_filesystem(path)?;
    let done = tokio::task::spawn_blocking(move || {
        work(&file)
            .map_err(|error| DataFusionError::from(error).context(format!("cannot write {}", file.display())))
    });
    done.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}
