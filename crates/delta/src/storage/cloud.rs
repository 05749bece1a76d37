//! Clients for object stores, configured from the environment.

use std::sync::Arc;

use datafusion_common::{Result, plan_err};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;

use super::replies::BufferedReplies;
use super::single_deletes::{DeleteConnector, Deleter};
use super::uploads::{ListConnector, S3Uploads};
use super::{Kind, Store};

pub(super) fn connect(scheme: &str, bucket: &str) -> Result<Store> {
    Ok(match scheme {
        "s3" | "s3a" => {
            let builder = AmazonS3Builder::from_env().with_url(bucket);
            let region = builder.get_config_value(&AmazonS3ConfigKey::Region).unwrap_or("us-east-1".into());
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
            let builder = MicrosoftAzureBuilder::from_env().with_url(bucket);
            let objects = builder.clone().with_http_connector(BufferedReplies).build()?;
            let credentials = objects.credentials().clone();
            let second = builder.with_credentials(credentials.clone());
            let blobs =
                Deleter::new(second.with_http_connector(DeleteConnector::Azure { credentials }).build()?);
            Store { objects: Arc::new(objects), kind: Kind::Azure { blobs } }
        }
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env().with_url(bucket);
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
