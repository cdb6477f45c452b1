//! One block of steps: its rows, their densities and the weights of their transitions.
//!
//! The notation is that of [`super::recursion`].

use std::ops::Range;

use super::plan::Group;
use super::{Job, LaneLayout};
use crate::chain::Weights;
use crate::chain::kernel::TransitionWeights;
use crate::data::rows::Loaded;
use crate::error::Result;
use crate::model::Model;
use crate::simd::grid::Order;
use crate::simd::lanes::*;
use crate::simd::panel::Panel;
use crate::simd::semiring::{Kind, Scaled, Semiring};
use crate::simd::shift::{exp_below_peak, shifted_exp, subtract_peak};

/// What the backward pass needs from the forward pass. Grids are by step unless noted.
#[derive(Default)]
pub(crate) struct Block {
    /// Counted from the start of each segment, so negative in the leading overlap.
    pub steps: Range<isize>,
    pub loaded: Loaded,
    /// For each step and one more: a bit for each lane whose row starts a sequence.
    pub starts: Vec<u8>,
    /// The steps at which some lane starts one.
    pub start_steps: Vec<usize>,
    /// For each step: the weight of the row's sequence, or zero outside the segment.
    pub weights: Vec<Lanes>,
    /// Whether all of `weights` are one.
    pub is_whole: bool,
    /// By state: `b[t][k] = p(x[t] | state k) / exp(peaks[t])`.
    pub(super) densities: Buffer,
    /// By node: `filtered[t][j] = total[t] · P(q[t] = j | rows ≤ t)`.
    pub(super) filtered: Buffer,
    /// `total[t] = leftover[t-1] · p(x[t] | rows < t) / exp(peaks[t])`. The [`Semiring::leftover`]
    /// is `total · factor`, and is one before the first step of a block or of a sequence.
    pub(super) totals: Buffer,
    /// By edge, if they vary: `a[t][i][j] = P(q[t+1] = j | q[t] = i)`.
    pub(super) transitions: Buffer,
    /// For [`super::cohorts`]: those before the first step, and what each step does in each state.
    pub(super) cohorts: Buffer,
    /// [`super::ages`] keeps its back-pointers here instead.
    pub(super) flows: Buffer,
}

/// A block after the forward pass.
pub(crate) struct Filtered<'a, A> {
    pub first: usize,
    /// By node: `filtered[t][j] = P(q[t] = j | rows ≤ t)`, no longer a multiple of it.
    pub filtered: &'a [A],
    pub steps: usize,
}

/// A block after the backward pass. The posterior of a transition is
/// `ξ[t][i][j] = filtered[t][i] · a[i][j] · ratios[t][j]`.
pub(crate) struct Smoothed<'a, A> {
    pub block: &'a Block,
    /// By node: `filtered[t][j] ∝ P(q[t] = j | rows ≤ t)`.
    pub filtered: &'a [A],
    /// By node: `ratios[t][j] = γ[t+1][j] / Σ_i filtered[t][i] · a[i][j]`, or zero at an end.
    pub ratios: &'a mut [A],
    /// By state, in the order asked for: `γ[t][k] = P(state k at t | all rows)`.
    pub posteriors: &'a mut [Lanes],
    /// By edge: `a[i][j]`.
    pub transitions: TransitionWeights<'a, A>,
    /// By edge: the block's weighted sum of `ξ`. Only cohorts give it, in place of the factors.
    pub counts: &'a [Lanes],
    pub panels: &'a mut [Panel],
}

/// What a block needs only while it is in hand.
#[derive(Default)]
pub(super) struct Scratch {
    pub panels: [Panel; LANES],
    /// By column: `ln p(x[t] | state k)`.
    pub logs: Buffer,
    /// The log that each row is shifted by, for the first `shifted` steps: all of them or none.
    pub peaks: Buffer,
    pub shifted: usize,
    /// `ln p(x[t] | rows < t)`.
    pub scores: Buffer,
    /// See [`Smoothed::ratios`].
    pub ratios: Buffer,
    /// See [`Smoothed::posteriors`]. For best paths it holds each step's substate, as bits.
    pub posteriors: Buffer,
    /// See [`Smoothed::counts`].
    pub counts: Buffer,
}

impl Scratch {
    pub fn bytes(&self) -> usize {
        let panels = self.panels.iter().map(Panel::bytes).sum::<usize>();
        let Self { logs, peaks, scores, ratios, posteriors, counts, .. } = self;
        let grids = [logs, peaks, scores, ratios, posteriors, counts];
        panels + grids.map(Buffer::bytes).iter().sum::<usize>()
    }
}

impl Block {
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub(super) fn bytes(&self) -> usize {
        let Self { densities, filtered, totals, transitions, cohorts, flows, .. } = self;
        let grids = [densities, filtered, totals, transitions, cohorts, flows].map(Buffer::bytes);
        self.loaded.bytes() + size_of_val(&self.weights[..]) + grids.iter().sum::<usize>()
    }

    /// Reads the rows of these steps and marks where sequences and segments start and end.
    pub(super) fn load(
        &mut self,
        job: &Job,
        group: &Group,
        steps: Range<isize>,
        spare: &mut Panel,
    ) -> Result<()> {
        let (data, level, len) = (job.data, job.runtime.level(), steps.len());
        let layout = LaneLayout::new(job.models.len(), group.segments.len());
        let segment = |lane: usize| &group.segments[layout.segment(lane)];
        let firsts: [isize; LANES] =
            std::array::from_fn(|lane| segment(lane).start as isize + steps.start);
        let inputs = &job.models[0].structure.inputs;
        match layout.is_full() {
            true => self.loaded.load_transposed(level, inputs, data, firsts, len, spare)?,
            false => {
                self.loaded.load(level, inputs, data, &firsts[..layout.segments], len / LANES)?
            }
        }

        self.starts.clear();
        self.starts.resize(len + 1, 0);
        for (index, &first) in firsts[..layout.segments].iter().enumerate() {
            let lanes =
                1 << index | if index == 0 { (0xFF_u32 << layout.segments) as u8 } else { 0 };
            for bound in data.bounds_in(first..first + len as isize + 1) {
                self.starts[(bound - first) as usize] |= lanes;
            }
            // Each row outside the data is a sequence of its own, so that nothing decays there.
            let step_of = |row: isize| (row - first).clamp(0, len as isize + 1) as usize;
            for outside in [0..step_of(0), step_of(data.rows() as isize)..len + 1] {
                self.starts[outside].iter_mut().for_each(|starts| *starts |= lanes);
            }
        }

        let own = |lane: usize| {
            if lane < layout.lanes() && steps.start >= 0 {
                segment(lane).len() as isize - steps.start
            } else {
                0
            }
        };
        let own = Lanes(std::array::from_fn(|lane| own(lane) as f64));
        self.start_steps.clear();
        if self.starts.iter().fold(0, |any, lanes| any | lanes) != 0 {
            self.start_steps.extend((0..len).filter(|&step| self.starts[step] != 0));
        }
        let was_whole = self.is_whole && self.weights.len() == len;
        self.is_whole = data.weights().is_none() && own.0.iter().all(|&own| own >= len as f64);
        self.steps = steps;
        if was_whole && self.is_whole {
            return Ok(());
        }
        self.weights.resize(len, Lanes::ZERO);
        dispatch!(level, |simd| {
            let mut left = own.load(simd);
            for weight in &mut self.weights {
                *weight = left.max(0.0).min(1.0).into();
                left -= 1.0;
            }
        });
        if let Some(weights) = data.weights() {
            for lane in (0..LANES).filter(|&lane| own.0[lane] > 0.0) {
                let first = firsts[lane] as usize;
                for (sequence, rows) in data.overlaps(first..first + len.min(own.0[lane] as usize))
                {
                    rows.for_each(|row| self.weights[row - first].0[lane] = weights[sequence]);
                }
            }
        }
        Ok(())
    }

    /// Fills in the densities, or for best paths the logs.
    pub(super) fn score<A: Semiring>(
        &mut self,
        job: &Job,
        layout: LaneLayout,
        Scratch { panels, logs, peaks, shifted, .. }: &mut Scratch,
    ) {
        let (level, steps) = (job.runtime.level(), self.len());
        let states = job.models[0].chain.graph.states;
        let (loaded, peaks) = (&self.loaded, peaks.sized::<Lanes>(steps));
        let (by_step, by_column) = (Order::by_step(states), Order::by_column(states, steps));
        *shifted = 0;
        if layout.is_full() && A::KIND != Kind::Extended {
            let (model, logs) = (job.models[0], logs.sized(steps * states));
            if A::KIND == Kind::MaxPlus {
                return model.write_logs(level, loaded, logs);
            }
            let grid = self.densities.sized(steps * states);
            if !model.write_plain(level, loaded, (grid, by_step)) {
                model.write_logs(level, loaded, logs);
                dispatch!(level, |simd| shifted_exp(simd, logs, peaks, grid));
                *shifted = steps;
            }
            return;
        }
        let chunks = loaded.chunks();
        for (model, panel) in job.models.iter().zip(&mut *panels) {
            panel.reshape(states + 1, chunks);
            let (densities, peaks) = panel.all_mut().split_at_mut(states * chunks);
            if write_densities::<A>(level, model, loaded, densities, peaks) {
                *shifted = steps;
            }
        }
        let grid = match A::KIND {
            Kind::MaxPlus => (logs.sized::<A>(steps * states), by_column),
            _ => (self.densities.sized::<A>(steps * states), by_step),
        };
        let peaks = (bytemuck::cast_slice_mut(peaks), Order::by_step(1));
        dispatch!(level, |simd| {
            match A::KIND {
                Kind::Scaled => layout.to_grid::<_, A, false>(simd, panels, 0..states, grid),
                _ => layout.to_grid::<_, A, true>(simd, panels, 0..states, grid),
            }
            if *shifted > 0 {
                layout.to_grid::<_, Scaled, false>(simd, panels, states..states + 1, peaks);
            }
        });
    }

    /// Fills in the transitions, if they vary.
    pub(super) fn weigh_transitions<A: Semiring>(
        &mut self,
        job: &Job,
        layout: LaneLayout,
        panels: &mut [Panel],
    ) {
        let (level, first) = (job.runtime.level(), job.models[0]);
        let Weights::Varying { entries, .. } = &first.chain.weights else { return };
        let rows = self.loaded.rows(level, first.structure.chain_inputs.clone());
        if let Some(by_step) = first.chain.by_step()
            && A::KIND == Kind::Scaled
            && layout.is_full()
        {
            return by_step
                .write_grid(&rows, self.transitions.sized(self.steps.len() * entries.len()));
        }
        for (model, panel) in job.models.iter().zip(&mut *panels) {
            if let Weights::Varying { by_row, .. } = &model.chain.weights {
                panel.reshape(first.chain.entries_len(), rows.chunks());
                match A::KIND {
                    Kind::MaxPlus => by_row.write_best(&rows, panel.all_mut()),
                    kind => by_row.write(&rows, kind == Kind::Extended, panel.all_mut()),
                }
            }
        }
        let (grid, entries) = (
            self.transitions.sized::<A>(self.steps.len() * entries.len()),
            entries.iter().copied(),
        );
        let grid = (grid, Order::by_step(entries.len()));
        dispatch!(level, |simd| match A::KIND {
            Kind::Scaled => layout.to_grid::<_, A, false>(simd, panels, entries, grid),
            _ => layout.to_grid::<_, A, true>(simd, panels, entries, grid),
        });
    }
}

/// Writes densities for scaled arithmetic and their logs for the others. Says whether each row was
/// shifted by a log that is now in `peaks`.
fn write_densities<A: Semiring>(
    level: Level,
    model: &Model,
    loaded: &Loaded,
    out: &mut [Lanes],
    peaks: &mut [Lanes],
) -> bool {
    let order = Order::by_column(model.chain.graph.states, peaks.len());
    if A::KIND == Kind::Scaled && model.write_plain(level, loaded, (out, order)) {
        return false;
    }
    model.write_logs(level, loaded, out);
    match A::KIND {
        Kind::Scaled => dispatch!(level, |simd| exp_below_peak(simd, out, peaks)),
        Kind::Extended => dispatch!(level, |simd| subtract_peak(simd, out, peaks)),
        Kind::MaxPlus => {}
    }
    A::KIND != Kind::MaxPlus
}
