//! Sweeps consecutive segments with no overlaps, by handing each lane's last vector to its
//! neighbour.
//!
//! Every lane but one starts from a guess. Once all blocks are held, the recursion alone is run
//! again from the neighbours' vectors until it meets the earlier run. If it never does, each round
//! makes one more lane exact, which costs what one lane would have.

use super::boundaries::agree;
use super::{Outcome, Sweep};
use crate::simd::lanes::Lanes;
use crate::simd::semiring::Semiring;
use crate::simd::spare::Pooled;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

impl<A: Semiring> Sweep<'_, A> {
    /// Scores and holds every block, and runs the forward recursion. Returns the number of blocks.
    pub(super) fn forward_with_fix_up(&mut self) -> Outcome<usize> {
        let (mut first, mut held, end) = (0, 0, self.body());
        while first < end {
            let steps = self.block_from(first, end);
            first = steps.end;
            self.prepare(steps, held)?;
            held += 1;
        }
        let guess = Pooled::copy_of(&self.predicted);
        self.fix_up(Direction::Forward, held, guess, |sweep, block, predicted| {
            std::mem::swap(&mut sweep.predicted, predicted);
            let outcome = sweep.predict(block);
            std::mem::swap(&mut sweep.predicted, predicted);
            outcome
        })?;
        Ok(held)
    }

    /// Carries a vector through the `held` blocks by `run`, until each lane has started from where
    /// its neighbour ended. The lane with no neighbour keeps its `entry`.
    pub(super) fn fix_up(
        &mut self,
        direction: Direction,
        held: usize,
        mut entry: Pooled<A>,
        mut run: impl FnMut(&mut Self, usize, &mut Pooled<A>) -> Outcome<()>,
    ) -> Outcome<()> {
        let (lanes, len) = (self.layout.segments, entry.len());
        let (mut carried, mut noted) = (Pooled::copy_of(&entry), Pooled::new(held * len));
        for round in 0..lanes {
            #[cfg(test)]
            super::events::record_fix_up(direction, round);
            for (turn, earlier) in noted.chunks_exact_mut(len).enumerate() {
                self.watch()?;
                let block = if direction == Direction::Forward { turn } else { held - 1 - turn };
                run(self, block, &mut carried)?;
                if round > 0 && agree(&carried, earlier, lanes) {
                    return Ok(());
                }
                earlier.copy_from_slice(&carried);
            }
            hand_over(direction, lanes, &entry, &mut carried);
            if agree(&carried, &entry, lanes) {
                break;
            }
            entry.copy_from_slice(&carried);
        }
        Ok(())
    }
}

/// Turns the lanes' `exit` vectors into their next entries.
fn hand_over<A: Semiring>(direction: Direction, lanes: usize, entry: &[A], exit: &mut [A]) {
    let entry: &[Lanes] = bytemuck::cast_slice(entry);
    for (exit, entry) in bytemuck::cast_slice_mut::<A, Lanes>(exit).iter_mut().zip(entry) {
        let ended = std::mem::replace(exit, *entry).0;
        match direction {
            Direction::Forward => exit.0[1..lanes].copy_from_slice(&ended[..lanes - 1]),
            Direction::Backward => exit.0[..lanes - 1].copy_from_slice(&ended[1..lanes]),
        }
    }
}
