//! Forward-backward over one segment of n-grams.

use super::dictionary::{LINE, Line};
use super::ngrams::Ngrams;

use crate::simd::lanes::*;
use crate::simd::row::{Row, add_outer};
use crate::simd::spare::Pooled;

/// 2^-900. While every state keeps this much mass, whatever underflowed is below rounding, and no
/// gradient can overflow.
const SAFE: f64 = f64::from_bits((1023 - 900) << 52);

/// The two vectors at the place just before some row `t`.
#[derive(Clone, Copy)]
pub(super) struct Messages<R> {
    /// `forward[k] ∝ P(q[t] = k | rows < t)`.
    pub forward: R,
    /// `backward[k] ∝ p(rows ≥ t | q[t] = k)`.
    pub backward: R,
}

/// What a pass found.
pub(super) struct Passed<R> {
    /// The forward vector after the last n-gram, and the backward one before the first.
    pub far: Messages<R>,
    /// The power of two that was taken out of the forward vector.
    pub exponent: i64,
}

/// The power of two at or below a positive number, and its reciprocal.
#[inline(always)]
pub(super) fn rough_scale(value: f64) -> (i64, f64) {
    let biased = (value.abs().to_bits() >> 52).min(2046);
    (biased as i64 - 1023, f64::from_bits((2046 - biased) << 52))
}

impl<R: Row, const K: usize> Ngrams<'_, R, K> {
    /// Runs from both ends at once, so that each recursion fills the other's waits, and keeps in
    /// `held` the vectors on the two sides of each n-gram. `None` if a path may have been lost.
    #[inline(always)]
    pub fn pass<S: Simd>(
        &self,
        simd: S,
        lines: &[Line],
        Messages { mut forward, mut backward }: Messages<R>,
        held: &mut Pooled<R>,
    ) -> Option<Passed<R>> {
        let (matrices, transposes) = self.matrices();
        let (befores, afters) =
            held.as_chunks_mut::<LINE>().0[..2 * lines.len()].split_at_mut(lines.len());
        let (mut least, mut exponent) = (R::Vector::<S>::splat(simd, 1.0), 0);
        let (onward, back) = (lines.iter().zip(befores), lines.iter().zip(afters).rev());
        for ((early, befores), (late, afters)) in onward.zip(back) {
            for (at, opposite) in (0..LINE).map(|at| (at, LINE - 1 - at)) {
                (befores[at], afters[opposite]) = (forward, backward);
                // forward ← forward M[w], and backward ← M[w] backward.
                forward = forward.times(simd, &matrices[usize::from(early[at])]);
                backward = backward.times(simd, &transposes[usize::from(late[opposite])]);
                least = least.min(forward.load(simd));
            }
            // The scales are those of two n-grams earlier, so that nothing waits for them.
            let (power, factor) = rough_scale(befores[LINE - 2].sum(simd));
            (forward, exponent) = (forward.scaled(simd, factor), exponent + power);
            backward = backward.scaled(simd, rough_scale(afters[1].sum(simd)).1);
        }
        let is_safe = least.as_slice()[..K].iter().all(|&least| least >= SAFE);
        is_safe.then_some(Passed { far: Messages { forward, backward }, exponent })
    }

    /// Adds each n-gram's gradient from the vectors that a pass `held`. `None` if one is too large.
    #[inline(always)]
    pub fn count<S: Simd>(
        &self,
        simd: S,
        (lines, weight): (&[Line], f64),
        held: &Pooled<R>,
        gradients: &mut Pooled<R>,
    ) -> Option<()> {
        let (befores, afters) = held.as_chunks::<LINE>().0.split_at(lines.len());
        let gradients = gradients.as_chunks_mut::<K>().0;
        for (line, (befores, afters)) in lines.iter().zip(befores.iter().zip(afters)) {
            // Between rescalings, the likelihood in these units is the same at every n-gram.
            let scale = weight / inner_product(simd, &befores[1], &afters[0])?;
            for at in 0..LINE {
                // G[w][i][j] += weight · forward[i] · backward[j] / p(x)
                add_outer(
                    simd,
                    &mut gradients[usize::from(line[at])],
                    &befores[at],
                    &afters[at].scaled(simd, scale),
                );
            }
        }
        Some(())
    }
}

/// The likelihood in the units of two vectors at one place, if it is safe to divide by.
#[inline(always)]
pub(super) fn inner_product<S: Simd, R: Row>(simd: S, forward: &R, backward: &R) -> Option<f64> {
    let sum = (forward.load(simd) * backward.load(simd)).reduce_sum();
    (sum >= SAFE).then_some(sum)
}
