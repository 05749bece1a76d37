//! AWS's usual chain of credentials, and the settings of its profiles.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::provider::ProvideCredentials;
use datafusion_common::Result;
use itertools::Itertools;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use tokio::sync::OnceCell;
use weir_error::ErrorClass;

use super::lease::{CredentialSource, Credentials, Lease, Purpose, Secret};

pub(super) const DEFAULT_REGION: &str = "us-east-1";
/// For keys that do not expire, so that a change of the profile's file is seen.
const LASTING: Duration = Duration::from_secs(900);

/// Loading it reads only the environment and the profile's files.
static PROFILE: LazyLock<SdkConfig> = LazyLock::new(|| {
    let loader = aws_config::defaults(BehaviorVersion::latest()).no_credentials();
    futures::executor::block_on(loader.region(ProfileFileRegionProvider::new()).load())
});

pub(super) static CHAIN: LazyLock<Arc<Lease>> = LazyLock::new(|| Lease::new(String::new(), Chain::default()));

/// A builder with the environment's settings, and with the profile's where it has none.
pub(super) fn configured() -> AmazonS3Builder {
    let mut builder = AmazonS3Builder::from_env();
    let lacks = |builder: &AmazonS3Builder, key| builder.get_config_value(&key).is_none();
    if lacks(&builder, Key::Region)
        && let Some(region) = PROFILE.region()
    {
        builder = builder.with_region(region.as_ref());
    }
    if lacks(&builder, Key::Endpoint)
        && let Some(endpoint) = PROFILE.endpoint_url()
    {
        builder = builder.with_endpoint(endpoint);
    }
    builder
}

/// Whether the environment says itself where credentials come from, in `object_store`'s terms.
pub(super) fn has_credentials(builder: &AmazonS3Builder) -> bool {
    [Key::AccessKeyId, Key::MetadataEndpoint].iter().any(|key| builder.get_config_value(key).is_some())
}

#[derive(Default)]
struct Chain(OnceCell<DefaultCredentialsChain>);

#[async_trait]
impl CredentialSource for Chain {
    async fn fetch(&self, _: Purpose) -> Result<Credentials> {
        let build = || {
            let region = configured().get_config_value(&Key::Region).unwrap_or(DEFAULT_REGION.into());
            DefaultCredentialsChain::builder().region(Region::new(region)).build()
        };
        let found = self.0.get_or_init(build).await.provide_credentials().await.map_err(|error| {
            use aws_credential_types::provider::error::CredentialsError::*;
            let is_passing = matches!(error, ProviderTimedOut(_) | ProviderError(_));
            let class = if is_passing { ErrorClass::Unavailable } else { ErrorClass::PermissionDenied };
            let first: &dyn std::error::Error = &error;
            let causes = std::iter::successors(Some(first), |it| it.source()).join(": ");
            class.error(format!(
                "no AWS credentials were found; set AWS_ACCESS_KEY_ID or AWS_PROFILE: {causes}"
            ))
        })?;
        let left = |end: SystemTime| end.duration_since(SystemTime::now()).unwrap_or_default();
        Ok(Credentials {
            lifetime: found.expiry().map_or(LASTING, left),
            secret: Secret::Aws {
                key_id: found.access_key_id().into(),
                key: found.secret_access_key().into(),
                token: found.session_token().map(Into::into),
            },
        })
    }
}
