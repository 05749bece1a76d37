//! Runs a plan, and serves its scans and collectors while it does.

mod attempt;
mod deal;
mod distribute;
mod hub;
mod run;

pub(crate) use deal::{Listing, work_bytes};
pub(crate) use hub::ScanReport;
pub(crate) use run::Batches;
