//! Columns and their types: in the log, in queries, and in Parquet files.

mod generated;
mod leaves;
mod lengths;
mod lineage;
mod merge;
mod opaque;
mod tracked;
mod validate;

use std::fmt;

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion_common::{Result, not_impl_err, plan_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::generated::{GENERATION, Identity};
pub(crate) use self::leaves::map_leaves;
pub use self::lengths::{Length, MAX_CHAR_LENGTH};
pub use self::lineage::LINEAGE;
pub use self::merge::merge_columns;
use self::opaque::{annotated, stand_in_for, stored_variant};
pub use self::opaque::{
    holds_variant, is_variant, lacking_type, variant_fields, variant_type, with_variants,
};
pub(crate) use self::tracked::TRACKED_MARK;
pub use self::tracked::Tracked;
use crate::lenient::{flag, or_default, yes};

pub(crate) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
pub(crate) const ID: &str = "delta.columnMapping.id";

/// How a column is found in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ColumnMapping {
    #[default]
    None,
    Name,
    Id,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    #[serde(default = "yes", deserialize_with = "flag")]
    pub nullable: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Primitive(String),
    Nested(Box<Nested>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Nested {
    Struct {
        fields: Vec<Column>,
    },
    Array {
        element_type: Type,
        #[serde(default = "yes", deserialize_with = "flag")]
        contains_null: bool,
    },
    Map {
        key_type: Type,
        value_type: Type,
        #[serde(default = "yes", deserialize_with = "flag")]
        value_contains_null: bool,
    },
}

impl Column {
    /// A nullable column that can store values of an Arrow type.
    pub fn new(name: &str, kind: &DataType) -> Result<Self> {
        let kind = Type::from_arrow(kind).map_err(|error| error.context(format!("column {name}")))?;
        Ok(Self::of(name, kind))
    }

    /// A nullable column.
    pub fn of(name: &str, kind: Type) -> Self {
        Self { name: name.into(), kind, nullable: true, metadata: Map::new() }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.name.to_lowercase() == name.to_lowercase()
    }

    pub fn physical_name(&self, mapping: ColumnMapping) -> &str {
        self.metadata_str(PHYSICAL_NAME).filter(|_| mapping != ColumnMapping::None).unwrap_or(&self.name)
    }

    pub fn id(&self) -> Option<i64> {
        self.metadata.get(ID)?.as_i64()
    }

    /// A string from the column's metadata.
    pub fn metadata_str(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    /// Leaves the column's declaration, without what its table has noted about its files and rows.
    pub fn forget_history(&mut self) {
        fn within(kind: &mut Type) {
            match kind.fields_mut() {
                Some(fields) => fields.iter_mut().for_each(Column::forget_history),
                None => kind.children_mut().into_iter().for_each(within),
            }
        }
        self.metadata.retain(|key, _| {
            !key.starts_with("delta.columnMapping.")
                && key != merge::TYPE_CHANGES
                && key != generated::HIGH_WATER_MARK
        });
        within(&mut self.kind);
    }

    /// The type that queries see for this column, if it is not nested in another.
    pub fn query_type(&self, zone: &str) -> Result<DataType> {
        Ok(match self.field(zone, None)?.data_type() {
            DataType::Utf8 => DataType::Utf8View,
            other => other.clone(),
        })
    }

    pub(crate) fn field(&self, zone: &str, file: Option<ColumnMapping>) -> Result<Field> {
        let kind =
            self.kind.arrow(zone, file).map_err(|error| error.context(format!("column {}", self.name)))?;
        let field = Field::new(self.physical_name(file.unwrap_or(ColumnMapping::None)), kind, true);
        let field = match (file, self.id()) {
            (Some(ColumnMapping::Name | ColumnMapping::Id), Some(id)) => field
                .with_metadata([(parquet::arrow::PARQUET_FIELD_ID_META_KEY.into(), id.to_string())].into()),
            _ => field,
        };
        Ok(annotated(field, &self.kind))
    }
}

impl From<Nested> for Type {
    fn from(nested: Nested) -> Self {
        Self::Nested(Box::new(nested))
    }
}

impl Type {
    /// Whether this is the primitive type that the log calls `name`.
    pub fn is(&self, name: &str) -> bool {
        matches!(self, Self::Primitive(own) if own == name)
    }

    /// Whether Spark keeps a least and a greatest value for it.
    pub fn has_bounds(&self) -> bool {
        !self.is_composite() && !["binary", "boolean", "void"].iter().any(|name| self.is(name))
    }

    /// Whether the protocol's type widening lists this change.
    pub fn widens_to(&self, other: &Self) -> bool {
        use DataType::*;
        let (Ok(from), Ok(to)) = (self.arrow("UTC", None), other.arrow("UTC", None)) else { return false };
        match (&from, &to) {
            (Int8 | Int16 | Int32, _) if to.is_integer() => to.primitive_width() > from.primitive_width(),
            (Int8 | Int16 | Int32 | Float32, Float64) | (Date32, Timestamp(_, None)) => true,
            (Int8 | Int16 | Int32 | Int64, Decimal128(digits, scale)) => {
                *digits as i8 - scale >= if from == Int64 { 20 } else { 10 }
            }
            (Decimal128(digits, scale), Decimal128(more, finer)) => {
                finer >= scale && *more as i8 - finer >= *digits as i8 - scale
            }
            _ => false,
        }
    }

    /// The types directly within this one, each with its name and whether it may be null.
    pub fn children(&self) -> impl Iterator<Item = (&str, &Self, bool)> {
        let children = match self.nested() {
            None => Vec::new(),
            Some(Nested::Struct { fields }) => {
                fields.iter().map(|it| (&*it.name, &it.kind, it.nullable)).collect()
            }
            Some(Nested::Array { element_type, contains_null }) => {
                vec![("element", element_type, *contains_null)]
            }
            // Arrow has no null keys, so they need no `NOT NULL` check.
            Some(Nested::Map { key_type, value_type, value_contains_null }) => {
                vec![("key", key_type, true), ("value", value_type, *value_contains_null)]
            }
        };
        children.into_iter()
    }

    pub fn children_mut(&mut self) -> Vec<&mut Self> {
        let Self::Nested(nested) = self else { return Vec::new() };
        match &mut **nested {
            Nested::Struct { fields } => fields.iter_mut().map(|field| &mut field.kind).collect(),
            Nested::Array { element_type, .. } => vec![element_type],
            Nested::Map { key_type, value_type, .. } => vec![key_type, value_type],
        }
    }

    /// An array's `element`, or a map's `key` or `value`.
    pub fn part_mut(&mut self, step: &str) -> Option<&mut Self> {
        let at = self
            .children()
            .position(|it| it.0.eq_ignore_ascii_case(step))
            .filter(|_| self.fields().is_empty())?;
        Some(self.children_mut().swap_remove(at))
    }

    /// The primitive types at any depth, in the order of a file's leaves.
    pub(crate) fn primitives(&self) -> Vec<&Self> {
        match self {
            Self::Primitive(_) => vec![self],
            Self::Nested(_) => self.children().flat_map(|(_, kind, _)| kind.primitives()).collect(),
        }
    }

    pub(crate) fn primitives_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Primitive(_) => vec![self],
            Self::Nested(_) => self.children_mut().into_iter().flat_map(Self::primitives_mut).collect(),
        }
    }

    /// The fields of structs at any depth, within arrays and maps too.
    pub fn all_fields(&self) -> Vec<&Column> {
        self.fields().iter().chain(self.children().flat_map(|(_, kind, _)| kind.all_fields())).collect()
    }

    /// Replaces SQL's names for types, which some writers log, with the protocol's.
    pub(crate) fn normalize_name(&mut self) {
        let Self::Primitive(name) = self else { return };
        // The name of a type that Weir lacks must be written back as it is.
        let known = match name.to_lowercase().replace(' ', "").as_str() {
            "tinyint" => "byte",
            "smallint" => "short",
            "int" => "integer",
            "bigint" => "long",
            "decimal" => "decimal(10,0)",
            "timestampntz" => "timestamp_ntz",
            "null" => "void",
            other => other,
        }
        .to_owned();
        if Self::Primitive(known.clone()).arrow("UTC", None).is_ok_and(|it| lacking_type(&it).is_none()) {
            *name = known;
        }
    }

    /// The fields of a struct. Other types have none.
    pub fn fields(&self) -> &[Column] {
        match self.nested() {
            Some(Nested::Struct { fields }) => fields,
            _ => &[],
        }
    }

    pub fn fields_mut(&mut self) -> Option<&mut Vec<Column>> {
        let Self::Nested(nested) = self else { return None };
        if let Nested::Struct { fields } = &mut **nested { Some(fields) } else { None }
    }

    pub fn nested(&self) -> Option<&Nested> {
        match self {
            Self::Primitive(_) => None,
            Self::Nested(nested) => Some(nested),
        }
    }

    /// With `file`, the names are those that a Parquet file takes.
    fn arrow(&self, zone: &str, file: Option<ColumnMapping>) -> Result<DataType> {
        let name = match self {
            Self::Primitive(name) => name.as_str(),
            Self::Nested(nested) => {
                let (element, entries) =
                    if file.is_some() { ("element", "key_value") } else { ("item", "entries") };
                return Ok(match &**nested {
                    Nested::Struct { fields } => {
                        let stored = fields.iter().filter(|field| file.is_none() || !field.kind.is("void"));
                        let stored: Vec<_> = stored.map(|field| field.field(zone, file)).try_collect()?;
                        if stored.is_empty() && file.is_some() {
                            return plan_err!("a file cannot store {self}, which has no field with a type");
                        }
                        DataType::Struct(stored.into())
                    }
                    Nested::Array { element_type, .. } => DataType::List(
                        annotated(Field::new(element, element_type.arrow(zone, file)?, true), element_type)
                            .into(),
                    ),
                    Nested::Map { key_type, value_type, .. } => {
                        let key = Field::new("key", key_type.arrow(zone, file)?, false);
                        let value =
                            annotated(Field::new("value", value_type.arrow(zone, file)?, true), value_type);
                        DataType::Map(Field::new_struct(entries, vec![key, value], false).into(), false)
                    }
                });
            }
        };
        let decimal = || {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(DataType::Decimal128(precision, scale as i8))
        };
        Ok(match name {
            "boolean" => DataType::Boolean,
            "byte" => DataType::Int8,
            "short" => DataType::Int16,
            "integer" => DataType::Int32,
            "long" => DataType::Int64,
            "float" => DataType::Float32,
            "double" => DataType::Float64,
            "string" => DataType::Utf8,
            "binary" => DataType::Binary,
            "date" => DataType::Date32,
            "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())),
            "timestamp_ntz" => DataType::Timestamp(TimeUnit::Microsecond, None),
            "void" if file.is_some() => return plan_err!("a file cannot store an array or a map of void"),
            "void" => DataType::Null,
            _ if self.length().is_some() => DataType::Utf8,
            "variant" if file.is_some() => stored_variant(),
            "variant" => variant_type(),
            _ if let Some(kind) = decimal() => kind,
            _ if file.is_some() => return not_impl_err!("the type {self}"),
            _ => stand_in_for(self),
        })
    }

    fn from_arrow(kind: &DataType) -> Result<Self> {
        use DataType::*;
        let nested = |nested: Nested| Ok(nested.into());
        let name = match kind {
            Boolean => "boolean",
            Int8 => "byte",
            Int16 | UInt8 => "short",
            Int32 | UInt16 => "integer",
            Int64 | UInt32 | UInt64 => "long",
            Float16 | Float32 => "float",
            Float64 => "double",
            Utf8 | LargeUtf8 | Utf8View => "string",
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "binary",
            Date32 | Date64 => "date",
            Timestamp(_, Some(_)) => "timestamp",
            Timestamp(_, None) => "timestamp_ntz",
            Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) => {
                let whole = (i16::from(*digits) - i16::from(*scale)).max(0);
                let scale = i16::from(*scale).max(0);
                &format!("decimal({},{scale})", (whole + scale).min(38))
            }
            _ if is_variant(kind) => "variant",
            _ if let Some(name) = lacking_type(kind) => return not_impl_err!("the type {name}"),
            Dictionary(_, values) => return Self::from_arrow(values),
            Struct(fields) => {
                let fields =
                    fields.iter().map(|field| Column::new(field.name(), field.data_type())).try_collect()?;
                return nested(Nested::Struct { fields });
            }
            List(element) | LargeList(element) | FixedSizeList(element, _) => {
                return nested(Nested::Array {
                    element_type: Self::from_arrow(element.data_type())?,
                    contains_null: true,
                });
            }
            Map(entries, _) => match Self::from_arrow(entries.data_type())?.fields() {
                [key, value] => {
                    let (key_type, value_type) = (key.kind.clone(), value.kind.clone());
                    return nested(Nested::Map { key_type, value_type, value_contains_null: true });
                }
                _ => return plan_err!("a map needs a key and a value"),
            },
            other => return plan_err!("a Delta table cannot store the type {other}: cast it to another"),
        };
        Ok(Self::Primitive(name.into()))
    }
}

/// The type as SQL spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            _ if let Some(object) = self.foreign_object() => {
                f.write_str(object["type"].as_str().unwrap_or_default())
            }
            Self::Primitive(name) => f.write_str(match name.as_str() {
                "byte" => "tinyint",
                "short" => "smallint",
                "integer" => "int",
                "long" => "bigint",
                other => other,
            }),
            Self::Nested(nested) => match &**nested {
                Nested::Struct { fields } => {
                    write!(
                        f,
                        "struct<{}>",
                        fields.iter().map(|it| format!("{}:{}", it.name, it.kind)).join(",")
                    )
                }
                Nested::Array { element_type, .. } => write!(f, "array<{element_type}>"),
                Nested::Map { key_type, value_type, .. } => write!(f, "map<{key_type},{value_type}>"),
            },
        }
    }
}
