//! The statements that are running or ran lately: their queue, their cancellation and their record.

mod metrics;
mod record;
mod watch;

pub(crate) use metrics::Metrics;
pub use record::Progress;
pub(crate) use record::{Activity, Phase};
pub(crate) use watch::Activities;
