//! The statements that are running or ran lately: their queue, their cancellation and their record.

mod guard;
mod metrics;
mod monitor;
mod record;
mod registry;
mod script;
mod turns;

pub(crate) use self::guard::StatementGuard;
pub use self::monitor::Monitor;
pub use self::record::{Activity, Phase, Progress};
pub(crate) use self::registry::Activities;
pub use self::script::Script;
