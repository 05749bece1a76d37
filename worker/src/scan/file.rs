//! Opens a Parquet file, with its footer from a cache.

use std::ops::Range;
use std::os::unix::fs::FileExt;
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
use weir_delta::{Add, Location, with_preferred_types};
use weir_proto::split::Rows;

use crate::CoordinatorLink;
use crate::environment::FOOTER_CACHE_BYTES;

/// The end of a file that is fetched in the hope that it holds the footer and the page index.
const TAIL_BYTES: usize = 64 << 10;

/// By URL, size and time, since a file that a table refers to never changes.
static FOOTERS: LazyLock<moka::sync::Cache<(String, u64, i64), ArrowReaderMetadata>> = LazyLock::new(|| {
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
    Remote(Arc<dyn ObjectStore>, Path),
}

impl DataFile {
    /// A statement that selects `rows` by position is changing the file, whose footer may then be
    /// of no more use.
    pub(super) async fn open(
        table: &Location,
        add: &Add,
        rows: Option<&Rows>,
        link: Arc<CoordinatorLink>,
        scan: u32,
    ) -> Result<(Self, ArrowReaderMetadata)> {
        let url = table.resolve(&add.path)?;
        let (source, size) = match url.to_file_path() {
            Ok(path) if url.scheme() == "file" => {
                let file = std::fs::File::open(path)?;
                let size = file.metadata()?.len();
                (Source::Local(file.into()), size)
            }
            _ => (table.file(&add.path).map(|(store, path)| Source::Remote(store, path))?, add.size),
        };
        let mut file = Self { source, size, link, scan };
        let key = (url.into(), size, add.modification_time);
        let is_replaced = matches!(rows, Some(Rows::Except(_)));
        if let Some(footer) = if is_replaced { FOOTERS.remove(&key) } else { FOOTERS.get(&key) } {
            return Ok((file, footer));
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

    pub(super) fn is_local(&self) -> bool {
        matches!(self.source, Source::Local(_))
    }

    pub(super) async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, ParquetError> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(ParquetError::EOF("the footer points past the end of the file".into()));
        }
        self.link.count(self.scan, |counts| {
            counts.bytes += ranges.iter().map(|it| it.end - it.start).sum::<u64>()
        });
        match &self.source {
            // In a task of its own, a request does not run out of time while the scan's reader pauses.
            Source::Remote(store, path) => {
                let (store, path, ranges) = (store.clone(), path.clone(), ranges.to_vec());
                let request = SpawnedTask::spawn(async move { store.get_ranges(&path, &ranges).await });
                Ok(request.await.map_err(|error| ParquetError::External(error.into()))??)
            }
            Source::Local(file) => {
                let read = |range: &Range<u64>| {
                    let mut bytes = vec![0; (range.end - range.start) as usize];
                    file.read_exact_at(&mut bytes, range.start)?;
                    Ok(bytes.into())
                };
                ranges.iter().map(read).collect()
            }
        }
    }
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
