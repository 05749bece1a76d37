//! The `--http` port: probes, metrics, and whatever else a process serves there.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::serve::{Listener, ListenerExt};
use prometheus_client::registry::Registry;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::control::Control;
use crate::trust::Exposure;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn probes(
    stop: CancellationToken,
    metrics: impl Fn() -> Registry + Clone + Send + Sync + 'static,
) -> Router {
    let ready = move || {
        std::future::ready(if stop.is_cancelled() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK })
    };
    let report = move || {
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &metrics());
        std::future::ready(
            encoded
                .map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
                .or(Err(StatusCode::INTERNAL_SERVER_ERROR)),
        )
    };
    Router::new()
        .route("/healthz", get(StatusCode::OK))
        .route("/readyz", get(ready))
        .route("/metrics", get(report))
}

/// Completes only by failing.
pub(crate) async fn serve(
    control: &Control,
    listener: Option<TcpListener>,
    exposure: &Exposure,
    routes: Router,
) -> Result {
    let Some(listener) = listener else { return std::future::pending().await };
    control.run(serve_here(listener.into_std()?, exposure.identity()?, routes)).await
}

async fn serve_here(
    listener: std::net::TcpListener,
    identity: Option<(String, String)>,
    routes: Router,
) -> Result {
    let (listener, routes) =
        (TcpListener::from_std(listener)?, routes.into_make_service_with_connect_info::<SocketAddr>());
    let Some((chain, key)) = identity else { return Ok(axum::serve(listener, routes).await?) };
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
    let config = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
    let listener = TlsListener { listener, acceptor: Arc::new(config).into(), handshakes: JoinSet::new() };
    // Axum tells the address of the peer for any listener that is wrapped so.
    Ok(axum::serve(listener.tap_io(|_| {}), routes).await?)
}

/// Shakes hands with many clients at once, so that a slow one holds up no other.
struct TlsListener {
    listener: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (socket, peer) = Listener::accept(&mut self.listener) => {
                    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.acceptor.accept(socket));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(done) = self.handshakes.join_next() => if let Ok(Some(client)) = done {
                    return client;
                },
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
