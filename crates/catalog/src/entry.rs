//! What a name stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_delta::{Location, Snapshot};

pub enum Entry {
    Table { snapshot: Arc<Snapshot>, is_external: bool },
    View(View),
}

/// Where a name leads, whether or not a table there can be read.
pub enum Place {
    Managed(Location),
    External(Location),
    View(View),
    /// Something that only its catalog's own engine replaces or drops, in words such as "a managed table".
    Foreign(String),
}

/// What is stored for a name that no folder stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Content {
    Schema,
    View(View),
    External {
        location: String,
    },
    Function(Function),
    /// A shallow clone, and the tables in whose folders its files may lie.
    Clone {
        location: String,
        sources: BTreeSet<String>,
    },
}

impl Content {
    pub(crate) fn default_catalog(&mut self) -> Option<&mut String> {
        match self {
            Self::View(View { catalog, .. }) | Self::Function(Function { catalog, .. }) => Some(catalog),
            Self::Schema | Self::External { .. } | Self::Clone { .. } => None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct View {
    pub sql: String,
    /// The catalog of the tables that `sql` names without one. A record leaves out the one that holds it, so
    /// that a warehouse may go by any name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub catalog: String,
    /// The schema of the tables that `sql` names without one.
    pub schema: String,
    /// Names for the columns, if the view gives its own.
    pub columns: Vec<String>,
    pub double_quotes_name: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// By the names of the columns in lower case.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub column_comments: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
    /// The user whose rights its query runs with, if it was made where there are users.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip)]
    pub origin: Option<Box<Origin>>,
}

/// What a view of another engine has noted. Its text calls catalogs as its own server does.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The catalog that holds it.
    pub holder: String,
    /// The columns of the query that the view shows, by name, if it says. A `*` may have gained others.
    pub outputs: Vec<String>,
    /// The time zone that the view keeps in every session.
    pub zone: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// All that follows the name in `CREATE FUNCTION`.
    pub sql: String,
    /// As a view's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub catalog: String,
    /// The schema of the tables and functions that `sql` names without one.
    pub schema: String,
    pub double_quotes_name: bool,
}
