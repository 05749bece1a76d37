//! Delta tables: their logs and snapshots, the file index and what can be skipped in it, and commits.
//!
//! From the bottom up:
//!
//! 1. Values and files: `zone`, [`text`], `units`, `lenient`, `types`, `storage`.
//! 2. The protocol as data: `properties`, `actions`, `features`, `schema`, `row_tracking`,
//!    `table_keys`, `partition`, `size`.
//! 3. One version of a table: `pruning`, `statistics`, `data_file`, `deletion_vector`, `index`, `snapshot`.
//! 4. Its history: `log`, and on top of that `transaction`, `history`, `change_feed`, `vacuum` and `rename`.

mod actions;
mod change_feed;
mod data_file;
mod deletion_vector;
mod features;
mod file_changes;
mod history;
mod index;
mod lenient;
mod log;
mod partition;
mod properties;
mod pruning;
mod rename;
mod row_tracking;
mod schema;
mod size;
mod snapshot;
mod statistics;
mod storage;
mod table_keys;
pub mod text;
mod transaction;
mod types;
mod units;
mod vacuum;
mod zone;

pub use actions::{
    Action, Add, ChangeFile, DeletionVector, DomainMetadata, Metadata, Protocol, Remove, SetTransaction,
    Strings, millis_ago,
};
pub use change_feed::{ChangeFeed, ChangedRows, FEED_COLUMNS, changes};
pub use data_file::{Footer, LegacyCalendar, calendar_keys, read_footer, with_preferred_types};
pub use deletion_vector::{read_deletion_vector, write_deletion_vectors};
pub use features::CATALOG_MANAGED;
pub use file_changes::FileKey;
pub use history::{Commit, history, version_at};
pub use index::{FileIndex, Totals};
pub use log::{SnapshotCache, is_delta_table, snapshot_at, transaction_versions, transactions};
pub use partition::{
    LocalTimes, NULL_FOLDER, format_partition_value, normalized_partition_values, partition_values,
    zoneless_columns,
};
pub use properties::{Properties, keys};
pub use pruning::{
    Bounds, Equality, KeyValue, LOCAL_DATE, MonotonicExpr, PruningPredicate, ZoneMaps, is_monotonic_cast,
    ranks,
};
pub use rename::{Rename, may_be_leftover};
pub use schema::{ColumnPath, Layout};
pub use size::{TargetSizes, adaptive_target};
pub use snapshot::Snapshot;
pub use statistics::file_statistics;
pub use storage::{
    Committer, CredentialSource, Credentials, Lease, Location, LogTail, Ownership, Proposal, Purpose, Secret,
    Store, read_ranges,
};
pub use table_keys::{ParentKey, TableKey};
pub use transaction::{CommitResult, Conflict, FileFilter, Transaction};
pub use types::{
    Column, ColumnMapping, GENERATION, Identity, LINEAGE, Length, MAX_CHAR_LENGTH, Nested, Tracked, Type,
    holds_variant, is_variant, lacking_type, merge_columns, variant_fields, variant_type, with_variants,
};
pub use units::{GIB, MIB, format_size, parse_size};
pub use vacuum::{delete_table, unreferenced_files};
pub use zone::{Zone, is_fixed_zone};
