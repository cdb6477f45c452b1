//! Viterbi's loops for a semi-Markov chain.
//!
//! They make the same sums as [`super::recursion`] on the graph over ages, and so break ties alike.
//! But a state's ages are a shift register, which one pass steps, and only three of its nodes have
//! more than one source. So a step holds their back-pointers, and not a score for every age.

use super::Block;
use crate::chain::kernel::{Best, Substates};
use crate::chain::{Graph, LifeTables};
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::semiring::{MaxPlus, Semiring};
use crate::simd::spare::Pooled;

/// A step holds the source of each state's first age, oldest age and silent state, in that order.
/// After all of those comes its best substate, if a sequence may end there.
const POINTERS: usize = 3;

/// A semi-Markov chain in logs.
#[derive(Clone, Copy)]
pub(super) struct Ages<'a> {
    pub graph: &'a Graph,
    pub chain: &'a LifeTables,
}

impl Ages<'_> {
    /// Carries `predicted` through a block, whose densities' `logs` are by column.
    pub fn forward(
        self,
        level: Level,
        (start, logs): (&[Lanes], &Buffer),
        block: &mut Block,
        predicted: &mut [Lanes],
    ) {
        dispatch!(level, |simd| self.run(simd, (start, logs), block, predicted))
    }

    #[inline(always)]
    fn run<S: Simd>(
        self,
        simd: S,
        (start, logs): (&[Lanes], &Buffer),
        block: &mut Block,
        predicted: &mut [Lanes],
    ) {
        let (tables, weights) = (&self.chain.tables[..], self.chain.logs());
        let (steps, states, substates) = (block.len(), tables.len(), predicted.len());
        let (logs, order) = (logs.view::<Lanes>(steps * states), Order::by_column(states, steps));
        let pointers = block.flows.sized::<Lanes>(steps * (POINTERS * states + 1));
        let pointers: &mut [Substates] = bytemuck::cast_slice_mut(pointers);
        let (totals, incoming) =
            (block.totals.sized::<Lanes>(steps), self.graph.links().incoming.view());
        let filtered = &mut Pooled::<Lanes>::new(self.graph.nodes())[..];
        // By state: the best of its predicted ages.
        let tops = &mut Pooled::<Lanes>::new(states)[..];

        for (step, pointers) in pointers.chunks_exact_mut(POINTERS * states + 1).enumerate() {
            let mut peak = MaxPlus::ZERO;
            for (state, (table, top)) in tables.iter().zip(&mut *tops).enumerate() {
                if step == 0 || block.starts[step] != 0 {
                    *top = MaxPlus::sum(
                        simd,
                        bytemuck::cast_slice(&predicted[table.substates.clone()]),
                    )
                    .0;
                }
                let density = MaxPlus(logs[order.at(step, state)]);
                peak = MaxPlus(*top).mul_add(simd, density, peak);
            }
            totals[step] = peak.0;
            let shift = peak.recip(simd).ln(simd);

            let mut forks = weights.as_chunks::<2>().0;
            for (state, table) in tables.iter().enumerate() {
                let (own, density) =
                    (table.substates.clone(), logs[order.at(step, state)].load(simd));
                let never = splat(simd, f64::NEG_INFINITY);
                let (mut leaving, mut top, mut aged) = (Best::new(never), never, never);
                let forks = match table.is_timed {
                    true => forks.split_off(..own.len()).unwrap_or_default(),
                    false => &[[f64::NEG_INFINITY; 2]],
                };
                let ages = predicted[own.clone()].iter_mut().zip(&mut filtered[own.clone()]);
                for ((substate, &[stay, leave]), (predicted, filtered)) in own.zip(forks).zip(ages)
                {
                    let score = predicted.load(simd) + density + shift;
                    (*filtered, *predicted, top) = (score.into(), aged.into(), top.max(aged));
                    leaving.offer(substate, score + leave);
                    aged = score + stay;
                }
                (filtered[substates + state], tops[state]) = (leaving.score().into(), top.into());
                pointers[POINTERS * state + 2] = leaving.substates();
            }
            for (state, table) in tables.iter().enumerate() {
                let junctions = [table.substates.start, table.substates.end - 1];
                for (place, substate) in (POINTERS * state..).zip(junctions) {
                    let mut best = Best::new(splat(simd, f64::NEG_INFINITY));
                    for link in incoming.of(substate) {
                        let source = filtered[link.node as usize].load(simd);
                        best.offer(link.node as usize, source + weights[link.edge as usize]);
                    }
                    (predicted[substate], pointers[place]) =
                        (best.score().into(), best.substates());
                    tops[state] = tops[state].load(simd).max(best.score()).into();
                }
            }

            let ends = block.starts[step + 1];
            if ends != 0 || step + 1 == steps {
                let mut best = Best::new(splat(simd, f64::NEG_INFINITY));
                let ended = Mask::from_bitmask(simd, ends.into());
                for (substate, (predicted, start)) in predicted.iter_mut().zip(start).enumerate() {
                    best.offer(substate, filtered[substate].load(simd));
                    *predicted = ended.select(start.load(simd), predicted.load(simd)).into();
                }
                pointers[POINTERS * states] = best.substates();
            }
        }
    }

    /// Follows the best path back through a block from `substates`, and writes the substate at each
    /// step.
    pub fn trace(self, block: &Block, mut substates: Substates, path: &mut [Substates]) {
        let (graph, width) = (self.graph, POINTERS * self.graph.states + 1);
        let pointers: &[Substates] =
            bytemuck::cast_slice(block.flows.view::<Lanes>(block.len() * width));
        for (step, pointers) in pointers.chunks_exact(width).enumerate().rev() {
            for (lane, substate) in substates.iter_mut().enumerate() {
                let (later, state) = (*substate as usize, graph.state(*substate as usize));
                let own = &self.chain.tables[state].substates;
                let source = match later {
                    _ if block.starts[step + 1] >> lane & 1 == 1 => pointers[width - 1][lane],
                    _ if later == own.start => pointers[POINTERS * state][lane],
                    _ if later + 1 == own.end => pointers[POINTERS * state + 1][lane],
                    _ => *substate - 1,
                };
                *substate = match (source as usize).checked_sub(graph.substates()) {
                    Some(left) => pointers[POINTERS * left + 2][lane],
                    None => source,
                };
            }
            path[step] = substates;
        }
    }
}
