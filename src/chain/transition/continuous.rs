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
use crate::limits::MAX_MAGNITUDE;
use crate::linear::{Design, Link, Predictor, Regressions, Slopes};
use crate::params::{Derivatives, Domain, NO_WEIGHT, ParameterBlock, Penalty, Ridge, Update};

const MAX_STATES: usize = 64;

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
    /// A group for each move, on the covariates less their origin.
    regressions: Regressions,
}

impl Layout {
    fn predictors(&self) -> impl Iterator<Item = &Predictor> {
        self.regressions.groups.iter().flatten()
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
    ridge: Option<Ridge>,
}

impl Continuous {
    pub fn new(
        setting: &mut TransitionSetting,
        (interval, covariates, slopes): (usize, &[usize], &Slopes),
        exact: &[usize],
        origin: &[f64],
    ) -> Result<Self> {
        let states = setting.states;
        ensure!(states <= MAX_STATES, "continuous time allows {MAX_STATES} states");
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
                    "an exact state must be absorbing, but row {state} of the intensities, counted from \
                     0, has a move in column {to}"
                );
            }
        }
        let pairs = (0..states * states).filter(|&at| setting.allowed[at]);
        let moves = pairs.map(|at| (at / states, at % states)).filter(|(from, to)| from != to);
        let moves: Vec<_> = moves.collect();
        let distances = distances(states, moves.iter().copied());

        let mut origin = origin.to_vec();
        origin.resize(covariates.len(), 0.0);
        ensure!(
            slopes.ridge == 0.0 || !covariates.is_empty(),
            "ridge acts on slopes: give covariates too"
        );
        let (mut scales, mut basis) = (setting.known.scales.clone(), setting.basis.cloned());
        for (at, (&column, origin)) in covariates.iter().zip(&origin).enumerate() {
            scales.iter_mut().skip(column).take(1).for_each(|scale| scale.mean -= origin);
            basis.iter_mut().for_each(|basis| basis.centres[at] -= origin);
        }
        let design = Design::new(covariates, slopes, &scales, basis.as_ref())?;
        let ridge = design.ridge.as_ref().map(Ridge::without_intercept);
        let (typical, all) = (setting.typical(interval), (0..covariates.len()).collect::<Arc<_>>());
        let least = if covariates.is_empty() { LEAST_JUMPS / typical } else { 1e-290 };
        let groups = moves.iter().map(|(from, to)| from * states + to).map(|first| {
            let (first_slope, limits) =
                (states * states + first * all.len(), (least, MAX_MAGNITUDE));
            vec![Predictor {
                first_slope,
                stored: Link::Log,
                limits,
                ..Predictor::new(first, all.clone())
            }]
        });
        let regressions = Regressions::new(design, groups.collect())?;
        let layout = Layout {
            states,
            moves,
            exact: (0..states).filter(|state| exact.contains(state)).collect(),
            possible: (0..states * states).filter(|&at| distances[at].is_some()).collect(),
            depth: distances.into_iter().flatten().max().unwrap_or(0),
            origin,
            regressions,
        };
        Ok(Self {
            layout: Arc::new(layout),
            graph: Arc::new(Graph::dense(states)),
            interval,
            covariates: covariates.to_vec(),
            typical,
            ridge,
        })
    }

    /// The statistics of the regressions, from those of an E-step under these values.
    fn regressed(&self, values: &[f64], statistics: &[f64]) -> Vec<f64> {
        Exponential::new(&self.layout, values).regressed(statistics)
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
        let mut exists = vec![false; states * states];
        self.layout.predictors().for_each(|own| exists[own.first] = true);
        let block = |name, shape, domain| ParameterBlock::of_transitions(name, shape, domain, 2);
        let coef = ParameterBlock {
            exists: exists.iter().flat_map(|&exists| vec![exists; covariates]).collect(),
            penalty: self.ridge.clone().map(|ridge| Penalty { ridge, units: vec![1.0] }),
            standard: Some(self.layout.regressions.design.standard(0..covariates, false)),
            ..block("coef", vec![states, states, covariates], Domain::Real)
        };
        let limits = self.layout.predictors().next().map_or((0.0, MAX_MAGNITUDE), |own| own.limits);
        let intensities = block("intensities", vec![states; 2], Domain::Rate);
        let intensities = ParameterBlock { exists, limits, in_logs: covariates > 0, ..intensities };
        [intensities].into_iter().chain((covariates > 0).then_some(coef)).collect()
    }

    fn neutral(&self) -> Vec<f64> {
        let Layout { states, ref moves, .. } = *self.layout;
        let mut values = vec![0.0; states * states * (1 + self.covariates.len())];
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
        self.layout.predictors().for_each(|own| matrix[own.first] = own.at(values, &shifted).exp());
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
        let (slopes, predicted) =
            statistics[states * states..].split_at_mut(self.layout.moves.len());
        for (at, &(from, to)) in self.layout.moves.iter().enumerate() {
            let chance = values[from * states + to] / rate;
            slopes[at] += chance * (weight(from, to) - weight(from, from));
            predicted[at] += chance * weight(from, from);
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
        let (regressions, own) =
            (&self.layout.regressions, self.regressed(update.values, statistics));
        if !self.covariates.is_empty() {
            regressions.update(&own, update);
            return Ok(());
        }
        for (predictor, (slope, predicted)) in
            self.layout.predictors().zip(regressions.intercepts(&own))
        {
            if predicted > NO_WEIGHT {
                predictor.shift((slope / predicted).max(-1.0).ln_1p(), update);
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
        self.layout.regressions.derivatives(values, &self.regressed(values, statistics), out);
        Ok(())
    }

    fn mean_sojourns(&self, values: &[f64]) -> Result<Vec<f64>> {
        let rows = values.chunks_exact(self.layout.states);
        let means = rows.map(|row| row.iter().fold(0.0, |sum, rate| sum + rate).recip());
        self.covariates.is_empty().then(|| means.collect()).ok_or_else(varies)
    }
}
