//! State probabilities given the whole sequence.

use ndarray::Array2;

use super::matrix;
use crate::data::Data;
use crate::error::Result;
use crate::estep::sweep::{Outcome, Pass, Sweep, write_rows};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::semiring::Semiring;

struct Posteriors;

impl Pass for Posteriors {
    type Item = f64;
    type Summary = ();
    const BACKWARD: bool = true;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [f64]]) -> Outcome<()> {
        let (level, states) = (sweep.level(), sweep.job.models[0].states());
        sweep.smooth(false, &mut |_, smoothed| {
            write_rows(
                level,
                smoothed.posteriors,
                states,
                smoothed.block.steps.start as usize,
                out,
            );
        })
    }
}

impl Model {
    /// The probability of each state at each row, given the whole of its sequence.
    pub fn posteriors(&self, data: &Data, runtime: &Runtime) -> Result<Array2<f64>> {
        matrix(data.rows(), self.states(), |out| self.posteriors_into(data, runtime, out).map(drop))
    }

    /// The same where the total is possible, even if a sequence of no weight is not.
    pub(crate) fn weighted_posteriors(
        &self,
        data: &Data,
        runtime: &Runtime,
    ) -> Result<Array2<f64>> {
        matrix(data.rows(), self.states(), |out| {
            self.sweep(&Posteriors, data, runtime, out).map(drop)
        })
    }

    /// [`Self::posteriors`] into the caller's row-major memory. Returns the log-likelihood.
    pub fn posteriors_into(&self, data: &Data, runtime: &Runtime, out: &mut [f64]) -> Result<f64> {
        Ok(self.sweep_possible(&Posteriors, data, runtime, (out, self.states()))?.scores[0])
    }
}
