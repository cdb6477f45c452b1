//! The covariates of the transitions, row by row, for work outside the lanes.

use std::borrow::Cow;

use ndarray::Array3;

use crate::chain::{Chain, Weights};
use crate::data::Data;
use crate::data::rows::Loaded;
use crate::error::{Result, ensure};
use crate::limits::{array, zeroed};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::elementary::ln_all;
use crate::simd::lanes::{LANES, Level};
use crate::simd::panel::Panel;

/// The rows whose varying weights are worked out together.
const BLOCK: usize = 15 * LANES;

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
            for rows in (0..data.sequences() * input.delay()).map(|at| data.sequence(at)) {
                column.copy_within(rows.start..rows.end - 1, rows.start + 1);
            }
            values[index..]
                .iter_mut()
                .step_by(inputs.len())
                .zip(column)
                .for_each(|(to, from)| *to = from);
        }
        Ok(Self { width: inputs.len(), values })
    }

    /// Those of the rows of a row-major table. One that opens an interval holds until it changes.
    pub fn in_table(model: &Model, table: &[f64]) -> Result<Self> {
        let inputs = &model.structure.inputs.list[model.structure.chain_inputs.clone()];
        let (width, columns) = (inputs.len(), model.spec().width);
        let mut values = zeroed(table.len() / columns, width)?;
        for (index, input) in inputs.iter().enumerate() {
            let mut held = table[input.column];
            let own = values[index..].iter_mut().step_by(width);
            for (to, &value) in own.zip(table[input.column..].iter().step_by(columns)) {
                *to = if input.opens() { held } else { value };
                held = if value.is_nan() { held } else { value };
            }
        }
        Ok(Self { width, values })
    }

    /// The covariates of the transition into a row.
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }
}

/// The weights of a chain's edges, or the logs that best paths take, for a walk along the rows in either direction.
pub(super) struct EdgeWeights<'a> {
    chain: &'a Chain,
    covariates: &'a Covariates,
    level: Level,
    logs: bool,
    weights: Cow<'a, [f64]>,
    /// If they vary: the matrices of a block of rows, and the first of those rows.
    block: (Panel, Option<usize>),
}

impl<'a> EdgeWeights<'a> {
    pub fn new(chain: &'a Chain, covariates: &'a Covariates, level: Level, logs: bool) -> Self {
        let weights = match &chain.weights {
            Weights::Varying { entries, .. } => vec![0.0; entries.len()].into(),
            Weights::Constant(weights) if logs => ln_all(weights).into(),
            Weights::Constant(weights) => weights.into(),
        };
        Self { chain, covariates, level, logs, weights, block: Default::default() }
    }

    /// Those of the transition into a row.
    #[inline]
    pub fn at(&mut self, row: usize) -> &[f64] {
        if self.chain.is_varying() {
            self.move_to(row);
        }
        &self.weights
    }

    fn move_to(&mut self, row: usize) {
        let Weights::Varying { by_row, entries } = &self.chain.weights else { return };
        let ((matrices, held), first) = (&mut self.block, row - row % BLOCK);
        if held.replace(first) != Some(first) {
            let Covariates { width, values } = self.covariates;
            let rows = BLOCK.min(values.len().checked_div(*width).map_or(BLOCK, |all| all - first));
            let loaded =
                Loaded::from_fn(*width, rows, |at, row| values[(first + row) * width + at]);
            matrices.reshape(self.chain.entries_len(), loaded.chunks());
            match (loaded.rows(self.level, 0..*width), self.logs) {
                (rows, true) => by_row.write_best(&rows, matrices.all_mut()),
                (rows, false) => by_row.write(&rows, false, matrices.all_mut()),
            }
        }
        for (weight, &entry) in self.weights.to_mut().iter_mut().zip(entries) {
            *weight = matrices.values(entry)[row - first];
        }
    }
}

impl Model {
    /// The (N, K, K) transition matrices that lead into each row. The first of a sequence
    /// is never used, and is NaN if its covariates are missing.
    pub fn transition_matrices(&self, data: &Data, runtime: &Runtime) -> Result<Array3<f64>> {
        let (inputs, states) = (&self.structure.inputs, self.states());
        inputs.check_width(data)?;
        let constant = self.structure.chain.transitions.matrix(self.transition_values());
        let chain = self.chain.base().prospective();
        ensure!(
            constant.is_some() || chain.is_varying() && chain.graph.is_dense(),
            "with durations or a higher order there is no one matrix for a step: read transmat"
        );
        array((data.rows(), states, states), |matrices| {
            inputs.for_each_block(data, 0..data.rows(), runtime, |_, _| ())?;
            let (covariates, len) = (Covariates::read(self, data)?, states * states);
            runtime.map_rows(matrices, len, (10 * len) as f64, |rows, out| {
                let mut weights = EdgeWeights::new(&chain, &covariates, runtime.level(), false);
                for (row, out) in rows.zip(out.chunks_exact_mut(len)) {
                    match &constant {
                        Some(matrix) => out.copy_from_slice(matrix),
                        None if covariates.row(row).iter().any(|x| x.is_nan()) => {
                            out.fill(f64::NAN)
                        }
                        None => out.copy_from_slice(weights.at(row)),
                    }
                }
                Ok(())
            })
        })
    }
}
