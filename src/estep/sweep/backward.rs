//! The passes that go back over what the forward pass held, within a fixed amount of memory.

use super::ages::Ages;
use super::block::Scratch;
use super::fix_up::Direction;
use super::group::{Halt, set_lane};
use super::recursion::BackwardGrids;
use super::ties::Ties;
use super::{Job, Outcome, Smoothed, Sweep, cohorts, recursion};
use crate::chain::kernel::{Choice, Substates, TransitionWeights, with_kernel};
use crate::error::{Error, Result};
use crate::limits::MAX_SWEEP_BYTES;
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::semiring::{MaxPlus, Semiring};
use crate::simd::spare::Pooled;

/// What a sweep may hold for its backward pass. Past it, the forward pass is run twice.
pub(super) const HELD_BYTES: usize = 32 << 20;

/// What the forward pass holds of each step.
pub(super) fn step_bytes<A: Semiring>(job: &Job) -> usize {
    let model = job.models[0];
    let (graph, inputs) = (&model.chain.graph, model.structure.inputs.list.len());
    let forward = match job.by_sojourn {
        true => (1 + cohorts::HELD) * graph.states + graph.substates() / (4 * LANES),
        false => graph.nodes() + model.chain.varying_edges(),
    };
    size_of::<A>() * (forward + graph.states + 2) + size_of::<Lanes>() * inputs
}

/// How many of so many steps to hold at once, or an error if that takes too much memory.
pub(super) fn span<A: Semiring>(job: &Job, steps: usize) -> Result<usize> {
    let (graph, step_bytes) = (&job.models[0].chain.graph, step_bytes::<A>(job));
    // With huge steps, the square root balances the held span against the checkpoints.
    let span = (HELD_BYTES / step_bytes).max(steps.isqrt());
    let bytes = span.min(steps) * step_bytes + steps / span * size_of::<A>() * graph.substates();
    if bytes > MAX_SWEEP_BYTES {
        let (substates, gigabytes) = (graph.substates(), bytes >> 30);
        return Err(Error::OutOfMemory(format!(
            "{steps} rows of {substates} combinations of state and run length need {gigabytes} GB: \
             shorten the limits or split the sequence"
        )));
    }
    Ok(span)
}

impl<A: Semiring> Sweep<'_, A> {
    /// The forward pass, and then the held blocks from the last to the first: `backward` takes
    /// `carried` back through one, and `show` is given it once that is final.
    fn there_and_back(
        &mut self,
        mut carried: Pooled<A>,
        backward: &mut dyn FnMut(&mut Self, usize, &mut [A]),
        show: &mut dyn FnMut(&mut Self, usize),
    ) -> Outcome<()> {
        if self.group.has_fix_up {
            let held = self.forward_with_fix_up()?;
            self.fix_up(Direction::Backward, held, carried, |sweep, block, carried| {
                backward(sweep, block, carried);
                Ok(())
            })?;
            return (0..held).rev().try_for_each(|block| {
                self.note(block);
                show(self, block);
                self.watch()
            });
        }
        let end = self.body() + self.group.overlap as isize;
        let span = span::<A>(&self.job, end as usize)?;
        let span = span.next_multiple_of(self.block_steps) as isize;
        self.stream(-(self.group.overlap as isize), 0, |_, _| ())?;
        // Blocks are held a span at a time. Earlier spans are run again from a checkpoint, so the
        // short one comes first.
        let (mut checkpoints, mut first) = (Vec::new(), 0);
        for next in (1..=(end - 1) / span).rev().map(|spans| end - spans * span) {
            checkpoints.push((first, self.predicted.to_vec()));
            self.stream(first, next, |_, _| ())?;
            first = next;
        }
        let mut last = end;
        loop {
            let (mut next, mut held) = (first, 0);
            while next < last {
                let steps = self.block_from(next, last);
                next = steps.end;
                self.advance(steps, held)?;
                if last == end {
                    self.note(held);
                }
                held += 1;
            }
            if last == end {
                // Without an exit nothing is known past the last step, as at the end of a sequence.
                let lanes = self.group.ends.iter().enumerate();
                let known = lanes.map(|(lane, ends)| u8::from(!ends.exit.is_empty()) << lane);
                let (unknown, block) = (!known.sum::<u8>(), self.workspace.block(held - 1).0);
                block.starts.last_mut().into_iter().for_each(|starts| *starts |= unknown);
            }
            for block in (0..held).rev() {
                self.watch()?;
                backward(self, block, &mut carried);
                if self.workspace.block(block).0.steps.start < self.body() {
                    show(self, block);
                }
            }
            let Some(checkpoint) = checkpoints.pop() else { return Ok(()) };
            #[cfg(test)]
            super::events::record(super::events::Event::Checkpoint);
            last = first;
            first = checkpoint.0;
            self.predicted.copy_from_slice(&checkpoint.1);
        }
    }

    /// Puts each lane's exit, if it has one, in place of the guess in `carried`.
    fn with_exits(&self, mut carried: Pooled<A>, first: usize) -> Pooled<A> {
        for (lane, ends) in self.group.ends.iter().enumerate() {
            set_lane(&mut carried[first..], lane, &ends.exit);
        }
        carried
    }

    /// Forward-backward, showing `visit` each block of the segments from the last to the first.
    /// If they are to be `counted`, the posteriors come by column, and otherwise by step.
    pub fn smooth(
        &mut self,
        counted: bool,
        visit: &mut dyn FnMut(&Choice, Smoothed<A>),
    ) -> Outcome<()> {
        let (level, graph) = (self.level(), &self.job.models[0].chain.graph);
        let (states, nodes, substates) = (graph.states, self.nodes, graph.substates());
        let mut carried = Pooled::filled(A::ONE, states + substates);
        let mut edges = 0;
        if let Choice::Sojourns(chain) = self.choice {
            edges = if counted { graph.edge_count() } else { 0 };
            cohorts::guess(chain, bytemuck::cast_slice_mut(&mut carried[states..]));
        }
        let mut backward = |sweep: &mut Self, block, carried: &mut [A]| {
            let (block, Scratch { ratios, posteriors, counts, .. }) = sweep.workspace.block(block);
            let (block, steps) = (&*block, block.len());
            let order =
                if counted { Order::by_column(states, steps) } else { Order::by_step(states) };
            let posteriors = posteriors.sized(steps * states);
            let forward = if let Choice::Sojourns(chain) = sweep.choice {
                let out = cohorts::Grids { posteriors, order, counts: counts.sized(edges) };
                let beta = bytemuck::cast_slice_mut(&mut carried[states..]);
                cohorts::backward(level, chain, block, beta, out);
                &block.cohorts
            } else {
                let out = BackwardGrids { ratios: ratios.sized(steps * nodes), posteriors, order };
                let weights = &sweep.chain_lanes.weights;
                let transitions =
                    TransitionWeights::of(weights, &block.transitions, sweep.stride, steps);
                with_kernel!(level, &sweep.choice, A, |simd, kernel| {
                    recursion::backward(simd, kernel, transitions, block, carried, out)
                });
                &block.filtered
            };
            // γ at the block's first step, by substate, to compare across a cut.
            sweep.group.note_backward(&mut sweep.boundaries, block.steps.start, |lane| {
                let factors = forward.view::<A>(substates).iter().zip(&carried[states..]);
                let factors = factors.map(|(a, b)| (a.parts(lane), b.parts(lane)));
                factors.map(|(a, b)| a.0 * b.0 * (a.1 + b.1).exp2()).collect()
            });
        };
        let mut show = |sweep: &mut Self, block| {
            let (block, Scratch { panels, ratios, posteriors, counts, .. }) =
                sweep.workspace.block(block);
            let (block, steps) = (&*block, block.len());
            let smoothed = Smoothed {
                block,
                filtered: block.filtered.view(steps * nodes),
                ratios: ratios.sized(steps * nodes),
                posteriors: posteriors.sized(steps * states),
                transitions: TransitionWeights::of(
                    &sweep.chain_lanes.weights,
                    &block.transitions,
                    sweep.stride,
                    steps,
                ),
                counts: counts.view(edges),
                panels,
            };
            visit(&sweep.choice, smoothed);
        };
        self.there_and_back(self.with_exits(carried, states), &mut backward, &mut show)
    }

    /// Viterbi, showing `visit` the first step of each block and the best path's substates, as
    /// bits. The semiring must be [`MaxPlus`].
    pub fn trace(&mut self, visit: &mut dyn FnMut(usize, &mut [Lanes])) -> Outcome<()> {
        let (level, graph) = (self.level(), &self.job.models[0].chain.graph);
        let is_joined = !self.group.ends.is_empty();
        let (ties, mut has_tie) =
            (is_joined.then(|| Ties::new(level, &self.job.models[0].chain)), false);
        let mut backward = |sweep: &mut Self, block, carried: &mut [A]| {
            let (block, Scratch { posteriors, .. }) = sweep.workspace.block(block);
            let (block, steps) = (&*block, block.len());
            let substates: &mut Lanes = &mut bytemuck::cast_slice_mut(carried)[0];
            let later = substates.0.map(|substate| substate as u64);
            let path: &mut [Substates] = bytemuck::cast_slice_mut(posteriors.sized::<Lanes>(steps));
            let weights = bytemuck::cast_slice(&sweep.chain_lanes.weights);
            let transitions =
                TransitionWeights::<MaxPlus>::of(weights, &block.transitions, sweep.stride, steps);
            match &sweep.choice {
                Choice::Sojourns(chain) => Ages { graph, chain }.trace(block, later, path),
                choice => with_kernel!(level, choice, MaxPlus, |simd, kernel| {
                    recursion::trace(simd, kernel, transitions, block, later, path)
                }),
            }
            if let Some(ties) = &ties {
                has_tie |= ties.are_on(level, (block, &sweep.group.segments), (path, later));
            }
            *substates = Lanes(path[0].map(|substate| substate as f64));
            let found = |lane: usize| vec![substates.0[lane]];
            sweep.group.note_backward(&mut sweep.boundaries, block.steps.start, found);
        };
        let mut show = |sweep: &mut Self, block| {
            let (block, scratch) = sweep.workspace.block(block);
            visit(block.steps.start as usize, scratch.posteriors.sized(block.len()));
        };
        let last = self.with_exits(Pooled::filled(A::zeroed(), 1), 0);
        self.there_and_back(last, &mut backward, &mut show)?;
        if has_tie { Err(Halt::Tie) } else { Ok(()) }
    }
}
