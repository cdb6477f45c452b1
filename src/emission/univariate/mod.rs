//! Distributions of one number. [`per_column`] turns any of them into a family, and [`Linked`]
//! into one whose parameters depend on covariates.

mod beta;
mod binomial;
mod columns;
mod exponential;
mod gamma;
mod inflation;
mod linked;
mod log_normal;
mod negative_binomial;
mod normal;
mod per_column;
mod poisson;
mod student_t;
mod tabled;
mod von_mises;
mod weibull;

pub(super) use beta::Beta;
pub(super) use binomial::Binomial;
pub(super) use exponential::Exponential;
pub(super) use gamma::Gamma;
pub(super) use inflation::Inflation;
pub(super) use linked::{Base, Linked};
use linked::{Block, Linkable, Row, RowSlopes};
pub(super) use log_normal::LogNormal;
pub(super) use negative_binomial::NegativeBinomial;
pub(super) use normal::Normal;
pub(super) use per_column::per_column;
pub(super) use poisson::Poisson;
pub(super) use student_t::{FREEDOM, StudentT};
pub(super) use von_mises::VonMises;
pub(super) use weibull::Weibull;

use crate::data::profile::Scale;
use crate::data::support::Support;
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::params::{Domain, Prior, Role};
use crate::simd::lanes::*;

/// One state's parameters for one column, in the order of [`Univariate::PARAMETERS`].
pub(super) type Values = [f64; 3];

/// Whatever the density needs of the parameters, worked out once.
pub(super) type Constants = [f64; 4];

/// Whatever all states need of a value, worked out once.
pub(super) type Features<S> = [Vector<S>; 2];

const MAX_MOMENTS: usize = 4;

/// One parameter of a law.
#[derive(Clone, Copy)]
pub(super) struct Parameter {
    name: &'static str,
    domain: Domain,
    role: Role,
    /// The range that a fit keeps to.
    limits: (f64, f64),
}

impl Parameter {
    const fn new(name: &'static str, domain: Domain, role: Role) -> Self {
        Self { name, domain, role, limits: (f64::NEG_INFINITY, f64::INFINITY) }
    }

    const fn within(self, limits: (f64, f64)) -> Self {
        Self { limits, ..self }
    }
}

/// The derivatives of the mean log-density of a [`Sample`] in each of the law's parameters.
#[derive(Default)]
pub(super) struct Slopes {
    gradient: Values,
    /// The Fisher information of one value: its diagonal, and then the entries (0, 1) and (1, 2).
    /// It sizes steps, so it need only be about right.
    information: Values,
    coupling: [f64; 2],
}

impl Slopes {
    /// For a law of one parameter.
    fn single(slope: f64, information: f64) -> Self {
        Self::separate([slope, 0.0], [information, 0.0])
    }

    /// For two parameters that are orthogonal.
    fn separate([first, second]: [f64; 2], information: [f64; 2]) -> Self {
        let information = [information[0], information[1], 0.0];
        Self { gradient: [first, second, 0.0], information, coupling: [0.0; 2] }
    }
}

/// What the M-step of one state and column has to go on.
pub(super) struct Sample {
    pub values: Values,
    pub free: [bool; 3],
    /// The weighted means of [`Univariate::moments`].
    pub means: [f64; MAX_MOMENTS],
    /// The prior on the first parameter, over the weight.
    pub prior: Prior,
    /// The least [`Width::variance`]. The estimate is widened to it afterwards, so only a law whose
    /// best centre depends on its spread needs it.
    pub least: f64,
}

/// A distribution on its natural scale, as in a [`Footprint`](crate::emission::Footprint).
#[derive(Clone, Copy)]
pub(super) struct Width {
    pub centre: f64,
    pub variance: f64,
    /// The size of a natural unit at the centre, if that is not the data's own.
    pub unit: Option<f64>,
}

impl Width {
    /// The `variance` of the data's rounding on the natural scale. Beside the edge of the support,
    /// a value is not rounded by more than its own size.
    fn resolution(&self, variance: f64) -> f64 {
        self.unit.map_or(variance, |unit| (variance / (unit * unit)).min(1.0))
    }
}

impl Sample {
    /// `estimate` if the parameter is free, and otherwise its current value.
    fn unless_fixed(&self, parameter: usize, estimate: f64) -> f64 {
        if self.free[parameter] { estimate } else { self.values[parameter] }
    }
}

/// The vector methods must be `#[inline(always)]`. They may return anything for a missing value.
pub(super) trait Univariate: Linkable + Copy {
    const PARAMETERS: &[Parameter];

    /// How many of the [`Self::moments`] are used. If only one, it must be the value itself.
    const MOMENTS: usize;

    /// The log of a prior on the first parameter, if it takes pseudo-observations.
    const LOG_PRIOR: Option<fn(f64, Prior) -> f64> = None;

    /// Whether the [`Self::features`] are worth storing rather than working out for each state.
    const COSTLY_FEATURES: bool = true;

    fn support(&self) -> Support;

    /// Parameters that roughly match a column.
    fn neutral(&self, scale: Scale) -> Values;

    fn constants(&self, values: Values) -> Constants;

    #[inline(always)]
    fn features<S: Simd>(&self, x: Vector<S>) -> Features<S> {
        [x, x]
    }

    /// The part of the log-density that no parameter affects.
    #[inline(always)]
    fn log_base<S: Simd>(&self, [x, _]: Features<S>) -> Vector<S> {
        splat(x.simd, 0.0)
    }

    /// The rest of the log-density.
    fn log_density<S: Simd>(&self, constants: Constants, features: Features<S>) -> Vector<S>;

    /// The functions of a value that the M-step needs the means of. By default, its first feature.
    #[inline(always)]
    fn moments<S: Simd>(&self, _: Constants, [x, _]: Features<S>) -> [Vector<S>; MAX_MOMENTS] {
        [x; MAX_MOMENTS]
    }

    fn update(&self, sample: &Sample) -> Values;

    /// `means` are the weighted means of the [`Self::moments`] under these `values`.
    fn slopes(&self, values: Values, means: [f64; MAX_MOMENTS]) -> Slopes;
}

/// What is asked of a distribution at one set of values.
pub(super) trait Law: Send + Sync + 'static {
    /// Counts have none, as they cannot collapse.
    fn width(&self, _values: Values) -> Option<Width> {
        None
    }

    /// The same centre with this [`Width::variance`].
    fn with_variance(&self, values: Values, _variance: f64) -> Values {
        values
    }

    fn draw(&self, values: Values, random: &mut Random) -> f64;

    /// Called with any finite `x`, inside the support or not.
    fn tails(&self, values: Values, x: f64) -> Tails;

    fn mean(&self, values: Values) -> f64;

    /// For angles, the mean sine and cosine.
    fn resultant(&self, _values: Values) -> (f64, f64) {
        (f64::NAN, f64::NAN)
    }
}

/// A log that a count of zero may multiply. Any other count then gives less than [`IMPOSSIBLE`].
pub(super) fn finite(log: f64) -> f64 {
    log.max(f64::MIN)
}

/// A log-density below this stands for minus infinity.
const IMPOSSIBLE: f64 = f64::MIN / 2.0;

/// Minus infinity where a log is [`IMPOSSIBLE`], or has overflowed to NaN.
#[inline(always)]
pub(super) fn settled<S: Simd>(log: Vector<S>) -> Vector<S> {
    log.simd_gt(IMPOSSIBLE).select(log, splat(log.simd, f64::NEG_INFINITY))
}

/// A row this unlikely in every state is left to logs, which are shifted and so cannot underflow.
const UNLIKELY: f64 = 1e-100;

/// The least mean of a fitted count, so that no new count is ever impossible.
const LEAST_COUNT: f64 = 1e-12;
