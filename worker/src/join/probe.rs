//! Joins one batch of a probe side to the rows of its build side.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, filter_record_batch, take};
use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use futures::{StreamExt, stream};

use super::index::{KeyIndex, NONE};
use crate::batches::Batches;
use crate::functions::interruptible;
use crate::integers::{integers, is_integer_key};

pub(super) struct BuildSide {
    pub(super) rows: RecordBatch,
    pub(super) index: KeyIndex,
    pub(super) _memory: MemoryReservation,
}

/// What a partition needs to know of its join.
pub(super) struct Probing {
    key: PhysicalExprRef,
    is_semi: bool,
    condition: Option<JoinFilter>,
    columns: Vec<ColumnIndex>,
    schema: SchemaRef,
    batch_rows: usize,
}

impl Probing {
    /// Unless `join` is left to DataFusion.
    pub(super) fn of(join: &HashJoinExec, batch_rows: usize) -> Option<Self> {
        let [(built, key)] = &join.on[..] else { return None };
        let kind = built.data_type(&join.left.schema()).ok().filter(is_integer_key)?;
        let is_plain = join.null_equality == NullEquality::NullEqualsNothing
            && join.fetch().is_none()
            && key.data_type(&join.right.schema()).ok()? == kind;
        let (is_semi, condition) = match (join.join_type, &join.filter) {
            (JoinType::Inner, condition) => (false, condition.clone()),
            // The planner's stand-in for a condition only serves to stop a long walk through pairs.
            (JoinType::RightSemi, condition) if condition.as_ref().is_none_or(is_always_true) => (true, None),
            _ => return None,
        };
        let (_, all) = build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type);
        let columns =
            join.projection.as_ref().map_or(all.clone(), |it| it.iter().map(|&at| all[at].clone()).collect());
        is_plain.then(|| Self {
            key: key.clone(),
            is_semi,
            condition,
            columns,
            schema: join.schema(),
            batch_rows,
        })
    }

    pub(super) fn joined(self: &Arc<Self>, side: &Arc<BuildSide>, batch: RecordBatch) -> Result<Batches> {
        let keys = self.key.evaluate(&batch)?.into_array(batch.num_rows())?;
        let mut firsts = side.index.first_rows(&integers(&keys)?, keys.nulls());
        if !self.is_semi && !side.index.is_unique() {
            return Ok(self.clone().with_repeats(side.clone(), batch, firsts));
        }
        let joined = if firsts.contains(&NONE) {
            let matched = BooleanBuffer::collect_bool(firsts.len(), |row| firsts[row] != NONE);
            let matched = FilterBuilder::new(&BooleanArray::new(matched, None)).optimize().build();
            firsts.retain(|&row| row != NONE);
            self.pairs(side, firsts, |at| Ok(matched.filter(batch.column(at))?))
        } else {
            self.pairs(side, firsts, |at| Ok(batch.column(at).clone()))
        };
        Ok(stream::iter([joined]).boxed())
    }

    /// `next` has the first row of the build side for each row of `batch`.
    fn with_repeats(
        self: Arc<Self>,
        side: Arc<BuildSide>,
        batch: RecordBatch,
        mut next: Vec<u32>,
    ) -> Batches {
        let mut row = 0;
        let batches = std::iter::from_fn(move || {
            let (mut built, mut probed) = (Vec::new(), Vec::new());
            while row < next.len() && built.len() < self.batch_rows {
                if next[row] == NONE {
                    row += 1;
                } else {
                    built.push(next[row]);
                    probed.push(row as u32);
                    next[row] = side.index.after(next[row]);
                }
            }
            let probed = Some(UInt32Array::from(probed)).filter(|it| !it.is_empty())?;
            Some(self.pairs(&side, built, |at| Ok(take(batch.column(at), &probed, None)?)))
        });
        stream::iter(batches).boxed()
    }

    /// The rows `built` beside the columns that `probed` gives, where they meet the join's condition.
    fn pairs(
        &self,
        side: &BuildSide,
        built: Vec<u32>,
        probed: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<RecordBatch> {
        let built = UInt32Array::from(built);
        let batch = |schema: &SchemaRef, columns: &[ColumnIndex]| {
            let column = |it: &ColumnIndex| match it.side {
                JoinSide::Left => Ok(take(side.rows.column(it.index), &built, None)?),
                _ => probed(it.index),
            };
            let count = RecordBatchOptions::new().with_row_count(Some(built.len()));
            let columns = columns.iter().map(column).collect::<Result<_>>()?;
            Result::<_>::Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &count)?)
        };
        let pairs = batch(&self.schema, &self.columns)?;
        let Some(condition) = self.condition.as_ref().filter(|_| !built.is_empty()) else { return Ok(pairs) };
        let holds =
            condition.expression().evaluate(&batch(condition.schema(), condition.column_indices())?)?;
        let holds =
            arrow::compute::cast(&holds.into_array(built.len())?, &arrow::datatypes::DataType::Boolean)?;
        Ok(filter_record_batch(&pairs, holds.as_boolean())?)
    }
}

fn is_always_true(condition: &JoinFilter) -> bool {
    let is_true =
        |it: &PhysicalExprRef| it.downcast_ref::<Literal>().is_some_and(|it| *it.value() == true.into());
    let call = condition.expression().downcast_ref::<ScalarFunctionExpr>();
    call.is_some_and(|it| it.name() == interruptible().name() && it.args().iter().all(is_true))
}
