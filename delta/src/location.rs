//! Folders in local or cloud storage.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use url::{Position, Url};

use crate::http::Connector;

/// One client for each bucket, so that connections and credentials are reused.
static STORES: LazyLock<moka::sync::Cache<String, Arc<dyn ObjectStore>>> =
    LazyLock::new(|| moka::sync::Cache::new(256));

/// A folder, with the store that holds it.
#[derive(Clone)]
pub struct Location {
    /// Ends with a slash.
    url: Url,
    store: Arc<dyn ObjectStore>,
    root: Path,
}

impl Location {
    /// Takes a URL, or a path of this machine.
    pub fn parse(text: &str) -> Result<Self> {
        if text.contains("://") || text.starts_with("file:") {
            let url =
                Url::parse(text).map_err(|error| plan_datafusion_err!("a location is no URL: {error}"))?;
            return Self::from_url(url);
        }
        let url = std::path::absolute(text).ok().and_then(|path| Url::from_directory_path(path).ok());
        // Parsing again resolves `..`.
        url.map_or_else(|| plan_err!("'{text}' is not a path"), |url| Self::parse(url.as_str()))
    }

    fn from_url(mut url: Url) -> Result<Self> {
        if url.password().is_some() || url.query().is_some() {
            return plan_err!(
                "a location may hold no password or query: give credentials in the environment"
            );
        }
        if !url.path().ends_with('/') {
            url.set_path(&format!("{}/", url.path()));
        }
        Ok(Self { store: store_of(&url)?, root: path_of(&url)?, url })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder's path on this machine, unless it is in the cloud.
    pub fn local_path(&self) -> Option<std::path::PathBuf> {
        (self.url.scheme() == "file").then(|| self.url.to_file_path().ok()).flatten()
    }

    /// The folder `name` inside this one.
    pub fn child(&self, name: &str) -> Result<Self> {
        if matches!(name, "" | "." | "..") || name.contains(['/', '\\']) {
            return plan_err!("'{name}' cannot be the name of a folder");
        }
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push(name);
        }
        Self::from_url(url)
    }

    /// Where a path from the log leads: it is URL-encoded, and absolute or relative to this folder.
    pub fn resolve(&self, logged: &str) -> Result<Url> {
        self.url
            .join(logged)
            .map_err(|error| plan_datafusion_err!("the log names the path '{logged}': {error}"))
    }

    /// The store and the key of a path from the log.
    pub fn file(&self, logged: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let url = self.resolve(logged)?;
        Ok((store_of(&url)?, path_of(&url)?))
    }

    /// Whether `url` lies in this folder, once symbolic links are followed.
    pub fn contains(&self, url: &Url) -> bool {
        match (self.local_path(), url.scheme() == "file") {
            (Some(root), true) => url.to_file_path().is_ok_and(|path| real(&path).starts_with(real(&root))),
            _ => {
                url[..Position::BeforePath].replacen("s3a:", "s3:", 1)
                    == self.url[..Position::BeforePath].replacen("s3a:", "s3:", 1)
                    && path_of(url).is_ok_and(|path| path.prefix_matches(&self.root))
            }
        }
    }

    pub(crate) fn log(&self) -> Path {
        self.root.clone().join("_delta_log")
    }

    pub(crate) fn commit(&self, version: u64) -> Path {
        self.log().join(format!("{version:020}.json"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.as_str().trim_end_matches('/'))
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// `path` with the links of its existing part resolved.
fn real(path: &std::path::Path) -> std::path::PathBuf {
    let resolved =
        path.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?)));
    resolved.unwrap_or_else(|| path.to_owned())
}

pub(crate) fn path_of(url: &Url) -> Result<Path> {
    Path::from_url_path(url.path()).map_err(|error| plan_datafusion_err!("{error}"))
}

pub(crate) fn store_of(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let bucket = &url[..Position::BeforePath];
    let connect = || -> Result<Arc<dyn ObjectStore>> {
        Ok(match url.scheme() {
            "file" => Arc::new(LocalFileSystem::new()),
            "s3" | "s3a" => {
                Arc::new(AmazonS3Builder::from_env().with_url(bucket).with_http_connector(Connector).build()?)
            }
            "abfs" | "abfss" | "az" => Arc::new(
                MicrosoftAzureBuilder::from_env().with_url(bucket).with_http_connector(Connector).build()?,
            ),
            "gs" => Arc::new(
                GoogleCloudStorageBuilder::from_env()
                    .with_url(bucket)
                    .with_http_connector(Connector)
                    .build()?,
            ),
            other => {
                return plan_err!("'{other}' is not a kind of storage: use a path, s3://, abfss:// or gs://");
            }
        })
    };
    STORES.try_get_with_by_ref(bucket, connect).map_err(DataFusionError::Shared)
}
