//! Drops rows before a window sorts them, if enough better ones of their partition have passed.

use std::collections::BinaryHeap;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::{SortOptions, filter_record_batch};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::StreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::batches::Batches;
use crate::group::hashed;
use crate::step_input::StepInput;

/// With more than this to remember, partitions are too small for many rows to be dropped.
const MAX_BYTES: usize = 4 << 20;

/// Its expressions are the keys of the window's partitions, and then those of its order.
#[derive(Debug, Serialize, Deserialize)]
pub struct BestRows {
    /// The worst rank that is wanted.
    pub rank: usize,
    /// For each key of the order: whether it descends, and whether its nulls come first.
    pub order: Vec<(bool, bool)>,
}

impl BestRows {
    pub(crate) fn run(&self, StepInput { input, expressions, context, .. }: StepInput) -> Result<Batches> {
        let kinds: Vec<_> = expressions.iter().map(|it| it.data_type(&input.schema())).try_collect()?;
        let (keys, rank) = (kinds.len() - self.order.len(), self.rank);
        let field = |(kind, &(descending, nulls_first)): (&_, _)| {
            SortField::new_with_options(Clone::clone(kind), SortOptions { descending, nulls_first })
        };
        let converter = RowConverter::new(kinds[keys..].iter().zip(&self.order).map(field).collect())?;
        let mut partitions = (keys > 0).then(|| hashed(&kinds[..keys])).transpose()?;
        let memory = MemoryConsumer::new("BestRowsExec").register(context.memory_pool());
        let (mut best, mut bytes) = (Vec::<BinaryHeap<Box<[u8]>>>::new(), 0);
        let mut filter = move |batch: RecordBatch| {
            if memory.size() > MAX_BYTES {
                return Ok(batch);
            }
            let columns: Vec<ArrayRef> = expressions
                .iter()
                .map(|it| it.evaluate(&batch)?.into_array(batch.num_rows()))
                .try_collect()?;
            let mut groups = vec![0; batch.num_rows()];
            partitions.as_mut().map(|it| it.intern(&columns[..keys], &mut groups)).transpose()?;
            best.resize(partitions.as_ref().map_or(1, |it| it.len()), BinaryHeap::new());
            let mut passed = Vec::with_capacity(groups.len());
            for (row, group) in converter.convert_columns(&columns[keys..])?.iter().zip(groups) {
                let (row, best) = (row.data(), &mut best[group]);
                let worst = best.peek().filter(|_| best.len() >= rank).map(|worst| row.cmp(worst));
                passed.push(worst.is_none_or(|it| it.is_le()));
                if worst.is_none_or(|it| it.is_lt()) {
                    bytes += size_of_val(row) + size_of::<Box<[u8]>>();
                    best.push(row.into());
                    let dropped = (best.len() > rank).then(|| best.pop()).flatten();
                    bytes -= dropped.map_or(0, |it| it.len() + size_of_val(&it));
                }
            }
            memory.resize(bytes + size_of_val(&best[..]) + partitions.as_ref().map_or(0, |it| it.size()));
            Result::<_>::Ok(filter_record_batch(&batch, &BooleanArray::from(passed))?)
        };
        Ok(input.map(move |batch| filter(batch?)).boxed())
    }
}
