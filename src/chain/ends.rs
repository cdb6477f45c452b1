//! Sequences that end: after each row, the state has a chance of being the last.
//!
//! The weights out of a state are scaled by its chance of going on, so a filter knows that the
//! sequence has lasted so far and nothing more. Only the row at which a sequence is known to have
//! ended takes the chance of ending, as one more factor in its densities.

use std::sync::Arc;

use super::{Chain, Layer, RowWeights, Weights};
use crate::data::rows::Rows;
use crate::params::{Derivatives, Domain, NO_WEIGHT, ParameterBlock, Role, Update};
use crate::simd::elementary::ln_all;
use crate::simd::lanes::*;

pub(super) fn block(states: usize) -> ParameterBlock {
    ParameterBlock::new("endprob", vec![states], Domain::Probability, 1).with_role(Role::End)
}

/// Each state's expected rows that ended their sequence, and that did not.
pub(super) struct EndCounts<'a> {
    pub ended: &'a [f64],
    pub continued: Vec<f64>,
}

impl EndCounts<'_> {
    pub fn update(&self, update: &mut Update) {
        for (state, (ended, continued)) in self.ended.iter().zip(&self.continued).enumerate() {
            let assumed = update.prior[state].count;
            if ended + continued > NO_WEIGHT {
                update.set(state, (ended + assumed) / (ended + continued + 2.0 * assumed));
            }
        }
    }

    pub fn derivatives(&self, values: &[f64], out: &mut Derivatives) {
        for (state, &chance) in values.iter().enumerate().filter(|(_, p)| **p > 0.0 && **p < 1.0) {
            let (ended, continued) = (self.ended[state], self.continued[state]);
            let slope = ended / chance - continued / (1.0 - chance);
            out.add_single(state, slope, (ended + continued) / (chance * (1.0 - chance)));
        }
    }
}

/// The chain whose states end a sequence with these `chances`, and otherwise move as in `base`.
pub(super) fn chain(base: Chain, chances: &[f64]) -> Chain {
    let graph = base.graph.clone();
    let lasting = graph.edges().map(|(from, _)| match from < graph.substates() {
        true => 1.0 - chances[graph.current(from)],
        false => 1.0,
    });
    let weights = match &base.weights {
        Weights::Constant(weights) => {
            Weights::Constant(lasting.zip(weights).map(|(a, b)| a * b).collect())
        }
        Weights::Varying { by_row, entries } => {
            let lasting: Vec<f64> = lasting.collect();
            let by_row =
                Arc::new(Lasting { moves: by_row.clone(), logs: ln_all(&lasting), lasting });
            Weights::Varying { by_row, entries: entries.clone() }
        }
    };
    let starts = (base.start.clone(), base.scaled_start.clone());
    Chain::over(base, Layer::Ends, graph, starts, weights)
}

/// A weight for each edge and row, times the chance of going on from the edge's source.
struct Lasting {
    moves: Arc<dyn RowWeights>,
    lasting: Vec<f64>,
    logs: Vec<f64>,
}

impl RowWeights for Lasting {
    fn entries(&self, _: usize) -> usize {
        self.lasting.len()
    }

    fn matrix(&self, inputs: &[f64]) -> Vec<f64> {
        self.moves.matrix(inputs).iter().zip(&self.lasting).map(|(a, b)| a * b).collect()
    }

    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]) {
        self.moves.write(rows, logs, out);
        dispatch!(rows.level, |simd| {
            for (edge, out) in out.chunks_exact_mut(rows.chunks()).enumerate() {
                for out in out {
                    *out = match logs {
                        true => out.load(simd) + self.logs[edge],
                        false => out.load(simd) * self.lasting[edge],
                    }
                    .into();
                }
            }
        });
    }

    fn statistics_len(&self) -> usize {
        self.moves.statistics_len()
    }

    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]) {
        self.moves.accumulate(rows, transitions, statistics);
    }
}
