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

/// S3 repeats it in the text of some errors.
const TOKEN_HEADER: &str = "x-amz-security-token";

/// By their options. Every lease has stores of its own, which would otherwise each open connections.
static CLIENTS: LazyLock<moka::sync::Cache<String, HttpClient>> =
    LazyLock::new(|| moka::sync::Cache::new(16));

pub(super) fn shared_client(options: &ClientOptions) -> object_store::Result<HttpClient> {
    let client =
        CLIENTS.try_get_with(format!("{options:?}"), || ReqwestConnector::default().connect(options));
    client.map_err(|error| object_store::Error::Generic { store: "HTTP", source: error.into() })
}

#[derive(Debug)]
pub(super) struct BufferedReplies;

#[derive(Debug)]
struct Transport(HttpClient);

impl HttpConnector for BufferedReplies {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Transport(shared_client(options)?)))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let token = request.headers().get(TOKEN_HEADER).cloned();
        let (head, body) = self.0.execute(request).await?.into_parts();
        if head.status.is_success() && head.headers.contains_key("etag") {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let mut body =
            body.bytes().await.map_err(|error| HttpError::new(HttpErrorKind::Interrupted, error))?;
        if let Some(token) =
            token.as_ref().and_then(|it| it.to_str().ok()).filter(|_| !head.status.is_success())
        {
            // It may be there once more, byte by byte.
            let text = String::from_utf8_lossy(&body).replace(token, "***");
            body = text.split("<CanonicalRequestBytes>").next().unwrap_or_default().to_owned().into();
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}
