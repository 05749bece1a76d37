//! A Hilbert curve over the ranks of values, so that skewed columns and strings cluster like even ones.

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;

/// Bits of each rank, where the position has room for them.
const MAX_BITS: u32 = 16;

pub struct Curve {
    /// For each column, a sample of it in ascending order.
    axes: Vec<(RowConverter, Rows)>,
    bits: u32,
}

impl Curve {
    pub fn new(samples: &[ArrayRef]) -> Result<Self> {
        let axis = |sample: &ArrayRef| {
            let converter = RowConverter::new(vec![SortField::new(sample.data_type().clone())])?;
            let rows = converter.convert_columns(&[arrow::compute::sort(sample, None)?])?;
            Ok((converter, rows))
        };
        let bits = (u64::BITS / samples.len().max(1) as u32).clamp(1, MAX_BITS);
        Ok(Self { axes: samples.iter().map(axis).collect::<Result<_>>()?, bits })
    }

    /// Each row's position along the curve.
    pub fn positions(&self, columns: &[ArrayRef]) -> Result<Vec<u64>> {
        let width = self.axes.len();
        let mut points = vec![0u32; columns.first().map_or(0, |column| column.len()) * width];
        for (at, ((converter, sample), column)) in self.axes.iter().zip(columns).enumerate() {
            let sample: Vec<_> = sample.iter().collect();
            for (point, value) in
                points.chunks_mut(width).zip(&converter.convert_columns(std::slice::from_ref(column))?)
            {
                let rank = sample.partition_point(|other| *other < value) as u64;
                point[at] = ((rank << self.bits) / (sample.len() as u64 + 1)) as u32;
            }
        }
        Ok(points.chunks_mut(width.max(1)).map(|point| hilbert(point, self.bits)).collect())
    }
}

/// By the method of Skilling, "Programming the Hilbert curve" (2004). Overwrites `point`.
fn hilbert(point: &mut [u32], bits: u32) -> u64 {
    // Undo, from the coarsest level down, the turns and flips that orient each sub-cube.
    for level in (1..bits).rev() {
        let finer = (1 << level) - 1;
        for axis in 0..point.len() {
            let is_upper = (point[axis] >> level & 1).wrapping_neg();
            let swapped = (point[0] ^ point[axis]) & finer & !is_upper;
            point[0] ^= swapped | (finer & is_upper);
            point[axis] ^= swapped;
        }
    }
    // The interleaved bits are now the Gray code of the position.
    let digits =
        (0..bits).rev().flat_map(|level| point.iter().map(move |value| u64::from(value >> level & 1)));
    digits.fold(0, |position, digit| position << 1 | (digit ^ (position & 1)))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn the_curve_visits_every_point_by_single_steps() {
        for width in 1..=4 {
            let points = (0..width).map(|_| 0..8u32).multi_cartesian_product();
            let walk = points.map(|point| (hilbert(&mut point.clone(), 3), point)).sorted().collect_vec();
            for ((before, from), (after, to)) in walk.iter().tuple_windows() {
                assert_eq!(*after, before + 1);
                assert_eq!(from.iter().zip(to).map(|(a, b)| a.abs_diff(*b)).sum::<u32>(), 1);
            }
        }
    }
}
