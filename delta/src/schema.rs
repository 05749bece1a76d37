//! A table's columns: in the log, in queries, and in Parquet files.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use datafusion::common::{Result, not_impl_err, plan_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::actions::{Metadata, malformed};
use crate::properties::keys;

const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
const ID: &str = "delta.columnMapping.id";

/// What it takes to read or write a table's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub columns: Vec<Column>,
    /// Positions in `columns`.
    pub partitions: Vec<usize>,
    pub mapping: Mapping,
}

/// How a column is found in a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mapping {
    None,
    Name,
    Id,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    pub nullable: bool,
    #[serde(default)]
    pub metadata: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Type {
    Primitive(String),
    Nested(Box<Nested>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Nested {
    Struct { fields: Vec<Column> },
    Array { element_type: Type, contains_null: bool },
    Map { key_type: Type, value_type: Type, value_contains_null: bool },
}

/// A column, or a field of a struct within one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ColumnPath {
    pub column: usize,
    pub fields: Vec<String>,
}

impl From<usize> for ColumnPath {
    fn from(column: usize) -> Self {
        Self { column, fields: Vec::new() }
    }
}

impl Layout {
    pub fn of(metadata: &Metadata) -> Result<Self> {
        let Nested::Struct { fields } = serde_json::from_str(&metadata.schema_string).map_err(malformed)?
        else {
            return plan_err!("the table's schema is not a struct");
        };
        let mapping = match metadata.configuration.get(keys::COLUMN_MAPPING).map(str::to_lowercase).as_deref()
        {
            None | Some("none") => Mapping::None,
            Some("name") => Mapping::Name,
            Some("id") => Mapping::Id,
            Some(other) => {
                return plan_err!("{} must be none, name or id, not '{other}'", keys::COLUMN_MAPPING);
            }
        };
        let mut layout = Self { columns: fields, partitions: Vec::new(), mapping };
        layout.partitions = metadata.partition_columns.iter().map(|name| layout.find(name)).try_collect()?;
        Ok(layout)
    }

    /// Makes these the columns of `metadata`. Under column mapping, new ones get ids and physical names.
    pub fn store(mut columns: Vec<Column>, metadata: &mut Metadata) -> Result<()> {
        let mut last_id = metadata.configuration.parse(keys::MAX_COLUMN_ID).unwrap_or(0);
        let is_mapped = metadata.configuration.maps_columns();
        visit_structs(&mut columns, &mut |fields| {
            let mut names = HashSet::new();
            for field in fields {
                if !names.insert(field.name.to_lowercase()) {
                    return plan_err!("two columns are named {}", field.name);
                }
                if is_mapped && !field.metadata.contains_key(ID) {
                    last_id += 1i64;
                    field.metadata.insert(ID.into(), json!(last_id));
                    let fresh = || json!(format!("col-{}", uuid::Uuid::new_v4()));
                    field.metadata.entry(PHYSICAL_NAME).or_insert_with(fresh);
                }
            }
            Ok(())
        })?;
        if is_mapped {
            metadata.configuration.insert(keys::MAX_COLUMN_ID, last_id.to_string());
        }
        metadata.schema_string =
            serde_json::to_string(&Nested::Struct { fields: columns }).map_err(malformed)?;
        Ok(())
    }

    /// The columns, with their present names fixed as their physical ones: the step before mapping is turned on.
    pub fn pinned_columns(&self) -> Result<Vec<Column>> {
        let mut columns = self.columns.clone();
        visit_structs(&mut columns, &mut |fields| {
            for field in fields {
                let name = json!(field.physical_name(self.mapping));
                field.metadata.insert(PHYSICAL_NAME.into(), name);
            }
            Ok(())
        })?;
        Ok(columns)
    }

    /// The position of the column `name`, in any letter case.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.columns.iter().position(|column| column.is_named(name)).map_or_else(
            || {
                let names = self.columns.iter().map(|column| &column.name).join(", ");
                plan_err!("there is no column {name}; the columns are {names}")
            },
            Ok,
        )
    }

    /// The columns as queries see them: names in lower case, and timestamps in `zone`.
    pub fn schema(&self, zone: &str) -> Result<SchemaRef> {
        let field = |column: &Column| -> Result<Field> {
            Ok(Field::new(column.name.to_lowercase(), column.query_type(zone)?, column.nullable))
        };
        Ok(Arc::new(Schema::new(self.columns.iter().map(field).collect::<Result<Fields>>()?)))
    }

    /// The positions of the columns that files hold.
    pub fn data_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|column| !self.partitions.contains(column))
    }

    /// The columns as new files hold them.
    pub fn file_fields(&self) -> Result<Vec<Field>> {
        let field = |at: usize| {
            let column = &self.columns[at];
            let field = column.field("UTC", Some(self.mapping))?;
            Ok(if *field.data_type() == DataType::Utf8 {
                field.with_data_type(DataType::Utf8View)
            } else {
                field
            })
        };
        self.data_columns().map(field).collect()
    }

    /// The columns along `path`, outermost first.
    pub fn walk(&self, path: &ColumnPath) -> Option<Vec<&Column>> {
        let mut steps = vec![self.columns.get(path.column)?];
        for name in &path.fields {
            let &last = steps.last()?;
            steps.push(last.kind.fields().iter().find(|field| field.is_named(name))?);
        }
        Some(steps)
    }

    /// Every column and struct field that is not itself a struct, in schema order.
    pub fn leaves(&self) -> Vec<ColumnPath> {
        fn gather(column: &Column, path: ColumnPath, leaves: &mut Vec<ColumnPath>) {
            for field in column.kind.fields() {
                let mut inner = path.clone();
                inner.fields.push(field.name.clone());
                gather(field, inner, leaves);
            }
            if column.kind.fields().is_empty() {
                leaves.push(path);
            }
        }
        let mut leaves = Vec::new();
        self.columns.iter().enumerate().for_each(|(at, column)| gather(column, at.into(), &mut leaves));
        leaves
    }

    /// The names by which files and statistics know `path`.
    pub fn physical_path(&self, path: &ColumnPath) -> Option<Vec<&str>> {
        Some(self.walk(path)?.into_iter().map(|column| column.physical_name(self.mapping)).collect())
    }

    /// The names of `path`, joined by dots.
    pub fn name_of(&self, path: &ColumnPath) -> String {
        self.walk(path).unwrap_or_default().iter().map(|column| &column.name).join(".")
    }
}

fn visit_structs(fields: &mut [Column], visit: &mut dyn FnMut(&mut [Column]) -> Result<()>) -> Result<()> {
    fn descend(kind: &mut Type, visit: &mut dyn FnMut(&mut [Column]) -> Result<()>) -> Result<()> {
        let Type::Nested(nested) = kind else { return Ok(()) };
        match &mut **nested {
            Nested::Struct { fields } => visit_structs(fields, visit),
            Nested::Array { element_type, .. } => descend(element_type, visit),
            Nested::Map { key_type, value_type, .. } => {
                descend(key_type, visit).and(descend(value_type, visit))
            }
        }
    }
    visit(fields)?;
    fields.iter_mut().try_for_each(|field| descend(&mut field.kind, visit))
}

impl Column {
    /// A nullable column that can store values of an Arrow type.
    pub fn new(name: &str, kind: &DataType) -> Result<Self> {
        let kind = Type::storing(kind).map_err(|error| error.context(format!("column {name}")))?;
        Ok(Self { name: name.into(), kind, nullable: true, metadata: Map::new() })
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.name.to_lowercase() == name.to_lowercase()
    }

    pub fn physical_name(&self, mapping: Mapping) -> &str {
        self.note(PHYSICAL_NAME).filter(|_| mapping != Mapping::None).unwrap_or(&self.name)
    }

    pub fn id(&self) -> Option<i64> {
        self.metadata.get(ID)?.as_i64()
    }

    /// A string from the column's metadata.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    /// The type that queries see for this column, if it is not nested in another.
    pub fn query_type(&self, zone: &str) -> Result<DataType> {
        Ok(match self.field(zone, None)?.data_type() {
            DataType::Utf8 => DataType::Utf8View,
            other => other.clone(),
        })
    }

    fn field(&self, zone: &str, file: Option<Mapping>) -> Result<Field> {
        let kind =
            self.kind.arrow(zone, file).map_err(|error| error.context(format!("column {}", self.name)))?;
        let field = Field::new(self.physical_name(file.unwrap_or(Mapping::None)), kind, true);
        Ok(match (file, self.id()) {
            (Some(Mapping::Name | Mapping::Id), Some(id)) => field
                .with_metadata([(parquet::arrow::PARQUET_FIELD_ID_META_KEY.into(), id.to_string())].into()),
            _ => field,
        })
    }
}

impl Type {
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
    fn arrow(&self, zone: &str, file: Option<Mapping>) -> Result<DataType> {
        let name = match self {
            Self::Primitive(name) => name.as_str(),
            Self::Nested(nested) => {
                let (element, entries) =
                    if file.is_some() { ("element", "key_value") } else { ("item", "entries") };
                return Ok(match &**nested {
                    Nested::Struct { fields } => {
                        DataType::Struct(fields.iter().map(|field| field.field(zone, file)).try_collect()?)
                    }
                    Nested::Array { element_type, .. } => {
                        DataType::List(Field::new(element, element_type.arrow(zone, file)?, true).into())
                    }
                    Nested::Map { key_type, value_type, .. } => {
                        let key = Field::new("key", key_type.arrow(zone, file)?, false);
                        let value = Field::new("value", value_type.arrow(zone, file)?, true);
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
            "void" => DataType::Null,
            _ => return decimal().map_or_else(|| not_impl_err!("the type {name} is not supported"), Ok),
        })
    }

    fn storing(kind: &DataType) -> Result<Self> {
        use DataType::*;
        let nested = |nested| Ok(Self::Nested(Box::new(nested)));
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
            Dictionary(_, values) => return Self::storing(values),
            Struct(fields) => {
                let fields =
                    fields.iter().map(|field| Column::new(field.name(), field.data_type())).try_collect()?;
                return nested(Nested::Struct { fields });
            }
            List(element) | LargeList(element) | FixedSizeList(element, _) => {
                return nested(Nested::Array {
                    element_type: Self::storing(element.data_type())?,
                    contains_null: true,
                });
            }
            Map(entries, _) => match Self::storing(entries.data_type())?.fields() {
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
