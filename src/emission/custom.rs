//! A family whose log-densities the caller works out, and passes as columns of the data.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Density, Family, Guess, Points, Setting, TailSums};
use crate::data::input::Input;
use crate::data::profile::Scale;
use crate::data::rows::Rows;
use crate::data::support::Support;
use crate::error::{Result, ensure};
use crate::limits::MAX_FEATURES;
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::params::{Derivatives, Domain, ParameterBlock, Role, Update};
use crate::simd::lanes::*;

/// The most parameters of one state that are fitted by scoring, at one call of the caller's each.
const MAX_SCORED: usize = 256;

/// What the engine knows of a family of the caller's.
///
/// A question reads the log-densities in the data. A fit gets those of each candidate from the
/// runtime's [`Outside`](crate::Outside), if there are parameters, and any valid ones may stand in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Custom {
    /// The first of K columns of log-densities.
    pub densities: usize,
    /// For residuals, the first of 2 D K columns: for each emitted column, each state's probability
    /// below its value, and then each state's above.
    pub tails: Option<usize>,
    /// The values that the engine keeps for it.
    pub parameters: Vec<CustomParameter>,
    /// Whether the caller does the M-step. If not, that is Fisher scoring on differences.
    pub updates: bool,
    /// Whether it gives probabilities, which have a bound, and not densities.
    pub discrete: bool,
    /// Whether its states cannot be renumbered by reordering its parameters.
    pub pinned: bool,
}

/// One parameter of a [`Custom`] family.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CustomParameter {
    /// Its name within the family.
    pub name: String,
    /// The shape of one state's values, or of those that all share.
    pub shape: Vec<usize>,
    /// Whether it has a first axis for the states. Each state's density reads only its own values.
    pub by_state: bool,
    /// The values that it may take.
    pub domain: CustomDomain,
    /// Valid values of that shape.
    pub neutral: Vec<f64>,
}

/// The values that a [`CustomParameter`] may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CustomDomain {
    /// Any number.
    Real,
    /// Any number, in the units of the data.
    Location,
    /// A positive number in those units, which a fit keeps above their resolution.
    Scale,
    /// A positive number.
    Positive,
    /// From 0 to 1.
    Probability,
    /// Whatever the caller's update gives, and what lies between two of those.
    Unknown,
    /// The caller's name for a state of its own, which no arithmetic may change.
    Key,
}

impl Custom {
    /// The sets of values that one difference can move together, as they belong to different
    /// states. Each has a place for every state, and they are all the same if the value is shared.
    pub(crate) fn directions(&self, states: usize) -> Vec<Vec<usize>> {
        let (mut found, mut first) = (Vec::new(), 0);
        for CustomParameter { by_state, neutral, .. } in &self.parameters {
            let stride = if *by_state { neutral.len() } else { 0 };
            let places = |at: usize| (0..states).map(|state| first + state * stride + at).collect();
            found.extend((0..neutral.len()).map(places));
            first += neutral.len() + (states - 1) * stride;
        }
        found
    }

    pub(crate) fn has(&self, domain: CustomDomain) -> bool {
        self.parameters.iter().any(|parameter| parameter.domain == domain)
    }
}

/// Its statistics are not sums over blocks, but what the E-step has made of the whole data. The first
/// is the nats that spikes have gained. If the caller updates it, a 1 and the next values follow.
/// Otherwise each state has the slopes along the directions, and then their products.
#[derive(Clone)]
pub(super) struct Supplied {
    custom: Custom,
    states: usize,
    columns: Vec<usize>,
    scales: Vec<Scale>,
}

impl Supplied {
    pub fn new(setting: &Setting, custom: &Custom) -> Result<Self> {
        ensure!(setting.components.is_none(), "a family of your own cannot be inside a Mixture");
        ensure!(
            custom.densities.max(custom.tails.unwrap_or(0)) < MAX_FEATURES,
            "a custom family's densities must be among the first {MAX_FEATURES} columns"
        );
        for CustomParameter { name, shape, neutral, .. } in &custom.parameters {
            let len = shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis));
            ensure!(len == Some(neutral.len()) && len > Some(0), "{name} needs a value an entry");
        }
        let scored: usize = custom.parameters.iter().map(|each| each.neutral.len()).sum();
        ensure!(
            custom.updates || scored <= MAX_SCORED,
            "a family with {scored} values for each state needs an update method: the limit \
             without one, and for standard errors, is {MAX_SCORED}"
        );
        let (states, columns) = (setting.states, setting.columns.to_vec());
        Ok(Self { custom: custom.clone(), states, columns, scales: setting.emitted_scales() })
    }

    fn block(&self, parameter: &CustomParameter) -> ParameterBlock {
        let CustomParameter { name, shape, by_state, domain, neutral } = parameter;
        let full = by_state.then_some(self.states).into_iter().chain(shape.iter().copied());
        let range = match domain {
            CustomDomain::Scale | CustomDomain::Positive => Domain::Positive,
            CustomDomain::Probability => Domain::Probability,
            _ => Domain::Real,
        };
        let block = ParameterBlock::new(name, full.collect(), range, usize::from(*by_state));
        let block = ParameterBlock { has_closed_form: self.custom.updates, ..block };
        // A last axis as long as the emitted columns is taken to run over them.
        let scales =
            if neutral.len() % self.scales.len() == 0 { &self.scales } else { &self.scales[..1] };
        match domain {
            CustomDomain::Location => block
                .with_role(Role::Location)
                .in_units(scales.iter().map(|scale| scale.variance.sqrt()).collect()),
            CustomDomain::Scale => {
                let floor = scales.iter().map(|scale| scale.floor).fold(f64::INFINITY, f64::min);
                ParameterBlock { limits: (floor.sqrt(), f64::INFINITY), ..block }
            }
            CustomDomain::Real => block.in_units(vec![1.0]),
            _ => block,
        }
    }

    fn densities(&self) -> Range<usize> {
        self.columns.len()..self.columns.len() + self.states
    }

    /// The inputs that hold a state's probabilities below and above a column's value.
    fn tail_inputs(&self, state: usize, column: usize) -> Option<[usize; 2]> {
        let below = self.densities().end + 2 * column * self.states + state;
        self.custom.tails.map(|_| [below, below + self.states])
    }
}

impl Family for Supplied {
    fn blocks(&self) -> Vec<ParameterBlock> {
        self.custom.parameters.iter().map(|parameter| self.block(parameter)).collect()
    }

    fn inputs(&self) -> Vec<Input> {
        // Starts are guessed from the values, so those of a family that is fitted must be finite.
        let is_fitted = !self.custom.parameters.is_empty();
        let support = if is_fitted { Support::REAL } else { Support::ANYTHING };
        let emitted = self.columns.iter().map(|&column| Input::new(column, support));
        let tails = self.custom.tails.map(|first| (first, 2 * self.columns.len() * self.states));
        let supplied = [(self.custom.densities, self.states)].into_iter().chain(tails);
        let supplied = supplied.flat_map(|(first, len)| first..first.saturating_add(len));
        emitted.chain(supplied.map(|column| Input::new(column, Support::LOG_DENSITY))).collect()
    }

    fn density(&self, _: &[f64]) -> Result<Box<dyn Density>> {
        Ok(Box::new(self.clone()))
    }

    fn statistics_len(&self) -> usize {
        let directions = self.custom.directions(self.states).len();
        match self.custom.updates {
            true => 2 + self.neutral().len(),
            false => 1 + self.states * directions * (1 + directions),
        }
    }

    /// A value that is not finite is kept, so that the caller gets to say what went wrong.
    fn update(&self, statistics: &[f64], update: &mut Update) {
        if let (true, [_, 1.0, next @ ..]) = (self.custom.updates, statistics) {
            let values = update.values.iter_mut().zip(next).zip(update.free);
            values.filter(|(_, free)| **free).for_each(|((value, next), _)| *value = *next);
        }
    }

    fn derivatives(&self, _: &[f64], statistics: &[f64], out: &mut Derivatives) {
        let directions = self.custom.directions(self.states);
        let len = directions.len();
        if self.custom.updates || len == 0 {
            return;
        }
        for (state, own) in statistics[1..].chunks_exact(len * (1 + len)).enumerate() {
            let places = directions.iter().map(|places| places[state]);
            places.clone().zip(own).for_each(|(at, slope)| out.gradient[at] += slope);
            out.add_information(places, |a, b| own[len + a.max(b) * len + a.min(b)]);
        }
    }

    fn neutral(&self) -> Vec<f64> {
        let copies = |each: &CustomParameter| if each.by_state { self.states } else { 1 };
        self.custom.parameters.iter().flat_map(|each| each.neutral.repeat(copies(each))).collect()
    }

    /// The initialiser asks the caller instead.
    fn start(&self, _: &Guess, _: &mut Update, _: &mut Random) -> Result<()> {
        Ok(())
    }

    fn cost(&self) -> f64 {
        1.0
    }
}

impl Density for Supplied {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        let logs = &rows.all()[self.densities().start * rows.chunks()..];
        dispatch!(rows.level, |simd| {
            out.iter_mut().zip(logs).for_each(|(out, log)| out.add(log.load(simd)));
        });
    }

    fn write_log(&self, rows: &Rows, out: &mut [Lanes]) {
        out.copy_from_slice(&rows.all()[self.densities().start * rows.chunks()..][..out.len()]);
    }

    fn accumulate(&self, _: &Rows, _: &[Lanes], _: &mut [f64]) {}

    /// Only the caller can draw its values, given the states.
    fn draw(&self, _: usize, row: &mut [f64], _: &mut Random) {
        row[..self.columns.len()].fill(f64::NAN);
    }

    fn tails(&self, state: usize, column: usize, _: f64, row: &[f64]) -> Tails {
        let inputs = self.tail_inputs(state, column);
        inputs.map_or((f64::NAN, f64::NAN), |[below, above]| (row[below], row[above]))
    }

    fn add_tails(&self, state: usize, points: &Points, sums: &mut TailSums) {
        let Some(inputs) = self.tail_inputs(state, points.column) else {
            return sums.fill([Lanes::splat(f64::NAN); 2]);
        };
        dispatch!(points.rows.level, |simd| {
            for (side, input) in inputs.into_iter().enumerate() {
                let terms = points.rows.column(input).iter().zip(points.weights);
                for (sums, (tail, weight)) in sums.iter_mut().zip(terms) {
                    sums[side].add(tail.load(simd) * weight.load(simd));
                }
            }
        });
    }

    fn mean(&self, _: usize, _: usize, _: &[f64]) -> f64 {
        f64::NAN
    }
}
