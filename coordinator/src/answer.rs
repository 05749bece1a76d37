//! What a statement returns, in types that every client reads.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, Schema, SchemaRef, TimeUnit};
use datafusion::common::Result;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use weir_error::Error;
use weir_spark_functions::for_client;
use weir_worker::Batches;

pub struct Answer {
    pub schema: SchemaRef,
    /// A query runs as this is read, and stops when it is dropped.
    pub batches: BoxStream<'static, Result<RecordBatch, Error>>,
    /// The rows that the statement changed. `None` for a query.
    pub affected: Option<u64>,
}

impl Answer {
    /// Rows that are at hand, and changed nothing.
    pub fn of_rows(rows: RecordBatch) -> Self {
        Reply { rows, affected: 0 }.into()
    }

    pub(crate) fn of_query(schema: SchemaRef, batches: Batches, zone: &str) -> Self {
        let (wanted, zone) = (schema.clone(), zone.to_owned());
        let batches = batches.map(move |batch| {
            let batch = batch?;
            let columns = batch
                .columns()
                .iter()
                .zip(wanted.fields())
                .map(|(it, field)| for_client(it, field.data_type(), &zone));
            let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Result::<_>::Ok(RecordBatch::try_new_with_options(
                wanted.clone(),
                columns.collect::<Result<_>>()?,
                &rows,
            )?)
        });
        Self { schema, batches: batches.err_into().boxed(), affected: None }
    }

    /// The schema that clients get for columns of these names and types.
    pub(crate) fn schema_for(names: &[String], planned: &Schema) -> SchemaRef {
        let fields = names
            .iter()
            .zip(planned.fields())
            .map(|(name, field)| Field::new(name, client_type(field.data_type()), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }
}

fn client_type(kind: &DataType) -> DataType {
    use DataType::*;
    let inner = |field: &FieldRef| {
        Arc::new(Field::new(field.name(), client_type(field.data_type()), field.is_nullable()))
    };
    match kind {
        Utf8View | LargeUtf8 => Utf8,
        _ if weir_delta::is_variant(kind) => Utf8,
        BinaryView | LargeBinary => Binary,
        UInt64 | UInt32 => Int64,
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.clone()),
        // pyarrow, pandas and Polars cannot read the others.
        Interval(_) => Interval(IntervalUnit::MonthDayNano),
        Dictionary(_, values) => client_type(values),
        List(element) | LargeList(element) => List(inner(element)),
        Map(entries, is_sorted) => Map(inner(entries), *is_sorted),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    }
}

/// The small result of a statement that is no query.
pub(crate) struct Reply {
    pub(crate) rows: RecordBatch,
    pub(crate) affected: u64,
}

impl Reply {
    pub(crate) fn none() -> Self {
        Self { rows: RecordBatch::new_empty(Arc::new(Schema::empty())), affected: 0 }
    }

    /// One row of counts, the first of which is `num_affected_rows`.
    pub(crate) fn counts(affected: u64, others: &[(&str, u64)]) -> Result<Self> {
        let counts = [("num_affected_rows", affected)].into_iter().chain(others.iter().copied());
        let columns =
            counts.map(|(name, count)| (name, Arc::new(Int64Array::from(vec![count as i64])) as ArrayRef));
        Ok(Self { rows: RecordBatch::try_from_iter(columns)?, affected })
    }

    /// Each of `rows` is a JSON array with a value for each column.
    pub(crate) fn table(columns: &[(&str, DataType)], rows: impl IntoIterator<Item = Value>) -> Result<Self> {
        let schema = Arc::new(Schema::new(
            columns.iter().map(|(name, kind)| Field::new(*name, kind.clone(), true)).collect::<Vec<_>>(),
        ));
        let named = |row: Value| {
            Value::from_iter(columns.iter().enumerate().map(|(at, (name, _))| (*name, row[at].clone())))
        };
        let rows: Vec<Value> = rows.into_iter().map(named).collect();
        let mut decoder = arrow::json::ReaderBuilder::new(schema.clone())
            .with_batch_size(rows.len().max(1))
            .build_decoder()?;
        decoder.serialize(&rows)?;
        Ok(Self { rows: decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)), affected: 0 })
    }

    pub(crate) fn texts(names: &[&str], rows: impl IntoIterator<Item = Value>) -> Result<Self> {
        Self::table(&names.iter().map(|name| (*name, DataType::Utf8)).collect::<Vec<_>>(), rows)
    }
}

impl From<Reply> for Answer {
    fn from(Reply { rows, affected }: Reply) -> Self {
        let schema = rows.schema();
        Self {
            batches: stream::iter((rows.num_rows() > 0).then_some(Ok(rows))).boxed(),
            schema,
            affected: Some(affected),
        }
    }
}
