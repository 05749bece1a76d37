//! Key indexes: sorted maps from a column's values to the blocks of rows that hold them.
//!
//! An index is advisory. One rule keeps it sound: a block is skipped only if a segment covers its very file, and
//! has none of the keys for it. Whatever is missing, damaged or unknown is read.
//!
//! From the bottom up:
//!
//! 1. What is stored: `folder`, `key`, `part`, `segment`, `manifest`.
//! 2. Writing it: `build`, `merge`, and `tiers`, which says what to merge.
//! 3. Reading it: `selection`, `coverage`, `cache`, `forecast`, `usage`, and on top `lookup`.

mod build;
mod cache;
mod coverage;
mod folder;
mod forecast;
mod key;
mod lookup;
mod manifest;
mod merge;
mod part;
mod segment;
mod selection;
mod tiers;
mod usage;

pub use build::{PartWriter, RunWriter};
pub use cache::{IndexCache, Indexes};
pub use coverage::{Coverage, Places};
pub use folder::{Folder, Id};
pub use key::Key;
pub use lookup::{Effort, Lookup};
pub use manifest::{Index, Manifest};
pub use merge::Merge;
pub use part::Part;
pub use segment::{BLOCK_ROWS, CoveredFile, Run, Segment};
pub use selection::Selection;
pub use tiers::{MAX_SEGMENT_ENTRIES, Occasion, Standing, groups_to_merge};
pub use usage::{IndexUse, Unused};
