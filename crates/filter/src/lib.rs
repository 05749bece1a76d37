//! Runtime filters: what is known about a set of join keys, in bounded space.
//!
//! A [`KeyCollector`] turns columns into [`Keys`], which merge, shrink and cross the network. A
//! [`Filter`] made from them filters rows, and prunes by the `[min, max]` zone maps of files, row groups and
//! pages. Every step may let too much through; none may reject a key that was put in.

mod bitmap;
mod bloom;
mod collector;
mod domain;
mod filter;
mod keys;
mod set;

#[doc(hidden)]
pub use bloom::Bloom;
pub use collector::KeyCollector;
pub use domain::{KeyColumn, is_key_type};
pub use filter::{Comparison, Filter};
pub use keys::{ExactKeys, Keys};

#[cfg(test)]
mod tests;
