//! Shared gRPC channels to workers.

use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use tonic::transport::{Channel, Endpoint};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// A worker that answers no ping for this long counts as lost.
const PING_TIMEOUT: Duration = Duration::from_secs(20);
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
/// Far above a stream's window, so that streams which nobody reads yet cannot stall the others.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// One channel for each worker, which connects on first use and again after a failure.
#[derive(Clone, Debug)]
pub struct Channels(moka::sync::Cache<Url, Channel>);

impl Default for Channels {
    fn default() -> Self {
        Self(moka::sync::Cache::builder().time_to_idle(Duration::from_mins(10)).build())
    }
}

impl Channels {
    pub fn to(&self, url: &Url) -> Result<Channel> {
        let connect = || {
            Endpoint::from_shared(url.to_string()).map(|endpoint| {
                endpoint
                    .connect_timeout(CONNECT_TIMEOUT)
                    .http2_keep_alive_interval(PING_INTERVAL)
                    .keep_alive_timeout(PING_TIMEOUT)
                    .initial_stream_window_size(STREAM_WINDOW_BYTES)
                    .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
                    .connect_lazy()
            })
        };
        self.0
            .try_get_with_by_ref(url, connect)
            .map_err(|error| exec_datafusion_err!("worker {url}: {error}"))
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(BoxCloneSyncChannel::new(self.to(url)?)))
    }
}
