//! The forward loop over cohorts.

use super::{Block, Flow, TILE, Young, closing_scale, earliest, going_on};
use crate::chain::LifeTables;
use crate::simd::convolve::correlate;
use crate::simd::lanes::*;
use crate::simd::semiring::{Scaled, Semiring};
use crate::simd::spare::Pooled;

/// Carries the `cohorts` through a block. Returns the lanes in which a path that matters may have
/// been lost.
///
/// Old cohorts of an unlikely state underflow all the time. That does no harm while the state has
/// a cohort that is far larger, and that could do whatever they would have done.
pub(in crate::estep::sweep) fn forward(
    level: Level,
    chain: &LifeTables,
    start: &[Lanes],
    block: &mut Block,
    cohorts: &mut [Lanes],
) -> u8 {
    dispatch!(level, |simd| run(simd, chain, start, block, cohorts))
}

#[inline(always)]
fn run<S: Simd>(
    simd: S,
    LifeTables { tables, jumps, .. }: &LifeTables,
    start: &[Lanes],
    block: &mut Block,
    cohorts: &mut [Lanes],
) -> u8 {
    let (steps, states) = (block.len(), tables.len());
    for table in tables {
        cohorts[table.reachable().end..table.substates.end].fill(Lanes::ZERO);
    }
    block.cohorts.sized(cohorts.len()).copy_from_slice(cohorts);
    let young = &mut Pooled::<Young>::new(states)[..];
    // By state: one over the largest that a cohort may be, which multiplies what underflows.
    let margins = &mut Pooled::<Lanes>::new(states)[..];
    let mut safe = Mask::splat(simd, true);

    for first in (0..steps).step_by(TILE) {
        let tile = first * states..(first + TILE) * states;
        let flows = &mut block.flows.sized::<Flow>(steps * states)[tile.clone()];
        let filtered = &mut block.filtered.sized::<Lanes>(steps * states)[tile.clone()];
        let densities = &block.densities.view::<Lanes>(steps * states)[tile];
        let (totals, starts) =
            (&mut block.totals.sized::<Lanes>(steps)[first..], &block.starts[first..]);
        let mut least_margin = splat(simd, 1.0);
        for (state, table) in tables.iter().enumerate() {
            let mut largest = splat(simd, table.rarest.recip());
            for cohort in &cohorts[table.reachable()][table.common..] {
                largest = largest.max(cohort.load(simd));
            }
            margins[state] = largest.recip().into();
            least_margin = least_margin.min(margins[state].load(simd));

            let ending = correlate(simd, &cohorts[table.reachable()], &table.ending);
            let surviving = correlate(simd, &cohorts[table.reachable()], &table.surviving);
            for step in 0..TILE {
                let flow = &mut flows[step * states + state];
                (flow.old_ending, flow.old_surviving) = (ending[step], surviving[step]);
            }
        }

        let mut factor = splat(simd, 1.0);
        for step in 0..TILE {
            let mut total = splat(simd, 0.0);
            for (state, (table, young)) in tables.iter().zip(&mut *young).enumerate() {
                let at = step * states + state;
                let entering = flows[at.saturating_sub(states)].entering.load(simd);
                let (flow, gain) = (&mut flows[at], densities[at].load(simd) * factor);
                young.advance(table, step, (entering, gain), going_on(simd, starts[step]));

                let own = &young.0[step];
                let mut leaving = own[0].load(simd) * flow.old_ending.load(simd);
                let mut present = own[0].load(simd) * flow.old_surviving.load(simd);
                for began in earliest(table, step).max(1)..step + 1 {
                    let cohort = own[began].load(simd);
                    leaving = cohort.mul_add(table.ending[step - began], leaving);
                    present = cohort.mul_add(table.surviving[step - began], present);
                }
                (flow.gain, flow.leaving) = (gain.into(), leaving.into());
                filtered[at] = present.into();
                total += present;
            }
            totals[step] = total.into();

            let (flows, goes_on) =
                (&mut flows[step * states..][..states], going_on(simd, starts[step + 1]));
            factor = Scaled::from_weight(total).rough_recip(simd).plain(simd);
            let mut least = total * least_margin;
            for (state, table) in tables.iter().enumerate() {
                let mut entering = splat(simd, 0.0);
                for (from, flow) in flows.iter().enumerate() {
                    let jump = jumps[from * states + state];
                    entering = flow.leaving.load(simd).mul_add(jump, entering);
                }
                let first = start[table.substates.start].load(simd);
                flows[state].entering = goes_on.select(entering, first).into();
                let present = filtered[step * states + state].load(simd);
                let standing_in = entering.mul_add(table.stand_in.0, present * table.stand_in.1);
                least = goes_on.select(least.min(standing_in * margins[state].load(simd)), least);
            }
            safe &= (least * factor.min(1.0)).simd_ge(Scaled::SAFE) & total.is_finite();
            factor = goes_on.select(factor, splat(simd, 1.0));
        }

        let last = first + TILE - 1;
        let ends = (closing_scale(simd, block, last), going_on(simd, block.starts[last + 1]));
        let flows = &block.flows.view::<Flow>(steps * states)[last * states..];
        for ((table, young), flow) in tables.iter().zip(&*young).zip(flows) {
            young.carry(table, &mut cohorts[table.reachable()], flow.entering.load(simd), ends);
        }
    }
    !safe.to_bitmask() as u8
}
