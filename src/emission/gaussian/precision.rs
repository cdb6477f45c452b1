//! The means and precisions of eight states, and what they say of a row's missing columns.
//!
//! With precision `P`, the missing residuals have covariance `P_mm⁻¹` and mean `-P_mm⁻¹ P_mo e_o`.
//! The density of what is observed is the full density at that mean, over the conditional density's
//! peak. So a pattern of gaps factors only the small `P_mm`.

use super::ldl::{factorise, invert, solve_several};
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
}

/// The columns that a pattern misses, and the factors of `P_mm`.
#[derive(Clone, Copy)]
pub(super) struct Gap<'a> {
    pub missing: &'a [usize],
    pub factors: &'a [Lanes],
}

impl TransposedStates {
    pub fn new(coefficients: &[&[f64]], precisions: &[&[f64]]) -> Self {
        let width = precisions[0].len().isqrt();
        Self { width, coefficients: in_lanes(coefficients), precision: in_lanes(precisions) }
    }

    #[inline(always)]
    fn row(&self, column: usize) -> &[Lanes] {
        &self.precision[column * self.width..][..self.width]
    }

    /// Factors `P_mm`, and returns its determinant as a mantissa and a power of two.
    #[inline(always)]
    pub fn factor<S: Simd>(
        &self,
        simd: S,
        missing: &[usize],
        factors: &mut [Lanes],
    ) -> (Vector<S>, Vector<S>) {
        let size = missing.len();
        for i in 0..size {
            let (precision, factors) = (self.row(missing[i]), &mut factors[i * size..][..size]);
            for j in 0..i + 1 {
                factors[j] = precision[missing[j]];
            }
        }
        factorise(simd, factors, size)
    }

    /// Writes `P_mm⁻¹ P_mo e_o` for `N` vectors. Their lanes are rows under the state in one `lane`,
    /// or else the states of one row. The operations are the same, so a row gets the same bits
    /// either way.
    ///
    /// `residuals` must be `#[inline(always)]`. For a missing column it gives zeros or nothing.
    #[inline(always)]
    pub fn pull<S: Simd, const N: usize>(
        &self,
        simd: S,
        (Gap { missing, factors }, lane): (Gap, Option<usize>),
        pulls: &mut [[Lanes; N]],
        residuals: impl Fn(usize) -> Option<[Vector<S>; N]>,
    ) {
        let (size, height) = (missing.len(), missing.len().min(BAND));
        let pulls = &mut pulls[..size];
        for band in 0..size.div_ceil(BAND) {
            // The last band overlaps the one before it rather than being short.
            let top = (band * BAND).min(size - height);
            let (mut rows, mut sums) = ([self.row(0); BAND], [[splat(simd, 0.0); N]; BAND]);
            for i in 0..BAND {
                rows[i] = self.row(missing[top + i.min(height - 1)]);
            }
            for column in 0..self.width {
                let Some(residuals) = residuals(column) else { continue };
                for i in 0..BAND {
                    let entry = match lane {
                        Some(lane) => splat(simd, rows[i][column].0[lane % LANES]),
                        None => rows[i][column].load(simd),
                    };
                    for at in 0..N {
                        sums[i][at] = entry.mul_add(residuals[at], sums[i][at]);
                    }
                }
            }
            for i in (0..BAND).filter(|&i| i < height) {
                for at in 0..N {
                    pulls[top + i][at] = sums[i][at].into();
                }
            }
        }
        solve_several(simd, factors, pulls);
    }
}

impl Gap<'_> {
    /// Adds `weight` times `P_mm⁻¹` to the lower triangle of a matrix of all the columns. `work`
    /// has room for that inverse.
    #[inline(always)]
    pub fn add_covariance<S: Simd>(
        self,
        weight: Vector<S>,
        work: &mut [Lanes],
        (matrix, width): (&mut [Lanes], usize),
    ) {
        let size = self.missing.len();
        invert(self.factors, size, weight, work);
        for i in 0..size {
            let (sums, own) =
                (&mut matrix[self.missing[i] * width..][..width], &work[i * size..][..size]);
            for j in 0..i + 1 {
                sums[self.missing[j]].add(own[j].load(weight.simd));
            }
        }
    }
}

/// Minus the log of the conditional density's peak, from the determinant of `P_mm`. It turns a
/// filled row's log-density into that of its observed columns.
#[inline(always)]
pub(super) fn correction<S: Simd>(determinant: (Vector<S>, Vector<S>), size: usize) -> Lanes {
    ln_parts(determinant).mul_add(-0.5, 0.5 * LN_TAU * size as f64).into()
}

/// The values of up to eight states, one to a lane.
pub(super) fn in_lanes(states: &[&[f64]]) -> Vec<Lanes> {
    let entry = |at| Lanes(per_lane(|lane| states[lane.min(states.len() - 1)][at]));
    (0..states[0].len()).map(entry).collect()
}
