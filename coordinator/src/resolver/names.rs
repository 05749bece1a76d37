//! Fills in the catalog and the schema of names that leave them out.

use datafusion::common::Result;
use weir_catalog::Catalog;
use weir_spark_sql::{NameScope, SchemaName, TableName};

use super::NameResolver;

#[derive(Clone, Copy)]
pub(crate) struct Qualified<'a> {
    pub(crate) catalog: &'a dyn Catalog,
    pub(crate) schema: &'a str,
    pub(crate) name: &'a str,
}

impl Qualified<'_> {
    /// As grants have it.
    pub(crate) fn object(&self) -> Vec<String> {
        super::object(&[self.catalog.name(), self.schema, self.name])
    }

    /// The same for every spelling of a name.
    pub(crate) fn id(&self) -> String {
        TableName::within(Some(self.catalog.name()), self.schema, self.name).to_sql().to_lowercase()
    }
}

impl NameResolver {
    /// Without a name, the session's.
    pub(crate) fn catalog(&self, name: Option<&str>) -> Result<&dyn Catalog> {
        self.catalog_in(name, self.scope())
    }

    /// A schema's catalog and its own name. Without one, the session's.
    pub(crate) fn schema<'a>(&'a self, name: Option<&'a SchemaName>) -> Result<(&'a dyn Catalog, &'a str)> {
        let catalog = self.catalog(name.and_then(|it| it.catalog.as_deref()))?;
        Ok((catalog, name.map_or(&self.schema, |it| &it.name)))
    }

    /// `None` for a path.
    pub(crate) fn qualified<'a>(&'a self, name: &'a TableName) -> Result<Option<Qualified<'a>>> {
        self.qualified_in(name, self.scope())
    }

    /// A table's name, with its catalog unless that is the session's.
    pub(crate) fn name_of(&self, catalog: &dyn Catalog, schema: &str, name: &str) -> TableName {
        TableName::within(Some(catalog.name()).filter(|it| *it != self.catalog), schema, name)
    }

    pub(super) fn qualified_in<'a>(
        &'a self,
        name: &'a TableName,
        scope: NameScope<'a>,
    ) -> Result<Option<Qualified<'a>>> {
        let TableName::Named { catalog, schema, name } = name else { return Ok(None) };
        let catalog = self.catalog_in(catalog.as_deref(), scope)?;
        Ok(Some(Qualified { catalog, schema: schema.as_deref().unwrap_or(scope.schema), name }))
    }

    pub(super) fn catalog_in(&self, name: Option<&str>, scope: NameScope<'_>) -> Result<&dyn Catalog> {
        let name = name.unwrap_or(scope.catalog);
        match scope.foreign_to {
            Some(holder) => self.catalogs.beside(holder, name),
            None => self.catalogs.get(name),
        }
    }
}
