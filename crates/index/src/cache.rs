//! What one process keeps of all indexes, within one limit: manifests, lists of files, directories and pages.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use datafusion_common::Result;
use itertools::Itertools;
use tokio::sync::Semaphore;
use weir_delta::{FileIndex, Snapshot};

use crate::coverage::{Coverage, Places};
use crate::folder::{Folder, Id};
use crate::manifest::{Listing, Manifest};
use crate::part::{Page, Part};
use crate::segment::{CoveredFile, Segment};

/// How long a manifest in object storage is taken to be the newest, while its table does not change.
const FRESH: Duration = Duration::from_secs(5);
/// What look-ups may have on its way from storage.
const FETCH_KIBIBYTES: u32 = 32 << 10;
const ITEM_BYTES: usize = 200;

#[derive(Clone)]
pub struct IndexCache {
    items: moka::sync::Cache<Name, Item>,
    fetching: Arc<Semaphore>,
}

/// A number stands for a folder, a page, or the serial number of a list of files.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Name {
    Manifest(String),
    Places(u64),
    Files(u64, Id),
    Coverage(u64, Id),
    Directory(u64, Id),
    Page(u64, Id, usize),
}

#[derive(Clone)]
enum Item {
    Manifest(Arc<Known>),
    Places(Arc<Places>),
    Files(Arc<[CoveredFile]>),
    Coverage(Arc<Coverage>),
    Directory(Arc<[Page]>),
    Page(Bytes),
}

struct Known {
    manifest: Arc<Manifest>,
    listing: Listing,
    table_version: u64,
    listed: Instant,
}

/// The indexes of one table, as they were at some moment.
#[derive(Clone)]
pub struct Indexes {
    pub manifest: Arc<Manifest>,
    pub folder: Folder,
    /// Stands for the folder.
    scope: u64,
    cache: IndexCache,
}

impl std::fmt::Debug for Indexes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.manifest.indexes.iter().map(|index| &index.name)).finish()
    }
}

impl IndexCache {
    pub fn new(bytes: u64) -> Self {
        let weigh = |_: &Name, item: &Item| {
            let bytes = match item {
                Item::Manifest(known) => {
                    let segments = known.manifest.indexes.iter().flat_map(|index| &index.segments);
                    segments.map(|it| (it.parts.len() + 2) * size_of::<Part>()).sum::<usize>()
                        + 4 * ITEM_BYTES
                }
                Item::Places(places) => places.bytes(),
                Item::Files(files) => size_of_val(&**files),
                Item::Coverage(coverage) => coverage.bytes(),
                Item::Directory(pages) => size_of_val(&**pages),
                Item::Page(bytes) => bytes.len(),
            };
            (bytes + ITEM_BYTES).try_into().unwrap_or(u32::MAX)
        };
        let items = moka::sync::Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        Self {
            items: items.max_capacity(bytes).weigher(weigh).build(),
            fetching: Arc::new(Semaphore::new(FETCH_KIBIBYTES as usize)),
        }
    }

    /// Those of `table`, if it has any that can be read. They may be a few seconds out of date.
    pub async fn recent(&self, table: &Snapshot) -> Option<Indexes> {
        let is_fresh = |known: &Arc<Known>| {
            table.location.url().scheme() != "file"
                && known.table_version >= table.version
                && known.listed.elapsed() < FRESH
        };
        let indexes = match self.known(table).filter(is_fresh) {
            Some(known) => self.indexes(table, known.manifest.clone()),
            None => self.newest(table).await.unwrap_or_else(|error| {
                tracing::warn!(table = %table.location, %error, "the indexes cannot be read");
                let none = Manifest { table_id: table.metadata.id.clone(), indexes: Vec::new() };
                self.remember(table, none.into(), Listing::default())
            }),
        };
        Some(indexes).filter(|it| !it.manifest.indexes.is_empty())
    }

    pub async fn newest(&self, table: &Snapshot) -> Result<Indexes> {
        let folder = Folder::of(&table.location);
        let listing = Listing::of(&folder).await?;
        if let Some(known) = self.known(table).filter(|known| known.listing == listing) {
            return Ok(self.remember(table, known.manifest.clone(), listing));
        }
        let (manifest, listing) = Manifest::read(&folder, &table.metadata.id, listing).await?;
        Ok(self.remember(table, manifest.into(), listing))
    }

    /// `change` may run several times, also on a manifest that it has changed already.
    pub async fn update(
        &self,
        table: &Snapshot,
        change: &(dyn Fn(&mut Manifest) -> Result<()> + Sync),
    ) -> Result<Indexes> {
        let (manifest, listing) =
            Manifest::update(&Folder::of(&table.location), &table.metadata.id, false, change).await?;
        Ok(self.remember(table, manifest.into(), listing))
    }

    /// Writes the manifest again, so that the one which stands in for it says the same: it has every index, and no
    /// bound of a dead segment.
    pub async fn renew(&self, table: &Snapshot) -> Result<Indexes> {
        let (manifest, listing) =
            Manifest::update(&Folder::of(&table.location), &table.metadata.id, true, &|_| Ok(())).await?;
        Ok(self.remember(table, manifest.into(), listing))
    }

    fn known(&self, table: &Snapshot) -> Option<Arc<Known>> {
        match self.items.get(&Name::Manifest(table.location.handle()))? {
            Item::Manifest(known) if known.manifest.table_id == table.metadata.id => Some(known),
            _ => None,
        }
    }

    fn remember(&self, table: &Snapshot, manifest: Arc<Manifest>, listing: Listing) -> Indexes {
        let known = Known {
            manifest: manifest.clone(),
            listing,
            table_version: table.version,
            listed: Instant::now(),
        };
        self.items.insert(Name::Manifest(table.location.handle()), Item::Manifest(known.into()));
        self.indexes(table, manifest)
    }

    fn indexes(&self, table: &Snapshot, manifest: Arc<Manifest>) -> Indexes {
        let scope = twox_hash::XxHash3_64::oneshot(table.location.handle().as_bytes());
        Indexes { manifest, folder: Folder::of(&table.location), scope, cache: self.clone() }
    }
}

impl Indexes {
    pub async fn coverage(&self, segment: &Segment, files: &FileIndex) -> Result<Arc<Coverage>> {
        let (items, name) = (&self.cache.items, Name::Coverage(files.serial(), segment.id));
        if let Some(Item::Coverage(coverage)) = items.get(&name) {
            return Ok(coverage);
        }
        let listed = match items.get(&Name::Files(self.scope, segment.id)) {
            Some(Item::Files(listed)) => listed,
            _ => segment.read_files(&self.folder).await?.into(),
        };
        let places = match items.get(&Name::Places(files.serial())) {
            Some(Item::Places(places)) => places,
            _ => Places::of(files).into(),
        };
        let coverage = Arc::new(Coverage::new(listed.to_vec(), files, &places));
        items.insert(Name::Files(self.scope, segment.id), Item::Files(listed));
        items.insert(Name::Places(files.serial()), Item::Places(places));
        items.insert(name, Item::Coverage(coverage.clone()));
        Ok(coverage)
    }

    pub(crate) async fn directory(&self, part: &Part) -> Result<Arc<[Page]>> {
        let name = Name::Directory(self.scope, part.id);
        if let Some(Item::Directory(pages)) = self.cache.items.get(&name) {
            return Ok(pages);
        }
        let pages: Arc<[Page]> = part.directory(&self.folder).await?.into();
        self.cache.items.insert(name, Item::Directory(pages.clone()));
        Ok(pages)
    }

    /// Calls `visit` with the place in `numbers` and the bytes of each of those pages, in any order.
    pub(crate) async fn visit_pages(
        &self,
        part: &Part,
        directory: &[Page],
        numbers: &[usize],
        visit: &mut (dyn FnMut(usize, &[u8]) + Send),
    ) -> Result<()> {
        let name = |at: usize| Name::Page(self.scope, part.id, numbers[at]);
        let mut missing = Vec::new();
        for at in 0..numbers.len() {
            match self.cache.items.get(&name(at)) {
                Some(Item::Page(bytes)) => visit(at, &bytes),
                _ => missing.push(at),
            }
        }
        let pages = missing.iter().map(|&at| &directory[numbers[at]]).collect_vec();
        let Some((first, last)) = pages.first().zip(pages.last()) else { return Ok(()) };
        // A store fetches what lies between pages that are near each other.
        let most = (last.span().end - first.span().start).min(pages.len() as u64 * (1 << 20)) >> 10;
        let _room = self.cache.fetching.acquire_many(most.min(FETCH_KIBIBYTES.into()) as u32).await;
        for (at, bytes) in missing.into_iter().zip(part.read(&self.folder, &pages).await?) {
            visit(at, &bytes);
            // A slice would keep all of that in memory.
            self.cache.items.insert(name(at), Item::Page(Bytes::copy_from_slice(&bytes)));
        }
        Ok(())
    }
}
