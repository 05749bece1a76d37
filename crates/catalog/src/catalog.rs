//! What statements ask of any catalog. Names match in any letter case.

use async_trait::async_trait;
use datafusion_common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use weir_delta::Location;

use crate::entry::{Entry, Function, Place};

pub const DEFAULT_SCHEMA: &str = "default";

/// Where a table is to be made.
pub struct NewTable {
    pub location: Location,
    /// Whether it has no name until [`Catalog::register`] gives it one.
    pub is_external: bool,
}

#[async_trait]
pub trait Catalog: Send + Sync {
    /// In lower case.
    fn name(&self) -> &str;

    async fn schemas(&self) -> Result<Vec<String>>;

    async fn has_schema(&self, schema: &str) -> Result<bool>;

    /// Returns false if it exists.
    async fn create_schema(&self, schema: &str) -> Result<bool>;

    /// For a schema that has been emptied.
    async fn drop_schema(&self, schema: &str) -> Result<()>;

    /// The names in a schema, each with whether it is a view.
    async fn tables(&self, schema: &str) -> Result<Vec<(String, bool)>>;

    /// Every name in the wanted schemas, after its schema, and with whether it is a view.
    async fn tables_of(
        &self,
        is_wanted: &(dyn for<'a> Fn(&'a str) -> bool + Sync),
    ) -> Result<Vec<(String, String, bool)>>;

    async fn place(&self, schema: &str, name: &str) -> Result<Option<Place>>;

    async fn find(&self, schema: &str, name: &str) -> Result<Entry>;

    /// For a name that is free, at `path` if the statement gives one.
    async fn new_table(&self, schema: &str, name: &str, path: Option<&str>) -> Result<NewTable>;

    /// Makes the table at `location` an external one. Returns false if the name is taken.
    async fn register(&self, schema: &str, name: &str, location: &Location) -> Result<bool>;

    /// Takes away the name of an external table or a view, and leaves every file.
    async fn unregister(&self, schema: &str, name: &str) -> Result<()>;

    async fn function(&self, schema: &str, name: &str) -> Result<Option<Function>>;

    async fn functions(&self, schema: &str) -> Result<Vec<String>>;

    async fn check_schema(&self, schema: &str) -> Result<()> {
        if self.has_schema(schema).await? { Ok(()) } else { Err(no_schema(schema)) }
    }
}

pub(crate) fn no_schema(schema: &str) -> DataFusionError {
    plan_datafusion_err!("the schema {schema} was not found")
}

/// `others` are the names in the schema.
pub(crate) fn no_table(schema: &str, name: &str, others: &[(String, bool)]) -> DataFusionError {
    let lower = name.to_lowercase();
    let near = others
        .iter()
        .find(|(other, _)| lower.len() < 200 && strsim::osa_distance(&other.to_lowercase(), &lower) <= 2);
    let hint = near.map(|(other, _)| format!("; did you mean {other}?")).unwrap_or_default();
    plan_datafusion_err!("the table {name} was not found in the schema {schema}{hint}")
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
