//! Transitions whose matrix for each row the caller works out, and passes as columns of the data.

use std::sync::Arc;

use super::{TransitionModel, TransitionSetting};
use crate::chain::{Chain, Graph, RowWeights, Weights};
use crate::data::input::Input;
use crate::data::rows::Rows;
use crate::data::support::Support;
use crate::error::{Result, ensure};
use crate::limits::MAX_FEATURES;
use crate::params::{Derivatives, ParameterBlock, Update};
use crate::simd::elementary::ln;
use crate::simd::lanes::*;
use crate::simd::product::column_sum;

#[derive(Clone)]
pub(super) struct Supplied {
    first: usize,
    graph: Arc<Graph>,
}

impl Supplied {
    pub fn new(setting: &TransitionSetting, first: usize) -> Result<Self> {
        let (states, most) = (setting.states, MAX_FEATURES.isqrt() - 1);
        ensure!(states <= most, "a matrix for each row allows {most} states, not {states}");
        ensure!(!setting.allowed.contains(&false), "a matrix for each row has its own zeros");
        Ok(Self { first, graph: Arc::new(Graph::dense(states)) })
    }
}

impl TransitionModel for Supplied {
    fn blocks(&self) -> Vec<ParameterBlock> {
        Vec::new()
    }

    fn neutral(&self) -> Vec<f64> {
        Vec::new()
    }

    fn inputs(&self) -> Vec<Input> {
        let mut support = Support::COVARIATE;
        (support.low, support.high) = (0.0, 2.0);
        let columns = self.first..self.first.saturating_add(self.graph.edge_count());
        columns.map(|column| Input { column, lag: -1, support }).collect()
    }

    fn graph(&self) -> Option<&Arc<Graph>> {
        Some(&self.graph)
    }

    fn weights(&self, _: &[f64]) -> Result<(Arc<Graph>, Weights)> {
        let entries = (0..self.graph.edge_count()).collect();
        Ok((self.graph.clone(), Weights::Varying { by_row: Arc::new(self.clone()), entries }))
    }

    fn start(&self, _: &[f64], _: &mut Update) -> Result<()> {
        Ok(())
    }

    fn update(&self, _: &Chain, _: &[f64], _: &mut Update) -> Result<()> {
        Ok(())
    }

    fn derivatives(&self, _: &Chain, _: &[f64], _: &[f64], _: &mut Derivatives) -> Result<()> {
        Ok(())
    }
}

impl RowWeights for Supplied {
    fn matrix(&self, inputs: &[f64]) -> Vec<f64> {
        inputs.to_vec()
    }

    fn write(&self, rows: &Rows, logs: bool, out: &mut [Lanes]) {
        let (chunks, states) = (rows.chunks(), self.graph.states);
        out.copy_from_slice(&rows.all()[..out.len()]);
        dispatch!(rows.level, |simd| {
            // Past the end of a sequence the inputs are zeros, and a path must still lead on.
            for (from, row) in out.chunks_exact_mut(states * chunks).enumerate() {
                for chunk in 0..chunks {
                    let mut total = splat(simd, 0.0);
                    (0..states).for_each(|to| total += row[to * chunks + chunk].load(simd));
                    row[from * chunks + chunk].add(masked(total.simd_eq(0.0), splat(simd, 1.0)));
                }
            }
            for entry in out.iter_mut().filter(|_| logs) {
                *entry = ln(entry.load(simd)).into();
            }
        });
    }

    fn statistics_len(&self) -> usize {
        self.graph.edge_count()
    }

    fn accumulate(&self, rows: &Rows, transitions: &[Lanes], statistics: &mut [f64]) {
        dispatch!(rows.level, |simd| {
            for (count, column) in statistics.iter_mut().zip(transitions.chunks(rows.chunks())) {
                *count += column_sum(simd, column);
            }
        });
    }
}
