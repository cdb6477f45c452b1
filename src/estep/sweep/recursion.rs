//! The forward, backward and trace-back loops over one block. Each is written once, here.
//!
//! They are the recursions of `src/reference.rs` on rescaled numbers. `q[t]` is the substate at
//! step `t`, `a[i][j]` the probability of a transition, and `b[t][j]` the density of row `t` up to
//! a factor that all states share. Each value is eight lanes, and in [`MaxPlus`] a sum is a
//! maximum.
//!
//! ```text
//! predicted[t][j] ∝ P(q[t] = j | rows < t)
//! filtered[t][j]  ∝ P(q[t] = j | rows ≤ t)      Rabiner's α, rescaled
//! total[t]        = Σ_j filtered[t][j]
//! factor[t]       ≈ 1 / total[t]
//! γ[t][j]         = P(q[t] = j | all rows)
//! beta[t][j]      = γ[t][j] / filtered[t][j]    Rabiner's β, rescaled
//! ratios[t][j]    = γ[t+1][j] / predicted[t+1][j]
//! ```

use super::Block;
use crate::chain::kernel::{Best, Kernel, MOST_UNROLLED, Substates, TransitionWeights};
use crate::data::transposed::Upcoming;
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::semiring::{Kind, MaxPlus, Scaled, Semiring};

/// The probabilities of a chain in each lane.
pub(super) struct ChainWeights<'a, A> {
    /// By substate: `π[j] = P(q[0] = j)`.
    pub start: &'a [A],
    /// By edge: `a[i][j]`, unless it varies or the kernel holds it.
    pub constant: &'a [A],
    /// The number of edges if their weights vary, and otherwise zero.
    pub stride: usize,
}

/// The rows that [`forward`] runs through.
pub(super) struct Rows<'a> {
    /// It has `b` and any varying `a`, and is given `filtered` and `total`.
    pub block: &'a mut Block,
    /// By column: `ln b`, which best paths read in place of the block's densities.
    pub logs: &'a Buffer,
    /// The next block's rows, to fetch meanwhile.
    pub upcoming: &'a Upcoming<'a>,
    /// Whether every total will be read. If not, only the last of a block or a sequence is exact.
    pub reads_totals: bool,
}

/// What [`backward`] writes for each step.
pub(super) struct BackwardGrids<'a, A> {
    pub ratios: &'a mut [A],
    /// `γ`, summed over each state's substates.
    pub posteriors: &'a mut [Lanes],
    /// The layout of `posteriors`.
    pub order: Order,
}

/// Sets `out[j] = predicted[j] · density(state of j)`.
#[inline(always)]
pub(crate) fn weigh<S: Simd, A: Semiring>(
    simd: S,
    kernel: &impl Kernel,
    predicted: &[A],
    density: impl Fn(usize) -> A,
    out: &mut [A],
) {
    let substates = kernel.substates();
    let (predicted, out) = (&predicted[..substates], &mut out[..substates]);
    for substate in 0..substates {
        out[substate] = predicted[substate].mul(simd, density(kernel.state(substate)));
    }
}

#[inline(always)]
pub(crate) fn rescale<S: Simd, A: Semiring>(simd: S, values: &mut [A], factor: A) {
    for value in values {
        *value = value.mul(simd, factor).tidy(simd);
    }
}

/// Keeps the mantissas of a vector that is carried from step to step in range.
#[inline(always)]
fn tidy<S: Simd, A: Semiring>(simd: S, step: usize, values: &mut [A]) {
    if A::KIND == Kind::Extended && step.is_multiple_of(LANES) {
        for value in values {
            *value = value.tidy(simd);
        }
    }
}

/// Runs `$body` on a local copy of a vector if the kernel is unrolled, so it stays in registers.
macro_rules! in_registers {
    ($K:ty, $vector:ident, $body:block) => {{
        let mut local = [A::ZERO; MOST_UNROLLED];
        let len = $vector.len();
        if <$K>::UNROLLED {
            local[..len].copy_from_slice($vector);
        }
        {
            let $vector = if <$K>::UNROLLED { &mut local[..len] } else { &mut *$vector };
            $body
        }
        if <$K>::UNROLLED {
            $vector.copy_from_slice(&local[..len]);
        }
    }};
}

/// Carries `predicted` through a block. Returns the lanes in which scaled arithmetic may have lost
/// a path.
#[inline(always)]
pub(super) fn forward<S: Simd, A: Semiring, K: Kernel>(
    simd: S,
    kernel: &K,
    ChainWeights { start, constant, stride }: ChainWeights<A>,
    Rows { block, logs, upcoming, reads_totals }: Rows,
    predicted: &mut [A],
) -> u8 {
    let (steps, states, substates, nodes) =
        (block.len(), kernel.states(), kernel.substates(), kernel.nodes());
    let transitions = TransitionWeights::of(constant, &block.transitions, stride, steps);
    let (densities, order) = match A::KIND {
        Kind::MaxPlus => (logs, Order::by_column(states, steps)),
        _ => (&block.densities, Order::by_step(states)),
    };
    let densities = densities.view::<A>(steps * states);
    let mut unwritten = block.filtered.sized::<A>(steps * nodes);
    let marks = block.totals.sized::<A>(steps).iter_mut().zip(&block.starts[1..]);
    let (start, predicted) = (&start[..substates], &mut predicted[..substates]);
    let (mut safe, mut factor) = (Mask::splat(simd, true), A::ONE);
    in_registers!(K, predicted, {
        for (step, (total, &ends)) in marks.enumerate() {
            upcoming.fetch(step);
            let filtered;
            (filtered, unwritten) = unwritten.split_at_mut(nodes);
            let (next_filtered, next_densities) =
                (&*unwritten, densities.get((step + 1) * states..).unwrap_or_default());
            let densities = &densities[order.span(step)];
            // filtered[t][j] = predicted[t][j] · b[t][j] · factor[t-1]
            // Sums are rescaled a step late, through the densities, so that nothing waits for it.
            weigh(
                simd,
                kernel,
                predicted,
                #[inline(always)]
                |state| match A::KIND {
                    Kind::MaxPlus => densities[order.at(0, state)],
                    _ => densities[state].mul(simd, factor),
                },
                filtered,
            );
            let is_read = reads_totals || ends != 0 || step + 1 == steps;
            let sum = match A::KIND == Kind::Extended && !is_read {
                true => A::rough_sum(simd, &filtered[..substates]),
                false => A::sum(simd, &filtered[..substates]),
            };
            if A::KIND == Kind::MaxPlus {
                // At once, so that two runs that agree on the past come to the same bits.
                rescale(simd, &mut filtered[..substates], sum.recip(simd));
            }
            // predicted[t+1][j] = Σ_i filtered[t][i] · a[i][j]
            kernel.forward(
                simd,
                transitions.at(step),
                filtered,
                predicted,
                [next_filtered, next_densities],
            );
            tidy(simd, step, predicted);
            (*total, factor) = (sum, sum.rough_recip(simd));
            let mut least = predicted[0].plain(simd);
            for substate in 1..substates {
                least = least.min(predicted[substate].plain(simd));
            }
            if ends != 0 {
                // Where a sequence ends, predicted[t+1] = π and factor[t] = 1.
                let ended = Mask::from_bitmask(simd, ends.into());
                least = ended.select(sum.plain(simd), least);
                factor = A::select(ended, A::ONE, factor);
                for substate in 0..substates {
                    predicted[substate] = A::select(ended, start[substate], predicted[substate]);
                }
            }
            if A::KIND == Kind::Scaled {
                safe &= least.simd_ge(Scaled::SAFE);
            }
        }
    });
    if A::KIND != Kind::MaxPlus {
        // Between blocks, Σ_j predicted[j] = 1.
        let ended = Mask::from_bitmask(simd, block.starts[steps].into());
        let total = block.totals.view::<A>(steps)[steps - 1];
        rescale(simd, predicted, A::select(ended, A::ONE, total.recip(simd)));
    }
    !safe.to_bitmask() as u8
}

/// Runs back through a block, and fills in the grids of [`super::Smoothed`].
///
/// `carried` holds `b[t]` by state and then `beta[t]` by substate. On entry `t` is the step after
/// the block, and on return it is the block's first.
///
/// The ratios are at most the reciprocal of a predicted value, so they cannot overflow where the
/// forward pass was safe.
#[inline(always)]
pub(super) fn backward<S: Simd, A: Semiring, K: Kernel>(
    simd: S,
    kernel: &K,
    transitions: TransitionWeights<A>,
    block: &Block,
    carried: &mut [A],
    BackwardGrids { ratios, posteriors, order }: BackwardGrids<A>,
) {
    let (steps, states, substates, nodes) =
        (block.len(), kernel.states(), kernel.substates(), kernel.nodes());
    let (densities, filtered) =
        (block.densities.view::<A>(steps * states), block.filtered.view::<A>(steps * nodes));
    let (totals, ends) = (block.totals.view::<A>(steps), &block.starts[1..=steps]);
    let (next_densities, beta) = carried.split_at_mut(states);
    let (mut later, beta) = (&*next_densities, &mut beta[..substates]);
    let order = Order { columns: states, ..order };
    // The forward pass divided the last step by all of its total.
    rescale(simd, beta, totals[steps - 1].leftover(simd).recip(simd));
    let held = densities.rchunks_exact(states).zip(filtered.rchunks_exact(nodes));
    let marks = totals.iter().zip(ends).enumerate().rev();
    in_registers!(K, beta, {
        for (((densities, filtered), ratios), (step, (total, &ends))) in
            held.zip(ratios.rchunks_exact_mut(nodes)).zip(marks)
        {
            // ratios[t][j] = b[t+1][j] · factor[t] · beta[t+1][j]
            let factor = total.rough_recip(simd);
            for substate in 0..substates {
                let density = later[kernel.state(substate)].mul(simd, factor);
                ratios[substate] = density.mul(simd, beta[substate]);
            }
            // beta[t][i] = Σ_j a[i][j] · ratios[t][j]
            kernel.backward(simd, transitions.at(step), ratios, beta, [filtered, densities]);
            tidy(simd, step, beta);
            if ends != 0 {
                // Where a sequence ends, beta[t][i] = 1 / total[t], and no transition follows.
                let (ended, last) = (Mask::from_bitmask(simd, ends.into()), total.recip(simd));
                for substate in 0..substates {
                    beta[substate] = A::select(ended, last, beta[substate]);
                }
                for node in 0..nodes {
                    ratios[node] = A::select(ended, A::ZERO, ratios[node]);
                }
            }
            // γ[t][i] = filtered[t][i] · beta[t][i]
            let filtered = &filtered[..substates];
            let posteriors = &mut posteriors[order.span(step)];
            if nodes != states {
                (0..states).for_each(|state| posteriors[order.at(0, state)] = Lanes::ZERO);
            }
            for substate in 0..substates {
                let posterior = filtered[substate].mul(simd, beta[substate]).plain(simd);
                if nodes == states {
                    posteriors[order.at(0, substate)] = posterior.into()
                } else {
                    posteriors[order.at(0, kernel.state(substate))].add(posterior)
                }
            }
            later = densities;
        }
    });
    next_densities.copy_from_slice(&densities[..states]);
    // Rounding would otherwise let the sum of the posteriors drift over a long sequence.
    let mut total = splat(simd, 0.0);
    for state in 0..states {
        total += posteriors[order.at(0, state)].load(simd);
    }
    rescale(simd, beta, A::from_weight(total.max(0.5).recip()));
}

/// Follows the best path back through a block from `substates`, and writes the substate at each
/// step.
///
/// The source of one substate is found again from the stored scores, so no back-pointers are kept.
#[inline(always)]
pub(super) fn trace<S: Simd>(
    simd: S,
    kernel: &impl Kernel,
    transitions: TransitionWeights<MaxPlus>,
    block: &Block,
    mut substates: Substates,
    path: &mut [Substates],
) {
    let (steps, nodes) = (block.len(), kernel.nodes());
    let (filtered, ends, path) = (
        block.filtered.view::<MaxPlus>(steps * nodes),
        &block.starts[1..=steps],
        &mut path[..steps],
    );
    for step in (0..steps).rev() {
        let scores = &filtered[step * nodes..][..nodes];
        // q[t] = argmax_i filtered[t][i] · a[i][q[t+1]], where `filtered` is Rabiner's δ, rescaled.
        substates = kernel.trace(simd, transitions.at(step), scores, substates);
        if ends[step] != 0 {
            // Where a sequence ends, q[t] = argmax_i filtered[t][i].
            let mut best = Best::new(scores[0].ln(simd));
            for substate in 1..kernel.substates() {
                best.offer(substate, scores[substate].ln(simd));
            }
            let [last, traced] = [best.substates(), substates];
            let (last, traced) = (
                fearless_simd::u64x8::load_array(simd, last),
                fearless_simd::u64x8::load_array(simd, traced),
            );
            substates = Mask::from_bitmask(simd, ends[step].into()).select(last, traced).to_array();
        }
        path[step] = substates;
    }
}
