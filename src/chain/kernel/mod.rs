//! One step of a chain in eight lanes, in any semiring.

mod blocked;
mod small;
mod sparse;

pub(crate) use blocked::{Blocked, Matrices};
pub(crate) use small::Small;
pub(crate) use sparse::Sparse;

use std::borrow::Cow;

use prefetch_index::prefetch_index;

use super::{Chain, Graph, LifeTables, Weights};
use crate::simd::lanes::*;
use crate::simd::semiring::{Kind, MaxPlus, Semiring};
use crate::simd::spare::Pooled;

/// A substate for each lane.
pub(crate) type Substates = [u64; LANES];

/// The most states of an unrolled kernel.
pub(crate) const MOST_UNROLLED: usize = 8;

/// The weights of a block's edges: one row for every step if `stride` is zero.
#[derive(Clone, Copy)]
pub(crate) struct TransitionWeights<'a, A> {
    pub weights: &'a [A],
    pub stride: usize,
}

impl<'a, A: Semiring> TransitionWeights<'a, A> {
    /// `stride` is the number of edges if they vary, in which case `varying` holds them.
    pub fn of(constant: &'a [A], varying: &'a Buffer, stride: usize, steps: usize) -> Self {
        Self { weights: if stride == 0 { constant } else { varying.view(steps * stride) }, stride }
    }

    #[inline(always)]
    pub fn at(&self, step: usize) -> &'a [A] {
        &self.weights[step * self.stride..]
    }
}

/// Vectors over the states that the recursion will use after a step. They may lie far out of the
/// cache, and a long step is the time to fetch them.
pub(crate) type Wanted<'a, A> = [&'a [A]; 2];

#[inline(always)]
fn fetch<A>(wanted: Wanted<A>, states: std::ops::Range<usize>) {
    for state in states {
        prefetch_index(wanted[0], state);
        prefetch_index(wanted[1], state);
    }
}

/// `weights` holds each edge's probability in each lane. A vector over nodes arrives with its
/// substates set, and the kernel fills in its silent states.
pub(crate) trait Kernel {
    /// Whether the number of states is a constant.
    const UNROLLED: bool = false;

    fn states(&self) -> usize;

    #[inline(always)]
    fn substates(&self) -> usize {
        self.states()
    }

    #[inline(always)]
    fn nodes(&self) -> usize {
        self.states()
    }

    #[inline(always)]
    fn state(&self, substate: usize) -> usize {
        substate
    }

    /// `next[j] = Σ_i nodes[i] · a[i][j]`, where `a[i][j]` is the probability of moving from `i` to
    /// `j`.
    fn forward<S: Simd, A: Semiring>(
        &self,
        simd: S,
        weights: &[A],
        nodes: &mut [A],
        next: &mut [A],
        wanted: Wanted<A>,
    );

    /// `last[i] = Σ_j a[i][j] · nodes[j]`.
    fn backward<S: Simd, A: Semiring>(
        &self,
        simd: S,
        weights: &[A],
        nodes: &mut [A],
        last: &mut [A],
        wanted: Wanted<A>,
    );

    /// Adds `scale · ξ[i][j]` to the count of each edge, where
    /// `ξ[i][j] = before[i] · a[i][j] · after[j]` and `ends` is `(before, after)`.
    fn count<S: Simd, A: Semiring>(
        &self,
        simd: S,
        weights: &[A],
        ends: (&[A], &[A]),
        scale: A,
        counts: &mut [Lanes],
    );

    /// [`Self::count`] for each step of a block, into a row of `counts` for each if the transitions
    /// vary.
    #[inline(always)]
    fn count_block<S: Simd, A: Semiring>(
        &self,
        simd: S,
        transitions: TransitionWeights<A>,
        (before, after): (&[A], &[A]),
        scales: &[Lanes],
        counts: &mut [Lanes],
    ) {
        let ends = before.chunks_exact(self.nodes()).zip(after.chunks_exact(self.nodes()));
        for (step, (ends, scale)) in ends.zip(scales).enumerate() {
            let scale = A::from_weight(scale.load(simd));
            self.count(
                simd,
                transitions.at(step),
                ends,
                scale,
                &mut counts[step * transitions.stride..],
            );
        }
    }

    /// The best substate to have come from, `argmax_i nodes[i] · a[i][next]`. Ties go to the
    /// lowest.
    fn trace<S: Simd>(
        &self,
        simd: S,
        weights: &[MaxPlus],
        nodes: &[MaxPlus],
        next: Substates,
    ) -> Substates;
}

/// Keeps the best score offered in each lane, and the first substate that offered it.
pub(crate) struct Best<S: Simd> {
    score: Vector<S>,
    substate: fearless_simd::u64x8<S>,
}

impl<S: Simd> Best<S> {
    #[inline(always)]
    pub fn new(first: Vector<S>) -> Self {
        Self { score: first, substate: fearless_simd::u64x8::splat(first.simd, 0) }
    }

    #[inline(always)]
    pub fn offer(&mut self, substate: usize, score: Vector<S>) {
        let substate = fearless_simd::u64x8::splat(score.simd, substate as u64);
        self.substate = score.simd_gt(self.score).select(substate, self.substate);
        self.score = self.score.max(score);
    }

    #[inline(always)]
    pub fn score(&self) -> Vector<S> {
        self.score
    }

    #[inline(always)]
    pub fn substates(&self) -> Substates {
        self.substate.to_array()
    }
}

pub(crate) enum Choice<'a> {
    Small(usize),
    Blocked(Blocked<'a>),
    Sparse(Sparse<'a>),
    /// No kernel, as a semi-Markov chain has loops of its own.
    Sojourns(&'a LifeTables),
}

impl<'a> Choice<'a> {
    /// The fastest kernel for chains with the same graph, one to a lane or one for all `lanes`.
    pub fn new<A: Semiring>(chain: &'a Chain, shared: bool, lanes: usize) -> Self {
        let Graph { states, .. } = *chain.graph;
        let is_few = (2..=MOST_UNROLLED).contains(&states);
        match &chain.weights {
            // A best path counts no edges, so the missing ones may as well be impossible.
            Weights::Constant(_)
                if is_few && A::KIND == Kind::MaxPlus && chain.graph.is_plain() =>
            {
                return Self::Small(states);
            }
            _ if !chain.graph.is_dense() => {}
            _ if is_few && A::KIND != Kind::Extended => {
                return Self::Small(states);
            }
            Weights::Constant(weights) if shared && states > MOST_UNROLLED => {
                let logs = A::KIND == Kind::MaxPlus;
                let matrices = &chain.matrices[usize::from(logs)];
                let matrices = matrices.get_or_init(|| Matrices::new(weights, states, logs));
                return Self::Blocked(Blocked { matrices, states, lanes });
            }
            _ => {}
        }
        Self::Sparse(Sparse::new(&chain.graph))
    }
}

/// Runs `$body` compiled for the instruction set and for the kernel.
macro_rules! with_kernel {
    ($level:expr, $choice:expr, $A:ty, |$simd:ident, $kernel:ident| $body:expr) => {{
        use $crate::chain::kernel::{Choice, Small};
        use $crate::simd::semiring::Kind;
        match $choice {
            Choice::Blocked($kernel) => dispatch!($level, |$simd| $body),
            &Choice::Sparse(sparse) => dispatch!($level, |$simd| {
                // A copy, so that its slices stay in registers.
                let $kernel = &{ sparse };
                $body
            }),
            Choice::Sojourns(_) => unreachable!("sojourns have no kernel"),
            Choice::Small(_) if const { matches!(<$A>::KIND, Kind::Extended) } => {
                unreachable!("the extended range has no small kernel")
            }
            Choice::Small(states) => with_constant!(K = states, [2, 3, 4, 5, 6, 7; 8], {
                let $kernel = &Small::<K>;
                dispatch!($level, |$simd| $body)
            }),
        }
    }};
}

pub(crate) use with_kernel;

/// The start and the constant weights of the chains in a set of lanes, ready for a kernel.
pub(crate) struct ChainLanes<A> {
    pub start: Pooled<A>,
    /// Empty if the weights vary, or the kernel holds them itself.
    pub weights: Pooled<A>,
}

impl<A: Semiring> ChainLanes<A> {
    pub fn new(level: Level, chains: [&Chain; LANES], choice: &Choice) -> Self {
        let weights = chains.map(|chain| match (&chain.weights, choice) {
            (Weights::Varying { .. }, _) | (_, Choice::Blocked(_) | Choice::Sojourns(_)) => {
                Cow::Borrowed(&[][..])
            }
            (Weights::Constant(weights), Choice::Small(_)) => chain.graph.as_matrix(weights),
            (Weights::Constant(weights), _) => Cow::Borrowed(&weights[..]),
        });
        Self {
            start: in_lanes(level, chains.map(start::<A>)),
            weights: in_lanes(level, weights.each_ref().map(|weights| &weights[..])),
        }
    }
}

/// A chain's start, as a semiring takes it.
pub(crate) fn start<A: Semiring>(chain: &Chain) -> &[f64] {
    if A::KIND == Kind::Scaled { chain.start_when_scaled() } else { &chain.start }
}

/// Eight vectors of probabilities as one vector of lanes.
pub(crate) fn in_lanes<A: Semiring>(level: Level, lanes: [&[f64]; LANES]) -> Pooled<A> {
    let mut values = Pooled::new(lanes[0].len());
    dispatch!(level, |simd| {
        for (at, values) in values.iter_mut().enumerate() {
            *values =
                A::from_probability(Vector::load_array(simd, per_lane(|lane| lanes[lane][at])));
        }
    });
    values
}
