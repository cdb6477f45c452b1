//! The expected states and transitions together, which are the gradients in their logs.

use ndarray::Array2;

use super::{check_len, matrix};
use crate::chain::kernel::{Kernel, with_kernel};
use crate::data::Data;
use crate::error::{Result, ensure};
use crate::estep::Swept;
use crate::estep::sweep::{Outcome, Pass, Smoothed, Sweep, write_rows};
use crate::model::Model;
use crate::runtime::Runtime;
use crate::simd::lanes::*;
use crate::simd::semiring::Semiring;
use crate::simd::spare::Pooled;

/// `ξ[t][i][j] = P(state i at t, state j at t + 1 | all rows)`, for a dense chain that varies.
struct Moves;

impl Pass for Moves {
    type Item = f64;
    type Summary = ();
    const BACKWARD: bool = true;

    fn run<A: Semiring>(&self, sweep: &mut Sweep<A>, out: &mut [&mut [f64]]) -> Outcome<()> {
        let (level, edges) = (sweep.level(), sweep.job.models[0].chain.graph.edge_count());
        sweep.smooth(true, &mut |choice, Smoothed { block, filtered, ratios, transitions, .. }| {
            let mut moves = Pooled::filled(Lanes::ZERO, edges * block.len());
            with_kernel!(level, choice, A, |simd, kernel| {
                kernel.count_block(
                    simd,
                    transitions,
                    (filtered, ratios),
                    &block.weights,
                    &mut moves,
                )
            });
            write_rows(level, &moves, edges, block.steps.start as usize, out);
        })
    }
}

impl Model {
    /// The log-likelihood and the [`Self::transition_counts`], from one pass that also writes the
    /// row-major (N, K) posteriors. A sequence's weight multiplies all three.
    pub fn expect_into(
        &self,
        data: &Data,
        runtime: &Runtime,
        posteriors: &mut [f64],
    ) -> Result<(f64, Array2<f64>)> {
        check_len(posteriors, data, self.states())?;
        let found = Swept(data).expect_into(self, runtime, posteriors)?;
        if found.log_likelihood == f64::NEG_INFINITY {
            self.check_possible(data, runtime)?;
        }
        let counts = matrix(self.states(), self.states(), |out| {
            let statistics = self.structure.statistics(&found.statistics);
            out.copy_from_slice(&self.chain.moves(statistics.chain.transitions));
            Ok(())
        })?;
        Ok((found.log_likelihood, counts))
    }

    /// Writes the row-major (N, K, K) probabilities of each transition out of each row, given the
    /// whole of its sequence. It is for transitions that depend on the row.
    pub fn moves_into(&self, data: &Data, runtime: &Runtime, out: &mut [f64]) -> Result<()> {
        let (graph, edges) = (&self.chain.graph, self.states().pow(2));
        ensure!(
            self.chain.is_varying() && graph.is_dense() && graph.edge_count() == edges,
            "only a chain with one matrix for each row has moves for each row"
        );
        self.sweep_possible(&Moves, data, runtime, (out, edges)).map(drop)
    }
}
