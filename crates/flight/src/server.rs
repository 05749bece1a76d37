//! Listens for clients.

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use futures::{FutureExt, StreamExt};
use tokio::net::TcpListener;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tower::ServiceExt;
use weir_coordinator::Coordinator;

use crate::{connection, service, sessions};

const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// Serves clients until `stop` completes and their calls have ended.
pub async fn serve_flight(
    coordinator: Arc<Coordinator>,
    server: Server,
    listener: TcpListener,
    max_connections: usize,
    stop: impl Future<Output = ()>,
) -> Result<(), tonic::transport::Error> {
    let connections = TcpListenerStream::new(listener).map(|socket| connection::Connection::new(socket?));
    let service = FlightServiceServer::new(service::Service(coordinator.clone()))
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    let stop = async {
        stop.await;
        coordinator.drain().await
    };
    let auth = connection::AuthInterceptor {
        sessions: sessions::Sessions::new(coordinator.clone()),
        permits: Arc::new(tokio::sync::Semaphore::new(max_connections)),
    };
    let (service, users) = (InterceptedService::new(service, auth), coordinator.clone());
    let signed_in = tower::service_fn(move |request| {
        let service = service.clone();
        connection::with_user(users.clone(), request).then(|request| service.oneshot(request))
    });
    server.serve_with_incoming_shutdown(signed_in, connections, stop).await
}
