//! A model: a structure and the values of its parameters, ready to score rows.

mod constants;
mod custom;
mod events;
mod histories;
mod order;
mod posterior;
mod spec;
mod structure;

use std::borrow::Cow;
use std::sync::Arc;

use histories::Repeated;
use ndarray::Array1;
pub(crate) use posterior::{Posterior, Shifts};
pub use spec::{Part, Spec};
pub(crate) use structure::{Placed, Statistics, StatisticsMut, Structure};

use crate::chain::{Chain, unchanging};
use crate::data::profile::Extent;
use crate::data::rows::Loaded;
use crate::emission::Density;
use crate::error::{Error, Result};
use crate::numeric::add_to;
use crate::params::{Derivatives, Parameters};
use crate::simd::grid::Order;
use crate::simd::lanes::*;

/// A hidden Markov model. It never changes, and is cheap to clone and safe to share.
#[derive(Clone)]
pub struct Model {
    pub(crate) structure: Arc<Structure>,
    pub(crate) values: Arc<Vec<f64>>,
    pub(crate) chain: Arc<Chain>,
    densities: Arc<Vec<Box<dyn Density>>>,
    /// Only within a variational fit.
    pub(crate) posterior: Option<Arc<Posterior>>,
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut model = formatter.debug_struct("Model");
        model.field("spec", self.spec()).field("parameters", &self.parameters()).finish()
    }
}

impl Model {
    /// Checks a full set of parameters and makes a model of them.
    pub fn new(spec: Spec, parameters: &Parameters) -> Result<Self> {
        let structure = Structure::new(spec, parameters, &Extent::UNKNOWN)?;
        let missing = structure.missing(parameters);
        if !missing.is_empty() {
            let parameters = missing.into_iter().map(String::from).collect();
            return Err(Error::MissingValues { parameters });
        }
        let values = structure.values_from(parameters)?;
        Self::from_values(&Arc::new(structure), values)
    }

    pub(crate) fn from_values(structure: &Arc<Structure>, mut values: Vec<f64>) -> Result<Self> {
        let chain = structure.chain.chain(&mut values[structure.chain_values.clone()])?;
        let densities = structure.parts.iter().map(|part| {
            let own = part.family.density(&values[part.values.clone()])?;
            Ok(Repeated::boxed(own, chain.graph.histories / part.histories))
        });
        Ok(Self {
            densities: Arc::new(densities.collect::<Result<_>>()?),
            structure: structure.clone(),
            values: Arc::new(values),
            chain: Arc::new(chain),
            posterior: None,
        })
    }

    /// The same model for data that also says what is known of each row's state. After its own
    /// columns comes one of labels, or if `weights` K that hold the log of a weight on each state.
    pub fn labelled(&self, weights: bool) -> Result<Self> {
        Self::new(self.spec().labelled(weights), &self.parameters())
    }

    /// The same model for data with more columns after its own: if it has `gaps`, the steps from
    /// the previous row to each; and if some sequences `ended`, a 1 in the last row of each of those.
    pub fn marked(&self, gaps: bool, ended: bool) -> Result<Self> {
        Self::new(self.spec().marked(gaps, ended), &self.parameters())
    }

    /// The same emissions on another chain.
    pub(crate) fn with_chain(&self, chain: impl Into<Arc<Chain>>) -> Self {
        Self { chain: chain.into(), ..self.clone() }
    }

    /// The same model for rows to come, one step after another.
    pub(crate) fn prospective(&self) -> Self {
        self.with_chain(self.chain.stepwise().prospective())
    }

    /// Whether it can be [`Self::marked`] for gaps.
    pub fn jumps(&self) -> bool {
        self.structure.chain.jumps()
    }

    /// The most earlier rows that the density of a row depends on.
    pub fn look_back(&self) -> usize {
        self.structure.inputs.reach()
    }

    /// What densities call a state that has lasted for as long as the chain remembers.
    pub(crate) fn lasting(&self, state: usize) -> usize {
        unchanging(state, self.states(), self.chain.graph.states)
    }

    /// The model's shape.
    pub fn spec(&self) -> &Spec {
        &self.structure.spec
    }

    /// The number of hidden states.
    pub fn states(&self) -> usize {
        self.spec().states
    }

    /// A copy of every parameter.
    pub fn parameters(&self) -> Parameters {
        self.structure.parameters(&self.values)
    }

    /// The mean number of rows in a sojourn in each state. It is infinite if the state is never
    /// left.
    pub fn expected_durations(&self) -> Result<Array1<f64>> {
        Ok(self.structure.mean_stays(&self.values)?.into())
    }

    /// For each state with a duration family, the share of its sojourns that outlast the ages that
    /// are tracked exactly. Those go on with a constant chance of leaving. Other states have zero.
    pub fn untracked_stays(&self) -> Array1<f64> {
        self.structure.chain.transitions.untracked_sojourns(self.chain.base()).into()
    }

    /// The long-run share of rows in each state. It is an error if that depends on the start.
    pub fn stationary_distribution(&self) -> Result<Array1<f64>> {
        Ok(self.structure.chain.transitions.long_run_shares(self.transition_values())?.into())
    }

    pub(crate) fn transition_values(&self) -> &[f64] {
        &self.values[self.structure.chain.transition_values.clone()]
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = (&Placed, &dyn Density)> {
        self.structure.parts.iter().zip(self.densities.iter().map(|density| &**density))
    }

    /// Writes each state's log-density of each row.
    pub(crate) fn write_logs(&self, level: Level, loaded: &Loaded, out: &mut [Lanes]) {
        for (index, (part, density)) in self.parts().enumerate() {
            let rows = loaded.rows(level, part.inputs.clone());
            if index == 0 { density.write_log(&rows, out) } else { density.add_log(&rows, out) }
        }
        if self.densities.is_empty() {
            out.fill(Lanes::ZERO);
        }
        if self.has_events() {
            self.add_events(level, loaded, out);
        }
    }

    /// Writes the densities themselves if there is a shortcut to them.
    pub(crate) fn write_plain(
        &self,
        level: Level,
        loaded: &Loaded,
        out: (&mut [Lanes], Order),
    ) -> bool {
        let ([only], [part]) = (&self.densities[..], &self.structure.parts[..]) else {
            return false;
        };
        !self.has_events() && only.write_plain(&loaded.rows(level, part.inputs.clone()), out)
    }

    /// Adds the statistics of the emissions and the ends, for rows on which each state has these `weights`.
    pub(crate) fn accumulate(
        &self,
        level: Level,
        loaded: &Loaded,
        weights: &[Lanes],
        statistics: &mut [f64],
    ) {
        let StatisticsMut { emissions, ends, .. } = self.structure.statistics_mut(statistics);
        for (part, density) in self.parts() {
            let rows = loaded.rows(level, part.inputs.clone());
            density.accumulate(&rows, weights, &mut emissions[part.statistics.clone()]);
        }
        self.count_ends(level, loaded, weights, ends);
    }

    /// Rough nanoseconds of a forward pass over one row.
    pub(crate) fn cost(&self) -> f64 {
        self.structure.cost(self.transitions_cost())
    }

    /// The part of that which the chain takes.
    pub(crate) fn transitions_cost(&self) -> f64 {
        let graph = &self.chain.graph;
        let per_edge = if self.chain.is_varying() {
            2.0
        } else if graph.is_dense() || self.chain.life_tables.is_some() {
            0.05
        } else {
            0.5
        };
        per_edge * graph.edge_count() as f64
    }

    /// The K x K expected transitions between states.
    pub(crate) fn counts<'a>(&self, statistics: Statistics<'a>) -> Cow<'a, [f64]> {
        self.chain.transition_counts(statistics.chain.transitions)
    }

    /// The expected rows in each state.
    pub(crate) fn occupancy(&self, statistics: Statistics) -> Vec<f64> {
        let mut rows = statistics.chain.starts.to_vec();
        self.counts(statistics).chunks_exact(self.states()).for_each(|row| add_to(&mut rows, row));
        rows
    }

    /// Adds the derivatives of the log-likelihood, from the statistics of an E-step under this model.
    pub(crate) fn derivatives(&self, statistics: Statistics, out: &mut Derivatives) -> Result<()> {
        for Placed { family, values, statistics: own, .. } in &self.structure.parts {
            let own = &statistics.emissions[own.clone()];
            family.derivatives(&self.values[values.clone()], own, &mut out.part(values.clone()));
        }
        let own = self.structure.chain_values.clone();
        self.structure.chain.derivatives(
            (&self.chain, &self.values[own.clone()]),
            statistics.chain,
            &mut out.part(own),
        )
    }

    /// The gradient alone, from the flat statistics of such an E-step.
    pub(crate) fn gradient_from(&self, statistics: &[f64]) -> Result<Vec<f64>> {
        let (mut gradient, wanted) = (vec![0.0; self.values.len()], vec![false; self.values.len()]);
        let statistics = self.structure.statistics(statistics);
        self.derivatives(
            statistics,
            &mut Derivatives::new(&mut gradient, &wanted, &mut Vec::new()),
        )?;
        Ok(gradient)
    }

    /// The statistics of an E-step are the emissions', the starts', the ends' and the transitions'.
    pub(crate) fn statistics_len(&self) -> usize {
        self.structure.statistics_lens().iter().sum::<usize>() + self.chain.statistics_len()
    }
}
