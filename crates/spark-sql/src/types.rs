//! Spark's names for types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion_common::{Result, plan_err};
use datafusion_expr::planner::TypePlanner;
use datafusion_sql::sqlparser::ast::{
    ArrayElemTypeDef, CharacterLength, DataType as Sql, ExactNumberInfo, StructField, TimezoneInfo,
};
use weir_delta::{MAX_CHAR_LENGTH, Type};
use weir_spark_functions::intervals::{CALENDAR, Units};

/// Plans types for a session in the given time zone.
#[derive(Debug)]
pub(crate) struct Types(pub(crate) String);

impl TypePlanner for Types {
    fn plan_type_field(&self, typed: &Sql) -> Result<Option<FieldRef>> {
        Ok(self.plan(typed)?.map(|kind| Arc::new(Field::new("", kind, true))))
    }
}

impl Types {
    fn plan(&self, typed: &Sql) -> Result<Option<DataType>> {
        let inner = |typed: &Sql| self.plan(typed)?.map_or_else(|| plan_err!("there is no type {typed}"), Ok);
        Ok(Some(match typed {
            Sql::Array(ArrayElemTypeDef::AngleBracket(element)) => DataType::new_list(inner(element)?, true),
            Sql::Map(key, value) => {
                let (key, value) =
                    (Field::new("key", inner(key)?, false), Field::new("value", inner(value)?, true));
                Field::new_map("", "entries", key, value, false, true).data_type().clone()
            }
            Sql::Struct(fields, _) => {
                let field = |it: &StructField| match &it.field_name {
                    Some(name) => Ok(Field::new(&name.value, inner(&it.field_type)?, true)),
                    None => plan_err!("each field of {typed} needs a name"),
                };
                DataType::Struct(fields.iter().map(field).collect::<Result<_>>()?)
            }
            Sql::Interval { fields: None, precision: None } => CALENDAR,
            Sql::Interval { fields, precision } => {
                match fields.and_then(|it| Units::named(&it.to_string())) {
                    Some(units) if precision.is_none() => units.data_type(),
                    _ => return plan_err!("there is no type {typed}"),
                }
            }
            _ => return primitive_type(typed, &self.0),
        }))
    }
}

/// A column's `CHAR(n)` or `VARCHAR(n)`. In a cast they are plain strings, as in Spark.
pub(crate) fn type_with_length(typed: &Sql) -> Result<Option<Type>> {
    let (name, length, most) = match typed {
        Sql::Char(Some(length)) | Sql::Character(Some(length)) => ("char", length, MAX_CHAR_LENGTH as u64),
        Sql::Varchar(Some(length)) => ("varchar", length, i32::MAX as u64),
        _ => return Ok(None),
    };
    match length {
        CharacterLength::IntegerLength { length, .. } if *length <= most => {
            Ok(Some(Type::Primitive(format!("{name}({length})"))))
        }
        CharacterLength::IntegerLength { .. } => {
            plan_err!("{typed} is longer than the limit of {most}; use STRING")
        }
        CharacterLength::Max => Ok(None),
    }
}

/// The meaning of a type that is not nested, if Spark has it.
pub(crate) fn primitive_type(typed: &Sql, zone: &str) -> Result<Option<DataType>> {
    let timestamp =
        |has_zone: bool| DataType::Timestamp(TimeUnit::Microsecond, has_zone.then(|| zone.into()));
    Ok(Some(match typed {
        Sql::Boolean | Sql::Bool => DataType::Boolean,
        Sql::TinyInt(_) => DataType::Int8,
        Sql::SmallInt(_) => DataType::Int16,
        Sql::Int(_) | Sql::Integer(_) => DataType::Int32,
        Sql::BigInt(_) => DataType::Int64,
        // In standard SQL the size counts bits.
        Sql::Float(ExactNumberInfo::Precision(25..)) => DataType::Float64,
        Sql::Float(_) | Sql::Real => DataType::Float32,
        Sql::Double(_) | Sql::DoublePrecision => DataType::Float64,
        Sql::String(_) | Sql::Text | Sql::Varchar(_) | Sql::Char(_) | Sql::Character(_) => DataType::Utf8View,
        Sql::Binary(_) => DataType::Binary,
        Sql::Date => DataType::Date32,
        Sql::Timestamp(_, info) => timestamp(*info != TimezoneInfo::WithoutTimeZone),
        Sql::TimestampNtz(_) => timestamp(false),
        Sql::Decimal(size) | Sql::Dec(size) | Sql::Numeric(size) => {
            let (digits, scale) = match *size {
                ExactNumberInfo::None => (10, 0),
                ExactNumberInfo::Precision(digits) => (digits, 0),
                ExactNumberInfo::PrecisionAndScale(digits, scale) => (digits, scale),
            };
            if !(1..=38).contains(&digits) || !(0..=digits as i64).contains(&scale) {
                return plan_err!("{typed} needs from 1 to 38 digits, and no more decimals than digits");
            }
            DataType::Decimal128(digits as u8, scale as i8)
        }
        Sql::Custom(name, _) => match name.to_string().as_str() {
            "void" => DataType::Null,
            "variant" => weir_delta::variant_type(),
            "byte" => DataType::Int8,
            "short" => DataType::Int16,
            "long" => DataType::Int64,
            "timestamp_ltz" => timestamp(true),
            _ => return Ok(None),
        },
        _ => return Ok(None),
    }))
}
