//! The names of the functions that make rows.

use datafusion_sql::sqlparser::ast::ObjectName;

pub(crate) const NAMES: [&str; 10] = [
    "explode",
    "explode_outer",
    "posexplode",
    "posexplode_outer",
    "inline",
    "inline_outer",
    "stack",
    "json_tuple",
    "variant_explode",
    "variant_explode_outer",
];
/// Put before the name of a generator that stands where it makes rows, so that it is taken for no function.
pub(crate) const GENERATOR: &str = "__weir_";

pub(crate) fn is_generator(name: &ObjectName) -> bool {
    NAMES.contains(&name.to_string().as_str())
}
