//! Lifetimes whose hazard is a power of age.

use std::f64::consts::PI;

use super::*;
use crate::numeric::random::gamma;
use crate::numeric::solve::uphill_step;
use crate::numeric::special::ln_gamma;
use crate::simd::elementary::{exp, ln};

/// One less Euler's constant.
const REST: f64 = 0.422_784_335_098_467_1;

/// The information of one value in the log of the shape.
const SHAPE_INFORMATION: f64 = REST * REST + PI * PI / 6.0;

#[derive(Clone, Copy)]
pub(in crate::emission) struct Weibull;

/// The shape that gives about this variance, when it is small beside the scale.
fn shape_for(scale: f64, variance: f64) -> f64 {
    (PI * scale / (6.0 * variance).sqrt()).max(1.0)
}

impl Univariate for Weibull {
    const PARAMETERS: &[Parameter] = &[
        Parameter::new("scales", Domain::Positive, Role::Location),
        Parameter::new("shapes", Domain::Positive, Role::Spread),
    ];
    const MOMENTS: usize = 4;

    fn support(&self) -> Support {
        Support::POSITIVE
    }

    fn neutral(&self, scale: Scale) -> Values {
        let typical = scale.mean.max(scale.floor.sqrt());
        [typical, shape_for(typical, 4.0 * scale.variance), 0.0]
    }

    fn constants(&self, [scale, shape, _]: Values) -> Constants {
        [scale.ln(), shape, shape.ln(), 0.0]
    }

    #[inline(always)]
    fn features<S: Simd>(&self, x: Vector<S>) -> Features<S> {
        [ln(x), x]
    }

    #[inline(always)]
    fn log_base<S: Simd>(&self, [log, _]: Features<S>) -> Vector<S> {
        -log
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, constants: Constants, features: Features<S>) -> Vector<S> {
        let [log_hazard, hazard, ..] = self.moments(constants, features);
        log_hazard - hazard + constants[2]
    }

    /// With `h` the cumulative hazard: `ln h`, `h`, `h ln h` and `h ln² h`.
    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        constants: Constants,
        [log, _]: Features<S>,
    ) -> [Vector<S>; MAX_MOMENTS] {
        let log_hazard = (log - constants[0]) * constants[1];
        let hazard = exp(log_hazard.min(690.0));
        [log_hazard, hazard, hazard * log_hazard, hazard * log_hazard * log_hazard]
    }

    /// One Newton step in the shape, with the scale at its best for each shape.
    fn update(&self, sample: &Sample) -> Values {
        let ([scale, shape, _], [log, hazard, first, second]) = (sample.values, sample.means);
        let (pull, spread) = match sample.free[0] {
            true => (first / hazard, second / hazard - (first / hazard).powi(2)),
            false => (first, second),
        };
        let stepped = shape * uphill_step(1.0 + log - pull, -1.0 - spread).exp();
        let growth = sample.unless_fixed(1, stepped.min(sample.least.sqrt().recip())) / shape;
        let stretch = growth - 1.0;
        let log_hazard = hazard.ln() + stretch * (pull + stretch * spread / 2.0);
        [scale * (log_hazard / (shape * growth)).clamp(-20.0, 20.0).exp(), shape * growth, 0.0]
    }

    fn slopes(
        &self,
        [scale, shape, _]: Values,
        [log, hazard, first, _]: [f64; MAX_MOMENTS],
    ) -> Slopes {
        Slopes {
            gradient: [shape / scale * (hazard - 1.0), (1.0 + log - first) / shape, 0.0],
            information: [(shape / scale).powi(2), SHAPE_INFORMATION / (shape * shape), 0.0],
            coupling: [-REST / scale, 0.0],
        }
    }
}

impl Law for Weibull {
    fn width(&self, [scale, shape, _]: Values) -> Option<Width> {
        Some(Width { centre: scale.ln(), variance: shape.powi(-2), unit: Some(scale) })
    }

    fn with_variance(&self, [scale, ..]: Values, variance: f64) -> Values {
        [scale, variance.sqrt().recip(), 0.0]
    }

    fn draw(&self, [scale, shape, _]: Values, random: &mut Random) -> f64 {
        scale * gamma(1.0, random).powf(shape.recip())
    }

    fn tails(&self, [scale, shape, _]: Values, x: f64) -> Tails {
        Exponential.tails([1.0; 3], (x.max(0.0) / scale).powf(shape))
    }

    fn mean(&self, [scale, shape, _]: Values) -> f64 {
        scale * ln_gamma(1.0 + shape.recip()).exp()
    }
}

impl Linkable for Weibull {
    const PREDICTORS: usize = 2;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        let (log, [log_scale, log_shape, _]) = (ln(row.x), row.predictors);
        let log_hazard = (log - log_scale) * exp(log_shape);
        log_hazard - exp(log_hazard.min(690.0)) + log_shape - log
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        let shape = exp(row.predictors[1]);
        let log_hazard = (ln(row.x) - row.predictors[0]) * shape;
        let surplus = exp(log_hazard.min(690.0)) - 1.0;
        let information = [shape * shape, shape * -REST, splat(shape.simd, SHAPE_INFORMATION)];
        RowSlopes::of_two([shape * surplus, -log_hazard * surplus + 1.0], information)
    }
}
