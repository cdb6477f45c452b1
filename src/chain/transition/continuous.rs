//! Continuous time: a state jumps at constant intensities, and rows see it at any times.
//!
//! With the generator `Q`, the matrix over an interval `t` is `exp(Q t)`. The E-step gives each
//! move's expected jumps and the expected time spent at risk of it, from which its intensity is a
//! Poisson regression on any covariates.

mod exponential;
mod series;

use std::borrow::Cow;
use std::sync::Arc;

use exponential::Exponential;

use super::{TransitionModel, TransitionSetting, varies};
use crate::chain::powers::distances;
use crate::chain::{Chain, Graph, Weights};
use crate::data::input::Input;
use crate::data::support::Support;
use crate::error::{Result, ensure};
use crate::numeric::basis::{Basis, Direction};
use crate::numeric::dot;
use crate::numeric::linalg::{combined, pseudo_inverse, semidefinite_root};
use crate::params::{Derivatives, Domain, NO_WEIGHT, ParameterBlock, Update};

const MAX_STATES: usize = 64;
const MAX_COVARIATES: usize = 64;

/// The most that one step may change a coefficient in standard units.
const MAX_STEP: f64 = 3.0;

/// The least fitted intensity, in jumps to a typical interval, so that no move becomes impossible.
const LEAST_JUMPS: f64 = 1e-14;

/// What the parameters and their chains share.
struct Layout {
    states: usize,
    /// The jumps that can happen.
    moves: Vec<(usize, usize)>,
    exact: Vec<usize>,
    /// The entries of a matrix over an interval that are positive.
    possible: Vec<usize>,
    /// The most jumps that any of those needs.
    depth: usize,
    /// The covariates at which the intensities are the parameters themselves.
    origin: Vec<f64>,
    /// Statistics are of the covariates, less their origin, in these standard units.
    basis: Basis,
}

impl Layout {
    fn terms(&self) -> usize {
        1 + self.origin.len()
    }

    /// The places among the values of a move's intensity, and then of its coefficients.
    fn places(&self, (from, to): (usize, usize)) -> impl Iterator<Item = usize> + Clone + use<> {
        let (at, covariates) = (from * self.states + to, self.origin.len());
        let first = self.states.pow(2) + at * covariates;
        [at].into_iter().chain(first..first + covariates)
    }
}

/// One move's expected jumps, and the jumps that its intensity predicts for the expected time at
/// risk. Each is summed against the products of two terms, as a matrix.
struct Exposure {
    jumps: Vec<f64>,
    predicted: Vec<f64>,
}

impl Exposure {
    /// The slope of the log-likelihood in the coefficient of a term.
    fn slope(&self, term: usize) -> f64 {
        self.jumps[term] - self.predicted[term]
    }
}

/// Its values are the K x K intensities with a zero diagonal, and then any coefficients.
pub(super) struct Continuous {
    layout: Arc<Layout>,
    graph: Arc<Graph>,
    interval: usize,
    covariates: Vec<usize>,
    /// The length of a typical interval.
    typical: f64,
    units: Vec<f64>,
}

impl Continuous {
    pub fn new(
        setting: &mut TransitionSetting,
        (interval, covariates): (usize, &[usize]),
        exact: &[usize],
        origin: &[f64],
    ) -> Result<Self> {
        let states = setting.states;
        ensure!(
            states <= MAX_STATES && covariates.len() <= MAX_COVARIATES,
            "continuous time allows {MAX_STATES} states and {MAX_COVARIATES} covariates"
        );
        ensure!(
            (origin.is_empty() || origin.len() == covariates.len())
                && origin.iter().all(|value| value.is_finite()),
            "origin needs a finite number for each of the {} terms",
            covariates.len()
        );
        setting.allowed.iter_mut().step_by(states + 1).for_each(|stays| *stays = true);
        let is_free = !setting.allowed.contains(&false);
        for &state in exact {
            ensure!(state < states, "exact has state {state} but there are {states} states");
            for to in (0..states).filter(|&to| to != state) {
                ensure!(
                    !std::mem::take(&mut setting.allowed[state * states + to]) || is_free,
                    "exact state {state} must be absorbing, but it can move to state {to}"
                );
            }
        }
        let pairs = (0..states * states).filter(|&at| setting.allowed[at]);
        let moves = pairs.map(|at| (at / states, at % states)).filter(|(from, to)| from != to);
        let moves: Vec<_> = moves.collect();
        let distances = distances(states, moves.iter().copied());

        let mut origin = origin.to_vec();
        origin.resize(covariates.len(), 0.0);
        let (centres, sds): (_, Vec<f64>) =
            (covariates.iter().map(|&column| setting.scale(column)))
                .map(|scale| (scale.mean, scale.variance.sqrt()))
                .unzip();
        let units = sds.iter().map(|sd| sd.recip()).collect();
        let mut basis =
            setting.basis.cloned().unwrap_or(Basis { centres, sds, ..Basis::default() });
        basis.centres.iter_mut().zip(&origin).for_each(|(centre, origin)| *centre -= origin);
        let layout = Layout {
            states,
            moves,
            exact: (0..states).filter(|state| exact.contains(state)).collect(),
            possible: (0..states * states).filter(|&at| distances[at].is_some()).collect(),
            depth: distances.into_iter().flatten().max().unwrap_or(0),
            origin,
            basis,
        };
        Ok(Self {
            layout: Arc::new(layout),
            graph: Arc::new(Graph::dense(states)),
            interval,
            covariates: covariates.to_vec(),
            typical: setting.typical(interval),
            units,
        })
    }

    fn exposures(&self, values: &[f64], statistics: &[f64]) -> Vec<Exposure> {
        Exponential::new(&self.layout, values).exposures(statistics)
    }

    fn least(&self) -> f64 {
        if self.covariates.is_empty() { LEAST_JUMPS / self.typical } else { 1e-290 }
    }

    /// A rate above every state's intensity of leaving.
    fn above_leaving(&self, values: &[f64]) -> f64 {
        let rows = values.chunks_exact(self.layout.states).map(|row| row.iter().sum::<f64>());
        2.0 * rows.fold(f64::MIN_POSITIVE, f64::max)
    }
}

impl TransitionModel for Continuous {
    fn blocks(&self) -> Vec<ParameterBlock> {
        let (states, covariates) = (self.layout.states, self.covariates.len());
        let mut exists = vec![false; states * states * self.layout.terms()];
        let places = self.layout.moves.iter().flat_map(|&pair| self.layout.places(pair));
        places.for_each(|at| exists[at] = true);
        let block = |name, shape, domain| ParameterBlock::of_transitions(name, shape, domain, 2);
        let coef = ParameterBlock {
            exists: exists.split_off(states * states),
            ..block("coef", vec![states, states, covariates], Domain::Real)
        };
        let intensities = ParameterBlock {
            exists,
            limits: (self.least(), f64::INFINITY),
            ..block("intensities", vec![states; 2], Domain::Rate)
        };
        let coef = (covariates > 0).then(|| coef.in_units(self.units.clone()));
        [intensities].into_iter().chain(coef).collect()
    }

    fn neutral(&self) -> Vec<f64> {
        let Layout { states, ref moves, .. } = *self.layout;
        let mut values = vec![0.0; states * states * self.layout.terms()];
        let rate = (self.typical * states as f64).recip();
        moves.iter().for_each(|(from, to)| values[from * states + to] = rate);
        values
    }

    fn inputs(&self) -> Vec<Input> {
        let covariates = self.covariates.iter().map(|&column| Input::new(column, Support::OPENING));
        let interval = Input { column: self.interval, lag: -1, support: Support::INTERVAL };
        covariates.chain([interval]).collect()
    }

    fn graph(&self) -> Option<&Arc<Graph>> {
        Some(&self.graph)
    }

    fn weights(&self, values: &[f64]) -> Result<(Arc<Graph>, Weights)> {
        let by_row = Arc::new(Exponential::new(&self.layout, values));
        let entries = (0..self.graph.edge_count()).collect();
        Ok((self.graph.clone(), Weights::Varying { by_row, entries }))
    }

    fn exact_states(&self) -> &[usize] {
        &self.layout.exact
    }

    fn intensities(&self, values: &[f64], covariates: &[f64]) -> Option<Vec<f64>> {
        let mut matrix = vec![0.0; self.graph.edge_count()];
        let shifted: Vec<f64> =
            covariates.iter().zip(&self.layout.origin).map(|(x, origin)| x - origin).collect();
        for &pair in &self.layout.moves {
            let own: Vec<f64> = self.layout.places(pair).map(|at| values[at]).collect();
            matrix[pair.0 * self.layout.states + pair.1] =
                (own[0].ln() + dot(&own[1..], &shifted)).exp();
        }
        Some(matrix)
    }

    /// The chain that looks at the state at a high rate, which has the same stationary distribution.
    fn substate_matrix<'a>(&self, values: &'a [f64]) -> Option<Cow<'a, [f64]>> {
        let rate = self.covariates.is_empty().then(|| self.above_leaving(values))?;
        let mut matrix: Vec<f64> = values.iter().map(|intensity| intensity / rate).collect();
        for (state, row) in matrix.chunks_exact_mut(self.layout.states).enumerate() {
            row[state] = 1.0 - row.iter().sum::<f64>();
        }
        Some(matrix.into())
    }

    fn add_steps(
        &self,
        (_, values): (&Chain, &[f64]),
        weight: &dyn Fn(usize, usize) -> f64,
        statistics: &mut [f64],
    ) {
        let (states, rate) = (self.layout.states, self.above_leaving(values));
        let direct = &mut statistics[states * states..];
        for (&(from, to), direct) in self.layout.moves.iter().zip(direct.as_chunks_mut::<2>().0) {
            let chance = values[from * states + to] / rate;
            direct[0] += chance * weight(from, to);
            direct[1] += chance * weight(from, from);
        }
    }

    /// Intensities that make about so many moves in a typical interval.
    fn start(&self, counts: &[f64], update: &mut Update) -> Result<()> {
        let states = self.layout.states;
        for &(from, to) in &self.layout.moves {
            let rows: f64 = counts[from * states..][..states].iter().sum();
            update.set(from * states + to, counts[from * states + to] / rows / self.typical);
        }
        Ok(())
    }

    /// Jumps over time at risk, or with covariates one Newton step.
    fn update(&self, _: &Chain, statistics: &[f64], update: &mut Update) -> Result<()> {
        let (Layout { moves, basis, .. }, terms) = (&*self.layout, self.layout.terms());
        for (&pair, exposure) in moves.iter().zip(self.exposures(update.values, statistics)) {
            let places: Vec<usize> = self.layout.places(pair).collect();
            let free: Vec<bool> = places.iter().map(|&at| update.free[at]).collect();
            let (directions, mut change) = (basis.directions(&free), vec![0.0; terms]);
            if directions.is_empty() || exposure.predicted[0] < NO_WEIGHT {
                continue;
            }
            if terms == 1 {
                change[0] = (exposure.jumps[0] / exposure.predicted[0]).ln();
            } else {
                let curvature = |x: &Direction, y: &Direction| {
                    x.project(|a| y.project(|b| exposure.predicted[a * terms + b]))
                };
                let rows = directions.iter().map(|x| directions.iter().map(|y| curvature(x, y)));
                let matrix: Vec<f64> = rows.flatten().collect();
                let slopes: Vec<f64> =
                    directions.iter().map(|x| x.project(|term| exposure.slope(term))).collect();
                let inverse = pseudo_inverse(&matrix, slopes.len());
                let steps: Vec<f64> =
                    inverse.chunks_exact(slopes.len()).map(|row| dot(row, &slopes)).collect();
                let largest = steps.iter().fold(MAX_STEP, |most, step| most.max(step.abs()));
                for (direction, step) in directions.iter().zip(steps) {
                    for &(term, by) in &direction.change {
                        change[term] += by * step * MAX_STEP / largest;
                    }
                }
            }
            update.set(places[0], (update.values[places[0]] * change[0].exp()).max(self.least()));
            for (&at, change) in places.iter().zip(change).skip(1) {
                update.set(at, update.values[at] + change);
            }
        }
        Ok(())
    }

    fn derivatives(
        &self,
        _: &Chain,
        values: &[f64],
        statistics: &[f64],
        out: &mut Derivatives,
    ) -> Result<()> {
        let (Layout { moves, basis, .. }, terms) = (&*self.layout, self.layout.terms());
        let mut columns: Vec<Vec<f64>> = (0..terms).map(|term| basis.column(term, true)).collect();
        for (&pair, exposure) in moves.iter().zip(self.exposures(values, statistics)) {
            // The intercept is the log of the intensity.
            columns[0][0] = values[pair.0 * self.layout.states + pair.1].max(1e-300).recip();
            let slopes: Vec<f64> = (0..terms).map(|term| exposure.slope(term)).collect();
            for (at, column) in self.layout.places(pair).zip(&columns) {
                out.gradient[at] += dot(column, &slopes);
            }
            out.add_root(self.layout.places(pair), || {
                let root = semidefinite_root(terms, |a, b| exposure.predicted[a * terms + b]);
                columns.iter().map(|column| combined(&root, column)).collect()
            });
        }
        Ok(())
    }

    fn mean_sojourns(&self, values: &[f64]) -> Result<Vec<f64>> {
        let rows = values.chunks_exact(self.layout.states);
        let means = rows.map(|row| row.iter().fold(0.0, |sum, rate| sum + rate).recip());
        self.covariates.is_empty().then(|| means.collect()).ok_or_else(varies)
    }
}
