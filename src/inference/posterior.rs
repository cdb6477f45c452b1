//! State probabilities given the whole sequence.

use ndarray::Array2;

use super::matrix;
use crate::data::Data;
use crate::error::Result;
use crate::estep::sweep::{Outcome, Pass, Smoothed, Sweep, write_rows};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::product::sum_of;
use crate::simd::semiring::Semiring;

struct Posteriors;

impl Pass for Posteriors {
    type Item = f64;
    type Summary = ();
    const BACKWARD: bool = true;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [f64]]) -> Outcome<()> {
        let (level, graph) = (sweep.level(), &sweep.job.models[0].chain.graph);
        sweep.smooth(false, &mut |_, Smoothed { block, mut posteriors, .. }| {
            if graph.histories > 1 {
                let len = posteriors.len() / graph.histories;
                dispatch!(level, |simd| for at in 0..len {
                    let own = &posteriors[at * graph.histories..][..graph.histories];
                    posteriors[at] = sum_of(simd, own).into();
                });
                posteriors = &mut posteriors[..len];
            }
            write_rows(level, posteriors, graph.model_states(), block.steps.start as usize, out);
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
