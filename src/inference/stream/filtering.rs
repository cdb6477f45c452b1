//! Carries a stream's filtered probabilities through a batch.

use std::ops::Range;

use super::batch::{Batch, Block, Row, in_stream};
use crate::chain::Chain;
use crate::chain::kernel::{ChainLanes, Choice, Kernel, with_kernel};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::estep::sweep::{BOUNDARY_TOLERANCE, rescale, weigh};
use crate::inference::filter::Filter;
use crate::inference::snapshots::plain;
use crate::simd::lanes::*;
use crate::simd::semiring::{Extended, Scaled, Semiring};

/// The log-likelihood of some rows, and that of the last one, which is NaN if it is not observed.
#[derive(Default)]
pub(super) struct Scores {
    pub total: f64,
    pub last: f64,
}

pub(super) struct Filtering {
    chain_lanes: ChainLanes<Extended>,
    /// By node, in every lane.
    filtered: Vec<Extended>,
    /// The predicted substates, a row's densities and its transitions.
    extended: [Vec<Extended>; 3],
    /// The filtered states, the predicted ones and a row's transitions, as ordinary numbers.
    plain: [Vec<f64>; 3],
}

impl Filtering {
    pub fn new(chain: &Chain) -> Self {
        let (graph, choice) = (&chain.graph, Choice::new::<Extended>(chain, true, 1));
        let (states, edges) = (graph.states, chain.varying_edges());
        Self {
            chain_lanes: ChainLanes::new(Level::new(), [chain; LANES], &choice),
            filtered: vec![Extended::ZERO; graph.nodes()],
            extended: [graph.substates(), states, edges].map(|len| vec![Extended::ZERO; len]),
            plain: [states, states, edges].map(|len| vec![0.0; len]),
        }
    }

    /// The [`Semiring::parts`] of each node's filtered probability.
    pub fn parts(&self) -> impl Iterator<Item = (f64, f64)> {
        self.filtered.iter().map(|node| node.parts(0))
    }

    pub fn set_parts(&mut self, level: Level, parts: impl Iterator<Item = (f64, f64)>) {
        dispatch!(level, |simd| {
            for (node, (mantissa, exponent)) in self.filtered.iter_mut().zip(parts) {
                let power = Extended::from_parts((1.0, exponent));
                *node = Extended::from_weight(splat(simd, mantissa)).mul(simd, power).tidy(simd);
            }
        });
    }

    /// Writes the probabilities of the states at each row.
    pub fn extend(&mut self, batch: &Batch, block: &mut Block, out: &mut [f64]) -> Result<Scores> {
        let mut head = Scores::default();
        if !batch.is_long() {
            return self.by_row(batch, 0..batch.len(), block, out, head);
        }
        // A sweep that cannot be cut is no quicker than these steps.
        let (is_left_right, graph) =
            (batch.model.structure.chain.is_left_right(), &batch.model.chain.graph);
        if batch.seen == 0 && !(is_left_right && graph.origins().is_none()) {
            return self.by_sweep(batch, 0, block, out);
        }
        let (mut twin, mut twin_head) = (Self::new(&batch.model.chain), Scores::default());
        let (mut twin_out, mut done) = (Vec::new(), 0);
        for rows in batch.heads() {
            done = rows.end;
            head = self.by_row(batch, rows.clone(), block, out, head)?;
            twin_out.resize(done * batch.model.states(), 0.0);
            twin_head = match twin.by_row(&batch.alone(), rows, block, &mut twin_out, twin_head) {
                Err(Error::Impossible { .. }) => break,
                scores => scores?,
            };
            if self.agrees_with(&twin, batch.model.chain.graph.substates()) {
                let swept = self.by_sweep(batch, done, block, out)?;
                return Ok(Scores { total: head.total + (swept.total - twin_head.total), ..swept });
            }
        }
        self.by_row(batch, done..batch.len(), block, out, head)
    }

    fn agrees_with(&self, other: &Self, substates: usize) -> bool {
        self.parts().zip(other.parts()).take(substates).all(|(own, (mantissa, exponent))| {
            (plain((own.0, own.1 - exponent)) - mantissa).abs() <= BOUNDARY_TOLERANCE * mantissa
        })
    }

    /// Filters the batch as a sequence of its own, and keeps the output of the first `done` rows.
    fn by_sweep(
        &mut self,
        batch: &Batch,
        done: usize,
        block: &mut Block,
        out: &mut [f64],
    ) -> Result<Scores> {
        let Batch { model, runtime, .. } = *batch;
        let (data, states, last) = (Data::new(batch.rows)?, model.states(), batch.len() - 1);
        let head = out[..done * states].to_vec();
        let swept = model
            .sweep_possible(&Filter { by_substate: false }, &data, runtime, (out, states))
            .map_err(|error| in_stream(error, batch.seen))?;
        out[..head.len()].copy_from_slice(&head);
        // The last row is run again, for its own score and for probabilities that cannot underflow.
        let before = out[(last - 1) * states..][..states].iter().map(|&chance| (chance, 0.0));
        self.set_parts(runtime.level(), before);
        let mut is_enough = false;
        block.for_each_row(batch, last..last + 1, |row| {
            is_enough = self.predict_plainly(runtime.level(), &model.chain, &row);
            Ok(())
        })?;
        if !is_enough || model.chain.graph.histories > 1 {
            let before = model.snapshots::<false>(&data, &[last], runtime)?;
            self.set_parts(runtime.level(), before.flat_map(|(_, parts)| parts));
        }
        let scores = self.by_row(batch, last..last + 1, block, out, Scores::default())?;
        Ok(Scores { total: swept.scores[0], ..scores })
    }

    /// Filters some rows, and adds their scores to the `scores` so far.
    fn by_row(
        &mut self,
        batch: &Batch,
        rows: Range<usize>,
        block: &mut Block,
        out: &mut [f64],
        mut scores: Scores,
    ) -> Result<Scores> {
        let (level, states) = (batch.runtime.level(), batch.model.states());
        block.for_each_row(batch, rows, |row| {
            let out = &mut out[row.index * states..][..states];
            let score = self.step(level, &batch.model.chain, &row, out);
            if score == f64::NEG_INFINITY {
                return Err(Error::Impossible { sequence: 0, row: batch.seen + row.index });
            }
            scores.total += score;
            if row.index + 1 == batch.len() {
                scores.last = if row.is_observed(batch) { score } else { f64::NAN };
            }
            Ok(())
        })?;
        Ok(scores)
    }

    /// Predicts the states in ordinary numbers, if they have no substates. Says whether each kept
    /// enough mass that whatever underflowed is below rounding.
    fn predict_plainly(&mut self, level: Level, chain: &Chain, row: &Row) -> bool {
        let [filtered, predicted, transitions] = &mut self.plain;
        if self.filtered.len() > filtered.len() {
            return false;
        }
        dispatch!(level, |simd| for (plain, state) in filtered.iter_mut().zip(&self.filtered) {
            *plain = state.plain(simd)[0];
        });
        if chain.is_varying() {
            transitions
                .iter_mut()
                .zip(row.log_transitions(chain, false))
                .for_each(|(to, log)| *to = log.exp());
            chain.step(transitions, filtered, predicted);
        } else {
            chain.step(&chain.weights_at(&[]), filtered, predicted);
        }
        predicted.iter().all(|&chance| chance >= Scaled::SAFE)
    }

    /// Moves the filtered vector into a row, and returns that row's score.
    fn step(&mut self, level: Level, chain: &Chain, row: &Row, out: &mut [f64]) -> f64 {
        let is_plain = !row.starts_stream && self.predict_plainly(level, chain, row);
        let (filtered, [predicted, densities, transitions]) =
            (&mut self.filtered, &mut self.extended);
        let peak =
            (0..densities.len()).map(|state| row.log_density(state)).fold(f64::MIN, f64::max);
        with_kernel!(level, &Choice::new::<Extended>(chain, true, 1), Extended, |simd, kernel| {
            for (state, density) in densities.iter_mut().enumerate() {
                *density = Extended::from_log(splat(simd, row.log_density(state) - peak));
            }
            if row.starts_stream {
                predicted.copy_from_slice(&self.chain_lanes.start);
            } else if is_plain {
                for (state, &chance) in predicted.iter_mut().zip(&self.plain[1]) {
                    *state = Extended::from_weight(splat(simd, chance));
                }
            } else {
                for (weight, log) in transitions.iter_mut().zip(row.log_transitions(chain, false)) {
                    *weight = Extended::from_log(splat(simd, log));
                }
                let weights: &[_] =
                    if chain.is_varying() { transitions } else { &self.chain_lanes.weights };
                kernel.forward(simd, weights, filtered, predicted, [&[]; 2]);
            }
            weigh(simd, kernel, predicted, |state| densities[state], filtered);
            let total = Extended::sum(simd, &filtered[..kernel.substates()]);
            rescale(simd, &mut filtered[..kernel.substates()], total.recip(simd));
            out.fill(0.0);
            for substate in 0..kernel.substates() {
                out[chain.graph.current(substate)] += filtered[substate].plain(simd)[0];
            }
            total.ln(simd)[0] + peak
        })
    }
}
