//! Limits on the runs of a decoded path, as a larger chain that has no other paths.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Chain;
use crate::error::{Result, ensure};
use crate::limits::MAX_SUBSTATES;

/// Limits in rows, by state. A run cut by the edge of a sequence is exempt from its minimum.
#[derive(Clone, Debug, Default)]
pub struct RunLimits {
    /// The shortest run of a state.
    pub min_duration: BTreeMap<usize, usize>,
    /// The longest run of a state.
    pub max_duration: BTreeMap<usize, usize>,
    /// The fewest rows between two runs of a state.
    pub min_gap: BTreeMap<usize, usize>,
}

/// All that the limits need to know of a path so far.
#[derive(Clone, PartialEq, Eq, Hash)]
struct History {
    state: usize,
    /// The rows in this run, counted only if it has a maximum.
    age: usize,
    /// The rows that this run must still have.
    owed: usize,
    /// The states that cannot return yet, in order, with the rows that must still pass.
    barred: Vec<(usize, usize)>,
}

impl RunLimits {
    fn check(&self, states: usize) -> Result<()> {
        for (&state, _) in self.min_duration.iter().chain(&self.max_duration).chain(&self.min_gap) {
            ensure!(
                state < states,
                "a limit names state {state} but the model has {states} states"
            );
        }
        for (state, &max) in &self.max_duration {
            let min = self.min_duration.get(state).map_or(1, |&min| min.max(1));
            ensure!(
                max >= min,
                "max_duration for state {state} is {max}: it must be at least {min}"
            );
        }
        Ok(())
    }

    fn opening(&self, state: usize) -> History {
        let age = usize::from(self.max_duration.contains_key(&state));
        History { state, age, owed: 0, barred: Vec::new() }
    }

    /// The history after one more row in `state`, if the limits allow it.
    fn extend(&self, past: &History, state: usize) -> Option<History> {
        if state != past.state && past.owed > 0 || past.barred.iter().any(|bar| bar.0 == state) {
            return None;
        }
        let mut next = self.opening(state);
        if state == past.state {
            (next.age, next.owed) = (next.age + past.age, past.owed.saturating_sub(1));
        } else {
            next.owed = self.min_duration.get(&state).map_or(0, |min| min.saturating_sub(1));
        }
        let gap = self.min_gap.get(&past.state).filter(|_| state != past.state);
        let barred = past.barred.iter().copied().chain(gap.map(|&gap| (past.state, gap)));
        next.barred =
            barred.filter(|bar| bar.1 > 1).map(|(state, rows)| (state, rows - 1)).collect();
        // Histories that differ only in the order of their bars are one.
        next.barred.sort_unstable();
        self.max_duration.get(&state).is_none_or(|&max| next.age <= max).then_some(next)
    }

    /// The chain of the paths within these limits, for sequences of up to `longest` rows.
    pub(crate) fn apply(&self, base: &Chain, longest: usize) -> Result<Chain> {
        self.check(base.graph.model_states())?;
        let mut limits = self.clone();
        limits.max_duration.retain(|_, max| *max < longest);
        limits
            .min_duration
            .values_mut()
            .chain(limits.min_gap.values_mut())
            .for_each(|rows| *rows = longest.min(*rows));
        limits.product(base)
    }

    /// The product of a chain with every history that can arise in it.
    fn product(&self, base: &Chain) -> Result<Chain> {
        let graph = &base.graph;
        let opening = (0..graph.substates()).filter(|&substate| base.start[substate] > 0.0);
        let mut nodes: Vec<_> =
            opening.map(|substate| (substate, self.opening(graph.current(substate)))).collect();
        let openings = nodes.len();
        let mut found: HashMap<_, _> = nodes.iter().cloned().zip(0..).collect();
        let mut edges = Vec::new();
        let mut from = 0;
        while let Some((node, past)) = nodes.get(from).cloned() {
            for link in graph.links().outgoing.of(node) {
                let target = link.node as usize;
                let is_silent = target >= graph.substates();
                let next = if is_silent {
                    Some(past.clone())
                } else {
                    self.extend(&past, graph.current(target))
                };
                let Some(next) = next else { continue };
                let to = *found.entry((target, next)).or_insert_with_key(|key| {
                    nodes.push(key.clone());
                    nodes.len() - 1
                });
                edges.push((from, to, link.edge as usize));
            }
            ensure!(
                nodes.len() <= MAX_SUBSTATES && edges.len() <= 20 * MAX_SUBSTATES,
                "these limits need more than {MAX_SUBSTATES} combinations of state and run length: \
                 shorten them, or put gaps on fewer states"
            );
            from += 1;
        }
        // In the base order, substates come before silent states and ties still go to the lowest
        // state.
        let mut order: Vec<usize> = (0..nodes.len()).collect();
        order.sort_by_key(|&node| nodes[node].0);
        let mut place = vec![0; nodes.len()];
        order.iter().zip(0..).for_each(|(&node, at)| place[node] = at);
        let substates = &order[..order.partition_point(|&node| nodes[node].0 < graph.substates())];
        let start = substates
            .iter()
            .map(|&node| if node < openings { base.start[nodes[node].0] } else { 0.0 });
        let weights = base.weights.of_edges(edges.iter().map(|edge| edge.2));
        let product = graph.with_edges(
            substates.iter().map(|&node| graph.state_of[nodes[node].0]).collect(),
            nodes.len() - substates.len(),
            edges.iter().map(|&(from, to, _)| (place[from], place[to])).collect(),
        );
        Ok(Chain::new(Arc::new(product), start.collect(), weights))
    }
}
