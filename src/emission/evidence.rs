//! Evidence about the states that comes from the caller and has no parameters.

use super::{Density, Family, Setting};
use crate::data::input::Input;
use crate::data::rows::Rows;
use crate::data::support::Support;
use crate::error::{Result, ensure};
use crate::numeric::random::Random;
use crate::numeric::special::Tails;
use crate::params::{Derivatives, ParameterBlock, Update};
use crate::simd::lanes::*;

#[derive(Clone)]
pub(super) struct Evidence {
    inputs: Vec<Input>,
    labelled: bool,
}

impl Evidence {
    pub fn labels(setting: &Setting) -> Result<Self> {
        ensure!(setting.columns.len() == 1, "labels must be one column");
        Ok(Self { inputs: setting.inputs(Support::symbols(setting.count())), labelled: true })
    }

    pub fn log_densities(setting: &Setting) -> Result<Self> {
        let (columns, states) = (setting.columns.len(), setting.count());
        ensure!(columns == states, "got {columns} columns of log-densities for {states} states");
        Ok(Self { inputs: setting.inputs(Support::LOG_DENSITY), labelled: false })
    }
}

impl Family for Evidence {
    fn blocks(&self) -> Vec<ParameterBlock> {
        Vec::new()
    }

    fn inputs(&self) -> Vec<Input> {
        self.inputs.clone()
    }

    fn density(&self, _: &[f64]) -> Result<Box<dyn Density>> {
        Ok(Box::new(self.clone()))
    }

    fn statistics_len(&self) -> usize {
        0
    }

    fn update(&self, _: &[f64], _: &mut Update) {}

    fn derivatives(&self, _: &[f64], _: &[f64], _: &mut Derivatives) {}

    fn neutral(&self) -> Vec<f64> {
        Vec::new()
    }

    fn cost(&self) -> f64 {
        0.5
    }
}

impl Density for Evidence {
    fn add_log(&self, rows: &Rows, out: &mut [Lanes]) {
        dispatch!(rows.level, |simd| {
            for (state, out) in out.chunks_exact_mut(rows.chunks()).enumerate() {
                if self.labelled {
                    for (out, label) in out.iter_mut().zip(rows.column(0)) {
                        let other = (label.load(simd) - state as f64).abs().simd_gt(0.0);
                        out.add(masked(other, splat(simd, f64::NEG_INFINITY)));
                    }
                } else {
                    for (out, log) in out.iter_mut().zip(rows.column(state)) {
                        out.add(log.load(simd));
                    }
                }
            }
        });
    }

    fn accumulate(&self, _: &Rows, _: &[Lanes], _: &mut [f64]) {}

    /// Evidence is not a distribution over values, so what it emits is missing.
    fn draw(&self, _: usize, row: &mut [f64], _: &mut Random) {
        row.fill(f64::NAN);
    }

    fn tails(&self, _: usize, _: usize, _: f64, _: &[f64]) -> Tails {
        (f64::NAN, f64::NAN)
    }

    fn has_fixed_tails(&self) -> bool {
        true
    }

    fn mean(&self, _: usize, _: usize, _: &[f64]) -> f64 {
        f64::NAN
    }
}
