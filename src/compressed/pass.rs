//! Forward-backward over one piece of words.

use super::matrix::Row;
use super::words::{Table, Tally, Words};

use crate::math::lanes::*;

/// The words between rescalings.
pub(super) const STRIDE: usize = 8;

/// How many words ahead to ask for matrices, which lie beyond the first-level cache.
const AHEAD: usize = 3;

/// 2^-900. While every state keeps this much mass, whatever underflowed is below rounding, and no
/// gradient can overflow.
pub(super) const SAFE: f64 = f64::from_bits((1023 - 900) << 52);

/// The two vectors at a place between rows.
#[derive(Clone, Copy)]
pub(super) struct Messages<R> {
    /// A multiple of the probability of each state given the earlier rows.
    pub forward: R,
    /// A multiple of the probability of the later rows given each state.
    pub backward: R,
}

/// What a pass found.
pub(super) struct Passed<R> {
    /// The forward vector after the last word, and the backward one before the first.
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

#[inline(always)]
fn prefetch<R: Row, const K: usize>(matrices: &[[R; K]], word: u16) {
    let values: &[f64] = bytemuck::cast_slice(matrices.as_flattened());
    let len = K * size_of::<R>() / size_of::<f64>();
    crate::data::prefetch(values, usize::from(word) * len, len);
}

impl<R: Row, const K: usize> Words<'_, R, K> {
    /// Runs from both ends at once, so that each recursion fills the other's waits, and keeps in
    /// `held` the vectors on the two sides of each word. `None` if a path may have been lost.
    #[inline(always)]
    pub fn pass<S: Simd>(
        &self,
        simd: S,
        words: &[u16],
        Messages { mut forward, mut backward }: Messages<R>,
        held: &mut Table<R>,
    ) -> Option<Passed<R>> {
        let ((matrices, transposes), len) = (self.matrices(), words.len());
        let (befores, afters) = held.rows_mut()[..2 * len].split_at_mut(len);
        let (mut least, mut exponent) = (R::Vector::<S>::splat(simd, 1.0), 0);
        for early in 0..len {
            let late = len - 1 - early;
            (befores[early], afters[late]) = (forward, backward);
            if let Some(coming) = words.get(early + AHEAD) {
                prefetch(matrices, *coming);
                prefetch(transposes, words[late - AHEAD]);
            }
            forward = forward.times(simd, &matrices[usize::from(words[early])]);
            backward = backward.times(simd, &transposes[usize::from(words[late])]);
            least = least.min(forward.load(simd));
            // The scale is that of a word earlier, so that nothing waits for it.
            if early % STRIDE == STRIDE - 1 {
                let (power, factor) = rough_scale(befores[early].sum(simd));
                (forward, exponent) = (forward.scaled(simd, factor), exponent + power);
            }
            if late % STRIDE == 0 {
                backward = backward.scaled(simd, rough_scale(afters[late].sum(simd)).1);
            }
        }
        let is_safe = least.as_slice()[..K].iter().all(|&least| least >= SAFE);
        is_safe.then_some(Passed { far: Messages { forward, backward }, exponent })
    }

    /// Adds each word's gradient from the vectors that a pass `held`. `None` if one is too large.
    #[inline(always)]
    pub fn count<S: Simd>(
        &self,
        simd: S,
        (words, weight): (&[u16], f64),
        held: &Table<R>,
        tally: &mut Tally<R>,
    ) -> Option<()> {
        let (befores, afters) = held.rows()[..2 * words.len()].split_at(words.len());
        let gradients = tally.gradients.rows_mut().as_chunks_mut::<K>().0;
        let sides = befores.chunks(STRIDE).zip(afters.chunks(STRIDE));
        for (words, (befores, afters)) in words.chunks(STRIDE).zip(sides) {
            // Between rescalings, the likelihood in these units is the same at every word.
            let reached = befores[0].times(simd, &self.matrices().0[usize::from(words[0])]);
            let likelihood = (reached.load(simd) * afters[0].load(simd)).reduce_sum();
            let scale = (likelihood >= SAFE).then_some(weight / likelihood)?;
            for ((&word, before), after) in words.iter().zip(befores).zip(afters) {
                let (gradient, after) =
                    (&mut gradients[usize::from(word)], after.load(simd) * scale);
                for i in 0..K {
                    gradient[i] = R::of(after.mul_add(before.as_ref()[i], gradient[i].load(simd)));
                }
            }
        }
        Some(())
    }
}
