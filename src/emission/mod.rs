//! What each state emits.
//!
//! A [`Family`] describes a distribution's parameters and how to estimate them. Given values it
//! makes a [`Density`], which scores blocks of rows and gathers statistics from them. Statistics
//! merge by addition, so threads and machines share one code path.

mod categorical;
mod custom;
mod evidence;
mod gaussian;
mod links;
mod mixture;
mod multinomial;
mod points;
mod registry;
mod start;
mod univariate;

use std::ops::Range;

pub use custom::{Custom, CustomDomain, CustomParameter};
pub use gaussian::Covariance;
pub use links::Links;
pub(crate) use points::{Points, TailSums};
pub use registry::Emission;

use crate::data::input::Input;
use crate::data::profile::Scale;
use crate::data::rows::Rows;
use crate::data::support::Support;
use crate::error::Result;
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::params::{Derivatives, Domain, ParameterBlock, Prior, Role, Update};
use crate::simd::grid::Order;
use crate::simd::lanes::{LANES, Lanes};
use crate::simd::panel::Panel;

pub(crate) trait Family: Send + Sync {
    /// The parameters, in the order of their values.
    fn blocks(&self) -> Vec<ParameterBlock>;

    /// The emitted columns, then anything that they depend on.
    fn inputs(&self) -> Vec<Input>;

    /// The number of earlier states that its density depends on. A [`Density`] then has a state
    /// for each history, numbered by the present state and the earlier ones as digits in base K.
    fn memory(&self) -> usize {
        0
    }

    fn density(&self, values: &[f64]) -> Result<Box<dyn Density>>;

    fn statistics_len(&self) -> usize;

    /// The M-step. `update` holds the values under which `statistics` were gathered. It need only
    /// point uphill: the fit shortens a step that overshoots.
    fn update(&self, statistics: &[f64], update: &mut Update);

    /// Adds the derivatives of the expected log-density, from `statistics` gathered under `values`.
    fn derivatives(&self, values: &[f64], statistics: &[f64], out: &mut Derivatives);

    /// Turns `statistics` that were gathered under `old` values into those of the same weighted
    /// rows under `new` ones, and says so, if that is possible.
    fn recentre(&self, _old: &[f64], _new: &[f64], _statistics: &mut [f64]) -> bool {
        false
    }

    /// Valid values on the scale of the data, the same for every state.
    fn neutral(&self) -> Vec<f64>;

    /// Moves from the neutral values to ones that suit a guess at each row's state.
    fn start(&self, guess: &Guess, update: &mut Update, _random: &mut Random) -> Result<()> {
        // The second pass has moments centred on the right means.
        (0..2).try_for_each(|_| refit(self, &guess.rows, guess.weights, update))
    }

    /// The log of the prior on the conjugate blocks, up to a constant.
    fn log_prior(&self, _values: &[f64], _prior: &[Prior]) -> f64 {
        0.0
    }

    /// One for each distribution and emitted column, if the family has a spread that can collapse.
    fn footprints(&self, _values: &[f64], _statistics: &[f64]) -> Vec<Footprint> {
        Vec::new()
    }

    /// The weight of the observed rows in each state and emitted column. Only a variational fit
    /// asks, and only of a family with a conjugate prior.
    fn observations(&self, _statistics: &[f64]) -> Vec<f64> {
        Vec::new()
    }

    /// Rough nanoseconds to score one row in one state, for deciding when to use threads.
    fn cost(&self) -> f64;
}

/// Where one distribution lies in one column, and how many rows it has there. The scale is the
/// family's natural one, such as logs for positive values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Footprint {
    /// Equal for all if there is no one centre. NaN if the family cannot move to where rows cluster.
    pub centre: f64,
    pub variance: f64,
    /// The size of one natural unit in the data's units, at the centre.
    pub unit: f64,
    /// The variance of the data's rounding, if the M-step cannot keep to it because it moves.
    pub resolution: f64,
    /// Whether the variance is no more than that of the data's rounding.
    pub rests: bool,
    pub rows: f64,
    /// The rows that the other parameters use up, beyond one for the centre.
    pub spent: f64,
    /// The chance that a row of its state comes from it.
    pub share: f64,
    /// Where its spread is among the family's values: one number, or a covariance matrix.
    pub place: Range<usize>,
}

/// A family with values. Blocks hold one column per state, each `rows.chunks()` long.
pub(crate) trait Density: Send + Sync {
    /// Adds each state's log-density to `out`. A missing value adds nothing. A row must get the
    /// same bits in any block, or the segments of a best path never agree.
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]);

    /// The same into a block that holds nothing yet.
    fn write_log(&self, rows: &Rows, out: &mut [Lanes]) {
        out.fill(Lanes::ZERO);
        self.add_log(rows, out);
    }

    /// Writes the densities themselves, and says so, if that is cheaper than `exp` and safe.
    fn write_plain(&self, _rows: &Rows, _out: (&mut [Lanes], Order)) -> bool {
        false
    }

    /// Itself, if it is of one count with covariates.
    fn hazards(&self) -> Option<&dyn Hazards> {
        None
    }

    /// Whether rows that lack a regressor are scored.
    fn bridges_gaps(&self) -> bool {
        false
    }

    /// Adds the rows' statistics, weighted by each state's posterior.
    fn accumulate(&self, rows: &Rows, weights: &[Lanes], statistics: &mut [f64]);

    /// Overwrites the emitted part of `row`, which holds one value per input, with a draw.
    fn draw(&self, state: usize, row: &mut [f64], random: &mut Random);

    /// The marginal tails of an emitted column at `x`, given the other inputs in `row`.
    fn tails(&self, state: usize, column: usize, x: f64, row: &[f64]) -> Tails;

    /// Whether [`Self::tails`] ignores its `row`, which may then be empty.
    fn has_fixed_tails(&self) -> bool {
        false
    }

    /// Adds a state's weighted [`Self::tails`] at each of the `points`.
    fn add_tails(&self, state: usize, points: &Points, sums: &mut TailSums) {
        points.add_each((self, state), 0..sums.len() * LANES, sums);
    }

    /// The mean of an emitted column, given the other inputs in `row`.
    fn mean(&self, state: usize, column: usize, row: &[f64]) -> f64;

    /// For a column of angles, the mean sine and cosine. Unlike angles, these can be averaged.
    fn resultant(&self, _state: usize, _column: usize, _row: &[f64]) -> (f64, f64) {
        (f64::NAN, f64::NAN)
    }
}

/// A count with covariates as a fork at each value from zero: going on past it, or stopping there.
/// Each fork has those two columns. `inputs` are some rows, and the place of the first covariate.
pub(crate) trait Hazards {
    /// Writes the chances of as many forks as there is room for.
    fn write(&self, inputs: (&Rows, usize), out: &mut [Lanes]);

    /// Adds the family's statistics, given how often each way was `taken`.
    fn accumulate(&self, inputs: (&Rows, usize), taken: &[Lanes], statistics: &mut [f64]);
}

/// The weighted sum of pairs, such as the tails of the parts of a mixture.
pub(crate) fn mix(
    weights: impl Iterator<Item = (usize, f64)>,
    pair: impl Fn(usize) -> (f64, f64),
) -> (f64, f64) {
    weights.filter(|(_, weight)| *weight > 0.0).fold((0.0, 0.0), |sum, (part, weight)| {
        let (first, second) = pair(part);
        (sum.0 + weight * first, sum.1 + weight * second)
    })
}

/// One M-step on rows whose state weights are known.
pub(crate) fn refit(
    family: &(impl Family + ?Sized),
    rows: &Rows,
    weights: &[Lanes],
    update: &mut Update,
) -> Result<()> {
    let mut statistics = vec![0.0; family.statistics_len()];
    family.density(update.values)?.accumulate(rows, weights, &mut statistics);
    family.update(&statistics, update);
    Ok(())
}

/// A sample of rows with a guess at their states.
pub(crate) struct Guess<'a> {
    pub rows: Rows<'a>,
    pub weights: &'a [Lanes],
    /// The same rows in standard units, for clustering.
    pub points: &'a Panel,
    /// Whether the guess is too rough to be taken at its word.
    pub is_rough: bool,
}

/// What a family is built for.
#[derive(Clone)]
pub(crate) struct Setting<'a> {
    pub states: usize,
    /// The components per state, if the family is inside a mixture.
    pub components: Option<usize>,
    /// The emitted columns of the data.
    pub columns: &'a [usize],
    /// The scale of each column of the data. Empty outside a fit.
    pub scales: &'a [Scale],
}

impl Setting<'_> {
    /// The number of distributions. A family calls each of them a state.
    fn count(&self) -> usize {
        self.states * self.components.unwrap_or(1)
    }

    /// A parameter with a value of shape `each` for every distribution.
    fn block(&self, name: &str, each: &[usize], domain: Domain, role: Role) -> ParameterBlock {
        let shape = [self.states].into_iter().chain(self.components).chain(each.iter().copied());
        ParameterBlock::new(name, shape.collect(), domain, 1).with_role(role)
    }

    fn inputs(&self, support: Support) -> Vec<Input> {
        self.columns.iter().map(|&column| Input::new(column, support)).collect()
    }

    fn scale(&self, column: usize) -> Scale {
        self.scales.get(column).copied().unwrap_or_default()
    }

    fn emitted_scales(&self) -> Vec<Scale> {
        self.columns.iter().map(|&column| self.scale(column)).collect()
    }
}
