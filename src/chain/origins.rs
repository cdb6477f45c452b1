//! A chain that remembers the substate that it began in.
//!
//! Its forward vector after some rows is the chain's transfer matrix over those rows, less the
//! entries that no path reaches. So that matrix needs no recursion of its own.

use std::sync::Arc;

use super::{Chain, Graph};

/// Past these, a transfer matrix costs more than all lanes and cores can repay.
const MOST_SUBSTATES: usize = 64;
const MOST_EDGES: usize = 1 << 13;

pub(crate) struct Origins {
    pub graph: Arc<Graph>,
    /// For each substate of that graph: where the chain began, and where it is. They are in order.
    pub pairs: Vec<(usize, usize)>,
    /// For each of its edges: the chain's own.
    edges: Vec<usize>,
}

impl Origins {
    pub(super) fn new(base: &Graph) -> Option<Self> {
        let substates = base.substates();
        if substates > MOST_SUBSTATES || base.silent_states > 0 {
            return None;
        }
        let mut reached: Vec<u64> = (0..substates).map(|origin| 1 << origin).collect();
        base.edges().for_each(|(from, to)| reached[from] |= 1 << to);
        for via in 0..substates {
            for origin in 0..substates {
                reached[origin] |= (reached[origin] >> via & 1) * reached[via];
            }
        }
        let reaches = |&(origin, substate): &(usize, usize)| reached[origin] >> substate & 1 == 1;
        let all = (0..substates).flat_map(|origin| (0..substates).map(move |at| (origin, at)));
        let pairs: Vec<_> = all.filter(reaches).collect();

        let place = |pair| pairs.partition_point(|&other| other < pair) as u32;
        let (mut ends, mut edges) = (Vec::new(), Vec::new());
        for origin in 0..substates {
            let own = base.edges().enumerate().filter(|&(_, (from, _))| reaches(&(origin, from)));
            for (edge, (from, to)) in own {
                ends.push((place((origin, from)), place((origin, to))));
                edges.push(edge);
            }
            if edges.len() > MOST_EDGES {
                return None;
            }
        }
        let state_of = pairs.iter().map(|&(_, substate)| base.state_of[substate]).collect();
        Some(Self { graph: Arc::new(base.with_edges(state_of, 0, ends)), pairs, edges })
    }

    /// It gives any data the same likelihood as `base`, whose graph these are of.
    pub fn chain(&self, base: &Chain) -> Chain {
        let start = |&(origin, at): &(usize, usize)| f64::from(origin == at) * base.start[at];
        let weights = base.weights.of_edges(self.edges.iter().copied());
        Chain::new(self.graph.clone(), self.pairs.iter().map(start).collect(), weights)
    }
}
