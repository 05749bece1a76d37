//! Errors, classed by what the caller does next.
//!
//! Weir's code runs inside DataFusion's traits, so it passes `DataFusionError`s around. Code that knows the
//! class of a failure makes one with [`ErrorClass::error`]. At the edge, [`Error`] takes the class back out.

mod class;
pub mod datafusion_text;
mod error;
mod public;
mod script;
mod secrets;
mod store_text;

pub use class::ErrorClass;
pub use error::{Error, SERIAL_MARK};
pub use public::{public_text, withheld};
pub use script::Place;
pub use secrets::without_secrets;
