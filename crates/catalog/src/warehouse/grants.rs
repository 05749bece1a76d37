//! Who has been granted what: `_weir/grants/USER/CATALOG[/SCHEMA[/NAME]]/PRIVILEGE.json`.
//!
//! Each file is one privilege and never changes, so two statements cannot undo each other's work.

use datafusion_common::{Result, exec_datafusion_err, not_impl_err};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use weir_error::ErrorClass;

use super::Warehouse;
use super::records::{CONCURRENT_READS, Versioned};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Privilege {
    Select,
    Modify,
    /// What `ALL PRIVILEGES` has beyond the other two: making, replacing, renaming and dropping.
    Define,
}

impl Privilege {
    pub const ALL: [Self; 3] = [Self::Select, Self::Modify, Self::Define];

    pub fn sql(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Modify => "MODIFY",
            Self::Define => "ALL PRIVILEGES",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    pub user: String,
    /// A catalog, then perhaps a schema, then perhaps a table or a view, in lower case. It holds for all within.
    pub on: Vec<String>,
    pub privilege: Privilege,
}

impl Warehouse {
    /// Those of one user, or of all.
    pub async fn grants(&self, user: Option<&str>) -> Result<Vec<Grant>> {
        let folder = user.into_iter().fold(self.grants_folder(), Path::join);
        let files: Vec<_> = self.root.store().list(Some(&folder)).try_collect().await?;
        let reads = stream::iter(files).map(|file| self.read_grant(file.location));
        let grants: Vec<_> = reads.buffered(CONCURRENT_READS).try_collect().await?;
        // A disk may not tell names apart by their letter case.
        Ok(grants.into_iter().flatten().filter(|it| user.is_none_or(|user| user == it.user)).collect())
    }

    pub async fn grant(&self, grant: &Grant) -> Result<()> {
        let bytes = serde_json::to_vec_pretty(&Versioned { version: FORMAT_VERSION, record: grant });
        let bytes = bytes.map_err(|error| exec_datafusion_err!("{error}"))?;
        self.root.storage().put(&self.grant_path(grant), bytes.into()).await
    }

    pub async fn revoke(&self, grant: &Grant) -> Result<()> {
        let (storage, path) = (self.root.storage(), self.grant_path(grant));
        storage.delete(vec![path.clone()]).await?;
        storage.sync_deletion(&path).await
    }

    /// Takes away the grants on `object` and on what lies within it, and gives them to its `new_name` if it has one.
    pub async fn move_grants(&self, object: &[String], new_name: Option<&[String]>) -> Result<()> {
        for grant in self.grants(None).await?.into_iter().filter(|it| it.on.starts_with(object)) {
            if let Some(name) = new_name {
                self.grant(&Grant { on: [name, &grant.on[object.len()..]].concat(), ..grant.clone() })
                    .await?;
            }
            self.revoke(&grant).await?;
        }
        Ok(())
    }

    /// A file that is damaged, or that lies where `REVOKE` would not find it, grants nothing.
    async fn read_grant(&self, path: Path) -> Result<Option<Grant>> {
        if let Some(known) = self.known_grants.get(&path) {
            return Ok(Some(known));
        }
        let bytes = match self.root.store().get(&path).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            other => other?.bytes().await?,
        };
        let read = || {
            let damaged = |error| ErrorClass::Damaged.error(error);
            match serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).map_err(damaged)? {
                Versioned { version: FORMAT_VERSION, record } => {
                    serde_json::from_value::<Grant>(record).map_err(damaged)
                }
                Versioned { version, .. } => {
                    not_impl_err!("it has format version {version}, from a newer Weir")
                }
            }
        };
        let grant = read().inspect_err(|error| tracing::warn!(%path, %error, "a grant does not count")).ok();
        let grant = grant.filter(|it| !it.on.is_empty() && self.grant_path(it) == path);
        grant.iter().for_each(|it| self.known_grants.insert(path.clone(), it.clone()));
        Ok(grant)
    }

    fn grants_folder(&self) -> Path {
        self.root.root().clone().join("_weir").join("grants")
    }

    fn grant_path(&self, Grant { user, on, privilege }: &Grant) -> Path {
        let file = format!("{privilege:?}.json").to_lowercase();
        [user].into_iter().chain(on).chain([&file]).fold(self.grants_folder(), |path, it| path.join(&**it))
    }
}
