//! What an index did for a scan, or why it did nothing.

use std::fmt;

use weir_delta::Layout;

use crate::forecast::Extent;
use crate::key::Key;
use crate::manifest::Index;

/// What came of one index in one scan.
#[derive(Clone, Debug)]
pub struct IndexUse {
    pub name: String,
    pub column: String,
    pub unused: Option<Unused>,
    /// Of the files that were left to the index: those that it covers, and those in which it found a key.
    pub(crate) extent: Extent,
    pub(crate) files_hit: u64,
    pub(crate) blocks_hit: u64,
    pub(crate) files_not_covered: u64,
    pub(crate) damaged_segments: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unused {
    SwitchedOff,
    /// The scan compares the column with no list of values.
    NoKeys,
    TooManyKeys,
    MostBlocks,
    NotCovered,
}

impl IndexUse {
    pub(crate) fn new(index: &Index, layout: &Layout, key: &Key, unused: Option<Unused>) -> Self {
        Self {
            name: index.name.clone(),
            column: layout.name_of(&key.path),
            unused,
            extent: Extent::default(),
            files_hit: 0,
            blocks_hit: 0,
            files_not_covered: 0,
            damaged_segments: 0,
        }
    }
}

impl fmt::Display for IndexUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, column, extent, files_hit, blocks_hit, .. } = self;
        write!(f, "index {name} on {column}: ")?;
        match self.unused {
            None => write!(
                f,
                "the keys lie in {files_hit} of {} files and {blocks_hit} of {} blocks",
                extent.files, extent.blocks
            ),
            Some(Unused::SwitchedOff) => write!(f, "not used, since weir.index.enabled is false"),
            Some(Unused::NoKeys) => {
                write!(f, "not used, since the scan has no list of values that the column itself must equal")
            }
            Some(Unused::TooManyKeys) => write!(f, "not used, since there are too many keys"),
            Some(Unused::MostBlocks) => write!(f, "not used, since the keys would hit most blocks"),
            Some(Unused::NotCovered) => write!(f, "not used"),
        }?;
        if self.damaged_segments > 0 {
            write!(f, "; missing or damaged segments: {}", self.damaged_segments)?;
        }
        if self.files_not_covered > 0 {
            write!(f, "; files not covered: {}", self.files_not_covered)?;
        }
        Ok(())
    }
}
