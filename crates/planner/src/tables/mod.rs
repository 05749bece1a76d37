//! The tables that a plan scans, and the choice of their files.

mod candidates;
mod delta;
mod lineage;
mod listing;
mod memory;
mod top_k;

pub use self::candidates::{Candidates, SelectedFile};
pub use self::delta::DeltaTable;
pub(crate) use self::delta::{MinScanPartitions, ScanMemory};
pub use self::lineage::with_lineage;
pub(crate) use self::listing::Scans;
pub use self::listing::{FileListing, scan_cost_bytes};
pub(crate) use self::memory::series_rows;
pub(crate) use self::memory::stored;
pub use self::memory::{in_memory, is_streamed, known_rows};
