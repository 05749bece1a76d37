//! The bytes of a file on their way to storage.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use datafusion::common::Result;
use object_store::ObjectStore;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use tokio::io::AsyncWrite;

const PARTS_AT_ONCE: usize = 2;
/// The least that S3 takes.
const PART_BYTES: usize = 5 << 20;

/// If it is dropped before its end, the store is told to forget its parts, which it would else keep and bill for.
pub(super) struct Upload {
    writer: BufWriter,
    store: Arc<dyn ObjectStore>,
    is_ending: bool,
}

impl Upload {
    pub(super) fn new(store: Arc<dyn ObjectStore>, key: Path) -> Self {
        let writer =
            BufWriter::with_capacity(store.clone(), key, PART_BYTES).with_max_concurrency(PARTS_AT_ONCE);
        Self { writer, store, is_ending: false }
    }

    /// A part at a time, or all of them would be under way at once.
    pub(super) async fn put(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            self.writer.put(bytes.split_to(bytes.len().min(PART_BYTES))).await?;
        }
        Ok(())
    }
}

impl AsyncWrite for Upload {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.is_ending = true;
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        // `abort` panics once the shutdown has begun.
        if !self.is_ending
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let mut writer =
                std::mem::replace(&mut self.writer, BufWriter::new(self.store.clone(), Path::default()));
            runtime.spawn(async move { writer.abort().await });
        }
    }
}
