//! Reads several ranges of a remote object.

use std::ops::Range;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{Error, OBJECT_STORE_COALESCE_DEFAULT, ObjectStore, ObjectStoreExt, coalesce_ranges};
use weir_error::ErrorClass;

/// As `ObjectStore::get_ranges`, which panics where an object ends between two ranges that it has joined.
pub async fn read_ranges(
    store: &dyn ObjectStore,
    path: &Path,
    ranges: &[Range<u64>],
) -> Result<Vec<Bytes>, Error> {
    let fetch = |range: Range<u64>| async move {
        let bytes = store.get_range(path, range.clone()).await?;
        if bytes.len() as u64 == range.end - range.start {
            return Ok(bytes);
        }
        let source = ErrorClass::Damaged.error(format!("{path} ends before byte {}", range.end));
        Err(Error::Generic { store: "storage", source: source.into() })
    };
    coalesce_ranges(ranges, fetch, OBJECT_STORE_COALESCE_DEFAULT).await
}
