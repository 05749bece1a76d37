//! Runs a plan, and serves its scans and collectors while it does.

mod attempt;
mod deal;
mod distribute;
mod hub;
mod report;
mod run;
mod waits;

pub(crate) use deal::{Listing, work_bytes};
pub(crate) use report::{JoinKey, ScanReport, ScanSummary};
pub(crate) use run::Batches;
