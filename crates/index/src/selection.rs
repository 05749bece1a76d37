//! The files, and the blocks within them, that may hold a wanted row.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use roaring::RoaringBitmap;

use crate::segment::BLOCK_ROWS;

/// By the position of their file.
pub(crate) type Blocks = BTreeMap<usize, RoaringBitmap>;

#[derive(Clone, Debug)]
pub struct Selection {
    /// The files in which any row may be wanted.
    whole: BooleanBuffer,
    /// Some blocks of each of some other files.
    partial: Blocks,
}

impl Selection {
    pub(crate) fn new(whole: BooleanBuffer, mut partial: Blocks) -> Self {
        partial.retain(|&file, blocks| !whole.value(file) && !blocks.is_empty());
        Self { whole, partial }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        let mut partial = BTreeMap::new();
        for (own, other) in [(&self, &other), (&other, &self)] {
            for (&file, blocks) in &own.partial {
                let shared = other.partial.get(&file).map(|theirs| blocks & theirs);
                partial.extend(
                    shared.or_else(|| other.whole.value(file).then(|| blocks.clone())).map(|it| (file, it)),
                );
            }
        }
        Self::new(&self.whole & &other.whole, partial)
    }

    pub(crate) fn or(mut self, other: Self) -> Self {
        for (file, blocks) in other.partial {
            *self.partial.entry(file).or_default() |= blocks;
        }
        Self::new(&self.whole | &other.whole, self.partial)
    }

    /// Those with any block.
    pub fn files(&self) -> BooleanBuffer {
        let mut files = BooleanBufferBuilder::new(self.whole.len());
        files.append_buffer(&self.whole);
        for &file in self.partial.keys() {
            files.set_bit(file, true);
        }
        files.finish()
    }

    /// The positions of the rows to read in one of [`Self::files`], unless that is all of them.
    pub fn rows(&self, file: usize) -> Option<Vec<Range<u64>>> {
        let rows = self
            .partial
            .get(&file)?
            .iter()
            .map(|it| u64::from(it) * BLOCK_ROWS)
            .map(|it| it..it + BLOCK_ROWS);
        Some(rows.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) }).collect())
    }
}

impl From<BooleanBuffer> for Selection {
    fn from(whole: BooleanBuffer) -> Self {
        Self { whole, partial: BTreeMap::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of one file with three blocks. The bits of `blocks` say which are wanted, and 8 stands for the whole file.
    fn selection(blocks: u32) -> Selection {
        Selection::new(
            vec![blocks == 8].into(),
            [(0, (0..3).filter(|it| blocks >> it & 1 == 1).collect())].into(),
        )
    }

    fn has(selection: &Selection, block: u64) -> bool {
        let has_row = |rows: Vec<Range<u64>>| rows.iter().any(|it| it.contains(&(block * BLOCK_ROWS)));
        selection.files().value(0) && selection.rows(0).is_none_or(has_row)
    }

    #[test]
    fn selections_combine_as_sets_of_blocks() {
        for (a, b, block) in itertools::iproduct!(0..9, 0..9, 0..3) {
            let (a, b) = (selection(a), selection(b));
            assert_eq!(has(&a.clone().and(b.clone()), block), has(&a, block) && has(&b, block));
            assert_eq!(has(&a.clone().or(b.clone()), block), has(&a, block) || has(&b, block));
        }
    }
}
