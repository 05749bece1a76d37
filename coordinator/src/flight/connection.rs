//! A session lasts as long as its client's connection, so `SET` holds without cookies or credentials.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::service::Interceptor;
use tonic::transport::server::Connected;
use tonic::{Request, Status};

use super::tickets::Tickets;
use crate::{Coordinator, Session};

const MAX_PREPARED: usize = 10_000;

pub(super) struct Client {
    pub(super) session: Arc<Session>,
    prepared: Mutex<HashMap<Bytes, Prepared>>,
    /// What `GetFlightInfo` has left for `DoGet`. It goes with the connection.
    pub(super) tickets: Tickets,
    _seat: OwnedSemaphorePermit,
}

#[derive(Clone)]
pub(super) struct Prepared {
    pub(super) sql: Arc<str>,
    pub(super) parameters: Vec<RecordBatch>,
}

impl Client {
    pub(super) fn of<T>(request: &Request<T>) -> Result<Arc<Self>, Status> {
        request
            .extensions()
            .get()
            .cloned()
            .ok_or_else(|| Status::internal("a request came without its connection"))
    }

    pub(super) fn prepare(&self, sql: &str) -> Result<Bytes, Status> {
        let (mut prepared, handle) = (self.prepared.lock(), Bytes::from(uuid::Uuid::new_v4().to_string()));
        if prepared.len() >= MAX_PREPARED {
            return Err(Status::resource_exhausted(format!(
                "a connection may have {MAX_PREPARED} prepared statements; close some"
            )));
        }
        prepared.insert(handle.clone(), Prepared { sql: sql.into(), parameters: Vec::new() });
        Ok(handle)
    }

    /// The statement of `handle`, after binding `parameters` to it if there are any.
    pub(super) fn prepared(
        &self,
        handle: &Bytes,
        parameters: Option<Vec<RecordBatch>>,
    ) -> Result<Prepared, Status> {
        let mut all = self.prepared.lock();
        let prepared = all
            .get_mut(handle)
            .ok_or_else(|| Status::not_found("this connection has no such prepared statement"))?;
        if let Some(parameters) = parameters {
            prepared.parameters = parameters;
        }
        Ok(prepared.clone())
    }

    pub(super) fn close(&self, handle: &Bytes) {
        self.prepared.lock().remove(handle);
    }
}

/// Lets a call in, before its message is read, and gives it its [`Client`].
#[derive(Clone)]
pub(super) struct Door {
    pub(super) coordinator: Arc<Coordinator>,
    pub(super) seats: Arc<Semaphore>,
}

impl Interceptor for Door {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let authorization = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let user = self.coordinator.recognize(authorization).ok_or_else(|| {
            Status::unauthenticated("the user and password, or the token, are missing or wrong")
        })?;
        let clients: Arc<Clients> = request.extensions().get().cloned().unwrap_or_default();
        let mut clients = clients.lock();
        let client = match clients.entry(user.name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let full = |_| {
                    Status::resource_exhausted("the server has as many clients as --max-connections allows")
                };
                let _seat = self.seats.clone().try_acquire_owned().map_err(full)?;
                let session = Session::new(&self.coordinator, user);
                new.insert(Arc::new(Client {
                    session,
                    prepared: Mutex::default(),
                    tickets: Tickets::default(),
                    _seat,
                }))
            }
        };
        request.extensions_mut().insert(client.clone());
        Ok(request)
    }
}

/// By user, so that two who come through one proxy share nothing.
type Clients = Mutex<HashMap<String, Arc<Client>>>;

pub(super) struct Connection {
    socket: TcpStream,
    clients: Arc<Clients>,
}

impl Connection {
    pub(super) fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { socket, clients: Arc::default() })
    }
}

impl Connected for Connection {
    type ConnectInfo = Arc<Clients>;

    fn connect_info(&self) -> Arc<Clients> {
        self.clients.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
