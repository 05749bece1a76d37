//! The Arrow types of `VARIANT`, and of types that Weir lacks.
//!
//! Plans drop the metadata of fields, so each is a struct that is known by the names of its fields.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Nested, Type};

const VARIANT_PARTS: [&str; 2] = ["\u{2}metadata", "\u{2}value"];
const LACKING: &str = "\u{2}lacking ";
/// Arrow's extension type, which stands for Parquet's annotation.
const EXTENSION: (&str, &str) = ("ARROW:extension:name", "arrow.parquet.variant");

static VARIANT: LazyLock<Fields> =
    LazyLock::new(|| VARIANT_PARTS.iter().map(|name| Field::new(*name, DataType::Binary, true)).collect());

/// The fields of a variant in a plan: its dictionary of keys, and its value.
pub fn variant_fields() -> Fields {
    VARIANT.clone()
}

pub fn variant_type() -> DataType {
    DataType::Struct(variant_fields())
}

pub fn is_variant(kind: &DataType) -> bool {
    matches!(kind, DataType::Struct(fields) if fields.len() == 2 && fields[0].name() == VARIANT_PARTS[0])
        && *kind == variant_type()
}

/// Whether `kind` is a variant, or has one at any depth.
pub fn holds_variant(kind: &DataType) -> bool {
    is_variant(kind) || inner_fields(kind).iter().any(|it| holds_variant(it.data_type()))
}

/// The name of a type that Weir lacks, if `kind` stands for one or has one at any depth.
pub fn lacking_type(kind: &DataType) -> Option<&str> {
    inner_fields(kind)
        .iter()
        .find_map(|it| it.name().strip_prefix(LACKING).or_else(|| lacking_type(it.data_type())))
}

fn inner_fields(kind: &DataType) -> &[FieldRef] {
    match kind {
        DataType::Struct(fields) => fields,
        DataType::List(inner) | DataType::LargeList(inner) | DataType::Map(inner, _) => {
            std::slice::from_ref(inner)
        }
        _ => &[],
    }
}

/// It lets a statement be planned that never reads such a column.
pub(super) fn stand_in_for(kind: &Type) -> DataType {
    DataType::Struct(vec![Field::new(format!("{LACKING}{kind}"), DataType::Boolean, true)].into())
}

/// As a new file holds a variant: not shredded.
pub(super) fn stored_variant() -> DataType {
    DataType::Struct(
        ["metadata", "value"].iter().map(|name| Field::new(*name, DataType::Binary, false)).collect(),
    )
}

/// Has the Parquet writer annotate `field`, if `kind` is a variant.
pub(super) fn annotated(mut field: Field, kind: &Type) -> Field {
    if kind.is("variant") && *field.data_type() == stored_variant() {
        let marks = [EXTENSION, ("ARROW:extension:metadata", "")];
        field.metadata_mut().extend(marks.map(|(key, value)| (key.into(), value.into())));
    }
    field
}

/// A file's `field`, with each group that is annotated as a variant given that type.
pub fn with_variants(field: &FieldRef) -> FieldRef {
    let kind = match field.data_type() {
        _ if field.extension_type_name() == Some(EXTENSION.1) => variant_type(),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_variants).collect()),
        DataType::List(element) => DataType::List(with_variants(element)),
        DataType::Map(entries, is_sorted) => DataType::Map(with_variants(entries), *is_sorted),
        _ => return field.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}

/// A type such as Spark's `udt` is an object. It is kept as a primitive whose name is its JSON.
impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(name) => Ok(Self::Primitive(name)),
            other if other["type"].as_str().is_some_and(|it| !["struct", "array", "map"].contains(&it)) => {
                Ok(Self::Primitive(other.to_string()))
            }
            nested => Nested::deserialize(nested).map(Self::from).map_err(serde::de::Error::custom),
        }
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Primitive(_) if let Some(object) = self.foreign_object() => object.serialize(serializer),
            Self::Primitive(name) => name.serialize(serializer),
            Self::Nested(nested) => nested.serialize(serializer),
        }
    }
}

impl Type {
    pub(super) fn foreign_object(&self) -> Option<Value> {
        let Self::Primitive(name) = self else { return None };
        serde_json::from_str(Some(name).filter(|it| it.starts_with('{'))?).ok()
    }

    /// Whether plans hold its values as Arrow's nested types, so that they have no order and no text of their own.
    pub fn is_composite(&self) -> bool {
        self.arrow("UTC", None).is_ok_and(|it| it.is_nested())
    }

    /// As clients get it.
    pub fn with_text_for_variants(&self) -> Self {
        let mut shown = self.clone();
        for kind in shown.primitives_mut().into_iter().filter(|it| it.is("variant")) {
            *kind = Self::Primitive("string".into());
        }
        shown
    }
}
