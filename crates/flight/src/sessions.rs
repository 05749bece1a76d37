//! Sessions that outlive their connections. gRPC closes an idle connection and opens another in silence, and
//! a statement that then ran with the default schema could change the wrong table.
//!
//! Replies name the session in a cookie, which JDBC sends back, and after the credential in an
//! `authorization` header, which ADBC sends back. The name says whether the session has changed anything, so
//! that even a server which never knew it can tell whether a new one will do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use bytes::Bytes;
use parking_lot::Mutex;
use tonic::Status;
use tonic::metadata::MetadataMap;
use weir_coordinator::{Coordinator, Session, User};

const KEY: &str = "weir-session=";
const CHANGED: &str = ".changed";
const MAX_PREPARED: usize = 10_000;
/// Sessions without a connection are kept this long, and in this much memory, each counting at
/// least the last.
const DETACHED_TIME: Duration = Duration::from_hours(24);
const DETACHED_BYTES: u64 = 64 << 20;
const SESSION_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub(crate) struct Prepared {
    pub(crate) sql: Arc<str>,
    pub(crate) parameters: Vec<RecordBatch>,
}

pub(crate) struct ClientSession {
    id: String,
    pub(crate) session: Session,
    prepared: Mutex<HashMap<Bytes, Prepared>>,
}

impl ClientSession {
    pub(crate) fn prepare(&self, sql: &str) -> Result<Bytes, Status> {
        let (mut prepared, handle) = (self.prepared.lock(), Bytes::from(uuid::Uuid::new_v4().to_string()));
        if prepared.len() >= MAX_PREPARED {
            return Err(Status::resource_exhausted(format!(
                "a session may have {MAX_PREPARED} prepared statements; close some"
            )));
        }
        prepared.insert(handle.clone(), Prepared { sql: sql.into(), parameters: Vec::new() });
        Ok(handle)
    }

    /// The statement of `handle`, after binding `parameters` to it if there are any.
    pub(crate) fn prepared(
        &self,
        handle: &Bytes,
        parameters: Option<Vec<RecordBatch>>,
    ) -> Result<Prepared, Status> {
        let mut all = self.prepared.lock();
        let prepared = all
            .get_mut(handle)
            .ok_or_else(|| Status::not_found("this session has no such prepared statement"))?;
        if let Some(parameters) = parameters {
            prepared.parameters = parameters;
        }
        Ok(prepared.clone())
    }

    pub(crate) fn close_prepared(&self, handle: &Bytes) {
        self.prepared.lock().remove(handle);
    }

    /// Leaves the session as a new one is, so that nothing of it is kept.
    pub(crate) fn close(&self) {
        self.session.reset();
        self.prepared.lock().clear();
    }

    /// Names this session in the headers of the reply to a call that came with `credential`.
    pub(crate) fn name_in(&self, headers: &mut MetadataMap, credential: Option<&str>) {
        let name = format!("{KEY}{}{}", self.id, if self.session.has_changed() { CHANGED } else { "" });
        let authorization = format!("{};{name}", credential.unwrap_or("Bearer anonymous"));
        for (header, value) in [("authorization", authorization), ("set-cookie", name)] {
            if let Ok(value) = value.parse() {
                headers.insert(header, value);
            }
        }
    }

    fn bytes(&self) -> usize {
        SESSION_BYTES
            + self.session.text_bytes()
            + self.prepared.lock().values().map(|it| it.sql.len()).sum::<usize>()
    }
}

/// The `authorization` header of a call, without the session's name.
pub(crate) fn credential_in(headers: &MetadataMap) -> Option<&str> {
    Some(without_session(headers.get("authorization")?.to_str().ok()?))
}

pub(crate) fn without_session(header: &str) -> &str {
    header.split_once(&format!(";{KEY}")).map_or(header, |(credential, _)| credential)
}

/// The session that a call asks for.
pub(crate) struct Claim<'a> {
    id: &'a str,
    has_changed: bool,
}

impl<'a> Claim<'a> {
    pub(crate) fn of(headers: &'a MetadataMap) -> Option<Self> {
        let values = ["authorization", "cookie"].into_iter().flat_map(|name| headers.get_all(name));
        let mut parts = values.filter_map(|value| value.to_str().ok()).flat_map(|value| value.split(';'));
        let name = parts.find_map(|part| part.trim().strip_prefix(KEY))?;
        Some(Self { id: name.trim_end_matches(CHANGED), has_changed: name.ends_with(CHANGED) })
    }

    pub(crate) fn is_for(&self, session: &ClientSession) -> bool {
        self.id == session.id
    }
}

pub(crate) struct Sessions {
    coordinator: Arc<Coordinator>,
    /// By id, with their number of connections. A client may come back before its old one is seen to be dead.
    attached: Mutex<HashMap<String, (Arc<ClientSession>, usize)>>,
    detached: moka::sync::Cache<String, Arc<ClientSession>>,
}

/// A connection's hold on a session.
pub(crate) struct Attachment {
    sessions: Arc<Sessions>,
    pub(crate) client_session: Arc<ClientSession>,
}

impl Sessions {
    pub(crate) fn new(coordinator: Arc<Coordinator>) -> Arc<Self> {
        let detached = moka::sync::Cache::builder()
            .max_capacity(DETACHED_BYTES)
            .weigher(|_, session: &Arc<ClientSession>| session.bytes().try_into().unwrap_or(u32::MAX))
            .time_to_idle(DETACHED_TIME)
            .eviction_policy(moka::policy::EvictionPolicy::lru());
        Arc::new(Self { coordinator, attached: Mutex::default(), detached: detached.build() })
    }

    pub(crate) fn open(self: &Arc<Self>, user: User) -> Attachment {
        let client_session = Arc::new(ClientSession {
            id: uuid::Uuid::new_v4().simple().to_string(),
            session: Session::new(&self.coordinator, user),
            prepared: Mutex::default(),
        });
        self.attached.lock().insert(client_session.id.clone(), (client_session.clone(), 1));
        Attachment { sessions: self.clone(), client_session }
    }

    /// `None` if the session is gone, and had changed nothing.
    pub(crate) fn resume(self: &Arc<Self>, claim: &Claim, user: &User) -> Result<Option<Attachment>, Status> {
        let mut attached = self.attached.lock();
        let known = attached
            .get(claim.id)
            .map(|(client_session, _)| client_session.clone())
            .or_else(|| self.detached.get(claim.id));
        match known.filter(|client_session| client_session.session.user().name() == user.name()) {
            Some(client_session) => {
                self.detached.invalidate(claim.id);
                attached.entry(client_session.id.clone()).or_insert((client_session.clone(), 0)).1 += 1;
                Ok(Some(Attachment { sessions: self.clone(), client_session }))
            }
            None if claim.has_changed => Err(Status::failed_precondition(
                "this session is gone, and with it what USE, SET and its temporary views had set up: the server was \
                 restarted, is another one, or has not heard of it for a day. Nothing was run; connect again",
            )),
            None => Ok(None),
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let (client_session, mut attached) = (&self.client_session, self.sessions.attached.lock());
        let Some((_, connections)) = attached.get_mut(&client_session.id) else { return };
        *connections -= 1;
        if *connections == 0 {
            attached.remove(&client_session.id);
            // Drivers bind anew for each execution, and the parameters may be far larger than all else.
            for prepared in client_session.prepared.lock().values_mut() {
                prepared.parameters.clear();
            }
            if client_session.session.has_changed() || !client_session.prepared.lock().is_empty() {
                self.sessions.detached.insert(client_session.id.clone(), client_session.clone());
            }
        }
    }
}
