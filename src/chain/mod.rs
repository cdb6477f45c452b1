//! How the hidden state moves.
//!
//! A [`Chain`] is a weighted [`Graph`] over *substates*. In a plain model each state has one.
//! Durations and limits on run length expand a state into several, and need nothing else from the
//! recursions. A [`ChainModel`] turns parameters into a chain, and statistics into parameters.

mod graph;
mod initial;
pub(crate) mod kernel;
mod life_table;
mod model;
mod origins;
mod run_limits;
mod transition;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

pub(crate) use graph::{Graph, is_left_right};
pub(crate) use life_table::{LifeTable, LifeTables};
pub(crate) use model::{ChainModel, ChainStatistics};
pub(crate) use origins::Origins;
pub use run_limits::RunLimits;
pub use transition::Transitions;
pub(crate) use transition::{TransitionSetting, renumbered_pairs};

use crate::data::rows::Rows;
use crate::simd::lanes::Lanes;

pub(crate) struct Chain {
    pub graph: Arc<Graph>,
    /// The probability of starting in each substate.
    pub start: Vec<f64>,
    pub weights: Weights,
    /// The same transitions by sojourn, if they have durations.
    pub life_tables: Option<Arc<LifeTables>>,
    /// A dense constant chain's matrix in the layouts that products need: plain, then as logs.
    matrices: [OnceLock<kernel::Matrices>; 2],
}

pub(crate) enum Weights {
    /// The probability of each edge.
    Constant(Vec<f64>),
    /// Probabilities that change from row to row, and which of them each edge takes.
    Varying { by_row: Arc<dyn RowWeights>, entries: Vec<usize> },
}

impl Weights {
    /// Those of a graph in which each edge stands for one of these.
    fn of_edges(&self, edges: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Constant(weights) => Self::Constant(edges.map(|edge| weights[edge]).collect()),
            Self::Varying { by_row, entries } => Self::Varying {
                by_row: by_row.clone(),
                entries: edges.map(|edge| entries[edge]).collect(),
            },
        }
    }
}

/// A transition matrix for each row, from the inputs of a transition model. In a block, each of its
/// K² entries is a column that is `rows.chunks()` long.
pub(crate) trait RowWeights: Send + Sync {
    /// The matrix for one row's inputs.
    fn matrix(&self, inputs: &[f64]) -> Vec<f64>;

    /// Writes the matrix out of each row, or its `logs`.
    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]);

    /// Its statistics begin with the K² expected counts of transitions.
    fn statistics_len(&self) -> usize;

    /// Adds the statistics of `transitions`: the posterior of each transition out of each row.
    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]);
}

impl Chain {
    fn new(graph: Arc<Graph>, start: Vec<f64>, weights: Weights) -> Self {
        Self { graph, start, weights, life_tables: None, matrices: Default::default() }
    }

    /// The probability of each edge for the transition into a row with these covariates.
    pub fn weights_at(&self, covariates: &[f64]) -> Cow<'_, [f64]> {
        match &self.weights {
            Weights::Constant(weights) => Cow::Borrowed(weights),
            Weights::Varying { by_row, entries } => {
                let matrix = by_row.matrix(covariates);
                entries.iter().map(|&entry| matrix[entry]).collect()
            }
        }
    }

    /// Moves plain probabilities over the substates one row ahead, along edges of these `weights`.
    pub fn step(&self, weights: &[f64], from: &[f64], to: &mut [f64]) {
        if self.graph.is_dense() {
            to.fill(0.0);
            for (from, weights) in from.iter().zip(weights.chunks_exact(to.len())) {
                to.iter_mut().zip(weights).for_each(|(to, weight)| *to += from * weight);
            }
            return;
        }
        for (substate, to) in to.iter_mut().enumerate() {
            *to = 0.0;
            self.graph.for_each_source(substate, |source, first, second| {
                *to += from[source] * weights[first] * second.map_or(1.0, |edge| weights[edge]);
            });
        }
    }

    /// The mean of a value for each substate one row later, from each substate.
    pub fn step_back(&self, weights: &[f64], later: &[f64]) -> Vec<f64> {
        let mut earlier = vec![0.0; later.len()];
        for (substate, value) in later.iter().enumerate().filter(|(_, value)| **value != 0.0) {
            self.graph.for_each_source(substate, |source, first, second| {
                earlier[source] +=
                    value * weights[first] * second.map_or(1.0, |edge| weights[edge]);
            });
        }
        earlier
    }

    pub fn is_varying(&self) -> bool {
        matches!(self.weights, Weights::Varying { .. })
    }

    /// The number of weights that each row has of its own: every edge's, or none.
    pub fn varying_edges(&self) -> usize {
        if self.is_varying() { self.graph.edge_count() } else { 0 }
    }

    /// The K x K expected transitions between states, from the statistics of the transitions.
    pub fn transition_counts<'a>(&self, statistics: &'a [f64]) -> Cow<'a, [f64]> {
        let (graph, states) = (&self.graph, self.graph.states);
        if graph.is_dense() || self.is_varying() {
            return Cow::Borrowed(&statistics[..states * states]);
        }
        // Silent state `s` is the way out of state `s`, so a jump is counted as it leaves that.
        let state =
            |node: usize| node.checked_sub(graph.substates()).unwrap_or_else(|| graph.state(node));
        let mut counts = vec![0.0; states * states];
        for ((from, to), count) in
            graph.edges().zip(statistics).filter(|((_, to), _)| *to < graph.substates())
        {
            counts[state(from) * states + state(to)] += count;
        }
        Cow::Owned(counts)
    }

    /// The length of the statistics of the transitions.
    pub fn statistics_len(&self) -> usize {
        match &self.weights {
            Weights::Constant(weights) => weights.len(),
            Weights::Varying { by_row, .. } => by_row.statistics_len(),
        }
    }
}
