//! The density of a multivariate t, on rows with any gaps.
//!
//! The `d` observed columns of a row are a t with the same degrees of freedom `ν`. Its density
//! needs only their Mahalanobis distance `δ` and their determinant, which the Gaussian works out.

use super::correlated::{Correlated, Residuals};
use super::stretch::Stretch;
use crate::data::rows::Rows;
use crate::emission::Density;
use crate::emission::univariate::{Law, StudentT, Univariate, Values};
use crate::numeric::random::{Random, gamma};
use crate::numeric::special::{LN_TAU, Tails};
use crate::simd::elementary::ln_1p;
use crate::simd::lanes::*;
use crate::simd::product::column_sum;
use crate::simd::spare::Pooled;

/// One state's weighted sums that bear on its degrees of freedom. With `r = δ / (ν + δ)`:
#[derive(Clone, Copy)]
pub(super) struct TailMoments<'a> {
    /// Of `((ν + d) r - ν ln(1 + δ / ν)) / 2`.
    pub slope: f64,
    /// Of `(ν + d) r² / 2 - d r`.
    pub curvature: f64,
    /// Of the rows with each `d`.
    pub rows: &'a [f64],
}

impl<'a> TailMoments<'a> {
    pub fn len(width: usize) -> usize {
        3 + width
    }

    pub fn new(sums: &'a [f64]) -> Self {
        Self { slope: sums[0], curvature: sums[1], rows: &sums[2..] }
    }
}

pub(super) struct Heavy {
    gaussian: Correlated,
    dfs: Vec<f64>,
    /// For each state and `d`: how far the log of the peak is above the Gaussian's.
    excesses: Vec<f64>,
}

/// The number of observed columns in each row of a stretch.
fn observed_columns(rows: &Rows, stretch: &Stretch) -> Pooled<Lanes> {
    let mut counts = Pooled::filled(Lanes::splat(rows.width() as f64), stretch.chunks.len());
    dispatch!(rows.level, |simd| {
        for column in (0..rows.width()).filter(|&column| rows.has_gaps(column)) {
            let values = &rows.column(column)[stretch.chunks.clone()];
            for (count, value) in counts.iter_mut().zip(values) {
                count.add(masked(value.load(simd).is_nan(), splat(simd, -1.0)));
            }
        }
    });
    counts
}

/// `δ / ν`, from the Gaussian's exponent.
#[inline(always)]
fn reduced<S: Simd>(exponent: Vector<S>, df: f64) -> Vector<S> {
    (exponent * (-2.0 / df)).min(1e300)
}

impl Heavy {
    pub fn new(gaussian: Correlated, dfs: &[f64]) -> Self {
        let mut excesses = Vec::with_capacity(dfs.len() * (gaussian.width + 1));
        for &df in dfs {
            // `Γ(x + 1) = x Γ(x)` leads from each `d` to `d + 2`.
            let mut pair = [0.0, StudentT.constants([0.0, 1.0, df])[3] + LN_TAU / 2.0];
            for columns in 0..=gaussian.width {
                excesses.push(pair[0]);
                pair = [pair[1], pair[0] + (columns as f64 / df).ln_1p()];
            }
        }
        Self { gaussian, dfs: dfs.to_vec(), excesses }
    }

    fn marginal(&self, state: usize, column: usize) -> Values {
        let centre = self.gaussian.state_coefficients(state)[column];
        [centre, self.gaussian.sd(state, column), self.dfs[state]]
    }

    /// Turns the Gaussian's exponents into log-densities, as if the gaps left its peak as it is.
    #[inline(always)]
    fn thicken<S: Simd>(
        &self,
        simd: S,
        state: usize,
        (counts, is_whole): (&[Lanes], bool),
        logs: &mut [Lanes],
    ) {
        let (width, df, peak) = (self.gaussian.width, self.dfs[state], self.gaussian.peak(state));
        let excesses = &self.excesses[state * (width + 1)..][..=width];
        for (log, count) in logs.iter_mut().zip(counts) {
            let (count, mut excess) = (count.load(simd), splat(simd, excesses[width]));
            if !is_whole {
                let places = indices(count, 0);
                excess = Vector::load_array(simd, per_lane(|lane| excesses[places[lane]]));
            }
            let fall = ln_1p(reduced(log.load(simd), df));
            *log =
                masked(count.simd_gt(0.0), fall.mul_add((count + df) * -0.5, excess + peak)).into();
        }
    }

    /// Adds a state's [`TailMoments`], and turns its exponents into the `weights` times the mean of
    /// the gamma variable, `(ν + d) / (ν + δ)`.
    #[inline(always)]
    fn reweigh<S: Simd>(
        &self,
        simd: S,
        (state, weights): (usize, &[Lanes]),
        (counts, is_whole): (&[Lanes], bool),
        exponents: &mut [Lanes],
        sums: &mut [f64],
    ) {
        let (df, (sums, rows)) = (self.dfs[state], sums.split_at_mut(2));
        let (mut slope, mut curvature) = (splat(simd, 0.0), splat(simd, 0.0));
        for ((out, weight), count) in exponents.iter_mut().zip(weights).zip(counts) {
            let (weight, count) = (weight.load(simd), count.load(simd));
            let (distance, power) = (reduced(out.load(simd), df), (count + df) * 0.5);
            let damping = (distance + 1.0).recip();
            let ratio = distance * damping;
            slope += weight * (power * ratio - ln_1p(distance) * (df / 2.0));
            curvature += weight * ratio * (power * ratio - count);
            *out = (weight * power * damping * (2.0 / df)).into();
        }
        sums[0] += slope.reduce_sum();
        sums[1] += curvature.reduce_sum();
        if is_whole {
            rows[self.gaussian.width] += column_sum(simd, weights);
            return;
        }
        // A lane has its own tally, so that one sum does not wait for the last.
        let mut tallies = Pooled::filled(Lanes::ZERO, rows.len());
        for (weight, count) in weights.iter().zip(counts) {
            for (lane, place) in indices(count.load(simd), 0).into_iter().enumerate() {
                tallies[place].0[lane] += weight.0[lane];
            }
        }
        for (rows, tally) in rows.iter_mut().zip(&*tallies) {
            *rows += tally.load(simd).reduce_sum();
        }
    }
}

impl Density for Heavy {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        for stretch in Stretch::all(rows, &[]) {
            let counts = observed_columns(rows, &stretch);
            let (counts, logs) = ((&counts[..], stretch.is_whole), &mut Pooled::new(counts.len()));
            self.gaussian.for_each_state(&stretch, |state, residuals, conditional| {
                self.gaussian.put_exponents(&stretch, (state, residuals), (0.0, false), logs);
                dispatch!(rows.level, |simd| self.thicken(simd, state, counts, logs));
                if let Some(conditional) = conditional {
                    conditional.correct(state, logs);
                }
                let out = &mut out[state * rows.chunks()..][stretch.chunks.clone()];
                dispatch!(rows.level, |simd| {
                    for (out, log) in out.iter_mut().zip(&**logs) {
                        out.add(log.load(simd));
                    }
                });
            });
        }
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        let each = TailMoments::len(self.gaussian.width);
        let (products, tails) = statistics.split_at_mut(statistics.len() - self.dfs.len() * each);
        for stretch in Stretch::all(rows, &[]) {
            let counts = observed_columns(rows, &stretch);
            let counts = (&counts[..], stretch.is_whole);
            let mut reweigh = |state, residuals: Residuals, own: &[Lanes], out: &mut [Lanes]| {
                self.gaussian.put_exponents(&stretch, (state, residuals), (0.0, false), out);
                let sums = &mut tails[state * each..][..each];
                dispatch!(rows.level, |simd| self.reweigh(simd, (state, own), counts, out, sums));
            };
            self.gaussian.add_products(&stretch, weights, Some(&mut reweigh), products);
        }
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        let half = self.dfs[state] / 2.0;
        let widening = (half / gamma(half, random)).sqrt();
        self.gaussian.draw_widened(state, widening, row, random);
    }

    fn tails(&self, state: usize, column: usize, x: f64, _row: &[f64]) -> Tails {
        StudentT.tails(self.marginal(state, column), x)
    }

    fn has_fixed_tails(&self) -> bool {
        true
    }

    fn mean(&self, state: usize, column: usize, _row: &[f64]) -> f64 {
        StudentT.mean(self.marginal(state, column))
    }
}
