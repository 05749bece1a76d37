//! From SQL text to a logical plan with Spark's meaning.
//!
//! 1. [`tokens`] folds names to lower case, and remembers how they were typed.
//! 2. [`parse`] reads Delta's statements itself, and leaves queries and expressions to `sqlparser`.
//! 3. [`rewrite`] names a query's columns and types its literals.
//! 4. [`bind`] finds the query's tables, and has DataFusion plan it with [`types`] and [`operators`].
//! 5. [`coerce`] adds the casts in which Spark and DataFusion differ.

mod bind;
mod coerce;
mod operators;
mod parse;
mod rewrite;
mod statement;
mod tokens;
mod types;

pub(crate) use bind::{Binder, Bound};
pub(crate) use coerce::Coerce;
pub(crate) use operators::Operators;
pub(crate) use parse::{Parsed, parse, parse_expression, parse_table_name};
pub(crate) use rewrite::SERIAL_MARK;
pub(crate) use statement::*;
pub(crate) use tokens::Spellings;
pub use tokens::{is_complete, split_script};
