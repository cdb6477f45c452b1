//! Any graph, at a cost in proportion to its edges.

use super::{Kernel, Substates, Wanted, fetch};
use crate::chain::Graph;
use crate::chain::graph::{Adjacency, Link, Links};
use crate::simd::lanes::*;
use crate::simd::semiring::{MaxPlus, Semiring};

pub(crate) struct Sparse<'a> {
    pub graph: &'a Graph,
    pub links: &'a Links,
}

#[inline(always)]
fn gather<S: Simd, A: Semiring>(simd: S, links: &[Link], weights: &[A], nodes: &[A]) -> A {
    let Some((first, rest)) = links.split_first() else { return A::ZERO };
    let mut sum = nodes[first.node as usize].mul(simd, weights[first.edge as usize]);
    for link in rest {
        sum = nodes[link.node as usize].mul_add(simd, weights[link.edge as usize], sum);
    }
    sum
}

#[inline(always)]
fn spread<S: Simd, A: Semiring>(
    simd: S,
    links: &Adjacency,
    weights: &[A],
    nodes: &mut [A],
    out: &mut [A],
) {
    for silent in out.len()..nodes.len() {
        nodes[silent] = gather(simd, links.of(silent), weights, nodes);
    }
    for (substate, out) in out.iter_mut().enumerate() {
        *out = gather(simd, links.of(substate), weights, nodes);
    }
}

impl Kernel for Sparse<'_> {
    #[inline(always)]
    fn states(&self) -> usize {
        self.graph.states
    }

    #[inline(always)]
    fn substates(&self) -> usize {
        self.graph.substates()
    }

    #[inline(always)]
    fn nodes(&self) -> usize {
        self.graph.nodes()
    }

    #[inline(always)]
    fn state(&self, substate: usize) -> usize {
        self.graph.state(substate)
    }

    #[inline(always)]
    fn forward<S: Simd, A: Semiring>(
        &self,
        simd: S,
        weights: &[A],
        nodes: &mut [A],
        next: &mut [A],
        _: Wanted<A>,
    ) {
        spread(simd, &self.links.incoming, weights, nodes, next);
    }

    #[inline(always)]
    fn backward<S: Simd, A: Semiring>(
        &self,
        simd: S,
        weights: &[A],
        nodes: &mut [A],
        last: &mut [A],
        wanted: Wanted<A>,
    ) {
        fetch(wanted, 0..self.states());
        spread(simd, &self.links.outgoing, weights, nodes, last);
    }

    #[inline(always)]
    fn count<S: Simd, A: Semiring>(
        &self,
        simd: S,
        weights: &[A],
        (before, after): (&[A], &[A]),
        scale: A,
        counts: &mut [Lanes],
    ) {
        for (node, before) in before.iter().enumerate() {
            let source = before.mul(simd, scale);
            for link in self.links.outgoing.of(node) {
                let (weight, target) = (weights[link.edge as usize], after[link.node as usize]);
                counts[link.edge as usize]
                    .add(source.mul(simd, weight).mul(simd, target).plain(simd));
            }
        }
    }

    #[inline(always)]
    fn trace<S: Simd>(
        &self,
        _: S,
        weights: &[MaxPlus],
        nodes: &[MaxPlus],
        next: Substates,
    ) -> Substates {
        let source = |lane: usize, target: usize| {
            let mut best = (f64::NEG_INFINITY, 0);
            for link in self.links.incoming.of(target) {
                let score =
                    nodes[link.node as usize].0.0[lane] + weights[link.edge as usize].0.0[lane];
                if score > best.0 {
                    best = (score, link.node as usize);
                }
            }
            best.1
        };
        std::array::from_fn(|lane| match source(lane, next[lane] as usize) {
            silent if silent >= self.substates() => source(lane, silent) as u64,
            substate => substate as u64,
        })
    }
}
