//! What all the sessions of one process share.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use prometheus_client::registry::Registry;
use weir_cluster::{Channels, Etcd, Membership};
use weir_delta::Location;

use crate::activity::Activities;
use crate::catalog::{Access, Catalog};
use crate::users::User;
use crate::{Error, Session, Settings, Users};

const CACHED_ZONES: u64 = 64;

#[derive(Default)]
pub struct Config {
    /// A folder or a URL.
    pub warehouse: String,
    /// Where statements may reach beside the warehouse. `None` lets them reach anything.
    pub allowed_paths: Option<Vec<String>>,
    /// How to find the workers and reach them. Without any, this process does all the work.
    pub cluster: Option<(Etcd, Channels)>,
    /// Without any, everyone may do everything.
    pub users: Option<Users>,
    pub max_statements: Option<usize>,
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
    pub(crate) users: Option<Users>,
    pub(crate) activities: Arc<Activities>,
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
        let (etcd, channels) = config.cluster.unzip();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Arc::new(Self {
            access: Arc::new(Access::new(&warehouse, config.allowed_paths)?),
            catalog: Catalog::new(warehouse),
            cluster: etcd.map(Membership::watch),
            channels: channels.unwrap_or_default(),
            users: config.users,
            activities: Activities::new(config.max_statements.unwrap_or((2 * cores).max(16))),
            memory_bytes: config.memory_bytes,
            defaults: config.settings,
            runtime: weir_worker::runtime(config.memory_bytes)?,
            states: moka::sync::Cache::new(CACHED_ZONES),
        }))
    }

    /// A session that may do everything.
    pub fn session(self: &Arc<Self>) -> Arc<Session> {
        Session::new(self, User::anonymous())
    }

    /// The figures of this moment.
    pub fn metrics(&self) -> Registry {
        let mut registry = weir_worker::memory_metrics(&self.runtime);
        self.activities.register(&mut registry);
        registry
    }

    /// Who sent a request with this `authorization` header, unless that is nobody known.
    pub(crate) fn recognize(&self, authorization: Option<&str>) -> Option<User> {
        self.users.as_ref().map_or(Some(User::anonymous()), |users| users.recognize(authorization?))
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
