//! What all the sessions of one process share.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use weir_cluster::{Channels, Membership};
use weir_delta::Location;

use crate::catalog::{Access, Catalog};
use crate::{Error, Session, Settings};

const CACHED_ZONES: u64 = 64;

#[derive(Debug, Default)]
pub struct Config {
    /// A folder or a URL.
    pub warehouse: String,
    /// Where statements may reach beside the warehouse. `None` lets them reach anything.
    pub allowed_paths: Option<Vec<String>>,
    /// The endpoints of the etcd that lists the workers. Without any, this process does all the work.
    pub etcd: Vec<String>,
    pub memory_bytes: u64,
    /// The defaults of every session.
    pub settings: Settings,
}

pub struct Coordinator {
    pub(crate) catalog: Catalog,
    pub(crate) access: Arc<Access>,
    pub(crate) cluster: Option<Membership>,
    pub(crate) channels: Channels,
    pub(crate) memory_bytes: u64,
    pub(crate) defaults: Settings,
    runtime: Arc<RuntimeEnv>,
    states: moka::sync::Cache<String, Arc<SessionState>>,
}

impl Coordinator {
    /// Must be called within a multi-threaded Tokio runtime.
    pub fn new(config: Config) -> Result<Arc<Self>, Error> {
        let warehouse = Location::parse(&config.warehouse)?;
        if warehouse.local_path().is_some_and(|path| path.components().as_path().is_file()) {
            return Err(datafusion::common::plan_datafusion_err!(
                "the warehouse {warehouse} is a file, not a folder"
            )
            .into());
        }
        Ok(Arc::new(Self {
            access: Arc::new(Access::new(&warehouse, config.allowed_paths)?),
            catalog: Catalog::new(warehouse),
            cluster: (!config.etcd.is_empty()).then(|| Membership::watch(config.etcd)),
            channels: Channels::default(),
            memory_bytes: config.memory_bytes,
            defaults: config.settings,
            runtime: weir_worker::runtime(config.memory_bytes)?,
            states: moka::sync::Cache::new(CACHED_ZONES),
        }))
    }

    pub fn session(self: &Arc<Self>) -> Arc<Session> {
        Arc::new(Session::new(self.clone()))
    }

    /// A DataFusion session for a statement that starts now.
    pub(crate) fn state(&self, zone: &str) -> SessionState {
        let base = self
            .states
            .get_with_by_ref(zone, || Arc::new(crate::plan::base_state(self.runtime.clone(), zone)));
        let mut state = SessionState::clone(&base);
        state.mark_start_execution();
        state
    }
}
