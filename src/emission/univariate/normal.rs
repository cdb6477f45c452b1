//! Normal values by mean and variance, for links. Without those, `gaussian` has quicker ways.

use super::*;
use crate::numeric::random::normal;
use crate::numeric::special::{LN_TAU, normal_tails};
use crate::simd::elementary::exp;

#[derive(Clone, Copy)]
pub(in crate::emission) struct Normal;

impl Law for Normal {
    fn width(&self, [centre, variance, _]: Values) -> Option<Width> {
        Some(Width { centre, variance, unit: None })
    }

    fn with_variance(&self, [centre, ..]: Values, variance: f64) -> Values {
        [centre, variance, 0.0]
    }

    fn draw(&self, [mean, variance, _]: Values, random: &mut Random) -> f64 {
        mean + variance.sqrt() * normal(random)
    }

    fn tails(&self, [mean, variance, _]: Values, x: f64) -> Tails {
        normal_tails((x - mean) / variance.sqrt())
    }

    fn mean(&self, [mean, ..]: Values) -> f64 {
        mean
    }
}

impl Linkable for Normal {
    const PREDICTORS: usize = 2;

    #[inline(always)]
    fn row_log<S: Simd>(
        &self,
        Row { x, predictors: [mean, log_variance, _], .. }: Row<S>,
    ) -> Vector<S> {
        let offset = x - mean;
        (offset * offset).mul_add(exp(-log_variance), log_variance + LN_TAU) * -0.5
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(
        &self,
        Row { x, predictors: [mean, log_variance, _], .. }: Row<S>,
    ) -> RowSlopes<S> {
        let (offset, precision) = (x - mean, exp(-log_variance));
        let pull = offset * precision;
        let information = [precision, splat(x.simd, 0.0), splat(x.simd, 0.5)];
        RowSlopes::of_two([pull, (pull * offset - 1.0) * 0.5], information)
    }
}
