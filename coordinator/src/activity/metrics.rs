//! What a coordinator has counted since it started.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

#[derive(Debug, Default)]
pub(crate) struct Metrics {
    pub(super) statements: Family<[(&'static str, &'static str); 1], Counter>,
    pub(crate) files_read: Counter,
    pub(crate) files_skipped: Counter,
    pub(crate) bytes_read: Counter,
    pub(crate) filter_wait_seconds: Counter<f64, AtomicU64>,
    pub(crate) conflicts: Counter,
    pub(crate) retries: Counter,
}

impl Metrics {
    pub(super) fn register(&self, registry: &mut Registry) {
        registry.register("statements", "Statements that have ended", self.statements.clone());
        registry.register("files_read", "Data files that scans opened", self.files_read.clone());
        registry.register("files_skipped", "Data files that scans did not open", self.files_skipped.clone());
        registry.register("bytes_read", "Bytes that scans read", self.bytes_read.clone());
        registry.register(
            "filter_wait_seconds",
            "Time that scans waited for filters",
            self.filter_wait_seconds.clone(),
        );
        registry.register("conflicts", "Commits that lost to another", self.conflicts.clone());
        registry.register("retries", "Plans that ran again after a fault", self.retries.clone());
    }
}
