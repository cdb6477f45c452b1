//! Columns that had one value in training.
//!
//! Such a column has next to no variance, so another value is an anomaly in any unit. Its
//! log-density would be so far below zero that rounding lost the other columns, and with them the
//! state. So it is read as being only so far out.

use super::{Model, Spec, Structure};
use crate::data::profile::Scale;
use crate::error::Result;

/// The furthest that a value is read as, in standard deviations of its column's resolution.
const REACH: f64 = 1e5;

/// A column is pinned if no state gives more probability than this to either side beyond the reach.
const NEGLIGIBLE: f64 = 1e-9;

impl Structure {
    /// The places, in order, of the values that describe a column which these `scales` call constant.
    pub fn values_of_constants(&self, scales: &[Scale]) -> Vec<usize> {
        let mut found = Vec::new();
        for part in &self.parts {
            let emitted = self.inputs.list[part.inputs.clone()][..part.outputs].iter();
            let is_constant: Vec<bool> = emitted
                .map(|input| scales.get(input.column).is_some_and(|scale| scale.is_constant))
                .collect();
            for block in
                self.blocks[part.blocks.clone()].iter().filter(|_| is_constant.contains(&true))
            {
                found.extend(block.range().filter(|at| {
                    let mut strides = block.column_strides.iter();
                    strides.any(|stride| is_constant[(at - block.offset) / stride % part.outputs])
                }));
            }
        }
        found
    }
}

impl Model {
    /// The same model, knowing which columns it pins to their one value in data of these `scales`.
    pub(crate) fn with_constants(self, scales: &[Scale]) -> Result<Self> {
        let mut constants = Vec::new();
        for (part, density) in self.parts() {
            let inputs = &self.structure.inputs.list[part.inputs.clone()];
            let row: Vec<f64> = inputs.iter().map(|input| scales[input.column].mean).collect();
            for (at, input) in inputs[..part.outputs].iter().enumerate() {
                let Scale { mean, floor, is_constant, .. } = scales[input.column];
                let (least, most) = (mean - REACH * floor.sqrt(), mean + REACH * floor.sqrt());
                let pins = |state: usize| {
                    let tails = |x: f64| density.tails(state, at, x, &row);
                    tails(least).0 < NEGLIGIBLE && tails(most).1 < NEGLIGIBLE
                };
                if is_constant && !input.support.whole && (0..self.chain.graph.states).all(pins) {
                    constants.push((input.column, least, most));
                }
            }
        }
        match constants.is_empty() {
            true => Ok(self),
            false => Self::new(Spec { constants, ..self.spec().clone() }, &self.parameters()),
        }
    }
}
