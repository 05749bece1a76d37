//! Delta tables: snapshots, the file index and what can be skipped in it, commits, and file sizes.

mod actions;
mod commit;
mod conflict;
mod deletion_vector;
mod features;
mod history;
mod index;
mod kernel;
mod location;
mod log;
mod properties;
mod schema;
mod size;
mod skipping;
mod snapshot;
mod statistics;
mod vacuum;

pub use actions::{Action, Add, ChangeFile, DeletionVector, Domain, Metadata, Protocol, Remove};
pub use commit::{Outcome, Transaction};
pub use conflict::Conflict;
pub use deletion_vector::{read_deletion_vector, write_deletion_vectors};
pub use history::{Commit, history, version_at};
pub use index::{FileIndex, partition_values};
pub use location::Location;
pub use log::Logs;
pub use properties::{Properties, keys};
pub use schema::{Column, ColumnPath, Layout, Mapping, Nested, Type};
pub use size::{GIB, MIB, Sizes, adaptive_target, format_size, parse_size};
pub use skipping::{Bounds, Ranges, Term, Test, keeps_order};
pub use snapshot::Snapshot;
pub use statistics::file_statistics;
pub use vacuum::{delete_files, unreferenced_files};
