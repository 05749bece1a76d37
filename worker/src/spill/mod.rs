//! What does not fit in memory waits in the temporary folder.

mod batches;
mod files;

pub use self::batches::BatchFile;
pub(crate) use self::batches::{compacted, used_bytes};
pub use self::files::limit_spill;
pub(crate) use self::files::{SpillFiles, remove_orphans};
