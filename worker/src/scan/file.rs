//! Opens a Parquet file, with its footer from a cache.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::ObjectStore;
use object_store::path::Path;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};
use weir_delta::{Add, read_ranges, with_preferred_types};
use weir_proto::split::Rows;

use super::task::ScanTask;
use crate::CoordinatorLink;
use crate::cache::Cache;
use crate::environment::FOOTER_CACHE_BYTES;

/// The end of a file that is fetched in the hope that it holds the footer and the page index.
const TAIL_BYTES: usize = 64 << 10;
/// A remote file up to this size arrives whole in less time than a second request would take.
const SMALL_BYTES: u64 = 1 << 20;

/// By table, URL, size and time, since a file that a table refers to never changes.
static FOOTERS: LazyLock<moka::sync::Cache<String, ArrowReaderMetadata>> = LazyLock::new(|| {
    let bytes =
        |_: &_, footer: &ArrowReaderMetadata| footer.metadata().memory_size().try_into().unwrap_or(u32::MAX);
    moka::sync::Cache::builder()
        .max_capacity(FOOTER_CACHE_BYTES.get().copied().unwrap_or(0))
        .weigher(bytes)
        .build()
});

#[derive(Clone)]
pub(super) struct DataFile {
    source: Source,
    size: u64,
    link: Arc<CoordinatorLink>,
    scan: u32,
}

#[derive(Clone)]
enum Source {
    /// Read in place: handing each read to another thread costs more than a cached read does.
    Local(Arc<std::fs::File>),
    Remote(Arc<Remote>),
    /// A small remote file, which was fetched with its footer.
    Fetched(Bytes),
}

struct Remote {
    store: Arc<dyn ObjectStore>,
    path: Path,
    /// With the file's name there.
    cache: Option<(&'static Cache, String)>,
}

impl DataFile {
    /// A statement that selects `rows` by position is changing the file, whose footer may then be
    /// of no more use.
    pub(super) async fn open(
        task: &ScanTask,
        add: &Add,
        rows: Option<&Rows>,
    ) -> Result<(Self, ArrowReaderMetadata)> {
        let (table, scan) = (&task.location, &task.plan.scan);
        let url = table.resolve(&add.path)?;
        // What one lease has read must not be served to a statement without it.
        let lease = table.lease().map_or("", |lease| lease.id());
        let name = |size| format!("{lease} {:?} {url} {size} {}", scan.table_id, add.modification_time);
        let (source, size) = match url.to_file_path() {
            Ok(path) if url.scheme() == "file" => {
                let file = std::fs::File::open(path)?;
                let size = file.metadata()?.len();
                (Source::Local(file.into()), size)
            }
            _ => {
                // A file that no log lists may be replaced by one of its size within the second.
                let cache = if scan.table_id.is_none() { None } else { Cache::get().await };
                let (store, path) = table.file(&add.path)?;
                (
                    Source::Remote(
                        Remote { store, path, cache: cache.map(|it| (it, name(add.size))) }.into(),
                    ),
                    add.size,
                )
            }
        };
        let (mut file, key) = (Self { source, size, link: task.link.clone(), scan: scan.id }, name(size));
        let is_replaced = matches!(rows, Some(Rows::Except(_)));
        if let Some(footer) = if is_replaced { FOOTERS.remove(&key) } else { FOOTERS.get(&key) } {
            return Ok((file, footer));
        }
        if !file.is_local() && size <= SMALL_BYTES.min(task.partition_bytes as u64 / 16) {
            file.source = Source::Fetched(file.get_bytes(0..size).await?);
        }
        let footer = with_preferred_types(file.get_metadata(None).await?, true)?;
        if rows.is_none() {
            FOOTERS.insert(key, footer.clone());
        }
        Ok((file, footer))
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// Whether reads never wait for the network.
    pub(super) fn is_local(&self) -> bool {
        !matches!(self.source, Source::Remote(_))
    }

    pub(super) async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, ParquetError> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(ParquetError::EOF("the footer points past the end of the file".into()));
        }
        if !matches!(self.source, Source::Fetched(_)) {
            let bytes: u64 = ranges.iter().map(|it| it.end - it.start).sum();
            self.link.count(self.scan, |counts| counts.bytes += bytes);
        }
        match &self.source {
            // In a task of its own, a request does not run out of time while the scan's reader pauses.
            Source::Remote(remote) => {
                let (remote, size, ranges) = (remote.clone(), self.size, ranges.to_vec());
                let request = SpawnedTask::spawn(async move {
                    match &remote.cache {
                        Some((cache, name)) => {
                            cache.read((&*remote.store, &remote.path), name, size, &ranges).await
                        }
                        None => read_ranges(&*remote.store, &remote.path, &ranges).await,
                    }
                });
                Ok(request.await.map_err(|error| ParquetError::External(error.into()))??)
            }
            Source::Fetched(all) => {
                Ok(ranges.iter().map(|it| all.slice(it.start as usize..it.end as usize)).collect())
            }
            Source::Local(file) => ranges.iter().map(|range| Ok(read_at(file, range)?)).collect(),
        }
    }
}

/// The standard library would have the buffer filled with zeros first.
fn read_at(file: &std::fs::File, range: &Range<u64>) -> std::io::Result<Bytes> {
    let length = (range.end - range.start) as usize;
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let at = range.start + bytes.len() as u64;
        if retry_on_intr(|| pread(file, spare_capacity(&mut bytes), at))? == 0 {
            return Err(std::io::ErrorKind::UnexpectedEof.into());
        }
    }
    bytes.truncate(length);
    Ok(bytes.into())
}

impl AsyncFileReader for DataFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        async move { Ok(self.read(&[range]).await?.pop().unwrap_or_default()) }.boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move { self.read(&ranges).await }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
        let size = self.size;
        async move { reader.with_prefetch_hint(Some(TAIL_BYTES)).load_and_finish(self, size).await.map(Arc::new) }.boxed()
    }
}
