//! Uploads that were begun and never ended. They take space, and no listing of files shows them.
//!
//! `object_store` cannot list those of S3. So a second client is asked for an object, and its transport sends
//! that request to the bucket with a query, signed anew.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion_common::Result;
use http::HeaderValue;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use object_store::aws::{AmazonS3, AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{ClientOptions, GetOptions, ObjectStore};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use weir_error::ErrorClass;

use super::replies::shared_client;
use super::single_deletes::failed;

/// Only Weir's own uploads are touched, since another engine may keep one open for long.
const OWN_ENDING: &str = ".weir.parquet";
const PLACEHOLDER: &str = "uploads";

#[derive(Clone)]
pub(super) struct S3Uploads {
    pub(super) store: Arc<AmazonS3>,
    /// It must have a [`ListConnector`] as its connector.
    pub(super) lister: Arc<AmazonS3>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    is_truncated: bool,
    #[serde(default)]
    upload: Vec<Upload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Upload {
    key: String,
    upload_id: String,
    initiated: DateTime<Utc>,
}

#[derive(Clone)]
struct Query(String);

impl S3Uploads {
    pub(super) async fn abort(&self, root: &Path, before: SystemTime) -> Result<()> {
        let mut after = String::new();
        loop {
            // MinIO lists nothing for a prefix that is not a whole key.
            let mut options = GetOptions::default();
            options.extensions.insert(Query(format!("{after}uploads=")));
            let reply = self.lister.get_opts(&PLACEHOLDER.into(), options).await?.bytes().await?;
            let page: Page = quick_xml::de::from_reader(&*reply).map_err(|error| {
                ErrorClass::Unavailable.error(format!("cannot read the list of uploads: {error}"))
            })?;
            for Upload { key, upload_id, initiated } in &page.upload {
                if let Ok(path) = Path::parse(key)
                    && path.prefix_matches(root)
                    && key.ends_with(OWN_ENDING)
                    && SystemTime::from(*initiated) <= before
                {
                    super::found(self.store.abort_multipart(&path, upload_id).await)?;
                }
            }
            let Some(last) = page.upload.last().filter(|_| page.is_truncated) else { return Ok(()) };
            let [key, id] = [&last.key, &last.upload_id].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
            after = format!("key-marker={key}&upload-id-marker={id}&");
        }
    }
}

/// On a disk, a file has a `#` and a number after its name until it is complete.
pub(super) fn remove_local(folder: &std::path::Path, before: SystemTime) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let is_unfinished = name.to_str().and_then(|it| it.rsplit_once('#')).is_some_and(|(name, number)| {
            (name.ends_with(OWN_ENDING) || name.starts_with("deletion_vector_"))
                && number.parse::<u64>().is_ok()
        });
        if entry.file_type()?.is_dir() {
            remove_local(&entry.path(), before)?;
        } else if is_unfinished && entry.metadata()?.modified()? <= before {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub(super) struct ListConnector {
    pub(super) credentials: AwsCredentialProvider,
    pub(super) region: String,
}

impl HttpConnector for ListConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Transport(self.clone(), shared_client(options)?)))
    }
}

#[derive(Debug)]
struct Transport(ListConnector, HttpClient);

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Self(ListConnector { credentials, region }, client) = self;
        let (object, query) =
            (request.uri().to_string(), request.extensions().get::<Query>().map_or("", |it| &it.0));
        *request.uri_mut() = format!("{}?{query}", object.strip_suffix(PLACEHOLDER).unwrap_or(&object))
            .parse()
            .map_err(failed)?;
        if request.headers().contains_key(AUTHORIZATION) {
            let credential = credentials.get_credential().await.map_err(failed)?;
            AwsAuthorizer::new(&credential, "s3", region).authorize(&mut request, None);
        }
        let (mut head, body) = client.execute(request).await?.into_parts();
        let body = body.bytes().await?;
        let of_object = [(ETAG, "0"), (LAST_MODIFIED, "Thu, 01 Jan 1970 00:00:00 GMT")];
        head.headers.extend(of_object.map(|(name, value)| (name, HeaderValue::from_static(value))));
        head.headers.insert(CONTENT_LENGTH, body.len().into());
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}
