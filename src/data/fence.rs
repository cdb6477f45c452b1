//! Tells a column's ordinary values from those that lie far beyond them, as -9999 does.

use std::ops::RangeInclusive;

use super::Data;
use crate::numeric::random::scattered;

/// The rows that show where the ordinary values lie. What they miss is rare.
const SAMPLED: usize = 128;

/// The most distinct values that may be codes, however often they occur.
pub(super) const MOST_CODES: usize = 4;

/// A far value is beyond the others by this many times their range.
const FAR: f64 = 20.0;

/// The values that are not far from a `range` of them.
pub(super) fn around((low, high): (f64, f64)) -> RangeInclusive<f64> {
    low - FAR * (high - low)..=high + FAR * (high - low)
}

/// The bounds on a column's ordinary values, unless it has too few distinct ones to tell.
pub(super) fn of(data: &Data, column: usize) -> Option<RangeInclusive<f64>> {
    let (values, count) = (data.column(column), SAMPLED.min(data.rows()));
    let row = |at: usize| (at as f64 + scattered(at)) * data.rows() as f64 / count as f64;
    let sample = (0..count).map(|at| values.get((row(at) as usize).min(data.rows() - 1)));
    let mut sample: Vec<f64> = sample.filter(|value| value.is_finite()).collect();
    sample.sort_unstable_by(f64::total_cmp);
    sample.dedup();
    if sample.len() < 3 * MOST_CODES {
        return None;
    }
    let (mut first, mut last) = (MOST_CODES, sample.len() - 1 - MOST_CODES);
    loop {
        let fence = around((sample[first], sample[last]));
        let below = sample.partition_point(|value| value < fence.start());
        let within = (below, sample.partition_point(|value| value <= fence.end()) - 1);
        if within == (first, last) {
            return Some(fence);
        }
        (first, last) = within;
    }
}
