//! The cache of remote data files, in blocks, in memory and on disk.
//!
//! A table's data file never changes, and no log goes through here, so nothing that it holds can be out of date.
//! It lasts as long as its process. Whatever it fails to do, the store does.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use bytes::Bytes;
use foyer::{BlockEngineConfig, DeviceBuilder, FsDeviceBuilder, HybridCache, HybridCachePolicy, RecoverMode};
use futures::future::join_all;
use itertools::Itertools;
use object_store::ObjectStore;
use object_store::path::Path;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use weir_delta::{MIB, read_ranges};

use crate::environment::CACHE_PART;
use crate::own_folder::OwnFolder;

const PREFIX: &str = "weir-cache-";
const BLOCK_BYTES: u64 = 128 << 10;
/// The disk's part is this many files, of which the oldest is emptied when all are full.
const FILES: u64 = 32;

static OPTIONS: OnceLock<CacheOptions> = OnceLock::new();
static CACHE: OnceCell<Option<Cache>> = OnceCell::const_new();
static FOLDER: Mutex<Option<OwnFolder>> = Mutex::new(None);

#[derive(Debug)]
pub struct CacheOptions {
    pub parent: PathBuf,
    pub disk_bytes: u64,
    /// The process's, of which the cache takes a part.
    pub memory_bytes: u64,
}

/// Without this call there is no cache. Nothing is made before a remote file is read.
pub fn configure_cache(options: CacheOptions) {
    OwnFolder::remove_orphans(&options.parent, PREFIX);
    OPTIONS.get_or_init(|| options);
}

/// For the end of the process.
pub fn remove_cache() {
    FOLDER.lock().take();
}

/// By the name of a file and the number of a block.
pub(crate) struct Cache(HybridCache<String, Bytes>);

impl Cache {
    pub(crate) async fn get() -> Option<&'static Self> {
        let options = OPTIONS.get().filter(|it| it.disk_bytes > 0)?;
        let open = || async {
            let warn =
                |error: &_| tracing::warn!(%error, folder = %options.parent.display(), "data is not cached");
            Self::open(options).await.inspect_err(warn).ok()
        };
        CACHE.get_or_init(open).await.as_ref()
    }

    async fn open(options: &CacheOptions) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        fs::create_dir_all(&options.parent)?;
        let folder = OwnFolder::new(&options.parent, PREFIX)?;
        let memory_bytes = (options.memory_bytes / CACHE_PART).min(options.disk_bytes);
        // Each of two buffers and a queue holds blocks on their way to the disk. What does not fit is left out.
        let waiting_bytes = (memory_bytes / 8).clamp(MIB, 32 * MIB) as usize;
        let device =
            FsDeviceBuilder::new(folder.path()).with_capacity(options.disk_bytes as usize).build()?;
        let disk = BlockEngineConfig::new(device)
            .with_block_size((options.disk_bytes / FILES).clamp(2 * BLOCK_BYTES, 1 << 30) as usize)
            .with_buffer_pool_size(waiting_bytes)
            .with_submit_queue_size_threshold(waiting_bytes);
        let cache = HybridCache::builder()
            .with_policy(HybridCachePolicy::WriteOnInsertion)
            .memory((memory_bytes as usize).saturating_sub(3 * waiting_bytes))
            .with_weighter(|name: &String, block: &Bytes| name.len() + block.len())
            .storage()
            .with_engine_config(disk)
            .with_recover_mode(RecoverMode::None)
            .build()
            .await?;
        for file in fs::read_dir(folder.path())? {
            fs::set_permissions(file?.path(), PermissionsExt::from_mode(0o600))?;
        }
        *FOLDER.lock() = Some(folder);
        Ok(Self(cache))
    }

    /// The `ranges` of a file of `size` bytes, whose `name` no other content ever has.
    pub(crate) async fn read(
        &self,
        (store, path): (&dyn ObjectStore, &Path),
        name: &str,
        size: u64,
        ranges: &[Range<u64>],
    ) -> object_store::Result<Vec<Bytes>> {
        let blocks_of = |range: &Range<u64>| range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES);
        let span = |block: u64| block * BLOCK_BYTES..size.min((block + 1) * BLOCK_BYTES);
        let key = |block: u64| format!("{name} {block}");
        let numbers = ranges.iter().flat_map(blocks_of).sorted().dedup().collect_vec();
        let kept = numbers
            .iter()
            .map(|&block| async move { Some(self.0.get(&key(block)).await.ok()??.value().clone()) });
        let mut blocks = join_all(kept).await;
        let missing = blocks.iter().positions(Option::is_none).collect_vec();
        let fetched =
            read_ranges(store, path, &missing.iter().map(|&at| span(numbers[at])).collect_vec()).await?;
        for (at, bytes) in missing.into_iter().zip(fetched) {
            // A part of a reply would keep all of it in memory.
            self.0.insert(key(numbers[at]), Bytes::copy_from_slice(&bytes));
            blocks[at] = Some(bytes);
        }
        let assembled = |range: &Range<u64>| {
            let parts = blocks_of(range).map(|block| {
                let (bytes, span) = (&blocks[numbers.partition_point(|&it| it < block)], span(block));
                let part = range.start.saturating_sub(span.start) as usize
                    ..(range.end.min(span.end) - span.start) as usize;
                bytes.as_ref().map(|it| it.slice(part)).unwrap_or_default()
            });
            parts.exactly_one().unwrap_or_else(|parts| parts.collect_vec().concat().into())
        };
        Ok(ranges.iter().map(assembled).collect())
    }
}
