//! Reads a file's pages as they are decoded, for row groups that are too large to fetch whole.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::file::DataFile;

/// What is fetched of a column at a time, unless a page is larger: from a disk, and at least from a store.
const LOCAL_BYTES: u64 = 8 << 10;
const REMOTE_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(super) struct Pages(Arc<Buffers>);

struct Buffers {
    file: DataFile,
    /// The place of each chunk and the number of its column, by place.
    chunks: Vec<(Range<u64>, usize)>,
    block_bytes: u64,
    /// For each column, the block that was last fetched and where it starts.
    blocks: Mutex<Vec<(u64, Bytes)>>,
}

impl Pages {
    /// Each column that is read buffers about `column_bytes`.
    pub(super) fn new(file: DataFile, footer: &ParquetMetaData, column_bytes: u64) -> Self {
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns().iter().zip(0..));
        let mut chunks: Vec<_> = chunks
            .map(|(chunk, column)| {
                let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
                (start..start.saturating_add(chunk.compressed_size() as u64), column)
            })
            .collect();
        chunks.sort_by_key(|(span, _)| span.start);
        let block_bytes = if file.is_local() { LOCAL_BYTES } else { column_bytes.max(REMOTE_BYTES) };
        let blocks =
            Mutex::new(vec![Default::default(); footer.file_metadata().schema_descr().num_columns()]);
        Self(Arc::new(Buffers { file, chunks, block_bytes, blocks }))
    }

    /// The bytes from `start` on that are at hand, which are `least` or more.
    fn at_hand(&self, start: u64, least: u64) -> Result<Bytes, ParquetError> {
        let Buffers { file, chunks, block_bytes, blocks } = &*self.0;
        let chunk = chunks[..chunks.partition_point(|(span, _)| span.start <= start)].last();
        let (span, column) =
            chunk.ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))?;
        let (at, block) = &mut blocks.lock()[*column];
        let end = start.saturating_add(least);
        if start < *at || end > *at + block.len() as u64 {
            let wanted = start..end.max(span.end.min(start.saturating_add(*block_bytes)).min(file.size()));
            let read = || futures::executor::block_on(file.read(std::slice::from_ref(&wanted)));
            let mut parts = if file.is_local() { read() } else { tokio::task::block_in_place(read) }?;
            let fetched = parts.pop().unwrap_or_default();
            // A block that is one page will not be asked for again.
            if fetched.len() as u64 == least {
                return Ok(fetched);
            }
            (*at, *block) = (start, fetched);
        }
        Ok(block.slice((start - *at) as usize..))
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.0.file.size()
    }
}

impl ChunkReader for Pages {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(Cursor(self.clone(), start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let mut bytes = self.at_hand(start, length as u64)?;
        bytes.truncate(length);
        Ok(bytes)
    }
}

pub(super) struct Cursor(Pages, u64);

impl Read for Cursor {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.0.at_hand(self.1, 1).map_err(io::Error::other)?.as_ref().read(into)?;
        self.1 += count as u64;
        Ok(count)
    }
}
