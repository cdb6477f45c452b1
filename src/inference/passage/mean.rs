//! Mean first-passage times, by taking nodes out of the chain one at a time.
//!
//! A node's mean `m` obeys `m · leaving = cost + Σ weight · m'`, over its ways to other nodes. As in
//! the stationary distribution's state reduction, `leaving` is a sum and nothing is subtracted, so
//! a mean of 1e12 steps is as accurate as one of two.

use std::collections::{BTreeMap, BTreeSet};

use super::Stopped;
use crate::error::Result;
use crate::runtime::Runtime;

#[derive(Default)]
struct Node {
    targets: BTreeMap<usize, f64>,
    sources: BTreeSet<usize>,
    /// The weight of stopping, and the time that a visit adds. That is infinite if it may be lost.
    stopping: f64,
    cost: f64,
}

impl Node {
    fn leaving(&self) -> f64 {
        self.stopping + self.targets.values().sum::<f64>()
    }
}

pub(super) fn by_substate(chain: &Stopped, runtime: &Runtime) -> Result<Vec<f64>> {
    let mut nodes: Vec<Node> = chain.edges.iter().map(|_| Node::default()).collect();
    for (from, edges) in chain.edges.iter().enumerate() {
        for &(to, weight) in edges.iter().filter(|(to, _)| *to != from) {
            *nodes[from].targets.entry(to).or_default() += weight;
            nodes[to].sources.insert(from);
        }
    }
    for (node, (&arrived, &lost)) in nodes.iter_mut().zip(chain.arrived.iter().zip(&chain.lost)) {
        node.stopping = arrived + lost;
        node.cost = if lost > 0.0 { f64::INFINITY } else { 1.0 - arrived };
    }
    // The ages of a sojourn, taken from the oldest, leave no new edges behind.
    let order = (0..chain.substates).rev().chain(chain.substates..nodes.len());
    for at in order.clone() {
        runtime.check()?;
        let node = std::mem::take(&mut nodes[at]);
        let leaving = node.leaving();
        node.targets.keys().for_each(|&to| _ = nodes[to].sources.remove(&at));
        for &from in &node.sources {
            let weight = nodes[from].targets.remove(&at).unwrap_or_default();
            if leaving == 0.0 {
                (nodes[from].cost, nodes[from].stopping) = (f64::INFINITY, weight);
                continue;
            }
            let share = weight / leaving;
            nodes[from].stopping += share * node.stopping;
            nodes[from].cost += if node.cost.is_finite() { share * node.cost } else { node.cost };
            for (&to, onward) in node.targets.iter().filter(|(to, _)| **to != from) {
                *nodes[from].targets.entry(to).or_default() += share * onward;
                nodes[to].sources.insert(from);
            }
        }
        nodes[at] = node;
    }
    let mut means = vec![0.0; nodes.len()];
    for at in order.rev() {
        let term = |(&to, weight): (&usize, &f64)| match means[to] {
            f64::INFINITY => f64::INFINITY,
            mean => weight * mean,
        };
        let (node, leaving) = (&nodes[at], nodes[at].leaving());
        let total = node.cost + node.targets.iter().map(term).sum::<f64>();
        means[at] = if leaving > 0.0 { total / leaving } else { f64::INFINITY };
    }
    means.truncate(chain.substates);
    Ok(means)
}
