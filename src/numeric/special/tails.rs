//! Distribution functions, as both tails.

use std::f64::consts::{SQRT_2, TAU};

use statrs::function::gamma;

use super::{deviance, ln_gamma, stirling_rest};

/// The probability at or below a value, and above it. Each is accurate when it is small.
pub(crate) type Tails = (f64, f64);

/// From this shape up [`nearly_normal_tails`] is right to about 1e-10, and the series and
/// continued fractions take ever more terms.
const NEARLY_NORMAL: f64 = 50_000.0;

pub(crate) fn normal_tails(z: f64) -> Tails {
    let outer = libm::erfc(z.abs() / SQRT_2) / 2.0;
    if z < 0.0 { (outer, 1.0 - outer) } else { (1.0 - outer, outer) }
}

/// The saddle-point expansion of Lugannani and Rice (1980), at a value `z` standard deviations from
/// the mean. Its error falls as the shape to the power 1.5, and stays relative far into the tails.
fn nearly_normal_tails(z: f64, deviance: f64, skewness: f64) -> Tails {
    let root = (2.0 * deviance).sqrt().copysign(z);
    // The difference is all rounding near the mean, where its limit serves.
    let gap = if z.abs() < 1e-5 { skewness / 6.0 } else { root.recip() - z.recip() };
    let ((below, above), shift) = (normal_tails(root), gap * (-deviance).exp() / TAU.sqrt());
    ((below + shift).max(0.0), (above - shift).max(0.0))
}

/// The tails of a gamma variable with unit scale.
pub(crate) fn gamma_tails(shape: f64, x: f64) -> Tails {
    // The library rounds the lower tail of a tiny `x` to zero, where one term of its series is
    // exact.
    if x < 1e-14 {
        let below = (shape * x.max(0.0).ln() - ln_gamma(shape + 1.0)).exp();
        return (below, 1.0 - below);
    }
    if shape >= NEARLY_NORMAL && x.is_finite() {
        let sd = shape.sqrt();
        return nearly_normal_tails((x - shape) / sd, deviance(shape, x, shape - x), 2.0 / sd);
    }
    let below = gamma::checked_gamma_lr(shape, x).unwrap_or(1.0);
    (
        below,
        if below < 0.99 { 1.0 - below } else { gamma::checked_gamma_ur(shape, x).unwrap_or(0.0) },
    )
}

/// The tails of a beta variable at `x`, given with `1 - x` to keep precision near one.
pub(crate) fn beta_tails(a: f64, b: f64, x: f64, rest: f64) -> Tails {
    let (total, shortfall) = (a + b, a * rest - b * x);
    let deviance = deviance(a, total * x, shortfall) + deviance(b, total * rest, -shortfall);
    let variance = a * (b / total);
    if a.min(b) >= NEARLY_NORMAL {
        let sd = variance.sqrt();
        return nearly_normal_tails(-shortfall / sd, deviance, 2.0 * (b - a) / total / sd);
    }
    // This is `x^a (1 - x)^b / B(a, b)`.
    let front =
        variance * (stirling_rest(total) - stirling_rest(a) - stirling_rest(b) - deviance).exp();
    if shortfall > x - rest {
        let below = (front / beta_fraction(a, b, x, shortfall)).clamp(0.0, 1.0);
        (below, 1.0 - below)
    } else {
        let above = (front / beta_fraction(b, a, rest, -shortfall)).clamp(0.0, 1.0);
        (1.0 - above, above)
    }
}

/// The continued fraction of DiDonato and Morris (1992), by Lentz's method. It is written in
/// `shortfall`, which is `a - (a + b) x`, so that no term cancels however large a shape is.
fn beta_fraction(a: f64, b: f64, x: f64, shortfall: f64) -> f64 {
    // A few hundred terms suffice below `NEARLY_NORMAL`.
    const MOST_TERMS: u32 = 2000;
    let mut value = a / (a + 1.0) * (shortfall + 1.0);
    let (mut upper, mut lower) = (value, 0.0);
    for m in (1..MOST_TERMS).map(f64::from) {
        let span = a + (2.0 * m - 1.0);
        let shared = m * (b - m) * x / span;
        let numerator = shared * ((a + (m - 1.0)) / span) * ((a + b + (m - 1.0)) * x);
        let denominator = m + shared + (a + m) / (span + 2.0) * (shortfall + 1.0 + m * (2.0 - x));
        upper = denominator + numerator / upper;
        lower = (denominator + numerator * lower).recip();
        value *= upper * lower;
        if (upper * lower - 1.0).abs() < 1e-15 || value.is_nan() {
            break;
        }
    }
    value
}
