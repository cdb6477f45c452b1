//! Moves blocks between the layout of emissions and the layout of the recursions.
//!
//! The recursions work on *grids*, with a vector for each step and column, whose lanes are the
//! segments or the models. Emissions work on a [`Panel`] per model, a bag of rows in any order.
//! When segments fill the lanes, the rows are loaded a step to a vector, and a panel already is a
//! grid. Otherwise its vectors hold consecutive rows, so that emissions run at full width however
//! few lanes are in use, and the two are transposed.

use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::panel::Panel;
use crate::simd::semiring::Semiring;

/// Either one model on several segments or several models on one. An idle lane copies the first.
#[derive(Clone, Copy)]
pub(crate) struct LaneLayout {
    pub models: usize,
    pub segments: usize,
}

impl LaneLayout {
    pub fn new(models: usize, segments: usize) -> Self {
        Self { models, segments }
    }

    pub fn lanes(&self) -> usize {
        self.models * self.segments
    }

    pub fn is_full(&self) -> bool {
        self.segments == LANES
    }

    pub fn model(&self, lane: usize) -> usize {
        if lane < self.models { lane } else { 0 }
    }

    pub fn segment(&self, lane: usize) -> usize {
        if lane < self.segments { lane } else { 0 }
    }

    /// Hands each lane in use to its model.
    pub fn fold(&self, values: &Lanes, mut add: impl FnMut(usize, f64)) {
        (0..self.lanes()).for_each(|lane| add(self.model(lane), values.0[lane]));
    }

    /// Copies column `sources[c]` of the panels into column `c` of a grid.
    #[inline(always)]
    pub fn to_grid<S: Simd, A: Semiring, const LOGS: bool>(
        self,
        simd: S,
        panels: &[Panel],
        sources: impl Iterator<Item = usize>,
        (grid, order): (&mut [A], Order),
    ) {
        let stride = panels[0].chunks();
        let chunks = stride / self.segments;
        let lanes: [&[Lanes]; LANES] =
            per_lane(|lane| &panels[self.model(lane)].all()[self.segment(lane) * chunks..]);
        for (column, source) in sources.enumerate() {
            let runs = per_lane(|lane| &lanes[lane][source * stride..][..chunks]);
            for chunk in 0..chunks {
                let steps = match self.is_full() {
                    true => panels[0].column(source).as_chunks().0[chunk],
                    false => transpose(simd, per_lane(|lane| &runs[lane][chunk].0)),
                };
                let grid = &mut grid[order.at(chunk * LANES, column)..][..=order.at(LANES - 1, 0)];
                for step in 0..LANES {
                    let value = steps[step].load(simd);
                    grid[order.at(step, 0)] =
                        if LOGS { A::from_log(value) } else { A::from_weight(value) };
                }
            }
        }
    }

    /// Copies a grid into the panels.
    #[inline(always)]
    pub fn to_panels<S: Simd>(
        self,
        simd: S,
        (grid, order): (&[Lanes], Order),
        panels: &mut [Panel],
    ) {
        let (steps, panels) = (grid.len() / order.columns, &mut panels[..self.models]);
        let chunks = steps / LANES;
        panels.iter_mut().for_each(|panel| panel.reshape(order.columns, self.segments * chunks));
        let mut outs = panels.iter_mut().map(Panel::all_mut);
        let mut outs: [&mut [Lanes]; LANES] =
            std::array::from_fn(|_| outs.next().unwrap_or_default());
        // A chunk at a time, since steps that lie far apart would push each other out of the cache.
        for chunk in 0..chunks {
            for column in 0..order.columns {
                if self.is_full() {
                    let from = &grid[order.at(chunk * LANES, column)..][..=order.at(LANES - 1, 0)];
                    let out = &mut outs[0][column * steps + chunk * LANES..][..LANES];
                    for step in 0..LANES {
                        out[step] = from[order.at(step, 0)].load(simd).into();
                    }
                    continue;
                }
                let lanes =
                    transpose_strided(simd, grid, order.at(chunk * LANES, column), order.per_step);
                if self.segments > 1 {
                    for lane in 0..self.segments {
                        outs[0][(column * self.segments + lane) * chunks + chunk] = lanes[lane];
                    }
                    continue;
                }
                for (out, lane) in outs.iter_mut().zip(lanes) {
                    if let Some(out) = out.get_mut(column * chunks + chunk) {
                        *out = lane;
                    }
                }
            }
        }
    }
}
