//! Values with heavier tails than a Gaussian's.

use super::*;
use crate::numeric::random::{gamma, normal};
use crate::numeric::solve::uphill_step;
use crate::numeric::special::{
    LN_TAU, beta_tails, digamma, polygamma_lanes, stirling_rest, stirling_rest_lanes, trigamma,
};
use crate::simd::elementary::{exp, ln_1p};

/// The degrees of freedom that a fit may give. At the top it is a Gaussian in all but name.
pub(in crate::emission) const FREEDOM: (f64, f64) = (0.5, 1e4);

#[derive(Clone, Copy)]
pub(in crate::emission) struct StudentT;

impl Univariate for StudentT {
    const PARAMETERS: &[Parameter] = &[
        Parameter::new("locs", Domain::Real, Role::Location),
        Parameter::new("scales", Domain::Positive, Role::Spread),
        Parameter::new("dfs", Domain::Positive, Role::Shape).within(FREEDOM),
    ];
    const MOMENTS: usize = 4;
    const COSTLY_FEATURES: bool = false;

    fn support(&self) -> Support {
        Support::REAL
    }

    fn neutral(&self, scale: Scale) -> Values {
        [scale.mean, scale.variance.sqrt(), 8.0]
    }

    fn constants(&self, [centre, scale, df]: Values) -> Constants {
        // The ratio of gamma functions, in a form that does not cancel as `df` grows.
        let half = df / 2.0;
        let ratio = half * df.recip().ln_1p() - 0.5 + stirling_rest(half + 0.5)
            - stirling_rest(half)
            - df.recip().ln_1p() / 2.0;
        let peak = ratio - LN_TAU / 2.0 - scale.ln();
        [centre, (scale * df.sqrt()).recip(), -(df + 1.0) / 2.0, peak]
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, constants: Constants, features: Features<S>) -> Vector<S> {
        self.moments(constants, features)[0].mul_add(constants[2], constants[3])
    }

    /// With `z` the offset in units of `scale * sqrt(df)` and `r = z² / (1 + z²)`:
    /// `ln(1 + z²)`, `z / (1 + z²)`, `r` and `r²`.
    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        constants: Constants,
        [x, _]: Features<S>,
    ) -> [Vector<S>; MAX_MOMENTS] {
        let z = (x - constants[0]) * constants[1];
        let square = (z * z).min(1e300);
        let damping = (square + 1.0).recip();
        let ratio = square * damping;
        [ln_1p(square), z * damping, ratio, ratio * ratio]
    }

    /// Reweighted least squares for the centre and scale, and one Newton step in `ln df`.
    fn update(&self, sample: &Sample) -> Values {
        let ([centre, scale, df], [_, pull, ratio, ratio_squared]) = (sample.values, sample.means);
        let shift = if sample.free[0] { pull / (1.0 - ratio).max(1e-15) } else { 0.0 };
        let variance = (df + 1.0) * (ratio - shift * pull).max(0.0);
        let half = df / 2.0;
        let slope = df * self.slopes(sample.values, sample.means).gradient[2];
        let curvature = half * half * (trigamma(half + 0.5) - trigamma(half)) + 0.5 - ratio
            + (half + 0.5) * ratio_squared;
        let freedom =
            (df * uphill_step(slope, curvature + slope).exp()).clamp(FREEDOM.0, FREEDOM.1);
        [centre + shift * scale * df.sqrt(), scale * variance.sqrt(), freedom]
    }

    fn slopes(&self, [_, scale, df]: Values, [log, pull, ratio, _]: [f64; MAX_MOMENTS]) -> Slopes {
        let (half, precision) = (df / 2.0, scale.powi(-2) / (df + 3.0));
        let by_df =
            (digamma(half + 0.5) - digamma(half) - log + ((df + 1.0) * ratio - 1.0) / df) / 2.0;
        let in_df = (trigamma(half) - trigamma(half + 0.5)) / 4.0
            - (df + 5.0) / (2.0 * df * (df + 1.0) * (df + 3.0));
        Slopes {
            gradient: [
                (df + 1.0) * pull / (scale * df.sqrt()),
                ((df + 1.0) * ratio - 1.0) / scale,
                by_df,
            ],
            information: [(df + 1.0) * precision, 2.0 * df * precision, in_df],
            coupling: [0.0, -2.0 * scale * precision / (df + 1.0)],
        }
    }
}

impl Law for StudentT {
    fn width(&self, [centre, scale, _]: Values) -> Option<Width> {
        Some(Width { centre, variance: scale * scale, unit: None })
    }

    fn with_variance(&self, [centre, _, df]: Values, variance: f64) -> Values {
        [centre, variance.sqrt(), df]
    }

    fn draw(&self, [centre, scale, df]: Values, random: &mut Random) -> f64 {
        centre + scale * normal(random) / (2.0 * gamma(df / 2.0, random) / df).sqrt()
    }

    fn tails(&self, [centre, scale, df]: Values, x: f64) -> Tails {
        let square = ((x - centre) / scale).powi(2).min(1e300);
        let outer = beta_tails(df / 2.0, 0.5, df / (df + square), square / (df + square)).0 / 2.0;
        if x < centre { (outer, 1.0 - outer) } else { (1.0 - outer, outer) }
    }

    fn mean(&self, [centre, _, df]: Values) -> f64 {
        if df > 1.0 { centre } else { f64::NAN }
    }
}

impl Linkable for StudentT {
    const PREDICTORS: usize = 3;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        let ([centre, log_scale, log_df], df) = (row.predictors, exp(row.predictors[2]));
        let (z, half, log_step) =
            ((row.x - centre) * exp(-log_scale), df * 0.5, ln_1p(exp(-log_df)));
        let ratio = (half - 0.5) * log_step - 0.5 + stirling_rest_lanes(half + 0.5)
            - stirling_rest_lanes(half);
        ratio - LN_TAU / 2.0 - log_scale - (half + 0.5) * ln_1p((z * z / df).min(1e300))
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        let (df, per_scale) = (exp(row.predictors[2]), exp(-row.predictors[1]));
        let (z, half) = ((row.x - row.predictors[0]) * per_scale, df * 0.5);
        let square = (z * z).min(1e300);
        let (damping, per_three) = ((df + 1.0) / (df + square), (df + 3.0).recip());
        // For many degrees of freedom the differences cancel, and the first terms of their series serve.
        let (above, own, is_large) =
            (polygamma_lanes(half + 0.5), polygamma_lanes(half), df.simd_gt(1e3));
        let rising = is_large.select((df * 4.0).recip(), half * (above.0 - own.0) - 0.5);
        let exact = half * half * (own.1 - above.1) - half * (df + 5.0) * per_three / (df + 1.0);
        let zero = splat(df.simd, 0.0);
        RowSlopes {
            gradient: [
                damping * z * per_scale,
                damping * square - 1.0,
                rising + damping * square * 0.5 - half * ln_1p(square / df),
            ],
            information: [
                (df + 1.0) * per_three * per_scale * per_scale,
                zero,
                zero,
                df * per_three * 2.0,
                df * per_three / (df + 1.0) * -2.0,
                is_large.select((df * df).recip() * 3.5, exact),
            ],
        }
    }
}
