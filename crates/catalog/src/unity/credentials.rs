//! The temporary storage credentials that the catalog grants for a table, or for the path of a new one.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use datafusion_common::Result;
use deltalake_catalog_unity::models::{AwsTempCredentials, AzureUserDelegationSas, GcpOauthToken};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use weir_delta::{CredentialSource, Credentials, Purpose, Secret};
use weir_error::ErrorClass;

use super::api::Api;

/// For credentials that come without an end.
const USUAL_LIFETIME: Duration = Duration::from_secs(600);

pub(super) struct Vendor {
    pub(super) api: Arc<Api>,
    pub(super) subject: Subject,
}

pub(super) enum Subject {
    Table { id: String },
    NewTable { url: String },
}

/// `deltalake`'s own form of it needs a `url` and an end, which a server may leave out.
#[derive(Deserialize)]
struct Reply {
    aws_temp_credentials: Option<AwsTempCredentials>,
    r2_temp_credentials: Option<AwsTempCredentials>,
    azure_user_delegation_sas: Option<AzureUserDelegationSas>,
    gcp_oauth_token: Option<GcpOauthToken>,
    /// Milliseconds since 1970.
    expiration_time: Option<u64>,
}

#[async_trait]
impl CredentialSource for Vendor {
    async fn fetch(&self, purpose: Purpose) -> Result<Credentials> {
        let operation = if purpose == Purpose::Write { "READ_WRITE" } else { "READ" };
        let (path, body) = match &self.subject {
            Subject::Table { id } => {
                ("temporary-table-credentials", json!({"table_id": id, "operation": operation}))
            }
            Subject::NewTable { url } => {
                ("temporary-path-credentials", json!({"url": url, "operation": "PATH_CREATE_TABLE"}))
            }
        };
        let reply: Result<Reply> =
            self.api.call(Method::POST, &[path]).body(body).repeatable().json().await.map_err(Into::into);
        let verb = if purpose == Purpose::Write { "write" } else { "read" };
        let reply = reply.map_err(|error| error.context(format!("no credentials to {verb} its files")))?;
        let aws = reply.aws_temp_credentials.or(reply.r2_temp_credentials).map(|it| Secret::Aws {
            key_id: it.access_key_id,
            key: it.secret_access_key,
            token: it.session_token.filter(|it| !it.is_empty()),
        });
        let secret = aws
            .or(reply.azure_user_delegation_sas.map(|it| Secret::AzureSas(it.sas_token)))
            .or(reply.gcp_oauth_token.map(|it| Secret::GoogleToken(it.oauth_token)))
            .ok_or_else(|| {
                self.api.error(ErrorClass::PermissionDenied, "grants no credentials for the table's storage")
            })?;
        let texts = match &secret {
            Secret::Aws { key_id, key, token } => [key_id, key].into_iter().chain(token).collect(),
            Secret::AzureSas(text) | Secret::GoogleToken(text) => vec![text],
        };
        // They go into headers.
        if !texts.iter().all(|text| text.bytes().all(|it| it.is_ascii_graphic())) {
            return Err(self.api.garbled());
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(Credentials {
            secret,
            lifetime: reply
                .expiration_time
                .map_or(USUAL_LIFETIME, |end| Duration::from_millis(end).saturating_sub(now)),
        })
    }
}
