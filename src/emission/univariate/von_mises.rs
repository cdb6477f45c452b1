//! Angles in radians. Tails and draws run from -π to π.

use std::f64::consts::{PI, TAU};

use rand::RngExt;

use super::*;
use crate::numeric::solve::peak_of;
use crate::numeric::special::{LN_TAU, bessel, bessel_lanes, normal_tails};
use crate::simd::elementary::{exp, polynomial};

const CONCENTRATIONS: (f64, f64) = (1e-8, 1e7);

/// One over the variance of a uniform angle.
const UNIFORM: f64 = 3.0 / (PI * PI);

/// The Taylor series of `cos x` (from 0) or `sin x / x` (from 1) in `x²`, highest power first.
const fn taylor(from: usize) -> [f64; 12] {
    let (mut terms, mut at) = ([1.0; 12], 1);
    while at < 12 {
        terms[11 - at] = -terms[12 - at] / ((2 * at + from - 1) * (2 * at + from)) as f64;
        at += 1;
    }
    terms
}

fn wrapped(angle: f64) -> f64 {
    if angle.abs() <= PI { angle } else { (angle + PI).rem_euclid(TAU) - PI }
}

#[derive(Clone, Copy)]
pub(in crate::emission) struct VonMises;

impl Univariate for VonMises {
    const PARAMETERS: &[Parameter] = &[
        Parameter::new("means", Domain::Real, Role::Location),
        Parameter::new("concentrations", Domain::Rate, Role::Spread).within(CONCENTRATIONS),
    ];
    const MOMENTS: usize = 2;

    fn support(&self) -> Support {
        Support::ANGLE
    }

    fn neutral(&self, _: Scale) -> Values {
        [0.0, 0.1, 0.0]
    }

    fn constants(&self, [mean, concentration, _]: Values) -> Constants {
        let (sin, cos) = (mean / 2.0).sin_cos();
        [sin, cos, concentration, -LN_TAU - bessel(concentration).0]
    }

    /// The sine and cosine of half the angle, which keep `1 - cos` accurate near the mean.
    #[inline(always)]
    fn features<S: Simd>(&self, x: Vector<S>) -> Features<S> {
        let half = (x * TAU.recip()).round_ties_even().mul_add(-PI, x * 0.5);
        let square = half * half;
        [half * polynomial(square, const { taylor(1) }), polynomial(square, const { taylor(0) })]
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, constants: Constants, features: Features<S>) -> Vector<S> {
        self.moments(constants, features)[0].mul_add(-constants[2], constants[3])
    }

    /// `1 - cos` and `sin` of the angle from the mean.
    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        constants: Constants,
        [sin, cos]: Features<S>,
    ) -> [Vector<S>; MAX_MOMENTS] {
        let [mean_sin, mean_cos, ..] = constants;
        let (sin, cos) = (sin * mean_cos - cos * mean_sin, cos * mean_cos + sin * mean_sin);
        [sin * sin * 2.0, sin * cos * 2.0, sin, sin]
    }

    fn update(&self, sample: &Sample) -> Values {
        let ([mean, concentration, _], [versine, sin, ..]) = (sample.values, sample.means);
        let cos = 1.0 - versine;
        let length = if sample.free[0] { cos.hypot(sin) } else { cos };
        let concentration =
            peak_of(|kappa| length - bessel(kappa).1, concentration, CONCENTRATIONS);
        [wrapped(mean + sin.atan2(cos)), concentration, 0.0]
    }

    fn slopes(&self, [_, kappa, _]: Values, [versine, sin, ..]: [f64; MAX_MOMENTS]) -> Slopes {
        let length = bessel(kappa).1;
        let rising = if kappa > 0.0 { 1.0 - length / kappa - length * length } else { 0.5 };
        Slopes::separate([kappa * sin, 1.0 - versine - length], [kappa * length, rising])
    }
}

impl Law for VonMises {
    /// Any two states overlap somewhere on a circle. Even a uniform one has a finite variance.
    fn width(&self, [_, concentration, _]: Values) -> Option<Width> {
        Some(Width { centre: 0.0, variance: (concentration + UNIFORM).recip(), unit: None })
    }

    fn with_variance(&self, [mean, ..]: Values, variance: f64) -> Values {
        [mean, (variance.recip() - UNIFORM).max(CONCENTRATIONS.0), 0.0]
    }

    /// Rejection from a wrapped Cauchy distribution (Best and Fisher, 1979).
    fn draw(&self, [mean, concentration, _]: Values, random: &mut Random) -> f64 {
        let kappa = concentration.clamp(1e-12, 1e12);
        let envelope = 0.5 / kappa + (1.0 + 0.25 / (kappa * kappa)).sqrt();
        loop {
            let turn = random.random_range(-PI..PI);
            let cos = (1.0 + envelope * turn.cos()) / (envelope + turn.cos());
            let excess = kappa * (envelope - cos);
            if random.random::<f64>() <= excess * (1.0 - excess).exp() {
                return wrapped(mean + cos.clamp(-1.0, 1.0).acos().copysign(turn));
            }
        }
    }

    /// The Fourier series, summed from its small end with the ratios of Bessel functions.
    fn tails(&self, [mean, concentration, _]: Values, x: f64) -> Tails {
        let (x, kappa) = (wrapped(x), concentration);
        // From here the series is long, and the distribution is normal in all but name.
        if kappa > CONCENTRATIONS.1 {
            let below = |x: f64| normal_tails(wrapped(x - mean) * concentration.sqrt()).0;
            let below = below(x) - below(-PI) + f64::from(wrapped(x - mean) < wrapped(-PI - mean));
            return (below, 1.0 - below);
        }
        let (mut ratio, mut series) = (0.0, 0.0);
        for order in (1..(20.0 + 9.0 * kappa.sqrt()) as u32).rev().map(f64::from) {
            ratio = kappa / (2.0 * order + kappa * ratio);
            series = ratio
                * (series + ((order * (x - mean)).sin() + (order * (PI + mean)).sin()) / order);
        }
        let below = ((x + PI) / TAU + series / PI).clamp(0.0, 1.0);
        (below, 1.0 - below)
    }

    fn resultant(&self, [mean, concentration, _]: Values) -> (f64, f64) {
        let ((sin, cos), length) = (mean.sin_cos(), bessel(concentration).1);
        (length * sin, length * cos)
    }

    /// The mean direction.
    fn mean(&self, [mean, ..]: Values) -> f64 {
        mean
    }
}

impl Linkable for VonMises {
    const PREDICTORS: usize = 2;

    #[inline(always)]
    fn row_log<S: Simd>(&self, row: Row<S>) -> Vector<S> {
        let ([sin, _], concentration) =
            (self.features(row.x - row.predictors[0]), exp(row.predictors[1]));
        sin * sin * concentration * -2.0 - LN_TAU - bessel_lanes(concentration).0
    }

    #[inline(always)]
    fn row_slopes<S: Simd>(&self, row: Row<S>) -> RowSlopes<S> {
        let ([sin, cos], kappa) =
            (self.features(row.x - row.predictors[0]), exp(row.predictors[1]));
        let length = bessel_lanes(kappa).1;
        let rising = kappa * (kappa * (-length * length + 1.0) - length);
        let rising = kappa.simd_gt(1e3).select(splat(kappa.simd, 0.5), rising);
        RowSlopes::of_two(
            [kappa * sin * cos * 2.0, kappa * (-length + 1.0 - sin * sin * 2.0)],
            [kappa * length, splat(kappa.simd, 0.0), rising],
        )
    }
}
