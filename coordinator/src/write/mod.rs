//! What the statements that write share: the target and its constraints, files of the right size,
//! and the commit.

mod assign;
mod clustering;
mod compaction;
mod constraints;
mod defaults;
mod difference;
mod evolve;
mod export;
mod files;
mod identity;
mod materialize;
mod portable;
mod replacement;
mod rewrite;
mod small_files;
mod target;

pub(crate) use self::assign::{
    assign, field_of, shield, storable_columns, store_values, with_storable_nulls, with_storable_uploads,
};
pub(crate) use self::clustering::clustered_bytes;
pub(crate) use self::compaction::{Compaction, CompactionSummary};
pub(crate) use self::constraints::{Constraint, constraint_using, constraints_of};
pub(crate) use self::defaults::{check_default, default_syntax, is_default};
pub(crate) use self::difference::{Difference, Fate};
pub(crate) use self::files::{Writer, rows_in};
pub(crate) use self::materialize::{Materialized, SCRATCH_NAME};
pub(crate) use self::portable::with_checked_generation;
pub(crate) use self::rewrite::{RowChanges, RowPositions, hide_rows};
pub(crate) use self::target::{Target, column_path, commit_now};
