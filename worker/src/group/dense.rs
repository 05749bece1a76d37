//! Numbers the groups of one integer key by its value, in pages that are made as keys fall into them.

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::integers::integers;

const PAGE_BITS: u32 = 8;
const PAGE: usize = 1 << PAGE_BITS;
/// The pages and their list may have this many slots however few groups there are, and this many more for each.
const FREE_SLOTS: usize = 1 << 21;
const SLOTS_PER_GROUP: usize = 16;

#[derive(Default)]
pub(super) struct DenseGroups {
    /// The number of the page that `pages` starts with.
    first_page: i64,
    /// Where each page starts in `slots`, or 0.
    pages: Vec<u32>,
    /// A group's number plus 1, or 0. The first page stays empty, and stands for those that are not made.
    slots: Vec<u32>,
    keys: Vec<i64>,
    null_group: Option<usize>,
}

impl DenseGroups {
    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn bytes(&self) -> usize {
        (self.pages.capacity() + self.slots.capacity()) * size_of::<u32>()
            + self.keys.capacity() * size_of::<i64>()
    }

    /// Puts the group of each row in `groups`. Returns false if the keys lie too far apart: the groups up to there
    /// stay as they are numbered.
    pub(super) fn intern(&mut self, column: &dyn Array, groups: &mut Vec<usize>) -> Result<bool> {
        let (keys, nulls) = (integers(column)?, column.nulls().filter(|it| it.null_count() > 0));
        groups.clear();
        groups.resize(keys.len(), 0);
        self.slots.resize(self.slots.len().max(PAGE), 0);
        for (row, (group, &key)) in groups.iter_mut().zip(&*keys).enumerate() {
            let page = self.pages.get((key >> PAGE_BITS).wrapping_sub(self.first_page) as usize);
            let known = self.slots[page.map_or(0, |&it| it as usize) + key as usize % PAGE];
            *group = if nulls.is_some_and(|it| it.is_null(row)) {
                self.null_group()
            } else if known > 0 {
                known as usize - 1
            } else {
                let Some(page) =
                    page.copied().filter(|&it| it > 0).or_else(|| self.add_page(key >> PAGE_BITS))
                else {
                    return Ok(false);
                };
                self.keys.push(key);
                self.slots[page as usize + key as usize % PAGE] = self.keys.len() as u32;
                self.keys.len() - 1
            };
        }
        Ok(true)
    }

    fn null_group(&mut self) -> usize {
        *self.null_group.get_or_insert_with(|| {
            self.keys.push(0);
            self.keys.len() - 1
        })
    }

    #[cold]
    fn add_page(&mut self, page: i64) -> Option<u32> {
        if self.pages.is_empty() {
            self.first_page = page;
        }
        let (start, end) = (self.first_page, self.first_page + self.pages.len() as i64);
        // Twice the room that is needed in front, or descending keys would move the list for each page.
        let (first, end) = (if page < start { page - (end - page) } else { start }, end.max(page + 1));
        let slots = (end - first) as usize + self.slots.len() + PAGE;
        (slots <= (FREE_SLOTS + SLOTS_PER_GROUP * self.keys.len()).min(u32::MAX as usize)).then_some(())?;
        self.pages.splice(..0, std::iter::repeat_n(0, (start - first) as usize));
        self.pages.resize((end - first) as usize, 0);
        self.first_page = first;
        let at = self.slots.len() as u32;
        self.pages[(page - first) as usize] = at;
        self.slots.resize(self.slots.len() + PAGE, 0);
        Some(at)
    }

    /// The key of each group.
    pub(super) fn into_keys(self, kind: &DataType) -> Result<ArrayRef> {
        let count = self.keys.len();
        let nulls = self.null_group.map(|null| NullBuffer::from_iter((0..count).map(|group| group != null)));
        Ok(cast(&Int64Array::new(self.keys.into(), nulls), kind)?)
    }
}
