//! The server processes: from their ports to a clean stop.

use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;
use weir_coordinator::{Config, Coordinator, serve_flight};
use weir_worker::WorkerService;

use crate::Result;
use crate::arguments::{Exposure, Server, Worker};

/// How long running statements get to end after a signal.
const GRACE: Duration = Duration::from_secs(20);

pub(crate) async fn coordinator(arguments: Server, etcd: Vec<String>) -> Result {
    let stop = CancellationToken::new();
    let signalled = signalled(stop.clone())?;
    let listener = listen(&arguments.listen, &arguments.exposure).await?;
    let coordinator = Coordinator::new(Config {
        settings: arguments.defaults.settings()?,
        memory_bytes: arguments.memory.bytes(),
        warehouse: arguments.warehouse,
        allowed_paths: Some(arguments.allow_path),
        etcd,
    })?;
    let probes = probes(&arguments.exposure, stop.clone()).await?;
    tracing::info!("listening on grpc://{}", listener.local_addr()?);
    tokio::select! {
        result = serve_flight(coordinator, listener, stop.cancelled()) => Ok(result?),
        result = probes => result,
        () = signalled => Ok(()),
    }
}

pub(crate) async fn worker(arguments: Worker) -> Result {
    let stop = CancellationToken::new();
    let signalled = signalled(stop.clone())?;
    let listener = listen(&arguments.listen, &arguments.exposure).await?;
    let url = match (arguments.advertise, listener.local_addr()?) {
        (Some(url), _) => url,
        (None, own) if own.ip().is_unspecified() => {
            return Err(format!("nobody can reach this worker at {own}: add --advertise").into());
        }
        (None, own) => format!("http://{own}").parse()?,
    };
    let probes = probes(&arguments.exposure, stop.clone()).await?;
    tracing::info!("listening on {}", listener.local_addr()?);
    let service = WorkerService::default();
    let routes = service.routes(weir_worker::runtime(arguments.memory.bytes())?);
    // Pings find a coordinator that has vanished, and so free its statements.
    let mut server = tonic::transport::Server::builder()
        .http2_keepalive_interval(Some(Duration::from_secs(30)))
        .max_concurrent_streams(None);
    let membership = async {
        weir_cluster::hold_lease(&arguments.etcd.etcd, &url, stop.cancelled()).await;
        service.drained().await;
    };
    tokio::select! {
        result = server.add_routes(routes).serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))) => Ok(result?),
        result = probes => result,
        () = membership => Ok(()),
        () = signalled => Ok(()),
    }
}

async fn listen(address: &str, exposure: &Exposure) -> Result<TcpListener> {
    let failed = |error| format!("cannot listen on {address}: {error}");
    let addresses: Vec<_> = tokio::net::lookup_host(address).await.map_err(failed)?.collect();
    if !exposure.insecure && addresses.iter().any(|it| !it.ip().is_loopback()) {
        return Err(format!("anyone who can reach {address} could read and write every table; add --insecure if the network is trusted").into());
    }
    Ok(TcpListener::bind(&addresses[..]).await.map_err(failed)?)
}

/// Serves the health checks, if they were asked for. It completes only by failing.
async fn probes(
    exposure: &Exposure,
    stop: CancellationToken,
) -> Result<impl Future<Output = Result> + use<>> {
    let listener = match &exposure.http {
        Some(address) => Some(
            TcpListener::bind(address)
                .await
                .map_err(|error| format!("cannot listen on {address}: {error}"))?,
        ),
        None => None,
    };
    let ready = move || {
        std::future::ready(if stop.is_cancelled() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK })
    };
    let routes = axum::Router::new().route("/healthz", get(StatusCode::OK)).route("/readyz", get(ready));
    Ok(async move {
        let Some(listener) = listener else { return std::future::pending().await };
        Ok(axum::serve(listener, routes).await?)
    })
}

/// Cancels `stop` at SIGTERM or SIGINT, and completes when the grace is over or at a second signal.
fn signalled(stop: CancellationToken) -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        stop.cancel();
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, () = tokio::time::sleep(GRACE) => {} }
    })
}
