//! Eight states of a correlated Gaussian, and what they say of a row's missing columns.
//!
//! With precision `P`, the missing residuals have covariance `P_mm⁻¹` and mean `-P_mm⁻¹ P_mo e_o`.
//! The density of what is observed is the full density at that mean, over the conditional density's
//! peak. So a pattern of gaps factors only the small `P_mm`.
//!
//! If most columns are missing, it factors `C_oo` of the covariance `C` instead. The same two are
//! then `C_mm - C_mo C_oo⁻¹ C_om` and `C_mo C_oo⁻¹ e_o`.

use super::ldl::{factorise, invert, solve, solve_several};
use crate::numeric::linalg::Cholesky;
use crate::numeric::special::LN_TAU;
use crate::simd::elementary::ln_parts;
use crate::simd::lanes::*;

/// The missing columns whose sums stay in registers together.
const BAND: usize = 4;

/// Up to eight states. The last is repeated to fill the lanes.
pub(super) struct TransposedStates {
    pub width: usize,
    /// The columns' means at the centres, then their slopes in each regressor.
    pub coefficients: Vec<Lanes>,
    precision: Vec<Lanes>,
    covariance: Vec<Lanes>,
    /// Of the covariance.
    log_determinant: Lanes,
}

/// The lengths of a pattern's working memory.
pub(super) struct Needs {
    /// The missing columns, and then the observed ones if those are to be factored.
    pub listed: usize,
    pub factors: usize,
    /// For [`TransposedStates::add_covariance`].
    pub work: usize,
}

/// A pattern of gaps, factored.
#[derive(Clone, Copy)]
pub(super) struct Gap<'a> {
    pub missing: &'a [usize],
    /// Empty unless the `factors` are those of `C_oo`.
    pub observed: &'a [usize],
    pub factors: &'a [Lanes],
}

impl TransposedStates {
    /// Each of the `matrices` is a state's covariance, with its factor and its inverse.
    pub fn new(coefficients: &[&[f64]], matrices: &[(&[f64], &Cholesky, &[f64])]) -> Self {
        let (covariances, precisions): (Vec<_>, Vec<_>) =
            matrices.iter().map(|own| (own.0, own.2)).unzip();
        let logs: Vec<f64> = matrices.iter().map(|own| own.1.log_determinant()).collect();
        Self {
            width: precisions[0].len().isqrt(),
            coefficients: in_lanes(coefficients),
            precision: in_lanes(&precisions),
            covariance: in_lanes(&covariances),
            log_determinant: Lanes(per_lane(|lane| logs[lane.min(logs.len() - 1)])),
        }
    }

    /// What a pattern needs if it misses so many columns.
    #[inline(always)]
    pub fn needs(&self, missing: usize) -> Needs {
        let observed = self.width - missing;
        let (listed, factored) = match missing > BAND.max(observed) {
            true => (self.width, observed),
            false => (missing, missing),
        };
        Needs { listed, factors: factored * factored, work: (missing + 1) * factored }
    }

    #[inline(always)]
    fn row<'a>(&self, matrix: &'a [Lanes], column: usize) -> &'a [Lanes] {
        &matrix[column * self.width..][..self.width]
    }

    /// Factors a pattern whose first `size` listed columns are missing. Also returns what turns a
    /// filled row's log-density into that of its observed columns.
    #[inline(always)]
    pub fn factor<'a, S: Simd>(
        &self,
        simd: S,
        (columns, size): (&'a [usize], usize),
        room: &'a mut [Lanes],
    ) -> (Gap<'a>, Lanes) {
        let (missing, observed) = columns.split_at(size);
        let (matrix, kept, offset) = match observed {
            [] => (&self.precision, missing, &Lanes::ZERO),
            _ => (&self.covariance, observed, &self.log_determinant),
        };
        let factors = &mut room[..kept.len().pow(2)];
        for i in 0..kept.len() {
            let (entries, factors) =
                (self.row(matrix, kept[i]), &mut factors[i * kept.len()..][..kept.len()]);
            for j in 0..i + 1 {
                factors[j] = entries[kept[j]];
            }
        }
        // Either way this is the log-determinant of `P_mm`.
        let log = ln_parts(factorise(simd, factors, kept.len())) - offset.load(simd);
        (Gap { missing, observed, factors }, log.mul_add(-0.5, 0.5 * LN_TAU * size as f64).into())
    }

    /// Writes minus the mean of each missing residual for `N` vectors, and uses the `room` of the
    /// other listed columns. The lanes are rows under the state in one `lane`, or else the states
    /// of one row. The operations are the same, so a row gets the same bits either way.
    ///
    /// `residuals` must be `#[inline(always)]`. For a missing column it gives zeros or nothing.
    #[inline(always)]
    pub fn pull<S: Simd, const N: usize>(
        &self,
        simd: S,
        (Gap { missing, observed, factors }, lane): (Gap, Option<usize>),
        room: &mut [[Lanes; N]],
        residuals: impl Fn(usize) -> Option<[Vector<S>; N]>,
    ) {
        let (pulls, steps) = room[..missing.len() + observed.len()].split_at_mut(missing.len());
        if observed.is_empty() {
            self.multiply(simd, (missing, lane), pulls, residuals);
            return solve_several(simd, factors, pulls);
        }
        for (step, &column) in steps.iter_mut().zip(observed) {
            *step = stored(residuals(column).unwrap_or([splat(simd, 0.0); N]));
        }
        solve_several(simd, factors, steps);
        for (pull, &column) in pulls.iter_mut().zip(missing) {
            let (covariance, mut sums) =
                (self.row(&self.covariance, column), [splat(simd, 0.0); N]);
            for (step, &other) in steps.iter().zip(observed) {
                let entry = -of_lane(simd, &covariance[other], lane);
                for at in 0..N {
                    sums[at] = entry.mul_add(step[at].load(simd), sums[at]);
                }
            }
            *pull = stored(sums);
        }
    }

    /// Writes `P_mo e_o`.
    #[inline(always)]
    fn multiply<S: Simd, const N: usize>(
        &self,
        simd: S,
        (missing, lane): (&[usize], Option<usize>),
        out: &mut [[Lanes; N]],
        residuals: impl Fn(usize) -> Option<[Vector<S>; N]>,
    ) {
        let (size, height) = (missing.len(), missing.len().min(BAND));
        for band in 0..size.div_ceil(BAND) {
            // The last band overlaps the one before it rather than being short.
            let top = (band * BAND).min(size - height);
            let (mut rows, mut sums) =
                ([self.row(&self.precision, 0); BAND], [[splat(simd, 0.0); N]; BAND]);
            for i in 0..BAND {
                rows[i] = self.row(&self.precision, missing[top + i.min(height - 1)]);
            }
            for column in 0..self.width {
                let Some(residuals) = residuals(column) else { continue };
                for i in 0..BAND {
                    let entry = of_lane(simd, &rows[i][column], lane);
                    for at in 0..N {
                        sums[i][at] = entry.mul_add(residuals[at], sums[i][at]);
                    }
                }
            }
            for i in (0..BAND).filter(|&i| i < height) {
                out[top + i] = stored(sums[i]);
            }
        }
    }

    /// Adds `weight` times the covariance of the missing columns to the lower triangle of a matrix
    /// of all the columns.
    #[inline(always)]
    pub fn add_covariance<S: Simd>(
        &self,
        (Gap { missing, observed, factors }, weight): (Gap, Vector<S>),
        room: &mut [Lanes],
        matrix: &mut [Lanes],
    ) {
        let (simd, size) = (weight.simd, missing.len());
        if observed.is_empty() {
            invert(factors, size, weight, room);
            for i in 0..size {
                let (sums, own) = (
                    &mut matrix[missing[i] * self.width..][..self.width],
                    &room[i * size..][..size],
                );
                for j in 0..i + 1 {
                    sums[missing[j]].add(own[j].load(simd));
                }
            }
            return;
        }
        let (known, slopes) = room.split_at_mut(size * observed.len());
        let slopes = &mut slopes[..observed.len()];
        for i in 0..size {
            let covariance = self.row(&self.covariance, missing[i]);
            for (at, &other) in observed.iter().enumerate() {
                (known[i * observed.len() + at], slopes[at]) =
                    (covariance[other], covariance[other]);
            }
            solve(simd, factors, slopes);
            let sums = &mut matrix[missing[i] * self.width..][..self.width];
            for j in 0..i + 1 {
                let mut left = covariance[missing[j]].load(simd);
                for (slope, entry) in slopes.iter().zip(&known[j * slopes.len()..][..slopes.len()])
                {
                    left = (-slope.load(simd)).mul_add(entry.load(simd), left);
                }
                sums[missing[j]].add(weight * left);
            }
        }
    }
}

/// The entry of the state in one `lane`, or else those of all the states.
#[inline(always)]
fn of_lane<S: Simd>(simd: S, entries: &Lanes, lane: Option<usize>) -> Vector<S> {
    match lane {
        Some(lane) => splat(simd, entries.0[lane % LANES]),
        None => entries.load(simd),
    }
}

#[inline(always)]
fn stored<S: Simd, const N: usize>(vectors: [Vector<S>; N]) -> [Lanes; N] {
    let mut stored = [Lanes::ZERO; N];
    for at in 0..N {
        stored[at] = vectors[at].into();
    }
    stored
}

/// The values of up to eight states, one to a lane.
pub(super) fn in_lanes(states: &[&[f64]]) -> Vec<Lanes> {
    let entry = |at| Lanes(per_lane(|lane| states[lane.min(states.len() - 1)][at]));
    (0..states[0].len()).map(entry).collect()
}
