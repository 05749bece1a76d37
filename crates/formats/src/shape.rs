//! What the values of a column look like in all its files, and the type that follows from that.

use arrow::datatypes::DataType;
use datafusion_common::{Result, plan_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use weir_delta::{Column, Nested, Type};

use crate::names::Names;
use crate::numbers::Numbers;

/// The fields of one struct. An object with more keys than this is a map.
const MAX_FIELDS: usize = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// There is no value yet.
    #[default]
    Null,
    Boolean,
    Number(Numbers),
    Date,
    Timestamp,
    Text,
    Array(Box<Shape>),
    Map(Box<[Shape; 2]>),
    Struct(Members),
    /// As Parquet files store it.
    Stored(Type),
    /// As a schema or a hint says.
    Declared(Type),
    /// No type follows, for this reason.
    Unclear(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Members {
    names: Names,
    shapes: Vec<Shape>,
}

/// How far the type of a table's column may change to take the files' values.
#[derive(Clone, Copy)]
pub struct Growth {
    pub extra_fields: ExtraFields,
    pub widens: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ExtraFields {
    Add,
    Rescue,
    Refuse,
}

fn primitive(name: &str) -> Type {
    Type::Primitive(name.into())
}

fn arrow_type(kind: &Type) -> Option<DataType> {
    Column::of("", kind.clone()).query_type("UTC").ok()
}

fn delta_type(kind: &DataType) -> Option<Type> {
    Column::new("", kind).ok().map(|column| column.kind)
}

impl Members {
    /// The member `name`, which is added if it is new.
    pub(crate) fn entry(&mut self, name: &str) -> &mut Shape {
        let at = self.names.find(name).unwrap_or_else(|| {
            self.names.push(name);
            self.shapes.push(Shape::Null);
            self.shapes.len() - 1
        });
        &mut self.shapes[at]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Shape)> {
        self.names.list().iter().zip(&self.shapes)
    }

    pub(crate) fn len(&self) -> usize {
        self.shapes.len()
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (name, shape) in other.iter() {
            self.entry(name).merge(shape);
        }
    }

    /// In the order of their names, at any depth.
    pub(crate) fn sorted(self) -> Self {
        fn sorted(shape: Shape) -> Shape {
            match shape {
                Shape::Struct(members) => Shape::Struct(members.sorted()),
                Shape::Array(element) => Shape::Array(sorted(*element).into()),
                other => other,
            }
        }
        let pairs = Vec::from(self.names).into_iter().zip(self.shapes.into_iter().map(sorted));
        let (names, shapes): (Vec<_>, _) = pairs.sorted_by(|a, b| a.0.cmp(&b.0)).unzip();
        Self { names: names.into(), shapes }
    }
}

impl Shape {
    /// Gives up on a struct with too many fields, so that keys which are data take no more memory.
    pub(crate) fn limit_fields(&mut self) {
        if matches!(self, Self::Struct(members) if members.len() > MAX_FIELDS) {
            *self = Self::Unclear(format!("has more than {MAX_FIELDS} different keys, and may be a MAP"));
        }
    }

    /// Becomes a shape for the values of both. In text files, values of different kinds are text.
    pub(crate) fn merge(&mut self, other: &Self) {
        use Shape::*;
        match (&mut *self, other) {
            (_, Null) | (Unclear(_), _) | (Boolean, Boolean) | (Date | Timestamp, Date) => {}
            (Null, _) | (_, Unclear(_)) | (Date | Timestamp, Timestamp) => *self = other.clone(),
            (Number(own), Number(other)) => own.add(*other),
            (Array(own), Array(other)) => own.merge(other),
            (Map(own), Map(other)) => own.iter_mut().zip(&**other).for_each(|(own, other)| own.merge(other)),
            (Struct(own), Struct(other)) => {
                own.merge(other);
                self.limit_fields();
            }
            (Stored(own), Stored(other)) if let Some(common) = common_type(own, other) => *own = common,
            (Stored(_) | Map(_), _) | (_, Stored(_) | Map(_)) => {
                let [own, other] =
                    [&*self, other].map(|it| it.kind("").map_or("nested".into(), |it| it.to_string()));
                *self = Unclear(format!("is of type {own} in one file, and {other} in another"));
            }
            _ => *self = Text,
        }
    }

    /// Makes what lies at `path` of the type `kind`. As in Databricks, `element` leads into an array, and `key`
    /// and `value` into a map.
    pub(crate) fn declare(&mut self, path: &[String], kind: &Type) {
        let Some((step, rest)) = path.split_first() else { return *self = Self::Declared(kind.clone()) };
        match (&mut *self, &*step.to_lowercase()) {
            (Self::Struct(members), _) => members.entry(step).declare(rest, kind),
            (Self::Array(element), "element") => element.declare(rest, kind),
            (Self::Map(pair), step @ ("key" | "value")) => {
                pair[usize::from(step == "value")].declare(rest, kind)
            }
            (_, step) => {
                *self = if step == "element" {
                    Self::Array(Box::default())
                } else {
                    Self::Struct(Members::default())
                };
                self.declare(path, kind)
            }
        }
    }

    /// The field at `path` within structs.
    pub(crate) fn field(&self, path: &[String]) -> Option<&Self> {
        path.iter().try_fold(self, |shape, step| {
            let Self::Struct(members) = shape else { return None };
            Some(members.iter().find(|it| it.0.to_lowercase() == step.to_lowercase())?.1)
        })
    }

    /// Makes its plain values text.
    pub(crate) fn as_texts(&self) -> Self {
        match self {
            Self::Array(element) => Self::Array(element.as_texts().into()),
            Self::Struct(Members { names, shapes }) => Self::Struct(Members {
                names: names.clone(),
                shapes: shapes.iter().map(Self::as_texts).collect(),
            }),
            Self::Declared(_) | Self::Unclear(_) => self.clone(),
            _ => Self::Text,
        }
    }

    /// A type that holds every value of the column or field `name`.
    pub(crate) fn kind(&self, name: &str) -> Result<Type> {
        Ok(match self {
            Self::Boolean => primitive("boolean"),
            Self::Number(numbers) if let Some(kind) = numbers.inferred().as_ref().and_then(delta_type) => {
                kind
            }
            Self::Date => primitive("date"),
            Self::Timestamp => primitive("timestamp"),
            Self::Array(element) => {
                Nested::Array { element_type: element.kind(&format!("{name}.element"))?, contains_null: true }
                    .into()
            }
            Self::Map(pair) => Nested::Map {
                key_type: pair[0].kind(&format!("{name}.key"))?,
                value_type: pair[1].kind(&format!("{name}.value"))?,
                value_contains_null: true,
            }
            .into(),
            Self::Struct(members) if members.len() > 0 => {
                let field = |(own, shape): (&String, &Self)| {
                    Ok(Column::of(own, shape.kind(&format!("{name}.{own}"))?))
                };
                Nested::Struct { fields: members.iter().map(field).collect::<Result<_>>()? }.into()
            }
            Self::Stored(kind) | Self::Declared(kind) => kind.clone(),
            Self::Unclear(reason) => {
                return plan_err!("the column {name} {reason}; give its type in the option schemaHints");
            }
            Self::Null | Self::Text | Self::Number(_) | Self::Struct(_) => primitive("string"),
        })
    }

    /// The type to read the values as, on their way into a column of the type `own`.
    pub(crate) fn kind_for(&self, name: &str, own: &Type, growth: Growth) -> Result<Type> {
        let within =
            |shape: &Self, step: &str, own: &Type| shape.kind_for(&format!("{name}.{step}"), own, growth);
        Ok(match (self, own.nested()) {
            (Self::Declared(kind), _) => kind.clone(),
            _ if own.is("void") && growth.extra_fields == ExtraFields::Add => self.kind(name)?,
            (Self::Struct(members), Some(Nested::Struct { fields })) => {
                let mut places: Names = fields.iter().map(|it| &it.name).collect();
                let mut fields = fields.iter().map(|it| Column::of(&it.name, it.kind.clone())).collect_vec();
                for (step, shape) in members.iter() {
                    match (places.find(step), growth.extra_fields) {
                        (Some(at), _) => fields[at].kind = within(shape, step, &fields[at].kind)?,
                        (None, ExtraFields::Add) => {
                            fields.push(Column::of(step, shape.kind(&format!("{name}.{step}"))?))
                        }
                        (None, ExtraFields::Rescue) => {}
                        (None, ExtraFields::Refuse) => {
                            return plan_err!(
                                "the files have the field {name}.{step}, and the table has not; set the copy option mergeSchema"
                            );
                        }
                    }
                }
                Nested::Struct { fields }.into()
            }
            (Self::Array(element), Some(Nested::Array { element_type, .. })) => {
                Nested::Array { element_type: within(element, "element", element_type)?, contains_null: true }
                    .into()
            }
            (Self::Map(pair), Some(Nested::Map { key_type, value_type, .. })) => Nested::Map {
                key_type: within(&pair[0], "key", key_type)?,
                value_type: within(&pair[1], "value", value_type)?,
                value_contains_null: true,
            }
            .into(),
            (Self::Stored(kind), None) if growth.widens && own.widens_to(kind) => kind.clone(),
            (Self::Number(numbers), None)
                if growth.widens
                    && let Some(narrow) = arrow_type(own).filter(|it| !numbers.fit(it)) =>
            {
                let mut wider = numbers.types_beside(&narrow).filter_map(|it| delta_type(&it));
                wider.find(|it| own.widens_to(it)).unwrap_or_else(|| own.clone())
            }
            _ => own.clone(),
        })
    }
}

/// A type for the values of two plain ones. The scan refuses a value that it would round.
fn common_type(a: &Type, b: &Type) -> Option<Type> {
    use DataType::*;
    if a == b || b.widens_to(a) || a.widens_to(b) {
        return Some(if a.widens_to(b) { b } else { a }.clone());
    }
    let digits = |kind: &DataType| match *kind {
        Decimal128(digits, scale) => Some((digits as i8 - scale, scale)),
        Int64 => Some((19, 0)),
        _ => kind.is_integer().then_some((10, 0)),
    };
    delta_type(&match (arrow_type(a)?, arrow_type(b)?) {
        (a, b) if let Some((a, b)) = digits(&a).zip(digits(&b)) => {
            let scale = a.1.max(b.1);
            Decimal128(Some(a.0.max(b.0) + scale).filter(|it| *it <= 38)? as u8, scale)
        }
        (a, b) if [&a, &b].iter().all(|it| it.is_integer() || it.is_floating()) => Float64,
        (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) => time,
        _ => return None,
    })
}
