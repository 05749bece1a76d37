//! Has `object_store`'s clients sign with the credentials of a [`Lease`].

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::aws::AwsCredential;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;
use object_store::path::Path;
use object_store::{
    CopyOptions, CredentialProvider, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use percent_encoding::percent_decode_str;
use weir_error::ErrorClass;

use super::lease::{Lease, Purpose, Secret};

#[derive(Debug)]
pub(super) struct Signer<T> {
    lease: Arc<Lease>,
    purpose: Purpose,
    convert: fn(Secret) -> Option<T>,
}

impl<T> Signer<T> {
    pub(super) fn new(lease: &Arc<Lease>, purpose: Purpose, convert: fn(Secret) -> Option<T>) -> Arc<Self> {
        Arc::new(Self { lease: lease.clone(), purpose, convert })
    }
}

#[async_trait]
impl<T: fmt::Debug + Send + Sync> CredentialProvider for Signer<T> {
    type Credential = T;

    async fn get_credential(&self) -> Result<Arc<T>> {
        let other_cloud = || ErrorClass::Unsupported.error("the catalog's credentials are for another cloud");
        let credentials = self.lease.credentials(self.purpose).await;
        let converted = credentials.and_then(|it| (self.convert)(it.secret).ok_or_else(other_cloud));
        converted.map(Arc::new).map_err(|error| match weir_error::Error::from(error) {
            error if error.class() == ErrorClass::Unavailable => {
                Error::Generic { store: "credentials", source: error.into() }
            }
            // It is not retried.
            error => Error::PermissionDenied { path: "the table".into(), source: error.into() },
        })
    }
}

pub(super) fn for_aws(secret: Secret) -> Option<AwsCredential> {
    let Secret::Aws { key_id, key, token } = secret else { return None };
    Some(AwsCredential { key_id, secret_key: key, token })
}

pub(super) fn for_azure(secret: Secret) -> Option<AzureCredential> {
    let Secret::AzureSas(query) = secret else { return None };
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = query.trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
    Some(AzureCredential::SASToken(pairs.map(|(name, value)| (decoded(name), decoded(value))).collect()))
}

pub(super) fn for_google(secret: Secret) -> Option<GcpCredential> {
    if let Secret::GoogleToken(bearer) = secret { Some(GcpCredential { bearer }) } else { None }
}

/// Two clients of one bucket, so that the right to write is asked for only once something is written.
#[derive(Debug)]
pub(super) struct ByPurpose {
    pub(super) reader: Arc<dyn ObjectStore>,
    pub(super) writer: Arc<dyn ObjectStore>,
}

impl fmt::Display for ByPurpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.reader, f)
    }
}

#[async_trait]
impl ObjectStore for ByPurpose {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.reader.get_opts(path, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.reader.list_with_delimiter(prefix).await
    }

    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.writer.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.writer.put_multipart_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.writer.delete_stream(paths)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.writer.copy_opts(from, to, options).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_of_azure_is_decoded_once_and_keeps_its_plus() {
        let Some(AzureCredential::SASToken(pairs)) =
            for_azure(Secret::AzureSas("?sp=r&sig=a+b%2Fc%3D".into()))
        else {
            unreachable!()
        };
        assert_eq!(pairs, [("sp".into(), "r".into()), ("sig".into(), "a+b/c=".to_owned())]);
    }
}
