//! A worker's two gRPC services: the one that runs tasks, and the exchange.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn};
use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion_distributed::{
    DistributedExt, ExecuteTaskRequest, ProducerHead, TaskKey, Worker, WorkerQueryContext,
};
use futures::stream::BoxStream;
use futures::{StreamExt, future};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use weir_cluster::Channels;
use weir_proto::exchange_server::{Exchange, ExchangeServer};
use weir_proto::{ToCoordinator, ToWorker};

use crate::scope::ended;
use crate::wire::garbled;
use crate::{Codec, CoordinatorLink, session_config, with_functions};

/// Names the attempt that a task or an exchange stream belongs to.
pub const ATTEMPT_HEADER: &str = "weir-attempt";
/// The session's time zone.
pub const ZONE_HEADER: &str = "weir-zone";
/// The most rows of a batch.
pub const BATCH_HEADER: &str = "weir-batch-rows";
const EVICTION_INTERVAL: Duration = Duration::from_millis(250);
const WEIGHING_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct WorkerService {
    links: Arc<Mutex<HashMap<String, Arc<CoordinatorLink>>>>,
    channels: Channels,
    memory_bytes: u64,
    runtime: Arc<RuntimeEnv>,
}

impl WorkerService {
    pub fn new(memory_bytes: u64, channels: Channels) -> Result<Self> {
        Ok(Self { links: Arc::default(), channels, memory_bytes, runtime: crate::runtime(memory_bytes)? })
    }

    /// A registry with the current values.
    pub fn metrics(&self) -> Registry {
        let (mut registry, open) = (crate::memory_metrics(&self.runtime), self.links.lock().len() as i64);
        registry.register(
            "attempts_open",
            "Statements that this worker holds state for",
            ConstGauge::new(open),
        );
        registry
    }

    /// The services, and their background task, which never completes.
    pub fn routes(&self) -> (Routes, impl Future<Output = ()> + use<>) {
        let service = self.clone();
        let tasks = Worker::from_session_builder(move |task| future::ready(service.session(task)));
        let eviction = evict_finished_tasks(tasks.clone(), self.runtime.clone());
        let exchange = ExchangeServer::new(self.clone()).max_decoding_message_size(usize::MAX);
        let routes = Routes::new(tasks.with_runtime_env(self.runtime.clone()).into_worker_server());
        let service = self.clone();
        let scoped = from_fn(move |request: axum::extract::Request, next: Next| {
            let link = service.link(request.headers());
            async move {
                match link {
                    Ok(link) => link.scope().run(next.run(request)).await,
                    Err(_) => next.run(request).await,
                }
            }
        });
        (Routes::from(routes.into_axum_router().layer(scoped)).add_service(exchange), eviction)
    }

    /// Warns coordinators of attempts that use much memory. It never completes, and must not wait behind plans.
    pub async fn weigh_attempts(&self) {
        let (mut system, own) = (System::new(), sysinfo::Pid::from_u32(std::process::id()));
        loop {
            tokio::time::sleep(WEIGHING_INTERVAL).await;
            let links: Vec<_> = self.links.lock().values().cloned().collect();
            if !links.is_empty() {
                let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
                system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, wanted);
                let is_heavy = system.process(own).is_some_and(|it| it.memory() > self.memory_bytes);
                links.iter().for_each(|link| link.report_weight(is_heavy));
            }
        }
    }

    fn link(&self, headers: &HeaderMap) -> Result<Arc<CoordinatorLink>> {
        self.links.lock().get(header(headers, ATTEMPT_HEADER)).cloned().ok_or_else(ended)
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
        let link = self.link(&headers)?;
        let config =
            session_config(builder.config().take().unwrap_or_default(), header(&headers, ZONE_HEADER));
        let batch_rows: NonZeroUsize = header(&headers, BATCH_HEADER).parse().map_err(garbled)?;
        let builder = SessionStateBuilder::new()
            .with_runtime_env(link.runtime())
            .with_config(config.with_batch_size(batch_rows.get()).with_extension(link));
        let mut builder = with_functions(builder);
        builder.scalar_functions().get_or_insert_default().extend(crate::functions::scalar_functions());
        builder.window_functions().get_or_insert_default().extend(crate::functions::window_functions());
        Ok(builder
            .with_distributed_user_codec(Codec)
            .with_distributed_channel_resolver(self.channels.clone())
            .build())
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// datafusion-distributed frees a finished plan, and its hash tables, only when it is next asked for a task,
/// and has no call to evict one (datafusion-contrib/datafusion-distributed#551). So while memory is held,
/// this asks for a task that will never come.
async fn evict_finished_tasks(tasks: Worker, runtime: Arc<RuntimeEnv>) {
    loop {
        tokio::time::sleep(EVICTION_INTERVAL).await;
        if runtime.memory_pool.reserved() > 0 {
            let request = ExecuteTaskRequest {
                task_key: TaskKey { query_id: uuid::Uuid::nil(), stage_id: 0, task_number: 0 },
                target_partition_start: 0,
                target_partition_end: 0,
                producer_head: ProducerHead::None,
            };
            drop(tokio::time::timeout(EVICTION_INTERVAL, tasks.execute_task(request)).await);
        }
    }
}

/// Keeps an attempt's link findable for as long as its stream lives.
struct AttemptGuard {
    service: WorkerService,
    attempt: String,
    link: Arc<CoordinatorLink>,
}

impl Drop for AttemptGuard {
    fn drop(&mut self) {
        self.service.links.lock().remove(&self.attempt);
        self.link.close();
    }
}

#[tonic::async_trait]
impl Exchange for WorkerService {
    type OpenStream = BoxStream<'static, Result<ToCoordinator, Status>>;

    async fn open(
        &self,
        request: Request<Streaming<ToWorker>>,
    ) -> Result<Response<Self::OpenStream>, Status> {
        let attempt = request.metadata().get(ATTEMPT_HEADER).and_then(|value| value.to_str().ok());
        let attempt =
            attempt.ok_or_else(|| Status::invalid_argument("the stream names no attempt"))?.to_owned();
        let (link, outbox) =
            CoordinatorLink::new(&self.runtime).map_err(|error| Status::internal(error.to_string()))?;
        self.links.lock().insert(attempt.clone(), link.clone());
        let guard = AttemptGuard { service: self.clone(), attempt, link };

        let mut inbox = request.into_inner();
        let listen = async move {
            let guard = guard;
            while let Ok(Some(ToWorker { message: Some(message) })) = inbox.message().await {
                guard.link.deliver(message);
            }
        };
        let replies =
            UnboundedReceiverStream::new(outbox).map(|message| Ok(ToCoordinator { message: Some(message) }));
        Ok(Response::new(replies.take_until(listen).boxed()))
    }
}
