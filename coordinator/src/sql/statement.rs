//! The statements that Weir runs. Names in them are as typed, except inside queries and expressions.

use std::collections::HashMap;
use std::fmt;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, Query, TableFactor};
use weir_delta::Column;

use super::Spellings;
use crate::catalog::CATALOG;

#[derive(Clone, Debug)]
pub(crate) enum Statement {
    Query(Box<Query>),
    Explain {
        analyze: bool,
        statement: Box<Statement>,
    },
    /// Without a value it shows the setting, and without a name all of them.
    Set {
        name: Option<String>,
        value: Option<String>,
    },
    Reset(Option<String>),
    Use(String),
    Kill(String),
    Show(Show),
    Describe {
        table: TableName,
        kind: Description,
    },
    CreateSchema {
        name: String,
        if_not_exists: bool,
    },
    DropSchema {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    CreateView(CreateView),
    Drop {
        name: TableName,
        is_view: bool,
        if_exists: bool,
    },
    CreateTable(Box<CreateTable>),
    Insert(Box<Insert>),
    Change(Box<Change>),
    Alter {
        table: TableName,
        alteration: Alteration,
    },
    Optimize(Box<Optimize>),
    CopyInto(Box<CopyInto>),
    Restore {
        table: TableName,
        travel: (String, Box<Expr>),
    },
    Convert {
        name: TableName,
        partitioned_by: Vec<Column>,
        has_statistics: bool,
    },
    /// One that only refreshes or warms something in Spark. The table must exist.
    Inert(TableName),
    Vacuum {
        table: TableName,
        hours: Option<f64>,
        dry_run: bool,
    },
}

impl Statement {
    /// Whether the statement may change anything outside a session with these temporary views.
    pub(crate) fn writes<T>(&self, temporary: &HashMap<String, T>) -> bool {
        match self {
            Self::Explain { analyze, statement } => *analyze && statement.writes(temporary),
            Self::CreateView(view) => !view.is_temporary,
            Self::Drop { name: TableName::Named { schema: None, name }, .. } => {
                !temporary.contains_key(&name.to_lowercase())
            }
            Self::Query(_)
            | Self::Set { .. }
            | Self::Reset(_)
            | Self::Use(_)
            | Self::Kill(_)
            | Self::Inert(_) => false,
            other => !other.only_tells(),
        }
    }

    /// The table whose rows the statement changes, if it is one that a job would repeat.
    pub(crate) fn changed_table(&self) -> Option<&TableName> {
        match self {
            Self::Insert(it) => Some(&it.table),
            Self::Change(it) => Some(&it.table),
            _ => None,
        }
    }

    /// Whether the statement is there for the rows that it returns, though it is no query.
    pub(crate) fn only_tells(&self) -> bool {
        matches!(
            self,
            Self::Explain { .. } | Self::Show(_) | Self::Describe { .. } | Self::Set { value: None, .. }
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TableName {
    Named {
        schema: Option<String>,
        name: String,
    },
    /// ``delta.`path` ``
    Path(String),
}

impl TableName {
    pub(super) fn of(name: &ObjectName, spellings: &Spellings) -> Result<Self> {
        let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        let named = |schema: Option<&Ident>, name| Self::Named {
            schema: schema.map(|it| spellings.of(it)),
            name: spellings.of(name),
        };
        Ok(match parts[..] {
            [name] => named(None, name),
            [format, path] if ["delta", "parquet"].contains(&&*format.value) && path.value.contains('/') => {
                Self::Path(spellings.of(path))
            }
            [schema, name] => named(Some(schema), name),
            [catalog, schema, name] if catalog.value == CATALOG => named(Some(schema), name),
            _ => return plan_err!("{name} is not in the catalog {CATALOG}, which is the only one"),
        })
    }

    /// The name as SQL that means it, whatever it holds.
    pub(crate) fn to_sql(&self) -> String {
        match self {
            Self::Named { schema, name } => {
                itertools::join(schema.iter().chain([name]).map(|it| quoted(it)), ".")
            }
            Self::Path(path) => format!("delta.`{}`", path.replace('`', "``")),
        }
    }

    /// The name by which a query refers to the table when it has no alias.
    pub(crate) fn short(&self) -> &str {
        match self {
            Self::Named { name, .. } | Self::Path(name) => name,
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named { schema: Some(schema), name } => write!(f, "{schema}.{name}"),
            Self::Named { name, .. } => f.write_str(name),
            Self::Path(path) => write!(f, "delta.`{path}`"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Show {
    Advice(Option<TableName>),
    Schemas { pattern: Option<String> },
    Tables { schema: Option<String>, pattern: Option<String>, only_views: bool },
    Properties { table: TableName, key: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Description {
    Columns,
    Extended,
    Detail,
    History { limit: usize },
}

/// What `CREATE` does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum IfExists {
    Fail,
    Skip,
    Replace,
}

#[derive(Clone, Debug)]
pub(crate) struct CreateView {
    pub(crate) name: TableName,
    pub(crate) if_exists: IfExists,
    pub(crate) is_temporary: bool,
    pub(crate) columns: Vec<String>,
    pub(crate) sql: String,
}

#[derive(Clone, Debug)]
pub(crate) struct CreateTable {
    pub(crate) name: TableName,
    pub(crate) if_exists: IfExists,
    pub(crate) columns: Vec<Column>,
    pub(crate) partitioned_by: Vec<String>,
    /// Each as the path of names to a column or a struct field.
    pub(crate) cluster_by: Vec<Vec<String>>,
    pub(crate) location: Option<String>,
    pub(crate) comment: Option<String>,
    pub(crate) properties: Vec<(String, String)>,
    pub(crate) query: Option<Box<Query>>,
}

impl CreateTable {
    /// The statement without any clause.
    pub(crate) fn named(name: TableName, if_exists: IfExists) -> Self {
        Self {
            name,
            if_exists,
            columns: Vec::new(),
            partitioned_by: Vec::new(),
            cluster_by: Vec::new(),
            location: None,
            comment: None,
            properties: Vec::new(),
            query: None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Insert {
    pub(crate) table: TableName,
    pub(crate) replace: Replace,
    /// The `PARTITION (..)` clause: columns, and the values of those that have one.
    pub(crate) partition: Vec<(String, Option<Expr>)>,
    pub(crate) columns: Vec<String>,
    pub(crate) by_name: bool,
    pub(crate) evolves: bool,
    pub(crate) query: Box<Query>,
}

#[derive(Clone, Debug)]
pub(crate) enum Replace {
    Nothing,
    Overwrite,
    Where(Box<Expr>),
}

/// `MERGE`, or an `UPDATE`, `DELETE` or `TRUNCATE`, which is one clause without a source.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) operation: &'static str,
    pub(crate) table: TableName,
    pub(crate) alias: Ident,
    /// What its source and its subqueries may refer to.
    pub(crate) with: Option<datafusion::sql::sqlparser::ast::With>,
    pub(crate) evolves: bool,
    /// `USING` and `ON`.
    pub(crate) source: Option<(TableFactor, Expr)>,
    pub(crate) matched: Vec<Clause>,
    pub(crate) not_matched: Vec<Clause>,
    pub(crate) not_matched_by_source: Vec<Clause>,
}

#[derive(Clone, Debug)]
pub(crate) struct Clause {
    pub(crate) condition: Option<Expr>,
    pub(crate) effect: Effect,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    Delete,
    /// `UPDATE SET *` or `INSERT *`.
    Star,
    /// Columns, or fields within them, and their values. A value without a name goes by its position.
    Set(Vec<(Vec<String>, Expr)>),
}

#[derive(Clone, Debug)]
pub(crate) enum Alteration {
    Set(Vec<(String, String)>),
    Unset { keys: Vec<String>, if_exists: bool },
    ClusterBy(Vec<Vec<String>>),
    Columns(Vec<(Vec<String>, ColumnChange)>),
    Comment(Option<String>),
    AddConstraint { name: String, sql: String },
    DropConstraint { name: String, if_exists: bool },
}

#[derive(Clone, Debug)]
pub(crate) struct Optimize {
    pub(crate) table: TableName,
    pub(crate) full: bool,
    /// `REORG .. APPLY (PURGE)`.
    pub(crate) purge: bool,
    pub(crate) predicate: Option<Expr>,
    pub(crate) zorder_by: Vec<Vec<String>>,
}

/// A name as SQL, in backticks unless it is a plain word.
pub(crate) fn quoted(name: &str) -> String {
    use datafusion::sql::sqlparser::keywords::RESERVED_FOR_TABLE_ALIAS;
    use datafusion::sql::sqlparser::tokenizer::Token;
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !matches!(Token::make_keyword(name), Token::Word(it) if RESERVED_FOR_TABLE_ALIAS.contains(&it.keyword));
    if is_plain { name.into() } else { format!("`{}`", name.replace('`', "``")) }
}

/// A change to the column or the field at some path.
#[derive(Clone, Debug)]
pub(crate) enum ColumnChange {
    Add(Column, Option<Position>),
    Drop { if_exists: bool },
    Rename(String),
    Retype(weir_delta::Type),
    Nullable(bool),
    Comment(Option<String>),
    Move(Position),
}

#[derive(Clone, Debug)]
pub(crate) enum Position {
    First,
    After(String),
}

#[derive(Clone, Debug)]
pub(crate) struct CopyInto {
    pub(crate) table: TableName,
    pub(crate) columns: Vec<String>,
    pub(crate) by_position: bool,
    /// What to make of each row of the files. Without any, the row is taken as it is.
    pub(crate) items: Vec<datafusion::sql::sqlparser::ast::SelectItem>,
    /// Paths or patterns.
    pub(crate) sources: Vec<String>,
    pub(crate) format: String,
    pub(crate) format_options: Vec<(String, String)>,
    pub(crate) force: bool,
    pub(crate) evolves: bool,
}

pub(crate) fn string_literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
