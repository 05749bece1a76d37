//! A stretch of a file's text, which moves on as it is used. It is unpacked and decoded on the way.

use std::io;
use std::sync::Arc;

use async_compression::tokio::bufread::{BzDecoder, GzipDecoder, ZstdDecoder};
use bytes::Bytes;
use datafusion_common::{DataFusionError, Result, internal_datafusion_err, plan_err};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore};
use serde::de::DeserializeOwned;
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::task::AbortOnDropHandle;
use url::Url;
use weir_delta::{Add, Location};
use weir_error::{Error, ErrorClass};

/// Reads grow from the first size to the second, so that a look at the top of a file costs little.
const BLOCK_BYTES: (u64, u64) = (128 << 10, 2 << 20);
const BLOCKS_AHEAD: usize = 2;
const UNPACKED_BYTES: usize = 1 << 20;
/// The tag of an `add` action that has the file's version, and what a worker needs to know of its pieces.
pub(crate) const TAG: &str = "weir.text";

#[derive(Clone)]
pub struct TextFile {
    pub(crate) url: Url,
    store: Arc<dyn ObjectStore>,
    path: Path,
    size: u64,
    /// Its pieces would not fit together if they came from two versions.
    version: Option<String>,
    plan: serde_json::Value,
    count_bytes: Arc<dyn Fn(u64) + Send + Sync>,
}

pub(crate) fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|it| ["gz", "gzip", "zst", "zstd", "bz2"].contains(&&*it.to_lowercase()))
}

impl TextFile {
    /// `count_bytes` hears of each read.
    pub fn new(
        table: &Location,
        add: &Add,
        count_bytes: impl Fn(u64) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (store, path) = table.file(&add.path)?;
        let tag = add.tags.as_ref().and_then(|tags| tags.get(TAG)?.as_deref()).unwrap_or_default();
        let (size, version, plan) =
            serde_json::from_str(tag).map_err(|error| internal_datafusion_err!("{error}"))?;
        Ok(Self {
            url: table.resolve(&add.path)?,
            store,
            path,
            size,
            version,
            plan,
            count_bytes: Arc::new(count_bytes),
        })
    }

    pub(crate) fn plan<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.plan).map_err(|error| internal_datafusion_err!("{error}"))
    }

    pub(crate) async fn bytes(&self, start: u64, length: u64) -> Result<Bytes> {
        let range = start..self.size.min(start + length);
        (self.count_bytes)(range.end - range.start);
        let options =
            GetOptions { range: Some(range.into()), if_match: self.version.clone(), ..GetOptions::default() };
        // In a task of its own, a request does not run out of time while the file's reader pauses.
        let (store, path) = (self.store.clone(), self.path.clone());
        let request = tokio::spawn(async move { store.get_opts(&path, options).await?.bytes().await });
        match AbortOnDropHandle::new(request).await.map_err(|error| internal_datafusion_err!("{error}"))? {
            Err(object_store::Error::Precondition { .. }) => {
                Err(ErrorClass::Conflict.error(format!("{} changed while it was read", self.url)))
            }
            reply => Ok(reply?),
        }
    }

    fn blocks(&self, start: u64) -> BoxStream<'static, Result<Bytes>> {
        let (file, size) = (self.clone(), self.size);
        let next = |&(start, length): &(u64, u64)| Some((start + length, BLOCK_BYTES.1.min(2 * length)));
        let blocks =
            std::iter::successors(Some((start, BLOCK_BYTES.0)), next).take_while(move |it| it.0 < size);
        let read = move |(start, length)| {
            let file = file.clone();
            async move { file.bytes(start, length).await }
        };
        stream::iter(blocks).map(read).buffered(BLOCKS_AHEAD).boxed()
    }

    fn unpacked(&self, start: u64) -> Result<BoxStream<'static, Result<Bytes>>> {
        let packed =
            || StreamReader::new(self.blocks(start).map_err(|error| io::Error::other(Error::from(error))));
        // Files that were joined end to end are one file.
        macro_rules! unpack {
            ($decoder:ident) => {{
                let mut decoder = $decoder::new(packed());
                decoder.multiple_members(true);
                ReaderStream::with_capacity(decoder, UNPACKED_BYTES).boxed()
            }};
        }
        let bytes = match &*self.path.extension().unwrap_or_default().to_lowercase() {
            _ if self.size == 0 => return Ok(stream::empty().boxed()),
            "gz" | "gzip" => unpack!(GzipDecoder),
            "zst" | "zstd" => unpack!(ZstdDecoder),
            "bz2" => unpack!(BzDecoder),
            "zip" | "xlsx" | "xls" | "xz" | "lz4" | "snappy" | "deflate" | "7z" => {
                return plan_err!(
                    "{} is compressed, but not by gzip, zstd or bzip2: unpack it, or save it as text",
                    self.url
                );
            }
            _ => return Ok(self.blocks(start)),
        };
        let url = self.url.clone();
        let explained = move |error: io::Error| match error.downcast::<Error>() {
            Ok(own) => DataFusionError::from(own),
            Err(error) => ErrorClass::Invalid.error(format!("{url} cannot be unpacked: {error}")),
        };
        Ok(bytes.map_err(explained).boxed())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Supply {
    Open,
    Ended,
    /// What follows is not in the encoding.
    Garbled,
}

pub(super) struct Window {
    blocks: BoxStream<'static, Result<Bytes>>,
    decoder: Decoder,
    text: String,
    used: usize,
    /// Where `text` starts in the file, if that is plain UTF-8.
    offset: u64,
    pub(super) supply: Supply,
}

impl Window {
    /// At the start of a file, a byte-order mark overrides `encoding`.
    pub(super) fn open(file: &TextFile, start: u64, encoding: &'static Encoding) -> Result<Self> {
        let decoder =
            if start == 0 { encoding.new_decoder() } else { encoding.new_decoder_without_bom_handling() };
        Ok(Self {
            blocks: file.unpacked(start)?,
            decoder,
            text: String::new(),
            used: 0,
            offset: start,
            supply: Supply::Open,
        })
    }

    pub(super) fn rest(&self) -> &str {
        &self.text[self.used..]
    }

    pub(super) fn advance(&mut self, bytes: usize) {
        self.used += bytes;
    }

    pub(super) fn position(&self) -> u64 {
        self.offset + self.used as u64
    }

    pub(super) fn encoding(&self) -> &'static Encoding {
        self.decoder.encoding()
    }

    /// Reads on until the rest has so many bytes, or no more will come.
    pub(super) async fn fill(&mut self, wanted: usize) -> Result<()> {
        while self.supply == Supply::Open && self.rest().len() < wanted {
            self.text.drain(..self.used);
            self.offset += std::mem::take(&mut self.used) as u64;
            let block = self.blocks.try_next().await?;
            let bytes = block.as_deref().unwrap_or_default();
            if self.offset == 0
                && self.text.is_empty()
                && let Some((_, mark)) = Encoding::for_bom(bytes).filter(|it| it.0 == UTF_8)
            {
                self.offset = mark as u64;
            }
            self.text
                .reserve(self.decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
            self.supply = match self
                .decoder
                .decode_to_string_without_replacement(bytes, &mut self.text, block.is_none())
                .0
            {
                DecoderResult::InputEmpty if block.is_some() => Supply::Open,
                DecoderResult::InputEmpty => Supply::Ended,
                _ => Supply::Garbled,
            };
            // Unpacking never waits, and could not be cancelled otherwise.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
