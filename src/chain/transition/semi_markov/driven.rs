//! The weights of a semi-Markov chain in which some sojourns depend on covariates.
//!
//! A row's covariates give the chance of leaving, at each age, for the move into that row. So a
//! sojourn over which they do not change has exactly the family's distribution at them.

use std::ops::Range;
use std::sync::Arc;

use crate::chain::{Graph, RowWeights};
use crate::data::rows::Rows;
use crate::emission::Density;
use crate::numeric::add_to;
use crate::simd::elementary::ln;
use crate::simd::lanes::*;
use crate::simd::product::column_sum;

/// One state's sojourns.
pub(super) struct Drive {
    pub density: Box<dyn Density>,
    /// Its forks among the edges, its first covariate among the inputs, and its own statistics.
    pub edges: Range<usize>,
    pub first_input: usize,
    pub statistics_len: usize,
}

/// Its entries are the edges. Its statistics are the transitions between states, the count of each
/// edge, and then those of each drive.
pub(super) struct Driven {
    pub graph: Arc<Graph>,
    /// By edge, for those that no drive sets.
    pub weights: Vec<f64>,
    pub drives: Vec<Drive>,
}

impl RowWeights for Driven {
    fn entries(&self, _: usize) -> usize {
        self.weights.len()
    }

    fn matrix(&self, inputs: &[f64]) -> Vec<f64> {
        self.written_at(inputs, self.weights.len())
    }

    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]) {
        let chunks = rows.chunks();
        for (column, &weight) in out.chunks_exact_mut(chunks).zip(&self.weights) {
            column.fill(Lanes::splat(weight));
        }
        for Drive { density, edges, first_input, .. } in &self.drives {
            if let Some(hazards) = density.hazards() {
                hazards.write(
                    (rows, *first_input),
                    &mut out[edges.start * chunks..edges.end * chunks],
                );
            }
        }
        if logs {
            dispatch!(rows.level, |simd| for weight in out {
                *weight = ln(weight.load(simd)).into();
            });
        }
    }

    fn statistics_len(&self) -> usize {
        let own: usize = self.drives.iter().map(|drive| drive.statistics_len).sum();
        self.graph.states.pow(2) + self.weights.len() + own
    }

    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]) {
        let (chunks, mut counts) = (rows.chunks(), Vec::with_capacity(self.weights.len()));
        dispatch!(rows.level, |simd| for column in transitions.chunks_exact(chunks) {
            counts.push(column_sum(simd, column));
        });
        let (pairs, rest) = statistics.split_at_mut(self.graph.states.pow(2));
        let (by_edge, mut rest) = rest.split_at_mut(counts.len());
        add_to(pairs, &self.graph.between_states(&counts));
        add_to(by_edge, &counts);
        for Drive { density, edges, first_input, statistics_len } in &self.drives {
            if let Some((hazards, own)) =
                density.hazards().zip(rest.split_off_mut(..*statistics_len))
            {
                let taken = &transitions[edges.start * chunks..edges.end * chunks];
                hazards.accumulate((rows, *first_input), taken, own);
            }
        }
    }
}
