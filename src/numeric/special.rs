//! Special functions: vector ones for densities and residuals, scalar ones for the rest.

mod normal;
mod saddle;
mod tails;

use std::f64::consts::TAU;
use std::sync::LazyLock;

pub(crate) use libm::lgamma as ln_gamma;
pub(crate) use normal::*;
pub(crate) use saddle::*;
pub(crate) use statrs::function::gamma::digamma;
pub(crate) use tails::*;

use crate::simd::elementary::{ln, polynomial};
use crate::simd::lanes::*;

/// `ln(2π)`.
pub(crate) const LN_TAU: f64 = 1.837_877_066_409_345_6;

/// Stirling's series is accurate to rounding from here up.
const STIRLING_FROM: f64 = 10.0;

/// Its coefficients in powers of `1 / x²`, highest first.
const STIRLING_SERIES: [f64; 7] = [
    1.0 / 156.0,
    -691.0 / 360_360.0,
    1.0 / 1188.0,
    -1.0 / 1680.0,
    1.0 / 1260.0,
    -1.0 / 360.0,
    1.0 / 12.0,
];

/// How far to raise `x` before a series applies: [`STIRLING_FROM`] or nothing.
#[inline(always)]
fn lift<S: Simd>(x: Vector<S>) -> (Mask<S>, Vector<S>) {
    let small = x.simd_lt(STIRLING_FROM);
    (small, x + masked(small, splat(x.simd, STIRLING_FROM)))
}

/// `x (x + 1) ... (x + 9)` and its first two derivatives.
#[inline(always)]
fn rising_product<S: Simd>(x: Vector<S>) -> [Vector<S>; 3] {
    let (mut value, mut first, mut second) = (x, splat(x.simd, 1.0), splat(x.simd, 0.0));
    for step in 1..STIRLING_FROM as usize {
        let factor = x + step as f64;
        second = second.mul_add(factor, first + first);
        first = first.mul_add(factor, value);
        value *= factor;
    }
    [value, first, second]
}

/// `ln Γ(x)` for positive `x`.
#[inline(always)]
pub(crate) fn ln_gamma_lanes<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (small, z) = lift(x);
    let inverse = z.recip();
    let series = polynomial(inverse * inverse, STIRLING_SERIES).mul_add(inverse, LN_TAU / 2.0);
    (z - 0.5).mul_add(ln(z), series - z) - masked(small, ln(rising_product(x)[0]))
}

/// `ln n!` for whole numbers, or anything for NaN. Small counts are looked up.
#[inline(always)]
pub(crate) fn ln_factorial<S: Simd>(n: Vector<S>) -> Vector<S> {
    const TABLED: usize = 256;
    static TABLE: LazyLock<[f64; TABLED]> =
        LazyLock::new(|| std::array::from_fn(|n| ln_gamma(n as f64 + 1.0)));
    let (table, places) = (&*TABLE, indices(n, 0));
    let small = Vector::load_array(n.simd, per_lane(|lane| table[places[lane] % TABLED]));
    let is_large = n.simd_ge(TABLED as f64);
    if is_large.any_true() { is_large.select(ln_gamma_lanes(n + 1.0), small) } else { small }
}

/// The first and second derivatives of `ln Γ` at a positive `x`.
#[inline(always)]
pub(crate) fn polygamma_lanes<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    const FIRST: [f64; 6] =
        [691.0 / 32_760.0, -1.0 / 132.0, 1.0 / 240.0, -1.0 / 252.0, 1.0 / 120.0, -1.0 / 12.0];
    const SECOND: [f64; 6] =
        [-691.0 / 2730.0, 5.0 / 66.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 1.0 / 6.0];
    let (small, z) = lift(x);
    let inverse = z.recip();
    let square = inverse * inverse;
    let [value, slope, curvature] = rising_product(x);
    let per_value = value.recip();
    let (slope, curvature) = (slope * per_value, curvature * per_value);
    let first = polynomial(square, FIRST).mul_add(square, inverse.mul_add(-0.5, ln(z)));
    let second = polynomial(square, SECOND).mul_add(inverse, 0.5).mul_add(square, inverse);
    (first - masked(small, slope), second + masked(small, slope * slope - curvature))
}

/// The second derivative of `ln Γ`.
pub(crate) fn trigamma(x: f64) -> f64 {
    dispatch!(Level::baseline(), |simd| polygamma_lanes(splat(simd, x)).1[0])
}

/// The terms of the power series of `Iₙ(x) / (x / 2)ⁿ` in `x²`, or of the `asymptotic` series of
/// `Iₙ(x) √(2πx) / eˣ` in `1 / x`, highest power first.
const fn bessel_terms<const N: usize>(order: f64, asymptotic: bool) -> [f64; N] {
    let (mut terms, mut at) = ([1.0; N], 1);
    while at < N {
        let (k, odd) = (at as f64, (2 * at - 1) as f64);
        let ratio = match asymptotic {
            true => (odd * odd - 4.0 * order * order) / (8.0 * k),
            false => 1.0 / (4.0 * k * (k + order)),
        };
        terms[N - 1 - at] = terms[N - at] * ratio;
        at += 1;
    }
    terms
}

/// `ln I₀(x) - x` and `I₁(x) / I₀(x)`, for the modified Bessel functions of the first kind.
#[inline(always)]
pub(crate) fn bessel_lanes<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    const ASYMPTOTIC_FROM: f64 = 25.0;
    let (small, square, inverse) = (x.simd_lt(ASYMPTOTIC_FROM), x * x, x.recip());
    let even = small.select(
        polynomial(square, const { bessel_terms::<42>(0.0, false) }),
        polynomial(inverse, const { bessel_terms::<22>(0.0, true) }),
    );
    let odd = small.select(
        polynomial(square, const { bessel_terms::<42>(1.0, false) }) * x * 0.5,
        polynomial(inverse, const { bessel_terms::<22>(1.0, true) }),
    );
    (ln(even) - small.select(x, ln(x * TAU) * 0.5), odd / even)
}

/// [`bessel_lanes`] of one number.
pub(crate) fn bessel(x: f64) -> (f64, f64) {
    dispatch!(Level::baseline(), |simd| {
        let (log, ratio) = bessel_lanes(splat(simd, x));
        (log[0], ratio[0])
    })
}
