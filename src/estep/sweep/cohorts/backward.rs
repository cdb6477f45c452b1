//! The backward loop over cohorts, and the expected counts of sojourns.
//!
//! `beta` is the derivative of the likelihood in each cohort, so that their product is the cohort's
//! posterior. Every posterior is a sum of such products, and none is a difference.

use bytemuck::{Pod, Zeroable};

use super::replay::replay;
use super::{Block, Flow, TILE, Young, closing_scale, earliest, going_on};
use crate::chain::{LifeTable, LifeTables};
use crate::simd::convolve::{Taps, add_convolution, add_correlation};
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::spare::Pooled;

/// What [`backward`] writes.
pub(in crate::estep::sweep) struct Grids<'a> {
    /// `γ` by state, and its layout.
    pub posteriors: &'a mut [Lanes],
    pub order: Order,
    /// By edge of the graph over ages: the block's weighted counts. Empty if they are not wanted.
    pub counts: &'a mut [Lanes],
}

/// The two ways in which a sojourn stops: by a jump, and by the end of its sequence.
const JUMP: usize = 0;
const END: usize = 1;

/// One state's part of the way back through a tile.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Returning {
    /// `beta` of the cohorts in [`Young`].
    young: Taps,
    /// `beta` of the cohort that begins at the next step.
    entering: Lanes,
    /// By way of stopping and then by step: `beta` of doing so.
    stopping: [Taps; 2],
}

/// A block's weighted counts, yet to be multiplied by their probabilities.
struct Counts {
    /// By way of stopping, state and age, with the ages past each state's oldest.
    stops: [Pooled<Lanes>; 2],
    /// By state: the loops at its oldest age by sojourns that outlast their tile.
    loops: Pooled<Lanes>,
    jumps: Pooled<Lanes>,
}

/// Sets `beta` as if no row followed.
pub(in crate::estep::sweep) fn guess(chain: &LifeTables, beta: &mut [Lanes]) {
    beta.fill(Lanes::ZERO);
    for table in &chain.tables {
        let ages = beta[table.reachable()].iter_mut().zip(&table.surviving);
        ages.for_each(|(beta, &chance)| *beta = Lanes::splat(chance));
    }
}

/// Takes `beta` from the cohorts after a block to those before it.
pub(in crate::estep::sweep) fn backward(
    level: Level,
    chain: &LifeTables,
    block: &Block,
    beta: &mut [Lanes],
    grids: Grids,
) {
    dispatch!(level, |simd| run(simd, chain, block, beta, grids))
}

#[inline(always)]
fn run<S: Simd>(
    simd: S,
    chain: &LifeTables,
    block: &Block,
    beta: &mut [Lanes],
    Grids { posteriors, order, counts: by_edge }: Grids,
) {
    let (tables, steps, substates) = (&chain.tables, block.len(), beta.len());
    let (states, is_counted) = (tables.len(), !by_edge.is_empty());
    let (cohorts, young) = replay(simd, tables, block, substates);
    let (flows, totals) =
        (block.flows.view::<Flow>(steps * states), block.totals.view::<Lanes>(steps));
    let mut counts = Counts::new(if is_counted { (states, substates) } else { (0, 0) });
    let returning = &mut Pooled::<Returning>::new(states)[..];

    for first in (0..steps).step_by(TILE).rev() {
        let (cohorts, young) =
            (&cohorts[first / TILE * substates..], &young[first / TILE * states..]);
        let (starts, weights) = (&block.starts[first..=first + TILE], &block.weights[first..]);
        let scale = closing_scale(simd, block, first + TILE - 1);
        for (state, table) in tables.iter().enumerate() {
            let (cohorts, beta) = (&cohorts[table.reachable()], &mut beta[table.reachable()]);
            if is_counted {
                let later = beta[table.ages - 1].load(simd) * scale * weights[TILE - 1].load(simd);
                counts.loops[state].add(young[state].loops(simd, table, cohorts) * later);
            }
            returning[state].enter(table, (cohorts, &young[state]), beta, scale);
        }

        for step in (0..TILE).rev() {
            let flows = &flows[(first + step) * states..][..states];
            let (goes_on, weight) = (going_on(simd, starts[step + 1]), weights[step].load(simd));
            let at_end = match starts[step + 1] {
                0 => Lanes::ZERO,
                _ => masked(!goes_on, totals[first + step].load(simd).recip()).into(),
            };
            for (state, flow) in flows.iter().enumerate() {
                let (mut jumping, leaving) = (splat(simd, 0.0), flow.leaving.load(simd) * weight);
                for (to, &jump) in chain.jumps[state * states..][..states].iter().enumerate() {
                    let entering = masked(goes_on, returning[to].entering.load(simd));
                    jumping = entering.mul_add(jump, jumping);
                    if is_counted {
                        counts.jumps[state * states + to].add(leaving * entering);
                    }
                }
                let stopping = &mut returning[state].stopping;
                (stopping[JUMP][step], stopping[END][step]) = (jumping.into(), at_end);
            }
            let went_on = going_on(simd, starts[step]);
            for (state, (table, flow)) in tables.iter().zip(flows).enumerate() {
                let cohorts = &young[state].0[step];
                posteriors[order.at(first + step, state)] =
                    returning[state].step_back(table, step, (cohorts, flow), went_on).into();
            }
        }

        let ways = if starts[1..].iter().any(|&lanes| lanes != 0) { 2 } else { 1 };
        for (state, table) in tables.iter().enumerate() {
            for (way, chances) in
                [&table.ending, &table.surviving].into_iter().enumerate().take(ways)
            {
                let (mut stopping, young) = (returning[state].stopping[way], &young[state]);
                let through = young.times_old(simd, &stopping);
                add_correlation(simd, &through, chances, &mut beta[table.reachable()]);
                if is_counted {
                    for step in 0..TILE {
                        stopping[step] =
                            (stopping[step].load(simd) * weights[step].load(simd)).into();
                    }
                    let stops = &mut counts.stops[way][Counts::ages(state, table)];
                    young.count(simd, &cohorts[table.reachable()], &stopping, stops);
                }
            }
        }
    }

    // Rounding would otherwise let the sum of the posteriors drift over a long sequence.
    let mut total = splat(simd, 0.0);
    for state in 0..states {
        total += posteriors[order.at(0, state)].load(simd);
    }
    let correction = total.max(0.5).recip();
    for beta in beta {
        *beta = (beta.load(simd) * correction).into();
    }
    if is_counted {
        counts.by_edge(simd, chain, by_edge);
    }
}

impl Returning {
    /// The reverse of [`Young::carry`]. It leaves in `beta` what outlasting the tile is worth to the
    /// old `cohorts`.
    #[inline(always)]
    fn enter<S: Simd>(
        &mut self,
        table: &LifeTable,
        (cohorts, young): (&[Lanes], &Young),
        beta: &mut [Lanes],
        scale: Vector<S>,
    ) {
        let simd = scale.simd;
        self.entering = (beta[0].load(simd) * scale).into();
        for began in 1..TILE {
            self.young[began] = (at_age(simd, table, beta, TILE - began) * scale).into();
        }
        let (mut all, kept) = ([splat(simd, 0.0); 4], young.0[TILE - 1][0].load(simd) * scale);
        for (first, cohorts) in (0..).step_by(all.len()).zip(cohorts.chunks(all.len())) {
            // Several sums, so that none waits for the last.
            for (at, all) in all.iter_mut().enumerate() {
                let Some(cohort) = cohorts.get(at) else { break };
                let later = at_age(simd, table, beta, first + at + TILE);
                *all = cohort.load(simd).mul_add(later, *all);
                beta[first + at] = (later * kept).into();
            }
        }
        self.young[0] = ((all[0] + all[1] + all[2] + all[3]) * scale).into();
    }

    /// Takes the young cohorts' `beta` back over a step, and returns the state's posterior there.
    #[inline(always)]
    fn step_back<S: Simd>(
        &mut self,
        table: &LifeTable,
        step: usize,
        (cohorts, flow): (&Taps, &Flow),
        went_on: Mask<S>,
    ) -> Vector<S> {
        let simd = went_on.token();
        let (jumping, at_end) =
            (self.stopping[JUMP][step].load(simd), self.stopping[END][step].load(simd));
        let (gain, mut posterior) = (flow.gain.load(simd), splat(simd, 0.0));
        for began in earliest(table, step)..step + 1 {
            let (ending, surviving) = match began {
                0 => (flow.old_ending.load(simd), flow.old_surviving.load(simd)),
                _ => (
                    splat(simd, table.ending[step - began]),
                    splat(simd, table.surviving[step - began]),
                ),
            };
            let beta =
                jumping.mul_add(ending, at_end.mul_add(surviving, self.young[began].load(simd)));
            posterior = cohorts[began].load(simd).mul_add(beta, posterior);
            self.young[began] = masked(went_on, beta * gain).into();
        }
        self.entering = self.young[step];
        posterior
    }
}

/// `beta` of an age that may be past the oldest.
#[inline(always)]
fn at_age<S: Simd>(simd: S, table: &LifeTable, beta: &[Lanes], age: usize) -> Vector<S> {
    match beta.get(age) {
        Some(beta) => beta.load(simd),
        None => beta[beta.len() - 1].load(simd) * table.looping[age + 1 - beta.len()],
    }
}

impl Young {
    /// A value for each step, times the old cohorts' running product.
    #[inline(always)]
    fn times_old<S: Simd>(&self, simd: S, values: &Taps) -> Taps {
        let mut products = *values;
        for step in 0..TILE {
            products[step] = (values[step].load(simd) * self.0[step][0].load(simd)).into();
        }
        products
    }

    /// The cohorts that merge into the oldest after the tile, each times the loops that it has made.
    #[inline(always)]
    fn loops<S: Simd>(&self, simd: S, table: &LifeTable, old: &[Lanes]) -> Vector<S> {
        let mut sum = splat(simd, 0.0);
        for (loops, &chance) in table.looping.iter().enumerate() {
            sum = self.aged(simd, old, old.len() - 1 + loops).mul_add(chance * loops as f64, sum);
        }
        sum
    }

    /// Adds to the `stops` at each age the cohorts of that age, times each step's `stopping`.
    #[inline(always)]
    fn count<S: Simd>(&self, simd: S, old: &[Lanes], stopping: &Taps, stops: &mut [Lanes]) {
        add_convolution(simd, old, &self.times_old(simd, stopping), stops);
        for age in 0..TILE - 1 {
            let mut sum = stops[age].load(simd);
            for step in age + 1..TILE {
                sum = self.0[step][step - age].load(simd).mul_add(stopping[step].load(simd), sum);
            }
            stops[age] = sum.into();
        }
    }
}

impl Counts {
    fn new((states, substates): (usize, usize)) -> Self {
        let zeros = |len| Pooled::filled(Lanes::ZERO, len);
        let stops = [JUMP, END].map(|_| zeros(substates + states * TILE));
        Self { stops, loops: zeros(states), jumps: zeros(states * states) }
    }

    fn ages(state: usize, table: &LifeTable) -> std::ops::Range<usize> {
        let first = table.substates.start + state * TILE;
        first..first + table.ages + TILE
    }

    /// A sojourn that stops at one age has stayed at each younger one, so its stays are counted
    /// where it stops. That holds in the sum over all blocks.
    #[inline(always)]
    fn by_edge<S: Simd>(&self, simd: S, chain: &LifeTables, mut out: &mut [Lanes]) {
        out.fill(Lanes::ZERO);
        for (state, table) in chain.tables.iter().enumerate().filter(|(_, table)| table.is_timed) {
            let forks;
            (forks, out) = out.split_at_mut(2 * table.substates.len());
            let (forks, oldest) = (forks.as_chunks_mut::<2>().0, table.ages - 1);
            let [jumped, ended] = self.stops.each_ref().map(|all| &all[Self::ages(state, table)]);
            forks[oldest][0] = self.loops[state];
            let mut older = splat(simd, 0.0);
            for age in (0..jumped.len()).rev() {
                let [stayed, left] = &mut forks[age.min(oldest)];
                let leaving = jumped[age].load(simd) * table.ending[age];
                stayed.add(older);
                left.add(leaving);
                older += ended[age].load(simd).mul_add(table.surviving[age], leaving);
            }
        }
        for (out, &at) in out.iter_mut().zip(&chain.jump_edges) {
            *out = (self.jumps[at].load(simd) * chain.jumps[at]).into();
        }
    }
}
