//! The forward and backward loops of a semi-Markov chain, by convolution.
//!
//! The sojourns in one state that began at one row are a *cohort*. All cohorts of a state meet the
//! same densities, so their ratios never change, and a step need not visit them. Over a *tile* of
//! eight steps, those from before it are one vector times a running product, and what leaves them is
//! a convolution with the distribution of sojourns. Only the few that begin in the tile are stepped.
//!
//! ```text
//! cohorts[k][d]  = predicted[state k at age d] / surviving[k][d]
//! gain[t][k]     = b[t][k] · factor[t-1]
//! leaving[t][k]  = Σ_d cohorts[k][d] · ending[k][d + t] · Π_{s ≤ t} gain[s][k]  + the young ones'
//! filtered[t][k] = the same with surviving for ending
//! entering[t][j] = Σ_k leaving[t][k] · jumps[k][j]                the cohort that begins at t + 1
//! ```
//!
//! The cohorts take the place of `predicted`, and `filtered` is by state. `total` and `factor` are as
//! in [`super::recursion`].

mod backward;
mod forward;
mod replay;

pub(super) use backward::{Grids, backward, guess};
use bytemuck::{Pod, Zeroable};
pub(super) use forward::forward;
pub(super) use replay::expand;

use super::Block;
use super::boundaries::Exact;
use crate::chain::{LifeTable, LifeTables};
use crate::simd::convolve::{TAPS, Taps};
use crate::simd::lanes::*;
use crate::simd::semiring::{Scaled, Semiring};

/// The steps in a tile.
const TILE: usize = TAPS;
/// 2^-850. A smaller cohort is dropped before it becomes subnormal, which is slow.
const NEGLIGIBLE: f64 = f64::from_bits((1023 - 850) << 52);

/// The vectors that a block holds for each step and state, beside the density and `filtered`.
pub(super) const HELD: usize = size_of::<Flow>() / size_of::<Lanes>();

/// What passes through one state at one step.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Flow {
    gain: Lanes,
    leaving: Lanes,
    entering: Lanes,
    /// The convolutions of the cohorts from before the tile.
    old_ending: Lanes,
    old_surviving: Lanes,
}

/// One state's cohorts at each step of a tile, by the step at which they began. In place of step
/// zero's is the running product for all that were there by then.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Young([Taps; TILE]);

/// One lane's cohorts, for comparing across a cut. Each is raised by what its state's others can
/// stand in for, so that one which is too small to matter need not agree.
pub(super) fn comparable(chain: &LifeTables, cohorts: &[Lanes], lane: usize) -> Vec<Exact> {
    let mut raised = Vec::with_capacity(cohorts.len());
    for table in &chain.tables {
        let own = cohorts[table.reachable()].iter().map(|cohort| cohort.0[lane]);
        let fresh = cohorts[table.substates.start].0[lane] * table.stand_in.0;
        let floor = fresh + own.clone().fold(0.0, f64::max) * table.stand_in.1;
        raised.extend(own.map(|cohort| (cohort + floor, 0.0)));
    }
    raised
}

/// The first step of a tile whose cohort can have lasted until `step`.
#[inline(always)]
fn earliest(table: &LifeTable, step: usize) -> usize {
    (step + 1).saturating_sub(table.reach)
}

/// The lanes whose sequence goes on into a row with these marks.
#[inline(always)]
fn going_on<S: Simd>(simd: S, starts: u8) -> Mask<S> {
    Mask::from_bitmask(simd, (!starts).into())
}

/// What the cohorts are multiplied by after a block's `step`, which is the last of a tile. Between
/// blocks the probabilities sum to one, and no cohort outlasts its sequence.
#[inline(always)]
fn closing_scale<S: Simd>(simd: S, block: &Block, step: usize) -> Vector<S> {
    let total = block.totals.view::<Scaled>(block.len())[step];
    let scale = if step + 1 == block.len() { total.recip(simd) } else { total.rough_recip(simd) };
    masked(going_on(simd, block.starts[step + 1]), scale.plain(simd))
}

impl Young {
    /// Fills in a step from the one before it.
    #[inline(always)]
    fn advance<S: Simd>(
        &mut self,
        table: &LifeTable,
        step: usize,
        (entering, gain): (Vector<S>, Vector<S>),
        going_on: Mask<S>,
    ) {
        let (simd, kept) = (gain.simd, masked(going_on, gain));
        for began in 0..step {
            self.0[step][began] = match began < earliest(table, step) {
                true => Lanes::ZERO,
                false => (self.0[step - 1][began].load(simd) * kept).into(),
            };
        }
        self.0[step][step] = if step == 0 { gain } else { entering * gain }.into();
    }

    /// The cohort that is `age` rows old after the tile, given the `old` ones from before it.
    #[inline(always)]
    fn aged<S: Simd>(&self, simd: S, old: &[Lanes], age: usize) -> Vector<S> {
        let last = &self.0[TILE - 1];
        match age.checked_sub(TILE) {
            Some(before) => old[before].load(simd) * last[0].load(simd),
            None if age == 0 => splat(simd, 0.0),
            None => last[TILE - age].load(simd),
        }
    }

    /// Takes the cohorts from before the tile to after it. `ends` is the closing scale, and the
    /// lanes in which the `entering` cohort is not a sequence's first.
    #[inline(always)]
    fn carry<S: Simd>(
        &self,
        table: &LifeTable,
        cohorts: &mut [Lanes],
        entering: Vector<S>,
        (scale, going_on): (Vector<S>, Mask<S>),
    ) {
        let (simd, oldest) = (scale.simd, cohorts.len() - 1);
        let mut merged = splat(simd, 0.0);
        for (loops, &chance) in table.looping.iter().enumerate() {
            merged = self.aged(simd, cohorts, oldest + loops).mul_add(chance, merged);
        }
        cohorts[oldest] = flushed(merged * scale);
        let kept = self.0[TILE - 1][0].load(simd) * scale;
        for age in (TILE..oldest).rev() {
            cohorts[age] = flushed(cohorts[age - TILE].load(simd) * kept);
        }
        for age in 0..oldest.min(TILE) {
            cohorts[age] = flushed(self.aged(simd, cohorts, age) * scale);
        }
        cohorts[0].add(going_on.select(entering * scale, entering));
    }
}

#[inline(always)]
fn flushed<S: Simd>(cohort: Vector<S>) -> Lanes {
    masked(cohort.simd_ge(NEGLIGIBLE), cohort).into()
}
