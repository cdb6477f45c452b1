//! How the hidden state moves.
//!
//! A [`Chain`] is a weighted [`Graph`] over *substates*. In a plain model each state has one.
//! Durations and limits on run length expand a state into several, and need nothing else from the
//! recursions. A [`ChainModel`] turns parameters into a chain, and statistics into parameters.
//!
//! Over the chain of a transition model may lie three *layers*, each of which makes a chain from
//! any other: one for sequences that end, one that remembers earlier states, and one across gaps.

mod ends;
mod gaps;
mod graph;
mod history;
mod initial;
pub(crate) mod kernel;
mod life_table;
mod model;
mod origins;
mod powers;
mod run_limits;
mod transition;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

pub(crate) use graph::{Graph, is_left_right};
pub(crate) use history::unchanging;
pub(crate) use initial::Beginning;
pub(crate) use life_table::{LifeTable, LifeTables};
pub(crate) use model::{ChainModel, ChainStatistics, Layers};
pub(crate) use origins::Origins;
pub use run_limits::RunLimits;
pub use transition::Transitions;
pub(crate) use transition::{TransitionSetting, renumbered_pairs};

use crate::data::rows::{Loaded, Rows};
use crate::simd::lanes::{Lanes, Level};

pub(crate) struct Chain {
    pub graph: Arc<Graph>,
    /// The probability of starting in each substate.
    pub start: Vec<f64>,
    /// The same with a negligible share for substates that no sequence begins in. Scaled arithmetic
    /// cannot tell a zero from an underflow, and would give up on it.
    scaled_start: Option<Vec<f64>>,
    pub weights: Weights,
    /// The same transitions by sojourn, if they have durations.
    pub life_tables: Option<Arc<LifeTables>>,
    /// A dense constant chain's matrix in the layouts that products need: plain, then as logs.
    matrices: [OnceLock<kernel::Matrices>; 2],
    /// The chain that this is a layer over.
    under: Option<(Arc<Chain>, Layer)>,
}

enum Layer {
    Ends,
    /// For each edge, the one that it copies.
    History(Arc<Vec<usize>>),
    Gaps,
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
/// entries is a column that is `rows.chunks()` long.
pub(crate) trait RowWeights: Send + Sync {
    /// The entries of the matrix, for a model with so many states.
    fn entries(&self, states: usize) -> usize {
        states * states
    }

    /// The matrix for one row's inputs.
    fn matrix(&self, inputs: &[f64]) -> Vec<f64>;

    /// [`Self::matrix`] by way of [`Self::write`], which writes so many `entries`.
    fn written_at(&self, inputs: &[f64], entries: usize) -> Vec<f64> {
        let loaded = Loaded::from_fn(inputs.len(), 1, |input, _| inputs[input]);
        let mut out = vec![Lanes::ZERO; entries];
        self.write(&loaded.rows(Level::new(), 0..inputs.len()), false, &mut out);
        let is_known = !inputs.iter().any(|input| input.is_nan());
        out.iter().map(|entry| if is_known { entry.0[0] } else { f64::NAN }).collect()
    }

    /// Writes the matrix out of each row, or its `logs`.
    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]);

    /// Writes the logs that best paths take. They differ if a weight stands for many paths.
    fn write_best(&self, rows: &Rows, out: &mut [Lanes]) {
        self.write(rows, true, out);
    }

    /// Its statistics begin with the K² expected counts of transitions from row to row.
    fn statistics_len(&self) -> usize;

    /// Adds the statistics of `transitions`: the posterior of each transition out of each row.
    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]);

    /// Itself, if it can also work in the sweep's own layout.
    fn works_by_step(&self) -> Option<&dyn ByStep> {
        None
    }

    /// The K² expected moves, if the state may move more than once between two rows.
    fn moves(&self, _statistics: &[f64]) -> Option<Vec<f64>> {
        None
    }

    /// The probabilities of rows yet to be seen, if these weights are not those.
    fn prospective(&self) -> Option<Arc<dyn RowWeights>> {
        None
    }
}

/// [`RowWeights`] of a dense graph in scaled arithmetic, where a chunk is one step of eight
/// segments. This spares the copies between layouts, and working out the matrices twice.
pub(crate) trait ByStep {
    /// Writes each chunk's matrix after the last one's.
    fn write_grid(&self, rows: &Rows, grid: &mut [Lanes]);

    /// Adds the statistics that follow the K² counts, given a column for each entry with the slope
    /// of the log-likelihood in it. That is its posterior over its probability.
    fn accumulate_slopes(&self, rows: &Rows, slopes: &mut [Lanes], statistics: &mut [f64]);
}

impl Chain {
    fn new(graph: Arc<Graph>, start: Vec<f64>, weights: Weights) -> Self {
        let (scaled_start, life_tables, matrices, under) = Default::default();
        Self { graph, start, scaled_start, weights, life_tables, matrices, under }
    }

    /// A layer over another chain, with its start and its [`Self::scaled_start`].
    fn over(
        under: Self,
        layer: Layer,
        graph: Arc<Graph>,
        (start, scaled_start): (Vec<f64>, Option<Vec<f64>>),
        weights: Weights,
    ) -> Self {
        let under = Some((Arc::new(under), layer));
        Self { scaled_start, under, ..Self::new(graph, start, weights) }
    }

    /// The start for scaled arithmetic.
    pub fn start_when_scaled(&self) -> &[f64] {
        self.scaled_start.as_ref().unwrap_or(&self.start)
    }

    /// The transition model's own chain, under all the layers.
    pub fn base(self: &Arc<Self>) -> &Arc<Self> {
        self.under.as_ref().map_or(self, |(under, _)| under.base())
    }

    /// The statistics of its transitions as those of [`Self::base`]. See [`gaps::step_counts`].
    fn of_base<'a>(&self, statistics: Cow<'a, [f64]>, discounted: bool) -> Cow<'a, [f64]> {
        let Some((under, layer)) = &self.under else { return statistics };
        let statistics = match layer {
            Layer::Gaps => gaps::step_counts(&under.graph, &statistics, discounted).into(),
            Layer::History(edges) if !self.is_varying() => {
                let mut counts = vec![0.0; under.graph.edge_count()];
                edges.iter().zip(&*statistics).for_each(|(&edge, count)| counts[edge] += count);
                counts.into()
            }
            _ => statistics,
        };
        under.of_base(statistics, discounted)
    }

    /// The chain with no layer for gaps, which takes one step at a time.
    pub fn stepwise(self: &Arc<Self>) -> &Arc<Self> {
        match &self.under {
            Some((under, Layer::Gaps)) => under,
            _ => self,
        }
    }

    /// The statistics of its transitions as those of [`Self::stepwise`].
    pub fn of_stepwise<'a>(&self, statistics: &'a [f64], discounted: bool) -> Cow<'a, [f64]> {
        match &self.under {
            Some((under, Layer::Gaps)) => {
                gaps::step_counts(&under.graph, statistics, discounted).into()
            }
            _ => statistics.into(),
        }
    }

    /// The chain whose weights are the probabilities of rows yet to be seen.
    pub fn prospective(self: &Arc<Self>) -> Arc<Self> {
        let Weights::Varying { by_row, entries } = &self.weights else { return self.clone() };
        let Some(by_row) = by_row.prospective() else { return self.clone() };
        let weights = Weights::Varying { by_row, entries: entries.clone() };
        Arc::new(Self::new(self.graph.clone(), self.start.clone(), weights))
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

    pub fn by_step(&self) -> Option<&dyn ByStep> {
        let Weights::Varying { by_row, .. } = &self.weights else { return None };
        by_row.works_by_step().filter(|_| self.graph.is_dense())
    }

    /// The number of columns that its [`RowWeights`] write, if it has any.
    pub fn entries_len(&self) -> usize {
        let Weights::Varying { by_row, .. } = &self.weights else { return 0 };
        by_row.entries(self.graph.model_states())
    }

    /// The K x K expected transitions from row to row, from the statistics of the transitions.
    pub fn transition_counts<'a>(&self, statistics: &'a [f64]) -> Cow<'a, [f64]> {
        let (graph, states) = (&self.graph, self.graph.model_states());
        if graph.is_dense() || self.is_varying() {
            return Cow::Borrowed(&statistics[..states * states]);
        }
        Cow::Owned(graph.between_states(statistics))
    }

    /// The same with the moves that happen between rows, in gaps or in continuous time.
    pub fn moves(self: &Arc<Self>, statistics: &[f64]) -> Vec<f64> {
        let (base, statistics) = (self.base(), self.of_base(statistics.into(), false));
        let unseen = match &base.weights {
            Weights::Varying { by_row, .. } => by_row.moves(&statistics),
            Weights::Constant(_) => None,
        };
        unseen.unwrap_or_else(|| base.transition_counts(&statistics).into_owned())
    }

    /// The length of the statistics of the transitions.
    pub fn statistics_len(&self) -> usize {
        match &self.weights {
            Weights::Constant(weights) => weights.len(),
            Weights::Varying { by_row, .. } => by_row.statistics_len(),
        }
    }
}
