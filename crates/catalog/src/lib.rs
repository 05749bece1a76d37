//! Stores of names: schemas, tables, views and functions, and the paths that statements may touch. They know no SQL.
//!
//! From the bottom up: `access`, `entry`, `lake`, the trait in `catalog`, its two kinds `warehouse` and `unity`,
//! and `catalogs`.

mod access;
mod catalog;
mod catalogs;
mod entry;
mod lake;
mod unity;
mod warehouse;

pub use access::Access;
pub use catalog::{Catalog, DEFAULT_SCHEMA, NewTable, check_name};
pub use catalogs::{Catalogs, DEFAULT_CATALOG};
pub use entry::{Content, Entry, Function, Origin, Place, Record, View};
pub use lake::{Lake, no_table_at};
pub use warehouse::{Borrower, Grant, Privilege, Shelf, Warehouse};
