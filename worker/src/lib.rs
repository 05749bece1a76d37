//! The plan nodes that Weir adds to DataFusion, and the service that runs them on a worker.
//!
//! The nodes run just as well inside a coordinator: all that they need from it comes through a
//! [`CoordinatorLink`].

mod batches;
mod best_rows;
mod cache;
mod codec;
mod collect;
mod credentials;
mod environment;
mod functions;
mod group;
mod integers;
mod join;
mod leftovers;
mod link;
mod own_folder;
mod pool;
mod scan;
mod scope;
mod service;
mod spill;
mod step;
mod step_input;
mod window;
mod wire;
mod write;

pub use batches::{Batches, Handover};
pub use best_rows::BestRows;
pub use cache::{CacheOptions, configure_cache, remove_cache};
pub use codec::Codec;
pub use collect::{Collect, KEY_BUDGET_BYTES};
pub use credentials::answer_credentials;
pub use environment::{memory_metrics, runtime, session_config, with_functions};
pub use functions::{contains_in_order, interruptible, pack, sendable_window, to_decimal, unpack};
pub use group::is_grouped_here;
pub use leftovers::{Leftovers, delete_files};
pub use link::CoordinatorLink;
pub use scan::{BIN, FILE, Probe, ROW, Scan, ScanExec, TopK};
pub use scope::Scope;
pub use service::{ATTEMPT_HEADER, BATCH_HEADER, WorkerService, ZONE_HEADER};
pub use spill::{BatchFile, limit_spill};
pub use step::{Step, StepExec, overflowed_join};
pub use window::{is_windowed_here, window_function};
pub use wire::{decode_failure, encode_failure};
pub use write::{Bin, Curve, Grouping, IndexJob, Write, WriteIndex, WriteOutput};
