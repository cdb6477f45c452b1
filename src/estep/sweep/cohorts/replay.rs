//! Works out a block's cohorts again, from the little that the forward pass held.

use super::{Block, Flow, TILE, Young, closing_scale, going_on};
use crate::chain::{LifeTable, LifeTables};
use crate::simd::lanes::*;
use crate::simd::spare::Pooled;

/// The cohorts before each tile of a block, and the young ones in it. They take so much room and
/// so little work that the forward pass holds only the first.
#[inline(always)]
pub(super) fn replay<S: Simd>(
    simd: S,
    tables: &[LifeTable],
    block: &Block,
    substates: usize,
) -> (Pooled<Lanes>, Pooled<Young>) {
    let (tiles, states) = (block.len() / TILE, tables.len());
    let (mut cohorts, mut young) =
        (Pooled::new(tiles * substates), Pooled::<Young>::new(tiles * states));
    cohorts[..substates].copy_from_slice(block.cohorts.view(substates));
    let flows = block.flows.view::<Flow>(block.len() * states).chunks_exact(TILE * states);
    for (tile, (flows, young)) in flows.zip(young.chunks_exact_mut(states)).enumerate() {
        let starts = &block.starts[tile * TILE..];
        for (state, (table, young)) in tables.iter().zip(young).enumerate() {
            let mut entering = splat(simd, 0.0);
            for step in 0..TILE {
                let flow = &flows[step * states + state];
                let gain = flow.gain.load(simd);
                young.advance(table, step, (entering, gain), going_on(simd, starts[step]));
                entering = flow.entering.load(simd);
            }
            if tile + 1 < tiles {
                let (before, after) = cohorts[tile * substates..].split_at_mut(substates);
                let after = &mut after[table.reachable()];
                after.copy_from_slice(&before[table.reachable()]);
                let scale = closing_scale(simd, block, (tile + 1) * TILE - 1);
                young.carry(table, after, entering, (scale, going_on(simd, starts[TILE])));
            }
        }
    }
    (cohorts, young)
}

/// Shows `visit` the first step of each tile, and its filtered probabilities as a grid of the
/// graph's `nodes`. Silent states are left at zero.
pub(in crate::estep::sweep) fn expand(
    level: Level,
    (chain, nodes): (&LifeTables, usize),
    block: &Block,
    visit: &mut dyn FnMut(usize, &[Lanes]),
) {
    let (tables, totals) = (&chain.tables, block.totals.view::<Lanes>(block.len()));
    let (substates, mut grid) = (nodes - tables.len(), Pooled::new(TILE * nodes));
    let (cohorts, young) = dispatch!(level, |simd| replay(simd, tables, block, substates));
    let tiles = cohorts.chunks_exact(substates).zip(young.chunks_exact(tables.len()));
    for (first, (cohorts, young)) in (0..).step_by(TILE).zip(tiles) {
        grid.fill(Lanes::ZERO);
        dispatch!(level, |simd| for (step, row) in grid.chunks_exact_mut(nodes).enumerate() {
            let scale = totals[first + step].load(simd).recip();
            for (table, young) in tables.iter().zip(young) {
                let (ages, young) = (&mut row[table.reachable()], &young.0[step]);
                for age in 0..step {
                    let cohort = young[step - age].load(simd) * scale;
                    ages[age.min(table.ages - 1)].add(cohort * table.surviving[age]);
                }
                let (old, product) = (&cohorts[table.reachable()], young[0].load(simd) * scale);
                for (age, cohort) in (step..).zip(old) {
                    let share = cohort.load(simd) * table.surviving[age];
                    ages[age.min(table.ages - 1)].add(share * product);
                }
            }
        });
        visit(first, &grid);
    }
}
