//! The covariates of the transitions, row by row, for work outside the lanes.

use ndarray::Array3;

use crate::chain::Weights;
use crate::data::Data;
use crate::error::{Result, ensure};
use crate::limits::{array, zeroed};
use crate::model::Model;
use crate::runtime::Runtime;

pub(super) struct Covariates {
    width: usize,
    values: Vec<f64>,
}

impl Covariates {
    pub fn read(model: &Model, data: &Data) -> Result<Self> {
        let inputs = &model.structure.inputs.list[model.structure.chain_inputs.clone()];
        let mut values = zeroed(data.rows(), inputs.len())?;
        for (index, input) in inputs.iter().enumerate() {
            let mut column = zeroed(data.rows(), 1)?;
            data.column(input.column).read(0, &mut column);
            values[index..]
                .iter_mut()
                .step_by(inputs.len())
                .zip(column)
                .for_each(|(to, from)| *to = from);
        }
        Ok(Self { width: inputs.len(), values })
    }

    /// The covariates of the transition into a row.
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }
}

impl Model {
    /// The (N, K, K) transition matrices that lead into each row. The first of a sequence
    /// is never used, and is NaN if its covariates are missing.
    pub fn transition_matrices(&self, data: &Data, runtime: &Runtime) -> Result<Array3<f64>> {
        let (inputs, states) = (&self.structure.inputs, self.states());
        inputs.check_width(data)?;
        let constant = self.structure.chain.transitions.matrix(self.transition_values());
        ensure!(
            constant.is_some() || self.chain.is_varying(),
            "a semi-Markov model has no one-step matrix: read transmat and durations"
        );
        array((data.rows(), states, states), |matrices| {
            inputs.for_each_block(data, 0..data.rows(), runtime, |_, _| ())?;
            let (covariates, len) = (Covariates::read(self, data)?, states * states);
            runtime.map_rows(matrices, len, (10 * len) as f64, |rows, out| {
                for (row, out) in rows.zip(out.chunks_exact_mut(len)) {
                    if let Weights::Varying { by_row, .. } = &self.chain.weights {
                        out.copy_from_slice(&by_row.matrix(covariates.row(row)));
                    } else if let Some(matrix) = &constant {
                        out.copy_from_slice(matrix);
                    }
                }
                Ok(())
            })
        })
    }
}
