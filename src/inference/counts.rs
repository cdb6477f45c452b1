//! What the statistics of one E-step say: expected transitions, and the gradient.

use ndarray::Array2;

use super::matrix;
use crate::data::Data;
use crate::error::Result;
use crate::estep::{EStep, Swept};
use crate::model::Model;
use crate::params::Parameters;
use crate::runtime::Runtime;

impl Model {
    /// The expected number of transitions from each state to each state. In a semi-Markov model the
    /// diagonal counts the rows on which a sojourn goes on. In continuous time it counts the jumps.
    pub fn transition_counts(&self, data: &Data, runtime: &Runtime) -> Result<Array2<f64>> {
        let statistics = self.gather(data, runtime)?;
        matrix(self.states(), self.states(), |out| {
            let statistics = self.structure.statistics(&statistics);
            out.copy_from_slice(&self.chain.moves(statistics.chain.transitions));
            Ok(())
        })
    }

    /// The same from each row to the next, whatever happens between them.
    pub(crate) fn row_transitions(&self, data: &Data, runtime: &Runtime) -> Result<Array2<f64>> {
        let statistics = self.gather(data, runtime)?;
        matrix(self.states(), self.states(), |out| {
            out.copy_from_slice(&self.counts(self.structure.statistics(&statistics)));
            Ok(())
        })
    }

    /// The gradient of the log-likelihood in each parameter.
    ///
    /// It holds along any change that keeps the model valid: probabilities must keep their sum, and
    /// a covariance its symmetry. A value that follows from others, or is zero by design, has zero.
    pub fn gradient(&self, data: &Data, runtime: &Runtime) -> Result<Parameters> {
        let mut gradient = self.gradient_from(&self.gather(data, runtime)?)?;
        (0..gradient.len())
            .filter(|&at| !self.structure.exists(at))
            .for_each(|at| gradient[at] = 0.0);
        Ok(self.structure.parameters(&gradient))
    }

    fn gather(&self, data: &Data, runtime: &Runtime) -> Result<Vec<f64>> {
        let expectation = Swept(data).expect(&[self], true, runtime)?.swap_remove(0);
        if expectation.log_likelihood == f64::NEG_INFINITY {
            self.check_possible(data, runtime)?;
        }
        Ok(expectation.statistics)
    }
}
