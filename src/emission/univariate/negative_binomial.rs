//! Counts that vary more than a Poisson's: the variance is `mean + dispersion * mean²`.

use super::*;
use crate::math::random::gamma;
use crate::math::solve::uphill_step;
use crate::math::special::{
    beta_tails, digamma, ln_gamma, ln_gamma_lanes, polygamma_lanes, trigamma,
};

/// The dispersions that a fit may give. At the bottom it is a Poisson in all but name.
const DISPERSIONS: (f64, f64) = (1e-5, 1e6);

#[derive(Clone, Copy)]
pub(in crate::emission) struct NegativeBinomial;

impl Univariate for NegativeBinomial {
    const PARAMETERS: &[(&str, Domain)] =
        &[("means", Domain::Rate), ("dispersions", Domain::Positive)];
    const MOMENTS: usize = 3;
    const COSTLY_FEATURES: bool = false;

    fn support(&self) -> Support {
        Support::COUNT
    }

    fn neutral(&self, scale: Scale) -> Values {
        [scale.mean.max(LEAST_COUNT), 0.3, 0.0]
    }

    fn constants(&self, [mean, dispersion, _]: Values) -> Constants {
        let (size, odds) = (dispersion.recip(), mean * dispersion);
        [size, finite(odds.ln() - odds.ln_1p()), -size * odds.ln_1p() - ln_gamma(size), 0.0]
    }

    #[inline(always)]
    fn log_base<S: Simd>(&self, features: Features<S>) -> Vector<S> {
        Poisson.log_base(features)
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, constants: Constants, [count, _]: Features<S>) -> Vector<S> {
        ln_gamma_lanes(count + constants[0]) + count.mul_add(constants[1], constants[2])
    }

    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        [size, ..]: Constants,
        [count, _]: Features<S>,
    ) -> [Vector<S>; MAX_MOMENTS] {
        let (first, second) = polygamma_lanes(count + size);
        [count, first, second, count]
    }

    /// The exact mean, and one Newton step in the log of the size, which is `1 / dispersion`.
    fn update(&self, sample: &Sample) -> Values {
        let [count, first, second, _] = sample.means;
        let (mean, size) =
            (sample.unless_fixed(0, count.max(LEAST_COUNT)), sample.values[1].recip());
        let surplus = (mean - count) / (size + mean);
        let slope = size * (first - digamma(size) - (mean / size).ln_1p() + surplus);
        let curvature =
            size * size * (second - trigamma(size) + (mean / size - surplus) / (size + mean));
        let dispersion = (-uphill_step(slope, curvature + slope)).exp() / size;
        [mean, dispersion.clamp(DISPERSIONS.0, DISPERSIONS.1), 0.0]
    }

    fn draw(&self, [mean, dispersion, _]: Values, random: &mut Random) -> f64 {
        Poisson.draw([gamma(dispersion.recip(), random) * mean * dispersion, 0.0, 0.0], random)
    }

    fn tails(&self, [mean, dispersion, _]: Values, x: f64) -> Tails {
        if x < 0.0 {
            return (0.0, 1.0);
        }
        let odds = mean * dispersion;
        beta_tails(dispersion.recip(), x.floor() + 1.0, 1.0 / (1.0 + odds), odds / (1.0 + odds))
    }

    fn mean(&self, [mean, ..]: Values) -> f64 {
        mean
    }
}
