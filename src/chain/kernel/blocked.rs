//! One dense matrix for all lanes, by tiled products.

use std::sync::OnceLock;

use super::{Best, Kernel, Substates, Wanted, fetch};
use crate::numeric::linalg::transposed;
use crate::simd::elementary::ln_all;
use crate::simd::lanes::*;
use crate::simd::product::{Packed, apply_in_lane};
use crate::simd::semiring::{Kind, MaxPlus, Semiring};

/// Up to so many states, what a sweep holds is near enough for the processor to fetch in time.
const FETCHED_FROM: usize = 24;

/// A transition matrix and its transpose. The transpose is padded so that any row loads whole.
pub(crate) struct Matrices {
    by_source: Vec<f64>,
    by_target: Vec<f64>,
    /// Those two again, made when first needed.
    packed: [OnceLock<Packed>; 2],
}

impl Matrices {
    pub fn new(weights: &[f64], states: usize, logs: bool) -> Self {
        let by_source = if logs { ln_all(weights) } else { weights.to_vec() };
        let mut by_target = transposed(&by_source, states);
        by_target.extend([0.0; LANES]);
        Self { by_source, by_target, packed: Default::default() }
    }
}

pub(crate) struct Blocked<'a> {
    pub matrices: &'a Matrices,
    pub states: usize,
    /// How many lanes are in use.
    pub lanes: usize,
}

impl Blocked<'_> {
    /// Whether so few lanes are in use that vectors should run across the states instead.
    #[inline(always)]
    fn works_by_lane<A: Semiring>(&self) -> bool {
        A::KIND != Kind::Extended
            && self.lanes * LANES <= self.states.min(4 * LANES)
            && self.states > LANES
    }

    /// The product with the matrix, or with its transpose to go `forward`.
    #[inline(always)]
    fn product<S: Simd, A: Semiring>(
        &self,
        simd: S,
        forward: bool,
        x: &[A],
        out: &mut [A],
        wanted: Wanted<A>,
    ) {
        let Matrices { by_source, by_target, packed } = self.matrices;
        let (matrix, transpose) =
            if forward { (by_target, by_source) } else { (by_source, by_target) };
        if self.works_by_lane::<A>() {
            // Idle lanes get a harmless value.
            out.fill(A::ONE);
            for lane in 0..self.lanes {
                apply_in_lane(simd, transpose, lane, x, out);
            }
        } else {
            let fetches = self.states > FETCHED_FROM;
            let packed = &packed[usize::from(forward)];
            packed.get_or_init(|| Packed::new(matrix, self.states, register_lanes(simd))).apply(
                simd,
                x,
                out,
                #[inline(always)]
                |rows| {
                    if fetches {
                        fetch(wanted, rows)
                    }
                },
            );
        }
    }
}

impl Kernel for Blocked<'_> {
    #[inline(always)]
    fn states(&self) -> usize {
        self.states
    }

    #[inline(always)]
    fn forward<S: Simd, A: Semiring>(
        &self,
        simd: S,
        _: &[A],
        nodes: &mut [A],
        next: &mut [A],
        wanted: Wanted<A>,
    ) {
        self.product(simd, true, nodes, next, wanted);
    }

    #[inline(always)]
    fn backward<S: Simd, A: Semiring>(
        &self,
        simd: S,
        _: &[A],
        nodes: &mut [A],
        last: &mut [A],
        wanted: Wanted<A>,
    ) {
        self.product(simd, false, nodes, last, wanted);
    }

    #[inline(always)]
    fn count<S: Simd, A: Semiring>(
        &self,
        simd: S,
        _: &[A],
        (before, after): (&[A], &[A]),
        scale: A,
        counts: &mut [Lanes],
    ) {
        let rows = self.matrices.by_source.chunks_exact(self.states);
        for ((weights, counts), before) in
            rows.zip(counts.chunks_exact_mut(self.states)).zip(before)
        {
            let source = before.mul(simd, scale);
            for ((count, &weight), &after) in counts.iter_mut().zip(weights).zip(after) {
                let weight = A::from_weight(splat(simd, weight));
                count.add(source.mul(simd, weight).mul(simd, after).plain(simd));
            }
        }
    }

    #[inline(always)]
    fn trace<S: Simd>(
        &self,
        simd: S,
        _: &[MaxPlus],
        nodes: &[MaxPlus],
        next: Substates,
    ) -> Substates {
        let tiles = self.states.div_ceil(LANES);
        let rows: [&[[f64; LANES]]; LANES] = per_lane(|lane| {
            &self.matrices.by_target[next[lane] as usize * self.states..].as_chunks().0[..tiles]
        });
        let mut best = Best::new(splat(simd, f64::NEG_INFINITY));
        for tile in 0..tiles {
            let weights = transpose(simd, per_lane(|lane| &rows[lane][tile]));
            for offset in 0..LANES {
                if let Some(node) = nodes.get(tile * LANES + offset) {
                    best.offer(tile * LANES + offset, node.ln(simd) + weights[offset].load(simd));
                }
            }
        }
        best.substates()
    }
}
