//! Any graph, at a cost in proportion to its edges.

use super::{Kernel, Substates, Wanted, fetch};
use crate::chain::Graph;
use crate::chain::graph::{Link, Neighbours};
use crate::simd::lanes::*;
use crate::simd::semiring::{MaxPlus, Semiring};

#[derive(Clone, Copy)]
pub(crate) struct Sparse<'a> {
    states: usize,
    nodes: usize,
    state_of: &'a [u32],
    incoming: Neighbours<'a>,
    outgoing: Neighbours<'a>,
}

impl<'a> Sparse<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let (incoming, outgoing) = (graph.links().incoming.view(), graph.links().outgoing.view());
        Self {
            states: graph.states,
            nodes: graph.nodes(),
            state_of: &graph.state_of,
            incoming,
            outgoing,
        }
    }
}

#[inline(always)]
fn gather<S: Simd, A: Semiring>(simd: S, links: &[Link], weights: &[A], nodes: &[A]) -> A {
    let Some((first, rest)) = links.split_first() else { return A::ZERO };
    let mut sum = nodes[first.node as usize].mul(simd, weights[first.edge as usize]);
    // Most nodes have one link or two, for which setting up a loop would show.
    let Some((second, rest)) = rest.split_first() else { return sum };
    sum = nodes[second.node as usize].mul_add(simd, weights[second.edge as usize], sum);
    for link in rest {
        sum = nodes[link.node as usize].mul_add(simd, weights[link.edge as usize], sum);
    }
    sum
}

#[inline(always)]
fn spread<S: Simd, A: Semiring>(
    simd: S,
    links: Neighbours,
    weights: &[A],
    nodes: &mut [A],
    out: &mut [A],
) {
    for silent in out.len()..nodes.len() {
        nodes[silent] = gather(simd, links.of(silent), weights, nodes);
    }
    for (out, links) in out.iter_mut().zip(links.each()) {
        *out = gather(simd, links, weights, nodes);
    }
}

impl Kernel for Sparse<'_> {
    #[inline(always)]
    fn states(&self) -> usize {
        self.states
    }

    #[inline(always)]
    fn substates(&self) -> usize {
        self.state_of.len()
    }

    #[inline(always)]
    fn nodes(&self) -> usize {
        self.nodes
    }

    #[inline(always)]
    fn state(&self, substate: usize) -> usize {
        self.state_of[substate] as usize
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
        spread(simd, self.incoming, weights, nodes, next);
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
        spread(simd, self.outgoing, weights, nodes, last);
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
        for (before, links) in before.iter().zip(self.outgoing.each()) {
            let source = before.mul(simd, scale);
            for link in links {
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
            for link in self.incoming.of(target) {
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
