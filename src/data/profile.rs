//! A summary of each column, from which fitting takes its scales and floors.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use super::input::{Input, Inputs};
use super::{Data, fence};
use crate::error::Result;
use crate::runtime::Runtime;
use crate::simd::lanes::*;

/// Fewer distinct values than this are all found. With more, a sample gives the resolution.
const DISTINCT: usize = 512;

/// A difference below this share of the largest magnitude is rounding noise.
const NOISE: f64 = 1.0 / (1u64 << 40) as f64;

/// The resolution of a column of zeros, which is finer than that of any real reading.
const ZERO_RESOLUTION: f64 = 1e-30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub count: f64,
    pub mean: f64,
    scatter: f64,
    pub min: f64,
    pub max: f64,
    /// The smallest change from one row to the next.
    finest_step: f64,
    /// Some of the distinct values: all of them if there are few.
    distinct: Vec<f64>,
    /// If some values are beyond the column's [`fence`]: a few of those, and a summary of the rest.
    far: Vec<f64>,
    bulk: Option<Box<Profile>>,
}

/// By input: any bounds on the values that count.
type Fences = [Option<RangeInclusive<f64>>];

impl Default for Profile {
    fn default() -> Self {
        Self {
            count: 0.0,
            mean: 0.0,
            scatter: 0.0,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            finest_step: f64::INFINITY,
            distinct: Vec::new(),
            far: Vec::new(),
            bulk: None,
        }
    }
}

impl Profile {
    /// Checks all of the data and summarises each input. Sequences of no weight are left out.
    pub fn of(inputs: &Inputs, data: &Data, runtime: &Runtime) -> Result<Vec<Self>> {
        inputs.check_width(data)?;
        let mut profiles = Self::within(&vec![None; inputs.list.len()], inputs, data, runtime)?;
        let crossed = |(input, own): (&Input, &Self)| {
            let fence = (own.min < own.max).then(|| fence::of(data, input.column))??;
            (own.min < *fence.start() || own.max > *fence.end()).then_some(fence)
        };
        let fences: Vec<_> = inputs.list.iter().zip(&profiles).map(crossed).collect();
        if fences.iter().any(Option::is_some) {
            let bulks = Self::within(&fences, inputs, data, runtime)?;
            for (own, mut bulk) in
                profiles.iter_mut().zip(bulks).filter(|own| !own.1.far.is_empty())
            {
                own.far = std::mem::take(&mut bulk.far);
                own.bulk = Some(Box::new(bulk));
            }
        }
        Ok(profiles)
    }

    fn within(
        fences: &Fences,
        inputs: &Inputs,
        data: &Data,
        runtime: &Runtime,
    ) -> Result<Vec<Self>> {
        let share = data.rows().div_ceil(64).max(1 << 15);
        let firsts = (0..data.rows()).step_by(share).collect();
        let cost = (data.rows() * inputs.list.len()) as f64;
        let parts = runtime.map(firsts, cost, |first: usize| {
            Self::of_rows((inputs, fences), data, first..data.rows().min(first + share), runtime)
        })?;
        Ok(Self::merged(parts))
    }

    /// The summaries of several parts of the data as one.
    pub fn merged(parts: Vec<Vec<Self>>) -> Vec<Self> {
        let mut parts = parts.into_iter();
        let mut profiles = parts.next().unwrap_or_default();
        for part in parts {
            profiles.iter_mut().zip(part).for_each(|(profile, part)| profile.absorb(part));
        }
        profiles.iter_mut().for_each(Self::sort);
        profiles
    }

    fn sort(&mut self) {
        for values in [&mut self.distinct, &mut self.far] {
            values.sort_unstable_by(f64::total_cmp);
            values.dedup();
        }
        self.bulk.iter_mut().for_each(|bulk| bulk.sort());
    }

    fn of_rows(
        (inputs, fences): (&Inputs, &Fences),
        data: &Data,
        rows: Range<usize>,
        runtime: &Runtime,
    ) -> Result<Vec<Self>> {
        let mut profiles = vec![Self::default(); inputs.list.len()];
        let mut seen = vec![Seen::default(); inputs.list.len()];
        let mut kept = Vec::new();
        inputs.for_each_block(data, rows, runtime, |block, loaded| {
            let (first, chunks) = (block.start, loaded.chunks());
            let columns = loaded.rows(runtime.level(), 0..inputs.list.len());
            for (index, input) in inputs.list.iter().enumerate() {
                if input.support.symbolic {
                    let values = &columns.values(index)[..block.len()];
                    let gaps = if columns.has_gaps(index) {
                        values.iter().filter(|v| v.is_nan()).count()
                    } else {
                        0
                    };
                    profiles[index].count += (values.len() - gaps) as f64;
                    continue;
                }
                kept.clear();
                kept.extend_from_slice(&columns.values(index)[..block.len()]);
                if let Some(weights) = data.weights() {
                    for (_, rows) in
                        data.overlaps(block.clone()).filter(|(at, _)| weights[*at] == 0.0)
                    {
                        kept[rows.start - first..rows.end - first].fill(f64::NAN);
                    }
                }
                if let Some(fence) = &fences[index] {
                    profiles[index].set_aside(fence, &mut kept);
                }
                // The steps between counts show their resolution well enough.
                if !input.support.whole {
                    seen[index].note(&kept);
                }
                kept.resize(chunks * LANES + 1, f64::NAN);
                profiles[index]
                    .absorb(dispatch!(runtime.level(), |simd| Self::of_block(simd, &kept)));
            }
        })?;
        profiles.iter_mut().zip(seen).for_each(|(profile, seen)| profile.distinct = seen.values);
        Ok(profiles)
    }

    /// Blanks the `values` beyond a `fence`, and notes enough of them to tell if they are codes.
    fn set_aside(&mut self, fence: &RangeInclusive<f64>, values: &mut [f64]) {
        for value in values.iter_mut().filter(|value| !value.is_nan() && !fence.contains(value)) {
            if self.far.len() <= fence::MOST_CODES && !self.far.contains(value) {
                self.far.push(*value);
            }
            *value = f64::NAN;
        }
    }

    /// `values` is whole chunks and one more missing value.
    #[inline(always)]
    fn of_block<S: Simd>(simd: S, values: &[f64]) -> Self {
        let (chunks, next_chunks) = (values.as_chunks().0, values[1..].as_chunks().0);
        let (zero, infinity) = (splat(simd, 0.0), splat(simd, f64::INFINITY));
        let (mut count, mut sum, mut min, mut max) = (zero, zero, infinity, -infinity);
        let mut finest = infinity;
        for (chunk, next) in chunks.iter().zip(next_chunks) {
            let value = Vector::load_array_ref(simd, chunk);
            let known = present(value);
            count += masked(known, zero + 1.0);
            sum += masked(known, value);
            (min, max) = (min.min_precise(value), max.max_precise(value));
            let step = (Vector::load_array_ref(simd, next) - value).abs();
            finest = finest.min(step.simd_gt(value.abs() * NOISE).select(step, infinity));
        }
        let count = count.reduce_sum();
        let mean = sum.reduce_sum() / count.max(1.0);
        let mut scatter = zero;
        for chunk in chunks {
            let deviation = Vector::load_array_ref(simd, chunk) - mean;
            scatter += masked(present(deviation), deviation * deviation);
        }
        Self {
            count,
            mean,
            scatter: scatter.reduce_sum(),
            min: min.reduce_min(),
            max: max.reduce_max(),
            finest_step: finest.reduce_min(),
            ..Self::default()
        }
    }

    fn absorb(&mut self, other: Self) {
        if self.bulk.is_some() || other.bulk.is_some() {
            let mut bulk = self.bulk.take().unwrap_or_else(|| Box::new(self.clone()));
            bulk.absorb(other.bulk.as_deref().unwrap_or(&other).clone());
            self.bulk = Some(bulk);
        }
        self.far.extend(other.far);
        let share = other.count / (self.count + other.count).max(1.0);
        let shift = other.mean - self.mean;
        self.scatter += other.scatter + shift * shift * share * self.count;
        self.mean += shift * share;
        self.count += other.count;
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.finest_step = self.finest_step.min(other.finest_step);
        self.distinct.extend(other.distinct);
    }

    /// The summary without any far values, if those are the lesser part.
    fn bulk(&self) -> Option<&Self> {
        self.bulk.as_deref().filter(|bulk| 2.0 * bulk.count > self.count && bulk.min < bulk.max)
    }

    /// The values that lie far from all others, if they are so few that they may be codes.
    pub fn codes(&self) -> Vec<f64> {
        let bulk = self.bulk().filter(|_| self.far.len() <= fence::MOST_CODES);
        let is_far = |value: &f64| {
            bulk.is_some_and(|bulk| !fence::around((bulk.min, bulk.max)).contains(value))
        };
        self.far.iter().copied().filter(is_far).collect()
    }

    /// The scales that a fit needs. One far value would set them all, so those are left out.
    pub fn scale(&self) -> Scale {
        if let Some(bulk) = self.bulk() {
            return bulk.scale();
        }
        let noise = NOISE * self.min.abs().max(self.max.abs());
        let gaps = self.distinct.windows(2).map(|pair| pair[1] - pair[0]);
        let resolution = gaps.chain([self.finest_step]).filter(|&gap| gap > noise).reduce(f64::min);
        let resolution = resolution.filter(|gap| gap.is_finite());
        let is_constant = resolution.is_none() && self.min <= self.max;
        let gap = match resolution {
            Some(gap) => gap,
            // A constant has only its own size to go by, and zero has not even that.
            None if is_constant && self.max == 0.0 => ZERO_RESOLUTION,
            None if is_constant => self.max.abs() * f64::from(f32::EPSILON),
            None => 12f64.sqrt(),
        };
        // A value is known only to within its resolution, like a uniform draw of that width.
        let floor = (gap * gap / 12.0).max(1e-300);
        let variance = (self.scatter / self.count.max(1.0)).max(floor);
        Scale { mean: if is_constant { self.max } else { self.mean }, variance, floor, is_constant }
    }
}

/// What a model may know of the data that it is being fitted to.
pub(crate) struct Extent {
    /// For each column.
    pub scales: Vec<Scale>,
    /// The rows in the longest sequence.
    pub longest: usize,
}

impl Extent {
    /// Outside a fit.
    pub const UNKNOWN: Self = Self { scales: Vec::new(), longest: usize::MAX };
}

/// Where a column's values lie, how far they spread, and the least variance that means anything.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Scale {
    pub mean: f64,
    pub variance: f64,
    pub floor: f64,
    /// Whether the column has one value, apart from rounding.
    pub is_constant: bool,
}

impl Scale {
    /// A typical change: the standard deviation, or the distance between neighbouring values if
    /// that is more, as for an indicator.
    pub fn step(&self) -> f64 {
        self.variance.max(12.0 * self.floor).sqrt()
    }
}

impl Default for Scale {
    fn default() -> Self {
        Self { mean: 0.0, variance: 1.0, floor: 1e-300, is_constant: false }
    }
}

/// Collects the first [`DISTINCT`] distinct values of a column.
#[derive(Clone, Default)]
struct Seen {
    values: Vec<f64>,
    /// Open addressing, with NaN for an empty place.
    table: Vec<f64>,
}

impl Seen {
    fn note(&mut self, values: &[f64]) {
        const PLACES: usize = 4 * DISTINCT;
        self.table.resize(PLACES, f64::NAN);
        for &value in values.iter().filter(|value| !value.is_nan()) {
            if self.values.len() == DISTINCT {
                return;
            }
            let bits = value.to_bits();
            let mut place =
                ((bits ^ bits >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as usize;
            while self.table[place % PLACES] != value {
                if self.table[place % PLACES].is_nan() {
                    self.table[place % PLACES] = value;
                    self.values.push(value);
                } else {
                    place += 1;
                }
            }
        }
    }
}
