//! A chain that remembers its last few states, for emissions that depend on them.
//!
//! Its graph is the product of another with every history. An expanded state is numbered by the
//! present state and then the earlier ones, newest first, as the digits of a number in base K.

use std::sync::Arc;

use super::{Chain, Graph, Layer};
use crate::error::{Result, ensure};
use crate::limits::MAX_SUBSTATES;

/// The share of a start that [`Chain::scaled_start`] gives to histories that no sequence begins with.
pub(super) const FAINT_START: f64 = 1e-150;

pub(super) struct History {
    graph: Arc<Graph>,
    /// For each edge, the one that it copies.
    edges: Arc<Vec<usize>>,
    /// For each substate: the one that it copies, and whether its history is its own state's alone.
    copies: Vec<(usize, bool)>,
}

/// The number of a history in which every one of the `histories`' places holds `state`.
pub(crate) fn unchanging(state: usize, states: usize, histories: usize) -> usize {
    state * (histories - 1) / (states - 1).max(1)
}

impl History {
    /// `histories` is a power of the number of states.
    pub fn new(base: &Graph, histories: usize) -> Result<Self> {
        let (states, substates) = (base.states, base.substates());
        ensure!(
            base.nodes().saturating_mul(histories) <= MAX_SUBSTATES
                && base.edge_count().saturating_mul(histories) <= 20 * MAX_SUBSTATES,
            "centred lags need more than {MAX_SUBSTATES} combinations of state, run length and \
             earlier states: use fewer lags or states, or a lower duration_limit"
        );
        let mut nodes: Vec<_> =
            (0..substates).flat_map(|at| (0..histories).map(move |past| (at, past))).collect();
        nodes.sort_by_key(|&(at, past)| (base.state(at), past, at));
        let mut place: Vec<u32> = (0..(base.nodes() * histories) as u32).collect();
        nodes.iter().zip(0..).for_each(|(&(at, past), new)| place[at * histories + past] = new);

        let (mut ends, mut edges) = (Vec::new(), Vec::new());
        for (edge, (from, to)) in base.edges().enumerate() {
            for past in 0..histories {
                // A silent state holds the history that the next row will have.
                let next = match from < substates {
                    true => (base.state(from) * histories + past) / states,
                    false => past,
                };
                ends.push((place[from * histories + past], place[to * histories + next]));
                edges.push(edge);
            }
        }
        let state_of = nodes.iter().map(|&(at, past)| (base.state(at) * histories + past) as u32);
        let silent_states = base.silent_states * histories;
        let graph = Graph::sparse(states * histories, state_of.collect(), silent_states, ends);
        let copy = |&(at, past)| (at, past == unchanging(base.state(at), states, histories));
        Ok(Self {
            graph: Arc::new(graph.remembering(histories)),
            edges: Arc::new(edges),
            copies: nodes.iter().map(copy).collect(),
        })
    }

    /// The rows that would see a history from before the first are not scored, so any will do.
    pub fn chain(&self, base: Chain) -> Chain {
        let start = |own: &[f64], others: f64| {
            let share = |&(at, is_own): &(usize, bool)| own[at] * if is_own { 1.0 } else { others };
            self.copies.iter().map(share).collect()
        };
        let starts = (start(&base.start, 0.0), Some(start(base.start_when_scaled(), FAINT_START)));
        let weights = base.weights.of_edges(self.edges.iter().copied());
        Chain::over(base, Layer::History(self.edges.clone()), self.graph.clone(), starts, weights)
    }
}
