//! Finds the user of an `authorization` header.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use weir_error::Error;

use super::accounts::Account;
use super::throttle::Throttle;
use super::{Role, User};

const MAX_PROOFS: u64 = 100_000;
/// A token from a handshake expires when it has not been used for this long.
const TOKEN_IDLE_TIME: Duration = Duration::from_hours(24);
const PROOF_IDLE_TIME: Duration = Duration::from_secs(600);
static HASHES_AT_ONCE: Semaphore = Semaphore::const_new(2);

/// Each with the account as it was then. It holds for as long as the account keeps those secrets.
type Proofs<K> = moka::sync::Cache<K, Arc<Account>>;

pub struct Users {
    accounts: RwLock<Vec<Arc<Account>>>,
    issued: Proofs<String>,
    /// The digests of headers that were right: for a connection, which then waits no more, and for any, which spares
    /// the hashing.
    proven: Proofs<(Option<SocketAddr>, [u8; 32])>,
    salt: [u8; 16],
    throttle: Throttle,
}

impl Users {
    pub fn parse(json: &str) -> Result<Arc<Self>, Error> {
        let users = Self {
            accounts: RwLock::default(),
            issued: proofs(TOKEN_IDLE_TIME),
            proven: proofs(PROOF_IDLE_TIME),
            salt: rand::random(),
            throttle: Throttle::new(),
        };
        users.replace(json).map(|()| users.into())
    }

    /// After an error the users are as before.
    pub fn replace(&self, json: &str) -> Result<(), Error> {
        *self.accounts.write() = Account::all_in(json)?.into_iter().map(Arc::new).collect();
        Ok(())
    }

    pub(super) fn role_of(&self, name: &str) -> Option<Role> {
        self.find(|it| it.name == name).map(|it| it.role)
    }

    pub(crate) async fn authenticate(
        self: &Arc<Self>,
        authorization: &str,
        peer: SocketAddr,
    ) -> Option<User> {
        let user = |account: Arc<Account>| User { name: account.name.clone(), all: Some(self.clone()) };
        let (scheme, proof) = authorization.split_once(' ')?;
        let is_token = scheme.eq_ignore_ascii_case("bearer");
        let digest = Sha256::new().chain_update(self.salt).chain_update(authorization).finalize().into();
        let known = is_token.then(|| self.issued.get(proof)).flatten();
        if let Some(account) = self.current(known.or_else(|| self.proven.get(&(Some(peer), digest)))) {
            return Some(user(account));
        }
        let account = if is_token {
            self.throttle.attempt(peer.ip(), "", async { self.find(|it| it.has_token(proof)) }).await?
        } else {
            scheme.eq_ignore_ascii_case("basic").then_some(())?;
            let pair =
                String::from_utf8(BASE64_STANDARD_NO_PAD.decode(proof.trim_end_matches('=')).ok()?).ok()?;
            let (name, password) = pair.split_once(':')?;
            self.throttle.attempt(peer.ip(), name, self.with_password(name, password, digest)).await?
        };
        self.proven.insert((Some(peer), digest), account.clone());
        Some(user(account))
    }

    pub(crate) fn issue_token(&self, user: &User) -> String {
        let token = uuid::Uuid::new_v4().simple().to_string();
        if let Some(account) = self.find(|it| it.name == user.name) {
            self.issued.insert(token.clone(), account);
        }
        token
    }

    async fn with_password(&self, name: &str, password: &str, digest: [u8; 32]) -> Option<Arc<Account>> {
        if let Some(account) = self.current(self.proven.get(&(None, digest))) {
            return Some(account);
        }
        // A name that nobody has takes as long as any other.
        let account =
            self.find(|it| it.name == name).or_else(|| self.find(|it| it.password_hash.is_some()))?;
        let (turn, checked, password) =
            (HASHES_AT_ONCE.acquire().await, account.clone(), password.to_owned());
        let check = move || (checked.has_password(&password), turn).0;
        (tokio::task::spawn_blocking(check).await.ok()? && account.name == name).then_some(())?;
        self.proven.insert((None, digest), account.clone());
        Some(account)
    }

    fn current(&self, then: Option<Arc<Account>>) -> Option<Arc<Account>> {
        let then = then?;
        self.find(|now| now.name == then.name && now.secrets() == then.secrets())
    }

    fn find(&self, is_it: impl Fn(&Account) -> bool) -> Option<Arc<Account>> {
        self.accounts.read().iter().find(|it| is_it(it)).cloned()
    }
}

fn proofs<K: std::hash::Hash + Eq + Send + Sync + 'static>(idle_time: Duration) -> Proofs<K> {
    let cache = moka::sync::Cache::builder().max_capacity(MAX_PROOFS).time_to_idle(idle_time);
    cache.eviction_policy(moka::policy::EvictionPolicy::lru()).build()
}
