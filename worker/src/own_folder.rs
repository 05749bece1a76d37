//! A private folder that its process holds a lock on. One without a lock is a dead process's.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// It is removed when dropped.
pub(crate) struct OwnFolder {
    path: PathBuf,
    _lock: File,
}

impl OwnFolder {
    pub(crate) fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        // It takes the name that others look for only once it is locked.
        let unlocked =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent)?;
        let (lock, path) = (File::open(&unlocked)?, parent.join(format!("{prefix}{}", uuid::Uuid::new_v4())));
        lock.lock()?;
        fs::rename(&unlocked, &path)?;
        Ok(Self { path, _lock: lock })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn remove_orphans(parent: &Path, prefix: &str) {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
                && entry.file_type().is_ok_and(|it| it.is_dir())
                && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            {
                drop(fs::remove_dir_all(entry.path()));
            }
        }
    }
}

impl Drop for OwnFolder {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.path));
    }
}
