//! The catalog of a warehouse.
//!
//! A folder of the warehouse with a Delta log is a table, with no record of it anywhere else.
//! Views, external tables, functions and empty schemas are [`records`].

mod clones;
mod grants;
mod listing;
mod records;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion_common::{DataFusionError, Result, plan_err};
use weir_delta::{Location, is_delta_table};

pub use self::clones::Borrower;
pub use self::grants::{Grant, Privilege};
use self::listing::Folders;
pub use self::records::Shelf;
use crate::catalog::{Catalog, NewTable, no_table};
use crate::entry::{Content, Entry, Function, Place, Record};
use crate::lake::{Lake, no_table_at};

const CACHED_NAMES: u64 = 10_000;

pub struct Warehouse {
    name: String,
    root: Location,
    lake: Arc<Lake>,
    /// Where a schema and a name, as they were spelled, last led. Only a hint: the log there decides.
    folders: moka::sync::Cache<(String, String), Location>,
    /// What the files of grants hold. Only a listing tells which are still there.
    known_grants: moka::sync::Cache<object_store::path::Path, Grant>,
}

impl Warehouse {
    pub(crate) fn new(name: &str, root: Location, lake: Arc<Lake>) -> Result<Self> {
        if root.local_path().is_some_and(|path| path.components().as_path().is_file()) {
            return plan_err!("the warehouse {root} is a file, not a folder");
        }
        let (folders, known_grants) =
            (moka::sync::Cache::new(CACHED_NAMES), moka::sync::Cache::new(CACHED_NAMES));
        Ok(Self { name: name.into(), root, lake, folders, known_grants })
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    async fn missing(&self, schema: &str, name: &str) -> Result<DataFusionError> {
        Ok(match Folders::of(&self.schema_location(schema).await?).await?.matching(name)?.first() {
            Some(folder) => no_table_at(folder),
            None => no_table(schema, name, &self.tables(schema).await?),
        })
    }

    /// Each name that the wanted schemas have for the table at `location`, after its schema.
    pub async fn names_of(
        &self,
        location: &Location,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, String)>> {
        let is_it = |other: &Location| other.contains(location.url()) && location.contains(other.url());
        let (last, mut names) =
            (location.resolved()?.root().filename().unwrap_or_default().to_owned(), Vec::new());
        for schema in self.schemas().await?.into_iter().filter(|it| is_wanted(it)).collect::<Vec<_>>() {
            let external = self.records(Shelf::Relations(&schema)).await?.into_iter().filter(|record| {
                matches!(&record.content, Content::External { location } if Location::parse(location).is_ok_and(|it| is_it(&it)))
            });
            for name in external.map(|it| it.name).chain([last.clone()]).collect::<Vec<_>>() {
                if let Some(Place::Managed(own) | Place::External(own)) = self.place(&schema, &name).await?
                    && is_it(&own)
                {
                    names.push((schema.clone(), name));
                }
            }
        }
        Ok(names)
    }

    /// The name of an external table whose data lies in `folder`.
    pub(crate) async fn external_within(&self, folder: &Location) -> Result<Option<String>> {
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
}

#[async_trait]
impl Catalog for Warehouse {
    fn name(&self) -> &str {
        &self.name
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        self.schemas_among(&Folders::of(&self.root).await?).await
    }

    async fn has_schema(&self, schema: &str) -> Result<bool> {
        Ok(self.schema_folder(schema).await?.is_some())
    }

    async fn create_schema(&self, schema: &str) -> Result<bool> {
        let record = Record { name: schema.into(), content: Content::Schema };
        Ok(!self.has_schema(schema).await? && self.put(Shelf::Schemas, record, false).await?)
    }

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        // In an object store, a folder without a record has gone with its last table.
        let folder = self.schema_folder(schema).await?;
        self.delete_record(Shelf::Schemas, schema).await?;
        let Some(folder) = folder else { return Ok(()) };
        // It stays if it holds anything that is no table.
        if let Some(path) = folder.local_path() {
            let _ = std::fs::remove_dir(path);
        }
        folder.storage().delete_folder_markers(vec![folder.root().clone()]).await
    }

    async fn tables(&self, schema: &str) -> Result<Vec<(String, bool)>> {
        self.tables_at(schema, &self.schema_location(schema).await?).await
    }

    async fn tables_of(
        &self,
        is_wanted: &(dyn for<'a> Fn(&'a str) -> bool + Sync),
    ) -> Result<Vec<(String, String, bool)>> {
        self.tables_in(is_wanted).await
    }

    async fn place(&self, schema: &str, name: &str) -> Result<Option<Place>> {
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

    async fn find(&self, schema: &str, name: &str) -> Result<Entry> {
        let key = (schema.to_owned(), name.to_owned());
        let unreadable = |error: DataFusionError| error.context(format!("cannot read the table {name}"));
        if let Some(folder) = self.folders.get(&key)
            && self.lake.access().check_table(&folder).is_ok()
            && let Some(snapshot) = self.lake.latest(&folder).await.map_err(unreadable)?
        {
            return Ok(Entry::Table { snapshot, is_external: false });
        }
        let (location, is_external) = match self.place(schema, name).await? {
            Some(Place::View(view)) => return Ok(Entry::View(view)),
            Some(Place::Managed(location)) => (location, false),
            Some(Place::External(location)) => (location, true),
            Some(Place::Foreign(_)) | None => return Err(self.missing(schema, name).await?),
        };
        let snapshot = self.lake.open(name, &location).await?;
        if !is_external {
            self.folders.insert(key, location);
        }
        Ok(Entry::Table { snapshot, is_external })
    }

    async fn new_table(&self, schema: &str, name: &str, path: Option<&str>) -> Result<NewTable> {
        let schema_location = self.schema_location(schema).await?;
        let (own, access) = (schema_location.child(name)?, self.lake.access());
        access.check_table(&own)?;
        let location = path.map_or(Ok(own.clone()), |path| access.location(path))?;
        if [self.root.url(), schema_location.url()].contains(&location.url()) {
            return plan_err!("{location} is the folder of a schema, and cannot be that of a table");
        }
        Ok(NewTable { is_external: location.url() != own.url(), location })
    }

    async fn register(&self, schema: &str, name: &str, location: &Location) -> Result<bool> {
        let record =
            Record { name: name.into(), content: Content::External { location: location.to_string() } };
        self.put(Shelf::Relations(schema), record, false).await
    }

    async fn unregister(&self, schema: &str, name: &str) -> Result<()> {
        self.delete_record(Shelf::Relations(schema), name).await
    }

    async fn function(&self, schema: &str, name: &str) -> Result<Option<Function>> {
        Ok(match self.record(Shelf::Functions(schema), name).await? {
            Some(Record { content: Content::Function(function), .. }) => Some(function),
            _ => None,
        })
    }

    async fn functions(&self, schema: &str) -> Result<Vec<String>> {
        Ok(self.records(Shelf::Functions(schema)).await?.into_iter().map(|it| it.name).collect())
    }
}
