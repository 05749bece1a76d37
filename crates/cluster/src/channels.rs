//! Shared gRPC channels to workers.

use std::time::Duration;

use async_trait::async_trait;
use datafusion_common::{Result, exec_datafusion_err};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use tokio::runtime::Handle;
use tonic::codegen::http::Request;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use url::Url;

use crate::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// A worker that answers no ping for this long counts as lost.
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
/// Far above a stream's window, so that streams which nobody reads yet cannot stall the others.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// One channel for each worker, which connects on first use and again after a failure.
#[derive(Clone, Debug)]
pub struct Channels {
    open: moka::sync::Cache<Url, Channel>,
    secret: Secret,
    tls: Option<ClientTlsConfig>,
    executor: Executor,
}

impl Default for Channels {
    fn default() -> Self {
        Self::new(Secret::default(), None, Handle::current())
    }
}

#[derive(Clone, Debug)]
struct Executor(Handle);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, work: F) {
        self.0.spawn(work);
    }
}

impl Channels {
    /// With `tls`, no worker is spoken to without it. `runtime` drives the connections. If it ran plans too, the
    /// answer to a ping could wait behind them until its worker counted as lost.
    pub fn new(secret: Secret, tls: Option<ClientTlsConfig>, runtime: Handle) -> Self {
        let open = moka::sync::Cache::builder().time_to_idle(Duration::from_mins(10)).build();
        Self { open, secret, tls, executor: Executor(runtime) }
    }

    pub fn to(&self, url: &Url) -> Result<BoxCloneSyncChannel> {
        let channel = self.open.try_get_with_by_ref(url, || self.connect(url));
        let channel = channel.map_err(|error| exec_datafusion_err!("worker {url}: {error}"))?;
        let secret = self.secret.clone();
        Ok(BoxCloneSyncChannel::new(channel.map_request(move |mut request: Request<_>| {
            secret.sign(request.headers_mut());
            request
        })))
    }

    fn connect(&self, url: &Url) -> Result<Channel, tower::BoxError> {
        let endpoint = Endpoint::from_shared(url.to_string())?;
        let endpoint = match (&self.tls, url.scheme() == "https") {
            (Some(tls), true) => endpoint.tls_config(tls.clone())?,
            (None, false) => endpoint,
            (None, true) => return Err("it uses TLS, so this process needs --tls-ca".into()),
            (Some(_), false) => return Err("it does not use TLS, which --tls-ca calls for".into()),
        };
        Ok(endpoint
            .executor(self.executor.clone())
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .connect_lazy())
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(self.to(url)?))
    }
}
