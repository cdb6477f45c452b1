//! The density of a Gaussian with any covariance and linear means, on rows with any gaps.

use std::sync::{Arc, OnceLock};

use super::conditional::{Conditional, Wanted};
use super::stretch::Stretch;
use super::transposed::TransposedStates;
use crate::data::rows::Rows;
use crate::emission::{Density, Points, TailSums};
use crate::error::{Result, invalid};
use crate::numeric::basis::Basis;
use crate::numeric::dot;
use crate::numeric::linalg::{Cholesky, transposed};
use crate::numeric::moments::add_moments;
use crate::numeric::random::{Random, normal};
use crate::numeric::special::{LN_TAU, Tails, normal_tails};
use crate::simd::lanes::*;
use crate::simd::spare::{Pooled, Spare};

/// One covariance, factored.
struct Factored {
    matrix: Vec<f64>,
    cholesky: Cholesky,
    factor: Vec<f64>,
    /// The inverse of the factor, as [`row_pairs`].
    whitener: Vec<[f64; 2]>,
    peak: f64,
}

pub(super) struct Correlated {
    pub width: usize,
    /// For each state and column: the mean at the centres, then the slopes.
    coefficients: Vec<f64>,
    /// Densities use only its centres.
    pub basis: Arc<Basis>,
    /// One for each column.
    zeros: Vec<f64>,
    covariances: Vec<Factored>,
    sharing: usize,
    /// Made when the first gap is met.
    transposed: OnceLock<Vec<TransposedStates>>,
}

impl Correlated {
    /// Each of the `matrices` is the covariance of `sharing` consecutive states.
    pub fn new(
        coefficients: Vec<f64>,
        basis: Arc<Basis>,
        (width, sharing): (usize, usize),
        matrices: impl IntoIterator<Item = Vec<f64>>,
    ) -> Result<Self> {
        let factor = |matrix: Vec<f64>| {
            let cholesky = Cholesky::new(&matrix, width)?;
            let peak = -0.5 * (width as f64 * LN_TAU + cholesky.log_determinant());
            let (factor, whitener) =
                (cholesky.factor(), row_pairs(&cholesky.inverse_factor(), width));
            Some(Factored { matrix, cholesky, factor, whitener, peak })
        };
        let covariances = matrices.into_iter().map(factor).collect::<Option<_>>();
        let covariances = covariances.ok_or_else(|| invalid!("covars is not positive definite"))?;
        let transposed = OnceLock::new();
        Ok(Self {
            width,
            coefficients,
            basis,
            zeros: vec![0.0; width],
            covariances,
            sharing,
            transposed,
        })
    }

    fn design_len(&self) -> usize {
        1 + self.basis.centres.len()
    }

    pub fn states(&self) -> usize {
        self.covariances.len() * self.sharing
    }

    pub fn noise(&self, state: usize) -> &Cholesky {
        &self.covariances[state / self.sharing].cholesky
    }

    /// The log of the highest density of a complete row.
    pub fn peak(&self, state: usize) -> f64 {
        self.covariances[state / self.sharing].peak
    }

    pub fn sd(&self, state: usize, column: usize) -> f64 {
        let factor =
            &self.covariances[state / self.sharing].factor[column * self.width..][..=column];
        dot(factor, factor).sqrt()
    }

    pub fn state_coefficients(&self, state: usize) -> &[f64] {
        let len = self.width * self.design_len();
        &self.coefficients[state * len..][..len]
    }

    fn transposed(&self) -> &[TransposedStates] {
        self.transposed.get_or_init(|| {
            let inverses: Vec<_> =
                self.covariances.iter().map(|each| each.cholesky.inverse()).collect();
            let states = 0..self.states();
            let by_term: Vec<_> = states
                .clone()
                .map(|state| transposed(self.state_coefficients(state), self.design_len()))
                .collect();
            let of_state = |state: usize| {
                let Factored { matrix, cholesky, .. } = &self.covariances[state / self.sharing];
                (&by_term[state][..], (&matrix[..], cholesky, &inverses[state / self.sharing][..]))
            };
            let (coefficients, matrices): (Vec<_>, Vec<_>) = states.map(of_state).unzip();
            let sets = coefficients.chunks(LANES).zip(matrices.chunks(LANES));
            sets.map(|(coefficients, matrices)| TransposedStates::new(coefficients, matrices))
                .collect()
        })
    }

    /// Room for [`Self::residuals`]. Constant means share one copy of the values, with zero for
    /// those that are missing.
    fn workspace(&self, stretch: &Stretch) -> Spare {
        let mut spare = Spare::new(self.width, stretch.chunks.len());
        if self.basis.centres.is_empty() && !stretch.is_whole {
            stretch.write_residuals(&self.zeros, spare.all_mut());
        }
        spare
    }

    /// A state's residuals as columns less their centres. Complete rows with constant means serve
    /// as they are, and others are worked out in the `workspace`.
    fn residuals<'a>(
        &'a self,
        stretch: &'a Stretch,
        (state, conditional): (usize, Option<&Conditional>),
        workspace: &'a mut [Lanes],
    ) -> Residuals<'a> {
        let mut centres = self.state_coefficients(state);
        if !self.basis.centres.is_empty() {
            stretch.write_residuals(centres, workspace);
            centres = &self.zeros;
        } else if stretch.is_whole {
            let (values, stride) = stretch.values();
            return Residuals { values, stride, centres };
        }
        if let Some(conditional) = conditional {
            conditional.fill(state, centres, workspace);
        }
        Residuals { values: workspace, stride: stretch.chunks.len(), centres }
    }

    /// Visits each state with its residuals, whose gaps hold their conditional means.
    #[inline]
    pub fn for_each_state(
        &self,
        stretch: &Stretch,
        mut visit: impl FnMut(usize, Residuals, Option<&Conditional>),
    ) {
        let mut spare = self.workspace(stretch);
        let (gaps, mut conditional) = (stretch.gaps(self.states()), None);
        for state in 0..self.states() {
            if let (0, Some(gaps)) = (state % LANES, &gaps) {
                let set = &self.transposed()[state / LANES];
                conditional = Some(Conditional::new(set, (stretch, gaps), Wanted::Corrections));
            }
            let residuals = self.residuals(stretch, (state, conditional.as_ref()), spare.all_mut());
            visit(state, residuals, conditional.as_ref());
        }
    }

    /// Puts `peak` less half the Mahalanobis distance in `out`, added to what is there if `adds`.
    /// A row in which nothing is observed gets zero.
    pub fn put_exponents(
        &self,
        stretch: &Stretch,
        (state, residuals): (usize, Residuals),
        (peak, adds): (f64, bool),
        out: &mut [Lanes],
    ) {
        let (covariance, how) = (&self.covariances[state / self.sharing], (peak, adds));
        let (level, inputs) = (stretch.level(), (residuals, stretch.design.column(0)));
        with_constant!(WIDTH = self.width, [1, 2, 3, 4; 0], {
            dispatch!(level, |simd| covariance.put::<_, WIDTH>(simd, inputs, how, out))
        });
    }

    /// Puts the log-densities in `out`, added to what is there if `adds`.
    fn put_logs(&self, rows: &Rows, adds: bool, out: &mut [Lanes]) {
        for stretch in Stretch::all(rows, &self.basis.centres) {
            self.for_each_state(&stretch, |state, residuals, conditional| {
                let out = &mut out[state * rows.chunks()..][stretch.chunks.clone()];
                self.put_exponents(&stretch, (state, residuals), (self.peak(state), adds), out);
                if let Some(conditional) = conditional {
                    conditional.correct(state, out);
                }
            });
        }
    }

    /// Adds a stretch's statistics, given the `weights` of its whole block. The covariances of the
    /// gaps take those as they are, and the rows take what `reweigh` makes of them.
    pub fn add_products(
        &self,
        stretch: &Stretch,
        weights: &[Lanes],
        mut reweigh: Option<Reweigh>,
        statistics: &mut [f64],
    ) {
        let (known, width, states) = (self.design_len(), self.width, self.states());
        let (terms, len, chunks) = (known + width, stretch.chunks.len(), stretch.values().1);
        let weights =
            |state: usize| &weights[state.min(states - 1) * chunks..][stretch.chunks.clone()];
        let (mut spare, mut room) = (self.workspace(stretch), Spare::new(2, len));
        let (counted, reweighed) = room.all_mut().split_at_mut(len);
        let transformed = stretch.transformed(&self.basis);
        let design = transformed.as_ref().unwrap_or(&stretch.design);
        let (gaps, mut conditional) = (stretch.gaps(states), None);
        for state in 0..states {
            let statistics = &mut statistics[state * terms * terms..];
            if let (0, Some(gaps)) = (state % LANES, &gaps) {
                let mut sums = Pooled::filled(Lanes::ZERO, width * width);
                let wanted = Wanted::Uncertainty(per_lane(|lane| weights(state + lane)), &mut sums);
                let set = &self.transposed()[state / LANES];
                conditional = Some(Conditional::new(set, (stretch, gaps), wanted));
                add_uncertainty(&sums, (known, width), statistics);
            }
            let residuals = self.residuals(stretch, (state, conditional.as_ref()), spare.all_mut());
            let mut weights = stretch.observed_weights(weights(state), counted);
            if let Some(reweigh) = &mut reweigh {
                reweigh(state, residuals, weights, reweighed);
                weights = reweighed;
            }
            let Residuals { values, stride, centres } = residuals;
            let regressors = (1..known).map(|term| (design.values(term), 0.0));
            let residuals =
                values.chunks(stride).map(bytemuck::cast_slice).zip(centres.iter().copied());
            let columns: Vec<_> = regressors.chain(residuals).collect();
            add_moments(stretch.level(), &columns, weights, statistics);
        }
    }

    /// Draws with the noise multiplied by `widening`.
    pub fn draw_widened(&self, state: usize, widening: f64, row: &mut [f64], random: &mut Random) {
        row[..self.width].fill_with(|| widening * normal(random));
        let factor = &self.covariances[state / self.sharing].factor;
        // From the last column back, since each uses only the noise at and before it.
        for column in (0..self.width).rev() {
            let noise = dot(&factor[column * self.width..][..=column], row);
            row[column] = self.mean(state, column, row) + noise;
        }
    }
}

/// Given a state, its residuals and its weights, writes the weights that its rows should have.
type Reweigh<'a> = &'a mut dyn FnMut(usize, Residuals, &[Lanes], &mut [Lanes]);

/// Adds each lane of a lower triangle to one state's products of `width` residuals, which follow
/// the `known` terms.
fn add_uncertainty(sums: &[Lanes], (known, width): (usize, usize), statistics: &mut [f64]) {
    let terms = known + width;
    for (lane, products) in statistics.chunks_exact_mut(terms * terms).take(LANES).enumerate() {
        for (i, sums) in sums.chunks_exact(width).enumerate() {
            let products = products[(known + i) * terms + known..].iter_mut();
            products.zip(&sums[..=i]).for_each(|(to, sum)| *to += sum.0[lane]);
        }
    }
}

/// Columns that are `stride` chunks apart, each to be measured from its centre.
#[derive(Clone, Copy)]
pub(super) struct Residuals<'a> {
    values: &'a [Lanes],
    stride: usize,
    centres: &'a [f64],
}

/// The rows of a lower triangle two at a time, each pair as long as its second row. An odd size
/// starts with a row of zeros.
fn row_pairs(matrix: &[f64], size: usize) -> Vec<[f64; 2]> {
    let pair = |row: usize, column: usize| {
        let above = row.checked_sub(1).map_or(0.0, |above| matrix[above * size + column]);
        [above, matrix[row * size + column]]
    };
    let seconds = (1 - size % 2..size).step_by(2);
    seconds.flat_map(|row| (0..=row).map(move |column| pair(row, column))).collect()
}

impl Factored {
    /// `WIDTH` is the number of columns if it is small enough to unroll, and otherwise zero.
    #[inline(always)]
    fn put<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        (residuals, observed): (Residuals, &[Lanes]),
        how: (f64, bool),
        out: &mut [Lanes],
    ) {
        let centres = if WIDTH > 0 { &residuals.centres[..WIDTH] } else { residuals.centres };
        let (len, inputs) = (out.len(), (Residuals { centres, ..residuals }, observed));
        // Eight registers of sums hide the latency of a fused multiply-add.
        let wide = if register_lanes(simd) == LANES { len / 4 * 4 } else { 0 };
        for first in (0..wide).step_by(4) {
            self.put_tile::<_, 4>(simd, inputs, first, how, out);
        }
        for first in (wide..len - 1).step_by(2) {
            self.put_tile::<_, 2>(simd, inputs, first, how, out);
        }
        if len % 2 == 1 {
            self.put_tile::<_, 1>(simd, inputs, len - 1, how, out);
        }
    }

    /// The log-densities of `N` chunks.
    #[inline(always)]
    fn put_tile<S: Simd, const N: usize>(
        &self,
        simd: S,
        (Residuals { values, stride, centres }, observed): (Residuals, &[Lanes]),
        first: usize,
        (peak, adds): (f64, bool),
        out: &mut [Lanes],
    ) {
        let mut pairs = &self.whitener[..];
        let mut distances = [splat(simd, 0.0); N];
        for band in 0..centres.len().div_ceil(2) {
            let pair;
            (pair, pairs) = pairs.split_at(2 * band + 2 - centres.len() % 2);
            let (mut whitened, mut place) = ([[splat(simd, 0.0); N]; 2], first);
            for (weights, &centre) in pair.iter().zip(centres) {
                let values = &values[place..place + N];
                for at in 0..N {
                    let residual = values[at].load(simd) - centre;
                    for row in 0..2 {
                        whitened[row][at] = residual.mul_add(weights[row], whitened[row][at]);
                    }
                }
                place += stride;
            }
            for at in 0..N {
                let (above, below) = (whitened[0][at], whitened[1][at]);
                distances[at] = above.mul_add(above, below.mul_add(below, distances[at]));
            }
        }
        let observed = &observed[first..first + N];
        for (at, out) in out[first..first + N].iter_mut().enumerate() {
            // A distance that overflowed to NaN is as far as one can be.
            let distance = distances[at].min_precise(f64::INFINITY);
            let log = masked(observed[at].load(simd).simd_gt(0.0), distance.mul_add(-0.5, peak));
            if adds { out.add(log) } else { *out = log.into() }
        }
    }
}

impl Density for Correlated {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.put_logs(rows, true, out);
    }

    fn write_log(&self, rows: &Rows, out: &mut [Lanes]) {
        self.put_logs(rows, false, out);
    }

    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]) {
        for stretch in Stretch::all(rows, &self.basis.centres) {
            self.add_products(&stretch, weights, None, statistics);
        }
    }

    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random) {
        self.draw_widened(state, 1.0, row, random);
    }

    fn tails(&self, state: usize, column: usize, x: f64, row: &[f64]) -> Tails {
        normal_tails((x - self.mean(state, column, row)) / self.sd(state, column))
    }

    /// Leaves out the rows that lack a regressor.
    fn add_tails(&self, state: usize, points: &Points, sums: &mut TailSums) {
        let (Points { rows, column, .. }, mut values) = (*points, Spare::new(1, sums.len()));
        let coefficients = &self.state_coefficients(state)[column * self.design_len()..];
        let terms = self.basis.centres.iter().zip(&coefficients[1..]).zip(self.width..);
        let values = values.all_mut();
        dispatch!(rows.level, |simd| {
            for (out, value) in values.iter_mut().zip(rows.column(column)) {
                *out = (value.load(simd) - coefficients[0]).into();
            }
            for ((&centre, &slope), input) in terms {
                for (out, regressor) in values.iter_mut().zip(rows.column(input)) {
                    out.add((regressor.load(simd) - centre) * -slope);
                }
            }
        });
        points.add_normal(values, (0.0, self.sd(state, column)), sums);
    }

    fn mean(&self, state: usize, column: usize, row: &[f64]) -> f64 {
        let coefficients = &self.state_coefficients(state)[column * self.design_len()..];
        let centred =
            row[self.width..].iter().zip(&self.basis.centres).map(|(value, centre)| value - centre);
        coefficients[0] + centred.zip(&coefficients[1..]).map(|(z, slope)| z * slope).sum::<f64>()
    }
}
