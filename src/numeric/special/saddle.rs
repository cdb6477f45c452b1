//! The parts of the saddle-point form of a log-probability (Loader, 2000).
//!
//! The terms of `x ln m - m - ln x!` grow like `x ln x` and cancel, so at a count of 1e15 no digit
//! is left. It is also `-deviance(x, m) - stirling_rest(x)`, whose terms are no larger than it is.

use super::{LN_TAU, STIRLING_FROM, STIRLING_SERIES, ln_gamma, ln_gamma_lanes};
use crate::simd::elementary::{ln, polynomial};
use crate::simd::lanes::*;

/// Below this count the plain form, which is far cheaper, is right to about 1e-10.
pub(crate) const LARGE_COUNT: f64 = 65_536.0;

/// `(atanh(v) / v - 1) / v²` in powers of `v²`, accurate to rounding within [`NEAR`] of zero.
const ATANH_SERIES: [f64; 7] =
    [1.0 / 15.0, 1.0 / 13.0, 1.0 / 11.0, 1.0 / 9.0, 1.0 / 7.0, 1.0 / 5.0, 1.0 / 3.0];
const NEAR: f64 = 0.1;

fn horner(x: f64, terms: [f64; 7]) -> f64 {
    terms.iter().fold(0.0, |sum, term| sum * x + term)
}

/// `x ln(x / mean) - excess` for a positive `x`. The caller gives `excess`, which is `x - mean`,
/// as it can often work that out without the rounding in `mean`.
pub(crate) fn deviance(x: f64, mean: f64, excess: f64) -> f64 {
    let v = excess / (x + mean);
    if v.abs() < NEAR {
        v * (excess + 2.0 * x * v * v * horner(v * v, ATANH_SERIES))
    } else {
        x * (x.ln() - mean.ln()) - excess
    }
}

/// [`deviance`], for an `x` of zero too.
#[inline(always)]
pub(crate) fn deviance_lanes<S: Simd>(
    x: Vector<S>,
    mean: Vector<S>,
    excess: Vector<S>,
) -> Vector<S> {
    let v = excess / (x + mean);
    let (square, is_near) = (v * v, v.abs().simd_lt(NEAR));
    let near = v * ((x + x) * square).mul_add(polynomial(square, ATANH_SERIES), excess);
    if is_near.all_true() {
        return near;
    }
    is_near.select(near, masked(x.simd_gt(0.0), x * (ln(x) - ln(mean))) - excess)
}

/// `ln x! - (x ln x - x)` for a positive `x`.
pub(crate) fn stirling_rest(x: f64) -> f64 {
    if x < STIRLING_FROM {
        ln_gamma(x + 1.0) - x * x.ln() + x
    } else {
        (LN_TAU + x.ln()) / 2.0 + horner((x * x).recip(), STIRLING_SERIES) / x
    }
}

/// [`stirling_rest`], for an `x` of zero too.
#[inline(always)]
pub(crate) fn stirling_rest_lanes<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (log, inverse, is_small) = (ln(x), x.recip(), x.simd_lt(STIRLING_FROM));
    let series = polynomial(inverse * inverse, STIRLING_SERIES);
    let large = series.mul_add(inverse, (log + LN_TAU) * 0.5);
    if !is_small.any_true() {
        return large;
    }
    is_small.select(masked(x.simd_gt(0.0), ln_gamma_lanes(x + 1.0) - x * log + x), large)
}

/// The `plain` form of a term for small counts, and its saddle-point form for large ones. The
/// closure must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn by_size<S: Simd>(
    count: Vector<S>,
    plain: Vector<S>,
    saddle: impl FnOnce() -> Vector<S>,
) -> Vector<S> {
    let is_large = count.simd_ge(LARGE_COUNT);
    if is_large.any_true() {
        is_large.select(out_of_line(count.simd, saddle), plain)
    } else {
        plain
    }
}

/// Keeps rare work out of its caller's loop, where it would take registers from the usual work.
#[cold]
#[inline(never)]
pub(crate) fn out_of_line<S: Simd>(simd: S, work: impl FnOnce() -> Vector<S>) -> Vector<S> {
    simd.vectorize(work)
}
