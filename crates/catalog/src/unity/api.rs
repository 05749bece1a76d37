//! Calls to a Unity Catalog server, with their retries and pages.
//!
//! `deltalake`'s own client reads one page of a list, keeps a table's location for ever, and cannot create or commit.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use datafusion_common::{DataFusionError, Result, plan_datafusion_err};
use itertools::Itertools;
use reqwest::header::RETRY_AFTER;
use reqwest::{Method, StatusCode};
use reqwest_middleware::ClientWithMiddleware;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;
use weir_error::ErrorClass;

use super::sign_in::SignIn;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// The most that one call waits between its attempts, in all.
const PATIENCE: Duration = Duration::from_secs(30);
const THROTTLED_RETRIES: usize = 8;
const FAILED_RETRIES: usize = 4;
const MAX_PAGES: usize = 100_000;

pub(super) struct Api {
    /// Weir's name for the catalog.
    name: String,
    pub(super) server: Url,
    client: ClientWithMiddleware,
    pub(super) sign_in: SignIn,
}

pub(super) struct Call<'a> {
    api: &'a Api,
    method: Method,
    url: Url,
    body: Option<Value>,
    /// Whether it may be sent again though it may have arrived.
    is_repeatable: bool,
}

/// Why a call gave no result.
pub(super) struct Failure {
    /// `None` if no reply came.
    pub(super) status: Option<StatusCode>,
    /// The server's name for the error.
    pub(super) code: String,
    wait: Option<Duration>,
    is_unsent: bool,
    error: DataFusionError,
}

impl From<Failure> for DataFusionError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Api {
    pub(super) fn new(name: &str, server: Url) -> Result<Self> {
        let client = reqwest::Client::builder()
            .user_agent(concat!("Weir/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(CALL_TIMEOUT);
        // Plain HTTP is for loopback, where a proxy would carry the token off the machine.
        let client = if server.scheme() == "http" { client.no_proxy().tls_certs_only([]) } else { client };
        let client =
            client.build().map_err(|error| plan_datafusion_err!("the catalog {name}: {}", causes(&error)))?;
        Ok(Self {
            name: name.into(),
            sign_in: SignIn::from_environment(name, &server)?,
            server,
            client: client.into(),
        })
    }

    /// Each part of `path` stays one segment, whatever it holds.
    pub(super) fn call(&self, method: Method, path: &[&str]) -> Call<'_> {
        let mut url = self.server.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "2.1", "unity-catalog"]).extend(path);
        }
        Call { api: self, is_repeatable: method == Method::GET, method, url, body: None }
    }

    /// The items of all pages of the list `what`. A page before the last may be empty.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        what: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let (mut all, mut token) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            // Zero leaves the size to the server. Without it, Databricks answers in one page or not at all.
            let call = self.call(Method::GET, &[what]).query(query).query(&[("max_results", "0")]);
            let call = if token.is_empty() { call } else { call.query(&[("page_token", &token)]) };
            let mut page: serde_json::Map<String, Value> = call.json().await?;
            let items = serde_json::from_value::<Option<Vec<T>>>(page.remove(what).unwrap_or_default());
            all.extend(items.map_err(|_| self.garbled())?.unwrap_or_default());
            match page.get("next_page_token").and_then(Value::as_str).filter(|it| !it.is_empty()) {
                Some(next) if next == token => break,
                Some(next) => token = next.into(),
                None => return Ok(all),
            }
        }
        Err(self.error(ErrorClass::Unavailable, &format!("has a list of {what} that never ends")))
    }

    pub(super) fn error(&self, class: ErrorClass, what: &str) -> DataFusionError {
        class.error(format!(
            "the catalog {} at {} {what}",
            self.name,
            self.server.as_str().trim_end_matches('/')
        ))
    }

    /// It does not say what is wrong, since the reply may hold credentials.
    pub(super) fn garbled(&self) -> DataFusionError {
        self.error(ErrorClass::Unavailable, "gave a reply that is not Unity Catalog's")
    }
}

impl Call<'_> {
    pub(super) fn query(mut self, pairs: &[(&str, &str)]) -> Self {
        self.url.query_pairs_mut().extend_pairs(pairs);
        self
    }

    pub(super) fn body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    pub(super) fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }

    pub(super) async fn json<T: DeserializeOwned>(self) -> Result<T, Failure> {
        let api = self.api;
        serde_json::from_slice(&self.send().await?).map_err(|_| Failure::of(api.garbled()))
    }

    /// `None` if the server has no such thing.
    pub(super) async fn found<T: DeserializeOwned>(self) -> Result<Option<T>> {
        match self.json().await {
            Err(failure) if failure.status == Some(StatusCode::NOT_FOUND) => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    pub(super) async fn send(self) -> Result<Vec<u8>, Failure> {
        let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_jitter();
        let (mut failures, start) = (0, std::time::Instant::now());
        let is_passing = |failure: &Failure| {
            let may_pass = failure.status.is_none_or(|it| [502, 503, 504].contains(&it.as_u16()));
            let is_down = may_pass && ErrorClass::of(&failure.error) == ErrorClass::Unavailable;
            failures += usize::from(is_down);
            failure.status == Some(StatusCode::TOO_MANY_REQUESTS)
                || (is_down && failures <= FAILED_RETRIES && (self.is_repeatable || failure.is_unsent))
        };
        let delay = |failure: &Failure, own: Option<Duration>| {
            own.map(|own| own.max(failure.wait.unwrap_or_default()))
                .filter(|it| start.elapsed().saturating_add(*it) < PATIENCE)
        };
        (|| self.attempt())
            .retry(delays.with_max_times(THROTTLED_RETRIES))
            .when(is_passing)
            .adjust(delay)
            .await
    }

    async fn attempt(&self) -> Result<Vec<u8>, Failure> {
        let api = self.api;
        let token = api.sign_in.token(&api.client).await.map_err(|error| Failure {
            is_unsent: true,
            ..Failure::of(error.context(format!("cannot sign in to the catalog {}", api.name)))
        })?;
        let mut request = api.client.request(self.method.clone(), self.url.clone());
        if let Some(token) = &token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = &self.body {
            request = request.json(body);
        }
        let silent = |error: reqwest_middleware::Error| Failure {
            is_unsent: error.is_connect(),
            ..Failure::of(api.error(
                ErrorClass::Unavailable,
                &format!("does not answer: {}", causes(&error.without_url())),
            ))
        };
        let reply = request.send().await.map_err(silent)?;
        let status = reply.status();
        let wait = reply.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let bytes = reply.bytes().await.map_err(|error| silent(error.into()))?;
        if status.is_success() {
            return Ok(bytes.into());
        }
        // The two generations of the API name these differently.
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let text = |old: &str, new: &str| body[old].as_str().or(body["error"][new].as_str());
        let mut message = text("message", "message").map_or(status.to_string(), Into::into);
        if let Some(token) = token.as_ref().filter(|it| !it.is_empty()) {
            message = message.replace(token, "***");
        }
        let variable = &api.sign_in.variable;
        let (class, what) = match status.as_u16() {
            401 if token.is_none() => {
                (ErrorClass::PermissionDenied, format!("needs a token; set {variable}"))
            }
            401 => (
                ErrorClass::PermissionDenied,
                format!("refuses the token, which is wrong or has expired; check {variable}"),
            ),
            403 => (ErrorClass::PermissionDenied, "denies the access".into()),
            429 => (ErrorClass::Unavailable, "takes no more calls for now".into()),
            400..500 => (ErrorClass::Invalid, "refuses".into()),
            _ => (ErrorClass::Unavailable, "has failed".into()),
        };
        Err(Failure {
            status: Some(status),
            code: text("error_code", "type").unwrap_or_default().into(),
            wait: wait.map(Duration::from_secs),
            ..Failure::of(api.error(class, &format!("{what} ({})", message.trim_end_matches('.'))))
        })
    }
}

impl Failure {
    fn of(error: DataFusionError) -> Self {
        Self { status: None, code: String::new(), wait: None, is_unsent: false, error }
    }

    pub(super) fn is_taken(&self) -> bool {
        self.code.ends_with("ALREADY_EXISTS")
    }
}

fn causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |it| it.source()).map(ToString::to_string).dedup().join(": ")
}
