//! What all the sessions of one process share.

use std::net::SocketAddr;
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnv;
use prometheus_client::registry::Registry;
use url::Url;
use weir_catalog::{Catalog, Catalogs};
use weir_cluster::{Channels, Etcd, Membership};
use weir_delta::Location;
use weir_error::Error;
use weir_planner::{Ambition, Planner, Rewrites};

use crate::activity::Activities;
use crate::execution::Executor;
use crate::settings::{Setting, Settings};
use crate::users::{User, Users};

const CACHED_ZONES: u64 = 64;

#[derive(Default)]
pub struct Config {
    /// A folder or a URL.
    pub warehouse: String,
    /// The name and the URL of each further catalog.
    pub catalogs: Vec<(String, String)>,
    /// Where statements may reach beside the warehouses. `None` lets them reach anything.
    pub allowed_paths: Option<Vec<String>>,
    /// How to find the workers and reach them. Without any, this process does all the work.
    pub cluster: Option<(Etcd, Channels)>,
    /// Without any, everyone may do everything.
    pub users: Option<Arc<Users>>,
    pub max_statements: Option<usize>,
    pub memory_bytes: u64,
    /// The defaults of every session.
    pub settings: Settings,
}

pub struct Coordinator {
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) executor: Arc<Executor>,
    pub(crate) activities: Arc<Activities>,
    pub(crate) defaults: Arc<Settings>,
    users: Option<Arc<Users>>,
    runtime: Arc<RuntimeEnv>,
    /// By time zone, and by which rewrites run.
    planners: moka::sync::Cache<(String, Rewrites), Planner>,
}

impl Coordinator {
    /// Must be called within a multi-threaded Tokio runtime.
    pub fn new(config: Config) -> Result<Arc<Self>, Error> {
        let catalogs = Arc::new(Catalogs::new(
            &config.warehouse,
            &config.catalogs,
            config.allowed_paths,
            config.memory_bytes / 8,
        )?);
        let (etcd, channels) = config.cluster.unzip();
        let (cluster, channels) = (etcd.map(Membership::watch), channels.unwrap_or_default());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Arc::new(Self {
            executor: Arc::new(Executor::new(
                cluster,
                channels,
                catalogs.lake().access().clone(),
                config.memory_bytes,
            )),
            catalogs,
            activities: Activities::new(config.max_statements.unwrap_or((2 * cores).max(16))),
            defaults: Arc::new(config.settings),
            users: config.users,
            runtime: weir_worker::runtime(config.memory_bytes)?,
            planners: moka::sync::Cache::new(CACHED_ZONES),
        }))
    }

    /// The name and the folder of each catalog that is a warehouse.
    pub fn warehouses(&self) -> impl Iterator<Item = (&str, &Location)> {
        self.catalogs.warehouses().iter().map(|it| (it.name(), it.root()))
    }

    /// Those that etcd listed last, or `None` if this process does all the work.
    pub fn workers(&self) -> Option<Vec<Url>> {
        self.executor.workers()
    }

    /// A registry with the current values.
    pub fn metrics(&self) -> Registry {
        let mut registry = weir_worker::memory_metrics(&self.runtime);
        self.activities.register(&mut registry);
        registry
    }

    /// Lets no statement begin, and completes when those that have begun are over.
    pub async fn drain(&self) {
        self.activities.close().await
    }

    /// Whether clients must say who they are.
    pub fn has_users(&self) -> bool {
        self.users.is_some()
    }

    /// Who sent a request with this `authorization` header, unless that is nobody known.
    pub async fn authenticate(&self, authorization: Option<&str>, peer: SocketAddr) -> Option<User> {
        let Some(users) = &self.users else { return Some(User::anonymous()) };
        users.authenticate(authorization?, peer).await
    }

    /// A bearer token for `user`.
    pub fn issue_token(&self, user: &User) -> String {
        self.users.as_ref().map_or("anonymous".into(), |users| users.issue_token(user))
    }

    /// For a statement that starts now.
    pub(crate) fn planner(&self, settings: &Settings) -> Planner {
        let zone = settings.text(Setting::TimeZone);
        // With one partition, DataFusion plans no exchange at which the workers could take over.
        let least = if self.executor.is_distributed() { 2 } else { 1 };
        let partitions = settings.optional(Setting::Partitions).map(|count| (count as usize).max(least));
        let rewrites = if settings.is_on(Setting::Optimizer) { Rewrites::All } else { Rewrites::Needed };
        self.planners
            .get_with((zone.into(), rewrites), || Planner::new(self.runtime.clone(), zone, rewrites))
            .for_statement(
                partitions,
                self.executor.capacity().cores,
                Ambition { large_rows: settings.amount(Setting::LargeRows) },
            )
    }
}
