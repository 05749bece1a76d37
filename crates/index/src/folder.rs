//! The folder of a table's indexes, and the objects in it.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use datafusion_common::{DataFusionError, Result, exec_err};
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use weir_delta::Location;
use weir_error::ErrorClass;

/// Other engines' `VACUUM` passes over a folder whose name starts with an underscore.
const FOLDER: &str = "_weir/index";

/// Names an index, an object or a data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Id(pub(crate) u128);

impl Id {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().as_u128())
    }

    /// Where the object of this name lies within its table.
    pub fn path(self) -> String {
        format!("{FOLDER}/{self}.keys")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

#[derive(Clone, Debug)]
pub struct Folder {
    pub(crate) table: Location,
    root: Path,
}

impl Folder {
    pub fn of(table: &Location) -> Self {
        let root = FOLDER.split('/').fold(table.root().clone(), Path::join);
        Self { table: table.clone(), root }
    }

    /// False if that is known without a request.
    pub(crate) fn may_exist(&self) -> bool {
        self.table.local_path().is_none_or(|table| table.join(FOLDER).exists())
    }

    /// Must come before anything is written or deleted.
    pub(crate) fn check_inside(&self) -> Result<()> {
        for folder in [FOLDER.into(), format!("{FOLDER}/manifests")] {
            if !self.table.contains(&self.table.resolve(&folder)?) {
                return exec_err!("the folder {folder} is a link that leads outside the table");
            }
        }
        Ok(())
    }

    pub(crate) fn manifests(&self) -> Path {
        self.root.clone().join("manifests")
    }

    fn object(&self, id: Id) -> Path {
        self.root.clone().join(format!("{id}.keys"))
    }

    /// Syncs nothing: what a power cut spoils fails its checksum.
    pub(crate) async fn put(&self, id: Id, bytes: Vec<u8>) -> Result<()> {
        self.check_inside()?;
        Ok(self.table.store().put(&self.object(id), bytes.into()).await.map(drop)?)
    }

    /// Each of `ranges`, which come with their checksums.
    pub(crate) async fn read(&self, id: Id, ranges: &[(Range<u64>, u32)]) -> Result<Vec<Bytes>> {
        let (path, spans) = (self.object(id), ranges.iter().map(|it| it.0.clone()).collect::<Vec<_>>());
        let pieces = match self.table.storage().read_ranges(&path, &spans).await {
            Ok(pieces) => pieces,
            // Each store has an error of its own for a range past the end.
            Err(error) => {
                return Err(match self.table.store().head(&path).await {
                    Ok(found) if spans.iter().any(|span| span.end > found.size) => damaged(id),
                    Err(object_store::Error::NotFound { .. }) => damaged(id),
                    _ => error.into(),
                });
            }
        };
        let is_whole = |(piece, (span, checksum)): (&Bytes, &(Range<u64>, u32))| {
            piece.len() as u64 == span.end - span.start && crc32fast::hash(piece) == *checksum
        };
        if pieces.iter().zip(ranges).all(is_whole) { Ok(pieces) } else { Err(damaged(id)) }
    }

    /// The parts and the lists of files that lie here, in use or not.
    pub async fn objects(&self) -> Result<Vec<(Id, ObjectMeta)>> {
        if !self.may_exist() {
            return Ok(Vec::new());
        }
        let listed: Vec<ObjectMeta> = self.table.store().list(Some(&self.root)).try_collect().await?;
        let named = |object: ObjectMeta| {
            let id = Id::try_from(object.location.filename()?.strip_suffix(".keys")?.to_owned()).ok()?;
            (object.location == self.object(id)).then_some((id, object))
        };
        Ok(listed.into_iter().filter_map(named).collect())
    }

    pub async fn delete(&self, ids: Vec<Id>) -> Result<()> {
        self.delete_paths(ids.into_iter().map(|id| self.object(id)).collect()).await
    }

    pub(crate) async fn delete_paths(&self, paths: Vec<Path>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.check_inside()?;
        self.table.storage().delete(paths).await
    }
}

pub(crate) fn damaged(id: Id) -> DataFusionError {
    ErrorClass::Damaged.error(format!("{} is missing or damaged", id.path()))
}
