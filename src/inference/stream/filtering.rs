//! Carries a stream's filtered probabilities through a batch.

use std::ops::Range;

use super::batch::{Batch, Block, in_stream};
use super::step::Filtering;
use crate::error::{Error, Result};
use crate::estep::sweep::BOUNDARY_TOLERANCE;
use crate::inference::filter::Filter;
use crate::inference::snapshots::plain;
use crate::simd::lanes::LANES;

/// The log-likelihood of some rows, and that of the last one, which is NaN if it is not observed.
#[derive(Default)]
pub(super) struct Scores {
    pub total: f64,
    pub last: f64,
}

impl Filtering {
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
        let (mut twin, mut twin_head) = (Self::new(&batch.model.chain, 1), Scores::default());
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
        self.parts(0).zip(other.parts(0)).take(substates).all(|(own, (mantissa, exponent))| {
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
        let (data, states, last) = (batch.data()?, model.states(), batch.len() - 1);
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
            self.read(&model.chain, row.block, [row.place; LANES]);
            is_enough = self.can_predict_plainly(runtime.level(), &model.chain);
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
            self.read(&batch.model.chain, row.block, [row.place; LANES]);
            let starting = if row.starts_stream { u8::MAX } else { 0 };
            let score = self.step(level, &batch.model.chain, starting).0[0];
            self.write(0, &mut out[row.index * states..][..states]);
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
}
