//! How much of a table each of its indexes covers.

use arrow::buffer::BooleanBuffer;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use weir_delta::Snapshot;
use weir_error::ErrorClass;
use weir_index::{Coverage, Index, IndexCache, Indexes, Key, Places, Segment};

const CONCURRENT_CHECKS: usize = 8;
/// A segment of up to this size is read whole for its status.
const CHECKED_BYTES: u64 = 16 << 20;

pub struct IndexStatus {
    pub name: String,
    /// `None` if it has been dropped.
    pub column: Option<String>,
    pub files_covered: usize,
    pub files_not_covered: usize,
    pub bytes: u64,
    /// `None` if the column can be no key any more.
    pub(crate) key: Option<Key>,
    pub(crate) created: i64,
}

/// An index's segments, as storage has them now.
pub(super) struct Survey<'a> {
    pub(super) whole: Vec<(&'a Segment, Coverage)>,
    /// Those that are damaged, or are for a type that the column no longer has.
    pub(super) useless: Vec<&'a Segment>,
}

impl<'a> Survey<'a> {
    /// Reads every page of the segments of up to `checked_bytes`, and only the directories of larger ones.
    pub(super) async fn of(
        indexes: &Indexes,
        index: &'a Index,
        table: &Snapshot,
        checked_bytes: u64,
    ) -> Result<Self> {
        let (key, places, folder) = (&index.key(&table.layout), &Places::of(&table.files), &indexes.folder);
        let check = |segment: &'a Segment| async move {
            if key.as_ref().is_none_or(|key| key.domain != segment.domain) {
                return Ok(Err(segment));
            }
            let parts = segment.check_parts(folder, segment.bytes() <= checked_bytes);
            match futures::try_join!(segment.read_files(folder), parts) {
                Ok((files, ())) => Ok(Ok((segment, Coverage::new(files, &table.files, places)))),
                Err(error) if ErrorClass::of(&error) == ErrorClass::Damaged => Ok(Err(segment)),
                Err(error) => Err(error),
            }
        };
        let checks = stream::iter(index.segments.iter().map(check).collect_vec()).buffered(CONCURRENT_CHECKS);
        let (whole, useless) = checks.try_collect::<Vec<_>>().await?.into_iter().partition_result();
        Ok(Self { whole, useless })
    }

    /// The files with rows that no segment covers.
    pub(super) fn not_covered(&self, table: &Snapshot) -> Vec<usize> {
        let all = BooleanBuffer::new_set(table.files.len());
        let left = self.whole.iter().fold(all, |left, (_, coverage)| &left & &!&coverage.covered);
        left.set_indices().filter(|&file| table.files.stored_rows(file) != Some(0)).collect()
    }
}

pub(crate) async fn statuses(cache: &IndexCache, table: &Snapshot) -> Result<Vec<IndexStatus>> {
    let (indexes, mut statuses) = (cache.newest(table).await?, Vec::new());
    for index in &indexes.manifest.indexes {
        let files_not_covered =
            Survey::of(&indexes, index, table, CHECKED_BYTES).await?.not_covered(table).len();
        statuses.push(IndexStatus {
            name: index.name.clone(),
            column: index.column(&table.layout).map(|path| table.layout.name_of(&path)),
            files_covered: table.files.len() - files_not_covered,
            files_not_covered,
            bytes: index.bytes(),
            key: index.key(&table.layout),
            created: index.created,
        });
    }
    Ok(statuses)
}
