//! Workers hold a lease in etcd, and coordinators watch the leases.

use std::convert::Infallible;
use std::time::Duration;

use etcd_client::{Client, ConnectOptions, Error, GetOptions, PutOptions, WatchOptions};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

const LEASE: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// How long a statement waits for a first worker, since processes start in any order.
const FIRST_WORKER_WAIT: Duration = Duration::from_secs(3);

/// How to reach etcd, and whom to meet there.
#[derive(Clone, Debug)]
pub struct Etcd {
    pub endpoints: Vec<String>,
    pub tls: Option<etcd_client::TlsOptions>,
    /// It has no slash.
    pub cluster: String,
    /// Only processes of one build understand each other.
    pub build: &'static str,
}

impl Etcd {
    /// A worker's key goes on with its build, a slash and its URL. Its value is its [`Capacity`].
    fn prefix(&self) -> String {
        format!("/weir/clusters/{}/", self.cluster)
    }
}

/// What a process has to run plans with.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Capacity {
    pub memory_bytes: u64,
    pub cores: usize,
}

impl Capacity {
    pub fn of_this_process(memory_bytes: u64) -> Self {
        Self { memory_bytes, cores: std::thread::available_parallelism().map_or(1, usize::from) }
    }

    fn least(self, other: Self) -> Self {
        Self { memory_bytes: self.memory_bytes.min(other.memory_bytes), cores: self.cores.min(other.cores) }
    }
}

/// Keeps `worker` listed in etcd, through outages, until `stop` completes. Then removes it.
pub async fn hold_lease(etcd: &Etcd, worker: &Url, capacity: Capacity, stop: impl Future<Output = ()>) {
    let mut held = None;
    let hold = async {
        let mut last_fault = None;
        loop {
            let Err(error) = renew(etcd, worker, capacity, &mut held).await;
            report(etcd, &error, &mut last_fault);
            sleep(RETRY_DELAY).await;
        }
    };
    tokio::select! { () = stop => {}, () = hold => {} }
    if let Some((mut client, lease)) = held
        && !matches!(timeout(CALL_TIMEOUT, client.lease_revoke(lease)).await, Ok(Ok(_)))
    {
        tracing::warn!("etcd did not take this worker's leave; its lease will run out instead");
    }
}

async fn renew(
    etcd: &Etcd,
    worker: &Url,
    capacity: Capacity,
    held: &mut Option<(Client, i64)>,
) -> Result<Infallible, Error> {
    let mut client = connect(etcd).await?;
    let lease = client.lease_grant(LEASE.as_secs() as i64, None).await?.id();
    *held = Some((client.clone(), lease));
    let (key, value) =
        (format!("{}{}/{worker}", etcd.prefix(), etcd.build), serde_json::json!(capacity).to_string());
    client.put(key, value, Some(PutOptions::new().with_lease(lease))).await?;
    tracing::info!(%worker, build = etcd.build, "joined the cluster");
    let (mut keeper, mut replies) = client.lease_keep_alive(lease).await?;
    loop {
        sleep(LEASE / 4).await;
        keeper.keep_alive().await?;
        match timeout(LEASE, replies.message()).await.unwrap_or(Ok(None))? {
            Some(reply) if reply.ttl() > 0 => {}
            _ => return Err(Error::LeaseKeepAliveError("the lease ran out".into())),
        }
    }
}

/// The workers that etcd last listed. An outage of etcd leaves the list as it was.
#[derive(Debug)]
pub struct Membership {
    view: watch::Receiver<View>,
    _watcher: AbortOnDropHandle<()>,
}

#[derive(Debug, Default)]
struct View {
    workers: Vec<Url>,
    /// How many are of another build.
    others: usize,
    least: Option<Capacity>,
    fault: Option<String>,
}

impl Membership {
    pub fn watch(etcd: Etcd) -> Self {
        let unanswered = format!("etcd at {} has not answered", etcd.endpoints.join(","));
        let (sender, view) = watch::channel(View { fault: Some(unanswered), ..View::default() });
        let watcher = tokio::spawn(async move {
            loop {
                let Err(error) = follow(&etcd, &sender).await;
                sender.send_modify(|view| report(&etcd, &error, &mut view.fault));
                sleep(RETRY_DELAY).await;
            }
        });
        Self { view, _watcher: AbortOnDropHandle::new(watcher) }
    }

    pub fn known(&self) -> Vec<Url> {
        self.view.borrow().workers.clone()
    }

    /// What every worker has at least.
    pub fn capacity(&self) -> Option<Capacity> {
        self.view.borrow().least
    }

    /// Whether the cluster is in the middle of an upgrade.
    pub fn has_other_builds(&self) -> bool {
        self.view.borrow().others > 0
    }

    /// The workers of this build. There is at least one unless there are others, or else the error says why.
    pub async fn workers(&self) -> Result<Vec<Url>, String> {
        let mut view = self.view.clone();
        drop(timeout(FIRST_WORKER_WAIT, view.wait_for(|view| view.workers.len() + view.others > 0)).await);
        match &*view.borrow() {
            View { workers, others, .. } if workers.len() + others > 0 => Ok(workers.clone()),
            View { fault: Some(fault), .. } => Err(format!("no workers are known: {fault}")),
            _ => Err("the cluster has no workers: start one with `weir worker --etcd URL`".into()),
        }
    }
}

async fn follow(etcd: &Etcd, view: &watch::Sender<View>) -> Result<Infallible, Error> {
    let mut client = connect(etcd).await?;
    // The watch begins before the first listing, so no change falls between them.
    let mut changes = client.watch(etcd.prefix(), Some(WatchOptions::new().with_prefix())).await?;
    let own = format!("{}{}/", etcd.prefix(), etcd.build);
    let member = |entry: &etcd_client::KeyValue| -> Option<(Url, Capacity)> {
        Some((
            entry.key_str().ok()?.strip_prefix(&own)?.parse().ok()?,
            serde_json::from_slice(entry.value()).ok()?,
        ))
    };
    loop {
        let listing = client.get(etcd.prefix(), Some(GetOptions::new().with_prefix())).await?;
        let (workers, capacities): (Vec<_>, Vec<_>) = listing.kvs().iter().filter_map(member).unzip();
        let others = listing.kvs().len() - workers.len();
        tracing::info!(workers = workers.len(), of_other_builds = others, build = etcd.build, "membership");
        view.send_replace(View {
            workers,
            others,
            least: capacities.into_iter().reduce(Capacity::least),
            fault: None,
        });
        if changes.message().await?.is_none_or(|change| change.canceled()) {
            return Err(Error::WatchError("the watch ended".into()));
        }
    }
}

async fn connect(etcd: &Etcd) -> Result<Client, Error> {
    let options = ConnectOptions::new()
        .with_connect_timeout(CALL_TIMEOUT)
        .with_timeout(CALL_TIMEOUT)
        .with_keep_alive(LEASE, CALL_TIMEOUT);
    let options = etcd.tls.clone().into_iter().fold(options, ConnectOptions::with_tls);
    Client::connect(&etcd.endpoints, Some(options)).await
}

/// Logs a fault once, however often it repeats.
fn report(etcd: &Etcd, error: &Error, last: &mut Option<String>) {
    let cause = match error {
        Error::GRpcStatus(status) => status.message().to_owned(),
        other => other.to_string(),
    };
    let fault = format!("cannot reach etcd at {}: {cause}", etcd.endpoints.join(","));
    if last.as_ref() != Some(&fault) {
        tracing::error!("{fault}; still trying");
        *last = Some(fault);
    }
}
