//! Gives each row the bin by which it is shuffled to a writer.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Literal;
use futures::StreamExt;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use super::Curve;
use crate::BIN;
use crate::spill::used_bytes;
use crate::step_input::StepInput;

#[derive(Debug, Serialize, Deserialize)]
pub enum Bin {
    /// Adds the bin column. The expressions are the partition columns. A table partition starts in
    /// one bin, and moves on to another after each `bytes` of memory, so a large one has many writers.
    ByPartition { bytes: usize },
    /// Adds the bin, cell and rank columns. The expressions are the clustering columns, then a list
    /// of sample values for each. `cuts` divide the curve into cells, which are distributed among `bins`.
    Curve { cuts: Vec<u64>, bins: u64 },
}

impl Bin {
    pub(crate) fn schema(&self, input: &Schema) -> SchemaRef {
        let added: &[&str] = match self {
            Self::ByPartition { .. } => &[BIN],
            Self::Curve { .. } => &[BIN, "__weir_cell", "__weir_rank"],
        };
        let added = added.iter().map(|name| Arc::new(Field::new(*name, DataType::UInt64, false)));
        Arc::new(Schema::new(input.fields().iter().cloned().chain(added).collect::<Vec<_>>()))
    }

    pub(crate) fn run(&self, run: StepInput) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let schema = self.schema(&run.input.schema());
        let mut keys = run.expressions;
        type Assign = Box<dyn FnMut(&RecordBatch, &[ArrayRef]) -> Result<Vec<Vec<u64>>> + Send>;
        let mut assign: Assign = match *self {
            Self::ByPartition { bytes } => {
                let mut seen: HashMap<u64, usize, RandomState> = HashMap::default();
                Box::new(move |batch, keys| {
                    let mut bins = vec![0; batch.num_rows()];
                    create_hashes(keys, &RandomState::with_seed(0), &mut bins)?;
                    let row_bytes = used_bytes(batch) / batch.num_rows().max(1);
                    for run in bins.chunk_by_mut(|a, b| a == b) {
                        let seen = seen.entry(run[0]).or_default();
                        run.fill(run[0].wrapping_add((*seen / bytes.max(1)) as u64));
                        *seen += row_bytes * run.len();
                    }
                    Ok(vec![bins])
                })
            }
            Self::Curve { ref cuts, bins } => {
                let samples = keys.split_off(keys.len() / 2);
                let curve = Curve::new(&samples.iter().map(list_of).collect::<Result<Vec<_>>>()?)?;
                let cuts = cuts.clone();
                Box::new(move |_, keys| {
                    let ranks = curve.positions(keys)?;
                    let cells: Vec<u64> =
                        ranks.iter().map(|rank| cuts.partition_point(|cut| cut <= rank) as u64).collect();
                    Ok(vec![
                        cells.iter().map(|cell| cell * bins / (cuts.len() as u64 + 1)).collect(),
                        cells,
                        ranks,
                    ])
                })
            }
        };
        let batches = run.input.map(move |batch| {
            let batch = batch?;
            let keys = keys.iter().map(|key| key.evaluate(&batch)?.into_array(batch.num_rows()));
            let added = assign(&batch, &keys.collect::<Result<Vec<_>>>()?)?;
            let added = added.into_iter().map(|values| Arc::new(UInt64Array::from(values)) as ArrayRef);
            Ok(RecordBatch::try_new(schema.clone(), batch.columns().iter().cloned().chain(added).collect())?)
        });
        Ok(batches.boxed())
    }
}

fn list_of(expr: &PhysicalExprRef) -> Result<ArrayRef> {
    match expr.downcast_ref::<Literal>().map(Literal::value) {
        Some(ScalarValue::List(list)) => Ok(list.value(0)),
        _ => internal_err!("a curve needs a list of samples, not {expr}"),
    }
}
