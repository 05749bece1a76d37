//! All the catalogs of a process, and what one warehouse must know of the others.

use std::sync::Arc;

use datafusion_common::{Result, not_impl_err, plan_datafusion_err, plan_err};
use itertools::Itertools;
use url::Url;
use weir_delta::Location;

use crate::access::Access;
use crate::catalog::Catalog;
use crate::lake::Lake;
use crate::unity::Unity;
use crate::warehouse::{Borrower, Warehouse};

/// The name of the `--warehouse`.
pub const DEFAULT_CATALOG: &str = "weir";
const UNITY_PREFIX: &str = "unity+";

pub struct Catalogs {
    lake: Arc<Lake>,
    /// The first is the default catalog.
    warehouses: Vec<Warehouse>,
    unities: Vec<Unity>,
}

impl Catalogs {
    /// `others` are names and URLs. `allowed_paths` are where statements may reach beside the warehouses. `None`
    /// lets them reach anything. No catalog is asked anything yet.
    pub fn new(
        warehouse: &str,
        others: &[(String, String)],
        allowed_paths: Option<Vec<String>>,
        cache_bytes: u64,
    ) -> Result<Self> {
        let mut all = vec![(DEFAULT_CATALOG.to_owned(), warehouse)];
        for (name, url) in others.iter().map(|(name, url)| (name.to_lowercase(), url)) {
            if name.is_empty() || !name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it)) {
                return plan_err!("--catalog takes NAME=URL, with a name of letters, digits, _ and -");
            }
            if url.is_empty() {
                return plan_err!("the catalog {name} needs a URL");
            }
            if name == "system" || all.iter().any(|it| it.0.replace('-', "_") == name.replace('-', "_")) {
                return plan_err!("the catalog name {name} is taken");
            }
            all.push((name, url));
        }
        let (unities, warehouses): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| it.0 != DEFAULT_CATALOG && it.1.starts_with(UNITY_PREFIX));
        let roots: Vec<_> = warehouses.iter().map(|it| Location::parse(it.1)).try_collect()?;
        let lake = Arc::new(Lake::new(Access::new(&roots, allowed_paths)?, cache_bytes));
        let warehouse = |((name, _), root): (&(String, _), _)| Warehouse::new(name, root, lake.clone());
        let unity = |(name, url): &(String, &str)| Unity::new(name, &url[UNITY_PREFIX.len()..], lake.clone());
        let unities: Vec<Unity> = unities.iter().map(unity).try_collect()?;
        if !unities.iter().filter_map(Unity::workspace).all_equal() {
            return plan_err!(
                "the secret in the DATABRICKS_ variables would go to several servers; set DATABRICKS_HOST to the one that it is for"
            );
        }
        Ok(Self { warehouses: warehouses.iter().zip(roots).map(warehouse).try_collect()?, unities, lake })
    }

    pub fn lake(&self) -> &Lake {
        &self.lake
    }

    /// The `--warehouse`.
    pub fn home(&self) -> &Warehouse {
        &self.warehouses[0]
    }

    pub fn warehouses(&self) -> &[Warehouse] {
        &self.warehouses
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<&dyn Catalog> {
        let warehouses = self.warehouses.iter().map(|it| it as &dyn Catalog);
        warehouses.chain(self.unities.iter().map(|it| it as _)).sorted_by_key(|it| it.name()).collect()
    }

    pub fn get(&self, name: &str) -> Result<&dyn Catalog> {
        let (all, lower) = (self.all(), name.to_lowercase());
        all.iter().find(|it| it.name() == lower).copied().ok_or_else(|| {
            let known = all.iter().map(|it| it.name()).join(", ");
            plan_datafusion_err!("there is no catalog {name}, only {known}; add it with --catalog {name}=URL")
        })
    }

    /// The catalog that the server of `holder` calls `name`. Here it may go by another name, and `name` by another catalog.
    pub fn beside(&self, holder: &str, name: &str) -> Result<&dyn Catalog> {
        let Some(own) = self.unities.iter().find(|it| it.name() == holder) else { return self.get(name) };
        match [own].into_iter().chain(&self.unities).find(|it| it.is(own, name)) {
            Some(found) => Ok(found),
            None => plan_err!(
                "a view of {holder} reads the catalog {name} of its server; add that with --catalog"
            ),
        }
    }

    /// `catalog`, for `what` only a warehouse can do.
    pub fn warehouse(&self, catalog: &dyn Catalog, what: &str) -> Result<&Warehouse> {
        match self.warehouses.iter().find(|it| it.name() == catalog.name()) {
            Some(warehouse) => Ok(warehouse),
            None => not_impl_err!("{what} in Unity Catalog, which {} is", catalog.name()),
        }
    }

    /// The name of an external table whose data lies in `folder`.
    pub async fn external_within(&self, folder: &Location) -> Result<Option<String>> {
        for warehouse in &self.warehouses {
            if let Some(name) = warehouse.external_within(folder).await? {
                let is_home = warehouse.name() == DEFAULT_CATALOG;
                return Ok(Some(if is_home { name } else { format!("{}.{name}", warehouse.name()) }));
            }
        }
        Ok(None)
    }

    /// To be called before `clone` gets the `files` of `source`. The record goes to the warehouses that hold or
    /// name them, which another process may serve alone.
    pub async fn note_clone(&self, clone: &Location, source: &Location, files: &[Url]) -> Result<()> {
        let borrowed = files.iter().filter(|url| !url.as_str().starts_with(source.url().as_str()));
        let mut folders = borrowed.filter_map(|url| url.join(".").ok()).unique().collect_vec();
        let borrows = !folders.is_empty();
        folders.push(source.url().clone());
        let mut keepers = Vec::new();
        for url in &folders {
            let holders = self.holders(url);
            keepers.extend(if holders.is_empty() { vec![self.home()] } else { holders });
        }
        if self.holders(source.url()).is_empty() {
            for warehouse in &self.warehouses[1..] {
                keepers.extend(warehouse.external_within(source).await?.map(|_| warehouse));
            }
        }
        for warehouse in keepers.into_iter().unique_by(|it| it.name()).collect_vec() {
            warehouse.note_clone(clone, source, borrows).await?;
        }
        Ok(())
    }

    /// To be called before the table at `from` moves.
    pub async fn note_move(&self, from: &Location, to: &Location) -> Result<()> {
        for warehouse in &self.warehouses {
            warehouse.note_move(from, to).await?;
        }
        Ok(())
    }

    /// To be called once there is no table at `location`.
    pub async fn forget_clone(&self, location: &Location) -> Result<()> {
        for warehouse in self.keepers(location) {
            warehouse.forget_clone(location).await?;
        }
        Ok(())
    }

    /// The clones that read files of the table at `source`.
    pub async fn borrowers(&self, source: &Location) -> Result<Vec<Borrower>> {
        let mut all = Vec::new();
        for warehouse in self.keepers(source) {
            all.extend(warehouse.borrowers(source).await?);
        }
        Ok(all)
    }

    fn holders(&self, url: &Url) -> Vec<&Warehouse> {
        self.warehouses.iter().filter(|it| it.root().contains(url)).collect()
    }

    /// Those that may have records of the clones of `table`.
    fn keepers(&self, table: &Location) -> Vec<&Warehouse> {
        let holders = self.holders(table.url());
        if holders.is_empty() {
            return self.warehouses.iter().collect();
        }
        holders.into_iter().chain([self.home()]).unique_by(|it| it.name()).collect()
    }
}
