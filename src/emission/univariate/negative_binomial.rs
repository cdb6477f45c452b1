//! Counts that vary more than a Poisson's: the variance is `mean + dispersion * mean²`.

use super::*;
use crate::numeric::random::gamma;
use crate::numeric::solve::uphill_step;
use crate::numeric::special::{
    LARGE_COUNT, beta_tails, by_size, deviance, deviance_lanes, digamma, ln_factorial, ln_gamma,
    ln_gamma_lanes, polygamma_lanes, stirling_rest_lanes, trigamma,
};
use crate::simd::elementary::{exp, ln, ln_1p};

/// A fit stops where the variance exceeds a Poisson's by this share of it.
const LEAST_EXCESS: f64 = 1e-5;

const MOST_DISPERSION: f64 = 1e6;

/// From this size up, where the size is `1 / dispersion`, a difference of `ln Γ` or its derivatives
/// at `count + size` and `size` would cancel. It is then taken term by term in Stirling's series.
const LARGE_SIZE: f64 = 1e4;

#[derive(Clone, Copy)]
pub(in crate::emission) struct NegativeBinomial;

/// The log-density less its base: `size / total` times the binomial chance of `count` in `total`
/// trials.
#[inline(always)]
fn saddle_form<S: Simd>(count: Vector<S>, mean: Vector<S>, size: Vector<S>) -> Vector<S> {
    let total = count + size;
    let (excess, stretch) = ((count - mean) * (size / (size + mean)), total / (size + mean));
    ln(size / total) + stirling_rest_lanes(total)
        - stirling_rest_lanes(size)
        - deviance_lanes(count, stretch * mean, excess)
        - deviance_lanes(size, stretch * size, -excess)
}

/// The slope of the log-density in a size of [`LARGE_SIZE`] or more.
#[inline(always)]
fn large_size_slope<S: Simd>(count: Vector<S>, mean: Vector<S>, size: Vector<S>) -> Vector<S> {
    let (total, centre) = (count + size, size + mean);
    let inverse = total.recip();
    let series = count / size * inverse * (inverse + size.recip()).mul_add(1.0 / 12.0, 0.5);
    series - deviance_lanes(centre, total, mean - count) / centre
}

impl Univariate for NegativeBinomial {
    const PARAMETERS: &[Parameter] = &[
        Parameter::new("means", Domain::Rate, Role::Location).within((LEAST_COUNT, f64::INFINITY)),
        Parameter::new("dispersions", Domain::Positive, Role::Spread)
            .within((1e-20, MOST_DISPERSION)),
    ];
    const MOMENTS: usize = 4;
    const COSTLY_FEATURES: bool = false;

    fn support(&self) -> Support {
        Support::COUNT
    }

    fn neutral(&self, scale: Scale) -> Values {
        [scale.mean.max(LEAST_COUNT), 0.3, 0.0]
    }

    fn constants(&self, [mean, dispersion, _]: Values) -> Constants {
        let (size, odds) = (dispersion.recip(), mean * dispersion);
        let (log_odds, offset) = if size < LARGE_SIZE {
            (odds.ln(), ln_gamma(size))
        } else {
            (mean.ln(), size.recip() / 12.0)
        };
        [size, finite(log_odds - odds.ln_1p()), -size * odds.ln_1p() - offset, mean]
    }

    #[inline(always)]
    fn log_base<S: Simd>(&self, features: Features<S>) -> Vector<S> {
        Poisson.log_base(features)
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, constants: Constants, [count, _]: Features<S>) -> Vector<S> {
        let [size, log_odds, offset, mean] = constants;
        let total = count + size;
        let rising = if size < LARGE_SIZE {
            ln_gamma_lanes(total)
        } else {
            (total - 0.5).mul_add(ln_1p(count / size), (total * 12.0).recip() - count)
        };
        by_size(
            count,
            rising + count.mul_add(log_odds, offset),
            #[inline(always)]
            move || saddle_form(count, splat(count.simd, mean), splat(count.simd, size)),
        )
    }

    /// The count, what the slope and curvature in the size need of it, and its squared offset.
    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        [size, .., mean]: Constants,
        [count, _]: Features<S>,
    ) -> [Vector<S>; MAX_MOMENTS] {
        let (total, offset) = (count + size, count - mean);
        let (first, second) = if size < LARGE_SIZE {
            polygamma_lanes(total)
        } else {
            // The whole slope at the present mean. The step from here needs no curvature.
            (large_size_slope(count, splat(count.simd, mean), splat(count.simd, size)), count)
        };
        [count, first, second, offset * offset]
    }

    /// The exact mean, and one step in the dispersion.
    fn update(&self, sample: &Sample) -> Values {
        let ([old_mean, old, _], [count, first, second, square]) = (sample.values, sample.means);
        let (mean, size) = (sample.unless_fixed(0, count.max(LEAST_COUNT)), old.recip());
        let shift = mean - old_mean;
        let dispersion = if size < LARGE_SIZE {
            // Newton's method in the log of the size.
            let surplus = (mean - count) / (size + mean);
            let slope = size * (first - digamma(size) - (mean / size).ln_1p() + surplus);
            let curvature =
                size * size * (second - trigamma(size) + (mean / size - surplus) / (size + mean));
            let step = uphill_step(slope, curvature + slope);
            // Large counts can be dozens of such steps from their dispersion, and states that are
            // too wide for so long merge. So a step that was cut short goes on to the moments'.
            let by_moments = (square - shift * shift - mean) / (mean * mean);
            if step < 1.0 { old * (-step).exp() } else { by_moments.min(old * (-step).exp()) }
        } else {
            // Fisher's scoring, as the information is that of a normal variance or a Poisson's.
            let centre = size + old_mean;
            let slope = first + deviance(centre, size + mean, -shift) / centre;
            old - 2.0 * slope * (1.0 + size / mean).powi(2)
        };
        // The floor moves with the mean. Some play in it keeps it from pushing a fit downhill.
        let floor = LEAST_EXCESS / mean.max(1.0);
        let least = old.max(floor / 2.0).min(floor);
        [mean, dispersion.max(least).min(MOST_DISPERSION), 0.0]
    }

    fn slopes(
        &self,
        [mean, dispersion, _]: Values,
        [count, first, ..]: [f64; MAX_MOMENTS],
    ) -> Slopes {
        let (mean, size) = (mean.max(f64::MIN_POSITIVE), dispersion.recip());
        let variance = mean + dispersion * mean * mean;
        let by_size = match size < LARGE_SIZE {
            true => first - digamma(size) - (mean / size).ln_1p() + (mean - count) / (size + mean),
            false => first,
        };
        // That of a normal variance, and up to twice as much for very skewed counts.
        let information = (0.5 + 0.5 / (1.0 + size)) / (dispersion + mean.recip()).powi(2);
        Slopes::separate(
            [(count - mean) / variance, -size * size * by_size],
            [variance.recip(), information],
        )
    }
}

impl Law for NegativeBinomial {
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

impl Linkable for NegativeBinomial {
    const PREDICTORS: usize = 2;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        let (count, [log_mean, log_dispersion, _]) = (row.x, row.predictors);
        let (mean, size) = (exp(log_mean), exp(-log_dispersion));
        let rising = ln_gamma_lanes(count + size) - ln_gamma_lanes(size) - ln_factorial(count);
        let plain =
            count.mul_add(log_mean + log_dispersion, rising) - (count + size) * ln_1p(mean / size);
        by_size(
            count.max(size * (LARGE_COUNT / LARGE_SIZE)),
            plain,
            #[inline(always)]
            move || saddle_form(count, mean, size) - stirling_rest_lanes(count),
        )
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        let (count, mean, size) = (row.x, exp(row.predictors[0]), exp(-row.predictors[1]));
        let (per_sum, rising) =
            ((size + mean).recip(), polygamma_lanes(count + size).0 - polygamma_lanes(size).0);
        let plain = rising - ln_1p(mean / size) + (mean - count) * per_sum;
        let in_size = by_size(
            size * (LARGE_COUNT / LARGE_SIZE),
            plain,
            #[inline(always)]
            move || large_size_slope(count, mean, size),
        );
        let (damping, share) = (size * per_sum, mean * per_sum);
        let own = ((size + 1.0).recip() + 1.0) * share * share * 0.5;
        RowSlopes::of_two(
            [(count - mean) * damping, -size * in_size],
            [mean * damping, splat(size.simd, 0.0), own],
        )
    }

    fn least_spread(&self, scale: Scale) -> f64 {
        LEAST_EXCESS / scale.mean.max(1.0)
    }
}
