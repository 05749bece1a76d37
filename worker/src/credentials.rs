//! The leases of one attempt, whose credentials its coordinator gives on request. They end with the attempt.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use weir_delta::{CredentialSource, Credentials, Lease, Location, Purpose};
use weir_error::ErrorClass;
use weir_proto::{CredentialReply, CredentialRequest, to_coordinator};

use crate::scope::ended;
use crate::wire::{decode_failure, encode_failure, garbled};

#[derive(Debug)]
pub(crate) struct Leases {
    /// By their handles.
    locations: Mutex<HashMap<String, Location>>,
    requests: Arc<Mutex<Requests>>,
}

#[derive(Debug)]
struct Requests {
    /// `None` once the attempt is over.
    outbox: Option<mpsc::UnboundedSender<to_coordinator::Message>>,
    count: u64,
    waiting: HashMap<u64, oneshot::Sender<CredentialReply>>,
}

struct FromCoordinator {
    lease: String,
    requests: Arc<Mutex<Requests>>,
}

impl Leases {
    pub(crate) fn new(outbox: mpsc::UnboundedSender<to_coordinator::Message>) -> Self {
        let requests = Requests { outbox: Some(outbox), count: 0, waiting: HashMap::new() };
        Self { locations: Mutex::default(), requests: Arc::new(requests.into()) }
    }

    pub(crate) fn location(&self, handle: &str) -> Result<Location> {
        let mut known = self.locations.lock();
        if let Some(location) = known.get(handle) {
            return Ok(location.clone());
        }
        let source = |id: &str| FromCoordinator { lease: id.into(), requests: self.requests.clone() };
        let location = Location::of_handle(handle, |id| Some(Lease::new(id.into(), source(id))))?;
        known.insert(handle.into(), location.clone());
        Ok(location)
    }

    pub(crate) fn deliver(&self, reply: CredentialReply) {
        if let Some(waiting) = self.requests.lock().waiting.remove(&reply.number) {
            // The task that asked may be gone.
            let _ = waiting.send(reply);
        }
    }

    /// Fails every request, now and later. The credentials at hand still serve to delete files.
    pub(crate) fn close(&self) {
        let mut requests = self.requests.lock();
        (requests.outbox, requests.waiting) = (None, HashMap::new());
    }
}

#[tonic::async_trait]
impl CredentialSource for FromCoordinator {
    async fn fetch(&self, purpose: Purpose) -> Result<Credentials> {
        let (sender, reply) = oneshot::channel();
        {
            let mut requests = self.requests.lock();
            let (number, lease) = (requests.count, self.lease.clone());
            let request = CredentialRequest { number, lease, writes: purpose == Purpose::Write };
            let outbox = requests.outbox.as_ref().ok_or_else(ended)?;
            outbox.send(to_coordinator::Message::RequestCredentials(request)).map_err(|_| ended())?;
            requests.count += 1;
            requests.waiting.insert(number, sender);
        }
        match reply.await.map_err(|_| ended())? {
            CredentialReply { failure: Some(failure), .. } => Err(decode_failure(failure).into()),
            // The parser's own message could quote them.
            CredentialReply { credentials, .. } => {
                serde_json::from_slice(&credentials).map_err(|_| garbled("credentials"))
            }
        }
    }
}

/// The coordinator's side.
pub async fn answer_credentials(
    CredentialRequest { number, lease, writes }: CredentialRequest,
) -> CredentialReply {
    let fetch = async {
        let lease = Lease::find(&lease).ok_or_else(|| ErrorClass::Internal.error("a plan names no lease"))?;
        let credentials = lease.credentials(if writes { Purpose::Write } else { Purpose::Read }).await?;
        serde_json::to_vec(&credentials).map_err(garbled)
    };
    match fetch.await {
        Ok(credentials) => CredentialReply { number, credentials, failure: None },
        Err(error) => {
            CredentialReply { number, credentials: Vec::new(), failure: Some(encode_failure(&error.into())) }
        }
    }
}
