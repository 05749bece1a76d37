//! The coordinator: sessions, statements, writes, and the running of plans.
//!
//! A [`Session`] parses a statement, and gives it a `context`: a `resolver` for its names, and a `runner`
//! that hands its plans to `execution`. `statements` has what each kind of statement does, and `write` what
//! they share when they write files. `indexes` builds key indexes and keeps them up.

mod activity;
mod advice;
mod answer;
mod context;
mod coordinator;
mod execution;
mod indexes;
mod panics;
mod resolver;
mod runner;
mod session;
mod session_state;
mod settings;
mod statements;
mod users;
mod write;

pub use activity::{Activity, Monitor, Phase, Progress, Script};
pub use advice::{Advice, RecentUse};
pub use answer::Answer;
pub use coordinator::{Config, Coordinator};
pub use execution::{ScanSummary, Unopened};
pub use indexes::IndexStatus;
pub use session::{OptionError, Reach, Session, TableReport};
pub use settings::{Settings, TYPED_BY_HAND};
pub use statements::Ingest;
pub use users::{User, Users, hash_password};
pub use weir_catalog::DEFAULT_SCHEMA;
pub use weir_worker::Batches;
