//! All that the binder needs to know of a catalog.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::TableScan;
use weir_delta::Layout;

use crate::names::TableName;
use crate::relation::Relation;
use crate::spellings::DoubleQuotes;

/// The values in a call of a table function, each with its name if it has one.
pub type TableArguments = Vec<(Option<String>, ScalarValue)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeTravel {
    Version(u64),
    /// Milliseconds since 1970.
    Millis(i64),
}

/// Whose rights count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authority<'a> {
    /// The session's user.
    Caller,
    /// The owner of a view, who has only what is granted.
    Restricted(&'a str),
    /// The owner of a view, who may read everything.
    Unlimited,
}

/// Where a name stands.
#[derive(Clone, Copy, Debug)]
pub struct NameScope<'a> {
    /// The catalog and the schema of tables that are named without one.
    pub catalog: &'a str,
    pub schema: &'a str,
    /// Within a view of another engine, the catalog that holds it. The view calls catalogs as that one's server does.
    pub foreign_to: Option<&'a str>,
    /// How many views and functions the query lies within.
    pub view_depth: usize,
    /// A stored view or function means the same in every session, so it does not see temporary ones.
    pub is_in_stored_view: bool,
    pub authority: Authority<'a>,
}

impl<'a> NameScope<'a> {
    /// That of a statement's own text.
    pub fn new(catalog: &'a str, schema: &'a str) -> Self {
        Self {
            catalog,
            schema,
            foreign_to: None,
            view_depth: 0,
            is_in_stored_view: false,
            authority: Authority::Caller,
        }
    }
}

/// A function as `CREATE FUNCTION` defined it.
#[derive(Clone, Debug)]
pub struct FunctionSource {
    pub sql: String,
    /// The catalog and the schema of the tables and functions that `sql` names without one.
    pub catalog: String,
    pub schema: String,
    pub quotes: DoubleQuotes,
    pub is_temporary: bool,
}

#[async_trait]
pub trait Resolver: Sync {
    /// A table, a view, or a version of a table.
    async fn table(
        &self,
        name: &TableName,
        travel: Option<TimeTravel>,
        scope: NameScope<'_>,
    ) -> Result<Relation>;

    /// `name` is in lower case.
    async fn table_function(
        &self,
        name: &str,
        arguments: TableArguments,
        scope: NameScope<'_>,
    ) -> Result<Relation>;

    /// `relation` with the hidden column of each row's file as its last, if it has such a thing.
    fn with_lineage(&self, _relation: &Relation) -> Option<Relation> {
        None
    }

    /// Whether `name` is a view that no catalog holds.
    fn is_temporary(&self, _name: &TableName, _scope: NameScope<'_>) -> bool {
        false
    }

    async fn sql_function(&self, name: &TableName, scope: NameScope<'_>) -> Result<Option<FunctionSource>>;

    fn current_catalog(&self) -> &str;

    fn current_schema(&self) -> &str;

    fn current_user(&self) -> &str;

    /// The declared columns of the table that `scan` reads, if it has any. Arrow's types lack a
    /// `CHAR`'s length.
    fn layout_of(&self, scan: &TableScan) -> Option<Arc<Layout>>;
}
