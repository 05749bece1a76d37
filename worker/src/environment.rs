//! What plan nodes run within, alike in every process: memory, storage, options and functions.

use std::sync::{Arc, OnceLock};

use datafusion::common::Result;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use object_store::ObjectStore;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use url::Url;
use weir_delta::Location;

use crate::pool::Share;
use crate::spill::{SpillFiles, remove_orphans};

const SPILL_FILES_AT_ONCE: usize = 8;

/// Parquet footers and remote data each have one part in so many of the memory.
pub(crate) const CACHE_PART: u64 = 32;
pub(crate) static FOOTER_CACHE_BYTES: OnceLock<u64> = OnceLock::new();

/// Shares `memory_bytes` between the caches and a pool.
pub fn runtime(memory_bytes: u64) -> Result<Arc<RuntimeEnv>> {
    let footers = *FOOTER_CACHE_BYTES.get_or_init(|| memory_bytes / CACHE_PART);
    let pool = Arc::new(Share::new(memory_bytes.saturating_sub(2 * footers) as usize));
    remove_orphans();
    let spill = DiskManagerBuilder::default().with_temp_file_factory(Arc::new(SpillFiles));
    RuntimeEnvBuilder::new()
        .with_memory_pool(pool)
        .with_disk_manager_builder(spill.with_max_spill_merge_fan_in(SPILL_FILES_AT_ONCE))
        .with_object_store_registry(Arc::new(Stores))
        .build_arc()
}

/// A registry with the pool's current values.
pub fn memory_metrics(runtime: &RuntimeEnv) -> Registry {
    let (mut registry, pool) = (Registry::with_prefix("weir"), &runtime.memory_pool);
    registry.register(
        "memory_used_bytes",
        "Memory that statements hold",
        ConstGauge::new(pool.reserved() as i64),
    );
    if let MemoryLimit::Finite(bytes) = pool.memory_limit() {
        registry.register(
            "memory_limit_bytes",
            "Memory that statements may hold",
            ConstGauge::new(bytes as i64),
        );
    }
    registry
}

/// Gives DataFusion's own file readers the stores that tables use.
#[derive(Debug)]
struct Stores;

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, _: &Url, _: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        Ok(Location::parse(url.as_str())?.store().clone())
    }
}

/// The options that bear on execution.
pub fn session_config(mut config: SessionConfig, zone: &str) -> SessionConfig {
    let execution = &mut config.options_mut().execution;
    execution.time_zone = Some(zone.into());
    execution.enable_ansi_mode = true;
    // The pool never refuses a merge, so nothing need be set aside for one.
    execution.sort_spill_reservation_bytes = 0;
    // Joining small batches before a sort asks for memory at a point where a refusal is fatal.
    execution.sort_in_place_threshold_bytes = 256 << 10;
    // A shuffle whose inputs have two spill files open can wait for ever (apache/datafusion#24883), so each batch
    // ends its file.
    config.set_usize("datafusion.execution.max_spill_file_size_bytes", 1)
}

/// One of `parts` of the memory that is due to an attempt just now.
pub(crate) fn part_of_memory(context: &TaskContext, parts: usize) -> usize {
    context.memory_pool().downcast_ref::<Share>().map_or(usize::MAX, |share| share.even_part() / parts.max(1))
}

pub fn with_functions(builder: SessionStateBuilder) -> SessionStateBuilder {
    builder
        .with_scalar_functions(weir_spark_functions::scalar_functions())
        .with_higher_order_functions(weir_spark_functions::higher_order_functions())
        .with_aggregate_functions(weir_spark_functions::aggregate_functions())
        .with_window_functions(weir_spark_functions::window_functions())
}
