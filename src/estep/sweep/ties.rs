//! Finds where rounding may have chosen the best path.
//!
//! Scores that come from transfer matrices round differently from those of one run through the
//! sequence. The path is still that run's, unless one of its choices was all but a tie.

use std::ops::Range;

use fearless_simd::u64x8;

use super::Block;
use crate::chain::kernel::{Substates, TransitionWeights, in_lanes};
use crate::chain::{Chain, Weights};
use crate::simd::lanes::*;
use crate::simd::semiring::{MaxPlus, Semiring};
use crate::simd::spare::Pooled;

/// Scores that are closer than this, relative to one more than their size, may be a tie.
const CLOSE: f64 = 1e-9;

pub(super) struct Ties {
    edges: Vec<(usize, usize)>,
    /// By edge, unless they vary.
    constant: Pooled<MaxPlus>,
    substates: usize,
}

impl Ties {
    /// For a chain with no silent states.
    pub fn new(level: Level, chain: &Chain) -> Self {
        let constant = match &chain.weights {
            Weights::Constant(weights) => in_lanes(level, [&weights[..]; LANES]),
            Weights::Varying { .. } => Pooled::new(0),
        };
        Self { edges: chain.graph.edges().collect(), constant, substates: chain.graph.substates() }
    }

    /// Whether the `path` through a block of these segments has a close choice. `later` is where it
    /// goes next.
    pub fn are_on(
        &self,
        level: Level,
        (block, segments): (&Block, &[Range<usize>]),
        (path, later): (&[Substates], Substates),
    ) -> bool {
        let filtered = block.filtered.view::<Lanes>(block.len() * self.substates);
        let stride = if self.constant.is_empty() { self.edges.len() } else { 0 };
        let transitions = TransitionWeights::<MaxPlus>::of(
            &self.constant,
            &block.transitions,
            stride,
            block.len(),
        );
        let lengths =
            Lanes(per_lane(|lane| segments.get(lane).map_or(0.0, |rows| rows.len() as f64)));
        dispatch!(level, |simd| {
            let mut is_close = Mask::splat(simd, false);
            for (step, scores) in filtered.chunks_exact(self.substates).enumerate() {
                let next = u64x8::load_array(simd, *path.get(step + 1).unwrap_or(&later));
                let ended = Mask::from_bitmask(simd, block.starts[step + 1].into());
                let mut top = TopTwo::new(simd);
                for (&(from, to), weight) in self.edges.iter().zip(transitions.at(step)) {
                    let score = scores[from].load(simd) + weight.ln(simd);
                    top.offer(next.simd_eq(to as u64) & !ended, score);
                }
                if block.starts[step + 1] != 0 {
                    for score in scores {
                        top.offer(ended, score.load(simd));
                    }
                }
                let row = (block.steps.start + step as isize) as f64;
                is_close |= top.are_close() & lengths.load(simd).simd_gt(row);
            }
            is_close.any_true()
        })
    }
}

/// The best score offered in each lane, and the second best.
struct TopTwo<S: Simd>(Vector<S>, Vector<S>);

impl<S: Simd> TopTwo<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self(splat(simd, f64::NEG_INFINITY), splat(simd, f64::NEG_INFINITY))
    }

    #[inline(always)]
    fn offer(&mut self, lanes: Mask<S>, score: Vector<S>) {
        let score = lanes.select(score, splat(score.simd, f64::NEG_INFINITY));
        (self.0, self.1) = (self.0.max(score), self.1.max(self.0.min(score)));
    }

    #[inline(always)]
    fn are_close(&self) -> Mask<S> {
        (self.0 - self.1).simd_lt(self.0.abs().mul_add(CLOSE, CLOSE))
    }
}
