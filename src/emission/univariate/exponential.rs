//! Waiting times at a constant rate.

use super::*;
use crate::numeric::random::gamma;
use crate::simd::elementary::exp;

#[derive(Clone, Copy)]
pub(in crate::emission) struct Exponential;

impl Univariate for Exponential {
    const PARAMETERS: &[Parameter] = &[Parameter::new("rates", Domain::Positive, Role::Location)];
    const MOMENTS: usize = 1;
    const COSTLY_FEATURES: bool = false;

    fn support(&self) -> Support {
        Support::NON_NEGATIVE
    }

    fn neutral(&self, scale: Scale) -> Values {
        [scale.mean.max(scale.floor.sqrt()).recip(), 0.0, 0.0]
    }

    fn constants(&self, [rate, ..]: Values) -> Constants {
        [rate, rate.ln(), 0.0, 0.0]
    }

    #[inline(always)]
    fn log_density<S: Simd>(
        &self,
        [rate, log_rate, ..]: Constants,
        [x, _]: Features<S>,
    ) -> Vector<S> {
        x.mul_add(-rate, log_rate)
    }

    fn update(&self, sample: &Sample) -> Values {
        [sample.means[0].recip(), 0.0, 0.0]
    }

    fn slopes(&self, [rate, ..]: Values, [mean, ..]: [f64; MAX_MOMENTS]) -> Slopes {
        Slopes::single(rate.recip() - mean, rate.powi(-2))
    }
}

impl Law for Exponential {
    fn width(&self, [rate, ..]: Values) -> Option<Width> {
        Some(Width { centre: f64::NAN, variance: rate.powi(-2), unit: None })
    }

    fn with_variance(&self, _: Values, variance: f64) -> Values {
        [variance.sqrt().recip(), 0.0, 0.0]
    }

    fn draw(&self, [rate, ..]: Values, random: &mut Random) -> f64 {
        gamma(1.0, random) / rate
    }

    fn tails(&self, [rate, ..]: Values, x: f64) -> Tails {
        let log_above = -rate * x.max(0.0);
        (-log_above.exp_m1(), log_above.exp())
    }

    fn mean(&self, [rate, ..]: Values) -> f64 {
        rate.recip()
    }
}

impl Linkable for Exponential {
    const PREDICTORS: usize = 1;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        row.predictors[0] - row.x * exp(row.predictors[0])
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        RowSlopes::of_one(-row.x * exp(row.predictors[0]) + 1.0, splat(row.x.simd, 1.0))
    }
}
