//! Sorts keys into parts, in bounded memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use datafusion_common::{Result, exec_datafusion_err};

use crate::folder::{Folder, Id};
use crate::key::keys_of;
use crate::part::{Entry, Part};
use crate::segment::{BLOCK_ROWS, CoveredFile, Run};

/// What an entry takes while its part is made: in the buffer, and encoded.
const ENTRY_BYTES: usize = 24;
/// The entries of a part. The upper limit keeps its directory, which a cold look-up reads whole, at 48 KiB.
const PART_ENTRIES: (usize, usize) = (1 << 15, 1 << 21);

/// Is told the path of each object before it is created.
type Announce = Arc<dyn Fn(&str) -> Result<()> + Send + Sync>;

pub struct PartWriter {
    pub(crate) folder: Folder,
    announce: Announce,
    pub(crate) capacity: usize,
    entries: Vec<Entry>,
    parts: Vec<Part>,
}

impl PartWriter {
    pub fn new(folder: Folder, memory_bytes: usize, announce: Announce) -> Self {
        let capacity = (memory_bytes / ENTRY_BYTES).clamp(PART_ENTRIES.0, PART_ENTRIES.1);
        Self { folder, announce, capacity, entries: Vec::new(), parts: Vec::new() }
    }

    /// The most that it takes with `rows` more.
    pub fn bytes_with(&self, rows: usize) -> usize {
        self.entries.len().saturating_add(rows).max(self.entries.capacity()).min(self.capacity) * ENTRY_BYTES
    }

    /// There may be no more than a page of `entries`.
    pub(crate) async fn extend(&mut self, entries: impl Iterator<Item = Entry>) -> Result<()> {
        const MOST: usize = BLOCK_ROWS as usize;
        if self.entries.len() + MOST > self.capacity {
            self.flush().await?;
        }
        if self.entries.len() + MOST > self.entries.capacity() {
            self.entries.reserve_exact(self.entries.len().max(MOST).min(self.capacity - self.entries.len()));
        }
        self.entries.extend(entries);
        Ok(())
    }

    pub(crate) async fn flush(&mut self) -> Result<()> {
        self.entries.sort_unstable();
        self.entries.dedup();
        if let Some((part, bytes)) = Part::encode(Id::random(), &self.entries) {
            (self.announce)(&part.id.path())?;
            self.folder.put(part.id, bytes).await?;
            self.parts.push(part);
        }
        self.entries.clear();
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<Part>> {
        self.flush().await?;
        Ok(self.parts)
    }
}

/// Takes the values of one file after another, each from its first row to its last.
pub struct RunWriter {
    pub parts: PartWriter,
    files: Vec<CoveredFile>,
    /// Of the open file.
    first_block: u64,
    rows: u64,
}

impl RunWriter {
    pub fn new(parts: PartWriter) -> Self {
        Self { parts, files: Vec::new(), first_block: 0, rows: 0 }
    }

    /// The position in its file of the row that comes next.
    pub fn next_row(&self) -> u64 {
        self.rows
    }

    pub async fn push(&mut self, values: &ArrayRef) -> Result<()> {
        let (keys, nulls, mut start) = (keys_of(values)?, values.nulls(), 0);
        while start < keys.len() {
            let end = keys.len().min(start + (BLOCK_ROWS - self.rows % BLOCK_ROWS) as usize);
            let block = u32::try_from(self.first_block + self.rows / BLOCK_ROWS)
                .map_err(|_| exec_datafusion_err!("too many rows for one segment of an index"))?;
            let mut last = None;
            let is_new = |&row: &usize| {
                nulls.is_none_or(|it| it.is_valid(row)) && last.replace(keys[row]) != Some(keys[row])
            };
            self.parts.extend((start..end).filter(is_new).map(|row| Entry::new(keys[row], block))).await?;
            self.rows += (end - start) as u64;
            start = end;
        }
        Ok(())
    }

    /// The rows since the last call were those of the file `id`.
    pub fn end_file(&mut self, id: Id) {
        let file = CoveredFile { id, rows: std::mem::take(&mut self.rows) };
        self.first_block += file.blocks();
        self.files.push(file);
    }

    pub async fn finish(self) -> Result<Run> {
        Ok(Run { files: self.files, parts: self.parts.finish().await? })
    }
}
