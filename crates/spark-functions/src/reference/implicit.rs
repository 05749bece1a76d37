//! Which types a parameter takes, and Spark's implicit casts of the others.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit::Microsecond;

use super::Parameter;
use crate::intervals::is_interval;

#[derive(Debug, PartialEq)]
pub enum Conversion {
    Keep,
    Cast(DataType),
    Refuse,
}

impl Parameter {
    /// Whether an argument may need a cast, or may be refused, before its function sees it.
    pub fn is_checked(&self) -> bool {
        !self.kinds.contains(&"ANY") && self.kinds.iter().any(|it| usual_type(it, "").is_some())
    }

    /// Whether a text or a null gets its type by the other arguments, as beside an operator.
    pub fn is_operand(&self) -> bool {
        self.kinds.starts_with(&["NUMBER", "STRING"])
    }

    /// What becomes of an argument of the type `given`, in a session in `zone`.
    pub fn conversion(&self, given: &DataType, zone: &str) -> Conversion {
        if self.kinds.iter().any(|it| is_of(given, it)) || (self.is_operand() && given.is_null()) {
            return Conversion::Keep;
        }
        let is_time = |it: &DataType| matches!(it, Date32 | Timestamp(..));
        let is_implicit = |to: &DataType| {
            given.is_null()
                || given.is_string()
                || (to.is_string() && (!given.is_nested() || weir_delta::is_variant(given)))
                || (given.is_numeric() && to.is_numeric())
                || (is_time(given) && is_time(to))
        };
        // No number loses its fraction to become an `INTEGER`.
        let kinds = self.kinds.iter().filter(|it| **it != "INTEGER" || !given.is_numeric());
        kinds
            .filter_map(|it| usual_type(it, zone))
            .find(is_implicit)
            .map_or(Conversion::Refuse, Conversion::Cast)
    }
}

fn is_of(given: &DataType, kind: &str) -> bool {
    match kind {
        "ANY" => true,
        "NUMBER" => given.is_numeric(),
        "INTEGER" => given.is_integer(),
        "DECIMAL" => given.is_decimal(),
        "STRING" => given.is_string(),
        "BINARY" => given.is_binary(),
        "TIMESTAMP" => matches!(given, Timestamp(..)),
        "INTERVAL" => is_interval(given),
        "ARRAY" => given.is_list(),
        "MAP" => matches!(given, Map(..)),
        "STRUCT" => matches!(given, Struct(_)) && !weir_delta::is_variant(given),
        "VARIANT" => weir_delta::is_variant(given),
        _ => usual_type(kind, "").as_ref() == Some(given),
    }
}

/// The type that a value of another kind is cast to.
fn usual_type(kind: &str, zone: &str) -> Option<DataType> {
    Some(match kind {
        "BOOLEAN" => Boolean,
        "INT" | "INTEGER" => Int32,
        "BIGINT" => Int64,
        "FLOAT" => Float32,
        "DOUBLE" | "NUMBER" => Float64,
        "STRING" => Utf8View,
        "BINARY" => Binary,
        "DATE" => Date32,
        "TIMESTAMP" => Timestamp(Microsecond, Some(zone.into())),
        "TIMESTAMP_NTZ" => Timestamp(Microsecond, None),
        _ => return None,
    })
}
