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

/// A name for a new index: `stem`, with a number after it if it is taken.
pub(crate) fn free_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = [stem.into()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
    names.find(|name: &String| !is_taken(name)).unwrap_or_default()
}
