//! The parameters of a chain, as two parts: where a sequence starts, and how its state moves.

use std::sync::Arc;

use super::initial::{self, Initial};
use super::transition::{TransitionModel, TransitionSetting, Transitions};
use super::{Chain, is_left_right};
use crate::error::{Result, invalid};
use crate::params::{Derivatives, ParameterBlock, Update};

/// What an E-step gathers for the chain.
#[derive(Clone, Copy)]
pub(crate) struct ChainStatistics<'a> {
    /// The expected number of sequences that start in each state.
    pub starts: &'a [f64],
    /// The expected count of each edge, or what [`RowWeights`](super::RowWeights) gather.
    pub transitions: &'a [f64],
}

/// Its values are the K probabilities of the start, and then those of the transition model.
pub(crate) struct ChainModel {
    pub states: usize,
    /// Which transitions between states can happen, in row-major order.
    pub allowed: Vec<bool>,
    pub initial: Box<dyn Initial>,
    pub transitions: Box<dyn TransitionModel>,
}

impl ChainModel {
    pub fn new(
        kind: &Transitions,
        stationary: bool,
        mut setting: TransitionSetting,
    ) -> Result<Self> {
        let (states, transitions) = (setting.states, kind.build(&mut setting)?);
        let initial = initial::build(stationary, &*transitions)?;
        if let Some(stuck) =
            setting.allowed.chunks_exact(states).position(|row| !row.contains(&true))
        {
            return Err(invalid!(
                "state {stuck} has no move: allow one, and to make it absorbing let it move to \
                 itself with no duration family"
            ));
        }
        Ok(Self { states, allowed: setting.allowed, initial, transitions })
    }

    pub fn blocks(&self) -> Vec<ParameterBlock> {
        [vec![self.initial.block(self.states)], self.transitions.blocks()].concat()
    }

    /// Valid values that favour no state.
    pub fn neutral(&self) -> Vec<f64> {
        [vec![1.0 / self.states as f64; self.states], self.transitions.neutral()].concat()
    }

    /// Whether the chain can never return to an earlier state.
    pub fn is_left_right(&self) -> bool {
        self.states > 1 && is_left_right(self.states, &self.allowed)
    }

    /// Whether all its chains have the same graph, and so can share lanes.
    pub fn has_one_graph(&self) -> bool {
        self.transitions.graph().is_some()
    }

    /// Whether its chains are one constant matrix, and are worked on as such.
    pub fn is_dense(&self) -> bool {
        let is_dense = self.transitions.graph().is_some_and(|graph| graph.is_dense());
        is_dense && self.transitions.inputs().is_empty()
    }

    /// Sets any values that follow from the others, and makes the chain.
    pub fn chain(&self, values: &mut [f64]) -> Result<Chain> {
        let (start, rest) = values.split_at_mut(self.states);
        self.initial.derive(start, &*self.transitions, rest)?;
        let (graph, weights) = self.transitions.weights(rest)?;
        // A sequence begins in the first substate of its first state.
        let is_first = |at: usize| at == 0 || graph.state(at - 1) != graph.state(at);
        let start = (0..graph.substates())
            .map(|at| if is_first(at) { start[graph.state(at)] } else { 0.0 });
        let chain = Chain::new(graph.clone(), start.collect(), weights);
        Ok(Chain { life_tables: self.transitions.life_tables(&chain, rest).map(Arc::new), ..chain })
    }

    /// Starting values that move about as often as the positive `counts` between states say.
    pub fn start(&self, counts: &[f64], update: &mut Update) -> Result<()> {
        self.transitions.start(counts, &mut update.part(self.states..update.values.len()))
    }

    /// The M-step. `chain` is the one that the statistics were gathered under.
    pub fn update(
        &self,
        chain: &Chain,
        statistics: ChainStatistics,
        update: &mut Update,
    ) -> Result<()> {
        self.initial.update((&*self.transitions, chain), statistics, update)
    }

    pub fn derivatives(
        &self,
        (chain, values): (&Chain, &[f64]),
        statistics: ChainStatistics,
        out: &mut Derivatives,
    ) -> Result<()> {
        let counts = self.initial.derivatives((&*self.transitions, chain), values, statistics, out);
        let own = self.states..values.len();
        self.transitions.derivatives(chain, &values[own.clone()], &counts, &mut out.part(own))
    }
}
