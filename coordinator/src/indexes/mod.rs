//! Builds a table's key indexes on the workers, and keeps them up as the table changes.

mod commits;
mod jobs;
mod status;
mod upkeep;

pub(crate) use self::commits::{ReadSet, cover_new_files};
pub(crate) use self::jobs::Builder;
pub use self::status::IndexStatus;
pub(crate) use self::status::statuses;
pub(crate) use self::upkeep::{keep_up, vacuum};
