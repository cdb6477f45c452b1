//! The moves that decided states may make.
//!
//! A decision that is forced early may later be off the best path, which can then be somewhere that
//! no move leads to. The decisions take a detour: the fewest allowed moves back to that path. The
//! other paths are not pruned, since they hold the evidence for every later change of state.

use std::sync::{Arc, OnceLock};

use crate::chain::{Chain, Graph, Weights};
use crate::model::Model;

pub(in crate::inference) struct Moves {
    pub graph: Arc<Graph>,
    /// The chain that takes one step at a time.
    stepwise: Arc<Chain>,
    /// Between the model's states.
    allowed: Vec<bool>,
    /// For each substate: the others that it can move to, most probable first.
    successors: OnceLock<Vec<Vec<usize>>>,
}

impl Moves {
    pub fn new(model: &Model) -> Self {
        Self {
            graph: model.chain.graph.clone(),
            stepwise: model.chain.stepwise().clone(),
            allowed: model.structure.chain.allowed.clone(),
            successors: OnceLock::new(),
        }
    }

    fn successors(&self) -> &[Vec<usize>] {
        self.successors.get_or_init(|| {
            let Chain { graph, weights, .. } = &*self.stepwise;
            let mut found = vec![Vec::new(); graph.substates()];
            for to in 0..graph.substates() {
                graph.for_each_source(to, |from, first, second| {
                    let chance = match weights {
                        Weights::Constant(all) => all[first] * second.map_or(1.0, |edge| all[edge]),
                        Weights::Varying { .. } => f64::from(
                            self.allowed
                                [graph.current(from) * graph.model_states() + graph.current(to)],
                        ),
                    };
                    found[from].extend((chance > 0.0).then_some((to, chance)));
                });
            }
            let ranked = |mut own: Vec<(usize, f64)>| {
                own.sort_by(|a, b| b.1.total_cmp(&a.1));
                own.into_iter().map(|(to, _)| to).collect()
            };
            found.into_iter().map(ranked).collect()
        })
    }

    /// Decides the row after the `last` decision, at which the best path moves from `parent` to
    /// `wanted`. Returns the state.
    #[inline]
    pub fn decide(&self, last: &mut Option<u32>, (parent, wanted): (usize, usize)) -> u32 {
        let substate = match last.map(|last| last as usize) {
            Some(last) if last != parent => self.toward(last, wanted),
            _ => wanted,
        };
        *last = Some(substate as u32);
        self.graph.current(substate) as u32
    }

    /// The substate after `last` that is nearest to the `wanted` one.
    fn toward(&self, last: usize, wanted: usize) -> usize {
        let (successors, state) = (self.successors(), |substate| self.graph.current(substate));
        let first = &successors[last];
        if first.contains(&wanted) {
            return wanted;
        }
        // A breadth-first search, in which each substate remembers the first move toward it.
        let mut queue: Vec<_> = first.iter().map(|&next| (next, next)).collect();
        let mut is_seen = vec![false; successors.len()];
        let mut at = 0;
        while let Some(&(substate, opening)) = queue.get(at) {
            if state(substate) == state(wanted) {
                return opening;
            }
            let unseen = |next: &&usize| !std::mem::replace(&mut is_seen[**next], true);
            queue.extend(successors[substate].iter().filter(unseen).map(|&next| (next, opening)));
            at += 1;
        }
        // With no way back, it waits for the best path to catch up.
        let staying = first.iter().find(|&&next| state(next) == state(last));
        staying.or(first.first()).copied().unwrap_or(last)
    }
}
