//! Positive, skewed values, by mean and standard deviation.

use super::*;
use crate::linear::LARGEST_LOG;
use crate::numeric::random::gamma;
use crate::numeric::solve::peak_of;
use crate::numeric::special::{
    digamma, gamma_tails, ln_gamma, polygamma_lanes, stirling_rest_lanes, trigamma,
};
use crate::simd::elementary::{exp, ln};

/// Above these shapes, rounding in the density would swamp the differences between fits.
const SHAPES: (f64, f64) = (1e-6, 1e9);

#[derive(Clone, Copy)]
pub(in crate::emission) struct Gamma;

fn shape([mean, sd, _]: Values) -> f64 {
    (mean / sd).powi(2)
}

impl Univariate for Gamma {
    const PARAMETERS: &[Parameter] = &[
        Parameter::new("means", Domain::Positive, Role::Location),
        Parameter::new("sds", Domain::Positive, Role::Spread),
    ];
    const MOMENTS: usize = 2;

    fn support(&self) -> Support {
        Support::POSITIVE
    }

    fn neutral(&self, scale: Scale) -> Values {
        [scale.mean.max(scale.floor.sqrt()), scale.variance.sqrt(), 0.0]
    }

    fn constants(&self, values: Values) -> Constants {
        let (mean, shape) = (values[0], shape(values));
        [mean.recip(), mean.ln(), shape, shape * (shape.ln() - 1.0) - ln_gamma(shape)]
    }

    #[inline(always)]
    fn features<S: Simd>(&self, x: Vector<S>) -> Features<S> {
        [x, ln(x)]
    }

    #[inline(always)]
    fn log_base<S: Simd>(&self, [_, log]: Features<S>) -> Vector<S> {
        -log
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, constants: Constants, features: Features<S>) -> Vector<S> {
        let ([excess, log_ratio, ..], [.., shape, peak]) =
            (self.moments(constants, features), constants);
        (log_ratio - excess).mul_add(shape, peak)
    }

    /// `x / mean - 1` and `ln(x / mean)`.
    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        constants: Constants,
        [x, log]: Features<S>,
    ) -> [Vector<S>; MAX_MOMENTS] {
        [x.mul_add(constants[0], -1.0), log - constants[1], x, x]
    }

    fn update(&self, sample: &Sample) -> Values {
        let ([mean, sd, _], [excess, log_ratio, ..]) = (sample.values, sample.means);
        if !sample.free[1] {
            let slope = |ratio: f64| {
                let shape = shape([mean * ratio, sd, 0.0]);
                2.0 * ((shape / ratio).ln() - digamma(shape) + log_ratio) + 1.0
                    - (1.0 + excess) / ratio
            };
            return [mean * peak_of(slope, 1.0, (1e-3, 1e3)), sd, 0.0];
        }
        // Far below the old mean the excess rounds to -1, and the geometric mean is the better
        // guide.
        let mean = sample.unless_fixed(0, mean * (1.0 + excess).max(log_ratio.exp()));
        let gap = if sample.free[0] { (mean / sample.values[0]).ln() } else { excess } - log_ratio;
        let shape =
            peak_of(|shape| shape.ln() - digamma(shape) - gap, shape(sample.values), SHAPES);
        [mean, mean / shape.sqrt(), 0.0]
    }

    /// The mean and the shape are orthogonal, and the shape moves with both parameters.
    fn slopes(
        &self,
        values @ [mean, sd, _]: Values,
        [excess, log_ratio, ..]: [f64; MAX_MOMENTS],
    ) -> Slopes {
        let shape = shape(values);
        let (slope, information) =
            (log_ratio - excess + shape.ln() - digamma(shape), trigamma(shape) - shape.recip());
        let (by_mean, by_sd) = (2.0 * shape / mean, -2.0 * shape / sd);
        Slopes {
            gradient: [shape * excess / mean + by_mean * slope, by_sd * slope, 0.0],
            information: [
                shape / (mean * mean) + by_mean * by_mean * information,
                by_sd * by_sd * information,
                0.0,
            ],
            coupling: [by_mean * by_sd * information, 0.0],
        }
    }
}

impl Law for Gamma {
    fn width(&self, values @ [mean, ..]: Values) -> Option<Width> {
        Some(Width { centre: mean.ln(), variance: shape(values).recip(), unit: Some(mean) })
    }

    fn with_variance(&self, [mean, ..]: Values, variance: f64) -> Values {
        [mean, mean * variance.sqrt(), 0.0]
    }

    fn draw(&self, values: Values, random: &mut Random) -> f64 {
        gamma(shape(values), random) * values[0] / shape(values)
    }

    fn tails(&self, values: Values, x: f64) -> Tails {
        gamma_tails(shape(values), x * shape(values) / values[0])
    }

    fn mean(&self, [mean, ..]: Values) -> f64 {
        mean
    }
}

/// The log of the shape, the shape, `x / mean - 1` and `ln(x / mean)`.
#[inline(always)]
fn row_terms<S: Simd>(Row { x, predictors: [log_mean, log_sd, _], .. }: Row<S>) -> [Vector<S>; 4] {
    let (log_shape, ratio) = (((log_mean - log_sd) * 2.0).min(LARGEST_LOG), x * exp(-log_mean));
    // The log of the rounded ratio cancels against it as it should, unless that has underflowed.
    let is_tiny = ratio.simd_lt(f64::MIN_POSITIVE);
    let log_ratio = ln(is_tiny.select(x, ratio)) - masked(is_tiny, log_mean);
    [log_shape, exp(log_shape), ratio - 1.0, log_ratio]
}

impl Linkable for Gamma {
    const PREDICTORS: usize = 2;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        let ([log_shape, shape, excess, log_ratio], log_mean) = (row_terms(row), row.predictors[0]);
        shape.mul_add(log_ratio - excess, log_shape)
            - stirling_rest_lanes(shape)
            - log_ratio
            - log_mean
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        let [log_shape, shape, excess, log_ratio] = row_terms(row);
        let (first, second) = polygamma_lanes(shape);
        // In the log of the shape, where the information is from a half to one.
        let slope = shape * (log_ratio - excess + (log_shape - first));
        let own = (shape * (shape * second - 1.0)).max(0.5).min(1.0) * 4.0;
        RowSlopes::of_two(
            [shape.mul_add(excess, slope * 2.0), slope * -2.0],
            [shape + own, -own, own],
        )
    }
}
