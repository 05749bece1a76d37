//! One catalog of a Unity Catalog server. Each statement asks it anew, so that a grant that is taken away is gone.

mod api;
mod commits;
mod credentials;
mod sign_in;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion_common::{DataFusionError, Result, not_impl_err, plan_datafusion_err, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use url::{Host, Url};
use weir_delta::{Lease, Location, Ownership};
use weir_error::ErrorClass;

use self::api::{Api, Failure};
use self::commits::ManagedTable;
use self::credentials::{Subject, Vendor};
use self::tables::{Table, columns_of};
use crate::catalog::{Catalog, NewTable, no_schema, no_table};
use crate::entry::{Entry, Function, Place};
use crate::lake::Lake;

const CACHED_TABLES: u64 = 10_000;
const CACHED_IDLE: Duration = Duration::from_secs(3600);
const CONCURRENT_LISTS: usize = 8;

pub(crate) struct Unity {
    name: String,
    /// The server's name for it.
    catalog: String,
    api: Arc<Api>,
    lake: Arc<Lake>,
    /// By all that the server says of where a table is. Each has a lease, which other caches go by.
    locations: moka::sync::Cache<String, Location>,
}

#[derive(Deserialize)]
struct Schema {
    name: String,
}

impl Unity {
    /// `url` is the server's, with the catalog as the last part of its path.
    pub(crate) fn new(name: &str, url: &str, lake: Arc<Lake>) -> Result<Self> {
        let misfit = || {
            plan_datafusion_err!(
                "the catalog {name} needs a URL like unity+https://HOST/CATALOG, without a password or a query"
            )
        };
        let url = Url::parse(url.trim_end_matches('/')).map_err(|_| misfit())?;
        let last = url.path_segments().and_then(|mut it| it.next_back()).filter(|it| !it.is_empty());
        let catalog =
            percent_encoding::percent_decode_str(last.ok_or_else(misfit)?).decode_utf8_lossy().into();
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        match url.scheme() {
            _ if !url.username().is_empty() || url.password().is_some() || url.query().is_some() => {
                return Err(misfit());
            }
            "http" if !is_loopback => {
                return plan_err!(
                    "the catalog {name} would send credentials in the clear: use unity+https://"
                );
            }
            "http" | "https" => {}
            _ => return Err(misfit()),
        }
        Ok(Self {
            name: name.into(),
            catalog,
            api: Arc::new(Api::new(name, url.join(".").map_err(|_| misfit())?)?),
            lake,
            locations: moka::sync::Cache::builder()
                .max_capacity(CACHED_TABLES)
                .time_to_idle(CACHED_IDLE)
                .build(),
        })
    }

    /// Whether this is the catalog that the server of `other` calls `name`.
    pub(crate) fn is(&self, other: &Self, name: &str) -> bool {
        self.api.server == other.api.server && self.catalog.to_lowercase() == name.to_lowercase()
    }

    /// The server, if it gets the secret of Databricks' tools.
    pub(crate) fn workspace(&self) -> Option<url::Origin> {
        self.api.sign_in.variable.starts_with("DATABRICKS").then(|| self.api.server.origin())
    }

    /// The server's spelling of a schema's name. Databricks has all in lower case, and the open-source server any.
    async fn schema(&self, name: &str) -> Result<Option<String>> {
        let found: Option<Schema> = self.get("schemas", &[name]).await?;
        match found {
            Some(schema) => Ok(Some(schema.name)),
            None => Ok(self.schemas().await?.into_iter().find(|it| it.to_lowercase() == name.to_lowercase())),
        }
    }

    async fn existing_schema(&self, name: &str) -> Result<String> {
        self.schema(name).await?.ok_or_else(|| no_schema(name))
    }

    /// A table, after the server's spelling of its schema.
    async fn table(&self, schema: &str, name: &str) -> Result<Option<(String, Table)>> {
        if let Some(table) = self.get::<Table>("tables", &[schema, name]).await? {
            return Ok(Some((table.schema_name.clone().unwrap_or(schema.into()), table)));
        }
        let Some(schema) = self.schema(schema).await? else { return Ok(None) };
        let names = self.listed(&schema).await?;
        let Some((name, _)) = names.iter().find(|it| it.0.to_lowercase() == name.to_lowercase()) else {
            return Ok(None);
        };
        Ok(self.get("tables", &[&schema, name]).await?.map(|table| (schema, table)))
    }

    async fn get<T: serde::de::DeserializeOwned>(&self, kind: &str, names: &[&str]) -> Result<Option<T>> {
        // The server has no such names, and would take a dot for the end of one.
        if names
            .iter()
            .any(|name| name.is_empty() || name.contains(|it: char| it.is_control() || "./ ".contains(it)))
        {
            return Ok(None);
        }
        self.api.call(Method::GET, &[kind, &self.full_name(names)]).found().await
    }

    fn full_name(&self, names: &[&str]) -> String {
        format!("{}.{}", self.catalog, names.join("."))
    }

    async fn listed(&self, schema: &str) -> Result<Vec<(String, bool)>> {
        let query = [
            ("catalog_name", &*self.catalog),
            ("schema_name", schema),
            ("omit_columns", "true"),
            ("omit_properties", "true"),
        ];
        let tables: Vec<Table> = self.api.list("tables", &query).await?;
        Ok(tables.iter().map(|it| (it.name.clone(), it.is_view())).sorted().collect())
    }

    fn location(&self, schema: &str, table: &Table) -> Result<Location> {
        table.check_readable()?;
        let (id, url) =
            table.table_id.clone().zip(table.storage_location.clone()).ok_or_else(|| self.api.garbled())?;
        let key =
            json!([id, url, schema, table.name, table.is_external(), table.is_catalog_managed()]).to_string();
        let make = || {
            let ownership = if table.is_catalog_managed() {
                let (api, names) = (self.api.clone(), [&self.catalog, schema, &table.name].map(String::from));
                let (id, url, has_version_one) = (id.clone(), url.clone(), Default::default());
                Ownership::Catalog(
                    Arc::new(ManagedTable { api, names, id, url, has_version_one }),
                    Arc::default(),
                )
            } else if table.is_external() {
                Ownership::Storage
            } else {
                Ownership::ReadOnly
            };
            self.leased(Location::parse(&url)?.with_ownership(ownership), Subject::Table { id: id.clone() })
        };
        self.locations.try_get_with(key, make).map_err(DataFusionError::Shared)
    }

    fn leased(&self, location: Location, subject: Subject) -> Result<Location> {
        location.leased(Lease::offer(Vendor { api: self.api.clone(), subject }))
    }

    /// Returns false if the name is taken.
    async fn create(&self, kind: &str, body: serde_json::Value) -> Result<bool> {
        let sent = self.api.call(Method::POST, &[kind]).body(body).send().await;
        if sent.as_ref().is_err_and(Failure::is_taken) { Ok(false) } else { Ok(sent.map(|_| true)?) }
    }

    async fn delete(&self, kind: &str, names: &[&str]) -> Result<()> {
        Ok(self.api.call(Method::DELETE, &[kind, &self.full_name(names)]).send().await.map(drop)?)
    }
}

#[async_trait]
impl Catalog for Unity {
    fn name(&self) -> &str {
        &self.name
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        let schemas: Vec<Schema> = self.api.list("schemas", &[("catalog_name", &self.catalog)]).await?;
        // Weir makes that schema itself.
        Ok(schemas.into_iter().map(|it| it.name).filter(|it| it != "information_schema").sorted().collect())
    }

    async fn has_schema(&self, schema: &str) -> Result<bool> {
        Ok(self.schema(schema).await?.is_some())
    }

    async fn create_schema(&self, schema: &str) -> Result<bool> {
        let body = json!({"catalog_name": self.catalog, "name": schema.to_lowercase()});
        Ok(!self.has_schema(schema).await? && self.create("schemas", body).await?)
    }

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        self.delete("schemas", &[&self.existing_schema(schema).await?]).await
    }

    async fn tables(&self, schema: &str) -> Result<Vec<(String, bool)>> {
        self.listed(&self.existing_schema(schema).await?).await
    }

    async fn tables_of(
        &self,
        is_wanted: &(dyn for<'a> Fn(&'a str) -> bool + Sync),
    ) -> Result<Vec<(String, String, bool)>> {
        let list = |schema: String| async move {
            let names = match self.listed(&schema).await {
                // A schema may be listed though it cannot be used, or have been dropped since.
                Err(error)
                    if [ErrorClass::PermissionDenied, ErrorClass::Invalid]
                        .contains(&ErrorClass::of(&error)) =>
                {
                    Vec::new()
                }
                other => other?,
            };
            Result::<Vec<_>>::Ok(
                names.into_iter().map(|(name, is_view)| (schema.clone(), name, is_view)).collect(),
            )
        };
        let schemas = self.schemas().await?.into_iter().filter(|it| is_wanted(it)).collect_vec();
        stream::iter(schemas).map(list).buffered(CONCURRENT_LISTS).try_concat().await
    }

    async fn place(&self, schema: &str, name: &str) -> Result<Option<Place>> {
        let Some((schema, table)) = self.table(schema, name).await? else { return Ok(None) };
        Ok(Some(match table.is_external() && table.check_readable().is_ok() {
            true => Place::External(self.location(&schema, &table)?),
            false => Place::Foreign(table.kind()),
        }))
    }

    async fn find(&self, schema: &str, name: &str) -> Result<Entry> {
        let Some((schema, table)) = self.table(schema, name).await? else {
            return Err(no_table(schema, name, &self.tables(schema).await?));
        };
        if table.is_view() {
            return table.view(&self.name, &self.catalog, &schema).map(Entry::View);
        }
        let snapshot = self.lake.open(name, &self.location(&schema, &table)?).await?;
        Ok(Entry::Table { snapshot, is_external: table.is_external() })
    }

    async fn new_table(&self, schema: &str, name: &str, path: Option<&str>) -> Result<NewTable> {
        self.existing_schema(schema).await?;
        let Some(path) = path else {
            return not_impl_err!(
                "a new managed table in Unity Catalog; give {name} a LOCATION, to make it an external one"
            );
        };
        // The server would refuse it only once the rows are written.
        if name.contains(' ') {
            return plan_err!("'{name}' cannot be a name in Unity Catalog: it has a space");
        }
        let location = match Location::parse(path)? {
            // On a disk it is this process's own access that counts, and not the catalog's.
            local if local.local_path().is_some() => self.lake.access().location(path)?,
            remote => self.leased(remote.clone(), Subject::NewTable { url: remote.to_string() })?,
        };
        // The lease must outlast a statement that fails, for its files to be deleted.
        self.locations.insert(location.handle(), location.clone());
        Ok(NewTable { location, is_external: true })
    }

    async fn register(&self, schema: &str, name: &str, location: &Location) -> Result<bool> {
        let table = self.lake.open(name, location).await?;
        let body = json!({
            "catalog_name": self.catalog,
            "schema_name": self.existing_schema(schema).await?,
            "name": name.to_lowercase(),
            "table_type": "EXTERNAL",
            "data_source_format": "DELTA",
            "storage_location": location.to_string().replacen("s3a://", "s3://", 1),
            "columns": columns_of(&table.layout),
            "comment": table.metadata.description,
        });
        let unnamed = format!(
            "the table is at {location}, but has no name; CREATE TABLE with that LOCATION and no query gives it one"
        );
        self.create("tables", body).await.map_err(|error| error.context(unnamed))
    }

    async fn unregister(&self, schema: &str, name: &str) -> Result<()> {
        match self.table(schema, name).await? {
            // The server would delete the files of any other.
            Some((schema, table)) if table.is_external() => {
                self.delete("tables", &[&schema, &table.name]).await
            }
            _ => plan_err!("{name} was dropped while this statement ran"),
        }
    }

    async fn function(&self, _: &str, _: &str) -> Result<Option<Function>> {
        Ok(None)
    }

    async fn functions(&self, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
