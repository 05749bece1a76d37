//! The files that a scan may have to read.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use datafusion::common::Result;
use weir_proto::file_part;

/// One file of a scan.
#[derive(Clone, Debug)]
pub(crate) struct Pick {
    pub(crate) file: usize,
    pub(crate) bin: u64,
    pub(crate) rows: Option<file_part::Rows>,
}

impl Pick {
    pub(crate) fn encode(rows: &roaring::RoaringTreemap) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        rows.serialize_into(&mut bytes)?;
        Ok(bytes)
    }
}

impl From<usize> for Pick {
    fn from(file: usize) -> Self {
        Self { file, bin: 0, rows: None }
    }
}

/// Mostly one bit for each file of a snapshot, so that files which a filter will skip cost next to nothing.
#[derive(Debug)]
pub(crate) struct Candidates {
    pub(crate) members: BooleanBuffer,
    /// The members, unless they are to be read whole and in the snapshot's order.
    picks: Option<Vec<Pick>>,
}

impl Candidates {
    pub(super) fn whole(members: BooleanBuffer) -> Self {
        Self { members, picks: None }
    }

    /// `picks`, of a snapshot with so many `files`.
    pub(super) fn picked(picks: Vec<Pick>, files: usize) -> Self {
        let mut members = BooleanBufferBuilder::new(files);
        members.append_n(files, false);
        picks.iter().for_each(|pick| members.set_bit(pick.file, true));
        Self { members: members.finish(), picks: Some(picks) }
    }

    pub(crate) fn count(&self) -> usize {
        self.members.count_set_bits()
    }

    pub(crate) fn count_among(&self, files: &BooleanBuffer) -> usize {
        (&self.members & files).count_set_bits()
    }

    /// Those that are among `files`, in order.
    pub(crate) fn among(&self, files: &BooleanBuffer) -> Vec<Pick> {
        match &self.picks {
            Some(picks) => picks.iter().filter(|pick| files.value(pick.file)).cloned().collect(),
            None => (&self.members & files).set_indices().map(Pick::from).collect(),
        }
    }
}
