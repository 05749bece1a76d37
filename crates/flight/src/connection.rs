//! Gives each call its client. A connection keeps its session, so `SET` holds even for a client that sends
//! back neither cookies nor headers.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::service::Interceptor;
use tonic::transport::server::{Connected, TlsConnectInfo};
use tonic::{Request, Response, Status};
use weir_coordinator::{Coordinator, Session, User};

use crate::sessions::{Attachment, Claim, ClientSession, Sessions, credential_in, without_session};
use crate::tickets::Tickets;

/// Who makes a call.
#[derive(Clone)]
pub(crate) struct Client {
    attachment: Arc<Attachment>,
    /// What `GetFlightInfo` has left for `DoGet`. It goes with the connection.
    pub(crate) tickets: Arc<Tickets>,
    credential: Option<String>,
    _permit: Arc<OwnedSemaphorePermit>,
}

impl Client {
    pub(crate) fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(unconnected)
    }

    pub(crate) fn client_session(&self) -> &ClientSession {
        &self.attachment.client_session
    }

    pub(crate) fn session(&self) -> &Session {
        &self.client_session().session
    }

    /// The reply to a call that may have changed the session. A script may do so and then fail.
    pub(crate) fn reply<T>(&self, result: Result<T, Status>) -> Result<Response<T>, Status> {
        let mut reply = result.map(Response::new);
        let headers = match &mut reply {
            Ok(response) => response.metadata_mut(),
            Err(status) => status.metadata_mut(),
        };
        self.client_session().name_in(headers, self.credential.as_deref());
        reply
    }
}

/// Gives a call its [`User`], if it has one. An interceptor cannot wait, as a sign-in may have to.
pub(crate) async fn with_user<B>(
    coordinator: Arc<Coordinator>,
    mut request: http::Request<B>,
) -> http::Request<B> {
    let header = request.headers().get(http::header::AUTHORIZATION).and_then(|it| it.to_str().ok());
    let credential = header.map(|it| without_session(it).to_owned());
    if let Some(address) = peer_of(request.extensions()).map(|it| it.address)
        && let Some(user) = coordinator.authenticate(credential.as_deref(), address).await
    {
        request.extensions_mut().insert(user);
    }
    request
}

fn peer_of(extensions: &http::Extensions) -> Option<Arc<Peer>> {
    let behind_tls = || extensions.get::<TlsConnectInfo<Arc<Peer>>>().map(TlsConnectInfo::get_ref);
    extensions.get().or_else(behind_tls).cloned()
}

/// Lets a call in, before its message is read, and gives it its [`Client`].
#[derive(Clone)]
pub(crate) struct AuthInterceptor {
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) permits: Arc<Semaphore>,
}

impl Interceptor for AuthInterceptor {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let credential = credential_in(request.metadata());
        let claim = Claim::of(request.metadata());
        let user = request.extensions().get::<User>().cloned().ok_or_else(|| match claim {
            Some(_) if credential.is_some() => Status::unauthenticated(
                "this session's token is no longer valid, as after a restart; connect again",
            ),
            _ => Status::unauthenticated("the user and password, or the token, are missing or wrong"),
        })?;
        let peer = peer_of(request.extensions()).ok_or_else(unconnected)?;
        let mut clients = peer.clients.lock();
        let known = clients.get(user.name());
        let claim = claim.filter(|claim| !known.is_some_and(|it| claim.is_for(it.client_session())));
        let resumed =
            claim.map(|claim| self.sessions.resume(&claim, &user)).transpose()?.flatten().map(Arc::new);
        let credential = credential.map(Into::into);
        let client = match known.cloned() {
            Some(known) => Client { attachment: resumed.unwrap_or(known.attachment), credential, ..known },
            None => {
                let full = |_| {
                    Status::resource_exhausted("the server has as many clients as --max-connections allows")
                };
                Client {
                    _permit: Arc::new(self.permits.clone().try_acquire_owned().map_err(full)?),
                    attachment: resumed.unwrap_or_else(|| Arc::new(self.sessions.open(user.clone()))),
                    tickets: Arc::default(),
                    credential,
                }
            }
        };
        clients.insert(user.name().into(), client.clone());
        request.extensions_mut().insert(client);
        Ok(request)
    }
}

fn unconnected() -> Status {
    Status::internal("a request came without its connection")
}

/// The other end of a connection.
pub(crate) struct Peer {
    address: SocketAddr,
    /// By user, so that two who come through one proxy share nothing.
    clients: Mutex<HashMap<String, Client>>,
}

pub(crate) struct Connection {
    socket: TcpStream,
    peer: Arc<Peer>,
}

impl Connection {
    pub(crate) fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { peer: Arc::new(Peer { address: socket.peer_addr()?, clients: Mutex::default() }), socket })
    }
}

impl Connected for Connection {
    type ConnectInfo = Arc<Peer>;

    fn connect_info(&self) -> Arc<Peer> {
        self.peer.clone()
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
