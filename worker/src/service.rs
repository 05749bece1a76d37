//! A worker's two gRPC services: the one that runs tasks, and the exchange.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext};
use futures::stream::BoxStream;
use futures::{StreamExt, future};
use object_store::ObjectStore;
use parking_lot::Mutex;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use url::Url;
use weir_cluster::Channels;
use weir_delta::Location;
use weir_proto::exchange_server::{Exchange, ExchangeServer};
use weir_proto::{ToCoordinator, ToWorker};

use crate::{Codec, Link, functions};

/// Names the attempt that a task or an exchange stream belongs to.
pub const ATTEMPT_HEADER: &str = "weir-attempt";
/// The session's time zone.
pub const ZONE_HEADER: &str = "weir-zone";

/// A memory pool of `memory_bytes`, with spill files in the system's temporary folder.
pub fn runtime(memory_bytes: u64) -> Result<Arc<RuntimeEnv>> {
    let pool = Arc::new(GreedyMemoryPool::new(memory_bytes as usize));
    RuntimeEnvBuilder::new().with_memory_pool(pool).with_object_store_registry(Arc::new(Stores)).build_arc()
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

/// The options that bear on execution, which must be alike in every process.
pub fn session_config(mut config: SessionConfig, zone: &str) -> SessionConfig {
    let execution = &mut config.options_mut().execution;
    execution.time_zone = Some(zone.into());
    execution.enable_ansi_mode = true;
    config
}

#[derive(Clone, Debug, Default)]
pub struct WorkerService {
    links: Arc<Mutex<HashMap<String, Arc<Link>>>>,
    channels: Channels,
}

impl WorkerService {
    pub fn routes(&self, runtime: Arc<RuntimeEnv>) -> Routes {
        let service = self.clone();
        let tasks = Worker::from_session_builder(move |task| future::ready(service.session(task)));
        let exchange = ExchangeServer::new(self.clone()).max_decoding_message_size(usize::MAX);
        Routes::new(tasks.with_runtime_env(runtime).into_worker_server()).add_service(exchange)
    }

    /// Completes when no statement is running here.
    pub async fn drained(&self) {
        while !self.links.lock().is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn session(
        &self,
        WorkerQueryContext { mut builder, headers }: WorkerQueryContext,
    ) -> Result<SessionState> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let link = self.links.lock().get(header(ATTEMPT_HEADER)).cloned();
        let link = link.ok_or_else(|| exec_datafusion_err!("the coordinator has ended this statement"))?;
        let config = session_config(builder.config().take().unwrap_or_default(), header(ZONE_HEADER));
        let builder = SessionStateBuilder::new()
            .with_config(config.with_extension(link))
            .with_runtime_env(builder.runtime_env().take().unwrap_or_default());
        Ok(functions::install(builder)
            .with_distributed_user_codec(Codec)
            .with_distributed_channel_resolver(self.channels.clone())
            .build())
    }
}

/// Keeps an attempt's link findable for as long as its stream lives.
struct Attendance {
    service: WorkerService,
    attempt: String,
    link: Arc<Link>,
}

impl Drop for Attendance {
    fn drop(&mut self) {
        self.service.links.lock().remove(&self.attempt);
        self.link.close();
    }
}

#[tonic::async_trait]
impl Exchange for WorkerService {
    type AttendStream = BoxStream<'static, Result<ToCoordinator, Status>>;

    async fn attend(
        &self,
        request: Request<Streaming<ToWorker>>,
    ) -> Result<Response<Self::AttendStream>, Status> {
        let attempt = request.metadata().get(ATTEMPT_HEADER).and_then(|value| value.to_str().ok());
        let attempt =
            attempt.ok_or_else(|| Status::invalid_argument("the stream names no attempt"))?.to_owned();
        let (link, outbox) = Link::new();
        self.links.lock().insert(attempt.clone(), link.clone());
        let attendance = Attendance { service: self.clone(), attempt, link };

        let mut inbox = request.into_inner();
        let listen = async move {
            let attendance = attendance;
            while let Ok(Some(ToWorker { message: Some(message) })) = inbox.message().await {
                attendance.link.deliver(message);
            }
        };
        let replies =
            UnboundedReceiverStream::new(outbox).map(|message| Ok(ToCoordinator { message: Some(message) }));
        Ok(Response::new(replies.take_until(listen).boxed()))
    }
}
