//! Names folders, and writes and deletes files with the same guarantees on a local disk as in an
//! object store.

mod aws;
mod cloud;
mod committer;
mod lease;
mod leased;
mod local;
mod location;
mod ranges;
mod replies;
mod single_deletes;
mod uploads;

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use datafusion_common::{DataFusionError, Result};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;
use url::{Position, Url};

pub use self::committer::{Committer, LogTail, Ownership, Proposal};
pub use self::lease::{CredentialSource, Credentials, Lease, Purpose, Secret};
pub(crate) use self::local::rename_folder;
pub use self::location::Location;
pub(crate) use self::location::path_of;
pub use self::ranges::read_ranges;

const CONCURRENT_DELETES: usize = 32;
/// The most that S3 copies in one request.
const MAX_COPY_BYTES: u64 = 5_000_000_000;

/// One client for each bucket, so that connections and credentials are reused.
static STORES: LazyLock<moka::sync::Cache<String, Store>> = LazyLock::new(|| moka::sync::Cache::new(256));

/// A bucket, or this machine's file system.
#[derive(Clone)]
pub struct Store {
    pub(crate) objects: Arc<dyn ObjectStore>,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Local,
    /// S3 or GCS. Consoles and Hadoop mark a folder there with an empty object whose key ends in a slash.
    Flat {
        markers: single_deletes::Deleter,
        uploads: Option<uploads::S3Uploads>,
    },
    /// OneLake rejects the batch call that `object_store` deletes with (apache/arrow-rs-object-store#701).
    Azure {
        blobs: single_deletes::Deleter,
    },
}

impl Store {
    pub(crate) fn of(url: &Url) -> Result<Self> {
        let bucket = &url[..Position::BeforePath];
        let connect = || match url.scheme() {
            "file" => Ok(Self { objects: Arc::new(LocalFileSystem::new()), kind: Kind::Local }),
            scheme => cloud::connect(scheme, bucket, None),
        };
        STORES.try_get_with_by_ref(bucket, connect).map_err(DataFusionError::Shared)
    }

    /// A disk needs no credentials.
    fn leased(url: &Url, lease: &Arc<Lease>) -> Result<Self> {
        match url.scheme() {
            "file" => Self::of(url),
            scheme => cloud::connect_leased(scheme, &url[..Position::BeforePath], lease),
        }
    }

    /// Each of `ranges` of a file. A remote one takes one request for ranges that lie close together.
    pub async fn read_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> object_store::Result<Vec<Bytes>> {
        match self.kind {
            Kind::Local => self.objects.get_ranges(path, ranges).await,
            _ => read_ranges(&*self.objects, path, ranges).await,
        }
    }

    /// Writes or replaces a file, atomically and durably.
    pub async fn put(&self, path: &Path, bytes: Bytes) -> Result<()> {
        match self.kind {
            Kind::Local => local::put(path, bytes, PutMode::Overwrite).await.map(drop),
            _ => Ok(self.objects.put(path, bytes.into()).await.map(drop)?),
        }
    }

    /// Like [`Self::put`], but returns false if the file exists. That may be this call's own file, if the
    /// reply to a first attempt was lost.
    pub async fn create(&self, path: &Path, bytes: Bytes) -> Result<bool> {
        use object_store::Error::{AlreadyExists, Generic};
        if let Kind::Local = self.kind {
            return local::put(path, bytes, PutMode::Create).await;
        }
        let attempt = || async {
            match self.objects.put_opts(path, bytes.clone().into(), PutMode::Create.into()).await {
                // S3's 409, which asks for a retry because another write is under way, gives this error too.
                Err(error @ AlreadyExists { .. }) => {
                    self.objects.head(path).await.map(|_| false).or(Err(error))
                }
                other => other.map(|_| true),
            }
        };
        let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(6);
        let is_transient = |error: &_| matches!(error, Generic { .. } | AlreadyExists { .. });
        Ok(attempt.retry(delays).when(is_transient).await?)
    }

    /// Writes or replaces `path` with the `size` bytes of `file` in the store `from`. On a disk, [`Self::sync`] follows.
    pub(crate) async fn copy(&self, from: &Self, file: &Path, size: u64, path: &Path) -> Result<()> {
        // On a disk, the store's own copy would be a hard link.
        if Arc::ptr_eq(&self.objects, &from.objects)
            && !matches!(self.kind, Kind::Local)
            && size <= MAX_COPY_BYTES
        {
            return Ok(self.objects.copy(file, path).await?);
        }
        let mut pieces = from.objects.get(file).await?.into_stream();
        let mut upload = BufWriter::new(self.objects.clone(), path.clone()).with_max_concurrency(2);
        while let Some(piece) = pieces.try_next().await? {
            upload.put(piece).await?;
        }
        Ok(upload.shutdown().await?)
    }

    /// Makes an upload durable, and the folders that lead to it from `root`.
    pub async fn sync(&self, root: &Path, path: &Path) -> Result<()> {
        match self.kind {
            Kind::Local => local::sync(root, path).await,
            _ => Ok(()),
        }
    }

    /// Makes it durable that `path` is gone.
    pub async fn sync_deletion(&self, path: &Path) -> Result<()> {
        match self.kind {
            Kind::Local => local::sync_parent(path).await,
            _ => Ok(()),
        }
    }

    /// A file that is gone already is no error.
    pub async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        if let Kind::Azure { blobs } = &self.kind {
            return delete_each(blobs, paths).await;
        }
        let mut results = self.objects.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(result) = results.next().await {
            found(result)?;
        }
        Ok(())
    }

    /// Deletes the objects that stand for these folders, and nothing within them.
    pub async fn delete_folder_markers(&self, folders: Vec<Path>) -> Result<()> {
        match &self.kind {
            Kind::Flat { markers, .. } => delete_each(markers, folders).await,
            Kind::Local | Kind::Azure { .. } => Ok(()),
        }
    }

    /// Removes Weir's uploads within `root` that are older than `age` and have not ended.
    pub async fn remove_unfinished(&self, root: &Path, age: Duration) -> Result<()> {
        let before = SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
        match &self.kind {
            Kind::Local => local::blocking(root, move |folder| uploads::remove_local(folder, before)).await,
            Kind::Flat { uploads: Some(uploads), .. } => uploads.abort(root, before).await,
            Kind::Flat { uploads: None, .. } | Kind::Azure { .. } => Ok(()),
        }
    }

    /// A listing shows the marker `t/` as an empty file `t`.
    pub fn may_mark_folder(&self, file: &ObjectMeta) -> bool {
        file.size == 0 && !matches!(self.kind, Kind::Local)
    }
}

async fn delete_each(deleter: &single_deletes::Deleter, paths: Vec<Path>) -> Result<()> {
    stream::iter(paths)
        .map(|path| deleter.delete(path))
        .buffer_unordered(CONCURRENT_DELETES)
        .try_collect()
        .await
}

pub(crate) fn found<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
