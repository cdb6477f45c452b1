//! Dense chains of two to eight states, unrolled into registers.

use fearless_simd::u64x8;

use super::{Best, Kernel, Substates, Wanted};
use crate::simd::lanes::*;
use crate::simd::semiring::{MaxPlus, Semiring};

/// With up to so many states, finding every state's source is quicker than waiting to learn which
/// one is wanted.
const MOST_TRACED_AHEAD: usize = 4;

pub(crate) struct Small<const K: usize>;

impl<const K: usize> Small<K> {
    /// The product with the matrix whose entry for input `i` and output `o` is at
    /// `i * strides.0 + o * strides.1`.
    #[inline(always)]
    fn product<S: Simd, A: Semiring>(
        simd: S,
        weights: &[A],
        strides: (usize, usize),
        x: &[A],
        out: &mut [A],
    ) {
        let (weights, x, out) = (&weights[..K * K], &x[..K], &mut out[..K]);
        let mut sums = [A::ZERO; K];
        for i in 0..K {
            for o in 0..K {
                let weight = weights[i * strides.0 + o * strides.1];
                sums[o] = if i == 0 {
                    x[i].mul(simd, weight)
                } else {
                    x[i].mul_add(simd, weight, sums[o])
                };
            }
        }
        out.copy_from_slice(&sums);
    }
}

impl<const K: usize> Kernel for Small<K> {
    const UNROLLED: bool = true;

    #[inline(always)]
    fn states(&self) -> usize {
        K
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
        Self::product(simd, weights, (K, 1), nodes, next);
    }

    #[inline(always)]
    fn backward<S: Simd, A: Semiring>(
        &self,
        simd: S,
        weights: &[A],
        nodes: &mut [A],
        last: &mut [A],
        _: Wanted<A>,
    ) {
        Self::product(simd, weights, (1, K), nodes, last);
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
        let (weights, counts) = (&weights[..K * K], &mut counts[..K * K]);
        let (before, after) = (&before[..K], &after[..K]);
        for i in 0..K {
            let source = before[i].mul(simd, scale);
            for j in 0..K {
                let edge = i * K + j;
                let pair = source.mul(simd, after[j]).plain(simd);
                counts[edge] =
                    pair.mul_add(weights[edge].plain(simd), counts[edge].load(simd)).into();
            }
        }
    }

    #[inline(always)]
    fn trace<S: Simd>(
        &self,
        simd: S,
        weights: &[MaxPlus],
        nodes: &[MaxPlus],
        next: Substates,
    ) -> Substates {
        let (weights, nodes, next) =
            (&weights[..K * K], &nodes[..K], u64x8::load_array(simd, next));
        if K <= MOST_TRACED_AHEAD {
            let mut sources = u64x8::splat(simd, 0);
            for j in 0..K {
                let mut best = Best::new(nodes[0].ln(simd) + weights[j].ln(simd));
                for i in 1..K {
                    best.offer(i, nodes[i].ln(simd) + weights[i * K + j].ln(simd));
                }
                let found = u64x8::load_array(simd, best.substates());
                sources =
                    if j == 0 { found } else { next.simd_eq(j as u64).select(found, sources) };
            }
            return sources.to_array();
        }
        let mut scores = [splat(simd, 0.0); K];
        for i in 0..K {
            let mut weight = weights[i * K].ln(simd);
            for j in 1..K {
                weight = next.simd_eq(j as u64).select(weights[i * K + j].ln(simd), weight);
            }
            scores[i] = nodes[i].ln(simd) + weight;
        }
        let mut best = Best::new(scores[0]);
        for i in 1..K {
            best.offer(i, scores[i]);
        }
        best.substates()
    }
}
