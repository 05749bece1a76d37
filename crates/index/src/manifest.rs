//! The manifest: a table's indexes and their segments. Each change writes the next number, by a conditional put.

use std::cmp::Reverse;

use datafusion_common::{Result, exec_datafusion_err};
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use weir_delta::{ColumnPath, Layout};
use weir_error::ErrorClass;

use crate::folder::{Folder, Id};
use crate::key::{Key, find_column};
use crate::segment::Segment;

/// Of the manifest, and of the objects that it lists.
const FORMAT_VERSION: u64 = 1;
const MAX_LOST_RACES: usize = 200;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// Another table may have taken the place of this one.
    pub(crate) table_id: String,
    pub indexes: Vec<Index>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    pub id: Id,
    pub name: String,
    /// In milliseconds since 1970.
    pub created: i64,
    /// The names by which data files know the column.
    pub physical_path: Vec<String>,
    pub segments: Vec<Segment>,
}

impl Index {
    pub fn is_named(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }

    pub fn column(&self, layout: &Layout) -> Option<ColumnPath> {
        find_column(layout, &self.physical_path)
    }

    /// Unless the column is gone, or can be no key any more.
    pub fn key(&self, layout: &Layout) -> Option<Key> {
        Key::of(layout, &self.column(layout)?).ok()
    }

    pub fn segments_for(&self, key: &Key) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.domain == key.domain)
    }

    /// Does nothing if one of `old` is gone: whoever took it may have erased keys that `new` still have.
    pub fn replace(&mut self, old: &[Id], new: &[Segment]) {
        let has = |id: Id| self.segments.iter().any(|segment| segment.id == id);
        if old.iter().all(|&id| has(id)) && !new.iter().any(|segment| has(segment.id)) {
            self.segments.retain(|segment| !old.contains(&segment.id));
            self.segments.extend_from_slice(new);
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = Id> {
        self.segments.iter().flat_map(Segment::objects)
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(Segment::bytes).fold(0, u64::saturating_add)
    }

    /// The rows that share a key, roughly, if `rows` are covered. A key of several parts counts for each.
    pub fn rows_per_key(&self, rows: f64) -> f64 {
        let keys: f64 = self.segments.iter().flat_map(|it| &it.parts).map(|part| part.keys as f64).sum();
        (rows / keys.max(1.0)).max(1.0)
    }
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    version: u64,
    checksum: u32,
    #[serde(borrow)]
    manifest: &'a RawValue,
}

/// The manifests in a folder, the newest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Listing(Vec<(u64, ObjectMeta)>);

impl Listing {
    pub(crate) async fn of(folder: &Folder) -> Result<Self> {
        if !folder.may_exist() {
            return Ok(Self::default());
        }
        let listed: Vec<ObjectMeta> =
            folder.table.store().list(Some(&folder.manifests())).try_collect().await?;
        let numbered = |file: ObjectMeta| {
            let number =
                file.location.filename()?.strip_suffix(".json")?.parse::<i64>().ok()?.try_into().ok()?;
            (file.location == folder.manifests().join(name_of(number))).then_some((number, file))
        };
        Ok(Self(listed.into_iter().filter_map(numbered).sorted_by_key(|it| Reverse(it.0)).collect()))
    }

    fn newest(&self) -> u64 {
        self.0.first().map_or(0, |it| it.0)
    }

    /// The newest that is whole, or `None` if one has been deleted since the listing.
    async fn read(&self, folder: &Folder, table_id: &str) -> Result<Option<Manifest>> {
        for (_, file) in self.0.iter().filter(|it| it.1.size <= MAX_BYTES) {
            let bytes = match folder.table.store().get(&file.location).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                other => other?.bytes().await?,
            };
            match decode(&bytes)? {
                Some(manifest) if manifest.table_id == table_id => return Ok(Some(manifest)),
                Some(_) => break,
                None => tracing::warn!(path = %file.location, "a manifest of indexes is damaged"),
            }
        }
        Ok(Some(Manifest { table_id: table_id.into(), indexes: Vec::new() }))
    }
}

impl Manifest {
    /// Starts from `listing`, and lists again if that is out of date.
    pub(crate) async fn read(
        folder: &Folder,
        table_id: &str,
        mut listing: Listing,
    ) -> Result<(Self, Listing)> {
        for _ in 0..MAX_LOST_RACES {
            match listing.read(folder, table_id).await? {
                Some(manifest) => return Ok((manifest, listing)),
                None => listing = Listing::of(folder).await?,
            }
        }
        Err(contended(folder))
    }

    /// `change` runs again if another came first, or may have, and must then do nothing that it has done already.
    /// With `renews`, a manifest is written even if nothing changes, unless there is none.
    pub(crate) async fn update(
        folder: &Folder,
        table_id: &str,
        renews: bool,
        change: &(dyn Fn(&mut Self) -> Result<()> + Sync),
    ) -> Result<(Self, Listing)> {
        let mut listing = Listing::of(folder).await?;
        for _ in 0..MAX_LOST_RACES {
            let (before, known) = Self::read(folder, table_id, listing).await?;
            let mut after = before.clone();
            change(&mut after)?;
            if after == before && (!renews || known.0.is_empty()) {
                return Ok((after, known));
            }
            folder.check_inside()?;
            let number = known.newest() + 1;
            let path = folder.manifests().join(name_of(number));
            let is_own = folder.table.storage().create(&path, after.encode()?.into()).await?;
            // The number may have been free only because it was trimmed, and then a higher one counts.
            listing = Listing::of(folder).await?;
            if is_own && listing.newest() == number {
                // The one before stands in for this one, should it be damaged.
                let old = listing.0.drain(listing.0.len().min(2)..).map(|it| it.1.location).collect();
                if let Err(error) = folder.delete_paths(old).await {
                    tracing::warn!(table = %folder.table, %error, "old manifests of indexes are left behind");
                }
                return Ok((after, listing));
            }
        }
        Err(contended(folder))
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let encoded = serde_json::value::to_raw_value(self).and_then(|manifest| {
            let checksum = crc32fast::hash(manifest.get().as_bytes());
            serde_json::to_vec(&Envelope { version: FORMAT_VERSION, checksum, manifest: &manifest })
        });
        let fitting = encoded.ok().filter(|bytes| bytes.len() as u64 <= MAX_BYTES);
        fitting.ok_or_else(|| exec_datafusion_err!("the indexes have too many segments; run OPTIMIZE"))
    }
}

/// `None` if it is damaged.
fn decode(bytes: &[u8]) -> Result<Option<Manifest>> {
    if let Ok(Header { version }) = serde_json::from_slice(bytes)
        && version > FORMAT_VERSION
    {
        return Err(ErrorClass::Unsupported
            .error(format!("the table's indexes have format version {version}, which takes a newer Weir")));
    }
    let envelope = serde_json::from_slice::<Envelope>(bytes).ok();
    let whole = envelope.filter(|it| crc32fast::hash(it.manifest.get().as_bytes()) == it.checksum);
    Ok(whole.and_then(|it| serde_json::from_str(it.manifest.get()).ok()))
}

fn name_of(number: u64) -> String {
    format!("{number:020}.json")
}

fn contended(folder: &Folder) -> datafusion_common::DataFusionError {
    ErrorClass::Unavailable
        .error(format!("{MAX_LOST_RACES} other changes to the indexes of {} came first", folder.table))
}
