//! What the catalog stores: one JSON file for each schema, view, external table, function and shallow clone.
//!
//! `_weir/schemas/SCHEMA.json`, `_weir/names/SCHEMA/NAME.json`, `_weir/functions/SCHEMA/NAME.json` and
//! `_weir/clones/ID.json`, with the names in lower case.

use datafusion_common::{Result, exec_datafusion_err, not_impl_err};
use futures::{StreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use weir_error::ErrorClass;

use super::Warehouse;
use crate::entry::Record;

/// Version 2 adds the `catalog` of a view or a function. A record without one is written as version 1.
const FORMAT_VERSION: u32 = 2;
pub(super) const CONCURRENT_READS: usize = 16;

/// Records whose names must differ.
#[derive(Clone, Copy)]
pub enum Shelf<'a> {
    Schemas,
    /// The views and external tables of a schema.
    Relations(&'a str),
    Functions(&'a str),
    Clones,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Versioned<T> {
    pub(super) version: u32,
    #[serde(flatten)]
    pub(super) record: T,
}

impl Warehouse {
    pub async fn record(&self, shelf: Shelf<'_>, name: &str) -> Result<Option<Record>> {
        self.read(&self.path(shelf, name)).await
    }

    /// A damaged one is left out.
    pub async fn records(&self, shelf: Shelf<'_>) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for read in self.read_all(shelf).await? {
            match read {
                Ok(record) => records.extend(record),
                Err(error) => tracing::warn!(%error, "left out of a listing"),
            }
        }
        Ok(records)
    }

    pub(super) async fn read_all(&self, shelf: Shelf<'_>) -> Result<Vec<Result<Option<Record>>>> {
        let files = self.root.store().list_with_delimiter(Some(&self.folder(shelf))).await?.objects;
        let reads = stream::iter(files).map(|file| async move { self.read(&file.location).await });
        Ok(reads.buffered(CONCURRENT_READS).collect().await)
    }

    /// Returns false if a record of its name is there, and is not to be replaced.
    pub async fn put(&self, shelf: Shelf<'_>, mut record: Record, replace: bool) -> Result<bool> {
        let mut version = 1;
        match record.content.default_catalog() {
            Some(catalog) if *catalog == self.name => catalog.clear(),
            Some(_) => version = 2,
            None => {}
        }
        let path = self.path(shelf, &record.name);
        let bytes = serde_json::to_vec_pretty(&Versioned { version, record });
        let bytes = bytes.map_err(|error| exec_datafusion_err!("{error}"))?;
        let storage = self.root.storage();
        if replace {
            storage.put(&path, bytes.into()).await.map(|()| true)
        } else {
            storage.create(&path, bytes.into()).await
        }
    }

    pub async fn delete_record(&self, shelf: Shelf<'_>, name: &str) -> Result<()> {
        let (storage, path) = (self.root.storage(), self.path(shelf, name));
        storage.delete(vec![path.clone()]).await?;
        storage.sync_deletion(&path).await
    }

    async fn read(&self, path: &Path) -> Result<Option<Record>> {
        let bytes = match self.root.store().get(path).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            other => other?.bytes().await?,
        };
        let damaged =
            |error| ErrorClass::Damaged.error(format!("the catalog record {path} is damaged: {error}"));
        let Versioned { version, record } =
            serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).map_err(damaged)?;
        if version > FORMAT_VERSION {
            return not_impl_err!(
                "the catalog record {path} has format version {version}, from a newer Weir"
            );
        }
        let mut record: Record = serde_json::from_value(record).map_err(damaged)?;
        if let Some(catalog) = record.content.default_catalog().filter(|it| it.is_empty()) {
            catalog.clone_from(&self.name);
        }
        Ok(Some(record))
    }

    fn folder(&self, shelf: Shelf<'_>) -> Path {
        let own = self.root.root().clone().join("_weir");
        match shelf {
            Shelf::Schemas => own.join("schemas"),
            Shelf::Clones => own.join("clones"),
            Shelf::Relations(schema) => own.join("names").join(schema.to_lowercase()),
            Shelf::Functions(schema) => own.join("functions").join(schema.to_lowercase()),
        }
    }

    fn path(&self, shelf: Shelf<'_>, name: &str) -> Path {
        self.folder(shelf).join(format!("{}.json", name.to_lowercase()))
    }
}
