//! Calls whose result is the same for a run of rows, and known at the end of that run.

use std::collections::VecDeque;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{cast, concat, concat_batches, filter_record_batch};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, StandardWindowExpr};
use datafusion::physical_plan::windows::WindowUDFExpr;
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use super::large::{Column, Replay};
use super::{Call, Changes};
use crate::functions::name_of;
use crate::spill::compacted;

pub(super) struct Fold {
    kind: Kind,
    /// Whether a run is the rows that tie in the window's order, or else the whole partition.
    is_by_peers: bool,
}

enum Kind {
    Aggregate(Box<dyn Accumulator>),
    /// The result comes from one of the first or the last `count` rows, or of those that have a value.
    Pick {
        count: usize,
        is_from_end: bool,
        kept: Option<RecordBatch>,
    },
    PercentRank,
    CumeDist,
    Tiles(u64),
}

impl Fold {
    pub(super) fn of(call: &Call) -> Result<Option<Self>> {
        let frame = call.get_window_frame();
        let is_by_peers =
            frame.units != WindowFrameUnits::Rows && frame.end_bound == WindowFrameBound::CurrentRow;
        let grows = frame.start_bound.is_unbounded() && (is_by_peers || frame.end_bound.is_unbounded());
        if let Some(plain) = call.as_any().downcast_ref::<PlainAggregateWindowExpr>().filter(|_| grows) {
            return Ok(Some(Self {
                kind: Kind::Aggregate(plain.get_aggregate_expr().create_accumulator()?),
                is_by_peers,
            }));
        }
        let standard = call.as_any().downcast_ref::<StandardWindowExpr>();
        let Some(function) =
            standard.and_then(|it| it.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>())
        else {
            return Ok(None);
        };
        let last = function.args().last().and_then(|it| it.downcast_ref::<Literal>());
        let number = match last.map(|it| it.value().cast_to(&DataType::UInt64)) {
            Some(Ok(ScalarValue::UInt64(Some(number @ 1..)))) => Some(number),
            _ => None,
        };
        let pick = |count, is_from_end| (Kind::Pick { count, is_from_end, kept: None }, is_by_peers);
        let (kind, is_by_peers) = match (name_of(function.fun()), number) {
            ("percent_rank", _) => (Kind::PercentRank, true),
            ("cume_dist", _) => (Kind::CumeDist, true),
            ("ntile", Some(tiles)) => (Kind::Tiles(tiles), false),
            ("first_value", _) if grows => pick(1, false),
            ("last_value", _) if grows => pick(1, true),
            ("nth_value", Some(count)) if grows => pick(count as usize, false),
            _ => return Ok(None),
        };
        Ok(Some(Self { kind, is_by_peers }))
    }

    pub(super) fn results(self, call: Call, rows: Replay, batch_rows: usize) -> Column {
        let runs = async move {
            let needs_total = !matches!(self.kind, Kind::Aggregate(_) | Kind::Pick { .. });
            let counted = rows.batches().take(if needs_total { usize::MAX } else { 0 });
            let total = counted.try_fold(0, |sum, batch| future::ok(sum + batch.num_rows() as u64)).await?;
            let order = call.order_by().iter().filter(|_| self.is_by_peers).map(|it| it.expr.clone());
            let (changes, result) = (Changes::new(order), call.field()?.data_type().clone());
            let mut runs = Runs { kind: self.kind, call, changes, total, start: 0, seen: 0 };
            let batches = rows.batches().map_ok(Some).chain(stream::iter([Ok(None)]));
            let ended = batches.map(move |batch| runs.ended_by(batch?));
            let expand = move |runs| stream::iter(expanded(runs, result.clone(), batch_rows));
            Result::<_>::Ok(ended.map_ok(expand).try_flatten())
        };
        stream::once(runs).try_flatten().boxed()
    }
}

/// A result, and the number of rows that have it.
type Run = (ScalarValue, u64);

struct Runs {
    kind: Kind,
    call: Call,
    changes: Changes,
    /// The partition's rows, if the result depends on that.
    total: u64,
    /// The rows before the open run, and up to its present end.
    start: u64,
    seen: u64,
}

impl Runs {
    /// Those that the next batch, or the end of the partition, completes.
    fn ended_by(&mut self, batch: Option<RecordBatch>) -> Result<VecDeque<Run>> {
        let mut runs = VecDeque::new();
        let Some(batch) = batch else { return self.close(&mut runs).map(|()| runs) };
        let (values, mut start) = (self.call.evaluate_args(&batch)?, 0);
        for end in self.changes.of(&batch)? {
            self.add(&batch, &values, start, end - start)?;
            self.close(&mut runs)?;
            start = end;
        }
        self.add(&batch, &values, start, batch.num_rows() - start).map(|()| runs)
    }

    fn add(&mut self, batch: &RecordBatch, values: &[ArrayRef], start: usize, length: usize) -> Result<()> {
        self.seen += length as u64;
        match &mut self.kind {
            _ if length == 0 => {}
            Kind::Aggregate(state) => {
                state.update_batch(&values.iter().map(|it| it.slice(start, length)).collect_vec())?
            }
            Kind::Pick { count, is_from_end, kept } => {
                let rows =
                    concat_batches(batch.schema_ref(), kept.iter().chain([&batch.slice(start, length)]))?;
                let nulls = self.call.evaluate_args(&rows)?[0].logical_nulls();
                let (mut present, mut wanted) = (0, vec![false; rows.num_rows()]);
                for step in 0..rows.num_rows() {
                    let row = if *is_from_end { rows.num_rows() - 1 - step } else { step };
                    let has_value = nulls.as_ref().is_none_or(|it| it.is_valid(row));
                    wanted[row] = step < *count || has_value && present < *count;
                    present += usize::from(has_value);
                }
                *kept = Some(compacted(&filter_record_batch(&rows, &wanted.into())?)?);
            }
            Kind::PercentRank | Kind::CumeDist | Kind::Tiles(_) => {}
        }
        Ok(())
    }

    fn close(&mut self, runs: &mut VecDeque<Run>) -> Result<()> {
        let (total, start) = (self.total, std::mem::replace(&mut self.start, self.seen));
        let result = match &mut self.kind {
            Kind::Aggregate(state) => state.evaluate()?,
            Kind::Pick { kept: Some(kept), .. } => {
                ScalarValue::try_from_array(&self.call.evaluate(kept)?, kept.num_rows() - 1)?
            }
            Kind::Pick { kept: None, .. } => ScalarValue::Null,
            Kind::PercentRank => (start as f64 / (total.max(2) - 1) as f64).into(),
            Kind::CumeDist => (self.seen as f64 / total as f64).into(),
            &mut Kind::Tiles(tiles) => {
                let tile = |tile: u64| ((tile + 1).into(), total / tiles + u64::from(tile < total % tiles));
                runs.extend((0..tiles.min(total)).map(tile));
                return Ok(());
            }
        };
        runs.push_back((result, self.seen - start));
        Ok(())
    }
}

/// A result for each row of `runs`, up to `batch_rows` at a time.
fn expanded(
    mut runs: VecDeque<Run>,
    kind: DataType,
    batch_rows: usize,
) -> impl Iterator<Item = Result<ArrayRef>> {
    std::iter::from_fn(move || {
        let (mut parts, mut room) = (Vec::new(), batch_rows as u64);
        while room > 0
            && let Some((value, rows)) = runs.pop_front()
        {
            parts.push(value.to_array_of_size(rows.min(room) as usize));
            if rows > room {
                runs.push_front((value, rows - room));
            }
            room = room.saturating_sub(rows);
        }
        (!parts.is_empty()).then(|| {
            let parts: Vec<ArrayRef> = parts.into_iter().try_collect()?;
            Ok(cast(&concat(&parts.iter().map(|it| it.as_ref()).collect_vec())?, &kind)?)
        })
    })
}
