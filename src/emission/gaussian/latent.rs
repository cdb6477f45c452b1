//! Integrates a row's missing regressors out of a regression, with eight states in the lanes.
//! If the context is a mixture, a lane holds a state with one of its components.
//!
//! The context `z`, which is the regressors and their further lags, is Gaussian, and so is its
//! joint with the emitted `x`. The density of a row is `p(x_o, z_o) / p(z_o)`. Each is a full
//! density at the mean of what is missing, over the peak of its conditional. Both are measured from
//! the mean of `z` given `z_o`, so the part that they share is never formed, and cannot swamp the
//! rest.

use super::ldl::{factorise, solve};
use super::transposed::in_lanes;
use crate::data::lacking::Lacking;
use crate::data::terms::Normal;
use crate::numeric::basis::Basis;
use crate::numeric::dot;
use crate::numeric::linalg::{Cholesky, transposed};
use crate::numeric::special::LN_TAU;
use crate::simd::elementary::ln_parts;
use crate::simd::lanes::*;

/// Added to the joint precision's diagonal, as a share of it, so that rounding leaves it definite.
const ROUNDING: f64 = 1e-14;

/// One state or eight. The variables are the emitted columns and then the context.
pub(super) struct Joint<T> {
    width: usize,
    /// For each column: the mean at the centres, then the slopes.
    coefficients: Vec<T>,
    /// For each emitted column and regressor: what a unit of it adds to the whitened residuals.
    effects: Vec<T>,
    /// The logs of the peaks of the residuals' density, and up to a constant of the context's.
    peaks: Vec<T>,
    /// The context's.
    mean: Vec<T>,
    context_precision: Vec<T>,
    precision: Vec<T>,
}

impl Joint<f64> {
    pub fn new(coefficients: &[f64], noise: &Cholesky, context: &Normal) -> Option<Self> {
        let (whitener, len) = (noise.inverse_factor(), context.mean.len());
        let width = whitener.len().isqrt();
        let mut effects = transposed(&whitener, width);
        for slopes in transposed(coefficients, coefficients.len() / width).chunks(width).skip(1) {
            effects.extend(whitener.chunks_exact(width).map(|row| -dot(row, slopes)));
        }
        let spread = Cholesky::new(&context.covariance, len)?;
        let context_precision = spread.inverse();
        let size = width + len;
        let mut precision = vec![0.0; size * size];
        for (i, row) in context_precision.chunks_exact(len).enumerate() {
            precision[(width + i) * size + width..][..len].copy_from_slice(row);
        }
        for (row, own) in precision.chunks_exact_mut(size).zip(effects.chunks_exact(width)) {
            row.iter_mut().zip(effects.chunks_exact(width)).for_each(|(to, e)| *to += dot(own, e));
        }
        precision.iter_mut().step_by(size + 1).for_each(|entry| *entry *= 1.0 + ROUNDING);
        let peak = -0.5 * (width as f64 * LN_TAU + noise.log_determinant());
        let peaks = vec![peak, context.share.ln() - 0.5 * spread.log_determinant()];
        let (coefficients, mean) = (coefficients.to_vec(), context.mean.clone());
        let is_finite = precision.iter().all(|entry| entry.is_finite());
        is_finite.then_some(Self {
            width,
            coefficients,
            effects,
            peaks,
            mean,
            context_precision,
            precision,
        })
    }
}

/// What is known of one row, and of its pattern of gaps.
#[derive(Default)]
struct Posterior {
    /// The missing variables, of which the first `unseen` are emitted.
    missing: Vec<usize>,
    unseen: usize,
    /// The factored precisions of what is missing: of the context alone, and jointly.
    context_factors: Vec<Lanes>,
    factors: Vec<Lanes>,
    /// The peaks of the log-densities, for this pattern.
    peaks: [[f64; LANES]; 2],
    /// The means of the residuals and of the centred regressors, then room for the further lags.
    values: Vec<Lanes>,
    /// The context less its mean, with what is missing at its mean given the rest.
    offsets: Vec<Lanes>,
    whitened: Vec<Lanes>,
    steps: Vec<Lanes>,
}

fn missing(row: &[f64]) -> impl Iterator<Item = usize> {
    (0..row.len()).filter(|&at| row[at].is_nan())
}

/// The indices of the rows, with those of one pattern together so that they share its factors.
pub(super) fn by_pattern(lacking: &Lacking) -> Vec<usize> {
    let mut order: Vec<usize> = (0..lacking.places.len()).collect();
    order.sort_by_cached_key(|&index| {
        let mix = |hash: u64, at| (hash ^ (at as u64 + 1)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        missing(lacking.row(index)).fold(0, mix)
    });
    order
}

impl Joint<Lanes> {
    pub fn transposed(states: &[Joint<f64>]) -> Self {
        let gather = |field: fn(&Joint<f64>) -> &[f64]| {
            in_lanes(&states.iter().map(field).collect::<Vec<_>>())
        };
        Self {
            width: states[0].width,
            coefficients: gather(|state| &state.coefficients),
            effects: gather(|state| &state.effects),
            peaks: gather(|state| &state.peaks),
            mean: gather(|state| &state.mean),
            context_precision: gather(|state| &state.context_precision),
            precision: gather(|state| &state.precision),
        }
    }

    /// The number of variables.
    pub fn size(&self) -> usize {
        self.width + self.mean.len()
    }

    /// For each row: its log-density, and if the context `is_mixed` the log-weight of its component.
    #[inline(always)]
    pub fn score<S: Simd>(
        &self,
        simd: S,
        (lacking, order, basis): (&Lacking, &[usize], &Basis),
        is_mixed: bool,
    ) -> Vec<[Lanes; 2]> {
        let (mut posterior, mut logs) = (Posterior::default(), vec![[Lanes::ZERO; 2]; order.len()]);
        for &index in order {
            let row = lacking.row(index);
            if !missing(row).eq(posterior.missing.iter().copied()) {
                self.factor(simd, row, &mut posterior);
            }
            logs[index][0] = self.infer(simd, row, &basis.centres, &mut posterior).into();
            if is_mixed {
                logs[index][1] = self.weigh(simd, &posterior).into();
            }
        }
        logs
    }

    /// The log of the component's share times its density of the observed context.
    #[inline(always)]
    fn weigh<S: Simd>(&self, simd: S, Posterior { offsets, peaks, .. }: &Posterior) -> Vector<S> {
        let mut half = splat(simd, 0.0);
        for (at, row) in self.context_precision.chunks_exact(offsets.len()).enumerate() {
            let own = offsets[at].load(simd);
            half += own * (inner(simd, &row[..at], offsets) + own * row[at].load(simd) * 0.5);
        }
        Lanes(peaks[1]).load(simd) - half.min_precise(f64::MAX).abs()
    }

    /// The lower triangle of the expected products of `[1, regressors in the basis, residuals]`,
    /// summed with a weight for each row.
    #[inline(always)]
    pub fn moments<S: Simd>(
        &self,
        simd: S,
        (lacking, order, basis): (&Lacking, &[usize], &Basis),
        weights: impl Fn(usize) -> Lanes,
    ) -> Vec<Lanes> {
        let (width, len) = (self.width, self.width + basis.len());
        let (mut sums, mut terms) =
            (vec![Lanes::ZERO; (1 + len).pow(2)], vec![Lanes::ZERO; 1 + len]);
        let (mut posterior, mut spread) = (Posterior::default(), vec![Lanes::ZERO; len * len]);
        let is_alike = |&a: &usize, &b: &usize| missing(lacking.row(a)).eq(missing(lacking.row(b)));
        terms[0] = Lanes::splat(1.0);
        for alike in order.chunk_by(is_alike) {
            self.factor(simd, lacking.row(alike[0]), &mut posterior);
            let mut total = Lanes::ZERO;
            for &index in alike {
                self.infer(simd, lacking.row(index), &basis.centres, &mut posterior);
                arrange(simd, basis, &posterior.values[..len], &mut terms[1..]);
                let weight = weights(index).load(simd);
                total.add(weight);
                for (i, sums) in sums.chunks_exact_mut(1 + len).enumerate() {
                    let weighted = weight * terms[i].load(simd);
                    add_scaled(&mut sums[..=i], &terms, weighted);
                }
            }
            let Posterior { missing, factors, steps, .. } = &mut posterior;
            let modelled = &missing[..missing.partition_point(|&variable| variable < len)];
            for (i, &variable) in modelled.iter().enumerate() {
                steps.fill(Lanes::ZERO);
                steps[i] = total;
                solve(simd, factors, steps);
                for (&other, step) in modelled.iter().zip(&*steps) {
                    spread[variable * len + other].add(step.load(simd));
                }
            }
        }
        // The covariances are of the variables, and the terms are linear in those on both sides.
        let mut turned = spread.clone();
        for _ in 0..2 {
            for (i, row) in spread.chunks_exact_mut(len).enumerate() {
                let (residuals, regressors) = row.split_at_mut(width);
                for (column, residual) in residuals.iter_mut().enumerate() {
                    residual.add(-inner(simd, &self.column(column)[1..], regressors));
                }
                arrange(simd, basis, row, &mut terms[1..]);
                (0..len).for_each(|j| turned[j * len + i] = terms[1 + j]);
            }
            std::mem::swap(&mut spread, &mut turned);
        }
        for (i, row) in spread.chunks_exact(len).enumerate() {
            add_scaled(&mut sums[(1 + i) * (1 + len) + 1..][..=i], row, splat(simd, 1.0));
        }
        sums
    }

    /// A column's mean and variance and the component's log-weight, given a row that emits nothing.
    #[inline(always)]
    pub fn predict<S: Simd>(
        &self,
        simd: S,
        (row, basis): (&[f64], &Basis),
        column: usize,
    ) -> [Lanes; 3] {
        let mut posterior = Posterior::default();
        self.factor(simd, row, &mut posterior);
        self.infer(simd, row, &basis.centres, &mut posterior);
        let weight = self.weigh(simd, &posterior).into();
        let Posterior { factors, values, steps, .. } = &mut posterior;
        steps.fill(Lanes::ZERO);
        steps[column] = Lanes::splat(1.0);
        solve(simd, factors, steps);
        [self.mean_at(simd, column, &values[self.width..]).into(), steps[column], weight]
    }

    #[inline(always)]
    fn column(&self, column: usize) -> &[Lanes] {
        let len = self.coefficients.len() / self.width;
        &self.coefficients[column * len..][..len]
    }

    #[inline(always)]
    fn mean_at<S: Simd>(&self, simd: S, column: usize, regressors: &[Lanes]) -> Vector<S> {
        let coefficients = self.column(column);
        coefficients[0].load(simd) + inner(simd, &coefficients[1..], regressors)
    }

    /// The work that depends only on which of the row's values are missing.
    #[inline(always)]
    fn factor<S: Simd>(&self, simd: S, row: &[f64], posterior: &mut Posterior) {
        let Posterior { missing: gaps, unseen, context_factors, factors, peaks, .. } = posterior;
        gaps.clear();
        gaps.extend(missing(row));
        *unseen = gaps.partition_point(|&variable| variable < self.width);
        let context = (&self.context_precision[..], row.len() - self.width);
        let alone = factor_part(simd, context, (&gaps[*unseen..], self.width), context_factors);
        let jointly = factor_part(simd, (&self.precision, row.len()), (gaps, 0), factors);
        let correction = (alone - jointly + LN_TAU * *unseen as f64) * 0.5;
        peaks[0] = (self.peaks[0].load(simd) + correction).to_array();
        peaks[1] = (self.peaks[1].load(simd) - alone * 0.5).to_array();
        posterior.offsets.resize(self.mean.len(), Lanes::ZERO);
        posterior.values.resize(row.len(), Lanes::ZERO);
        posterior.whitened.resize(self.width, Lanes::ZERO);
        posterior.steps.resize(posterior.missing.len(), Lanes::ZERO);
    }

    /// Sets the posterior's values, and returns the row's log-density.
    #[inline(always)]
    fn infer<S: Simd>(
        &self,
        simd: S,
        row: &[f64],
        centres: &[f64],
        posterior: &mut Posterior,
    ) -> Vector<S> {
        let Posterior {
            missing,
            unseen,
            context_factors,
            factors,
            values,
            offsets,
            whitened,
            steps,
            ..
        } = posterior;
        let (width, len, unseen) = (self.width, row.len() - self.width, *unseen);
        let ((residuals, context), known) = (values.split_at_mut(width), &row[width..]);
        let precision =
            |variable: usize| &self.context_precision[(variable - width) * len..][..len];
        let effect = |variable: usize| self.effects.get(variable * width..(variable + 1) * width);

        // The missing context given the rest of it.
        for ((offset, &value), mean) in offsets.iter_mut().zip(known).zip(&self.mean) {
            *offset = if value.is_nan() { Lanes::ZERO } else { (-mean.load(simd) + value).into() };
        }
        for (step, &variable) in steps.iter_mut().zip(&*missing).skip(unseen) {
            *step = inner(simd, precision(variable), offsets).into();
        }
        solve(simd, context_factors, &mut steps[unseen..]);
        for ((regressor, value), centre) in context.iter_mut().zip(known).zip(centres) {
            *regressor = Lanes::splat(value - centre);
        }
        for (step, &variable) in steps.iter().zip(&*missing).skip(unseen) {
            offsets[variable - width] = (-step.load(simd)).into();
            if let Some(&centre) = centres.get(variable - width) {
                let mean = self.mean[variable - width].load(simd) - centre;
                context[variable - width] = (mean - step.load(simd)).into();
            }
        }

        // How far the emitted values move all that is missing from there.
        whitened.fill(Lanes::ZERO);
        for (column, residual) in residuals.iter_mut().enumerate() {
            *residual = Lanes::ZERO;
            if !row[column].is_nan() {
                *residual = (-self.mean_at(simd, column, context) + row[column]).into();
                add_scaled(whitened, effect(column).unwrap_or_default(), residual.load(simd));
            }
        }
        for (step, &variable) in steps.iter_mut().zip(&*missing) {
            *step = (-inner(simd, effect(variable).unwrap_or_default(), whitened)).into();
        }
        solve(simd, factors, steps);
        let mut distance = splat(simd, 0.0);
        for (at, (step, &variable)) in steps.iter().zip(&*missing).enumerate() {
            let step = step.load(simd);
            add_scaled(whitened, effect(variable).unwrap_or_default(), step);
            if at < unseen {
                residuals[variable].add(step);
                continue;
            }
            let (precision, mut pull) = (precision(variable), splat(simd, 0.0));
            for (other, &variable) in steps.iter().zip(&*missing).skip(unseen) {
                pull = precision[variable - width].load(simd).mul_add(other.load(simd), pull);
            }
            distance = pull.mul_add(step, distance);
            if variable - width < centres.len() {
                context[variable - width].add(step);
                for (column, residual) in residuals.iter_mut().enumerate() {
                    residual.add(-self.column(column)[1 + variable - width].load(simd) * step);
                }
            }
        }
        // A distance that overflowed to NaN is as far as one can be.
        let distance = (distance + inner(simd, whitened, whitened)).min_precise(f64::INFINITY);
        distance.abs().mul_add(-0.5, Lanes(posterior.peaks[0]).load(simd))
    }
}

/// Factors the rows and columns `kept`, which are counted from `first`, of a square matrix.
/// Returns the log of their determinant.
#[inline(always)]
fn factor_part<S: Simd>(
    simd: S,
    (matrix, size): (&[Lanes], usize),
    (kept, first): (&[usize], usize),
    factors: &mut Vec<Lanes>,
) -> Vector<S> {
    factors.resize(kept.len().pow(2), Lanes::ZERO);
    for (i, row) in kept.iter().enumerate() {
        for (j, column) in kept[..=i].iter().enumerate() {
            factors[i * kept.len() + j] = matrix[(row - first) * size + column - first];
        }
    }
    ln_parts(factorise(simd, factors, kept.len()))
}

/// Turns `[residuals, centred regressors]` into `[regressors in the basis, residuals]`.
#[inline(always)]
fn arrange<S: Simd>(simd: S, basis: &Basis, values: &[Lanes], terms: &mut [Lanes]) {
    let (residuals, regressors) = values.split_at(values.len() - basis.len());
    terms[..basis.len()].copy_from_slice(regressors);
    terms[basis.len()..].copy_from_slice(residuals);
    basis.transform(simd, terms, 1);
}

/// The sum of products, as far as the shorter goes.
#[inline(always)]
fn inner<S: Simd>(simd: S, a: &[Lanes], b: &[Lanes]) -> Vector<S> {
    let mut sum = splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        sum = a.load(simd).mul_add(b.load(simd), sum);
    }
    sum
}

#[inline(always)]
fn add_scaled<S: Simd>(sums: &mut [Lanes], values: &[Lanes], scale: Vector<S>) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = value.load(scale.simd).mul_add(scale, sum.load(scale.simd)).into();
    }
}
