//! Sums, means and variances over the frames of a window.
//!
//! DataFusion subtracts a value that leaves a frame, so one large value or NaN spoils every frame after it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};

use super::{present, result};

/// The function that stands in for the aggregate `name` in a window.
pub fn over_frames(name: &str) -> Option<Arc<AggregateUDF>> {
    let &(_, measure) = MEASURES.iter().find(|it| it.0 == name)?;
    let signature = Signature::exact(vec![DataType::Float64], Volatility::Immutable);
    Some(Arc::new(OverFrames { name: format!("weir_frame_{name}"), signature, measure }.into()))
}

pub(super) fn all() -> impl Iterator<Item = Arc<AggregateUDF>> {
    MEASURES.iter().filter_map(|(name, _)| over_frames(name))
}

const MEASURES: [(&str, Measure); 6] = [
    ("sum", Measure::Sum),
    ("avg", Measure::Mean),
    ("var", Measure::Variance { is_sample: true }),
    ("var_pop", Measure::Variance { is_sample: false }),
    ("stddev", Measure::Deviation { is_sample: true }),
    ("stddev_pop", Measure::Deviation { is_sample: false }),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Measure {
    Sum,
    Mean,
    Variance { is_sample: bool },
    Deviation { is_sample: bool },
}

#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: f64,
    sum: f64,
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

impl Moments {
    fn of(value: f64) -> Self {
        Self { count: 1.0, sum: value, mean: value, squares: if value.is_finite() { 0.0 } else { f64::NAN } }
    }

    fn and(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let step = gap / count * other.count;
        Self {
            count,
            sum: self.sum + other.sum,
            mean: self.mean + step,
            squares: self.squares + other.squares + gap * step * self.count,
        }
    }

    fn measure(self, measure: Measure) -> Option<f64> {
        let per = |total: f64, count: f64| (count > 0.0).then(|| total / count);
        match measure {
            Measure::Sum => (self.count > 0.0).then_some(self.sum),
            Measure::Mean => per(self.sum, self.count),
            Measure::Variance { is_sample } => per(self.squares, self.count - f64::from(is_sample)),
            Measure::Deviation { is_sample } => self.measure(Measure::Variance { is_sample }).map(f64::sqrt),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OverFrames {
    name: String,
    signature: Signature,
    measure: Measure,
}

impl OverFrames {
    fn frame(&self, newer_values: Option<Vec<f64>>) -> Box<dyn Accumulator> {
        Box::new(Frame { measure: self.measure, older: Vec::new(), newer: Moments::default(), newer_values })
    }
}

impl AggregateUDFImpl for OverFrames {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.frame(None))
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.frame(Some(Vec::new())))
    }
}

/// A queue made of two stacks, so that a value costs two additions and no subtraction.
#[derive(Debug)]
struct Frame {
    measure: Measure,
    /// For each older value, the moments of it and of the older values that came after it. The oldest is last.
    older: Vec<Moments>,
    newer: Moments,
    /// `None` if no value ever leaves.
    newer_values: Option<Vec<f64>>,
}

impl Frame {
    fn oldest(&self) -> Moments {
        self.older.last().copied().unwrap_or_default()
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.newer = present(&values[0]).map(Moments::of).fold(self.newer, Moments::and);
        self.newer_values.iter_mut().for_each(|kept| kept.extend(present(&values[0])));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.newer_values.is_some()
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.older.is_empty() {
                while let Some(value) = self.newer_values.as_mut().and_then(Vec::pop) {
                    self.older.push(Moments::of(value).and(self.oldest()));
                }
                self.newer = Moments::default();
            }
            self.older.pop();
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(result(self.oldest().and(self.newer).measure(self.measure)))
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + self.older.capacity() * size_of::<Moments>()
            + self.newer_values.as_ref().map_or(0, Vec::capacity) * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("this aggregate is only for windows")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
