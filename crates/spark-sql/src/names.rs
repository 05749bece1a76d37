//! The names of tables, and names and strings as SQL text.

use std::fmt;

use datafusion_common::{Result, plan_err};
use datafusion_sql::sqlparser::ast::{Ident, ObjectName};

use crate::spellings::Spellings;

#[derive(Clone, Debug, PartialEq)]
pub struct SchemaName {
    pub catalog: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableName {
    Named {
        /// Only with a schema.
        catalog: Option<String>,
        schema: Option<String>,
        name: String,
    },
    /// ``delta.`path` ``
    Path(String),
}

impl TableName {
    pub fn bare(name: &str) -> Self {
        Self::Named { catalog: None, schema: None, name: name.into() }
    }

    pub fn within(catalog: Option<&str>, schema: &str, name: &str) -> Self {
        Self::Named { catalog: catalog.map(Into::into), schema: Some(schema.into()), name: name.into() }
    }

    pub(crate) fn of(name: &ObjectName, spellings: &Spellings) -> Result<Self> {
        let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        let named = |catalog: Option<&Ident>, schema: Option<&Ident>, name| Self::Named {
            catalog: catalog.map(|it| spellings.of(it)),
            schema: schema.map(|it| spellings.of(it)),
            name: spellings.of(name),
        };
        Ok(match parts[..] {
            [name] => named(None, None, name),
            [format, path] if ["delta", "parquet"].contains(&&*format.value) && path.value.contains('/') => {
                Self::Path(spellings.of(path))
            }
            [schema, name] => named(None, Some(schema), name),
            [catalog, schema, name] => named(Some(catalog), Some(schema), name),
            _ => return plan_err!("{name} has more parts than a catalog, a schema and a name"),
        })
    }

    /// The name as SQL that means it, whatever it holds.
    pub fn to_sql(&self) -> String {
        match self {
            Self::Named { .. } => itertools::join(self.parts().into_iter().map(quoted), "."),
            Self::Path(path) => format!("delta.`{}`", path.replace('`', "``")),
        }
    }

    pub(crate) fn parts(&self) -> Vec<&str> {
        match self {
            Self::Named { catalog, schema, name } => {
                catalog.iter().chain(schema).chain([name]).map(|it| &**it).collect()
            }
            Self::Path(path) => vec!["delta", path],
        }
    }

    /// The name by which a query refers to the table when it has no alias.
    pub fn short(&self) -> &str {
        match self {
            Self::Named { name, .. } | Self::Path(name) => name,
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named { .. } => f.write_str(&self.parts().join(".")),
            Self::Path(path) => write!(f, "delta.`{path}`"),
        }
    }
}

/// A name as SQL, in backticks unless it is a plain word.
pub fn quoted(name: &str) -> String {
    use datafusion_sql::sqlparser::keywords::RESERVED_FOR_TABLE_ALIAS;
    use datafusion_sql::sqlparser::tokenizer::Token;
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !matches!(Token::make_keyword(name), Token::Word(it) if RESERVED_FOR_TABLE_ALIAS.contains(&it.keyword));
    if is_plain { name.into() } else { format!("`{}`", name.replace('`', "``")) }
}

pub fn string_literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
