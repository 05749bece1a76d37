//! The catalog of a warehouse.
//!
//! A folder of the warehouse with a Delta log is a table, with no record of it anywhere else.
//! Views, external tables, functions and empty schemas are [`records`].

mod clones;
mod listing;
mod records;

use std::sync::Arc;

use datafusion_common::{Result, plan_datafusion_err, plan_err};
use futures::future::OptionFuture;
use weir_delta::{Location, Snapshot, SnapshotCache, is_delta_table};
use weir_index::IndexCache;

pub use self::clones::Borrower;
use self::listing::Folders;
pub use self::records::Shelf;
use crate::access::Access;
use crate::entry::{Content, Entry, Place, Record};

pub const DEFAULT_SCHEMA: &str = "default";
const CACHED_NAMES: u64 = 10_000;

pub struct Catalog {
    warehouse: Location,
    access: Arc<Access>,
    snapshots: SnapshotCache,
    indexes: IndexCache,
    /// Where a schema and a name, as they were spelled, last led. Only a hint: the log there decides.
    folders: moka::sync::Cache<(String, String), Location>,
}

impl Catalog {
    /// `allowed_paths` are where statements may reach beside the warehouse. `None` lets them reach anything.
    pub fn new(warehouse: &str, allowed_paths: Option<Vec<String>>, cache_bytes: u64) -> Result<Self> {
        let warehouse = Location::parse(warehouse)?;
        if warehouse.local_path().is_some_and(|path| path.components().as_path().is_file()) {
            return plan_err!("the warehouse {warehouse} is a file, not a folder");
        }
        let access = Arc::new(Access::new(&warehouse, allowed_paths)?);
        Ok(Self {
            warehouse,
            access,
            snapshots: SnapshotCache::new(cache_bytes / 2),
            indexes: IndexCache::new(cache_bytes / 2),
            folders: moka::sync::Cache::new(CACHED_NAMES),
        })
    }

    pub fn access(&self) -> &Arc<Access> {
        &self.access
    }

    pub fn indexes(&self) -> &IndexCache {
        &self.indexes
    }

    /// The newest snapshot of the table at `location`, if there is one.
    pub async fn latest(&self, location: &Location) -> Result<Option<Arc<Snapshot>>> {
        // The list of a remote table's indexes is brought up to date within the same round trip.
        let known = self.snapshots.last_seen(location).filter(|_| location.local_path().is_none());
        let indexes = OptionFuture::from(known.as_ref().map(|it| self.indexes.recent(it)));
        futures::future::join(self.snapshots.latest(location), indexes).await.0
    }

    pub async fn find(&self, schema: &str, name: &str) -> Result<Entry> {
        let key = (schema.to_owned(), name.to_owned());
        let unreadable = |error: datafusion_common::DataFusionError| {
            error.context(format!("cannot read the table {name}"))
        };
        if let Some(folder) = self.folders.get(&key)
            && self.access.check_table(&folder).is_ok()
            && let Some(snapshot) = self.latest(&folder).await.map_err(unreadable)?
        {
            return Ok(Entry::Table { snapshot, is_external: false });
        }
        let (location, is_external) = match self.place(schema, name).await? {
            Some(Place::View(view)) => return Ok(Entry::View(view)),
            Some(Place::Managed(location)) => (location, false),
            Some(Place::External(location)) => (location, true),
            None => return Err(self.missing(schema, name).await?),
        };
        self.access.check_table(&location)?;
        let snapshot =
            self.latest(&location).await.map_err(unreadable)?.ok_or_else(|| no_table_at(&location))?;
        if !is_external {
            self.folders.insert(key, location);
        }
        Ok(Entry::Table { snapshot, is_external })
    }

    pub async fn place(&self, schema: &str, name: &str) -> Result<Option<Place>> {
        if let Some(schema_location) = self.schema_folder(schema).await? {
            for folder in Folders::of(&schema_location).await?.matching(name)? {
                if is_delta_table(&folder).await? {
                    return Ok(Some(Place::Managed(folder)));
                }
            }
        }
        Ok(match self.record(Shelf::Relations(schema), name).await?.map(|record| record.content) {
            Some(Content::View(view)) => Some(Place::View(view)),
            Some(Content::External { location }) => Some(Place::External(Location::parse(&location)?)),
            Some(Content::Schema | Content::Function(_) | Content::Clone { .. }) | None => None,
        })
    }

    async fn missing(&self, schema: &str, name: &str) -> Result<datafusion_common::DataFusionError> {
        if let Some(folder) = Folders::of(&self.schema_location(schema).await?).await?.matching(name)?.first()
        {
            return Ok(no_table_at(folder));
        }
        let (lower, tables) = (name.to_lowercase(), self.tables(schema).await?);
        let near = tables
            .iter()
            .find(|(other, _)| lower.len() < 200 && strsim::osa_distance(&other.to_lowercase(), &lower) <= 2);
        let hint = near.map(|(other, _)| format!("; did you mean {other}?")).unwrap_or_default();
        Ok(plan_datafusion_err!("the table {name} was not found in the schema {schema}{hint}"))
    }

    /// The name of an external table whose data lies in `folder`.
    pub async fn external_within(&self, folder: &Location) -> Result<Option<String>> {
        for schema in self.schemas().await? {
            for Record { name, content } in self.records(Shelf::Relations(&schema)).await? {
                if matches!(content, Content::External { location } if Location::parse(&location).is_ok_and(|it| folder.contains(it.url())))
                {
                    return Ok(Some(format!("{schema}.{name}")));
                }
            }
        }
        Ok(None)
    }

    pub fn warehouse(&self) -> &Location {
        &self.warehouse
    }
}

pub fn no_table_at(location: &Location) -> datafusion_common::DataFusionError {
    plan_datafusion_err!("{location} is not a Delta table: it has no _delta_log with a commit")
}

/// Refuses a name that could not be told from the warehouse's own folders.
pub fn check_name(name: &str) -> Result<()> {
    let is_odd = |c: char| c.is_control() || ['/', '\\', '.'].contains(&c);
    if name.is_empty() || name.len() > 200 || name.starts_with('_') || name.contains(is_odd) {
        return plan_err!(
            "'{name}' cannot be a name: it needs 1 to 200 bytes, no slash or dot, and no _ at its start"
        );
    }
    Ok(())
}
