//! The plan nodes that Weir adds to DataFusion, and the service that runs them on a worker.
//!
//! The nodes run just as well inside a coordinator: all that they need from it comes through a [`Link`].

mod codec;
mod collect;
mod environment;
pub mod functions;
mod link;
mod pool;
mod scan;
mod service;
mod step;
mod write;

pub use codec::Codec;
pub use collect::{Collect, KEY_BUDGET_BYTES};
pub use environment::{memory_metrics, runtime, session_config};
pub use link::Link;
pub use scan::{BIN, FILE, Probe, ROW, Scan, ScanExec, Top};
pub use service::{ATTEMPT_HEADER, WorkerService, ZONE_HEADER};
pub use step::{Step, StepExec};
pub use write::{Bin, Curve, Grouping, Write, Written};

type Expr = std::sync::Arc<dyn datafusion::physical_expr::PhysicalExpr>;
