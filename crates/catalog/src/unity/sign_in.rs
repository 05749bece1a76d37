//! How Weir proves itself to a Unity Catalog: by a token, or as a service principal.

use datafusion_common::{Result, plan_err};
use deltalake_catalog_unity::UnityCatalogError;
use deltalake_catalog_unity::credential::{CredentialProvider, WorkspaceOAuthProvider};
use reqwest_middleware::ClientWithMiddleware;
use url::Url;
use weir_error::ErrorClass;

/// It has no `Debug`, since that of the provider shows its secret.
pub(super) struct SignIn {
    provider: Option<CredentialProvider>,
    /// The variable that holds the secret, or that should.
    pub(super) variable: String,
}

impl SignIn {
    /// The catalog's own variables come before those of Databricks' tools, which serve only `DATABRICKS_HOST`, if that is set.
    pub(super) fn from_environment(catalog: &str, server: &Url) -> Result<Self> {
        let read =
            |name: &str| std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let own = format!("WEIR_CATALOG_{}", catalog.to_uppercase().replace('-', "_"));
        let is_workspace = read("DATABRICKS_HOST").is_none_or(|host| {
            let url = Url::parse(&if host.contains("://") {
                host
            } else {
                format!("{}://{host}", server.scheme())
            });
            url.is_ok_and(|url| url.origin() == server.origin())
        });
        for prefix in [Some(&*own), is_workspace.then_some("DATABRICKS")].into_iter().flatten() {
            let [token, id, secret] =
                ["TOKEN", "CLIENT_ID", "CLIENT_SECRET"].map(|it| format!("{prefix}_{it}"));
            let (provider, variable) = match (read(&token), read(&id), read(&secret)) {
                (Some(text), ..) if !text.bytes().all(|it| it.is_ascii_graphic()) => {
                    return plan_err!("{token} has a character that no token has");
                }
                (Some(text), ..) => (CredentialProvider::BearerToken(text), token),
                (None, Some(client), Some(text)) => {
                    let principal =
                        WorkspaceOAuthProvider::new(client, text, server.as_str().trim_end_matches('/'));
                    (CredentialProvider::TokenCredential(Default::default(), Box::new(principal)), secret)
                }
                (None, None, None) => continue,
                _ => return plan_err!("a service principal needs both {id} and {secret}"),
            };
            return Ok(Self { provider: Some(provider), variable });
        }
        Ok(Self { provider: None, variable: format!("{own}_TOKEN") })
    }

    pub(super) async fn token(&self, client: &ClientWithMiddleware) -> Result<Option<String>> {
        match &self.provider {
            None => Ok(None),
            Some(CredentialProvider::BearerToken(token)) => Ok(Some(token.clone())),
            Some(CredentialProvider::TokenCredential(cache, principal)) => {
                cache.get_or_insert_with(|| principal.fetch_token(client)).await.map(Some).map_err(|error| {
                    match error {
                        UnityCatalogError::RequestMiddlewareError { source } => {
                            ErrorClass::Unavailable.error(format!("its sign-in does not answer: {source}"))
                        }
                        _ => ErrorClass::PermissionDenied
                            .error(format!("it refuses the service principal; check {}", self.variable)),
                    }
                })
            }
        }
    }
}
