//! Runs a plan, here or on the workers, and serves its scans and collectors while it does.

mod attempt;
mod distribute;
mod executor;
mod hub;
mod lookups;
mod relay;
mod report;
mod splits;
#[cfg(test)]
mod tests;
mod waits;

pub(crate) use self::executor::{Executor, Finish, Job, Observer};
pub(crate) use self::relay::PAUSE;
pub(crate) use self::report::{JoinKey, ScanReport, SoughtKey};
pub use self::report::{ScanSummary, Unopened};
pub(crate) use self::splits::PAGE_ROWS;
