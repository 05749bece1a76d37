//! The server processes: from their ports to a clean stop.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::service::InterceptorLayer;
use tonic::transport::server::TcpIncoming;
use weir_cluster::Capacity;
use weir_console::console;
use weir_coordinator::{Config, Coordinator};
use weir_flight::serve_flight;
use weir_worker::WorkerService;

use crate::arguments::{Server, Worker};
use crate::control::{Control, handled_here};
use crate::trust::{Guard, Peers};
use crate::{Result, http};

/// How long running statements get to end after a signal.
const GRACE: Duration = Duration::from_secs(20);
/// Pings find a peer that has vanished, and so free its statements.
const PING_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) async fn coordinator(arguments: Server, peers: Option<Peers>) -> Result {
    log_panics();
    let (stop, exposure) = (CancellationToken::new(), &arguments.exposure);
    let signalled = signalled(stop.clone())?;
    let users = arguments.users.map(crate::users::follow).transpose()?;
    let guard = Guard { flag: "--users", is_given: users.is_some(), secrets: "passwords" };
    let server = exposure.grpc_server()?.http2_keepalive_interval(Some(PING_INTERVAL * 4));
    let listener = exposure.listen(&arguments.listen, Some(guard)).await?;
    let web = OptionFuture::from(exposure.http.as_ref().map(|it| exposure.listen(it, Some(guard))))
        .await
        .transpose()?;
    arguments.memory.configure_disk();
    let control = Control::start()?;
    let coordinator = Coordinator::new(Config {
        settings: arguments.defaults.settings()?,
        memory_bytes: arguments.memory.bytes(),
        warehouse: arguments.warehouse,
        catalogs: arguments.catalogs.pairs()?,
        allowed_paths: Some(arguments.allow_path),
        cluster: peers
            .map(|peers| Result::<_>::Ok((peers.etcd()?, peers.channels(&control)?)))
            .transpose()?,
        users,
        max_statements: arguments.max_statements.map(|count| count.get() as usize),
    })?;
    let is_local = web.as_ref().is_some_and(|it| it.local_addr().is_ok_and(|own| own.ip().is_loopback()));
    let watched = coordinator.clone();
    let routes = http::probes(stop.clone(), move || watched.metrics())
        .merge(handled_here(console(coordinator.clone(), is_local)));
    let scheme = if exposure.identity()?.is_some() { "grpc+tls" } else { "grpc" };
    tracing::info!("listening on {scheme}://{}", listener.local_addr()?);
    let connections = arguments.max_connections.get() as usize;
    tokio::select! {
        result = serve_flight(coordinator, server, listener, connections, stop.cancelled()) => Ok(result?),
        result = http::serve(&control, web, exposure, routes) => result,
        () = signalled => Ok(()),
    }
}

pub(crate) async fn worker(Worker { peers, listen, advertise, exposure, memory }: Worker) -> Result {
    log_panics();
    let (stop, etcd) = (CancellationToken::new(), peers.etcd()?);
    let signalled = signalled(stop.clone())?;
    let guard = Guard {
        flag: "--cluster-secret",
        is_given: peers.cluster_secret.is_some(),
        secrets: "the cluster secret",
    };
    let listener = exposure.listen(&listen, Some(guard)).await?;
    let web =
        OptionFuture::from(exposure.http.as_ref().map(|it| exposure.listen(it, None))).await.transpose()?;
    let mut url = match (advertise, listener.local_addr()?) {
        (Some(url), _) => url,
        (None, own) if own.ip().is_unspecified() => {
            return Err(format!("nobody can reach this worker at {own}: add --advertise").into());
        }
        (None, own) => format!("http://{own}").parse()?,
    };
    if exposure.identity()?.is_some() {
        url.set_scheme("https").map_err(|()| "--advertise is no address")?;
    }
    memory.configure_disk();
    let control = Control::start()?;
    let service = WorkerService::new(memory.bytes(), peers.channels(&control)?)?;
    let mut server = exposure
        .grpc_server()?
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .max_concurrent_streams(None)
        .layer(InterceptorLayer::new(peers.secret()));
    tracing::info!("listening on {}", listener.local_addr()?);
    let (watched, listener) = (service.clone(), listener.into_std()?);
    let (routes, eviction) = service.routes();
    let server = server.add_routes(handled_here(routes.into_axum_router()).into());
    let serving = control.run(async move {
        let incoming = TcpIncoming::from(TcpListener::from_std(listener)?).with_nodelay(Some(true));
        Ok(server.serve_with_incoming(incoming).await?)
    });
    let (capacity, stopped) = (Capacity::of_this_process(memory.bytes()), stop.clone());
    let membership = control.run(async move {
        let leave = async {
            weir_cluster::hold_lease(&etcd, &url, capacity, stopped.cancelled()).await;
            service.drained().await;
        };
        tokio::select! { () = leave => Ok(()), () = service.weigh_attempts() => Ok(()) }
    });
    tokio::select! {
        result = serving => result,
        result = http::serve(&control, web, &exposure, http::probes(stop.clone(), move || watched.metrics())) => result,
        result = membership => result,
        () = eviction => Ok(()),
        () = signalled => Ok(()),
    }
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

/// A panic's text may quote a row, unless it is a constant.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let (at, reason) =
            (panic.location().map(ToString::to_string), panic.payload().downcast_ref::<&str>());
        tracing::error!(at, reason, "a thread panicked");
    }));
}
