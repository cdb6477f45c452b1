//! The distribution of a correlated Gaussian's missing columns given the rest, with eight states
//! in the lanes.
//!
//! With precision `P`, the missing residuals have covariance `P_mm⁻¹` and mean `-P_mm⁻¹ P_mo e_o`.
//! The density of what is observed is the full density at that mean, over the conditional density's
//! peak. So a pattern of gaps factors only the small `P_mm`.

use super::gaps::Pattern;
use super::stretch::Stretch;
use crate::numeric::special::LN_TAU;
use crate::simd::elementary::{ln_parts, split_normal};
use crate::simd::lanes::*;

/// Up to eight states. The last is repeated to fill the lanes.
pub(super) struct TransposedStates {
    /// The columns' means at the centres, then their slopes in each regressor.
    coefficients: Vec<Lanes>,
    precision: Vec<Lanes>,
}

impl TransposedStates {
    pub fn new(coefficients: &[&[f64]], precisions: &[&[f64]]) -> Self {
        Self { coefficients: in_lanes(coefficients), precision: in_lanes(precisions) }
    }
}

/// The values of up to eight states, one to a lane.
pub(super) fn in_lanes(states: &[&[f64]]) -> Vec<Lanes> {
    let entry = |at| Lanes(per_lane(|lane| states[lane.min(states.len() - 1)][at]));
    (0..states[0].len()).map(entry).collect()
}

/// What the gaps of one stretch hold under one set of states.
#[derive(Default)]
pub(super) struct Conditional {
    /// For each of the gaps' places: its mean, or with regressors its mean residual.
    means: Vec<Lanes>,
    /// For each of the gaps' rows: what turns its full log-density into the marginal one.
    corrections: Vec<Lanes>,
    /// The lower triangle of the weighted sum of the rows' covariances.
    pub uncertainty: Vec<Lanes>,
    work: Buffer,
}

impl Conditional {
    /// `weights` holds each state's weight on each row, if the uncertainty is wanted in place of
    /// the corrections.
    pub fn update(
        &mut self,
        level: Level,
        states: &TransposedStates,
        stretch: &Stretch,
        weights: Option<[&[f64]; LANES]>,
    ) {
        let (width, gaps) = (stretch.width(), &stretch.gaps);
        self.means.clear();
        self.means.reserve(gaps.places.len());
        self.corrections.clear();
        self.corrections.reserve(gaps.rows.len());
        self.uncertainty.clear();
        self.uncertainty.resize(if weights.is_some() { width * width } else { 0 }, Lanes::ZERO);
        let known = (states, stretch, weights.as_ref());
        for pattern in gaps.patterns(width) {
            with_constant!(SIZE = pattern.missing.len(), [1, 2, 3, 4; 0], {
                dispatch!(level, |simd| self.add::<_, SIZE>(simd, known, &pattern))
            });
        }
    }

    /// `SIZE` is the number of missing columns if it is small enough to unroll, and otherwise zero.
    #[inline(always)]
    fn add<S: Simd, const SIZE: usize>(
        &mut self,
        simd: S,
        (states, stretch, weights): (&TransposedStates, &Stretch, Option<&[&[f64]; LANES]>),
        pattern: &Pattern,
    ) {
        let (width, size) = (stretch.width(), if SIZE > 0 { SIZE } else { pattern.missing.len() });
        let (mut matrix, mut vector) = ([[Lanes::ZERO; SIZE]; SIZE], [Lanes::ZERO; SIZE]);
        let (factors, pulls) = match SIZE {
            0 => self.work.sized(size * (size + 1)).split_at_mut(size * size),
            _ => (matrix.as_flattened_mut(), &mut vector[..]),
        };
        let unrolled: [usize; SIZE] = std::array::from_fn(|at| pattern.missing[at]);
        let missing = if SIZE > 0 { &unrolled } else { pattern.missing };
        for i in 0..size {
            let precision = &states.precision[missing[i] * width..][..width];
            (0..=i).for_each(|j| factors[i * size + j] = precision[missing[j]]);
        }
        let determinant = factorise(simd, factors, size);
        let ((values, stride), (means, slopes)) =
            (stretch.values(), states.coefficients.split_at(width));
        let (values, stride): (&[f64], _) = (bytemuck::cast_slice(values), stride * LANES);
        let (regressors, len) = (stretch.regressors(), stretch.chunks.len() * LANES);
        let precision = &states.precision[..];
        for &row in pattern.rows {
            pulls.fill(Lanes::ZERO);
            for &column in pattern.observed {
                let mut residual =
                    splat(simd, values[column * stride + row as usize]) - means[column].load(simd);
                let (mut regressor, mut slope) = (row as usize, column);
                while regressor < regressors.len() {
                    residual = slopes[slope].load(simd).mul_add(-regressors[regressor], residual);
                    (regressor, slope) = (regressor + len, slope + width);
                }
                for i in 0..size {
                    pulls[i] = precision[missing[i] * width + column]
                        .load(simd)
                        .mul_add(residual, pulls[i].load(simd))
                        .into();
                }
            }
            solve(simd, factors, pulls);
            for (pull, &column) in pulls.iter().zip(missing) {
                let centre = if regressors.is_empty() { &means[column] } else { &Lanes::ZERO };
                self.means.push((centre.load(simd) - pull.load(simd)).into());
            }
        }
        let Some(weights) = weights else {
            let correction = ln_parts(determinant).mul_add(-0.5, 0.5 * LN_TAU * size as f64);
            return pattern.rows.iter().for_each(|_| self.corrections.push(correction.into()));
        };
        let mut total = splat(simd, 0.0);
        for &row in pattern.rows {
            total += Lanes(per_lane(|lane| weights[lane][row as usize])).load(simd);
        }
        for i in 0..size {
            pulls.fill(Lanes::ZERO);
            pulls[i] = total.into();
            solve(simd, factors, pulls);
            let sums = &mut self.uncertainty[missing[i] * width..][..width];
            for j in 0..=i {
                sums[missing[j]].add(pulls[j].load(simd));
            }
        }
    }

    /// Writes one state's means into a panel of the stretch.
    pub fn fill(&self, state: usize, stretch: &Stretch, panel: &mut [Lanes]) {
        let panel: &mut [f64] = bytemuck::cast_slice_mut(panel);
        for (&place, mean) in stretch.gaps.places.iter().zip(&self.means) {
            panel[place] = mean.0[state % LANES];
        }
    }

    /// Makes one state's log-densities those of the observed columns.
    pub fn correct(&self, state: usize, stretch: &Stretch, logs: &mut [Lanes]) {
        let logs: &mut [f64] = bytemuck::cast_slice_mut(logs);
        for (&row, correction) in stretch.gaps.rows.iter().zip(&self.corrections) {
            logs[row as usize] += correction.0[state % LANES];
        }
    }
}

/// Factors the lower triangle of a positive definite matrix as `L D Lᵀ`, leaving `Lᵀ` above the
/// diagonal and `1 / D` on it. Returns the determinant as a mantissa and a power of two.
#[inline(always)]
pub(super) fn factorise<S: Simd>(
    simd: S,
    matrix: &mut [Lanes],
    size: usize,
) -> (Vector<S>, Vector<S>) {
    let (mut mantissa, mut exponent) = (splat(simd, 1.0), splat(simd, 0.0));
    for at in 0..size {
        let pivot = matrix[at * size + at].load(simd).max(f64::MIN_POSITIVE);
        let (product, scale) = (split_normal(mantissa * pivot), pivot.recip());
        (mantissa, exponent) = (product.0, exponent + product.1);
        matrix[at * size + at] = scale.into();
        for i in at + 1..size {
            let factor = matrix[i * size + at].load(simd) * scale;
            matrix[at * size + i] = factor.into();
            for j in at + 1..=i {
                let (above, entry) = (matrix[j * size + at].load(simd), &mut matrix[i * size + j]);
                *entry = (-factor).mul_add(above, entry.load(simd)).into();
            }
        }
    }
    (mantissa, exponent)
}

/// Solves by substitution. A product with the inverse would square the effect of a bad condition.
#[inline(always)]
pub(super) fn solve<S: Simd>(simd: S, factors: &[Lanes], vector: &mut [Lanes]) {
    let size = vector.len();
    for i in 1..size {
        let mut value = vector[i].load(simd);
        for j in 0..i {
            value = (-factors[j * size + i].load(simd)).mul_add(vector[j].load(simd), value);
        }
        vector[i] = value.into();
    }
    for i in (0..size).rev() {
        let mut value = vector[i].load(simd) * factors[i * size + i].load(simd);
        for j in i + 1..size {
            value = (-factors[i * size + j].load(simd)).mul_add(vector[j].load(simd), value);
        }
        vector[i] = value.into();
    }
}
