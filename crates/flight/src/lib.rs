//! Arrow Flight SQL.
//!
//! Preparing a statement runs nothing. `GetFlightInfo` runs a write, exactly once, and plans a
//! query. `DoGet` runs that query, or replays the write's result.

mod actions;
mod catalogs;
mod connection;
mod fields;
mod keys;
mod messages;
mod metadata;
mod put;
mod server;
mod service;
mod sessions;
mod tickets;

pub use actions::{CANCEL_ACTION, CHECK_ACTION, PROGRESS_ACTION};
pub use server::serve_flight;
