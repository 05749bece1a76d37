//! The functions that queries can call, alike in every process.
//!
//! Where Spark has a function, its meaning replaces DataFusion's. Each family of kernels has a module with a
//! list `all`, and `registry` joins those lists. [`reference`] declares what a query may call, and with what.

mod aggregates;
mod arithmetic;
mod cast;
mod check;
mod collections;
mod compact;
mod csv;
mod dates;
mod floats;
pub mod intervals;
mod json;
mod json_text;
mod lambdas;
mod nan;
mod patterns;
mod records;
pub mod reference;
mod registry;
mod rows;
mod sealed;
mod strings;
mod typed;
mod udf;
mod value_writer;
mod variant;
mod variant_functions;

pub use aggregates::{
    aggregate_named, implicit_type, real_aggregate, sliding_aggregate, uncoerced_aggregate,
};
pub use arithmetic::{checked, checked_negation, divide, integer_divide, narrow_decimal, wide_decimal};
pub use cast::{cast, cast_values, differs_from_arrow, local_date, store};
pub use check::ensure;
pub use collections::types::{in_zone, is_ordered, widest};
pub use compact::{compacted, used_bytes};
pub use floats::float_remainder;
pub use intervals::casts::type_name;
pub use json::{Json, variants_of_json};
pub use json_text::{write_name as write_json_name, write_string as write_json_string};
pub use nan::with_canonical_nans;
pub use patterns::Pattern;
pub use registry::{
    aggregate_functions, expr_planners, higher_order_functions, named, uncoerced, window_functions,
};
pub use sealed::{scalar_functions, seal_lambdas};
pub use typed::{fits, fitted, padded, padded_type};
pub use udf::scalar_udf;
pub use value_writer::ValueWriter;
pub use variant::{for_client, unshredded};
