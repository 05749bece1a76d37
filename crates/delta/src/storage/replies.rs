//! Makes a storage reply that breaks off halfway a failure of its request, which the client then sends again.
//!
//! By itself the client resumes the bytes of an object, but gives up on half a listing or half an error.

use std::sync::LazyLock;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

/// By their options. Every lease has stores of its own, which would otherwise each open connections.
static CLIENTS: LazyLock<moka::sync::Cache<String, HttpClient>> =
    LazyLock::new(|| moka::sync::Cache::new(16));

pub(super) fn shared_client(options: &ClientOptions) -> object_store::Result<HttpClient> {
    let client =
        CLIENTS.try_get_with(format!("{options:?}"), || ReqwestConnector::default().connect(options));
    let client =
        client.map_err(|error| object_store::Error::Generic { store: "HTTP", source: error.into() })?;
    Ok(HttpClient::new(Transport(client)))
}

#[derive(Debug)]
pub(super) struct BufferedReplies;

#[derive(Debug)]
struct Transport(HttpClient);

impl HttpConnector for BufferedReplies {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        shared_client(options)
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let secrets = secrets_of(&request);
        let (head, body) = self.0.execute(request).await?.into_parts();
        if head.status.is_success() && head.headers.contains_key("etag") {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let mut body =
            body.bytes().await.map_err(|error| HttpError::new(HttpErrorKind::Interrupted, error))?;
        if !head.status.is_success() {
            let text = String::from_utf8_lossy(&body);
            // A token may be there once more, byte by byte.
            let text = text.split("<CanonicalRequestBytes>").next().unwrap_or_default();
            body = secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***")).into();
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// A store or a proxy may repeat them in the text of an error.
fn secrets_of(request: &HttpRequest) -> Vec<String> {
    let header = |name| request.headers().get(name)?.to_str().ok();
    let signature = request.uri().query().and_then(|it| it.split('&').find_map(|it| it.strip_prefix("sig=")));
    let bearer = header("authorization").and_then(|it| it.strip_prefix("Bearer "));
    [header("x-amz-security-token"), bearer, signature]
        .into_iter()
        .flatten()
        .filter(|it| !it.is_empty())
        .map(Into::into)
        .collect()
}
