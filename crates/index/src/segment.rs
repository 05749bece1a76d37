//! A segment: a list of data files, and parts that together have every key of each.

use bytes::{Buf, BufMut};
use datafusion_common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::folder::{Folder, Id, damaged};
use crate::part::Part;

/// A file's rows are cut into blocks of so many. A segment numbers them through, file after file.
pub const BLOCK_ROWS: u64 = 1024;
const FILE_BYTES: usize = 24;
/// How many of a part's pages are checked at a time.
const CHECKED_PAGES: usize = 128;
const CONCURRENT_CHECKS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoveredFile {
    pub id: Id,
    /// With those that are deleted.
    pub rows: u64,
}

impl CoveredFile {
    /// Of the file that the log describes so. A path alone could be used again.
    pub fn id_of(path: &str, size: u64, modification_time: i64) -> Id {
        let name = [&size.to_le_bytes()[..], &modification_time.to_le_bytes(), path.as_bytes()].concat();
        let [high, low] = [0, 1].map(|seed| u128::from(XxHash3_64::oneshot_with_seed(seed, &name)));
        Id(high << 64 | low)
    }

    pub(crate) fn blocks(&self) -> u64 {
        self.rows.div_ceil(BLOCK_ROWS)
    }
}

/// The number of each file's first block, and then the number of all blocks.
pub(crate) fn first_blocks(files: &[CoveredFile]) -> Vec<u64> {
    let mut starts = vec![0u64];
    for file in files {
        starts.push(starts[starts.len() - 1].saturating_add(file.blocks()));
    }
    starts
}

/// The place of the file that has `block`, given [`first_blocks`].
pub(crate) fn file_of(starts: &[u64], block: u64) -> Option<usize> {
    let next = starts.partition_point(|start| *start <= block);
    next.checked_sub(1).filter(|_| next < starts.len())
}

/// What one writer adds to a segment.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub files: Vec<CoveredFile>,
    pub parts: Vec<Part>,
}

impl Run {
    pub fn append(&mut self, more: Self) {
        let before: u64 = self.files.iter().map(CoveredFile::blocks).sum();
        self.files.extend(more.files);
        self.parts
            .extend(more.parts.into_iter().map(|it| Part { first_block: it.first_block + before, ..it }));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Segment {
    /// Names the list of files too.
    pub id: Id,
    /// See [`crate::Key::domain`].
    pub domain: String,
    /// In milliseconds since 1970.
    pub created: i64,
    /// A write lists its segment before it commits. Until its files are seen in the table, that may be yet to come.
    pub is_pending: bool,
    files: u32,
    /// Of the list.
    checksum: u32,
    /// Their keys may overlap.
    pub parts: Vec<Part>,
}

impl Segment {
    /// Stores the list of files, under the name `id`.
    pub async fn create(folder: &Folder, id: Id, domain: &str, Run { files, parts }: Run) -> Result<Self> {
        let mut list = Vec::with_capacity(files.len() * FILE_BYTES);
        for file in &files {
            list.put_u128_le(file.id.0);
            list.put_u64_le(file.rows);
        }
        let (checksum, created) = (crc32fast::hash(&list), chrono::Utc::now().timestamp_millis());
        folder.put(id, list).await?;
        Ok(Self {
            id,
            domain: domain.into(),
            created,
            is_pending: false,
            files: files.len() as u32,
            checksum,
            parts,
        })
    }

    pub fn with_parts(self, parts: Vec<Part>) -> Self {
        Self { parts, ..self }
    }

    pub async fn read_files(&self, folder: &Folder) -> Result<Vec<CoveredFile>> {
        let list = folder.read(self.id, &[(0..self.list_bytes(), self.checksum)]).await?.concat();
        let file =
            |mut record: &[u8]| CoveredFile { id: Id(record.get_u128_le()), rows: record.get_u64_le() };
        let files = list.chunks_exact(FILE_BYTES).map(file).collect_vec();
        let is_numbered = first_blocks(&files).last().is_some_and(|&blocks| blocks <= u32::MAX.into());
        if is_numbered { Ok(files) } else { Err(damaged(self.id)) }
    }

    /// Fails if a part is missing or damaged. Damage within a page shows only `with_pages`.
    pub async fn check_parts(&self, folder: &Folder, with_pages: bool) -> Result<()> {
        let check = async |part: &Part| {
            let directory = part.directory(folder).await?;
            for pages in directory.chunks(CHECKED_PAGES).filter(|_| with_pages) {
                part.read(folder, &pages.iter().collect_vec()).await?;
            }
            Ok(())
        };
        let checks = self.parts.iter().map(check).collect_vec();
        stream::iter(checks).buffer_unordered(CONCURRENT_CHECKS).try_collect().await
    }

    fn list_bytes(&self) -> u64 {
        u64::from(self.files) * FILE_BYTES as u64
    }

    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes).fold(self.list_bytes(), u64::saturating_add)
    }

    pub fn entries(&self) -> u64 {
        self.parts.iter().map(|part| part.entries).fold(0, u64::saturating_add)
    }

    pub fn objects(&self) -> impl Iterator<Item = Id> {
        self.parts.iter().map(|part| part.id).chain([self.id])
    }

    /// The most parts that a look-up of one key reads, and at least 1.
    pub fn depth(&self) -> usize {
        let edges = self.parts.iter().flat_map(|part| [(part.least, -1), (part.greatest, 1)]).sorted();
        let depths = edges.scan(0isize, |depth, (_, step)| {
            *depth -= step;
            Some(*depth)
        });
        depths.fold(1, isize::max) as usize
    }
}
