//! Spill files, in a folder of their process's own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio_util::io::ReaderStream;
use uuid::Uuid;
use weir_delta::{GIB, format_size};

use crate::own_folder::OwnFolder;

const PREFIX: &str = "weir-spill-";
const READ_BYTES: usize = 64 << 10;

static MAX_BYTES: AtomicU64 = AtomicU64::new(100 * GIB);
/// It exists while it has files.
static FOLDER: Mutex<Weak<Folder>> = Mutex::new(Weak::new());

struct Folder {
    own: OwnFolder,
    bytes: AtomicU64,
}

impl Folder {
    fn current() -> io::Result<Arc<Self>> {
        let mut known = FOLDER.lock();
        if let Some(folder) = known.upgrade() {
            return Ok(folder);
        }
        let folder = Arc::new(Self { own: OwnFolder::new(&std::env::temp_dir(), PREFIX)?, bytes: 0.into() });
        *known = Arc::downgrade(&folder);
        Ok(folder)
    }
}

/// For all the spill files of this process together.
pub fn limit_spill(bytes: u64) {
    MAX_BYTES.store(bytes, Relaxed);
}

/// Removes the spill files of processes that have died.
pub(crate) fn remove_orphans() {
    OwnFolder::remove_orphans(&std::env::temp_dir(), PREFIX);
}

/// It is open only while it is written or read, since a shuffle may spill more files than a process can open.
pub(super) struct Scratch {
    folder: Arc<Folder>,
    path: PathBuf,
    bytes: AtomicU64,
}

impl Scratch {
    pub(super) fn new() -> io::Result<Arc<Self>> {
        let folder = Folder::current()?;
        let path = folder.own.path().join(Uuid::new_v4().to_string());
        File::create_new(&path)?;
        Ok(Arc::new(Self { folder, path, bytes: 0.into() }))
    }

    pub(super) fn appender(self: &Arc<Self>) -> io::Result<Appender> {
        Ok(Appender(File::options().append(true).open(&self.path)?, self.clone()))
    }

    pub(super) fn reader(&self) -> io::Result<File> {
        File::open(&self.path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.folder.bytes.fetch_sub(*self.bytes.get_mut(), Relaxed);
        drop(fs::remove_file(&self.path));
    }
}

pub(super) struct Appender(File, Arc<Scratch>);

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(file, scratch) = self;
        let limit = MAX_BYTES.load(Relaxed);
        if scratch.folder.bytes.load(Relaxed) + bytes.len() as u64 > limit {
            let message = format!(
                "the spill files of a process have reached its --spill-limit of {}",
                format_size(limit)
            );
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, message));
        }
        let count = file.write(bytes)?;
        scratch.bytes.fetch_add(count as u64, Relaxed);
        scratch.folder.bytes.fetch_add(count as u64, Relaxed);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Appender {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Makes those of DataFusion's operators.
pub(crate) struct SpillFiles;

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(OperatorFile(Scratch::new()?)))
    }
}

struct OperatorFile(Arc<Scratch>);

impl SpillFile for OperatorFile {
    fn path(&self) -> Option<&Path> {
        Some(&self.0.path)
    }

    fn size(&self) -> Option<u64> {
        Some(self.0.bytes.load(Relaxed))
    }

    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let scratch = self.0.clone();
        let open = async move {
            scratch.reader().map(|it| ReaderStream::with_capacity(tokio::fs::File::from(it), READ_BYTES))
        };
        Ok(stream::once(open).try_flatten().err_into().boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.0.appender()?))
    }
}
