//! `collect_list`, which knows how much memory its values take.

use std::collections::VecDeque;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::{concat, filter, is_not_null};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::utils::SingleRowListArrayBuilder;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};
use datafusion_spark::function::aggregate::collect::SparkCollectSet;
use itertools::Itertools;

use crate::collections::lists::Lists;
use crate::compact::compacted;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct CollectList(Signature);

impl CollectList {
    pub(super) fn new() -> Self {
        Self(Signature::any(1, Volatility::Immutable))
    }
}

impl AggregateUDFImpl for CollectList {
    fn name(&self) -> &str {
        "collect_list"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(given[0].clone(), true))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[values]", call.name), call.return_type().clone(), true).into()])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return SparkCollectSet::new().accumulator(call);
        }
        Ok(Box::new(Collected {
            kind: call.expr_fields[0].data_type().clone(),
            parts: VecDeque::new(),
            bytes: 0,
        }))
    }

    fn default_value(&self, kind: &DataType) -> Result<ScalarValue> {
        SparkCollectSet::new().default_value(kind)
    }
}

#[derive(Debug)]
struct Collected {
    kind: DataType,
    parts: VecDeque<ArrayRef>,
    bytes: usize,
}

impl Collected {
    /// Joining a part to the one before it once it is as long keeps the parts few, and the work near linear.
    fn push(&mut self, values: &ArrayRef) -> Result<()> {
        const SHORT_BYTES: usize = 64 << 10;
        let mut part = values.clone();
        while let Some(last) =
            self.parts.back().filter(|it| it.len() <= part.len() && bytes_of(it) < SHORT_BYTES)
        {
            self.bytes = self.bytes.saturating_sub(bytes_of(last));
            part = concat(&[last, &part])?;
            self.parts.pop_back();
        }
        let part = compacted(&part)?;
        self.bytes += bytes_of(&part);
        self.parts.push_back(part);
        Ok(())
    }
}

fn bytes_of(values: &ArrayRef) -> usize {
    values.get_array_memory_size()
}

impl Accumulator for Collected {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        match values[0].logical_null_count() {
            nulls if nulls == values[0].len() => Ok(()),
            0 => self.push(&values[0]),
            _ => self.push(&filter(&values[0], &is_not_null(&values[0])?)?),
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(&[Lists::of(&states[0])?.values])
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut count = values[0].len() - values[0].logical_null_count();
        while count > 0
            && let Some(first) = self.parts.pop_front()
        {
            if first.len() > count {
                self.parts.push_front(first.slice(count, first.len() - count));
                break;
            }
            count -= first.len();
            self.bytes = self.bytes.saturating_sub(bytes_of(&first));
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let values = match self.parts.is_empty() {
            true => new_empty_array(&self.kind),
            false => concat(&self.parts.iter().map(|it| it.as_ref()).collect_vec())?,
        };
        Ok(SingleRowListArrayBuilder::new(values).build_list_scalar())
    }

    /// Counts the values twice, since the result is a copy.
    fn size(&self) -> usize {
        size_of_val(self) + 2 * self.bytes
    }
}
