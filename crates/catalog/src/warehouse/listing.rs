//! Finds and lists the warehouse's schemas and tables.

use std::collections::HashMap;
use std::io::ErrorKind;

use datafusion_common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use weir_delta::{Location, is_delta_table};

use super::{Shelf, Warehouse};
use crate::catalog::{DEFAULT_SCHEMA, no_schema};
use crate::entry::Content;

const CONCURRENT_LOOKUPS: usize = 16;

/// The folders within one, by their names in lower case.
pub(super) struct Folders {
    parent: Location,
    names: HashMap<String, Vec<String>>,
}

impl Folders {
    pub(super) async fn of(parent: &Location) -> Result<Self> {
        let listing = parent.store().list_with_delimiter(Some(parent.root())).await?;
        let names = listing.common_prefixes.iter().filter_map(|it| it.filename());
        let names = names.filter(|it| !it.starts_with(['_', '.'])).map(|it| (it.to_lowercase(), it.into()));
        Ok(Self { parent: parent.clone(), names: names.into_group_map() })
    }

    /// Those that are called `name` in any letter case, the exact one first.
    pub(super) fn matching(&self, name: &str) -> Result<Vec<Location>> {
        let names = self.names.get(&name.to_lowercase()).into_iter().flatten();
        names.sorted_by_key(|other| *other != name).map(|other| self.parent.child(other)).collect()
    }

    /// Each name, with whether it is a table's. A folder that cannot be looked into is not.
    async fn classified(&self) -> Result<Vec<(String, bool)>> {
        let classify = |name: String| async move {
            Ok((name.clone(), is_delta_table(&self.parent.child(&name)?).await.unwrap_or(false)))
        };
        let names = self.names.values().flatten().cloned().sorted();
        stream::iter(names).map(classify).buffered(CONCURRENT_LOOKUPS).try_collect().await
    }

    async fn tables(&self) -> Result<Vec<String>> {
        Ok(self.classified().await?.into_iter().filter(|it| it.1).map(|(name, _)| name).collect())
    }
}

impl Warehouse {
    /// The folder of a schema that must exist.
    pub async fn schema_location(&self, schema: &str) -> Result<Location> {
        self.schema_folder(schema).await?.ok_or_else(|| no_schema(schema))
    }

    pub(super) async fn schema_folder(&self, schema: &str) -> Result<Option<Location>> {
        if schema.eq_ignore_ascii_case(DEFAULT_SCHEMA) {
            return Ok(Some(self.root.clone()));
        }
        self.schema_folder_among(&Folders::of(&self.root).await?, schema).await
    }

    async fn schema_folder_among(&self, top: &Folders, schema: &str) -> Result<Option<Location>> {
        for name in [format!("{schema}.db"), schema.into()] {
            for folder in top.matching(&name)? {
                if !is_delta_table(&folder).await? {
                    return Ok(Some(folder));
                }
            }
        }
        self.record(Shelf::Schemas, schema)
            .await?
            .map(|record| self.root.child(&format!("{}.db", record.name)))
            .transpose()
    }

    pub(super) async fn schemas_among(&self, top: &Folders) -> Result<Vec<String>> {
        let mut names = vec![DEFAULT_SCHEMA.to_owned()];
        for (name, _) in top.classified().await?.into_iter().filter(|it| !it.1) {
            let folder = self.root.child(&name)?;
            // A volume's `lost+found` is closed to all but root.
            let is_closed =
                |path| std::fs::read_dir(path).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
            if folder.local_path().is_some_and(is_closed) {
                continue;
            }
            if let Some(schema) = name.strip_suffix(".db") {
                names.push(schema.into());
            } else if !Folders::of(&folder).await?.tables().await?.is_empty() {
                names.push(name);
            }
        }
        names.extend(self.records(Shelf::Schemas).await?.into_iter().map(|record| record.name));
        Ok(names.into_iter().unique_by(|name| name.to_lowercase()).sorted().collect())
    }

    pub(super) async fn tables_at(
        &self,
        schema: &str,
        schema_location: &Location,
    ) -> Result<Vec<(String, bool)>> {
        let mut all = Vec::new();
        for name in Folders::of(schema_location).await?.tables().await? {
            // Whoever goes on to describe each table need not list the folders again.
            self.folders.insert((schema.into(), name.clone()), schema_location.child(&name)?);
            all.push((name, false));
        }
        let others = self.records(Shelf::Relations(schema)).await?.into_iter();
        all.extend(others.map(|it| (it.name, matches!(it.content, Content::View(_)))));
        Ok(all.into_iter().unique_by(|(name, _)| name.to_lowercase()).sorted().collect())
    }

    pub(super) async fn tables_in(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, String, bool)>> {
        let (top, mut all) = (Folders::of(&self.root).await?, Vec::new());
        for schema in self.schemas_among(&top).await? {
            let schema_location = match schema.as_str() {
                other if !is_wanted(other) => None,
                DEFAULT_SCHEMA => Some(self.root.clone()),
                other => self.schema_folder_among(&top, other).await?,
            };
            // A schema may also have been dropped since it was listed.
            let Some(schema_location) = schema_location else { continue };
            let tables = self.tables_at(&schema, &schema_location).await?;
            all.extend(tables.into_iter().map(|(name, is_view)| (schema.clone(), name, is_view)));
        }
        Ok(all)
    }
}
