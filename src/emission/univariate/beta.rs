//! Proportions.

use rand_distr::Distribution;

use super::*;
use crate::numeric::solve::peak_of;
use crate::numeric::special::{
    beta_tails, digamma, ln_gamma, ln_gamma_lanes, polygamma_lanes, trigamma,
};
use crate::simd::elementary::{exp, ln, ln_1p};

/// The largest `alpha + beta` that a fit gives, as rounding in the density grows with it.
const MAX_PRECISION: f64 = 1e9;

#[derive(Clone, Copy)]
pub(in crate::emission) struct Beta;

/// The `alpha + beta` that gives this variance, kept to a shape that is not a U.
fn precision_for(mean: f64, variance: f64) -> f64 {
    (mean * (1.0 - mean) / variance - 1.0).clamp(2.0, MAX_PRECISION)
}

impl Univariate for Beta {
    const PARAMETERS: &[Parameter] = &[
        Parameter::new("alphas", Domain::Positive, Role::Location).within((0.0, MAX_PRECISION)),
        Parameter::new("betas", Domain::Positive, Role::Spread).within((0.0, MAX_PRECISION)),
    ];
    const MOMENTS: usize = 2;

    fn support(&self) -> Support {
        Support::FRACTION
    }

    fn neutral(&self, scale: Scale) -> Values {
        let mean = scale.mean.clamp(1e-6, 1.0 - 1e-6);
        let precision = precision_for(mean, scale.variance);
        [mean * precision, (1.0 - mean) * precision, 0.0]
    }

    fn constants(&self, [alpha, beta, _]: Values) -> Constants {
        [alpha - 1.0, beta - 1.0, ln_gamma(alpha + beta) - ln_gamma(alpha) - ln_gamma(beta), 0.0]
    }

    #[inline(always)]
    fn features<S: Simd>(&self, x: Vector<S>) -> Features<S> {
        [ln(x), ln_1p(-x)]
    }

    #[inline(always)]
    fn log_density<S: Simd>(
        &self,
        [a, b, scale, _]: Constants,
        [log, log_rest]: Features<S>,
    ) -> Vector<S> {
        log.mul_add(a, log_rest.mul_add(b, scale))
    }

    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        _: Constants,
        [log, log_rest]: Features<S>,
    ) -> [Vector<S>; MAX_MOMENTS] {
        [log, log_rest, log, log]
    }

    /// Newton's method on a concave objective, with steps that keep both parameters positive.
    fn update(&self, sample: &Sample) -> Values {
        let [mut alpha, mut beta, _] = sample.values;
        let [free_alpha, free_beta, _] = sample.free.map(f64::from);
        for _ in 0..60 {
            let Slopes { gradient, information: [aa, bb, _], coupling } =
                self.slopes([alpha, beta, 0.0], sample.means);
            let (slope_alpha, slope_beta) = (free_alpha * gradient[0], free_beta * gradient[1]);
            let ab = -coupling[0] * free_alpha * free_beta;
            let step_alpha = (bb * slope_alpha + ab * slope_beta) / (aa * bb - ab * ab);
            let step_beta = (aa * slope_beta + ab * slope_alpha) / (aa * bb - ab * ab);
            let size = (step_alpha / alpha).abs().max((step_beta / beta).abs());
            if !size.is_finite() || size < 1e-12 {
                break;
            }
            let damping = (0.7 / size).min(1.0);
            (alpha, beta) = (alpha + damping * step_alpha, beta + damping * step_beta);
            if alpha + beta > MAX_PRECISION {
                break;
            }
        }
        if sample.free[0] && sample.free[1] && alpha.recip() + beta.recip() < sample.least {
            // The best odds among the distributions of the least variance.
            let at = |odds: f64| [1.0 + odds, 1.0 + odds.recip()].map(|n| n / sample.least);
            let slope = |odds: f64| {
                let [alpha, beta] = at(odds);
                let [up, down, _] = self.slopes([alpha, beta, 0.0], sample.means).gradient;
                odds * up - down / odds
            };
            [alpha, beta] = at(peak_of(slope, alpha / beta, (1e-100, 1e100)));
        }
        [alpha, beta, 0.0]
    }

    fn slopes(&self, [alpha, beta, _]: Values, [log, log_rest, ..]: [f64; MAX_MOMENTS]) -> Slopes {
        let (slope, shared) = (digamma(alpha + beta), trigamma(alpha + beta));
        Slopes {
            gradient: [log - digamma(alpha) + slope, log_rest - digamma(beta) + slope, 0.0],
            information: [trigamma(alpha) - shared, trigamma(beta) - shared, 0.0],
            coupling: [-shared, 0.0],
        }
    }
}

impl Law for Beta {
    /// On the scale of log odds.
    fn width(&self, [alpha, beta, _]: Values) -> Option<Width> {
        let unit = Some(alpha * beta / (alpha + beta).powi(2));
        Some(Width { centre: (alpha / beta).ln(), variance: alpha.recip() + beta.recip(), unit })
    }

    fn with_variance(&self, [alpha, beta, _]: Values, variance: f64) -> Values {
        let shrink = (alpha.recip() + beta.recip()) / variance;
        [alpha * shrink, beta * shrink, 0.0]
    }

    fn draw(&self, [alpha, beta, _]: Values, random: &mut Random) -> f64 {
        rand_distr::Beta::new(alpha, beta).map_or(f64::NAN, |beta| beta.sample(random))
    }

    fn tails(&self, [alpha, beta, _]: Values, x: f64) -> Tails {
        beta_tails(alpha, beta, x.clamp(0.0, 1.0), (1.0 - x).clamp(0.0, 1.0))
    }

    fn mean(&self, [alpha, beta, _]: Values) -> f64 {
        alpha / (alpha + beta)
    }
}

impl Linkable for Beta {
    const PREDICTORS: usize = 2;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        let ([log, log_rest], alpha, beta) =
            (self.features(row.x), exp(row.predictors[0]), exp(row.predictors[1]));
        let scale = ln_gamma_lanes(alpha + beta) - ln_gamma_lanes(alpha) - ln_gamma_lanes(beta);
        let log = log.mul_add(alpha - 1.0, log_rest.mul_add(beta - 1.0, scale));
        // Far past the most that a plain fit gives, the terms above cancel and leave only rounding.
        (alpha + beta).simd_le(1e4 * MAX_PRECISION).select(log, splat(log.simd, f64::NEG_INFINITY))
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        let ([log, log_rest], alpha, beta) =
            (self.features(row.x), exp(row.predictors[0]), exp(row.predictors[1]));
        let (a, b, both) =
            (polygamma_lanes(alpha), polygamma_lanes(beta), polygamma_lanes(alpha + beta));
        RowSlopes::of_two(
            [alpha * (log - a.0 + both.0), beta * (log_rest - b.0 + both.0)],
            [alpha * alpha * (a.1 - both.1), -alpha * beta * both.1, beta * beta * (b.1 - both.1)],
        )
    }
}
