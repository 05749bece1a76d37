//! Names, and what they stand for.
//!
//! A folder of the warehouse with a Delta log is a table, with no record of it anywhere else.
//! Views, external tables and empty schemas are [`records`].

mod access;
mod changes;
mod files;
mod listing;
mod records;
mod relation;
mod system;

use std::sync::Arc;

pub(crate) use access::Access;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use listing::Folders;
pub(crate) use records::{Content, Record, View};
pub(crate) use relation::{Relation, Travel, is_streamed, known_rows};
use weir_delta::{Location, Logs, Snapshot};

pub(crate) const CATALOG: &str = "weir";
pub(crate) const DEFAULT_SCHEMA: &str = "default";
const CACHED_NAMES: u64 = 10_000;

pub(crate) enum Entry {
    Table { snapshot: Arc<Snapshot>, is_external: bool },
    View(View),
}

/// Where a name leads, whether or not a table there can be read.
pub(crate) enum Place {
    Managed(Location),
    External(Location),
    View(View),
}

pub(crate) struct Catalog {
    warehouse: Location,
    pub(crate) logs: Logs,
    /// Where a schema and a name, as they were spelled, last led. Only a hint: the log there decides.
    folders: moka::sync::Cache<(String, String), Location>,
}

impl Catalog {
    pub(crate) fn new(warehouse: Location) -> Self {
        Self { warehouse, logs: Logs::default(), folders: moka::sync::Cache::new(CACHED_NAMES) }
    }

    pub(crate) async fn find(&self, schema: &str, name: &str, access: &Access) -> Result<Entry> {
        let key = (schema.to_owned(), name.to_owned());
        let unreadable = |error: datafusion::common::DataFusionError| {
            error.context(format!("cannot read the table {name}"))
        };
        if let Some(folder) = self.folders.get(&key)
            && access.check_table(&folder).is_ok()
            && let Some(snapshot) = self.logs.latest(&folder).await.map_err(unreadable)?
        {
            return Ok(Entry::Table { snapshot, is_external: false });
        }
        let (location, is_external) = match self.place(schema, name).await? {
            Some(Place::View(view)) => return Ok(Entry::View(view)),
            Some(Place::Managed(location)) => (location, false),
            Some(Place::External(location)) => (location, true),
            None => return Err(self.missing(schema, name).await?),
        };
        access.check_table(&location)?;
        let snapshot =
            self.logs.latest(&location).await.map_err(unreadable)?.ok_or_else(|| no_table_at(&location))?;
        if !is_external {
            self.folders.insert(key, location);
        }
        Ok(Entry::Table { snapshot, is_external })
    }

    pub(crate) async fn place(&self, schema: &str, name: &str) -> Result<Option<Place>> {
        if let Some(home) = self.schema_folder(schema).await? {
            for folder in Folders::of(&home).await?.matching(name)? {
                if Logs::exists(&folder).await? {
                    return Ok(Some(Place::Managed(folder)));
                }
            }
        }
        Ok(match self.record(schema, Some(name)).await?.map(|record| record.content) {
            Some(Content::View(view)) => Some(Place::View(view)),
            Some(Content::External { location }) => Some(Place::External(Location::parse(&location)?)),
            Some(Content::Schema) | None => None,
        })
    }

    async fn missing(&self, schema: &str, name: &str) -> Result<datafusion::common::DataFusionError> {
        if let Some(folder) = Folders::of(&self.home(schema).await?).await?.matching(name)?.first() {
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
    pub(crate) async fn external_within(&self, folder: &Location) -> Result<Option<String>> {
        for schema in self.schemas().await? {
            for Record { name, content } in self.records(Some(&schema)).await? {
                if matches!(content, Content::External { location } if Location::parse(&location).is_ok_and(|it| folder.contains(it.url())))
                {
                    return Ok(Some(format!("{schema}.{name}")));
                }
            }
        }
        Ok(None)
    }

    pub(crate) fn warehouse(&self) -> &Location {
        &self.warehouse
    }
}

pub(crate) fn no_table_at(location: &Location) -> datafusion::common::DataFusionError {
    plan_datafusion_err!("{location} is not a Delta table: it has no _delta_log with a commit")
}

/// Refuses a name that could not be told from the warehouse's own folders.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_odd = |c: char| c.is_control() || ['/', '\\', '.'].contains(&c);
    if name.is_empty() || name.len() > 200 || name.starts_with('_') || name.contains(is_odd) {
        return plan_err!(
            "'{name}' cannot be a name: it needs 1 to 200 bytes, no slash or dot, and no _ at its start"
        );
    }
    Ok(())
}
