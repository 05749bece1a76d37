//! Which files of a table a segment covers.

use std::collections::HashMap;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use weir_delta::FileIndex;

use crate::folder::Id;
use crate::segment::{CoveredFile, file_of, first_blocks};

/// The position of each of a table's files.
pub struct Places(HashMap<Id, usize>);

impl Places {
    pub fn of(files: &FileIndex) -> Self {
        Self((0..files.len()).map(|file| (Self::id(files, file), file)).collect())
    }

    pub fn id(files: &FileIndex, file: usize) -> Id {
        CoveredFile::id_of(files.path(file), files.sizes()[file], files.modification_time(file))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.capacity() * 33
    }
}

pub struct Coverage {
    /// The segment's files, each with its position in the table if it is there.
    listed: Vec<(CoveredFile, Option<usize>)>,
    first_blocks: Vec<u64>,
    /// By position in the table.
    pub covered: BooleanBuffer,
}

impl Coverage {
    pub fn new(listed: Vec<CoveredFile>, files: &FileIndex, places: &Places) -> Self {
        let mut covered = BooleanBufferBuilder::new(files.len());
        covered.append_n(files.len(), false);
        let first_blocks = first_blocks(&listed);
        let listed = listed.into_iter().map(|file| {
            let has_all_rows = |&at: &usize| files.stored_rows(at).is_none_or(|rows| rows == file.rows);
            (file, places.0.get(&file.id).copied().filter(has_all_rows))
        });
        let listed: Vec<_> = listed.collect();
        for place in listed.iter().filter_map(|it| it.1) {
            covered.set_bit(place, true);
        }
        Self { listed, first_blocks, covered: covered.finish() }
    }

    /// The segment's files that are in the table, with their positions.
    pub fn live(&self) -> impl Iterator<Item = (&CoveredFile, usize)> {
        self.listed.iter().filter_map(|(file, place)| Some((file, (*place)?)))
    }

    /// The fraction of the segment's files that are not.
    pub fn dead(&self) -> f64 {
        1.0 - self.live().count() as f64 / self.listed.len().max(1) as f64
    }

    /// The position of the file that has the segment's `block`, and its number in that file.
    pub(crate) fn locate(&self, block: u64) -> Option<(usize, u32)> {
        let at = file_of(&self.first_blocks, block)?;
        Some((self.listed[at].1?, (block - self.first_blocks[at]) as u32))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.listed.len() * 56 + self.covered.len() / 8
    }
}
