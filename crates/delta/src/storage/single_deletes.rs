//! The `DELETE` requests that `object_store` cannot make: of one Azure blob, and of a key that
//! ends in a slash.
//!
//! Only its client knows an object's address, TLS and proxy settings, and how to retry. So a second client
//! is asked for the object's head, and its transport sends that request as a `DELETE`, signed anew.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion_common::Result;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use http::{HeaderValue, Method, StatusCode};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::azure::{AzureAuthorizer, AzureCredentialProvider};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt};

use super::replies::shared_client;

#[derive(Clone)]
pub(super) struct Deleter(Arc<dyn ObjectStore>);

impl Deleter {
    /// `client` must have a [`DeleteConnector`] as its connector.
    pub(super) fn new(client: impl ObjectStore) -> Self {
        Self(Arc::new(client))
    }

    pub(super) async fn delete(&self, path: Path) -> Result<()> {
        super::found(self.0.head(&path).await).map(drop)
    }
}

/// On Azure the path itself is deleted, and elsewhere the path with a slash after it.
#[derive(Clone, Debug)]
pub(super) enum DeleteConnector {
    Azure { credentials: AzureCredentialProvider },
    S3 { credentials: AwsCredentialProvider, region: String },
    Gcs,
}

impl HttpConnector for DeleteConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Transport(self.clone(), shared_client(options)?)))
    }
}

#[derive(Debug)]
struct Transport(DeleteConnector, HttpClient);

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Self(service, client) = self;
        *request.method_mut() = Method::DELETE;
        if !matches!(service, DeleteConnector::Azure { .. }) {
            *request.uri_mut() = format!("{}/", request.uri()).parse().map_err(failed)?;
        }
        let signature =
            request.headers().get(AUTHORIZATION).and_then(|it| Some(it.to_str().ok()?.to_owned()));
        match (service, signature) {
            (DeleteConnector::S3 { credentials, region }, Some(_)) => {
                let credential = credentials.get_credential().await.map_err(failed)?;
                AwsAuthorizer::new(&credential, "s3", region).authorize(&mut request, None);
            }
            // A token holds for any method, but a shared key signs it.
            (DeleteConnector::Azure { credentials }, Some(signature)) => {
                if let Some((account, _)) =
                    signature.strip_prefix("SharedKey ").and_then(|it| it.split_once(':'))
                {
                    let credential = credentials.get_credential().await.map_err(failed)?;
                    request.headers_mut().remove(AUTHORIZATION);
                    AzureAuthorizer::new(&credential, account).authorize(&mut request);
                }
            }
            _ => {}
        }
        let mut reply = client.execute(request).await?;
        if reply.status().is_success() {
            *reply.status_mut() = StatusCode::OK;
            let head = [(CONTENT_LENGTH, "0"), (ETAG, "0"), (LAST_MODIFIED, "Thu, 01 Jan 1970 00:00:00 GMT")];
            reply.headers_mut().extend(head.map(|(name, value)| (name, HeaderValue::from_static(value))));
        }
        Ok(reply)
    }
}

pub(super) fn failed(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}
