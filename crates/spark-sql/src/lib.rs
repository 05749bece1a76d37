//! From SQL text to a logical plan with Spark's meaning. It does no I/O: tables come from a [`Resolver`].
//!
//! 1. [`read_script`] cuts a script or a notebook into statements, and [`substitute`] fills in `${name}`, `:name` and `IDENTIFIER(..)`.
//! 2. `lexer` folds names to lower case, and remembers their [`Spellings`].
//! 3. `parser` reads Delta's [`Statement`]s itself, and leaves queries and expressions to `sqlparser`.
//! 4. `allowed` refuses the syntax that is not planned.
//! 5. `rewrite` names a query's columns, types its literals, checks its calls,
//!    and spells out what DataFusion has no syntax for.
//! 6. [`Binder`] resolves the query's tables and SQL functions, and has DataFusion plan it, with `select` for each `SELECT`.
//! 7. `analyzer` coerces types by Spark's rules, and replaces what DataFusion would compute differently.

mod allowed;
mod analyzer;
mod binder;
mod fence;
mod file_options;
mod generators;
mod grammar;
mod lacking;
mod lexer;
mod lineage;
mod names;
mod nodes;
mod notebook;
mod parameter_types;
mod parser;
mod plans;
mod portable;
mod relation;
mod resolver;
mod rewrite;
mod sealing;
mod select;
mod spellings;
mod sql_functions;
mod statement;
mod substitution;
mod syntax;
#[cfg(test)]
mod tests;
mod texts;
mod types;
mod variables;

pub use analyzer::{analyzer_rules, coerce, without_added_zero};
pub use binder::{Binder, SqlContext, declared_types, parser_options};
pub use fence::Fence;
pub use file_options::with_spark_defaults;
pub use lexer::{DESCRIBE, is_complete, normalized, without_set_value};
pub use names::{SchemaName, TableName, quoted, string_literal};
pub use nodes::{NoKeys, Once};
pub use notebook::{Step, read_script, statements_of};
pub use parameter_types::ParameterTypes;
pub use parser::{
    Parsed, parse, parse_column_types, parse_function, parse_stored_expression, parse_table_name,
};
pub use plans::{columns_of, has_own_expression, keeping_names};
pub use portable::{check_portable_default, check_portable_operands, check_portable_sql, has_exact_type};
pub use relation::{BoundQuery, Relation};
pub use resolver::{Authority, FunctionSource, NameScope, Resolver, TableArguments, TimeTravel};
pub use rewrite::column_name;
pub use sealing::SealLambdas;
pub use spellings::{DoubleQuotes, Spellings};
pub use statement::{
    Alteration, Change, Clause, CloneOf, ColumnChange, CopyInto, CreateFunction, CreateTable, CreateView,
    Description, Effect, Export, FunctionBody, GrantChange, Granted, IfExists, IndexChange, Insert,
    KeyDefinition, Optimize, Position, Replace, Securable, Show, Statement, VariableChange, ViewChange,
};
pub use substitution::substitute;
pub use syntax::{call, table};
pub use texts::TextChange;
pub use variables::Variables;
