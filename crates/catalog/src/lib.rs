//! A store of names: schemas, tables, views and functions, and the paths that statements may touch. It knows no SQL.

mod access;
mod entry;
mod warehouse;

pub use access::Access;
pub use entry::{Content, Entry, Function, Place, Record, View};
pub use warehouse::{Borrower, Catalog, DEFAULT_SCHEMA, Shelf, check_name, no_table_at};
