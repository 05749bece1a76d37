//! The values of a statement's parameters.

use arrow::array::RecordBatch;
use datafusion::common::{Result, ScalarValue, plan_err};

pub(crate) fn parameter_rows(
    batches: &[RecordBatch],
) -> impl Iterator<Item = Result<Vec<ScalarValue>>> + Send {
    fn row((batch, row): (&RecordBatch, usize)) -> Result<Vec<ScalarValue>> {
        // Some drivers send each parameter as a union of every type.
        let plain = |value| match value {
            ScalarValue::Union(inner, ..) => inner.map_or(ScalarValue::Null, |(_, value)| *value),
            other => other,
        };
        batch.columns().iter().map(|column| ScalarValue::try_from_array(column, row).map(plain)).collect()
    }
    let rows: Vec<_> =
        batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |at| (batch, at))).collect();
    rows.into_iter().map(row)
}

/// `batches` with a column for each of a statement's `parameters`. They go by name if they have one of those names.
pub(crate) fn in_order(batches: &[RecordBatch], parameters: &[Option<String>]) -> Result<Vec<RecordBatch>> {
    let schema = batches.first().map(RecordBatch::schema);
    let given =
        schema.iter().flat_map(|it| it.fields()).map(|it| it.name().to_lowercase()).collect::<Vec<_>>();
    let places: Vec<_> =
        parameters.iter().map(|name| given.iter().position(|it| Some(it) == name.as_ref())).collect();
    let is_by_name = given.is_empty() || places.iter().any(Option::is_some);
    if let Some((Some(name), _)) = parameters.iter().zip(&places).find(|it| is_by_name && it.1.is_none()) {
        return plan_err!("the parameter :{name} has no value; bind one, or give it with --var {name}=..");
    }
    if given.len() != parameters.len() {
        return plan_err!(
            "the statement has {} parameters, but {} were bound",
            parameters.len(),
            given.len()
        );
    }
    match places.into_iter().collect::<Option<Vec<_>>>() {
        Some(places) => batches.iter().map(|batch| Ok(batch.project(&places)?)).collect(),
        None => Ok(batches.into()),
    }
}
