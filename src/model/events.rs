//! What a row says of the state by being an event: the start or end of its sequence, or an exact entry.

use std::borrow::Cow;

use ndarray::Array1;

use super::Model;
use crate::data::rows::Loaded;
use crate::simd::lanes::*;
use crate::simd::product::column_sum;

impl Model {
    /// Whether [`Self::add_events`] has anything to add.
    pub(super) fn has_events(&self) -> bool {
        self.structure.ended.is_some() || !self.exact_states().is_empty()
    }

    pub(crate) fn exact_states(&self) -> &[usize] {
        self.structure.chain.transitions.exact_states()
    }

    /// Each state's chance of ending a sequence, if it has one.
    pub(crate) fn end_chances(&self) -> &[f64] {
        &self.values[self.structure.chain.end_values()]
    }

    /// The start by substate, for a first row with this `value` in each column.
    pub(crate) fn start_given(&self, value: impl Fn(usize) -> f64) -> Cow<'_, [f64]> {
        let (graph, start) = (&self.chain.graph, &self.chain.start);
        let Some((part, density)) = self.spec().starting_part().and_then(|at| self.parts().nth(at))
        else {
            return start.into();
        };
        let inputs = &self.structure.inputs.list[part.inputs.clone()];
        let first = |at: usize, _| inputs[at].in_first_row(|| value(inputs[at].column));
        let (row, mut logs) =
            (Loaded::from_fn(inputs.len(), 1, first), vec![Lanes::ZERO; graph.states]);
        density.add_log(&row.rows(Level::new(), 0..inputs.len()), &mut logs);
        start.iter().enumerate().map(|(at, even)| even * logs[graph.state(at)].0[0].exp()).collect()
    }

    /// The probabilities of the first state, given a first `row` that has any covariates of it.
    pub fn start_probabilities(&self, row: &[f64]) -> Array1<f64> {
        let start = self.start_given(|column| row.get(column).copied().unwrap_or(f64::NAN));
        let mut chances = vec![0.0; self.states()];
        self.chain.graph.fold(start.iter().copied(), &mut chances);
        chances.into()
    }

    pub(super) fn add_events(&self, level: Level, loaded: &Loaded, logs: &mut [Lanes]) {
        let (chunks, histories, exact) =
            (loaded.chunks(), self.chain.graph.histories, self.exact_states());
        dispatch!(level, |simd| {
            if let Some(input) = self.structure.ended {
                let marks = loaded.rows(level, input..input + 1).column(0);
                for (state, logs) in logs.chunks_exact_mut(chunks).enumerate() {
                    let ending = splat(simd, self.end_chances()[state / histories].ln());
                    for (log, mark) in logs.iter_mut().zip(marks) {
                        log.add(masked(mark.load(simd).simd_gt(0.0), ending));
                    }
                }
            }
            // The weight of an exact entry is a density, which must not be summed with the chances
            // of other states. One that had happened would be known, so in doubt it has not.
            let is_exact = |state: &usize| exact.contains(&(state / histories));
            for chunk in 0..if exact.is_empty() { 0 } else { chunks } {
                let mut is_open = Mask::splat(simd, false);
                for state in (0..logs.len() / chunks).filter(|state| !is_exact(state)) {
                    is_open |= logs[state * chunks + chunk].load(simd).simd_gt(f64::NEG_INFINITY);
                }
                for state in (0..logs.len() / chunks).filter(is_exact) {
                    logs[state * chunks + chunk]
                        .add(masked(is_open, splat(simd, f64::NEG_INFINITY)));
                }
            }
        });
    }

    /// Adds each state's `weights` on the rows that end a sequence.
    pub(super) fn count_ends(
        &self,
        level: Level,
        loaded: &Loaded,
        weights: &[Lanes],
        ends: &mut [f64],
    ) {
        let Some(input) = self.structure.ended else { return };
        let marks = loaded.rows(level, input..input + 1).column(0);
        dispatch!(level, |simd| {
            for (state, weights) in weights.chunks_exact(marks.len()).enumerate() {
                let mut sum = splat(simd, 0.0);
                for (weight, mark) in weights.iter().zip(marks) {
                    sum += masked(mark.load(simd).simd_gt(0.0), weight.load(simd));
                }
                ends[state / self.chain.graph.histories] += column_sum(simd, &[sum.into()]);
            }
        });
    }
}
