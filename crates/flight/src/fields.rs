//! Schemas as drivers need them. JDBC takes precisions from metadata, and not from the types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use weir_delta::{Column, Identity, lacking_type};

fn with(field: Field, key: &str, value: impl ToString) -> Field {
    let mut metadata = field.metadata().clone();
    metadata.insert(format!("ARROW:FLIGHT:SQL:{key}"), value.to_string());
    field.with_metadata(metadata)
}

fn with_digits(field: Field) -> Field {
    match *field.data_type() {
        DataType::Decimal128(precision, scale) => with(with(field, "PRECISION", precision), "SCALE", scale),
        _ => field,
    }
}

pub(crate) fn of_result(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(schema.fields().iter().map(|it| with_digits(Field::clone(it))).collect::<Vec<_>>()))
}

/// JDBC fills a timestamp of any unit with milliseconds (apache/arrow-java#838), and they count local time.
pub(crate) fn of_parameters(schema: &Schema) -> SchemaRef {
    let field = |field: &Arc<Field>| match field.data_type() {
        DataType::Timestamp(..) => {
            Field::new(field.name(), DataType::Timestamp(TimeUnit::Millisecond, None), true)
        }
        _ => Field::clone(field),
    };
    of_result(&Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>()))
}

/// `None` if Weir lacks the column's type.
pub(crate) fn of_column(column: &Column, zone: &str) -> Option<Field> {
    let shown = Column::of(&column.name, column.kind.with_text_for_variants());
    let kind = shown.query_type(zone).ok().filter(|it| lacking_type(it).is_none())?;
    let field =
        Field::new(&column.name, if kind.is_string() { DataType::Utf8 } else { kind }, column.nullable);
    let facts = [
        ("TYPE_NAME", Some(column.kind.to_string().to_uppercase())),
        ("PRECISION", column.kind.length().map(|it| it.limit().to_string())),
        ("IS_AUTO_INCREMENT", Identity::of(column).map(|_| "1".into())),
        ("REMARKS", column.metadata_str("comment").map(Into::into)),
    ];
    let known = facts.into_iter().filter_map(|(key, value)| Some((key, value?)));
    Some(known.fold(with_digits(field), |field, (key, value)| with(field, key, value)))
}
