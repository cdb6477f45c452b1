//! Turns the totals of a block's forward pass into likelihoods and probabilities.

use super::block::{Block, Scratch};
use super::recursion::rescale;
use crate::simd::lanes::*;
use crate::simd::product::sum_of;
use crate::simd::semiring::{Extended, Kind, Semiring};

impl Block {
    /// Makes the substates of each step sum to one.
    pub(super) fn normalise<A: Semiring>(&mut self, level: Level, nodes: usize) -> &[A] {
        let (totals, steps) = (self.totals.view::<A>(self.steps.len()), self.steps.len());
        let filtered = self.filtered.sized::<A>(steps * nodes);
        if A::KIND != Kind::MaxPlus {
            dispatch!(level, |simd| {
                for (nodes, total) in filtered.chunks_exact_mut(nodes).zip(totals) {
                    rescale(simd, nodes, total.recip(simd));
                }
            });
        }
        filtered
    }

    /// `ln p(x[t] | rows < t) = ln(total[t] / leftover[t-1]) + peaks[t]`, for each step.
    pub(super) fn scores<'a, A: Semiring>(
        &self,
        level: Level,
        scratch: &'a mut Scratch,
    ) -> &'a [Lanes] {
        let scores: &mut [Lanes] = scratch.scores.sized(self.len());
        dispatch!(level, |simd| {
            let (totals, mut leftover) = (self.totals.view::<A>(self.len()), A::ONE);
            for ((score, total), &starts) in scores.iter_mut().zip(totals).zip(&self.starts) {
                if starts != 0 {
                    leftover = A::select(Mask::from_bitmask(simd, starts.into()), A::ONE, leftover);
                }
                *score = total.mul(simd, leftover.recip(simd)).ln(simd).into();
                leftover = total.leftover(simd);
            }
            for (score, peak) in scores.iter_mut().zip(scratch.peaks.view::<Lanes>(scratch.shifted))
            {
                score.add(peak.load(simd));
            }
        });
        scores
    }

    /// Each lane's weighted sum of scores. `is_weighted` says that some weight may be neither zero
    /// nor one.
    pub(super) fn sum<A: Semiring>(
        &self,
        level: Level,
        is_weighted: bool,
        scratch: &mut Scratch,
    ) -> Lanes {
        if A::KIND != Kind::MaxPlus && !is_weighted {
            return self.telescoped_sum::<A>(level, scratch.peaks.view(scratch.shifted));
        }
        let scores = match A::KIND {
            // Its totals are logs, of rows that were not shifted.
            Kind::MaxPlus => self.totals.view(self.len()),
            _ => self.scores::<A>(level, scratch),
        };
        dispatch!(level, |simd| match self.is_whole {
            true => sum_of(simd, scores).into(),
            false => {
                let mut sum = splat(simd, 0.0);
                for (score, weight) in scores.iter().zip(&self.weights) {
                    sum += masked(
                        weight.load(simd).simd_gt(0.0),
                        score.load(simd) * weight.load(simd),
                    );
                }
                sum.into()
            }
        })
    }

    /// The sum with one log for all rows. The totals' mantissas cancel, but for the last of the
    /// block and of each sequence.
    fn telescoped_sum<A: Semiring>(&self, level: Level, peaks: &[Lanes]) -> Lanes {
        let (totals, last) = (self.totals.view::<A>(self.len()), self.len() - 1);
        dispatch!(level, |simd| {
            let (mut exponent, mut shift) = (splat(simd, 0.0), splat(simd, 0.0));
            if self.is_whole {
                shift = sum_of(simd, peaks);
                for [first, second] in totals.as_chunks().0 {
                    exponent += first.exponent(simd) + second.exponent(simd);
                }
            } else {
                for (step, (total, weight)) in totals.iter().zip(&self.weights).enumerate() {
                    exponent += total.exponent(simd) * weight.load(simd);
                    shift += peaks.get(step).unwrap_or(&Lanes::ZERO).load(simd) * weight.load(simd);
                }
            }
            let ends = self.start_steps.iter().filter(|&&step| step > 0);
            let ends = ends.map(|&step| (step - 1, self.starts[step])).chain([(last, u8::MAX)]);
            let mut product = Extended::ONE;
            for (step, lanes) in ends {
                let counts = Mask::from_bitmask(simd, lanes.into())
                    & self.weights[step].load(simd).simd_gt(0.0);
                let mantissa =
                    counts.select(totals[step].leftover(simd).plain(simd), splat(simd, 1.0));
                product = product.mul(simd, Extended::new(mantissa, splat(simd, 0.0))).tidy(simd);
            }
            let product = product.mul(simd, Extended::new(splat(simd, 1.0), exponent));
            (product.ln(simd) + shift).into()
        })
    }
}
