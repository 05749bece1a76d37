//! The types of variants, as `schema_of_variant` finds and merges them.

use std::collections::BTreeMap;
use std::fmt;

use datafusion_common::Result;
use itertools::Itertools;
use parquet_variant::Variant;
use serde::{Deserialize, Serialize};

use super::node::{Content, Node};
use super::text::{decimal_of, integer_of};
use crate::collections::types::field_name;

const MAX_DIGITS: u8 = 38;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Schema {
    #[default]
    Void,
    Plain(String),
    /// The digits before the point, and after it.
    Decimal(u8, u8),
    Array(Box<Schema>),
    Object(BTreeMap<String, Schema>),
}

impl Schema {
    pub(crate) fn of(node: Node) -> Result<Self> {
        match node.content()? {
            Content::Scalar(value) => Ok(Self::of_scalar(&value)),
            Content::Array(items) => {
                let mut element = Self::Void;
                for item in items.values()? {
                    element = element.merged(Self::of(item)?);
                }
                Ok(Self::Array(element.into()))
            }
            Content::Object(members) => {
                let mut fields = BTreeMap::new();
                for (key, value) in members.entries()? {
                    fields.insert(key.into(), Self::of(value)?);
                }
                Ok(Self::Object(fields))
            }
        }
    }

    fn of_scalar(value: &Variant) -> Self {
        Self::plain(match value {
            Variant::Null => return Self::Void,
            _ if let Some((units, scale)) = decimal_of(value) => {
                let digits = units.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
                return Self::Decimal(digits.saturating_sub(scale), scale);
            }
            _ if integer_of(value).is_some() => "BIGINT",
            Variant::BooleanTrue | Variant::BooleanFalse => "BOOLEAN",
            Variant::Float(_) => "FLOAT",
            Variant::Double(_) => "DOUBLE",
            Variant::Binary(_) => "BINARY",
            Variant::Date(_) => "DATE",
            Variant::Time(_) => "TIME",
            Variant::TimestampMicros(_) | Variant::TimestampNanos(_) => "TIMESTAMP",
            Variant::TimestampNtzMicros(_) | Variant::TimestampNtzNanos(_) => "TIMESTAMP_NTZ",
            Variant::Uuid(_) => "UUID",
            _ => "STRING",
        })
    }

    fn plain(name: &str) -> Self {
        Self::Plain(name.into())
    }

    /// Types that have no common one give `VARIANT`.
    pub(crate) fn merged(self, other: Self) -> Self {
        match (self, other) {
            (Self::Void, own) | (own, Self::Void) => own,
            (Self::Array(a), Self::Array(b)) => Self::Array(a.merged(*b).into()),
            (Self::Object(mut all), Self::Object(more)) => {
                for (key, kind) in more {
                    let known = all.entry(key).or_default();
                    *known = std::mem::take(known).merged(kind);
                }
                Self::Object(all)
            }
            (Self::Decimal(whole, scale), Self::Decimal(more, finer)) => {
                match (whole.max(more), scale.max(finer)) {
                    (whole, scale) if whole + scale > MAX_DIGITS => Self::plain("DOUBLE"),
                    (whole, scale) => Self::Decimal(whole, scale),
                }
            }
            (decimal @ Self::Decimal(..), Self::Plain(name))
            | (Self::Plain(name), decimal @ Self::Decimal(..)) => match &*name {
                "BIGINT" => decimal.merged(Self::Decimal(20, 0)),
                "FLOAT" | "DOUBLE" => Self::plain("DOUBLE"),
                _ => Self::plain("VARIANT"),
            },
            (Self::Plain(a), Self::Plain(b)) => {
                let wider = |order: [&'static str; 3]| {
                    let place = |name: &str| order.iter().position(|it| *it == name);
                    Some(order[place(&a)?.max(place(&b)?)])
                };
                let common =
                    wider(["BIGINT", "FLOAT", "DOUBLE"]).or(wider(["DATE", "TIMESTAMP_NTZ", "TIMESTAMP"]));
                Self::plain(if a == b { &a } else { common.unwrap_or("VARIANT") })
            }
            _ => Self::plain("VARIANT"),
        }
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("VOID"),
            Self::Plain(name) => f.write_str(name),
            Self::Decimal(whole, scale) => write!(f, "DECIMAL({},{scale})", whole + scale),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Object(fields) => {
                // Java orders strings by their UTF-16.
                let fields = fields.iter().sorted_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
                write!(
                    f,
                    "OBJECT<{}>",
                    fields.map(|(key, kind)| format!("{}: {kind}", field_name(key))).join(", ")
                )
            }
        }
    }
}
