//! Positive values whose logs are Gaussian.

use super::*;
use crate::linear::LARGEST_LOG;
use crate::numeric::random::normal;
use crate::numeric::special::{LN_TAU, normal_tails};
use crate::simd::elementary::ln;

#[derive(Clone, Copy)]
pub(in crate::emission) struct LogNormal;

impl Univariate for LogNormal {
    const PARAMETERS: &[Parameter] = &[
        Parameter::new("log_means", Domain::Real, Role::Location),
        Parameter::new("log_sds", Domain::Positive, Role::Spread),
    ];
    const MOMENTS: usize = 2;

    fn support(&self) -> Support {
        Support::POSITIVE
    }

    fn neutral(&self, scale: Scale) -> Values {
        [scale.mean.max(scale.floor.sqrt()).ln(), 1.0, 0.0]
    }

    fn constants(&self, [centre, sd, _]: Values) -> Constants {
        [centre, -0.5 / (sd * sd), -0.5 * LN_TAU - sd.ln(), 0.0]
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
        self.moments(constants, features)[1].mul_add(constants[1], constants[2])
    }

    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        [centre, ..]: Constants,
        [log, _]: Features<S>,
    ) -> [Vector<S>; MAX_MOMENTS] {
        let offset = log - centre;
        [offset, offset * offset, log, log]
    }

    fn update(&self, sample: &Sample) -> Values {
        let shift = if sample.free[0] { sample.means[0] } else { 0.0 };
        [sample.values[0] + shift, (sample.means[1] - shift * shift).max(0.0).sqrt(), 0.0]
    }

    fn slopes(&self, [_, sd, _]: Values, [offset, square, ..]: [f64; MAX_MOMENTS]) -> Slopes {
        let precision = sd.powi(-2);
        Slopes::separate(
            [offset * precision, (square * precision - 1.0) / sd],
            [precision, 2.0 * precision],
        )
    }
}

impl Law for LogNormal {
    fn width(&self, [centre, sd, _]: Values) -> Option<Width> {
        Some(Width { centre, variance: sd * sd, unit: Some(centre.exp()) })
    }

    fn with_variance(&self, [centre, ..]: Values, variance: f64) -> Values {
        [centre, variance.sqrt(), 0.0]
    }

    fn draw(&self, [centre, sd, _]: Values, random: &mut Random) -> f64 {
        (centre + sd * normal(random)).exp()
    }

    fn tails(&self, [centre, sd, _]: Values, x: f64) -> Tails {
        normal_tails((x.max(0.0).ln() - centre) / sd)
    }

    fn mean(&self, [centre, sd, _]: Values) -> f64 {
        (centre + sd * sd / 2.0).exp()
    }
}

/// The row of the value's `log`, with the log of its variance.
#[inline(always)]
fn as_normal<S: Simd>(row: Row<S>, log: Vector<S>) -> Row<S> {
    let [centre, log_sd, unused] = row.predictors;
    Row { x: log, predictors: [centre, (log_sd * 2.0).max(-LARGEST_LOG), unused], ..row }
}

impl Linkable for LogNormal {
    const PREDICTORS: usize = 2;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        let log = ln(row.x);
        Normal.row_log(as_normal(row, log)) - log
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        let RowSlopes { gradient, information } = Normal.row_slopes(as_normal(row, ln(row.x)));
        RowSlopes::of_two(
            [gradient[0], gradient[1] * 2.0],
            [information[0], information[1], information[2] * 4.0],
        )
    }
}
