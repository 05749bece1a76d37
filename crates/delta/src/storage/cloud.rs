//! Clients for object stores, configured from the environment. A lease takes the place of its credentials.

use std::sync::Arc;

use datafusion_common::{Result, plan_err};
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;

use super::aws;
use super::lease::{Lease, Purpose};
use super::leased::{ByPurpose, Signer, for_aws, for_azure, for_google};
use super::replies::BufferedReplies;
use super::single_deletes::{DeleteConnector, Deleter};
use super::uploads::{ListConnector, S3Uploads};
use super::{Kind, Store};

pub(super) fn connect_leased(scheme: &str, bucket: &str, lease: &Arc<Lease>) -> Result<Store> {
    let reader = connect(scheme, bucket, Some((lease, Purpose::Read)))?.objects;
    let Store { objects: writer, kind } = connect(scheme, bucket, Some((lease, Purpose::Write)))?;
    Ok(Store { objects: Arc::new(ByPurpose { reader, writer }), kind })
}

pub(super) fn connect(scheme: &str, bucket: &str, lease: Option<(&Arc<Lease>, Purpose)>) -> Result<Store> {
    Ok(match scheme {
        "s3" | "s3a" => {
            let builder = aws::configured().with_url(bucket);
            let builder = match lease {
                Some((lease, purpose)) => {
                    builder.with_skip_signature(false).with_credentials(Signer::new(lease, purpose, for_aws))
                }
                None if aws::has_credentials(&builder) => builder,
                None => builder.with_credentials(Signer::new(&aws::CHAIN, Purpose::Write, for_aws)),
            };
            let region =
                builder.get_config_value(&AmazonS3ConfigKey::Region).unwrap_or(aws::DEFAULT_REGION.into());
            let objects = builder.clone().with_http_connector(BufferedReplies).build()?;
            let credentials = objects.credentials().clone();
            let second = builder.with_credentials(credentials.clone());
            let lister = ListConnector { credentials: credentials.clone(), region: region.clone() };
            let lister = Arc::new(second.clone().with_http_connector(lister).build()?);
            let markers = Deleter::new(
                second.with_http_connector(DeleteConnector::S3 { credentials, region }).build()?,
            );
            let store = Arc::new(objects);
            Store {
                objects: store.clone(),
                kind: Kind::Flat { markers, uploads: Some(S3Uploads { store, lister }) },
            }
        }
        "abfs" | "abfss" | "az" => {
            let mut builder = MicrosoftAzureBuilder::from_env().with_url(bucket);
            if let Some((lease, purpose)) = lease {
                builder = builder
                    .with_skip_signature(false)
                    .with_credentials(Signer::new(lease, purpose, for_azure));
            }
            let objects = builder.clone().with_http_connector(BufferedReplies).build()?;
            let credentials = objects.credentials().clone();
            let second = builder.with_credentials(credentials.clone());
            let blobs =
                Deleter::new(second.with_http_connector(DeleteConnector::Azure { credentials }).build()?);
            Store { objects: Arc::new(objects), kind: Kind::Azure { blobs } }
        }
        "gs" => {
            let mut builder = GoogleCloudStorageBuilder::from_env().with_url(bucket);
            if let Some((lease, purpose)) = lease {
                builder = builder
                    .with_skip_signature(false)
                    .with_credentials(Signer::new(lease, purpose, for_google));
            }
            let objects = builder.clone().with_http_connector(BufferedReplies).build()?;
            let second = builder.with_credentials(objects.credentials().clone());
            let markers = Deleter::new(second.with_http_connector(DeleteConnector::Gcs).build()?);
            Store { objects: Arc::new(objects), kind: Kind::Flat { markers, uploads: None } }
        }
        other => {
            return plan_err!("'{other}' is not a kind of storage: use a path, s3://, abfss:// or gs://");
        }
    })
}
