//! The statements that Weir runs. Names in them are as typed, except inside queries and expressions.

use std::collections::HashMap;

use datafusion_sql::sqlparser::ast::{DataType, Expr, Ident, Query, TableFactor};
use weir_delta::Column;

use crate::names::{SchemaName, TableName};
use crate::texts::TextChange;

#[derive(Clone, Debug)]
pub enum Statement {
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
    Texts(TextChange),
    Variables(VariableChange),
    Use(SchemaName),
    UseCatalog(String),
    Kill(String),
    Show(Show),
    Describe {
        table: TableName,
        kind: Description,
    },
    CreateSchema {
        name: SchemaName,
        if_not_exists: bool,
    },
    DropSchema {
        name: SchemaName,
        if_exists: bool,
        cascade: bool,
    },
    CreateView(CreateView),
    Drop {
        name: TableName,
        is_view: bool,
        if_exists: bool,
        /// Whether shallow clones may lose their files.
        force: bool,
    },
    Rename {
        name: TableName,
        is_view: bool,
        to: TableName,
    },
    CreateFunction(CreateFunction),
    DropFunction {
        name: TableName,
        is_temporary: bool,
        if_exists: bool,
    },
    CreateTable(Box<CreateTable>),
    Insert(Box<Insert>),
    Change(Box<Change>),
    Alter {
        table: TableName,
        alteration: Alteration,
    },
    AlterView {
        name: TableName,
        change: ViewChange,
    },
    Index {
        table: TableName,
        change: IndexChange,
    },
    Grant(GrantChange),
    Optimize(Box<Optimize>),
    CopyInto(Box<CopyInto>),
    Export(Box<Export>),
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
    NoOp(TableName),
    Vacuum {
        table: TableName,
        hours: Option<f64>,
        dry_run: bool,
    },
}

impl Statement {
    /// Whether the statement may change anything outside a session with these temporary views.
    pub fn writes<T>(&self, temporary: &HashMap<String, T>) -> bool {
        match self {
            Self::Explain { analyze, statement } => *analyze && statement.writes(temporary),
            Self::CreateView(view) => !view.is_temporary,
            Self::CreateFunction(CreateFunction { is_temporary, .. })
            | Self::DropFunction { is_temporary, .. } => !is_temporary,
            Self::Drop { name: TableName::Named { schema: None, name, .. }, .. }
            | Self::Rename { name: TableName::Named { schema: None, name, .. }, .. }
            | Self::AlterView { name: TableName::Named { schema: None, name, .. }, .. } => {
                !temporary.contains_key(&name.to_lowercase())
            }
            Self::Query(_)
            | Self::Set { .. }
            | Self::Reset(_)
            | Self::Texts(_)
            | Self::Variables(_)
            | Self::Use(_)
            | Self::UseCatalog(_)
            | Self::Kill(_)
            | Self::NoOp(_) => false,
            Self::Vacuum { .. } => true,
            other => !other.only_returns_rows(),
        }
    }

    /// The table whose rows the statement changes, if it is one that a job would repeat.
    pub fn changed_table(&self) -> Option<&TableName> {
        match self {
            Self::Insert(it) => Some(&it.table),
            Self::Change(it) => Some(&it.table),
            _ => None,
        }
    }

    /// Whether the statement is there for the rows that it returns, though it is no query.
    pub fn only_returns_rows(&self) -> bool {
        matches!(
            self,
            Self::Explain { .. }
                | Self::Show(_)
                | Self::Describe { .. }
                | Self::Set { value: None, .. }
                | Self::Vacuum { dry_run: true, .. }
        )
    }
}

#[derive(Clone, Debug)]
pub struct GrantChange {
    pub is_revoke: bool,
    pub privileges: Vec<Granted>,
    pub on: Securable,
    pub user: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Granted {
    Select,
    Modify,
    All,
}

#[derive(Clone, Debug)]
pub enum Securable {
    Catalog(String),
    Schema(SchemaName),
    /// Or a view.
    Table(TableName),
}

/// Names are in lower case.
#[derive(Clone, Debug)]
pub enum VariableChange {
    Declare {
        names: Vec<String>,
        value: Box<Query>,
        replaces: bool,
    },
    /// The query has a column for each name, and at most one row.
    Set {
        names: Vec<String>,
        values: Box<Query>,
    },
    Drop {
        name: String,
        if_exists: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Show {
    Advice(Option<TableName>),
    Indexes(TableName),
    Grants {
        user: Option<String>,
        on: Securable,
    },
    Catalogs {
        pattern: Option<String>,
    },
    Schemas {
        catalog: Option<String>,
        pattern: Option<String>,
    },
    Tables {
        schema: Option<SchemaName>,
        pattern: Option<String>,
        only_views: bool,
    },
    /// `SHOW TABLE EXTENDED`.
    TableFacts {
        schema: Option<SchemaName>,
        pattern: Option<String>,
    },
    Columns(TableName),
    /// `SHOW CREATE TABLE`.
    Definition(TableName),
    /// Those that have these values.
    Partitions {
        table: TableName,
        values: Vec<(String, Option<Expr>)>,
    },
    /// `DESCRIBE QUERY`.
    Query(Box<Query>),
    Functions {
        schema: Option<SchemaName>,
        pattern: Option<String>,
        has_built_in: bool,
        has_users: bool,
    },
    /// `DESCRIBE FUNCTION`.
    Function {
        name: TableName,
        is_extended: bool,
    },
    Properties {
        table: TableName,
        key: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Description {
    Columns,
    Extended,
    Detail,
    History { limit: usize },
}

/// What `CREATE` does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IfExists {
    Fail,
    Skip,
    Replace,
}

/// A name and a comment.
pub(crate) type ViewColumn = (String, Option<String>);

#[derive(Clone, Debug)]
pub struct CreateView {
    pub name: TableName,
    pub if_exists: IfExists,
    pub is_temporary: bool,
    pub columns: Vec<ViewColumn>,
    pub comment: Option<String>,
    pub properties: Vec<(String, String)>,
    pub sql: String,
}

#[derive(Clone, Debug)]
pub enum ViewChange {
    Query(String),
    /// Its comments or its properties.
    Notes(Alteration),
}

#[derive(Clone, Debug)]
pub struct CreateFunction {
    pub name: TableName,
    pub if_exists: IfExists,
    pub is_temporary: bool,
    /// The text of a [`FunctionDefinition`].
    pub sql: String,
}

#[derive(Clone, Debug)]
pub struct FunctionDefinition {
    pub parameters: Vec<FunctionParameter>,
    pub body: FunctionBody,
    pub comment: Option<String>,
}

#[derive(Clone, Debug)]
pub struct FunctionParameter {
    pub name: Ident,
    pub kind: DataType,
    pub default: Option<Expr>,
}

/// Without a type or columns, the result has those of the value or the query.
#[derive(Clone, Debug)]
pub enum FunctionBody {
    Value { kind: Option<DataType>, value: Box<Expr> },
    Table { columns: Vec<(Ident, DataType)>, query: Box<Query> },
}

#[derive(Clone, Debug)]
pub struct CreateTable {
    pub name: TableName,
    pub if_exists: IfExists,
    pub columns: Vec<Column>,
    pub partitioned_by: Vec<String>,
    /// Each as the path of names to a column or a struct field.
    pub cluster_by: Vec<Vec<String>>,
    pub location: Option<String>,
    pub comment: Option<String>,
    pub properties: Vec<(String, String)>,
    pub keys: Vec<KeyDefinition>,
    pub query: Option<Box<Query>>,
    /// The table whose definition it takes.
    pub like: Option<TableName>,
    pub clone: Option<CloneOf>,
}

#[derive(Clone, Debug)]
pub struct CloneOf {
    pub source: TableName,
    pub travel: Option<(String, Box<Expr>)>,
    pub is_shallow: bool,
}

#[derive(Clone, Debug)]
pub struct KeyDefinition {
    pub name: Option<String>,
    pub columns: Vec<String>,
    /// The table that a foreign key refers to, and its columns unless they are its primary key.
    pub parent: Option<(TableName, Vec<String>)>,
}

impl CreateTable {
    /// The statement without any clause.
    pub fn named(name: TableName, if_exists: IfExists) -> Self {
        Self {
            name,
            if_exists,
            columns: Vec::new(),
            partitioned_by: Vec::new(),
            cluster_by: Vec::new(),
            location: None,
            comment: None,
            properties: Vec::new(),
            keys: Vec::new(),
            query: None,
            like: None,
            clone: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub table: TableName,
    pub replace: Replace,
    /// The `PARTITION (..)` clause: columns, and the values of those that have one.
    pub partition: Vec<(String, Option<Expr>)>,
    pub columns: Vec<String>,
    pub by_name: bool,
    pub evolves: bool,
    pub query: Box<Query>,
}

#[derive(Clone, Debug)]
pub enum Replace {
    Nothing,
    Overwrite,
    Where(Box<Expr>),
}

/// `MERGE`, or an `UPDATE`, `DELETE` or `TRUNCATE`, which is one clause without a source.
#[derive(Clone, Debug)]
pub struct Change {
    pub operation: &'static str,
    pub table: TableName,
    pub alias: Ident,
    /// What its source and its subqueries may refer to.
    pub with: Option<datafusion_sql::sqlparser::ast::With>,
    pub evolves: bool,
    /// `USING` and `ON`.
    pub source: Option<(TableFactor, Expr)>,
    pub matched: Vec<Clause>,
    pub not_matched: Vec<Clause>,
    pub not_matched_by_source: Vec<Clause>,
}

#[derive(Clone, Debug)]
pub struct Clause {
    pub condition: Option<Expr>,
    pub effect: Effect,
}

#[derive(Clone, Debug)]
pub enum Effect {
    Delete,
    /// `UPDATE SET *` or `INSERT *`.
    Star,
    /// Columns, or fields within them, and their values. A value without a name goes by its position.
    Set(Vec<(Vec<String>, Expr)>),
}

#[derive(Clone, Debug)]
pub enum Alteration {
    Set(Vec<(String, String)>),
    Unset {
        keys: Vec<String>,
        if_exists: bool,
    },
    ClusterBy(Vec<Vec<String>>),
    Columns(Vec<(Vec<String>, ColumnChange)>),
    Comment(Option<String>),
    AddConstraint {
        name: String,
        sql: String,
    },
    DropConstraint {
        name: String,
        if_exists: bool,
    },
    AddKey(KeyDefinition),
    /// The foreign key of these columns, or without any the primary key.
    DropKey {
        columns: Vec<String>,
        if_exists: bool,
    },
}

/// A column is the path of names to it, or to a struct's field.
#[derive(Clone, Debug)]
pub enum IndexChange {
    Create {
        name: String,
        column: Vec<String>,
        if_not_exists: bool,
    },
    Drop {
        name: String,
        if_exists: bool,
    },
    /// Databricks' `CREATE BLOOMFILTER INDEX`, which names no index.
    CreateOn(Vec<Vec<String>>),
    /// Without a column, all of them.
    DropOn(Vec<Vec<String>>),
}

#[derive(Clone, Debug)]
pub struct Optimize {
    pub table: TableName,
    pub full: bool,
    /// `REORG .. APPLY (PURGE)`.
    pub purge: bool,
    pub predicate: Option<Expr>,
    pub zorder_by: Vec<Vec<String>>,
    /// Fabric's `VORDER`, which is not applied.
    pub vorder: bool,
}

/// A change to the column or the field at some path.
#[derive(Clone, Debug)]
pub enum ColumnChange {
    Add(Column, Option<Position>),
    Drop { if_exists: bool },
    Rename(String),
    Retype(weir_delta::Type),
    Nullable(bool),
    Comment(Option<String>),
    Default(Option<String>),
    Move(Position),
}

#[derive(Clone, Debug)]
pub enum Position {
    First,
    After(String),
}

#[derive(Clone, Debug)]
pub struct CopyInto {
    pub table: TableName,
    pub columns: Vec<String>,
    pub by_position: bool,
    /// What to make of each row of the files. Without any, the row is taken as it is.
    pub items: Vec<datafusion_sql::sqlparser::ast::SelectItem>,
    /// The path after `FROM`.
    pub folder: String,
    /// Paths or patterns.
    pub sources: Vec<String>,
    pub format: String,
    pub format_options: Vec<(String, String)>,
    pub force: bool,
    pub evolves: bool,
    /// With `VALIDATE`, the number of rows to check instead of loading any.
    pub validates: Option<u64>,
}

/// `COPY .. TO`, or `INSERT OVERWRITE DIRECTORY`.
#[derive(Clone, Debug)]
pub struct Export {
    pub query: Box<Query>,
    pub path: String,
    /// Among them `format`, unless the path's ending gives it.
    pub options: Vec<(String, String)>,
    pub partition_by: Vec<String>,
    /// Whether it is Spark's statement, which replaces whatever the folder holds.
    pub is_directory: bool,
}
