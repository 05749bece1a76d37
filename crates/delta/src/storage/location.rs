//! Folders in local or cloud storage.

use std::fmt;
use std::sync::Arc;

use datafusion_common::{Result, plan_datafusion_err, plan_err};
use object_store::ObjectStore;
use object_store::path::Path;
use url::{Position, Url};

use super::{Lease, LogTail, Ownership, Store};

const STAGED: &str = "_staged_commits";

/// A folder, with the store that holds it.
#[derive(Clone)]
pub struct Location {
    /// Ends with a slash.
    url: Url,
    store: Store,
    root: Path,
    /// A catalog's leave to use this folder, in place of the process's own access.
    lease: Option<Arc<Lease>>,
    ownership: Ownership,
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
        Ok(Self {
            store: Store::of(&url)?,
            root: path_of(&url)?,
            url,
            lease: None,
            ownership: Ownership::Storage,
        })
    }

    pub fn leased(self, lease: Arc<Lease>) -> Result<Self> {
        Ok(Self { store: Store::leased(&self.url, &lease)?, lease: Some(lease), ..self })
    }

    pub fn lease(&self) -> Option<&Arc<Lease>> {
        self.lease.as_ref()
    }

    /// Names the folder and the access to it, for plans and as the key of a cache. It holds no secret.
    pub fn handle(&self) -> String {
        // No URL has a space, so no user can write a path that is taken for one with a lease.
        self.lease
            .as_ref()
            .map_or_else(|| self.url.to_string(), |lease| format!("{} {}", self.url, lease.id()))
    }

    /// The location of a [`Self::handle`], with the lease that `find` gives for an id.
    pub fn of_handle(handle: &str, find: impl FnOnce(&str) -> Option<Arc<Lease>>) -> Result<Self> {
        let Some((url, id)) = handle.split_once(' ') else { return Self::parse(handle) };
        let lease = find(id).ok_or_else(|| plan_datafusion_err!("the access to {url} has ended"))?;
        Self::parse(url)?.leased(lease)
    }

    pub fn with_ownership(self, ownership: Ownership) -> Self {
        Self { ownership, ..self }
    }

    pub fn ownership(&self) -> &Ownership {
        &self.ownership
    }

    /// With what its catalog knows of the log now, if one manages the table.
    pub(crate) async fn with_fresh_tail(&self) -> Result<Self> {
        let Ownership::Catalog(committer, _) = &self.ownership else { return Ok(self.clone()) };
        Ok(self.clone().with_ownership(Ownership::Catalog(committer.clone(), committer.tail().await?.into())))
    }

    /// The log without any commit that is only staged, given that `version` is ratified.
    pub(crate) fn published_through(&self, version: u64) -> Self {
        let Ownership::Catalog(committer, _) = &self.ownership else { return self.clone() };
        let tail = LogTail { latest: version, ..LogTail::default() };
        self.clone().with_ownership(Ownership::Catalog(committer.clone(), tail.into()))
    }

    pub(crate) fn tail(&self) -> Option<&LogTail> {
        if let Ownership::Catalog(_, tail) = &self.ownership { Some(tail) } else { None }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// For reading and listing.
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store.objects
    }

    /// For writing and deleting.
    pub fn storage(&self) -> &Store {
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
        let child = Self::from_url(url)?;
        Ok(Self { store: self.store.clone(), lease: self.lease.clone(), ..child })
    }

    /// The folder that holds this one, unless this is the top of its store.
    pub fn parent(&self) -> Option<Self> {
        Self::from_url(self.url.join("..").ok().filter(|it| *it != self.url)?).ok()
    }

    /// This folder, once symbolic links are followed.
    pub fn resolved(&self) -> Result<Self> {
        self.local_path().map_or(Ok(self.clone()), |path| Self::parse(&real(&path).to_string_lossy()))
    }

    /// Removes the folders within this one that held `deleted` and are now empty. Only a disk has such folders.
    pub fn remove_empty_folders_of(&self, deleted: &[Path]) {
        let Some(root) = self.local_path() else { return };
        for file in deleted {
            let path = std::path::Path::new("/").join(file.as_ref());
            let mut folders = path.ancestors().skip(1).take_while(|it| it.starts_with(&root) && *it != root);
            // It stops at the first that is not empty.
            folders.all(|folder| std::fs::remove_dir(folder).is_ok());
        }
    }

    /// Where a path from the log leads: it is URL-encoded, and absolute or relative to this folder.
    pub fn resolve(&self, logged: &str) -> Result<Url> {
        // A writer that escapes nothing leaves these in a folder's name, where a URL would end its path.
        self.url
            .join(&logged.replace('#', "%23").replace('?', "%3F"))
            .map_err(|error| plan_datafusion_err!("the log names the path '{logged}': {error}"))
    }

    /// The store and the key of a path from the log.
    pub fn file(&self, logged: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let url = self.resolve(logged)?;
        Ok((self.store_of(&url)?.objects, path_of(&url)?))
    }

    /// Whether a lease gives the access. On a disk it is always the process's own that counts.
    pub fn is_leased(&self) -> bool {
        self.lease.is_some() && self.local_path().is_none()
    }

    /// Whether this folder's lease holds for `url`.
    pub fn covers(&self, url: &Url) -> bool {
        self.is_leased() && self.contains(url)
    }

    fn store_of(&self, url: &Url) -> Result<Store> {
        if self.covers(url) { Ok(self.store.clone()) } else { Store::of(url) }
    }

    /// Copies the file of `table` at `url`, which has `size` bytes, to a path of this folder as the log would have it.
    pub async fn copy_in(&self, table: &Self, url: &Url, size: u64, logged: &str) -> Result<()> {
        let path = path_of(&self.resolve(logged)?)?;
        self.store.copy(&table.store_of(url)?, &path_of(url)?, size, &path).await?;
        self.store.sync(&self.root, &path).await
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

    /// The path from this folder to `url`, as a log has it, if `url` lies in this folder.
    pub(crate) fn path_to(&self, url: &Url) -> Result<Option<String>> {
        if !self.contains(url) {
            return Ok(None);
        }
        let followed = url.to_file_path().ok().filter(|_| url.scheme() == "file");
        let followed = followed.and_then(|path| Url::from_file_path(real(&path)).ok());
        let depth = self.resolved()?.root.parts().count();
        let is_plain = url.as_str().starts_with(self.url.as_str());
        let (url, depth) = if is_plain {
            (url, self.root.parts().count())
        } else {
            (followed.as_ref().unwrap_or(url), depth)
        };
        let names = url.path_segments().into_iter().flatten().skip(depth);
        // A colon in the first name would make the path a URL.
        Ok(Some(names.collect::<Vec<_>>().join("/").replace(':', "%3A")))
    }

    pub(crate) fn log(&self) -> Path {
        self.root.clone().join("_delta_log")
    }

    /// The file that holds `version`. A catalog's word comes before a published file.
    pub(crate) fn commit(&self, version: u64) -> Path {
        let staged = self.tail().and_then(|tail| tail.staged.get(&version));
        staged.map_or_else(|| self.published_commit(version), |name| self.staged_commit(name))
    }

    pub(crate) fn staged_commit(&self, name: &str) -> Path {
        self.log().join(STAGED).join(name)
    }

    pub(crate) fn published_commit(&self, version: u64) -> Path {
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
