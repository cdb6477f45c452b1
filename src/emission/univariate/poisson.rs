//! Counts of independent events.

use rand_distr::Distribution;

use super::*;
use crate::numeric::special::{
    by_size, deviance_lanes, gamma_tails, ln_factorial, stirling_rest_lanes,
};
use crate::numeric::weighted_ln;
use crate::simd::elementary::exp;

#[derive(Clone, Copy)]
pub(in crate::emission) struct Poisson;

impl Univariate for Poisson {
    const PARAMETERS: &[Parameter] =
        &[Parameter::new("rates", Domain::Rate, Role::Location)
            .within((LEAST_COUNT, f64::INFINITY))];
    const MOMENTS: usize = 1;
    const COSTLY_FEATURES: bool = false;
    const LOG_PRIOR: Option<fn(f64, Prior) -> f64> =
        Some(|rate, prior| weighted_ln(prior.sum, rate) - prior.count * rate);

    fn support(&self) -> Support {
        Support::COUNT
    }

    fn neutral(&self, scale: Scale) -> Values {
        [scale.mean.max(LEAST_COUNT), 0.0, 0.0]
    }

    fn constants(&self, [rate, ..]: Values) -> Constants {
        [rate, finite(rate.ln()), 0.0, 0.0]
    }

    #[inline(always)]
    fn log_base<S: Simd>(&self, [count, _]: Features<S>) -> Vector<S> {
        by_size(
            count,
            -ln_factorial(count),
            #[inline(always)]
            move || -stirling_rest_lanes(count),
        )
    }

    #[inline(always)]
    fn log_density<S: Simd>(
        &self,
        [rate, log_rate, ..]: Constants,
        [count, _]: Features<S>,
    ) -> Vector<S> {
        by_size(
            count,
            count.mul_add(log_rate, -rate),
            #[inline(always)]
            move || -deviance_lanes(count, splat(count.simd, rate), count - rate),
        )
    }

    fn update(&self, sample: &Sample) -> Values {
        let rate = (sample.means[0] + sample.prior.sum) / (1.0 + sample.prior.count);
        [rate.max(LEAST_COUNT), 0.0, 0.0]
    }

    fn slopes(&self, [rate, ..]: Values, [count, ..]: [f64; MAX_MOMENTS]) -> Slopes {
        let rate = rate.max(f64::MIN_POSITIVE);
        Slopes::single(count / rate - 1.0, rate.recip())
    }
}

impl Law for Poisson {
    fn draw(&self, [rate, ..]: Values, random: &mut Random) -> f64 {
        // The library refuses a rate of zero, and one too large for a draw to differ from it.
        rand_distr::Poisson::new(rate).map_or(rate, |poisson| poisson.sample(random))
    }

    fn tails(&self, [rate, ..]: Values, x: f64) -> Tails {
        let (above, below) = if x < 0.0 { (1.0, 0.0) } else { gamma_tails(x.floor() + 1.0, rate) };
        (below, above)
    }

    fn mean(&self, [rate, ..]: Values) -> f64 {
        rate
    }
}

impl Linkable for Poisson {
    const PREDICTORS: usize = 1;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        let (count, rate) = (row.x, exp(row.predictors[0]));
        let rest = by_size(
            count,
            count.mul_add(row.predictors[0], -rate),
            #[inline(always)]
            move || -deviance_lanes(count, rate, count - rate),
        );
        rest + self.log_base([count; 2])
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        let rate = exp(row.predictors[0]);
        RowSlopes::of_one(row.x - rate, rate)
    }
}
